"""Keeps assessing the backup: it sends what is missing, raises the alarms, tells the other machines, and drills."""

import contextlib
import logging
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ccsync.claude.settings import SETTINGS
from ccsync.config import config_path
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.receipts import Contact, Receipts
from ccsync.endpoints.this_machine import OWN_WORD
from ccsync.errors import CcsyncError, Refused
from ccsync.files.interface import Stat
from ccsync.files.local import LocalFiles
from ccsync.files.private import save_state
from ccsync.health.assessment import OUT_OF_REACH, assess, own_failure, usual_remote
from ccsync.health.causes import Trouble
from ccsync.health.holdings import Holdings, compare
from ccsync.model.presence import HEARTBEAT_SECONDS
from ccsync.model.text import with_hint
from ccsync.profile import Profile
from ccsync.service.alarms import PATIENCE_SECONDS, Alarms
from ccsync.service.connection import Connection
from ccsync.service.drills import Drills
from ccsync.service.outbox import Outbox

if TYPE_CHECKING:
    from ccsync.service.service import Service

log = logging.getLogger(__name__)

_EVERY_SECONDS, _AFTER_PUSH_SECONDS = 3600, 20
_SETTLED_SECONDS = 2  # a tool that rewrites a file may take it away for a moment
_TOLD_BY_THE_PUSHER = ("push", "daily")


class Monitor:
    """The worker calls `step` whenever it has no transfer to make."""

    def __init__(self, service: "Service", connection: Connection, profile: Profile) -> None:
        self._service, self._connection, self._state = service, connection, profile.state
        self._outbox, self._alarms = Outbox(profile.state), Alarms(service.notices, profile.state)
        self._drills = Drills(service.folder, service.installed)
        self._files = [profile.claude_dir / SETTINGS, config_path(), profile.state / "drills", *self._outbox.signs()]
        self._cache_file: list[Path] = []  # with the remote's receipts
        self._cache_stats: object = None
        self._receipts: Receipts | None = None  # once they are known to be whole
        self._signs: object = None
        self._health: object = None
        self._looked_at = self._asked_at = 0.0
        self._has_sent_missing = False

    def note_waking(self) -> None:
        self._alarms.be_patient()

    def step(self) -> None:
        service, now = self._service, time.time()
        if service.is_paused:
            self._drills.stop()
        stats = _stats(self._files)
        if any(stat and 0 <= now - stat.mtime < _SETTLED_SECONDS for stat in stats[:2]):
            return
        health = service.news.stamps.health if service.news.stamps else self._health
        signs = (
            stats,
            service.is_paused,
            self._drills.is_running(),
            bool(service.puller.consent),
            service.news.error is None,
        )
        must_ask = abs(now - self._asked_at) >= _EVERY_SECONDS or (self._health not in (None, health))
        if self._receipts and not (self._receipts.contact() or Contact()).knows_all:  # as after a purge
            self._receipts, must_ask = None, True
        waited = abs(now - self._looked_at)
        is_due = self._alarms.is_in_doubt and waited >= PATIENCE_SECONDS / 4
        if waited >= _AFTER_PUSH_SECONDS and not self._alarms.is_quiet:  # any push may have mended it
            is_due |= _stats(self._cache_file) != self._cache_stats
        self._health = health
        if must_ask or is_due or signs != self._signs:
            self._signs, self._looked_at = signs, now
            self._asked_at = now if must_ask else self._asked_at
            self._look(asks=must_ask and not service.is_paused)
            self._cache_stats = _stats(self._cache_file)

    def _look(self, *, asks: bool) -> None:
        with Endpoints(Profile(self._service.folder.claude_dir)) as endpoints:
            try:
                remote = endpoints.find(self._service.installed.remote or None)
            except CcsyncError as error:
                self._alarms.add(
                    [Trouble("config", f"nothing is pushed: {error.message}", error.hint or "ccsync doctor")]
                )
                return
            self._cache_file = [remote.cache.folder / "cache.sqlite"]
            holdings = self._ask(endpoints) if asks else None
            if holdings and self._sends_what_is_missing(holdings):
                return
            self._note_refusal()
            assessment = assess(endpoints, {remote.key: holdings} if holdings else {})
            troubles = self._worth_an_alarm(assessment.troubles, has_asked=holdings is not None)
            self._alarms.update(troubles, [row.name for row in assessment.machines if not row.failing])
            self._tell_others(endpoints, remote, troubles, assessment.machines[0].last_heard)
            if holdings:
                self._receipts = remote.receipts if remote.receipts.contact() else None
                self._drills.start_if_due(remote)

    def _ask(self, endpoints: Endpoints) -> Holdings | None:
        def ask(remote: Endpoint) -> Holdings:
            return compare(endpoints.here, remote)

        failures = self._outbox.failures()
        if failures and failures.is_offline:  # it would wait for the network, and so hold up the push once that is back
            self._asked_at -= _EVERY_SECONDS - PATIENCE_SECONDS
            return None
        with contextlib.suppress(CcsyncError, OSError):
            return self._connection.use(ask)
        self._service.pusher.add([], with_rest=True)  # a push runs into it too, and tells
        return None

    def _sends_what_is_missing(self, holdings: Holdings) -> bool:
        """Has the pusher try once before anybody is told. Returns whether it is about to."""
        is_short = any(each.lacking_since for each in holdings.items.values()) or holdings.contact.has_losses
        self._has_sent_missing = is_short and not self._has_sent_missing
        if self._has_sent_missing:
            self._asked_at = 0
            pusher = self._service.pusher
            (pusher.push_everything if holdings.contact.has_losses else pusher.start_over)()
        return self._has_sent_missing

    def _note_refusal(self) -> None:
        """A machine on which nothing is done has no push that could tell of it."""
        if isinstance(self._service.news.error, Refused) and not self._outbox.failures():
            self._service.pusher.add([], with_rest=True)

    def _worth_an_alarm(self, troubles: Sequence[Trouble], *, has_asked: bool) -> list[Trouble]:
        """The pusher tells of the pushes that fail. Work without a backup is no news once its cause has been told."""
        failures = self._outbox.failures()
        found = [each for each in troubles if each.subject not in (*_TOLD_BY_THE_PUSHER, OUT_OF_REACH)]
        is_cause_told = any(each.check == "hooks" for each in found) or bool(failures and failures.has_told_of_fault)
        found = [each for each in found if each.check != "backup" or not is_cause_told or self._alarms.has_told(each)]
        if has_asked or self._service.is_paused:
            return found
        # A laptop that has been closed for days is about to push.
        return [each._replace(may_pass=True) if each.check in ("backup", "expiring") else each for each in found]

    def _tell_others(
        self, endpoints: Endpoints, remote: Endpoint, troubles: Sequence[Trouble], heard: datetime | None
    ) -> None:
        """They hear of it with the next push, which this brings about if it is news, or the last word is old."""
        failures, last = self._outbox.failures(), self._outbox.last_push()
        failing = own_failure([each for each in troubles if self._alarms.has_told(each)])
        if not failing and failures and failures.has_told_of_fault and last:
            failing = f"its pushes keep failing: {with_hint(last.error, last.hint)}"
        waiting = "set-up waits for your consent" if self._service.puller.consent else ""
        said, usual = endpoints.here.presence(), usual_remote(endpoints)
        is_news = (failing, waiting) != (said.failing, said.waiting)
        if is_news:
            save_state(self._state / OWN_WORD, (failing, waiting))
        if is_news and (self._service.is_paused or usual.key != remote.key):  # no push would take it there
            with contextlib.suppress(CcsyncError, OSError):
                usual.leave_word(endpoints.here.presence())
        is_old = heard is None or abs(time.time() - heard.timestamp()) >= HEARTBEAT_SECONDS
        if is_news or (is_old and self._looked_at == self._asked_at):
            self._service.pusher.add([], with_rest=True)


def _stats(paths: Sequence[Path]) -> list[Stat | None]:
    return LocalFiles().stat(list(map(str, paths)), follow=True)
