"""An open store: its key, its log, and the items that those give. `writer.py` adds to it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import FORMAT, Kinds
from ccsync.bundle.stored_inventory import StoredInventory
from ccsync.cache import Cache
from ccsync.errors import CcsyncError, ItemError
from ccsync.model.inventory import Advance, Content, ItemT, Parcel, Want
from ccsync.model.items import Item
from ccsync.model.presence import PRESENCE_CACHE, Presence
from ccsync.model.results import Note, Problem
from ccsync.model.text import names_text
from ccsync.store.backend import Backend
from ccsync.store.catalog import Catalog, missed
from ccsync.store.damage import Damage
from ccsync.store.downloads import Downloader, download_size, fetched
from ccsync.store.gaps import Gap, find_gap
from ccsync.store.keys import AskPassphrase, Cipher, KeyCheck, KeyLost, Keyring, Plain
from ccsync.store.log import Log
from ccsync.store.log_cache import ItemCache
from ccsync.store.log_format import LogEntry
from ccsync.store.marker import Marker
from ccsync.store.versions import Part

IfMissing = Literal["fail", "create", "empty"]
"""What opening does where there is no store. "empty" stands in for one that a real run would create."""

_ONLY_MARKER_LOST = "Its store.json is missing. `ccsync init`, or `ccsync remote add` with its URL, writes that again."


class NoStore(CcsyncError):
    """There is no store at the address."""


class Access(Struct, frozen=True):
    """What this machine needs to open one store."""

    label: str
    encrypted: bool
    cache: Cache
    key_file: Path
    ask: AskPassphrase
    hint_if_missing: str = ""
    argument: str = "REMOTE"  # what a command line calls it, quoted for the shell
    machine: str = ""  # this machine's name


class StoreInventory(StoredInventory):
    """The heads of a store's log at one moment."""

    has_parcels = True

    def __init__(self, store: "Store", *, with_removed: bool) -> None:
        super().__init__(store.label, cache_folder=store.cache.folder)
        self.problems += store.problems
        self._catalog = store.catalog
        self._downloader = store.downloader
        self._with_removed = with_removed
        self.can_order_purge = isinstance(store.cipher, Keyring)

    def items(self) -> list[Item]:
        return [*self._catalog.heads, *self._catalog.removed] if self._with_removed else self._catalog.heads

    def presences(self) -> list[Presence]:
        return list(self._catalog.total.presence.values())

    def earlier_versions(self, item: ItemT) -> Iterator[ItemT]:
        for version in reversed(self._catalog.by_item.get(item.id, [])):
            if (chain := self._catalog.chain(version)) and self._catalog.is_sound(chain):
                yield cast(ItemT, replace(version.entry.item, version=version.id))

    def download_size(self, wants: Sequence[Want]) -> int:
        return download_size(self._catalog, wants)

    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]:
        return fetched(self._catalog, self._downloader, wants, advance)

    def parcels(self, groups: Sequence[Sequence[Want]]) -> list[Parcel]:
        return self._downloader.parcels(self._catalog, groups)


class Store:
    """An open store."""

    def __init__(
        self,
        backend: Backend,
        access: Access,
        kinds: Kinds,
        *,
        if_missing: IfMissing = "fail",
        trust_cache: bool = True,
        focus: Collection[str] | None = None,
        earlier_log: Log | None = None,
    ) -> None:
        """With a `focus` it is good only for pushing or looking at those sessions, and decodes no others."""
        self.focus = focus
        self.label = access.label
        self.backend = backend
        self.kinds = kinds
        self.cache = access.cache
        self.argument = access.argument
        self.machine = access.machine
        self.damage = Damage(access.argument)

        self.marker = Marker(backend, access.label, access.machine)
        self.marker.read()
        is_missing = self.marker.format is None
        if is_missing and if_missing == "fail":
            hint = _ONLY_MARKER_LOST if backend.sizes("log") else access.hint_if_missing
            raise NoStore(f"there is no store at {self.label}", hint)
        self.is_stand_in = is_missing and if_missing == "empty"
        must_create = is_missing and if_missing == "create"

        self.cipher = Plain() if self.is_stand_in else _open_cipher(backend, access, must_create)
        self.log = Log(backend, self.cipher, kinds, self.cache, self.marker, self.damage)
        self.log.read(trust_cache=trust_cache, earlier=earlier_log)
        if isinstance(self.cipher, Keyring):
            _confirm_identities(self.cipher, self.log, access)
        elif self.log.has_encrypted_entries and not self.is_stand_in:
            raise _is_encrypted(access)
        self._item_cache = ItemCache(self.cache, kinds, trusted=trust_cache)
        self._add_up_log()

        self.created = must_create and not self.log.entries  # with entries, only store.json was lost
        if must_create:
            self._write_missing_marker()
        self.downloader = Downloader(backend, self.cipher, kinds, self.marker, self.damage)
        self.gap = self._find_gap()
        self.problems: list[Problem] = []
        self.late: list[ItemError] = []  # the bundles that a sync tool may still bring, once they have been listed
        self.note_problems()

    def note_problems(self) -> None:
        self.problems[:] = self.problems_in(self.catalog)
        if self.gap.objects:
            self.problems.append(Problem("", self.damage.gap(self.label, len(self.gap.objects))))

    def _write_missing_marker(self) -> None:
        if any(entry.format < FORMAT for entry in self.log.entries.values()):
            self.log.prepare_to_write()
        else:
            self.marker.write()

    def _find_gap(self) -> Gap:
        if self.is_stand_in:
            return Gap()
        gap = find_gap(self.log, self.catalog, self.backend, self.cache)
        if self.created:  # whatever this machine remembers was of another store
            return Gap(gap.objects)
        return gap

    def _add_up_log(self) -> None:
        self.catalog = Catalog(self.log.total(), self._item_cache, self.focus)
        self.catalog.cache_heads()
        last_heard = self.cache.table(PRESENCE_CACHE, list[Presence])
        presences = list(self.catalog.total.presence.values())
        if presences != (last_heard.get() or []):
            last_heard.put(presences)

    # Reading

    def scan(self, *, with_removed: bool = False) -> StoreInventory:
        """Returns what the log held when it was last read or written."""
        return StoreInventory(self, with_removed=with_removed)

    def refresh(self) -> bool:
        """Reads the log again if it has changed. Returns whether it had."""
        if not self.log.has_changed():
            return False
        self.log.read()
        self._add_up_log()
        return True

    def focus_on(self, ids: Collection[str] | None) -> None:
        """Goes on with another focus, or with none."""
        self.focus = ids
        self._add_up_log()

    def offer_hidden(self) -> None:
        """Lets `forget` name a session that was removed or lost, or forgotten and pushed again unawares."""
        self.catalog.heads += self.catalog.out_of_sight

    # What the user must know

    @property
    def key_loss(self) -> KeyLost | None:
        """What a new machine would run into."""
        return self.cipher.loss if isinstance(self.cipher, Keyring) else None

    def problems_in(self, catalog: Catalog) -> list[Problem]:
        """Names the entries and the newest versions that cannot be read."""
        problems = [Problem("", error) for error in (*self.log.unreadable.values(), *self.log.inaccessible)]
        problems += [Problem(each.item_id, self.damage.wrong(each.id, each.why)) for each in catalog.refused]
        problems += [Problem(item.id, self.damage.lost(item)) for item in missed(catalog, self.kinds)]
        for version in catalog.baseless:
            item, base = version.entry.item, catalog.missing_base(version)
            if base in catalog.total.deleted:
                problems.append(Problem(item.id, self.damage.pruned_base(version.id, item.place.machine)))
            elif base not in self.gap.objects:
                problems.append(Problem(item.id, self.damage.not_here(base)))
        return problems

    def vouched_parts(self) -> set[Part]:
        """Returns the objects that count although an earlier key has sealed them: those that the log has named."""
        entries = [self.catalog.total, *self.log.lost.values()] if self.cipher.generation else []
        return {part for entry in entries for version in entry.all_versions for part in version.parts}

    def check_keys(self, *, thoroughly: bool) -> KeyCheck:
        """Tells whether the key files would open this store on a new machine."""
        if isinstance(self.cipher, Keyring):
            return self.cipher.check(thoroughly=thoroughly)
        return KeyCheck([], [])

    def notes_on_hidden(self) -> list[Note]:
        ids = sorted({session.id[:8] for session in self.catalog.hidden})
        if not ids:
            return []
        text = (
            f"A machine that had not heard of `store forget` has pushed {names_text(ids)} again. No pull brings that, "
            "and `store prune` deletes it in time. To delete it now:"
        )
        return [Note(text, (f"ccsync store forget {self.argument} {' '.join(ids)}",))]

    # Changing the log

    def record(self, entry: LogEntry) -> None:
        """Adds an entry to the log."""
        self.log.append(entry)
        self._add_up_log()

    def replace_log(self, entry: LogEntry, also: Sequence[str] = ()) -> None:
        """Puts one entry in the place of all readable ones, and of the unreadable ones named in `also`."""
        # Beside a second key file they may be the whole log, of a change of key that was cut short.
        is_settled = isinstance(self.cipher, Keyring) and len(self.cipher.key_files) == 1
        self.log.replace([*self.log.entries, *also, *(self.log.disbelieved if is_settled else ())], entry)
        self._add_up_log()

    def prepare_to_delete(self) -> None:
        """Reads the store's number again and raises it. A question or a long read may have come since opening."""
        self.marker.read()
        self.log.prepare_to_write()


def _open_cipher(backend: Backend, access: Access, must_create: bool) -> Cipher:
    if not access.encrypted:
        if backend.sizes("keys"):
            raise _is_encrypted(access)
        return Plain()
    keyring = Keyring(backend, access.label, access.argument, access.key_file, access.ask)
    # Where only the log and the bundles are left, a new key would take the place of the one that opens them.
    if must_create and not keyring.key_files and not backend.sizes("log"):
        keyring.create()
    elif not keyring.has_identity:
        if not keyring.key_files:
            raise _has_no_key(access)
        keyring.unlock()
    else:
        keyring.follow_new_key()
    return keyring


def _confirm_identities(keyring: Keyring, log: Log, access: Access) -> None:
    """Makes sure that the identities here are this store's.

    It opens a key file that is new, unless the log reads without it, as after a change of passphrase.
    """
    is_usable = keyring.is_proven or bool(log.entries)
    if keyring.unopened and (log.unreadable or not is_usable):
        try:
            keyring.unlock()
        except CcsyncError as error:
            is_empty = isinstance(error, KeyLost) and not log.unreadable
            if not (is_usable or is_empty):
                raise
        else:
            log.read()
    if keyring.loss and log.unreadable and not log.entries:
        raise _has_no_key(access)


def _is_encrypted(access: Access) -> CcsyncError:
    return CcsyncError(f"{access.label} is encrypted", "Add it without --no-encrypt.")


def _has_no_key(access: Access) -> CcsyncError:
    return CcsyncError(
        f"{access.label} has no key, and nothing unencrypted is accepted from it",
        "If it was made with --no-encrypt, add it with `ccsync remote add NAME URL --no-encrypt`. "
        f"If its key file is lost, `ccsync store passwd {access.argument}` on a machine that has used the store "
        "writes it again.",
    )
