"""What travels, as the rules see it at run time. `bundle/format.py` has the types in which it is stored."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from ccsync.model.lineage import Lineage
from ccsync.model.names import TRANSCRIPT
from ccsync.model.outline import NO_TRANSCRIPT, Outline
from ccsync.model.place import Place
from ccsync.model.records import FileRecord
from ccsync.model.times import DAY


class Stretch(Struct, frozen=True):
    """The lines of a stored transcript that have the paths of another place than their session's."""

    end: int  # it begins where the one before it ends
    place: Place


class File(Struct, frozen=True, omit_defaults=True):
    """Describes one file of an item."""

    size: int
    mtime: float
    sha256: str = ""  # empty until the file has been read through, and for a transcript that is stored by turns
    outline: Outline | None = None
    settled_sha256: str = ""  # of a transcript's bytes through its last turn; in a store, as its pusher had them
    settled_crc32: int | None = None  # of the same bytes. Unlike a hash, it can be carried on later
    crc32: int | None = None  # of all of it, where its own machine has read it. It is far quicker to check than a hash
    trusted_since: float = 0.0  # since when only its end has been read, and its start taken to be unchanged
    stretches: tuple[Stretch, ...] = ()
    lineage: Lineage | None = None  # a session's file has one once it has been edited in place
    rewritten: bytes = b""  # of such a transcript: the ids that its edits have given to turns
    executable: bool = False
    path: str = ""  # where a machine keeps it
    generated: Any = None  # the Content of one that a machine makes up, or offers in another form than it keeps

    @property
    def is_deleted(self) -> bool:
        """Whether it is empty, and only says that the file has been deleted."""
        return self.lineage is not None and self.lineage.is_deleted

    @property
    def settled(self) -> tuple[int, str]:
        """The size and hash of the part that later versions begin with."""
        if self.outline is None:
            return self.size, self.sha256
        return min(self.outline.offset_after(self.outline.turns), self.size), self.settled_sha256


class GitState(Struct, frozen=True):
    """Where a session's checkout stood when the session left it."""

    branch: str  # empty when detached
    commit: str  # empty before the first commit
    dirty: bool


class Item(Struct, frozen=True, kw_only=True):
    """Something that travels as a whole: named files, and the place that they belong to. Each kind has a subclass."""

    kind: ClassVar[str]  # its name in bundles and stores
    stored_details: ClassVar[type[Struct] | None] = None  # the stored form of the fields that the subclass adds
    # Commands choose these, by name or by project, and the other items go along. Every copy of one has the same id.
    is_primary: ClassVar[bool] = False

    id: str
    place: Place
    files: dict[str, File]
    git: GitState | None = None
    version: str = ""  # which of a store's versions this is
    builds_on: str = ""  # the version of a store that it was made to complete
    handle: bytes = b""  # by which the ccsync that it comes from, at the other end of a link, knows it

    @property
    def label(self) -> str:
        """What a result gives as its kind."""
        return self.kind

    @property
    def title(self) -> str:
        return self.label

    @property
    def option(self) -> str:
        """What a command needs to take it along."""
        return ""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    @property
    def is_empty(self) -> bool:
        return not self.files

    @property
    def mtime(self) -> float:
        """That of its transcript, or else of its newest file."""
        if TRANSCRIPT in self.files:
            return self.files[TRANSCRIPT].mtime
        return max((file.mtime for file in self.files.values()), default=0.0)

    @property
    def is_of_checkout(self) -> bool:
        """Whether it holds files that may lie anywhere in its project's folder."""
        return False

    @property
    def is_worth_a_clone(self) -> bool:
        """Whether --clone makes its project for its sake."""
        return True

    @property
    def is_whole_repository(self) -> bool:
        """Whether --clone can make its project out of it, with no origin."""
        return False

    @property
    def active(self) -> float:
        """When it was last used. 0 if nothing tells."""
        return 0

    @property
    def is_in_use(self) -> bool:
        """Whether a client has it open."""
        return False

    def earlier_projects(self) -> Sequence[str]:
        """Returns the projects that it was in before its present one."""
        return ()

    def paths_used(self) -> set[str]:
        """Returns the folders and files whose content it may quote."""
        return set()

    @property
    def is_given_up(self) -> bool:
        """Whether the user has deleted what it stands for, so that `prune` may take its last version too."""
        return False

    def records(self) -> dict[str, FileRecord]:
        """Returns what its machine must remember once another has this version, by path."""
        return {file.path: FileRecord(file.lineage) for file in self.files.values() if file.lineage}

    def merges_by_line(self, name: str) -> bool:
        """Whether its machine must also remember a file's lines, to merge from this version."""
        return False


class _StoredSession(Struct, omit_defaults=True):
    name_beside: str = ""


class Session(Item, frozen=True, kw_only=True):
    """One copy of a conversation: its transcript, and every file that belongs to it."""

    kind = "session"
    stored_details = _StoredSession
    is_primary = True

    running: bool = False
    name_beside: str = ""  # in `custom-title.json`. It counts where the transcript has none
    schedules: tuple[str, ...] = ()  # of one in a bundle file: the tasks that resuming it would start

    @property
    def label(self) -> str:
        """A session's folders can outlast its transcript. They travel all the same, and count as no session."""
        return self.kind if TRANSCRIPT in self.files else "leftovers"

    @property
    def outline(self) -> Outline:
        file = self.files.get(TRANSCRIPT)
        return file.outline if file and file.outline else NO_TRANSCRIPT

    @property
    def title(self) -> str:
        if TRANSCRIPT not in self.files:
            return "files without a transcript"
        return self.outline.name or self.name_beside or self.outline.title

    @property
    def active(self) -> float:
        """When it was last used. A restore changes the mtime, so the last turn says it better.

        It is never before 1970, since 0 stands for "no limit" wherever sessions are chosen by their age.
        """
        return self.outline.last_turn_time or max(self.mtime, 0)

    @property
    def is_in_use(self) -> bool:
        return self.running

    def earlier_projects(self) -> Sequence[str]:
        return self.outline.earlier_projects

    def paths_used(self) -> set[str]:
        paths = set()
        for file in self.files.values():
            if file.outline:
                paths.update(file.outline.worked_in.split("\0"))
        return paths - {""}

    @property
    def has_prompt(self) -> bool:
        """Whether anybody has said anything in it. Starting the client and quitting leaves a session too."""
        return bool(self.outline.last_prompt or self.outline.last_answer)

    def records(self) -> dict[str, FileRecord]:
        return {}  # a machine remembers a session as a whole

    def rank_to_resume(self, now: float) -> tuple[bool, bool, float, float]:
        """Returns a key that is greatest for the person's latest conversation.

        As `claude --continue` does, it puts a script's after those. A turn from the future tells nothing of when.
        """
        used = self.active if self.active <= now + DAY else self.outline.last_turn_time_before(now + DAY)
        return self.has_prompt, self.outline.was_typed_in or not self.outline.by_script, used, self.active


def sessions_among(items: Iterable[Item]) -> list[Session]:
    return [item for item in items if isinstance(item, Session)]


def count_sessions(sessions: Iterable[Item]) -> int:
    """Returns how many conversations these copies are."""
    return len({session.id for session in sessions if TRANSCRIPT in session.files})


def item_id(label: str, *identity: str) -> str:
    """Returns an id for an item that has none of its own."""
    return f"{label}-{hashlib.sha256(' '.join(identity).encode('utf-8', 'replace')).hexdigest()[:16]}"


def label_in(own_id: str) -> str:
    """Returns what an item is, by its id alone. Those that `item_id` makes begin with it."""
    made = re.fullmatch(r"(.+)-[0-9a-f]{16}", own_id)
    return made[1] if made else Session.kind
