"""Works out what a checkout holds once it has taken the incoming snapshots. It only makes objects."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ccsync.git.merge import Side, merge_trees
from ccsync.git.merge_work import Bases, WorkMerger
from ccsync.git.objects import covering, folders_above
from ccsync.git.survival import surviving_shares
from ccsync.git.working_tree import Look, WorkingTree
from ccsync.kinds.code.item import Code
from ccsync.machine.clones import Clone
from ccsync.model.lineage import mark
from ccsync.model.snapshots import Snapshot, Stamps, Work, has_seen, seen_by_both, stamped, union, with_sessions

_MAX_BASES = 4


class Combination:
    """A checkout's work as the snapshots so far leave it."""

    def __init__(self, clone: Clone, tree: WorkingTree, look: Look, side: Side, marks: Collection[str]) -> None:
        """`marks` are those of the states that the checkout has exchanged in format 1."""
        self._clone, self._tree, self._unseen, self._side, self._marks = clone, tree, set(look.unseen), side, marks
        self.work = look.work
        self.snapshots: dict[str, Snapshot] = {}  # what the clone then remembers, by the key of the branch
        self.heads: dict[str, str] = {}  # the new commit of each branch
        self.collisions: set[str] = set()
        self.stranded: list[str] = []  # the checkout's own changes that stand in the way of a switch
        self.dropped: set[str] = set()  # the paths whose uncommitted changes go away
        self.is_merge = False  # both sides have contributed

    def merge(self, code: Code) -> None:
        """Takes a snapshot of the branch that the checkout is on."""
        before = self.work
        self._merge(code, self._bases_for(code))
        self._note_dropped(before)
        restored = self.dropped.intersection(self._clone.checkout_state(self._tree.path).restored)
        if restored and self._side != "theirs":
            self._keep(restored, before)

    def _keep(self, paths: Collection[str], before: Work) -> None:
        """Keeps changes that the other side has dropped, as new work of this clone."""
        staged = self._tree.with_paths_of(self.work.staged, before.staged, paths)
        self.work = replace(self.work, staged=staged, tree=self._tree.with_paths_of(self.work.tree, before.tree, paths))
        last = self.snapshots[self.work.key]
        stamps = stamped(last.stamps, self._clone.id, self.work)
        self.snapshots[self.work.key] = replace(last, work=self.work, stamps=stamps)
        self.dropped.difference_update(paths)
        self.is_merge = True

    def switch(self, codes: Sequence[Code], tip: str, *, is_news: bool) -> None:
        """Goes to the branch of these snapshots, which is at `tip` here, or does not exist."""
        tree, left, first = self._tree, self.work, codes[0]
        last = self._last(first.work.key)
        self.work = tree.clean(first.work.branch, tip)
        if not tip:
            self._take(first, first.work, ())
        elif is_news or last is None:
            # What was uncommitted on that branch is not in this checkout, and that is no sign that it was dropped.
            self._merge(first, Bases([tree.clean(base.branch, base.head) for base in self._bases_for(first).works[:1]]))
        elif last.work.head == tip and tree.has(last.work):
            self.work = last.work
        for code in codes[1:]:
            self._merge(code, self._bases_for(code))
        self._bring_own_changes(left, {code.took_along for code in codes})
        self._note_dropped(left)
        last = self._last(self.work.key) or first.snapshot
        if last.work != self.work:
            last = replace(last, work=self.work, stamps=stamped(last.stamps, self._clone.id, self.work))
        self.snapshots[self.work.key] = last

    def leave_out(self, blocked: Mapping[str, str], look: Look) -> None:
        """Keeps these paths as they are on disk. To the other machine, they are from now on not seen here."""
        tree, paths = self._tree, blocked.keys()
        # An ignored file that got into the index would be tracked, and so would travel.
        differing = {path for path, what in blocked.items() if what}
        added = {path: edit.old for path, edit in tree.diff(look.work.staged, self.work.staged).items()}
        found = tree.stat([path for path, old in added.items() if not old.exists and covering(differing, path)])
        unstaged = {path: added[path] for path, stat in found.items() if stat and stat.kind != "dir"}
        self.work = replace(
            self.work,
            staged=tree.with_entries(self.work.staged, unstaged),
            tree=tree.with_paths_of(self.work.tree, look.on_disk, paths),
        )
        last = self.snapshots[self.work.key]
        self.snapshots[self.work.key] = replace(last, work=self.work, unseen=tuple(sorted({*last.unseen, *paths})))

    def _last(self, key: str) -> Snapshot | None:
        return self.snapshots.get(key) or self._clone.state.snapshots.get(key)

    def _bases_for(self, code: Code) -> Bases:
        """Returns the last snapshots that both sides have seen, as far as their objects are here."""
        last = self._last(code.work.key)
        stamps = last.stamps if last else {}
        candidates = seen_by_both(stamps, code.stamps)
        if not candidates:
            # One of the two has only exchanged in format 1 so far.
            candidates = [work for work in (self.work, *_works(stamps)) if mark(work.digest) in code.earlier_marks]
            candidates += [work for work in _works(code.stamps) if mark(work.digest) in self._marks][:1]
        candidates = list(dict.fromkeys(candidates))[:_MAX_BASES]
        if candidates and candidates[0] in (self.work, code.work):
            return Bases(candidates[:1])
        here = [work for work in candidates if self._tree.has(work)]
        return Bases(here, here == candidates)

    def _merge(self, code: Code, bases: Bases) -> None:
        merger = WorkMerger(
            self._tree, self._side, code.place.machine, theirs_is_pushed=code.work.head in code.pushed_parents
        )
        self._take(code, merger.merge(bases, self.work, code.work), merger.collisions)

    def _take(self, code: Code, merged: Work, collisions: Collection[str]) -> None:
        incoming, last = code.snapshot, self._last(code.work.key)
        # A file that one side cannot see has been neither deleted there nor added here.
        unseen = {*self._unseen, *incoming.unseen}
        self.collisions.update(path for path in collisions if not covering(unseen, path))
        self.is_merge |= merged not in (self.work, code.work)
        self.work = replace(merged, tree=self._tree.with_paths_of(merged.tree, self.work.tree, unseen))
        stamps = union(last.stamps if last else {}, incoming.stamps)
        if merged != code.work or not has_seen(incoming.stamps, stamps):
            stamps = stamped(stamps, self._clone.id, self.work)
        worked = max(incoming.worked, last.worked if last else 0)
        sessions = with_sessions(last.sessions if last else {}, incoming.sessions)
        self.snapshots[merged.key] = Snapshot(
            self.work, stamps, worked, incoming.took_along, tuple(sorted(unseen)), sessions
        )
        if merged.branch:
            self.heads[merged.branch] = merged.head

    def _bring_own_changes(self, left: Work, taken_along: Collection[str]) -> None:
        """Keeps the untracked files of the branch that is left, and finds the changes that cannot simply stay."""
        tree, target = self._tree, self.work
        unstaged, differing = tree.diff(left.staged, left.tree), tree.diff(left.tree, target.tree)
        own = tree.uncommitted(left).keys() & differing.keys()
        if left.tree in taken_along:
            return
        for earlier in filter(None, taken_along):
            if own and tree.is_whole(earlier):
                own &= tree.diff(earlier, left.tree).keys()
        added = [path for path, edit in differing.items() if not edit.old.exists]
        staying, folders = {}, {folder for path in added for folder in folders_above(path)}
        for path in own:
            is_untracked = path in unstaged and not unstaged[path].old.exists
            if is_untracked and not differing[path].new.exists and path not in folders and not covering(added, path):
                staying[path] = differing[path].old
        shares = surviving_shares(tree, left, target.tree, own - staying.keys())
        only_staged = tree.diff(tree.tree_of(left.head), left.staged).keys() & unstaged.keys()
        only_staged &= tree.diff(left.staged, target.staged).keys()
        self.stranded = sorted({path for path, share in shares.items() if share < 1} | only_staged)

        files = target.tree
        if self.stranded and self._side == "merge":
            committed = tree.tree_of(left.head)
            merged = merge_trees(
                tree, committed, tree.with_paths_of(committed, left.tree, self.stranded), files, "merge"
            )
            files = merged.tree
            self.collisions.update(merged.collisions)
            self.is_merge = True
        elif self._side == "theirs":
            self.dropped.update(self.stranded)
        self.work = replace(target, tree=tree.with_entries(files, staying))

    def _note_dropped(self, before: Work) -> None:
        tree = self._tree
        if before.tree == self.work.tree:
            return
        replaced = tree.uncommitted(before).keys() & tree.diff(before.tree, self.work.tree).keys()
        if replaced:
            shares = surviving_shares(tree, before, self.work.tree, replaced - tree.uncommitted(self.work).keys())
            self.dropped.update(path for path, share in shares.items() if share == 0)
        if self._side == "theirs":
            self.dropped.update(replaced & self.collisions)


def _works(stamps: Stamps) -> list[Work]:
    """Returns the work of each stamp, the newest first."""
    return [stamp.work for stamp in sorted(stamps.values(), key=lambda stamp: -stamp.time)]
