"""A store: opening it, adding versions to it, and reading items back."""

import contextlib
import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ccsync.bundle.format import (
    EXTENDED_FORMAT,
    FORMAT,
    NEWEST_FORMAT,
    FormatMarker,
    Kinds,
    entry_for,
    marker_for,
)
from ccsync.bundle.stored_source import StoredSource
from ccsync.cache import Cache
from ccsync.errors import ITEM_ERRORS, CcsyncError, ItemError
from ccsync.files.streams import batched, in_threads
from ccsync.model.endpoint import Advance, Content, Progress, Source, Want
from ccsync.model.items import Item
from ccsync.model.presence import PRESENCE_CACHE, Presence
from ccsync.model.results import Note, Problem
from ccsync.model.text import names_text
from ccsync.model.times import DAY
from ccsync.store.backend import Backend, get_or_raise, new_name
from ccsync.store.bundles import Downloader, Uploader
from ccsync.store.catalog import Catalog, superseded_versions
from ccsync.store.damage import Damage
from ccsync.store.deltas import Addition, addition_for, whole_addition
from ccsync.store.fetching import download_size, fetched
from ccsync.store.gaps import Gap, find_gap
from ccsync.store.keys import AskPassphrase, Cipher, KeyCheck, KeyLost, Keyring, Plain
from ccsync.store.log import Log
from ccsync.store.log_cache import ItemCache
from ccsync.store.log_format import LogEntry, entry_of, object_names, union
from ccsync.store.uploads import UploadRecord
from ccsync.store.versions import AnyVersion, RefusedVersion, Version

log = logging.getLogger(__name__)

IfMissing = Literal["fail", "create", "empty"]
"""What opening does where there is no store. "empty" stands in for one that a real run would create."""

_BATCH_BYTES = 48 << 20
_BATCH_ITEMS = 96


class NoStore(CcsyncError):
    """There is no store at the address."""


@dataclass(frozen=True)
class Access:
    """What this machine needs to open one store."""

    label: str
    encrypted: bool
    cache: Cache
    key_file: Path
    ask: AskPassphrase
    hint_if_missing: str = ""
    argument: str = "REMOTE"  # what a command line calls it, quoted for the shell


class Store(StoredSource):
    """An open store. As a source, it offers its heads."""

    def __init__(
        self,
        backend: Backend,
        access: Access,
        kinds: Kinds,
        *,
        if_missing: IfMissing = "fail",
        trust_cache: bool = True,
    ) -> None:
        super().__init__(access.label)
        self.backend, self.kinds = backend, kinds
        self.argument, self.damage = access.argument, Damage(access.argument)
        marker = self._read_marker()
        if marker is None and if_missing == "fail":
            raise NoStore(f"there is no store at {self.label}", access.hint_if_missing)
        self.created = marker is None and if_missing == "create"
        self.is_stand_in = marker is None and if_missing == "empty"
        self._marker = marker or FormatMarker(FORMAT)
        self._raised_format = 0  # what this run has raised it to, after others may have come to use it
        self.cipher = self._cipher(access) if marker or self.created else Plain()
        self.log = Log(backend, self.cipher, kinds, access.cache, self.damage)
        self.log.read(trust_cache=trust_cache)
        self.key_loss = self._confirm_identities(self.cipher) if isinstance(self.cipher, Keyring) else None
        if isinstance(self.cipher, Plain) and self.log.has_encrypted_entries and (marker or self.created):
            raise self._encrypted()
        self._presence_cache = access.cache.table(PRESENCE_CACHE, list[Presence])
        self._item_cache = ItemCache(access.cache, kinds, trusted=trust_cache)
        self._add_up_log()
        if self.created:
            self._write_marker(self._marker_for_contents())
            self.created = not self.log.entries  # otherwise only store.json was lost
        self.downloader = Downloader(backend, self.cipher, kinds, self.damage)
        self._uploads = UploadRecord(backend, kinds, access.cache)
        self.gap = Gap() if self.is_stand_in else find_gap(self.log, self.catalog, backend, access.cache)
        if self.created:  # whatever this machine remembers was of another store
            self.gap = Gap(self.gap.objects)
        self.problems += self.problems_in(self.catalog)
        if self.gap.objects:
            self.problems.append(Problem("", self.damage.gap(self.label, len(self.gap.objects))))
        self._note_unknown_items(len(self.unknown_heads()))

    def problems_in(self, catalog: Catalog) -> list[Problem]:
        """Names the entries and the newest versions that cannot be read."""
        problems = [Problem("", error) for error in (*self.log.unreadable.values(), *self.log.inaccessible)]
        problems += [Problem(each.item_id, self.damage.wrong(each.id, each.why)) for each in catalog.refused]
        for version in catalog.baseless:
            item, base = version.entry.item, catalog.missing_base(version)
            if base in catalog.total.deleted:
                problems.append(Problem(item.id, self.damage.pruned_base(version.id, item.place.machine)))
            elif base not in self.gap.objects:
                problems.append(Problem(item.id, self.damage.not_here(base)))
        return problems

    def unknown_heads(self) -> list[AnyVersion]:
        """Returns the versions that only a later release can read, and that nothing supersedes."""
        total = self.catalog.total
        unknown = (version for version in total.unknown_versions if not isinstance(version, RefusedVersion))
        return [version for version in unknown if version.id not in total.superseded]

    def _read_marker(self) -> FormatMarker | None:
        (data,) = get_or_raise(self.backend, ["store.json"])
        if data is None:
            return None
        try:
            marker = msgspec.json.decode(data, type=FormatMarker)
        except ValueError:
            hint = "Check the URL. If that is right, delete the file, and `ccsync remote add` writes it again."
            raise CcsyncError(f"store.json in {self.label} is damaged, or is not a ccsync store's", hint) from None
        if not marker.is_readable:
            raise CcsyncError(
                f"{self.label} has format {marker.format}, which this ccsync cannot read", "Upgrade ccsync."
            )
        return marker

    def _marker_for_contents(self) -> FormatMarker:
        if self.catalog.total.forgets:
            return FormatMarker(NEWEST_FORMAT)
        marker = marker_for([version.entry.item for version in self.catalog.versions.values()])
        if self.catalog.total.unknown_versions and marker.format == FORMAT:
            return FormatMarker(EXTENDED_FORMAT, extends=FORMAT)
        return marker

    def _write_marker(self, marker: FormatMarker) -> None:
        self.backend.put([("store.json", msgspec.json.format(msgspec.json.encode(marker), indent=0) + b"\n")])
        self._marker = marker

    def require_format(self, needed: FormatMarker) -> None:
        if needed.format > self._marker.format:
            self._write_marker(needed)
            self._raised_format = needed.format if self.catalog.versions else 0

    def notes_on_writing(self) -> list[Note]:
        notes = []
        if self._raised_format:
            text = f"{self.label} now has format {self._raised_format}. A ccsync that refuses it must be upgraded."
            notes.append(Note(text))
        if ids := sorted({session.id[:8] for session in self.catalog.hidden}):
            text = f"A machine that had not heard of `store forget` has pushed {names_text(ids)} again. No pull brings"
            forget = f"ccsync store forget {self.argument} {' '.join(ids)}"
            notes.append(Note(f"{text} that, and `store prune` deletes it in time. To delete it now:", (forget,)))
        return notes

    def _cipher(self, access: Access) -> Cipher:
        if not access.encrypted:
            if self.backend.sizes("keys"):
                raise self._encrypted()
            return Plain()
        keyring = Keyring(self.backend, self.label, self.argument, access.key_file, access.ask)
        # Where only the log and the bundles are left, a new key would take the place of the one that opens them.
        if not keyring.key_files and self.created and not self.backend.sizes("log"):
            keyring.create()
        elif not keyring.has_identity:
            if not keyring.key_files:
                raise self._keyless()
            keyring.unlock()
        return keyring

    def _encrypted(self) -> CcsyncError:
        return CcsyncError(f"{self.label} is encrypted", "Add it without --no-encrypt.")

    def _keyless(self) -> CcsyncError:
        return CcsyncError(
            f"{self.label} has no key, and nothing unencrypted is accepted from it",
            "If it was made with --no-encrypt, add it with `ccsync remote add NAME URL --no-encrypt`. "
            f"If its key file is lost, `ccsync store passwd {self.argument}` on a machine that has used the store "
            "writes it again.",
        )

    def _confirm_identities(self, keyring: Keyring) -> KeyLost | None:
        """Makes sure that the identities here are this store's. Returns what a new machine would run into."""
        if keyring.unopened:
            self._unlock_if_needed(keyring)
        if keyring.loss and self.log.unreadable and not self.log.entries:
            raise self._keyless()
        return keyring.loss

    def _unlock_if_needed(self, keyring: Keyring) -> None:
        """Opens a key file that is new, unless the log reads without it, as after a change of passphrase."""
        is_usable = keyring.is_proven or bool(self.log.entries)
        if is_usable and not self.log.unreadable:
            return
        try:
            keyring.unlock()
        except CcsyncError as error:
            is_empty = isinstance(error, KeyLost) and not self.log.unreadable
            if not (is_usable or is_empty):
                raise
        else:
            self.log.read()

    def check_keys(self, *, thoroughly: bool) -> KeyCheck:
        """Tells whether the key files would open this store on a new machine."""
        return self.cipher.check(thoroughly=thoroughly) if isinstance(self.cipher, Keyring) else KeyCheck([], [])

    def items(self) -> list[Item]:
        return self.catalog.heads

    def offer_hidden(self) -> None:
        """Lets a forgotten session that was pushed again unawares be named, so that it can be deleted."""
        self.catalog.heads += self.catalog.hidden

    def presences(self) -> list[Presence]:
        return list(self.catalog.total.presence.values())

    def refresh(self) -> bool:
        """Reads the log again if it has changed. Returns whether it had."""
        if not self.log.has_changed():
            return False
        self.log.read()
        self._add_up_log()
        return True

    def _add_up_log(self) -> None:
        self.catalog = Catalog(self.log.total(), self._item_cache)
        self.catalog.cache_heads()
        if self.presences() != (self._presence_cache.get() or []):
            self._presence_cache.put(self.presences())

    def record(self, entry: LogEntry) -> None:
        """Adds an entry to the log."""
        self.log.append(entry)
        self._add_up_log()

    def replace_log(self, entry: LogEntry, also: Sequence[str] = ()) -> None:
        """Puts one entry in the place of all readable ones, and of the unreadable ones named in `also`."""
        self.log.replace([*self.log.entries, *also], entry)
        self._add_up_log()

    def adopt_stopped_push(self, *, dry_run: bool) -> None:
        """Logs the bundles that an earlier push from this machine sent whole, so that they are not sent again."""
        whole = self._uploads.find_whole(self.catalog)
        if whole:
            log.debug("%d bundles of a stopped push have arrived", len(whole))
        if whole and dry_run:
            self.catalog = self.catalog.with_versions(whole)
        elif whole:
            self._log_push(whole)
        if not dry_run:
            self._uploads.forget_all_but_begun()

    def make_up_for_lost_log(self, progress: Progress, *, dry_run: bool) -> None:
        """Logs the bundles again that have lost their entries, so that nothing is sent twice.

        If those entries are only late, that does no harm: the log then says some things twice.
        """
        unlogged = self.gap.objects.keys() - {part.name for part in self._uploads.arrived}
        if unlogged or self.gap.forgetting:
            found = self.downloader.describe_all({name: self.gap.objects[name] for name in unlogged}, progress).whole
            with_found = self.catalog.with_versions(found)
            usable = entry_of(each for each in found if not isinstance(each, Version) or with_found.chain(each))
            entry = union([usable, self.gap.forgetting or LogEntry()])
            self.catalog = Catalog(union([self.catalog.total, entry]), self._item_cache)
            entry.superseded = superseded_versions(self.catalog.heads, self.kinds)
            if (entry.all_versions or self.gap.forgetting) and not dry_run:
                self.record(entry)
        if self.gap.objects:
            self.problems[:] = self.problems_in(self.catalog)
        back = {head.id for head in self.catalog.heads} if self.gap.vanished else set()
        self.gap = Gap(vanished={key: versions for key, versions in self.gap.vanished.items() if key not in back})
        if self.log.lost and not (self.gap.vanished or dry_run):
            self.log.give_up_lost()

    def lift_marks(self, heads: Sequence[Item], progress: Progress) -> None:
        """Takes the marks of `prune` off these heads, by putting an empty delta on top of each.

        Marks cannot be withdrawn from the log, and every release keeps what an unmarked version builds on.
        """
        uploader = Uploader(self.backend, self.cipher, self._uploads, progress)
        versions = [uploader.add(entry_for(replace(head, files={}), head.title), head.version, []) for head in heads]
        uploader.finish()
        if versions:
            self.record(LogEntry(versions=versions, superseded={head.version for head in heads}))

    def add(
        self, source: Source, items: Sequence[Item], progress: Progress, presence: Presence | None = None
    ) -> list[int | Exception]:
        """Uploads a version of each item, then writes the log. Returns for each how many bytes were stored."""
        results: dict[int, int | Exception] = {}
        stored: list[Version] = []
        additions: dict[int, Addition] = {}
        for position, item in enumerate(items):
            try:
                additions[position] = addition_for(source, item, self.catalog, self.kinds)
            except ITEM_ERRORS as error:
                results[position] = error
        broken = self._broken_bases({each.base for each in additions.values() if each.base and not each.item.builds_on})
        for position in [position for position, each in additions.items() if each.base in broken]:
            try:
                additions[position] = whole_addition(source, additions.pop(position).item, self.kinds)
            except ITEM_ERRORS as error:
                results[position] = error
        self.require_format(marker_for([addition.entry.item for addition in additions.values()]))
        progress.start("Pushing", sum(addition.size for addition in additions.values()))

        def upload(positions: list[int]) -> None:
            batch = [additions[position] for position in positions]
            for position, result in zip(positions, self._upload(source, batch, progress), strict=True):
                if isinstance(result, Version):
                    stored.append(result)
                    results[position] = result.size
                else:
                    results[position] = result

        batches = batched(additions, lambda position: additions[position].size, _BATCH_BYTES, _BATCH_ITEMS)
        try:
            in_threads(upload, batches, self.backend.concurrency)
        except Exception:
            with contextlib.suppress(CcsyncError, OSError):  # what did arrive can be pulled
                self._log_push(stored)
            raise
        was_logged = self._log_push(stored, presence)
        self._uploads.finish(self.catalog, stored)
        if was_logged:
            self.log.fold_if_long()
        self.log.drop_deleted(self.catalog.total)
        return [results[position] for position in range(len(items))]

    def links_to_build_on(self, head: Item) -> list[Item]:
        return [] if self._broken_bases([head.version]) else self.catalog.links_to_build_on(head)

    def _broken_bases(self, bases: Collection[str]) -> set[str]:
        """Returns the versions that are no good as a base, since an object of theirs is lost, cut short or archived.

        Where each look is a request, only what a lifecycle rule does is looked for: it takes the oldest, at midnight.
        """
        chains = {base: self.catalog.chain(self.catalog.versions[base]) for base in bases}
        if not self.backend.may_lag:
            midnight = time.time() // DAY * DAY
            chains = {base: [first for first in chain[-1:] if first.time < midnight] for base, chain in chains.items()}
        links = [link for chain in chains.values() for link in chain]
        sizes = {f"bundles/{part.name}": part.size for link in links for part in link.parts}
        unusable = {name.removeprefix("bundles/") for name in self.backend.unusable(sizes)} if sizes else set()
        return {base for base, chain in chains.items() if object_names(chain) & unusable}

    def _upload(self, source: Source, batch: list[Addition], progress: Progress) -> list[Version | ItemError]:
        uploader = Uploader(self.backend, self.cipher, self._uploads, progress)
        results: list[Version | ItemError] = []
        for addition in batch:
            try:
                with source.fetch(addition.wants()) as contents:
                    guarded = [partial(_of_source, each) for each in contents]
                    results.append(uploader.add(addition.entry, addition.base, guarded))
            except ItemError as error:
                results.append(error)
        uploader.finish()
        return results

    def _log_push(self, versions: list[Version], presence: Presence | None = None) -> bool:
        """Adds an entry to the log, if there is anything to say. Returns whether there was."""
        entry = self._lifting(versions)
        entry.versions = versions
        catalog = Catalog(union([self.catalog.total, entry]), self._item_cache) if versions else self.catalog
        entry.superseded = superseded_versions(catalog.heads, self.kinds) | catalog.replaced_by(versions)
        if presence:
            presence, last = presence.among(catalog.by_item), catalog.total.presence.get(presence.id)
            if presence.sessions != (last.sessions if last else {}) or (presence.sessions and versions):
                # It must replace the last one, also after the clock was set back.
                entry.presence[presence.id] = replace(
                    presence, time=max(presence.time, last.time + 0.001 if last else 0)
                )
        if entry == LogEntry():
            return False
        self.record(entry)
        return True

    def _lifting(self, versions: list[Version]) -> LogEntry:
        """Returns what ends the forgetting of these sessions. Whoever pushes one knowingly wants it back."""
        total, ids = self.catalog.total, {version.entry.item.id for version in versions}
        # One whose entry is yet to come goes by the name of a version that it has deleted.
        entry = LogEntry(lifted={name for key in ids for name in self.gap.vanished.get(key, ())})
        if not (versions and total.still_forgotten):
            return entry
        ids &= {session.id for session in self.catalog.with_versions(versions).hidden}
        # A fork that was forgotten only along with its origin has no such act of its own.
        entry.forgets = {new_name(): session_id for session_id in ids - total.still_forgotten}
        entry.lifted |= {name for name, session_id in (total.forgets | entry.forgets).items() if session_id in ids}
        return entry

    def download_size(self, wants: Sequence[Want]) -> int:
        return download_size(self.catalog, wants)

    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]:
        return fetched(self.catalog, self.downloader, wants, advance)


def _of_source(content: Content) -> Iterator[bytes]:
    """Yields a source file. Its errors become the item's, whereas an error of the store's disk fails the push."""
    try:
        yield from content()
    except OSError as error:
        raise ItemError(f"{error.filename}: {error.strerror}") from error
