"""Has the service start at login: by a systemd user unit, a launchd agent, or the Run key."""

import contextlib
import os
import plistlib
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from ccsync.errors import CcsyncError
from ccsync.files import system
from ccsync.files.private import folder_key, write_atomically
from ccsync.profile import Profile
from ccsync.service.client import IN_BACKGROUND

AT_LOGIN = "CCSYNC_AT_LOGIN"
_RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_MANAGER_SECONDS = 20
_UNIT = """\
[Unit]
Description=ccsync: keeps Claude Code's sessions in step
ConditionFileIsExecutable={program}

[Service]
Type=exec
ExecStart={command}
Restart=on-failure
RestartSec=10

[Install]
WantedBy=default.target
"""


class LoginEntry(ABC):
    manager: str

    def __init__(self, profile: Profile) -> None:
        self._home = profile.home
        self._name = "ccsync" if profile.is_for("~/.claude") else f"ccsync-{folder_key(profile.claude_dir)[:8]}"

    @abstractmethod
    def is_possible(self) -> bool:
        """Whether there is a service manager for this home."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def add(self, command: list[str]) -> None:
        """Writes the entry, in the place of an earlier one. `command` runs the service in the foreground."""

    @abstractmethod
    def start(self) -> bool:
        """Has the manager start it now. Returns False if that is not how it works."""

    @abstractmethod
    def remove(self) -> None: ...


class SystemdUnit(LoginEntry):
    manager = "systemd"

    @property
    def path(self) -> Path:
        return self._home / ".config/systemd/user" / f"{self._name}.service"

    def is_possible(self) -> bool:
        try:
            homes = re.findall(r"(?m)^HOME=(/.*)", self._ask("show-environment"))
        except CcsyncError:
            return False
        return all(Path(home).resolve() == self._home.resolve() for home in homes)

    def exists(self) -> bool:
        return self.path.exists()

    def add(self, command: list[str]) -> None:
        program, *arguments = (
            re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("\n", r"\n") for word in command
        )
        line = " ".join(f'"{word}"' for word in (program, *(each.replace("$", "$$") for each in arguments)))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, os.fsencode(_UNIT.format(program=command[0].replace("%", "%%"), command=line)))
        self.path.chmod(0o644)
        self._ask("daemon-reload")
        self._ask("enable", self.path.name)

    def start(self) -> bool:
        self._ask("restart", self.path.name)
        return True

    def remove(self) -> None:
        if self.exists():
            with contextlib.suppress(CcsyncError):
                self._ask("disable", "--now", self.path.name)
            (self.path.parent / "default.target.wants" / self.path.name).unlink(missing_ok=True)
            self.path.unlink(missing_ok=True)
            with contextlib.suppress(CcsyncError):
                self._ask("daemon-reload")

    def _ask(self, *arguments: str) -> str:
        return _run("systemctl", "--user", *arguments)


class LaunchAgent(LoginEntry):
    manager = "launchd"

    @property
    def path(self) -> Path:
        return self._home / "Library/LaunchAgents" / f"{self._name}.service.plist"

    @property
    def _domain(self) -> str:
        return f"gui/{self._home.stat().st_uid}"

    def is_possible(self) -> bool:
        """Over SSH, with nobody logged in at the screen, there is no such domain."""
        try:
            _run("launchctl", "print", self._domain)
        except CcsyncError:
            return False
        return True

    def exists(self) -> bool:
        return self.path.exists()

    def add(self, command: list[str]) -> None:
        self.remove()
        agent = {
            "Label": self.path.stem,
            "ProgramArguments": command,
            "RunAtLoad": True,
            "KeepAlive": {"Crashed": True},
            "ProcessType": "Interactive",  # a prompt waits for it, and any other sort is throttled
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, plistlib.dumps(agent))
        self.path.chmod(0o644)

    def start(self) -> bool:
        _run("launchctl", "bootstrap", self._domain, str(self.path))
        return True

    def remove(self) -> None:
        if self.exists():
            with contextlib.suppress(CcsyncError):  # it may not be loaded
                _run("launchctl", "bootout", f"{self._domain}/{self.path.stem}")
            self.path.unlink()


class RunKey(LoginEntry):
    manager = "the Run key"

    def is_possible(self) -> bool:
        return True

    def exists(self) -> bool:
        if sys.platform == "win32":
            import winreg

            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
                return bool(winreg.QueryValueEx(key, self._name)[0])
        return False

    def add(self, command: list[str]) -> None:
        """`ccsync.exe` would open a console."""
        if sys.platform == "win32":
            import winreg

            python = [str(Path(sys.executable).with_name("pythonw.exe")), "-P", "-m", "ccsync"]
            line = subprocess.list2cmdline([*python, *command[command.index("service", 1) :], IN_BACKGROUND])
            with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
                winreg.SetValueEx(key, self._name, 0, winreg.REG_SZ, line)

    def start(self) -> bool:
        return False

    def remove(self) -> None:
        if sys.platform == "win32" and self.exists():
            import winreg

            with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
                winreg.DeleteValue(key, self._name)


def login_entry(profile: Profile) -> LoginEntry | None:
    """Returns this system's sort of entry, unless the user wants none."""
    if os.environ.get(AT_LOGIN) == "0":
        return None
    if sys.platform == "win32":
        return RunKey(profile)
    return LaunchAgent(profile) if system.MACOS else SystemdUnit(profile)


def _run(name: str, *arguments: str) -> str:
    program = system.find_program(name)
    if program is None:
        raise CcsyncError(f"there is no {name}")
    try:
        done = subprocess.run(
            [program, *arguments], input="", capture_output=True, errors="replace", timeout=_MANAGER_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise CcsyncError(f"{name} does not answer") from None
    if done.returncode:
        raise CcsyncError(f"{name} says: {done.stderr.strip() or f'exit code {done.returncode}'}")
    return done.stdout
