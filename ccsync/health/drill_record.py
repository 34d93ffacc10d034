"""What this machine remembers of its drills of one store."""

import time
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from ccsync.endpoints.base import Endpoint
from ccsync.files.private import load_state, save_state
from ccsync.model.times import DAY


class Drill(Struct, frozen=True):
    """How one drill went. Its fields are the JSON output."""

    store: str
    time: datetime
    read: int  # bytes
    size: int  # of the whole store
    restored: int  # sessions
    compared: int  # those of them that this machine has
    mended: list[str]  # what was damaged, and has been written again
    lost: list[str]  # what the store lacks, and this machine could not send again. Any later look finds that too
    problems: list[str]  # anything else


class DrillRecord(Struct, frozen=True):
    last: Drill | None = None
    read_up_to: str = ""  # the bundles are read in the order of their names
    due: float = 0

    @classmethod
    def of(cls, remote: Endpoint) -> "DrillRecord":
        return load_state(record_path(remote), cls, "The drills start afresh.") or cls()

    @classmethod
    def after(cls, drill: Drill, read_up_to: str) -> "DrillRecord":
        return cls(drill, read_up_to, time.time() + (DAY if drill.problems else 7 * DAY))

    def save(self, remote: Endpoint) -> None:
        save_state(record_path(remote), self)


def record_path(remote: Endpoint) -> Path:
    return remote.profile.state / "drills" / remote.key
