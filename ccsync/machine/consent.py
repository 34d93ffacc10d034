"""What the user has let run by itself on a machine, and what not, so that nothing is asked twice."""

import contextlib
import hashlib
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import msgspec

from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Edit, Transaction, stamp_of
from ccsync.machine.sync_state import SyncState
from ccsync.machine.writer import Writer

_FILE = "consent.json"
_MAX_ANSWERS = 20_000


class Run(NamedTuple):
    """One thing that would run by itself, or loosen permissions."""

    text: str
    content: str = ""  # a hash of the file that it comes from. An answer holds only for the same one

    @property
    def key(self) -> str:
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()[:24]


class Consent:
    """Every kind asks `allows` before it plans to write something that runs."""

    def __init__(self, state: SyncState, *, to_all: bool) -> None:
        self._state, self._to_all = state, to_all
        self._earlier = cache(self._load)
        self._new: dict[str, bool] = {}

    def allows(self, runs: Iterable[Run]) -> bool:
        return self._to_all or all(map(self._answer, runs))

    def unanswered(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if self._answer(run) is None]

    def was_given_before(self, run: Run) -> bool:
        return self._earlier().get(run.key, False)

    def answer(self, runs: Iterable[Run], is_given: bool) -> None:
        self._new.update((run.key, is_given) for run in runs if not self.was_given_before(run))

    def save(self, writer: Writer) -> None:
        """A yes is journaled, so that `undo` takes it back with what it let in."""
        if not self._new:
            return
        path = self._state.path(_FILE)
        data = msgspec.json.encode(dict(list((self._earlier() | self._new).items())[-_MAX_ANSWERS:]))
        if any(self._new.values()) and not writer.journal.is_empty:
            edit = Edit(path, from_bytes(data), stamp_of(writer.inventory.files.stat([path])[0]))
            writer.commit([Transaction(("",), "consent", [edit])])
        else:
            with contextlib.suppress(OSError):  # the cost is the same question again
                self._state.replace(_FILE, data)

    def _answer(self, run: Run) -> bool | None:
        return self._new.get(run.key, self._earlier().get(run.key))

    def _load(self) -> dict[str, bool]:
        try:
            return msgspec.json.decode(self._state.read(_FILE) or b"{}", type=dict[str, bool])
        except ValueError:
            return {}
