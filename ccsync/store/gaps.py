"""Part of a store's log can be missing: it was lost, or a sync tool has brought a deletion before its replacement."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ccsync.cache import Cache
from ccsync.model.times import DAY
from ccsync.store.backend import Backend
from ccsync.store.catalog import Catalog
from ccsync.store.log import Log
from ccsync.store.log_format import LogEntry, union
from ccsync.store.versions import object_names


class Gap(NamedTuple):
    """What the log ought to say, and does not."""

    objects: Mapping[str, int] = {}  # the bundles that are still there, with their sizes
    # The versions that have gone with their bundles, by item, for as long as that may be meant.
    vanished: Mapping[str, set[str]] = {}
    forgetting: LogEntry | None = None


def find_gap(log: Log, catalog: Catalog, backend: Backend, cache: Cache) -> Gap:
    """Goes by the entries that this machine has seen before. Without those, an empty log shows, or a lost base."""
    first_noticed = cache.table("gap since", float)
    since = first_noticed.get()
    is_empty = not log.entries and log.is_complete
    total = catalog.total
    if not log.lost:
        if since:
            first_noticed.remove([""])
        bases = set(map(catalog.missing_base, catalog.baseless)) - total.deleted
        listed = backend.sizes("bundles") if is_empty or (bases and log.is_complete) else {}
        names = listed.keys() - object_names(total.all_versions) - total.deleted if listed else set()
        return Gap({name: listed[name] for name in names} if is_empty or bases & names else {})
    listed, lost = backend.sizes("bundles"), union(log.lost.values())
    logged = object_names(total.all_versions) | total.deleted | lost.deleted
    unlogged = [version for version in lost.versions if version.id not in logged]
    names = (listed.keys() if is_empty else object_names(unlogged) & listed.keys()) - logged
    if not since:
        since = time.time()
        first_noticed.put(since)
    vanished = defaultdict(set)
    if backend.may_lag and abs(time.time() - since) < DAY:
        remaining = {version.entry.item.id for version in unlogged if version.id in listed}
        for version in unlogged:
            if version.entry.item.id not in remaining:
                vanished[version.entry.item.id].add(version.id)
    is_known = lost.forgotten.keys() <= total.forgotten.keys() and lost.forgets.keys() <= total.forgets.keys()
    return Gap({name: listed[name] for name in names}, dict(vanished), None if is_known else lost.of_forgetting())
