"""What `ccsync search` does, and where the indexes are."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from ccsync.cache import Cache
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import UsageError
from ccsync.files.locks import locked
from ccsync.model.inventory import Inventory, Progress
from ccsync.model.results import Outcome, outcomes_of_problems
from ccsync.requesting import current_place, ids_in_current_project
from ccsync.search import index as indexes
from ccsync.search.index import DamagedIndex, Index, UnusableIndex
from ccsync.search.query import FileTerm, Term
from ccsync.search.ranking import Hit, Ranking
from ccsync.search.words import folded

log = logging.getLogger(__name__)

_INDEX = "search.db"
_MAX_QUERY_LENGTH = 2000


class SearchResult(Struct, frozen=True):
    """The result of a search. Its fields are the JSON output."""

    source: str
    sessions: list[Hit]
    has_more: bool
    problems: list[Outcome]


def terms_of(here: ThisMachine, texts: Sequence[str], files: Sequence[str]) -> list[Term]:
    if not all(folded(text).strip() for text in (*texts, *files)) or not (texts or files):
        raise UsageError("there is nothing to search for", 'For example: ccsync search "stale mutex", or --file PATH.')
    if sum(map(len, (*texts, *files))) > _MAX_QUERY_LENGTH:
        raise UsageError(f"the query has more than {_MAX_QUERY_LENGTH:,} characters", "Search for a part of it.")
    return [*map(Term, texts), *(FileTerm(_portable_end(here, path)) for path in files)]


def _portable_end(here: ThisMachine, typed: str) -> str:
    """Returns the end of a path that is the same on other machines: what lies below its checkout, or the home."""
    path = os.path.expanduser(typed)
    if not (os.path.isabs(path) or path.replace("\\", "/").split("/")[0] in (".", "..")):
        return path
    inventory = here.scan()
    (path,) = inventory.projects.real_paths([os.path.abspath(path)])
    place = current_place(here.profile, inventory)
    for base in (place.checkout, place.home):
        if below := place.naming.parts_below(path, base):
            return "/".join(below)
    return path


def search(
    here: ThisMachine,
    source: Inventory,
    terms: Sequence[Term],
    *,
    everything: bool,
    since: float,
    limit: int,
    lines: int,
) -> SearchResult:
    """Brings the source's index up to date for the sessions in question, and searches them."""
    ids = None if everything or source.is_taken_whole else ids_in_current_project(here, source)

    def attempt(opening: contextlib.AbstractContextManager[Index]) -> list[Hit]:
        with opening as index:
            wanted = ids_to_index(source, ids, since)
            for _ in refresh(index, source, wanted, here.ui):
                pass
            return find(index, terms, index.stamps().keys() if wanted is None else wanted, since, limit + 1, lines)

    try:
        try:
            hits = attempt(open_index(source))
        except DamagedIndex:
            discard_index(source)
            hits = attempt(open_index(source))
    except UnusableIndex as error:
        log.warning("%s. This search makes one of its own.", error.message, extra={"hint": error.hint})
        hits = attempt(indexes.opened(None))
    return SearchResult(source.label, hits[:limit], len(hits) > limit, outcomes_of_problems(source.problems))


def open_index(source: Inventory) -> contextlib.AbstractContextManager[Index]:
    """A bundle may be encrypted, or a stranger's, so its index is not kept."""
    return indexes.opened(source.cache_folder and source.cache_folder / _INDEX)


def discard_index(source: Inventory) -> None:
    log.info("The search index is damaged, or another release's. It is made again.")
    if source.cache_folder:
        indexes.delete(source.cache_folder / _INDEX)


def ids_to_index(source: Inventory, ids: set[str] | None, since: float) -> set[str] | None:
    """Leaves out the sessions of a store that are too old, so that they are not downloaded."""
    if not since or not source.is_stored:
        return ids
    return {session.id for session in source.sessions(ids) if session.active >= since}


def refresh(index: Index, source: Inventory, ids: Collection[str] | None, progress: Progress) -> Iterator[None]:
    """Indexes what is new of these sessions, or of all, and drops those that have gone. See `update`."""
    stamps, known = _stamps_of(source), index.stamps()
    if gone := known.keys() - stamps.keys():
        with _writing(index):
            # A machine's cleanup takes sessions every day. From a store, they go only because someone wanted that.
            index.remove_sessions(gone, leave_no_trace=source.is_stored)
    stale = {key: stamp for key, stamp in stamps.items() if known.get(key) != stamp and (ids is None or key in ids)}
    log.debug("the index of %s has %d sessions, and %d are new or changed", source.label, len(known), len(stale))
    if ids is None:
        source.report_unreadable_projects("")
    if stale:
        from ccsync.search.update import update

        with _writing(index):
            yield from update(index, source, stale, progress)


def _stamps_of(source: Inventory) -> dict[str, bytes]:
    """Returns for each session a value that changes with its files."""
    stamps = {}
    for session_id, marks in source.change_marks().items():
        stamps[session_id] = hashlib.sha256(msgspec.msgpack.encode(sorted(marks))).digest()[:16]
    return stamps


def find(index: Index, terms: Sequence[Term], ids: Collection[str], since: float, limit: int, lines: int) -> list[Hit]:
    with index.steady():
        return list(islice(Ranking(index, terms, ids, since, lines).hits(), limit))


def purge(claude_dir: Path, ids: Collection[str]) -> None:
    """Takes these sessions out of every index, without a trace. One that a source still has comes back."""
    for path in filter(Path.exists, (cache.folder / _INDEX for cache in Cache.all_of(claude_dir))):
        try:
            with indexes.opened(path) as index, _writing(index):
                index.remove_sessions(index.stamps().keys() & set(ids), leave_no_trace=True)
        except DamagedIndex:
            indexes.delete(path)


def _writing(index: Index) -> contextlib.AbstractContextManager[None]:
    return locked(index.path.with_suffix(".lock")) if index.path else contextlib.nullcontext()
