"""Makes the files of a machine's snapshot, once it is known what the destination has."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import ItemError
from ccsync.files.interface import Range
from ccsync.files.spool import Spool
from ccsync.files.streams import sha256_of
from ccsync.git import lfs
from ccsync.git.bundles import make_bundle, patch_of, pushed_parents
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.item import LFS_FOLDER, Code, bundle_name
from ccsync.machine.clones import Clone
from ccsync.model.items import File
from ccsync.model.request import Request
from ccsync.model.snapshots import Work

NOT_PUSHED = ("--remotes",)
MAX_COMMITS = 100  # that each side names to find those that both have


class Expired(ItemError):
    """The machine no longer has the objects of a branch that it has left."""


class Shared(NamedTuple):
    """What a snapshot's clone tells a destination, so that only what that lacks travels."""

    history: list[str]  # the snapshot's last commits
    commits: list[str]  # those that the destination named, and that the clone has too
    works: list[Work]  # the same of snapshots


class Packer(Protocol):
    """What a destination machine needs of the clone that a snapshot was taken in, wherever that is."""

    def shared(self, code: Code, commits: Sequence[str], works: Sequence[Work]) -> Shared: ...

    def packed(self, code: Code, base: Work | None, without: Sequence[str]) -> Code: ...


class Sender(Struct, frozen=True):
    """The clone that a snapshot was taken in."""

    clone: Clone
    tree: WorkingTree
    spool: Spool
    request: Request
    base: Work | None = None  # what its bundle builds on

    def shared(self, code: Code, commits: Sequence[str], works: Sequence[Work]) -> Shared:
        tree, head = self.tree, code.work.head
        history = tree.git("rev-list", f"--max-count={MAX_COMMITS}", head, "--").split() if head else []
        return Shared(history, list(tree.repository.sizes(commits)), list(filter(tree.has, works)))

    def packed(
        self, code: Code, base: Work | None = None, without: Sequence[str] = NOT_PUSHED, position: int = 0
    ) -> Code:
        """Returns the item with one bundle, for a destination that has `base` and the commits in `without`."""
        tree, work = self.tree, code.work
        if code.parked and not tree.has(work):
            raise Expired(f"{tree.machine} no longer has the changes that it left on {work.name}")
        bundle = make_bundle(tree, work, base, without, self.spool)
        files = {bundle_name(position, tree.commit(work)): File(bundle.size, 0, sha256_of(bundle()), generated=bundle)}
        if lfs.uses_lfs(tree):
            for sha256, (path, stat) in sorted(lfs.find_content(tree, lfs.pointers(tree, work, NOT_PUSHED)).items()):
                files[LFS_FOLDER + sha256] = File(stat.size, 0, sha256, generated=partial(self._read, path, stat.size))
        parents = tuple(sorted(pushed_parents(tree, work)))
        return replace(code, files=files, pushed_parents=parents, sender=replace(self, base=base))

    def has_changes_in(self, work: Work, folders: Sequence[str]) -> bool:
        """Whether anything that no remote has lies in one of these folders."""
        tree, paths = self.tree, [f":(literal){folder}" for folder in folders]
        if not tree.has(work):
            return False
        return bool(tree.git("rev-list", "-1", "--full-history", tree.commit(work), "--not", *NOT_PUSHED, "--", *paths))

    def patch(self, work: Work) -> Iterator[bytes]:
        yield patch_of(self.tree, work, self.base)

    def _read(self, path: str, size: int) -> Iterator[bytes]:
        (content,) = self.tree.files.fetch([Range(path, 0, size)], self.spool)
        return content()
