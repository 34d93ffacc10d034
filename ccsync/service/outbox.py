"""The sessions that wait for an automatic push, and how the last pushes went."""

import shutil
import time
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from ccsync.errors import CcsyncError, Refused, Unreachable
from ccsync.files.private import load_state, private_folder, save_state
from ccsync.model.times import DAY

_LASTING_TURNS = 3  # for a cause other than the network
_LASTING_ATTEMPTS, _LASTING_SECONDS = 5, 600


class LastPush(Struct, frozen=True):
    """How the last automatic push went."""

    remote: str
    time: datetime
    error: str = ""
    hint: str = ""


class Failures(Struct):
    """The pushes that have failed since the last one that went through."""

    since: float
    attempts: int = 0
    turns: set[str] = set()  # something that stands for each of those that were to be pushed
    was_told: bool = False

    @property
    def are_lasting(self) -> bool:
        is_long = self.attempts >= _LASTING_ATTEMPTS and time.time() - self.since >= _LASTING_SECONDS
        return is_long or (len(self.turns) >= _LASTING_TURNS and self.attempts >= _LASTING_TURNS - 1)


class FullPush(Struct, frozen=True):
    """How the daily push of everything stands."""

    completed: float = 0
    error: str = ""  # what it had to leave out
    hint: str = ""

    @property
    def is_due(self) -> bool:
        return abs(time.time() - self.completed) >= DAY


class Outbox:
    """A folder with a mark for each session that has yet to be pushed. It can be read without the service."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "outbox"

    def waiting(self) -> set[str]:
        return {path.name.partition(".")[0] for path in self._folder.glob("*.waiting")}

    def add(self, ids: Collection[str]) -> None:
        for session_id in ids:
            (private_folder(self._folder) / f"{session_id}.waiting").touch(0o600)

    def remove(self, ids: Collection[str]) -> None:
        for path in self._folder.glob("*.waiting"):
            if path.name.partition(".")[0] in ids:
                path.unlink(missing_ok=True)

    def last_push(self) -> LastPush | None:
        return load_state(self._folder / "last", LastPush, "How the last automatic push went is not known.")

    def failures(self) -> Failures | None:
        return load_state(self._folder / "failures", Failures, "Failed pushes are counted afresh.")

    def note_push(self, remote: str, error: CcsyncError | None = None, turns: Collection[str] = ()) -> bool:
        """Returns whether the user is now to be told that pushes keep failing. That is so once, until one succeeds."""
        words = (error.message, error.hint) if error else ()
        save_state(self._folder / "last", LastPush(remote, datetime.now(UTC).replace(microsecond=0), *words))
        if error is None:
            (self._folder / "failures").unlink(missing_ok=True)
            return False
        failures = self.failures() or Failures(time.time())
        failures.attempts += 1
        if not (failures.was_told or isinstance(error, Unreachable)):
            failures.turns.update(turns)
        must_tell = (failures.are_lasting or isinstance(error, Refused)) and not failures.was_told
        failures.was_told |= must_tell
        save_state(self._folder / "failures", failures)
        return must_tell

    def full_push(self) -> FullPush:
        return load_state(self._folder / "full", FullPush, "Everything is pushed again.") or FullPush()

    def note_full_push(self, state: FullPush) -> None:
        save_state(self._folder / "full", state)

    def forget_remote(self) -> None:
        """Keeps only the sessions that are waiting, for another remote."""
        for name in ("last", "failures", "full"):
            (self._folder / name).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
