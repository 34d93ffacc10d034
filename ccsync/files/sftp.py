"""The file interface on another machine, over SFTP."""

import contextlib
import ntpath
import posixpath
import re
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from paramiko.sftp import CMD_READLINK, CMD_REALPATH

from ccsync.errors import CcsyncError
from ccsync.files import remote_find
from ccsync.files.interface import FLUSH_EACH_UP_TO, Completed, Failures, Listing, Range, Stat, Write, raise_first
from ccsync.files.sftp_channel import Channel, Task
from ccsync.files.sftp_tasks import Tasks
from ccsync.files.spool import Spool
from ccsync.files.ssh import Connection, Pipe
from ccsync.files.streams import failing

T = TypeVar("T")
R = TypeVar("R")

# Reads paths, and flushes each file system that they are on once.
_FLUSH_FILE_SYSTEMS = "xargs -0 stat --printf '%d %n\\0' -- | sort -zun | cut -zd' ' -f2- | xargs -0 sync -f --"


class SftpFiles:
    remote = True

    def __init__(self, connection: Connection, first: Pipe) -> None:
        self.connection = connection
        # One channel carries about 2 MB for each round trip, so a slow link needs several.
        self.lanes = connection.most_pipes
        self.system = ""  # what `uname` says, once a POSIX shell has answered
        self.windows = False
        self._listed_ahead: dict[str, dict[str, Stat]] = {}
        self._channels = [Channel(first)]
        self._idle, self._unopened = list(self._channels), self.lanes - 1
        self._changed = threading.Condition()
        (home,) = self._each(lambda tasks, path: tasks.name(CMD_REALPATH, path), [b"."])
        if not isinstance(home, str):
            raise CcsyncError("the SFTP server does not tell its home folder")
        self.windows = bool(re.match(r"/[A-Za-z]:", home))
        self._paths = ntpath if self.windows else posixpath
        self.home = self.native(home)
        self._known_folders = {self.home}

    def native(self, path: str) -> str:
        """A path as that machine's programs spell it, given SFTP's spelling or one below `~`."""
        if path == "~" or path.startswith(("~/", "~\\")):
            path = self.home + path[1:]
        return ntpath.normpath(re.sub(r"^/(?=[A-Za-z]:)", "", path)) if self.windows else posixpath.normpath(path)

    def list_folders(self, paths: Sequence[str]) -> list[Listing]:
        # A walk asks for the next level at once, so what `find` saw there is kept for one call.
        ahead, self._listed_ahead = self._listed_ahead, {}
        if not ahead.keys() >= set(paths) and self.system == "Linux" and len(paths) >= remote_find.WORTH_IT:
            ahead = self._listed_ahead = remote_find.find_below(self, paths)
        unknown = [path for path in paths if path not in ahead]
        asked = dict(zip(unknown, self._each(Tasks.list_folder, unknown), strict=True))
        results = [ahead[path] if path in ahead else asked[path] for path in paths]
        return [found if isinstance(found, dict | OSError) else OSError(str(found)) for found in results]

    def stat(self, paths: Sequence[str], *, follow: bool = False) -> list[Stat | None]:
        results = self._each(lambda tasks, path: tasks.stat(path, follow), paths)
        return [found if isinstance(found, Stat) else None for found in results]

    def resolve(self, paths: Sequence[str]) -> list[str]:
        def resolved(tasks: Tasks, path: str) -> Task[str]:
            real = yield from tasks.name(CMD_REALPATH, path)
            parent, name = self._paths.split(path)
            if real is None and name:
                return str(self._paths.join((yield from resolved(tasks, parent)), name))
            return path if real is None or (self.windows and real.startswith("//")) else self.native(real)

        return [str(found) for found in self._each(resolved, paths)]

    def read_link(self, path: str) -> str | None:
        (target,) = self._each(lambda tasks, link: tasks.name(CMD_READLINK, link), [path])
        return target if isinstance(target, str) else None

    def fetch(self, ranges: Sequence[Range], spool: Spool) -> list[Callable[[], Iterator[bytes]]]:
        results = self._each(lambda tasks, wanted: tasks.read(wanted, spool), ranges)
        return [failing(found) if isinstance(found, Exception) else found for found in results]

    def write(self, writes: Sequence[Write]) -> Failures:
        return self._each(Tasks.write, writes)

    def truncate(self, sizes: Sequence[tuple[str, int]]) -> Failures:
        return self._each(lambda tasks, pair: tasks.truncate(*pair), sizes)

    def rename(self, moves: Sequence[tuple[str, str]]) -> Failures:
        return self._each(lambda tasks, pair: tasks.rename(*pair), moves)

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
            above = made.get(self._paths.dirname(path))
            if isinstance(result, bool):
                made[path] = result
                self._known_folders.add(path)
            else:
                made[path] = above if isinstance(above, OSError) else OSError(*result.args[:2], path)
        return made

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        ordered = sorted(set(paths), key=len, reverse=True)
        self._known_folders.difference_update(ordered)
        self._each(Tasks.remove_folder, ordered)

    def flush(self, paths: Sequence[str]) -> None:
        if self.system == "Linux" and len(paths) > FLUSH_EACH_UP_TO:
            done = self.run(["sh", "-c", _FLUSH_FILE_SYSTEMS], feed="\0".join(paths).encode("utf-8", "surrogateescape"))
            if done and done.code == 0 and not done.errors:
                return
        raise_first(self._each(Tasks.flush, paths))

    def run(self, command: Sequence[str], environment: Mapping[str, str] = {}, feed: bytes = b"") -> Completed | None:
        if not self.system:
            return None
        words = ["env", *(f"{key}={value}" for key, value in environment.items()), *command]
        done = self.connection.execute(shlex.join(words), feed)
        return None if done is None or done.code == 127 else done

    def close(self) -> None:
        for channel in reversed(self._channels):  # the first one carries the others
            channel.close()
        self.connection.close()

    def _each(self, task: Callable[[Tasks, T], Task[R]], things: Sequence[T]) -> list[R | Exception]:
        if not things:
            return []
        with self._channel() as channel:
            tasks = Tasks(channel, self.windows)
            return channel.run(task(tasks, thing) for thing in things)

    @contextlib.contextmanager
    def _channel(self) -> Iterator[Channel]:
        channel = self._take()
        try:
            yield channel
        finally:
            with self._changed:
                self._idle.append(channel)
                self._changed.notify()

    def _take(self) -> Channel:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._idle or self._unopened)
                if self._idle:
                    return self._idle.pop()
                self._unopened -= 1
            with contextlib.suppress(CcsyncError):  # a server may allow fewer channels; one is enough
                channel = Channel(self.connection.open_pipe())
                self._channels.append(channel)
                return channel
