"""What the service keeps in `ccsync/service/` in the config directory, where a hook finds it with no setting."""

import contextlib
import json
import os
import socket
import zlib
from typing import Any, NamedTuple, TypeVar

from ccsync.files.system import patiently

_RELOADING, _NOTICE = "reloading-", "notice-"


class Installed(NamedTuple):
    """What `init` or `hooks install` chose. The plugin reads it too."""

    command: list[str]  # that runs ccsync, and stays the same when that is upgraded
    remote: str  # empty for whichever is the default
    environment: dict[str, str]  # the user's own, without secrets
    credentials: list[str]  # the names of the secrets that it had
    made_skills_folder: bool
    had_default: bool = False  # then `local` must not quietly take the place of the default


class Address(NamedTuple):
    """Where the service listens, on loopback. Each side proves itself: after a crash, anybody may have the port."""

    port: int
    password: str
    reply: str


class Pause(NamedTuple):
    until: float | None  # None until it is undone
    pid: int = 0  # of the `init` that is at work


class Reloading(NamedTuple):
    """Marks a session from before a catch-up writes until its client is known to have the new turns."""

    has_stopped_prompt: bool = False  # without the service, one prompt is stopped


class OldClient(NamedTuple):
    """A client on this host that is known only by its hooks."""

    session_id: str
    started: float


class Notice(NamedTuple):
    """Something from the background that has yet to be shown."""

    text: str
    session_id: str = ""  # whose window shows it at once; any other shows it at its next prompt
    is_only_for_it: bool = False


Record = TypeVar("Record", bound=tuple[Any, ...])


class ServiceFolder:
    def __init__(self, claude_dir: "str | os.PathLike[str]") -> None:
        self.claude_dir = os.fspath(claude_dir)
        self.path = os.path.join(self.claude_dir, "ccsync", "service")
        self.host = host_key()

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def read(self, name: str, kind: type[Record]) -> Record | None:
        try:
            with patiently(open, self.file(f"{name}.json"), "rb") as file:
                return kind(**json.load(file))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, name: str, record: NamedTuple) -> None:
        """Replaces a record in one step. It makes no folder, so that nothing comes back after an uninstall."""
        temporary = self.file(f"{name}.{os.urandom(4).hex()}.tmp")
        with open(temporary, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump(record._asdict(), file)
        patiently(os.replace, temporary, self.file(f"{name}.json"))

    def remove(self, name: str) -> bool:
        """Returns whether it was there."""
        try:
            patiently(os.unlink, self.file(f"{name}.json"))
        except FileNotFoundError:
            return False
        return True

    def _names(self, prefix: str) -> list[str]:
        """Returns the rest of each record's name that has this start."""
        names = sorted(os.listdir(self.path)) if os.path.isdir(self.path) else []
        return [
            name[len(prefix) : -len(".json")] for name in names if name.startswith(prefix) and name.endswith(".json")
        ]

    def installed(self) -> Installed | None:
        return self.read("installed", Installed)

    # Each host that shares the home has a service of its own, since none can reach another's loopback.

    @property
    def lock_file(self) -> str:
        return self.file(f"{self.host}.lock")

    @property
    def address_name(self) -> str:
        return f"address-{self.host}"

    def note_old_client(self, pid: int, client: OldClient | None) -> None:
        if client:
            self.write(f"client-{self.host}-{pid}", client)
        else:
            self.remove(f"client-{self.host}-{pid}")

    def old_clients(self) -> dict[int, OldClient]:
        prefix = f"client-{self.host}-"
        found = {int(pid): self.read(prefix + pid, OldClient) for pid in self._names(prefix) if pid.isdecimal()}
        return {pid: client for pid, client in found.items() if client}

    # Catch-ups

    def mark_reloading(self, session_id: str, *, has_stopped_prompt: bool = False) -> None:
        self.write(_RELOADING + session_id, Reloading(has_stopped_prompt))

    def unmark_reloading(self, session_id: str) -> None:
        self.remove(_RELOADING + session_id)

    def reloading_mark(self, session_id: str) -> Reloading | None:
        return self.read(_RELOADING + session_id, Reloading)

    def reloading(self) -> list[str]:
        return self._names(_RELOADING)

    # Notices

    def post_notice(self, topic: str, notice: Notice) -> None:
        with contextlib.suppress(FileNotFoundError):  # it has been uninstalled
            self.write(_NOTICE + topic, notice)

    def withdraw_notice(self, topic: str) -> bool:
        """Returns whether it had not been shown yet."""
        return self.remove(_NOTICE + topic)

    def take_notices(self, session_id: str = "", *, with_others: bool = False) -> list[str]:
        """Returns a session's notices, and `with_others` those that any window may show. Each is given once."""
        texts = []
        for topic in self._names(_NOTICE):
            notice = self.read(_NOTICE + topic, Notice)
            is_for_any = with_others and notice and not notice.is_only_for_it
            if notice and (is_for_any or session_id in ("", notice.session_id)) and self.withdraw_notice(topic):
                texts.append(notice.text)
        return texts


def host_key() -> str:
    """Returns a name for all the processes that have this one's loopback."""
    network = ""
    with contextlib.suppress(OSError):
        network = os.readlink("/proc/self/ns/net")
    return f"{zlib.crc32(ascii([socket.gethostname(), network]).encode()):08x}"
