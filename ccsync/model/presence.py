"""What each machine has last said of itself: which sessions it has open, and how its backup stands."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ccsync.model.results import as_datetime
from ccsync.model.text import ago_text
from ccsync.model.times import DAY

PRESENCE_CACHE = "presence"  # in a store's cache, for the commands that do not go online
MAX_SILENCE = 30 * DAY  # a machine that was wiped never says so
HEARTBEAT_SECONDS = 6 * 3600
_MOMENT = 0.001
_BY_NAME = "name:"  # begins the id of a machine that has never given its own

Activity = Literal["idle", "mid-turn", "waiting"]
_ACTIVITIES: dict[str, Activity] = {"busy": "mid-turn", "waiting": "waiting"}
_WORDS = {"idle": "", "mid-turn": ", in mid-turn", "waiting": ", in mid-turn, waiting for an answer"}

HandoffState = Literal["starting", "ready", "working", "waiting", "done", "stopped"]
HANDOFF_WORDS: dict[HandoffState, str] = {
    "starting": "is being started",
    "ready": "is ready for a prompt",
    "working": "is working",
    "waiting": "is waiting for an answer",
    "done": "is done",
    "stopped": "has stopped",
}


class Away(Struct, frozen=True):
    """Where a machine has handed a session."""

    machine: str
    since: float


class Presence(Struct, frozen=True, omit_defaults=True):
    """One machine's word at one moment. It is stored, so no field may change."""

    id: str  # of the machine: names need not differ
    machine: str
    time: float
    sessions: dict[str, str]  # those that are open, with the client's own status, by id
    version: str = ""  # of its ccsync. Releases before format 4 do not say
    last_push: float = 0
    failing: str = ""  # why its backup has stopped
    waiting: str = ""  # for the user, there
    is_retired: bool = False
    handed: dict[str, Away] = {}  # by the session's id

    @classmethod
    def by_name(cls, machine: str, time: float, last_push: float = 0) -> "Presence":
        """Returns what stands for a machine that has said nothing itself."""
        return cls(_BY_NAME + machine, machine, time, {}, last_push=last_push)

    def among(self, ids: Collection[str]) -> "Presence":
        """Returns it without the sessions that its reader does not hold, such as those of an excluded project."""
        sessions = {each: status for each, status in self.sessions.items() if each in ids}
        return replace(self, sessions=sessions, handed={each: to for each, to in self.handed.items() if each in ids})

    def is_news_after(self, last: "Presence | None") -> bool:
        """Whether it is worth writing down for what it says of the machine, even with nothing pushed."""
        if last is None or abs(self.time - last.time) >= HEARTBEAT_SECONDS:
            return True
        return replace(self, time=last.time, sessions=last.sessions, last_push=last.last_push) != last

    def after(self, last: "Presence | None", *, has_pushed: bool) -> "Presence":
        """Returns it as it is written. It must replace the last one, also after the clock was set back."""
        last_push = self.time if has_pushed else last.last_push if last else 0
        return replace(self, time=max(self.time, last.time + _MOMENT) if last else self.time, last_push=last_push)

    def amended(self, *, failing: str = "", is_retired: bool = False) -> "Presence":
        """Returns what another machine puts in its place. The machine's own next word replaces that."""
        kept = replace(self, sessions={}, handed={}) if is_retired else self
        return replace(kept, time=self.time + _MOMENT, failing=failing, is_retired=is_retired)


class OpenOn(Struct, frozen=True):
    """A session is open on another machine. Its fields are the JSON output."""

    machine: str
    state: Activity
    last_heard: datetime
    handoff: HandoffState | None = None  # if this machine has handed it there
    handed_by: str = ""  # the other machine that has
    is_unreachable: bool = False  # when this machine last asked how its handoff stands

    @property
    def text(self) -> str:
        if self.handoff:
            heard = ago_text(self.last_heard)
            if self.is_unreachable:
                was = HANDOFF_WORDS[self.handoff].replace("is ", "was ").replace("has ", "had ")
                return f"handed to {self.machine}, which does not answer. It {was} there {heard}"
            return f"handed to {self.machine}, where it {HANDOFF_WORDS[self.handoff]} (last heard from {heard})"
        if self.handed_by:
            return f"handed to {self.machine} by {self.handed_by} {ago_text(self.last_heard)}, and may be working there"
        return f"still open on {self.machine}{_WORDS[self.state]}, last heard from {ago_text(self.last_heard)}"


def newest(presences: Iterable[Presence]) -> dict[str, Presence]:
    """Returns each machine's last word, by its id."""
    return {presence.id: presence for presence in sorted(presences, key=lambda each: each.time)}


def current(presences: Iterable[Presence]) -> list[Presence]:
    """Returns each machine's last word, without those by name that the machine has since replaced with its own."""
    found = newest(presences).values()
    named = {each.machine for each in found if not each.id.startswith(_BY_NAME)}
    return [each for each in found if not (each.id.startswith(_BY_NAME) and each.machine in named)]


def with_pushes(presences: Iterable[Presence], last_pushes: Mapping[str, float]) -> list[Presence]:
    """Returns `current`, completed by when each machine of a name has last pushed."""
    found = []
    for each in current(presences):
        pushed = each.last_push or last_pushes.get(each.machine, 0)
        found.append(replace(each, time=max(each.time, pushed), last_push=pushed))
    silent = last_pushes.keys() - {each.machine for each in found}
    return found + [Presence.by_name(name, last_pushes[name], last_pushes[name]) for name in sorted(silent)]


def stopped_by(presences: Iterable[Presence], own_name: str, cause: str) -> dict[str, Presence]:
    """Returns the other machines' words, amended for a change to the store that keeps them from saying so."""
    others = (each for each in presences if each.machine != own_name and not each.is_retired)
    return {each.id: each.amended(failing=cause) for each in others}


def by_session(presences: Iterable[Presence]) -> dict[str, tuple[OpenOn, ...]]:
    """Returns where each session is open."""
    found: dict[str, tuple[OpenOn, ...]] = defaultdict(tuple)
    for presence in newest(presences).values():
        if presence.time > time.time() - MAX_SILENCE:
            for session_id, status in presence.sessions.items():
                state = _ACTIVITIES.get(status, "idle")
                found[session_id] += (OpenOn(presence.machine, state, as_datetime(presence.time)),)
            for session_id, away in presence.handed.items():
                since = as_datetime(away.since)
                found[session_id] += (OpenOn(away.machine, "idle", since, handed_by=presence.machine),)
    return dict(found)
