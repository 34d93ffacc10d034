"""What every holder of sessions offers as a source: a machine, a store, a bundle file."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ccsync.errors import CcsyncError
from ccsync.model.items import AnyItem, Code, FileSet, GitState, Session, Topic
from ccsync.model.place import Place

Content = Callable[[], Iterator[bytes]]
"""Yields a file's bytes in pieces. A file that cannot be read raises here, so that it fails alone."""


class Want(NamedTuple):
    item: AnyItem
    name: str
    start: int = 0


class Location(NamedTuple):
    id: str
    place: Place


@dataclass(frozen=True)
class Problem:
    """Something that an endpoint holds and cannot offer."""

    id: str
    error: CcsyncError
    part_of: str = ""  # for one file of a session that is otherwise whole: that session's id


class Progress(Protocol):
    def start(self, label: str, total: int) -> None: ...

    def advance(self, size: int) -> None: ...


class Endpoint(Protocol):
    label: str
    problems: list[Problem]

    def locations(self) -> list[Location]:
        """Which sessions there are and where they belong, without reading them through."""

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        """Every copy of these sessions; None asks for all."""

    def documents(self, topics: Collection[Topic], wanted: Callable[[Place], bool]) -> list[FileSet]:
        """Those of the wanted projects, and those of no project."""

    def code(self, places: Collection[Place], *, expected: bool) -> list[Code]:
        """A project that is no checkout is a problem only if its code is `expected`."""

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        """Apart from `sessions`, because on a machine it runs git: only sessions that travel are worth that."""

    def remember(self, exchanged: Sequence[FileSet | Code]) -> None:
        """Notes that another endpoint now has these versions."""

    def fetch(self, wants: Sequence[Want]) -> AbstractContextManager[list[Content]]: ...
