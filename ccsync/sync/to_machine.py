"""A transfer whose destination is a machine: push over SSH, pull, unpack."""

import contextlib
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ccsync.errors import ItemError
from ccsync.files.streams import in_background
from ccsync.machine.edits import Changed
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.compare import is_fork_id
from ccsync.model.endpoint import Endpoint, Location
from ccsync.model.items import Code, FileSet, GitState, Session
from ccsync.model.place import Place, join
from ccsync.model.times import DAY
from ccsync.sync import advice
from ccsync.sync.answers import Answers
from ccsync.sync.apply import Applier
from ccsync.sync.arrivals import Announcer, brings_turns
from ccsync.sync.code import left_behind_notes, receive_code
from ccsync.sync.documents import DocumentReceiver, shared_memory_notes
from ccsync.sync.matching import Match, Matcher, root_at
from ccsync.sync.plan import Planned, best_first, plan
from ccsync.sync.report import outcome_of, resume_of
from ccsync.sync.request import Request
from ccsync.sync.results import UNFINISHED, Note, Outcome, Result, failure_outcome, of_problems, outcome
from ccsync.sync.selection import problems_about, project_filter, select

_CLONE = "Clone it, then run the command again."
_MAX_PLANS = 3  # for a session that keeps changing while it is written


def to_machine(source: Endpoint, machine: Machine, request: Request, state: Path, journal: Journal) -> Result:
    journal.begin(machine.label, machine.url)
    return _Transfer(source, machine, request, state, journal).run()


class _Transfer:
    def __init__(self, source: Endpoint, machine: Machine, request: Request, state: Path, journal: Journal) -> None:
        self._source, self._machine, self._request = source, machine, request
        self._state, self._journal = state, journal
        self._answers = Answers(state / "answers")
        self._matcher = Matcher(machine, request, self._answers)
        self._is_push = isinstance(source, Machine) and not source.url
        self._outcomes: list[Outcome] = []
        self._notes: list[Note] = []
        self._missing: dict[str, str] = {}
        self._git_states: dict[str, GitState | None] = {}

    def run(self) -> Result:
        scope, sessions = self._request.scope, list[Session]()
        with contextlib.ExitStack() as stack:
            if self._is_push:  # this machine is read while the other one is being asked
                with in_background(lambda: sessions.extend(select(self._source, scope))):
                    self._take_lease(stack)
                    self._machine.prefetch()
            else:
                self._take_lease(stack)
                sessions = select(self._source, scope, self._matcher.current_project)
            return self._transfer(sessions)

    def _take_lease(self, stack: contextlib.ExitStack) -> None:
        if not self._request.dry_run:
            stack.enter_context(self._machine.leased(self._state))

    def _transfer(self, sessions: list[Session]) -> Result:
        request, machine = self._request, self._machine
        plans = self._plan(sessions)
        # The code goes first, so that the note for the model can say whether it came.
        with_code = self._bring_code(sessions) if request.with_code else set()
        announcer = Announcer(machine, self._journal, with_code)
        self._look_up_git_states(plans)
        if not request.dry_run:
            plans = self._apply(plans, sessions, announcer)
        self._outcomes[:0] = [outcome_of(planned, machine) for planned in plans]
        landed = [planned for planned in plans if not (planned.error or planned.running or planned.too_old)]
        self._bring_documents(sessions)
        if not request.dry_run:
            announcer.fill_in_prompts(self._source, landed)
            machine.finish_writing()
            self._answers.save()
        arrived = [planned for planned in landed if any(map(brings_turns, planned.steps))]
        shown = [(planned.session, planned.place, self._git_states[planned.session.id]) for planned in arrived]
        self._notes += advice.checkout_notes(machine, shown, with_code)
        self._notes += advice.missing_project_notes(machine, self._missing)
        problems = problems_about(request.scope, sessions, self._source.problems) + machine.problems
        items = self._outcomes + of_problems(problems)
        return Result(self._source.label, machine.label, request.dry_run, items, self._notes, resume_of(landed))

    def _apply(self, plans: list[Planned], sessions: list[Session], announcer: Announcer) -> list[Planned]:
        """Applies the plans. A session that got a turn in the meantime is planned again, now as the fork that it is."""
        announce = partial(announcer.announce, self._git_states)
        applier = Applier(self._source, self._machine, self._journal, self._request.progress, announce)
        settled: list[Planned] = []
        for attempts_left in reversed(range(_MAX_PLANS)):
            applier.apply(plans, named=bool(self._request.scope.names))
            changed = {each for planned in plans if isinstance(planned.error, Changed) for each in planned.involved}
            again = {
                planned.session.id for planned in plans if planned.error and changed.intersection(planned.involved)
            }
            if not again or not attempts_left:
                break
            settled += [planned for planned in plans if planned.session.id not in again]
            self._machine.inventory.refresh()
            plans = self._plan([session for session in sessions if session.id in again])
            self._look_up_git_states(plans)
        return settled + plans

    def _look_up_git_states(self, plans: list[Planned]) -> None:
        arriving = [planned.session for planned in plans if any(map(brings_turns, planned.steps))]
        self._git_states.update(zip([each.id for each in arriving], self._source.git_states(arriving), strict=True))

    def _plan(self, sessions: list[Session]) -> list[Planned]:
        machine, scope = self._machine, self._request.scope
        best = [copies[0] for copies in best_first(sessions).values()]
        ids = {session.id for session in best}
        dest = machine.sessions(ids | set(filter(is_fork_id, machine.inventory.listing.transcripts)))
        own = {session_id: copies[0] for session_id, copies in best_first(dest).items()}
        locations = [Location(session.id, session.place) for session in best]
        self._matcher.knows(locations, [Location(session.id, session.place) for session in own.values()])
        by_project = self._is_push and not scope.names and not scope.everything
        self._matcher.aim([session.place for session in best], scope.here.main if by_project else "")
        unreadable = {problem.id for problem in machine.problems}
        places = {}
        for session, match in zip(best, self._matcher.match_all(locations), strict=True):
            if isinstance(match, ItemError):
                self._outcomes.append(failure_outcome(session, match))
            elif session.id not in unreadable:
                places[session.id] = self._place(session, match, own.get(session.id))
        for session in best:
            if session.id in places and session.id in own and _has_left(session, own[session.id]):
                # Its files follow, as the client moved them. Its earlier lines still belong to the old project.
                dest = [
                    replace(c, place=replace(places[c.id], folder=c.place.folder)) if c.id == session.id else c
                    for c in dest
                ]
        oldest = 0 if self._request.revive else time.time() - machine.cleanup_days * DAY
        return plan(sessions, places, dest, lambda session_id: 0 if session_id in self._request.wanted else oldest)

    def _place(self, session: Session, match: Match, dest: Session | None) -> Place:
        source = session.place
        if match.missing:
            self._missing[match.root] = source.origin
        if match.root and not match.missing:
            self._answers.note(source, self._machine, match.root, match.place.repository)
            if isinstance(self._source, Machine) and match.place.root == match.root:
                self._answers.note(match.place, self._source, source.root, source.repository)
        if (
            dest is None
            or match.ordered
            or _has_left(session, dest)
            or (match.place.project and not dest.place.project)
        ):
            return match.place
        # It went on in another folder of the same repository, such as a worktree, and the client moved its files.
        if source.origin and source.repository == dest.place.repository and source.inside != dest.place.inside:
            if session.outline.turns > dest.outline.turns:
                return self._machine.place_of(join(dest.place.style, root_at(source, dest.place), *source.inside))
        return dest.place

    def _matches(self, items: Sequence[FileSet | Code]) -> list[tuple[FileSet | Code, Match]]:
        found = []
        for item, match in zip(
            items, self._matcher.match_all([Location("", each.place) for each in items]), strict=True
        ):
            if isinstance(match, Match):
                found.append((item, match))
            elif not any(done.action in UNFINISHED and done.reason == match.message for done in self._outcomes):
                self._outcomes.append(failure_outcome(item, match))
        return found

    def _bring_code(self, sessions: list[Session]) -> set[str]:
        """Returns the checkouts that now hold what the source's hold."""
        arrived, changed, checkouts = [], [], set()
        journal = None if self._request.dry_run else self._journal
        codes = self._source.code([session.place for session in sessions], expected=self._request.code)
        last_used = {session.place.checkout: session.active for session in sorted(sessions, key=lambda s: s.active)}
        matches = sorted(self._matches(codes), key=lambda pair: last_used.get(pair[0].place.checkout, 0))
        # A worktree outside its repository counts as the main checkout, which can take the code of only one.
        newest = {(code.place.home, match.place.checkout): code for code, match in matches}
        for code, match in matches:
            assert isinstance(code, Code)
            if (rival := newest[code.place.home, match.place.checkout]).id != code.id:
                reason = f"{rival.title} goes there"
                self._outcomes.append(outcome(code, "left-out", match.place.checkout, reason=reason))
                continue
            if match.missing:
                self._outcomes.append(
                    outcome(code, "skipped", match.root, reason="clone, then pull again", hint=_CLONE)
                )
                continue
            done = receive_code(self._source, code, self._machine, match.place, journal)
            self._outcomes.append(done)
            if done.action in ("created", "updated", "unchanged"):
                arrived.append(code)
                changed += [code] * (done.action != "unchanged")
                checkouts.add(match.place.checkout)
        self._notes += left_behind_notes(changed)
        if journal:
            self._source.remember(arrived)
        return checkouts

    def _bring_documents(self, sessions: list[Session]) -> None:
        request, machine = self._request, self._machine

        def is_here(place: Place) -> bool:
            if self._is_push:
                return place.within(request.scope.here.main)
            return self._matcher.are_here([Location("", place)])[0]

        found = self._source.documents(request.topics, project_filter(request.scope, sessions, is_here))
        incoming = [(documents, machine.base) for documents in found if documents.topic == "setup"]
        for documents, match in self._matches([documents for documents in found if documents.topic != "setup"]):
            assert isinstance(documents, FileSet)
            if match.missing:
                self._missing[match.root] = documents.place.origin
            if match.missing and documents.topic == "project-setup" and documents.place.origin:
                # Writing it now would make `git clone` refuse the folder.
                self._outcomes.append(
                    outcome(documents, "left-out", match.root, reason="clone, then pull again", hint=_CLONE)
                )
            else:
                incoming.append((documents, replace(match.place, main=match.root) if match.missing else match.place))
        receiver = DocumentReceiver(self._source, machine, self._journal, request)
        receiver.receive(incoming)
        self._outcomes += receiver.outcomes
        changed = {done.project for done in receiver.outcomes if done.kind == "memory" and done.action != "unchanged"}
        self._notes += receiver.notes + shared_memory_notes(machine, [p for _, p in incoming if p.main in changed])
        self._notes += [advice.SETUP_LEFT_BEHIND] * request.setup
        if not request.dry_run:
            self._source.remember(receiver.arrived)


def _has_left(session: Session, dest: Session) -> bool:
    """Whether the session has gone on in another project than the one that the held copy is in."""
    return session.place.relocations > dest.place.relocations and session.outline.ids.startswith(dest.outline.ids)
