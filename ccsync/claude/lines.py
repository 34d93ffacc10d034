"""Lines are bytes, split at \\n alone. Parts of one are found by offset, so that nothing is ever re-serialised."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ccsync.errors import ItemError
from ccsync.model import limits

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_KEY = re.compile(rb"[\s,]*+(" + _STRING + rb")\s*+:\s*+")
_SCALAR = re.compile(_STRING + rb"|[^\s,\]}]++")
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+([\[\]{}])")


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


class Span(NamedTuple):
    start: int
    end: int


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
    while key := _KEY.match(line, position):
        position = _end_of_value(line, key.end())
        found[string_at(line, Span(*key.span(1))) or ""] = Member(Span(*key.span(1)), Span(key.end(), position))
    return found


def string_at(line: bytes, span: Span) -> str | None:
    if line[span.start : span.start + 1] != b'"':
        return None
    return str(json.loads(line[span.start : span.end].decode("utf-8", "surrogateescape"), strict=False))


def spliced(line: bytes, edits: Iterable[tuple[Span, bytes]]) -> bytes:
    pieces, position = [], 0
    for span, new in sorted(edits):
        pieces += [line[position : span.start], new]
        position = span.end
    return b"".join([*pieces, line[position:]])


def quoted(text: str) -> bytes:
    """As the client writes a string: UTF-8, with an escape for what UTF-8 cannot hold."""
    return json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _end_of_value(line: bytes, start: int) -> int:
    if line[start : start + 1] not in (b"{", b"["):
        scalar = _SCALAR.match(line, start)
        return scalar.end() if scalar else len(line)
    depth, position = 1, start + 1
    while depth and (bracket := _TO_BRACKET.match(line, position)):
        depth += 1 if bracket[1] in b"[{" else -1
        position = bracket.end()
    return position
