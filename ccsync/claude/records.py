"""Reads the fields that ccsync needs from one line of a transcript."""

import json
import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.lines import is_object, members, quoted, string_at

_ABSENT = Raw()
_COMMAND_ECHOES = ("<command-name>", "<local-command-")
_EMPTY_VALUE = re.compile(rb'"(?:content|text|thinking)":\s*(?:""|\[\]|null)')
_LONGEST_EMPTY_MESSAGE = 1500  # an answer also holds its model, id and usage


class Record(Struct, gc=False):
    type: str = ""
    uuid: str = ""
    timestamp: str = ""
    message: Raw = _ABSENT
    toolUseResult: Raw = _ABSENT
    isMeta: bool = False
    isCompactSummary: bool = False
    cwd: str = ""
    relocatedCwd: str = ""
    sessionId: str = ""
    gitBranch: str = ""
    slug: str = ""
    permissionMode: str = ""
    customTitle: str = ""
    aiTitle: str = ""
    summary: str = ""


_decode = msgspec.json.Decoder(Record).decode


def parse(line: bytes) -> Record | None:
    """None if the line is not a JSON object."""
    try:
        return _decode(line)
    except (ValueError, RecursionError):
        return _parse_slowly(line) if is_object(line) else None


def _parse_slowly(line: bytes) -> Record:
    """For lone surrogates, broken UTF-8, and fields of a type that no known client writes."""
    found = members(line)
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(Record):
        if field.name in found:
            span = found[field.name].value
            if field.type is str:
                values[field.name] = _encodable(string_at(line, span) or "")
            else:
                raw = line[slice(*span)]
                values[field.name] = raw == b"true" if field.type is bool else Raw(raw)
    return Record(**values)


def message_text(record: Record) -> str:
    """The first text in the record's message."""
    try:
        content = json.loads(bytes(record.message).decode("utf-8", "replace"))["content"]
        if not isinstance(content, str):
            content = next(block["text"] for block in content if block["type"] == "text")
    except (ValueError, RecursionError, LookupError, TypeError, StopIteration):
        return ""
    return _encodable(content[:2000]) if isinstance(content, str) else ""


def is_empty(record: Record) -> bool:
    """Whether the record's message says nothing, as after a tool or a bug has emptied it."""
    if len(record.message) > _LONGEST_EMPTY_MESSAGE:
        return False
    raw = bytes(record.message)
    if b'"content"' not in raw:
        return True
    if not _EMPTY_VALUE.search(raw):
        return False
    try:
        content = json.loads(raw)["content"]
        return not any(block.get(key) for block in content or () for key in ("text", "content", "signature", "name"))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def is_command_echo(text: str) -> bool:
    return text.startswith(_COMMAND_ECHOES)


def naming_line(name: str, session_id: str) -> bytes:
    """The only record that ccsync ever writes."""
    return b'{"type":"custom-title","customTitle":%b,"sessionId":%b}\n' % (quoted(name), quoted(session_id))


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()
