"""Changes a machine, under one lease and one journal."""

import contextlib
import logging
import secrets
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.files.locks import WAIT_SECONDS, StillBusy, locked
from ccsync.files.private import load_state, name_for, private_folder, save_state
from ccsync.machine.commit import Commit, Target, recover
from ccsync.machine.edits import Transaction
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import Journal
from ccsync.machine.lease import Lease
from ccsync.machine.machine import Machine
from ccsync.machine.races import Change
from ccsync.machine.sync_state import CHANGING, state_folder_in
from ccsync.machine.trash import TRASH
from ccsync.model.items import File

log = logging.getLogger(__name__)


class Writer:
    """Comes from `writing`. All that it changes is in the journal first, so that `undo` can take it back."""

    def __init__(self, machine: Machine, lease: Lease, journal: Journal) -> None:
        self.journal = journal
        self._machine = machine
        self._lease = lease
        self._records: dict[str, bytes] = {}
        self._unchecked, errors = _recover(machine, lease)
        self._inventories = [MachineInventory(machine, is_for_writing=True)]
        for error in errors:
            self.inventory.report(error)

    @property
    def inventory(self) -> MachineInventory:
        """The newest one. The first was made once the lease was held."""
        return self._inventories[-1]

    def rescan(self, *, with_projects: bool = False) -> MachineInventory:
        """Returns an inventory that has what was written so far."""
        self.save_records()
        self._inventories.append(self.inventory.rescan(with_projects=with_projects))
        return self.inventory

    def commit(self, transactions: Sequence[Transaction], *, for_good: bool = False) -> None:
        """Applies the transactions. One that fails has its `error` set. A file that had to be left out is reported.

        What is done `for_good` goes into no journal.
        """
        if not transactions:
            return
        target = _target(self._machine, self._lease, self.inventory.open_now)
        commit = Commit(target, None if for_good else self.journal, transactions)
        commit.run()
        self._unchecked += commit.unchecked
        self._machine.unchecked_ids.update(_ids_in(commit.unchecked))
        for transaction in transactions:
            for edit in transaction.edits:
                if edit.error:
                    self.inventory.report(edit.error)
                if edit.keep is None or transaction.error:  # the outline of a file that grew serves to read on from
                    self.inventory.reader.forget(edit.path)

    def learn(self, file: File) -> None:
        """Takes note of a file that was just written, which spares reading it back."""
        self.inventory.reader.learn(replace(file, crc32=None))

    def remember(self, key: str, record: bytes) -> None:
        """Changes one of the machine's records. An edit's `records` have `undo` put the earlier one back."""
        self._records[key] = record

    def save_records(self) -> None:
        records, self._records = self._records, {}
        try:
            if records:
                self.inventory.sync_state.records.save(records)
        except OSError as error:
            self.inventory.report(error)

    def finish(self) -> None:
        """Saves the sync state, and removes the temporary files of runs that were stopped."""
        self.save_records()
        try:
            self.inventory.repositories.save()
        except OSError as error:
            self.inventory.report(error)
        if TRASH in self.inventory.listing.areas["ccsync"]:
            self.inventory.trash.expire()
        stale = {path for inventory in self._inventories for path in inventory.listing.stale_temp_files}
        stale -= {change.staged for change in self._unchecked}
        if stale:
            self._lease.confirm()  # without it, they may be those of a run that is alive
            self._machine.files.remove(sorted(stale))


@contextlib.contextmanager
def writing(machine: Machine, state: Path, journal: Journal) -> Iterator[Writer]:
    """Keeps other runs from writing there during the block, and first checks what a stopped run left unchecked.

    `state` is ccsync's folder on the machine that this process runs on.
    """
    with _leased(machine, state, WAIT_SECONDS) as lease:
        journal.begin(machine.label, machine.url)
        yield Writer(machine, lease, journal)


def recover_if_free(machine: Machine, state: Path, seconds: float) -> list[Exception]:
    """Checks what a stopped run left, unless another run is writing. Returns what went wrong."""
    with contextlib.suppress(StillBusy), _leased(machine, state, seconds) as lease:
        return _recover(machine, lease)[1]
    return []


@contextlib.contextmanager
def _leased(machine: Machine, state: Path, seconds: float) -> Iterator[Lease]:
    name = f"lock-{name_for(machine.reached_by, machine.base.config_dir)}" if machine.reached_by else "lock"
    lock = private_folder(state) / name
    with locked(lock, seconds):
        lease = Lease(machine.files, state_folder_in(machine.base), machine.label, _owner_behind(lock))
        try:
            lease.acquire(seconds)
            log.debug("holding the lease of %s", machine.label)
            yield lease
        finally:
            lease.release()


def _recover(machine: Machine, lease: Lease) -> tuple[list[Change], list[Exception]]:
    """Returns the changes that stay on record, and what went wrong."""
    inventory = cache(partial(MachineInventory, machine))  # most runs find no record, and need none
    unchecked, errors = recover(_target(machine, lease, lambda: inventory().open_now()), lease.other_files)
    if any(name.startswith(CHANGING) for name in lease.other_files):
        errors += inventory().clones.finish_changes(lease.other_files)
    machine.unchecked_ids = _ids_in(unchecked)
    return unchecked, errors


def _target(machine: Machine, lease: Lease, open_sessions: Callable[[], Mapping[str, Busy]]) -> Target:
    reloading = machine.reload.session_id if machine.reload and not machine.reload.is_done else ""
    return Target(machine.files, machine.label, state_folder_in(machine.base), open_sessions, lease.confirm, reloading)


def _ids_in(changes: Sequence[Change]) -> set[str]:
    return {session_id for change in changes for session_id in change.ids}


def _owner_behind(lock: Path) -> str:
    """Returns a name that only the holder of this lock uses for its leases, so that it knows those of a dead run."""
    path = lock.with_name(f"{lock.name}.token")
    token = load_state(path, str, "A lease that a stopped run has left is waited for, this once.")
    if token is None:
        token = secrets.token_hex(8)
        with contextlib.suppress(OSError):
            save_state(path, token)
    return name_for(socket.gethostname(), str(lock), token)  # a copied home has the same token
