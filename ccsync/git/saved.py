"""Saved states: work that ccsync has replaced in a checkout, or has not taken into it.

They hold untracked files, which may be private. So they lie in `.git/ccsync/`, under no ref and outside git's own
objects, where neither `git push --mirror` nor `git log --all` reaches. Each month has a folder, which expires whole.
"""

import contextlib
import time
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import Write, raise_first, read_whole, remove_tree
from ccsync.files.streams import from_bytes
from ccsync.git import lfs
from ccsync.git.objects import PLAIN, Entry, Objects
from ccsync.git.packs import add_pack, compact
from ccsync.git.working_tree import WorkingTree
from ccsync.model.snapshots import Work
from ccsync.model.times import DAY

BEFORE = "before"
KEPT_DAYS = 90
SAVED_FOLDER = "ccsync"
_LIST = "saved.jsonl"


class SavedState(Struct, frozen=True):
    name: str
    commit: str  # of the files. Its parent has the index, and the one before that is the branch's commit
    time: float
    branch: str = ""
    checkout: str = ""  # the name of a linked worktree's git folder


def save(tree: WorkingTree, name: str, work: Work, contents: Mapping[str, str] = {}) -> None:
    """Saves work. `contents` are files' real bytes, by their ids."""
    commit = tree.commit(work)
    if contents:
        files = tree.with_entries(work.tree, {path: Entry(PLAIN, blob) for path, blob in contents.items()})
        commit = tree.commit_tree(files, [tree.staged_commit(work), commit], "The files as they were on disk")
    add_states(tree, [SavedState(name, commit, time.time(), work.name, checkout_name(tree))])
    lfs.keep_content(tree, work, _folder(tree, _month(time.time())))


def checkout_name(tree: Objects) -> str:
    return (tree.naming.parts_below(tree.folders.own, tree.folders.common) or ("",))[-1]


def add_states(tree: Objects, states: list[SavedState]) -> None:
    folder = _folder(tree, _month(time.time()))
    made = tree.files.make_folders([tree.below(folder, "objects/pack")])
    raise_first([each for each in made.values() if isinstance(each, OSError)])
    objects = tree.with_folders([folder, *tree.own])
    add_pack(objects, [state.commit for state in states], _lasting_commits(tree), is_only_writer=True)
    lines, path = b"\n" + msgspec.json.Encoder().encode_lines(states), tree.below(folder, _LIST)
    raise_first(tree.files.write([Write(path, from_bytes(lines), append=True)]))
    tree.files.flush([path])
    with contextlib.suppress(*ITEM_ERRORS):  # they are saved, with or without this
        compact(objects)
        for month in _months(tree):
            if month < _month(time.time() - KEPT_DAYS * DAY):
                remove_tree(tree.files, _folder(tree, month))


def _lasting_commits(tree: Objects) -> list[str]:
    """Returns commits that a saved state can rely on. `git gc` removes one that was amended or squashed."""
    main_lines = (f"refs/remotes/*/{name}" for name in ("HEAD", "main", "master"))
    old = tree.git("rev-list", "-1", f"--before={KEPT_DAYS} days ago", "--ignore-missing", "HEAD", "--")
    return [*tree.git("for-each-ref", "--format=%(objectname)", *main_lines).split(), old]


def saved_states(tree: Objects) -> list[SavedState]:
    """Returns the repository's saved states, the newest first."""
    found = {}
    for month in _months(tree):
        for line in (read_whole(tree.files, tree.below(_folder(tree, month), _LIST)) or b"").splitlines():
            with contextlib.suppress(ValueError):  # a line that a kill cut short
                state = msgspec.json.decode(line, type=SavedState)
                found[state.name, state.commit, state.checkout] = state
    return sorted(found.values(), key=lambda state: -state.time)


def with_saved(tree: Objects) -> Objects:
    """Returns the checkout with the saved objects in sight."""
    return tree.with_folders([*tree.own, *(_folder(tree, month) for month in _months(tree))])


def bring_back(tree: Objects, *tips: str) -> None:
    """Copies saved commits or trees into the object cache, which may have lost them."""
    heads = tree.git("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes").split()
    add_pack(with_saved(tree), tips, heads)


def bring_back_lfs_content(tree: WorkingTree, commit: str) -> None:
    """Gives Git LFS the files of a saved state again, if it has pruned them."""
    if lfs.uses_lfs(tree):
        hashes = lfs.pointers_in(tree, commit, ["--remotes"])
        lfs.restore_content(tree, hashes, [_folder(tree, month) for month in _months(tree)])


def _month(seconds: float) -> str:
    return time.strftime("%Y-%m", time.gmtime(seconds))


def _months(tree: Objects) -> list[str]:
    (listing,) = tree.files.list_folders([tree.below(tree.folders.common, SAVED_FOLDER)])
    if isinstance(listing, OSError):
        raise listing
    return sorted(name for name, stat in listing.items() if stat.kind == "dir")


def _folder(tree: Objects, month: str) -> str:
    return tree.below(tree.folders.common, f"{SAVED_FOLDER}/{month}")
