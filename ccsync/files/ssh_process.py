"""One `ssh` process, as an SFTP channel or as the stream of a program."""

import contextlib
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ccsync.errors import CcsyncError
from ccsync.files import ssh
from ccsync.files.interface import CHUNK
from ccsync.files.processes import enlarge_pipes

T = TypeVar("T")

SSH_FAILED = 255  # the exit code of `ssh` itself, rather than of the program
_LOGGED_IN = (None, 0, 126, 127)  # it still runs, or the program there has ended or is missing


class _Process:
    """Runs `ssh`, ends it when it stalls, and tells why it has ended."""

    def __init__(self, command: list[str], host: str, stall_seconds: float, may_prompt: bool, buffer: int) -> None:
        self._host, self._stall_seconds = host, stall_seconds
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, bufsize=buffer
            )
        except OSError as error:
            raise CcsyncError(f"cannot run {command[0]}: {error.strerror}", "Check CCSYNC_SSH.") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        enlarge_pipes(self._process)
        self._may_be_prompting = may_prompt  # the time that the user takes to answer is no stall
        self._established = False
        self._stalled = False
        self._waiting_since: float | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def established(self) -> None:
        self._may_be_prompting = False
        self._established = True

    def close(self) -> None:
        self._closed.set()
        # A polite goodbye would only cost round trips, and on a stalled link closing the input would wait for ever.
        self._process.terminate()
        for stream in (self._output, self._input):
            with contextlib.suppress(OSError):
                stream.close()
        self._process.wait()
        self._errors.close()

    def _stall(self) -> CcsyncError:
        return ssh.connection_lost(self._host, f"no answer for {self._stall_seconds:g} seconds")

    def printed(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode("utf-8", "replace").strip()

    def _last_words(self) -> str:
        """Returns what `ssh` has printed, once it has had a moment to end."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        return self.printed()

    def _failure_in(self, stderr: str) -> CcsyncError:
        reason = stderr.splitlines()[-1].removeprefix("ssh: ") if stderr else "it closed the connection"
        if self._established:
            return ssh.connection_lost(self._host, reason)
        if "IDENTIFICATION HAS CHANGED" in stderr:
            return ssh.changed_host_key(self._host)
        if "Host key verification failed" in stderr:
            return ssh.unknown_host_key(self._host)
        if "Permission denied" in stderr or "Too many authentication failures" in stderr:
            return ssh.login_refused(self._host)
        if "subsystem request failed" in stderr or self._process.returncode in _LOGGED_IN:
            return ssh.NoSftp(self._host)
        return ssh.unreachable(self._host, reason)

    def _watched(self, action: Callable[[], T]) -> T:
        """Runs a read or write, and lets `_watch` see how long it has been blocked."""
        self._waiting_since = time.monotonic()
        try:
            return action()
        finally:
            self._waiting_since = None

    def _watch(self) -> None:
        """Ends `ssh` when it has stalled. Pipes have no timeout that works on every system."""
        while not self._closed.wait(min(self._stall_seconds / 4, 1)):
            since = self._waiting_since
            if since is not None and not self._may_be_prompting and time.monotonic() - since > self._stall_seconds:
                self._stalled = True
                self._process.kill()
                return


class ProcessPipe(_Process):
    """Implements `Pipe`."""

    def __init__(self, command: list[str], host: str, stall_seconds: float, may_prompt: bool) -> None:
        super().__init__(command, host, stall_seconds, may_prompt, CHUNK // 16)
        self._unsent = False  # writes are buffered until an answer is needed

    def send(self, data: bytes) -> int:
        self._unsent = True
        return self._watched(lambda: self._input.write(data))

    def recv(self, size: int) -> bytes:
        if self._unsent:
            self._unsent = False
            self._watched(self._input.flush)
        return self._watched(lambda: self._output.read(size))

    def get_name(self) -> str:
        return self._host

    def failure(self) -> CcsyncError:
        if not self._stalled:
            return self._failure_in(self._last_words())
        lost = self._stall()
        if not self._established:
            lost.hint = f"Check that `sftp {self._host}` works: a start-up file that starts another shell breaks it."
        return lost


class ProcessStream(_Process):
    """Implements `Stream`."""

    def __init__(self, command: list[str], host: str, stall_seconds: float, may_prompt: bool) -> None:
        super().__init__(command, host, stall_seconds, may_prompt, 0)

    def read(self) -> bytes:
        try:
            return self._watched(lambda: self._output.read(CHUNK // 4))
        except (OSError, ValueError):  # ValueError: another thread has closed it
            return b""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._input.write(rest) :]
        except ValueError:
            raise BrokenPipeError from None

    def failure(self) -> CcsyncError | None:
        if self._stalled:
            return self._stall() if self._established else None
        stderr = self._last_words()
        return self._failure_in(stderr) if self._established or self._process.returncode == SSH_FAILED else None
