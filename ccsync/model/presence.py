"""Which sessions are open on which machine, as far as each has said."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ccsync.model.results import as_datetime
from ccsync.model.text import ago_text
from ccsync.model.times import DAY

PRESENCE_CACHE = "presence"  # in a store's cache, for the commands that do not go online
_MAX_SILENCE = 30 * DAY  # a machine that was wiped never says that it has closed anything

Activity = Literal["idle", "mid-turn", "waiting"]
_ACTIVITIES: dict[str, Activity] = {"busy": "mid-turn", "waiting": "waiting"}
_WORDS = {"idle": "", "mid-turn": ", in mid-turn", "waiting": ", in mid-turn, waiting for an answer"}


class Presence(Struct, frozen=True):
    """What one machine had open at one moment. It is stored, so no field may change."""

    id: str  # of the machine: names need not differ
    machine: str
    time: float
    sessions: dict[str, str]  # the client's own status, by session id

    def among(self, ids: Collection[str]) -> "Presence":
        """Returns it without the sessions that its reader does not hold, such as those of an excluded project."""
        return replace(self, sessions={each: status for each, status in self.sessions.items() if each in ids})


class OpenOn(Struct, frozen=True):
    """A session is open on another machine. Its fields are the JSON output."""

    machine: str
    state: Activity
    last_heard: datetime

    @property
    def text(self) -> str:
        return f"still open on {self.machine}{_WORDS[self.state]}, last heard from {ago_text(self.last_heard)}"


def newest(presences: Iterable[Presence]) -> dict[str, Presence]:
    """Returns each machine's last word, by its id."""
    return {presence.id: presence for presence in sorted(presences, key=lambda each: each.time)}


def by_session(presences: Iterable[Presence]) -> dict[str, tuple[OpenOn, ...]]:
    """Returns where each session is open."""
    found: dict[str, tuple[OpenOn, ...]] = defaultdict(tuple)
    for presence in newest(presences).values():
        if presence.time > time.time() - _MAX_SILENCE:
            for session_id, status in presence.sessions.items():
                state = _ACTIVITIES.get(status, "idle")
                found[session_id] += (OpenOn(presence.machine, state, as_datetime(presence.time)),)
    return dict(found)
