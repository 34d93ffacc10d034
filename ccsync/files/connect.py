"""Reaches another machine's files, by the best means that this machine has."""

import os
import shlex
from typing import TYPE_CHECKING

from ccsync.errors import CcsyncError
from ccsync.files.shared_login import SharedLogin
from ccsync.files.ssh import Address, Connection
from ccsync.files.ssh_system import SystemSsh
from ccsync.files.system import find_program

if TYPE_CHECKING:
    from ccsync.files.sftp import SftpFiles


def connect_sftp(address: Address, stall_seconds: float, shared: SharedLogin | None = None) -> "SftpFiles":
    """Logs in to `address` and returns its files. A link that is silent for `stall_seconds` counts as lost."""
    connection = connect(address, stall_seconds, shared)
    try:
        first = connection.open_pipe()
        from ccsync.files.sftp import SftpFiles  # paramiko loads while `ssh` logs in

        return SftpFiles(connection, first)
    except BaseException:
        connection.close()
        raise


def configured_ssh() -> list[str]:
    """Returns the command in CCSYNC_SSH, if there is one."""
    line = os.environ.get("CCSYNC_SSH", "")
    try:
        return shlex.split(line.replace("\\", "/") if os.name == "nt" else line)
    except ValueError as error:
        raise CcsyncError(f"CCSYNC_SSH is not a command line: {error}", "Check its quotes.") from None


def connect(address: Address, stall_seconds: float, shared: SharedLogin | None = None) -> Connection:
    """Returns a connection through CCSYNC_SSH, else the system's `ssh`, else paramiko."""
    if command := configured_ssh():
        return SystemSsh(command, address, stall_seconds, shared=shared)
    if program := find_program("ssh"):
        return SystemSsh([program], address, stall_seconds, shared=shared)
    from ccsync.files.ssh_builtin import BuiltinSsh

    return BuiltinSsh(address, stall_seconds)
