"""SSH through paramiko's own transport, for machines that have no `ssh`. Unknown host keys are refused."""

import contextlib
import getpass
import logging
import os
import sys
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from ccsync.errors import CcsyncError
from ccsync.files import ssh
from ccsync.files.interface import CHUNK, TIMED_OUT, Completed
from ccsync.files.system import is_terminal


class _RefuseUnknown(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise CcsyncError(
            f"the host key of {hostname} is not known; its fingerprint is {key.fingerprint}",
            f"If that is right, add this line to ~/.ssh/known_hosts: {hostname} {key.get_name()} {key.get_base64()}",
        )


class BuiltinSsh:
    """Implements `Connection` with paramiko, from the user's SSH config and known hosts."""

    max_pipes = 4
    shares_login = True

    def __init__(self, address: ssh.Address, stall_seconds: float, compress: bool = False) -> None:
        """With `compress` it is a second login, beside one that does not."""
        self._address, self._compress = address, compress
        logging.getLogger("paramiko").addHandler(logging.NullHandler())
        self._host, self._stall_seconds = address.host, stall_seconds
        folder = Path.home() / ".ssh"
        config = paramiko.SSHConfig.from_text(_text_of(folder / "config")).lookup(address.host)
        if config.get("proxyjump") or config.get("proxycommand"):
            raise CcsyncError(f"{address.host} is reached through a proxy, which needs `ssh`", "Install OpenSSH.")
        self._client = paramiko.SSHClient()
        self._client.set_missing_host_key_policy(_RefuseUnknown())
        self._trust(_text_of(folder / "known_hosts"))
        try:
            try:
                self._log_in(address, config, None)
            except paramiko.AuthenticationException:
                if compress or not is_terminal(sys.stdin):
                    raise
                self._log_in(address, config, getpass.getpass(f"Password or key passphrase for {address.host}: "))
        except paramiko.BadHostKeyException:
            raise ssh.changed_host_key(address.host) from None
        except paramiko.AuthenticationException:
            raise ssh.login_refused(address.host) from None
        except (OSError, EOFError, paramiko.SSHException) as error:
            raise ssh.unreachable(address.host, getattr(error, "strerror", None) or str(error)) from None

    def _trust(self, known_hosts: str) -> None:
        """Loads the known host keys, line by line: paramiko gives up on the whole file at one `@cert-authority`."""
        lines = [line.strip() for line in known_hosts.splitlines()]
        revoked: set[str] = set()
        for line in lines:
            if line.startswith("@revoked"):
                revoked.update(line.split())
        for line in lines:
            if line.startswith(("#", "@")):
                continue
            try:
                entry = HostKeyEntry.from_line(line)
            except (InvalidHostKey, paramiko.SSHException, ValueError):
                continue
            if entry and entry.key and entry.key.get_base64() not in revoked:
                for name in entry.hostnames:
                    self._client.get_host_keys().add(name, entry.key.get_name(), entry.key)

    def _log_in(self, address: ssh.Address, config: paramiko.SSHConfigDict, password: str | None) -> None:
        self._client.connect(
            config["hostname"],
            port=address.port or int(config.get("port", 22)),
            username=address.user or config.get("user"),
            password=password,
            key_filename=[path for path in config.get("identityfile", []) if os.path.exists(path)],  # type: ignore[arg-type]
            timeout=ssh.CONNECT_SECONDS,
            compress=self._compress,
        )

    def _open(self, seconds: float | None) -> paramiko.Channel:
        transport = self._client.get_transport()
        assert transport
        channel = transport.open_session(window_size=1 << 23, timeout=self._stall_seconds)
        channel.settimeout(seconds)
        return channel

    def open_pipe(self) -> "_ChannelPipe":
        try:
            channel = self._open(self._stall_seconds)
            channel.invoke_subsystem("sftp")
        except (OSError, EOFError, paramiko.SSHException) as error:
            if (transport := self._client.get_transport()) and transport.is_active():
                raise ssh.NoSftp(self._host) from None
            raise ssh.unreachable(self._host, str(error)) from None
        return _ChannelPipe(channel, self._host)

    def open_stream(self, command_line: str, *, may_be_silent: bool) -> "_ChannelStream":
        try:
            channel = self._open(None if may_be_silent else self._stall_seconds)
            channel.exec_command(command_line)
        except (OSError, EOFError, paramiko.SSHException) as error:
            raise ssh.unreachable(self._host, f"no command can be run there ({error})") from None
        return _ChannelStream(channel, self._host)

    def compressing(self) -> "BuiltinSsh":
        return BuiltinSsh(self._address, self._stall_seconds, compress=True)

    def execute(self, command_line: str, feed: bytes = b"", seconds: float | None = None) -> Completed | None:
        output = bytearray()
        try:
            with self._open(seconds or self._stall_seconds) as channel:
                channel.exec_command(command_line)
                channel.sendall(feed)
                channel.shutdown_write()
                while chunk := channel.recv(CHUNK):
                    output += chunk
                errors = channel.makefile_stderr("rb").read().decode("utf-8", "replace")
                return Completed(channel.recv_exit_status(), bytes(output), errors)
        except TimeoutError:
            return Completed(TIMED_OUT, bytes(output), "") if seconds else None
        except (OSError, EOFError, paramiko.SSHException):
            return None

    def close(self) -> None:
        self._client.close()


class _ChannelPipe:
    """Implements `Pipe` on a paramiko channel."""

    def __init__(self, channel: paramiko.Channel, host: str) -> None:
        self._channel, self._host = channel, host

    def send(self, data: bytes) -> int:
        return self._channel.send(data)

    def recv(self, size: int) -> bytes:
        return self._channel.recv(size)

    def close(self) -> None:
        self._channel.close()

    def get_name(self) -> str:
        return self._host

    def established(self) -> None:
        pass

    def failure(self) -> CcsyncError:
        return ssh.connection_lost(self._host, "it closed the connection" if self._channel.closed else "no answer")


class _ChannelStream:
    """Implements `Stream` on a paramiko channel."""

    def __init__(self, channel: paramiko.Channel, host: str) -> None:
        self._channel, self._pipe = channel, _ChannelPipe(channel, host)
        self._established = False

    def read(self) -> bytes:
        try:
            return self._channel.recv(CHUNK)
        except (OSError, EOFError, paramiko.SSHException):
            return b""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._channel.send(bytes(rest[: 1 << 15])) :]
            except TimeoutError:  # the reader judges whether the other side is still there
                continue
            except (EOFError, paramiko.SSHException):
                raise BrokenPipeError from None

    def close(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            self._channel.close()

    def established(self) -> None:
        self._established = True

    def failure(self) -> CcsyncError | None:
        return self._pipe.failure() if self._established else None


def _text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.exists() else ""
