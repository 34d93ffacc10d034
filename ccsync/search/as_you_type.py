"""The search behind the picker. Names and prompts answer at once, and the indexes in a thread as they grow."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ccsync.claude.messages import Part
from ccsync.errors import CcsyncError, to_user_error
from ccsync.model.inventory import Inventory
from ccsync.model.items import Session
from ccsync.model.text import size_text
from ccsync.search.index import DamagedIndex, Index
from ccsync.search.query import terms_of_line
from ccsync.search.ranking import Hit, Match
from ccsync.search.run import discard_index, find, open_index, refresh
from ccsync.search.words import composed, folded

log = logging.getLogger(__name__)

_MAX_HITS = 50
_LINES = 4
_MIN_ID = 4


class Candidate(NamedTuple):
    """A session that can be picked, and the source that has this copy of it."""

    session: Session
    source: Inventory
    is_in_project: bool


class Entry(NamedTuple):
    """One row of the picker."""

    candidate: Candidate
    matches: Sequence[Match] = ()
    is_stale: bool = False  # it answers what was typed before, and stays so that the list does not flicker


class _Question(NamedTuple):
    line: str = ""
    everything: bool = False


class _Stopped(Exception):
    """The picker has closed."""


class LiveSearch:
    """Only its thread uses the sources, from `running` until that block ends. It is also their `Progress`."""

    def __init__(self, candidates: Sequence[Candidate], on_change: Callable[[], None]) -> None:
        self._candidates, self._on_change = candidates, on_change
        self._names = [folded(composed(each.session.title)) for each in candidates]
        self._asked = self._answered = _Question()
        self._hits: list[Entry] = []
        self._changed, self._is_stopped = threading.Event(), False
        self._stage, self._total, self._done = "", 0, 0
        self._failure = ""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_stopped = True
            self._changed.set()
            thread.join()

    def ask(self, line: str, *, everything: bool) -> None:
        self._asked = _Question(line, everything)
        self._changed.set()

    @property
    def is_busy(self) -> bool:
        """Whether more may yet be found."""
        return not self._failure and (self._asked != self._answered or bool(self._stage))

    @property
    def status(self) -> str:
        if self._stage and self._total:
            return f"{self._stage}: {min(self._done / self._total, 1):.0%} of {size_text(self._total)}"
        return self._failure or self._stage

    def entries(self) -> list[Entry]:
        """Returns the sessions whose name has every word, newest first, and then what the indexes have found."""
        line, everything = asked = self._asked
        terms = terms_of_line(line)
        is_stale = self._answered != asked
        hits = self._hits if terms and self._answered.everything == everything and not self._failure else []
        found = {id(entry.candidate): entry._replace(is_stale=is_stale) for entry in hits}
        named, prompted = [], []
        for candidate, name in zip(self._candidates, self._names, strict=True):
            if not (everything or candidate.is_in_project):
                continue
            if all(term.may_be_in(name) or _is_start_of_id(term.text, candidate.session) for term in terms):
                named.append(found.pop(id(candidate), Entry(candidate))._replace(is_stale=False))
            elif id(candidate) not in found and (self.is_busy or self._failure):
                prompts = Part("user", candidate.session.outline.prompts)
                if all(term.find(prompts) for term in terms):
                    prompted.append(Entry(candidate))
        return [*named, *found.values(), *prompted]

    def start(self, label: str, total: int) -> None:
        self._total, self._done = total, 0

    def advance(self, size: int) -> None:
        self._done += size
        if self._is_stopped:
            raise _Stopped

    def _run(self) -> None:
        try:
            with contextlib.ExitStack() as stack:
                self._serve(stack)
        except _Stopped:
            pass
        except Exception as error:
            log.debug("the picker's search failed", exc_info=True)
            cause = to_user_error(error).message if isinstance(error, CcsyncError | OSError) else repr(error)
            self._failure, self._stage = f"Only names and prompts are searched: {cause}", ""
            self._on_change()

    def _serve(self, stack: contextlib.ExitStack) -> None:
        indexes: dict[Inventory, Index] = {}
        refreshed: set[tuple[Inventory, bool]] = set()
        while self._changed.wait() and not self._is_stopped:
            self._changed.clear()
            line, everything = self._asked
            for source in dict.fromkeys(each.source for each in self._in_scope(everything)):
                if terms_of_line(line) and (source, everything) not in refreshed:
                    refreshed.add((source, everything))
                    self._refresh(stack, indexes, source, everything)
            self._answer(indexes)
            self._stage = ""
            self._on_change()

    def _refresh(
        self, stack: contextlib.ExitStack, indexes: dict[Inventory, Index], source: Inventory, everything: bool
    ) -> None:
        self._stage, self._total = f"Indexing {source.label}", 0
        if source not in indexes:
            indexes[source] = _opened_or_made_anew(stack, source)
        ids = {each.session.id for each in self._in_scope(everything) if each.source is source}
        for _ in refresh(indexes[source], source, ids, self):
            self._answer(indexes)
        self._answer(indexes)

    def _in_scope(self, everything: bool) -> list[Candidate]:
        return [each for each in self._candidates if everything or each.is_in_project]

    def _answer(self, indexes: dict[Inventory, Index]) -> None:
        asked, found = self._asked, list[tuple[Hit, Candidate]]()
        for source, index in indexes.items() if (terms := terms_of_line(asked.line)) else ():
            own = [each for each in self._in_scope(asked.everything) if each.source is source]
            for hit in find(index, terms, {each.session.id for each in own}, 0, _MAX_HITS, _LINES):
                found += [(hit, each) for each in own if _is_of(hit, each.session)]
        found.sort(key=lambda pair: -pair[0].score)
        self._hits, self._answered = [Entry(candidate, hit.matches) for hit, candidate in found], asked
        self._on_change()


def _opened_or_made_anew(stack: contextlib.ExitStack, source: Inventory) -> Index:
    try:
        return stack.enter_context(open_index(source))
    except DamagedIndex:
        discard_index(source)
        return stack.enter_context(open_index(source))


def _is_start_of_id(text: str, session: Session) -> bool:
    return len(text) >= _MIN_ID and session.id.startswith(text)


def _is_of(hit: Hit, session: Session) -> bool:
    return hit.id == session.id and hit.version in ("", session.version)
