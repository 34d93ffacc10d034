"""Opens a clone for a transfer, and first sees that what ccsync remembers of it is still true."""

import contextlib
from collections.abc import Collection

from msgspec.structs import replace

from ccsync import legacy
from ccsync.errors import ITEM_ERRORS, Busy
from ccsync.files.interface import Stat
from ccsync.git.look import look_at
from ccsync.git.objects import folders_above
from ccsync.git.survival import surviving_shares
from ccsync.git.working_tree import WorkingTree
from ccsync.machine.clones import Clone
from ccsync.machine.inventory import MachineInventory
from ccsync.model.snapshots import Snapshot, Work

_MAX_TIMES = 50
_TOP, _REFLOG = ".", ".git/logs/HEAD"


def open_clone(inventory: MachineInventory, checkout: str, *, dry_run: bool) -> Clone:
    clone = inventory.clones.open(checkout, dry_run=dry_run)
    if clone.written and clone.written != clone.state.written:
        with clone.editing() as state:
            if state.written not in (0, clone.written):
                _start_as_a_copy(clone, clone.tree(checkout))
            state.written = clone.written
    if _has_gone_back(clone, clone.tree(checkout)):
        with clone.editing():
            _start_as_a_copy(clone, clone.tree(checkout))
    if not (dry_run or clone.state.has_moved_refs):
        with contextlib.suppress(*ITEM_ERRORS), clone.editing() as state:  # it may be read-only; the next run tries
            legacy.move_saved_refs(clone.tree(checkout))
            state.has_moved_refs = True
    return clone


def note_times(clone: Clone, tree: WorkingTree, work: Work) -> None:
    """Records when the files that hold the work were written, and their folders. The clone must be open for editing."""
    paths = list(tree.uncommitted(work))[:_MAX_TIMES]
    folders = {folder for path in paths for folder in folders_above(path)}
    times = {path: stat.mtime for path, stat in _stat(tree, [*paths, *folders, _TOP, _REFLOG]).items() if stat}
    clone.set_checkout_state(tree.path, replace(clone.checkout_state(tree.path), times=times))


def _has_gone_back(clone: Clone, tree: WorkingTree) -> bool:
    """Whether older files were put over the checkout's, as a backup program or a file system's rollback does."""
    times = clone.checkout_state(tree.path).times
    for path, stat in _stat(tree, times).items():
        if stat and stat.mtime < (int(times[path]) if tree.files.remote else times[path]):  # SFTP has whole seconds
            return True
    return False


def _stat(tree: WorkingTree, names: Collection[str]) -> dict[str, Stat | None]:
    paths = [
        tree.below(tree.folders.own, "logs/HEAD") if name == _REFLOG else tree.below(tree.path, name) for name in names
    ]
    return dict(zip(names, tree.files.stat(paths), strict=True))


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
    for name, checkout in clone.state.checkouts.items():
        clone.state.checkouts[name] = replace(checkout, times={})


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
