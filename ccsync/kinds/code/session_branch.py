"""Tells which branch a session was last on.

The client writes the branch into each turn, but learns late of a switch. So a session that switches in its last turn
still names the branch that it left.
"""

from collections.abc import Iterable, Mapping

from ccsync.git.working_tree import WorkingTree
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import Session
from ccsync.model.snapshots import Snapshot

_LONGEST_LAG = 3600
_MAX_LATE = 10


def branch_of(session: Session, snapshots: Iterable[Snapshot] = ()) -> str:
    """Returns the branch that a session was last on. Empty if that is not known."""
    for snapshot in snapshots:
        if snapshot.sessions.get(session.id) == _last_turn(session):
            return snapshot.work.branch
    return "" if session.outline.branch == "HEAD" else session.outline.branch


def late_sessions(
    inventory: MachineInventory, tree: WorkingTree, branch: str, sessions: Iterable[Session]
) -> Mapping[str, str]:
    """Returns the last turn of each session that had it here on `branch`, and names another."""
    elsewhere = [session for session in sessions if branch_of(session) not in ("", branch)]
    switched = _time_of_switch(tree) if elsewhere and branch else 0
    found = {}
    for session in elsewhere[-_MAX_LATE:]:
        is_soon_after = switched and 0 <= session.active - switched < _LONGEST_LAG
        if is_soon_after and not has_last_turn_from_elsewhere(inventory, session):
            found[session.id] = _last_turn(session)
    return found


def has_last_turn_from_elsewhere(inventory: MachineInventory, session: Session) -> bool:
    arrival = inventory.sync_state.arrival_of(session)
    return bool(arrival and arrival.last_turn.hex() == _last_turn(session))


def _time_of_switch(tree: WorkingTree) -> float:
    """Returns when the checkout came to its branch, or 0."""
    if tree.has_reftable:
        options = ("-1", "--walk-reflogs", "--grep-reflog=^checkout:", "--date=unix", "--format=%gd")
        logged = tree.git("log", *options, "--no-show-signature", "--ignore-missing", "HEAD", "--")
        return float(logged.removeprefix("HEAD@{").removesuffix("}") or 0)
    (head,) = tree.files.stat([tree.below(tree.folders.own, "HEAD")])
    return head.mtime if head else 0


def _last_turn(session: Session) -> str:
    return session.outline.turn_id(session.outline.turns - 1).hex()
