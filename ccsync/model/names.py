"""The names of an item's files. They are the same on every machine and under every session id."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

NEVER_CHANGING = ("session/tool-results/", "file-history/")  # the client writes each file in these once
TRANSCRIPT = "transcript.jsonl"
HISTORY = "history.jsonl"
TITLE_FILE = "session/custom-title.json"
WORK_BUNDLE = "work.bundle"
PASTES = "paste-cache/"
PARENT = "parent/"  # saved output of the session that this one was branched from
# The folders in the config directory that have a folder for each session, named by its id. All that is in it travels.
SESSION_FOLDERS = ("file-history", "tasks", "image-cache", "uploads")
UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_UUID = re.compile(UUID)

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
# The names that a session's files can have below each of its areas. `claude/layout.py` says where each area lies.
_AREAS = {
    "session": ".+",
    "todos": "[^/]+",
    "plans": r"[^/]+\.md",
    "agents": r"agent-[^/]+\.jsonl",
    "paste-cache": r"[0-9a-f]+\.txt",
    "parent": f"{UUID}/tool-results/[^/]+",
    **dict.fromkeys(SESSION_FOLDERS, ".+"),
}
_SESSION_FILE = re.compile("|".join(f"{re.escape(area)}/{names}" for area, names in _AREAS.items()), re.DOTALL)
_TRANSCRIPT = re.compile(r"transcript\.jsonl|(agents|session/subagents(/.+)?)/agent-[^/]+\.jsonl")
_ESCAPING_PART = re.compile(r"/(\.{0,2}/|[A-Za-z]:)")
_UNSAFE_CHARACTER = re.compile(r"[\\\0\ud800-\udfff]")


def is_id(text: str) -> bool:
    """Returns whether `text` can be a session's id, and so name its transcript and its folder."""
    if not _ID.fullmatch(text):
        return False
    # These would name another thing's folder or file beside the transcripts.
    return text.lower() != "memory" and not text.lower().startswith("agent-")


def is_uuid(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def is_relative_name(name: str) -> bool:
    """Returns whether joining `name` to a folder stays inside it on every system."""
    return len(name) <= 1024 and not _ESCAPING_PART.search(f"/{name}/") and not _UNSAFE_CHARACTER.search(name)


def is_session_file(name: str) -> bool:
    """Returns whether a session can have a file of this name."""
    return name in (TRANSCRIPT, HISTORY) or (is_relative_name(name) and bool(_SESSION_FILE.fullmatch(name)))


def is_in_unknown_area(name: str) -> bool:
    """Returns whether the file lies in a folder that a later release has added to sessions."""
    area, is_in_folder, _ = name.partition("/")
    return bool(is_in_folder) and area not in _AREAS and is_relative_name(name)


def is_transcript(name: str) -> bool:
    """Returns whether the file is a transcript: the session's own, or a subagent's."""
    return bool(_TRANSCRIPT.fullmatch(name))


def is_shared(name: str) -> bool:
    """Returns whether the file's path has no session id in it, so that another session may own it."""
    return name.startswith(("plans/", "agents/", PARENT))


def is_of_prompts(name: str) -> bool:
    """Returns whether the file holds a session's typed prompts, or a text that was pasted into one."""
    return name == HISTORY or name.startswith(PASTES)


def names_in_fork(name: str) -> list[str]:
    """Returns the names that a file gets in a fork.

    A fork keeps in its own folder what it would share: a flat subagent file, and a copy of the plan as it was.
    """
    if name.startswith("agents/"):
        return ["session/subagents/" + name.removeprefix("agents/")]
    if name.startswith("plans/"):
        return [name, f"session/{name}"]
    return [name]


def is_carried(name: str, patterns: Iterable[str]) -> bool:
    """Returns whether a `carry` pattern names the file, its folder, or the file that it is a copy of."""
    parts = name.split("/")
    original = [*parts[:-1], parts[-1].rpartition(".from-")[0] or parts[-1]]
    return any(_begins_with(each, pattern.split("/")) for pattern in patterns for each in (parts, original))


def _begins_with(parts: Sequence[str], globs: Sequence[str]) -> bool:
    """Matches as git does: only `**` stands for more than one name."""
    if not globs:
        return True
    if globs[0] == "**":
        return any(_begins_with(parts[skipped:], globs[1:]) for skipped in range(len(parts)))
    return bool(parts) and fnmatchcase(parts[0], globs[0]) and _begins_with(parts[1:], globs[1:])
