"""This machine as it will be after a pull, so that the second half of a `sync` can be planned without the first."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager

from ccsync.model.inventory import Advance, Collector, Content, Inventory, ItemT, Location, Want
from ccsync.model.items import GitState, Session, sessions_among
from ccsync.model.request import Selection
from ccsync.transfer.plan import Plan


class AfterPull(Inventory):
    """A source for planning only: the files that the pull would bring have no content."""

    def __init__(self, inventory: Inventory, pull: Plan) -> None:
        super().__init__(inventory.label)
        self.problems = inventory.problems
        self.notes = inventory.notes
        self.exclusions = inventory.exclusions
        self._inventory = inventory
        self._expected = {item.id: item for step in pull.steps for item in step.results}
        self._replaced = {*self._expected, *(session.id for step in pull.steps for session in step.removes)}
        self._new_sessions = sessions_among(self._expected.values())

    def locations(self) -> list[Location]:
        unchanged = [location for location in self._inventory.locations() if location.id not in self._replaced]
        return unchanged + [Location(session.id, session.place) for session in self._new_sessions]

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        unchanged = [session for session in self._inventory.sessions(ids) if session.id not in self._replaced]
        return unchanged + [session for session in self._new_sessions if ids is None or session.id in ids]

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        collected = self._inventory.offer(kind, selection)
        if kind.item_type.is_primary:  # those come from the selection, which was made from `sessions`
            return collected
        expected = kind.pick(self._expected_of(kind.item_type), selection)
        return [item for item in collected if item.id not in self._expected] + [
            item for item in expected if not item.is_empty
        ]

    def _expected_of(self, item_type: type[ItemT]) -> list[ItemT]:
        return [item for item in self._expected.values() if isinstance(item, item_type)]

    def report_unreadable_projects(self, directory: str) -> None:
        self._inventory.report_unreadable_projects(directory)

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        return self._inventory.git_states(sessions)

    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]:
        return self._inventory.fetch(wants, advance)
