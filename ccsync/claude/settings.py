"""The parts of `settings.json` that matter to a move."""

import json
from collections.abc import Iterator
from typing import Any

DEFAULT_CLEANUP_DAYS = 30.0
_COMMAND_KEYS = ("command", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper")
_OTHER_HOOK_KEYS = ("url", "prompt", "tool")


def parse_settings(data: bytes) -> dict[str, Any]:
    """Returns the settings. Raises ValueError for anything but a JSON object or a blank file."""
    settings = json.loads(data) if data.strip() else {}
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    return settings


def cleanup_days(data: bytes | None) -> float:
    """Returns after how many days the client deletes a session, given its settings file if it has one."""
    try:
        days = parse_settings(data or b"").get("cleanupPeriodDays")
    except ValueError:
        return DEFAULT_CLEANUP_DAYS
    if isinstance(days, int | float) and days > 0:
        return float(days)
    return DEFAULT_CLEANUP_DAYS


def commands_in(value: Any, where: str = "") -> Iterator[str]:
    """Yields every command that these settings would run, each after the name of the setting that holds it."""
    if isinstance(value, list):
        for element in value:
            yield from commands_in(element, where)
    elif isinstance(value, dict):
        for key, element in value.items():
            is_hook = where.startswith("hooks") and key in _OTHER_HOOK_KEYS
            if (key in _COMMAND_KEYS or is_hook) and isinstance(element, str):
                words = [f"{where or key}:", element]
                if isinstance(value.get("args"), list):
                    words += map(str, value["args"])
                yield " ".join(words)
            elif key == "hooks" and where:  # an event's own list of hooks adds nothing to the name
                yield from commands_in(element, where)
            else:
                yield from commands_in(element, f"{where}.{key}".lstrip("."))
