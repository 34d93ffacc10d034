"""Carries an edit of one copy of a transcript over to another copy, which keeps the lines that only it has."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.bookkeeping import masked_hash
from ccsync.claude.lines import batches_of_lines
from ccsync.claude.records import parse
from ccsync.claude.scanner import turn_id
from ccsync.files.spool import Spooled


class _Links(Struct, gc=False):
    parentUuid: str | None = None
    messageId: Raw = Raw()


_decode_links = msgspec.json.Decoder(_Links).decode

_Key = tuple[str, int, str, int]
"""What a line is known by in every copy: the last uuid, its own sort if it has no uuid, and which repeat each is."""


class _Line(NamedTuple):
    key: _Key
    start: int
    end: int
    parent: str
    turn: bytes  # its id, if it is a turn

    @property
    def uuid(self) -> str:
        return "" if self.key[2] else self.key[0]


def _lines_of(chunks: Iterable[bytes]) -> Iterator[tuple[_Line, bytes]]:
    uuids, since, uuid, offset = Counter[str](), Counter[str](), "", 0
    for data in (line for lines in batches_of_lines(chunks) for line in lines):
        record = parse(data)
        try:
            links = _decode_links(data)
        except (ValueError, RecursionError):
            links = _Links()
        if record and record.uuid:
            uuid, sort = record.uuid, ""
            uuids[uuid] += 1
            since.clear()
        else:
            sort = f"{record.type} {record.timestamp} {record.leafUuid} {bytes(links.messageId)!r}" if record else "?"
            since[sort] += 1
        turn = turn_id(record) if record and record.message else b""
        yield (
            _Line((uuid, uuids[uuid], sort, since[sort]), offset, offset + len(data), links.parentUuid or "", turn),
            data,
        )
        offset += len(data)


def corrected(stale: Spooled, edited: Spooled) -> Iterator[bytes]:
    """Yields `edited` through the last record that both have, and then the rest of `stale`."""
    theirs = {line.key: line for line, _ in _lines_of(edited())}
    known = {line.uuid for line in theirs.values()}
    removed = {line.parent for line in theirs.values()} - known - {""}
    cut = shared_end = 0
    for line, _ in _lines_of(stale()):
        if line.uuid and line.key in theirs:
            cut, shared_end = line.end, theirs[line.key].end
        elif line.uuid in removed and cut:
            cut = line.end
    yield from _ended(edited(0, shared_end))
    dropped = ""
    for line, data in _lines_of(stale()):
        if line.end == cut and line.uuid in removed:
            dropped = line.uuid
        if line.start < cut or (dropped and line.key[0] == dropped):  # the idle lines after a record go with it
            continue
        other = theirs.get(line.key) if cut else None
        yield from _ended(edited(other.start, other.end)) if other and other.start >= shared_end else [data]


def combined(
    own: Spooled, own_turns: Collection[bytes], other: Spooled, other_turns: Collection[bytes]
) -> Iterator[bytes]:
    """Yields `own` with the other copy's edits too, given the ids of the turns that each side has rewritten.

    A turn that both have rewritten stays, so that the copies fork. Of any other line that differs, both sides take the
    version with fewer of the words that the edits have taken out of turns, or else the shorter.
    """
    theirs = {line.key: line for line, _ in _lines_of(other())}

    def differing() -> Iterator[tuple[bytes, bytes, bool | None]]:
        """Yields each line with the other copy's, and for a rewritten turn whether that is the one to take."""
        for line, data in _lines_of(own()):
            match = theirs.get(line.key)
            offered = b"".join(_ended(other(match.start, match.end))) if match else data
            is_rewritten = match and match.turn != line.turn and (line.turn in own_turns or match.turn in other_turns)
            yield data, offered, line.turn not in own_turns if is_rewritten else None

    taken_out = set[bytes]()
    for data, offered, takes in differing():
        if takes is not None:
            old, new = (data, offered) if takes else (offered, data)
            taken_out |= _words(old) - _words(new)
    for data, offered, takes in differing():
        if takes is not None:
            yield offered if takes else data
        elif offered == data or masked_hash(offered) == masked_hash(data):
            yield data
        else:
            yield min(data, offered, key=lambda each: (len(_words(each) & taken_out), len(each), masked_hash(each)))


def _words(line: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", line))


def _ended(chunks: Iterable[bytes]) -> Iterator[bytes]:
    last = b"\n"
    for last in filter(None, chunks):
        yield last
    if not last.endswith(b"\n"):
        yield b"\n"
