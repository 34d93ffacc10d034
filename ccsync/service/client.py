"""Talks to the service, and starts it. A message is one line of JSON, in either direction."""

import contextlib
import json
import os
import socket
import sys
import time
from typing import TYPE_CHECKING, Any

from ccsync.service.folder import Address, Installed, ServiceFolder

if TYPE_CHECKING:
    import subprocess

Message = dict[str, Any]
IN_BACKGROUND = "--in-background"  # then it does not take the place of one that is running
_LONGEST_LINE = 1 << 22


class Line:
    """One connection, from either end. Its methods raise OSError once it has ended."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self._reader = connection.makefile("rb")

    def send(self, message: Message) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float | None) -> Message:
        self.socket.settimeout(seconds)
        try:
            message = json.loads(self._reader.readline(_LONGEST_LINE))
        except ValueError:
            message = None
        if not isinstance(message, dict):
            raise ConnectionError("the other end has hung up")
        return message

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


def connect(folder: ServiceFolder, seconds: float) -> Line | None:
    """Returns None if no service is running. Raises TimeoutError if one is, and does not answer."""
    address = folder.read(folder.address_name, Address)
    if address is None:
        return None
    connection = socket.socket()
    connection.settimeout(0.3)  # Windows takes seconds to refuse
    if connection.connect_ex(("127.0.0.1", address.port)):
        connection.close()
        return None
    line = Line(connection)
    try:
        line.send({"password": address.password})
        if line.receive(seconds).get("reply") == address.reply:
            return line
    except OSError as error:
        if isinstance(error, TimeoutError):
            line.close()
            raise
    line.close()
    return None


def connect_or_start(folder: ServiceFolder, seconds: float) -> Line | None:
    """Returns None if the service is not installed, or has not come up in time."""
    deadline, installed, started = time.monotonic() + seconds, folder.installed(), None
    while installed and time.monotonic() < deadline:
        if line := connect(folder, seconds):
            return line
        if started is None:
            started = start(folder, installed)
        elif started.poll():
            break
        time.sleep(0.02)
    return None


def ask(folder: ServiceFolder, question: Message, seconds: float = 10) -> Message | None:
    """Returns the answer of the service, or None if none is running, or it gives none."""
    with contextlib.suppress(OSError):
        return ask_on(connect(folder, min(seconds, 5)), question, seconds)
    return None


def ask_on(line: Line | None, question: Message, seconds: float) -> Message | None:
    if line is None:
        return None
    with contextlib.closing(line):
        line.send(question)
        return line.receive(seconds)


def service_command(folder: ServiceFolder, installed: Installed) -> list[str]:
    """Returns the command that runs the service in the foreground."""
    return [*installed.command, "service", "run", "--claude-dir", folder.claude_dir]


def start(folder: ServiceFolder, installed: Installed) -> "subprocess.Popen[bytes]":
    """Starts a service that outlives this process, and has nothing of its environment."""
    return detach([*service_command(folder, installed), IN_BACKGROUND], installed.environment)


def detach(command: list[str], environment: dict[str, str]) -> "subprocess.Popen[bytes]":
    import subprocess

    flags = 0
    if sys.platform == "win32":  # git and ssh inherit the hidden console, and so open no window either
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    nowhere = subprocess.DEVNULL
    return subprocess.Popen(
        command,
        stdin=nowhere,
        stdout=nowhere,
        stderr=nowhere,
        cwd=os.path.expanduser("~"),
        env=environment,
        start_new_session=True,
        creationflags=flags,
    )
