"""A transfer whose destination is a machine: push over SSH, pull, unpack."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ccsync.claude.history import missing_lines
from ccsync.claude.relocation import Relocation
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.files.streams import holding, meanwhile
from ccsync.machine.commit import Edit, Transaction
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.machine.notes import ARRIVALS, MOST_ARRIVAL_BYTES, ArrivalNote, arrival_lines
from ccsync.model.copies import is_fork_id
from ccsync.model.endpoint import Endpoint, Location, Want
from ccsync.model.items import Code, Documents, GitState, Session
from ccsync.model.names import HISTORY
from ccsync.model.place import Place, join
from ccsync.model.shelf import Action
from ccsync.model.times import DAY
from ccsync.sync import advice
from ccsync.sync.answers import Answers
from ccsync.sync.apply import Applier
from ccsync.sync.code import left_behind_notes, receive_code
from ccsync.sync.documents import DocumentReceiver, shared_memory_notes
from ccsync.sync.matching import Match, Matcher, root_at
from ccsync.sync.plan import Planned, best_first, plan
from ccsync.sync.report import outcome_of, resume_of
from ccsync.sync.request import Request
from ccsync.sync.results import UNFINISHED, Note, Outcome, Result, of_problems, outcome, setback
from ccsync.sync.selection import project_filter, select

_CLONE = "Clone it, then run the command again."


def to_machine(source: Endpoint, machine: Machine, request: Request, state: Path) -> Result:
    return _Transfer(source, machine, request, state).run()


class _Transfer:
    def __init__(self, source: Endpoint, machine: Machine, request: Request, state: Path) -> None:
        self._source, self._machine, self._request = source, machine, request
        self._answers = Answers(state / "answers")
        self._matcher = Matcher(machine, request, self._answers)
        self._journal = Journal(state / "undo", machine.label, machine.url)
        self._is_push = isinstance(source, Machine) and not source.url
        self._outcomes: list[Outcome] = []
        self._notes: list[Note] = []
        self._missing: dict[str, str] = {}

    def run(self) -> Result:
        request, machine = self._request, self._machine
        with meanwhile(machine.look_ahead) if self._is_push else contextlib.nullcontext():
            sessions = select(self._source, request.scope, None if self._is_push else self._matcher.current_project)
        plans = self._plan(sessions)
        applier = Applier(self._source, machine, self._journal, request.progress)
        if not request.dry_run:
            applier.apply(plans, named=bool(request.scope.names))
        self._outcomes += map(outcome_of, plans)
        landed = [planned for planned in plans if not (planned.error or planned.running or planned.too_old)]
        with_code = self._bring_code(sessions) if request.with_code else set()
        self._bring_documents(sessions)
        arrived = [p for p in landed if any(not s.own and s.action is not Action.UPDATE for s in p.steps)]
        states = self._source.git_states([planned.session for planned in arrived])
        if not request.dry_run:
            self._finish(applier, landed, list(zip(arrived, states, strict=True)), with_code)
        shown = [(planned.session, planned.place, git) for planned, git in zip(arrived, states, strict=True)]
        self._notes += advice.checkout_notes(machine, shown, with_code)
        self._notes += advice.missing_project_notes(machine, self._missing)
        ids = {session.id for session in sessions}
        problems = [p for p in self._source.problems if not request.scope.names or p.id in ids] + machine.problems
        items = self._outcomes + of_problems(problems)
        return Result(self._source.label, machine.label, request.dry_run, items, self._notes, resume_of(landed))

    def _plan(self, sessions: list[Session]) -> list[Planned]:
        machine, scope = self._machine, self._request.scope
        best = [copies[0] for copies in best_first(sessions).values()]
        ids = {session.id for session in best}
        held = machine.sessions(ids | set(filter(is_fork_id, machine.inventory.listing.transcripts)))
        own = {session_id: copies[0] for session_id, copies in best_first(held).items()}
        locations = [Location(session.id, session.place) for session in best]
        self._matcher.knows(locations, [Location(session.id, session.place) for session in own.values()])
        by_project = self._is_push and not scope.names and not scope.everything
        self._matcher.aim([session.place for session in best], scope.here.main if by_project else "")
        unreadable = {problem.id for problem in machine.problems}
        places = {}
        for session, match in zip(best, self._matcher.match_all(locations), strict=True):
            if isinstance(match, ItemError):
                self._outcomes.append(setback(session, match))
            elif session.id not in unreadable:
                places[session.id] = self._place(session, match, own.get(session.id))
        for session in best:
            if session.id in places and session.id in own and _has_left(session, own[session.id]):
                # Its files follow, as the client moved them. Its earlier lines still belong to the old project.
                held = [
                    replace(c, place=replace(places[c.id], folder=c.place.folder)) if c.id == session.id else c
                    for c in held
                ]
        oldest = 0 if self._request.revive else time.time() - machine.cleanup_days * DAY
        return plan(sessions, places, held, lambda session_id: 0 if session_id in self._request.wanted else oldest)

    def _place(self, session: Session, match: Match, held: Session | None) -> Place:
        source = session.place
        if match.missing:
            self._missing[match.root] = source.origin
        if match.root and not match.missing:
            self._answers.note(source, self._machine, match.root)
            if isinstance(self._source, Machine) and match.place.root == match.root:
                self._answers.note(match.place, self._source, source.root)
        if (
            held is None
            or match.ordered
            or _has_left(session, held)
            or (match.place.project and not held.place.project)
        ):
            return match.place
        # It went on in another folder of the same repository, such as a worktree, and the client moved its files.
        if source.origin and source.repository == held.place.repository and source.inside != held.place.inside:
            if session.outline.turns > held.outline.turns:
                return self._machine.place_of(join(held.place.style, root_at(source, held.place), *source.inside))
        return held.place

    def _matches(self, items: Sequence[Documents | Code]) -> list[tuple[Documents | Code, Match]]:
        found = []
        for item, match in zip(
            items, self._matcher.match_all([Location("", each.place) for each in items]), strict=True
        ):
            if isinstance(match, Match):
                found.append((item, match))
            elif not any(done.action in UNFINISHED and done.reason == match.message for done in self._outcomes):
                self._outcomes.append(setback(item, match))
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
            assert isinstance(documents, Documents)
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

    def _finish(
        self,
        applier: Applier,
        landed: list[Planned],
        arrived: list[tuple[Planned, GitState | None]],
        with_code: set[str],
    ) -> None:
        machine = self._machine
        transactions = []
        if lines := self._new_prompts(applier, landed):
            transactions.append(Transaction(("",), "prompt history", [machine.history.appending(lines)]))
        notes = [
            ArrivalNote(step.target_id, step.source.id, step.source.place, git, planned.place.checkout in with_code)
            for planned, git in arrived
            for step in planned.steps
            if not step.own
        ]
        if notes:
            known = machine.inventory.listing.areas["ccsync"].get(ARRIVALS)
            keep = None if known and known.size > MOST_ARRIVAL_BYTES else 0
            edit = Edit(machine.notes.path(ARRIVALS), holding(arrival_lines(notes)), keep=keep, otherwise="go on")
            transactions.append(Transaction(("",), "notes", [edit]))
        machine.commit(transactions, self._journal)
        for transaction in transactions:
            if transaction.error:
                self._outcomes.append(Outcome("file", "", transaction.title, "skipped", reason=str(transaction.error)))
        machine.notes.save()
        machine.files.remove(sorted(machine.inventory.litter()))
        self._answers.save()

    def _new_prompts(self, applier: Applier, landed: list[Planned]) -> bytes:
        history = self._machine.history
        found = [(step.source, step.target_id, step.place, lines) for step, lines in applier.prompts]
        # These did not change, but their prompts never came: an earlier run stopped short, or had none to give.
        lacking = [p for p in landed if not p.steps and HISTORY in p.session.files and p.involved == [p.session.id]]
        lacking = [planned for planned in lacking if planned.session.id not in history.lines]
        with self._source.fetch([Want(planned.session, HISTORY) for planned in lacking]) as contents:
            for planned, content in zip(lacking, contents, strict=True):
                try:
                    found.append((planned.session, planned.session.id, planned.place, b"".join(content())))
                except ITEM_ERRORS:
                    continue
        added: dict[str, bytes] = {}
        for source, target_id, place, lines in found:
            present = history.lines.get(target_id, b"") + added.get(target_id, b"")
            relocation = Relocation(source.place, source.id, place, target_id)
            added[target_id] = added.get(target_id, b"") + missing_lines(lines, present, target_id, relocation)
        return b"".join(added.values())


def _has_left(session: Session, held: Session) -> bool:
    """Whether the session has gone on in another project than the one that the held copy is in."""
    return session.place.relocations > held.place.relocations and session.outline.ids.startswith(held.outline.ids)
