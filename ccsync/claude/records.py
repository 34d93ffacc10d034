"""Reads the fields that ccsync needs from one line of a transcript."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.lines import blocks_of_lines, is_object, lines_in, members, quoted, string_at

_ABSENT = Raw()
_COMMAND_ECHOES = ("<command-name>", "<local-command-")
_SCHEDULING_TOOL = "CronCreate"
_NO_RESULT = b'"[Tool call interrupted: the session ended before'
_EMPTY_VALUE = re.compile(rb'"(?:content|text|thinking)":\s*(?:""|\[\]|null)')
_LONGEST_EMPTY_VALUE = len("false")
_MAX_EMPTY_MESSAGE_SIZE = 1500  # an answer also holds its model, id and usage


class Record(Struct, gc=False):
    """The fields of a line, under the client's names. The large ones stay undecoded."""

    type: str = ""
    uuid: str = ""
    timestamp: str = ""
    message: Raw = _ABSENT
    toolUseResult: Raw = _ABSENT
    isMeta: bool = False
    attachment: Raw = _ABSENT
    isCompactSummary: bool = False
    isSidechain: bool = False
    cwd: str = ""
    relocatedCwd: str = ""
    sessionId: str = ""
    entrypoint: str = ""
    gitBranch: str = ""
    slug: str = ""
    permissionMode: str = ""
    customTitle: str = ""
    aiTitle: str = ""
    summary: str = ""
    leafUuid: str = ""


class _Block(Struct, gc=False):
    name: str = ""
    text: Raw = _ABSENT
    content: Raw = _ABSENT
    signature: Raw = _ABSENT


class _Message(Struct, gc=False):
    content: list[_Block]


_decode = msgspec.json.Decoder(Record).decode
_decode_message = msgspec.json.Decoder(_Message).decode


def parse(line: bytes) -> Record | None:
    """Returns the line's record, or None if it is not a JSON object."""
    try:
        return _decode(line)
    except (ValueError, RecursionError):
        return _parse_slowly(line) if is_object(line) else None


def parse_all(lines: list[bytes]) -> Sequence[Record | None]:
    try:
        return list(map(_decode, lines))
    except (ValueError, RecursionError):
        return list(map(parse, lines))


def _parse_slowly(line: bytes) -> Record:
    """Parses what msgspec refuses: lone surrogates, broken UTF-8, and fields of a type that no known client writes."""
    found = members(line)
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(Record):
        if field.name not in found:
            continue
        start, end = found[field.name].value
        if field.type is str:
            values[field.name] = _encodable(string_at(line, (start, end)) or "")
        elif field.type is bool:
            values[field.name] = line[start:end] == b"true"
        else:
            values[field.name] = Raw(line[start:end])
    return Record(**values)


def message_text(record: Record) -> str:
    """Returns the start of the first text in the record's message, or "" if it has none."""
    return next(iter(message_texts(record)), "")[:2000]


def message_texts(record: Record) -> list[str]:
    return texts_in(_object(record.message).get("content"))


def queued_texts(attachment: Raw) -> list[str]:
    """Returns the prompt in an attachment. The client records one in that way if it is typed while a turn runs."""
    if b'"queued_command"' not in bytes(attachment):
        return []
    fields = _object(attachment)
    is_typed = fields.get("commandMode", "prompt") == "prompt" and not fields.get("isMeta")
    return texts_in(fields.get("prompt")) if fields.get("type") == "queued_command" and is_typed else []


def texts_in(content: object) -> list[str]:
    """Returns the texts of a message's content, which is one text or a list of blocks."""
    if isinstance(content, list):
        texts = [block.get("text") for block in content if isinstance(block, dict) and block.get("type") == "text"]
        return [_encodable(text) for text in texts if isinstance(text, str)]
    return [_encodable(content)] if isinstance(content, str) else []


def _object(raw: Raw) -> dict[str, Any]:
    try:
        value = json.loads(bytes(raw).decode("utf-8", "replace"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def is_empty(record: Record) -> bool:
    """Returns whether the record's message says nothing, as after a tool or a bug has emptied it."""
    if len(record.message) > _MAX_EMPTY_MESSAGE_SIZE:
        return False
    try:  # this is enough for nearly every turn
        first = _decode_message(record.message).content[0]
        if first.name or len(first.text or first.signature or first.content) > _LONGEST_EMPTY_VALUE:
            return False
    except (ValueError, IndexError, RecursionError):
        pass
    raw = bytes(record.message)
    if b'"content"' not in raw:
        return True
    if not _EMPTY_VALUE.search(raw):
        return False
    try:
        blocks = json.loads(raw)["content"] or []
        return not any(_says_something(block) for block in blocks)
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _says_something(block: dict[str, Any]) -> bool:
    return any(block.get(key) for key in ("text", "content", "signature", "name"))


def is_filler(record: Record) -> bool:
    """Returns whether the client made this turn up when it loaded a session that had stopped in mid-turn."""
    if record.type == "user":
        return len(record.toolUseResult) < _MAX_EMPTY_MESSAGE_SIZE and bytes(record.toolUseResult).startswith(
            _NO_RESULT
        )
    if len(record.message) > _MAX_EMPTY_MESSAGE_SIZE or b'"model":"<synthetic>"' not in bytes(record.message):
        return False
    return message_text(record) == "No response requested."


def is_command_echo(text: str) -> bool:
    """Returns whether a user message is only the client's note of a local command, such as /model."""
    return text.startswith(_COMMAND_ECHOES)


def naming_line(name: str, session_id: str) -> bytes:
    """Returns the line that gives a session a name."""
    return b'{"type":"custom-title","customTitle":%b,"sessionId":%b}\n' % (quoted(name), quoted(session_id))


def default_mode_line(session_id: str) -> bytes:
    """Returns the line that has a session resume in the default permission mode. ccsync writes only these two."""
    return b'{"type":"permission-mode","permissionMode":"default","sessionId":%b}\n' % quoted(session_id)


def scheduled_tasks(transcript: Iterable[bytes]) -> list[str]:
    """Returns the tasks that a transcript schedules. Resuming the session starts them again."""
    tool = _SCHEDULING_TOOL.encode()
    blocks = (block for block in blocks_of_lines(transcript) if tool in block)
    lines = (line for block in blocks for line in lines_in(block) if tool in line)
    return [_encodable(task_text(task))[:400] for line in lines for task in _inputs_to(_SCHEDULING_TOOL, line)]


def task_text(task: dict[str, Any]) -> str:
    """Returns what the user is shown of a scheduled task."""
    return f"{task.get('prompt')} ({task.get('cron')})"


def _inputs_to(tool: str, line: bytes) -> list[dict[str, Any]]:
    record = parse(line)
    blocks = _object(record.message).get("content") if record and record.type == "assistant" else None
    calls = [each for each in blocks if isinstance(each, dict)] if isinstance(blocks, list) else []
    return [call["input"] for call in calls if call.get("name") == tool and isinstance(call.get("input"), dict)]


def _encodable(text: str) -> str:
    """Returns `text` with a question mark for each lone surrogate."""
    return text.encode("utf-8", "replace").decode()
