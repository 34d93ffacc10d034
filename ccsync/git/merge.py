"""Merges three trees, with git's own merge. It only makes objects."""

import re
from typing import Literal, NamedTuple

from ccsync.errors import Busy
from ccsync.git.objects import Entry, Objects
from ccsync.git.repository import encoded, tree_paths
from ccsync.model.limits import MIB

Side = Literal["merge", "mine", "theirs"]
"""What a file gets where changes collide: git's markers, or one side's version."""

_LABEL = re.compile(rb"(?m)^(<+ mine|>+ theirs)-0-g[0-9a-f]{16}")
_NEEDED_GIT = (2, 38)  # for `merge-tree --write-tree`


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
    if not merged.collisions:
        return merged
    if side == "merge":
        return _for_people(objects, merged, mine)
    winner, loser = (mine, theirs) if side == "mine" else (theirs, mine)
    again = _merge_tree(objects, base, winner, objects.with_paths_of(loser, winner, merged.collisions))
    return Merged(winner if again.collisions else again.tree, merged.collisions)


def _for_people(objects: Objects, merged: Merged, mine: str) -> Merged:
    """Gives the markers plain labels. A colliding file with a filter stays as it is here, as any binary file does.

    git has merged what the filter made of it, such as an LFS pointer or encrypted text.
    """
    edits = {path: edit for path, edit in objects.diff(mine, merged.tree).items() if path in merged.collisions}
    texts = objects.contents({edit.new.id for edit in edits.values()}, MIB)
    fields = objects.names("check-attr", "-z", "--stdin", "filter", feed=encoded(edits))
    filters = dict(zip(fields[::3], fields[2::3], strict=True))
    entries = {}
    for path, (own, marked) in edits.items():
        text, labels = _LABEL.subn(rb"\1", texts.get(marked.id, b""))
        if own.exists and filters[path] not in ("unspecified", "unset"):
            entries[path] = own
        elif labels:
            entries[path] = Entry(marked.mode, objects.add_blob(text))
    return Merged(objects.with_entries(merged.tree, entries), merged.collisions)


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
    files, _, messages = tree_paths(done.output).partition("\0\0")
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
