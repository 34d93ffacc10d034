"""Which of this machine's sessions it has handed to another, and what it last heard of each."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ccsync.files.locks import locked
from ccsync.files.private import load_state, private_folder, save_state
from ccsync.machine.liveness import Client
from ccsync.model.names import is_id
from ccsync.model.presence import HANDOFF_WORDS, MAX_SILENCE, Activity, Away, HandoffState, OpenOn, Presence
from ccsync.model.results import as_datetime

_JUST_BACK_SECONDS = 120
_ACTIVITIES: dict[HandoffState, Activity] = {"working": "mid-turn", "waiting": "waiting"}
_STATES: dict[str, HandoffState] = {"busy": "working", "shell": "working", "waiting": "waiting", "dialog": "waiting"}


class Handed(Struct, frozen=True):
    """One session that is away."""

    session_id: str
    title: str
    remote: str  # as a command takes it
    url: str
    machine: str
    began: float
    prompt_hash: str = ""
    # While it is "sending", nothing runs there. From "starting" on, something may.
    phase: Literal["sending", "starting", "started"] = "sending"
    pid: int = 0  # of the ccsync that is sending
    state: HandoffState = "starting"
    heard: float = 0
    unreachable_at: float = 0  # when the last look failed
    is_code_held: bool = False  # the service could not bring it
    told: HandoffState = "starting"  # what the service last acted on

    @property
    def open_on(self) -> OpenOn:
        heard = as_datetime(self.heard or self.began)
        activity = _ACTIVITIES.get(self.state, "idle")
        return OpenOn(self.machine, activity, heard, self.state, is_unreachable=bool(self.unreachable_at))

    @property
    def status_line(self) -> str:
        how = "which does not answer" if self.unreachable_at else f"where it {HANDOFF_WORDS[self.state]}"
        held = "; its code could not come yet" if self.is_code_held else ""
        return f"handed to {self.machine}, {how}{held}"

    @property
    def may_be_running(self) -> bool:
        return self.state != "stopped"

    def seen_among(self, clients: Iterable[Client]) -> "Handed":
        """Returns it as that machine's clients show it now."""
        state = state_among(clients, self.session_id)
        if state == "stopped" and self.phase != "started":
            state = "starting"
        return replace(self, state=state, heard=time.time(), unreachable_at=0)


def state_among(clients: Iterable[Client], session_id: str) -> HandoffState:
    for client in clients:
        if client.goes_on_from(session_id):
            return _STATES.get(client.status, "done" if client.was_prompted else "ready")
    return "stopped"


class Handoffs:
    """A file for each session, in the state folder."""

    def __init__(self, state: Path) -> None:
        self._folder, self._returns = state / "handoffs", state / "taken-back"

    def all(self) -> list[Handed]:
        """Returns the newest first."""
        names = []
        with contextlib.suppress(OSError):
            names = os.listdir(self._folder)
        return sorted(filter(None, map(self.get, names)), key=lambda each: -each.began)

    def get(self, session_id: str) -> Handed | None:
        if not is_id(session_id):
            return None
        handed = load_state(self._folder / session_id, Handed, "That session no longer counts as handed off.")
        if handed and handed.phase == "sending":
            import psutil

            return handed if psutil.pid_exists(handed.pid) else None
        return handed

    def put(self, handed: Handed) -> None:
        with self._locked():
            save_state(self._folder / handed.session_id, handed, durable=True)

    def amend(self, old: Handed, new: Handed | None) -> bool:
        """Writes `new`, or for None removes the record, unless another run has changed it since `old` was read."""
        with self._locked():
            if self.get(old.session_id) != old:
                return False
            if new:
                save_state(self._folder / old.session_id, new)
            else:
                (self._folder / old.session_id).unlink()
            return True

    def remove(self, session_id: str) -> None:
        with self._locked():
            (self._folder / session_id).unlink(missing_ok=True)

    def note_return(self, session_id: str) -> None:
        """Ends the handoff, and notes when. If another machine made it, that one may go on saying that it is away."""
        save_state(self._returns, self._read_returns() | {session_id: time.time()})
        self.remove(session_id)

    def is_away_or_just_back(self, session_id: str) -> bool:
        return bool(self.get(session_id)) or self._read_returns().get(session_id, 0) > time.time() - _JUST_BACK_SECONDS

    def to_tell(self) -> dict[str, Away]:
        """Returns what other machines hear of. One that has stopped there is a session like any other to them."""
        return {each.session_id: Away(each.remote, each.began) for each in self.all() if each.may_be_running}

    def without_returned(self, presences: Iterable[Presence]) -> list[Presence]:
        """Returns other machines' words, less the handoffs that this one has ended."""
        presences = list(presences)
        if not any(each.handed for each in presences):
            return presences
        returns = self._read_returns()
        return [
            replace(each, handed={key: away for key, away in each.handed.items() if away.since > returns.get(key, 0)})
            for each in presences
        ]

    def _read_returns(self) -> dict[str, float]:
        found = load_state(self._returns, dict[str, float], "A session may be said to be handed off still.") or {}
        return {session_id: when for session_id, when in found.items() if when > time.time() - MAX_SILENCE}

    def one_command_at_a_time(self, session_id: str) -> contextlib.AbstractContextManager[None]:
        return self._locked(session_id)

    def _locked(self, name: str = "all") -> contextlib.AbstractContextManager[None]:
        folder = self._folder.with_name("handoff-locks")
        private_folder(folder)
        return locked(folder / name)
