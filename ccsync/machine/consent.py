"""What the user has let run by itself on a machine, and what not, so that nothing is asked twice."""

import contextlib
import hashlib
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import msgspec

from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Edit, Transaction, stamp_of
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine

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

    def __init__(self, machine: Machine, *, to_all: bool) -> None:
        self._machine, self._to_all = machine, to_all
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

    def save(self, journal: Journal) -> None:
        """A yes is journaled, so that `undo` takes it back with what it let in."""
        if not self._new:
            return
        machine, path = self._machine, self._machine.sync_state.path(_FILE)
        data = msgspec.json.encode(dict(list((self._earlier() | self._new).items())[-_MAX_ANSWERS:]))
        if any(self._new.values()) and not journal.is_empty:
            edit = Edit(path, from_bytes(data), stamp_of(machine.files.stat([path])[0]))
            machine.commit([Transaction(("",), "consent", [edit])], journal)
        else:
            with contextlib.suppress(OSError):  # the cost is the same question again
                machine.sync_state.replace(_FILE, data)

    def _answer(self, run: Run) -> bool | None:
        return self._new.get(run.key, self._earlier().get(run.key))

    def _load(self) -> dict[str, bool]:
        try:
            return msgspec.json.decode(self._machine.sync_state.read(_FILE) or b"{}", type=dict[str, bool])
        except ValueError:
            return {}
