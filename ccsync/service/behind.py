"""Tells whether copies from elsewhere have turns that an open session lacks."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ccsync.files.private import name_for
from ccsync.kinds.sessions.plan import brings_new_turns
from ccsync.kinds.sessions.steps import with_forks
from ccsync.machine.inventory import MachineInventory
from ccsync.model.compare import has_new_turns, is_fork_id
from ccsync.model.editions import as_corrected
from ccsync.model.heads import descent_test
from ccsync.model.items import Session
from ccsync.model.reconcile import Action, Reconciler
from ccsync.model.text import plain


class Behind(NamedTuple):
    """Another machine has turns of a session that this one lacks."""

    machine: str
    turns: str  # stands for those turns
    has_diverged: bool = False  # this one has turns of its own too
    ids: Sequence[str] = ()  # under which they come
    is_working: bool = False  # the other machine is in the middle of a turn


def related_ids(inventory: MachineInventory, session_id: str) -> set[str]:
    """Returns the ids under which a session's turns may come. A machine that has not seen a fork keeps the old id."""
    ids = {session_id}
    if is_fork_id(session_id):
        sessions = inventory.sessions()
        for fork in (session for session in sessions if session.id == session_id):
            ids.update(each.id for each in sessions if descent_test(each.id, each.outline)(fork))
    return ids


def behind_for(
    inventory: MachineInventory, session_id: str, ids: Collection[str], copies: Sequence[Session]
) -> Behind | None:
    """Returns what a session lacks of these copies: turns that go on from its own, or a branch that is new here."""
    if not any(copy.id in ids or is_fork_id(copy.id) for copy in copies):
        return None
    reconciler, newer = Reconciler.from_copies(with_forks(inventory, set(ids))), []
    own = reconciler.sessions.get(session_id)
    if own is None:
        return None
    is_branch = descent_test(own.id, own.outline)
    for copy in sorted(copies, key=lambda copy: copy.active):
        # The other machine may have settled a fork already, and gone on under the new id.
        if copy.id not in ids and not (copy.active > own.active and is_branch(copy)):
            continue
        for operation in filter(brings_new_turns, reconciler.consider(as_corrected(copy, own), copy.place).steps):
            is_new_branch = operation.action is Action.CREATE and (copy.id == session_id or copy.id not in ids)
            if is_new_branch or operation.target_id == session_id:
                newer.append(copy)
    if not newer:
        return None
    return Behind(
        machine=plain(newer[-1].place.machine),
        turns=name_for(*sorted({copy.outline.real_ids.hex() for copy in newer})),
        has_diverged=has_new_turns(own.outline, newer[-1].outline),
        ids=sorted({copy.id for copy in newer}),
    )
