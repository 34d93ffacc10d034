"""The watcher's loopback port. A hook calls it to have a session checked, and a window stays on the line to be woken.

So an idle window costs next to nothing, however many there are.
"""

import contextlib
import secrets
import select
import socket
from typing import NamedTuple

from ccsync.hooks.board import STAY, Address


class Calls(NamedTuple):
    """What happened during one wait."""

    any: bool = False  # somebody called or hung up, so something may have changed
    session_id: str = ""  # to be checked


class Switchboard:
    def __init__(self) -> None:
        self._server = socket.create_server(("127.0.0.1", 0))
        self._windows: list[socket.socket] = []
        self.address = Address(self._server.getsockname()[1], secrets.token_hex(8))

    def wait(self, seconds: float) -> Calls:
        ready = select.select([self._server, *self._windows], [], [], seconds)[0]
        for window in [window for window in self._windows if window in ready]:  # all that one can do is hang up
            self._windows.remove(window)
            window.close()
        return Calls(bool(ready), self._answer() if self._server in ready else "")

    def wake_windows(self) -> None:
        """Any thread may call this."""
        for window in list(self._windows):
            with contextlib.suppress(OSError):
                window.send(b".")

    def close(self) -> None:
        for connection in (self._server, *self._windows):
            connection.close()

    def _answer(self) -> str:
        with contextlib.suppress(OSError), self._server.accept()[0] as connection:
            connection.settimeout(0.2)
            token, _, wish = connection.recv(1024).decode("ascii", "replace").partition(" ")
            if token != self.address.token:
                return ""
            if wish != STAY:
                return wish
            connection.setblocking(False)
            self._windows.append(connection.dup())
        return ""
