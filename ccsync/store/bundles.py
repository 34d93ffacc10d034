"""The bundles of a store: made from an item's files, and read back with every object checked."""

import hashlib
import math
import time
from collections.abc import Iterable, Iterator, Sequence

from ccsync.bundle.archive import BundleReader, compressed, tar_stream
from ccsync.bundle.manifest import FORMAT, BadBundle, Entry, Manifest
from ccsync.errors import ItemError
from ccsync.files.streams import batched, counted
from ccsync.model.endpoint import Content, Progress
from ccsync.store.keys import Cipher
from ccsync.store.objects import OBJECT_NAME, Objects, new_name
from ccsync.store.versions import Part, Version

PART_BYTES = 24 << 20  # before compression
_IN_MEMORY = 12 << 20


class NotHere(ItemError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"bundles/{name} is not here yet",
            "If a sync tool carries the store, wait for it. If it is lost, run `ccsync store verify --rebuild`.",
        )


def damaged(name: str, how: str = "is not what was stored") -> ItemError:
    return ItemError(
        f"bundles/{name} {how}", "Run `ccsync store verify --rebuild`, then push from a machine that has it."
    )


class Uploader:
    """Gathers small objects, so that they go together."""

    def __init__(self, objects: Objects, cipher: Cipher, progress: Progress) -> None:
        self._objects, self._cipher, self._progress = objects, cipher, progress
        self._waiting: list[tuple[str, bytes]] = []
        self._waiting_bytes = 0

    def add(self, entry: Entry, base: str, contents: Sequence[Content]) -> Version:
        """The version is stored only after `finish`."""
        size = entry.item.size - sum(entry.starts.values())
        names = [new_name() for _ in range(max(math.ceil(size / PART_BYTES), 1))]
        manifest = Manifest(FORMAT, [entry], names, base, time.time())
        stream = counted(tar_stream(manifest, contents), self._progress.advance)
        parts = []
        for name in names:
            # Each part is a zstd frame of its own, so that the parts only need joining.
            data = self._cipher.seal(b"".join(compressed(stream if name == names[-1] else _first(stream, PART_BYTES))))
            parts.append(Part(name, len(data), hashlib.sha256(data).hexdigest()))
            self._waiting.append((f"bundles/{name}", data))
            self._waiting_bytes += len(data)
            if self._waiting_bytes > _IN_MEMORY:
                self.finish()
        return Version(parts, manifest.time, entry, base)

    def finish(self) -> None:
        if self._waiting:
            self._objects.put(self._waiting)
            self._waiting, self._waiting_bytes = [], 0


def _first(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (chunk := next(chunks, None)) is not None:
        size -= len(chunk)
        yield chunk


class Downloader:
    def __init__(self, objects: Objects, cipher: Cipher) -> None:
        self._objects, self._cipher = objects, cipher

    def each(self, versions: Iterable[Version]) -> Iterator[tuple[Version, Iterator[bytes]]]:
        """Each version's compressed bundle. The first parts of several are fetched together."""
        for group in batched(versions, lambda version: version.parts[0].size, _IN_MEMORY, 500):
            firsts = self._objects.get([f"bundles/{version.id}" for version in group])
            for version in group:
                yield version, self._parts(version, firsts.pop(0))

    def _parts(self, version: Version, first: bytes | None) -> Iterator[bytes]:
        yield self._checked(version.parts[0], first)
        for group in batched(version.parts[1:], lambda part: part.size, _IN_MEMORY, 8):
            for part, data in zip(group, self._objects.get([f"bundles/{part.name}" for part in group]), strict=True):
                yield self._checked(part, data)

    def _checked(self, part: Part, data: bytes | None) -> bytes:
        if data is None:
            raise NotHere(part.name)
        plain = self._cipher.open(data) if hashlib.sha256(data).hexdigest() == part.sha256 else None
        if plain is None:
            raise damaged(part.name)
        return plain

    def describe(self, name: str) -> tuple[Manifest | None, Version | None]:
        """For an object outside the log: its manifest if it begins a bundle, and the version if it is whole."""
        parts: list[Part] = []
        names = [name]

        def chunks() -> Iterator[bytes]:
            for part in names:  # the manifest, in the first part, adds the others
                (data,) = self._objects.get([f"bundles/{part}"])
                parts.append(Part(part, len(data or b""), hashlib.sha256(data or b"").hexdigest()))
                yield self._checked(parts[-1], data)

        manifest = None
        try:
            reader = BundleReader(chunks())
            told = reader.manifest
            if told.parts[:1] != [name] or len(told.items) != 1 or not all(map(OBJECT_NAME.fullmatch, told.parts)):
                raise BadBundle("describes another object")
            manifest = told
            names += manifest.parts[1:]
            for _ in reader.members():
                pass
        except ItemError:
            return manifest, None
        return manifest, Version(parts, manifest.time, manifest.items[0], manifest.base)
