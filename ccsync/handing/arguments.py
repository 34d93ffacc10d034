"""What the user passes to the other machine's `claude`."""

import json
import re
from collections.abc import Sequence

import msgspec

from ccsync.errors import UsageError

_OWN_OPTIONS = {
    "-r", "--resume", "-c", "--continue", "--fork-session", "--session-id", "-p", "--print", "-w", "--worktree", "--bg",
    "--background", "--",
}  # fmt: skip


def start_options(arguments: Sequence[str]) -> list[str]:
    """Returns the user's arguments, with the setting that keeps a background session in the checkout."""
    options, settings, words = [], {}, iter(arguments)
    for word in words:
        name, has_value, value = word.partition("=")
        if name in _OWN_OPTIONS:
            raise UsageError(f"{name} cannot be passed to a session that is handed off", "Leave it out.")
        if name != "--settings":
            options.append(word)
            continue
        try:
            settings = msgspec.json.decode(value if has_value else next(words, ""), type=dict)
        except ValueError:
            raise UsageError("--settings must be a JSON object here", "Give the file's text, not its name.") from None
    worktree = settings.get("worktree")
    settings["worktree"] = (worktree if isinstance(worktree, dict) else {}) | {"bgIsolation": "none"}
    return ["--settings", json.dumps(settings), *options]


def values_by_option(arguments: Sequence[str], help_text: str) -> dict[str, list[str]]:
    """Pairs them up as the client's `--help` says. Raises for a word that it would take for the prompt."""
    takes = {}
    for names, value in re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*) ?([<[]\S*)?", help_text):
        takes.update(dict.fromkeys(names.split(", "), value))
    found: dict[str, list[str]] = {}
    name, wanted = "", ""
    for word in arguments:
        if word.startswith("-") and not wanted.startswith("<"):
            name, has_value, value = word.partition("=")
            found.setdefault(name, []).extend([value] if has_value else [])
            wanted = "" if has_value else takes.get(name, "[one]")
        elif wanted:
            found[name].append(word)
            wanted = "[more...]" if "..." in wanted else ""
        else:
            raise UsageError(f"{word} belongs to no option of Claude Code", "A prompt is given with --prompt.")
    if wanted.startswith("<"):
        raise UsageError(f"{name} lacks its value", "Correct what follows --.")
    return found
