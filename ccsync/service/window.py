"""One open window whose plugin is running: when it catches up, and what it shows. Each has a thread of its own."""

import contextlib
import logging
import select
import threading
import time
from typing import TYPE_CHECKING

from ccsync.endpoints.finder import Endpoints
from ccsync.errors import to_background_error
from ccsync.machine.liveness import Reload
from ccsync.model.text import plain, with_hint
from ccsync.profile import Profile
from ccsync.service.behind import Behind
from ccsync.service.catch_up import catch_up
from ccsync.service.client import Line, Message

if TYPE_CHECKING:
    from ccsync.service.service import Service

log = logging.getLogger(__name__)

_TICK_SECONDS, _CALM_SECONDS = 0.5, 10
_ANSWER_SECONDS = 60
_BRIEF_SECONDS = 3  # the client is busy for a moment around each prompt, and that is no turn yet
_QUICK_ATTEMPTS = 3  # a key that is pressed at the wrong moment spoils one
_MAX_PAUSE = 300
_OBSTACLES = {"idle": "", "busy": "Claude is at work.", "waiting": "it is waiting for your answer."}
_BACKGROUND_WORK = "it has work in the background."
_REWOUND = "that would undo your /rewind. To take the turns anyway: /resume {}."


class _Gone(Exception):
    """The plugin no longer answers."""


class Window:
    def __init__(self, service: "Service", pid: int, line: Line) -> None:
        self._service, self._pid, self._line = service, pid, line
        self._woken = threading.Event()
        self._session_id = self._status = self._status_line = self._status_obstacle = ""
        self._status_since = 0.0
        self._is_rewound = False
        self._failure, self._attempts, self._next_attempt = "", 0, 0.0
        self._circumstances: object = None
        self._has_taken = ""  # the turns that it last caught up with; the news may still name them
        self._told: list[str] = []
        self.is_catching_up = False
        self.is_guarded = False  # its client is busy only because a prompt waits for the guard

    @property
    def obstacle(self) -> str:
        """Why it cannot catch up now."""
        if self._is_rewound:
            return _REWOUND.format(self._session_id)
        return self._status_obstacle or self._failure

    def lacks(self, behind: Behind | None) -> bool:
        return behind is not None and behind.turns != self._has_taken

    def note_turn(self) -> None:
        self._told = []

    def wake(self) -> None:
        self._woken.set()

    def run(self) -> None:
        """Returns when the plugin has gone, or the service ends."""
        with contextlib.suppress(_Gone):
            self._ask({"status": ""})
            while not self._service.is_ending:
                self._woken.clear()
                self._woken.wait(_CALM_SECONDS if self._tick() else _TICK_SECONDS)
                if select.select([self._line.socket], [], [], 0)[0]:  # it says nothing unasked, so it has hung up
                    return
            self._show("")

    def _ask(self, order: Message) -> Message:
        try:
            self._line.send(order)
            return self._line.receive(_ANSWER_SECONDS)
        except OSError:
            raise _Gone from None

    def _tick(self) -> bool:
        """Does what is due. Returns whether nothing will be until something changes."""
        self._read_status()
        if not self._session_id:
            return False
        behind = self._behind()
        self._forget_failures_if_outdated(behind)
        for text in self._service.folder.take_notices(self._session_id):
            self._ask({"log": text})
        is_ready = behind is not None and self._status == "idle" and not behind.is_working
        answer = self._ask({}) if behind and self._status == "idle" else {}  # this also shows that it still answers
        self._is_rewound = bool(behind and answer.get("is_rewound", self._is_rewound))
        self._say_if_behind(behind)
        if behind and is_ready and not self._is_rewound and time.time() >= self._next_attempt:
            if answer["session_id"] == self._session_id:
                self._attempt(behind)
            return False
        is_settling = self._status == "busy" and not self._status_obstacle
        return not (is_settling or (is_ready and self._attempts <= _QUICK_ATTEMPTS))

    def _behind(self) -> Behind | None:
        behind = self._service.news.behind.get(self._session_id)
        if self.lacks(behind):
            return behind
        return Behind("", self._has_taken) if self._service.folder.reloading_mark(self._session_id) else None

    def _read_status(self) -> None:
        for client in self._service.clients:
            if client.pid == self._pid:
                self._told = self._told if client.session_id == self._session_id else []
                self._session_id, status = client.session_id, "waiting" if client.status == "dialog" else client.status
                if status != self._status or self.is_guarded:
                    self._status, self._status_since = status, time.monotonic()
        if self._status != "busy" or time.monotonic() - self._status_since > _BRIEF_SECONDS:
            self._status_obstacle = _OBSTACLES.get(self._status, _BACKGROUND_WORK)

    def _forget_failures_if_outdated(self, behind: Behind | None) -> None:
        windows = sum(client.session_id == self._session_id for client in self._service.clients)
        circumstances = (self._session_id, behind and behind.turns, bool(self._service.news.error), windows)
        if circumstances != self._circumstances:
            self._circumstances, self._failure, self._attempts, self._next_attempt = circumstances, "", 0, 0.0

    def _say_if_behind(self, behind: Behind | None) -> None:
        machine, line = (behind and behind.machine) or "another machine", ""
        if handed := self._service.handoffs.records.get(self._session_id):
            line = plain(handed.status_line)
        elif behind and behind.has_diverged and self._status_obstacle:
            line = f"{machine} went another way; both are kept once this window is idle"
        elif behind and self.obstacle:
            line = f"behind {machine}; {'you have rewound here.' if self._is_rewound else self.obstacle}"
        elif behind and behind.is_working:
            line = f"behind {machine}, where Claude is at work."
        if line and line != self._status_line and self._status == "waiting":  # a dialog covers the status line
            self._ask({"log": f"This session is {line}" if line.startswith("behind") else line})
        self._show(line)

    def _show(self, status_line: str) -> None:
        if status_line != self._status_line:
            self._status_line = status_line
            self._ask({"status": status_line})

    def _attempt(self, behind: Behind) -> None:
        earlier_failure, self._failure = self._failure, ""
        if error := self._catch_up(behind):
            self._attempts += 1
            is_lasting = self._attempts >= _QUICK_ATTEMPTS
            self._next_attempt = time.time() + (min(2 ** min(self._attempts, 10), _MAX_PAUSE) if is_lasting else 0)
            self._failure = error if is_lasting else ""
            if self._failure and not earlier_failure:  # the status line has no room for the hint
                self._ask({"log": f"Cannot catch up with {behind.machine or 'another machine'}: {error}"})
        else:
            self._has_taken = behind.turns

    def _catch_up(self, behind: Behind) -> str:
        """Returns what went wrong."""
        service, reload = self._service, Reload(self._pid, self._session_id, is_done=False)
        self.is_catching_up = True
        try:
            with (
                Endpoints(Profile(service.folder.claude_dir)) as endpoints,
                contextlib.closing(service.connection()) as connection,
            ):
                service.push_soon(
                    catch_up(endpoints.here, connection, service.folder, reload, behind, self._ask, self._told)
                )
        except _Gone:
            raise
        except Exception as error:
            log.exception("%s could not catch up", self._session_id)
            cause = to_background_error(error)
            return plain(with_hint(cause.message, cause.hint))
        finally:
            self.is_catching_up = False
        return ""
