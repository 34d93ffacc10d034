"""Takes a checkout's work as git objects. The checkout, its index and its `.git` stay as they are."""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import Busy, ItemError
from ccsync.files.interface import Stat, read_small
from ccsync.git.conversion import converted, ids_as_read, ids_as_written, ids_on_disk, with_what_came_unfiltered
from ccsync.git.objects import EXECUTABLE, LINK, PLAIN, Edit, Entry, covering
from ccsync.git.repository import encoded, tree_paths
from ccsync.git.status import Status, read_status
from ccsync.git.working_tree import WorkingTree
from ccsync.model import limits
from ccsync.model.snapshots import Snapshot, Work

_IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer/todo": "cherry-pick or revert",
    "BISECT_LOG": "bisect",
}
_REFS_IN_A_REFTABLE = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
_FLAGGED = re.compile(rb"\0([a-zS]) ([^\0]+)")  # in `ls-files -v`: assume-unchanged, or only skip-worktree
_MAX_REFUSED = 20  # if git refuses more files than this, the fault is not in them


class Look(Struct, frozen=True):
    """What a checkout held at one moment."""

    work: Work
    on_disk: str  # the tree of the files. `work.tree` also has what this checkout cannot show
    status: Status
    too_large: tuple[str, ...] = ()
    placeholders: tuple[str, ...] = ()  # the empty, read-only files that Claude Code's sandbox leaves
    unreadable: tuple[str, ...] = ()  # a folder ends in a slash
    flagged: Mapping[str, str] = {}  # edited files that git passes over, with their flags
    unseen: tuple[str, ...] = ()  # these two are those of `Snapshot`
    unplaced: tuple[str, ...] = ()

    @property
    def outside(self) -> list[str]:
        """The files and folders that are in the checkout and in no snapshot."""
        unreadable = [name for name in self.unreadable if name not in self.status.modified]
        return [*self.status.ignored, *self.status.repositories, *self.too_large, *self.placeholders, *unreadable]

    def files_for(self, tree: WorkingTree, work: Work) -> str:
        """Returns the tree of the files once the checkout holds this other work. Only what differs is touched."""
        return tree.with_edits(self.on_disk, self.work.tree, work.tree)

    def with_unseen_content(self, tree: WorkingTree, contents: Mapping[str, str]) -> set[str]:
        """Returns those of these files, which git reads with a loss, that are not simply as they arrived.

        Each is given with the id of its bytes.
        """
        in_work = tree.diff(self.on_disk, self.work.tree) if contents else {}
        arrived = ids_as_written(tree, {path: in_work[path].new.id for path in contents if path in in_work})
        return {path for path, blob in contents.items() if arrived.get(path) != blob}


def look_at(tree: WorkingTree, last: Mapping[str, Snapshot], hidden: Collection[str] = (), *, index: str = "") -> Look:
    """Returns the checkout's present state.

    `last` has each branch's previous snapshot, and `hidden` those of its changes that lie outside the sparse cone.
    `index` is for the run that changes the checkout: there it gets an index that describes the files on disk.
    """
    _refuse_if_busy(tree, is_changing=bool(index))
    look = _read(tree, index)
    if not index and tree.files.stat([tree.change_file])[0]:
        raise _being_changed(tree)
    return _with_what_it_cannot_show(tree, look, last.get(look.work.key), hidden)


def _refuse_if_busy(tree: WorkingTree, *, is_changing: bool) -> None:
    paths = [tree.below(tree.folders.own, name) for name in _IN_PROGRESS]
    change, *marks = tree.files.stat([tree.change_file, *paths])
    if change and not is_changing:
        raise _being_changed(tree)
    for (name, operation), mark in zip(_IN_PROGRESS.items(), marks, strict=True):
        if mark or (name in _REFS_IN_A_REFTABLE and tree.has_reftable and tree.commit_of(name)):
            hint = "Finish or abort it, then run the command again."
            raise Busy(f"a {operation} is in progress in {tree.path} on {tree.machine}", hint)


def _being_changed(tree: WorkingTree) -> Busy:
    return Busy(
        f"another run is changing {tree.path} on {tree.machine}, or was stopped while it did",
        f"The next push or pull on {tree.machine} finishes that.",
    )


def _read(tree: WorkingTree, index: str) -> Look:
    settings = () if index else tree.without_lfs_copies  # only a copy that `undo` may need belongs in `.git`
    flags, in_copy = _flags(tree), dict[str, str]()
    if tree.is_on("core.ignorestat"):  # git has flagged every file by itself, so that says nothing of the user's wish
        in_copy = tree.copy_index(index or tree.temporary_path())
        tree.git("update-index", "-z", "--no-assume-unchanged", "--stdin", environment=in_copy, feed=encoded(flags))
        flags = {path: flag for path, flag in flags.items() if flag == "skip-worktree"}
    status = read_status(tree, (*settings, *tree.despite_filters), in_copy, with_untracked=tree.with_untracked)
    untracked = {name: found for name, found in tree.stat(status.untracked).items() if found}
    too_large = [name for name, found in untracked.items() if found.size > limits.UNTRACKED_FILE]
    placeholders = [name for name, found in untracked.items() if is_placeholder(found)]
    changed = [*status.modified, *sorted(untracked.keys() - {*too_large, *placeholders})]

    staged = on_disk = tree.tree_of(status.head)
    unreadable = list(status.unreadable)
    if index or status.staged or changed or status.deleted:
        in_copy = in_copy or tree.copy_index(index or tree.temporary_path())
        if status.staged:
            staged = on_disk = tree.git("write-tree", environment=in_copy)
        if changed or status.deleted:
            tree.update_index((), status.deleted, in_copy)
            unreadable += _add_what_can_be_read(tree, changed, in_copy, settings)
            on_disk = tree.git("write-tree", environment=in_copy)
    work, flagged = Work(status.branch, status.head, staged, on_disk), _edited_among(tree, flags, staged)
    return Look(work, on_disk, status, tuple(too_large), tuple(placeholders), tuple(unreadable), flagged)


def is_placeholder(found: Stat) -> bool:
    return found.kind == "file" and not found.size and not found.permissions & 0o222


def _flags(tree: WorkingTree) -> dict[str, str]:
    """Returns the files that git was told to pass over. In a sparse checkout git shows those that are on disk."""
    listed = _FLAGGED.findall(b"\0" + tree.output("ls-files", "-z", "-v", "--sparse"))
    flags = {tree_paths(path): "skip-worktree" if tag in b"Ss" else "assume-unchanged" for tag, path in listed}
    if tree.is_on("core.sparsecheckout"):
        return {path: flag for path, flag in flags.items() if flag != "skip-worktree"}
    return flags


def _edited_among(tree: WorkingTree, flags: Mapping[str, str], staged: str) -> dict[str, str]:
    present = tree.plain_files(flags)
    unreadable = set(unreadable_among(tree, present))
    now, blobs = ids_as_read(tree, [path for path in present if path not in unreadable]), tree.blobs_in(staged, present)
    return {path: flags[path] for path in present if now.get(path) != blobs[path]}


def unreadable_among(tree: WorkingTree, files: Sequence[str]) -> list[str]:
    starts = read_small(tree.files, [tree.below(tree.path, name) for name in files], 1) if files else []
    return [name for name, start in zip(files, starts, strict=True) if start is None]


def _add_what_can_be_read(
    tree: WorkingTree, paths: list[str], index: Mapping[str, str], settings: tuple[str, ...]
) -> list[str]:
    """Adds the files to an index. Returns those that cannot be read, or that git refuses, as when a filter fails."""
    try:
        return tree.update_index(paths, (), index, settings)
    except ItemError:
        unreadable = set(unreadable_among(tree, tree.plain_files(paths)))
    refused, batches = list[str](), [[path for path in paths if path not in unreadable]]
    while batches:
        batch = batches.pop()
        try:
            refused += tree.update_index(batch, (), index, settings)
        except ItemError:
            if len(refused) >= _MAX_REFUSED:
                raise
            refused += batch if len(batch) == 1 else []
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]] if len(batch) > 1 else []
    if refused:
        tree.add_blob(b"")  # raises if it was rather that nothing can be written
    return sorted([*unreadable, *refused])


def _with_what_it_cannot_show(tree: WorkingTree, look: Look, last: Snapshot | None, hidden: Collection[str]) -> Look:
    """Takes from the last snapshot what would otherwise pass for a change that the user made."""
    work, status, since = look.work, look.status, dict[str, Edit]()
    earlier = last.in_checkout if last else work
    if last is None and tree.has_filters:  # a commit may have what the filter here takes out
        earlier = Work(work.branch, work.head, work.staged, work.staged)
    if earlier.tree != work.tree and tree.is_whole(earlier.staged, earlier.tree):
        since = dict(tree.diff(earlier.tree, work.tree))
    outside = {name.rstrip("/") for name in look.outside}
    gone = [path for path, edit in since.items() if not edit.new.exists]
    unplaced = [path for path, blob in tree.blobs_in(work.tree, last.unplaced if last else ()).items() if not blob]
    candidates = [*gone, *status.staged, *(last.unseen if last else ())]
    if last and earlier.tree != work.tree and not since:  # without the last snapshot, any of them may have been in it
        candidates += [name.rstrip("/") for name in (*look.too_large, *look.unreadable)]
    unseen = {covering(outside, path) for path in candidates} - {""}
    unseen.update(covering(outside, path) or path for path in unplaced)
    look = replace(look, unseen=tuple(sorted(unseen)), unplaced=tuple(unplaced))
    if not since:
        return look

    # For a staged or committed version the index itself remembers the mode and the line ends.
    unstaged = {path: since[path] for path in tree.diff(earlier.staged, earlier.tree) if path in since}
    modified = {path: since[path] for path in status.modified if path in since}
    entries = _with_lost_modes(tree, unstaged)
    entries |= _as_they_were_written(tree, modified | unstaged, entries)
    if unknown := {*hidden, *look.flagged, *(name.rstrip("/") for name in look.unreadable)}:
        touched = {*status.modified, *status.deleted, *status.untracked} - set(look.unreadable)
        touched.update(tree.diff(earlier.staged, work.staged))
        entries |= {path: edit.old for path, edit in since.items() if covering(unknown, path) and path not in touched}
    return replace(look, work=Work(work.branch, work.head, work.staged, tree.with_entries(work.tree, entries)))


def _with_lost_modes(tree: WorkingTree, edits: Mapping[str, Edit]) -> dict[str, Entry]:
    """Returns the edited files with the modes that they had, where this checkout has none."""
    lost_modes = [] if tree.is_on("core.filemode", default=True) else [PLAIN, EXECUTABLE]
    entries = {}
    for path, (old, new) in edits.items():
        is_link = (old.mode, new.mode) == (LINK, PLAIN) and not tree.is_on("core.symlinks", default=True)
        if is_link or (old.mode in lost_modes and new.mode in lost_modes and old.mode != new.mode):
            entries[path] = Entry(old.mode, new.id)
    return entries


def _as_they_were_written(tree: WorkingTree, edits: Mapping[str, Edit], modes: Mapping[str, Entry]) -> dict[str, Entry]:
    """Returns the earlier blob of each file that is still as git would write that, and that git only reads otherwise.

    The other machine may lack a filter or convert no line ends, and a filter may encrypt differently each time.
    """
    changed = [path for path, (old, new) in edits.items() if old.is_file and new.is_file and old.id != new.id]
    attributes = converted(tree, changed)
    paths = tree.plain_files(attributes.paths)
    unreadable = unreadable_among(tree, paths)
    on_disk = ids_on_disk(tree, [path for path in paths if path not in unreadable])
    doubtful = {path: edits[path].old.id for path, blob in on_disk.items() if blob != edits[path].new.id}
    blobs = {}
    for path, written in ids_as_written(tree, doubtful).items():
        if on_disk[path] in (written, doubtful[path]):  # it may have come before git-crypt was unlocked
            blobs[path] = doubtful[path]
        elif written == doubtful[path]:
            blobs[path] = with_what_came_unfiltered(tree, path, written, edits[path].new.id)
    return {path: Entry(modes.get(path, edits[path].new).mode, blob) for path, blob in blobs.items()}
