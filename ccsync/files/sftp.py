"""The file interface on another machine, over SFTP."""

import contextlib
import errno
import logging
import ntpath
import posixpath
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from paramiko.sftp import CMD_READLINK, CMD_REALPATH

from ccsync.errors import CcsyncError
from ccsync.files import remote_find
from ccsync.files.interface import (
    FLUSH_EACH_UP_TO,
    Append,
    Completed,
    Failures,
    Listing,
    Move,
    Range,
    Stat,
    Write,
    raise_first,
)
from ccsync.files.remote_shell import RemoteShell
from ccsync.files.sftp_ahead import MOST_BYTES, MOST_ITEMS, AheadTasks, NeedsMore
from ccsync.files.sftp_channel import Channel, Task
from ccsync.files.sftp_tasks import Tasks, Unsupported
from ccsync.files.spool import Spool
from ccsync.files.ssh import Connection, Pipe
from ccsync.files.streams import raising

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

# Reads paths, and flushes each file system that they are on once.
_FLUSH_FILE_SYSTEMS = "xargs -0 stat --printf '%d %n\\0' -- | sort -zun | cut -zd' ' -f2- | xargs -0 sync -f --"
_FLUSH_FILES = "xargs -0 sync --"
# Takes a size, a source and a target at a time, and prints the exit status of each.
_APPEND = 'umask 077; while [ $# -gt 0 ]; do head -c "$1" <"$2" >>"$3"; echo "status=$?"; shift 3; done'
_APPENDS_IN_ONE_COMMAND = 50
_WORTH_COMPRESSING = 8 << 20
_SLOW_LINK = 15e6  # bytes a second. SSH's zlib manages about twice that


class SftpFiles:
    """Implements `Files` over SFTP. Where the machine also has a shell, some calls use it to be faster."""

    remote = True

    def __init__(self, connection: Connection, first: Pipe) -> None:
        self.connection = connection
        # One channel carries about 2 MB for each round trip, so a slow link needs several.
        self.concurrency = connection.max_pipes
        self.system = ""  # what `uname` says, once a POSIX shell has answered
        self.why_no_programs = "Only SFTP is used there."
        self.windows = False
        self.may_compress = False  # until the link has been measured. A store's objects are compressed already
        self._shell = RemoteShell(connection)
        self._for_channels = connection
        self._retired: list[Channel] = []  # those that do not compress
        self._measuring = threading.Lock()
        self._temporary_folders: list[str] = []
        self._server_copies = True  # until it refuses
        self._prefetched: dict[str, dict[str, Stat]] = {}
        self._channels = [Channel(first)]
        self._idle = list(self._channels)
        self._unopened = self.concurrency - 1  # how many more channels may be opened
        self._changed = threading.Condition()
        channel = self._channels[0]
        ahead = AheadTasks(channel, windows=False)
        questions: list[Task[Any]] = [ahead.name(CMD_REALPATH, b".")]
        home, *is_possible = channel.run([*questions, ahead.are_possible()] if channel.is_openssh else questions)
        if not isinstance(home, str):
            raise CcsyncError("the SFTP server does not tell its home folder")
        self.windows = bool(re.match(r"/[A-Za-z]:", home))
        self._paths = ntpath if self.windows else posixpath
        self.home = self.native(home)
        self._is_lax = not (channel.is_openssh or self.windows)  # see `Tasks`
        self._sends_ahead = is_possible == [True] and not self.windows
        if self._is_lax:
            (self.home,) = self.resolve([self.home])
        self._known_folders = {self.home}

    @property
    def macos(self) -> bool:
        return self.system == "Darwin" if self.system else self.home.startswith("/Users/")

    def native(self, path: str) -> str:
        """Returns a path as that machine's programs spell it, given SFTP's spelling or one below `~`."""
        if path == "~" or path.startswith(("~/", "~\\")):
            path = self.home + path[1:]
        if self.windows:
            return ntpath.normpath(re.sub(r"^/(?=[A-Za-z]:)", "", path))  # SFTP writes C:\ as /C:/
        return posixpath.normpath(path)

    def list_folders(self, paths: Sequence[str]) -> list[Listing]:
        # A walk asks for the next level at once, so what `find` saw there is kept for one call.
        prefetched, self._prefetched = self._prefetched, {}
        worth_a_find = self.system == "Linux" and len(paths) >= remote_find.WORTH_IT
        if worth_a_find and any(path not in prefetched for path in paths):
            prefetched = remote_find.find_below(self, paths)
            self._prefetched = prefetched
        unknown = [path for path in paths if path not in prefetched]
        ahead = partial(AheadTasks.list_folder, among=len(unknown))
        asked = dict(zip(unknown, self._each_ahead(ahead, Tasks.list_folder, unknown), strict=True))
        listings: list[Listing] = []
        for path in paths:
            found = prefetched[path] if path in prefetched else asked[path]
            if not isinstance(found, dict | OSError):
                found = OSError(str(found))
            listings.append(found)
        return listings

    def stat(self, paths: Sequence[str], *, follow: bool = False) -> list[Stat | None]:
        results = self._each(lambda tasks, path: tasks.stat(path, follow), paths)
        return [found if isinstance(found, Stat) else None for found in results]

    def resolve(self, paths: Sequence[str]) -> list[str]:
        def resolved(tasks: Tasks, path: str) -> Task[str]:
            if self._is_lax and path.startswith("/"):
                return (yield from tasks.without_links(path))
            real = yield from tasks.name(CMD_REALPATH, path)
            parent, name = self._paths.split(path)
            if real is None and name:
                real_parent = yield from resolved(tasks, parent)
                return str(self._paths.join(real_parent, name))
            if real is None or (self.windows and real.startswith("//")):  # a mapped drive keeps its letter
                return path
            return self.native(real)

        return [str(found) for found in self._each(resolved, paths)]

    def read_link(self, path: str) -> str | None:
        (target,) = self._each(lambda tasks, link: tasks.name(CMD_READLINK, link), [path])
        return target if isinstance(target, str) else None

    def fetch(self, ranges: Sequence[Range], spool: Spool) -> list[Callable[[], Iterator[bytes]]]:
        size = sum(wanted.end - wanted.start for wanted in ranges)
        ahead, usual = partial(AheadTasks.read, spool=spool), partial(Tasks.read, spool=spool)
        results = self._each_ahead(ahead, usual, ranges, size)
        return [raising(found) if isinstance(found, Exception) else found for found in results]

    def expect(self, size: int) -> None:
        with self._measuring:
            if self.may_compress and size > _WORTH_COMPRESSING:
                self.may_compress = False
                with self._channel() as channel:
                    speed = channel.measure_speed(_SLOW_LINK)
                log.debug("the link carries %.1f MB a second", speed / 1e6)
                if speed < _SLOW_LINK:
                    self._go_on_compressed()

    def _go_on_compressed(self) -> None:
        """Moves to a second login, since SSH settles on compression as it logs in."""
        connection = None
        try:
            connection = self.connection.compressing()
            if connection is None:
                return
            first = Channel(connection.open_pipe())
        except CcsyncError as error:
            log.debug("going on without compression: %s", error.message)
            if connection:
                connection.close()
            return
        with self._changed:
            self._retired, self._channels, self._idle = self._channels, [first], [first]
            self._for_channels, self._unopened = connection, self.concurrency - 1
            self._changed.notify_all()

    def write(self, writes: Sequence[Write]) -> Failures:
        return self._each_ahead(AheadTasks.write, Tasks.write, writes)

    def append(self, appends: Sequence[Append]) -> Failures:
        if self._server_copies and not self.windows:
            failures = self._each(Tasks.append, appends, files_each=2)
            if not any(isinstance(failure, Unsupported) for failure in failures):
                return failures
            self._server_copies = False
        if self.system:
            failures = []
            for start in range(0, len(appends), _APPENDS_IN_ONE_COMMAND):
                failures += self._append_by_shell(appends[start : start + _APPENDS_IN_ONE_COMMAND])
            return failures
        return self._append_by_download(appends)

    def _append_by_download(self, appends: Sequence[Append]) -> Failures:
        """Fetches the bytes and sends them back, for a machine that cannot copy them itself."""
        with Spool() as spool:
            contents = self.fetch([Range(append.source, 0, append.size) for append in appends], spool)
            pairs = zip(appends, contents, strict=True)
            return self.write([Write(append.path, content, append.mtime, append=True) for append, content in pairs])

    def _append_by_shell(self, appends: Sequence[Append]) -> Failures:
        words = []
        for append in appends:
            words += [str(append.size), append.source, append.path]
        done = self.run(["sh", "-c", _APPEND, "sh", *words])
        statuses = re.findall(rb"(?m)^status=(\d+)$", done.output) if done else []
        if done is None or len(statuses) != len(appends):
            return [OSError(errno.EIO, "The other machine's shell did not answer", each.path) for each in appends]

        def finish(tasks: Tasks, pair: tuple[Append, bytes]) -> Task[None]:
            append, status = pair
            if status != b"0":
                reason = done.errors.strip().rpartition(": ")[2]
                raise OSError(errno.EIO, reason or "Writing failed", append.path)
            yield from tasks.set_time(append.path, append.mtime)

        return self._each(finish, list(zip(appends, statuses, strict=True)))

    def resize(self, path: str, size: int) -> None:
        raise_first(self._each(lambda tasks, each: tasks.resize(each, size), [path]))

    def resize_soon(self, path: str, size: int) -> None:
        with self._changed:
            if not self._idle:
                for channel in self._channels:
                    channel.urgent.append(Tasks(channel, self.windows).resize_request(path, size))
                return
        with contextlib.suppress(OSError, CcsyncError):
            self.resize(path, size)

    def rename(self, moves: Sequence[Move]) -> Failures:
        return self._each(Tasks.rename, moves)

    def link(self, pairs: Sequence[tuple[str, str]]) -> Failures:
        return self._each(lambda tasks, pair: tasks.link(*pair), pairs)

    def set_permissions(self, pairs: Sequence[tuple[str, int]]) -> Failures:
        return self._each(lambda tasks, pair: tasks.set_permissions(*pair), pairs)

    def remove(self, paths: Sequence[str]) -> Failures:
        return self._each(Tasks.remove, paths)

    def make_folders(self, paths: Iterable[str]) -> dict[str, bool | OSError]:
        made: dict[str, bool | OSError] = {}
        unknown = set()
        for path in paths:
            while path not in unknown and path not in self._known_folders and self._paths.dirname(path) != path:
                unknown.add(path)
                path = self._paths.dirname(path)
            made[path] = False
        # A server takes one channel's requests in order, so parents can go in the same batch as their children.
        ordered = sorted(unknown, key=len)
        for path, result in zip(ordered, self._each(Tasks.make_folder, ordered), strict=True):
            parent_result = made.get(self._paths.dirname(path))
            if isinstance(result, bool):
                made[path] = result
                self._known_folders.add(path)
            elif isinstance(parent_result, OSError):
                made[path] = parent_result
            else:
                made[path] = OSError(*result.args[:2], path)
        return made

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        ordered = sorted(set(paths), key=len, reverse=True)
        self._known_folders.difference_update(ordered)
        self._each(Tasks.remove_folder, ordered)

    def flush(self, paths: Sequence[str]) -> None:
        are_many = len(paths) > FLUSH_EACH_UP_TO
        if self.system == "Linux" and paths and (are_many or self._is_lax):  # a lax server may have no way to flush
            script = _FLUSH_FILE_SYSTEMS if are_many else _FLUSH_FILES
            done = self.run(["sh", "-c", script], feed="\0".join(paths).encode("utf-8", "surrogateescape"))
            if done and done.code == 0 and not done.errors:
                return
        raise_first(self._each_ahead(AheadTasks.flush, Tasks.flush, paths))

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str | None] = {},
        feed: bytes = b"",
        seconds: float | None = None,
        folder: str = "",
    ) -> Completed | None:
        if not self.system:
            return None
        self._raise_if_lost()
        return self._shell.run(command, environment, feed, seconds, folder)

    def temporary_folder(self) -> str:
        done = self.run(["sh", "-c", 'mktemp -d "${TMPDIR:-/tmp}/ccsync-XXXXXXXXXX"'])
        folder = done.output.decode("utf-8", "surrogateescape").strip() if done else ""
        if not re.fullmatch(r"/.*/ccsync-\w{10}", folder):  # it is given to `rm -r` later
            raise OSError(errno.EIO, "No temporary folder can be made on the other machine")
        self._temporary_folders.append(folder)
        return folder

    def close(self) -> None:
        if self._temporary_folders:
            with contextlib.suppress(CcsyncError):
                self.run(["rm", "-rf", "--", *self._temporary_folders])
        self._shell.close()
        for channel in reversed([*self._retired, *self._channels]):  # a login's first one carries the others
            channel.close()
        for connection in {self.connection, self._for_channels}:
            connection.close()

    def _each(
        self, task: Callable[[Tasks, T], Task[R]], items: Sequence[T], files_each: int = 1
    ) -> list[R | Exception]:
        """Runs `task` for every item, interleaved on one channel. Returns each one's result or error."""
        if not items:
            return []
        self._raise_if_lost()
        with self._channel() as channel:
            tasks = Tasks(channel, self.windows)
            return channel.run((task(tasks, item) for item in items), files_each)

    def _each_ahead(
        self,
        ahead: Callable[[AheadTasks, T], Task[R]],
        usual: Callable[[Tasks, T], Task[R]],
        items: Sequence[T],
        size: int = 0,
    ) -> list[R | Exception]:
        """Does as `_each`, and for a small batch in one round trip, if the server allows that."""
        if not (self._sends_ahead and 0 < len(items) <= MOST_ITEMS and size <= MOST_BYTES):
            return self._each(usual, items)
        self._raise_if_lost()
        with self._channel() as channel:
            tasks = AheadTasks(channel, self.windows)
            results = channel.run(ahead(tasks, item) for item in items)
        unfinished = [index for index, result in enumerate(results) if isinstance(result, NeedsMore)]
        for index, result in zip(unfinished, self._each(usual, [items[index] for index in unfinished]), strict=True):
            results[index] = result
        return results

    def _raise_if_lost(self) -> None:
        """Raises if any channel is lost. They share one connection, so the others would only time out too."""
        for channel in self._channels:
            if channel.lost:
                raise channel.lost

    @contextlib.contextmanager
    def _channel(self) -> Iterator[Channel]:
        channel = self._take()
        try:
            yield channel
        finally:
            with self._changed:
                if channel in self._channels:
                    self._idle.append(channel)
                self._changed.notify()

    def _take(self) -> Channel:
        """Returns an idle channel, else a new one, else waits for one to become idle."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._idle or self._unopened)
                if self._idle:
                    return self._idle.pop()
                self._unopened -= 1
            with contextlib.suppress(CcsyncError):  # a server may allow fewer channels; one is enough
                channel = Channel(self._for_channels.open_pipe())
                self._channels.append(channel)
                return channel
