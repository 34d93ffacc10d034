"""Tells what the user typed from what the client or an editor has put around it."""

import re

_ADDED_TAGS = (
    r"ide_\w+|system-reminder|task-notification|local-command-\w+|bash-std\w+|bash-exit-code|user-prompt-submit-hook"
    r"|teammate-message|cross-session-message|channel(?= source)|fork-boilerplate|tick"
)
_ADDED = re.compile(rf"<({_ADDED_TAGS})(?: [^>]*)?>.*?</\1>", re.DOTALL)
_CUT_SHORT = re.compile(rf"<(?:{_ADDED_TAGS})[ >]|\[Request interrupted by user[^\]]*\]\Z")
_REFUSAL = re.compile(r"Unknown (skill|command|slash command): \S+")  # the client records it as the user's
_PASTE = re.compile(r"<pasted_content[^>]*>\n?(.*?)(?:\n?</pasted_content[^>]*>|\Z)", re.DOTALL)
_PREFIXES = {"bash-input": "!", "user-memory-input": "# "}


def typed_text(text: str) -> str:
    """Returns a user's message as it was typed or pasted. Empty if all of it is the client's."""
    return _PASTE.sub(r"\1", _without_additions(text)).strip()


def typed_words(text: str) -> str:
    """Returns what was typed, on one line. What was pasted counts only if that is all."""
    return " ".join((_PASTE.sub(" ", _without_additions(text)).strip() or typed_text(text)).split())


def inside(tag: str, text: str) -> str:
    """Returns what stands in the first such tag."""
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _without_additions(text: str) -> str:
    text = _ADDED.sub("", text).strip()
    if text.startswith(("<command-name>", "<command-message>")):
        name = inside("command-name", text) or inside("command-message", text)
        return f"/{name.removeprefix('/')} {inside('command-args', text)}"
    for tag, prefix in _PREFIXES.items():
        if text.startswith(f"<{tag}>"):
            return prefix + inside(tag, text)
    return "" if _CUT_SHORT.match(text) or _REFUSAL.fullmatch(text) else text
