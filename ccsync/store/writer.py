"""Adds versions to a store: the bundles first, then the entry of the log that names them."""

import contextlib
import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ccsync.bundle.format import FORMAT
from ccsync.errors import ITEM_ERRORS, CcsyncError, ItemError
from ccsync.files.streams import batched, in_threads
from ccsync.model.editions import is_edited
from ccsync.model.heads import by_id
from ccsync.model.inventory import Content, Inventory, Progress
from ccsync.model.items import Item
from ccsync.model.presence import Presence
from ccsync.model.times import DAY
from ccsync.store.backend import Denied, new_name
from ccsync.store.catalog import made_up_for, superseded_versions
from ccsync.store.deltas import Addition, addition_for, whole_addition
from ccsync.store.gaps import Gap
from ccsync.store.log_format import LogEntry, entry_of, union
from ccsync.store.losses import look_for_losses
from ccsync.store.maintenance import find_unlogged
from ccsync.store.store import Store
from ccsync.store.uploads import Uploader, UploadRecord
from ccsync.store.versions import Version, object_names

log = logging.getLogger(__name__)

_BATCH_BYTES = 48 << 20
_BATCH_ITEMS = 96
_SLICE_FILES = 12_000  # for one entry of the log. Their descriptions are in memory several times


class StoreWriter:
    """One push to a store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._uploads = UploadRecord(store.backend, store.kinds, store.cache)
        self.added: list[str] = []  # the versions that it has stored, other than edits

    def adopt_stopped_push(self, *, dry_run: bool) -> None:
        """Logs the bundles that an earlier push from this machine sent whole, so that they are not sent again."""
        whole = self._uploads.find_whole(self._store.catalog)
        if whole:
            log.debug("%d bundles of a stopped push have arrived", len(whole))
        if dry_run:
            if whole:
                self._store.catalog = self._store.catalog.with_versions(whole)
            return
        self._log_push(whole)
        self._uploads.forget_all_but_begun()

    def make_up_for_lost_log(self, progress: Progress, *, dry_run: bool) -> None:
        """Logs the bundles again that have lost their entries, so that nothing is sent twice.

        If those entries are only late, that does no harm: the log then says some things twice.
        """
        store, gap = self._store, self._store.gap
        unlogged = gap.objects.keys() - {part.name for part in self._uploads.arrived}
        if unlogged or gap.forgetting:
            sizes = {name: gap.objects[name] for name in unlogged}
            found = store.downloader.describe_all(sizes, progress, store.vouched_parts()).whole
            restorable = filter(store.catalog.with_versions(found).chain, found)
            entry = union([entry_of(restorable), gap.forgetting or LogEntry()])
            store.catalog = store.catalog.with_entry(entry)
            entry.superseded = superseded_versions(store.catalog.heads, store.kinds)
            if (entry.versions or gap.forgetting) and not dry_run:
                store.record(entry)
        if gap.objects:
            store.problems[:] = store.problems_in(store.catalog)
        back = {head.id for head in store.catalog.heads} if gap.vanished else set()
        store.gap = Gap(vanished={key: versions for key, versions in gap.vanished.items() if key not in back})
        if store.log.lost and not (store.gap.vanished or dry_run):
            store.log.give_up_lost()

    def mend(self, offered: Sequence[Item], listed: Mapping[str, int], progress: Progress, *, dry_run: bool) -> None:
        """Has the heads that have lost an object step aside, so that the push sends their items again."""
        store, own = self._store, by_id(offered)
        if not dry_run:
            with contextlib.suppress(Denied):
                store.log.write_again(store.log.resized)
        look_for_losses(store, listed, lambda head: store.kinds[head.kind].adds_to(head, own), dry_run=dry_run)
        if not dry_run and (in_log := [head for head in store.catalog.lost if not head.files]):
            self.add(store.scan(), [replace(head, version="", builds_on="") for head in in_log], progress)

    def links_to_build_on(self, head: Item) -> list[Item]:
        if self._broken_bases([head.version]):
            return []
        return self._store.catalog.links_to_build_on(head)

    def add(
        self, source: Inventory, items: Sequence[Item], progress: Progress, presence: Presence | None = None
    ) -> list[int | Exception]:
        """Uploads a version of each item, then writes the log. Returns for each how many bytes were stored."""
        slices = batched(items, lambda item: len(item.files), _SLICE_FILES, _SLICE_FILES) or [[]]
        results: list[int | Exception] = []
        for number, some in enumerate(slices, 1):
            stage = "Pushing" if len(slices) == 1 else f"Pushing, part {number} of {len(slices)}"
            results += self._add_slice(source, some, progress, stage, presence if number == len(slices) else None)
        return results

    def _add_slice(
        self, source: Inventory, items: Sequence[Item], progress: Progress, stage: str, presence: Presence | None
    ) -> list[int | Exception]:
        store = self._store
        additions, errors = self._choose_forms(source, items)
        if additions:
            store.log.prepare_to_write()
        progress.start(stage, sum(addition.size for addition in additions.values()))
        stored: dict[int, Version] = {}

        def upload(positions: list[int]) -> None:
            batch = [additions[position] for position in positions]
            for position, result in zip(positions, self._upload(source, batch, progress), strict=True):
                if isinstance(result, Version):
                    stored[position] = result
                else:
                    errors[position] = result

        batches = batched(additions, lambda position: additions[position].size, _BATCH_BYTES, _BATCH_ITEMS)
        try:
            in_threads(upload, batches, store.backend.concurrency)
        except Exception:
            with contextlib.suppress(CcsyncError, OSError):  # what did arrive can be pulled
                self._log_push(list(stored.values()))
            raise
        versions = list(stored.values())
        was_logged = self._log_push(versions, presence)
        self.added += [version.id for version in versions if not _is_edited(version.entry.item)]
        self._uploads.finish(store.catalog, versions)
        if was_logged:
            store.log.fold_if_long()
        if was_logged and store.problems:
            store.note_problems()
        store.log.drop_deleted(store.catalog.total)
        return [stored[position].size if position in stored else errors[position] for position in range(len(items))]

    def say(self, presence: Presence) -> None:
        self._log_push([], presence)

    def adopt_unlogged(self, progress: Progress) -> bool:
        """Logs the whole bundles that the log lacks. Returns whether any of them has something that was missing."""
        store = self._store
        found = find_unlogged(store, store.backend.sizes("bundles"), progress).whole
        before = {head.version for head in store.catalog.heads}
        entry = entry_of(filter(store.catalog.with_versions(found).chain, found))
        if entry.versions:
            entry.superseded = superseded_versions(store.catalog.with_entry(entry).heads, store.kinds)
            with contextlib.suppress(Denied):
                store.record(entry)
        return any(head.version not in before for head in store.catalog.heads)

    def lift_marks(self, heads: Sequence[Item]) -> None:
        """Takes the marks of `prune` off these heads."""
        if heads:
            marked_at = self._store.catalog.total.condemned
            unmarked = {head.version: max(marked_at[head.version], time.time()) for head in heads}
            self._store.record(LogEntry(unmarked=unmarked))

    def _choose_forms(
        self, source: Inventory, items: Sequence[Item]
    ) -> tuple[dict[int, Addition], dict[int, Exception]]:
        """Returns the form in which each item is to be stored, or why it cannot be, by its position."""
        additions: dict[int, Addition] = {}
        errors: dict[int, Exception] = {}
        for position, item in enumerate(items):
            try:
                additions[position] = addition_for(source, item, self._store.catalog, self._store.kinds)
            except ITEM_ERRORS as error:
                errors[position] = error
        broken = self._broken_bases({each.base for each in additions.values() if each.base and not each.item.builds_on})
        for position, addition in list(additions.items()):
            if addition.base in broken:
                del additions[position]
                try:
                    additions[position] = whole_addition(source, addition.item, self._store.kinds)
                except ITEM_ERRORS as error:
                    errors[position] = error
        return additions, errors

    def _broken_bases(self, bases: Collection[str]) -> set[str]:
        """Returns the versions that are no good as a base, since an object of theirs is lost, cut short or archived.

        Where each look is a request, only what a lifecycle rule does is looked for: it takes the oldest, at midnight.
        """
        backend, catalog = self._store.backend, self._store.catalog
        chains = {base: catalog.chain(catalog.versions[base]) for base in bases}
        if not backend.may_lag:
            midnight = time.time() // DAY * DAY
            chains = {base: [first for first in chain[-1:] if first.time < midnight] for base, chain in chains.items()}
        links = [link for chain in chains.values() for link in chain]
        sizes = {f"bundles/{part.name}": part.size for link in links for part in link.parts}
        if not sizes:
            return set()
        unusable = {name.removeprefix("bundles/") for name in backend.unusable(sizes)}
        return {base for base, chain in chains.items() if object_names(chain) & unusable}

    def _upload(self, source: Inventory, batch: list[Addition], progress: Progress) -> list[Version | ItemError]:
        uploader = Uploader(self._store.backend, self._store.cipher, self._uploads, progress)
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
        catalog = self._store.catalog
        entry = entry_of(versions)
        if versions:
            self._end_forgetting(entry)
            catalog = catalog.with_entry(entry)
        entry.superseded = superseded_versions(catalog.heads, self._store.kinds) | catalog.replaced_by(versions)
        entry.superseded |= made_up_for(catalog, self._store.kinds)
        if presence:
            presence, last = presence.among(catalog.item_ids), catalog.total.presence.get(presence.id)
            is_needed = bool(versions) or presence.sessions != (last.sessions if last else {})
            if is_needed or (presence.is_news_after(last) and self._store.marker.format == FORMAT):
                word = LogEntry(presence={presence.id: presence.after(last, has_pushed=bool(versions))})
                if entry.is_empty and not is_needed:
                    with contextlib.suppress(Denied):
                        self._store.record(word)
                    return True
                entry.presence = word.presence
        if entry.is_empty:
            return False
        self._store.record(entry)
        return True

    def _end_forgetting(self, entry: LogEntry) -> None:
        """Has an entry end the forgetting of its sessions. Whoever pushes one knowingly wants it back."""
        catalog, total = self._store.catalog, self._store.catalog.total
        ids = {version.entry.item.id for version in entry.versions}
        # One whose entry is yet to come goes by the name of a version that it has deleted.
        entry.lifted = {name for key in ids for name in self._store.gap.vanished.get(key, ())}
        if not total.still_forgotten:
            return
        ids &= {session.id for session in catalog.with_versions(entry.versions).hidden}
        # A fork that was forgotten only along with its origin has no such act of its own.
        entry.forgets = {new_name(): session_id for session_id in ids - total.still_forgotten}
        entry.lifted |= {name for name, session_id in (total.forgets | entry.forgets).items() if session_id in ids}


def _is_edited(item: Item) -> bool:
    """An edit in place matters to this machine too: a pull passes it on to the session's forks."""
    return item.is_primary and is_edited(item)


def _of_source(content: Content) -> Iterator[bytes]:
    """Yields a source file. Its errors become the item's, whereas an error of the store's disk fails the push."""
    try:
        yield from content()
    except OSError as error:
        raise ItemError(f"{error.filename}: {error.strerror}") from error
