"""A stored version: a whole item, or what was added since an earlier one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from ccsync.bundle.format import Entry
from ccsync.bundle.manifest import Manifest
from ccsync.model.items import File, Item, Stretch
from ccsync.model.place import Place

MAX_DELTAS = 100


class Part(Struct, frozen=True, gc=False):
    """One object of a bundle, as the log names it."""

    name: str
    size: int
    sha256: str


class _StoredVersion(Struct, omit_defaults=True, gc=False):
    parts: list[Part]
    time: float
    entry: Raw
    base: str = ""


decode_stored_version = msgspec.json.Decoder(_StoredVersion).decode


class _Bundle(Struct, frozen=True):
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


class Version(_Bundle, frozen=True):
    """A bundle in a store, as the log describes it."""

    entry: Entry  # in a delta: only the files that changed, and of their outlines only the new turns


class RefusedVersion(_Bundle, frozen=True):
    """A bundle whose description fails the reader's checks. It is named, and neither restored nor pruned."""

    item_id: str
    machine: str
    why: str  # continues a sentence that begins with the bundle's name


def version_of(manifest: Manifest, parts: Sequence[Part]) -> Version:
    """Returns what the log says of a bundle that holds one item."""
    (entry,) = manifest.items
    json = msgspec.json.encode(_StoredVersion(list(parts), manifest.time, Raw(entry.json), manifest.base))
    return Version(parts, manifest.time, manifest.base, json, entry)


def object_names(versions: Iterable[Version | RefusedVersion]) -> set[str]:
    return {part.name for version in versions for part in version.parts}


class Piece(NamedTuple):
    """A range of a file, and the version whose bundle holds it."""

    version: Version
    start: int
    end: int


def applied(base: Item | None, *versions: Version) -> Item:
    """Returns the whole item, given the versions that follow `base`, oldest first.

    A file that a delta does not mention stays. One that was deleted is there as an empty one, whose lineage says so.
    """
    last = versions[-1].entry.item
    if base is None and len(versions) == 1:
        return replace(last, version=versions[0].id)
    parts = {name: [_FilePart(file, 0, base.place)] for name, file in base.files.items()} if base else {}
    for version in versions:
        item, starts = version.entry.item, version.entry.starts
        for name, file in item.files.items():
            if name in parts and starts.get(name) and file.outline:
                parts[name].append(_FilePart(file, starts[name], item.place))
            else:
                parts[name] = [_FilePart(file, 0, item.place)]
    return replace(
        last, files={name: _joined(each, last.place) for name, each in parts.items()}, version=versions[-1].id
    )


class _FilePart(NamedTuple):
    """What one version has of a file."""

    file: File
    start: int
    place: Place


def _joined(parts: Sequence[_FilePart], place: Place) -> File:
    """Returns the file that the parts add up to, in an item that is at `place`."""
    file = parts[-1].file
    if file.outline is None or (len(parts) == 1 and parts[0].place.has_same_paths(place)):
        return file
    outlines = [part.file.outline for part in parts if part.file.outline]
    outline = replace(
        file.outline,
        ids=b"".join(each.ids for each in outlines),
        times=b"".join(each.times for each in outlines),
        ends=b"".join(each.ends for each in outlines),
        prompts="".join(each.prompts for each in outlines),
    )
    return replace(file, outline=outline, stretches=_stretches(parts, place))


def _stretches(parts: Sequence[_FilePart], place: Place) -> tuple[Stretch, ...]:
    """Returns where each stretch was written, up to the last one that has other paths than `place`."""
    found: list[Stretch] = []
    ends = [*(part.start for part in parts[1:]), parts[-1].file.size]
    for part, end in zip(parts, ends, strict=True):
        for stretch in (*part.file.stretches, Stretch(end, part.place)):
            if found and found[-1].place.has_same_paths(stretch.place):
                found.pop()
            if not found or found[-1].end < min(stretch.end, end):
                found.append(Stretch(min(stretch.end, end), stretch.place))
    if found[-1].place.has_same_paths(place):
        found.pop()
    return tuple(found)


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
