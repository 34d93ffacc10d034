"""`manifest.json`, the first member of every bundle."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import ItemError
from ccsync.model import limits
from ccsync.model.items import AnyItem, Code, File, Session
from ccsync.model.names import WORK_BUNDLE, is_id, is_relative_name, is_session_file
from ccsync.model.outline import NUMBER
from ccsync.model.place import pure

FORMAT = 1
NAME = "manifest.json"


class BadBundle(ItemError):
    """Its message continues a sentence that begins with the bundle's name."""


class Entry(Struct, frozen=True, omit_defaults=True):
    title: str
    item: AnyItem
    starts: dict[str, int] = {}  # for a file of which only the end is here: where that begins


class Manifest(Struct, frozen=True, omit_defaults=True):
    format: int
    items: list[Entry]
    # In a store, a bundle also tells which objects it consists of and which version it adds to.
    parts: list[str] = []
    base: str = ""
    time: float = 0


class Member(NamedTuple):
    name: str
    entry: int
    file_name: str
    file: File
    start: int


class _Versioned(Struct):
    format: int


def entry_for(item: AnyItem) -> Entry:
    """Without what only makes sense on the machine that it comes from."""
    item = replace(item, version="", files={name: replace(file, path="") for name, file in item.files.items()})
    return Entry(item.title, replace(item, running=False) if isinstance(item, Session) else item)


def members_of(manifest: Manifest) -> Iterator[Member]:
    copies = Counter[str]()
    for index, entry in enumerate(manifest.items):
        copies[entry.item.id] += 1
        folder = entry.item.id + (f".{copies[entry.item.id]}" if copies[entry.item.id] > 1 else "")
        for name, file in entry.item.files.items():
            start = entry.starts.get(name, 0)
            yield Member(f"{folder}/{name}" + (f"@{start}" if start else ""), index, name, file, start)


def encode(manifest: Manifest) -> bytes:
    data = msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"
    if len(data) > limits.MANIFEST or sum(len(entry.item.files) for entry in manifest.items) > limits.MEMBERS:
        raise ItemError(f"one bundle holds at most {limits.MEMBERS:,} files", "Pack fewer sessions, or use a store.")
    return data


def decode(data: bytes) -> Manifest:
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT:
            raise BadBundle(f"has format {version}, and this ccsync reads up to {FORMAT}", "Upgrade ccsync.")
        if data.count(b'"mtime"') > limits.MEMBERS:  # before they are all in memory
            raise BadBundle(f"has more than {limits.MEMBERS:,} files")
        manifest = msgspec.json.decode(data, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise BadBundle(f"has a manifest that cannot be read: {error}") from None
    for entry in manifest.items:
        check(entry)
    return manifest


def check(entry: Entry) -> None:
    """Refuses what no ccsync would have written."""
    item, place = entry.item, entry.item.place
    if not is_id(item.id):
        raise BadBundle(f"has a session id that is not one: {item.id[:80]}")
    for path in (place.home, place.config_dir, place.project, place.root, place.main):
        if "\0" in path or ".." in pure(place.style, path).parts:
            raise BadBundle(f"names a path that leads elsewhere: {path[:200]}")
    branches = [item.git.branch if item.git else "", item.work.branch if isinstance(item, Code) else ""]
    if "\0" in "".join(branches) or (place.project and not place.root):
        raise BadBundle("does not describe a project properly")
    if isinstance(item, Code) and set(item.files) != {WORK_BUNDLE}:
        raise BadBundle("has code without a git bundle")
    for name, file in item.files.items():
        if not (is_session_file(name) if isinstance(item, Session) else is_relative_name(name)):
            raise BadBundle(f"has a file that does not belong to a session: {name[:200]}")
        if not 0 <= entry.starts.get(name, 0) <= file.size <= limits.FILE:
            raise BadBundle(f"gives {name} a size that is not between 0 and {limits.FILE // limits.GIB} GiB")
        if len(file.sha256) != 64 or file.path or not 0 <= file.mtime < 1 << 40:
            raise BadBundle(f"does not describe {name} properly")
        outline = file.outline
        if outline and not len(outline.times) == len(outline.ends) == outline.turns * NUMBER.size:
            raise BadBundle(f"does not describe the turns of {name} properly")
