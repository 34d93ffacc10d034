"""Spreads work that holds the GIL over the cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import TypeVar

from ccsync.errors import CcsyncError

T = TypeVar("T")
R = TypeVar("R")

_MOST = 4


def in_processes(work: Callable[[T], R], things: Sequence[T]) -> Iterator[R]:
    """In order. `work` must only read: its process may be ended at any moment."""
    pool = ProcessPoolExecutor(min(os.cpu_count() or 1, _MOST), multiprocessing.get_context("spawn"), _serve_parent)
    try:
        yield from pool.map(work, things)
    except BrokenExecutor:
        raise CcsyncError("a process that was reading transcripts ended early", "Run the command again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _serve_parent() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
