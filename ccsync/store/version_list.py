"""Many versions, of which few are needed: each stays packed until it is asked for."""

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, count, repeat
from operator import attrgetter

import msgspec
from msgspec import Raw, Struct

from ccsync.bundle.archive import compressed, decompressed
from ccsync.files.streams import batched
from ccsync.model import limits
from ccsync.store.versions import Version

_BLOCK_BYTES = 256 << 10
_BLOCK_VERSIONS = 256

Decode = Callable[[bytes], Version]


class Block(Struct, array_like=True):
    """Some versions as they are cached."""

    item_ids: list[str]  # each only once; the other lists have an element for each version
    ids: list[str]
    items: list[int]  # a position in `item_ids`
    bases: list[str]
    times: list[float]
    checksums: list[int]
    superseded: list[bool]
    packed: memoryview  # their JSON


class Texts:
    """The JSON of some versions, which is loaded when the first is asked for."""

    def __init__(self, load: Callable[[], Sequence[bytes | Raw]], decode: Decode) -> None:
        self._load, self.decode = load, decode

    @cached_property
    def all(self) -> Sequence[bytes | Raw]:
        return self._load()


def _texts_in(block: Block, decode: Decode) -> Texts:
    packed = block.packed
    return Texts(
        lambda: msgspec.msgpack.decode(decompressed(bytes(packed), limits.LOG_ENTRY), type=list[bytes]), decode
    )


class Listed(Struct, gc=False):
    """What is known of a version without decoding it."""

    id: str
    item_id: str
    base: str
    time: float
    checksum: int  # of its JSON
    _texts: Texts | None = None
    _position: int = 0
    _version: Version | None = None

    @classmethod
    def of(cls, version: Version) -> "Listed":
        checksum = zlib.crc32(version.json)
        return cls(version.id, version.entry.item.id, version.base, version.time, checksum, _version=version)

    def move_to(self, texts: Texts, position: int) -> None:
        """Has it take its JSON from there."""
        self._texts, self._position = texts, position

    def release(self) -> None:
        """Frees the decoded version, if it can be decoded again."""
        if self._texts:
            self._version = None

    @property
    def json(self) -> bytes:
        return bytes(self._texts.all[self._position]) if self._texts else self.version.json

    @property
    def version(self) -> Version:
        if self._version is None:
            assert self._texts
            self._version = self._texts.decode(self.json)
        return self._version


def oldest_first(listed: Iterable[Listed]) -> list[Listed]:
    return sorted(listed, key=attrgetter("time", "id"))


class VersionList:
    """Versions, oldest first."""

    def __init__(self, by_id: dict[str, Listed]) -> None:
        self.by_id = by_id

    def __len__(self) -> int:
        return len(self.by_id)

    def __iter__(self) -> Iterator[Version]:
        return (listed.version for listed in self._in_order)

    def __reversed__(self) -> Iterator[Version]:
        return (listed.version for listed in reversed(self._in_order))

    def __getitem__(self, position: int) -> Version:
        return self._in_order[position].version

    @cached_property
    def _in_order(self) -> list[Listed]:
        return oldest_first(self.by_id.values())

    def by_item(self) -> dict[str, "VersionList"]:
        """Returns each item's versions. An id that has none gives an empty list."""
        grouped: dict[str, VersionList] = defaultdict(lambda: VersionList({}))
        for version_id, listed in self.by_id.items():
            grouped[listed.item_id].by_id[version_id] = listed
        return grouped


class VersionsById(Mapping[str, Version]):
    def __init__(self, by_id: Mapping[str, Listed]) -> None:
        self._by_id = by_id

    def __getitem__(self, version_id: str) -> Version:
        return self._by_id[version_id].version

    def __contains__(self, version_id: object) -> bool:
        return version_id in self._by_id

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_id)

    def __len__(self) -> int:
        return len(self._by_id)


def as_version_list(versions: VersionList | Iterable[Version]) -> VersionList:
    if isinstance(versions, VersionList):
        return versions
    return VersionList({version.id: Listed.of(version) for version in versions})


def to_blocks(versions: VersionList, superseded: Collection[str], decode: Decode) -> list[Block]:
    """Packs an item's versions side by side, so that its chain lies in few blocks.

    From then on the versions have their JSON from there, which takes a fraction of the memory.
    """
    in_order = sorted(versions.by_id.values(), key=attrgetter("item_id", "time"))
    blocks = []
    for batch in batched(in_order, lambda listed: len(listed.json), _BLOCK_BYTES, _BLOCK_VERSIONS):
        texts = msgspec.msgpack.encode([listed.json for listed in batch])
        item_ids = sorted({listed.item_id for listed in batch})
        block = Block(
            item_ids=item_ids,
            ids=[listed.id for listed in batch],
            items=[bisect_left(item_ids, listed.item_id) for listed in batch],
            bases=[listed.base for listed in batch],
            times=[listed.time for listed in batch],
            checksums=[listed.checksum for listed in batch],
            superseded=[listed.id in superseded for listed in batch],
            packed=memoryview(b"".join(compressed([texts]))),
        )
        blocks.append(block)
        packed = _texts_in(block, decode)
        for position, listed in enumerate(batch):
            listed.move_to(packed, position)
    return blocks


def from_blocks(blocks: Iterable[Block], decode: Decode) -> tuple[VersionList, set[str]]:
    """Returns the versions, and the ids of those that are superseded."""
    by_id, superseded = dict[str, Listed](), set[str]()
    for block in blocks:
        item_ids = map(block.item_ids.__getitem__, block.items)
        columns = (block.ids, item_ids, block.bases, block.times, block.checksums)
        listed = map(Listed, *columns, repeat(_texts_in(block, decode)), count())
        by_id.update(zip(block.ids, listed, strict=True))
        superseded.update(compress(block.ids, block.superseded))
    return VersionList(by_id), superseded
