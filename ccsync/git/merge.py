"""Merges two snapshots of one branch: their commits, their indexes and their files. It only makes objects."""

import re
from typing import Literal, NamedTuple

from ccsync.errors import Busy
from ccsync.git.objects import AS_CCSYNC, Objects
from ccsync.git.repository import decoded, encoded
from ccsync.model.snapshots import Work

Side = Literal["merge", "mine", "theirs"]
"""What a file gets where changes collide: git's markers, or one side's version."""

NO_COMMON_COMMIT = "the whole history"
_NEEDED_GIT = (2, 38)  # for `merge-tree --write-tree`
_MAX_REPLAYED = 100


class Merged(NamedTuple):
    tree: str
    collisions: tuple[str, ...] = ()


def merge_trees(objects: Objects, base: str, mine: str, theirs: str, side: Side) -> Merged:
    """Merges three trees, and settles each collision in favour of `side`."""
    if theirs in (base, mine):
        return Merged(mine)
    if mine == base:
        return Merged(theirs)
    merged = _merge_tree(objects, base, mine, theirs)
    if side == "merge" or not merged.collisions:
        return merged
    winner, loser = (mine, theirs) if side == "mine" else (theirs, mine)
    again = _merge_tree(objects, base, winner, objects.with_paths_of(loser, winner, merged.collisions))
    return Merged(winner if again.collisions else again.tree, merged.collisions)


def _merge_tree(objects: Objects, base: str, mine: str, theirs: str) -> Merged:
    # Before git 2.40 the base cannot be given, so it is made the parent of both sides.
    parent = objects.commit_tree(base, [], "base")
    # git reads such a name as the output of `git describe`, and writes it into the markers.
    sides = [
        f"{name}-0-g{objects.commit_tree(tree, [parent], name)[:16]}"
        for name, tree in (("mine", mine), ("theirs", theirs))
    ]
    arguments = ("merge-tree", "--write-tree", "-z", "--name-only", *sides)
    done = objects.attempt(*arguments)
    if done.code not in (0, 1) or not done.output:
        _refuse_old_git(objects)
        raise objects.failure(arguments, done)
    files, _, messages = decoded(done.output).partition("\0\0")
    tree, *paths = files.rstrip("\0").split("\0")
    # A message is a count, that many paths, a type and a text. It also names the other path of a rename.
    fields = messages.split("\0")
    while fields[0].isdecimal():
        count = int(fields[0])
        if fields[count + 1].startswith("CONFLICT"):
            paths += fields[1 : count + 1]
        del fields[: count + 3]
    own_names = {path for path in paths if not any(f"~{name}" in path for name in sides)}
    return Merged(tree, tuple(sorted(own_names or paths)))


def _refuse_old_git(objects: Objects) -> None:
    version = re.findall(r"\d+", objects.git("version"))[:2]
    if tuple(map(int, version)) < _NEEDED_GIT:
        needed = ".".join(map(str, _NEEDED_GIT))
        raise Busy(
            f"merging code needs git {needed} or later, and {objects.machine} has {'.'.join(version)}",
            "Upgrade git there, then run the command again.",
        )


class WorkMerger:
    """Merges incoming work into the checkout's own, and collects the paths at which they collide."""

    def __init__(self, objects: Objects, side: Side, source: str, *, theirs_is_pushed: bool) -> None:
        """`source` names the other machine in a merge commit."""
        self._objects, self._side, self._source, self._theirs_is_pushed = objects, side, source, theirs_is_pushed
        self._side_in_git: Side = "theirs" if side == "theirs" else "mine"  # markers are never staged or committed
        self.collisions: set[str] = set()

    def merge(self, base: Work | None, mine: Work, theirs: Work) -> Work:
        """Returns the work of both. `base` is the last snapshot that both have seen, if there is one."""
        if theirs in (base, mine):
            return mine
        if mine == base:
            return theirs
        objects = self._objects
        common = objects.merge_base(mine.head, theirs.head)
        if base is None and not common and mine.head and theirs.head:
            self.collisions.add(NO_COMMON_COMMIT)
            return theirs if self._side == "theirs" else mine
        head = self._merge_heads(base.head if base else common, common, mine, theirs)
        if objects.is_clean(mine) and objects.is_clean(theirs) and not self.collisions:
            return objects.clean(mine.branch, head)

        base = self._caught_up(base, common) if base else objects.clean(mine.branch, common)
        base_tree = self._without_dropped(base.head, base.tree, (mine.head, mine.tree), (theirs.head, theirs.tree))
        files = merge_trees(objects, base_tree, mine.tree, theirs.tree, self._side)
        self.collisions.update(files.collisions)
        base_tree = self._without_dropped(
            base.head, base.staged, (mine.head, mine.staged), (theirs.head, theirs.staged)
        )
        index = merge_trees(objects, base_tree, mine.staged, theirs.staged, self._side_in_git)
        # Where only the staged versions collide, the merged file is left unstaged.
        staged = objects.with_paths_of(index.tree, objects.tree_of(head), set(index.collisions) - self.collisions)
        return Work(mine.branch, head, staged, files.tree)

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

    def _merge_heads(self, base: str, common: str, mine: Work, theirs: Work) -> str:
        """Returns the commit that the branch is to point at."""
        if not theirs.head or theirs.head in (base, mine.head):
            return mine.head
        if mine.head in (base, common):
            return theirs.head
        if theirs.head == common:
            return mine.head
        objects = self._objects
        # After an amend or a rebase, the commits that were exchanged tell more than the older one in common.
        start = base if objects.contains(base, common) else common
        own, incoming = objects.tree_of(mine.head), objects.tree_of(theirs.head)
        merged = merge_trees(objects, objects.tree_of(start), own, incoming, self._side_in_git)
        self.collisions.update(merged.collisions)
        if not merged.collisions and (head := self._without_merge_commit(base, mine.head, theirs.head, merged.tree)):
            return head
        message = f"Merge branch '{mine.branch}' of {self._source}"
        identity = AS_CCSYNC if objects.attempt("var", "GIT_COMMITTER_IDENT").code else {}
        parents = ("-p", mine.head, "-p", theirs.head)
        return objects.git("commit-tree", "--no-gpg-sign", *parents, "-m", message, merged.tree, environment=identity)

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
        commits = [
            line.split() for line in objects.git("rev-list", "--reverse", "--parents", f"{base}..{tip}").splitlines()
        ]
        if len(commits) > _MAX_REPLAYED or any(len(ids) != 2 for ids in commits):
            return ""
        for commit, parent in commits:
            merged = merge_trees(
                objects, objects.tree_of(parent), objects.tree_of(onto), objects.tree_of(commit), "merge"
            )
            if merged.collisions:
                return ""
            shown = objects.git("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%cn%n%ce%n%B", commit)
            *people, message = shown.split("\n", 5)
            names = ("AUTHOR_NAME", "AUTHOR_EMAIL", "AUTHOR_DATE", "COMMITTER_NAME", "COMMITTER_EMAIL")
            identity = {f"GIT_{name}": value for name, value in zip(names, people, strict=True)}
            arguments = ("commit-tree", "--no-gpg-sign", "-p", onto, merged.tree)
            onto = objects.git(*arguments, environment=identity, feed=encoded([message], ""))
        return onto
