"""`ccsync pause`: the service stays, and does nothing."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator

from ccsync.model.results import as_datetime
from ccsync.model.text import time_text
from ccsync.service.client import ask
from ccsync.service.folder import Pause, ServiceFolder

log = logging.getLogger(__name__)

_NAME = "pause"
_FINISH_SECONDS = 30


def current_pause(folder: ServiceFolder) -> Pause | None:
    pause = folder.read(_NAME, Pause)
    if pause is None or (pause.until is not None and pause.until <= time.time()):
        return None
    if pause.pid:
        import psutil

        return pause if psutil.pid_exists(pause.pid) else Pause(None)
    return pause


def pause_text(folder: ServiceFolder) -> str:
    """Returns a sentence about the user's pause. Empty if there is none."""
    pause = current_pause(folder)
    if pause is None or pause.pid:
        return ""
    until = "" if pause.until is None else f" until {time_text(as_datetime(pause.until))}"
    return f"Paused{until}: nothing is pushed or pulled. `ccsync pause --off` ends that."


def pause(folder: ServiceFolder, until: float | None, pid: int = 0) -> None:
    """Returns once a transfer that is under way has ended."""
    folder.write(_NAME, Pause(until, pid))
    ask(folder, {"ask": "settle"}, _FINISH_SECONDS)


def end_pause(folder: ServiceFolder) -> bool:
    """Returns whether there was one."""
    was_paused = current_pause(folder) is not None
    folder.remove(_NAME)
    ask(folder, {"ask": "try again"})
    return was_paused


@contextlib.contextmanager
def held(folder: ServiceFolder) -> Iterator[None]:
    """Keeps the service from its work for the length of the block.

    If this process is stopped, the pause stays: whoever stops a first sync may have thought of a project to leave out.
    """
    pause(folder, None, os.getpid())
    try:
        yield
    except KeyboardInterrupt:
        log.warning("The service stays paused. `ccsync init` or `ccsync pause --off` ends that.")
        raise
    except BaseException:
        end_pause(folder)
        raise
    end_pause(folder)
