"""The small files through which the hooks' processes talk, in `ccsync/hooks/` in the config directory."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from ccsync.files.system import patiently, private_folder_mode

WATCHER_LOCK = "watcher.lock"  # in ccsync's own state folder
STAY = "+"  # a window stays connected to the watcher, which sends a byte when something has changed
_FRESH_SECONDS = 45  # two of the watcher's rounds
_WINDOW_SECONDS = 30  # a window that has been silent for longer cannot be counted on
_RELOADING = "reloading-"


class Installed(NamedTuple):
    """What `hooks install` chose. The plugin reads it too."""

    python: str
    remote: str
    made_skills_folder: bool
    release: str = ""  # a watcher ends when any of this changes, so an upgrade replaces it


class Address(NamedTuple):
    """Where the watcher listens, on loopback."""

    port: int
    token: str


class Behind(NamedTuple):
    """Another machine has turns of a session that this one lacks."""

    machine: str
    turns: str  # stands for those turns
    has_diverged: bool = False  # this one has turns of its own too
    ids: Sequence[str] = ()  # under which they come


class News(NamedTuple):
    """The watcher's last check."""

    time: float  # when it began
    checked: list[str]  # session ids
    behind: dict[str, Behind]
    windows: dict[str, int]  # how many each session has here
    error: str = ""  # why the remote could not be asked
    hint: str = ""

    def behind_for(self, session_id: str) -> Behind | None:
        return Behind(*self.behind[session_id]) if session_id in self.behind else None

    def is_fresh_for(self, session_id: str) -> bool:
        return session_id in self.checked and 0 <= time.time() - self.time < _FRESH_SECONDS


class WindowState(NamedTuple):
    """A client whose plugin is running."""

    obstacle: str = ""  # why it cannot catch up now
    has_taken: str = ""  # the `turns` that it last caught up with; the news may still name them


class Notice(NamedTuple):
    """Something that went wrong in the background, and has yet to be shown."""

    text: str
    session_id: str  # whose window shows it at once; any other shows it at its next prompt


Record = TypeVar("Record", bound=tuple[Any, ...])


class Board:
    def __init__(self, claude_dir: str) -> None:
        self.claude_dir = claude_dir
        self.folder = os.path.join(claude_dir, "ccsync", "hooks")

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def read(self, name: str, kind: type[Record]) -> Record | None:
        try:
            with patiently(open, self.path(f"{name}.json"), "rb") as file:
                return kind(**json.load(file))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, name: str, record: NamedTuple) -> None:
        """Replaces a record in one step. It makes no folder, so that nothing comes back after `hooks uninstall`."""
        temporary = self.path(f"{name}.{os.urandom(4).hex()}.tmp")
        with open(temporary, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump(record._asdict(), file)
        patiently(os.replace, temporary, self.path(f"{name}.json"))

    def remove(self, name: str) -> bool:
        """Returns whether it was there."""
        try:
            patiently(os.unlink, self.path(f"{name}.json"))
        except FileNotFoundError:
            return False
        return True

    def names(self, prefix: str) -> list[str]:
        """Returns the rest of each record's name that has this start."""
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        return [
            name[len(prefix) : -len(".json")] for name in names if name.startswith(prefix) and name.endswith(".json")
        ]

    def installed(self) -> Installed | None:
        """Returns None without the hooks, and with only those of the first release."""
        return self.read("installed", Installed)

    def news(self) -> News:
        return self.read("news", News) or News(0, [], {}, {})

    def window(self, pid: int | str) -> WindowState | None:
        """Returns the state of a client's window, if its plugin is at work."""
        with contextlib.suppress(OSError):
            if abs(time.time() - os.stat(self.path(f"window-{pid}.json")).st_mtime) < _WINDOW_SECONDS:
                return self.read(f"window-{pid}", WindowState)
        return None

    # From before a catch-up writes until its client is known to have the new turns, the session has a mark.

    def mark_reloading(self, session_id: str) -> None:
        self.write(_RELOADING + session_id, WindowState())

    def unmark_reloading(self, session_id: str) -> None:
        self.remove(_RELOADING + session_id)

    def is_reloading(self, session_id: str) -> bool:
        return os.path.exists(self.path(f"{_RELOADING}{session_id}.json"))

    def reloading(self) -> list[str]:
        return self.names(_RELOADING)

    def post_notice(self, topic: str, notice: Notice) -> None:
        os.makedirs(self.folder, private_folder_mode(), exist_ok=True)
        self.write(f"notice-{topic}", notice)
        self.call_watcher()

    def take_notices(self, session_id: str = "") -> list[str]:
        """Returns the notices, or only a session's. Each is given once."""
        texts = []
        for name in (f"notice-{topic}" for topic in self.names("notice-")):
            notice = self.read(name, Notice)
            if notice and session_id in ("", notice.session_id) and self.remove(name):
                texts.append(notice.text)
        return texts

    def connect_to_watcher(self, wish: str) -> socket.socket | None:
        """Returns None if no watcher is running. `wish` is a session to check, STAY, or nothing."""
        address = self.read("watcher", Address)
        if address is None:
            return None
        connection = socket.socket()
        try:
            connection.settimeout(0.1)
            connection.connect(("127.0.0.1", address.port))
            connection.sendall(f"{address.token} {wish}".encode())
        except OSError:
            connection.close()
            return None
        return connection

    def call_watcher(self, session_id: str = "") -> bool:
        """Has the watcher look at the board, and check a session if one is given. Returns whether one is running."""
        connection = self.connect_to_watcher(session_id)
        if connection:
            connection.close()
        return connection is not None

    def wake_watcher(self, session_id: str = "") -> None:
        """Calls the watcher, or else starts one."""
        if not self.call_watcher(session_id):
            detach(["ccsync.hooks.watcher", self.claude_dir, session_id])

    def check_now(self, session_id: str, seconds: float) -> News:
        """Has a session checked, and returns the result. After `seconds` it returns the one before."""
        asked, deadline = time.time(), time.monotonic() + seconds
        self.wake_watcher(session_id)
        while True:
            news = self.news()
            if (news.time >= asked and news.is_fresh_for(session_id)) or time.monotonic() >= deadline:
                return news
            time.sleep(0.005)


def python_command(arguments: list[str]) -> list[str]:
    """Returns the command that runs a module. -P keeps the project's own modules from shadowing ours."""
    return [sys.executable, "-P", "-m", *arguments]


def detach(arguments: list[str]) -> "subprocess.Popen[bytes]":
    """Runs a module in a process that outlives this one."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    nowhere = subprocess.DEVNULL
    return subprocess.Popen(
        python_command(arguments),
        stdin=nowhere,
        stdout=nowhere,
        stderr=nowhere,
        cwd=os.path.expanduser("~"),
        start_new_session=True,
        creationflags=flags,
    )
