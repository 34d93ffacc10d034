"""Where in `history.jsonl` each session's lines are, so that a run parses only the lines that are new."""

import struct
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator

from msgspec import Struct, field

from ccsync.claude.history import session_of
from ccsync.claude.lines import Span
from ccsync.machine.edits import Stamp

_SPAN = struct.Struct("<qq")
_SAMPLES = 8
_SAMPLE_BYTES = 1024


class Extent(Struct, array_like=True, gc=False):
    """Some lines of the file, as their places and a checksum that tells whether they are still there."""

    checksum: int = 0
    packed_spans: bytearray = field(default_factory=bytearray)

    def add(self, start: int, data: bytes) -> None:
        end = start + len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        if self.packed_spans:
            last_start, last_end = _SPAN.unpack_from(self.packed_spans, -_SPAN.size)
            if last_end == start:
                start = last_start
                del self.packed_spans[-_SPAN.size :]
        self.packed_spans += _SPAN.pack(start, end)

    @property
    def end(self) -> int:
        return int(_SPAN.unpack_from(self.packed_spans, -_SPAN.size)[1])

    def spans(self) -> Iterator[Span]:
        return _SPAN.iter_unpack(bytes(self.packed_spans))


def add_to_groups(
    groups: dict[str, Extent], start: int, lines: list[bytes], group_of: Callable[[bytes], str | None]
) -> int:
    """Adds each line to its group's extent, if it has a group. Returns the offset after the lines."""
    if start == 0 and lines[0].startswith(BOM_UTF8):
        start, lines = len(BOM_UTF8), [lines[0].removeprefix(BOM_UTF8), *lines[1:]]
    for line in lines:
        group = group_of(line)
        if group is not None:
            if group not in groups:
                groups[group] = Extent()
            groups[group].add(start, line)
        start += len(line)
    return start


class HistoryIndex(Struct):
    stamp: Stamp = (0, 0.0)  # of the file when it was read
    end: int = 0  # of the last whole line
    samples: int = 0  # a checksum of `sample_spans`
    whole: Extent = field(default_factory=Extent)
    sessions: dict[str, Extent] = field(default_factory=dict)

    def add(self, lines: list[bytes]) -> None:
        self.whole.add(self.end, b"".join(lines))
        self.end = add_to_groups(self.sessions, self.end, lines, session_of)

    def sample_spans(self) -> list[Span]:
        """Returns the start, the end and some places between. Nearly any rewriting of the file changes one."""
        if self.end <= _SAMPLES * _SAMPLE_BYTES:
            return [(0, self.end)] if self.end else []
        starts = ((self.end - _SAMPLE_BYTES) * number // (_SAMPLES - 1) for number in range(_SAMPLES))
        return [(start, start + _SAMPLE_BYTES) for start in starts]
