"""Brings the code of a session that is being opened. The client holds its first prompt back meanwhile."""

import contextlib
import logging
import threading
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import CcsyncError, to_background_error
from ccsync.model.inventory import Inventory
from ccsync.model.results import NOTHING_DONE, Result
from ccsync.model.text import with_hint
from ccsync.profile import Profile
from ccsync.service.fetched_code import FetchedCode
from ccsync.service.notices import lines_for_window
from ccsync.service.transfers import request_for_window

if TYPE_CHECKING:
    from ccsync.service.service import Service

log = logging.getLogger(__name__)


class Opening(threading.Thread):
    def __init__(self, service: "Service", session_id: str, pid: int, *, is_online: bool) -> None:
        super().__init__(daemon=True, name="opening")
        self._service, self._session_id, self._pid, self._is_online = service, session_id, pid, is_online
        self._here: ThisMachine | None = None
        self._lock, self._is_late = threading.Lock(), False
        self._lines: list[str] | None = None

    def wait(self, seconds: float) -> list[str] | None:
        """Returns what the window is to show. With None it goes on, and leaves a notice in the end."""
        self.join(seconds)
        with self._lock:
            self._is_late = self._lines is None
            if self._is_late and self._here:
                self._here.machine().registry.waiting_pid = 0
            return self._lines

    def run(self) -> None:
        try:
            lines = self._bring_code()
        except Exception as error:
            log.exception("the code of %s could not be brought", self._session_id)
            cause = to_background_error(error)
            lines = [f"The code of this session did not come: {with_hint(cause.message, cause.hint)}"]
        with self._lock:
            self._lines = lines
            if self._is_late and lines:
                self._service.notices.post(f"code-{self._session_id}", " ".join(lines), self._session_id)

    def _bring_code(self) -> list[str]:
        service, result = self._service, None
        with Endpoints(Profile(service.folder.claude_dir)) as endpoints:
            here, unopened = endpoints.here, endpoints.find(service.installed.remote or None)
            if not unopened.settings.code:
                return []
            with self._lock:
                self._here, here.machine().registry.waiting_pid = here, 0 if self._is_late else self._pid
            if self._is_online:
                with contextlib.suppress(CcsyncError, OSError), contextlib.closing(service.connection()) as connection:
                    result = connection.use(lambda remote: self._pull(here, remote, remote.scan()))
            if result is None:
                result = self._pull(here, unopened, FetchedCode(unopened, here.scan().sessions({self._session_id})))
            self._tell_other_windows(here, result)
        # Of the notes, only those on consent are news: the others come with each pull.
        has_news = any(item.kind == "code" and item.action not in ("unchanged", "ahead") for item in result.items)
        return lines_for_window([replace(result, notes=[each for each in result.notes if has_news or each.is_warning])])

    def _pull(self, here: ThisMachine, remote: Endpoint, source: Inventory) -> Result:
        """Only a session that has brought turns from elsewhere may switch the branch, and only the first time."""
        inventory = here.scan()
        has_arrived = any(map(inventory.sync_state.arrival_of, inventory.sessions({self._session_id})))
        request = request_for_window(here, remote, [self._session_id], self._session_id)
        request = replace(
            request, code=replace(request.code, keeps_branches=not has_arrived), setup=False, personal=False
        )
        with here.profile.journal("resume") as journal:  # the user has brought it about, and so may `undo` it
            return here.receive(source, request, journal).result

    def _tell_other_windows(self, here: ThisMachine, result: Result) -> None:
        others = {each.session_id for each in self._service.clients if each.is_attended and each.pid != self._pid}
        changes = [item for item in result.items if item.kind == "code" and item.action not in NOTHING_DONE]
        for session_id, place in here.scan(transcripts_only=True).locations(others) if others and changes else ():
            for item in (each for each in changes if each.project == place.checkout):
                text = f"A session that was opened in another window has changed this checkout: {item.reason}."
                self._service.notices.post(f"code-{session_id}", text, session_id, is_only_for_it=True)
