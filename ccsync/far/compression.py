"""A link's bytes as one zstd stream in each direction. The slower the link, the harder it compresses."""

import sys
import time
from collections.abc import Callable, Iterator

from ccsync.files.interface import CHUNK

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_Parameter = zstd.CompressionParameter
_WINDOW_LOG = 26
# A conversation reads the same files again and again, far apart.
_LONG: dict[int, int] = {_Parameter.enable_long_distance_matching: 1, _Parameter.window_log: _WINDOW_LOG - 1}
_LONGER = _LONG | {_Parameter.window_log: _WINDOW_LOG}
# Each effort, with the speed of the link below which it pays, in bytes a second.
_EFFORTS: list[tuple[dict[int, int], float]] = [
    ({_Parameter.compression_level: -100_000}, float("inf")),  # next to none
    ({_Parameter.compression_level: -1}, 120e6),
    ({_Parameter.compression_level: 1, **_LONG}, 40e6),
    ({_Parameter.compression_level: 3, **_LONG}, 15e6),
    ({_Parameter.compression_level: 6, **_LONGER}, 10e6),
    ({_Parameter.compression_level: 9, **_LONGER}, 3e6),
]
_SECONDS_TO_JUDGE = 0.5
_SECONDS_TO_RELENT = 3
_TELLS_SPEED_FROM = 1 << 16  # bytes in one frame


class Deflater:
    """Compresses and sends. It is for one thread at a time."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._use(1)
        self._compressing = self._waiting = self._sent = 0.0  # since the link was last judged
        self._began, self._busy, self._carried = time.monotonic(), 0.0, 0.0  # the same over a longer time

    def send(self, header: bytes, data: bytes) -> None:
        started = time.monotonic()
        packed = self._compressor.compress(header) + self._compressor.compress(data, zstd.ZstdCompressor.FLUSH_BLOCK)
        compressed = time.monotonic()
        self._write(packed)
        if len(data) < _TELLS_SPEED_FROM:
            return
        self._compressing += compressed - started
        self._waiting += time.monotonic() - compressed
        self._sent += len(packed)
        if self._compressing + self._waiting > _SECONDS_TO_JUDGE:
            self._judge()

    def _judge(self) -> None:
        speed, effort = self._sent / (self._compressing + self._waiting), self._effort
        if self._waiting > self._compressing:
            effort = max(effort, *(index for index, (_, limit) in enumerate(_EFFORTS) if speed < limit))
        elif self._is_too_much():
            effort = max(effort - 1, 0)
        self._compressing = self._waiting = self._sent = 0.0
        if effort != self._effort:
            self._write(self._compressor.flush())
            self._use(effort)

    def _is_too_much(self) -> bool:
        """Whether the link waits for the processor, or is faster than it seemed.

        That goes by the clock: the buffers on the way take megabytes, so even a full link may keep no write waiting.
        """
        self._busy, self._carried = self._busy + self._compressing, self._carried + self._sent
        seconds = time.monotonic() - self._began
        if seconds < _SECONDS_TO_RELENT:
            return False
        is_too_much = self._busy > seconds * 2 / 3 or self._carried / seconds > _EFFORTS[self._effort][1]
        self._began, self._busy, self._carried = time.monotonic(), 0.0, 0.0
        return is_too_much

    def _use(self, effort: int) -> None:
        self._effort, self._compressor = effort, zstd.ZstdCompressor(options=_EFFORTS[effort][0])


def inflated(read: Callable[[], bytes]) -> Iterator[bytes]:
    """Yields what the other side has sent, in bounded pieces, until `read` gives nothing. Raises ValueError."""
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _WINDOW_LOG}
    frame, data = zstd.ZstdDecompressor(options=options), b""
    while data or not frame.needs_input or (data := read()):
        try:
            yield frame.decompress(data, CHUNK)
        except zstd.ZstdError as error:
            raise ValueError(error) from None
        data = b""
        if frame.eof:
            frame, data = zstd.ZstdDecompressor(options=options), frame.unused_data
