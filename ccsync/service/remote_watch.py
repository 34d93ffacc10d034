"""Looks at the remote and the inbox, and knows which of the open sessions have gone on elsewhere."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from ccsync.endpoints.base import Endpoint, Glance
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError, Refused, to_background_error
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.sync_state import INBOX
from ccsync.model.presence import Presence
from ccsync.model.stamps import Stamps
from ccsync.model.times import DAY
from ccsync.profile import Profile
from ccsync.service.behind import Behind, behind_for, related_ids
from ccsync.service.connection import Backoff, Connection
from ccsync.transfer.inbox import open_inbox

log = logging.getLogger(__name__)

IN_USE_SECONDS = 600  # after the last sign of work, on either side
_FIRST_PAUSE, _MAX_PAUSE = 2, 60
_REFUSED_SECONDS = 5  # such a look costs no login
_WORKING_SECONDS = 45  # a machine in mid-turn pushes more often than this, unless it has gone to sleep


class News(NamedTuple):
    """The last look."""

    time: float = 0  # when it began
    checked: Collection[str] = ()  # session ids
    behind: Mapping[str, Behind] = {}
    open_elsewhere: Collection[str] = ()
    used_elsewhere: Collection[str] = ()  # those too that another machine has written to in the last day
    handed: Sequence[Presence] = ()  # the words of the other machines that have handed a session off
    error: CcsyncError | None = None
    stamps: Stamps | None = None  # of the remote, if it has answered


class RemoteWatch(threading.Thread):
    """A remote that hangs holds up only this thread, and the service then starts another in its place."""

    def __init__(self, claude_dir: str, connection: Connection, on_change: Callable[[], None]) -> None:
        """`on_change` is called when the news has changed in more than its time."""
        super().__init__(daemon=True, name="remote watch")
        self._claude_dir, self._connection, self._on_change = claude_dir, connection, on_change
        self._changed = threading.Condition()
        self._ids: Collection[str] = ()
        self._must_ask, self._must_compare, self._is_stopped = True, False, False
        self._backoff, self._poll_seconds = Backoff(_FIRST_PAUSE, _MAX_PAUSE), Endpoint.poll_seconds
        self._related: dict[str, set[str]] = {}
        self._excluded: set[str] = set()  # the remote is not asked about these, but a command may queue turns
        self._glance, self._glanced_at = Glance(), (Stamps(), set[str]())
        self._basis: object = None  # of `_behind`
        self._behind: dict[str, Behind] = {}
        self._first_seen: dict[str, float] = {}  # by the turns that a session is behind
        self._own_id = self._own_name = ""
        self._stamps: Stamps | None = None
        self._has_answered = False
        self.news = News()
        self.used_at = time.monotonic()
        self.busy_since: float | None = None

    def follow(self, ids: Collection[str]) -> None:
        """Sets the open sessions. Call it too when this machine or its inbox may have changed."""
        with self._changed:
            self._must_ask |= not set(ids) <= set(self._ids)
            self._ids, self._must_compare = ids, True
            self._changed.notify_all()

    def look_now(self) -> None:
        with self._changed:
            self._must_ask = True
            self._changed.notify_all()

    def check(self, session_id: str, seconds: float) -> News | None:
        """Returns what a look finds that begins now, or None if that takes longer."""
        asked = time.time()
        self.follow({*self._ids, session_id})
        self.look_now()
        return self.wait_for(session_id, asked, seconds)

    def wait_for(self, session_id: str, since: float, seconds: float) -> News | None:
        with self._changed:
            has_come = self._changed.wait_for(
                lambda: self.news.time >= since and session_id in self.news.checked, seconds
            )
        return self.news if has_come else None

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def run(self) -> None:
        asked_at = time.monotonic()
        while True:
            with self._changed:
                if not (self._is_stopped or self._must_ask or self._must_compare):
                    self._changed.wait(asked_at + self._pause() - time.monotonic())
                if self._is_stopped:
                    break
                must_ask = self._must_ask or time.monotonic() >= asked_at + self._pause()
                ids, self._must_ask, self._must_compare = self._ids, False, False
            self.busy_since = time.monotonic()
            self._round(ids, asks_remote=must_ask)
            asked_at, self.busy_since = time.monotonic() if must_ask else asked_at, None
        self._connection.close()

    def _pause(self) -> float:
        in_use, idle = self._poll_seconds
        if isinstance(self.news.error, Refused):
            return _REFUSED_SECONDS
        if self._backoff.failures:
            return self._backoff.pause
        return in_use if time.monotonic() - self.used_at < IN_USE_SECONDS else idle

    def _round(self, ids: Collection[str], *, asks_remote: bool) -> None:
        news = self.news
        if asks_remote:
            self._has_answered = False
            news = news._replace(time=time.time(), checked=ids, error=None)
        try:
            self._choose_sessions(ids)
            self._post(self.news._replace(behind=self._compare()))  # the inbox must not wait for the remote
            if asks_remote:
                self._connection.use(self._ask)
                self._backoff.reset()
            news = self._with_elsewhere(news._replace(behind=self._compare()))
        except Exception as error:  # it is shown at the next prompt
            cause = to_background_error(error)
            if not (self.news.error and self.news.error.message == cause.message):
                log.debug("the remote cannot be asked: %s", cause.message, exc_info=not isinstance(error, CcsyncError))
            self._backoff.failed()
            sort = Refused if isinstance(cause, Refused) else CcsyncError
            news = news._replace(behind=self.news.behind, error=sort(cause.message, cause.hint))
        self._post(news._replace(stamps=self._stamps if self._has_answered else None))

    def _ask(self, remote: Endpoint) -> None:
        stamps, self._poll_seconds = remote.stamps(), remote.poll_seconds
        if stamps is not self._stamps:
            self._stamps, self.used_at = stamps, time.monotonic()
        self._has_answered = True
        ids = {each for related in self._related.values() for each in related} - self._excluded
        if stamps is not self._glanced_at[0] or ids != self._glanced_at[1]:
            self._glance = remote.glance(ids) if ids else Glance()
            self._glanced_at = (stamps, ids)

    def _choose_sessions(self, ids: Collection[str]) -> None:
        related = {each: self._related[each] for each in ids if each in self._related}
        if new := set(ids) - related.keys():
            with Endpoints(Profile(self._claude_dir)) as endpoints:
                here = endpoints.here.scan(transcripts_only=True)
                self._own_id, self._own_name = endpoints.profile.machine_id(), here.label
                for session_id in new:
                    related[session_id] = related_ids(here, session_id)
                    if here.exclusions.among(place for _, place in here.locations({session_id})):
                        self._excluded |= related[session_id]
        self._related = related
        self._excluded &= {each for group in related.values() for each in group}

    def _compare(self) -> dict[str, Behind]:
        """Returns which sessions are behind. Transcripts are read only when something that matters has changed."""
        if not self._related:
            return {}
        last_write, queued = inbox_and_lease(self._claude_dir)
        theirs = [(copy.id, copy.outline.ids) for copy in self._glance.copies]
        basis = (self._related, queued, theirs, last_write)
        if basis != self._basis:
            self._behind = self._find_behind(with_inbox=bool(queued)) if queued or theirs else {}
            self._first_seen = {
                each.turns: self._first_seen.get(each.turns, time.time()) for each in self._behind.values()
            }
            self._basis = basis
        working = self._statuses_elsewhere(IN_USE_SECONDS)
        return {
            session_id: behind._replace(
                is_working=time.time() - self._first_seen[behind.turns] < _WORKING_SECONDS
                and not behind.has_diverged
                and any(working.get(each) == "busy" for each in behind.ids)
            )
            for session_id, behind in self._behind.items()
        }

    def _find_behind(self, *, with_inbox: bool) -> dict[str, Behind]:
        with Endpoints(Profile(self._claude_dir)) as endpoints:
            here = MachineInventory(endpoints.here.machine(), transcripts_only=True, care="quick")
            copies = [*self._glance.copies, *(open_inbox(here).scan().sessions() if with_inbox else ())]
            found = {each: behind_for(here, each, ids, copies) for each, ids in self._related.items()}
        return {session_id: behind for session_id, behind in found.items() if behind}

    def _statuses_elsewhere(self, seconds: float) -> dict[str, str]:
        """Returns the status of each session that another machine has said lately that it has open."""
        others = [
            each for each in self._glance.presences if each.id != self._own_id and each.time > time.time() - seconds
        ]
        return {session_id: status for each in others for session_id, status in each.sessions.items()}

    def _with_elsewhere(self, news: News) -> News:
        is_open = self._statuses_elsewhere(30 * DAY).keys() & self._related.keys()
        lately = [each for each in self._glance.copies if each.mtime > time.time() - DAY]
        written = {each.id for each in lately if each.place.machine != self._own_name and each.id in self._related}
        handed = [each for each in self._glance.presences if each.handed and each.id != self._own_id]
        return news._replace(open_elsewhere=is_open, used_elsewhere=is_open | written, handed=handed)

    def _post(self, news: News) -> None:
        with self._changed:
            earlier, self.news = self.news, news
            self._changed.notify_all()
        is_different = (news.behind, bool(news.error)) != (earlier.behind, bool(earlier.error))
        if (is_different or news.stamps is not earlier.stamps) and not self._is_stopped:
            self._on_change()


def inbox_and_lease(claude_dir: str) -> tuple[int, list[str]]:
    """Returns when a run last wrote to this machine, as its lease shows, and the entries of the inbox's log."""
    folder, queued = os.path.join(claude_dir, "ccsync"), []
    with contextlib.suppress(FileNotFoundError):
        queued = sorted(os.listdir(os.path.join(folder, INBOX, "log")))
    return os.stat(folder).st_mtime_ns, queued
