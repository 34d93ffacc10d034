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
from ccsync.model.presence import Activity, HandoffState, OpenOn
from ccsync.model.results import as_datetime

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
    told: HandoffState = "starting"  # what the service last acted on

    @property
    def open_on(self) -> OpenOn:
        heard = as_datetime(self.heard or self.began)
        return OpenOn(self.machine, _ACTIVITIES.get(self.state, "idle"), heard, self.state)

    def seen_among(self, clients: Iterable[Client]) -> "Handed":
        """Returns it as that machine's clients show it now."""
        state = state_among(clients, self.session_id)
        if state == "stopped" and self.phase != "started":
            state = "starting"
        return replace(self, state=state, heard=time.time(), unreachable_at=0)


def state_among(clients: Iterable[Client], session_id: str) -> HandoffState:
    for client in clients:
        if client.session_id == session_id:
            return _STATES.get(client.status, "done" if client.was_prompted else "ready")
    return "stopped"


class Handoffs:
    """A file for each session, in the state folder."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "handoffs"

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

    def amend(self, old: Handed, new: Handed) -> bool:
        """Writes `new`, unless another run has changed or ended the handoff since `old` was read."""
        with self._locked():
            if self.get(old.session_id) != old:
                return False
            save_state(self._folder / new.session_id, new)
            return True

    def remove(self, session_id: str) -> None:
        with self._locked():
            (self._folder / session_id).unlink(missing_ok=True)

    def one_command_at_a_time(self, session_id: str) -> contextlib.AbstractContextManager[None]:
        return self._locked(session_id)

    def _locked(self, name: str = "all") -> contextlib.AbstractContextManager[None]:
        folder = self._folder.with_name("handoff-locks")
        private_folder(folder)
        return locked(folder / name)
