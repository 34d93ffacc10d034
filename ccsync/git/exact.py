"""What a change must know of the files that it replaces, beyond git's trees: their real bytes and permission bits."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct

from ccsync.files.interface import Move, Write, raise_first
from ccsync.files.streams import from_bytes
from ccsync.git.conversion import carried_over, converted, ids_as_written, ids_on_disk
from ccsync.git.look import Look
from ccsync.git.objects import EXECUTABLE, Edit, Entry, folders_above
from ccsync.git.working_tree import WorkingTree

USUAL = ""  # in a snapshot's permissions: the key of the bits that its checkout gives a new file
_ACCESS, _READ, _RUN = 0o777, 0o444, 0o111
_OPEN_FILE = 0o644
_UNFINISHED = ".ccsync-new"


class Exact(Struct, frozen=True, omit_defaults=True):
    """How some files are on disk, where git would write them otherwise."""

    contents: dict[str, str] = {}  # the id of each one's bytes
    permissions: dict[str, int] = {}  # also of folders


class Replacement(NamedTuple):
    """The files of a checkout before and after a change."""

    old: Exact
    new: Exact
    lost: list[str]  # those with content that git does not see, and that their new versions cannot have all of


def read_exact(tree: WorkingTree, files: str, paths: Collection[str]) -> Exact:
    """Reads these paths from the disk, which git takes for the tree `files`. Bytes that differ are kept as objects."""
    stats = tree.stat(sorted({*paths, *(folder for path in paths for folder in folders_above(path))}))
    found = {path: stat for path, stat in stats.items() if stat and stat.kind in ("file", "dir")}
    blobs = tree.blobs_in(files, [path for path in paths if path in found and found[path].kind == "file"])
    attributes = converted(tree, [path for path, blob in blobs.items() if blob])
    blobs = {path: blob for path, blob in blobs.items() if blob and path not in attributes.in_lfs}
    by_git = blobs | ids_as_written(tree, {path: blobs[path] for path in attributes.paths})
    differing = [path for path, blob in ids_on_disk(tree, blobs).items() if blob != by_git[path]]
    permissions = {} if tree.files.windows else {path: stat.permissions & _ACCESS for path, stat in found.items()}
    return Exact(ids_on_disk(tree, differing, keep=True), permissions)


def plan_replacement(
    tree: WorkingTree, look: Look, new_files: str, private: Mapping[str, int], newly_private: Collection[str]
) -> Replacement:
    """Works out the bytes and bits of the files that change, so that each keeps what git does not know of it.

    `private` are the incoming snapshot's permissions. Of those, `newly_private` also apply to files that are here.
    """
    edits = tree.diff(look.on_disk, new_files)
    old = read_exact(tree, look.on_disk, {*edits, *newly_private})
    contents, lost, in_work = {}, [], tree.diff(look.on_disk, look.work.tree)
    added = {edit.new.id: path for path, edit in edits.items() if edit.new.is_file and not edit.old.exists}
    for path in sorted(look.with_unseen_content(tree, old.contents) & edits.keys()):
        before = in_work[path].new if path in in_work else edits[path].old
        new_path = path if edits[path].new.exists else added.pop(before.id, path)  # it may only have been renamed
        after = edits[new_path].new
        versions = (old.contents[path], before.id, after.id if after.is_file else "")
        blob = carried_over(tree, new_path, *versions)
        if blob is None:
            lost.append(path)
            blob = carried_over(tree, new_path, *versions, in_part=True)
        if blob:
            contents[new_path] = blob
    return Replacement(
        old, Exact(contents, new_permissions(tree, edits, old.permissions, private, newly_private)), lost
    )


def new_permissions(
    tree: WorkingTree,
    edits: Mapping[str, Edit],
    old: Mapping[str, int],
    private: Mapping[str, int],
    newly_private: Collection[str] = (),
) -> dict[str, int]:
    """Returns the bits of the files that change, and of their folders, where git's own would be wrong."""
    if tree.files.windows:
        return {}
    written = {path: edit for path, edit in edits.items() if edit.new.is_file}
    usual, new = usual_permissions(tree) if private else 0, {}
    for folder in {folder for path in written for folder in folders_above(path)}:
        if folder in old and folder not in edits:  # git makes a folder anew if it was empty for a moment
            new[folder] = old[folder]
        elif folder in private:
            new[folder] = _runnable(usual) & private[folder] | 0o700
    renamed = {edit.old: old[path] for path, edit in edits.items() if path in old and not edit.new.exists}
    for path, (before, after) in written.items():
        if before.is_file and path in old:
            new[path] = old[path] if before.mode == after.mode else _for_entry(old[path] & ~_RUN, after)
        elif after in renamed:
            new[path] = renamed[after] & _runnable(private.get(path, _ACCESS) | 0o400)
        elif path in private or USUAL in private:
            new[path] = _for_entry(usual & private.get(path, private.get(USUAL, 0)) | 0o400, after)
    for path in newly_private:
        if path in old and (path in written or path not in edits):
            new[path] = new.get(path, old[path]) & _runnable(private[path] | 0o400)
    return new


def _runnable(bits: int) -> int:
    """Returns the bits with the right to run for all who may read."""
    return bits | (bits & _READ) >> 2


def _for_entry(bits: int, entry: Entry) -> int:
    return _runnable(bits) if entry.mode == EXECUTABLE else bits


def usual_permissions(tree: WorkingTree) -> int:
    """Returns the bits that git gives a new file here, as the umask leaves them."""
    (head,) = tree.files.stat([tree.below(tree.folders.own, "HEAD")])
    return head.permissions & _ACCESS & ~_RUN if head else _OPEN_FILE


def private_among(tree: WorkingTree, new_files: Collection[str]) -> dict[str, int]:
    """Returns a snapshot's permissions, given the files that no remote has."""
    if not new_files:
        return {}
    usual = usual_permissions(tree) & _OPEN_FILE
    private = {} if usual == _OPEN_FILE else {USUAL: usual}
    folders = {folder for path in new_files for folder in folders_above(path)}
    for path, stat in tree.stat({*new_files, *folders}).items():
        if stat and stat.kind in ("file", "dir") and usual & ~stat.permissions:
            private[path] = stat.permissions & _ACCESS
    return dict(sorted(private.items()))


def write_exact(tree: WorkingTree, exact: Exact, but: Collection[str] = ()) -> None:
    """Gives the files that git has just written their real bytes and bits."""
    for name, blob in exact.contents.items():
        if name not in but:
            path, content = tree.below(tree.path, name), tree.output("cat-file", "blob", blob)
            raise_first(tree.files.write([Write(path + _UNFINISHED, from_bytes(content))]))
            raise_first(tree.files.rename([Move(path + _UNFINISHED, path)]))
    changes = []
    for name, stat in tree.stat([name for name in exact.permissions if name not in but]).items():
        if stat and stat.kind in ("file", "dir") and stat.permissions & _ACCESS != exact.permissions[name]:
            changes.append((tree.below(tree.path, name), stat.permissions & ~_ACCESS | exact.permissions[name]))
    failures = tree.files.set_permissions(changes)
    if tree.is_on("core.filemode", default=True):  # otherwise the disk may have no such bits
        raise_first(failures)


def remove_unfinished(tree: WorkingTree, *exacts: Exact) -> None:
    """Removes what `write_exact` left if it was stopped."""
    tree.files.remove([tree.below(tree.path, name) + _UNFINISHED for exact in exacts for name in exact.contents])
