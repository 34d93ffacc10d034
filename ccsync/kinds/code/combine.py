"""Works out what a checkout holds once it has taken the incoming snapshots. It only makes objects."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ccsync.git.exact import USUAL
from ccsync.git.look import Look
from ccsync.git.merge import Side, merge_trees
from ccsync.git.merge_work import Bases, WorkMerger
from ccsync.git.objects import Entry, covering, folders_above
from ccsync.git.survival import surviving_shares
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.set_aside import find_set_aside, fork_if_taken_back, holders_beside
from ccsync.machine.clones import Clone
from ccsync.model.lineage import mark
from ccsync.model.snapshots import (
    SetAside,
    Snapshot,
    Stamps,
    Work,
    forked_clones,
    has_seen,
    newly_set_aside,
    paths_set_aside,
    seen_by_both,
    stamped,
    union,
    with_sessions,
)

_MAX_BASES = 4


class Combination:
    """A checkout's work as the snapshots so far leave it."""

    def __init__(self, clone: Clone, tree: WorkingTree, look: Look, side: Side, marks: Collection[str]) -> None:
        """`marks` are those of the states that the checkout has exchanged in format 1."""
        self._clone, self._tree, self._look, self._side, self._marks = clone, tree, look, side, marks
        self.work = look.work
        self.snapshots: dict[str, Snapshot] = {}  # what the clone then remembers, by the key of the branch
        self.heads: dict[str, str] = {}  # the new commit of each branch
        self.collisions: set[str] = set()
        self.unmergeable: set[str] = set()  # those among them that collide only with content that git does not see
        self.stranded: list[str] = []  # the checkout's own changes that stand in the way of a switch
        self.strays: set[str] = set()  # files that have only just come for the branch that is left, and would go along
        self.dropped: set[str] = set()  # the paths whose uncommitted changes go away
        self.spared: set[str] = set()  # those whose changes stay, though the other side no longer has them
        self.is_merge = False  # both sides have contributed

    @property
    def permissions(self) -> tuple[Mapping[str, int], list[str]]:
        """The bits of the private files, and the paths that the other side has made private since the last time."""
        last, now = self._clone.state.snapshots.get(self.work.key), self._last(self.work.key)
        before, permissions = last.permissions if last else {}, now.permissions if now else {}
        uncommitted = self._tree.uncommitted(self.work) if permissions else {}
        new = [path for path, bits in permissions.items() if path != USUAL and before.get(path) != bits]
        return permissions, [path for path in new if path in uncommitted and not uncommitted[path].old.exists]

    def merge(self, code: Code) -> None:
        """Takes a snapshot of the branch that the checkout is on."""
        before = self.work
        set_aside = find_set_aside(self._tree, self._clone.id, self._last(before.key), before)
        self._merge(code, self._bases_for(code), set_aside)
        self._note_dropped(before)
        restored = self.dropped.intersection(self._clone.checkout_state(self._tree.path).restored)
        if restored and self._side != "theirs":
            staged = self._tree.with_paths_of(self.work.staged, before.staged, restored)
            self._make_own(
                Work(
                    before.branch,
                    self.work.head,
                    staged,
                    self._tree.with_paths_of(self.work.tree, before.tree, restored),
                )
            )
            self.dropped -= restored

    def _make_own(self, work: Work) -> None:
        """Departs from what the merge gave, as new work of this clone."""
        self.work, self.is_merge, last = work, True, self.snapshots[work.key]
        stamps = stamped(last.stamps, self._clone.id, work)
        self.snapshots[work.key] = replace(last, work=work, stamps=stamps, with_kept=None)

    def meet_unmergeable(self, paths: Collection[str], in_part: Collection[str]) -> None:
        """Takes note of files that would lose content which git does not see. Only the answer `theirs` lets them.

        `merge` lets those `in_part`, which lose it only where the other side has deleted something.
        """
        self.unmergeable.update(paths)
        if self.work.key == self._look.work.key:
            self.collisions.update(paths)
        else:
            self.stranded = sorted({*self.stranded, *paths})
        taken = {"theirs": paths, "merge": in_part, "mine": ()}[self._side]
        self.dropped.update(taken)
        if staying := set(paths) - set(taken):
            self.dropped -= staying
            files = self._tree.with_paths_of(self.work.tree, self._look.work.tree, staying)
            self._make_own(replace(self.work, tree=files))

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
        if last.in_checkout != self.work:
            last = replace(last, work=self.work, stamps=stamped(last.stamps, self._clone.id, self.work), with_kept=None)
        self.snapshots[self.work.key] = last

    def leave_out(self, blocked: Mapping[str, str]) -> None:
        """Keeps these paths as they are on disk. To the other machine, they are from now on not seen here."""
        tree, look = self._tree, self._look
        arriving = tree.diff(look.on_disk, self.work.tree)
        unplaced = [path for path, edit in arriving.items() if not edit.old.exists and covering(blocked, path)]
        # An ignored file that got into the index would be tracked, and so would travel.
        differing = {path for path, what in blocked.items() if what}
        added = {path: edit.old for path, edit in tree.diff(look.work.staged, self.work.staged).items()}
        found = tree.stat([path for path, old in added.items() if not old.exists and covering(differing, path)])
        unstaged = {
            path: added[path] for path, stat in found.items() if (stat.kind != "dir" if stat else path in differing)
        }
        self.work = replace(
            self.work,
            staged=tree.with_entries(self.work.staged, unstaged),
            tree=tree.with_paths_of(self.work.tree, look.on_disk, blocked),
        )
        last = _holding(self.snapshots[self.work.key], self.work)
        unseen = tuple(sorted({*last.unseen, *blocked}))
        self.snapshots[self.work.key] = replace(last, unseen=unseen, unplaced=tuple(unplaced))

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
        if not candidates:  # there may have been some, which a restored clone has forgotten
            return Bases((), are_all_here=False)
        here = [work for work in candidates if self._tree.has(work)]
        return Bases(here, here == candidates and not forked_clones(stamps, code.stamps))

    def _merge(self, code: Code, bases: Bases, set_aside: tuple[SetAside, ...] | None = None) -> None:
        """`set_aside` is what the checkout itself has set aside, if it is on the snapshot's branch."""
        tree, mine, last = self._tree, self.work, self._last(code.work.key) or Snapshot(self.work, {})
        is_idle = mine == last.in_checkout and has_seen(code.stamps, last.stamps)
        entries = newly_set_aside(last.stamps, code.stamps)
        if fork := self._fork_if_set_aside(bases, code.work, entries):
            # The changes of those commits stay, as uncommitted ones. So do the commits, if others build on them here.
            mine = replace(mine, head=fork) if mine.head == bases.works[0].head else mine
            bases = bases._replace(works=[replace(bases.works[0], head=fork)])
        spared = {path for base in bases.works for entry in entries for path in self._lost(base, code.work, entry)}
        still_away = paths_set_aside(union(last.stamps, code.stamps))
        released = (paths_set_aside(last.stamps) - still_away - spared).intersection(last.kept)
        works = [
            self._base_for(work, spared, {path: Entry(*last.kept[path]) for path in released}) for work in bases.works
        ]
        # An earlier base still has what was set aside since, which would make that pass for replaced.
        works[1:] = [replace(work, tree=tree.with_paths_of(work.tree, works[0].tree, still_away)) for work in works[1:]]
        is_pushed = code.work.head in code.pushed_parents
        merger = WorkMerger(tree, self._side, code.place.machine, theirs_is_pushed=is_pushed)
        merged = merger.merge(bases._replace(works=works), mine, code.work)

        kept, only_keeps = {}, False
        if waiting := spared | last.kept.keys() - released:
            extra = {path: edit.new for path, edit in tree.diff(code.work.tree, merged.tree).items()}
            staying = {path: extra[path] for path in waiting & extra.keys() - tree.uncommitted(code.work).keys()}
            shared = {path: Entry(*entry).blob for path, entry in last.kept.items()}
            kept = self._kept(staying, mine, shared | (tree.blobs_in(bases.works[0].tree, spared) if spared else {}))
            self.spared.update(spared & staying.keys())
            # Sent back, these would return to the checkout that they were just stashed from.
            has_nothing_else = merged.head == code.work.head and extra.keys() <= kept.keys()
            only_keeps = is_idle and has_nothing_else and not merger.collisions
        self._take(code, merged, merger.collisions, set_aside, only_keeps=only_keeps and merged != code.work)
        self.snapshots[merged.key] = replace(self.snapshots[merged.key], kept=kept)

    def _kept(self, staying: Mapping[str, Entry], mine: Work, shared: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """Returns the versions that go if the other side gives them up. A later edit here is not among them.

        `shared` has the id of each file as both sides had it.
        """
        kept = {}
        for path, own in self._tree.blobs_in(mine.tree, staying).items():
            if blob := staying[path].id if own == shared[path] else shared[path]:
                kept[path] = (staying[path].mode, blob)
        return kept

    def _fork_if_set_aside(self, bases: Bases, theirs: Work, entries: Sequence[SetAside]) -> str:
        """Returns the commit before those that both sides had, if the other has taken them back and set them aside."""
        tree, paths = self._tree, {path for entry in entries for path in entry.paths}
        fork = fork_if_taken_back(tree, bases.works[0].head, theirs.head) if paths and bases.works else ""
        return fork if fork and paths & tree.diff(tree.tree_of(fork), tree.tree_of(bases.works[0].head)).keys() else ""

    def _lost(self, base: Work, theirs: Work, entry: SetAside) -> set[str]:
        """Returns the changes of `base` that the other side has lost by this entry, and not discarded."""
        tree = self._tree
        shared, committed = tree.uncommitted(base), tree.diff(tree.tree_of(base.head), tree.tree_of(theirs.head))
        if not entry.holder:
            shares = surviving_shares(tree, base, theirs.tree, shared.keys() - tree.uncommitted(theirs).keys())
            return {path for path, share in shares.items() if share < 1 and path not in committed}
        # A commit may have renamed the file before its change was put away.
        old_names = {path for path in shared.keys() & committed.keys() if not committed[path].new.exists}
        names = old_names | {path for path in committed.keys() - shared if not committed[path].old.exists}
        return (shared.keys() & entry.paths) | (names if old_names and names.intersection(entry.paths) else set())

    def _base_for(self, base: Work, spared: Collection[str], released: Mapping[str, Entry]) -> Work:
        """Returns the base from which a merge keeps the spared changes, and follows the other side in the released."""
        if not (spared or released):
            return base
        tree, committed = self._tree, self._tree.tree_of(base.head)
        released = {path: entry for path, entry in released.items() if path not in tree.uncommitted(base)}
        files = tree.with_entries(tree.with_paths_of(base.tree, committed, spared), released)
        staged = tree.with_paths_of(base.staged, committed, spared)
        return replace(base, staged=tree.with_paths_of(staged, self.work.staged, released), tree=files)

    def _take(
        self,
        code: Code,
        merged: Work,
        collisions: Collection[str],
        set_aside: tuple[SetAside, ...] | None = None,
        *,
        only_keeps: bool = False,
    ) -> None:
        """Goes on from `merged`. With `only_keeps`, the clone offers the incoming work as it came."""
        incoming, last = code.snapshot, self._last(code.work.key) or Snapshot(merged, {})
        # A file that one side cannot see has been neither deleted there nor added here.
        unseen = {*self._look.unseen, *incoming.unseen}
        self.collisions.update(path for path in collisions if not covering(unseen, path))
        self.is_merge |= merged not in (self.work, code.work)
        self.work = self._with_unseen(merged, code)
        stamps, is_same = union(last.stamps, incoming.stamps), merged == code.work or only_keeps
        own = stamps[self._clone.id].set_aside if self._clone.id in stamps else ()
        if not (is_same and has_seen(incoming.stamps, last.stamps)) or set_aside not in (None, own):
            stamps, only_keeps = stamped(stamps, self._clone.id, self.work, set_aside), False
        self.snapshots[merged.key] = Snapshot(
            code.work if only_keeps else self.work,
            stamps,
            worked=max(incoming.worked, last.worked),
            took_along=incoming.took_along,
            unseen=tuple(sorted(unseen)),
            sessions=with_sessions(last.sessions, incoming.sessions),
            permissions=last.permissions | incoming.permissions,
            by_script=incoming.by_script if incoming.worked > last.worked else last.by_script,
            holders=holders_beside(self._tree, self.work, set_aside or own),
            with_kept=self.work if only_keeps else None,
        )
        if merged.branch:
            self.heads[merged.branch] = merged.head

    def _with_unseen(self, merged: Work, code: Code) -> Work:
        """Returns the merged work with the right version of each file that one of the two sides cannot see."""
        tree, mine, look = self._tree, self.work, self._look
        if code.unseen:  # those follow the commits, unless they have changes here
            own = {path for path in tree.uncommitted(mine) if covering(code.unseen, path)}
            committed = tree.tree_of(merged.head)
            # A file that was only taken out of git is still on the other machine's disk.
            untracked = [path for path, edit in tree.diff(mine.tree, committed).items() if not edit.new.exists]
            staged, files = (tree.with_paths_of(each, committed, code.unseen) for each in (merged.staged, merged.tree))
            staged_here = own & tree.diff(tree.tree_of(mine.head), mine.staged).keys()
            staged, files = (
                tree.with_paths_of(staged, mine.staged, staged_here),
                tree.with_paths_of(
                    files, mine.tree, own.union(path for path in untracked if covering(code.unseen, path))
                ),
            )
            merged = replace(merged, staged=staged, tree=files)
        files = tree.with_paths_of(merged.tree, mine.tree, look.unseen)
        # What found no place last time is tried again.
        again = [path for path in look.unplaced if not covering(code.unseen, path)] if mine.key == look.work.key else []
        return replace(merged, tree=tree.with_paths_of(files, code.work.tree, again))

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
        self.strays = staying.keys() & tree.diff(self._look.work.tree, left.tree).keys()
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
            edits = tree.diff(before.tree, self.work.tree)
            renamed = {edit.new.id for edit in edits.values() if not edit.old.exists}
            self.dropped.update(
                path for path, share in shares.items() if not share and edits[path].old.id not in renamed
            )
        if self._side == "theirs":
            self.dropped.update(replaced & self.collisions)


def _works(stamps: Stamps) -> list[Work]:
    """Returns the work of each stamp, the newest first."""
    return [stamp.work for stamp in sorted(stamps.values(), key=lambda stamp: -stamp.time)]


def _holding(snapshot: Snapshot, work: Work) -> Snapshot:
    """Returns the snapshot of a checkout that now holds this work, under the same stamps."""
    return replace(snapshot, with_kept=work) if snapshot.with_kept else replace(snapshot, work=work)
