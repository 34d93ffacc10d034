"""`history.jsonl`: the typed prompts behind the up-arrow, of all sessions in one file."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Collection

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.lines import is_object, members, quoted, spliced, string_at
from ccsync.claude.relocation import Relocation


class _Prompt(Struct, gc=False):
    sessionId: str = ""
    timestamp: Raw = Raw()
    display: Raw = Raw()


class _InProject(Struct, gc=False):
    project: str = ""


_decode = msgspec.json.Decoder(_Prompt).decode
_decode_project = msgspec.json.Decoder(_InProject).decode


def _identify(line: bytes) -> tuple[str, bytes]:
    """Returns the line's session id, and a key that tells it from that session's other lines."""
    try:
        prompt = _decode(line)
    except (ValueError, RecursionError):
        return _identify_slowly(line)
    return prompt.sessionId, bytes(prompt.timestamp) + bytes(prompt.display)


def _identify_slowly(line: bytes) -> tuple[str, bytes]:
    """Does the same for a line that msgspec refuses, such as one with a lone surrogate."""
    found = members(line) if is_object(line) else {}
    key = b""
    for name in ("timestamp", "display"):
        if name in found:
            start, end = found[name].value
            key += line[start:end]
    session_id = string_at(line, found["sessionId"].value) if "sessionId" in found else ""
    return session_id or "", key


def by_session(history: bytes) -> dict[str, bytes]:
    """Returns the lines of each session, by its id. Lines that name no session are left out."""
    lines = defaultdict(list)
    for line in history.split(b"\n"):
        session_id, _ = _identify(line)
        lines[session_id].append(line + b"\n")
    return {session_id: b"".join(found) for session_id, found in lines.items() if session_id}


def without_session(history: bytes, session_ids: Collection[str]) -> dict[str, bytes]:
    """Returns the prompts that belong to none of these sessions, by their project."""
    lines = defaultdict(list)
    for line in history.removeprefix(BOM_UTF8).split(b"\n"):
        session_id, key = _identify(line)
        if key and session_id not in session_ids:
            lines[_project_of(line)].append(line + b"\n")
    return {project: b"".join(found) for project, found in lines.items()}


def _project_of(line: bytes) -> str:
    try:
        return _decode_project(line).project
    except (ValueError, RecursionError):
        project = members(line).get("project")
        return (project and string_at(line, project.value)) or ""


def keys_of(history: bytes) -> set[bytes]:
    """Returns what tells each prompt from the others, on any machine."""
    return {_identify(line)[1] for line in history.split(b"\n")}


def unknown_lines(incoming: bytes, known: set[bytes], project: str) -> bytes:
    """Returns the prompts whose keys are not known, as those of `project`. From then on they are known."""
    added = []
    for line in incoming.split(b"\n"):
        _, key = _identify(line)
        if key and key not in known:
            known.add(key)
            added.append(_with_strings(line, {"project": lambda old: project or old}) + b"\n")
    return b"".join(added)


def pastes_in(lines: bytes) -> list[str]:
    """Returns the names of the files in `paste-cache` that these prompts stand for."""
    return [f"{digest.decode()}.txt" for digest in re.findall(rb'"contentHash":\s*"([0-9a-f]{1,64})"', lines)]


def missing_lines(incoming: bytes, present: bytes, session_id: str, relocation: Relocation) -> bytes:
    """Returns the lines of `incoming` that `present` lacks, rewritten for this session in its new place."""
    known = keys_of(present)
    added = []
    for line in incoming.split(b"\n"):
        owner, key = _identify(line)
        if owner and key not in known:
            known.add(key)
            added.append(_with_strings(line, {"sessionId": lambda _: session_id, "project": relocation.path}) + b"\n")
    return b"".join(added)


def _with_strings(line: bytes, rewrites: dict[str, Callable[[str], str]]) -> bytes:
    """Returns the line with the string under each key of `rewrites` passed through that key's function."""
    edits = []
    for key, member in members(line).items():
        if key not in rewrites:
            continue
        old = string_at(line, member.value)
        if old is None:
            continue
        new = rewrites[key](old)
        if new != old:
            edits.append((member.value, quoted(new)))
    return spliced(line, edits)


def with_projects_moved(history: bytes, new_path: Callable[[str], str]) -> bytes:
    """Returns the history with each prompt's project passed through `new_path`."""
    lines = []
    for line in history.split(b"\n"):
        if is_object(line):
            line = _with_strings(line, {"project": new_path})
        lines.append(line)
    return b"\n".join(lines)
