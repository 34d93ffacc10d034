"""What all stores have in common as endpoints: opening, creating, and their keys on this machine."""

import contextlib
import logging
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from ccsync.arguments import Moment
from ccsync.cache import Cache
from ccsync.endpoints.base import Endpoint, Glance
from ccsync.endpoints.receipts import Fault
from ccsync.errors import CcsyncError, NothingFound
from ccsync.git.identity import without_credentials
from ccsync.machine.journal import Journal
from ccsync.model.compare import is_fork_id
from ccsync.model.inventory import Inventory
from ccsync.model.presence import Presence
from ccsync.model.request import Request, UserInterface
from ccsync.model.results import Note
from ccsync.model.stamps import Stamps
from ccsync.model.text import count_text, shell_line
from ccsync.passphrase import get_passphrase, require_passphrase
from ccsync.store.backend import Backend

if TYPE_CHECKING:
    from ccsync.store.log import Log
    from ccsync.store.stamps import StoreStamps
    from ccsync.store.store import IfMissing, Store
    from ccsync.transfer.earlier import EarlierState
    from ccsync.transfer.plan import Destination

log = logging.getLogger(__name__)


class StoreEndpoint(Endpoint):
    """A subclass sets `usage` and writes `open_backend`. Encryption, the log and every `store` command come with it."""

    is_store = True
    notes_on_push: Sequence[Note] = ()

    _backend: Backend | None = None
    _store: "Store | None" = None
    _last_log: "Log | None" = None  # from one turn's push to the next
    _log_listing: dict[str, int] | None = None
    _stamps = Stamps()

    @abstractmethod
    def open_backend(self) -> Backend:
        """Connects to the storage at `self.url`. It is called once, and the backend is closed with the endpoint."""

    @property
    def is_private(self) -> bool:
        return self.settings.encrypt

    @property
    def key_file(self) -> Path:
        """Where this machine keeps the store's unwrapped identities."""
        return self.profile.state / "keys" / self.key

    @property
    def hint_if_missing(self) -> str:
        """What to do if there is no store at its address."""
        if self.name:
            return f"It was at {without_credentials(self.url)}. Check that it has not been moved or emptied."
        return "Check the address."

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> Literal[False]:
        """Keeps the store from seeming empty while part of its log is missing."""
        self._note_faults()
        super().__exit__(kind, error, trace)
        if isinstance(error, NothingFound) and self._store and self._store.gap.objects:
            cause = self._store.damage.gap(self.label, len(self._store.gap.objects))
            raise NothingFound(f"{error.message}, but {cause.message}", cause.hint) from error
        return False

    # Opening

    def backend(self) -> Backend:
        if self._backend is None:
            self._backend = self.enter_context(contextlib.closing(self.open_backend()))
        return self._backend

    def open(
        self, if_missing: "IfMissing" = "fail", *, trust_cache: bool = True, focus: Collection[str] | None = None
    ) -> "Store":
        """Returns the open store. Only the first call opens it. One with a `focus` must be released after its use."""
        if self._store is None:
            self._store = self._open(if_missing, trust_cache, self.cache, focus)
        return self._store

    def _open(
        self, if_missing: "IfMissing", trust_cache: bool, cache: Cache, focus: Collection[str] | None = None
    ) -> "Store":
        from ccsync.kinds import kinds_by_name
        from ccsync.store.store import Access, Store

        access = Access(
            label=self.label,
            encrypted=self.settings.encrypt,
            cache=cache,
            key_file=self.key_file,
            ask=self.passphrase,
            hint_if_missing=self.hint_if_missing,
            argument=shell_line(self.profile.style, self.as_argument),
            machine=self.profile.machine_name,
        )
        earlier = None if focus is None else self._last_log
        self._last_log = None
        store = Store(
            self.backend(),
            access,
            kinds_by_name(),
            if_missing=if_missing,
            trust_cache=trust_cache,
            focus=focus,
            earlier_log=earlier,
        )
        if focus is not None:
            self._last_log = store.log
        if store.is_stand_in and self.settings.encrypt:
            require_passphrase(self.ui, self.label, self._passphrase_command, is_new=True)
        return store

    def passphrase(self, is_new: bool) -> str:
        return get_passphrase(self.ui, self.label, self._passphrase_command, is_new=is_new)

    def saved_passphrase(self) -> str:
        """Returns the one from the environment or from `passphrase_command`, if either has one."""
        with contextlib.suppress(CcsyncError):
            return get_passphrase(UserInterface(), self.label, self._passphrase_command, is_new=False)
        return ""

    @property
    def _passphrase_command(self) -> str:
        return self.settings.passphrase_command or self.profile.config.passphrase_command

    # Transfers

    def scan(self, *, transcripts_only: bool = False) -> Inventory:
        is_only_read = self._store is None  # a push and `doctor` tell of a lost key file in their results
        store = self.open()
        if is_only_read and store.key_loss:
            log.warning("%s", store.key_loss.message, extra={"hint": store.key_loss.hint})
        return store.scan()

    def prepare(self, request: Request, *, may_create: bool) -> None:
        if request.in_background and not request.scope.has_every_session:
            self.open(focus=request.scope.ids)
        if self.name and may_create and self.key_file.exists():
            return  # nothing is likely to be asked, so `receiving` opens it while this machine is being read
        # A configured store that has gone is a disk that is not attached, and must not be made anew.
        if self._store or self.name or request.in_background or not may_create:
            self.open()
        elif self.open("empty" if request.dry_run else "create").created:
            log.info("Created a store at %s.", self.label)

    @contextlib.contextmanager
    def receiving(self, request: Request, journal: Journal, presence: Presence | None) -> Iterator["Destination[Any]"]:
        from ccsync.transfer.to_store import StoreDestination

        store = self.open()
        destination = StoreDestination(
            store, encrypted=self.settings.encrypt, notes=self.notes_on_push, presence=presence
        )
        try:
            with destination.opened(request):
                yield destination
        finally:
            self.pushed_versions.extend(destination.added_versions)
            if store.focus is not None:
                self.release()

    def earlier_state(self, session_name: str, at: Moment) -> "EarlierState":
        from ccsync.transfer.earlier import EarlierState

        return EarlierState(self.open(), session_name, at)

    def removed(self, names: Sequence[str] = ()) -> list[Inventory]:
        return [self.open().scan(with_removed=True)]

    # For the service

    def stamps(self) -> Stamps:
        listing = self.backend().sizes("log")
        if listing != self._log_listing or not listing:  # a disk that is not attached lists as empty
            self.release()
            store = self.open(focus=())
            stamps = self._store_stamps.of(store)
            words = [(each.id, each.failing, each.is_retired) for each in self.machines() if each.failing]
            health = hash((frozenset(words), frozenset(self.check()), frozenset(store.catalog.total.still_lost)))
            if listing != self._log_listing:
                self._stamps, self._log_listing = stamps._replace(health=health), listing
        return self._stamps

    @cached_property
    def _store_stamps(self) -> "StoreStamps":
        from ccsync.store.stamps import StoreStamps

        return StoreStamps()

    def glance(self, ids: Collection[str]) -> Glance:
        store = self.open(focus=ids)
        if store.focus is not None and not set(ids).issubset(store.focus):
            store.focus_on(ids)
        if not store.log.is_complete:
            raise CcsyncError(f"a part of the log of {self.label} cannot be read", "Run `ccsync store verify`.")
        inventory = store.scan()
        return Glance(
            [each for each in inventory.sessions() if each.id in ids or is_fork_id(each.id)], inventory.presences()
        )

    def release(self) -> None:
        self._note_faults()
        self._store = None

    # Looking after it

    def check(self) -> list[Fault]:
        from ccsync.store.keys import Keyring

        store, faults = self.open(), []
        lost = {head.id for head in store.catalog.lost}
        for problem in store.problems:
            text = f"{self.label}: {problem.error.message}"
            if problem.id in lost:
                faults.append(Fault(text, problem.error.hint))
            else:
                faults.append(Fault(text, f"ccsync store verify {store.argument}", may_pass=store.backend.may_lag))
        faults += [Fault(f"{self.label}: {each.message}", each.hint, may_pass=True) for each in store.late[:1]]
        if store.gap.vanished:
            text = (
                f"{count_text(len(store.gap.vanished), 'item')} that {self.label} had can no longer be found there. A "
                "push waits a day, in case a sync tool is still bringing word that they were deleted on purpose"
            )
            fix = f"To send them now, run `ccsync store verify {store.argument} --rebuild`, and push again."
            faults.append(Fault(text, fix, may_pass=True))
        if isinstance(store.cipher, Keyring) and store.cipher.is_changing:
            text = f"the change of the passphrase of {self.label} was cut short, so no other machine can use it"
            faults.append(Fault(text, f"ccsync store passwd {store.argument}"))
        if store.key_loss:
            faults.append(Fault(store.key_loss.message, f"ccsync store passwd {store.argument}", store.backend.may_lag))
        return faults

    def _note_faults(self) -> None:
        if self._store:
            self.receipts.note_faults(self.check())

    def machines(self) -> list[Presence]:
        return list(self.open().catalog.total.presence.values())

    def retire(self, machine: str) -> bool:
        from ccsync.store.log_format import LogEntry

        store = self.open()
        found = [each for each in store.catalog.total.last_words() if each.machine == machine and not each.is_retired]
        if found:
            store.record(LogEntry(presence={each.id: each.amended(is_retired=True) for each in found}))
        return bool(found)

    def leave_word(self, presence: Presence) -> None:
        from ccsync.store.writer import StoreWriter

        StoreWriter(self.open()).say(presence)

    def open_afresh(self, cache: Cache) -> "Store":
        """Opens the store once more, with nothing but its key from this machine."""
        return self._open("fail", False, cache)

    def try_out(self) -> None:
        self.open("fail" if self.name else "create")  # a passphrase can be typed now, and never later

    def check_forgettable(self) -> None:
        if not self.key_file.exists():
            return
        try:
            problems = self.open().check_keys(thoroughly=False).problems
        except (CcsyncError, OSError):  # a store that is gone must not keep its name in the config file
            return
        if problems:
            raise CcsyncError(
                f"the key file of {self.name} is lost or damaged, and this machine may have the only key that is left",
                f"Run `ccsync store passwd {self.name}` first, which writes the file again.",
            )

    def forget(self) -> None:
        super().forget()
        self.key_file.unlink(missing_ok=True)
