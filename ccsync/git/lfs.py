"""Finds and stores the content of Git LFS files, of which git itself holds only a pointer."""

from collections.abc import Collection, Sequence

from ccsync.errors import ItemError
from ccsync.files.interface import Append, Move, Stat, Write, raise_first
from ccsync.files.streams import checked
from ccsync.git.bundles import PARTIAL_COPY
from ccsync.git.objects import LFS_POINTER, Objects
from ccsync.git.working_tree import WorkingTree
from ccsync.model.inventory import Content
from ccsync.model.place import pure
from ccsync.model.snapshots import Work

_LARGEST_POINTER = 1024


def uses_lfs(tree: WorkingTree) -> bool:
    return any(tree.files.stat(_storages(tree)))


def pointers(tree: Objects, work: Work, without: Sequence[str]) -> set[str]:
    """Returns the hash of each LFS file in `work` that the commits in `without` do not have."""
    return pointers_in(tree, tree.commit(work), without)


def pointers_in(tree: Objects, tip: str, without: Sequence[str]) -> set[str]:
    only_small = ("--filter=object:type=blob", f"--filter=blob:limit={_LARGEST_POINTER}")
    commits = (tip, "--not", *without, "--")
    ids = tree.git("rev-list", "--objects", "--no-object-names", *only_small, *commits)
    found = map(LFS_POINTER.match, tree.contents(ids.split(), _LARGEST_POINTER).values())
    return {match[1].decode() for match in found if match}


def find_content(tree: WorkingTree, hashes: Collection[str]) -> dict[str, tuple[str, Stat]]:
    """Returns where the machine has each of these files."""
    candidates = [(each, _path(tree, storage, each)) for storage in _storages(tree) for each in hashes]
    stats = tree.files.stat([path for _, path in candidates])
    return {each: (path, stat) for (each, path), stat in zip(candidates, stats, strict=True) if stat}


def lacking(tree: WorkingTree, hashes: Collection[str]) -> list[str]:
    """Returns those of the files that the repository's own LFS storage does not have."""
    stats = tree.files.stat([_path(tree, _storages(tree)[0], each) for each in hashes])
    return [each for each, stat in zip(hashes, stats, strict=True) if stat is None]


def store_content(tree: WorkingTree, sha256: str, size: int, content: Content) -> None:
    """Puts a file where Git LFS looks before it asks a server."""
    partial, path = tree.below(tree.folders.common, PARTIAL_COPY), _path(tree, _storages(tree)[0], sha256)
    damaged = ItemError(f"the LFS file {sha256[:12]} is damaged", "Push it again from the machine that has it.")
    tree.files.make_folders([str(pure(tree.style, path).parent)])
    raise_first(tree.files.write([Write(partial, lambda: checked(content(), size, sha256, damaged))]))
    raise_first(tree.files.rename([Move(partial, path)]))


def keep_content(tree: WorkingTree, work: Work, folder: str) -> None:
    """Copies the LFS files of uncommitted work into a folder of ccsync's. `git lfs prune` does not spare them."""
    hashes = pointers(tree, work, [work.head] if work.head else []) if uses_lfs(tree) else ()
    for sha256, (source, stat) in find_content(tree, hashes).items():
        path = _path(tree, tree.below(folder, "lfs"), sha256)
        if not tree.files.stat([path])[0]:
            _copy(tree, source, stat.size, path)


def restore_content(tree: WorkingTree, hashes: Collection[str], folders: Sequence[str]) -> None:
    """Puts files that `keep_content` has kept back where Git LFS looks for them."""
    for sha256 in lacking(tree, hashes):
        path = _path(tree, _storages(tree)[0], sha256)
        sources = [_path(tree, tree.below(folder, "lfs"), sha256) for folder in folders]
        for source, stat in zip(sources, tree.files.stat(sources), strict=True):
            if stat:
                _copy(tree, source, stat.size, path)
                break


def _copy(tree: WorkingTree, source: str, size: int, path: str) -> None:
    partial = tree.below(tree.folders.common, PARTIAL_COPY)
    tree.files.make_folders([str(pure(tree.style, path).parent)])
    if tree.files.link([(source, path)])[0]:
        tree.files.remove([partial])
        raise_first(tree.files.append([Append(source, size, partial)]))
        raise_first(tree.files.rename([Move(partial, path)]))


def _storages(tree: WorkingTree) -> list[str]:
    """Returns the repository's storage, then those that snapshots fill."""
    own = pure(tree.style, tree.folders.common) / tree.settings.get("lfs.storage", "lfs")
    return [str(own), *(tree.below(folder, "lfs") for folder in tree.own)]


def _path(tree: WorkingTree, storage: str, sha256: str) -> str:
    return tree.below(storage, f"objects/{sha256[:2]}/{sha256[2:4]}/{sha256}")
