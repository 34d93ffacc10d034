"""A machine's `history.jsonl`."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ccsync.claude.history import by_session
from ccsync.files.interface import Files, Range, read_whole
from ccsync.files.private import load_cached, save_cached
from ccsync.files.spool import Spool
from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Edit
from ccsync.model.items import File

_OVERLAP = 1024


class PromptHistory:
    def __init__(self, files: Files, path: str, mirror: Path, report: Callable[[Exception], None]) -> None:
        self._files, self._mirror, self._report = files, mirror, report
        self._link = path
        self.is_unreadable = False

    def refresh(self) -> None:
        for name in ("data", "lines"):
            vars(self).pop(name, None)

    @cached_property
    def path(self) -> str:
        return self._files.resolve([self._link])[0]

    @cached_property
    def data(self) -> bytes:
        """The whole file. If it cannot be read, that is reported, and it counts as empty."""
        try:
            return self._read()
        except OSError as error:
            self._report(error)
            self.is_unreadable = True
            return b""

    def _read(self) -> bytes:
        if not self._files.remote:
            return read_whole(self._files, self._link) or b""
        # The file only grows, so a copy kept here spares fetching it whole after every prompt typed there.
        (found,) = self._files.stat([self._link], follow=True)
        if found is None:
            return b""
        known = load_cached(self._mirror, bytes) or b""
        start = max(len(known) - _OVERLAP, 0)
        with Spool() as spool:
            rest = b"".join(self._files.fetch([Range(self._link, start, found.size)], spool)[0]())
        data = known[:start] + rest if rest.startswith(known[start:]) else read_whole(self._files, self._link) or b""
        if data != known:
            save_cached(self._mirror, data)
        return data

    @cached_property
    def lines(self) -> dict[str, bytes]:
        return by_session(self.data)

    def file_of(self, session_id: str, mtime: float) -> File | None:
        lines = self.lines.get(session_id)
        return File(len(lines), mtime, hashlib.sha256(lines).hexdigest()) if lines else None

    def appending(self, lines: bytes) -> Edit:
        """A client may be adding its own lines at the same moment, so this goes wherever the end is by then."""
        separator = b"\n" if self.data and not self.data.endswith(b"\n") else b""
        return Edit(self.path, from_bytes(separator + lines), keep=0, otherwise="append anyway", optional=True)
