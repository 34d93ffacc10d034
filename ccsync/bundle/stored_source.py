"""The part of a source that is the same wherever items lie ready-made: in a store, or in a bundle file."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from ccsync.model.endpoint import Advance, Collector, Content, ItemT, Location, NoExclusions, Want
from ccsync.model.items import GitState, Item, Session
from ccsync.model.presence import Presence
from ccsync.model.request import Selection
from ccsync.model.results import Note, Problem


class StoredSource(ABC):
    def __init__(self, label: str) -> None:
        self.label = label
        self.url: str | None = None
        self.problems: list[Problem] = []
        self.notes: list[Note] = []
        self.exclusions = NoExclusions()

    @abstractmethod
    def items(self) -> list[Item]: ...

    @abstractmethod
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]: ...

    def download_size(self, wants: Sequence[Want]) -> int:
        """Returns how many bytes must be downloaded to fetch these."""
        return 0

    def locations(self) -> list[Location]:
        return [Location(session.id, session.place) for session in self.sessions()]

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        return self._with_all_aliases(
            [item for item in self.items() if isinstance(item, Session) and (ids is None or item.id in ids)]
        )

    def shared_sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        return self.sessions(ids)

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        return kind.pick(
            self._with_all_aliases([item for item in self.items() if isinstance(item, kind.item_type)]), selection
        )

    def _with_all_aliases(self, items: list[ItemT]) -> list[ItemT]:
        """Returns the items with the aliases that their machines have learned since they stored them."""
        known: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for place in (item.place for item in self.items() if item.place.aliases):
            known[place.machine, place.main, place.origin].update(place.aliases)
        completed = []
        for item in items:
            aliases = known.get((item.place.machine, item.place.main, item.place.origin))
            completed.append(
                replace(item, place=replace(item.place, aliases=tuple(sorted(aliases)))) if aliases else item
            )
        return completed

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        return [session.git for session in sessions]

    def presences(self) -> list[Presence]:
        return []

    def with_hashes(self, item: ItemT) -> ItemT:
        return item

    def remember(self, exchanged: Sequence[Item]) -> None:  # noqa: B027
        """Does nothing: each stored item carries its lineage with it."""

    def read_transcripts_only(self) -> None:  # noqa: B027
        """Does nothing: every file is described already."""

    def start_afresh(self) -> None:  # noqa: B027
        """Does nothing: looking changes nothing."""

    def report_unreadable_projects(self, directory: str) -> None:  # noqa: B027
        """Does nothing: whatever cannot be read is known from the start."""
