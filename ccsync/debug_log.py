"""The debug log: what was decided, and why. It names ids, paths and counts, and never content or a secret."""

import contextlib
import logging
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

LOGGER = logging.getLogger("ccsync")

_MAX_BYTES = 256 << 10
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=\w)\?\S*=\S*")


class DebugFormatter(logging.Formatter):
    """Formats a record with its time and origin, and without anything that might be private."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s [%(process)d] %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        line = super().format(logging.makeLogRecord(vars(record) | {"exc_info": None, "exc_text": None}))
        return _URL_SECRETS.sub("", line) + _traceback_of(error)


def _traceback_of(error: BaseException | None) -> str:
    """Returns the frames and the type of an error and its causes. A message might quote a transcript, so none is."""
    if error is None:
        return ""
    cause = error.__cause__ or error.__context__
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{_traceback_of(cause)}\nTraceback (most recent call last):\n{frames}{type(error).__qualname__}"


@contextlib.contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """Sends ccsync's log to a handler, from that handler's level on, for the length of the block."""
    level = LOGGER.level
    LOGGER.setLevel(min(handler.level, LOGGER.getEffectiveLevel()))
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        handler.close()


def background_log_path(state: Path) -> Path:
    return state / "background.log"


def background_log(state: Path) -> contextlib.AbstractContextManager[None]:
    """Logs the block to a small rotating file, for work that nobody watches."""
    from logging.handlers import RotatingFileHandler

    handler = RotatingFileHandler(
        background_log_path(state), maxBytes=_MAX_BYTES, backupCount=1, encoding="utf-8", errors="replace", delay=True
    )
    handler.setLevel(logging.DEBUG)
    handler.setFormatter(DebugFormatter())
    return logging_to(handler)
