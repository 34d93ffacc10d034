"""Opens a clone for a transfer, and first sees that what ccsync remembers of it is still true."""

import contextlib

from ccsync.errors import ITEM_ERRORS, Busy
from ccsync.git.look import look_at
from ccsync.git.saved import move_old_refs
from ccsync.git.survival import surviving_shares
from ccsync.git.working_tree import WorkingTree
from ccsync.machine.clones import Clone
from ccsync.machine.machine import Machine
from ccsync.model.snapshots import Snapshot


def open_clone(machine: Machine, checkout: str, *, dry_run: bool) -> Clone:
    clone = machine.clones.open(checkout, dry_run=dry_run)
    if clone.written and clone.written != clone.state.written:
        with clone.editing() as state:
            if state.written not in (0, clone.written):
                _start_as_a_copy(clone, clone.tree(checkout))
            state.written = clone.written
    if not (dry_run or clone.state.has_moved_refs):
        with contextlib.suppress(*ITEM_ERRORS), clone.editing() as state:  # it may be read-only; the next run tries
            move_old_refs(clone.tree(checkout))
            state.has_moved_refs = True
    return clone


def _start_as_a_copy(clone: Clone, tree: WorkingTree) -> None:
    """Has a repository that was copied or restored claim only the snapshots that it really holds.

    It may be older than ccsync's records of it, and what it lacks of them would pass for discarded.
    """
    clone.take_new_id()
    checkouts, tips = {key: path for path, key in tree.worktrees().items()}, tree.branches()
    for key, last in list(clone.state.snapshots.items()):
        if key in checkouts:
            is_true = _holds(clone, clone.tree(checkouts[key]), last)
        else:
            is_true = tips.get(key) == last.work.head
        if not is_true:
            del clone.state.snapshots[key]
            clone.state.passed.pop(key, None)


def _holds(clone: Clone, tree: WorkingTree, last: Snapshot) -> bool:
    try:
        work = look_at(tree, clone.state.snapshots, clone.checkout_state(tree.path).hidden).work
    except Busy:
        return False
    earlier = last.in_checkout
    if work == earlier:
        return True
    if not (tree.has(earlier) and tree.contains(work.head, earlier.head)):
        return False
    return all(share == 1 for share in surviving_shares(tree, earlier, work.tree, tree.uncommitted(earlier)).values())
