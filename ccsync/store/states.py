"""The states of a session that a store holds: one for each push that added to it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from ccsync.errors import NothingFound
from ccsync.model.items import Item, Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.results import as_datetime
from ccsync.model.text import time_text
from ccsync.store.catalog import Catalog
from ccsync.store.versions import Version, applied

SHORT_ID = 8


class State(Struct, frozen=True):
    """One row of `store versions`."""

    version: str
    time: datetime  # of the push
    machine: str
    turns: int
    bytes: int  # that it added to the store
    last_prompt: str
    is_head: bool
    is_kept: bool  # by `prune`


class NoStateThatEarly(NothingFound):
    """The store has only later states of the session."""


def _restorable(catalog: Catalog, session_id: str) -> Iterator[tuple[Version, Session]]:
    """Yields the versions with the session as each has it, oldest first."""
    last: Item | None = None
    for version in catalog.by_item.get(session_id, ()):
        if not ((chain := catalog.chain(version)) and catalog.is_sound(chain)):
            continue
        last = applied(last, version) if last and last.version == version.base else catalog.item(version)
        # A delta without files adds no state.
        if isinstance(last, Session) and TRANSCRIPT in last.files and version.entry.item.files:
            yield version, last


def states_of(catalog: Catalog, session_id: str) -> list[State]:
    """Returns them newest first."""
    chains = [catalog.chain_of(head) for head in catalog.heads if head.id == session_id]
    kept = {link.id for chain in chains for link in chain}
    heads = {next((link.id for link in chain if link.entry.item.files), "") for chain in chains}
    states = []
    for version, session in _restorable(catalog, session_id):
        outline, time = session.outline, as_datetime(version.time)
        is_head, is_kept = version.id in heads, version.id in kept
        states.append(
            State(
                version.id,
                time,
                session.place.machine,
                outline.turns,
                version.size,
                outline.last_prompt,
                is_head,
                is_kept,
            )
        )
    return states[::-1]


def state_with_id(catalog: Catalog, session_id: str, typed: str) -> Session | None:
    """Returns the state whose version begins like this."""
    if len(typed) < SHORT_ID:
        return None
    return next((state for version, state in _restorable(catalog, session_id) if version.id.startswith(typed)), None)


def state_at(catalog: Catalog, session_id: str, until: float, listing: str) -> Session:
    """Returns the last state that was pushed by then. `listing` is the command that lists them."""
    found, earliest = None, ""
    for version, session in _restorable(catalog, session_id):
        earliest = earliest or f": its first is of {time_text(as_datetime(version.time))}"
        if version.time <= until:
            found = session
    if found is None:
        hint = f"`{listing}` lists them. `show --at` reads further back, and /rewind goes there."
        raise NoStateThatEarly(f"the store has no state of {session_id[:8]} that early{earliest}", hint)
    return found
