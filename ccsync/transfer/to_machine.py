"""A machine as a destination: of a push over SSH, a pull, an unpack or a move."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from ccsync.kinds import KINDS
from ccsync.kinds.base import CLONE_REASON, Renaming, Step, Transfer
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.session_branch import branch_of
from ccsync.kinds.older_prompts import OlderPrompts
from ccsync.kinds.sessions.hints import folder_to_resume_in
from ccsync.kinds.sessions.plan import SessionPlan
from ccsync.kinds.sessions.steps import SessionStep, with_forks
from ccsync.machine.consent import Consent
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.compare import has_new_turns
from ccsync.model.endpoint import Location, Source, is_this_machine
from ccsync.model.heads import best_first
from ccsync.model.items import Item, Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.presence import Presence
from ccsync.model.request import Request
from ccsync.model.results import Note, Outcome, Result
from ccsync.model.text import resume_line, shell_line
from ccsync.model.times import DAY
from ccsync.transfer.checklist import checklist
from ccsync.transfer.cloning import clone_missing
from ccsync.transfer.consent import ask_consent, consent_notes
from ccsync.transfer.gate import Offer, let_in
from ccsync.transfer.match import Matcher, anchors_for_to, mapped_folders, parents_of_forks
from ccsync.transfer.match_worktrees import Branches
from ccsync.transfer.plan import KindSteps, Plan, result_of, steps_of
from ccsync.transfer.project_map import ProjectMap


@dataclass(frozen=True)
class MachinePlan(Plan):
    transfer: Transfer
    clones: tuple[Outcome, ...] = ()
    notes: tuple[Note, ...] = ()  # on what is excluded

    def already_queued(self) -> set[str]:
        steps = [step for step in self.steps if isinstance(step, SessionStep) and step.is_queued]
        if not steps:
            return set()
        from ccsync.transfer.inbox import ids_in_inbox

        return ids_in_inbox([copy for step in steps for copy in step.copies], self.transfer)


class MachineDestination:
    """Lets each kind merge its items into a config directory, under one lease and one journal."""

    def __init__(
        self,
        machine: Machine,
        state: Path,
        journal: Journal,
        presence: Presence | None = None,
        project_map: ProjectMap | None = None,
    ) -> None:
        """`state` is this process's own folder. `presence` is what is open where the command was given."""
        self._machine, self._state, self._journal, self._presence = machine, state, journal, presence
        self._project_map = project_map or ProjectMap(state)
        self.label, self.is_private = machine.label, True

    @contextlib.contextmanager
    def opened(self, request: Request) -> Iterator[None]:
        with contextlib.nullcontext() if request.dry_run else self._machine.leased(self._state):
            self._machine.prefetch()
            yield

    def plan(self, source: Source, offers: Sequence[Offer], request: Request) -> MachinePlan:
        consent, clones = Consent(self._machine, to_all=request.yes), []
        transfer, matcher = self._transfer(source, offers, request, consent)
        allowed, notes = let_in(offers, self._machine, request, partial(matcher.match_all, ask=False))
        if notes or any(len(one.items) != len(other.items) for one, other in zip(allowed, offers, strict=True)):
            offers, (transfer, _) = allowed, self._transfer(source, allowed, request, consent)
        if request.clone:  # what happens to a project's code and local files can be told only in its checkout
            items = [item for offer in offers for item in offer.items if not isinstance(item, OlderPrompts)]
            clones = clone_missing(items, transfer)
        if clones:
            transfer, _ = self._transfer(source, offers, request, consent)
        parts = _plan_each(offers, transfer)
        if ask_consent([run for step in steps_of(parts) for run in step.runs], transfer):
            parts = _plan_each(offers, transfer)
        return MachinePlan(source, request, parts, transfer, tuple(clones), tuple(notes))

    def _transfer(
        self, source: Source, offers: Sequence[Offer], request: Request, consent: Consent
    ) -> tuple[Transfer, Matcher]:
        machine = self._machine
        sessions = [item for offer in offers for item in offer.items if isinstance(item, Session)]
        existing = with_forks(machine, {session.id for session in sessions})
        incoming = _best_locations(sessions)
        pushes_own_project = is_this_machine(source) and not (request.scope.names or request.scope.everything)
        standing_in = request.scope.here.main if pushes_own_project else ""
        anchors = anchors_for_to(machine, request, [place for _, place in incoming], standing_in)
        branches = _branches([item for offer in offers for item in offer.items], existing, request)
        incoming = [*parents_of_forks(sessions, existing), *incoming]
        matcher = Matcher(machine, request, self._project_map, incoming, _best_locations(existing), anchors, branches)
        maps = cache(partial(mapped_folders, machine, request))
        return Transfer(
            source, machine, request, self._journal, consent, matcher.match_all, existing, sessions, maps
        ), matcher

    def plan_move(self, renaming: Renaming, request: Request) -> MachinePlan:
        """Decides what follows a project that was renamed. The machine is its own source."""
        machine = self._machine
        matcher = Matcher(machine, request, self._project_map, [], [])
        consent = Consent(machine, to_all=True)  # all that moves is this machine's own
        transfer = Transfer(machine, machine, request, self._journal, consent, matcher.match_all)
        parts = tuple(KindSteps(kind, tuple(kind.plan_move(renaming, transfer))) for kind in KINDS)
        return MachinePlan(machine, request, parts, transfer)

    def apply(self, plan: MachinePlan) -> MachinePlan:
        self._journal.begin(self._machine.label, self._machine.url or "")
        self._machine.files.expect(sum(each.bytes for step in plan.steps for each in step.outcomes))
        parts: list[KindSteps] = []
        for kind, steps in plan.parts:
            applied = kind.apply(steps, plan.transfer, steps_of(parts))
            parts.append(KindSteps(kind, tuple(_with_queued_sent(applied, plan.transfer))))
        plan.transfer.consent.save(self._journal)
        self._leave_presence(plan)
        self._remember_matches(plan)
        self._machine.finish_writing()
        return dataclasses.replace(plan, parts=tuple(parts))

    def report(self, plan: MachinePlan) -> Result:
        notes = list(plan.notes)
        for index, part in enumerate(plan.parts):
            notes += part.kind.notes_on_arrival(part.steps, plan.transfer, steps_of(plan.parts[:index]))
        steps = _as_if_cloned(plan.steps, plan.clones) if plan.request.dry_run else plan.steps
        # The last words are about what the user has to do.
        last = [*self._missing_project_notes(steps, plan.request), *consent_notes(steps, plan.transfer)]
        if plan.request.setup and not plan.request.dry_run:
            last += checklist(steps, plan.transfer)
        shown = _without_repeated_mismatches(steps)
        result = result_of(plan, self.label, shown, notes, self._machine.problems, _resume_line(steps, self._machine))
        return replace(result, items=[*plan.clones, *result.items], notes=[*result.notes, *last])

    def _leave_presence(self, plan: MachinePlan) -> None:
        if self._presence is None:
            return
        listing = self._machine.listing
        known = {*listing.transcripts, *(step.item.id for step in plan.steps)}
        try:
            self._machine.sync_state.note_presence(self._presence.among(known), listing.areas["ccsync"])
        except OSError as error:
            self._machine.report(error)

    def _remember_matches(self, plan: MachinePlan) -> None:
        """Notes where each project went, in both directions, so that --to is needed only once."""
        for step in plan.steps:
            match, place = step.match, step.item.place
            if isinstance(step, SessionStep) and match and match.root and not match.missing:
                there = match.place
                if there.root not in (there.main, there.client_root):
                    self._machine.repositories.note_worktree(there.root, there.main)
                if place.origin and there.origin and place.repository != there.repository:
                    continue  # that is for an alias to say, which `undo` takes back
                self._project_map.note(place, self._machine.url or "", match.root, there.repository)
                if plan.source.url is not None and there.root == match.root:
                    self._project_map.note(there, plan.source.url, place.root, place.repository)
        self._project_map.save()

    def _missing_project_notes(self, steps: Sequence[Step], request: Request) -> list[Note]:
        origins = {step.match.root: step.item.place.origin for step in steps if step.match and step.match.missing}
        in_snapshots = {step.match.root for step in steps if step.match and _is_whole_repository(step.item)}
        clones, others = [], []
        for path, origin in sorted(origins.items()):
            if origin:
                arguments = ["--", origin] if origin.startswith("-") else [origin]
                clones.append(shell_line(self._machine.base.style, "git", "clone", *arguments, path))
            elif path not in in_snapshots:
                others.append(path)
        notes = []
        if clones:
            can_clone = not request.clone and request.rerun.can_clone
            text = f"These projects are not on {self.label} yet" + (". Add --clone, or run:" if can_clone else ":")
            notes.append(Note(text, tuple(clones)))
        if made := sorted(in_snapshots & origins.keys()):
            text = f"These repositories are not on {self.label} yet, and --clone makes them from their snapshots:"
            notes.append(Note(text, details=tuple(made)))
        if others:
            text = f"These folders are not on {self.label} yet, and have no origin to clone:"
            notes.append(Note(text, details=tuple(others)))
        return notes


def _plan_each(offers: Sequence[Offer], transfer: Transfer) -> tuple[KindSteps, ...]:
    parts: list[KindSteps] = []
    for kind, items in offers:
        parts.append(KindSteps(kind, tuple(kind.plan(items, transfer, steps_of(parts)))))
    return tuple(parts)


def _branches(items: Sequence[Item], existing: Sequence[Session], request: Request) -> Branches:
    codes = sorted(
        (item for item in items if isinstance(item, Code)), key=lambda code: (not code.parked, code.snapshot.time)
    )
    sessions = sorted((item for item in items if isinstance(item, Session)), key=lambda session: session.active)
    # A worktree that has been removed is made again only for a session that is asked for.
    is_asked_for = bool(request.scope.names or request.sessions.wanted)
    asked_for = [each for each in sessions if request.scope.names or each.id in request.sessions.wanted]
    gone_on = {
        copy.id
        for each in asked_for
        for copy in existing
        if copy.id == each.id and has_new_turns(copy.outline, each.outline)
    }
    return Branches(
        {code.place.root: code.work.key for code in codes if not code.parked or (is_asked_for and not code.deleted)},
        {session.place.root: branch_of(session) for session in sessions},
        {each.id for each in asked_for} - gone_on,
    )


def _is_whole_repository(item: Item) -> bool:
    return isinstance(item, Code) and item.is_whole_repository


def _with_queued_sent(steps: Sequence[Step], transfer: Transfer) -> Sequence[Step]:
    """Puts the sessions that are queued into the machine's inbox. Returns the steps as they turned out."""
    queued = [step for step in steps if isinstance(step, SessionStep) and step.is_queued]
    if not queued:
        return steps
    from ccsync.transfer.inbox import put_into_inbox

    errors = put_into_inbox([copy for step in queued for copy in step.copies], transfer)
    return [step.failed(errors[step.item.id]) if step.item.id in errors else step for step in steps]


def _as_if_cloned(steps: Sequence[Step], clones: Sequence[Outcome]) -> list[Step]:
    """Returns a dry run's steps without the complaint that a project is missing, where it would have been cloned."""
    paths = {each.project for each in clones if each.action == "cloned"}
    changed = []
    for step in steps:
        if step.match and step.match.missing and step.match.root in paths:
            outcomes = tuple(
                replace(each, action="created", reason="", hint="") if each.reason == CLONE_REASON else each
                for each in step.outcomes
            )
            step = dataclasses.replace(step, outcomes=outcomes, match=dataclasses.replace(step.match, missing=False))
        changed.append(step)
    return changed


def _best_locations(sessions: Sequence[Session]) -> list[Location]:
    return [Location(session_id, copies[0].place) for session_id, copies in best_first(sessions).items()]


def _without_repeated_mismatches(steps: Sequence[Step]) -> list[Step]:
    """Drops a project's other items where its sessions already say that it has no place here."""
    said = {each.reason for step in steps if isinstance(step.item, Session) for each in step.outcomes}
    kept = []
    for step in steps:
        if not isinstance(step.item, Session) and step.match is None and step.is_unfinished:
            if step.outcomes[0].reason in said:
                continue
            said.add(step.outcomes[0].reason)
        kept.append(step)
    return kept


def _resume_line(steps: Sequence[Step], machine: Machine) -> str:
    """Returns the line for the person's latest conversation. One that changed is first, then one with a folder."""
    arrived = [step.plan for step in steps if isinstance(step, SessionStep) and step.plan and step.goes_through]
    resumable, now = [plan for plan in arrived if TRANSCRIPT in plan.session.files], time.time()
    homeless = {step.item.id for step in steps if step.match and step.match.missing}

    def rank(plan: SessionPlan) -> tuple[object, ...]:
        has_prompt, is_typed, *used = plan.session.rank_to_resume(now)
        is_plausible = plan.session.active <= now + DAY
        return has_prompt, is_typed, is_plausible, bool(plan.operations), plan.session.id not in homeless, used

    chosen = max(resumable, key=rank, default=None)
    if chosen is None:
        return ""
    return resume_line(replace(chosen.place, project=folder_to_resume_in(machine, chosen.place)), chosen.session.id)
