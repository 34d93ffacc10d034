"""What a transcript's lines say to a reader: prompts, answers, tool calls and their output, without boilerplate."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Raw, Struct

from ccsync.claude.records import is_command_echo, queued_texts, texts_in
from ccsync.model.prompts import typed_text

Role = Literal["user", "assistant", "tool", "output", "command", "compaction", "notice"]
"""`command` is one that the client carries out itself, such as /model. A `notice` is the client's or a tool's."""

_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_WRAPPING = re.compile(
    r"<system-reminder>.*?</system-reminder>|<usage>.*?</usage>|</?(?:tool_use_error|persisted-output|bash-std\w+)>",
    re.DOTALL,
)
_PREAMBLE = re.compile(
    r"\s*(?:Output too large [^\n]*\s*Preview \([^)]*\):|\[Subagent hand-back\].*?The report follows:)", re.DOTALL
)
_POSTSCRIPT = re.compile(r"\n(?:agentId: \w+ \(|Shell cwd was reset to ).*")
_STOCK_OUTPUT = re.compile(
    r"The file .{1,999} has been updated|File created successfully at|Todos have been modified|File does not exist"
    r"|Task #\d+ created|Updated task #|Async agent launched|Launching skill:|User has approved (your plan|exiting)"
    r"|Entered plan mode|The user doesn't want to|\(\w+ completed with no output\)|Command running in background with"
    r"|\[Tool call interrupted|\[Request interrupted|File has not been read yet|File unchanged since last read"
    r"|The user answered: |User has answered your questions?: "
)
_HAS_QUESTIONS = re.compile(rb'\{\s*"(questions|answers)"\s*:')
_USERS_REASON = re.compile(r"the user said:\n(.+)", re.DOTALL)
_OTHER_RECORD = {"queue-operation": "attachment", "attachment": "queue-operation"}
_MAX_QUEUED = 20
_PATH_KEYS = ("file_path", "notebook_path")
_MAIN_KEYS = ("command", *_PATH_KEYS, "pattern", "url", "query", "description", "subject", "skill")


class Line(Struct, gc=False):
    """The fields of a line, under the client's names. An odd transcript may have any type in any of them."""

    type: Any = ""
    subtype: Any = ""
    uuid: Any = ""
    parentUuid: Any = UNSET
    logicalParentUuid: Any = None
    leafUuid: Any = ""
    explicit: Any = False
    timestamp: Any = ""
    message: Any = None
    content: Any = ""
    attachment: Raw = Raw()
    isMeta: Any = False
    isSidechain: Any = False
    isCompactSummary: Any = False
    operation: Any = ""
    reason: Any = ""
    toolUseResult: Raw = Raw()

    @property
    def is_absorbed_prompt(self) -> bool:
        """Whether it tells that the model was given a queued prompt in mid-turn. Most have an attachment too."""
        return bool(
            self.type == "queue-operation" and self.operation == "remove" and self.reason == "absorbed_mid_turn"
        )

    def of_message(self, key: str) -> Any:
        return self.message.get(key) if isinstance(self.message, dict) else None


class Part(Struct, array_like=True, gc=False):
    """One thing that was said or done."""

    role: Role
    text: str  # of a tool call: its main argument, then each of the others on a line of its own
    time: str = ""
    tool: str = ""
    call_id: str = ""  # pairs a tool call with its output
    path: str = ""  # of the file that a tool call reads or changes
    failed: bool = False


_decode = msgspec.json.Decoder(Line).decode


def parse_line(data: bytes) -> Line | None:
    """Returns None for a line that is no JSON object."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        pass
    try:  # msgspec refuses lone surrogates and broken UTF-8
        value = json.loads(data.strip(b"\0").decode("utf-8-sig", "replace"))
        return _decode(json.dumps(value, ensure_ascii=False).encode("utf-8", "replace"))
    except (ValueError, RecursionError):
        return None


def parts_of(line: Line) -> list[Part]:
    parts = [part for part in _parts_of(line) if part.text or part.role in ("tool", "compaction")]
    for part in parts:
        part.text = without_escapes(part.text)
        part.time = line.timestamp if isinstance(line.timestamp, str) else ""
    return parts


def without_repeats(lines: Iterable[Line]) -> Iterator[Part]:
    """Yields the parts of the lines. A queued prompt comes once, though the client may record it in two ways."""
    queued = QueuedPrompts()
    for line in lines:
        yield from queued.new_parts(line)


class QueuedPrompts:
    """Pairs the queue's record of a prompt with its attachment, whichever comes first."""

    def __init__(self) -> None:
        self._unpaired: list[tuple[str, str]] = []  # the type of the line, and the text

    def new_parts(self, line: Line) -> list[Part]:
        parts = parts_of(line)
        if not parts or parts[0].role != "user" or line.type not in _OTHER_RECORD:
            return parts
        twin = (_OTHER_RECORD[line.type], parts[0].text)
        if twin in self._unpaired:
            self._unpaired.remove(twin)
            return []
        self._unpaired = [*self._unpaired[-_MAX_QUEUED:], (line.type, parts[0].text)]
        return parts


def without_escapes(text: str) -> str:
    """Returns a program's output without its colours and cursor movements."""
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def _parts_of(line: Line) -> Iterator[Part]:
    if line.type == "assistant":
        yield from _of_assistant(line)
    elif line.type == "user" and line.isCompactSummary:
        yield Part("compaction", _WRAPPING.sub("", "\n".join(texts_in(line.of_message("content")))).strip())
    elif line.type == "user" and not line.isMeta:
        yield from _of_user(line.of_message("content"))
        yield from _of_answers(line.toolUseResult)
    elif line.is_absorbed_prompt:
        yield Part("user", typed_text("\n".join(texts_in(line.content))))
    elif line.type == "attachment":
        yield Part("user", typed_text("\n".join(queued_texts(line.attachment))))
        yield from _of_mentioned_file(line.attachment)
    elif line.subtype == "local_command":
        yield Part("command", typed_text(str(line.content)))


def _of_assistant(line: Line) -> Iterator[Part]:
    content = line.of_message("content")
    is_the_clients = line.of_message("model") == "<synthetic>"  # such as an error of the API
    for text in texts_in(content):
        if text != "No response requested.":
            yield Part("notice" if is_the_clients else "assistant", text.strip("\n"))
    for block in _blocks(content, "tool_use"):
        yield _tool_call(block)


def _tool_call(block: dict[str, Any]) -> Part:
    arguments = block["input"] if isinstance(block.get("input"), dict) else {}
    main_first = [arguments[key] for key in dict.fromkeys([*_MAIN_KEYS, *arguments]) if key in arguments]
    path = next((arguments[key] for key in _PATH_KEYS if key in arguments), "")
    text = "\n".join(_strings(main_first))
    return Part("tool", text, tool=str(block.get("name")), call_id=str(block.get("id")), path=str(path))


def _strings(value: object) -> list[str]:
    found, pending = [], [value]
    while pending:
        each = pending.pop()
        if isinstance(each, str):
            found.append(each)
        elif isinstance(each, dict | list):
            pending += reversed(each.values() if isinstance(each, dict) else each)
    return found


def _of_mentioned_file(attachment: Raw) -> Iterator[Part]:
    """A file that a prompt names with @ is read by the client, without a tool call."""
    if bytes(attachment).startswith(b'{"type":"file"'):
        path = str(msgspec.json.decode(attachment).get("filename", ""))
        yield Part("tool", path, tool="Read", path=path)


def _of_user(content: object) -> Iterator[Part]:
    for block in _blocks(content, "tool_result"):
        yield from _of_tool_result(block)
    text = "\n".join(texts_in(content))
    if text.startswith("<bash-std"):
        yield Part("output", _WRAPPING.sub("", text).strip("\n"))
    elif text.startswith("[Request interrupted"):
        yield Part("notice", "Interrupted.")
    elif text:
        yield Part("command" if is_command_echo(text) else "user", typed_text(text))
    for block in (*_blocks(content, "image"), *_blocks(content, "document")):
        yield Part("notice", f"[{block['type']}]")


def _of_answers(result: Raw) -> Iterator[Part]:
    """Yields what the user chose or typed when Claude asked, each answer with its question and any note."""
    if not _HAS_QUESTIONS.match(result):
        return
    fields = json.loads(bytes(result).decode("utf-8", "replace"))
    answers, notes = (each if isinstance(each, dict) else {} for each in map(fields.get, ("answers", "annotations")))
    lines = []
    for question, answer in answers.items():
        note = notes[question].get("notes") if isinstance(notes.get(question), dict) else None
        lines += [f"{question} → {', '.join(_strings(answer))}", *_strings(note)]
    yield Part("user", "\n".join(lines).encode("utf-8", "replace").decode())


def _of_tool_result(block: dict[str, Any]) -> Iterator[Part]:
    text = _WRAPPING.sub("", "\n".join(texts_in(block.get("content"))))
    if preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    text = _POSTSCRIPT.sub("", f"\n{text}").strip("\n")
    is_stock, call_id = _STOCK_OUTPUT.match(text), str(block.get("tool_use_id"))
    yield Part("notice" if is_stock else "output", text, call_id=call_id, failed=block.get("is_error") is True)
    if text.startswith("The user doesn't") and (reason := _USERS_REASON.search(text)):
        yield Part("user", reason[1].partition("\n\nNote: ")[0])


def _blocks(content: object, kind: str) -> list[dict[str, Any]]:
    if not isinstance(content, list):
        return []
    return [block for block in content if isinstance(block, dict) and block.get("type") == kind]
