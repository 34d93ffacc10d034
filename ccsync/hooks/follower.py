"""Asks the remote and the inbox whether the open sessions have gone on elsewhere, and posts the news."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError, to_background_error, to_user_error
from ccsync.hooks.behind import behind_for, related_ids
from ccsync.hooks.board import Behind, Board, News
from ccsync.hooks.remote_view import RemoteView
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.sync_state import FOLLOWING, INBOX
from ccsync.model.items import Session
from ccsync.model.text import plain
from ccsync.profile import Profile
from ccsync.transfer.inbox import open_inbox

log = logging.getLogger(__name__)

ROUND_SECONDS = 20
_MAX_PAUSE = 120
_FIRST_PAUSES = (2, 2, 3, 5, 10)  # after waking, the network may take a moment


class Follower(threading.Thread):
    """Checks every ROUND_SECONDS, and when it is asked to. A remote that hangs holds up only this thread."""

    def __init__(self, board: Board, remote_name: str, on_news: Callable[[], None]) -> None:
        """`on_news` is called when the news has changed in more than its time."""
        super().__init__(daemon=True)
        self._board, self._view = board, RemoteView(board.claude_dir, remote_name)
        self._on_news = on_news
        self._windows: Mapping[str, int] = {}
        self._woken, self._must_ask, self._stopped = threading.Event(), True, False
        self._local_state: object = None
        self._remote_copies: list[Session] = []
        self._related: dict[str, set[str]] = {}
        self._excluded: set[str] = set()  # the remote is not asked about these, but a command may queue turns
        self._basis: object = None  # of `_behind`
        self._behind: dict[str, Behind] = {}
        self._news, self._failures, self._has_succeeded = News(0, [], {}, {}), 0, False
        self.busy_since: float | None = None
        self.is_offline = False

    def follow(self, windows: Mapping[str, int]) -> None:
        """Sets the sessions, each with the number of its windows, and notices what has come into the inbox."""
        earlier, state = (self._windows, self._local_state), self._look_here()
        self._windows, self._local_state = windows, state
        if not windows.keys() <= earlier[0].keys():
            self.check_now()
        elif (windows, state) != earlier:
            self._woken.set()

    def check_now(self) -> None:
        self.busy_since = self.busy_since or time.monotonic()
        self._must_ask = True
        self._woken.set()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    def run(self) -> None:
        due = 0.0
        while not self._stopped:
            self._woken.clear()
            asks_remote = self._must_ask or time.monotonic() >= due
            if asks_remote:
                self._must_ask = False
            try:
                self._round(asks_remote)
            except Exception as error:  # it is shown at the next prompt
                log.exception("the check for newer turns failed")
                self._note_failure(error, time.time())
            if asks_remote:
                due = time.monotonic() + self._pause()
            if not self._must_ask:
                self.busy_since = None
            self._woken.wait(max(due - time.monotonic(), 0))
        self._view.close()

    def _pause(self) -> float:
        if not self._has_succeeded and 0 < self._failures <= len(_FIRST_PAUSES):
            return _FIRST_PAUSES[self._failures - 1]
        return float(min(ROUND_SECONDS * 2 ** min(self._failures, 5), _MAX_PAUSE))

    def _round(self, asks_remote: bool) -> None:
        began, windows = time.time(), self._windows
        if asks_remote:
            self.busy_since = time.monotonic()
            self._choose_sessions(windows)
        self._post(self._news._replace(behind=self._compare(), windows=dict(windows)))
        if not asks_remote:
            return
        if ids := {each for related in self._related.values() for each in related} - self._excluded:
            try:
                self._remote_copies = self._view.copies(ids)
            except (CcsyncError, OSError) as error:
                log.debug("the remote cannot be asked: %s", to_user_error(error).message)
                self._note_failure(error, began)
                return
        self._failures, self._has_succeeded, self.is_offline = 0, True, False
        self._post(News(began, list(windows), self._compare(), dict(windows)))

    def _choose_sessions(self, windows: Mapping[str, int]) -> None:
        """Leaves out what the config does. It is read each time, so that a change counts at once."""
        with Endpoints(Profile(self._board.claude_dir)) as endpoints:
            marker = Path(self._board.claude_dir, "ccsync", FOLLOWING)
            if not endpoints.profile.config.follow:
                marker.unlink(missing_ok=True)
                self._related = {}
                return
            marker.touch(0o600)
            related = {each: self._related[each] for each in windows if each in self._related}
            for session_id in windows.keys() - related.keys():
                here = endpoints.here.scan(transcripts_only=True)
                places = [place for _, place in here.locations({session_id})]
                related[session_id] = related_ids(here, session_id)
                if here.exclusions.among(places):
                    self._excluded |= related[session_id]
            self._related = related

    def _compare(self) -> dict[str, Behind]:
        """Returns which sessions are behind. Transcripts are read only when something that matters has changed."""
        last_write, queued = self._look_here()
        theirs = [(copy.id, copy.outline.ids) for copy in self._remote_copies]
        basis = (self._related, queued, theirs, last_write)
        if basis == self._basis:
            return self._behind
        self._behind = {}
        if queued or theirs:
            with Endpoints(Profile(self._board.claude_dir)) as endpoints:
                here = MachineInventory(endpoints.here.machine(), transcripts_only=True, care="quick")
                copies = [*self._remote_copies, *(open_inbox(here).scan().sessions() if queued else ())]
                for session_id, ids in self._related.items():
                    if behind := behind_for(here, session_id, ids, copies):
                        self._behind[session_id] = behind
        self._basis = basis
        return self._behind

    def _look_here(self) -> tuple[int, list[str]]:
        """Returns when a run last wrote to this machine, as its lease shows, and the entries of the inbox's log."""
        folder, queued = os.path.join(self._board.claude_dir, "ccsync"), []
        with contextlib.suppress(FileNotFoundError):
            queued = sorted(os.listdir(os.path.join(folder, INBOX, "log")))
        return os.stat(folder).st_mtime_ns, queued

    def _note_failure(self, error: Exception, began: float) -> None:
        cause, windows = to_background_error(error), self._windows
        self._failures, self.is_offline = self._failures + 1, True
        self._post(News(began, list(windows), self._behind, dict(windows), plain(cause.message), plain(cause.hint)))

    def _post(self, news: News) -> None:
        if news != self._news and not self._stopped:
            is_different, self._news = news._replace(time=0) != self._news._replace(time=0), news
            self._board.write("news", news)
            if is_different:
                self._on_news()
