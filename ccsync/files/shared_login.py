"""The service keeps a login to its machine open. Other runs here use that, and so need not log in."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ccsync.files.private import private_folder

_FRESH_SECONDS = 5  # the service looks more often. After that the login may be waiting for a network that has gone


class SharedLogin:
    """A file that names the socket of `ssh`, and whose time says when that login last answered."""

    def __init__(self, folder: Path, *, is_owner: bool) -> None:
        self._path, self.is_owner = folder / "login", is_owner
        self._note = b""

    def offer(self, command: Sequence[str], socket: str) -> None:
        """Says which login this is. Others hear of it with `note_answer`."""
        self._note = msgspec.json.encode((command, socket))

    def note_answer(self) -> None:
        with contextlib.suppress(OSError):
            if self._path.exists() and self._path.read_bytes() == self._note:
                os.utime(self._path)
            elif self._note:
                private_folder(self._path.parent)
                self._path.write_bytes(self._note)

    def socket_for(self, command: Sequence[str]) -> str:
        """Returns the socket of a login that this same command has made, if one has just answered."""
        with contextlib.suppress(OSError, ValueError):
            made_by, socket = msgspec.json.decode(self._path.read_bytes(), type=tuple[list[str], str])
            is_fresh = abs(time.time() - self._path.stat().st_mtime) < _FRESH_SECONDS
            if is_fresh and made_by == list(command) and os.stat(socket).st_uid == self._path.stat().st_uid:
                return socket
        return ""
