"""Follows a store's heads from one look to the next, and decodes only those that have changed."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from ccsync.model.items import Item
from ccsync.model.stamps import Stamp, Stamps
from ccsync.store.catalog import Catalog
from ccsync.store.store import Store


class _Head(NamedTuple):
    """What a stamp needs of one."""

    id: str
    version: str
    mtime: float
    size: int
    project: str
    is_primary: bool
    is_of_checkout: bool

    @classmethod
    def of(cls, item: Item) -> "_Head":
        project = item.place.identity
        return cls(item.id, item.version, item.mtime, item.size, project, item.is_primary, item.is_of_checkout)


class StoreStamps:
    def __init__(self) -> None:
        self._heads: list[_Head] = []
        self._items: dict[str, str] = {}  # the id of each version's item
        self._superseded: set[str] = set()
        self._rules: object = None

    def of(self, store: Store) -> Stamps:
        """Returns the stamps of a store that has been opened with any focus. It changes that focus."""
        total, rules = store.catalog.total, _rules_in(store.catalog)
        items = {version_id: lazy.item_id for version_id, lazy in total.versions.by_id.items()}
        versions = (items.keys() ^ self._items.keys()) | (total.superseded ^ self._superseded)
        changed = {items.get(each) or self._items.get(each, "") for each in versions}
        store.focus_on(changed if rules == self._rules else None)
        heads = list(map(_Head.of, store.catalog.heads))
        if store.focus is not None:
            changed.update(head.id for head in (*store.catalog.heads, *store.catalog.out_of_sight))
            heads += [head for head in self._heads if head.id not in changed]
        self._heads, self._items, self._superseded, self._rules = heads, items, total.superseded, rules
        return _stamps_of(heads)


def _rules_in(catalog: Catalog) -> object:
    """Returns all by which a head may come or go although no version of its own has."""
    total = catalog.total
    removals = {each.version for each in catalog.removals.by_id.values()}
    refused = {each.id for each in catalog.refused}
    return removals, refused, total.forgets, total.lifted, total.still_lost, total.tainted, total.deleted


def _stamps_of(heads: Iterable[_Head]) -> Stamps:
    """A project's code counts as part of its newest session, with which it travels."""
    sessions: dict[str, Stamp] = {}
    newest: dict[str, str] = {}
    in_order = sorted(heads, key=attrgetter("mtime", "version"))
    for head in (each for each in in_order if each.is_primary):
        earlier = sessions[head.id].versions if head.id in sessions else ()
        sessions[head.id] = Stamp(head.mtime, head.size, (*earlier, head.version))
        newest[head.project] = head.id
    others = set()
    for head in (each for each in in_order if not each.is_primary):
        if not head.is_of_checkout:
            others.add(head.version)
        elif session_id := newest.get(head.project):
            stamp = sessions[session_id]
            sessions[session_id] = stamp._replace(versions=(*stamp.versions, head.version))
    return Stamps(sessions, hash(frozenset(others)))
