"""Merges three trees, with git's own merge. It only makes objects."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from ccsync.errors import Busy
from ccsync.files.interface import Write, raise_first
from ccsync.files.streams import from_bytes
from ccsync.git.objects import PLAIN, Entry, Objects
from ccsync.git.repository import encoded, tree_paths
from ccsync.model.limits import MIB

Side = Literal["merge", "mine", "theirs"]
"""What a file gets where changes collide: git's markers, or one side's version."""

_LABEL = re.compile(rb"(?m)^(<+ mine|>+ theirs)-0-g[0-9a-f]{16}")
_MARKED = re.compile(rb"(?ms)^<+ mine.*?\n(.*?)^(?:\|{7}|={7}).*?^>+ theirs.*?\n")
_MERGE_FAILED = 128  # below that, `merge-file` exits with the number of collisions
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
    filtered = _with_a_filter(objects, merged.collisions)
    decrypted = _merged_in_the_clear(
        objects, (mine, base, theirs), [path for path in filtered if filtered[path] != "lfs"]
    )
    if side == "merge":
        files = _for_people(objects, merged, mine, filtered)
        entries = {path: entry for path, (entry, _) in decrypted.items()}
    else:
        winner, loser = (mine, theirs) if side == "mine" else (theirs, mine)
        again = _merge_tree(objects, base, winner, objects.with_paths_of(loser, winner, merged.collisions))
        files = winner if again.collisions else again.tree
        entries = {path: entry for path, (entry, is_clean) in decrypted.items() if is_clean}
    collisions = tuple(path for path in merged.collisions if not (path in decrypted and decrypted[path][1]))
    return Merged(objects.with_entries(files, entries), collisions)


def _with_a_filter(objects: Objects, paths: Collection[str]) -> dict[str, str]:
    fields = objects.names("check-attr", "-z", "--stdin", "filter", feed=encoded(paths))
    pairs = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in pairs if name not in ("unspecified", "unset")}


def _merged_in_the_clear(
    objects: Objects, trees: tuple[str, str, str], paths: Collection[str]
) -> dict[str, tuple[Entry, bool]]:
    """Merges the text of files that a filter encrypts. Returns each that can be merged, and whether it has no markers.

    `trees` are this side's, the base and the other side's.
    """
    mine, base, theirs = trees
    own, others, found = objects.diff(base, mine), objects.diff(base, theirs), {}
    for path in own.keys() & others.keys() & set(paths):
        versions = (own[path].new, own[path].old, others[path].new)
        if not all(each.is_file for each in versions):
            continue
        texts = [objects.attempt("cat-file", "--filters", f"--path={path}", each.id) for each in versions]
        if any(each.code for each in texts) or texts[0].output == objects.output("cat-file", "blob", versions[0].id):
            continue
        files = [objects.temporary_path() for _ in texts]
        writes = [Write(file, from_bytes(text.output)) for file, text in zip(files, texts, strict=True)]
        raise_first(objects.files.write(writes))
        merged = objects.attempt("merge-file", "--stdout", "-L", "mine", "-L", "base", "-L", "theirs", *files)
        objects.files.remove(files)
        if merged.code < _MERGE_FAILED:
            blob = objects.attempt("hash-object", "-w", "--stdin", f"--path={path}", feed=merged.output)
            if not blob.code:
                found[path] = (Entry(versions[0].mode, blob.output.decode().strip()), not merged.code)
    return found


def _for_people(objects: Objects, merged: Merged, mine: str, filtered: Collection[str]) -> str:
    """Gives the markers plain labels. A colliding file with a filter stays as it is here, as any binary file does.

    git has merged what the filter made of it, such as an LFS pointer.
    """
    edits = {path: edit for path, edit in objects.diff(mine, merged.tree).items() if path in merged.collisions}
    texts = objects.contents({edit.new.id for edit in edits.values()}, MIB)
    entries = {}
    for path, (own, marked) in edits.items():
        text, labels = _LABEL.subn(rb"\1", texts.get(marked.id, b""))
        if own.exists and path in filtered:
            entries[path] = own
        elif labels:
            entries[path] = Entry(marked.mode, objects.add_blob(text))
    return objects.with_entries(merged.tree, entries)


def with_own_side_of_markers(objects: Objects, merged: Merged) -> str:
    """Returns the merged tree with only this side's lines where lines collide."""
    blobs = objects.blobs_in(merged.tree, merged.collisions)
    texts = objects.contents(set(blobs.values()) - {""}, MIB)
    own = {path: _MARKED.sub(rb"\1", texts[blob]) for path, blob in blobs.items() if blob in texts}
    return objects.with_entries(merged.tree, {path: Entry(PLAIN, objects.add_blob(text)) for path, text in own.items()})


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
