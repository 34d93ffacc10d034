"""SSH through the system's `ssh`, so that the user's aliases, jump hosts and agent all work."""

import math
import re
import shutil
import subprocess
import sys
import tempfile

from ccsync.errors import CcsyncError
from ccsync.files import ssh, system
from ccsync.files.interface import TIMED_OUT, Completed
from ccsync.files.shared_login import SharedLogin
from ccsync.files.ssh_process import SSH_FAILED, ProcessPipe, ProcessStream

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

    def __init__(
        self,
        command: list[str],
        address: ssh.Address,
        stall_seconds: float,
        compress: bool = False,
        shared: SharedLogin | None = None,
    ) -> None:
        """With `compress` it is a second login, beside one that does not."""
        self._given_command, self._address = command, address
        self._host, self._stall_seconds = address.host, stall_seconds
        self._command = [*command, *_OPTIONS, f"-oServerAliveInterval={math.ceil(stall_seconds / 4)}"]
        if address.port:
            self._command += ["-p", str(address.port)]
        if address.user:
            self._command += ["-l", address.user]
        self._socket_folder = ""
        if compress:
            self._command.append("-C")
        self._logged_in = compress
        # Windows OpenSSH cannot share a connection, and a second login might ask for the password again.
        # Elsewhere: sshd allows ten channels, and each pipe's thread may also run a command.
        self.shares_login = not system.WINDOWS
        self.max_pipes = 5 if self.shares_login else 1
        self._compresses = False
        if shared and not shared.is_owner and self.shares_login and (socket := shared.socket_for(command)):
            self._command += ["-oControlMaster=no", "-S", socket]  # if it has just gone, `ssh` logs in by itself
            return

        settings = self._user_settings()
        self._compresses = settings.get("compression") == "yes"
        ciphers = settings.get("ciphers", "").split(",")
        if ciphers[0] == _USUAL_CIPHER and _FAST_CIPHER in ciphers:
            fast_first = sorted(ciphers, key=lambda cipher: cipher != _FAST_CIPHER)
            self._command.append("-oCiphers=" + ",".join(fast_first))
        # ccsync joins a connection that the user shares, and never opens one: their sessions would end with it.
        may_join = "controlpath" in settings and not compress
        if not self.shares_login or (may_join and self._ask("-O", "check").returncode == 0):
            self._command.append("-oControlMaster=no")
        else:
            self._socket_folder = tempfile.mkdtemp(prefix="ccsync-", dir="/tmp")  # a socket's path must be short
            socket, lasting = f"{self._socket_folder}/s", "no"
            if shared and shared.is_owner:
                shared.offer(command, socket)
                lasting = "1"  # second after its last use, so that the service's end cuts nobody off
            self._command += ["-oControlMaster=auto", "-S", socket, f"-oControlPersist={lasting}"]

    def _user_settings(self) -> dict[str, str]:
        """Returns the settings that `ssh` would use for this host."""
        return dict(re.findall(r"(?m)^(\w+) (\S+)", self._ask("-G").stdout.decode("utf-8", "replace")))

    def _ask(self, *options: str) -> "subprocess.CompletedProcess[bytes]":
        """Runs `ssh` with options for which it does not connect."""
        try:
            return subprocess.run([*self._command, *options, "--", self._host], input=b"", capture_output=True)
        except OSError as error:
            raise CcsyncError(f"cannot run {self._command[0]}: {error.strerror}", "Check CCSYNC_SSH.") from None

    def open_pipe(self) -> ProcessPipe:
        command, may_prompt = self._command_to_open()
        return ProcessPipe([*command, "-s", "--", self._host, "sftp"], self._host, self._stall_seconds, may_prompt)

    def open_stream(self, command_line: str, *, may_be_silent: bool) -> ProcessStream:
        command, may_prompt = self._command_to_open()
        stall_seconds = math.inf if may_be_silent else self._stall_seconds  # `ssh` itself still notices a dead link
        return ProcessStream([*command, "--", self._host, command_line], self._host, stall_seconds, may_prompt)

    def _command_to_open(self) -> tuple[list[str], bool]:
        """Returns the start of the command for one more channel, and whether it may ask the user. The first may."""
        may_prompt = not self._logged_in and system.is_terminal(sys.stdin)
        self._logged_in = True
        return self._command if may_prompt else [*self._command, "-oBatchMode=yes"], may_prompt

    def compressing(self) -> "SystemSsh | None":
        if self._compresses:
            return None
        return SystemSsh(self._given_command, self._address, self._stall_seconds, compress=True)

    def execute(self, command_line: str, feed: bytes = b"", seconds: float | None = None) -> Completed | None:
        command = [*self._command, "-oBatchMode=yes", "--", self._host, command_line]
        # Files, not pipes: a program that the login shell leaves behind would keep a pipe open for ever.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                code = subprocess.run(command, input=feed, stdout=output, stderr=errors, timeout=seconds).returncode
            except subprocess.TimeoutExpired:
                code = TIMED_OUT
            if code == SSH_FAILED:
                return None
            output.seek(0)
            errors.seek(0)
            return Completed(code, output.read(), errors.read().decode("utf-8", "replace"))

    def close(self) -> None:
        if self._socket_folder:
            shutil.rmtree(self._socket_folder, ignore_errors=True)
