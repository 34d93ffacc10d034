"""The user's machines, as far as this one has heard of them."""

import time
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from ccsync.model.presence import MAX_SILENCE, Presence, current
from ccsync.model.release import VERSION
from ccsync.model.results import as_datetime

_LONGEST_TEXT = 400


class MachineRow(Struct, frozen=True):
    """One machine. Its fields are the JSON output."""

    name: str
    version: str  # of its ccsync; empty if it has not said
    last_push: datetime | None
    last_heard: datetime | None
    failing: str  # why its backup has stopped
    waiting: str  # what waits for the user there
    is_here: bool = False

    @property
    def is_alarming(self) -> bool:
        """Silence alone is not: a laptop may merely be closed."""
        is_recent = self.last_heard is not None and self.last_heard.timestamp() > time.time() - MAX_SILENCE
        return bool(self.failing) and is_recent and not self.is_here


def machine_rows(heard: Iterable[Presence], own_id: str | None, own_name: str) -> list[MachineRow]:
    """Returns this machine first, with nothing yet in `failing` and `waiting`, then the others by name."""
    own = MachineRow(own_name, VERSION, None, None, "", "", is_here=True)
    others = []
    for each in current([*heard, Presence(own_id or "", own_name, 0, {})]):
        last_push, last_heard = (as_datetime(when) if when else None for when in (each.last_push, each.time))
        if each.id == (own_id or ""):
            own = MachineRow(own_name, VERSION, last_push, last_heard, "", "", is_here=True)
        elif not each.is_retired:
            failing, waiting = each.failing[:_LONGEST_TEXT], each.waiting[:_LONGEST_TEXT]
            others.append(MachineRow(each.machine, each.version, last_push, last_heard, failing, waiting))
    return [own, *sorted(others, key=lambda row: row.name)]
