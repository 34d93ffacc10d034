"""A machine as a destination: of a push over SSH, a pull, an unpack or a move."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from ccsync.kinds import KINDS
from ccsync.kinds.base import Clues, MissingProject, Renaming, Step, Transfer
from ccsync.machine.consent import Consent
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.machine.writer import Writer, writing
from ccsync.model.heads import best_first
from ccsync.model.inventory import Inventory, Location
from ccsync.model.items import Session
from ccsync.model.presence import Presence
from ccsync.model.request import Request
from ccsync.model.results import Note, Outcome, Result
from ccsync.transfer.gate import Offer, items_of, let_in
from ccsync.transfer.match import Matcher, anchors_for_to, mapped_folders, parents_of_forks
from ccsync.transfer.plan import KindSteps, Plan, result_of, steps_of
from ccsync.transfer.project_map import ProjectMap
from ccsync.transfer.to_do import checklist, consent_notes, missing_project_notes


class MachinePlan(Plan, frozen=True):
    transfer: Transfer
    prepared: tuple[Outcome, ...] = ()  # what was made before planning
    notes: tuple[Note, ...] = ()  # on what is excluded

    def already_queued(self) -> set[str]:
        queued = [copy for step in self.steps for copy in step.queued]
        if not queued:
            return set()
        from ccsync.transfer.inbox import ids_in_inbox

        return ids_in_inbox(queued, self.transfer)


class MachineDestination:
    """Lets each kind merge its items into a config directory."""

    def __init__(
        self,
        inventory: MachineInventory,
        writer: Writer | None,
        project_map: ProjectMap,
        presence: Presence | None = None,
    ) -> None:
        """A dry run has no `writer`. `presence` is what is open where the command was given."""
        self.label = inventory.label
        self.inventory = inventory
        self.project_map = project_map
        self._writer = writer
        self._presence = presence

    def rescan(self) -> None:
        """Goes on with a new inventory, after checkouts have been made or mended."""
        self.inventory = (self._writer or self.inventory).rescan(with_projects=True)

    def plan(self, source: Inventory, offers: Sequence[Offer], request: Request) -> MachinePlan:
        consent = Consent(self.inventory.sync_state, to_all=request.yes)
        transfer, matcher = self._transfer(source, offers, request, consent)
        allowed, notes = let_in(offers, self.inventory, request, partial(matcher.match_all, ask=False))
        if notes or len(items_of(allowed)) != len(items_of(offers)):
            transfer, _ = self._transfer(source, allowed, request, consent)
            offers = allowed
        prepared, offered = [], items_of(offers)
        for kind, _items in offers:
            prepared += kind.before_planning(offered, transfer)
        if prepared:
            self.rescan()
            transfer, _ = self._transfer(source, offers, request, consent)
        parts = _plan_each(offers, transfer)
        if transfer.ask_consent([run for step in steps_of(parts) for run in step.runs]):
            parts = _plan_each(offers, transfer)
        return MachinePlan(source, request, parts, transfer.after(steps_of(parts)), tuple(prepared), tuple(notes))

    def _transfer(
        self, source: Inventory, offers: Sequence[Offer], request: Request, consent: Consent
    ) -> tuple[Transfer, Matcher]:
        inventory, clues = self.inventory, Clues()
        for kind, items in offers:
            kind.add_clues(items, clues, inventory, request)
        incoming = _best_locations(clues.incoming)
        pushes_own_project = source.is_here and not (request.scope.names or request.scope.everything)
        standing_in = request.scope.here.main if pushes_own_project else ""
        anchors = anchors_for_to(inventory, request, [place for _, place in incoming], standing_in)
        incoming = [*parents_of_forks(clues.incoming, clues.existing), *incoming]
        existing = _best_locations(clues.existing)
        matcher = Matcher(inventory, request, self.project_map, incoming, existing, anchors, clues)
        maps = cache(partial(mapped_folders, inventory, request))
        transfer = Transfer(
            source, inventory, request, consent, matcher.match_all, clues.existing, clues.incoming, maps
        )
        return transfer, matcher

    def plan_move(self, renaming: Renaming, request: Request) -> MachinePlan:
        """Decides what follows a project that was renamed. The machine is its own source."""
        inventory = self.inventory
        matcher = Matcher(inventory, request, self.project_map, [], [])
        consent = Consent(inventory.sync_state, to_all=True)  # all that moves is this machine's own
        transfer = Transfer(inventory, inventory, request, consent, matcher.match_all)
        parts = tuple(KindSteps(kind, tuple(kind.plan_move(renaming, transfer))) for kind in KINDS)
        return MachinePlan(inventory, request, parts, transfer)

    def apply(self, plan: MachinePlan) -> MachinePlan:
        writer = self._writer
        assert writer, "a dry run is not applied"
        self.inventory.files.expect(sum(each.bytes for step in plan.steps for each in step.outcomes))
        parts: list[KindSteps] = []
        for kind, steps in plan.parts:
            applied = kind.apply(steps, plan.transfer, writer, steps_of(parts))
            parts.append(KindSteps(kind, tuple(_with_queued_sent(applied, plan.transfer))))
        for kind, steps in parts:
            kind.finish(steps, plan.transfer, writer, steps_of(parts))
        plan.transfer.consent.save(writer)
        self._leave_presence(plan)
        self._remember_matches(plan)
        writer.finish()
        transfer = plan.transfer
        if transfer.wants_checklist:  # that goes by the machine as it is now
            transfer = replace(transfer, dest=writer.rescan())
        return replace(plan, parts=tuple(parts), transfer=transfer)

    def report(self, plan: MachinePlan) -> Result:
        transfer, parts = plan.transfer, plan.parts
        if plan.request.dry_run:
            parts = tuple(KindSteps(kind, _as_if_cloned(steps, plan.prepared)) for kind, steps in parts)
        notes, to_do, resume = list(plan.notes), list[str](), ""
        for index, part in enumerate(parts):
            report = part.kind.report(part.steps, transfer, steps_of(parts[:index]))
            notes += report.notes
            to_do += report.to_do
            resume = resume or report.resume
        steps = steps_of(parts)
        # The last words are about what the user has to do.
        last = [*missing_project_notes(steps, transfer), *consent_notes(steps, transfer)]
        if transfer.wants_checklist:
            last += checklist(steps, transfer.dest, to_do)
        result = result_of(
            plan, self.label, _without_repeated_mismatches(steps), notes, self.inventory.problems, resume
        )
        return replace(result, items=[*plan.prepared, *result.items], notes=[*result.notes, *last])

    def _leave_presence(self, plan: MachinePlan) -> None:
        if self._presence is None:
            return
        listing = self.inventory.listing
        known = {*listing.transcripts, *(step.item.id for step in plan.steps)}
        try:
            presence = self._presence.among(known).after(None, has_pushed=True)
            self.inventory.sync_state.note_presence(
                presence, listing.areas["ccsync"], is_kept=plan.request.in_background
            )
        except OSError as error:
            self.inventory.report(error)

    def _remember_matches(self, plan: MachinePlan) -> None:
        """Notes where each project went, in both directions, so that --to is needed only once."""
        for step in plan.steps:
            match, place = step.match, step.item.place
            if step.item.is_primary and match and match.root and not match.missing:
                there = match.place
                if there.root not in (there.main, there.client_root):
                    self.inventory.repositories.note_worktree(there.root, there.main)
                if place.origin and there.origin and place.repository != there.repository:
                    continue  # that is for an alias to say, which `undo` takes back
                self.project_map.note(place, self.inventory.url, match.root, there.repository)
                if not plan.source.is_stored and there.root == match.root:
                    self.project_map.note(there, plan.source.url, place.root, place.repository)
        self.project_map.save()


@contextlib.contextmanager
def machine_destination(
    machine: Machine,
    state: Path,
    request: Request,
    journal: Journal,
    project_map: ProjectMap,
    presence: Presence | None = None,
) -> Iterator[MachineDestination]:
    """Gives a machine as a destination, under its lease unless it is a dry run. `state` is this process's folder."""
    if request.dry_run:
        yield MachineDestination(MachineInventory(machine), None, project_map)
        return
    with writing(machine, state, journal) as writer:
        writer.inventory.sync_state.records.raw("")  # reads them now, while the source is still being read
        yield MachineDestination(writer.inventory, writer, project_map, presence)


def _plan_each(offers: Sequence[Offer], transfer: Transfer) -> tuple[KindSteps, ...]:
    parts: list[KindSteps] = []
    for kind, items in offers:
        steps = kind.plan(items, transfer, steps_of(parts))
        parts.append(KindSteps(kind, tuple(steps)))
        transfer = transfer.after(steps)
    return tuple(parts)


def _with_queued_sent(steps: Sequence[Step], transfer: Transfer) -> Sequence[Step]:
    """Puts what is queued into the machine's inbox. Returns the steps as they turned out."""
    queued = [copy for step in steps for copy in step.queued]
    if not queued:
        return steps
    from ccsync.transfer.inbox import put_into_inbox

    errors = put_into_inbox(queued, transfer)
    return [step.failed(errors[step.item.id]) if step.item.id in errors else step for step in steps]


def _as_if_cloned(steps: Sequence[Step], prepared: Sequence[Outcome]) -> tuple[Step, ...]:
    """Returns a dry run's steps without the complaint that a project is missing, where it would have been cloned."""
    paths = {each.project for each in prepared if each.action == "cloned"}
    changed = []
    for step in steps:
        if step.match and step.match.root in paths:
            found_it_empty = not step.match.missing and step.is_unfinished and not step.item.is_primary
            step = replace(step, match=replace(step.match, missing=False))
            if found_it_empty or isinstance(step.obstacle, MissingProject):
                outcomes = tuple(replace(each, action="created", reason="", hint="") for each in step.outcomes)
                step = replace(step, outcomes=outcomes, obstacle=None)
        changed.append(step)
    return tuple(changed)


def _best_locations(sessions: Sequence[Session]) -> list[Location]:
    return [Location(session_id, copies[0].place) for session_id, copies in best_first(sessions).items()]


def _without_repeated_mismatches(steps: Sequence[Step]) -> list[Step]:
    """Drops a project's other items where its sessions already say that it has no place here."""
    said = {each.reason for step in steps if step.item.is_primary for each in step.outcomes}
    kept = []
    for step in steps:
        if not step.item.is_primary and step.match is None and step.is_unfinished:
            if step.outcomes[0].reason in said:
                continue
            said.add(step.outcomes[0].reason)
        kept.append(step)
    return kept
