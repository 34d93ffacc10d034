"""A snapshot of code as an item."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from ccsync import legacy
from ccsync.model.items import Item, item_id
from ccsync.model.names import WORK_BUNDLE
from ccsync.model.place import Place
from ccsync.model.snapshots import Snapshot, Stamp, Work

LFS_FOLDER = "lfs/"
_ID = re.compile(r"([0-9a-f]{40,64})?")
_FILE_NAME = re.compile(r"\d{3}-[0-9a-f]{40,64}\.bundle|lfs/[0-9a-f]{64}")


class _StoredWork(Struct):
    branch: str
    head: str
    staged: str
    tree: str


class _StoredSetAside(Struct):
    holder: str
    paths: tuple[str, ...]
    time: int


class _StoredStamp(Struct, omit_defaults=True):
    time: int
    work: _StoredWork
    gaps: tuple[tuple[int, int], ...] = ()
    set_aside: tuple[_StoredSetAside, ...] = ()


class _StoredDetails(Struct, omit_defaults=True):
    work: _StoredWork
    lineage: legacy.OldLineage | None = None
    stamps: dict[str, _StoredStamp] = {}
    worked: int = 0
    took_along: str = ""
    unseen: tuple[str, ...] = ()
    sessions: dict[str, str] = {}
    parked: bool = False
    pushed_parents: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    left_behind: tuple[str, ...] = ()
    too_large: tuple[str, ...] = ()
    repositories: tuple[str, ...] = ()
    permissions: dict[str, Annotated[int, Meta(ge=0, le=0o777)]] = {}
    by_script: bool = False
    deleted: bool = False
    author: str = ""
    unread: dict[str, tuple[str, ...]] = {}


class Code(Item, frozen=True, kw_only=True):
    """The work on one branch of a repository. Its files are git bundles, each building on the one before.

    On a machine it has no files yet: which objects must travel depends on the destination.
    """

    kind = "code"
    stored_details = _StoredDetails

    work: Work
    lineage: legacy.OldLineage | None = None  # in format 1, which has one bundle for each checkout and no stamps
    stamps: dict[str, Stamp] = field(default_factory=dict)  # these seven are those of `Snapshot`
    worked: int = 0
    took_along: str = ""
    unseen: tuple[str, ...] = ()
    sessions: dict[str, str] = field(default_factory=dict)
    permissions: dict[str, int] = field(default_factory=dict)
    by_script: bool = False
    parked: bool = False  # the branch was not checked out
    deleted: bool = False  # the branch has been deleted since
    author: str = ""  # the address that the user commits under there
    pushed_parents: tuple[str, ...] = ()  # the commits of a remote that its bundles build on
    marks: tuple[str, ...] = ()  # of the states that the checkout last exchanged in format 1
    left_behind: tuple[str, ...] = ()  # small ignored files; with a slash at the end, submodules with changes
    too_large: tuple[str, ...] = ()
    repositories: tuple[str, ...] = ()  # nested ones
    unread: dict[str, tuple[str, ...]] = field(default_factory=dict)  # files that git has not taken whole, by the cause
    sender: Any = None  # on a machine: the Sender that makes its files. Across a link, a Packer

    @property
    def option(self) -> str:
        return "--code"

    @property
    def title(self) -> str:
        return f"code on {self.work.name}"

    @property
    def is_of_checkout(self) -> bool:
        return True

    @property
    def is_given_up(self) -> bool:
        return self.deleted

    @property
    def is_empty(self) -> bool:
        return not (self.files or self.sender)

    @property
    def is_whole_repository(self) -> bool:
        """Whether it has no origin, and needs no commit from anywhere else. A machine can always send all."""
        return not (self.place.origin or self.deleted or self.pushed_parents)

    @property
    def snapshot(self) -> Snapshot:
        stamps = legacy.stamps_of_code(self.work, self.lineage) if self.lineage else self.stamps
        return Snapshot(
            self.work,
            stamps,
            self.worked,
            self.took_along,
            self.unseen,
            self.sessions,
            self.permissions,
            self.by_script,
        )

    @property
    def earlier_marks(self) -> tuple[str, ...]:
        """The marks of the states in format 1 that this work has grown out of."""
        return self.lineage.marks if self.lineage else self.marks

    @property
    def bundles(self) -> list[str]:
        """The names of its git bundles, the first one first."""
        return sorted(name for name in self.files if not name.startswith(LFS_FOLDER))

    @property
    def has_proper_files(self) -> bool:
        if self.lineage:
            return set(self.files) == {WORK_BUNDLE}
        return bool(self.stamps) and all(map(_FILE_NAME.fullmatch, self.files))

    @property
    def is_in_gits_terms(self) -> bool:
        """Whether it can be given to git without any of it passing for an option."""
        works = [self.work, *(stamp.work for stamp in self.stamps.values())]
        ids = [
            self.took_along,
            *self.pushed_parents,
            *(each for work in works for each in (work.head, work.staged, work.tree)),
        ]
        is_complete = all(work.staged and work.tree and work.key == self.work.key != ":" for work in works)
        return is_complete and all(map(_ID.fullmatch, ids)) and not self.work.branch.startswith("-")


def code_id(place: Place, key: str) -> str:
    """Returns an id that the same branch of the same repository has on every machine."""
    return item_id("code", place.identity, "on", key)


def code_of(snapshot: Snapshot, place: Place, **more: Any) -> Code:
    return Code(
        id=code_id(place, snapshot.work.key),
        place=place,
        files={},
        work=snapshot.work,
        stamps=snapshot.stamps,
        worked=snapshot.worked,
        took_along=snapshot.took_along,
        unseen=snapshot.unseen,
        sessions=snapshot.sessions,
        permissions=snapshot.permissions,
        by_script=snapshot.by_script,
        **more,
    )


def bundle_name(position: int, commit: str) -> str:
    return f"{position:03}-{commit}.bundle"


def commit_in(name: str) -> str:
    """Returns the commit of the snapshot that a bundle holds. Empty in format 1."""
    return name.removesuffix(".bundle").partition("-")[2]
