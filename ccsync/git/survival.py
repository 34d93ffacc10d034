"""Tells how much of a checkout's uncommitted changes another tree holds, though it may have gone on from them."""

from collections.abc import Collection

from ccsync.git.objects import Entry, Objects
from ccsync.model.limits import MIB
from ccsync.model.snapshots import Work


def surviving_shares(objects: Objects, work: Work, tree: str, paths: Collection[str]) -> dict[str, float]:
    """Returns for each changed path the share of its added and removed lines that `tree` has added and removed too."""
    changes, differences = objects.uncommitted(work), objects.diff(work.tree, tree)
    shares = dict.fromkeys(paths, 1.0)
    versions: dict[str, tuple[Entry, Entry, Entry]] = {}
    for path in paths:
        committed, changed = changes[path]
        if path in differences and changed.id not in (committed.id, differences[path].new.id):
            versions[path] = (committed, changed, differences[path].new)
    texts = objects.contents({entry.id for entries in versions.values() for entry in entries}, MIB)
    for path, entries in versions.items():
        if not all(entry.id in texts or not entry.exists for entry in entries) or not entries[1].exists:
            shares[path] = 0
            continue
        before, mine, other = (set(filter(bytes.strip, texts.get(entry.id, b"").splitlines())) for entry in entries)
        added, removed = mine - before, before - mine
        shares[path] = (len(added & other) + len(removed - other)) / max(len(added) + len(removed), 1)
    return shares
