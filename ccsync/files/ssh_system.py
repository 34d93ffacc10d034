"""SSH through the system's `ssh`, so that the user's aliases, jump hosts and agent all work."""

import contextlib
import math
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ccsync.errors import CcsyncError
from ccsync.files import ssh, system
from ccsync.files.interface import CHUNK, TIMED_OUT, Completed

T = TypeVar("T")

# What `sftp` itself turns off, and limits on how long a dead host can keep us waiting.
_OPTIONS = [
    "-oClearAllForwardings=yes",
    "-oForwardAgent=no",
    "-oForwardX11=no",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "-oRequestTTY=no",
    "-oServerAliveCountMax=3",
    f"-oConnectTimeout={ssh.CONNECT_SECONDS}",
]
# Processors do AES in hardware, at several times the speed. Only the order of the user's own list changes.
_USUAL_CIPHER, _FAST_CIPHER = "chacha20-poly1305@openssh.com", "aes128-gcm@openssh.com"


class SystemSsh:
    """Implements `Connection` with one `ssh` process for each channel or command. They share a login if they can."""

    def __init__(self, command: list[str], address: ssh.Address, stall_seconds: float) -> None:
        self._host, self._stall_seconds = address.host, stall_seconds
        self._command = [*command, *_OPTIONS, f"-oServerAliveInterval={math.ceil(stall_seconds / 4)}"]
        if address.port:
            self._command += ["-p", str(address.port)]
        if address.user:
            self._command += ["-l", address.user]
        self._socket_folder = ""
        self._logged_in = False
        # Windows OpenSSH cannot share a connection, and a second login might ask for the password again.
        # Elsewhere: sshd allows ten channels, and each pipe's thread may also run a command.
        self.shares_login = not system.WINDOWS
        self.max_pipes = 5 if self.shares_login else 1
        settings = self._user_settings()
        ciphers = settings.get("ciphers", "").split(",")
        if ciphers[0] == _USUAL_CIPHER and _FAST_CIPHER in ciphers:
            fast_first = sorted(ciphers, key=lambda cipher: cipher != _FAST_CIPHER)
            self._command.append("-oCiphers=" + ",".join(fast_first))
        # ccsync joins a connection that the user shares, and never opens one: their sessions would end with it.
        if not self.shares_login or ("controlpath" in settings and self._ask("-O", "check").returncode == 0):
            self._command.append("-oControlMaster=no")
        else:
            self._socket_folder = tempfile.mkdtemp(prefix="ccsync-", dir="/tmp")  # a socket's path must be short
            self._command += ["-oControlMaster=auto", "-S", f"{self._socket_folder}/s", "-oControlPersist=no"]

    def _user_settings(self) -> dict[str, str]:
        """Returns the settings that `ssh` would use for this host."""
        return dict(re.findall(r"(?m)^(\w+) (\S+)", self._ask("-G").stdout.decode("utf-8", "replace")))

    def _ask(self, *options: str) -> "subprocess.CompletedProcess[bytes]":
        """Runs `ssh` with options for which it does not connect."""
        try:
            return subprocess.run([*self._command, *options, "--", self._host], input=b"", capture_output=True)
        except OSError as error:
            raise CcsyncError(f"cannot run {self._command[0]}: {error.strerror}", "Check CCSYNC_SSH.") from None

    def open_pipe(self) -> "_ProcessPipe":
        may_prompt = not self._logged_in and system.is_terminal(sys.stdin)
        self._logged_in = True
        command = list(self._command)
        if not may_prompt:
            command.append("-oBatchMode=yes")
        command += ["-s", "--", self._host, "sftp"]
        return _ProcessPipe(command, self._host, self._stall_seconds, may_prompt)

    def execute(self, command_line: str, feed: bytes = b"", seconds: float | None = None) -> Completed | None:
        command = [*self._command, "-oBatchMode=yes", "--", self._host, command_line]
        # Files, not pipes: a program that the login shell leaves behind would keep a pipe open for ever.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                code = subprocess.run(command, input=feed, stdout=output, stderr=errors, timeout=seconds).returncode
            except subprocess.TimeoutExpired:
                code = TIMED_OUT
            if code == 255:  # `ssh` itself failed
                return None
            output.seek(0)
            errors.seek(0)
            return Completed(code, output.read(), errors.read().decode("utf-8", "replace"))

    def close(self) -> None:
        if self._socket_folder:
            shutil.rmtree(self._socket_folder, ignore_errors=True)


class _ProcessPipe:
    """Implements `Pipe` on the input and output of an `ssh` process."""

    def __init__(self, command: list[str], host: str, stall_seconds: float, may_prompt: bool) -> None:
        self._host, self._stall_seconds = host, stall_seconds
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, bufsize=CHUNK // 16
            )
        except OSError as error:
            raise CcsyncError(f"cannot run {command[0]}: {error.strerror}", "Check CCSYNC_SSH.") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        if sys.platform == "linux":
            import fcntl

            for stream in (self._input, self._output):
                with contextlib.suppress(OSError):  # the user's share of pipe memory may be used up
                    fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, CHUNK)
        self._may_be_prompting = may_prompt  # the time that the user takes to answer is no stall
        self._established = False
        self._stalled = False
        self._unsent = False  # writes are buffered until an answer is needed
        self._waiting_since: float | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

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

    def failure(self) -> CcsyncError:
        if self._stalled:
            lost = ssh.connection_lost(self._host, f"no answer for {self._stall_seconds:g} seconds")
            if not self._established:
                lost.hint = (
                    f"Check that `sftp {self._host}` works: a start-up file that starts another shell breaks it."
                )
            return lost
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._errors.seek(0)
        stderr = self._errors.read().decode("utf-8", "replace").strip()
        reason = stderr.splitlines()[-1].removeprefix("ssh: ") if stderr else "it closed the connection"
        if self._established:
            return ssh.connection_lost(self._host, reason)
        if "IDENTIFICATION HAS CHANGED" in stderr:
            return ssh.changed_host_key(self._host)
        if "Host key verification failed" in stderr:
            return ssh.unknown_host_key(self._host)
        if "Permission denied" in stderr:
            return ssh.login_refused(self._host)
        if "subsystem request failed" in stderr or self._process.returncode is None:
            return CcsyncError(
                f"{self._host} does not answer in SFTP",
                f"Check that `sftp {self._host}` works: it needs sshd's subsystem, and a start-up file that is silent.",
            )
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
