"""Tells the changes that the user has only set aside from those that they have discarded.

A change that has left a checkout is set aside while a stash has it, or an unpushed commit on another branch. The other
machines then keep it.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.git.survival import Versions, survival_of, surviving_shares
from ccsync.git.working_tree import WorkingTree
from ccsync.model.snapshots import SetAside, Snapshot, Work

_MAX_HOLDERS = 20  # of each sort, the newest
_CLOCK_SLACK = 60


class _Holder(NamedTuple):
    """A stash, or an unpushed commit on another branch."""

    commit: str
    time: int
    base: str  # the commit that its changes start from
    untracked: str = ""  # of a stash: the commit of its untracked files
    is_tip: bool = True


def find_set_aside(tree: WorkingTree, clone: str, last: Snapshot | None, work: Work) -> tuple[SetAside, ...]:
    """Returns what the clone has set aside, now that the branch's last snapshot has become `work`."""
    if last is None:
        return ()
    earlier, before = last.set_aside_by(clone), last.in_checkout
    if before != work and not tree.has(before):
        return (*(each for each in earlier if each.holder), SetAside("", ()))
    changed = tree.uncommitted(before).keys() & tree.diff(before.tree, work.tree).keys() if before != work else set()
    if not (changed or any(each.holder for each in earlier)):
        return earlier
    holders = {each.commit: each for each in (*_stashes(tree), *_unpushed_elsewhere(tree, work))}
    found = [_still_away(tree, each, holders.get(each.holder), work) if each.holder else each for each in earlier]
    tips = [holder for holder in holders.values() if holder.is_tip]
    found += _newly_away(tree, tips, before, work, changed, last.time / 1000 - _CLOCK_SLACK) if tips else []
    return tuple(each for each in found if each.paths or not each.holder)


def _stashes(tree: WorkingTree) -> list[_Holder]:
    options = ("--walk-reflogs", "--ignore-missing", "--no-show-signature", "--format=%H %ct %P")
    lines = [line.split() for line in tree.git("log", *options, "refs/stash", "--").splitlines()]
    return [
        _Holder(commit, int(time), parents[0], "".join(parents[2:3]), position < _MAX_HOLDERS)
        for position, (commit, time, *parents) in enumerate(lines)
        if parents
    ]


def _unpushed_elsewhere(tree: WorkingTree, work: Work) -> list[_Holder]:
    commits = ("--branches", "--not", "--remotes", *filter(None, [work.head]), "--")
    listed = tree.git("rev-list", "--timestamp", "--parents", "--topo-order", *commits)
    lines = [line.split() for line in listed.splitlines()]
    bases: dict[str, str] = {}
    for _, commit, *parents in reversed(lines):
        bases[commit] = bases.get(parents[0], parents[0]) if parents else tree.tree_of("")
    with_children = {parent for _, _, *parents in lines for parent in parents}
    tips = sorted((int(time), commit) for time, commit, *_ in lines if commit not in with_children)[-_MAX_HOLDERS:]
    return [_Holder(commit, int(time), bases[commit], "", (int(time), commit) in tips) for time, commit, *_ in lines]


def _changes_in(tree: WorkingTree, holder_paths: Sequence[tuple[_Holder, str]]) -> dict[tuple[_Holder, str], Versions]:
    """Returns the files that each holder changes, of those given. `other` is left empty."""
    places = [
        (commit, path)
        for holder, path in holder_paths
        for commit in (holder.base, holder.commit, holder.untracked or holder.commit)
    ]
    blobs = tree.blobs_at(places)
    found = zip(holder_paths, blobs[::3], blobs[1::3], blobs[2::3], strict=True)
    versions = {key: Versions(base, untracked or tracked, "") for key, base, tracked, untracked in found}
    return {key: each for key, each in versions.items() if each.committed != each.changed}


def _still_away(tree: WorkingTree, entry: SetAside, holder: _Holder | None, work: Work) -> SetAside:
    """Returns the entry without the changes that are back in the checkout, or whose holder has gone."""
    if holder is None:
        return replace(entry, paths=())
    now = tree.blobs_in(work.tree, entry.paths)
    changes = _changes_in(tree, [(holder, path) for path in entry.paths])
    back = survival_of(tree, {path: each._replace(other=now[path]) for (_, path), each in changes.items()})
    return replace(entry, paths=tuple(path for path, survival in back.items() if survival.share < 0.5))


def _newly_away(
    tree: WorkingTree, holders: Sequence[_Holder], before: Work, work: Work, changed: Collection[str], since: float
) -> list[SetAside]:
    """Returns the changes of `before` that `work` lacks and a holder has. `since` is when `before` was taken."""
    left = {path: share for path, share in surviving_shares(tree, before, work.tree, changed).items() if share < 1}
    changes = _changes_in(tree, [(holder, path) for holder in holders for path in sorted(left)])
    own = tree.uncommitted(before)
    versions = {
        key: Versions(own[key[1]].old.blob, own[key[1]].new.blob, each.changed) for key, each in changes.items()
    }
    by_holder: dict[str, list[str]] = {}
    for (holder, path), survival in survival_of(tree, versions).items():
        if path not in left:
            continue
        has_the_lines = survival.share >= 0.5 and survival.share > left[path]
        # The file may have been worked on between the snapshot and the stash, until nothing of it was the same.
        has_the_file = holder.time >= since and not left[path] and path not in tree.uncommitted(work)
        if has_the_lines or has_the_file:
            by_holder.setdefault(holder.commit, []).append(path)
            del left[path]
    return [SetAside(commit, tuple(paths)) for commit, paths in by_holder.items()]
