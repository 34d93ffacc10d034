"""The bytes that a transcript gets at its destination."""

import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.claude.bookkeeping import masked_hash
from ccsync.claude.lines import batches_of_lines, blocks_of_lines, lines_in
from ccsync.claude.relocation import Relocation
from ccsync.files.processes import Workers
from ccsync.model.outline import Outline

_WORTH_SENDING = 1 << 16  # to another process


class TranscriptRewrite(Struct, dict=True):
    """Relocates the lines of `outline`'s transcript, and follows where they land."""

    outline: Outline
    relocation: Relocation
    last_line: bytes = b""  # added at the end
    stretches: Sequence[tuple[int, Relocation]] = ()  # for the lines up to each offset, which come from another place
    start: int = 0  # the offset at which the chunks begin
    workers: Workers | None = None

    def __post_init__(self) -> None:
        # The offset after each line, before and after relocation.
        self._source_ends = array("q", [self.start])
        self._new_ends = array("q", [0])
        self._settled_size = self.outline.offset_after(self.outline.turns)
        self.settled_crc32 = 0  # of what a whole transcript has become, through its last turn

    @property
    def changes_nothing(self) -> bool:
        return self.relocation.changes_nothing and not self.stretches

    def __call__(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields the relocated bytes of `chunks`, and then `last_line`."""
        if self.changes_nothing and not self.last_line:
            yield from chunks
            return
        for block in blocks_of_lines(chunks):
            if self.last_line and not block.endswith(b"\n"):
                # A torn line that was ended would count as a turn from then on.
                block = b"" if self.outline.ending == "torn" else block + b"\n"
            first = len(self._source_ends)
            job = _Block(block, self._source_ends[-1], self._new_ends[-1], self.stretches, self.relocation)
            if self.workers and len(block) > _WORTH_SENDING:
                data, source_ends, new_ends = self.workers.run(_relocated, job)
            else:
                data, source_ends, new_ends = _relocated(job)
            self._source_ends += source_ends
            self._new_ends += new_ends
            last = bisect_right(self._source_ends, self._settled_size, first) - 1
            settled = memoryview(data)[: self._new_ends[last] - self._new_ends[first - 1]]
            self.settled_crc32 = zlib.crc32(settled, self.settled_crc32)
            yield data
        yield self.last_line

    def outline_of_copy(self) -> Outline:
        """Returns the outline of what was written, which saves reading it back.

        It is valid after a whole transcript has gone through, with no line added.
        """
        if self.changes_nothing:
            return self.outline

        # An outline counts a last newline that is missing, so an offset may be one past the end.
        source_ends = self._source_ends
        new_ends = self._new_ends + array("q", [self._new_ends[-1] + 1])

        def moved(end: int) -> int:
            return new_ends[bisect_left(source_ends, end)]

        turn_ends = array("q", self.outline.ends)
        return replace(
            self.outline,
            ends=array("q", map(moved, turn_ends)).tobytes(),
            tail=tuple((line_hash, moved(end)) for line_hash, end in self.outline.tail),
            project=self.relocation.path(self.outline.project),
        )


class _Block(NamedTuple):
    """Some whole lines, and all that another process needs to relocate them."""

    data: bytes
    start: int  # in the source
    new_start: int
    stretches: Sequence[tuple[int, Relocation]]
    relocation: Relocation


def _relocated(block: _Block) -> tuple[bytes, "array[int]", "array[int]"]:
    """Relocates each line from the place where it was written. Also returns where each ends, before and after."""
    lines, relocated = lines_in(block.data), list[bytes]()
    source_ends = _ends_of(lines, block.start)
    for end, relocation in block.stretches:
        relocated += map(relocation.line, lines[len(relocated) : bisect_right(source_ends, end)])
    relocated += map(block.relocation.line, lines[len(relocated) :])
    return b"".join(relocated), source_ends, _ends_of(relocated, block.new_start)


def _ends_of(lines: list[bytes], start: int) -> "array[int]":
    return array("q", accumulate(map(len, lines), initial=start))[1:]


def join_point(dest: Outline, chunks: Iterable[bytes]) -> tuple[int, Iterator[bytes]]:
    """Returns the offset at which `dest` is cut, and the source's bytes from there.

    `chunks` start after the last turn that both have. The idle lines that both have stay as they are. The offset is
    one past the end if the file lacks its last newline.
    """
    offset = dest.offset_after(dest.turns)
    idle = deque(dest.tail)
    batches = batches_of_lines(chunks)
    for lines in batches:
        for index, line in enumerate(lines):
            if not idle or line.isspace() or masked_hash(line) != idle[0][0]:  # an outline has blank ones by runs
                rest_of_batch = b"".join(lines[index:])
                return offset, chain([rest_of_batch], map(b"".join, batches))
            _, offset = idle.popleft()
    return offset, iter(())
