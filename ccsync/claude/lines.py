"""Splits JSON lines, and finds and replaces parts of one by offset, so that nothing is ever re-serialised.

Lines are bytes, split at \\n alone.
"""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ccsync.errors import ItemError
from ccsync.model import limits

# The quantifiers are possessive (`*+`), so that a line of many megabytes costs no backtracking.
STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# A key, and then its value, or only the opening bracket if that is an array or object.
_MEMBER = re.compile(rb"[\s,]*+(" + STRING + rb")\s*+:\s*+(" + STRING + rb"|[\[{]|[^\s,\]}]++)")
# Everything up to the next bracket that is not in a string.
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + STRING + rb")*+([\[\]{}])")
_LINE_OR_BLANKS = re.compile(rb"\s*\n|[^\n]+\n?")
_MANY = 1000


def blocks_of_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the same bytes in blocks that end with a line. Only the very last may lack its newline, and is alone."""
    pending: list[bytes] = []  # the pieces of a line that has not ended yet
    pending_size = 0
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if pending_size + (chunk.find(b"\n") + 1 if end else len(chunk)) > limits.LINE:
            raise ItemError(f"it has a line of more than {limits.LINE // limits.MIB} MiB")
        if end:
            yield b"".join([*pending, memoryview(chunk)[:end]]) if pending else chunk[:end]
            pending, pending_size = [], 0
        if end < len(chunk):
            pending.append(chunk[end:])
            pending_size += len(chunk) - end
    if pending:
        yield b"".join(pending)


def lines_in(block: bytes) -> list[bytes]:
    """Returns the lines with their newlines. Where blank ones abound, each run of them is one.

    `splitlines` would also split at a carriage return.
    """
    lines = io.BytesIO(block).readlines()
    return _LINE_OR_BLANKS.findall(block) if len(lines) > _MANY + len(block) // 8 else lines


def batches_of_lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yields the lines of each of `blocks_of_lines`, as a list: a yield for each line would be slower."""
    return map(lines_in, blocks_of_lines(chunks))


Span = tuple[int, int]  # start and end


class Member(NamedTuple):
    """Where a key of a JSON object and its value are in a line, quotes included."""

    key: Span
    value: Span


def is_object(line: bytes) -> bool:
    """Returns whether the line is a JSON object.

    This is the slow, tolerant check: it takes lone surrogates and broken UTF-8, as the client does.
    """
    try:
        return b"{" in line and isinstance(json.loads(line.decode("latin-1")), dict)
    except (ValueError, RecursionError):
        return False


def members(line: bytes, start: int | None = None) -> dict[str, Member]:
    """Returns the members of the object at `start` by key, or nothing if something else is there.

    The line must be valid JSON. Without `start`, the object is the line itself.
    """
    position = len(line) - len(line.lstrip()) if start is None else start
    found: dict[str, Member] = {}
    if line[position : position + 1] != b"{":
        return found
    position += 1
    while member := _MEMBER.match(line, position):
        position = member.end()
        if member[2] in (b"{", b"["):
            position = _after_bracket(line, position)
        found[unquoted(member[1])] = Member(member.span(1), (member.start(2), position))
    return found


def string_at(line: bytes, span: Span) -> str | None:
    """Returns the JSON string at `span`, decoded, or None if the value there is not a string."""
    return unquoted(line[span[0] : span[1]]) if line.startswith(b'"', span[0]) else None


def unquoted(string: bytes) -> str:
    """Decodes a JSON string. Most have no escapes, and need no parser."""
    text = string.decode("utf-8", "surrogateescape")
    return str(json.loads(text)) if "\\" in text else text[1:-1]


def spliced(line: bytes, edits: Iterable[tuple[Span, bytes]]) -> bytes:
    """Returns the line with each span replaced by the bytes given with it. The spans must not overlap."""
    pieces, position = [], 0
    for (start, end), new in sorted(edits):
        pieces += [line[position:start], new]
        position = end
    return b"".join([*pieces, line[position:]])


def quoted(text: str) -> bytes:
    """Encodes a JSON string as the client does: UTF-8, with an escape for what UTF-8 cannot hold."""
    return json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _after_bracket(line: bytes, position: int) -> int:
    """Returns where the array or object that has just been opened ends."""
    depth = 1
    while depth and (bracket := _TO_BRACKET.match(line, position)):
        depth += 1 if bracket[1] in b"[{" else -1
        position = bracket.end()
    return position
