"""Makes a store's bundles and sends them, so that a push that was stopped can go on."""

import contextlib
import hashlib
import math
import time
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from ccsync.bundle import manifest as manifests
from ccsync.bundle.archive import compressed, tar_stream
from ccsync.bundle.format import BadBundle, Entry, Kinds
from ccsync.bundle.manifest import Manifest
from ccsync.cache import Cache
from ccsync.errors import ItemError
from ccsync.files.streams import counted
from ccsync.model import limits
from ccsync.model.inventory import Content, Progress
from ccsync.model.times import DAY
from ccsync.store.backend import Backend, Denied, new_name
from ccsync.store.catalog import Catalog
from ccsync.store.keys import Cipher
from ccsync.store.versions import Part, Version, version_of

PART_BYTES = 24 << 20  # before compression
_IN_MEMORY = 12 << 20
_RESUMABLE_DAYS = 14


class Upload(Struct, eq=False):
    """One bundle, as far as it has been sent."""

    manifest: Manifest
    parts: list[Part] = []
    plain_hashes: list[str] = []  # before encryption, which gives other bytes every time

    @property
    def id(self) -> str:
        return self.manifest.parts[0]

    @property
    def item_id(self) -> str:
        return self.manifest.items[0].item.id


class _Sent(Struct):
    parts: list[Part]
    plain_hashes: list[str]


class UploadRecord:
    """What this machine has uploaded and not yet logged.

    It is a cache: without it, those objects are sent again, and `prune` adopts or marks the first ones.
    """

    def __init__(self, backend: Backend, kinds: Kinds, cache: Cache) -> None:
        self._backend = backend
        self._kinds = kinds
        # Both are by the upload's id. A long session's manifest is many megabytes, so it is written only once.
        self._manifests = cache.table("upload manifests", bytes)
        self._sent = cache.table("upload parts", _Sent)
        self._uploads: dict[str, Upload] = {}
        self._begun: list[Upload] = []  # of earlier pushes, and not whole
        self.arrived: set[Part] = set()  # their parts that are in the store

    def find_whole(self, catalog: Catalog) -> list[Version]:
        """Reads the record of earlier pushes. Returns the versions that arrived whole, and are not in the log."""
        self._load()
        unlisted = (upload for upload in self._uploads.values() if upload.id not in catalog.versions)
        unlogged = [upload for upload in unlisted if upload.id not in catalog.total.deleted]
        listed = self._backend.sizes("bundles") if unlogged else {}
        self.arrived = {part for upload in unlogged for part in upload.parts if listed.get(part.name) == part.size}
        whole, self._begun = [], []
        for upload in unlogged:
            manifest = upload.manifest
            is_whole = len(upload.parts) == len(manifest.parts) and self.arrived.issuperset(upload.parts)
            has_base = not manifest.base or manifest.base in catalog.versions
            if is_whole and has_base and upload.item_id not in catalog.total.forgotten:
                whole.append(version_of(manifest, upload.parts))
            elif self.arrived.intersection(upload.parts):
                self._begun.append(upload)
        return whole

    def _load(self) -> None:
        sent = self._sent.get_all()
        for upload_id, data in self._manifests.get_many(sent).items():
            with contextlib.suppress(BadBundle):
                manifest = manifests.decode(data, self._kinds)
                self._uploads[upload_id] = Upload(manifest, sent[upload_id].parts, sent[upload_id].plain_hashes)

    def note(self, uploads: Sequence[Upload]) -> None:
        """Records these uploads. Call it before their parts are sent: a part may arrive though its answer does not."""
        new = [upload for upload in uploads if upload.id not in self._uploads]
        self._uploads.update({upload.id: upload for upload in uploads})
        self._manifests.put_many({upload.id: manifests.encode(upload.manifest) for upload in new})
        self._sent.put_many({upload.id: _Sent(upload.parts, upload.plain_hashes) for upload in uploads})

    def resumable(self, manifest: Manifest) -> Upload | None:
        """Returns an earlier upload of the same bundle, if some part of it has arrived."""
        for upload in self._begun:
            if (upload.manifest.items[0].json, upload.manifest.base) == (manifest.items[0].json, manifest.base):
                return upload
        return None

    def forget_all_but_begun(self) -> None:
        """Call it once the whole versions are in the log."""
        if self._uploads:
            self._keep_only(self._begun)

    def finish(self, catalog: Catalog, stored: Sequence[Version]) -> None:
        """Forgets what is in the log now. Deletes the unfinished bundles that a newer one, or age, has made useless."""
        if not self._uploads:
            return
        replaced, oldest = {version.entry.item.id for version in stored}, time.time() - _RESUMABLE_DAYS * DAY
        unfinished = [upload for upload in self._uploads.values() if upload.id not in catalog.versions]
        useless = [upload for upload in unfinished if upload.item_id in replaced or upload.manifest.time < oldest]
        with contextlib.suppress(Denied):
            self._backend.delete([f"bundles/{part.name}" for upload in useless for part in upload.parts])
        self._keep_only(upload for upload in unfinished if upload not in useless)

    def _keep_only(self, uploads: Iterable[Upload]) -> None:
        self._uploads = {upload.id: upload for upload in uploads}
        unwanted = self._manifests.keys() - self._uploads.keys()
        self._sent.remove(unwanted)
        self._manifests.remove(unwanted)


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
