"""The bundles of a store: made from an item's files, and read back with every object checked."""

import hashlib
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ccsync.bundle.archive import BundleReader, compressed, tar_stream
from ccsync.bundle.format import BadBundle, Entry, Kinds
from ccsync.bundle.manifest import Manifest
from ccsync.errors import ItemError
from ccsync.files.streams import batched, counted, in_threads
from ccsync.model import limits
from ccsync.model.endpoint import Content, Progress
from ccsync.store.backend import OBJECT_NAME, Backend, Inaccessible, get_or_raise, new_name
from ccsync.store.damage import Damage
from ccsync.store.keys import Cipher
from ccsync.store.log_format import unknown_version_of, version_of
from ccsync.store.uploads import Upload, UploadRecord
from ccsync.store.versions import AnyVersion, Part, Version

PART_BYTES = 24 << 20  # before compression
_IN_MEMORY = 12 << 20


class FoundBundles(NamedTuple):
    """What objects turn out to be when they are read without the log."""

    whole: list[AnyVersion]
    unfinished: list[Manifest]


class Uploader:
    """Makes bundles and sends them. Small objects are gathered, so that they go together."""

    def __init__(self, backend: Backend, cipher: Cipher, record: UploadRecord, progress: Progress) -> None:
        self._backend, self._cipher, self._record, self._progress = backend, cipher, record, progress
        self._waiting: list[tuple[str, bytes]] = []
        self._waiting_bytes = 0
        self._unrecorded: dict[str, Upload] = {}

    def add(self, entry: Entry, base: str, contents: Sequence[Content]) -> Version:
        """Makes the bundle of one entry, and returns its version. It is in the store only after `finish`."""
        size = entry.item.size - sum(entry.starts.values())
        names = [new_name() for _ in range(max(math.ceil(size / PART_BYTES), 1))]
        fresh = Upload(Manifest([entry], names, base, time.time()))
        earlier = self._record.resumable(fresh.manifest) or fresh
        sent = dict(zip(earlier.plain_hashes, earlier.parts, strict=True))
        upload, names = Upload(earlier.manifest), list(earlier.manifest.parts)
        stream = counted(tar_stream(upload.manifest, contents), self._progress.advance)
        for name in names:
            # Each part is a zstd frame of its own, so that the parts only need joining.
            plain = b"".join(compressed(stream if name == names[-1] else _first(stream, PART_BYTES)))
            plain_hash = hashlib.sha256(plain).hexdigest() if len(names) > 1 else ""
            part = sent.get(plain_hash)
            if part is None or part.name != name or part not in self._record.arrived:
                part = self._queue(name, self._cipher.seal(plain))
                self._unrecorded[upload.id] = upload
            upload.parts.append(part)
            upload.plain_hashes.append(plain_hash)
            if self._waiting_bytes > _IN_MEMORY:
                self.finish()
        return version_of(upload.manifest, upload.parts)

    def _queue(self, name: str, data: bytes) -> Part:
        if len(data) > limits.STORE_OBJECT:
            raise ItemError(f"a part of its bundle would be larger than {limits.STORE_OBJECT // limits.MIB} MiB")
        self._waiting.append((f"bundles/{name}", data))
        self._waiting_bytes += len(data)
        return Part(name, len(data), hashlib.sha256(data).hexdigest())

    def finish(self) -> None:
        if self._waiting:
            self._record.note(list(self._unrecorded.values()))
            self._backend.put(self._waiting)
            self._waiting, self._waiting_bytes, self._unrecorded = [], 0, {}


def _first(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (chunk := next(chunks, None)) is not None:
        size -= len(chunk)
        yield chunk


class Downloader:
    """Fetches bundles, and checks each object against the log."""

    def __init__(self, backend: Backend, cipher: Cipher, kinds: Kinds, damage: Damage) -> None:
        self._backend, self._cipher, self.kinds, self.damage = backend, cipher, kinds, damage

    def each(self, versions: Iterable[AnyVersion]) -> Iterator[tuple[AnyVersion, Iterator[bytes]]]:
        """Yields each version's compressed bundle. The first parts of several are fetched together."""
        for group in batched(versions, lambda version: version.parts[0].size, _IN_MEMORY, 500):
            firsts = self._backend.get([f"bundles/{version.id}" for version in group])
            for version in group:
                yield version, self._parts(version, firsts.pop(0))

    def _parts(self, version: AnyVersion, first: bytes | Inaccessible | None) -> Iterator[bytes]:
        yield self._checked(version.parts[0], first)
        for group in batched(version.parts[1:], lambda part: part.size, _IN_MEMORY, 8):
            for part, data in zip(group, self._backend.get([f"bundles/{part.name}" for part in group]), strict=True):
                yield self._checked(part, data)

    def _checked(self, part: Part, data: bytes | Inaccessible | None) -> bytes:
        if isinstance(data, Inaccessible):
            raise data
        if data is None:
            raise self.damage.not_here(part.name)
        plain = self._cipher.open(data) if hashlib.sha256(data).hexdigest() == part.sha256 else None
        if plain is None:
            raise self.damage.wrong(part.name)
        return plain

    def describe_all(self, sizes: Mapping[str, int], progress: Progress) -> FoundBundles:
        """Reads these objects without the log."""

        def describe(name: str) -> tuple[Manifest | None, AnyVersion | None]:
            progress.advance(sizes[name])
            return self.describe(name) if sizes[name] <= limits.STORE_OBJECT else (None, None)

        progress.start("Reading", sum(sizes.values()))
        found = FoundBundles([], [])
        for manifest, version in in_threads(describe, sorted(sizes), self._backend.concurrency):
            if version:
                found.whole.append(version)
            elif manifest:
                found.unfinished.append(manifest)
        return found

    def describe(self, name: str) -> tuple[Manifest | None, AnyVersion | None]:
        """Reads an object without the log. Returns its manifest if it begins a bundle, and its version if whole."""
        parts: list[Part] = []
        names = [name]

        def chunks() -> Iterator[bytes]:
            for part in names:  # the manifest, in the first part, adds the others
                (data,) = get_or_raise(self._backend, [f"bundles/{part}"])  # or it would pass for damaged
                parts.append(Part(part, len(data or b""), hashlib.sha256(data or b"").hexdigest()))
                yield self._checked(parts[-1], data)

        manifest = None
        try:
            reader = BundleReader(chunks(), self.kinds)
            _check_begins_at(reader.manifest, name)
            manifest = reader.manifest
            names += manifest.parts[1:]
            reader.check_to_the_end()
        except ItemError:
            return manifest, None
        return manifest, version_of(manifest, parts) if manifest.items else unknown_version_of(manifest, parts)


def _check_begins_at(manifest: Manifest, name: str) -> None:
    has_one_item = len(manifest.items) + len(manifest.unknown) == 1
    if list(manifest.parts[:1]) != [name] or not has_one_item or not all(map(OBJECT_NAME.fullmatch, manifest.parts)):
        raise BadBundle("describes another object")
