"""When the watcher pushes a session. The hooks push after each turn; this covers what no hook tells of."""

from collections.abc import Sequence
from typing import NamedTuple

from ccsync.machine.liveness import Client

_FIRST_SECONDS = 10  # into a turn
_EVERY_SECONDS = 30
_IN_A_TURN = ("busy", "waiting")


class _Seen(NamedTuple):
    status: str
    due: float  # for the next push, if it is still busy then


class PushSchedule:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], _Seen] = {}

    def due(self, clients: Sequence[Client], now: float) -> set[str]:
        """Returns the sessions to push, given what is running now.

        Those that were opened or closed, wait for an answer, have ended a turn by whatever means, or are in a long one.
        """
        ids, seen = set(), {}
        for client in clients:
            key, status = (client.pid, client.session_id), client.status if client.status in _IN_A_TURN else "idle"
            last = self._seen.get(key)
            due = last.due if last and last.status == status else now + _FIRST_SECONDS
            if last is None:
                is_due = client.is_attended  # so that other machines know that it is open
            elif status == "busy":
                is_due = now >= due
            else:
                is_due = status != last.status
            if is_due:
                ids.add(client.session_id)
            seen[key] = _Seen(status, now + _EVERY_SECONDS if is_due and last else due)
        ids.update(session_id for _, session_id in self._seen.keys() - seen.keys())
        self._seen = seen
        return ids
