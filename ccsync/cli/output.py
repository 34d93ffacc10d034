"""Everything that reaches the user: results on stdout; messages, progress and questions on stderr."""

import contextlib
import json
import logging
import os
import re
import shutil
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click
import msgspec

from ccsync.errors import CcsyncError

# Control characters, line separators, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WORTH_A_BAR = 1 << 20


def plain(text: str) -> str:
    """Text from a transcript, a bundle or a remote, with nothing in it that a terminal acts on."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _LogShower(logging.Handler):
    """Shows each of the library's messages and warnings once."""

    def __init__(self, output: "Output") -> None:
        super().__init__(logging.INFO)
        self._output = output
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if text not in self._shown:
            self._shown.add(text)
            if record.levelno >= logging.WARNING:
                self._output.warn(f"warning: {text}")
            else:
                self._output.message(text)


class Output:
    def __init__(self, *, as_json: bool = False, quiet: bool = False, verbose: bool = False) -> None:
        self.as_json, self.quiet, self.verbose = as_json, quiet, verbose
        self.can_ask = bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
        self._bar: Any = None
        self._bar_lock = threading.Lock()

    @classmethod
    def silent(cls) -> "Output":
        """For work that nobody watches."""
        output = cls(quiet=True)
        output.can_ask = False
        return output

    @contextlib.contextmanager
    def showing_log(self) -> Iterator[None]:
        logger, handler = logging.getLogger("ccsync"), _LogShower(self)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)

    def result(self, value: object, as_text: Callable[[], None]) -> None:
        if self.as_json:
            self.end_progress()
            click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
        else:
            as_text()

    def line(self, text: str = "", *, colour: str | None = None, bold: bool = False) -> None:
        if not self.quiet:
            self._write(text, False, colour, bold)

    def message(self, text: str) -> None:
        if not self.quiet:
            self._write(text, True)

    def paragraph(self, text: str, *, colour: str | None = None) -> None:
        """Wrapped on a terminal only, so that a pipe gets whole lines."""
        width = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else sys.maxsize
        for line in textwrap.wrap(plain(text), width, break_long_words=False, break_on_hyphens=False):
            self.line(line, colour=colour)

    def warn(self, text: str, hint: str = "", details: Sequence[str] = (), colour: str = "yellow") -> None:
        self._write(text, True, colour)
        for detail in details:
            self._write(f"  {detail}", True)
        if hint:
            self._write(f"hint: {hint}", True)

    def fail(self, error: CcsyncError) -> None:
        self.warn(f"error: {error.message}", error.hint, colour="red")
        self.result({"error": error.message, "hint": error.hint}, lambda: None)

    def _write(self, text: str, to_stderr: bool, colour: str | None = None, bold: bool = False) -> None:
        self.end_progress()
        text = plain(text)
        if (colour or bold) and not os.environ.get("NO_COLOR"):
            text = click.style(text, fg=colour, bold=bold)
        click.echo(text, err=to_stderr)

    def choose(self, question: str, options: Sequence[str]) -> int:
        self._write(question, True)
        for number, option in enumerate(options, start=1):
            self._write(f"{number:3}  {option}", True)
        return int(click.prompt("Number", type=click.IntRange(1, len(options)), err=True)) - 1

    def confirm(self, question: str, details: Sequence[str]) -> bool:
        self._write(question, True)
        for detail in details:
            self._write(f"  {detail}", True)
        return click.confirm("Go ahead?", default=False, err=True)

    def secret(self, question: str, *, twice: bool) -> str:
        self.end_progress()
        return str(click.prompt(plain(question), hide_input=True, confirmation_prompt=twice, err=True))

    def start(self, label: str, total: int) -> None:
        self.end_progress()
        if total >= _WORTH_A_BAR and not self.quiet and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=label, total=total, unit="B", unit_scale=True, leave=False, delay=0.3)

    def advance(self, size: int) -> None:
        with self._bar_lock:
            if self._bar is not None:  # the total is an estimate, and past it tqdm would drop the bar
                self._bar.update(min(size, self._bar.total - self._bar.n))

    def end_progress(self) -> None:
        with self._bar_lock:
            if self._bar is not None:
                self._bar.close()
                self._bar = None
