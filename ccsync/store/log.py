"""The log: a set of facts, spread over entries that are never changed. Anyone may fold several into one."""

import contextlib
import logging
from collections.abc import Collection

from msgspec.structs import replace

from ccsync.bundle.archive import compressed, decompressed
from ccsync.bundle.encryption import AGE_MAGIC
from ccsync.bundle.format import FORMAT, Kinds, NewerFormat
from ccsync.cache import Cache
from ccsync.errors import CcsyncError, ItemError
from ccsync.files.streams import batched
from ccsync.model import limits
from ccsync.model.presence import Presence, newest, stopped_by
from ccsync.store import log_format
from ccsync.store.backend import Backend, Denied, Inaccessible, new_name
from ccsync.store.damage import Damage
from ccsync.store.keys import Cipher
from ccsync.store.log_cache import EntryCache
from ccsync.store.log_format import LogEntry, entry_of, union
from ccsync.store.marker import Marker
from ccsync.store.version_list import VersionList

log = logging.getLogger(__name__)

FOLD_AT = 12  # with 101 bundles and the fixed requests, a restore of one session stays under 120
_MAX_LISTINGS = 10
_MAX_RATIO = 50
_SHUT_OUT = (
    "its ccsync is too old for the store, since another machine has upgraded. Upgrade it, and run `ccsync init`."
)
_FULL = limits.STORE_OBJECT // 4  # an entry of this size is not folded any further


class Log:
    """The entries of one store's log, read through a cache on this machine."""

    def __init__(
        self, backend: Backend, cipher: Cipher, kinds: Kinds, cache: Cache, marker: Marker, damage: Damage
    ) -> None:
        self._backend = backend
        self._cipher = cipher
        self._kinds = kinds
        self._marker = marker
        self._damage = damage
        self._cache = EntryCache(cache, kinds)
        self.entries: dict[str, LogEntry] = {}
        self.unreadable: dict[str, ItemError] = {}  # damaged, too large, or written with another key
        self.lost: dict[str, LogEntry] = {}  # those that this machine has seen, and that have gone with no successor
        self.inaccessible: list[Inaccessible] = []
        self.disbelieved: set[str] = set()  # sealed with a key that has been replaced
        self.has_encrypted_entries = False
        self._shut_out: dict[str, Presence] = {}  # for the next entry
        self._sizes: dict[str, int] = {}
        self._generation = 0  # of the key under which it was read

    @property
    def is_complete(self) -> bool:
        return not self.unreadable and not self.inaccessible

    @property
    def resized(self) -> list[str]:
        """The entries that this machine has kept, and whose objects no longer have the size that they had."""
        return [name for name in self.entries if self._cache.sizes.get(name, self._sizes[name]) != self._sizes[name]]

    def read(self, *, trust_cache: bool = True, earlier: "Log | None" = None) -> None:
        """`earlier` is the same log as this process has read it before. An entry never changes."""
        if earlier and earlier._generation == self._cipher.generation:
            self.entries, self._cache.sizes = earlier.entries, earlier._cache.sizes
        self._generation = self._cipher.generation
        if self._cache.start_over_unless(self._cipher.generation):
            self.entries = {}
        self.disbelieved = self._cache.disbelieved() if self._cipher.generation and trust_cache else set()
        seen = self._cache.names()  # before the listing, since another process here may read or write newer entries
        for _ in range(_MAX_LISTINGS):
            self._sizes = self._backend.sizes("log")
            if self._load(trust_cache):
                break
        else:
            raise CcsyncError("the store's log keeps changing while it is read", "Run the command again.")
        log.debug("log: %d entries, %d unreadable", len(self.entries), len(self.unreadable))
        self._find_lost(seen)
        self.disbelieved &= self._sizes.keys()
        if self._cipher.generation:
            self._cache.note_disbelieved(self.disbelieved)

    def _find_lost(self, seen: set[str]) -> None:
        # An entry stands only for those of its own format or an older one: its writer could not read any other.
        folded_in: dict[str, int] = {}
        for entry in sorted(self.entries.values(), key=lambda each: each.format):
            folded_in.update(dict.fromkeys(entry.folds, entry.format))
        gone = [name for name in seen - self._sizes.keys() if folded_in.get(name) != FORMAT]
        self.lost = {
            name: entry for name, entry in self._cache.load(gone).items() if entry.format > folded_in.get(name, 0)
        }
        if self.lost:  # a fold that this machine never saw may have been folded in turn
            total = self.total()
            self.lost = {name: entry for name, entry in self.lost.items() if _says_more(entry, total)}
        self._cache.remove(seen - self.entries.keys() - self.lost.keys())

    def give_up_lost(self) -> None:
        self._cache.remove(self.lost)
        self.lost = {}

    def has_changed(self) -> bool:
        """Whether the log has other entries than when it was read. It costs one listing."""
        return self._backend.sizes("log") != self._sizes

    def _load(self, trust_cache: bool) -> bool:
        """Returns False if an entry has vanished since the listing: it was folded into one that is not listed."""
        known = {}
        if trust_cache:
            known = self.entries | self._cache.load(self._sizes.keys() - self.entries.keys())
        self.entries = {name: known[name] for name in self._sizes if name in known}
        unread = self._sizes.keys() - self.entries.keys() - self._folded() - self.disbelieved
        oversized = (name for name in unread if self._sizes[name] > limits.STORE_OBJECT)
        self.unreadable = {name: self._damage.oversized_entry(name) for name in oversized}
        self.inaccessible = []
        for names in batched(sorted(unread - self.unreadable.keys()), self._sizes.__getitem__, 32 << 20, 1000):
            for name, data in zip(names, self._backend.get([f"log/{name}" for name in names]), strict=True):
                if data is None:
                    return False
                if isinstance(data, Inaccessible):
                    self.inaccessible.append(data)
                else:
                    self._take(name, data, known, trust_cache)
        return True

    def _take(self, name: str, sealed: bytes, known: dict[str, LogEntry], trust_cache: bool) -> None:
        if self._cipher.is_of_earlier_key(sealed):
            self.disbelieved.add(name)
            return
        try:
            data = decompressed(self._cipher.open(sealed) or b"", _most_in(len(sealed)))
            stored = log_format.parse(data)
            replaced = [known[each] for each in stored.folds & known.keys()]
            if trust_cache:
                replaced += self._cache.load(stored.folds - known.keys()).values()
            entry = log_format.decode(stored, self._kinds, replaced)
        except NewerFormat as error:  # a sync tool may bring it ahead of store.json
            raise self._marker.refusal(error) from None
        except OverflowError:
            self.unreadable[name] = self._damage.oversized_entry(name)
            return
        except (ValueError, RecursionError):
            entry = None
        if entry and entry.name == name:
            self._keep(entry)
        else:
            self.unreadable[name] = self._damage.unreadable_entry(name, is_encrypted=sealed.startswith(AGE_MAGIC))
            self.has_encrypted_entries |= sealed.startswith(AGE_MAGIC)

    def _keep(self, entry: LogEntry) -> None:
        self.entries[entry.name] = entry
        self._cache.save(entry, self._sizes[entry.name])

    def _folded(self) -> set[str]:
        """Returns the entries that another has replaced, though they may not have been deleted."""
        return {name for entry in self.entries.values() for name in entry.folds}

    def total(self) -> LogEntry:
        """Returns all that the log says."""
        folded = self._folded()
        return union(entry for name, entry in self.entries.items() if name not in folded)

    def prepare_to_write(self) -> None:
        """Raises an older store's number. Nothing of today's format may reach the store before that."""
        if self._marker.format == FORMAT:
            return
        machines = [each for each in self.total().last_words() if not each.is_retired]
        self._marker.read()  # another machine may have raised it since, perhaps further
        if self._marker.format != FORMAT:
            self._marker.raise_format([each.machine for each in machines])
            self._shut_out = stopped_by(machines, self._marker.machine, _SHUT_OUT)

    def append(self, entry: LogEntry) -> None:
        """Writes an entry. Of one that readers would refuse for its size, half of the versions go ahead."""
        self.prepare_to_write()
        entry.name = new_name()
        entry.presence, self._shut_out = newest([*self._shut_out.values(), *entry.presence.values()]), {}
        data = log_format.encode(entry)
        sealed = self._cipher.seal(b"".join(compressed([data])))
        if len(sealed) > limits.STORE_OBJECT or len(data) > _most_in(len(sealed)):
            versions = list(entry.versions)
            if len(versions) < 2:
                raise CcsyncError("an entry for the store's log is larger than a reader would take")
            self.append(entry_of(versions[: len(versions) // 2]))
            self.append(replace(entry, versions=VersionList.of(versions[len(versions) // 2 :])))
            return
        self._backend.put([(f"log/{entry.name}", sealed)])
        self._sizes[entry.name] = len(sealed)
        self._keep(entry)

    def replace(self, names: Collection[str], entry: LogEntry) -> None:
        """Writes `entry`, then deletes exactly these entries, and those that an earlier fold could not."""
        entry.folds = {*names, *(self._folded() & self._sizes.keys())}
        self.append(entry)
        self._backend.delete([f"log/{name}" for name in sorted(entry.folds)])
        for name in entry.folds:
            self.entries.pop(name, None)
            self._sizes.pop(name, None)
        self._cache.remove(entry.folds - self.lost.keys())

    def write_again(self, names: Collection[str]) -> set[str]:
        """Replaces damaged entries by what this machine has kept of them. Returns those for which it could."""
        kept = {name: self.entries[name] for name in names if name in self.entries}
        if kept:
            self.replace(kept, union(kept.values()))
        return set(kept)

    def fold_if_long(self) -> None:
        """Folds the small entries into one. The large ones stay, so that a long history is not uploaded again."""
        foldable = (name for name in self.entries.keys() - self._folded() if self._sizes[name] < _FULL)
        live = sorted(foldable, key=self._sizes.__getitem__)
        if len(live) < FOLD_AT:
            return
        count = max(len(live) - FOLD_AT // 2, 2)
        # With sizes this far apart, the few entries that stay can hold years, and the smallest is still small.
        while count < len(live) and self._sizes[live[count]] <= 2 * sum(self._sizes[name] for name in live[:count]):
            count += 1
        log.debug("log: folding %d of %d entries", count, len(live))
        with contextlib.suppress(Denied):  # the entries stay, and everyone passes over them
            self.replace(live[:count], union(self.entries[name] for name in live[:count]))

    def drop_deleted(self, total: LogEntry) -> None:
        """Replaces the entries that describe deleted versions, with their titles and prompts. Those came late."""
        live = {name: self.entries[name] for name in self.entries.keys() - self._folded()} if total.deleted else {}
        late = [name for name, each in live.items() if not total.deleted.isdisjoint(each.versions.by_id)]
        if late:
            with contextlib.suppress(Denied):
                self.replace(late, union([*(live[name] for name in late), LogEntry(deleted=total.deleted)]))


def _says_more(entry: LogEntry, total: LogEntry) -> bool:
    ids = entry.versions.by_id.keys() - total.versions.by_id.keys() - total.deleted
    return bool(ids or entry.forgotten.keys() - total.forgotten.keys() or entry.forgets.keys() - total.forgets.keys())


def _most_in(size: int) -> int:
    """Returns how many bytes an entry of this size may come to. Its hashes keep a real one from shrinking much."""
    return min(max(limits.MANIFEST + limits.MIB, _MAX_RATIO * size), limits.LOG_ENTRY)
