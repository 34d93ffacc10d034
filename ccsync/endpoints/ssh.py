"""Another machine, over SSH: through its own ccsync where that can be done, and otherwise over SFTP."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ccsync.endpoints.base import Usage
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.files.ssh import Address
from ccsync.machine.connect import Login, ShellMemory, log_in
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.inventory import Inventory
from ccsync.model.presence import Presence
from ccsync.model.request import Request

if TYPE_CHECKING:
    from ccsync.far.machine import FarMachine
    from ccsync.far.starter import Starter
    from ccsync.transfer.plan import Destination


class SshMachine(MachineEndpoint):
    """Only transfers and scans use the ccsync there. `machine` always goes over SFTP."""

    usage = Usage("[user@]host or ssh://[user@]host[:port][/config-dir]", "a machine")

    poll_seconds = (1, 3)

    _login: Login
    _far: "FarMachine | None" = None
    _has_chosen_way = False

    @classmethod
    def normal_url(cls, url: str) -> str:
        url = super().normal_url(url)
        Address.parse(url)
        return url

    @property
    def label(self) -> str:
        return super().label.removeprefix("ssh://")

    def open_machine(self) -> Machine:
        self._login = log_in(self.url, self.name, self.cache, self.profile.config.timeout, self.ui)
        return self._login.machine

    def scan(self, *, transcripts_only: bool = False) -> Inventory:
        if far := self._far_machine():
            return far.scan(transcripts_only=transcripts_only)
        return super().scan(transcripts_only=transcripts_only)

    def prepare(self, request: Request, *, may_create: bool) -> None:
        if ShellMemory(Address.parse(self.url), self.cache).has_answered:
            self._starter.begin()  # it logs in while this machine is read
        else:  # a first login may ask about the host's key
            self._far_machine()

    @contextlib.contextmanager
    def receiving(self, request: Request, journal: Journal, presence: Presence | None) -> Iterator["Destination[Any]"]:
        far = self._far_machine()
        if far is None:
            with super().receiving(request, journal, presence) as destination:
                yield destination
            return
        from ccsync.far.destination import FarDestination

        with FarDestination(far, self.profile.state, journal, presence) as far_destination:
            yield far_destination

    def release(self) -> None:
        super().release()
        if self._far:
            self._far.settle()

    @cached_property
    def _starter(self) -> "Starter":
        from ccsync.far.starter import Starter

        return self.enter_context(Starter(self.url, self.name, self.cache, self.profile, self.ui))

    def _far_machine(self) -> "FarMachine | None":
        """Returns the ccsync there, or None if SFTP has to do."""
        if not self._has_chosen_way:
            self._far = self._starter.start_as_last_time()
            if self._far is None:
                self.connect()
                self._far = self._starter.start_after(self._login)
            if self._far:
                self.callback(self._far.close)  # before the connection that it runs on
                self._warn_of(self._far.doubt)
            self._has_chosen_way = True
        return self._far
