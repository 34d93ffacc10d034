"""The part of an endpoint that is the same wherever items lie ready-made: a store, a bundle file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence

from ccsync.model.endpoint import Location
from ccsync.model.items import AnyItem, Code, FileSet, GitState, Session, Topic
from ccsync.model.place import Place


class StoredSource(ABC):
    @abstractmethod
    def items(self) -> list[AnyItem]: ...

    def locations(self) -> list[Location]:
        return [Location(session.id, session.place) for session in self.sessions()]

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        return [item for item in self.items() if isinstance(item, Session) and (ids is None or item.id in ids)]

    def documents(self, topics: Collection[Topic], wanted: Callable[[Place], bool]) -> list[FileSet]:
        found = [item for item in self.items() if isinstance(item, FileSet) and item.topic in topics]
        return [item for item in found if item.topic == "setup" or wanted(item.place)]

    def code(self, places: Collection[Place], *, expected: bool) -> list[Code]:
        projects = {place.identity for place in places}
        return [item for item in self.items() if isinstance(item, Code) and item.place.identity in projects]

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        return [session.git for session in sessions]

    def remember(self, exchanged: Sequence[FileSet | Code]) -> None:  # noqa: B027
        """Each item carries its lineage with it."""
