"""The service's parts, and the loop that looks at this machine and sets them going."""

import contextlib
import logging
import threading
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from ccsync.claude.layout import session_path
from ccsync.config import config_path
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError
from ccsync.files.local import LocalFiles
from ccsync.kinds.sessions.steps import SessionStep
from ccsync.machine.connect import this_base
from ccsync.machine.liveness import Client, Registry
from ccsync.machine.sync_state import FOLLOWING
from ccsync.machine.watch import MachineWatch
from ccsync.model.names import TRANSCRIPT, is_id
from ccsync.model.results import NOTHING_DONE
from ccsync.model.stamps import Stamp, Stamps
from ccsync.profile import Profile
from ccsync.service.checkouts import Checkouts
from ccsync.service.connection import Connection
from ccsync.service.credentials import Credentials
from ccsync.service.events import Events
from ccsync.service.folder import Installed, ServiceFolder
from ccsync.service.handoffs import HandoffWatch
from ccsync.service.monitor import Monitor
from ccsync.service.notices import Notices, outcome_text
from ccsync.service.old_clients import with_unregistered
from ccsync.service.outbox import Outbox
from ccsync.service.pausing import current_pause
from ccsync.service.puller import Puller
from ccsync.service.pusher import Pusher
from ccsync.service.remote_watch import News, RemoteWatch, inbox_and_lease
from ccsync.service.schedule import PushSchedule
from ccsync.service.transfers import empty_inbox
from ccsync.service.window import Window

log = logging.getLogger(__name__)

_QUICK_TICK, _BUSY_TICK, _TICK = 0.1, 0.5, 1  # in seconds: around a hook, during a turn, and otherwise
_AROUND_HOOK_SECONDS = 1.5
_ASLEEP_SECONDS = 10  # a tick that took longer was spent asleep
_HUNG_SECONDS = 10
_CRASH_SECONDS = 5  # between looks for a client that has crashed
_ASKED_SECONDS = 60  # for this long a session is followed that was asked about, but is not in the registry
_SETTLED_SECONDS = 2  # an editor that saves, or git, takes a file away for a moment
_KEPT_SECONDS, _OLDEST_SECONDS = 120, 900  # the worker's connection: unused, and at all
_WORKER_SECONDS = 5


class Service:
    """Its main thread calls `tick`. A worker makes the transfers one by one, and a watch looks at the remote."""

    def __init__(self, folder: ServiceFolder, installed: Installed, profile: Profile) -> None:
        self.folder, self.installed = folder, installed
        self.credentials = Credentials(installed.credentials)
        self.notices = Notices(folder, profile.state, lambda: any(each.is_attended for each in self.clients))
        self.events = Events(self)
        self._transfers = self.connection()
        self.pusher = Pusher(profile, self._transfers, self.notices)
        self.puller = Puller(folder, self._transfers, self.notices, Outbox(profile.state), self._note_arrivals)
        self._monitor, self._keys = Monitor(self, self._transfers, profile), profile.state / "keys"
        self.handoffs = HandoffWatch(self, profile)
        self.clients: list[Client] = []
        self.windows: dict[int, Window] = {}  # by the client's pid
        self.is_ending = False
        self.is_paused = current_pause(folder) is not None

        files, base = LocalFiles(), this_base(profile.home, profile.claude_dir, "")
        self._registry, self._machine_watch = Registry(files, base), MachineWatch(files, base)
        self._schedule, self._checkouts = PushSchedule(), Checkouts(folder.claude_dir)
        self._watch: RemoteWatch | None = None
        self._worker = threading.Thread(target=self._work, daemon=True, name="worker")
        self._woken, self._has_work = threading.Event(), threading.Event()
        self._ticking, self._working = threading.RLock(), threading.Lock()
        self._stamps: Stamps | None = None
        self._changed: set[str] = set()
        self._arrived: dict[str, Stamp] = {}  # as the worker has written them, which needs no push
        self._other_changed_at = self._hook_at = self._clients_read_at = 0.0
        self._ticked_at = time.time()
        self._asked: dict[str, float] = {}
        self._followed: object = None
        self._config_stamp: object = None
        self._may_follow = self._takes_code = self._was_offline = self._must_reconnect = False
        self._inbox_seen: object = None

    # For its parts, from any thread

    @property
    def news(self) -> News:
        return watch.news if (watch := self._watch) else News()

    @property
    def follows(self) -> bool:
        return self._may_follow and not self.is_paused

    @property
    def is_busy(self) -> bool:
        """Whether a transfer is under way, or about to be."""
        is_due = self._schedule.is_waiting(time.monotonic() + _SETTLED_SECONDS) or self._other_changed_at > 0
        is_catching_up = any(window.is_catching_up for window in list(self.windows.values()))
        return is_due or is_catching_up or self._working.locked() or self._has_work.is_set()

    def connection(self) -> Connection:
        return Connection(self.folder.claude_dir, self.installed.remote, self.credentials)

    def connection_to(self, machine: str) -> Connection:
        """A refusal there says nothing about the credentials for the service's own remote."""
        return Connection(self.folder.claude_dir, machine, Credentials(()))

    def check(self, session_id: str, seconds: float) -> News | None:
        """Asks the remote now whether a session has gone on there. Returns None if that takes longer."""
        with self._ticking:
            self._asked[session_id] = time.monotonic()
            watch = self._watch
            since = watch.busy_since if watch else None
            if watch and since and time.monotonic() - since > (_TICK if watch.news.error else _HUNG_SECONDS):
                self._connect_afresh()  # the network may be back, and this connection is waiting for the old one
            self.tick()
            watch = self._watch
        return watch.check(session_id, seconds) if watch and seconds > 0 else None

    def note_hook(self, session_to_push: str) -> None:
        self._hook_at = time.monotonic()
        if is_id(session_to_push):
            self._schedule.note_hook(session_to_push, self._hook_at)
        self._woken.set()

    def push_soon(self, ids: Collection[str]) -> None:
        self.pusher.add(list(filter(is_id, ids)))
        self._has_work.set()

    def try_again(self) -> None:
        self.pusher.try_again()
        self.puller.try_again()
        self._has_work.set()
        if watch := self._watch:
            watch.look_now()

    def settle(self) -> None:
        """Takes note of a pause, and returns once the transfer that is under way has ended."""
        self.tick()
        with self._working:
            pass

    def end(self) -> None:
        self.is_ending = True
        self._woken.set()
        self._wake_all()

    # The main thread

    def start(self) -> None:
        self.tick()
        self._worker.start()

    def sleep(self) -> None:
        now = time.monotonic()
        if now - self._hook_at < _AROUND_HOOK_SECONDS or self._schedule.is_waiting(now):
            self._woken.wait(min(self._schedule.seconds_to_wait(now), _QUICK_TICK))
        else:
            self._woken.wait(_BUSY_TICK if any(each.status == "busy" for each in self.clients) else _TICK)
        self._woken.clear()

    def tick(self) -> None:
        with self._ticking:
            if abs(time.time() - self._ticked_at) > _ASLEEP_SECONDS:
                self._connect_afresh()
                self._monitor.note_waking()
                self.credentials.allow_another_try(is_asked_for=False)
            self._ticked_at = time.time()
            try:
                self._read_settings()
                self._look_here()
                self._keep_watching()
                if self.handoffs.tick():
                    self._wake_all()
            except Exception:  # the next transfer runs into it too, and tells
                log.debug("this machine cannot be looked at", exc_info=True)
            self._ticked_at = time.time()

    def close(self, seconds: float) -> None:
        """Gives a transfer that is under way some time to end. Any stop is safe for the data."""
        self.end()
        self._mark_following(False)
        threads = [self._worker, *filter(None, [self._watch])]
        self._stop_watch()
        for thread in threads:
            thread.join(seconds if thread is self._worker else 1)

    def _read_settings(self) -> None:
        was_paused, self.is_paused = self.is_paused, current_pause(self.folder) is not None
        stamps = LocalFiles().stat(
            [str(config_path()), str(self._keys)], follow=True
        )  # a passphrase may have been given
        if stamps != self._config_stamp:
            is_first, self._config_stamp = self._config_stamp is None, stamps
            with contextlib.suppress(CcsyncError), Endpoints(Profile(self.folder.claude_dir)) as endpoints:
                self._may_follow = endpoints.profile.config.follow
                self._takes_code = endpoints.find(self.installed.remote or None).settings.code
            if not is_first:
                self._connect_afresh()
                self._checkouts = Checkouts(self.folder.claude_dir)
                self.credentials.allow_another_try(is_asked_for=True)
                self.pusher.start_over()
                self.puller.start_over()
        if was_paused and not self.is_paused:
            self.try_again()

    def _look_here(self) -> None:
        earlier, now, being_pulled = self._stamps, time.monotonic(), self.puller.in_flight
        stamps = self._stamps = self._machine_watch.look()
        if (
            stamps is not earlier
            or self._hook_at > self._clients_read_at
            or (self.clients and now - self._clients_read_at > _CRASH_SECONDS)
        ):
            self._read_clients()
        if earlier and stamps is not earlier:
            self._changed |= stamps.changed_since(earlier.sessions)
            if stamps.other != earlier.other:
                self._other_changed_at = now
        changed, self._changed = self._changed - being_pulled, self._changed & being_pulled
        self._schedule.note_changes(
            [each for each in changed if self._arrived.pop(each, 0) != stamps.sessions.get(each)], now
        )
        ids = self._schedule.due(self.clients, now, self.news.open_elsewhere)
        with_rest = 0 < self._other_changed_at <= now - _SETTLED_SECONDS
        if with_rest:
            self._other_changed_at = 0
            self.puller.look_at_consent()
        if ids or with_rest:
            self.pusher.add(list(filter(is_id, ids)), with_rest=with_rest)
            self._has_work.set()

    def _read_clients(self) -> None:
        earlier, self._clients_read_at = self.clients, time.monotonic()
        with contextlib.suppress(OSError):
            self.clients = with_unregistered(self.folder, self._registry.clients())
        if self.clients != earlier:
            self._wake_all()
            if watch := self._watch:
                watch.used_at = time.monotonic()

    def _keep_watching(self) -> None:
        if not self.follows or self.is_ending:
            if self._watch:
                self._stop_watch()
                self._mark_following(False)
            return
        now, open_ids = time.monotonic(), {each.session_id for each in self.clients if each.is_attended}
        self._asked = {
            each: since for each, since in self._asked.items() if now - since < _ASKED_SECONDS and each not in open_ids
        }
        ids = set(filter(is_id, open_ids | self._asked.keys()))
        is_new = self._watch is None
        watch = self._watch = self._watch or RemoteWatch(self.folder.claude_dir, self.connection(), self._note_news)
        followed = (ids, inbox_and_lease(self.folder.claude_dir))
        if is_new or followed != self._followed:
            self._followed = followed
            self._mark_following(True)
            watch.follow(ids)
            self._has_work.set()
        if is_new:
            watch.start()
        watch.used_at = max(watch.used_at, self._hook_at)

    def _mark_following(self, is_following: bool) -> None:
        marker = Path(self.folder.claude_dir, "ccsync", FOLLOWING)
        if not is_following:
            marker.unlink(missing_ok=True)
        elif not marker.exists():
            marker.touch(0o600)

    def _stop_watch(self) -> None:
        watch, self._watch = self._watch, None
        if watch:
            watch.stop()
            self._wake_all()

    def _connect_afresh(self) -> None:
        log.debug("connecting afresh")
        self._stop_watch()
        self._must_reconnect = True
        self.try_again()

    def _note_news(self) -> None:
        was_offline, self._was_offline = self._was_offline, self.news.error is not None
        if was_offline and not self._was_offline:
            self.pusher.try_again()
            self.puller.try_again()
        self._wake_all()

    def _wake_all(self) -> None:
        self._has_work.set()
        for window in list(self.windows.values()):
            window.wake()

    # The worker

    def _work(self) -> None:
        while not self.is_ending:
            self._has_work.clear()
            try:
                with self._working:
                    is_busy = self._step()
            except Exception:
                log.exception("the worker has failed")
                is_busy = False
            if is_busy:
                self._wake_all()  # there may be a notice
            else:
                self._has_work.wait(_WORKER_SECONDS)
        self._transfers.close()

    def _step(self) -> bool:
        """Makes at most one transfer in each direction. Returns whether it made any."""
        connection, now = self._transfers, time.time()
        is_old = now - connection.used_at > _KEPT_SECONDS or now - connection.opened_at > _OLDEST_SECONDS
        if self._must_reconnect or self.is_paused or is_old:
            self._must_reconnect = False
            connection.close()
        if self.is_paused:
            self._monitor.step()
            return False
        here, clients = self._stamps or Stamps(), self.clients
        open_ids = {each.session_id for each in clients}
        has_pushed = self.pusher.step()
        self._empty_inbox(open_ids)
        news = self.news
        # What an open window lacks, its own catch-up brings, also under the id of a fork.
        for_windows = open_ids.union(*(behind.ids for each, behind in news.behind.items() if each in open_ids))
        has_pulled = bool(news.stamps and not self.is_paused and self.puller.step(news.stamps, here, for_windows))
        if self._takes_code:
            busy = {each.session_id for each in clients if each.status == "busy"}
            if edited := self._checkouts.edited(here, busy):
                self.push_soon(edited)
        if not (has_pulled or self.pusher.is_behind):
            self._monitor.step()
        return has_pushed or has_pulled or self.pusher.is_behind

    def _empty_inbox(self, open_ids: set[str]) -> None:
        """Brings in what was meant for windows that have been closed, also where the remote is out of reach."""
        queued, cut_short = inbox_and_lease(self.folder.claude_dir)[1], set(self.folder.reloading()) - open_ids
        if (queued or cut_short) and (queued, open_ids, cut_short) != self._inbox_seen:
            self._inbox_seen = (queued, open_ids, cut_short)
            with Endpoints(Profile(self.folder.claude_dir)) as endpoints:
                endpoints.here.recover()
                for item in empty_inbox(endpoints.here)[:1]:
                    self.notices.post("inbox", f"turns from another machine are waiting, of {outcome_text(item)}")

    def _note_arrivals(self, steps: Sequence[SessionStep]) -> None:
        for step in steps:
            (item,) = step.outcomes
            if step.corrections:  # a fork has a new edition, even where its file has stayed as it was
                self.push_soon([each.found.id for each in step.corrections if each.found.id != item.id])
            if item.fork:
                self.push_soon([branch.id for branch in item.fork])
            elif step.plan and item.action not in NOTHING_DONE:
                (stat,) = LocalFiles().stat([session_path(step.plan.place, item.id, TRANSCRIPT)], follow=True)
                if stat:
                    self._arrived[item.id] = Stamp(stat.mtime, stat.size)
        self.events.tell_of_arrivals(steps)
