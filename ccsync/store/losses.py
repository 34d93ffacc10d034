"""Finds the objects that a store has lost. Once the log says so, any machine that has their items sends those again."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Mapping

from ccsync.errors import ItemError
from ccsync.files.streams import sha256_of
from ccsync.model.items import Item
from ccsync.store.backend import Denied
from ccsync.store.catalog import Catalog
from ccsync.store.log_format import LogEntry, union
from ccsync.store.store import Store
from ccsync.store.version_list import LazyVersion
from ccsync.store.versions import Version

_LATE_SECONDS = 3600


def look_for_losses(
    store: Store, listed: Mapping[str, int], may_be_on_its_way: Callable[[Item], bool], *, dry_run: bool
) -> None:
    """Notes which needed bundles have gone, and which have come back. They were `listed` after the log.

    `may_be_on_its_way` tells for a head whether a sync tool could still be bringing its bundle.
    """
    entry = _losses(store, listed, may_be_on_its_way)
    if entry.lost and not dry_run and store.refresh():  # another machine may have deleted them meanwhile
        listed = store.backend.sizes("bundles")
        entry = _losses(store, listed, may_be_on_its_way)
    needed = _needed(store.catalog, store.catalog.lost)
    back = [link.version for link in needed if not store.catalog.is_sound([link]) and is_listed(link, listed)]
    entry.found = {} if dry_run else {each.id: store.catalog.total.lost[each.id] for each in _whole(store, back)}
    note(store, entry, dry_run=dry_run)
    links = _needed(store.catalog, (head for head in store.catalog.heads if head.files))
    store.late = [store.damage.not_here(link.id) for link in links if not is_listed(link, listed)]


def marks_for(store: Store, ids: Collection[str]) -> LogEntry:
    """Returns the entry which says that these versions are lost."""
    found = store.catalog.total.found
    return LogEntry(lost={each: max(time.time(), found.get(each, 0) + 0.001) for each in ids})


def note(store: Store, entry: LogEntry, *, dry_run: bool) -> None:
    if entry.is_empty:
        return
    store.catalog = store.catalog.with_entry(entry)
    if not dry_run:
        with contextlib.suppress(Denied):
            store.record(entry)
    store.note_problems()


def is_listed(link: LazyVersion, listed: Mapping[str, int]) -> bool:
    return listed.get(link.id) == link.size or all(listed.get(part.name) == part.size for part in link.version.parts)


def _may_be_late(store: Store, link: LazyVersion) -> bool:
    """Whether a sync tool may have brought the entry of another machine ahead of its bundle."""
    is_young = store.backend.may_lag and link.time > time.time() - _LATE_SECONDS
    return is_young and link.version.entry.item.place.machine != store.machine


def _losses(store: Store, listed: Mapping[str, int], may_be_on_its_way: Callable[[Item], bool]) -> LogEntry:
    """The version that takes the place of a lost one may be lost too."""
    catalog, entry = store.catalog, LogEntry()
    while True:
        ids = {
            link.id
            for head in catalog.heads
            for link in catalog.links_of(head)
            if not is_listed(link, listed)
            and catalog.is_sound([link])
            and not (_may_be_late(store, link) and may_be_on_its_way(head))
        }
        if not ids:
            return entry
        entry = union([entry, marks_for(store, ids)])
        catalog = catalog.with_entry(entry)


def _needed(catalog: Catalog, heads: Iterable[Item]) -> list[LazyVersion]:
    return list({link.id: link for head in heads for link in catalog.links_of(head)}.values())


def _whole(store: Store, versions: Iterable[Version]) -> list[Version]:
    whole = []
    for version, chunks in store.downloader.each(versions):
        with contextlib.suppress(ItemError):
            sha256_of(chunks)  # reading them checks each object against the log
            whole.append(version)
    return whole
