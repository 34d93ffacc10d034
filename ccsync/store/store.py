"""A store as an endpoint."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ccsync.bundle.archive import BundleReader
from ccsync.bundle.manifest import BadBundle, Entry, entry_for
from ccsync.bundle.stored_source import StoredSource
from ccsync.errors import ITEM_ERRORS, CcsyncError, ItemError
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import batched, checked, in_threads, raising, sha256_of, sliced
from ccsync.model.endpoint import Content, Endpoint, Problem, Progress, Want
from ccsync.model.heads import superseded_versions
from ccsync.model.items import AnyItem, Code, FileSet
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.model.times import DAY
from ccsync.store.backend import Backend, Denied
from ccsync.store.bundles import Downloader, NotHere, Uploader, damaged
from ccsync.store.catalog import Catalog
from ccsync.store.keys import AskPassphrase, Cipher, KeyLost, Keyring, Plain
from ccsync.store.log import Log, LogEntry, union
from ccsync.store.uploads import UploadRecord
from ccsync.store.versions import MAX_DELTAS, Piece, Version, continues, delta, pieces

FORMAT = 1
_RESUMABLE_DAYS = 14


class NoStore(CcsyncError):
    pass


class _Marker(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Access:
    label: str
    encrypted: bool
    cache: Path
    key_file: Path
    ask: AskPassphrase


class Store(StoredSource):
    def __init__(self, backend: Backend, access: Access, *, create: bool = False, trust_cache: bool = True) -> None:
        self.backend, self.label = backend, access.label
        self.created = not self._exists()
        if self.created and not create:
            raise NoStore(
                f"there is no store at {self.label}", "If its disk is attached, `ccsync remote add` makes one."
            )
        self.cipher = self._cipher(access)
        if self.created:
            backend.put([("store.json", b'{"format": %d}\n' % FORMAT)])
        self.log = Log(backend, self.cipher, access.cache / "log")
        self.log.read(trust_cache=trust_cache)
        if isinstance(self.cipher, Keyring) and self.cipher.unopened:
            self._unlock_if_needed(self.cipher)
        self.key_loss = self.cipher.loss if isinstance(self.cipher, Keyring) else None
        if self.key_loss and self.log.unreadable and not self.log.entries:  # the identity here is another store's
            raise self._keyless()
        self._uploads = UploadRecord(access.cache / "uploads")
        self.downloader = Downloader(backend, self.cipher)
        self.catalog = Catalog(self.log.facts())
        self.problems = [Problem("", _unreadable(name)) for name in self.log.unreadable]
        self.problems += [Problem(version.entry.item.id, NotHere(version.base)) for version in self.catalog.baseless]

    def _exists(self) -> bool:
        (data,) = self.backend.get(["store.json"])
        try:
            found = None if data is None else msgspec.json.decode(data, type=_Marker).format
        except ValueError:
            raise CcsyncError(f"store.json in {self.label} is not a ccsync store's", "Check the URL.") from None
        if found and found > FORMAT:
            raise CcsyncError(
                f"{self.label} has format {found}, and this ccsync reads up to {FORMAT}", "Upgrade ccsync."
            )
        return found is not None

    def _cipher(self, access: Access) -> Cipher:
        if not access.encrypted:
            if self.backend.sizes("keys"):
                raise CcsyncError(f"{self.label} is encrypted", "Add it without --no-encrypt.")
            return Plain()
        keyring = Keyring(self.backend, self.label, access.key_file, access.ask)
        # Where only the log and the bundles are left, a new key would take the place of the one that opens them.
        if not keyring.key_files and self.created and not self.backend.sizes("log"):
            keyring.create()
        elif not keyring.has_identity:
            if not keyring.key_files:
                raise self._keyless()
            keyring.unlock()
        return keyring

    def _keyless(self) -> CcsyncError:
        return CcsyncError(
            f"{self.label} has no key, and nothing unencrypted is accepted from it",
            "If it was made with --no-encrypt, add it with `ccsync remote add NAME URL --no-encrypt`. "
            "If its key file is lost, `ccsync store passwd` on a machine that has used the store writes it again.",
        )

    def _unlock_if_needed(self, keyring: Keyring) -> None:
        """A key file is new. After a change of passphrase the identities are still the same, and none is needed."""
        if self.log.entries and not self.log.unreadable:
            return
        if keyring.is_proven and not self.log.unreadable:
            return
        try:
            keyring.unlock()
        except CcsyncError as error:
            is_empty = isinstance(error, KeyLost) and not self.log.unreadable
            if not (keyring.is_proven or self.log.entries or is_empty):
                raise
        else:
            self.log.read()

    def items(self) -> list[AnyItem]:
        return self.catalog.heads

    def record(self, facts: LogEntry) -> None:
        self.log.append(facts)
        self.catalog = Catalog(self.log.facts())

    def adopt_stopped_push(self, *, dry_run: bool) -> None:
        """Logs the bundles that an earlier push from this machine sent whole, so that they are not sent again."""
        self._uploads.load()
        facts = self.catalog.facts
        known = self.catalog.versions.keys() | facts.deleted
        unlogged = [upload for upload in self._uploads.uploads.values() if upload.id not in known]
        listed = self.backend.sizes("bundles") if unlogged else {}
        arrived = {part for upload in unlogged for part in upload.parts if listed.get(part.name) == part.size}
        whole, begun = [], []
        for upload in unlogged:
            is_whole = len(upload.parts) == len(upload.manifest.parts) and arrived.issuperset(upload.parts)
            has_base = not upload.manifest.base or upload.manifest.base in self.catalog.versions
            if is_whole and has_base and upload.item_id not in facts.forgotten:
                whole.append(upload.version())
            elif arrived.intersection(upload.parts):
                begun.append(upload)
        if dry_run:
            self.catalog = Catalog(union([facts, LogEntry(versions=whole)]))
            return
        if whole:
            self._log_push(whole)
        if self._uploads.uploads:
            self._uploads.keep_only(begun)
            self._uploads.arrived = {part for upload in begun for part in upload.parts} & arrived

    def _drop_finished_uploads(self, stored: Sequence[Version]) -> None:
        """Deletes the parts of unfinished bundles that a newer version, or their age, has made useless."""
        replaced, oldest = {version.entry.item.id for version in stored}, time.time() - _RESUMABLE_DAYS * DAY
        unfinished = [upload for upload in self._uploads.uploads.values() if upload.id not in self.catalog.versions]
        useless = [upload for upload in unfinished if upload.item_id in replaced or upload.manifest.time < oldest]
        with contextlib.suppress(Denied):
            self.backend.delete([f"bundles/{part.name}" for upload in useless for part in upload.parts])
        self._uploads.keep_only(upload for upload in unfinished if upload not in useless)

    def lift_marks(self, heads: Sequence[AnyItem], progress: Progress) -> None:
        """Takes the marks of `prune` off these heads, by putting an empty delta on top of each.

        Marks cannot be withdrawn from the log, and every release keeps what an unmarked version builds on.
        """
        uploader = Uploader(self.backend, self.cipher, self._uploads, progress)
        entries = [(replace(entry_for(replace(head, files={})), title=head.title), head.version) for head in heads]
        versions = [uploader.add(entry, base, []) for entry, base in entries]
        uploader.finish()
        if versions:
            self.record(LogEntry(versions=versions, superseded={head.version for head in heads}))

    def add(self, source: Endpoint, items: Sequence[AnyItem], progress: Progress) -> list[int | Exception]:
        """Uploads a version of each item, then writes the log. Tells for each how many bytes were stored."""
        results: dict[int, int | Exception] = {}
        stored: list[Version] = []
        planned = []
        for index, item in enumerate(items):
            try:
                planned.append((index, *self._entry(source, item)))
            except ITEM_ERRORS as error:
                results[index] = error
        sizes = {index: entry.item.size - sum(entry.starts.values()) for index, entry, _ in planned}
        progress.start("Pushing", sum(sizes.values()))
        lock = threading.Lock()

        def upload(batch: list[tuple[int, Entry, str]]) -> None:
            uploader, versions = Uploader(self.backend, self.cipher, self._uploads, progress), {}
            for index, entry, base in batch:
                wants = [Want(items[index], name, entry.starts.get(name, 0)) for name in entry.item.files]
                try:
                    with source.fetch(wants) as contents:
                        versions[index] = uploader.add(entry, base, [partial(_of_source, each) for each in contents])
                except ItemError as error:
                    results[index] = error
            uploader.finish()
            with lock:
                stored.extend(versions.values())
                results.update((index, sum(part.size for part in v.parts)) for index, v in versions.items())

        try:
            in_threads(upload, batched(planned, lambda plan: sizes[plan[0]], 48 << 20, 96), self.backend.concurrency)
        except Exception:
            with contextlib.suppress(CcsyncError, OSError):  # what did arrive can be pulled
                self._log_push(stored)
            raise
        self._log_push(stored)
        if self._uploads.uploads:
            self._drop_finished_uploads(stored)
        if stored:
            self.log.fold_if_long()
        return [results[index] for index in range(len(items))]

    def _log_push(self, versions: list[Version]) -> None:
        facts = LogEntry(versions=versions)
        facts.superseded = superseded_versions(
            Catalog(union([self.catalog.facts, facts])).heads if versions else self.items()
        )
        if facts.versions or facts.superseded:
            self.record(facts)

    def _entry(self, source: Endpoint, item: AnyItem) -> tuple[Entry, str]:
        """The item as a delta if a version here is a base for it; else whole."""

        def prefix_hash(name: str, size: int) -> str:
            with source.fetch([Want(item, name)]) as (content,):
                return sha256_of(sliced(content(), 0, size))

        new = item.files.get(TRANSCRIPT)
        for base, depth in () if isinstance(item, Code) else self.catalog.possible_bases(item):
            old = base.files.get(TRANSCRIPT)
            if isinstance(item, FileSet) or (new and old and continues(new, old, partial(prefix_hash, TRANSCRIPT))):
                return (delta(item, base, prefix_hash), base.version) if depth < MAX_DELTAS else (entry_for(item), "")
        return entry_for(item), ""

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want]) -> Iterator[list[Content]]:
        chains = {want.item.version: self.catalog.chain(self.catalog.versions[want.item.version]) for want in wants}
        layouts = [pieces(chains[item.version], name, start, item.files[name].size) for item, name, start in wants]
        # Old prompts are not worth a download of their own: they came with the old turns.
        needed = {
            p.version.id for want, layout in zip(wants, layouts, strict=True) if want.name != HISTORY for p in layout
        }
        with_turns = {want.item.version for want in wants if want.name == TRANSCRIPT}
        names: dict[str, set[str]] = defaultdict(set)
        for want, layout in zip(wants, layouts, strict=True):
            if want.name == HISTORY and want.item.version in with_turns:
                layout[:] = [piece for piece in layout if piece.version.id in needed]
            for piece in layout:
                names[piece.version.id].add(want.name)
        with Spool(memory=40 << 20) as spool:
            found = self._download(names, spool)
            yield [_reassembled(want, layout, found) for want, layout in zip(wants, layouts, strict=True)]

    def _download(self, names: dict[str, set[str]], spool: Spool) -> dict[str, dict[str, Spooled] | Exception]:
        found: dict[str, dict[str, Spooled] | Exception] = {}
        for version, chunks in self.downloader.each(self.catalog.versions[version_id] for version_id in names):
            try:
                wanted = names[version.id]
                members = BundleReader(chunks).members(hashed=False)
                kept = {member.file_name: spool.keep(data) for member, data in members if member.file_name in wanted}
                found[version.id] = kept if kept.keys() == wanted else damaged(version.id)
            except BadBundle as error:
                found[version.id] = damaged(version.id, error.message)
            except ITEM_ERRORS as error:
                found[version.id] = error
        return found


def _unreadable(name: str) -> ItemError:
    return ItemError(
        f"log/{name} cannot be read: it is damaged, or was written with another key",
        "Give the passphrase once more, or run `ccsync store verify --rebuild`.",
    )


def _of_source(content: Content) -> Iterator[bytes]:
    """A source file that cannot be read fails one item; an error of the store's disk fails the push."""
    try:
        yield from content()
    except OSError as error:
        raise ItemError(f"{error.filename}: {error.strerror}") from error


def _reassembled(want: Want, layout: list[Piece], found: dict[str, dict[str, Spooled] | Exception]) -> Content:
    parts = []
    for version, start, end in layout:
        members = found[version.id]
        if isinstance(members, Exception):
            return raising(members)
        begins = version.entry.starts.get(want.name, 0)
        parts.append(partial(members[want.name], start - begins, end - begins))

    def content() -> Iterator[bytes]:
        chunks = (chunk for part in parts for chunk in part())
        if want.name == HISTORY:
            return chunks
        file = want.item.files[want.name]
        # A file in one piece was checked with its bundle, whose hash is in the log.
        sha256 = file.sha256 if len(parts) > 1 and not want.start else ""
        return checked(chunks, file.size - want.start, sha256, damaged(want.item.version, "does not fit its base"))

    return content
