"""Changes a checkout's files, branches and index: all of them, or none.

The change is first written to a file outside the repository. If git fails, it is rolled back. If the run is killed, the
next one finds that file and finishes.
"""

import contextlib
import logging
import secrets
from collections.abc import Collection, Iterator, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, CcsyncError
from ccsync.files.interface import Move, Write, raise_first, read_small
from ccsync.files.streams import from_bytes
from ccsync.git.bundles import PARTIAL_COPY, copy_into_repository
from ccsync.git.exact import Exact, read_exact, remove_unfinished, write_exact
from ccsync.git.objects import SUBMODULE, folders_above
from ccsync.git.obstacles import locked
from ccsync.git.repository import encoded
from ccsync.git.saved import BEFORE, save
from ccsync.git.working_tree import WorkingTree
from ccsync.model.snapshots import Snapshot, Work

log = logging.getLogger(__name__)

_OUR_LOCK = b"ccsync is changing this checkout. If it was stopped, run it again.\n"
_NEW_INDEX = "ccsync-index"


class Change(Struct, frozen=True):
    """What becomes of a checkout."""

    before: Work
    after: Work
    old_files: str  # the trees on disk, which lack what the checkout cannot show
    new_files: str
    branches: dict[str, tuple[str, str]]  # the old and the new commit of each that moves; empty for none
    old_exact: Exact = Exact()
    new_exact: Exact = Exact()

    def reversed(self) -> "Change":
        branches = {name: (new, old) for name, (old, new) in self.branches.items()}
        return Change(self.after, self.before, self.new_files, self.old_files, branches, self.new_exact, self.old_exact)


class Pending(Struct, frozen=True):
    """The file that says what a run is doing in a checkout."""

    checkout: str
    refs: tuple[str, ...]  # those that git may have locked for it
    change: Change | None = None  # set once files may have changed
    snapshots: dict[str, Snapshot] = {}  # what the clone has taken, once the change is whole


class Unfinished(CcsyncError):
    """A change could be neither made nor rolled back."""


@contextlib.contextmanager
def writing_to(tree: WorkingTree, refs: Collection[str]) -> Iterator[None]:
    """Lets the block write into `.git`. What it leaves half done is removed afterwards, or by the next run."""
    _note(tree, Pending(tree.path, tuple(refs)))
    try:
        yield
    finally:
        _clean_up(tree)


def lock_index(tree: WorkingTree) -> str:
    """Keeps git from changing the checkout until `writing_to` ends. Returns the path for the index that is to be."""
    index, lock = tree.below(tree.folders.own, _NEW_INDEX), tree.below(tree.folders.own, "index.lock")
    raise_first(tree.files.write([Write(index, from_bytes(_OUR_LOCK))]))
    (error,) = tree.files.rename([Move(index, lock, replace=False)])
    if error:
        raise locked(tree, lock) if isinstance(error, FileExistsError) else error
    return index


def refs_of(change: Change) -> list[str]:
    return [f"refs/heads/{branch}" for branch in change.branches]


def carry_out(tree: WorkingTree, change: Change, index: str, snapshots: Mapping[str, Snapshot] = {}) -> None:
    """Makes the change. `index` comes from `lock_index`, and describes the files on disk."""
    in_index = {"GIT_INDEX_FILE": index}
    new_heads = [new for _, new in change.branches.values() if new]
    copy_into_repository(tree, [tree.staged_commit(change.after), *new_heads])
    save(tree, BEFORE, change.before, change.old_exact.contents)
    tree.refresh_index(in_index)
    _note(tree, Pending(tree.path, tuple(refs_of(change)), change, dict(snapshots)))
    try:
        _update_files(tree, change.old_files, change.new_files, in_index)
        _finish_files(tree, change.new_exact, in_index)
        _update_refs_and_index(tree, change, in_index)
    except BaseException as error:
        try:
            _complete(tree, change.reversed())
        except (CcsyncError, OSError) as second:
            hint = f"The next push or pull on {tree.machine} finishes it."
            if not isinstance(second, ITEM_ERRORS):  # the run ends with that error, and reports no item
                log.warning("%s on %s is half changed.", tree.path, tree.machine, extra={"hint": hint})
            raise Unfinished(f"{tree.path} is half changed: {error}", hint) from error
        _note(tree, Pending(tree.path, ()))
        raise
    _note(tree, Pending(tree.path, ()))


def finish(tree: WorkingTree, pending: Pending) -> bool:
    """Finishes what a stopped run was doing, and removes what it left in `.git`. Returns whether every file came."""
    is_whole = False
    refs = [tree.below(tree.folders.common, f"{ref}.lock") for ref in pending.refs]
    if pending.change:
        refs.append(tree.below(tree.folders.own, "HEAD.lock"))
        remove_unfinished(tree, pending.change.old_exact, pending.change.new_exact)
    tree.files.remove(refs)
    _remove_leftovers(tree)
    try:
        # If the user has committed or switched since, what they have made of the checkout stands.
        if pending.change and _is_at_either_end(tree, pending.change):
            lock_index(tree)
            is_whole = _complete(tree, _with_staged_since(tree, pending.change))
            log.warning(
                "Finished a stopped run's change to %s, which is now on %s. `ccsync saved` has its earlier state.",
                *(tree.path, pending.change.after.name),
            )
    finally:
        _remove_leftovers(tree)
    raise_first(tree.files.remove([tree.change_file]))
    return is_whole


def _is_at_either_end(tree: WorkingTree, change: Change) -> bool:
    heads = {change.before.head, change.after.head, *change.branches.get(change.before.branch, ())}
    return tree.branch() in (change.before.branch, change.after.branch) and tree.commit_of("HEAD") in heads


def _with_staged_since(tree: WorkingTree, change: Change) -> Change:
    """Returns the change with what the user has staged since it was stopped, having removed the lock."""
    now = tree.git("write-tree", environment=tree.copy_index(tree.temporary_path()))
    paths = tree.diff(change.before.staged, now).keys() & tree.diff(change.after.staged, now).keys()
    after = replace(change.after, staged=tree.with_paths_of(change.after.staged, now, paths))
    copy_into_repository(tree, [tree.staged_commit(after)])
    return replace(change, after=after)


def _complete(tree: WorkingTree, change: Change) -> bool:
    """Brings a checkout that is anywhere on the way to the change's end.

    A file that somebody has edited stays, and then it returns False.
    """
    path = tree.below(tree.folders.own, _NEW_INDEX)
    tree.files.remove([path, f"{path}.lock"])
    remove_unfinished(tree, change.old_exact, change.new_exact)
    index = tree.copy_index(path)
    tree.git("read-tree", "--reset", change.old_files, environment=index)
    edits = tree.diff(change.old_files, change.new_files)
    found = tree.stat(sorted({*edits, *(folder for name in edits for folder in folders_above(name))}))
    kinds = {name: stat.kind for name, stat in found.items() if stat}
    present, absent = [], []
    for name, edit in edits.items():
        is_reachable = all(kinds.get(folder) == "dir" for folder in folders_above(name))
        if is_reachable and kinds.get(name) in ("file", "link"):
            present.append(name)
        elif edit.old.mode != SUBMODULE:
            absent.append(name)
    tree.update_index(present, absent, index)
    on_disk = tree.git("write-tree", environment=index)

    # git removes a file, creates it empty, and then fills it.
    unwritten = {name for name, stat in found.items() if stat is None or (stat.kind == "file" and not stat.size)}
    edited = (tree.diff(change.old_files, on_disk).keys() & tree.diff(change.new_files, on_disk).keys()) - set(absent)
    for name, blob in read_exact(tree, on_disk, present).contents.items():
        if blob in (change.old_exact.contents.get(name), change.new_exact.contents.get(name)):
            edited.discard(name)
        else:  # in a way that git does not see
            edited.add(name)
    edited -= unwritten
    _update_files(tree, on_disk, tree.with_paths_of(change.new_files, on_disk, edited), index)
    _finish_files(tree, change.new_exact, index, but=edited)
    _update_refs_and_index(tree, change, index)
    return not edited


def _update_files(tree: WorkingTree, old: str, new: str, index: Mapping[str, str]) -> None:
    tree.git("read-tree", "-m", "-u", "--no-recurse-submodules", old, new, environment=index)


def _finish_files(tree: WorkingTree, exact: Exact, index: Mapping[str, str], but: Collection[str] = ()) -> None:
    write_exact(tree, exact, but)
    tree.update_index(exact.contents.keys() - set(but), (), index)  # or `git status` would go by their old sizes


def _update_refs_and_index(tree: WorkingTree, change: Change, index: Mapping[str, str]) -> None:
    tree.git("read-tree", "--reset", change.after.staged, environment=index)  # --reset keeps a sparse checkout's marks
    tree.refresh_index(index)
    repository, now, commands = tree.repository, tree.branches(), []
    for branch, (old, new) in change.branches.items():
        if now.get(branch, "") == old:
            action = "update" if old and new else "create" if new else "delete"
            commands.append(" ".join(filter(None, [action, f"refs/heads/{branch}", new, old])))
    if commands:
        repository.git("update-ref", "-m", "ccsync", "--stdin", feed=encoded(commands, "\n"))
    # In git's own words, so that `git switch -` finds the way back.
    message = f"checkout: moving from {change.before.name} to {change.after.name}"
    if not change.after.branch:
        repository.git("update-ref", "-m", message, "--no-deref", "HEAD", change.after.head)
    elif change.after.branch != change.before.branch:
        repository.git("symbolic-ref", "-m", message, "HEAD", f"refs/heads/{change.after.branch}")
    raise_first(tree.files.rename([Move(index["GIT_INDEX_FILE"], tree.below(tree.folders.own, "index"))]))


def _note(tree: WorkingTree, pending: Pending) -> None:
    temporary = f"{tree.change_file}.{secrets.token_hex(4)}.new"  # the next run removes one that is left
    raise_first(tree.files.write([Write(temporary, from_bytes(msgspec.json.encode(pending)))]))
    tree.files.flush([temporary] if pending.change else [])
    raise_first(tree.files.rename([Move(temporary, tree.change_file)]))


def read_pending(data: bytes | None) -> Pending | None:
    try:
        return msgspec.json.decode(data or b"", type=Pending)
    except ValueError:
        return None


def _clean_up(tree: WorkingTree) -> None:
    lock, noted = read_small(tree.files, [tree.below(tree.folders.own, "index.lock"), tree.change_file])
    pending = read_pending(noted)
    tree.files.remove(_leftovers(tree, lock))
    if pending and not pending.change:
        tree.files.remove([tree.change_file])


def _remove_leftovers(tree: WorkingTree) -> None:
    (lock,) = read_small(tree.files, [tree.below(tree.folders.own, "index.lock")])
    tree.files.remove(_leftovers(tree, lock))


def _leftovers(tree: WorkingTree, lock: bytes | None) -> list[str]:
    """Returns the paths that a change may leave in `.git`, given what the index's lock holds."""
    index = tree.below(tree.folders.own, _NEW_INDEX)
    paths = [index, f"{index}.lock", tree.below(tree.folders.common, PARTIAL_COPY)]
    if lock == _OUR_LOCK:
        paths.append(tree.below(tree.folders.own, "index.lock"))
    return paths
