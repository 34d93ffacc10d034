"""The names of an item's files. They are the same on every machine and under every session id."""

import re

from ccsync.errors import ItemError
from ccsync.model.place import Style

TRANSCRIPT = "transcript.jsonl"
HISTORY = "history.jsonl"
TITLE_FILE = "session/custom-title.json"
WORK_BUNDLE = "work.bundle"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_SESSION_FILE = re.compile(
    r"transcript\.jsonl|history\.jsonl|(session|file-history|tasks)/.+|todos/[^/]+|plans/[^/]+\.md"
    r"|agents/agent-[^/]+\.jsonl",
    re.DOTALL,
)
_TRANSCRIPT = re.compile(r"transcript\.jsonl|(agents|session/subagents(/.+)?)/agent-[^/]+\.jsonl")
_ESCAPES = re.compile(r"(^|/)(\.{0,2}(/|\Z)|[A-Za-z]:)|[\\\0\ud800-\udfff]")
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\x00-\x1f]|[. ](/|\Z)|(^|/)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|/|\Z)', re.IGNORECASE
)


def is_id(text: str) -> bool:
    # These would name another thing's folder or file beside the transcripts.
    return bool(_ID.fullmatch(text)) and text.lower() != "memory" and not text.lower().startswith("agent-")


def is_relative_name(name: str) -> bool:
    """Whether joining `name` to a folder stays inside it on every system."""
    return len(name) <= 1024 and not _ESCAPES.search(name)


def is_session_file(name: str) -> bool:
    return is_relative_name(name) and bool(_SESSION_FILE.fullmatch(name))


def is_transcript(name: str) -> bool:
    return bool(_TRANSCRIPT.fullmatch(name))


def is_shared(name: str) -> bool:
    """Whether the file's path has no session id in it, so that another session may own it."""
    return name.startswith(("plans/", "agents/"))


def names_in_fork(name: str) -> list[str]:
    """A fork keeps in its own folder what it would share: a flat subagent file, and a copy of the plan as it was."""
    if name.startswith("agents/"):
        return ["session/subagents/" + name.removeprefix("agents/")]
    return [name, f"session/{name}"] if name.startswith("plans/") else [name]


def check_storable(style: Style, names: list[str]) -> None:
    if style != "windows":
        return
    seen: dict[str, str] = {}
    for name in names:
        if _NOT_ON_WINDOWS.search(name):
            raise ItemError(f"Windows does not allow the file name {name}", "Rename that file at the source.")
        if seen.setdefault(name.lower(), name) != name:
            raise ItemError(f"{name} and {seen[name.lower()]} are one file on Windows", "Rename one at the source.")
