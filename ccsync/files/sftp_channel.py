"""Many SFTP requests in flight on one channel. The only file that uses paramiko's private API.

Its public one waits for each answer, which costs minutes over a slow link, and loses the errors of pipelined writes.
"""

import contextlib
import errno
import math
import os
import struct
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple, TypeVar

import paramiko
from paramiko import sftp
from paramiko.sftp import int64

from ccsync.errors import ITEM_ERRORS, CcsyncError
from ccsync.files.interface import Stat
from ccsync.files.ssh import Pipe

T = TypeVar("T")

_BROKEN = (OSError, EOFError, ValueError, paramiko.SSHException, sftp.SFTPError)
_ERRNO = {sftp.SFTP_NO_SUCH_FILE: errno.ENOENT, sftp.SFTP_PERMISSION_DENIED: errno.EACCES}
_OPEN_FILES_IF_UNSAID = 200  # Windows OpenSSH says that it has no limit, and has one of 256
_WORD = struct.Struct(">I")
_USUAL_ATTRIBUTES = struct.Struct(">IQIIIII")  # flags, size, uid, gid, mode, atime, mtime
_USUAL_FLAGS = 0b1111  # size, owner, mode and times are all there, as OpenSSH sends them


class Reply(NamedTuple):
    """A server's answer: the packet's type, and what follows the request number."""

    kind: int
    body: bytes

    @property
    def status(self) -> int:
        return int(_WORD.unpack_from(self.body)[0]) if self.kind == sftp.CMD_STATUS else sftp.SFTP_OK

    def check(self, path: str) -> "Reply":
        """Returns the reply, or raises the OSError about `path` that its status stands for."""
        if self.status != sftp.SFTP_OK:
            reason = paramiko.Message(self.body[4:]).get_binary().decode("utf-8", "replace")
            raise OSError(_ERRNO.get(self.status, errno.EIO), reason or "Failure", path)
        return self

    def string(self) -> bytes:
        """Returns the string that the body starts with: a handle, or a file's data."""
        return self.body[4 : 4 + _WORD.unpack_from(self.body)[0]]

    def stat(self) -> Stat:
        return _attributes(self.body, 0)[0]

    def entries(self) -> list[tuple[str, Stat]]:
        """Returns the names and attributes in a NAME reply.

        It unpacks by offset, since paramiko's `Message` is too slow for large listings.
        """
        found, position = [], 4
        for _ in range(_WORD.unpack_from(self.body)[0]):
            name_end = position + 4 + _WORD.unpack_from(self.body, position)[0]
            name = self.body[position + 4 : name_end].decode("utf-8", "surrogateescape")
            long_name_end = name_end + 4 + _WORD.unpack_from(self.body, name_end)[0]  # as `ls -l` shows it; unused
            attributes, position = _attributes(self.body, long_name_end)
            found.append((name, attributes))
        return found


def _attributes(body: bytes, start: int) -> tuple[Stat, int]:
    """Returns the attributes at `start`, and the offset after them."""
    if _WORD.unpack_from(body, start)[0] == _USUAL_FLAGS:
        _, size, _, _, mode, _, mtime = _USUAL_ATTRIBUTES.unpack_from(body, start)
        return Stat.of(mode, size, _signed(mtime)), start + _USUAL_ATTRIBUTES.size
    message = paramiko.Message(body[start:])
    found = paramiko.SFTPAttributes._from_msg(message)  # type: ignore[attr-defined]
    return Stat.of(found.st_mode or 0, found.st_size or 0, _signed(found.st_mtime or 0)), start + len(
        message.get_so_far()
    )


Request = tuple[Any, ...]
"""A packet's type, then its fields."""

Task = Generator[int, Any, T]
"""Sends requests, and yields the number of each one whose answer it needs."""


class Channel:
    """Sends requests without waiting, and hands each answer to its task. It is for one thread at a time."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._pending: dict[int, Callable[[Reply], Any] | None] = {}
        self._answers: dict[int, Any] = {}
        self._number = 0
        self._failure: Exception | None = None
        self.lost: CcsyncError | None = None  # set once the connection itself has failed
        self.last_closed = bytes(4)  # a handle. At first, that which OpenSSH's server begins with
        self.urgent: deque[Request] = deque(maxlen=1)  # from another thread; it goes out before the next request
        # What any server takes. One that states its limits gets more, below.
        self.chunk = 32_768
        self._max_open_files = 64
        self._max_pending = 128
        try:
            self._client: Any = paramiko.SFTPClient(pipe)  # type: ignore[arg-type]
        except _BROKEN:
            failure = pipe.failure()
            pipe.close()
            raise failure from None
        pipe.established()
        limits = self._answer(self.send(sftp.CMD_EXTENDED, b"limits@openssh.com"))
        # Only OpenSSH 8.6 and later answer. Of any other server, little can be taken for granted.
        self.is_openssh = limits.kind == sftp.CMD_EXTENDED_REPLY
        if self.is_openssh:
            _, max_read, max_write, open_files = struct.unpack_from(">4Q", limits.body)
            self.chunk = min(max_read or self.chunk, max_write or self.chunk, 1 << 18)
            self._max_open_files = min(open_files or _OPEN_FILES_IF_UNSAID, 1000)
            self._max_pending = 4096

    def send(self, kind: int, *arguments: Any, on_arrival: Callable[[Reply], Any] | None = None) -> int:
        """Sends a request, and returns the number that a task yields to get its answer.

        `on_arrival` turns the reply into what is kept for the task, so that data need not wait in memory.
        """
        if self._failure:
            raise self._failure
        if self.urgent:
            self.send(*self.urgent.pop())
        while len(self._pending) >= self._max_pending:
            self._receive()
        if kind == sftp.CMD_CLOSE:
            self.last_closed = arguments[0]
        self._number += 1
        message = paramiko.Message()
        message.add_int(self._number)
        for argument in arguments:
            if isinstance(argument, paramiko.SFTPAttributes):
                argument._pack(message)  # type: ignore[attr-defined]
            elif isinstance(argument, int):
                if isinstance(argument, int64):
                    message.add_int64(argument)
                else:
                    message.add_int(argument)
            else:
                message.add_int(len(argument))
                message.add_bytes(argument)
        self._pending[self._number] = on_arrival
        try:
            self._client._send_packet(kind, message)
        except _BROKEN:
            raise self._lost() from None
        return self._number

    def run(self, tasks: Iterable[Task[T]], files_each: int = 1) -> list[T | Exception]:
        """Runs the tasks interleaved, and returns their results in order. That of one that fails is its error.

        `files_each` is how many files one of them has open at a time.
        """
        results: dict[int, T | Exception] = {}
        waiting: deque[tuple[int, Task[T], int]] = deque()

        def resume(index: int, task: Task[T], answer: Any) -> None:
            try:
                waiting.append((index, task, task.send(answer)))
            except StopIteration as finished:
                results[index] = finished.value
            except ITEM_ERRORS as error:
                results[index] = error

        def wait_until_at_most(count: int) -> None:
            while len(waiting) > count:
                index, task, number = waiting.popleft()
                resume(index, task, self._answer(number))

        try:
            for index, task in enumerate(tasks):
                wait_until_at_most(max(self._max_open_files // files_each - 1, 0))
                resume(index, task, None)
            wait_until_at_most(0)
        except BaseException as error:
            # It may have stopped inside a packet, so nothing more can be sent on this channel.
            self._failure = self._failure or CcsyncError(f"the transfer was stopped: {error}".removesuffix(": "))
            for _, task, _ in waiting:
                with contextlib.suppress(CcsyncError):
                    task.close()
            raise
        self._answers.clear()
        return [results[index] for index in range(len(results))]

    def measure_speed(self, enough: float) -> float:
        """Returns about how many bytes a second get to the server. It stops once it is clear whether that is enough."""
        if not self.is_openssh:  # only that one is known to pass over what follows a request
            return math.inf
        round_trip, speed = self._time_to_send(0), 0.0
        for size in (1 << 18, 1 << 20, 1 << 21):  # TCP needs a run-up
            seconds = max(self._time_to_send(size) - round_trip, 1e-6)
            speed = size / seconds
            if speed > 2 * enough or seconds > 0.15 + 2 * round_trip:
                break
        return speed

    def _time_to_send(self, size: int) -> float:
        padding, started = os.urandom(1 << 15 if size else 0), time.monotonic()
        sent = [self.send(sftp.CMD_EXTENDED, b"limits@openssh.com", padding) for _ in range(max(size >> 15, 1))]
        for number in sent:
            self._answer(number)
        return time.monotonic() - started

    def close(self) -> None:
        self._pipe.close()

    def _answer(self, number: int) -> Any:
        while number not in self._answers:
            self._receive()
        return self._answers.pop(number)

    def _receive(self) -> None:
        try:
            kind, data = self._client._read_packet()
            (number,) = _WORD.unpack_from(data)
            on_arrival = self._pending.pop(number)
        except (*_BROKEN, KeyError, struct.error):
            raise self._lost() from None
        reply = Reply(kind, data[4:])
        self._answers[number] = on_arrival(reply) if on_arrival else reply

    def _lost(self) -> Exception:
        """Marks the connection as lost, and returns the error to raise."""
        self.lost = self.lost or self._pipe.failure()
        self._failure = self._failure or self.lost
        return self._failure


def _signed(mtime: int) -> int:
    """SFTP has 32 bits for a time, and one from before 1970 comes as one after 2072."""
    return mtime - (1 << 32) if mtime >= 3 << 30 else mtime
