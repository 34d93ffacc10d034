"""The parts of `settings.json` that matter to a move."""

import hashlib
import json
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from ccsync import legacy
from ccsync.claude.permissions import what_loosens
from ccsync.claude.servers import without_secrets

SETTINGS = "settings.json"
PROJECT_SETTINGS = ".claude/settings.json"
LOCAL_SETTINGS = ".claude/settings.local.json"
DEFAULT_CLEANUP_DAYS = 30.0
RUN_HOOK = "run-hook"  # the subcommand in ccsync's own hooks. It stands in users' settings, so it cannot change

Settings = dict[str, Any]

_COMMAND_KEYS = ("command", "awsCredentialExport", "processWrapper")
_COMMAND_ENDINGS = ("Helper", "AuthRefresh")  # such as apiKeyHelper and gcpAuthRefresh
_GUARDS = ("hooks.PreToolUse", "hooks.PermissionRequest")  # these can forbid what the rules allow
_OTHER_HOOK_KEYS = ("url", "prompt", "tool")


class Command(NamedTuple):
    """Something that settings have the client run."""

    setting: str
    line: str
    is_program: bool = True  # not so for a hook that calls a URL, a tool or the model

    @property
    def gives_credentials(self) -> bool:
        return self.setting.endswith((*_COMMAND_ENDINGS, "CredentialExport"))


def parse_settings(data: bytes) -> Settings:
    """Returns the settings. Raises ValueError for anything but a JSON object or a blank file."""
    try:
        settings = json.loads(data) if data.strip() else {}
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    return settings


def encode_settings(settings: Settings) -> bytes:
    """Returns the settings in the layout that the client writes."""
    return json.dumps(settings, indent=2, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


def digest_of(settings: Settings) -> str:
    """Returns a hash that does not depend on the layout."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def cleanup_days(settings: Settings) -> float:
    """Returns after how many days the client deletes a session."""
    days = settings.get("cleanupPeriodDays")
    if isinstance(days, int | float) and days > 0:
        return float(days)
    return DEFAULT_CLEANUP_DAYS


def is_command_key(key: str) -> bool:
    return key in _COMMAND_KEYS or key.endswith(_COMMAND_ENDINGS)


def commands_in(value: Any, where: str = "") -> Iterator[Command]:
    """Yields every command that these settings would run."""
    if isinstance(value, list):
        for element in value:
            yield from commands_in(element, where)
    elif isinstance(value, dict):
        for key, element in value.items():
            name = f"{where}.{key}".lstrip(".")
            if is_command_key(key) and isinstance(element, str):
                if isinstance(value.get("args"), list):
                    element = shlex.join([element, *map(str, value["args"])])
                yield Command(where or key if key == "command" else name, element)
            elif where.startswith("hooks") and key in _OTHER_HOOK_KEYS and isinstance(element, str):
                yield Command(where, element, is_program=False)
            elif key == "hooks" and where:  # an event's own list of hooks adds nothing to the name
                yield from commands_in(element, where)
            else:
                yield from commands_in(element, name)


def section(settings: Settings, key: str) -> Settings:
    """Returns the object under a key. Anything else there counts as an empty one."""
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def what_runs(settings: Settings, before: Settings) -> list[str]:
    """Returns a line for each thing that these settings start or allow by themselves, and `before` did not."""
    # Whatever that switch had turned off starts once it goes.
    known = set() if before.get("disableAllHooks") and not settings.get("disableAllHooks") else set(_effects(before))
    added = [shown for shown, value in _effects(settings) if (shown, value) not in known]
    hooks = set(commands_in(settings))
    guards = [each for each in guards_in(before) if each not in hooks]
    lifted = [f"no longer {guard.setting}: {without_secrets(guard.line)}" for guard in guards]
    return added + what_loosens(settings, before) + lifted


def guards_in(settings: Settings) -> list[Command]:
    return [command for command in commands_in(settings) if command.setting in _GUARDS]


def _effects(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yields what is shown of each effect, and what else tells it from another."""
    for command in commands_in(settings):
        yield f"{command.setting}: {without_secrets(command.line)}", command.line
    for name, is_enabled in section(settings, "enabledPlugins").items():
        if is_enabled:
            yield f"plugin {name}", ""
    for name, marketplace in section(settings, "extraKnownMarketplaces").items():
        source = section(marketplace, "source") if isinstance(marketplace, dict) else {}
        where = source.get("repo") or source.get("url") or source.get("path") or source.get("source")
        yield f"plugin marketplace {name}: {where}", digest_of(source)
    # A variable can start a program too, as NODE_OPTIONS does. Its value may be a secret, and is not shown.
    for name, value in section(settings, "env").items():
        yield f"variable {name}", str(value)
    if settings.get("enableAllProjectMcpServers"):
        yield "every MCP server that a project names", ""
    approved = settings.get("enabledMcpjsonServers")
    for name in approved if isinstance(approved, list) else ():
        yield f"the project's MCP server {name}", ""
    if settings.get("disableAllHooks"):
        yield "no hook at all, ccsync's neither: disableAllHooks", ""


def is_own_hook(hook: Any) -> bool:
    """Whether `ccsync hooks install` wrote it."""
    words = words_of_hook(hook)
    return legacy.HOOK_MODULE in words or any(
        PureWindowsPath(program).stem == "ccsync" and command == RUN_HOOK for program, command in pairwise(words)
    )


def words_of_hook(hook: Any) -> list[str]:
    """Returns a hook's program and its arguments. Empty if it has none that can be told."""
    if not isinstance(hook, dict):
        return []
    if isinstance(hook.get("args"), list):
        return [str(word) for word in (hook.get("command"), *hook["args"])]
    try:
        return shlex.split(str(hook.get("command", "")))
    except ValueError:
        return []


def split_own_hooks(settings: Settings) -> tuple[Settings, dict[str, list[Any]]]:
    """Returns the settings without ccsync's hooks, and those hooks by event."""
    others: Settings = {}
    own: dict[str, list[Any]] = {}
    for event, groups in section(settings, "hooks").items():
        if not isinstance(groups, list):
            others[event] = groups
            continue
        kept = []
        for group in groups:
            hooks = group.get("hooks") if isinstance(group, dict) else None
            if not isinstance(hooks, list) or not any(map(is_own_hook, hooks)):
                kept.append(group)
                continue
            own.setdefault(event, []).extend(filter(is_own_hook, hooks))
            if rest := [hook for hook in hooks if not is_own_hook(hook)]:
                kept.append(group | {"hooks": rest})
        if kept or event not in own:
            others[event] = kept
    if not own:
        return settings, {}
    without = settings | {"hooks": others}
    if not others:
        del without["hooks"]
    return without, own


def with_own_hooks(settings: Settings, own: dict[str, list[Any]]) -> Settings:
    """Puts back what `split_own_hooks` took out."""
    if not own:
        return settings
    events = dict(section(settings, "hooks"))
    for event, hooks in own.items():
        groups = events.get(event)
        events[event] = [*(groups if isinstance(groups, list) else ()), {"hooks": hooks}]
    return settings | {"hooks": events}
