"""The sessions that wait for an automatic push, and how the last pushes went."""

import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from ccsync.files.private import load_state, private_folder, save_state
from ccsync.model.times import DAY

_TURN = "turn"
_FIRST_PAUSE, _MAX_PAUSE = 60, 1800
_FULL_PUSH_PAUSE = 3600  # after one that failed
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
    turns: set[str] = set()  # the marks of those that were to be pushed
    was_told: bool = False

    @property
    def are_lasting(self) -> bool:
        is_long = self.attempts >= _LASTING_ATTEMPTS and time.time() - self.since >= _LASTING_SECONDS
        return is_long or (len(self.turns) >= _LASTING_TURNS and self.attempts >= _LASTING_TURNS - 1)


class FullPush(Struct, frozen=True):
    """How the daily push of everything stands."""

    completed: float = 0
    tried: float = 0
    failures: int = 0  # in a row
    error: str = ""  # why it failed, or what it had to leave out
    hint: str = ""

    @property
    def is_due(self) -> bool:
        now = time.time()
        return abs(now - self.completed) >= DAY and abs(now - self.tried) >= _FULL_PUSH_PAUSE


class Outbox:
    """A folder with a mark for each turn that has yet to be pushed."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "outbox"

    def add(self, session_id: str, *, after_turn: bool = False) -> None:
        """Adds a mark. Each call leaves its own, so that finishing one push cannot drop the next."""
        token = secrets.token_hex(4) + (_TURN if after_turn else "")
        (private_folder(self._folder) / f"{session_id}.{token}.waiting").touch(0o600)

    def waiting(self) -> dict[str, list[Path]]:
        """Returns the marks, by session id."""
        marks = defaultdict(list)
        for path in self._folder.glob("*.waiting"):
            marks[path.name.partition(".")[0]].append(path)
        return dict(marks)

    def has_work_due(self) -> bool:
        """Whether it is time for the daily push, or to try again. The pauses grow while pushes fail."""
        if not self.waiting():
            return self.full_push().is_due
        last, failures = self.last_push(), self.failures()
        pause = min(_FIRST_PAUSE * 2 ** min(failures.attempts - 1 if failures else 0, 10), _MAX_PAUSE)
        return last is None or abs(time.time() - last.time.timestamp()) >= pause

    def last_change(self) -> int:
        """Returns a number that changes when a push has ended."""
        path = self._folder / "last"
        return path.stat().st_mtime_ns if path.exists() else 0

    def last_push(self) -> LastPush | None:
        return load_state(self._folder / "last", LastPush, "How the last automatic push went is not known.")

    def failures(self) -> Failures | None:
        return load_state(self._folder / "failures", Failures, "Failed pushes are counted afresh.")

    def note_push(self, remote: str, error: str = "", hint: str = "", marks: Collection[Path] = ()) -> bool:
        """Returns whether the user is now to be told that pushes keep failing. That is so once, until one succeeds."""
        save_state(self._folder / "last", LastPush(remote, datetime.now(UTC).replace(microsecond=0), error, hint))
        if not error:
            (self._folder / "failures").unlink(missing_ok=True)
            return False
        failures = self.failures() or Failures(time.time())
        failures.attempts += 1
        if not failures.was_told:
            failures.turns |= {mark.name for mark in marks if mark.stem.endswith(_TURN)}
        must_tell = failures.are_lasting and not failures.was_told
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
