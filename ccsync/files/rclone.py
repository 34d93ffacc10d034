"""The files of an rclone remote, through an SFTP server that the user's rclone runs on its standard streams."""

import re
import subprocess
from collections.abc import Sequence

from ccsync.errors import CcsyncError, Refused, Unreachable
from ccsync.files.interface import Completed
from ccsync.files.sftp import SftpFiles
from ccsync.files.ssh import Stream
from ccsync.files.ssh_process import ProcessPipe
from ccsync.files.system import find_program

# A cached listing would hide what another machine has written, and a cached write would be confirmed too early.
# With no time at all for listings, newer versions of rclone spin on a timer.
_OPTIONS = ("--stdio", "--dir-cache-time=100ms", "--vfs-cache-mode=off", "--poll-interval=0", "--ask-password=false")
_QUICK_TO_FAIL = ("--contimeout=10s", "--low-level-retries=3", "--log-level=ERROR")
_NO_NETWORK = re.compile(r"dial tcp|no such host|timeout|connection (refused|reset)|network is|unexpected EOF", re.I)
_NO_LOGIN = re.compile(r"\b40[13]\b|unauthori[sz]ed|invalid_grant|token expired|unable to authenticate", re.I)
_LOG_PREFIX = re.compile(r"[\d/]+ [\d:]+ ([A-Z]+ ?: )?")


class _Pipe(ProcessPipe):
    def _failure_in(self, stderr: str) -> CcsyncError:
        return _error_in(stderr, self._host) or Unreachable(f"rclone has stopped serving {self._host}", "Try again.")


class _Server:
    """Implements `Connection`."""

    max_pipes = 1  # each would be a process, with a login of its own
    shares_login = True

    def __init__(self, program: str, remote: str, stall_seconds: float) -> None:
        command = [program, "serve", "sftp", *_OPTIONS, *_QUICK_TO_FAIL, "--", remote]
        self.pipe = _Pipe(command, remote, stall_seconds, may_prompt=False)

    def open_pipe(self) -> _Pipe:
        return self.pipe

    def open_stream(self, command_line: str, *, may_be_silent: bool) -> Stream:
        raise CcsyncError("rclone runs no programs")

    def compressing(self) -> None:
        return None

    def execute(self, command_line: str, feed: bytes = b"", seconds: float | None = None) -> Completed | None:
        return None

    def close(self) -> None:
        self.pipe.close()


class RcloneFiles(SftpFiles):
    """`remote` is REMOTE:PATH, and is the top folder."""

    def __init__(self, remote: str, stall_seconds: float) -> None:
        program = find_program("rclone")
        if program is None:
            raise CcsyncError("rclone is not on the PATH", "Install it, and set the remote up with `rclone config`.")
        self._program, self._remote, self._log_read = program, remote, 0
        self._server = _Server(program, remote, stall_seconds)
        try:
            super().__init__(self._server, self._server.pipe)
        except BaseException:
            self._server.close()
            raise

    def flush(self, paths: Sequence[str]) -> None:
        """A file has been uploaded once it is closed."""

    def purge(self) -> None:
        """Removes the top folder with all that is in it, which SFTP cannot."""
        done = subprocess.run(
            [self._program, "purge", "--", self._remote], input="", capture_output=True, errors="replace"
        )
        if done.returncode and "not found" not in done.stderr and (error := _error_in(done.stderr, self._remote)):
            raise error

    def new_error(self) -> CcsyncError | None:
        """Returns what rclone has logged since the last call. SFTP has no words for most of what can go wrong."""
        printed = self._server.pipe.printed()
        new, self._log_read = printed[self._log_read :], len(printed)
        return _error_in(new, self._remote)


def _error_in(log: str, remote: str) -> CcsyncError | None:
    if not log.strip():
        return None
    said, name = _LOG_PREFIX.sub("", log.strip().splitlines()[-1], count=1), remote.partition(":")[0]
    if "didn't find section" in said:
        return CcsyncError(f"rclone has no remote named {name}", "`rclone listremotes` shows them.")
    if _NO_NETWORK.search(said):
        return Unreachable(f"rclone cannot reach {remote}: {said}", "Check the network.")
    if _NO_LOGIN.search(said):
        return Refused(f"{remote} has refused rclone: {said}", "Renew its login with `rclone config`.")
    return CcsyncError(f"rclone has failed at {remote}: {said}", "Check that `rclone lsd` works with that remote.")
