"""What both directions share."""

import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct

from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.ssh import SshMachine
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.locks import WAIT_SECONDS
from ccsync.handing.far_client import FarClient
from ccsync.machine.handoffs import Handoffs
from ccsync.model.presence import HandoffState
from ccsync.model.request import Command, Request
from ccsync.model.results import Note, Result
from ccsync.model.rows import halves, latest
from ccsync.model.text import shell_line
from ccsync.requesting import request_for, scope_of, transfer_scope, with_code, with_setup
from ccsync.transfer.select import id_named, nothing_in_project, select_from_here

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.3
_STOP_SECONDS = 30


class Handoff(Struct, frozen=True):
    """The result of a handoff, in either direction. Its fields are the JSON output."""

    id: str
    title: str
    machine: str
    state: HandoffState  # of the session on that machine
    transfer: Result | None = None  # None if nothing had to move
    notes: list[Note] = []
    attach: list[str] = []  # the program and arguments that show it in a terminal

    @property
    def exit_code(self) -> int:
        return self.transfer.exit_code if self.transfer else 0


class Options(NamedTuple):
    to: str = ""
    clone: bool = False
    no_code: bool = False
    on_code_conflict: str | None = None
    yes: bool = False
    dry_run: bool = False
    is_in_window: bool = False  # `/ccsync` asks, and so the client is this process's parent


class Route:
    """One session, and the machine that it goes to or comes from."""

    def __init__(self, endpoints: Endpoints, host: str, name: str | None, *, prefers_handed: bool) -> None:
        remote = endpoints.find(host)
        if not isinstance(remote, SshMachine):
            raise UsageError(f"{remote.label} is no machine that can run a session", "Name an SSH host.")
        self.endpoints, self.remote, self.records = endpoints, remote, Handoffs(endpoints.profile.state)
        self.host = host
        self.typed: list[str] = []  # the options of this command
        self.session_id = self._chosen(name, prefers_handed)
        copies = endpoints.here.scan().sessions({self.session_id})
        self.title = copies[0].title if copies else ""
        self.place = copies[0].place if copies else None  # here. One that another machine has handed off may lack it

    def connect(self) -> FarClient:
        return FarClient(self.remote.machine(), self.remote.url, self.remote.label, self.endpoints.profile.style)

    def stop_there(self, far: FarClient) -> None:
        far.stop(self.session_id)
        if not wait_until(lambda: not far.clients_of(self.session_id), _STOP_SECONDS):
            raise CcsyncError(f"the session has not stopped on {self.remote.label}", "Run the command again.")

    def recover(self) -> None:
        """Finishes what a broken link has left half done on either side, which a rehearsal or a pull only reports."""
        for error in (*self.endpoints.here.recover(), *self.remote.recover(WAIT_SECONDS)):
            log.debug("what a stopped run left cannot be finished: %s", error)  # the transfer names what that holds up

    def request(self, command: Command, options: Options, *others: str) -> Request:
        profile = self.endpoints.profile
        scope = scope_of(profile, self.endpoints.here.scan(), [self.session_id, *others])
        flags: dict[str, Any] = {"clone": options.clone, "yes": options.yes, "dry_run": options.dry_run}
        request = with_setup(request_for(profile, scope, options.to, ui=self.endpoints.ui, **flags), self.remote)
        return with_code(request, command, self.remote, not options.no_code, options.no_code, options.on_code_conflict)

    def again(self, *more: str) -> str:
        """Returns this command with more options."""
        return self.line(*more, *self.typed)

    def line(self, *options: str, remote: str = "", session_id: str = "") -> str:
        """Returns a `ccsync handoff` of this session for the user to type."""
        profile = self.endpoints.profile
        where = (
            ["--claude-dir", str(profile.claude_dir)] if profile.is_given and not profile.is_for("~/.claude") else []
        )
        words = [remote or self.host, (session_id or self.session_id)[:8], *where, *options]
        return shell_line(profile.style, "ccsync", "handoff", *words)

    def _chosen(self, name: str | None, prefers_handed: bool) -> str:
        """With no name it is the project's latest. With `prefers_handed`, one that is on that machine comes first."""
        profile, here = self.endpoints.profile, self.endpoints.here.scan()
        away = [each.session_id for each in self.records.all() if each.url == self.remote.url and prefers_handed]
        if name:
            return next((each for each in away if each.startswith(name)), "") or id_named([here], name)
        scope = scope_of(profile, here) if away else transfer_scope(profile, here, (), False)
        sessions = halves(select_from_here(here, request_for(profile, scope)).sessions)
        if away:
            return next((each for each in away if each in {session.id for session in sessions}), away[0])
        if not sessions:
            raise nothing_in_project(scope, str(profile.claude_dir), "name a session")
        return latest(sessions).id


def wait_until(is_over: Callable[[], bool], seconds: float = float("inf")) -> bool:
    deadline = time.monotonic() + seconds
    while not is_over():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
