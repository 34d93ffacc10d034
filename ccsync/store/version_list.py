"""Many versions, of which few are needed: each stays packed until it is asked for."""

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, count, repeat
from operator import attrgetter

import msgspec
from msgspec import Raw, Struct

from ccsync.bundle.archive import compressed, decompressed
from ccsync.bundle.format import Kinds, decode_entry
from ccsync.files.streams import batched
from ccsync.model import limits
from ccsync.store.versions import Version, decode_stored_version

_BLOCK_BYTES = 256 << 10
_BLOCK_VERSIONS = 256


class Block(Struct, array_like=True):
    """Some versions as they are cached."""

    item_ids: list[str]  # each only once; the other lists have an element for each version
    ids: list[str]
    items: list[int]  # a position in `item_ids`
    bases: list[str]
    times: list[float]
    checksums: list[int]
    sizes: list[int]
    superseded: list[bool]
    packed: memoryview  # their JSON


class JsonList:
    """The JSON of some versions that have passed their checks. If it is packed, it stays so until one is asked for."""

    def __init__(self, texts: Sequence[Raw] | memoryview, kinds: Kinds) -> None:
        self._texts = texts
        self._unpacked: list[bytes] = []
        self._kinds = kinds

    def json(self, position: int) -> bytes:
        texts = self._unpacked or self._texts
        if isinstance(texts, memoryview):
            texts = msgspec.msgpack.decode(decompressed(bytes(texts), limits.LOG_ENTRY), type=list[bytes])
            self._unpacked = texts
        return bytes(texts[position])

    def release(self) -> None:
        self._unpacked = []

    def decode(self, position: int) -> Version:
        data = self.json(position)
        stored = decode_stored_version(data)
        return Version(stored.parts, stored.time, stored.base, data, decode_entry(bytes(stored.entry), self._kinds))


class LazyVersion(Struct, gc=False):
    """What is known of a version without decoding it."""

    id: str
    item_id: str
    base: str
    time: float
    checksum: int  # of its JSON
    size: int  # of all its objects
    _texts: JsonList | None = None
    _position: int = 0
    _version: Version | None = None

    @classmethod
    def of(cls, version: Version) -> "LazyVersion":
        checksum = zlib.crc32(version.json)
        item_id = version.entry.item.id
        return cls(version.id, item_id, version.base, version.time, checksum, version.size, _version=version)

    def move_to(self, texts: JsonList, position: int) -> None:
        """Has it take its JSON from there."""
        self._texts, self._position = texts, position

    def release(self) -> None:
        """Frees the decoded version, if it can be decoded again."""
        if self._texts:
            self._version = None

    def release_with_neighbours(self) -> None:
        """Also frees the JSON that was unpacked along with its own."""
        self.release()
        if self._texts:
            self._texts.release()

    @property
    def json(self) -> bytes:
        return self._texts.json(self._position) if self._texts else self.version.json

    @property
    def version(self) -> Version:
        version = self._version  # another thread may release it
        if version is None:
            assert self._texts
            version = self._version = self._texts.decode(self._position)
        return version


def oldest_first(versions: Iterable[LazyVersion]) -> list[LazyVersion]:
    return sorted(versions, key=attrgetter("time", "id"))


class VersionList(Struct, dict=True):
    """Versions, oldest first."""

    by_id: dict[str, LazyVersion] = {}

    @classmethod
    def of(cls, versions: Iterable[Version]) -> "VersionList":
        return cls({version.id: LazyVersion.of(version) for version in versions})

    def __len__(self) -> int:
        return len(self.by_id)

    def __iter__(self) -> Iterator[Version]:
        return (lazy.version for lazy in self._in_order)

    def __reversed__(self) -> Iterator[Version]:
        return (lazy.version for lazy in reversed(self._in_order))

    def __getitem__(self, position: int) -> Version:
        return self._in_order[position].version

    @cached_property
    def _in_order(self) -> list[LazyVersion]:
        return oldest_first(self.by_id.values())


class VersionsByItem(Mapping[str, VersionList]):
    """An id that has no versions gives an empty list."""

    def __init__(self, versions: Iterable[LazyVersion]) -> None:
        self._grouped: dict[str, list[LazyVersion]] = defaultdict(list)
        for lazy in versions:
            self._grouped[lazy.item_id].append(lazy)

    def __getitem__(self, item_id: str) -> VersionList:
        return VersionList({lazy.id: lazy for lazy in self._grouped.get(item_id, ())})

    def __contains__(self, item_id: object) -> bool:
        return item_id in self._grouped

    def __iter__(self) -> Iterator[str]:
        return iter(self._grouped)

    def __len__(self) -> int:
        return len(self._grouped)


class VersionsById(Mapping[str, Version]):
    def __init__(self, by_id: Mapping[str, LazyVersion]) -> None:
        self._by_id = by_id

    def __getitem__(self, version_id: str) -> Version:
        return self._by_id[version_id].version

    def __contains__(self, version_id: object) -> bool:
        return version_id in self._by_id

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_id)

    def __len__(self) -> int:
        return len(self._by_id)


def to_blocks(versions: VersionList, superseded: Collection[str], kinds: Kinds) -> list[Block]:
    """Packs an item's versions side by side, so that its chain lies in few blocks.

    From then on the versions have their JSON from there, which takes a fraction of the memory.
    """
    in_order = sorted(versions.by_id.values(), key=attrgetter("item_id", "time"))
    blocks = []
    for batch in batched(in_order, lambda lazy: len(lazy.json), _BLOCK_BYTES, _BLOCK_VERSIONS):
        texts = msgspec.msgpack.encode([lazy.json for lazy in batch])
        item_ids = sorted({lazy.item_id for lazy in batch})
        block = Block(
            item_ids=item_ids,
            ids=[lazy.id for lazy in batch],
            items=[bisect_left(item_ids, lazy.item_id) for lazy in batch],
            bases=[lazy.base for lazy in batch],
            times=[lazy.time for lazy in batch],
            checksums=[lazy.checksum for lazy in batch],
            sizes=[lazy.size for lazy in batch],
            superseded=[lazy.id in superseded for lazy in batch],
            packed=memoryview(b"".join(compressed([texts]))),
        )
        blocks.append(block)
        packed = JsonList(block.packed, kinds)
        for position, lazy in enumerate(batch):
            lazy.move_to(packed, position)
    return blocks


def from_blocks(blocks: Iterable[Block], kinds: Kinds) -> tuple[VersionList, set[str]]:
    """Returns the versions, and the ids of those that are superseded."""
    by_id, superseded = dict[str, LazyVersion](), set[str]()
    for block in blocks:
        item_ids = map(block.item_ids.__getitem__, block.items)
        columns = (block.ids, item_ids, block.bases, block.times, block.checksums, block.sizes)
        versions = map(LazyVersion, *columns, repeat(JsonList(block.packed, kinds)), count())
        by_id.update(zip(block.ids, versions, strict=True))
        superseded.update(compress(block.ids, block.superseded))
    return VersionList(by_id), superseded
