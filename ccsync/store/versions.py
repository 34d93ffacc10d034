"""A stored version: a whole item, or what was added since an earlier one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import Entry, entry_for
from ccsync.model.items import File, Item
from ccsync.model.outline import Outline

MAX_DELTAS = 100


class Part(Struct, frozen=True, gc=False):
    """One object of a bundle, as the log names it."""

    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class AnyVersion:
    """A bundle in a store. This much is known of one whose kind only a later release knows."""

    parts: Sequence[Part]
    time: float
    base: str  # the version that it adds to; empty for a whole one
    json: bytes  # as the log has it

    @property
    def id(self) -> str:
        return self.parts[0].name

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


@dataclass(frozen=True)
class Version(AnyVersion):
    """A bundle of a known kind."""

    entry: Entry  # in a delta: only the files that changed, and of their outlines only the new turns


class Piece(NamedTuple):
    """A range of a file, and the version whose bundle holds it."""

    version: Version
    start: int
    end: int


def delta(item: Item, base: Item, prefix_hash: Callable[[str, int], str]) -> Entry:
    """Returns what `item` adds to `base`. `prefix_hash` gives the SHA-256 of the first bytes of one of its files."""
    files, starts = {}, {}
    for name, file in item.files.items():
        old = base.files.get(name)
        if old and (old.sha256, old.lineage) == (file.sha256, file.lineage):
            continue
        if old and continues(file, old, partial(prefix_hash, name)):
            starts[name] = old.settled[0]
            if file.outline and old.outline:
                file = replace(file, outline=_added(file.outline, old.outline))
        files[name] = file
    return entry_for(replace(item, files=files), item.title, starts)


def continues(file: File, old: File, prefix_hash: Callable[[int], str]) -> bool:
    """Whether `file` begins with the bytes of `old`, through its last turn."""
    size, sha256 = old.settled
    if not 0 < size <= file.size or (file.outline is None) != (old.outline is None):
        return False
    if file.outline and old.outline:
        new, known = file.outline, old.outline
        same_start = new.ids.startswith(known.ids) and new.ends.startswith(known.ends)
        if not (same_start and new.times.startswith(known.times) and new.prompts.startswith(known.prompts)):
            return False
    if file.settled[0] == size:
        return sha256 == file.settled[1]
    return sha256 == prefix_hash(size)


def _added(new: Outline, old: Outline) -> Outline:
    return replace(
        new,
        ids=new.ids[len(old.ids) :],
        times=new.times[len(old.times) :],
        ends=new.ends[len(old.ends) :],
        prompts=new.prompts[len(old.prompts) :],
    )


def applied(base: Item | None, version: Version) -> Item:
    """Returns the whole item. A file that a delta does not mention stays: deletions never travel."""
    files = dict(base.files) if base else {}
    for name, file in version.entry.item.files.items():
        old = files[name].outline if name in files else None
        new = file.outline
        if version.entry.starts.get(name) and old and new:
            ids, times, ends = old.ids + new.ids, old.times + new.times, old.ends + new.ends
            file = replace(
                file, outline=replace(new, ids=ids, times=times, ends=ends, prompts=old.prompts + new.prompts)
            )
        files[name] = file
    return replace(version.entry.item, files=files, version=version.id)


def pieces(chain: Iterable[Version], name: str, start: int, end: int) -> list[Piece]:
    """Returns where a range of a file lies, in order. `chain` runs from a version back through its bases."""
    found = []
    for version in chain:
        if name in version.entry.item.files and end > start:
            begins = version.entry.starts.get(name, 0)
            if begins < end:
                found.append(Piece(version, max(begins, start), end))
                end = begins
    return found[::-1]
