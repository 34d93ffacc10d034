"""Adds ccsync's hooks to `settings.json`, and takes them out again."""

import filecmp
import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from ccsync.claude.settings import (
    RUN_HOOK,
    encode_settings,
    is_own_hook,
    parse_settings,
    split_own_hooks,
    words_of_hook,
)
from ccsync.errors import CcsyncError
from ccsync.files import system
from ccsync.files.private import load_state, private_folder, save_state, write_atomically

_EVENTS = ("SessionStart", "UserPromptSubmit", "Notification", "Stop", "SessionEnd")
_SECONDS = 30  # a session that is opened may wait for its code
_QUIETLY = " ; exit 0"  # also if ccsync has gone. sh and PowerShell both understand it


class Hook(NamedTuple):
    """The hook as it stands in the settings."""

    program: str
    remote: str  # which only an earlier release has in the line
    is_complete: bool  # it is there for every event, in a form that runs on this system
    outdated_line: str  # one that an earlier release wrote, without its remote, which may hold a password


class _Installed(Struct):
    """If the file is still `after` when the hooks go, `before` comes back byte for byte."""

    before: bytes | None
    after: bytes
    mtime: float = 0  # of `before`. `undo` goes by it


def add_hooks(claude_dir: Path, state: Path) -> Path:
    """Adds the hooks in the place of any earlier ones. Returns the path of the settings file."""
    path = claude_dir / "settings.json"
    before = _without_hooks(path, state)
    mtime = path.stat().st_mtime if before is not None and before == _read(path) else 0
    settings = _parsed(path, before)
    for event in _EVENTS:
        settings.setdefault("hooks", {}).setdefault(event, []).append(_group())
    after = encode_settings(settings)
    private_folder(claude_dir)
    save_state(state / "hooks", _Installed(before, after, mtime))
    write_atomically(path, after)
    return path


def remove_hooks(claude_dir: Path, state: Path) -> bool:
    """Removes the hooks. Returns whether there were any."""
    path = claude_dir / "settings.json"
    before = _without_hooks(path, state)
    if before == _read(path):
        return False
    if before is None:
        path.resolve().unlink()
    else:
        write_atomically(path, before)
        installed = load_state(state / "hooks", _Installed, "")
        if installed and installed.mtime and installed.before == before:
            os.utime(path, (installed.mtime, installed.mtime))
    (state / "hooks").unlink(missing_ok=True)
    return True


def installed_hook(claude_dir: Path) -> Hook | None:
    path = claude_dir / "settings.json"
    try:
        events = _parsed(path, _read(path)).get("hooks", {})
        hook = _ours_among(events.get("Stop", []))[0]
    except (CcsyncError, LookupError):
        return None
    words = words_of_hook(hook)
    own = [words_of_hook(each) for event in _EVENTS for each in _ours_among(events.get(event, []))]
    outdated = next((shlex.join(each[:-1]) for each in own if RUN_HOOK not in each), "")
    is_everywhere = all(_ours_among(events.get(event, [])) for event in _EVENTS)
    suits = "args" in hook or _suits_every_shell(words[:1])
    return Hook(words[0], "" if RUN_HOOK in words else words[-1], is_everywhere and suits, outdated)


def _ours_among(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [hook for group in groups for hook in group.get("hooks", []) if is_own_hook(hook)]


def launch_settings(claude_dir: Path) -> Path:
    """Writes settings for one launch, with only the hook that tells what has happened. A file: cmd.exe mangles JSON."""
    # Not in ccsync's own folder: of the Microsoft Store's Python, no other program sees what it writes there.
    path = private_folder(claude_dir / "ccsync") / "launch-settings.json"
    write_atomically(path, encode_settings({"hooks": {"SessionStart": [_group()]}}), durable=False)
    return path


def _group() -> dict[str, Any]:
    words = [*own_command(), RUN_HOOK]
    # With `args` no shell is involved, but a client before 2.1.139 does not know them.
    command: dict[str, Any] = {"command": words[0], "args": words[1:]}
    if _suits_every_shell(words):
        command = {"command": shlex.join(words) + _QUIETLY}
    return {"hooks": [{"type": "command", **command, "timeout": _SECONDS}]}


def own_command() -> list[str]:
    """Returns the installed command by its full path, since the client's PATH may lack it.

    Links are not resolved: the one that pipx, uv or Homebrew has made stays put when they move to another Python.
    On Windows they make a copy instead.
    """
    beside_python = shutil.which("ccsync", path=sysconfig.get_path("scripts"))
    if beside_python is None:  # -P keeps the project's own modules from shadowing ours
        return [Path(sys.executable).as_posix(), "-P", "-m", "ccsync"]
    candidates = [shutil.which("ccsync"), shutil.which(sys.argv[0]), beside_python]
    program = next(each for each in candidates if each and filecmp.cmp(each, beside_python, shallow=False))
    return [Path(program).absolute().as_posix()]


def _suits_every_shell(words: list[str]) -> bool:
    """Whether they can be one line. On Windows that goes to Git Bash or to PowerShell, which quote differently."""
    return not system.WINDOWS or all(re.fullmatch(r"[\w:/.-][\w:/.@-]*", word, re.ASCII) for word in words)


def _without_hooks(path: Path, state: Path) -> bytes | None:
    """Returns the settings file as it is without ccsync's hooks. None stands for no file."""
    data = _read(path)
    installed = load_state(state / "hooks", _Installed, "settings.json keeps its content, but not its layout.")
    if installed and installed.after == data:
        return installed.before
    settings, own = split_own_hooks(_parsed(path, data))
    return encode_settings(settings) if own else data


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _parsed(path: Path, data: bytes | None) -> dict[str, Any]:
    hint = "Mend it first; it was left as it is."
    try:
        settings = parse_settings(data or b"")
    except ValueError as error:
        raise CcsyncError(f"{path} is not valid JSON: {error}", hint) from None
    events = settings.get("hooks", {})
    if not isinstance(events, dict) or not all(map(_are_groups, events.values())):
        raise CcsyncError(f'"hooks" in {path} is not in the form that Claude Code reads', hint)
    return settings


def _are_groups(groups: Any) -> bool:
    if not isinstance(groups, list):
        return False
    return all(isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups)
