"""Keeps an eye on a remote, at the least cost."""

from ccsync.context import Context
from ccsync.errors import CcsyncError, Unreachable
from ccsync.kinds.sessions.steps import with_forks
from ccsync.machine.machine import Machine
from ccsync.model.compare import is_fork_id
from ccsync.model.items import Session
from ccsync.store.store import Store


class RemoteView:
    """The remote's copies of some sessions, and its forks, over a connection that stays open.

    While none changes, a look is one request to a store, or one round trip to a machine.
    """

    def __init__(self, claude_dir: str, remote_name: str) -> None:
        self._claude_dir, self._remote_name = claude_dir, remote_name
        self._context: Context | None = None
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
        context, self._context, self._opened, self._has_looked = self._context, None, None, False
        if context:
            context.close()

    def _open(self) -> Machine | Store:
        self._context = Context(self._claude_dir)
        remote = self._context.remotes.find(self._remote_name)
        # Over SFTP, since a look is one `stat`, and no process has to stay on the other machine for it.
        self._opened = (
            self._context.open_machine(remote.url, remote.name)
            if remote.is_machine
            else self._context.open_store(remote)
        )
        return self._opened

    def _of_store(self, store: Store, ids: set[str], is_new: bool) -> list[Session]:
        if not is_new and store.refresh() and not store.log.entries:  # a disk that is not attached lists as empty
            self.close()
            return self.copies(ids)
        if not store.log.is_complete:
            raise CcsyncError(f"a part of the log of {store.label} cannot be read", "Run `ccsync store verify`.")
        return [head for head in store.sessions() if head.id in ids or is_fork_id(head.id)]

    def _of_machine(self, machine: Machine, ids: set[str]) -> list[Session]:
        if ids == self._ids and self._has_looked:
            if machine.files.stat(list(self._stats)) == list(self._stats.values()):
                return self._copies
        machine.start_afresh()
        machine.read_transcripts_only()
        self._copies, self._ids, self._has_looked = with_forks(machine, ids), ids, True
        found = [each for session_id in ids for each in machine.listing.transcripts.get(session_id, {}).values()]
        self._stats = {each.path: each.stat for each in found}
        if len(found) < len(ids):  # a new transcript moves the mtime of its folder
            folders = [machine.listing.path("projects", name) for name in ["", *machine.listing.folders]]
            self._stats |= {path: machine.listing.seen(path) for path in folders}
        machine.start_afresh()  # saves what was read, for the catch-up
        return self._copies
