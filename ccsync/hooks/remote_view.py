"""Keeps an eye on a remote, at the least cost."""

from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.errors import CcsyncError, Unreachable
from ccsync.kinds.sessions.steps import with_forks
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.machine import Machine
from ccsync.model.compare import is_fork_id
from ccsync.model.items import Session
from ccsync.profile import Profile
from ccsync.store.store import Store


class RemoteView:
    """The remote's copies of some sessions, and its forks, over a connection that stays open.

    While none changes, a look is one request to a store, or one round trip to a machine.
    """

    def __init__(self, claude_dir: str, remote_name: str) -> None:
        self._claude_dir, self._remote_name = claude_dir, remote_name
        self._endpoints: Endpoints | None = None
        self._opened: Machine | Store | None = None
        self._copies: list[Session] = []
        self._ids: set[str] = set()
        self._stats: dict[str, object] = {}
        self._has_looked = False

    def copies(self, ids: set[str]) -> list[Session]:
        was_open = self._has_looked
        try:
            opened, is_new = self._opened or self._open(), not self._has_looked
            if isinstance(opened, Machine):
                return self._of_machine(opened, ids)
            self._has_looked = True
            return self._of_store(opened, ids, is_new)
        except Exception as error:
            self.close()
            if was_open and isinstance(error, Unreachable):  # only this connection may have gone
                return self.copies(ids)
            raise

    def close(self) -> None:
        endpoints, self._endpoints, self._opened, self._has_looked = self._endpoints, None, None, False
        if endpoints:
            endpoints.close()

    def _open(self) -> Machine | Store:
        self._endpoints = Endpoints(Profile(self._claude_dir))
        remote = self._endpoints.find(self._remote_name)
        if isinstance(remote, MachineEndpoint):
            # Over SFTP, since a look is one `stat`, and no process has to stay on the other machine for it.
            self._opened = remote.machine()
        else:
            self._opened = self._endpoints.find_store(self._remote_name).open()
        return self._opened

    def _of_store(self, store: Store, ids: set[str], is_new: bool) -> list[Session]:
        if not is_new and store.refresh() and not store.log.entries:  # a disk that is not attached lists as empty
            self.close()
            return self.copies(ids)
        if not store.log.is_complete:
            raise CcsyncError(f"a part of the log of {store.label} cannot be read", "Run `ccsync store verify`.")
        return [head for head in store.scan().sessions() if head.id in ids or is_fork_id(head.id)]

    def _of_machine(self, machine: Machine, ids: set[str]) -> list[Session]:
        if ids == self._ids and self._has_looked:
            if machine.files.stat(list(self._stats)) == list(self._stats.values()):
                return self._copies
        inventory = MachineInventory(machine, transcripts_only=True, care="quick")
        self._copies, self._ids, self._has_looked = with_forks(inventory, ids), ids, True
        found = [each for session_id in ids for each in inventory.listing.transcripts.get(session_id, {}).values()]
        self._stats = {each.path: each.stat for each in found}
        if len(found) < len(ids):  # a new transcript moves the mtime of its folder
            folders = [inventory.listing.path("projects", name) for name in ["", *inventory.listing.folders]]
            self._stats |= {path: inventory.listing.seen(path) for path in folders}
        machine.close()  # saves what was read, for the catch-up
        return self._copies
