"""The sessions that wait for an automatic push, and how the last one went."""

import secrets
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from ccsync.files.private import load_state, private_folder, save_state


class LastPush(Struct, frozen=True):
    """How the last automatic push went."""

    remote: str
    time: datetime
    error: str = ""
    hint: str = ""


class Outbox:
    """A folder with a mark for each turn that has yet to be pushed."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "outbox"

    def add(self, session_id: str) -> None:
        """Adds a mark. Each call leaves its own, so that finishing one push cannot drop the next."""
        (private_folder(self._folder) / f"{session_id}.{secrets.token_hex(4)}.waiting").touch(0o600)

    def waiting(self) -> dict[str, list[Path]]:
        """Returns the marks, by session id."""
        marks = defaultdict(list)
        for path in self._folder.glob("*.waiting"):
            marks[path.name.partition(".")[0]].append(path)
        return dict(marks)

    def last_push(self) -> LastPush | None:
        return load_state(self._folder / "last", LastPush, "How the last automatic push went is not known.")

    def note_push(self, remote: str, error: str = "", hint: str = "") -> None:
        save_state(self._folder / "last", LastPush(remote, datetime.now(UTC).replace(microsecond=0), error, hint))

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
