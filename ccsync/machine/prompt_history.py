"""A machine's `history.jsonl`: the typed prompts of all its sessions."""

import contextlib
import logging
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from ccsync.cache import Cache
from ccsync.claude.history import PromptLines, described, project_if_older
from ccsync.claude.lines import Span, batches_of_lines
from ccsync.errors import ITEM_ERRORS, Changed, to_user_error
from ccsync.files.interface import CHUNK, Files, Range
from ccsync.files.private import open_private, private_folder
from ccsync.files.spool import Spool
from ccsync.files.streams import crc32_of, from_bytes, sliced
from ccsync.machine.edits import Stamp
from ccsync.machine.history_index import Extent, HistoryIndex, add_to_groups
from ccsync.model.inventory import Content
from ccsync.model.results import Problem

log = logging.getLogger(__name__)
T = TypeVar("T")


class PromptHistory:
    """The file as it was when first asked for, read in pieces. If it cannot be, that is a problem, and it is empty.

    The client only adds to it, so a cached index is extended by the file's end. Of another machine's file, a copy is
    kept here too. Whatever is read is checked against the index, which is made anew if they differ.
    """

    def __init__(
        self, files: Files, path: str, cache: Cache, problems: list[Problem], *, may_copy: bool = True
    ) -> None:
        self._files, self._link, self._problems = files, path, problems
        self._cached = cache.table("history index", HistoryIndex)
        copy = cache.folder / "history.copy"
        self._on_disk: Path | None = copy if files.remote else Path(path)
        if not may_copy:  # it has the prompts of excluded projects
            copy.unlink(missing_ok=True)
            self._on_disk = None
        self._loaded: HistoryIndex | None = None
        self._is_unreadable = False

    @cached_property
    def path(self) -> str:
        """The file itself, if it is behind a link."""
        return self._files.resolve([self._link])[0]

    @property
    def is_unreadable(self) -> bool:
        self._index()
        return self._is_unreadable

    @property
    def stamp(self) -> Stamp:
        return self._index().stamp

    @property
    def ends_in_mid_line(self) -> bool:
        return self._index().end > self.stamp[0]

    def session_ids(self) -> Collection[str]:
        return self._index().sessions.keys()

    def has_session(self, session_id: str) -> bool:
        return session_id in self._index().sessions

    def of_session(self, session_id: str) -> PromptLines:
        return self._reading(lambda index: described(self._content(index, index.sessions.get(session_id, Extent()))))

    def without_sessions(self, session_ids: Collection[str]) -> dict[str, PromptLines]:
        """Returns the prompts that belong to none of these sessions, by their project."""

        def read(index: HistoryIndex) -> dict[str, PromptLines]:
            projects: dict[str, Extent] = {}
            position = 0
            for lines in batches_of_lines(self._content(index, index.whole)()):
                position = add_to_groups(projects, position, lines, partial(project_if_older, session_ids))
            return {project: described(self._content(index, extent)) for project, extent in projects.items()}

        return self._reading(read)

    def whole(self) -> Content:
        def read(index: HistoryIndex) -> Content:
            content = self._content(index, index.whole)
            crc32_of(content())  # a fault must show now, while it can be mended
            return lambda: sliced(content(), 0, index.stamp[0])

        return self._reading(read)

    def _reading(self, read: Callable[[HistoryIndex], T]) -> T:
        with contextlib.suppress(Changed, OSError):
            return read(self._index())
        log.debug("%s is not as it was indexed", self._link)
        try:
            self._loaded = self._updated(HistoryIndex())
            return read(self._loaded)
        except ITEM_ERRORS as error:
            return read(self._give_up(error))

    def _index(self) -> HistoryIndex:
        if self._loaded is None:
            try:
                self._loaded = self._updated(self._cached.get(self._link) or HistoryIndex())
            except ITEM_ERRORS as error:
                return self._give_up(error)
        return self._loaded

    def _give_up(self, error: Exception) -> HistoryIndex:
        self._problems.append(Problem("", to_user_error(error)))
        self._is_unreadable, self._loaded = True, HistoryIndex()
        return self._loaded

    def _updated(self, index: HistoryIndex) -> HistoryIndex:
        """Returns the index of the file as it is now."""
        (found,) = self._files.stat([self._link], follow=True)
        if found is None:
            return HistoryIndex()
        if found.kind != "file":
            raise OSError(f"{self._link} is not a regular file")
        stamp = (found.size, found.mtime)
        if stamp == index.stamp and index.end == found.size:
            return index
        has_lost_copy = self._on_disk and not os.path.exists(self._on_disk)
        if has_lost_copy or (stamp != index.stamp and found.size <= index.stamp[0]):
            index = HistoryIndex()
        with Spool() as spool:
            ranges = [Range(self._link, *span) for span in [*index.sample_spans(), (index.end, found.size)]]
            *samples, rest = self._files.fetch(ranges, spool)
            if crc32_of(chunk for sample in samples for chunk in sample()) != index.samples:
                index = HistoryIndex()
                (rest,) = self._files.fetch([Range(self._link, 0, found.size)], spool)
            if self._files.remote:
                self._copy(rest, index.end)
            self._extend(index, rest, found.mtime)
        return index

    def _extend(self, index: HistoryIndex, rest: Content, mtime: float) -> None:
        open_line = b""
        for lines in batches_of_lines(rest()):
            if lines[-1].endswith(b"\n"):
                index.add(lines)
            else:
                (open_line,) = lines
        index.stamp = (index.end + len(open_line), mtime)
        index.samples = crc32_of(self._read(index.sample_spans()))
        self._cached.put(index, self._link)
        if open_line:  # it counts as ended, but only in this run: the client may be writing it
            index.add([open_line + b"\n"])

    def _copy(self, content: Content, start: int) -> None:
        """Writes another machine's bytes to the copy here. If that cannot be done, they are fetched each time."""
        if self._on_disk is None:
            return
        try:
            private_folder(self._on_disk.parent)
            with open(self._on_disk, "r+b" if start else "wb", opener=open_private) as file:
                file.seek(start)
                file.writelines(content())
                file.truncate()
        except OSError:
            self._on_disk = None

    def _content(self, index: HistoryIndex, extent: Extent) -> Content:
        """Returns the lines of an extent. Reading them raises Changed if they are not those that were indexed."""
        if not extent.packed_spans:
            return from_bytes(b"")
        size = index.stamp[0]

        def content() -> Iterator[bytes]:
            chunks = self._read((start, min(end, size)) for start, end in extent.spans())
            checksum = 0
            for chunk in chain(chunks, [b"\n"] if extent.end > size else []):
                checksum = zlib.crc32(chunk, checksum)
                yield chunk
            if checksum != extent.checksum:
                raise Changed(self._link)

        return content

    def _read(self, spans: Iterable[Span]) -> Iterator[bytes]:
        if self._on_disk:
            yield from _read_spans(self._on_disk, spans)
            return
        with Spool() as spool:
            for content in self._files.fetch([Range(self._link, *span) for span in spans], spool):
                yield from content()


def _read_spans(path: Path, spans: Iterable[Span]) -> Iterator[bytes]:
    """Yields the spans' bytes in large chunks. There may be one span for each line, so the file is opened once."""
    chunk = bytearray()
    with open(path, "rb", buffering=0) as file:
        for start, end in spans:
            file.seek(start)
            for position in range(start, end, CHUNK):
                chunk += file.read(min(CHUNK, end - position))
                if len(chunk) >= CHUNK:
                    yield bytes(chunk)
                    chunk.clear()
    yield bytes(chunk)
