"""The things that travel: sessions, the documents around them, and uncommitted code."""

import hashlib
from typing import Literal

from msgspec import Struct

from ccsync.model.names import TRANSCRIPT
from ccsync.model.outline import NO_TRANSCRIPT, Outline
from ccsync.model.place import Place


class Lineage(Struct, frozen=True):
    """The versions that a file or a working tree had when it was exchanged. The last is its present one."""

    generation: int = 0
    marks: tuple[str, ...] = ()


class File(Struct, frozen=True, omit_defaults=True):
    size: int
    mtime: float
    sha256: str = ""  # empty until a remote machine's file has been read
    outline: Outline | None = None
    settled_sha256: str = ""  # of a transcript's bytes through its last turn
    lineage: Lineage | None = None
    executable: bool = False
    path: str = ""  # where a machine keeps it

    @property
    def settled(self) -> tuple[int, str]:
        """The size and hash of the part that later versions begin with."""
        if self.outline is None:
            return self.size, self.sha256
        return min(self.outline.offset_after(self.outline.turns), self.size), self.settled_sha256


class GitState(Struct, frozen=True):
    branch: str  # empty when detached
    commit: str  # empty before the first commit
    dirty: bool


class Item(Struct, frozen=True, omit_defaults=True, kw_only=True, tag_field="kind"):
    id: str
    place: Place
    files: dict[str, File]
    git: GitState | None = None
    version: str = ""  # which of a store's versions this is

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    @property
    def mtime(self) -> float:
        if TRANSCRIPT in self.files:
            return self.files[TRANSCRIPT].mtime
        return max((file.mtime for file in self.files.values()), default=0.0)


class Session(Item, frozen=True, kw_only=True, tag="session"):
    running: bool = False

    @property
    def outline(self) -> Outline:
        file = self.files.get(TRANSCRIPT)
        return file.outline if file and file.outline else NO_TRANSCRIPT

    @property
    def title(self) -> str:
        return self.outline.title

    @property
    def active(self) -> float:
        """When it was last used. A restore changes the mtime, so the last turn says it better."""
        return self.outline.last_turn_time or self.mtime


Topic = Literal["memory", "setup", "project-setup"]


class FileSet(Item, frozen=True, kw_only=True, tag="documents"):
    """Files with no transcript to follow: a project's memory, or what the user wrote to set Claude Code up."""

    topic: Topic

    @property
    def title(self) -> str:
        return {"memory": "memory", "setup": "set-up files", "project-setup": "CLAUDE.local.md"}[self.topic]


class Work(Struct, frozen=True):
    """The state of a checkout, as git object ids."""

    branch: str
    head: str
    staged: str  # the index as a tree
    tree: str  # the working tree, untracked files included

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.branch} {self.head} {self.staged} {self.tree}".encode()).hexdigest()


class Code(Item, frozen=True, kw_only=True, tag="code"):
    """A checkout's unpushed commits and uncommitted changes, as one git bundle."""

    work: Work
    lineage: Lineage
    left_behind: tuple[str, ...] = ()  # small ignored files; with a slash at the end, submodules with changes

    @property
    def title(self) -> str:
        return f"code on {self.work.branch or self.work.head[:8]}"


AnyItem = Session | FileSet | Code


def item_id(kind: str, *identity: str) -> str:
    """An id for what has none of its own."""
    return f"{kind}-{hashlib.sha256(' '.join(identity).encode('utf-8', 'replace')).hexdigest()[:16]}"
