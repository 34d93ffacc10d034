"""When a session is pushed: soon after it has changed, and only now and then in the middle of a turn."""

import math
import threading
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ccsync.machine.liveness import Client

_QUIET_SECONDS = 0.25  # the client goes on writing after its hook has fired
_LEAST_GAP_SECONDS = 3  # for a session that changes with no word from its client
_FIRST_SECONDS = 10  # into a turn
_FIRST_SECONDS_IF_SHARED = 0.3  # a window elsewhere must learn of the turn before anybody can type there
_EVERY_SECONDS = 30
_IN_A_TURN = ("busy", "waiting")


class _Seen(NamedTuple):
    status: str
    due: float  # for the next push, if it is still busy then


class PushSchedule:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: dict[tuple[int, str], _Seen] = {}
        self._due: dict[str, float] = {}
        self._pushed: dict[str, float] = {}  # lately

    def is_waiting(self, now: float) -> bool:
        """Whether something is due within a second."""
        with self._lock:
            times = [*self._due.values(), *(each.due for each in self._seen.values() if each.status == "busy")]
        return any(due < now + 1 for due in times)

    def seconds_to_wait(self, now: float) -> float:
        """Returns how long it is until the next push that is not due yet."""
        with self._lock:
            return min((due - now for due in self._due.values() if due > now), default=math.inf)

    def note_hook(self, session_id: str, now: float) -> None:
        with self._lock:
            self._due[session_id] = now + _QUIET_SECONDS

    def note_changes(self, ids: Iterable[str], now: float) -> None:
        with self._lock:
            for session_id in ids:
                earliest = self._pushed.get(session_id, now - _LEAST_GAP_SECONDS) + _LEAST_GAP_SECONDS
                self._due.setdefault(session_id, max(now + _QUIET_SECONDS, earliest))

    def due(self, clients: Sequence[Client], now: float, shared: Collection[str] = ()) -> set[str]:
        """Returns the sessions to push, given what is running now. `shared` are those that are open elsewhere too."""
        with self._lock:
            ids, seen = set(), {}
            for client in clients:
                key, status = (client.pid, client.session_id), client.status if client.status in _IN_A_TURN else "idle"
                last = self._seen.get(key)
                first = _FIRST_SECONDS_IF_SHARED if client.session_id in shared else _FIRST_SECONDS
                due = last.due if last and last.status == status else now + first
                if status == "busy" and now >= due:
                    ids.add(client.session_id)
                    due = now + _EVERY_SECONDS
                elif status != last.status if last else client.is_attended:  # others must know that it is open
                    self._due[client.session_id] = now + _QUIET_SECONDS
                seen[key] = _Seen(status, due)
            ids.update(session_id for _, session_id in self._seen.keys() - seen.keys())
            self._seen = seen
            for client in clients:
                if client.status == "busy":  # the end of the turn makes it due again
                    self._due.pop(client.session_id, None)
            ids.update(session_id for session_id, due in self._due.items() if now >= due)
            self._due = {session_id: due for session_id, due in self._due.items() if session_id not in ids}
            self._pushed = {each: then for each, then in self._pushed.items() if now - then < _LEAST_GAP_SECONDS}
            self._pushed.update(dict.fromkeys(ids, now))
            return ids
