"""Tells whether a snapshot is out of date: its work has been committed, merged or squashed since it was taken."""

from ccsync.git.survival import surviving_shares
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.item import Code
from ccsync.model.snapshots import Work


def is_finished(tree: WorkingTree, work: Work, code: Code, taken: float, *, keeps_branch: bool) -> bool:
    """Whether the checkout's commits have overtaken a snapshot that was `taken` at that time.

    With `keeps_branch`, the user has asked for its branch and still has it.
    """
    theirs, is_same_branch = code.work, work.key == code.work.key
    if not (work.head and theirs.head) or (is_same_branch and work.head == theirs.head):
        return False
    fork = tree.merge_base(work.head, theirs.head)
    if not fork:
        return False
    changed = tree.diff(tree.tree_of(fork), theirs.tree).keys()
    if not changed:
        return not (is_same_branch or keeps_branch) and _was_merged(tree, work, code, taken)
    committed = tree.tree_of(work.head)
    if fork == work.head:
        return False
    if not changed & tree.diff(theirs.tree, committed).keys():
        return not (is_same_branch or keeps_branch)  # on its own branch, a merge finds that there is nothing to do
    options = ("-z", "--format=", "--name-only", "--no-renames", "--no-show-signature", _later_than(taken))
    if not changed <= set(tree.names("log", *options, f"{fork}..{work.head}", "--")):
        return False
    if is_same_branch:
        return True
    # Two branches may well change the same files. It takes some of the same lines, or commits that others can see.
    shares = surviving_shares(tree, Work("", fork, theirs.tree, theirs.tree), committed, changed)
    return any(shares.values()) or (not keeps_branch and tree.is_pushed(work.head))


def _was_merged(tree: WorkingTree, work: Work, code: Code, taken: float) -> bool:
    """Whether a branch whose commits the checkout has is one that was merged, and not one that was just begun."""
    head = code.work.head
    if tree.git("rev-list", "-1", _later_than(taken), f"{head}..{work.head}", "--"):
        return True
    was_unpushed = not code.lineage and head not in code.pushed_parents
    return was_unpushed and tree.is_pushed(head) and not tree.knows_branch(code.work.branch)


def _later_than(taken: float) -> str:
    return f"--max-age={int(taken) + 1}"
