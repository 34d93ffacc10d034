"""An SSH connection, whichever program makes it."""

import re
from typing import NamedTuple, Protocol
from urllib.parse import unquote, urlsplit

from ccsync.errors import CcsyncError, Refused, Unreachable, UsageError
from ccsync.files.interface import Completed

CONNECT_SECONDS = 10

_HOST = re.compile(r"[\w:][\w.:%-]*")
_USER = re.compile(r"(\w[\w.@\\ -]*)?")


class Address(NamedTuple):
    """Another machine, and optionally its config directory."""

    host: str
    user: str = ""
    port: int | None = None
    path: str = ""  # as SFTP spells it; "~/…" is below the home

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Reads an ssh:// URL. Raises UsageError if it is malformed, or if `ssh` could take a part for an option."""
        hint = "Write it as [user@]host, or ssh://[user@]host[:port][/config-dir]."
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError as error:
            raise UsageError(f"{url} is not an SSH address: {error}", hint) from None
        # urlsplit lowers the host's case, which an alias in an SSH config must keep.
        host = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]")
        user = unquote(parts.username or "")
        if parts.password:
            raise UsageError("an SSH address cannot hold a password", "Leave it out: `ssh` asks for it, or uses a key.")
        if not _HOST.fullmatch(host) or not _USER.fullmatch(user):
            raise UsageError(f"{parts.hostname or url} is not a remote, a URL or an SSH host", hint)
        path = unquote(parts.path).rstrip("/")
        if path.startswith("/~"):
            path = path[1:]
        return cls(host, user, port, path)


class Pipe(Protocol):
    """One SFTP channel, with the methods that paramiko expects of a socket."""

    def send(self, data: bytes) -> int: ...

    def recv(self, size: int) -> bytes: ...

    def close(self) -> None: ...

    def get_name(self) -> str: ...

    def established(self) -> None:
        """Notes that logging in is over, so that from now on silence means a stall."""

    def failure(self) -> CcsyncError:
        """Returns the error that says why the channel ended."""


class Stream(Protocol):
    """The input and output of a program that keeps running. One thread may read while another writes."""

    def read(self) -> bytes:
        """Returns the bytes that have arrived, waiting for at least one. Empty once the stream has ended."""

    def write(self, data: bytes) -> None:
        """Sends all of `data`. Raises OSError once the stream has ended."""

    def close(self) -> None:
        """Ends the stream, also for a thread that is waiting on it."""

    def established(self) -> None:
        """Notes that logging in is over, so that from now on silence means a stall."""

    def failure(self) -> CcsyncError | None:
        """Returns why the stream has ended. None if the login worked, and the program gave up before it began."""


class Connection(Protocol):
    """A login to another machine, which carries SFTP channels and commands."""

    max_pipes: int
    shares_login: bool  # if not, each command logs in anew, and cannot ask for a password

    def open_pipe(self) -> Pipe:
        """Opens one more SFTP channel."""

    def open_stream(self, command_line: str, *, may_be_silent: bool) -> Stream:
        """Starts a line in the login shell. Unless it `may_be_silent`, a stall ends it."""

    def compressing(self) -> "Connection | None":
        """Returns a second login, which compresses and cannot ask for a password. None if that would gain nothing."""

    def execute(self, command_line: str, feed: bytes = b"", seconds: float | None = None) -> Completed | None:
        """Runs a line in the login shell, with `feed` as its input. Returns None if the connection fails."""

    def close(self) -> None: ...


class NoSftp(CcsyncError):
    """The login works, and SFTP does not."""

    def __init__(self, host: str) -> None:
        super().__init__(
            f"{host} does not answer in SFTP",
            f"Install ccsync there, or mend `sftp {host}`: it needs sshd's subsystem, and a silent start-up file.",
        )


def unknown_host_key(host: str) -> CcsyncError:
    return Refused(
        f"the host key of {host} is not known", f"Run `ssh {host}` once, check the fingerprint and accept it."
    )


def changed_host_key(host: str) -> CcsyncError:
    return Refused(
        f"the host key of {host} has changed",
        "If you know why, remove the old key with `ssh-keygen -R`. If not, someone may be in between.",
    )


def login_refused(host: str) -> CcsyncError:
    return Refused(f"{host} refused the login", f"Check that `ssh {host}` works; without a terminal it needs a key.")


def unreachable(host: str, reason: str) -> CcsyncError:
    return Unreachable(
        f"cannot reach {host}: {reason}", f"Check that `ssh {host}` works. `ccsync remote list` shows your remotes."
    )


def connection_lost(host: str, reason: str) -> CcsyncError:
    return Unreachable(f"lost the connection to {host}: {reason}", "Run the command again to finish the job.")
