"""Spreads work that holds the GIL over the cores.

multiprocessing would run the main script of a program that uses the API once more in each worker, so the workers here
are plain subprocesses.
"""

import contextlib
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
from ccsync.files.system import tune_for_one_command

T = TypeVar("T")
R = TypeVar("R")

_MAX_PROCESSES = 4
_PIPE_BYTES = 1 << 20


class Workers:
    """Processes that are started as they are needed. Any thread may use them."""

    def __init__(self) -> None:
        self.count = min(os.cpu_count() or 1, _MAX_PROCESSES)
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes] | None] = queue.SimpleQueue()
        for _ in range(self.count):
            self._idle.put(None)

    def run(self, work: Callable[[T], R], item: T) -> R:
        """Returns the result for one item. The process may be ended at any moment, and `work` must bear that."""
        worker = self._idle.get()
        try:
            worker = worker or self._start()
            assert worker.stdin and worker.stdout
            pickle.dump((work, item), worker.stdin, pickle.HIGHEST_PROTOCOL)
            worker.stdin.flush()
            result: R = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise CcsyncError(
                "a process that was working on transcripts ended early", "Run the command again."
            ) from None
        finally:
            self._idle.put(worker)
        return result

    def stop(self) -> None:
        """Ends the processes, so that no thread waits for one any longer."""
        for worker in self._started:
            worker.kill()

    def close(self) -> None:
        self.stop()
        for worker in self._started:
            worker.communicate()

    def _start(self) -> "subprocess.Popen[bytes]":
        worker = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._started.append(worker)
        enlarge_pipes(worker)
        return worker


def enlarge_pipes(process: "subprocess.Popen[bytes]") -> None:
    """Lets a whole chunk wait in a process's input and output, where the system allows that."""
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):  # the user's share of pipe memory may be used up
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def in_processes(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yields the result for each item, in order. `work` is as for `Workers.run`."""
    workers = Workers()
    pool = ThreadPoolExecutor(workers.count)
    asked: deque[Future[R]] = deque()
    try:
        for item in items:
            asked.append(pool.submit(workers.run, work, item))
            if len(asked) > 2 * workers.count:  # so that neither the items nor the results pile up
                yield asked.popleft().result()
        while asked:
            yield asked.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        workers.stop()
        pool.shutdown()
        workers.close()


def _serve() -> None:
    """Answers requests until the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tune_for_one_command()
    try:
        while True:
            work, item = pickle.load(sys.stdin.buffer)
            pickle.dump(work(item), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)


if __name__ == "__main__":
    _serve()
