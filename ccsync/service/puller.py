"""Brings what is new at the remote, for the projects that this machine has and the sessions that are not open."""

import glob
import logging
import time
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import Unreachable, to_background_error
from ccsync.files.private import name_for
from ccsync.files.streams import batched
from ccsync.kinds.sessions.steps import SessionStep
from ccsync.machine.projects import parent_folders
from ccsync.model.request import Command, Request
from ccsync.model.results import UNFINISHED
from ccsync.model.stamps import Stamp, Stamps
from ccsync.model.text import with_hint
from ccsync.model.times import DAY
from ccsync.profile import Profile
from ccsync.service.connection import Backoff, Connection
from ccsync.service.fetched_code import remember_fetched
from ccsync.service.folder import ServiceFolder
from ccsync.service.notices import Notices, consent_texts, outcome_text, warnings_in
from ccsync.service.outbox import Outbox
from ccsync.service.pusher import SLICE_BYTES, SLICE_SESSIONS
from ccsync.service.transfers import Batch, receive, request_of
from ccsync.transfer.plan import Transferred
from ccsync.transfer.project_map import ProjectMap
from ccsync.transfer.select import ids_without_project

log = logging.getLogger(__name__)

_FIRST_PAUSE, _MAX_PAUSE = 2, 600
_LASTING_FAILURES = 6  # a minute or two. A sync tool may bring an object well after the entry that names it
_CODE_SECONDS = 7 * DAY  # the code of older sessions is fetched when one is opened
_CLONES_SECONDS, _ANY_FOLDER_SECONDS = 5, 3600  # between looks for a project that was missing


def pull_for_projects_here(
    here: ThisMachine, remote: Endpoint, request: Request
) -> tuple[Transferred | None, set[str]]:
    """Returns the pull, if there was anything for one, and the sessions of the projects that are not here."""
    source, scope = remote.scan(), request.scope
    homeless = ids_without_project(here.scan(), ProjectMap(here.profile.state), source, request) if scope.ids else set()
    ids = [each for each in scope.ids if each not in homeless]
    if not (ids or scope.everything):
        return None, homeless
    scope = replace(scope, ids=ids, without_sessions=not ids)
    done = receive(here, source, replace(request, scope=scope, code=replace(request.code, only_fetch=True)))
    remember_fetched(remote, done.plan)
    return done, homeless


class Puller:
    """One thread calls `step`."""

    def __init__(
        self,
        folder: ServiceFolder,
        connection: Connection,
        notices: Notices,
        outbox: Outbox,
        on_arrival: Callable[[Sequence[SessionStep]], None],
    ) -> None:
        self._folder, self._connection, self._notices, self._on_arrival = folder, connection, notices, on_arrival
        self._outbox = outbox
        self._seen: dict[str, Stamp] = {}  # of the remote, when each session was last pulled
        self._seen_other: object = None
        self._compared: tuple[Stamps, Collection[str]] | None = None  # and found to have nothing for now
        self._homeless: set[str] = set()
        self._failed: set[str] = set()
        self._backoff = Backoff(_FIRST_PAUSE, _MAX_PAUSE)  # while nothing comes through
        self._retry = Backoff(_FIRST_PAUSE, _MAX_PAUSE)  # for `_failed`
        self._parents: list[str] = []
        self._clones: object = None
        self._clones_due = self._any_folder_due = 0.0
        self._must_start_over = False
        self.in_flight: set[str] = set()
        self.consent: dict[str, str] = {}  # what waits for it, by project

    def try_again(self) -> None:
        self._backoff.try_now()
        self._retry.try_now()

    def start_over(self) -> None:
        self._must_start_over = True
        self.try_again()

    def look_for_projects(self) -> None:
        """A client has started, perhaps in a project that was missing."""
        self._any_folder_due = 0

    def look_at_consent(self) -> None:
        """The set-up here has changed, perhaps because consent was given."""
        if self.consent:
            self._seen_other = self._compared = None

    def step(self, remote: Stamps, here: Stamps, open_ids: Collection[str]) -> bool:
        """Makes the most urgent pull, if any is due. Returns whether one was."""
        self._look_again_if_due()
        batch = self._next_batch(remote, here, open_ids) if self._backoff.is_due else None
        if batch is None:
            return False
        self.in_flight = set(batch.ids or ())
        try:
            self._connection.use(lambda endpoint: self._pull(endpoint, self._without_own(batch, remote, endpoint)))
        except Exception as error:  # the watch on the remote tells of one that does not answer
            cause = to_background_error(error)
            log.debug("the pull failed: %s", cause.message, exc_info=True)
            self._backoff.failed()
            if self._backoff.failures >= _LASTING_FAILURES and not isinstance(cause, Unreachable):
                self._outbox.note_pull_failure(with_hint(cause.message, cause.hint))
            return True
        finally:
            self.in_flight = set()
        self._backoff.reset()
        self._seen.update((each, remote.sessions[each]) for each in batch.ids or () if each in remote.sessions)
        if batch.with_rest:
            self._seen_other = remote.other
        if not self._failed:
            self._retry.reset()
            self._outbox.note_pull_failure("")
        return True

    def _look_again_if_due(self) -> None:
        again, now = set(), time.monotonic()
        if self._must_start_over:
            self._must_start_over, self._seen, self._seen_other, self._compared = False, {}, None, None
        if self._failed and self._retry.is_due:
            again |= self._failed
            self._retry.failed()
        if self._homeless and now >= min(self._clones_due, self._any_folder_due):
            clones, self._clones_due = _folders_in(self._parents), now + _CLONES_SECONDS
            if clones != self._clones or now >= self._any_folder_due:
                again |= self._homeless
                self._clones, self._any_folder_due = clones, now + _ANY_FOLDER_SECONDS
        for key in again:
            if self._seen.pop(key, None) is None:
                self._seen_other = None
            self._compared = None

    def _next_batch(self, remote: Stamps, here: Stamps, open_ids: Collection[str]) -> Batch | None:
        if remote.other is None or (self._compared and self._compared[0] is remote and self._compared[1] == open_ids):
            return None
        # A session that is open waits here until it is closed, or its window catches up.
        ids = remote.changed_since(self._seen).union(self._folder.reloading()).difference(open_ids)
        newest_first = sorted(ids, key=lambda each: remote.sessions.get(each, Stamp(time.time(), 0)), reverse=True)
        recent = [
            each
            for each in newest_first
            if each not in remote.sessions or remote.sessions[each].mtime > time.time() - _CODE_SECONDS
        ]
        with_rest = remote.other != self._seen_other
        if not (ids or with_rest):
            self._compared = (remote, open_ids)
            self._seen = {each: stamp for each, stamp in self._seen.items() if each in remote.sessions}
            self._homeless &= remote.sessions.keys()
            return None

        def size(session_id: str) -> int:
            return (
                remote.sessions[session_id].size
                if session_id in remote.sessions and session_id not in here.sessions
                else 0
            )

        first, *_ = batched(recent or newest_first, size, SLICE_BYTES, SLICE_SESSIONS) or [[]]
        return Batch(first, with_rest=with_rest, with_code=bool(recent))

    def _without_own(self, batch: Batch, stamps: Stamps, remote: Endpoint) -> Batch:
        """Leaves out the sessions of which a store has nothing new but what this service has just pushed."""
        own, unsettled = set(remote.pushed_versions), {*self._folder.reloading(), *self._failed, *self._homeless}

        def is_own(session_id: str) -> bool:
            now, before = stamps.sessions.get(session_id), self._seen.get(session_id)
            new = set(now.versions if now else ()).difference(before.versions if before else ())
            return bool(new) and new <= own and session_id not in unsettled

        return batch._replace(ids=[each for each in batch.ids or () if not is_own(each)])

    def _pull(self, remote: Endpoint, batch: Batch) -> None:
        ids = set(batch.ids or ())
        if not (ids or batch.with_rest):
            return
        with Endpoints(Profile(self._folder.claude_dir)) as endpoints:
            here = endpoints.here
            done, homeless = pull_for_projects_here(here, remote, request_of(batch, here.scan(), remote, Command.PULL))
            if homeless - self._homeless:
                self._parents = parent_folders(here.scan(transcripts_only=True).known_projects())
                self._clones = self._clones or _folders_in(self._parents)
                self._any_folder_due = self._any_folder_due or time.monotonic() + _ANY_FOLDER_SECONDS
            unchecked = here.machine().unchecked_ids
        self._homeless = (self._homeless - ids) | homeless
        self._failed -= {*ids, ""} if batch.with_rest else ids
        if done:
            self._take_note(done, batch)
        for session_id in ids - unchecked:  # after a catch-up that was cut short
            self._folder.unmark_reloading(session_id)

    def _take_note(self, done: Transferred, batch: Batch) -> None:
        for text in warnings_in(done.result):
            self._notices.post_once(text)
        for step in (each for each in done.plan.steps if each.is_unfinished):
            text = outcome_text(next(each for each in step.outcomes if each.action in UNFINISHED))
            if step.match is None and step.item.is_primary:  # it could go to two places, say
                self._homeless.add(step.item.id)
                self._notices.post_once(f"this is not pulled: {text}", "unplaced")
            elif step.match and not step.match.missing and step.item.kind != "code":
                self._failed.add(step.item.id if step.item.is_primary else "")
                is_open = isinstance(step, SessionStep) and step.plan and step.plan.running  # on a host with this home
                if self._retry.failures >= _LASTING_FAILURES and not is_open:
                    self._outbox.note_pull_failure(text)
        consent = consent_texts(done.plan)
        for project in self.consent.keys() - consent.keys() if batch.with_rest else ():
            self._notices.withdraw(_topic_of(project))
        self.consent = consent if batch.with_rest else self.consent | consent
        for project, text in consent.items():
            self._notices.post_once(text, _topic_of(project))
        self._on_arrival([step for step in done.plan.steps if isinstance(step, SessionStep) and step.goes_through])


def _topic_of(project: str) -> str:
    return f"consent-{name_for(project)}"


def _folders_in(parents: Sequence[str]) -> object:
    """Returns something that changes when a repository is cloned into one of these folders."""
    return [sorted(glob.glob("*/", root_dir=parent)) for parent in parents]
