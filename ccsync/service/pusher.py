"""Pushes what has changed, and once a day everything. What fails is tried again, and holds up nothing else."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Collection

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError, ItemError, Unreachable, to_background_error
from ccsync.files.streams import batched
from ccsync.kinds.base import Step
from ccsync.kinds.file_sets.losses import held_paths
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Outcome
from ccsync.model.text import count_text, names_text, with_hint
from ccsync.model.times import DAY
from ccsync.profile import Profile
from ccsync.service.connection import Backoff, Connection
from ccsync.service.notices import Notices, outcome_text, warnings_in
from ccsync.service.outbox import FullPush, Outbox
from ccsync.service.transfers import Batch, push
from ccsync.transfer.plan import Transferred
from ccsync.transfer.secrets import SecretFound

log = logging.getLogger(__name__)

SLICE_BYTES, SLICE_SESSIONS = 64 << 20, 500  # of a large transfer, so that the push of a turn never waits long
_FIRST_PAUSE, _MAX_PAUSE = 5, 300
_SEE_MORE = "`ccsync service status` shows more."
_REST = ""  # stands for memory and set-up, among the ids of sessions
_MAX_TURNS = 10


class Pusher:
    """Any thread may add to what waits. One calls `step`."""

    def __init__(self, profile: Profile, connection: Connection, notices: Notices) -> None:
        self._claude_dir, self._outbox = profile.claude_dir, Outbox(profile.state)
        self._connection, self._notices = connection, notices
        self._changed = threading.Condition()
        self._waiting = self._outbox.waiting()
        self._in_flight: set[str] = set()
        self._turns: deque[str] = deque(maxlen=_MAX_TURNS)  # since the last push that went through
        self._newest = ""  # the session in whose window a failure is told
        self._backlog: deque[Batch] = deque()
        self._failed: dict[str, CcsyncError] = {}  # by the session
        self._backoff = Backoff(_FIRST_PAUSE, _MAX_PAUSE)  # while nothing goes through
        self._retry = Backoff(_FIRST_PAUSE, _MAX_PAUSE)  # for `_failed`
        self._has_started = False
        self._full_push = self._outbox.full_push()
        self._daily_began = 0.0
        self.left_out: dict[str, str] = {}  # why the remote does not take a session, by its id

    @property
    def is_behind(self) -> bool:
        """Whether it has work that it is about to try."""
        return self._backoff.is_due and bool(self._waiting or self._backlog or not self._has_started)

    def add(self, ids: Collection[str], *, with_rest: bool = False) -> None:
        with self._changed:
            self._waiting.update([*ids, _REST] if with_rest else ids)
            self._outbox.add(ids)

    def note_turn(self, session_id: str) -> None:
        """Each turn is worth a try, however many have failed."""
        self._turns.append(secrets.token_hex(4))
        self._newest = session_id
        self._backoff.try_now()

    def try_again(self) -> None:
        self._backoff.try_now()
        self._retry.try_now()

    def start_over(self) -> None:
        """Has everything compared with the remote, as after a change of the config."""
        self._has_started = False
        self.try_again()

    def push_everything(self) -> None:
        """Makes the daily push now."""
        self._outbox.note_full_push(replace(self._outbox.full_push(), is_wanted=True))
        self.start_over()

    def repeat_if_incomplete(self) -> None:
        if self._full_push.error:
            self.push_everything()
        elif self._outbox.failures():
            self.start_over()

    def wait_for(self, session_id: str, seconds: float) -> bool:
        """Waits until a push of the session has ended. Returns whether one has."""
        with self._changed:
            failures = self._backoff.failures
            return self._changed.wait_for(
                lambda: session_id not in self._waiting | self._in_flight or self._backoff.failures > failures, seconds
            )

    def step(self) -> bool:
        """Makes the most urgent push, if any is due. Returns whether one was."""
        if not self._backoff.is_due:
            return False
        with self._changed:
            if self._failed and self._retry.is_due and not self._backlog:
                self._backlog.append(_batch_of(self._failed))
                self._retry.failed()
            self._in_flight, self._waiting = self._waiting, set()
        try:
            if self._in_flight:
                self._push_changed()
            elif not self._has_started or (self._full_push.is_due and not (self._backlog or self._daily_began)):
                self._plan_everything()
            elif self._backlog:
                self._push_from_backlog()
            else:
                return False
            self._backoff.reset()
        except Exception as error:  # nobody sees a traceback here, so `status` must be able to tell of any failure
            cause = to_background_error(error)
            log.debug("the push to %s failed: %s", self._connection.label, cause.message, exc_info=True)
            self._note(cause)
            self._backoff.failed()
            with self._changed:
                self._waiting |= self._in_flight
        finally:
            with self._changed:
                self._outbox.remove(self._in_flight - self._waiting - self._failed.keys())
                self._in_flight = set()
                self._changed.notify_all()
        return True

    def _push_changed(self) -> None:
        # What has failed by itself must not take the others with it each time.
        for ids in (self._in_flight - self._failed.keys(), self._in_flight & self._failed.keys()):
            if ids:
                self._push(_batch_of(ids))

    def _push_from_backlog(self) -> None:
        batch = self._backlog[0]
        left_out = self._push(batch)
        self._backlog.remove(batch)
        if batch.ids is None and self._daily_began:
            self._note_full_push(left_out)

    def _plan_everything(self) -> None:
        """At each start this finds what has changed while no service ran. Only the daily push takes all the code."""

        def plan(remote: Endpoint) -> list[Step]:
            if (last := self._outbox.last_push()) and last.remote != remote.label:
                self._outbox.forget_remote()
            with Endpoints(Profile(self._claude_dir)) as endpoints:
                steps = push(endpoints.here, remote, Batch(None, is_bare=True), dry_run=True).plan.steps
            self._full_push = self._outbox.full_push()
            is_daily = self._full_push.is_due
            # Another machine is in use, so its checkouts are not changed for the sake of a backup.
            last_batch = Batch(None, with_code=is_daily and remote.is_store, is_backup=is_daily)
            self._backlog, self._daily_began = deque([last_batch]), time.time() if is_daily else 0
            return [step for step in steps if any(map(_sends_session, step.outcomes))]

        steps, yesterday = self._connection.use(plan), time.time() - DAY
        # A session that is in use does not go ahead of its code, which decides the checkout that it gets elsewhere.
        for is_recent in (False, True):
            sizes = {
                step.item.id: sum(each.bytes for each in step.outcomes)
                for step in steps
                if (step.item.mtime > yesterday) == is_recent
            }
            slices = batched(sizes, sizes.__getitem__, SLICE_BYTES, SLICE_SESSIONS)
            self._backlog.extendleft(Batch(ids, with_code=is_recent) for ids in slices)
        self._has_started = True

    def _push(self, batch: Batch) -> list[CcsyncError]:
        """Returns what did not go. Raises if the remote is at fault, rather than something in the batch."""
        try:
            errors = self._connection.use(lambda remote: self._send(remote, batch))
        except Exception as error:
            if isinstance(error, OSError | CcsyncError) and not isinstance(error, SecretFound | ItemError):
                raise
            log.debug("something in this push has failed", exc_info=True)
            errors = self._split(batch, to_background_error(error))
            if not errors:
                return []
        for each in (*(batch.ids or ()), *([_REST] if batch.with_rest else ())):
            self._failed.pop(each, None)
        if batch.ids is not None:
            self._outbox.remove(set(batch.ids) - errors.keys() - self._waiting - self._in_flight)
        self._failed.update((key, error) for key, error in errors.items() if key in (batch.ids or ()) or key == _REST)
        self._outbox.add(self._failed.keys() - {_REST})
        if not self._failed:
            self._retry.reset()
        self._note(next(iter([*errors.values(), *self._failed.values()]), None))
        return list(errors.values())

    def _split(self, batch: Batch, error: CcsyncError) -> dict[str, CcsyncError]:
        """Has the parts of a batch go apart, to find the one that fails. Returns that, once it is found."""
        if batch.ids is None:  # its sessions have gone in slices
            self._backlog.append(batch._replace(ids=(), with_rest=True))
            return {"everything": error}
        ids, alone = list(batch.ids), batch._replace(with_rest=False)
        if ids and batch.with_rest:
            self._backlog += [alone, batch._replace(ids=())]
        elif len(ids) > 1:
            self._backlog += [alone._replace(ids=ids[: len(ids) // 2]), alone._replace(ids=ids[len(ids) // 2 :])]
        elif ids and not batch.is_bare:
            self._notices.post_once(
                f"Something of session {ids[0][:8]} is not pushed: {with_hint(error.message, error.hint)}"
            )
            self._backlog.append(batch._replace(is_bare=True))
        else:
            return {ids[0] if ids else _REST: error}
        return {}

    def _send(self, remote: Endpoint, batch: Batch) -> dict[str, CcsyncError]:
        with Endpoints(Profile(self._claude_dir)) as endpoints:
            done = push(endpoints.here, remote, batch)
            held = held_paths(endpoints.here.scan()) if batch.with_rest or batch.ids is None else []
        texts = warnings_in(done.result)
        texts += [
            outcome_text(each)
            for each in done.result.items
            if each.kind == "code" and each.action == "left-out" and each.hint
        ]
        for item in (each for each in done.result.items if each.kind == "session" and each.id in (batch.ids or ())):
            self.left_out.pop(item.id, None)
            if item.action == "left-out" and item.hint:
                self.left_out[item.id] = with_hint(item.reason, item.hint)
                texts.append(f"this is not pushed: {outcome_text(item)}")
        if remote.doubt:
            texts.append(with_hint(remote.doubt.message, remote.doubt.hint))
        if held:
            texts.append(
                f"{count_text(len(held), 'file')} may be lost, so other copies stay: {names_text(held, 3)}. "
                "`ccsync status --all --setup` says how to go on."
            )
        for text in texts:
            self._notices.post_once(text)
        return _errors_in(done, is_store=remote.is_store)

    def _note(self, error: CcsyncError | None) -> None:
        """Notes how a push went. The user is told when pushes keep failing, and when that is over."""
        label, failures = self._connection.label, self._outbox.failures()
        if self._outbox.note_push(label, error, list(self._turns)) and error:
            text = f"the push to {label} keeps failing: {with_hint(error.message, error.hint or _SEE_MORE)}"
            # A train is no alarm. If that goes on for a day, the monitor tells.
            on_desktop = False if isinstance(error, Unreachable) else None
            if self._notices.alarm("push", text, self._newest, on_desktop=on_desktop):
                self._outbox.note_told_on_desktop()
        if error is None:
            self._turns.clear()
            if failures and failures.was_told:
                text = "the automatic push works again."
                self._notices.all_clear("push", text, self._newest, was_on_desktop=failures.was_on_desktop)

    def _note_full_push(self, left_out: list[CcsyncError]) -> None:
        state = FullPush(self._daily_began)
        if left_out:
            state = replace(state, error=left_out[0].message, hint=left_out[0].hint)
            self._notices.post_once(
                f"the daily push of everything left something out: {with_hint(state.error, state.hint)}"
            )
        self._outbox.note_full_push(state)
        self._full_push, self._daily_began = state, 0


def _sends_session(outcome: Outcome) -> bool:
    return outcome.kind == "session" and outcome.action not in NOTHING_DONE


def _batch_of(keys: Collection[str]) -> Batch:
    return Batch(sorted(set(keys) - {_REST}), with_rest=_REST in keys)


def _errors_in(done: Transferred, *, is_store: bool) -> dict[str, CcsyncError]:
    """Returns why items did not go, by their ids. That another machine lacks a project is no fault."""
    for_missing_project = {
        each
        for step in done.plan.steps
        for each in step.outcomes
        if not (is_store or step.item.is_primary) and step.effect == "creates" and each.action == "skipped"
    }
    unfinished = [item for item in done.result.items if item.action in UNFINISHED and item not in for_missing_project]
    session_of, errors = {item.project: item.id for item in done.result.items if item.kind == "session"}, {}
    for item in unfinished:
        key = session_of.get(item.project, item.id) if item.kind == "code" else item.id  # it is tried again with that
        errors[key or item.reason] = CcsyncError(
            f"{item.title}: {item.reason}" if item.title else item.reason, item.hint
        )
    return errors
