"""Keeps the service small between two pieces of work."""

import gc
import time

from ccsync.files.system import return_free_memory

_EVERY_SECONDS = 5
_WORK_SECONDS = 0.1  # of processor time. Less than this is only looking


class MemoryKeeper:
    """An inventory has cycles, and few objects for its size, so Python would be slow to free it by itself."""

    def __init__(self) -> None:
        gc.freeze()  # the modules need not be looked through each time
        self._due = self._seconds_used = 0.0
        self._has_worked = True

    def tidy_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        had_worked, self._has_worked = self._has_worked, time.process_time() - self._seconds_used > _WORK_SECONDS
        if had_worked or self._has_worked:
            gc.collect()
            return_free_memory()
        self._due, self._seconds_used = time.monotonic() + _EVERY_SECONDS, time.process_time()
