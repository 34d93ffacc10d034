"""The far side's end of the link: its standard input and output."""

import os
import select
import time

from ccsync.errors import CcsyncError
from ccsync.files.interface import CHUNK

_POLL_SECONDS = 0.2


class StandardStreams:
    """Implements `Stream`. It never blocks for good, since the near side may have gone to sleep with the lease held."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds, self._is_closed = stall_seconds, False
        self._input, self._output = os.dup(0), os.dup(1)
        os.set_blocking(self._output, False)
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1):  # so that nothing else, such as git, gets at the link
            os.dup2(nothing, descriptor)

    def read(self) -> bytes:
        deadline = time.monotonic() + self._stall_seconds
        while not self._is_closed and time.monotonic() < deadline:
            if select.select([self._input], [], [], _POLL_SECONDS)[0]:
                try:
                    return os.read(self._input, CHUNK // 4)
                except BlockingIOError:
                    continue
                except OSError:
                    break
        return b""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if self._is_closed:
                raise BrokenPipeError
            try:
                rest = rest[os.write(self._output, rest) :]
            except BlockingIOError:
                select.select([], [self._output], [], _POLL_SECONDS)

    def close(self) -> None:
        self._is_closed = True

    def established(self) -> None:
        pass

    def failure(self) -> CcsyncError | None:
        return None
