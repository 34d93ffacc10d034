"""Changes a checkout as planned, and changes it back."""

import msgspec
from msgspec import Struct

from ccsync.errors import Busy
from ccsync.git.work import Work, WorkingTree
from ccsync.kinds.base import Delivery, Undoing
from ccsync.kinds.code.plan import CodeStep
from ccsync.model.place import Place


class _JournalEntry(Struct, tag="code", omit_defaults=True):
    checkout: str
    before: Work
    after: Work
    branch_was: str  # the commit that the incoming branch pointed at
    worktree_of: str  # set if the checkout was made by this run
    removed_worktree_of: str = ""  # set if it was removed by this run


def apply_step(step: CodeStep, place: Place, delivery: Delivery) -> None:
    machine, wanted, path = delivery.machine, step.item.work, place.checkout
    if step.bundle:
        repository = machine.working_tree(path if machine.files.stat([path])[0] else place.root)
        repository.receive(wanted, step.bundle)
        if step.keep_as:
            repository.git("update-ref", "--create-reflog", step.keep_as, repository.commit(wanted))
    if step.switch:
        before, branch_was, is_new_worktree = step.switch
        tree = machine.working_tree(path)
        if is_new_worktree:
            machine.working_tree(place.root).add_worktree(path, wanted.head)
            before = tree.work()
        entry = _JournalEntry(path, before, wanted, branch_was, place.root if is_new_worktree else "")
        delivery.journal.record([(entry, None)])
        with machine.checkout_lock(place.main):
            tree.switch(before, wanted)
    if step.lineage:
        machine.sync_state.set_lineage(path, step.lineage)


def checkout_in(entry: bytes) -> str:
    return msgspec.json.decode(entry, type=_JournalEntry).checkout


def undo_entry(entry: bytes, undoing: Undoing) -> bool:
    """Takes back one switch. Returns False if the checkout was never changed."""
    change = msgspec.json.decode(entry, type=_JournalEntry)
    with undoing.machine.checkout_lock(undoing.machine.place_of(change.checkout).main):
        return _switch_back(change, undoing)


def _switch_back(entry: _JournalEntry, undoing: Undoing) -> bool:
    machine, journal = undoing.machine, undoing.journal
    if entry.removed_worktree_of and machine.files.stat([entry.checkout]) == [None]:
        if not journal:
            return True
        machine.working_tree(entry.removed_worktree_of).add_worktree(entry.checkout, entry.after.head)
    tree = machine.working_tree(entry.checkout) if journal else machine.scratch_tree(entry.checkout)
    current = tree.work()
    if current == entry.before and not entry.worktree_of:
        return False
    if current != entry.after or (entry.worktree_of and tree.has_ignored_files()):
        raise undoing.changed_since
    branch_is = _commit_of_old_branch(tree, entry, undoing)
    if obstacle := tree.obstacle(current, entry.before):
        raise Busy(obstacle)
    if not journal:
        return True
    worktrees = entry.removed_worktree_of, entry.worktree_of
    journal.record([(_JournalEntry(entry.checkout, current, entry.before, branch_is, *worktrees), None)])
    tree.switch(current, entry.before)
    if entry.after.branch:
        tree.set_branch(entry.after.branch, entry.branch_was)
    if entry.worktree_of:
        machine.working_tree(entry.worktree_of).git("worktree", "remove", "--", entry.checkout)
    machine.forget(entry.checkout)
    return True


def _commit_of_old_branch(tree: WorkingTree, entry: _JournalEntry, undoing: Undoing) -> str:
    """Returns where the branch to go back to is now. Raises if it has got commits that going back would drop."""
    branch = entry.before.branch
    commit = tree.commit_of(f"refs/heads/{branch}") if branch else ""
    if branch != entry.after.branch and not tree.contains(entry.before.head, commit):
        raise undoing.changed_since
    return commit
