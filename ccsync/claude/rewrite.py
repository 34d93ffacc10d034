"""The bytes that a transcript gets at its destination."""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain

from msgspec import Struct, field
from msgspec.structs import replace
from zlib_ng import zlib_ng

from ccsync.claude.bookkeeping import masked_hash
from ccsync.claude.lines import batches_of_lines, blocks_of_lines, lines_in
from ccsync.claude.relocation import Relocation
from ccsync.model.inventory import Content
from ccsync.model.outline import Outline


class Landing(Struct):
    """Where the lines of a transcript have come to lie."""

    turn_ends: bytes = b""  # as in an outline
    tail_ends: list[int] = []
    settled_crc32: int = 0


class TranscriptRewrite(Struct):
    """Relocates the lines of `outline`'s transcript, and follows where they land."""

    outline: Outline
    relocation: Relocation
    last_line: bytes = b""  # added at the end
    stretches: Sequence[tuple[int, Relocation]] = ()  # for the lines up to each offset, which come from another place
    start: int = 0  # the offset at which the chunks begin
    landing: Landing = field(default_factory=Landing)  # valid once a whole transcript has gone through

    @property
    def changes_nothing(self) -> bool:
        return self.relocation.changes_nothing and not self.stretches

    def __call__(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields the relocated bytes of `chunks`, and then `last_line`."""
        if self.changes_nothing and not self.last_line:
            yield from chunks
            return
        wanted = array("q", self.outline.ends) + array("q", [end for _, end in self.outline.tail])
        settled_size, crc32 = self.outline.offset_after(self.outline.turns), 0
        # The scan has parsed every line. One that is no JSON is a torn end, or else counts as a turn without a time.
        is_valid = self.outline.ending != "torn" and 0 not in array("q", self.outline.times)
        moved, offset, new_offset = array("q"), self.start, 0
        for block in blocks_of_lines(chunks):
            if self.last_line and not block.endswith(b"\n"):
                # A torn line that was ended would count as a turn from then on.
                block = b"" if self.outline.ending == "torn" else block + b"\n"
            lines = lines_in(block)
            ends = list(accumulate(map(len, lines), initial=offset))
            relocated = self._relocated(lines, ends, is_valid=is_valid)
            data, new_ends = b"".join(relocated), list(accumulate(map(len, relocated), initial=new_offset))
            in_block = wanted[len(moved) : bisect_right(wanted, ends[-1], len(moved))]
            moved.extend(map(new_ends.__getitem__, map(partial(bisect_left, ends), in_block)))
            settled = new_ends[max(bisect_right(ends, settled_size) - 1, 0)] - new_offset
            crc32 = zlib_ng.crc32(memoryview(data)[:settled], crc32)
            offset, new_offset = ends[-1], new_ends[-1]
            yield data
        # An outline counts a last newline that is missing, so an offset may be one past the end.
        moved.extend([new_offset + 1] * (len(wanted) - len(moved)))
        turns = self.outline.turns
        self.landing = Landing(moved[:turns].tobytes(), moved[turns:].tolist(), crc32)
        yield self.last_line

    def of(self, content: Content) -> Iterator[bytes]:
        return self(content())

    def _relocated(self, lines: list[bytes], ends: list[int], *, is_valid: bool) -> list[bytes]:
        """Relocates each line from the place where it was written. `ends` begins with where the first one starts."""
        relocated: list[bytes] = []
        for end, relocation in (*self.stretches, (ends[-1], self.relocation)):
            own = lines[len(relocated) : bisect_right(ends, end, 1) - 1]
            relocated += map(relocation.valid_line if is_valid else relocation.line, own)
        return relocated

    def outline_of_copy(self) -> Outline:
        """Returns the outline of what was written, which saves reading it back.

        It is valid after a whole transcript has gone through, with no line added.
        """
        if self.changes_nothing:
            return self.outline

        hashes = [line_hash for line_hash, _ in self.outline.tail]
        return replace(
            self.outline,
            ends=self.landing.turn_ends,
            tail=tuple(zip(hashes, self.landing.tail_ends, strict=True)),
            project=self.relocation.path(self.outline.project),
        )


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
