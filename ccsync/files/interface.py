"""The file interface. Every call takes a batch, so that a remote machine costs round trips per batch, not per file."""

import errno
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from ccsync.files.spool import Spool

CHUNK = 1 << 20
TIMED_OUT = 124  # the exit code of a program that was given up, as `timeout` reports it
FLUSH_EACH_UP_TO = 40  # for more files than this, one call that flushes the whole file system is faster
_SMALL = 1 << 16

FileType = Literal["file", "dir", "link", "other"]
_FILE_TYPE_BITS, _PERMISSION_BITS = 0o170000, 0o7777
_KINDS: dict[int, FileType] = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}


class Stat(Struct, frozen=True, gc=False, array_like=True):
    """What a listing tells of one entry."""

    kind: FileType
    size: int
    mtime: float
    permissions: int = 0
    ctime: float = 0  # known only of this machine's files. No copy or restore can preserve it

    @classmethod
    def of(cls, mode: int, size: int, mtime: float, ctime: float = 0) -> "Stat":
        """Builds one from the fields of a system's or a server's answer."""
        return cls(_KINDS.get(mode & _FILE_TYPE_BITS, "other"), size, mtime, mode & _PERMISSION_BITS, ctime)

    @property
    def executable(self) -> bool:
        return bool(self.permissions & stat.S_IXUSR)


class Range(NamedTuple):
    """The bytes of a file from `start` up to, but not including, `end`."""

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
    """Renames `old` to `new`."""

    old: str
    new: str
    replace: bool = True  # if false, a file at `new` stays, and the move fails with FileExistsError


class Completed(NamedTuple):
    """A program's exit code, standard output and standard error."""

    code: int
    output: bytes
    errors: str


Listing = dict[str, Stat] | OSError
Failures = list[Exception | None]  # one for each request of a batch; None where it succeeded


class Files(Protocol):
    """The files of one machine. A call that takes a batch returns its results in the same order."""

    windows: bool
    remote: bool
    concurrency: int  # how many threads it is worth using it from
    why_no_programs: str  # as a hint for the user. Empty if programs can be run

    @property
    def macos(self) -> bool: ...

    def list_folders(self, paths: Sequence[str]) -> list[Listing]:
        """Returns each folder's entries, or its error. Links are not followed. A missing folder is empty.

        Of an entry that is a folder, it may tell no more than that.
        """

    def stat(self, paths: Sequence[str], *, follow: bool = False) -> list[Stat | None]:
        """Returns what is at each path, or None if nothing can be seen there."""

    def resolve(self, paths: Sequence[str]) -> list[str]:
        """Returns each path with its symlinks resolved, as far as it exists."""

    def read_link(self, path: str) -> str | None:
        """Returns a symlink's target, or None if `path` is not one."""

    def fetch(self, ranges: Sequence[Range], spool: Spool) -> list[Callable[[], Iterator[bytes]]]:
        """Returns, for each range, a function that yields its bytes. Those of another machine wait in `spool`.

        It yields less than its range if the file ends early, and raises if the file cannot be read.
        """

    def expect(self, size: int) -> None:
        """Says that about this many bytes are to travel, so that a slow link can turn compression on."""

    def write(self, writes: Sequence[Write]) -> Failures: ...

    def append(self, appends: Sequence[Append]) -> Failures:
        """Copies between files of this machine, without the bytes crossing the wire where that can be helped."""

    def resize(self, path: str, size: int) -> None:
        """Sets a file's size, which also sets its mtime by that machine's own clock. It creates nothing."""

    def resize_soon(self, path: str, size: int) -> None:
        """Resizes like `resize`, but does not queue behind a transfer that is under way, and reports no failure."""

    def rename(self, moves: Sequence[Move]) -> Failures:
        """Renames in the order given."""

    def link(self, pairs: Sequence[tuple[str, str]]) -> Failures:
        """Gives each file a second name. Not every file system or server can."""

    def set_permissions(self, pairs: Sequence[tuple[str, int]]) -> Failures: ...

    def remove(self, paths: Sequence[str]) -> Failures:
        """Removes files. One that is already gone is no failure."""

    def make_folders(self, paths: Iterable[str]) -> dict[str, bool | OSError]:
        """Makes folders with their parents. Returns for each on the way whether it is new, or why it failed."""

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        """Removes those of the folders that are empty, the deepest first."""

    def flush(self, paths: Sequence[str]) -> None:
        """Returns once these files and folders are on disk."""

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str | None] = {},
        feed: bytes = b"",
        seconds: float | None = None,
        folder: str = "",
    ) -> Completed | None:
        """Runs a program with `feed` as its input. Returns None if it is missing, or programs cannot be run.

        With `seconds` it has no terminal to ask on, and is given up after that long, with exit code TIMED_OUT.
        A variable that is given as None is unset.
        """

    def temporary_folder(self) -> str:
        """Makes a private folder, which `close` removes with all that is in it. Over SSH it takes a shell."""

    def close(self) -> None: ...


def read_small(files: Files, paths: Sequence[str], limit: int = _SMALL) -> list[bytes | None]:
    """Returns the first `limit` bytes of each file, or None for one that cannot be read."""
    found: list[bytes | None] = []
    with Spool() as spool:
        for content in files.fetch([Range(path, 0, limit) for path in paths], spool):
            try:
                found.append(b"".join(content()))
            except OSError:
                found.append(None)
    return found


def read_whole(files: Files, path: str) -> bytes | None:
    """Returns a file's content, or None if there is no such file."""

    def read(size: int) -> bytes:
        with Spool() as spool:
            (content,) = files.fetch([Range(path, 0, size)], spool)
            return b"".join(content())

    if files.remote:  # a small file needs no round trip for its size
        try:
            if len(start := read(CHUNK)) < CHUNK:
                return start
        except FileNotFoundError:
            return None
        except OSError:
            pass  # if that is because its folder is none, `stat` finds nothing
    (found,) = files.stat([path], follow=True)
    return read(found.size) if found else None


def remove_tree(files: Files, root: str) -> None:
    """Removes a folder with all that is in it. Links are not followed."""
    separator = "\\" if files.windows else "/"
    folders, level = [], [root]
    while level:
        folders += level
        entries = {}
        for folder, listing in zip(level, files.list_folders(level), strict=True):
            if isinstance(listing, OSError):
                raise listing
            entries.update({folder + separator + name: found for name, found in listing.items()})
        raise_first(files.remove([path for path, found in entries.items() if found.kind != "dir"]))
        level = [path for path, found in entries.items() if found.kind == "dir"]
    files.remove_empty_folders(folders)
    if files.stat([root])[0]:
        raise OSError(errno.ENOTEMPTY, "It could not be removed", root)


def raise_first(failures: Failures) -> None:
    for failure in failures:
        if failure:
            raise failure
