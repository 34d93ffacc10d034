"""Part of a store's log can be missing: it was lost, or a sync tool has brought a deletion before its replacement."""

import time
from collections.abc import Mapping, Set
from pathlib import Path
from typing import NamedTuple

from ccsync.files.private import load_cached, save_cached
from ccsync.model.times import DAY
from ccsync.store.backend import Backend
from ccsync.store.log import Log
from ccsync.store.log_format import LogEntry, object_names, union


class Gap(NamedTuple):
    """What the log ought to say, and does not."""

    objects: Mapping[str, int] = {}  # the bundles that are still there, with their sizes
    # The ids of the items whose bundles have gone too, for as long as that may be meant.
    vanished: Set[str] = frozenset()
    forgetting: LogEntry | None = None


def find_gap(log: Log, backend: Backend, cache: Path) -> Gap:
    """Goes by the entries that this machine has seen before. Without those, only an empty log is noticed."""
    since_path, is_empty = cache / "gap-since", not log.entries and log.is_complete
    if not log.lost:
        since_path.unlink(missing_ok=True)
        return Gap(backend.sizes("bundles") if is_empty else {})
    total, listed, lost = log.total(), backend.sizes("bundles"), union(log.lost.values())
    logged = object_names(total.all_versions) | total.deleted | lost.deleted
    unlogged = [version for version in lost.versions if version.id not in logged]
    names = (listed.keys() if is_empty else object_names(unlogged) & listed.keys()) - logged
    since = load_cached(since_path, float) or time.time()
    save_cached(since_path, since)
    vanished = set[str]()
    if backend.may_lag and abs(time.time() - since) < DAY:
        vanished = {version.entry.item.id for version in unlogged if version.id not in listed}
        vanished -= {version.entry.item.id for version in unlogged if version.id in listed}
    is_known = lost.forgotten.keys() <= total.forgotten.keys() and lost.forgets.keys() <= total.forgets.keys()
    return Gap({name: listed[name] for name in names}, vanished, None if is_known else lost.of_forgetting())
