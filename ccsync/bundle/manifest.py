"""`manifest.json`, the first member of every bundle."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from ccsync.bundle.format import FORMAT, BadBundle, Entry, Kinds, check, decode_entry, format_of
from ccsync.errors import ItemError
from ccsync.model import limits
from ccsync.model.items import File

NAME = "manifest.json"


class _StoredManifest(Struct, omit_defaults=True):
    format: int
    items: list[Raw]
    parts: list[str] = msgspec.field(default_factory=list)
    base: str = ""
    time: float = 0


class Manifest(Struct, frozen=True):
    """What a bundle holds. In a store, it also tells which objects it consists of and which version it adds to."""

    items: Sequence[Entry]
    parts: Sequence[str] = ()
    base: str = ""
    time: float = 0


class Member(NamedTuple):
    """One file of the tar."""

    name: str
    entry: int  # the index of its item
    file_name: str  # within that item
    file: File
    start: int


def members_of(manifest: Manifest) -> Iterator[Member]:
    """Yields the members that follow the manifest, in order."""
    copies = Counter[str]()
    for index, entry in enumerate(manifest.items):
        folder = entry.item.id
        copies[folder] += 1
        if copies[folder] > 1:
            folder += f".{copies[folder]}"
        for name, file in entry.item.files.items():
            start = entry.starts.get(name, 0)
            suffix = f"@{start}" if start else ""
            yield Member(f"{folder}/{name}{suffix}", index, name, file, start)


def encode(manifest: Manifest) -> bytes:
    items = [Raw(entry.json) for entry in manifest.items]
    stored = _StoredManifest(FORMAT, items, list(manifest.parts), manifest.base, manifest.time)
    data = msgspec.json.format(msgspec.json.encode(stored), indent=1) + b"\n"
    if sum(len(entry.item.files) for entry in manifest.items) > limits.MEMBERS or len(data) > limits.MANIFEST:
        limit = f"{limits.MEMBERS:,} files, described in {limits.MANIFEST // limits.MIB} MiB"
        hint = "Pack fewer sessions, or use a store." if len(manifest.items) > 1 else ""
        raise ItemError(f"one bundle holds at most {limit}", hint)
    return data


def decode(data: bytes, kinds: Kinds) -> Manifest:
    """Reads and checks a manifest. Raises BadBundle."""
    entries = []
    try:
        format_of(data)
        if data.count(b'"mtime"') > limits.MEMBERS:  # before they are all in memory
            raise BadBundle(f"has more than {limits.MEMBERS:,} files")
        stored = msgspec.json.decode(data, type=_StoredManifest)
        for raw in stored.items:
            entry = decode_entry(msgspec.json.format(raw, indent=-1), kinds)
            check(entry, kinds)
            entries.append(entry)
    except (ValueError, RecursionError) as error:
        raise BadBundle(f"has a manifest that cannot be read: {error}") from None
    return Manifest(entries, stored.parts, stored.base, stored.time)
