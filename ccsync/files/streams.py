"""Small tools for streams of bytes, and for working through them in batches."""

import contextlib
import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from zlib_ng import zlib_ng

from ccsync.errors import CcsyncError

T = TypeVar("T")
R = TypeVar("R")


def raising(error: Exception) -> Callable[[], Iterator[bytes]]:
    """Returns a file's content that raises `error` when it is read."""

    def content() -> NoReturn:
        raise error

    return content


def from_bytes(data: bytes) -> Callable[[], Iterator[bytes]]:
    """Returns a file's content that yields `data` each time it is read."""
    return lambda: iter([data])


def checked(chunks: Iterable[bytes], size: int, sha256: str, mismatch: CcsyncError) -> Iterator[bytes]:
    """Yields the chunks, then raises `mismatch` unless they had this size and, if one is given, this hash."""
    digest = hashlib.sha256()
    for chunk in chunks:
        size -= len(chunk)
        if sha256:
            digest.update(chunk)
        yield chunk
    if size or (sha256 and digest.hexdigest() != sha256):
        raise mismatch


def checked_by_crc32(chunks: Iterable[bytes], size: int, crc32: int, mismatch: CcsyncError) -> Iterator[bytes]:
    """Does as `checked`, where only an accident can have changed the bytes."""
    found = 0
    for chunk in chunks:
        size -= len(chunk)
        found = zlib_ng.crc32(chunk, found)
        yield chunk
    if size or found != crc32:
        raise mismatch


def sha256_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def crc32_of(chunks: Iterable[bytes], start: int = 0) -> int:
    """Returns the CRC-32 of the chunks, after bytes whose own is `start`."""
    for chunk in chunks:
        start = zlib_ng.crc32(chunk, start)
    return start


def counted(chunks: Iterable[bytes], advance: Callable[[int], None]) -> Iterator[bytes]:
    """Yields the chunks, and tells `advance` the size of each."""
    for chunk in chunks:
        advance(len(chunk))
        yield chunk


def sliced(chunks: Iterable[bytes], start: int, end: int) -> Iterator[bytes]:
    """Yields the bytes of a stream from `start` up to `end`, and reads no further."""
    position = 0
    for chunk in chunks:
        if position + len(chunk) > start:
            yield chunk[max(start - position, 0) : end - position]
        position += len(chunk)
        if position >= end:
            return


class ChunkReader(io.RawIOBase):
    """A stream of chunks as a file object."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._rest = memoryview(chunk)
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


def batched(items: Iterable[T], size_of: Callable[[T], int], max_bytes: int, limit: int) -> list[list[T]]:
    """Splits items, in order, into batches of at most `limit` items and `max_bytes`. A larger item goes alone."""
    batches: list[list[T]] = []
    size = 0
    for item in items:
        if not batches or len(batches[-1]) >= limit or size + size_of(item) > max_bytes:
            batches.append([])
            size = 0
        batches[-1].append(item)
        size += size_of(item)
    return batches


def in_threads(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Runs `work` on each item in up to `threads` threads, and returns the results in order.

    After a failure or an interrupt nothing more is started, and what has started is waited for.
    """
    if len(items) < 2 or threads < 2:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def in_background(work: Callable[[], object]) -> Iterator[None]:
    """Runs `work` beside the block. It is for questions to another machine, which are mostly waiting."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        yield
        running.result()
