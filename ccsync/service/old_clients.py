"""Keeps track of the clients that do not register in `sessions/`, as 2.0.77 does not. Only their hooks tell of them.

Turns that were pulled under such a window would be hidden by its next line.
"""

import contextlib
import re
from collections.abc import Sequence

from ccsync.machine.liveness import Client
from ccsync.service.folder import OldClient, ServiceFolder

_CLIENT = re.compile(r"claude|node|bun", re.IGNORECASE)
_MOST_BETWEEN = 4  # processes between the client and its hook: a shell, and on Windows two launchers


def note_hook_of_old_client(folder: ServiceFolder, hook_pid: int, session_id: str, *, has_ended: bool) -> None:
    import psutil

    with contextlib.suppress(psutil.Error, OSError):  # Windows does not tell the name of every process
        above = psutil.Process(hook_pid).parents()[:_MOST_BETWEEN]
        if client := next((each for each in above if _CLIENT.match(each.name())), None):
            folder.note_old_client(client.pid, None if has_ended else OldClient(session_id, client.create_time()))


def with_unregistered(folder: ServiceFolder, registered: Sequence[Client]) -> list[Client]:
    clients = list(registered)
    for pid, noted in folder.old_clients().items():
        if not _is_alive(pid, noted):
            folder.note_old_client(pid, None)
        elif all(each.pid != pid for each in registered):
            clients.append(Client(pid, noted.session_id, "idle", is_attended=True))
    return clients


def _is_alive(pid: int, noted: OldClient) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - noted.started) < 60
    except psutil.Error:
        return False
