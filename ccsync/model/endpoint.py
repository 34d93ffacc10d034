"""What every holder of items offers as a source: a machine, a store, a bundle file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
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


class Want(NamedTuple):
    """Asks for one file of an item, from an offset on."""

    item: Item
    name: str
    start: int = 0


class Location(NamedTuple):
    """Where a session is, without its content."""

    id: str
    place: Place


class Progress(Protocol):
    def start(self, label: str, total: int) -> None: ...

    def advance(self, size: int) -> None: ...


class Collector(Protocol[ItemT]):
    """The part of a kind that finds its items in a source."""

    item_type: type[ItemT]

    def collect(self, machine: Any, selection: Selection) -> list[ItemT]: ...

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


class Source(Protocol):
    label: str
    url: str | None  # of a machine, and empty for this one; None for a store or a bundle file
    problems: list[Problem]  # grows as things are looked at
    notes: list[Note]  # what anyone who takes from it should know

    @property
    def exclusions(self) -> Excluding: ...

    def locations(self) -> list[Location]:
        """Returns which sessions there are and where they belong, without reading them through."""

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        """Returns every copy of these sessions; None asks for all."""

    def shared_sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        """The same, without those that another machine excludes. They are not even read, so no cache here has them."""

    def read_transcripts_only(self) -> None:
        """Says that the sessions will only be shown, so that their other files need not be looked at."""

    def start_afresh(self) -> None:
        """Forgets what it has seen and been told, so that it can be used for something else."""

    def download_size(self, wants: Sequence[Want]) -> int:
        """Returns how many bytes fetching these would download, beyond what describing them has."""

    def report_unreadable_projects(self, directory: str) -> None:
        """Adds a problem for each folder of sessions that cannot be listed, and may be that of `directory`."""

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        """Returns the items of one kind that go with the selected sessions."""

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        """Returns the state of each one's checkout. A machine has to run git, so ask only about those that travel."""

    def presences(self) -> list[Presence]:
        """Returns what it knows of sessions that are open elsewhere."""

    def with_hashes(self, item: ItemT) -> ItemT:
        """Returns the item with a hash for every file, as a manifest needs."""

    def remember(self, exchanged: Sequence[Item]) -> None:
        """Notes that another endpoint now has these versions."""

    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]:
        """Gives the content of each file, for the length of the block. `advance` follows what is downloaded."""


def is_this_machine(source: Source) -> bool:
    return source.url == ""


def excluded_among(places: Collection[Place], source: Source, scope: Scope) -> set[Place]:
    """Returns those of a source's places that it excludes itself, or that the machine which runs the command does."""
    return source.exclusions.among(places) | {place for place in places if is_excluded(place, scope.exclude)}
