"""Takes back a change to a checkout."""

from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.git.change import Change, carry_out, lock_index, refs_of, writing_to
from ccsync.git.exact import Exact, read_exact
from ccsync.git.look import Look, look_at
from ccsync.git.objects import SUBMODULE, covering
from ccsync.git.obstacles import paths_in_the_way, refuse_if_locked, refuse_unchangeable
from ccsync.git.saved import bring_back, bring_back_lfs_content, with_saved
from ccsync.git.working_tree import WorkingTree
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
    old_exact: Exact = Exact()
    new_exact: Exact = Exact()
    takes_back: bool = False  # the run was an `undo`, and no redo

    @classmethod
    def of(
        cls, checkout: str, change: Change, remembered: Remembered, made_in: str, removed_in: str = ""
    ) -> "JournalEntry":
        before, after = change.before, change.after
        branch_was, _ = change.branches.get(after.branch, (after.head, ""))
        has_moved = before.branch != after.branch and before.branch in change.branches
        left_at = change.branches[before.branch][1] if has_moved else None
        exact = (change.old_exact, change.new_exact)
        return cls(checkout, before, after, branch_was, made_in, removed_in, left_at, remembered, *exact)


def checkout_in(entry: bytes) -> str:
    return msgspec.json.decode(entry, type=JournalEntry).checkout


def undo_entry(data: bytes, undoing: Undoing) -> bool:
    """Takes back one change. Returns False if the checkout was never changed."""
    entry, inventory = msgspec.json.decode(data, type=JournalEntry), undoing.inventory
    if inventory.files.stat([entry.checkout]) == [None]:
        if entry.worktree_of:
            return False
        if entry.removed_worktree_of and not undoing.writer:
            return True
        if entry.removed_worktree_of:
            inventory.projects.repository(entry.removed_worktree_of).add_worktree(entry.checkout, entry.after.head)
    clone = inventory.clones.open(entry.checkout, dry_run=undoing.writer is None)
    with clone.editing():
        return _change_back(entry, clone, undoing)


def _change_back(entry: JournalEntry, clone: Clone, undoing: Undoing) -> bool:
    tree, hidden = clone.tree(entry.checkout), clone.checkout_state(entry.checkout).hidden
    last = {entry.after.key: Snapshot(entry.after, {})}
    look = look_at(tree, last, hidden)
    if look.work == entry.before != entry.after and not entry.worktree_of:
        return False
    unseen = (*look.unseen, *_tracked_in_place(tree, look, entry))
    if not _is_as_left(tree, look.work, unseen, entry.after) or (entry.worktree_of and look.outside):
        raise undoing.changed_since
    _fetch_saved(tree, entry, undoing)
    # A file that came to be ignored was never removed.
    files = tree.with_paths_of(look.files_for(tree, entry.before), look.on_disk, unseen)
    for path, what in paths_in_the_way(tree, look, files).items():
        if what:
            raise Busy(f"{plain(path)} is {what}, and would be replaced", "Move it away, then run the command again.")
    edits = tree.diff(look.on_disk, files)
    refuse_unchangeable(tree, look, edits)
    paths = {*edits, *entry.old_exact.permissions}
    exact = read_exact(tree, look.on_disk, paths)
    if look.with_unseen_content(tree, exact.contents) & edits.keys() - _same(exact.contents, entry.new_exact.contents):
        raise undoing.changed_since
    # A file's bits go back only if the change had set them, and nobody has since.
    untouched = _same(exact.permissions, entry.new_exact.permissions)
    permissions = entry.old_exact.permissions | {
        path: bits for path, bits in exact.permissions.items() if path in entry.new_exact.permissions.keys() - untouched
    }
    contents = {path: blob for path, blob in entry.old_exact.contents.items() if path in edits}
    branches = _branches_back(tree, entry, undoing)
    change = Change(look.work, entry.before, look.on_disk, files, branches, exact, Exact(contents, permissions))
    refuse_if_locked(tree, [branch for branch, (_, new) in change.branches.items() if new])
    if undoing.inventory.registry.is_in_mid_turn(tree.path, tree.worktrees().keys() - {tree.path}):
        raise Busy(f"Claude Code is in mid-turn in {tree.path}", "Let it finish, then run the command again.")
    if not undoing.writer:
        return True

    restored = tuple(sorted(tree.uncommitted(entry.before).keys() - tree.uncommitted(look.work).keys()))
    if entry.takes_back:  # what a redo brings has come from another machine, and may go again
        restored = ()
    keys = entry.remembered.snapshots if entry.remembered else ()
    now = Remembered({key: clone.state.snapshots.get(key) for key in keys}, clone.checkout_state(tree.path))
    with writing_to(tree, refs_of(change)):
        index = lock_index(tree)
        again = look_at(tree, last, hidden, index=index)
        if again.work != look.work or read_exact(tree, again.on_disk, paths) != exact:
            raise undoing.changed_since
        change = replace(change, old_files=again.on_disk, new_files=tree.with_edits(again.on_disk, look.on_disk, files))
        redo = JournalEntry.of(tree.path, change, now, entry.removed_worktree_of, entry.worktree_of)
        bring_back_lfs_content(tree, tree.commit(entry.before))
        undoing.writer.journal.record([(replace(redo, takes_back=not entry.takes_back), None)])
        carry_out(tree, change, index)
    if entry.worktree_of:
        undoing.inventory.projects.repository(entry.worktree_of).git("worktree", "remove", "--", entry.checkout)
    if entry.remembered:
        _restore(clone, entry.remembered)
        clone.set_checkout_state(entry.checkout, replace(entry.remembered.checkout, restored=restored, times={}))
    undoing.inventory.sync_state.forget_old_lineages([entry.checkout])
    return True


def _same(one: Mapping[str, object], other: Mapping[str, object]) -> set[str]:
    return {path for path, value in one.items() if other.get(path) == value}


def _fetch_saved(tree: WorkingTree, entry: JournalEntry, undoing: Undoing) -> None:
    """Sees that the object cache has the earlier state."""
    before = entry.before
    ids = [*filter(None, [before.head]), before.staged, before.tree, *entry.old_exact.contents.values()]
    if tree.is_whole(*ids):
        return
    if not with_saved(tree).is_whole(*ids):
        raise Busy(f"the earlier state of {tree.path} is no longer kept", undoing.changed_since.hint)
    bring_back(tree, *ids)


def _tracked_in_place(tree: WorkingTree, look: Look, entry: JournalEntry) -> set[str]:
    """Returns the files that the change did not write, since they were there as ignored ones or placeholders."""
    work, trees = look.work, (entry.before.tree, entry.after.tree)
    if work.tree == entry.after.tree or not tree.is_whole(*trees):
        return set()
    one, other = ({path for path, edit in tree.diff(each, work.tree).items() if not edit.old.exists} for each in trees)
    return one & other - tree.diff(work.staged, work.tree).keys()


def _is_as_left(tree: WorkingTree, work: Work, unseen: Collection[str], after: Work) -> bool:
    if (work.branch, work.head, work.staged) != (after.branch, after.head, after.staged):
        return False
    if work.tree == after.tree:
        return True
    if not tree.is_whole(after.tree):
        return False
    # A submodule that is not in the index is only an empty folder, which git does not see.
    edits = tree.diff(after.tree, work.tree)
    return all(covering(unseen, path) or SUBMODULE in (edit.old.mode, edit.new.mode) for path, edit in edits.items())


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
