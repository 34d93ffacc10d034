"""Runs programs through another machine's login shell, whatever that shell is and whatever it prints by itself."""

import contextlib
import queue
import re
import secrets
import shlex
import threading
from collections.abc import Mapping, Sequence

from ccsync.errors import CcsyncError
from ccsync.files.interface import TIMED_OUT, Completed
from ccsync.files.ssh import Connection, Stream

_BEGIN, _END = "<<ccsync-output", "ccsync-output>>"
# Takes a folder, then the arguments of `env`. It has nothing in it that fish, tcsh or nushell would change.
_WRAPPER = (
    f'mark() {{ printf %s "$1"; printf %s "$1" >&2; }}; mark "{_BEGIN}"; '
    f'cd "$1" && shift && env "$@"; code=$?; mark "{_END}"; exit $code'
)
# Prints a mark, the program's output, the mark, its errors and exit code, and the mark again.
_IN_OPEN_SHELL = (
    "printf {mark}; {{ errors=$({{ printf '%s{feed}' '' | (cd {folder} && exec env {words} 3>&-); "
    """echo " $?" >&2; }} 2>&1 >&3); }} 3>&1; printf {mark}%s{mark} "$errors"\n"""
)
_NO_SUCH_PROGRAM = 127
_MAX_OPEN_SHELLS = 3  # sshd allows ten channels, and SFTP takes five
_MAX_LINE = 1 << 16  # where `printf` is not built in, a longer argument would fail


class RemoteShell:
    """Keeps a few shells open, so that a program costs one round trip and no new `ssh`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._idle: queue.SimpleQueue[Stream] = queue.SimpleQueue()
        self._unopened = threading.Semaphore(_MAX_OPEN_SHELLS)

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str | None],
        feed: bytes,
        seconds: float | None,
        folder: str,
    ) -> Completed | None:
        """Does what `Files.run` says. What a start-up file prints is left out."""
        unset = [word for name, value in environment.items() if value is None for word in ("-u", name)]
        assigned = [f"{name}={value}" for name, value in environment.items() if value is not None]
        words, folder, mark = [*unset, *assigned, *command], folder or ".", secrets.token_hex(16)
        line = _IN_OPEN_SHELL.format(
            mark=mark, feed=_for_printf(feed[:_MAX_LINE]), folder=shlex.quote(folder), words=shlex.join(words)
        )
        # A program with a time limit needs a channel that can be given up.
        shell = self._take() if seconds is None and len(line) < _MAX_LINE and "\0" not in line else None
        done = self._run_in(shell, line, mark.encode()) if shell else self._run_alone(folder, words, feed, seconds)
        return None if done is None or done.code == _NO_SUCH_PROGRAM else done

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    def _take(self) -> Stream | None:
        """Returns an idle shell, else a new one. None if there are enough, and all are busy."""
        with contextlib.suppress(queue.Empty):
            return self._idle.get_nowait()
        with contextlib.suppress(CcsyncError):
            if self._unopened.acquire(blocking=False):
                return self._connection.open_stream("sh", may_be_silent=True)
        return None

    def _run_in(self, shell: Stream, line: str, mark: bytes) -> Completed | None:
        printed, end = bytearray(), re.compile(rb" (\d+)" + mark)
        try:
            with contextlib.suppress(OSError):  # it has ended, which reading shows
                shell.write(line.encode("utf-8", "surrogateescape"))
            while chunk := shell.read():
                printed += chunk
                if end.search(printed, max(len(printed) - len(chunk) - 64, 0)) and printed.count(mark) == 3:
                    _, output, errors_and_code, _ = bytes(printed).split(mark)
                    errors, _, code = errors_and_code.decode("utf-8", "replace").rpartition(" ")
                    self._idle.put(shell)
                    return Completed(int(code), output, errors)
        except BaseException:
            shell.close()
            raise
        shell.close()
        return None

    def _run_alone(self, folder: str, words: list[str], feed: bytes, seconds: float | None) -> Completed | None:
        done = self._connection.execute(shlex.join(["sh", "-c", _WRAPPER, "sh", folder, *words]), feed, seconds)
        if done is None:
            return None
        _, has_begun, output = done.output.partition(_BEGIN.encode())
        if done.code == TIMED_OUT:
            return Completed(TIMED_OUT, b"", "")
        if not has_begun:
            return None
        errors = done.errors.partition(_BEGIN)[2]
        return Completed(done.code, output.rpartition(_END.encode())[0], errors.rpartition(_END)[0])


def _for_printf(data: bytes) -> str:
    """Returns the format with which `printf` prints these bytes."""
    return re.sub(rb"[^\w/. -]", lambda found: b"\\%03o" % ord(found[0]), data).decode()
