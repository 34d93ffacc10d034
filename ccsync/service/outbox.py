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
from ccsync.profile import Profile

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
    was_on_desktop: bool = False
    is_offline: bool = False  # the last one found no network

    @property
    def has_told_of_fault(self) -> bool:
        """Whether the user has been told, and the cause is not merely the network."""
        return self.was_told and not self.is_offline

    @property
    def are_lasting(self) -> bool:
        is_long = self.attempts >= _LASTING_ATTEMPTS and time.time() - self.since >= _LASTING_SECONDS
        return is_long or (len(self.turns) >= _LASTING_TURNS and self.attempts >= _LASTING_TURNS - 1)


class FullPush(Struct, frozen=True):
    """How the daily push of everything stands."""

    completed: float = 0
    error: str = ""  # what it had to leave out
    hint: str = ""
    is_wanted: bool = False  # before its time

    @property
    def is_due(self) -> bool:
        return self.is_wanted or abs(time.time() - self.completed) >= DAY


class Outbox:
    """A folder with a mark for each session that has yet to be pushed. It can be read without the service."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "outbox"

    def signs(self) -> list[Path]:
        """Returns the files that change when the pushes or pulls begin or cease to fail."""
        return [self._folder / name for name in ("failures", "pull", "full")]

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
        failures.attempts, failures.is_offline = failures.attempts + 1, isinstance(error, Unreachable)
        if not (failures.was_told or isinstance(error, Unreachable)):
            failures.turns.update(turns)
        must_tell = (failures.are_lasting or isinstance(error, Refused)) and not failures.was_told
        failures.was_told |= must_tell
        save_state(self._folder / "failures", failures)
        return must_tell

    def note_told_on_desktop(self) -> None:
        if failures := self.failures():
            failures.was_on_desktop = True
            save_state(self._folder / "failures", failures)

    def pull_failure(self) -> str:
        """Returns why the automatic pulls keep failing, if they do."""
        return load_state(self._folder / "pull", str, "A pull that fails is named again later.") or ""

    def note_pull_failure(self, text: str) -> None:
        if not text:
            (self._folder / "pull").unlink(missing_ok=True)
        elif text != self.pull_failure():
            save_state(self._folder / "pull", text)

    def has_failures(self) -> bool:
        return bool(self.failures() or self.pull_failure() or self.full_push().error)

    def full_push(self) -> FullPush:
        return load_state(self._folder / "full", FullPush, "Everything is pushed again.") or FullPush()

    def note_full_push(self, state: FullPush) -> None:
        save_state(self._folder / "full", state)

    def forget_remote(self) -> None:
        """Keeps only the sessions that are waiting, for another remote."""
        for name in ("last", "failures", "full", "pull"):
            (self._folder / name).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def wake_after_failures(profile: Profile) -> None:
    """A command that the user typed has got through, so the service need not wait any longer."""
    if Outbox(profile.state).has_failures():
        from ccsync.service.client import ask
        from ccsync.service.folder import ServiceFolder

        ask(ServiceFolder(profile.claude_dir), {"ask": "try again"}, 3)
