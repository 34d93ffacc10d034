"""Tells the changes that the user has only set aside from those that they have discarded.

A change that has left a checkout is set aside while a holder has it: a stash, an unpushed commit on another branch or
a tag, or another worktree. The other machines then keep it.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ccsync.files.private import name_for
from ccsync.git.conversion import ids_on_disk
from ccsync.git.look import unreadable_among
from ccsync.git.objects import PLAIN, Entry
from ccsync.git.survival import Versions, survival_of, surviving_shares
from ccsync.git.working_tree import WorkingTree
from ccsync.model.snapshots import SetAside, Snapshot, Work

_MAX_HOLDERS = 20  # of each sort, the newest


class _Holder(NamedTuple):
    sort: Literal["stash", "commit", "worktree"]
    name: str  # its commit, or a hash of the worktree's path
    files: str  # a commit or a tree
    base: str  # the commit that its changes start from
    untracked: str = ""  # of a stash: the commit of its untracked files
    is_recent: bool = True  # only such a one is searched for changes that have just left


def holders_beside(tree: WorkingTree, work: Work, set_aside: Collection[SetAside]) -> tuple[str, ...]:
    """Returns a snapshot's `holders`. They matter only if it has unpushed work, in the checkout or away."""
    if tree.is_clean(work) and not set_aside and (not work.head or tree.is_pushed(work.head)):
        return ()
    return tuple(each.name for each in (*_stashes(tree), *_unpushed_elsewhere(tree, work)) if each.is_recent)


def find_set_aside(tree: WorkingTree, clone: str, last: Snapshot | None, work: Work) -> tuple[SetAside, ...]:
    """Returns what the clone has set aside, now that the branch's last snapshot has become `work`."""
    if last is None:
        return ()
    earlier, before = last.set_aside_by(clone), last.in_checkout
    held = [each for each in earlier if each.holder]
    if before != work and not tree.has(before):
        return (*held, SetAside("", ()))
    before = _with_commits_taken_back(tree, before, work.head)
    changed = tree.uncommitted(before).keys() & tree.diff(before.tree, work.tree).keys() if before != work else set()
    left = {path: share for path, share in surviving_shares(tree, before, work.tree, changed).items() if share < 1}
    if not (left or held):
        return earlier

    gone = {*left, *(path for each in held for path in each.paths)} - tree.uncommitted(work).keys()
    everywhere = (*_stashes(tree), *_unpushed_elsewhere(tree, work), *_other_worktrees(tree, work, gone))
    holders = {each.name: each for each in everywhere}
    recent = [each for each in holders.values() if each.is_recent]
    new = [each for each in recent if each.name not in last.holders]
    entries = [each for each in earlier if not each.holder]
    for entry in held:
        if entry.holder in holders:
            entries.append(_still_away(tree, entry, holders[entry.holder], before, work))
        else:  # as when a stash was popped on another branch
            paths = _changes_in(tree, new, gone.intersection(entry.paths))
            entries += _grouped({path: holder for holder, path in paths}, entry.time)
    entries += _grouped(_newly_away(tree, recent, new, before, work, left))
    return tuple(each for each in entries if each.paths or not each.holder)


def fork_if_taken_back(tree: WorkingTree, old: str, new: str) -> str:
    """Returns where a branch's new commit parts from its old one, if that was unpushed and has left the branch."""
    fork = tree.merge_base(old, new) if old and new and old != new else ""
    return fork if fork not in ("", old) and not tree.is_pushed(old) else ""


def _with_commits_taken_back(tree: WorkingTree, before: Work, head: str) -> Work:
    """Returns the work with those changes as uncommitted that the branch has lost, and not by an amend or a rebase."""
    if not (fork := fork_if_taken_back(tree, before.head, head)):
        return before
    start, old, new = map(tree.tree_of, (fork, before.head, head))
    return replace(before, head=tree.with_paths_of(old, start, tree.diff(start, old).keys() - tree.diff(start, new)))


def _stashes(tree: WorkingTree) -> list[_Holder]:
    options = ("--walk-reflogs", "--ignore-missing", "--no-show-signature", "--format=%H %P")
    lines = [line.split() for line in tree.git("log", *options, "refs/stash", "--").splitlines()]
    return [
        _Holder("stash", commit, commit, parents[0], "".join(parents[2:3]), position < _MAX_HOLDERS)
        for position, (commit, *parents) in enumerate(lines)
        if parents
    ]


def _unpushed_elsewhere(tree: WorkingTree, work: Work) -> list[_Holder]:
    tips = ("--ignore-missing", "--branches", "--tags", *_left_detached(tree))
    commits = (*tips, "--not", "--remotes", *filter(None, [work.head]), "--")
    lines = [line.split() for line in tree.git("rev-list", "--parents", "--date-order", *commits).splitlines()]
    bases: dict[str, str] = {}
    for commit, *parents in reversed(lines):
        bases[commit] = bases.get(parents[0], parents[0]) if parents else tree.tree_of("")
    with_children = {parent for _, *parents in lines for parent in parents}
    recent = [commit for commit, *_ in lines if commit not in with_children][:_MAX_HOLDERS]
    return [_Holder("commit", commit, commit, bases[commit], "", commit in recent) for commit, *_ in lines]


def _left_detached(tree: WorkingTree) -> list[str]:
    """Returns the last commits that the checkout has left while it was on no branch. Only its reflog may have them."""
    options = ("--walk-reflogs", f"-{_MAX_HOLDERS}", "--ignore-missing", "--no-show-signature", "--format=%gs")
    return re.findall(r"(?m)^checkout: moving from ([0-9a-f]{40,64}) ", tree.git("log", *options, "HEAD", "--"))


def _other_worktrees(tree: WorkingTree, work: Work, paths: Collection[str]) -> list[_Holder]:
    """Returns the checkouts that are on other branches, as far as these paths go."""
    holders = []
    for folder in sorted(path for path, key in tree.worktrees().items() if key != work.key) if paths else ():
        other = tree.in_worktree(folder)
        files = other.plain_files(paths)
        blobs = ids_on_disk(other, set(files) - set(unreadable_among(other, files)), keep=True)
        if blobs and (head := other.commit_of("HEAD")):
            entries = {path: Entry(PLAIN, blob) for path, blob in blobs.items()}
            holders.append(_Holder("worktree", name_for(folder), tree.with_entries(head, entries), head))
    return holders


def _changes_in(
    tree: WorkingTree, holders: Sequence[_Holder], paths: Collection[str]
) -> dict[tuple[_Holder, str], Versions]:
    """Returns those of these files that each holder changes. `other` is left empty."""
    keys = [(holder, path) for holder in holders for path in sorted(paths)]
    places = [(files, path) for each, path in keys for files in (each.base, each.files, each.untracked or each.files)]
    blobs = tree.blobs_at(places)
    found = zip(keys, blobs[::3], blobs[1::3], blobs[2::3], strict=True)
    versions = {key: Versions(base, untracked or tracked, "") for key, base, tracked, untracked in found}
    return {key: each for key, each in versions.items() if each.committed != each.changed}


def _still_away(tree: WorkingTree, entry: SetAside, holder: _Holder, before: Work, work: Work) -> SetAside:
    """Returns the entry without the changes that have come back into the checkout."""
    then, now = (tree.blobs_in(each.tree, entry.paths) for each in (before, work))
    changes = {path: each for (_, path), each in _changes_in(tree, [holder], entry.paths).items()}
    back = survival_of(
        tree, {path: each._replace(other=now[path], apart_from=then[path]) for path, each in changes.items()}
    )
    away = {path for path, survival in back.items() if survival.share < 0.5}
    if holder.sort == "stash":
        away |= set(entry.paths) - back.keys() - tree.uncommitted(work).keys()
    return replace(entry, paths=tuple(sorted(away)))


def _newly_away(
    tree: WorkingTree,
    holders: Sequence[_Holder],
    new: Sequence[_Holder],
    before: Work,
    work: Work,
    left: Mapping[str, float],
) -> dict[str, _Holder]:
    """Returns who holds each change of `before` that `work` lacks. `left` has the share of it that is still there."""
    own, now, changes = tree.uncommitted(before), tree.blobs_in(work.tree, left), _changes_in(tree, holders, left)
    versions = {
        (holder, path): Versions(own[path].old.blob, own[path].new.blob, each.changed, now[path])
        for (holder, path), each in changes.items()
    }
    found: dict[str, _Holder] = {}
    for (holder, path), survival in survival_of(tree, versions).items():
        if survival.share >= 0.5:
            found.setdefault(path, holder)
    # Before it was put away, a file may have been rewritten, or renamed, until nothing of it was the same.
    for path in {path for path, share in left.items() if not share} - tree.uncommitted(work).keys():
        with_the_file = [each for each in new if each.sort != "worktree" and (each, path) in changes]
        for holder in (*with_the_file, *(each for each in new if each.sort == "stash")):
            found.setdefault(path, holder)
    return found


def _grouped(holders: Mapping[str, _Holder], time: int = 0) -> list[SetAside]:
    paths: dict[str, list[str]] = {}
    for path, holder in sorted(holders.items()):
        paths.setdefault(holder.name, []).append(path)
    return [SetAside(name, tuple(each), time) for name, each in paths.items()]
