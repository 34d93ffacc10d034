"""The endpoints that are a config directory, whose files are reached through a `Machine`."""

import contextlib
import logging
from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from ccsync.endpoints.base import Endpoint, Glance
from ccsync.endpoints.receipts import Fault
from ccsync.errors import CcsyncError, ItemError
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.machine.sync_state import CHANGING, PENDING, SyncState, state_folder_in
from ccsync.machine.trash import Trash
from ccsync.model.inventory import Inventory
from ccsync.model.presence import Presence
from ccsync.model.request import Request
from ccsync.model.stamps import Stamps

if TYPE_CHECKING:
    from ccsync.machine.watch import MachineWatch
    from ccsync.transfer.plan import Destination

log = logging.getLogger(__name__)


class MachineEndpoint(Endpoint):
    """A subclass sets `usage` and writes `open_machine`."""

    _machine: Machine | None = None
    _last_scan: MachineInventory | None = None
    _watch: "MachineWatch | None" = None

    @abstractmethod
    def open_machine(self) -> Machine:
        """Connects. It is called once, and the machine and its files are closed with the endpoint."""

    def connect(self) -> Machine:
        """Returns the machine, and leaves it to the caller to tell of its `doubt`."""
        if self._machine is None:
            self._machine = self.open_machine()
            self.callback(self._machine.files.close)
            self.callback(self._machine.close)
        return self._machine

    def machine(self) -> Machine:
        """Returns the machine, and warns if its config directory is only a guess."""
        machine = self.connect()
        self._warn_of(machine.doubt)
        return machine

    def scan(self, *, transcripts_only: bool = False) -> Inventory:
        inventory = MachineInventory(self.machine(), transcripts_only=transcripts_only)
        self._last_scan = None if transcripts_only else inventory
        return inventory

    def receiving(
        self, request: Request, journal: Journal, presence: Presence | None
    ) -> contextlib.AbstractContextManager["Destination[Any]"]:
        from ccsync.transfer.project_map import ProjectMap
        from ccsync.transfer.to_machine import MachineDestination, machine_destination

        project_map = ProjectMap(self.profile.state)
        if request.dry_run and self._last_scan:  # the first half of `status` has changed nothing
            return contextlib.nullcontext(MachineDestination(self._last_scan, None, project_map))
        return machine_destination(self.machine(), self.profile.state, request, journal, project_map, presence)

    def recover(self, seconds: float = 0) -> list[Exception]:
        """Checks what a stopped run left, unless another run writes for over `seconds`. Returns what went wrong."""
        machine = self.machine()
        (names,) = machine.files.list_folders([state_folder_in(machine.base)])
        if isinstance(names, OSError) or not any(name.startswith((PENDING, CHANGING)) for name in names):
            return []
        from ccsync.machine.writer import recover_if_free

        return recover_if_free(machine, self.profile.state, seconds)

    def removed(self, names: Sequence[str] = ()) -> list[Inventory]:
        from ccsync.kinds import kinds_by_name

        trash, found = Trash(self.machine().files, self.machine().base), list[Inventory]()
        by_id = trash.sessions()
        meant = [each for each in by_id if each.startswith(tuple(names))]
        is_by_id = names and all(any(each.startswith(name) for each in meant) for name in names)
        for session_id in meant if is_by_id else by_id:
            try:
                bundle = trash.open(by_id[session_id][0], kinds_by_name(), self.ui)
            except ItemError as error:
                log.warning("%s", error.message)
                continue
            bundle.label = self.label
            found.append(self.enter_context(contextlib.closing(bundle)))
        return found

    def stamps(self) -> Stamps:
        if self._watch is None:
            from ccsync.machine.watch import MachineWatch

            self._watch = MachineWatch(self.machine().files, self.machine().base)
        return self._watch.look()

    def glance(self, ids: Collection[str]) -> Glance:
        from ccsync.kinds.sessions.steps import with_forks

        inventory = MachineInventory(self.machine(), transcripts_only=True, care="quick")
        return Glance(with_forks(inventory, set(ids)), inventory.presences())

    def release(self) -> None:
        self._last_scan = None
        if self._machine:
            self._machine.close()

    def check(self) -> list[Fault]:
        doubt = self.connect().doubt
        return [Fault(doubt.message, doubt.hint)] if doubt else []

    def machines(self) -> list[Presence]:
        return self._sync_state().presences()

    def retire(self, machine: str) -> bool:
        return self._sync_state().retire(machine)

    def _sync_state(self) -> SyncState:
        return MachineInventory(self.machine(), transcripts_only=True).sync_state

    def _warn_of(self, doubt: CcsyncError | None) -> None:
        if doubt and not self.doubt:
            self.doubt = doubt
            log.warning("%s", doubt.message, extra={"hint": doubt.hint})
