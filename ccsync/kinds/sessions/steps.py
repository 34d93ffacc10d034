"""Decides where each session goes on a machine, and puts its plan into the words of a result."""

import logging
import math
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ccsync.errors import Busy, CcsyncError, ItemError
from ccsync.kinds.base import Effect, Renaming, Step, Transfer
from ccsync.kinds.prompts import without_prompts
from ccsync.kinds.sessions.corrections import Copy, Correction, with_corrections
from ccsync.kinds.sessions.edits import changes_of
from ccsync.kinds.sessions.plan import SessionPlan, brings_new_turns, plan_earlier_state, plan_sessions
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.liveness import OpenElsewhere, running_error
from ccsync.model import results
from ccsync.model.compare import has_new_turns, is_fork_id, shared_turns
from ccsync.model.heads import best_first
from ccsync.model.inventory import Inventory, Location
from ccsync.model.items import GitState, Session
from ccsync.model.place import Place, join
from ccsync.model.reconcile import Action, Operation
from ccsync.model.request import Match
from ccsync.model.results import NOTHING_DONE, Branch, Note, Outcome, failure, outcome
from ccsync.model.text import resume_line
from ccsync.model.times import DAY

log = logging.getLogger(__name__)

_REPORTED_AS: dict[Action, results.Action] = {  # a plan is reported by the first of these that it has
    Action.CREATE: "created",
    Action.APPEND: "appended",
    Action.RETIRE: "moved",
    Action.UPDATE: "updated",
}


class SessionStep(Step, frozen=True, kw_only=True):
    item: Session
    plan: SessionPlan | None = None  # None if it cannot go at all
    copies: tuple[Session, ...] = ()  # all that the source has, for planning it again
    git: GitState | None = None  # of the source's checkout
    corrections: tuple[Correction, ...] = ()  # the plan is for the copies as these leave them

    @property
    def goes_through(self) -> bool:
        return self.plan is not None and not self.plan.is_held_back and not self.is_unfinished


def with_forks(inventory: MachineInventory, ids: set[str]) -> list[Session]:
    """Returns a machine's copies of these sessions, and all its forks: a copy that loses may land in any of them."""
    sessions = inventory.sessions(ids | set(filter(is_fork_id, inventory.listing.transcripts)))
    return inventory.session_records.with_editions(sessions)


def plan_arrivals(
    sessions: Sequence[Session], existing: Sequence[Session], transfer: Transfer, removed: Sequence[Copy] = ()
) -> list[SessionStep]:
    """Returns a step for each incoming id. `existing` is what `with_forks` gives for them."""
    inventory, request = transfer.dest, transfer.request
    if request.in_background:  # a window may stay open for weeks, so a fork cannot wait for the source's to close
        sessions = [replace(session, running=False) for session in sessions]
    offered, gone = best_first(sessions), {each.session.id for each in removed if each.inventory is inventory}
    corrected = with_corrections(sessions, existing if not request.sessions.earlier_name else (), transfer, removed)
    sessions = corrected.incoming
    incoming, own = best_first(sessions), best_first(existing if request.sessions.earlier_name else corrected.existing)
    best = [copies[0] for copies in incoming.values()]
    unreadable = {problem.id for problem in inventory.problems}
    steps, matches = [], {}
    for session, match in zip(best, transfer.match([Location(each.id, each.place) for each in best]), strict=True):
        if isinstance(match, ItemError):
            steps.append(SessionStep(item=session, outcomes=(failure(session, match),), effect="creates"))
        elif error := corrected.errors.get(session.id):
            steps.append(SessionStep(item=session, outcomes=(failure(session, error),), effect="changes"))
        elif session.id not in unreadable:
            dest = own[session.id][0] if session.id in own else None
            place = _place_for(session, match, dest, inventory)
            matches[session.id] = replace(match, place=place)
            if dest and _has_left(session, dest):
                # Its files follow, as the client moved them. Its earlier lines still belong to the old project.
                own[session.id] = [replace(c, place=replace(place, folder=c.place.folder)) for c in own[session.id]]
    places = {session_id: match.place for session_id, match in matches.items()}
    copies = [copy for found in own.values() for copy in found]
    places, copies = _with_plans_folders(inventory, sessions, places, copies)
    for session in best:
        if (
            request.sessions.earlier_name
            and session.id in places
            and _has_later_turns(own.get(session.id, ()), session)
        ):
            plan = plan_earlier_state(session, places.pop(session.id), copies, request.sessions.earlier_name)
            steps.append(replace(_step_for(plan, matches[session.id], inventory), git=session.git))
    plans = plan_sessions(sessions, places, copies, lambda each: 0 if each in gone else _oldest_wanted(transfer, each))

    arriving = [plan.session for plan in plans if plan.brings_turns and not plan.is_held_back]
    git_states = dict(zip([each.id for each in arriving], transfer.source.git_states(arriving), strict=True))
    for plan in plans:
        session_id = plan.session.id
        step = _step_for(plan, matches[session_id], inventory)
        step = replace(step, copies=tuple(offered[session_id]), git=git_states.get(session_id))
        if request.sessions.may_queue and _is_followed(plan, inventory):
            step = _for_open_window(step, plan, transfer.source)
        steps.append(_with_corrections(step, corrected.corrections.get(session_id, ()), inventory))
    return steps


def _oldest_wanted(transfer: Transfer, session_id: str) -> float:
    """Returns since when a session that the machine lacks must have been used, for it to be created."""
    inventory, request = transfer.dest, transfer.request
    if session_id in request.sessions.wanted or (request.sessions.revive and not request.in_background):
        return 0
    if _was_deleted_by_hand(inventory, session_id):
        return math.inf
    return 0 if request.sessions.revive else time.time() - inventory.settings.cleanup_days * DAY


def _was_deleted_by_hand(inventory: MachineInventory, session_id: str) -> bool:
    """One that cleanup may have taken comes again with its next turn."""
    record = None if session_id in inventory.listing.transcripts else inventory.session_records.get(session_id)
    return record is not None and record.active > time.time() - inventory.settings.cleanup_days * DAY


def _with_corrections(step: SessionStep, corrections: Sequence[Correction], inventory: MachineInventory) -> SessionStep:
    """Returns the step with what edits elsewhere change, before anything else."""
    if not (corrections and step.goes_through):
        return step
    writing = [each for each in corrections if each.names]
    if running := next((each.found for each in writing if each.found.running), None):
        error = inventory.open_sessions.get(running.id) or running_error(inventory.label)
        return replace(step.failed(error), plan=None, effect="changes")
    known = {each.id for each in step.results}
    results = (*step.results, *(each.result for each in corrections if each.result.id not in known))
    step = replace(step, corrections=tuple(corrections), results=results)
    if not writing:
        return step
    (done,) = step.outcomes
    action = "updated" if done.action in NOTHING_DONE else done.action
    notes = []
    for each in (each.found for each in writing if each.was_edited_too):
        text = (
            f"{each.id[:8]} was edited in place on two machines, and now has both edits. Check that neither is undone."
        )
        notes.append(Note(text, is_warning=True))
    effect = "changes" if step.effect == "none" else step.effect
    return replace(
        step, outcomes=(replace(done, action=action, reason="edited in place"),), effect=effect, notes=tuple(notes)
    )


def _has_later_turns(copies: Sequence[Session], state: Session) -> bool:
    return any(has_new_turns(copy.outline, state.outline) for copy in copies)


def _with_plans_folders(
    inventory: MachineInventory, incoming: Sequence[Session], places: dict[str, Place], existing: list[Session]
) -> tuple[dict[str, Place], list[Session]]:
    """Has the places of the sessions that bring a plan say where the client there looks for it."""
    ids = {each.id for each in incoming if each.id in places and any(name.startswith("plans/") for name in each.files)}
    if not ids:
        return places, existing
    inventory.settings.prefetch(places[session_id] for session_id in ids)
    folders = {session_id: inventory.settings.plans_folder(places[session_id]) for session_id in ids}
    ids = {session_id for session_id in ids if folders[session_id]}
    # A file in a project that is not there yet would make `git clone` refuse the folder.
    stats = inventory.files.stat([places[session_id].project for session_id in ids], follow=True)
    ids = {session_id for session_id, stat in zip(ids, stats, strict=True) if stat}
    places = places | {session_id: replace(places[session_id], plans=folders[session_id]) for session_id in ids}
    return places, [
        replace(copy, place=replace(copy.place, plans=folders[copy.id])) if copy.id in ids else copy
        for copy in existing
    ]


def _is_followed(plan: SessionPlan, inventory: MachineInventory) -> bool:
    """Whether all that holds a plan back is a window on that machine, which its service looks after."""
    reason = inventory.open_sessions.get(plan.running.id) if plan.running else None
    if reason is None or isinstance(reason, OpenElsewhere) or not inventory.follows:
        return False
    return all(operation.action is not Action.RETIRE for operation in plan.operations)


def _for_open_window(step: SessionStep, plan: SessionPlan, source: Inventory) -> SessionStep:
    """Queues new turns for the window. Anything less can wait until it has been closed."""
    if any(map(brings_new_turns, plan.operations)):
        done = outcome(plan.session, "queued", plan.place.project, reason="for its open window")
        queued = step.copies
        if source.is_stored:  # a store hands out only the new part of the typed prompts
            queued = tuple(map(without_prompts, queued))
        return replace(step, outcomes=(done,), queued=queued)
    return replace(step, outcomes=(outcome(plan.session, "unchanged", plan.place.project),), effect="none")


def plan_renaming(renaming: Renaming, inventory: MachineInventory) -> list[SessionStep]:
    """Returns a step for each session below the old path."""
    ids = {session_id for session_id, place in inventory.locations() if renaming.covers(place.project)}
    existing = []
    for session in with_forks(inventory, ids):
        # The old folder may be gone, and with it what told that a subfolder was part of it.
        if renaming.covers(session.place.root):
            session = replace(session, place=replace(session.place, root=renaming.old))
        existing.append(session)
    places = {}
    for session_id, copies in best_first(existing).items():
        if session_id in ids:
            project = next(copy.place.project for copy in copies if renaming.covers(copy.place.project))
            places[session_id] = inventory.projects.place_of(renaming.moved(project))
    _refuse_linked_folders(inventory, places)
    return [_step_for(plan, Match(plan.place), inventory) for plan in plan_sessions([], places, existing)]


def _refuse_linked_folders(inventory: MachineInventory, places: Mapping[str, Place]) -> None:
    listing = inventory.listing
    for folder in {place.folder for place in places.values()}:
        if folder in listing.areas["projects"] and folder not in listing.folders:
            hint = "Remove the link; the sessions then move."
            raise CcsyncError(f"{listing.path('projects', folder)} is a link", hint)


def _place_for(session: Session, match: Match, dest: Session | None, inventory: MachineInventory) -> Place:
    """Returns where the session goes. It stays where the machine has it, unless it was told to move or has moved."""
    if dest is None or match.ordered or _has_left(session, dest):
        return match.place
    if match.place.project and (not dest.place.project or dest.place.is_foreign):
        return match.place
    source = session.place
    is_same_repository = source.is_clone_of(dest.place)
    # It went on in another folder of the same repository, such as a worktree, and the client moved its files.
    if is_same_repository and source.inside != dest.place.inside and session.outline.turns > dest.outline.turns:
        return inventory.projects.place_of(join(dest.place.style, dest.place.root, *source.inside))
    return dest.place


def _has_left(session: Session, dest: Session) -> bool:
    """Whether the session has gone on in another project than the one that the destination's copy is in."""
    return session.place.relocations > dest.place.relocations and not has_new_turns(dest.outline, session.outline)


def _turns_there(operation: Operation) -> str:
    if operation.dest is None:
        return "no copy"
    dest = operation.dest.outline
    return f"{dest.turns}, of which they share the first {shared_turns(operation.source.outline, dest)}"


def _step_for(plan: SessionPlan, match: Match, inventory: MachineInventory) -> SessionStep:
    for operation in plan.operations:
        log.debug(
            "%s: %s %s in %s. The source has %d turns, and the destination %s",
            *(plan.session.id, operation.action.name.lower(), operation.target_id, operation.place.folder),
            *(operation.source.outline.turns, _turns_there(operation)),
        )
    step = SessionStep(
        item=plan.session,
        outcomes=(_outcome_of(plan, inventory),),
        effect=_effect_of(plan),
        match=match,
        dest_id=plan.involved[-1],
        results=plan.results if plan.operations and not plan.is_held_back else (),
        plan=plan,
    )
    try:
        if not plan.is_held_back:
            for operation in plan.operations:
                changes_of(operation)  # only to learn now whether each name can be stored
                _refuse_to_retire_links(operation, inventory)
    except ItemError as error:
        return replace(step.failed(error), plan=None)
    return step


def _refuse_to_retire_links(operation: Operation, inventory: MachineInventory) -> None:
    """Raises for a copy that would be removed through a link. What that leads to is the user's."""
    if operation.action is Action.RETIRE:
        folder = inventory.listing.path("projects", operation.source.place.folder, operation.source.id)
        if link := inventory.listing.link_among([f"{folder}.jsonl", folder]):
            raise Busy(f"it would move, and {link} is a link", "Put what it leads to in the link's place.")


def _effect_of(plan: SessionPlan) -> Effect:
    if plan.forks:
        return "conflicts"
    if any(operation.action is Action.CREATE and not operation.own for operation in plan.operations):
        return "creates"
    return "changes" if plan.operations else "none"


def _outcome_of(plan: SessionPlan, inventory: MachineInventory) -> Outcome:
    session, project = plan.session, plan.place.project
    if plan.running:
        reason = inventory.open_sessions.get(plan.running.id) or running_error(plan.running.place.machine)
        return failure(session, reason, project)
    if plan.is_unwanted and any(_was_deleted_by_hand(inventory, each) for each in plan.involved):
        return outcome(session, "left-out", project, reason=f"deleted on {inventory.label}", hint="`pull` brings it.")
    if plan.is_unwanted:
        return outcome(session, "left-out", project, reason="cleanup would delete it again", hint="`pull` brings it.")
    size = sum(operation.size for operation in plan.operations)
    if plan.forks:
        branches = [
            Branch(each.id, each.title, each.outline.last_prompt, resume_line(each.place, each.id))
            for each in plan.results
        ]
        return replace(outcome(session, "forked", project, size), fork=tuple(branches))
    actions = {each.action for each in plan.operations if not each.own or each.action is Action.RETIRE}
    for action, reported in _REPORTED_AS.items():
        if action in actions:
            return outcome(session, reported, project, size)
    return outcome(session, "ahead" if plan.ahead else "unchanged", project, size)
