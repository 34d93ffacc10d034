"""Sessions: a transcript, with its subagents, tool results, checkpoints, tasks and plan."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import cast

from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.errors import ITEM_ERRORS, Busy, Changed
from ccsync.kinds.base import (
    Clues,
    Kind,
    NeedsConsent,
    Renaming,
    Report,
    Step,
    StoreContents,
    Transfer,
    Undoing,
    removals_in,
)
from ccsync.kinds.code import checkouts_told_of, checkouts_with_code
from ccsync.kinds.code.session_branch import branch_of
from ccsync.kinds.prompts import with_prompts, without_prompts
from ccsync.kinds.removals.plan import unseen_turns_error
from ccsync.kinds.sessions.aliases import join_projects, title_of, undo_joining
from ccsync.kinds.sessions.apply import Applier
from ccsync.kinds.sessions.corrections import Copy, apply_corrections
from ccsync.kinds.sessions.edit_notes import damage_notes, forgotten_text_error, old_text_stays
from ccsync.kinds.sessions.hints import Arrived, checkout_notes, folder_to_resume_in
from ccsync.kinds.sessions.move_notice import compact_notices_if_large, note_late_code, notice_transactions
from ccsync.kinds.sessions.plan import SessionPlan
from ccsync.kinds.sessions.steps import SessionStep, plan_arrivals, plan_renaming, with_forks
from ccsync.kinds.sessions.strays import stray_notes
from ccsync.machine.consent import Run
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.writer import Writer
from ccsync.model.compare import Relation, has_new_turns
from ccsync.model.editions import has_later_edition
from ccsync.model.heads import forgotten_test, relation_to_stored, superseded_sessions
from ccsync.model.inventory import Inventory
from ccsync.model.items import Item, Session
from ccsync.model.lineage import is_news
from ccsync.model.names import NEVER_CHANGING, TRANSCRIPT, is_in_unknown_area, is_session_file, is_transcript
from ccsync.model.removals import Removal, Removals
from ccsync.model.request import Command, Request, Selection
from ccsync.model.results import Note, Outcome, failure, outcome
from ccsync.model.text import count_text, resume_line
from ccsync.model.times import DAY

log = logging.getLogger(__name__)

_MAX_PLANS = 3  # for a session that keeps changing while it is written


class SessionKind(Kind[Session, SessionStep]):
    item_type = Session

    def collect(self, inventory: MachineInventory, selection: Selection) -> list[Session]:
        sessions, scope = [], selection.request.scope
        if not (scope.names or scope.ids or scope.since):
            inventory.notes += stray_notes(inventory, selection.sessions, everywhere=scope.everything)
        own = inventory.session_records.with_editions(selection.sessions)
        inventory.notes += damage_notes(inventory, selection.request)
        for session in (*own, *inventory.conflict_copies(selection.sessions)):
            if origin := inventory.repositories.earlier_origin(session.id, session.place):
                session = replace(session, place=replace(session.place, origin=origin))
            sessions.append(with_prompts(inventory, session) if selection.request.personal else session)
        return sessions

    def pick(self, stored: list[Session], selection: Selection) -> list[Session]:
        if selection.request.personal:
            return list(selection.sessions)
        return [without_prompts(session) for session in selection.sessions]

    def add_clues(self, items: list[Session], clues: Clues, inventory: MachineInventory, request: Request) -> None:
        clues.incoming = items
        clues.existing = with_forks(inventory, {session.id for session in items})
        for session in sorted(items, key=lambda session: session.active):
            clues.last_used[session.place.root] = branch_of(session)
        asked_for = [each for each in items if request.scope.names or each.id in request.sessions.wanted]
        gone_on = {each.id for each in asked_for if _has_gone_on(each, clues.existing)}
        clues.asked_for = {each.id for each in asked_for} - gone_on

    def plan(self, items: list[Session], transfer: Transfer, earlier: Sequence[Step]) -> list[SessionStep]:
        removals, gone = removals_in(earlier), {session.id for step in earlier for session in step.removes}
        stopped = [session for session in items if removals.stopping(session)]
        items = [session for session in items if not removals.stopping(session)] if stopped else items
        known = [_without_unknown_files(session) for session in items]
        existing = [session for session in transfer.existing if session.id not in gone]
        removed = [Copy(each, transfer.source) for each in stopped]
        removed += [Copy(each, transfer.dest) for each in transfer.existing if each.id in gone]
        with contextlib.ExitStack() as stack:
            removed += self._from_trash(removals.session_ids & {each.id for each in items}, transfer, stack)
            steps = [_unless_it_schedules(step, transfer) for step in plan_arrivals(known, existing, transfer, removed)]
        told = {each.id for step in (*earlier, *steps) for each in step.outcomes}
        for session in {session.id: session for session in stopped if session.id not in told}.values():
            if TRANSCRIPT in session.files:  # what a branch still uses is not worth a word
                steps.append(SessionStep(item=session, outcomes=(_stopped(session, removals),)))
        passed_over = {session.id for session, kept in zip(items, known, strict=True) if kept is not session}
        if passed_over and steps:
            text = f"Of {count_text(len(passed_over), 'session')}, some files need a newer ccsync, and stay behind."
            steps[0] = replace(steps[0], notes=(Note(text),))
        return steps

    def _from_trash(self, ids: set[str], transfer: Transfer, stack: contextlib.ExitStack) -> Iterator[Copy]:
        """Yields what the machine had of the removed sessions that come back with later turns."""
        trash, ids = transfer.dest.trash, ids - transfer.dest.listing.transcripts.keys()
        for session_id, paths in trash.sessions().items() if ids else ():
            with contextlib.suppress(*ITEM_ERRORS):
                if session_id in ids:
                    bundle = trash.open(paths[0], {Session.kind: self}, transfer.request.ui)
                    stack.callback(bundle.close)
                    yield from (Copy(each, bundle) for each in bundle.sessions())

    def plan_move(self, renaming: Renaming, transfer: Transfer) -> list[SessionStep]:
        return plan_renaming(renaming, transfer.dest)

    def apply(
        self, steps: Sequence[SessionStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[SessionStep]:
        """Applies the plans. A session that got a turn in the meantime is planned again, now as the fork that it is."""
        if any(step.removes for step in earlier):
            transfer = replace(transfer, dest=writer.rescan())
        inventory, finished = transfer.dest, list[SessionStep]()
        compact_notices_if_large(inventory)
        changed = checkouts_with_code([step for step in earlier if step.effect != "none"])
        note_late_code(inventory, [session for session in transfer.existing if session.place.checkout in changed])
        steps, transfer = _with_corrections_made(steps, transfer, writer)
        for attempts_left in reversed(range(_MAX_PLANS)):
            steps, disturbed = _apply_once(steps, transfer, writer, earlier)
            if not disturbed or not attempts_left:
                break
            log.debug("planning again, since they changed meanwhile: %s", " ".join(sorted(disturbed)))
            finished += [step for step in steps if step.item.id not in disturbed]
            copies = [copy for step in steps if step.item.id in disturbed for copy in step.copies]
            transfer = replace(transfer, dest=writer.rescan())
            steps = plan_arrivals(copies, with_forks(transfer.dest, disturbed), transfer)
        finished += steps
        transfer.source.remember([replace(s.copies[0], git=s.git) for s in finished if s.copies and s.goes_through])
        return join_projects(finished, writer)

    def title_of_entry(self, entry: bytes) -> str:
        return title_of(entry)

    def undo(self, entry: bytes, undoing: Undoing) -> bool:
        return undo_joining(entry, undoing)

    def report(self, steps: Sequence[SessionStep], transfer: Transfer, earlier: Sequence[Step]) -> Report:
        arrived = []
        for step in steps:
            if step.plan and step.goes_through and step.plan.brings_turns:
                arrived.append(Arrived(step.item, step.plan.place, step.git))
        notes = checkout_notes(transfer.dest, arrived, checkouts_told_of(earlier))
        notes += damage_notes(transfer.dest, transfer.request)
        return Report(notes, resume=_resume_line(steps, transfer.dest))

    def plan_storing(self, items: list[Session], contents: StoreContents, request: Request) -> list[Step]:
        heads = dict(cast(Mapping[str, Sequence[Session]], contents.heads))
        is_forgotten = forgotten_test(
            contents.forgotten, (head for copies in heads.values() for head in copies if isinstance(head, Session))
        )
        steps = []
        for session in items:
            stopping = contents.removals.stopping(session)
            if stopping and TRANSCRIPT not in session.files:
                continue
            if stopping and request.scope.is_named(session):
                steps += [_lifting(removal) for removal in stopping]
            if stopping and not request.scope.is_named(session):
                steps.append(Step(item=session, outcomes=(_stopped(session, contents.removals),), effect="forgotten"))
            elif not request.scope.names and is_forgotten(session):
                hint = f"To push it all the same: `{_pushing(session, request)}`"
                done = outcome(session, "left-out", reason="the store forgot it", hint=hint)
                steps.append(Step(item=session, outcomes=(done,), effect="forgotten"))
            elif not request.scope.names and session.id in contents.vanished:
                done = failure(session, _may_be_forgotten(session, request))
                steps.append(Step(item=session, outcomes=(done,), effect="creates"))
            elif relation := relation_to_stored(session, heads):
                done = outcome(session, "ahead" if relation is Relation.FEWER_TURNS else "unchanged")
                steps.append(Step(item=session, outcomes=(done,)))
            elif editor := _editor_of_forgotten(session, heads.get(session.id, ()), contents):
                done = failure(session, forgotten_text_error(session, editor, request))
                steps.append(Step(item=session, outcomes=(done,), effect="changes"))
            else:
                step = self.storing(session, contents.heads.get(session.id, ()))
                is_edit = _is_edit_of(session, heads.get(session.id, ()))
                steps.append(replace(step, notes=(old_text_stays(session, request),)) if is_edit else step)
                heads[session.id] = [*heads.get(session.id, ()), session]  # a second copy here may add nothing to it
        return steps

    def storing(self, item: Session, heads: Sequence[Item]) -> Step:
        size = max(item.size - max((head.size for head in heads), default=0), 0)
        if _is_edit_of(item, heads):
            done = outcome(item, "stored", size=item.size, reason="edited in place")
            return Step(item=item, outcomes=(done,), effect="changes")
        return Step(item=item, outcomes=(outcome(item, "stored", size=size),), effect="changes" if heads else "creates")

    def for_manifest(self, items: list[Session], source: Inventory) -> list[Session]:
        return [replace(session, git=git) for session, git in zip(items, source.git_states(items), strict=True)]

    def check(self, item: Session) -> None:
        for name in item.files:
            if not is_session_file(name) and not is_in_unknown_area(name):
                raise BadBundle(f"has a file that does not belong to a session: {name[:200]}")

    def adds_to(self, item: Session, heads: Mapping[str, Sequence[Item]]) -> bool:
        return relation_to_stored(item, cast(Mapping[str, Sequence[Session]], heads)) is None

    def superseded(self, heads: Sequence[Session]) -> set[str]:
        return superseded_sessions(heads)

    def can_build_on(self, item: Session, base: Session, continues: Callable[[str], bool]) -> bool:
        # Text that an edit has replaced must not stay in the chain, where `prune` could never take it.
        may_hold_old_text = (name for name in base.files if is_transcript(name) or name.startswith(NEVER_CHANGING))
        edited = [
            name
            for name in may_hold_old_text
            if name in item.files and is_news(item.files[name].lineage, base.files[name].lineage)
        ]
        return not edited and continues(TRANSCRIPT)


def _is_edit_of(session: Session, heads: Sequence[Item]) -> bool:
    """A session also takes over the edition of its fork, although that edit may have changed nothing in it."""
    stored = [head.files[TRANSCRIPT] for head in heads if TRANSCRIPT in head.files]
    own = session.files.get(TRANSCRIPT)
    if own is None or not stored or (own.sha256 and all(own.sha256 == each.sha256 for each in stored)):
        return False
    return all(is_news(own.lineage, each.lineage) for each in stored)


def _editor_of_forgotten(session: Session, heads: Sequence[Session], contents: StoreContents) -> str:
    """Returns the machine whose edit this copy lacks, if the store was told to forget the text from before."""
    later = (head for head in heads if session.id in contents.forgotten and has_later_edition(head, session))
    return next((head.place.machine for head in later), "")


def _stopped(session: Session, removals: Removals) -> Outcome:
    """Returns the outcome of a copy that does not travel, because the session has been removed."""
    covering = removals.covering(session)
    if not covering:
        return failure(session, unseen_turns_error(removals.stopping(session)[0], session.place.machine))
    reason = f"{'purged' if any(each.is_purge for each in covering) else 'removed'} on {covering[0].place.machine}"
    return outcome(
        session, "left-out", reason=reason, hint=f"It goes at the next pull or sync on {session.place.machine}."
    )


def _lifting(removal: Removal) -> Step:
    """Returns the step by which a session that is pushed by its name comes back for every machine."""
    lifted = replace(removal, is_lifted=True, version="")
    return Step(item=lifted, outcomes=(outcome(lifted, "stored"),), effect="changes")


def _has_gone_on(session: Session, existing: Sequence[Session]) -> bool:
    return any(copy.id == session.id and has_new_turns(copy.outline, session.outline) for copy in existing)


def _resume_line(steps: Sequence[SessionStep], inventory: MachineInventory) -> str:
    """Returns the line for the person's latest conversation. One that changed is first, then one with a folder."""
    arrived = [step.plan for step in steps if step.plan and step.goes_through]
    resumable, now = [plan for plan in arrived if TRANSCRIPT in plan.session.files], time.time()
    homeless = {step.item.id for step in steps if step.match and step.match.missing}

    def rank(plan: SessionPlan) -> tuple[object, ...]:
        has_prompt, is_typed, *used = plan.session.rank_to_resume(now)
        is_plausible = plan.session.active <= now + DAY
        return has_prompt, is_typed, is_plausible, bool(plan.operations), plan.session.id not in homeless, used

    chosen = max(resumable, key=rank, default=None)
    if chosen is None:
        return ""
    return resume_line(replace(chosen.place, project=folder_to_resume_in(inventory, chosen.place)), chosen.session.id)


def _unless_it_schedules(step: SessionStep, transfer: Transfer) -> SessionStep:
    """Holds back a session from a bundle that would start tasks when it is resumed, until the user agrees."""
    session = step.item
    if not (session.schedules and step.plan and step.plan.brings_turns):
        return step
    runs = tuple(Run(f"a scheduled task of session {session.id[:8]}: {task}") for task in session.schedules)
    if transfer.consent.allows(runs):
        return replace(step, runs=runs)
    waiting = SessionStep(item=session, outcomes=(), effect=step.effect, runs=runs)
    return waiting.held_back(NeedsConsent(), "left-out", step.plan.place.project)


def _pushing(session: Session, request: Request) -> str:
    return request.rerun.one_way(Command.PUSH).for_session(session.id[:8])


def _may_be_forgotten(session: Session, request: Request) -> Busy:
    return Busy(
        "it has left the store together with part of the log, as after a `store forget` whose entry is on its way",
        f"It is pushed again after a day without that entry. To push it now: `{_pushing(session, request)}`",
    )


def _with_corrections_made(
    steps: Sequence[SessionStep], transfer: Transfer, writer: Writer
) -> tuple[list[SessionStep], Transfer]:
    """Writes what edits elsewhere change. Those sessions are then planned again, from what is on disk."""
    if not any(step.corrections for step in steps):
        return list(steps), transfer
    errors = {step.item.id: apply_corrections(step.corrections, transfer, writer) for step in steps if step.corrections}
    transfer = replace(transfer, dest=writer.rescan())
    # A fork that was corrected along with one session may be what another's plan goes into.
    ids = {each.found.id for step in steps for each in step.corrections} | errors.keys()
    ids = {step.item.id for step in steps if step.goes_through and step.plan and ids.intersection(step.plan.involved)}
    ids -= {session_id for session_id, error in errors.items() if error}
    copies = [copy for step in steps if step.item.id in ids for copy in step.copies]
    again = {step.item.id: step for step in plan_arrivals(copies, with_forks(transfer.dest, ids), transfer)}
    done = []
    for step in steps:
        if error := errors.get(step.item.id):
            step = replace(step.failed(error), plan=None)
        elif later := again.get(step.item.id):
            step = replace(step, plan=later.plan) if later.goes_through else later
        done.append(step)
    return done, transfer


def _apply_once(
    steps: Sequence[SessionStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
) -> tuple[list[SessionStep], set[str]]:
    """Returns the steps as they turned out, and the ids that another writer disturbed, if they can be planned again."""
    git_states = {step.item.id: step.git for step in steps}
    notices = partial(notice_transactions, transfer.dest, git_states, checkouts_with_code(earlier))
    applier = Applier(transfer, writer, notices)
    errors = applier.apply([step.plan for step in steps if step.plan])
    untouched = [copy for step in steps if step.plan and not step.plan.operations for copy in step.plan.results]
    for key, record in transfer.dest.session_records.of(
        each for each in untouched if each.id not in applier.written_ids
    ).items():
        writer.remember(key, record)
    changed = {each for plan, error in errors.items() if isinstance(error, Changed) for each in plan.involved}
    done, disturbed = [], set()
    for step in steps:
        if step.plan is None or step.plan not in errors:
            done.append(step)
            continue
        done.append(step.failed(errors[step.plan]))
        if step.copies and changed.intersection(step.plan.involved):
            disturbed.add(step.item.id)
    return done, disturbed


def _without_unknown_files(session: Session) -> Session:
    known = {name: file for name, file in session.files.items() if not is_in_unknown_area(name)}
    return session if len(known) == len(session.files) else replace(session, files=known)
