"""Tells whether a snapshot is out of date: its work has been committed, merged or squashed since it was taken."""

import re
from collections.abc import Collection

from ccsync.git.bundles import pushed_parents
from ccsync.git.merge import merge_trees, with_own_side_of_markers
from ccsync.git.repository import encoded
from ccsync.git.survival import survival_in
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.item import Code
from ccsync.model.snapshots import Work


def is_finished(
    tree: WorkingTree, work: Work, code: Code, taken: float, *, seen: Work | None, keeps_branch: bool
) -> bool:
    """Whether the checkout's commits have overtaken a snapshot that was `taken` at that time.

    `seen` is an earlier state of its work that the clone has had. With `keeps_branch`, the user has asked for its
    branch and still has it.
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
        if is_same_branch or keeps_branch:
            return False  # on its own branch, a merge finds that there is nothing to do
        # One of the two branches was squashed into the other, which has the later commit.
        return not tree.is_clean(theirs) or _time_of(tree, work.head) >= _time_of(tree, theirs.head)
    if not changed <= _changed_later(tree, fork, [work.head], taken):
        return False

    # Others may well have changed the same files. It takes the same lines, leaving aside those that were here before.
    start = tree.tree_of(fork)
    if seen and seen.tree != theirs.tree and tree.has(seen) and tree.contains(seen.head, fork):
        start = seen.tree
    fresh = changed & tree.diff(start, theirs.tree).keys()
    draft, own = Work("", start, theirs.tree, theirs.tree), _own_addresses(tree, code)
    found = survival_in(tree, draft, committed, fresh).values()
    lines, half = sum(each.lines for each in found), sum(each.of for each in found) / 2
    if lines > half and _authors(tree, fork, [work.head], fresh) & own:
        return True
    merged = merge_trees(tree, start, committed, theirs.tree, "merge")
    if lines > half:  # others have committed most of it, so the rest is still wanted if it merges cleanly
        return bool(merged.collisions) or merged.tree == committed
    # Or the user has rewritten the lines. Only a commit that came from a remote can have been made with them at hand.
    pushed = pushed_parents(tree, work)
    if keeps_branch or not (merged.collisions and changed <= _changed_later(tree, fork, pushed, taken)):
        return False
    mergeable = survival_in(tree, draft, with_own_side_of_markers(tree, merged), fresh).values()
    is_mostly_new = sum(each.lines for each in mergeable) - lines > half
    return not is_mostly_new and _authors(tree, fork, pushed, merged.collisions) <= own


def _authors(tree: WorkingTree, fork: str, tips: Collection[str], paths: Collection[str]) -> set[str]:
    """Returns the addresses of those who have changed these files on the way from `fork` to `tips`."""
    options = ("--format=%ae", "--full-history", "--no-merges", "--no-show-signature")
    literal = {"GIT_LITERAL_PATHSPECS": "1"}
    feed = encoded([*tips, f"^{fork}", "--", *(path for path in paths if "\n" not in path)], "\n")
    return set(tree.git("log", *options, "--stdin", environment=literal, feed=feed).lower().split("\n"))


def _own_addresses(tree: WorkingTree, code: Code) -> set[str]:
    """Returns the addresses that the user commits under, on the two machines."""
    identity = tree.attempt("var", "GIT_AUTHOR_IDENT").output.decode("utf-8", "replace")
    return {address.lower() for address in (*re.findall("<(.+)>", identity), code.author) if address}


def _changed_later(tree: WorkingTree, fork: str, tips: Collection[str], taken: float) -> set[str]:
    """Returns the files that were changed on the way from `fork` to `tips`, after the time `taken`."""
    options = ("-z", "--format=", "--name-only", "--no-renames", "--no-show-signature", _later_than(taken))
    return set(tree.names("log", *options, *tips, "--not", fork, "--")) if tips else set()


def _time_of(tree: WorkingTree, commit: str) -> int:
    return int(tree.git("log", "-1", "--no-show-signature", "--format=%ct", commit, "--"))


def _was_merged(tree: WorkingTree, work: Work, code: Code, taken: float) -> bool:
    """Whether a branch whose commits the checkout has is one that was merged, and not one that was just begun."""
    head = code.work.head
    if tree.git("rev-list", "-1", _later_than(taken), f"{head}..{work.head}", "--"):
        return True
    was_unpushed = not code.lineage and head not in code.pushed_parents
    return was_unpushed and tree.is_pushed(head) and not tree.knows_branch(code.work.branch)


def _later_than(taken: float) -> str:
    return f"--max-age={int(taken) + 1}"
