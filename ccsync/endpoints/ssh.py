"""Another machine, over SSH: through its own ccsync where that can be done, and otherwise over SFTP."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ccsync.endpoints.base import Usage
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.files.shared_login import SharedLogin
from ccsync.files.ssh import Address, NoSftp
from ccsync.machine.connect import Login, ShellMemory, log_in
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.inventory import Inventory
from ccsync.model.presence import Presence
from ccsync.model.request import Request
from ccsync.model.stamps import Stamps

if TYPE_CHECKING:
    from ccsync.far.machine import FarMachine
    from ccsync.far.starter import Starter
    from ccsync.transfer.plan import Destination


class SshMachine(MachineEndpoint):
    """Only transfers and scans use the ccsync there. `machine` goes over SFTP, if there is any."""

    usage = Usage("[user@]host or ssh://[user@]host[:port][/config-dir]", "a machine")

    poll_seconds = (1, 3)

    _login: Login | None = None
    _shared: SharedLogin | None = None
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
        try:
            self._login = log_in(self.url, self.name, self.cache, self.profile.config.timeout, self.ui, self._shared)
        except NoSftp:
            if self._far is None:
                far = self._starter.start_as_last_time() or self._starter.start_without_sftp()
                if far is None:
                    raise
                self._choose(far)
            assert self._far
            return self._far.machine(self.ui)
        return self._login.machine

    def begin_to_connect(self) -> None:
        if self._is_known and not self._has_chosen_way:
            self._starter.begin()

    def way(self) -> str:
        self._starter.forget_refusal()
        self._far_machine()
        return self._starter.way

    def stamps(self) -> Stamps:
        self._shared = self._shared or SharedLogin(self.cache.folder, is_owner=True)
        stamps = super().stamps()
        self._shared.note_answer()
        return stamps

    def scan(self, *, transcripts_only: bool = False) -> Inventory:
        if far := self._far_machine():
            return far.scan(transcripts_only=transcripts_only)
        return super().scan(transcripts_only=transcripts_only)

    def prepare(self, request: Request, *, may_create: bool) -> None:
        if self._is_known:
            self.begin_to_connect()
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

    @property
    def _is_known(self) -> bool:
        return ShellMemory(Address.parse(self.url), self.cache).has_answered

    @cached_property
    def _starter(self) -> "Starter":
        from ccsync.far.starter import Starter

        return self.enter_context(Starter(self.url, self.name, self.cache, self.profile, self.ui))

    def _far_machine(self) -> "FarMachine | None":
        """Returns the ccsync there, or None if SFTP has to do."""
        if not self._has_chosen_way:
            if far := self._starter.start_as_last_time():
                self._choose(far)
            else:
                self.connect()  # without SFTP, this chooses
                if self._login:
                    self._choose(self._starter.start_found(self._login.answer.ccsync, self._login.connection))
        return self._far

    def _choose(self, far: "FarMachine | None") -> None:
        self._far, self._has_chosen_way = far, True
        if far:
            self.callback(far.close)  # before the connection that it runs on
            self._warn_of(far.doubt)
