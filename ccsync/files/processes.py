"""Spreads work that holds the GIL over the cores.

multiprocessing would run the main script of a program that uses the API once more in each worker, so the workers here
are plain subprocesses.
"""

import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ccsync.errors import CcsyncError

T = TypeVar("T")
R = TypeVar("R")

_MAX_PROCESSES = 4


def in_processes(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yields the result for each item, in order. `work` must only read: its process may be ended at any moment."""
    command = [sys.executable, "-P", "-m", __name__]
    count = min(os.cpu_count() or 1, _MAX_PROCESSES)
    workers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(count)]
    idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def ask(item: T) -> R:
        worker = idle.get()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((work, item), worker.stdin)
            worker.stdin.flush()
            result: R = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise CcsyncError("a process that was reading transcripts ended early", "Run the command again.") from None
        finally:
            idle.put(worker)
        return result

    pool = ThreadPoolExecutor(count)
    asked: deque[Future[R]] = deque()
    try:
        for item in items:
            asked.append(pool.submit(ask, item))
            if len(asked) > 2 * count:  # so that neither the items nor the results pile up
                yield asked.popleft().result()
        while asked:
            yield asked.popleft().result()
    finally:
        for worker in workers:
            worker.kill()
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.communicate()


def _serve() -> None:
    """Answers requests until the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000)  # the work makes many small objects, and no cycles
    try:
        while True:
            work, item = pickle.load(sys.stdin.buffer)
            pickle.dump(work(item), sys.stdout.buffer)
            sys.stdout.buffer.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)


if __name__ == "__main__":
    _serve()
