"""Decides which of a machine's sessions go, by the removals that it knows of and those that arrive."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.kinds.base import Step, Transfer
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.listing import slug_of
from ccsync.model.compare import has_new_turns
from ccsync.model.heads import by_id
from ccsync.model.items import File, Session
from ccsync.model.names import HISTORY, PARENT, TRANSCRIPT
from ccsync.model.records import REMOVAL
from ccsync.model.removals import Removal, Removals
from ccsync.model.results import Note, Outcome, failure, outcome


class RemovalStep(Step, frozen=True, kw_only=True):
    """Its `results` are the removal as the machine is to know it."""

    item: Removal
    lifted_by_undo: tuple[Removal, ...] = ()
    purges: bool = False  # all else that the machine has of the session goes too


def recorded_removals(inventory: MachineInventory) -> list[Removal]:
    return list(inventory.sync_state.records.with_prefix(REMOVAL, Removal).values())


def plan_removals(items: Sequence[Removal], transfer: Transfer) -> list[RemovalStep]:
    inventory, offered = transfer.dest, {item.id: item for item in items}
    known = {each.id: each for each in recorded_removals(inventory)}
    believed = items if transfer.source.can_order_purge else [replace(item, is_purge=False) for item in items]
    removals = Removals([*known.values(), *(replace(each, version="", handle=b"") for each in believed)])
    asked_for = [each for each in transfer.incoming if transfer.request.scope.is_named(each)]
    if lifted := [replace(each, is_lifted=True) for session in asked_for for each in removals.stopping(session)]:
        removals = Removals([*removals.by_id.values(), *lifted])
    ids = removals.session_ids & {*inventory.listing.transcripts, *inventory.listing.trees}
    own = [each for each in inventory.sessions(ids) if not _is_only_lent(each, inventory)] if ids else []
    copies, taken = by_id([*own, *inventory.conflict_copies(own)]), set[str]()
    steps = []
    for removal in sorted(removals.by_id.values(), key=lambda each: (not each.is_purge, each.time)):
        step = RemovalStep(item=offered.get(removal.id, removal), outcomes=(), results=(removal,))
        is_news = known.get(removal.id) != removal
        if not removal.is_lifted:
            found = [copies[each] for each in (removal.session, *removal.earlier_ids) if each in copies.keys() - taken]
            found = [group for group in found if any(map(removal.is_about, group))]
            step = _with_copies(step, removal, found, removals, transfer, is_news=is_news)
            taken.update(each.id for each in step.outcomes)
        if is_news and step.item.is_purge and not (removal.is_purge or removal.is_lifted):
            step = replace(step, notes=(*step.notes, _not_believed(removal, transfer)))
        steps.append(step)
    return steps


def _with_copies(
    step: RemovalStep,
    removal: Removal,
    found: Sequence[Sequence[Session]],
    removals: Removals,
    transfer: Transfer,
    *,
    is_news: bool,
) -> RemovalStep:
    """Returns the step with what happens to the machine's copies. `found` has them by id."""
    inventory, outcomes, notes = transfer.dest, list[Outcome](), list[Note]()
    removes: list[Session] = []
    for copies in found:
        session = copies[0]
        if not all(map(removals.covering, copies)):
            if removal.is_purge:
                outcomes.append(failure(session, unseen_turns_error(removal, inventory.label)))
            elif is_news:
                text = f"{session.id[:8]} was removed on {removal.place.machine}, and stays on {inventory.label}"
                notes.append(Note(f"{text}: it has turns there that {removal.place.machine} had not seen."))
        elif not removal.is_purge and (not removal.covers(session) or _goes_on(session, removals, transfer.incoming)):
            continue
        elif session.running:
            outcomes.append(failure(session, inventory.open_sessions[session.id]))
        else:
            removes += copies
            reason = "" if removal.place.machine == inventory.label else f"as on {removal.place.machine}"
            outcomes.append(
                replace(outcome(session, "purged" if removal.is_purge else "removed", reason=reason), kind=Session.kind)
            )
    is_held_up = any(each.action == "skipped" for each in outcomes)
    is_back = any(
        removal.is_about(each) and TRANSCRIPT in each.files for each in transfer.incoming
    )  # what was read of it is in a cache
    purges = (
        removal.is_purge and not is_held_up and bool(is_news or removes or is_back or _has_prompts(inventory, removal))
    )
    if purges and not outcomes and (_has_prompts(inventory, removal) or removal.session in inventory.trash.sessions()):
        outcomes.append(Outcome(Session.kind, removal.session, "", "purged", reason="what was left of it"))
    lifted_by_undo = [each for session in removes for each in removals.covering(session)]
    if (
        is_news and transfer.source.is_here and inventory.is_here and not (removal.is_purge or found)
    ):  # `rm` of what only a store has
        lifted_by_undo.append(removal)
    return replace(
        step,
        outcomes=tuple(outcomes),
        effect="changes" if outcomes else "none",
        dest_id=removal.session,
        removes=tuple(removes),
        notes=tuple(notes),
        lifted_by_undo=tuple(lifted_by_undo),
        purges=purges,
    )


def used_by_others(inventory: MachineInventory, folder: str, going: Collection[str]) -> set[str]:
    """Returns the slugs of the plans, and the saved output, that the sessions which stay in a project folder use."""
    staying = {name.removesuffix(".jsonl") for name in inventory.listing.folder(folder)}.difference(going)
    return {name for each in inventory.sessions(staying) for name in (*each.outline.slugs, *each.outline.borrowed)}


def files_to_remove(session: Session, used: Collection[str]) -> list[File]:
    def is_shared(name: str) -> bool:
        return (
            name.startswith(PARENT) or slug_of(name) in used or f"{session.id}/{name.removeprefix('session/')}" in used
        )

    return [file for name, file in session.files.items() if not is_shared(name)]


def _is_only_lent(session: Session, inventory: MachineInventory) -> bool:
    """Whether all that is left of a session is saved output that a branch of it uses."""
    if TRANSCRIPT in session.files:
        return False
    return not files_to_remove(session, used_by_others(inventory, session.place.folder, {session.id}))


def _goes_on(session: Session, removals: Removals, incoming: Sequence[Session]) -> bool:
    """Whether later turns of it arrive, with which it would come back at once."""
    later = (each for each in incoming if each.id == session.id and not removals.stopping(each))
    return any(not has_new_turns(session.outline, each.outline) for each in later)


def _has_prompts(inventory: MachineInventory, removal: Removal) -> bool:
    return HISTORY in inventory.listing.areas[""] and inventory.history.has_session(removal.session)


def unseen_turns_error(purge: Removal, where: str) -> Busy:
    """Returns why a purged session neither goes nor travels."""
    short = purge.session[:8]
    return Busy(
        f"it was purged on {purge.place.machine}, and has turns on {where} that were not seen there",
        f"On {where}, `ccsync rm {short} --purge` takes those too. `ccsync push REMOTE {short}` keeps it everywhere.",
    )


def _not_believed(removal: Removal, transfer: Transfer) -> Note:
    text = (
        f"{removal.session[:8]} has been purged elsewhere. {transfer.source.label} is not encrypted, and "
        f"cannot order that, so {transfer.dest.label} only removes it. To purge it here too:"
    )
    return Note(text, (f"ccsync rm {removal.session[:8]} --purge",), is_warning=True)
