"""Turns the bytes of a session's files into blocks: what was said, compressed, and the words to index it by."""

import re
import sys
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import msgspec

from ccsync.claude.lines import lines_in
from ccsync.claude.messages import Part, QueuedPrompts, parse_line, without_escapes
from ccsync.search.words import as_indexed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_PARTS = 1000
_BLOCK_CHARACTERS = 1 << 16
_LINE_NUMBER = re.compile(r"\n *\d+[\t→]")  # the Read tool puts one before each line


class Rank(IntEnum):
    """What a match counts for, from least to most."""

    OUTPUT = 0
    CALL = 1
    SUBAGENT = 2
    ANSWER = 3
    PROMPT = 4


class Stretch(NamedTuple):
    """Whole lines of one file."""

    data: bytes
    is_transcript: bool
    is_subagents: bool


class Contents(msgspec.Struct, array_like=True):
    """What a block holds."""

    parts: list[Part]
    ranks: list[Rank]  # of each part

    def documents(self) -> list[tuple[Rank, list[Part]]]:
        """Returns the units that the index counts. Tool calls and their output are most of all, so they go together."""
        ranked = list(zip(self.ranks, self.parts, strict=True))
        talk = [(rank, [part]) for rank, part in ranked if rank > Rank.CALL]
        together = [(rank, [part for each, part in ranked if each == rank]) for rank in (Rank.OUTPUT, Rank.CALL)]
        return talk + [(rank, parts) for rank, parts in together if parts]

    def words(self) -> list[tuple[Rank, str]]:
        return [(rank, as_indexed([part.text for part in parts])) for rank, parts in self.documents()]


class Block(NamedTuple):
    packed: bytes
    words: list[tuple[Rank, str]]  # of each document


_decode = msgspec.msgpack.Decoder(Contents).decode


def unpacked(packed: bytes) -> Contents:
    """Raises ValueError if the bytes are damaged."""
    try:
        return _decode(zstd.decompress(packed))
    except zstd.ZstdError as error:
        raise ValueError(error) from None


def blocks_of_each(stretches: Sequence[Stretch]) -> list[list[Block]]:
    return [list(_blocks_of(stretch)) for stretch in stretches]


def _blocks_of(stretch: Stretch) -> Iterator[Block]:
    contents, size = Contents([], []), 0
    for rank, part in _ranked_parts(stretch):
        contents.ranks.append(rank)
        contents.parts.append(part)
        size += len(part.text)
        if size > _BLOCK_CHARACTERS or len(contents.parts) == MAX_PARTS:
            yield _block(contents)
            contents, size = Contents([], []), 0
    if contents.parts:
        yield _block(contents)


def _block(contents: Contents) -> Block:
    return Block(zstd.compress(msgspec.msgpack.encode(contents)), contents.words())


def _ranked_parts(stretch: Stretch) -> Iterator[tuple[Rank, Part]]:
    if not stretch.is_transcript:
        if b"\0" not in stretch.data:  # saved output may be a PDF or an image
            yield Rank.OUTPUT, Part("output", without_escapes(stretch.data.decode("utf-8", "replace")))
        return
    queued = QueuedPrompts()
    for line in filter(None, map(parse_line, lines_in(stretch.data))):
        for part in queued.new_parts(line):
            part.call_id = ""
            if part.role == "output":
                part.text = _LINE_NUMBER.sub("\n", f"\n{part.text}")[1:]
                yield Rank.OUTPUT, part
            elif part.role == "tool":
                yield Rank.CALL, part
            elif part.role in ("user", "assistant") and (stretch.is_subagents or line.isSidechain):
                yield Rank.SUBAGENT, part
            elif part.role in ("user", "assistant"):
                yield Rank.PROMPT if part.role == "user" else Rank.ANSWER, part
