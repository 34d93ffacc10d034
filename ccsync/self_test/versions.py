"""The versions of all that a fault may depend on."""

import platform
import re
from importlib import metadata
from pathlib import Path

from ccsync.files.local import LocalFiles

_PACKAGES = ("paramiko", "fsspec", "botocore", "pyrage", "kingfisher-secret-scanner")
_SECONDS = 10


def versions(scratch: Path) -> dict[str, str]:
    """Returns each by name. `scratch` is a folder in the place of the home, so that no program reads the real one."""
    return {
        "ccsync": _of_package("ccsync"),
        "system": _system(),
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "claude": _of_program(scratch, "claude", "--version"),
        "git": _of_program(scratch, "git", "--version"),
        "ssh": _of_program(scratch, "ssh", "-V"),
        **{name: _of_package(name) for name in _PACKAGES},
    }


def _system() -> str:
    # A kernel's own version may have its builder's name in it.
    release = platform.mac_ver()[0] or platform.win32_ver()[1] or "".join(platform.libc_ver())
    return " ".join(filter(None, [platform.system().replace("Darwin", "macOS"), release, platform.machine()]))


def _of_package(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def _of_program(scratch: Path, *command: str) -> str:
    home = {"HOME": str(scratch), "USERPROFILE": str(scratch), "CLAUDE_CONFIG_DIR": None}
    try:
        done = LocalFiles().run(command, home, seconds=_SECONDS, folder=str(scratch))
    except OSError:
        return "cannot be run"
    if done is None:
        return "not on the PATH"
    number = re.search(r"\d+(\.\d+)+(p\d+)?", done.output.decode("utf-8", "replace") + done.errors)
    return number[0] if number else "unknown"
