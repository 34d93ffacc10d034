"""Locks between the ccsync runs of this machine. The system drops them when a process dies."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from ccsync.errors import CcsyncError

log = logging.getLogger(__name__)

WAIT_SECONDS = 600
MAY_BE_ASKING = "If it has asked a question, answer that in its terminal."


class StillBusy(CcsyncError):
    """Another run has not finished in the time that this one was willing to wait."""

    def __init__(self, where: str = "") -> None:
        super().__init__(f"another ccsync run{where} is still busy", f"{MAY_BE_ASKING} Then try again.")


@contextlib.contextmanager
def locked(path: Path, seconds: float = WAIT_SECONDS) -> Iterator[None]:
    """Holds the lock file for the block. If it has to wait for more than a moment, it says so."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, mode=0o600, thread_local=False)
    try:
        try:
            lock.acquire(timeout=min(seconds, 1))
        except Timeout:
            if seconds <= 1:
                raise
            log.info("Waiting for another ccsync run to finish. %s", MAY_BE_ASKING)
            lock.acquire(timeout=seconds)
    except Timeout:
        raise StillBusy from None
    try:
        yield
    finally:
        lock.release()
