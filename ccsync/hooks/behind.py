"""Tells whether copies from elsewhere have turns that an open session lacks."""

from collections.abc import Collection, Sequence

from ccsync.files.private import name_for
from ccsync.hooks.board import Behind
from ccsync.kinds.sessions.plan import brings_new_turns
from ccsync.kinds.sessions.steps import with_forks
from ccsync.machine.machine import Machine
from ccsync.model.compare import is_fork_id
from ccsync.model.heads import descent_test
from ccsync.model.items import Session
from ccsync.model.reconcile import Action, Reconciler
from ccsync.model.text import plain


def related_ids(machine: Machine, session_id: str) -> set[str]:
    """Returns the ids under which a session's turns may come. A machine that has not seen a fork keeps the old id."""
    ids = {session_id}
    if is_fork_id(session_id):
        sessions = machine.sessions()
        for fork in (session for session in sessions if session.id == session_id):
            ids.update(each.id for each in sessions if descent_test(each.id, each.outline)(fork))
    return ids


def behind_for(machine: Machine, session_id: str, ids: Collection[str], copies: Sequence[Session]) -> Behind | None:
    """Returns what a session lacks of these copies: turns that go on from its own, or a branch that is new here."""
    copies = [copy for copy in copies if copy.id in ids]
    if not copies:
        return None
    reconciler, newer = Reconciler.from_copies(with_forks(machine, set(ids))), []
    for copy in sorted(copies, key=lambda copy: copy.active):
        for operation in filter(brings_new_turns, reconciler.consider(copy, copy.place).steps):
            if operation.target_id == session_id or (copy.id == session_id and operation.action is Action.CREATE):
                newer.append(copy)
    if not newer:
        return None
    return Behind(plain(newer[-1].place.machine), name_for(*sorted({copy.outline.real_ids.hex() for copy in newer})))
