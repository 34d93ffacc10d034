"""Keeps the service small between two pieces of work."""

import gc
import time

import psutil

from ccsync.files.system import return_free_memory, tune_for_staying

_EVERY_SECONDS = 5
_WORK_SECONDS = 0.1  # of processor time. Less than this is only looking
_SETTLED_SECONDS, _RESTED_SECONDS = 30, 600  # without work
_MOST_GROWTH = 1.2


class MemoryKeeper:
    """An inventory has cycles, and few objects for its size, so Python would be slow to free it by itself."""

    def __init__(self) -> None:
        tune_for_staying()
        gc.freeze()  # the modules need not be looked through each time
        self._due = self._seconds_used = 0.0
        self._has_worked, self._worked_at = True, time.monotonic()
        self._first_size = 0  # when it first came to rest
        self.has_outgrown = False  # only a new process is rid of what Python's allocator keeps after much work

    def tidy_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        had_worked, self._has_worked = self._has_worked, time.process_time() - self._seconds_used > _WORK_SECONDS
        if had_worked or self._has_worked:
            gc.collect()
            return_free_memory()
            self._worked_at = time.monotonic()
        elif (rested := time.monotonic() - self._worked_at) >= _SETTLED_SECONDS:
            size = psutil.Process().memory_info().rss
            self._first_size = self._first_size or size
            self.has_outgrown = rested >= _RESTED_SECONDS and size > self._first_size * _MOST_GROWTH
        self._due, self._seconds_used = time.monotonic() + _EVERY_SECONDS, time.process_time()
