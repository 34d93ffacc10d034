"""`history.jsonl`: the typed prompts behind the up-arrow, of all sessions in one file."""

from collections import defaultdict
from collections.abc import Callable

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.lines import is_object, members, quoted, spliced, string_at
from ccsync.claude.relocation import Relocation


class _Prompt(Struct, gc=False):
    sessionId: str = ""
    timestamp: Raw = Raw()
    display: Raw = Raw()


_decode = msgspec.json.Decoder(_Prompt).decode


def _identify(line: bytes) -> tuple[str, bytes]:
    """The line's session, and what tells it from that session's other lines."""
    try:
        prompt = _decode(line)
    except (ValueError, RecursionError):
        found = members(line) if is_object(line) else {}
        if "sessionId" not in found:
            return "", b""
        key = b"".join(line[slice(*found[name].value)] for name in ("timestamp", "display") if name in found)
        return string_at(line, found["sessionId"].value) or "", key
    return prompt.sessionId, bytes(prompt.timestamp) + bytes(prompt.display)


def by_session(history: bytes) -> dict[str, bytes]:
    lines = defaultdict(list)
    for line in history.split(b"\n"):
        lines[_identify(line)[0]].append(line + b"\n")
    return {session_id: b"".join(found) for session_id, found in lines.items() if session_id}


def missing_lines(incoming: bytes, present: bytes, session_id: str, relocation: Relocation) -> bytes:
    """The lines of `incoming` that `present` lacks, as they must read for this session in its new place."""
    known = {_identify(line)[1] for line in present.split(b"\n")}
    added = []
    for line in incoming.split(b"\n"):
        owner, key = _identify(line)
        if owner and key not in known:
            known.add(key)
            added.append(_with_strings(line, {"sessionId": lambda _: session_id, "project": relocation.path}) + b"\n")
    return b"".join(added)


def _with_strings(line: bytes, change: dict[str, Callable[[str], str]]) -> bytes:
    edits = []
    for key, member in members(line).items():
        old = string_at(line, member.value) if key in change else None
        if old is not None and change[key](old) != old:
            edits.append((member.value, quoted(change[key](old))))
    return spliced(line, edits)


def with_projects_moved(history: bytes, new_path: Callable[[str], str]) -> bytes:
    lines = history.split(b"\n")
    return b"\n".join(_with_strings(line, {"project": new_path}) if is_object(line) else line for line in lines)
