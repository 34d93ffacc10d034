"""The file interface. Every call takes a batch, so that a remote machine costs round trips per batch, not per file."""

import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from ccsync.files.spool import Spool

CHUNK = 1 << 20
FLUSH_EACH_UP_TO = 40  # for more files than this, one call that flushes the whole file system is faster

Kind = Literal["file", "dir", "link", "other"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}


class Stat(NamedTuple):
    kind: Kind
    size: int
    mtime: float
    executable: bool = False

    @classmethod
    def of(cls, mode: int, size: int, mtime: float) -> "Stat":
        return cls(_KINDS.get(mode & 0o170000, "other"), size, mtime, bool(mode & stat.S_IXUSR))


class Range(NamedTuple):
    path: str
    start: int
    end: int


class Write(NamedTuple):
    """Creates a file that is private to the user, or appends to one."""

    path: str
    content: Callable[[], Iterable[bytes]]
    mtime: float | None = None
    append: bool = False
    executable: bool = False


class Append(NamedTuple):
    """Adds the first `size` bytes of `source` to the end of `path`, which is created if it is missing."""

    source: str
    size: int
    path: str
    mtime: float | None = None


class Move(NamedTuple):
    old: str
    new: str
    replace: bool = True  # if false, a file at `new` stays, and the move fails with FileExistsError


class Completed(NamedTuple):
    code: int
    output: bytes
    errors: str


Listing = dict[str, Stat] | OSError
Failures = list[Exception | None]


class Files(Protocol):
    windows: bool
    remote: bool
    concurrency: int  # how many threads it is worth using it from

    def list_folders(self, paths: Sequence[str]) -> list[Listing]:
        """Links are not followed. A folder that does not exist is empty."""

    def stat(self, paths: Sequence[str], *, follow: bool = False) -> list[Stat | None]: ...

    def resolve(self, paths: Sequence[str]) -> list[str]:
        """Each path with its symlinks resolved, as far as it exists."""

    def read_link(self, path: str) -> str | None: ...

    def fetch(self, ranges: Sequence[Range], spool: Spool) -> list[Callable[[], Iterator[bytes]]]:
        """Each yields less than its range if the file ends early, and raises if the file cannot be read."""

    def write(self, writes: Sequence[Write]) -> Failures: ...

    def append(self, appends: Sequence[Append]) -> Failures:
        """Copies between files of this machine, without the bytes crossing the wire where that can be helped."""

    def resize(self, path: str, size: int) -> None:
        """Sets a file's size, which also sets its mtime by that machine's own clock. It creates nothing."""

    def resize_soon(self, path: str, size: int) -> None:
        """Like `resize`, but it does not queue behind a transfer that is under way, and it reports no failure."""

    def rename(self, moves: Sequence[Move]) -> Failures:
        """Renames in the order given."""

    def link(self, pairs: Sequence[tuple[str, str]]) -> Failures:
        """Gives each file a second name. Not every file system or server can."""

    def remove(self, paths: Sequence[str]) -> Failures:
        """A file that is already gone is no failure."""

    def make_folders(self, paths: Iterable[str]) -> dict[str, bool | OSError]:
        """With their parents. Tells for each folder on the way whether it is new, or why it cannot be made."""

    def remove_empty_folders(self, paths: Iterable[str]) -> None: ...

    def flush(self, paths: Sequence[str]) -> None:
        """Returns once these files and folders are on disk."""

    def run(self, command: Sequence[str], environment: Mapping[str, str] = {}, feed: bytes = b"") -> Completed | None:
        """None where programs cannot be run."""

    def temporary_folder(self) -> str:
        """Makes a private folder, which `close` removes with all that is in it. Over SSH it takes a shell."""

    def close(self) -> None: ...


def read_small(files: Files, paths: Sequence[str], limit: int = 1 << 16) -> list[bytes | None]:
    """The start of each file; None for one that cannot be read."""
    found: list[bytes | None] = []
    with Spool() as spool:
        for content in files.fetch([Range(path, 0, limit) for path in paths], spool):
            try:
                found.append(b"".join(content()))
            except OSError:
                found.append(None)
    return found


def read_whole(files: Files, path: str) -> bytes | None:
    """None if there is no such file."""
    (found,) = files.stat([path], follow=True)
    if found is None:
        return None
    with Spool() as spool:
        return b"".join(files.fetch([Range(path, 0, found.size)], spool)[0]())


def raise_first(failures: Failures) -> None:
    for failure in failures:
        if failure:
            raise failure
