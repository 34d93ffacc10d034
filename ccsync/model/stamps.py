"""What tells that an endpoint has changed, at far less cost than a transfer."""

from collections.abc import Mapping
from typing import NamedTuple


class Stamp(NamedTuple):
    """Changes whenever a session does."""

    mtime: float
    size: int
    versions: tuple[str, ...] = ()  # in a store: its own, and for a project's newest session those of the code


class Stamps(NamedTuple):
    """An endpoint at one moment."""

    sessions: Mapping[str, Stamp] = {}
    other: object = None  # changes with memory, set-up and removals
    health: object = None  # of a store: changes with its faults, and with those that its machines tell of

    def changed_since(self, earlier: Mapping[str, Stamp]) -> set[str]:
        if earlier is self.sessions:
            return set()
        return {session_id for session_id, stamp in self.sessions.items() if earlier.get(session_id) != stamp}
