"""The file interface through another machine's ccsync, for one that has no SFTP."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ccsync.errors import ITEM_ERRORS, CcsyncError
from ccsync.far import methods
from ccsync.far.contents import received
from ccsync.far.link import Link
from ccsync.far.methods import Piece, Run
from ccsync.far.wire import Failure
from ccsync.files.interface import CHUNK, Append, Completed, Failures, Listing, Move, Range, Stat, Write
from ccsync.files.spool import Spool
from ccsync.files.streams import raising

_AT_ONCE = 4 * CHUNK


class LinkedFiles:
    """Implements `Files`. It tells no more than SFTP would, so that both ways give the same records."""

    windows = False
    remote = True
    concurrency = 1
    why_no_programs = ""

    def __init__(self, link: Link, *, macos: bool) -> None:
        self._link, self.macos = link, macos

    def list_folders(self, paths: Sequence[str]) -> list[Listing]:
        listings: list[Listing] = []
        for entries, failure in self._link.call(methods.LIST_FOLDERS, list(paths)):
            if any("/" in name or name in ("", ".", "..") for name in entries):
                raise self._link.refusal("a path that leads elsewhere")
            listings.append(_os_error(failure) if failure else {name: _rounded(each) for name, each in entries.items()})
        return listings

    def stat(self, paths: Sequence[str], *, follow: bool = False) -> list[Stat | None]:
        found = self._link.call(methods.STAT, (list(paths), follow)) if paths else []
        return [_rounded(each) if each else None for each in found]

    def resolve(self, paths: Sequence[str]) -> list[str]:
        return self._link.call(methods.RESOLVE, list(paths)) if paths else []

    def read_link(self, path: str) -> str | None:
        return self._link.call(methods.READ_LINK, path)

    def fetch(self, ranges: Sequence[Range], spool: Spool) -> list[Callable[[], Iterator[bytes]]]:
        sizes = [max(each.end - each.start, 0) for each in ranges]
        found = received(self._link.stream(methods.READ, list(ranges)), sizes, spool, self._link) if ranges else []
        return [raising(each) if isinstance(each, Exception) else each for each in found]

    def expect(self, size: int) -> None:
        pass

    def write(self, writes: Sequence[Write]) -> Failures:
        failures: Failures = [None] * len(writes)
        waiting: dict[int, Piece] = {}

        def send() -> None:
            for index, failure in zip(waiting, self._link.call(methods.WRITE, list(waiting.values())), strict=True):
                failures[index] = failure.error() if failure else None
            waiting.clear()

        size = 0
        for index, write in enumerate(writes):
            try:
                for piece in _pieces_of(write):
                    if index in waiting or size > _AT_ONCE:
                        send()
                        size = 0
                    if failures[index]:
                        break
                    waiting[index], size = piece, size + len(piece.data)
            except ITEM_ERRORS as error:
                waiting.pop(index, None)
                failures[index] = error
        if waiting:
            send()
        return failures

    def append(self, appends: Sequence[Append]) -> Failures:
        return _errors(self._link.call(methods.APPEND, list(appends))) if appends else []

    def resize(self, path: str, size: int) -> None:
        self._link.call(methods.RESIZE, (path, size))

    def resize_soon(self, path: str, size: int) -> None:
        with contextlib.suppress(CcsyncError):
            self._link.post(methods.RESIZE_SOON, (path, size))

    def rename(self, moves: Sequence[Move]) -> Failures:
        return _errors(self._link.call(methods.RENAME, list(moves))) if moves else []

    def link(self, pairs: Sequence[tuple[str, str]]) -> Failures:
        return _errors(self._link.call(methods.LINK, list(pairs))) if pairs else []

    def set_permissions(self, pairs: Sequence[tuple[str, int]]) -> Failures:
        return _errors(self._link.call(methods.SET_PERMISSIONS, list(pairs))) if pairs else []

    def remove(self, paths: Sequence[str]) -> Failures:
        return _errors(self._link.call(methods.REMOVE, list(paths))) if paths else []

    def make_folders(self, paths: Iterable[str]) -> dict[str, bool | OSError]:
        made = self._link.call(methods.MAKE_FOLDERS, list(paths))
        return {path: _os_error(each) if isinstance(each, Failure) else each for path, each in made}

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        self._link.call(methods.REMOVE_EMPTY_FOLDERS, list(paths))

    def flush(self, paths: Sequence[str]) -> None:
        if paths:
            self._link.call(methods.FLUSH, list(paths))

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str | None] = {},
        feed: bytes = b"",
        seconds: float | None = None,
        folder: str = "",
    ) -> Completed | None:
        return self._link.call(methods.RUN, Run(list(command), dict(environment), feed, seconds, folder))

    def temporary_folder(self) -> str:
        return self._link.call(methods.TEMPORARY_FOLDER, None)

    def close(self) -> None:
        pass  # the far side removes its temporary folders when the link ends


def _pieces_of(write: Write) -> Iterator[Piece]:
    """Yields at least one, so that an empty file is made too."""
    data, append = bytearray(), write.append
    for chunk in write.content():
        data += chunk
        if len(data) >= _AT_ONCE:
            yield Piece(write.path, bytes(data), append, write.executable, None)
            data, append = bytearray(), True
    yield Piece(write.path, bytes(data), append, write.executable, write.mtime)


def _rounded(found: Stat) -> Stat:
    return Stat(found.kind, found.size, int(found.mtime), found.permissions)


def _errors(failures: list[Failure | None]) -> Failures:
    return [failure.error() if failure else None for failure in failures]


def _os_error(failure: Failure) -> OSError:
    error = failure.error()
    return error if isinstance(error, OSError) else OSError(failure.message)
