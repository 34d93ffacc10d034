"""What the far side has in place of a terminal, a journal and a log. Each passes on to the near side."""

import contextlib
import logging
import threading
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ccsync.debug_log import DebugFormatter
from ccsync.errors import CcsyncError
from ccsync.far import methods
from ccsync.far.contents import parts_of
from ccsync.far.link import Link
from ccsync.files.interface import CHUNK
from ccsync.machine.journal import Journal, NotMade
from ccsync.model.inventory import Content
from ccsync.model.request import UserInterface


class NearInterface(UserInterface):
    def __init__(self, link: Link) -> None:
        self._link, self._untold, self._lock = link, 0, threading.Lock()

    def start(self, label: str, total: int) -> None:
        self._untold = 0
        self._link.post(methods.START_STAGE, (label, total))

    def advance(self, size: int) -> None:
        with self._lock:
            self._untold += size
            if self._untold >= CHUNK:
                self._link.post(methods.ADVANCE, self._untold)
                self._untold = 0

    def choose(self, question: str, options: Sequence[str]) -> int:
        return self._link.call(methods.CHOOSE, (question, list(options)))

    def confirm(self, question: str, details: Sequence[str]) -> bool:
        return self._link.call(methods.CONFIRM, (question, list(details)))


class NearJournal(Journal):
    """`undo` is given where the push was, so the entries are on that disk before anything changes here."""

    def __init__(self, link: Link) -> None:
        super().__init__(Path(), "")
        self._link, self._saving = link, threading.Lock()

    def record(self, entries: Sequence[tuple[msgspec.Struct | msgspec.Raw, Content | None]]) -> None:
        if not entries:
            return
        lines = [msgspec.json.encode(entry) for entry, _ in entries]
        saved = {position: content for position, (_, content) in enumerate(entries) if content}
        if all(isinstance(entry, NotMade) for entry, _ in entries):
            with contextlib.suppress(CcsyncError):  # `undo` does without these, and clearing up must go on
                self._link.call(methods.RECORD, (lines, []))
            return
        with self._saving if saved else contextlib.nullcontext():
            if saved:
                self._link.handle_stream(methods.SAVED_BYTES, lambda _: parts_of(list(saved.values())))
            self._link.call(methods.RECORD, (lines, list(saved)))


class NearLog(logging.Handler):
    def __init__(self, link: Link, level: int) -> None:
        super().__init__(level)
        self._link = link
        self.setFormatter(DebugFormatter())

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record) if record.levelno < logging.INFO else record.getMessage()
        with contextlib.suppress(CcsyncError):
            self._link.post(methods.LOG, (record.levelno, text, getattr(record, "hint", "")))
