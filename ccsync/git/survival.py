"""Tells how much of a checkout's uncommitted changes another tree holds, though it may have gone on from them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeVar

from ccsync.git.objects import LFS_POINTER, Objects
from ccsync.model.limits import MIB
from ccsync.model.snapshots import Work

KeyT = TypeVar("KeyT")


class Versions(NamedTuple):
    """The ids of versions of a file. Each is empty if there is no such file."""

    committed: str
    changed: str
    other: str
    apart_from: str | None = None  # what this one has of the change does not count


class Survival(NamedTuple):
    """How many of the lines that a change adds and removes another version has added and removed too."""

    lines: int
    of: int

    @property
    def share(self) -> float:
        return self.lines / self.of


def survival_of(objects: Objects, files: Mapping[KeyT, Versions]) -> dict[KeyT, Survival]:
    """Compares each file's versions. A change that has no lines to go by counts as one, which survives only whole."""
    texts = objects.contents({blob for versions in files.values() for blob in versions if blob}, MIB) | {"": b""}
    # The lines of a pointer tell nothing of its file's.
    texts = {blob: text for blob, text in texts.items() if not LFS_POINTER.match(text)}
    found = {}
    for key, versions in files.items():
        is_whole = versions.changed in (versions.committed, versions.other)
        found[key] = Survival(int(is_whole), 1)
        if versions.changed and all(blob in texts for blob in versions if blob is not None):
            committed = texts[versions.committed]
            change = _changed_lines(committed, texts[versions.changed])
            if versions.apart_from is not None:
                change -= _changed_lines(committed, texts[versions.apart_from])
            if change:
                kept = change & _changed_lines(committed, texts[versions.other])
                # To have removed the same lines, and put others in their place, is another change.
                is_related = versions.other and _adds(kept) == _adds(change)
                found[key] = Survival(kept.total() if is_related else 0, change.total())
    return found


def _adds(lines: Counter[bytes]) -> bool:
    return any(line.startswith(b"+") for line in lines)


def _changed_lines(old: bytes, new: bytes) -> Counter[bytes]:
    before, after = (Counter(filter(bytes.strip, text.splitlines())) for text in (old, new))
    added = Counter({b"+" + line: count for line, count in (after - before).items()})
    return added + Counter({b"-" + line: count for line, count in (before - after).items()})


def survival_in(objects: Objects, work: Work, tree: str, paths: Iterable[str]) -> dict[str, Survival]:
    """Returns for each of the work's uncommitted paths how much of its change `tree` has."""
    changes, differences, files = objects.uncommitted(work), objects.diff(work.tree, tree), {}
    for path in paths:
        committed, changed = changes[path]
        files[path] = Versions(committed.blob, changed.blob, differences.get(path, changes[path]).new.blob)
    return survival_of(objects, files)


def surviving_shares(objects: Objects, work: Work, tree: str, paths: Collection[str]) -> dict[str, float]:
    differing = objects.diff(work.tree, tree).keys() & set(paths) if paths else set()
    found = survival_in(objects, work, tree, differing) if differing else {}
    return {path: found[path].share if path in found else 1.0 for path in paths}
