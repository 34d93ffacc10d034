"""Lines are bytes, split at \\n alone. Parts of one are found by offset, so that nothing is ever re-serialised."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ccsync.errors import ItemError
from ccsync.model import limits

STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_MEMBER = re.compile(rb"[\s,]*+(" + STRING + rb")\s*+:\s*+(" + STRING + rb"|[\[{]|[^\s,\]}]++)")
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + STRING + rb")*+([\[\]{}])")


def batches_of_lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Each line keeps its newline; only the very last may lack one."""
    pending: list[bytes] = []
    pending_size = 0
    for chunk in chunks:
        lines = io.BytesIO(chunk).readlines()
        rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        if pending_size + len(lines[0] if lines else rest) > limits.LINE:
            raise ItemError(f"it has a line of more than {limits.LINE // limits.MIB} MiB")
        if lines:
            if pending:
                lines[0] = b"".join([*pending, lines[0]])
                pending, pending_size = [], 0
            yield lines
        if rest:
            pending.append(rest)
            pending_size += len(rest)
    if pending:
        yield [b"".join(pending)]


Span = tuple[int, int]  # start and end


class Member(NamedTuple):
    key: Span
    value: Span


def is_object(line: bytes) -> bool:
    """The slow, tolerant check: it takes lone surrogates and broken UTF-8, as the client does."""
    try:
        return isinstance(json.loads(line.decode("latin-1")), dict)
    except (ValueError, RecursionError):
        return False


def members(line: bytes, start: int | None = None) -> dict[str, Member]:
    """The members of the object at `start` in a line that is valid JSON; none if something else is there."""
    position = len(line) - len(line.lstrip()) if start is None else start
    found: dict[str, Member] = {}
    if line[position : position + 1] != b"{":
        return found
    position += 1
    while member := _MEMBER.match(line, position):
        position = _after_bracket(line, member.end()) if member[2] in (b"{", b"[") else member.end()
        found[unquoted(member[1])] = Member(member.span(1), (member.start(2), position))
    return found


def string_at(line: bytes, span: Span) -> str | None:
    return unquoted(line[span[0] : span[1]]) if line.startswith(b'"', span[0]) else None


def unquoted(string: bytes) -> str:
    text = string.decode("utf-8", "surrogateescape")
    return str(json.loads(text)) if "\\" in text else text[1:-1]


def spliced(line: bytes, edits: Iterable[tuple[Span, bytes]]) -> bytes:
    pieces, position = [], 0
    for (start, end), new in sorted(edits):
        pieces += [line[position:start], new]
        position = end
    return b"".join([*pieces, line[position:]])


def quoted(text: str) -> bytes:
    """As the client writes a string: UTF-8, with an escape for what UTF-8 cannot hold."""
    return json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _after_bracket(line: bytes, position: int) -> int:
    """Where the array or object that has just been opened ends."""
    depth = 1
    while depth and (bracket := _TO_BRACKET.match(line, position)):
        depth += 1 if bracket[1] in b"[{" else -1
        position = bracket.end()
    return position
