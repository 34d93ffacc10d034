"""Merges two snapshots of one branch: their files, their commits and their indexes. It only makes objects."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ccsync.git.merge import Merged, Side, merge_trees
from ccsync.git.objects import AS_CCSYNC, Objects, covering
from ccsync.git.repository import encoded
from ccsync.git.survival import surviving_shares
from ccsync.model.snapshots import Work

NO_COMMON_COMMIT = "the whole history"
_MAX_REPLAYED = 100


class Bases(NamedTuple):
    """The snapshots that both sides have seen. There are several where machines have exchanged crosswise."""

    works: Sequence[Work] = ()  # the newest first
    are_all_here: bool = True


class WorkMerger:
    """Merges incoming work into the checkout's own, and collects the paths at which they collide."""

    def __init__(self, objects: Objects, side: Side, source: str, *, theirs_is_pushed: bool) -> None:
        """`source` names the other machine in a merge commit."""
        self._objects, self._side, self._source, self._theirs_is_pushed = objects, side, source, theirs_is_pushed
        self._side_in_git: Side = "theirs" if side == "theirs" else "mine"  # markers are never staged or committed
        self.collisions: set[str] = set()

    def merge(self, bases: Bases, mine: Work, theirs: Work) -> Work:
        """Returns the work of both."""
        objects, base = self._objects, next(iter(bases.works), None)
        if theirs in (base, mine):
            return mine
        if mine == base:
            return theirs
        common, *crosswise = objects.merge_bases(mine.head, theirs.head) or [""]
        if base is None and not common and mine.head and theirs.head:
            self.collisions.add(NO_COMMON_COMMIT)
            return theirs if self._side == "theirs" else mine
        works = [self._caught_up(work, common) for work in bases.works] or [objects.clean(mine.branch, common)]
        works += [*bases.works, *(objects.clean(mine.branch, commit) for commit in crosswise)]
        works = list(dict.fromkeys(works))
        files = self._merge_files(Bases(works, bases.are_all_here), mine, theirs)
        head, in_commits = self._merge_heads(base.head if base else common, common, mine, theirs, files)

        # What neither side has changed since its own commit is as the new commit has it.
        committed = objects.tree_of(head)
        changed = {*objects.uncommitted(mine), *objects.uncommitted(theirs), *in_commits}
        colliding = set(files.collisions)
        if any(covering(colliding, path) for path in changed) or any(covering(changed, path) for path in colliding):
            self.collisions.update(files.collisions)
        tree = files.tree
        if not (self.collisions or self._has_renames(changed, files, mine, theirs)):
            tree = objects.with_paths_of(committed, files.tree, changed)
        return Work(mine.branch, head, self._merge_indexes(works[0], mine, theirs, committed), tree)

    def _has_renames(self, changed: Collection[str], files: Merged, mine: Work, theirs: Work) -> bool:
        """Whether a change may have followed its file to another name."""
        gone = (self._objects.diff(side.tree, files.tree) for side in (mine, theirs))
        return any(path in edits and not edits[path].new.exists for edits in gone for path in changed)

    def _merge_files(self, bases: Bases, mine: Work, theirs: Work) -> Merged:
        objects, sides = self._objects, ((mine.head, mine.tree), (theirs.head, theirs.tree))
        base, *others = [self._without_dropped(work.head, work.tree, *sides) for work in bases.works]
        merged = merge_trees(objects, base, mine.tree, theirs.tree, self._side)
        for other in others:
            if merged.collisions:  # a file may have come to both sides by way of this one
                still = merge_trees(objects, other, mine.tree, theirs.tree, "merge").collisions
                base = objects.with_paths_of(base, other, set(merged.collisions) - set(still))
                merged = merge_trees(objects, base, mine.tree, theirs.tree, self._side)
        for earlier, later in ((mine.tree, theirs.tree), (theirs.tree, mine.tree)):
            if merged.collisions and not bases.are_all_here:
                base = objects.with_paths_of(base, earlier, self._gone_on_from(base, earlier, later, merged.collisions))
                merged = merge_trees(objects, base, mine.tree, theirs.tree, self._side)
        return merged

    def _gone_on_from(self, base: str, earlier: str, later: str, paths: Collection[str]) -> list[str]:
        """Returns the files in which `later` has every line that `earlier` has added to the base, or removed."""
        changed = self._objects.diff(base, earlier).keys() & set(paths)
        shares = surviving_shares(self._objects, Work("", base, earlier, earlier), later, changed)
        return [path for path, share in shares.items() if share == 1]

    def _merge_indexes(self, base: Work, mine: Work, theirs: Work, committed: str) -> str:
        objects = self._objects
        staged = {path for side in (mine, theirs) for path in objects.diff(objects.tree_of(side.head), side.staged)}
        if not staged:
            return committed
        start = self._without_dropped(base.head, base.staged, (mine.head, mine.staged), (theirs.head, theirs.staged))
        index = merge_trees(objects, start, mine.staged, theirs.staged, self._side_in_git)
        # Where only the staged versions collide, the merged file is left unstaged.
        return objects.with_paths_of(committed, index.tree, staged - (set(index.collisions) - self.collisions))

    def _caught_up(self, base: Work, common: str) -> Work:
        """Returns the base with the commits that both sides have got since, as by `git pull`."""
        objects = self._objects
        fork = objects.merge_base(base.head, common)
        if fork == common:
            return base
        before, now = objects.tree_of(fork), objects.tree_of(common)
        staged = merge_trees(objects, before, base.staged, now, "theirs").tree
        return Work(base.branch, common, staged, merge_trees(objects, before, base.tree, now, "theirs").tree)

    def _without_dropped(self, head: str, tree: str, mine: tuple[str, str], theirs: tuple[str, str]) -> str:
        """Takes out of the base the changes that one side has dropped, and the other has gone on with or committed.

        The merge then sees them as new, so a `git stash` on one machine undoes no work on the other. Each side is
        given as its commit and a tree.
        """
        objects, committed = self._objects, self._objects.tree_of(head)
        changed, paths = objects.diff(committed, tree).keys(), set()
        for (_, one_tree), (other_head, other_tree) in ((mine, theirs), (theirs, mine)):
            if changed and (dropped := changed - objects.diff(committed, one_tree).keys()):
                paths |= dropped & {
                    *objects.diff(tree, other_tree),
                    *objects.diff(committed, objects.tree_of(other_head)),
                }
        return objects.with_paths_of(tree, committed, paths)

    def _merge_heads(
        self, base: str, common: str, mine: Work, theirs: Work, files: Merged
    ) -> tuple[str, Sequence[str]]:
        """Returns the commit that the branch is to point at, and the paths at which the commits collide."""
        if not theirs.head or theirs.head in (base, mine.head):
            return mine.head, ()
        if mine.head in (base, common):
            return theirs.head, ()
        if theirs.head == common:
            return mine.head, ()
        objects = self._objects
        # After an amend or a rebase, the commits that were exchanged tell more than the older one in common.
        start = base if objects.contains(base, common) else common
        own, incoming = objects.tree_of(mine.head), objects.tree_of(theirs.head)
        tree, collisions = merge_trees(objects, objects.tree_of(start), own, incoming, self._side_in_git)
        # Where the files agree all the same, both have committed one piece of work, at different stages.
        agreed = set(collisions) - set(files.collisions)
        theirs_is_later = agreed - objects.diff(files.tree, theirs.tree).keys()
        theirs_is_later &= objects.diff(files.tree, own).keys()
        tree = objects.with_paths_of(objects.with_paths_of(tree, own, agreed), incoming, theirs_is_later)
        if agreed == set(collisions) and (head := self._without_merge_commit(base, mine.head, theirs.head, tree)):
            return head, collisions
        message = f"Merge branch '{mine.branch}' of {self._source}"
        identity = AS_CCSYNC if objects.attempt("var", "GIT_COMMITTER_IDENT").code else {}
        parents = ("-p", mine.head, "-p", theirs.head)
        head = objects.git("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree, environment=identity)
        return head, collisions

    def _without_merge_commit(self, base: str, mine: str, theirs: str, merged_tree: str) -> str:
        """Returns a head with the work of both that needs no merge commit. Empty if there is none."""
        objects = self._objects
        pushed = {mine: objects.is_pushed(mine), theirs: self._theirs_is_pushed or objects.is_pushed(theirs)}
        for kept, given_up in ((mine, theirs), (theirs, mine)):
            if merged_tree == objects.tree_of(kept) and not pushed[given_up]:
                return kept  # the same work was committed on both machines
        for rewritten, grown in ((theirs, mine), (mine, theirs)):
            if not pushed[grown] and objects.contains(grown, base) and not objects.contains(rewritten, base):
                return self._replayed(base, grown, rewritten)
        return ""

    def _replayed(self, base: str, tip: str, onto: str) -> str:
        """Rebases the commits from `base` to `tip`. Returns the new tip, or nothing if that takes a person."""
        objects = self._objects
        listed = objects.git("rev-list", "--reverse", "--parents", f"{base}..{tip}", "--")
        commits = [line.split() for line in listed.splitlines()]
        if len(commits) > _MAX_REPLAYED or any(len(ids) != 2 for ids in commits):
            return ""
        for commit, parent in commits:
            merged = merge_trees(
                objects, objects.tree_of(parent), objects.tree_of(onto), objects.tree_of(commit), "merge"
            )
            if merged.collisions:
                return ""
            options = ("-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%cn%n%ce%n%B")
            shown = objects.git("log", *options, commit, "--")
            *people, message = shown.split("\n", 5)
            names = ("AUTHOR_NAME", "AUTHOR_EMAIL", "AUTHOR_DATE", "COMMITTER_NAME", "COMMITTER_EMAIL")
            identity = {f"GIT_{name}": value for name, value in zip(names, people, strict=True)}
            arguments = ("commit-tree", "--no-gpg-sign", "-p", onto, merged.tree)
            onto = objects.git(*arguments, environment=identity, feed=encoded([message], ""))
        return onto
