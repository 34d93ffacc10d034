"""This machine as it will be after a pull, so that the second half of a `sync` can be planned without the first."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager

from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Advance, Collector, Content, ItemT, Location, Want
from ccsync.model.items import GitState, Item, Session, sessions_among
from ccsync.model.presence import Presence
from ccsync.model.request import Selection
from ccsync.model.results import Problem
from ccsync.transfer.plan import Plan


class AfterPull:
    """A source for planning only: the files that the pull would bring have no content."""

    def __init__(self, machine: Machine, pull: Plan) -> None:
        self._machine = machine
        self._expected = {item.id: item for step in pull.steps for item in step.results}
        self._new_sessions = sessions_among(self._expected.values())
        self.label, self.url, self.notes = machine.label, machine.url, machine.notes
        self.problems: list[Problem] = machine.problems
        self.exclusions = machine.exclusions

    def locations(self) -> list[Location]:
        unchanged = [location for location in self._machine.locations() if location.id not in self._expected]
        return unchanged + [Location(session.id, session.place) for session in self._new_sessions]

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        unchanged = [session for session in self._machine.sessions(ids) if session.id not in self._expected]
        return unchanged + [session for session in self._new_sessions if ids is None or session.id in ids]

    def shared_sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        return self.sessions(ids)

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        collected = self._machine.offer(kind, selection)
        if kind.item_type.is_primary:  # those come from the selection, which was made from `sessions`
            return collected
        expected = kind.pick(self._expected_of(kind.item_type), selection)
        return [item for item in collected if item.id not in self._expected] + [
            item for item in expected if not item.is_empty
        ]

    def _expected_of(self, item_type: type[ItemT]) -> list[ItemT]:
        return [item for item in self._expected.values() if isinstance(item, item_type)]

    def read_transcripts_only(self) -> None:
        self._machine.read_transcripts_only()

    def start_afresh(self) -> None:
        self._machine.start_afresh()

    def download_size(self, wants: Sequence[Want]) -> int:
        return 0

    def report_unreadable_projects(self, directory: str) -> None:
        self._machine.report_unreadable_projects(directory)

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        return self._machine.git_states(sessions)

    def presences(self) -> list[Presence]:
        return self._machine.presences()

    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> AbstractContextManager[list[Content]]:
        return self._machine.fetch(wants, advance)

    def with_hashes(self, item: ItemT) -> ItemT:
        raise AssertionError("a dry run stores nothing")

    def remember(self, exchanged: Sequence[Item]) -> None:
        raise AssertionError("a dry run exchanges nothing")
