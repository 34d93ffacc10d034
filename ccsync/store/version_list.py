"""Many versions, of which few are needed: each stays packed until it is asked for."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import count, repeat
from operator import attrgetter

import msgspec
from msgspec import Struct

from ccsync.bundle.archive import compressed, decompressed
from ccsync.files.streams import batched
from ccsync.store.backend import LARGEST_OBJECT
from ccsync.store.versions import Version

_BLOCK_BYTES = 256 << 10
_BLOCK_VERSIONS = 256

Decode = Callable[[bytes], Version]


class Block(Struct, array_like=True):
    """Some versions as they are cached. Each list has one element for each."""

    ids: list[str]
    item_ids: list[str]
    bases: list[str]
    times: list[float]
    checksums: list[int]
    packed: bytes  # their JSON


class _Packed:
    def __init__(self, packed: bytes, decode: Decode) -> None:
        self._packed, self.decode = packed, decode

    @cached_property
    def texts(self) -> list[bytes]:
        return msgspec.msgpack.decode(decompressed(self._packed, LARGEST_OBJECT), type=list[bytes])


class Listed(Struct, gc=False):
    """What is known of a version without decoding it."""

    id: str
    item_id: str
    base: str
    time: float
    checksum: int  # of its JSON
    _packed: _Packed | None = None
    _position: int = 0
    _version: Version | None = None

    @classmethod
    def of(cls, version: Version) -> "Listed":
        checksum = zlib.crc32(version.json)
        return cls(version.id, version.entry.item.id, version.base, version.time, checksum, _version=version)

    @classmethod
    def of_spare(cls, version: Version, decode: Decode) -> "Listed":
        """Lists a version that will hardly be needed, and so keeps only its JSON."""
        listed, packed = cls.of(version), _Packed(b"", decode)
        packed.texts = [version.json]
        listed._packed, listed._version = packed, None
        return listed

    @property
    def json(self) -> bytes:
        return self._packed.texts[self._position] if self._packed else self.version.json

    @property
    def version(self) -> Version:
        if self._version is None:
            assert self._packed
            self._version = self._packed.decode(self.json)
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


def to_blocks(versions: VersionList) -> list[Block]:
    """Packs an item's versions side by side, so that its chain lies in few blocks."""
    in_order = sorted(versions.by_id.values(), key=attrgetter("item_id", "time"))
    blocks = []
    for batch in batched(in_order, lambda listed: len(listed.json), _BLOCK_BYTES, _BLOCK_VERSIONS):
        texts = msgspec.msgpack.encode([listed.json for listed in batch])
        block = Block(
            ids=[listed.id for listed in batch],
            item_ids=[listed.item_id for listed in batch],
            bases=[listed.base for listed in batch],
            times=[listed.time for listed in batch],
            checksums=[listed.checksum for listed in batch],
            packed=b"".join(compressed([texts])),
        )
        blocks.append(block)
    return blocks


def from_blocks(blocks: Iterable[Block], decode: Decode) -> VersionList:
    by_id: dict[str, Listed] = {}
    for block in blocks:
        columns = (block.ids, block.item_ids, block.bases, block.times, block.checksums)
        listed = map(Listed, *columns, repeat(_Packed(block.packed, decode)), count())
        by_id.update(zip(block.ids, listed, strict=True))
    return VersionList(by_id)
