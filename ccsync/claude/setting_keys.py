"""Settings as single values, each of which can change on another machine than the rest."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ccsync.claude.settings import Settings

# These say where a machine's programs and network are, or what its terminal can do.
MACHINE_SETTINGS = (
    *("env.PATH", "env.SHELL", "env.TMPDIR", "env.DISPLAY", "env.SSH_AUTH_SOCK", "env.*_PROXY"),
    *("env.NODE_EXTRA_CA_CERTS", "env.SSL_CERT_FILE", "env.CLAUDE_CODE_GIT_BASH_PATH", "env.CLAUDE_CODE_SHELL"),
    *("env.CLAUDE_CODE_TMPDIR", "defaultShell", "preferredNotifChannel", "feedbackSurveyState"),
)

_WITH_SETS = (
    *("permissions", "sandbox", "autoMode", "hooks", "claudeMdExcludes"),
    *("enabledMcpjsonServers", "disabledMcpjsonServers", "allowedMcpServers", "deniedMcpServers"),
)
_OF_ONE_VALUE = {"command", "type", "source"}  # the fields of an object with one of these make sense only together


class Key(NamedTuple):
    """Where one value stands."""

    path: tuple[str, ...]
    element: str = ""  # in a list that counts as a set: the value itself, as JSON

    @property
    def name(self) -> str:
        return ".".join(self.path)


def key_for(path: tuple[str, ...], element: Any) -> Key:
    return Key(path, json.dumps(element, sort_keys=True))


def values_in(settings: Settings) -> dict[Key, Any]:
    return dict(_values(settings, ()))


def _values(section: Settings, above: tuple[str, ...]) -> Iterator[tuple[Key, Any]]:
    for name, value in section.items():
        path = (*above, name)
        if isinstance(value, dict) and (path == ("env",) or _OF_ONE_VALUE.isdisjoint(value)):
            yield from _values(value, path)
        elif isinstance(value, list) and path[0] in _WITH_SETS:
            yield from ((key_for(path, element), element) for element in value)
        else:
            yield Key(path), value


def is_machine_setting(key: Key, configured: Sequence[str]) -> bool:
    """Whether a key stays on its machine. The last pattern that covers it decides; one with a `!` frees it."""
    name = key.name.lower()
    for pattern in reversed([*MACHINE_SETTINGS, *configured]):
        glob = pattern.lower().removeprefix("!")
        if fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}.*"):
            return not pattern.startswith("!")
    return False


def are_in_each_others_way(one: Key, other: Key) -> bool:
    """Whether no settings can have both, as where one has a text and the other an object."""
    shorter, longer = sorted([one.path, other.path], key=len)
    if shorter == longer:
        return bool(one.element) != bool(other.element)
    return longer[: len(shorter)] == shorter


def with_values(settings: Settings, changed: Mapping[Key, Any], removed: Sequence[Key] = ()) -> Settings:
    """Returns the settings with these changes. What stays keeps its order."""
    result = copy.deepcopy(settings)
    for key in removed:
        _remove(result, key.path, key)
    for key, value in changed.items():
        section = result
        for name in key.path[:-1]:
            if not isinstance(section.get(name), dict):
                section[name] = {}
            section = section[name]
        name = key.path[-1]
        if not key.element:
            section[name] = value
        elif not isinstance(section.get(name), list):
            section[name] = [value]
        elif value not in section[name]:
            section[name].append(value)
    return result


def _remove(section: Settings, path: tuple[str, ...], key: Key) -> None:
    """Removes a value, and each list or object that this leaves empty."""
    name, value = path[0], section.get(path[0])
    if len(path) > 1 and isinstance(value, dict):
        _remove(value, path[1:], key)
    elif key.element and isinstance(value, list):
        value[:] = [element for element in value if key_for(key.path, element) != key]
    elif len(path) == 1:
        value = None
    if not value:
        section.pop(name, None)
