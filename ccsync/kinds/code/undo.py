"""Takes back a change to a checkout."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.git.change import Change, carry_out, lock_index, refs_of, writing_to
from ccsync.git.objects import SUBMODULE, covering
from ccsync.git.obstacles import paths_in_the_way, refuse_if_locked
from ccsync.git.working_tree import Look, WorkingTree
from ccsync.kinds.base import Undoing
from ccsync.machine.clones import CheckoutState, Clone
from ccsync.model.snapshots import Snapshot, Work
from ccsync.model.text import plain


class Remembered(Struct):
    """What ccsync knew of a checkout and of the branches that changed."""

    snapshots: dict[str, Snapshot | None]
    checkout: CheckoutState


class JournalEntry(Struct, tag="code", omit_defaults=True):
    checkout: str
    before: Work
    after: Work
    branch_was: str  # the commit that the incoming branch pointed at
    worktree_of: str  # set if the checkout was made by this run
    removed_worktree_of: str = ""  # set if it was removed by this run
    left_at: str | None = None  # where the branch that was left points afterwards, if that has moved
    remembered: Remembered | None = None

    @classmethod
    def of(
        cls, checkout: str, change: Change, remembered: Remembered, made_in: str, removed_in: str = ""
    ) -> "JournalEntry":
        before, after = change.before, change.after
        branch_was, _ = change.branches.get(after.branch, (after.head, ""))
        has_moved = before.branch != after.branch and before.branch in change.branches
        left_at = change.branches[before.branch][1] if has_moved else None
        return cls(checkout, before, after, branch_was, made_in, removed_in, left_at, remembered)


def checkout_in(entry: bytes) -> str:
    return msgspec.json.decode(entry, type=JournalEntry).checkout


def undo_entry(data: bytes, undoing: Undoing) -> bool:
    """Takes back one change. Returns False if the checkout was never changed."""
    entry, machine = msgspec.json.decode(data, type=JournalEntry), undoing.machine
    if machine.files.stat([entry.checkout]) == [None]:
        if entry.worktree_of:
            return False
        if entry.removed_worktree_of and not undoing.journal:
            return True
        if entry.removed_worktree_of:
            machine.repository(entry.removed_worktree_of).add_worktree(entry.checkout, entry.after.head)
    clone = machine.clones.open(entry.checkout, dry_run=undoing.journal is None)
    with clone.editing():
        return _change_back(entry, clone, undoing)


def _change_back(entry: JournalEntry, clone: Clone, undoing: Undoing) -> bool:
    tree, hidden = clone.tree(entry.checkout), clone.checkout_state(entry.checkout).hidden
    last = {entry.after.key: Snapshot(entry.after, {})}
    look = tree.look(last, hidden)
    if look.work == entry.before and not entry.worktree_of:
        return False
    if not _is_as_left(tree, look, entry.after) or (entry.worktree_of and look.outside):
        raise undoing.changed_since
    # A file that came to be ignored was never removed.
    files = tree.with_paths_of(entry.before.tree, look.on_disk, look.unseen)
    change = Change(look.work, entry.before, look.on_disk, files, _branches_back(tree, entry, undoing))
    for path, what in paths_in_the_way(tree, change.old_files, change.new_files).items():
        if what:
            raise Busy(f"{plain(path)} is {what}, and would be replaced")
    refuse_if_locked(tree, [branch for branch, (_, new) in change.branches.items() if new])
    if undoing.machine.is_in_mid_turn(tree.path, tree.worktrees().keys() - {tree.path}):
        raise Busy(f"Claude Code is in mid-turn in {tree.path}", "Let it finish, then run the command again.")
    if not undoing.journal:
        return True

    restored = tuple(sorted(tree.uncommitted(entry.before).keys() - tree.uncommitted(look.work).keys()))
    keys = entry.remembered.snapshots if entry.remembered else ()
    now = Remembered({key: clone.state.snapshots.get(key) for key in keys}, clone.checkout_state(tree.path))
    with writing_to(tree, refs_of(change)):
        index = lock_index(tree)
        if tree.look(last, hidden, index=index).work != look.work:
            raise undoing.changed_since
        redo = JournalEntry.of(tree.path, change, now, entry.removed_worktree_of, entry.worktree_of)
        undoing.journal.record([(redo, None)])
        carry_out(tree, change, index)
    if entry.worktree_of:
        undoing.machine.repository(entry.worktree_of).git("worktree", "remove", "--", entry.checkout)
    if entry.remembered:
        _restore(clone, entry.remembered)
        clone.set_checkout_state(entry.checkout, replace(entry.remembered.checkout, restored=restored))
    undoing.machine.forget(entry.checkout)
    return True


def _is_as_left(tree: WorkingTree, look: Look, after: Work) -> bool:
    work = look.work
    if (work.branch, work.head, work.staged) != (after.branch, after.head, after.staged):
        return False
    if work.tree == after.tree:
        return True
    if not tree.is_whole(after.tree):
        return False
    # A submodule that is not in the index is only an empty folder, which git does not see.
    edits = tree.diff(after.tree, work.tree)
    return all(covering(look.unseen, path) or edit.old.mode == SUBMODULE for path, edit in edits.items())


def _branches_back(tree: WorkingTree, entry: JournalEntry, undoing: Undoing) -> dict[str, tuple[str, str]]:
    """Returns how the branches move. Raises if the one to go back to has got commits that this would drop."""
    before, after, moves = entry.before, entry.after, {}
    if after.branch:
        moves[after.branch] = (after.head, entry.branch_was)
    if before.branch and before.branch != after.branch:
        tip = tree.branches().get(before.branch, "")
        if tip != entry.left_at and not tree.contains(before.head, tip):
            raise undoing.changed_since
        if before.branch in tree.worktrees().values():
            raise Busy(f"{before.branch} is checked out in another worktree")
        moves[before.branch] = (tip, before.head)
    return {branch: (old, new) for branch, (old, new) in moves.items() if old != new}


def _restore(clone: Clone, remembered: Remembered) -> None:
    """Forgets that the snapshots were taken, so that they are news again."""
    for key, snapshot in remembered.snapshots.items():
        if snapshot:
            clone.state.snapshots[key] = snapshot
        else:
            clone.state.snapshots.pop(key, None)
