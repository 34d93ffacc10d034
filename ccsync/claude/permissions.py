"""Which changes to settings let Claude Code do more without asking."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_SECTIONS = (
    "permissions",
    "sandbox",
    "autoMode",
    "skipDangerousModePermissionPrompt",
    "skipAutoPermissionPrompt",
    "deniedMcpServers",
    "disableAutoMode",
    "disableSkillShellExecution",
    "disabledMcpjsonServers",
)
_STRICTER_MODES = ("plan", "dontAsk")
_STRICT_MODES = ("", "default", "manual", *_STRICTER_MODES)
# A key that is not known counts as one that allows something.
_RESTRICTS = re.compile(r"(?i)deny|denied|^ask$|^disable|^enabled$|^failIf|^block|^strict|Only$")
_MODE = "permissions.defaultMode"


def is_loose_mode(mode: str) -> bool:
    """Whether a permission mode lets something through that the default one asks about."""
    return mode not in _STRICT_MODES


def what_loosens(settings: Mapping[str, Any], before: Mapping[str, Any]) -> list[str]:
    """Returns a line for each thing that these settings allow and `before` did not, and for each ban that they lift."""
    new, old = (dict(_leaves({key: each.get(key) for key in _SECTIONS}, "")) for each in (settings, before))
    allowed = [text for text, is_ban in new.items() if not is_ban and text not in old]
    return allowed + [f"no longer {text}" for text, is_ban in old.items() if is_ban and text not in new]


def _leaves(value: Any, where: str, *, restricts: bool = False) -> Iterator[tuple[str, bool]]:
    """Yields each single value as text, and whether it forbids rather than allows."""
    if isinstance(value, dict):
        for key, element in value.items():
            yield from _leaves(
                element, f"{where}.{key}".lstrip("."), restricts=restricts or bool(_RESTRICTS.search(key))
            )
    elif isinstance(value, list):
        for element in value:
            yield from _leaves(element, where, restricts=restricts)
    elif where == _MODE:
        if is_loose_mode(str(value)) or value in _STRICTER_MODES:
            yield f"{where}: {value}", value in _STRICTER_MODES
    elif value is not None:
        yield f"{where}: {value if isinstance(value, str) else json.dumps(value)}", restricts != (value is False)
