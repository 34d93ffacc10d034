"""A machine's `history.jsonl`: the typed prompts of all its sessions."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ccsync.claude.history import by_session
from ccsync.files.interface import Files, Range, read_whole
from ccsync.files.private import load_cached, save_cached
from ccsync.files.spool import Spool

_OVERLAP = 1024


class PromptHistory:
    """Reads the file once. If it cannot be read, that is reported, and it counts as empty."""

    def __init__(self, files: Files, path: str, mirror: Path, report: Callable[[Exception], None]) -> None:
        self._files, self._link, self._mirror, self._report = files, path, mirror, report
        self.is_unreadable = False

    @cached_property
    def path(self) -> str:
        """The file itself, if it is behind a link."""
        return self._files.resolve([self._link])[0]

    @cached_property
    def data(self) -> bytes:
        try:
            return self._read()
        except OSError as error:
            self._report(error)
            self.is_unreadable = True
            return b""

    @cached_property
    def lines(self) -> dict[str, bytes]:
        """Each session's lines, by its id."""
        return by_session(self.data)

    def _read(self) -> bytes:
        (found,) = self._files.stat([self._link], follow=True)
        if found is None:
            return b""
        if found.kind != "file":
            raise OSError(f"{self._link} is not a regular file")
        if not self._files.remote:
            return read_whole(self._files, self._link) or b""
        # The file only grows, so a copy kept here spares fetching it whole after every prompt typed there.
        known = load_cached(self._mirror, bytes) or b""
        start = max(len(known) - _OVERLAP, 0)
        with Spool() as spool:
            (content,) = self._files.fetch([Range(self._link, start, found.size)], spool)
            rest = b"".join(content())
        data = known[:start] + rest if rest.startswith(known[start:]) else read_whole(self._files, self._link) or b""
        if data != known:
            save_cached(self._mirror, data)
        return data
