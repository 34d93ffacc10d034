"""What this machine keeps of a store's log, so that a run decodes only what is new to it."""

from collections.abc import Collection, Iterable, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import Kinds
from ccsync.cache import Cache
from ccsync.files.streams import batched
from ccsync.model.items import Item
from ccsync.model.place import Place
from ccsync.store import log_format
from ccsync.store.log_format import LogEntry
from ccsync.store.version_list import Block, VersionList, from_blocks, to_blocks

_ENTRIES = "log"
_VERSIONS_WORTH_SAVING = 16
_FILES_AT_ONCE = 10_000


class _CachedEntry(Struct):
    kinds: list[str]
    blocks: list[Block]  # the versions that have passed the checks of those kinds
    rest: bytes  # the entry without them
    size: int  # of its object


class _CachedItem(Struct, array_like=True):
    kind: str
    packed: memoryview


def has_seen_log(cache: Cache) -> bool:
    """Whether this machine has read or written an entry of the store's log."""
    return bool(cache.table(_ENTRIES, _CachedEntry).keys())


class EntryCache:
    """The entries of the log, by name. An entry never changes."""

    def __init__(self, cache: Cache, kinds: Kinds) -> None:
        self._table = cache.table(_ENTRIES, _CachedEntry)
        self.sizes: dict[str, int] = {}  # of the objects of the entries that have been loaded
        self._generation = cache.table("key generation", int)
        self._disbelieved = cache.table("disbelieved", set[str])
        self._kinds = kinds

    def start_over_unless(self, generation: int) -> bool:
        """Drops what was believed under an earlier key of the store. Returns whether it has."""
        if not generation or generation == self._generation.get():
            return False
        self.remove(self.names())
        self._generation.put(generation)
        return True

    def disbelieved(self) -> set[str]:
        return self._disbelieved.get() or set()

    def note_disbelieved(self, names: set[str]) -> None:
        if names != self.disbelieved():
            self._disbelieved.put(names)

    def load(self, names: Iterable[str]) -> dict[str, LogEntry]:
        """Returns those of the entries that are cached."""
        entries = {}
        for name, cached in self._table.get_many(names).items():
            if cached.kinds == sorted(self._kinds):
                entry = log_format.decode(log_format.parse(cached.rest), self._kinds)
                self.sizes[name] = cached.size
                versions, superseded = from_blocks(cached.blocks, self._kinds)
                versions.by_id.update(entry.versions.by_id)
                superseded.update(entry.superseded)
                entries[name] = replace(entry, versions=versions, superseded=superseded)
        return entries

    def save(self, entry: LogEntry, size: int) -> None:
        superseded_elsewhere = entry.superseded.difference(entry.versions.by_id)
        rest = replace(entry, versions=VersionList(), superseded=superseded_elsewhere)
        blocks = to_blocks(entry.versions, entry.superseded, self._kinds)
        self._table.put(_CachedEntry(sorted(self._kinds), blocks, log_format.encode(rest), size), entry.name)

    def names(self) -> set[str]:
        return self._table.keys()

    def remove(self, names: Collection[str]) -> None:
        self._table.remove(names)


def chain_key(version_id: str, checksum: int) -> str:
    """Names an item as it is at one version. `checksum` covers that version and all that it builds on."""
    return f"{version_id} {checksum}"


class ItemCache:
    """The heads of an earlier run, on which today's build. Reading one is quicker than decoding its versions."""

    def __init__(self, cache: Cache, kinds: Kinds, *, trusted: bool = True) -> None:
        self._table = cache.table("heads", _CachedItem)
        self._decoders = {name: msgspec.msgpack.Decoder(kind.item_type) for name, kind in kinds.items()}
        if not trusted:
            self._table.remove(self._table.keys())
        self._items: dict[str, Item | None] = {}
        self._unsaved_versions = 0

    def load(self, keys: Iterable[str]) -> None:
        """Reads these in one batch, for `get`."""
        unknown = dict.fromkeys(key for key in keys if key not in self._items)
        self._items.update(unknown)
        places: dict[Place, Place] = {}  # thousands of items share a few
        for key, saved in self._table.each(unknown):
            if saved.kind in self._decoders:
                item = self._decoders[saved.kind].decode(saved.packed)
                self._items[key] = replace(item, place=places.setdefault(item.place, item.place))

    def get(self, key: str) -> Item | None:
        return self._items.get(key)

    def note_decoded(self, count: int) -> None:
        """Counts the versions that had to be decoded, as the next run would have to again."""
        self._unsaved_versions += count

    def keep(self, heads: Mapping[str, Item], versions: Collection[str]) -> None:
        """Holds on to these heads only. It saves them if that spares work, or to drop what is not in `versions`."""
        self._items = dict(heads)
        keys = self._table.keys()
        has_deleted = any(key.partition(" ")[0] not in versions for key in keys)  # a title must not outlast `forget`
        if not has_deleted and self._unsaved_versions < _VERSIONS_WORTH_SAVING:
            return
        self._table.remove(keys - heads.keys())
        for batch in batched(heads.keys() - keys, lambda key: len(heads[key].files), _FILES_AT_ONCE, _FILES_AT_ONCE):
            self._table.put_many({key: _cached(heads[key]) for key in batch})
        self._unsaved_versions = 0


def _cached(item: Item) -> _CachedItem:
    return _CachedItem(item.kind, memoryview(msgspec.msgpack.encode(item)))
