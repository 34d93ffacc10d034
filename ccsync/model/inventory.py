"""What an endpoint holds, in the form that a transfer reads from any of them."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from ccsync.model.exclude import is_excluded
from ccsync.model.items import GitState, Item, Session
from ccsync.model.place import Place
from ccsync.model.presence import Presence
from ccsync.model.request import Scope, Selection
from ccsync.model.results import Note, Problem

ItemT = TypeVar("ItemT", bound=Item)

Content = Callable[[], Iterator[bytes]]
"""Yields a file's bytes in pieces. A file that cannot be read raises here, so that it fails alone."""

Advance = Callable[[int], None] | None
"""Is told each time that more bytes have arrived."""


ChangeMark = tuple[bytes, int, float]
"""A name, a size and a time."""


class Want(NamedTuple):
    """Asks for one file of an item, from an offset on."""

    item: Item
    name: str
    start: int = 0


class Parcel(Protocol):
    """Files as they have been downloaded, which another process can unpack."""

    def opened(self) -> AbstractContextManager[list[Content]]:
        """Gives what `Inventory.fetch` would."""


class Location(NamedTuple):
    """Where a session is, without its content."""

    id: str
    place: Place


class Progress(Protocol):
    def start(self, label: str, total: int) -> None: ...

    def advance(self, size: int) -> None: ...


class Collector(Protocol[ItemT]):
    """The part of a kind that finds its items in an inventory."""

    item_type: type[ItemT]

    def collect(self, inventory: Any, selection: Selection) -> list[ItemT]: ...

    def pick(self, stored: list[ItemT], selection: Selection) -> list[ItemT]: ...


class Excluding(Protocol):
    """What an endpoint's own config excludes."""

    def among(self, places: Iterable[Place]) -> set[Place]: ...

    def inside(self, folder: str, /) -> list[str]: ...


class NoExclusions:
    """For an endpoint that has no config, or that applies its own before it offers anything."""

    def among(self, places: Iterable[Place]) -> set[Place]:
        return set()

    def inside(self, folder: str) -> list[str]:
        return []


class Inventory(ABC):
    """What an endpoint held when it was scanned.

    It reads each thing when that is first asked for, and never forgets it. To see later changes, scan again.
    Only `problems` and `notes` grow, with what the reading meets. The defaults suit items that lie ready-made.
    """

    is_stored = False  # its items lie ready-made, as in a store. A machine collects its own from its files
    is_taken_whole = False  # `list`, `search` and `show` cover all of it, not only the current project
    can_order_purge = False  # only the user's own machines can have written to it
    has_parcels = False
    sessions_at_once = sys.maxsize  # how many are worth describing together, where all are wanted

    def __init__(self, label: str, url: str = "", cache_folder: Path | None = None) -> None:
        self.label = label
        self.url = url  # of another machine than the one where the command was given
        self.cache_folder = cache_folder  # None if nothing of it may be kept
        self.problems: list[Problem] = []
        self.notes: list[Note] = []  # what anyone who takes from it should know
        self.plain_folders: set[str] = set()  # projects whose code would have been taken, had they been repositories
        self.exclusions: Excluding = NoExclusions()

    @property
    def is_here(self) -> bool:
        """Whether it is of the machine where the command was given."""
        return not (self.is_stored or self.url)

    @abstractmethod
    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        """Returns every copy of these sessions; None asks for all."""

    @abstractmethod
    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        """Returns the items of one kind that go with the selected sessions."""

    @abstractmethod
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]:
        """Gives the content of each file, for the length of the block. `advance` follows what is downloaded."""

    def parcels(self, groups: Sequence[Sequence[Want]]) -> list[Parcel]:
        """Downloads each group of files into memory, if it `has_parcels`."""
        raise NotImplementedError

    def locations(self) -> list[Location]:
        """Returns which sessions there are and where they belong, without reading them through."""
        return [Location(session.id, session.place) for session in self.sessions()]

    def shared_sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        """Returns `sessions` without those that another machine excludes. Those are not read, so no cache has them."""
        return self.sessions(ids)

    def change_marks(self) -> dict[str, list[ChangeMark]]:
        """Returns for each shared session something that changes with its files, without reading those."""
        found: dict[str, list[ChangeMark]] = {}
        for session in self.shared_sessions():
            found.setdefault(session.id, []).append((session.version.encode() or session.handle, 0, 0.0))
        return found

    def save_memory(self) -> None:  # noqa: B027
        """Lets go of the descriptions that it can have again from a cache."""

    def describing_size(self, ids: Collection[str]) -> int:
        """Returns how many bytes `sessions` would download for these, with nothing in the cache."""
        return 0

    def download_size(self, wants: Sequence[Want]) -> int:
        """Returns how many bytes fetching these would download, beyond what describing them has."""
        return 0

    def report_unreadable_projects(self, directory: str) -> None:  # noqa: B027
        """Adds a problem for each folder of sessions that cannot be listed, and may be that of `directory`."""

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        """Returns the state of each one's checkout. A machine has to run git, so ask only about those that travel."""
        return [session.git for session in sessions]

    def presences(self) -> list[Presence]:
        """Returns what it knows of sessions that are open elsewhere."""
        return []

    def earlier_versions(self, item: ItemT) -> Iterator[ItemT]:
        """Yields an item's stored versions, the newest first, each with only the files that it changed."""
        return iter(())

    def with_hashes(self, item: ItemT) -> ItemT:
        """Returns the item with a hash for every file, as a manifest needs."""
        return item

    def remember(self, exchanged: Sequence[Item]) -> None:  # noqa: B027
        """Has the endpoint note that another now has these versions. That shows in its next scan."""


def excluded_among(places: Collection[Place], source: Inventory, scope: Scope) -> set[Place]:
    """Returns those of a source's places that it excludes itself, or that the machine which runs the command does."""
    return source.exclusions.among(places) | {place for place in places if is_excluded(place, scope.exclude)}
