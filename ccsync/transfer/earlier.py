"""One earlier state of a session in a store, as a source of its own."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from ccsync.arguments import Moment, parse_until
from ccsync.bundle.stored_inventory import StoredInventory
from ccsync.errors import NothingFound, UsageError
from ccsync.model.compare import Relation, compare
from ccsync.model.inventory import Advance, Content, Want
from ccsync.model.items import Item, Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.results import UNFINISHED, Note, Result, as_datetime
from ccsync.model.text import time_text
from ccsync.store.states import state_at, state_with_id
from ccsync.store.store import Store
from ccsync.transfer.select import id_named


def _state_named(store: Store, session_id: str, at: Moment) -> Session:
    """Returns the state that `--at` names, by a time or by the id of its version."""
    if found := state_with_id(store.catalog, session_id, str(at).strip().lower()):
        return found
    listing = f"ccsync store versions {store.argument} {session_id[:8]}"
    try:
        return state_at(store.catalog, session_id, parse_until(at), listing)
    except UsageError:
        if re.fullmatch("[0-9a-f]{8,}", str(at)):
            raise NothingFound(f"{session_id[:8]} has no version {at}", f"`{listing}` lists them.") from None
        raise


class EarlierState(StoredInventory):
    """It offers nothing else, since memory and code would come as they are today."""

    def __init__(self, store: Store, name: str, at: Moment) -> None:
        super().__init__(store.label)
        self._heads = store.scan()
        self.problems = self._heads.problems
        self.session = session = _state_named(store, id_named([self._heads], name), at)
        self._pushed = time_text(as_datetime(store.catalog.versions[session.version].time), seconds=True)
        self.name = f"{session.title or session.id[:8]} (at {self._pushed})"

    def with_note(self, result: Result) -> Result:
        """Says which state has come, and what a later pull does to it."""
        came = [item for item in result.items if item.action not in UNFINISHED]
        if not came or TRANSCRIPT not in self.session.files:
            return result
        state, text = self.session, f"That is its state of {self._pushed}, from {self.session.place.machine}."
        heads = self._heads.sessions({state.id})
        if came[0].id == state.id and any(
            compare(head.outline, state.outline) is Relation.MORE_TURNS for head in heads
        ):
            text += f" The later turns stay in {self.label}, and a pull without --at brings them."
        return replace(result, notes=[Note(text), *result.notes])

    def items(self) -> list[Item]:
        return [self.session]

    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]:
        return self._heads.fetch(wants, advance)
