"""What this machine keeps of a store's log, so that a run decodes only what is new to it."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from ccsync.bundle.format import Kinds
from ccsync.files.private import load_cached, save_cached
from ccsync.model.items import Item
from ccsync.store import log_format
from ccsync.store.log_format import LogEntry
from ccsync.store.version_list import Block, as_version_list, from_blocks, to_blocks

_DELTAS_WORTH_SAVING = 16

ChainKey = tuple[str, int]  # a version, and a checksum of it with all that it builds on


class _CachedEntry(Struct):
    reader: list[str]
    blocks: list[Block]  # the versions that have been checked
    rest: bytes  # the entry without them


class _CachedItem(Struct, array_like=True):
    key: ChainKey
    kind: str
    json: memoryview


class _CachedItems(Struct):
    reader: list[str]
    items: list[_CachedItem]


def _reader(kinds: Kinds) -> list[str]:
    """Identifies this installation of ccsync. Another release may know other kinds, topics and fields."""
    return [ascii(__file__), str(os.stat(__file__).st_mtime), *sorted(kinds)]


class EntryCache:
    """A file for each entry of the log. An entry never changes, so neither does its file."""

    def __init__(self, folder: Path, kinds: Kinds) -> None:
        self._folder, self._kinds, self._reader = folder, kinds, _reader(kinds)
        self._decode = partial(log_format.decode_checked, kinds)

    def load(self, name: str) -> LogEntry | None:
        cached = load_cached(self._folder / name, _CachedEntry)
        if cached is None or cached.reader != self._reader:
            return None
        entry = log_format.decode(cached.rest, self._kinds)
        versions, superseded = from_blocks(cached.blocks, self._decode)
        versions.by_id.update(as_version_list(entry.versions).by_id)
        superseded.update(entry.superseded)
        entry.versions, entry.superseded = versions, superseded
        return entry

    def save(self, entry: LogEntry) -> None:
        versions = as_version_list(entry.versions)
        superseded_elsewhere = entry.superseded.difference(versions.by_id)
        rest = log_format.encode(dataclasses.replace(entry, versions=[], superseded=superseded_elsewhere))
        blocks = to_blocks(versions, entry.superseded, self._decode)
        save_cached(self._folder / entry.name, _CachedEntry(self._reader, blocks, rest))

    def names(self) -> set[str]:
        return {path.name for path in self._folder.glob("[0-9a-f]*")}

    def keep_only(self, names: Collection[str]) -> None:
        for name in self.names().difference(names):
            with contextlib.suppress(OSError):
                (self._folder / name).unlink()


class ItemCache:
    """Whole items that were put together from deltas: the heads of an earlier run, on which today's build."""

    def __init__(self, path: Path, kinds: Kinds, *, trusted: bool = True) -> None:
        self._path, self._kinds, self._reader = path, kinds, _reader(kinds)
        cached = load_cached(path, _CachedItems)
        is_usable = trusted and cached is not None and cached.reader == self._reader
        self._saved = {each.key: each for each in cached.items} if cached and is_usable else {}
        self._is_obsolete = not is_usable and path.exists()
        self._items: dict[ChainKey, Item] = {}
        self._unsaved_deltas = 0

    def get(self, key: ChainKey) -> Item | None:
        if key not in self._items and key in self._saved:
            saved = self._saved[key]
            self._items[key] = msgspec.json.decode(saved.json, type=self._kinds[saved.kind].item_type)
        return self._items.get(key)

    def note_deltas(self, count: int) -> None:
        """Counts the deltas that had to be applied, as the next run would have to again."""
        self._unsaved_deltas += count

    def keep(self, heads: Mapping[ChainKey, Item], versions: Collection[str]) -> None:
        """Holds on to these heads only. It saves them if that spares work, or to drop what is not in `versions`."""
        self._items = dict(heads)
        # A title must not outlast `forget`.
        has_deleted = any(version_id not in versions for version_id, _ in self._saved)
        if self._is_obsolete or has_deleted or self._unsaved_deltas >= _DELTAS_WORTH_SAVING:
            self._saved = {key: self._saved.get(key) or _cached(key, item) for key, item in heads.items()}
            self._is_obsolete, self._unsaved_deltas = False, 0
            save_cached(self._path, _CachedItems(self._reader, list(self._saved.values())))


def _cached(key: ChainKey, item: Item) -> _CachedItem:
    return _CachedItem(key, item.kind, memoryview(msgspec.json.encode(item)))
