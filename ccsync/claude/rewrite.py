"""The bytes that a transcript gets at its destination."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain

from msgspec.structs import replace

from ccsync.claude.bookkeeping import masked_hash
from ccsync.claude.lines import batches_of_lines
from ccsync.claude.relocation import Relocation
from ccsync.model.outline import Outline


@dataclass
class TranscriptRewrite:
    """Relocates the lines of `outline`'s transcript, and follows where they land."""

    outline: Outline
    relocation: Relocation
    last_line: bytes = b""  # added at the end

    def __post_init__(self) -> None:
        self._source_ends, self._new_ends = array("q", [0]), array("q", [0])

    def __call__(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        if self.relocation.changes_nothing and not self.last_line:
            yield from chunks
            return
        for lines in batches_of_lines(chunks):
            if self.last_line and not lines[-1].endswith(b"\n"):
                # A torn line that was ended would count as a turn from then on.
                lines = [] if self.outline.ending == "torn" else [lines[-1] + b"\n"]
            relocated = list(map(self.relocation.line, lines))
            for ends, each in ((self._source_ends, lines), (self._new_ends, relocated)):
                ends.extend(accumulate(map(len, each), initial=ends.pop()))
            yield b"".join(relocated)
        yield self.last_line

    def outline_of_copy(self) -> Outline:
        """Valid after a whole transcript has gone through, with no line added. It saves reading the copy back."""
        if self.relocation.changes_nothing:
            return self.outline

        # An outline counts a last newline that is missing.
        old, new = (ends + array("q", [ends[-1] + 1]) for ends in (self._source_ends, self._new_ends))

        def moved(ends: Iterable[int]) -> list[int]:
            return [new[bisect_left(old, end, 0, len(old) - 1)] for end in ends]

        masks, tail_ends = [mask for mask, _ in self.outline.tail], moved(end for _, end in self.outline.tail)
        return replace(
            self.outline,
            ends=array("q", moved(array("q", self.outline.ends))).tobytes(),
            tail=tuple(zip(masks, tail_ends, strict=True)),
            project=self.relocation.path(self.outline.project),
        )


def join_point(dest: Outline, chunks: Iterable[bytes]) -> tuple[int, Iterator[bytes]]:
    """Where `dest` is cut, and the source's bytes from there. `chunks` start after the last turn that both have.

    The idle lines that both have stay as they are. The offset is one past the end if the file lacks its last newline.
    """
    offset, idle = dest.offset_after(dest.turns), list(reversed(dest.tail))
    batches = batches_of_lines(chunks)
    for lines in batches:
        for index, line in enumerate(lines):
            if not idle or masked_hash(line) != idle[-1][0]:
                return offset, chain([b"".join(lines[index:])], map(b"".join, batches))
            offset = idle.pop()[1]
    return offset, iter(())
