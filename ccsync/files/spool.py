"""Holds bytes between arriving and being used: in memory while they are few, then in one nameless file."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Self

from ccsync.files.private import cache_folder

Piece = bytes | tuple[int, int]  # the bytes themselves, or their offset and size in the file


class Spool:
    """Stores pieces of bytes until it is closed: the first `memory` bytes in memory, the rest on disk. Thread-safe."""

    def __init__(self, memory: int = 24 << 20, advance: Callable[[int], None] | None = None) -> None:
        """`advance` is told the size of each piece as it comes in."""
        self._memory_left, self._advance = memory, advance
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def put(self, data: bytes) -> Piece:
        """Stores `data`, and returns the piece with which `get` finds it."""
        if self._advance:
            self._advance(len(data))
        with self._lock:
            if len(data) <= self._memory_left:
                self._memory_left -= len(data)
                return data
            if self._file is None:
                # Not the system's temporary folder, which is often held in memory.
                self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
            return offset, len(data)

    def get(self, piece: Piece) -> bytes:
        if isinstance(piece, bytes):
            return piece
        assert self._file
        offset, size = piece
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def keep(self, chunks: Iterable[bytes]) -> "Spooled":
        """Stores a whole stream, so that it can be read any number of times."""
        return Spooled(self, [self.put(chunk) for chunk in chunks])


def piece_size(piece: Piece) -> int:
    return len(piece) if isinstance(piece, bytes) else piece[1]


class Spooled:
    """One file's bytes in a spool. Calling it yields them."""

    def __init__(self, spool: Spool, pieces: list[Piece]) -> None:
        self._spool, self._pieces = spool, pieces
        self.size = sum(map(piece_size, pieces))

    def __call__(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self.size if end is None else end
        position = 0
        for piece in self._pieces:
            piece_end = position + piece_size(piece)
            if piece_end > start and position < end:
                yield self._spool.get(piece)[max(start - position, 0) : end - position]
            position = piece_end
