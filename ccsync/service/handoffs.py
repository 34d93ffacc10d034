"""Follows the sessions that are handed off: tells when one waits or is done, and brings its turns."""

import logging
import threading
import time
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.handed import RETRY_SECONDS, look_at
from ccsync.machine.handoffs import Handed, Handoffs
from ccsync.model.presence import HANDOFF_WORDS
from ccsync.model.request import Command
from ccsync.model.results import UNFINISHED, Result
from ccsync.model.text import shell_line
from ccsync.profile import Profile
from ccsync.service.connection import Connection
from ccsync.service.transfers import Batch, receive, request_of

if TYPE_CHECKING:
    from ccsync.service.service import Service

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2


def reason_to_stop_prompt(handed: Handed, profile: Profile) -> str:
    command = partial(handoff_command, profile, handed.remote, handed.session_id)
    text = f"this session is {handed.open_on.text}. To go on here, type `/ccsync back`, or run `{command('--back')}`."
    return f"{text} If that machine is gone: `{command('--forget')}`." if handed.unreachable_at else text


def handoff_command(profile: Profile, host: str, session_id: str, option: str) -> str:
    return shell_line(profile.style, "ccsync", "handoff", host, session_id[:8], option)


def _ids_running(away: list[Handed]) -> set[str]:
    return {each.session_id for each in away if each.may_be_running}


class HandoffWatch:
    """Its thread runs only while a session is away, with a connection to each machine that has one."""

    def __init__(self, service: "Service", profile: Profile) -> None:
        self._service, self.profile, self.records = service, profile, Handoffs(profile.state)
        self._thread: threading.Thread | None = None
        self._away: list[Handed] = []

    def tick(self) -> bool:
        """Returns whether a window may have something new to show."""
        earlier, self._away = self._away, self.records.all()
        if changed := _ids_running(earlier) ^ _ids_running(self._away):
            self._service.pusher.add(changed)  # the push tells the other machines, before this one goes to sleep
        if self._away and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run, daemon=True, name="handoffs")
            self._thread.start()
        return [each.status_line for each in earlier] != [each.status_line for each in self._away]

    def _run(self) -> None:
        service, connections = self._service, dict[str, Connection]()
        while not service.is_ending and (away := self.records.all()):
            for handed in () if service.is_paused else away:
                if handed.phase == "sending" or time.time() - handed.unreachable_at < RETRY_SECONDS:
                    continue
                if handed.remote not in connections:
                    connections[handed.remote] = service.connection_to(handed.remote)
                try:
                    connections[handed.remote].use(partial(self._follow, handed))
                except Exception:
                    log.debug("%s cannot be looked at", handed.machine, exc_info=True)
                    self.records.amend(handed, replace(handed, unreachable_at=time.time()))
            time.sleep(_LOOK_SECONDS)
        for connection in connections.values():
            connection.close()

    def _follow(self, earlier: Handed, remote: Endpoint) -> None:
        handed = look_at(remote, self.records, earlier)
        if handed is None:
            self._service.notices.withdraw(f"handoff-{earlier.session_id}")
        if handed is None or handed.state == handed.told:
            return
        told = replace(handed, told=handed.state)
        if handed.state in ("done", "stopped") and self._service.follows:
            items = self._bring(handed.session_id, remote).items
            told = replace(told, is_code_held=any(each.kind == "code" and each.action in UNFINISHED for each in items))
        is_expected = handed.state == "stopped" and handed.told in ("done", "ready")  # an idle one ends by itself
        if self.records.amend(handed, told):
            topic, notices = f"handoff-{handed.session_id}", self._service.notices
            if handed.state in ("waiting", "done", "stopped") and not is_expected:
                notices.alarm(topic, self._news_of(told), handed.session_id, on_desktop=True)
            elif handed.state == "working":
                notices.withdraw(topic)

    def _news_of(self, handed: Handed) -> str:
        what, option = ("answer it", "--attach") if handed.state == "waiting" else ("take it back", "--back")
        command = handoff_command(self.profile, handed.remote, handed.session_id, option)
        name = f'"{handed.title}"' if handed.title else handed.session_id[:8]
        held = ", and its code could not come yet" if handed.is_code_held else ""
        return f"{name} {HANDOFF_WORDS[handed.state]} on {handed.machine}{held}. To {what}: {command}"

    def _bring(self, session_id: str, remote: Endpoint) -> Result:
        """As for any session, code goes into the checkout only for a window, whose turns go through the inbox."""
        is_open = any(each.session_id == session_id for each in self._service.clients)
        with Endpoints(Profile(self._service.folder.claude_dir)) as endpoints:
            here = endpoints.here
            request = request_of(Batch([session_id], is_bare=True), here.scan(), remote, Command.PULL)
            sessions = replace(request.sessions, may_queue=True, wanted=[session_id])
            request = replace(request, sessions=sessions, code=replace(request.code, if_any=is_open))
            return receive(here, remote.scan(), request).result
