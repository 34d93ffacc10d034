"""Everything that reaches the user: results on stdout; messages, progress and questions on stderr."""

import contextlib
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import click
import msgspec

from ccsync.cli.wrapping import command_lines, room_in, wrapped
from ccsync.debug_log import DebugFormatter, logging_to
from ccsync.errors import CcsyncError
from ccsync.files.system import is_terminal
from ccsync.model.inventory import Progress
from ccsync.model.request import UserInterface
from ccsync.model.results import Result
from ccsync.model.text import plain

_WORTH_A_BAR = 1 << 20
_PASSWORD = re.compile(r"(://[^/\s:@]*):\S*@")


class _LogShower(logging.Handler):
    """Shows each of the library's messages and warnings once, and its debug log if that was asked for."""

    def __init__(self, output: "Output", level: int) -> None:
        super().__init__(level)
        self.setFormatter(DebugFormatter())
        self._output = output
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.INFO:
            for line in self.format(record).split("\n"):
                click.echo(plain(line), err=True)
            return
        text = record.getMessage()
        if text in self._shown:
            return
        self._shown.add(text)
        if record.levelno >= logging.WARNING:
            self._output.warn(f"warning: {text}", getattr(record, "hint", ""))
        else:
            self._output.message(text)


class Output(UserInterface):
    """Prints results, messages and progress, and asks questions where there is a terminal."""

    def __init__(self, *, as_json: bool = False, quiet: bool = False, verbose: bool = False) -> None:
        self.as_json, self.quiet, self.verbose = as_json, quiet, verbose
        self.can_ask = is_terminal(sys.stdin) and is_terminal(sys.stderr)
        self.on_pulled: Callable[[Result], None] | None = None
        self.has_warned = False
        self._diverted: Progress | None = None
        self._held_back: list[tuple[str, bool, str | None, bool]] = []
        self.notice = ""  # the last warning or message, for a full screen that covers it
        self._bar: Any = None
        self._bar_lock = threading.Lock()

    def showing_log(self, *, debug: bool) -> contextlib.AbstractContextManager[None]:
        return logging_to(_LogShower(self, logging.DEBUG if debug else logging.INFO))

    @contextlib.contextmanager
    def diverted_to(self, progress: Progress) -> Iterator[None]:
        """Leaves the terminal alone during the block. Progress goes elsewhere, and warnings wait."""
        self._diverted = progress
        try:
            yield
        finally:
            self._diverted = None
            while self._held_back:
                self._write(*self._held_back.pop(0))

    def pulled(self, result: Result) -> None:
        if self.on_pulled:
            self.on_pulled(result)

    def result(self, value: object, as_text: Callable[[], None]) -> None:
        """Prints a command's result: `value` with --json, and otherwise whatever `as_text` prints."""
        if self.as_json:
            self.end_progress()
            click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
        else:
            as_text()

    def line(self, text: str = "", *, colour: str | None = None, bold: bool = False) -> None:
        if not self.quiet:
            self._write(text, False, colour, bold)

    def pieces(self, *pieces: tuple[str, str | None]) -> None:
        """Prints a line of texts, each with its colour."""
        if not self.quiet:
            self.end_progress()
            line = "".join(click.style(plain(text), fg=colour) if colour else plain(text) for text, colour in pieces)
            click.echo(click.unstyle(line) if os.environ.get("NO_COLOR") else line)

    def message(self, text: str) -> None:
        """Prints to stderr, unless it is to be quiet."""
        self.notice = self.notice if self.has_warned else text
        if not (self.quiet or self._diverted):
            self.tell(text)

    def paragraph(
        self, text: str, lead: str = "", indent: str = "", *, colour: str | None = None, bold: bool = False
    ) -> None:
        """Prints text, wrapped on a terminal. Its first line begins with `lead`, and the others with `indent`."""
        for line in wrapped(plain(text), room_in(sys.stdout), lead, indent):
            self.line(line, colour=colour, bold=bold)

    def command(self, command: str, indent: str = "  ", *, colour: str | None = None) -> None:
        """Prints a command for the user to copy."""
        for line in command_lines(plain(command), room_in(sys.stdout), indent):
            self.line(line, colour=colour)

    def warn(self, text: str, hint: str = "", details: Sequence[str] = (), colour: str = "yellow") -> None:
        """Prints to stderr, even with --quiet."""
        self.has_warned, self.notice = True, text
        self.tell(text, indent="  ", colour=colour)
        for detail in details:
            self.tell(detail, "  ", "    ")
        if hint:
            for line in wrapped(plain(hint), room_in(sys.stderr), "hint: ", "  "):
                self._write(line, True)

    def fail(self, error: CcsyncError, more_fields: Mapping[str, object] = {}) -> None:
        message = _PASSWORD.sub(r"\1:PASSWORD@", error.message)  # any argument may be a URL in the wrong place
        self.warn(f"error: {message}", error.hint, colour="red")
        self.result({"error": message, "hint": error.hint, **more_fields}, lambda: None)

    def tell(self, text: str, lead: str = "", indent: str = "", colour: str | None = None) -> None:
        """Prints to stderr, wrapped on a terminal. An error such as "skipped: git has locked it" is no command."""
        for line in wrapped(plain(text), room_in(sys.stderr), lead, indent, may_end_in_command=False):
            self._write(line, True, colour)

    def _write(self, text: str, to_stderr: bool, colour: str | None = None, bold: bool = False) -> None:
        if self._diverted:
            self._held_back.append((text, to_stderr, colour, bold))
            return
        self.end_progress()
        text = plain(text)
        if (colour or bold) and not os.environ.get("NO_COLOR"):
            text = click.style(text, fg=colour, bold=bold)
        click.echo(text, err=to_stderr)

    def choose(self, question: str, options: Sequence[str], default: int | None = None) -> int:
        self.tell(question)
        for number, option in enumerate(options, start=1):
            self.tell(option, f"{number:3}  ", "     ")
        usual = None if default is None else default + 1
        return int(click.prompt("Number", usual, type=click.IntRange(1, len(options)), err=True)) - 1

    def confirm(self, question: str, details: Sequence[str]) -> bool:
        self.tell(question)
        for detail in details:
            self.tell(detail, "  ", "    ")
        return click.confirm("Go ahead?", default=False, err=True)

    def secret(self, question: str, *, twice: bool) -> str:
        self.end_progress()
        return str(click.prompt(plain(question), hide_input=True, confirmation_prompt=twice, err=True))

    def start(self, label: str, total: int) -> None:
        self.end_progress()
        if self._diverted:
            self._diverted.start(label, total)
        elif total >= _WORTH_A_BAR and not self.quiet and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=label, total=total, unit="B", unit_scale=True, leave=False, delay=0.3)

    def advance(self, size: int) -> None:
        if self._diverted:
            self._diverted.advance(size)
        with self._bar_lock:
            if self._bar is not None:  # the total is an estimate, and past it tqdm would drop the bar
                self._bar.update(min(size, self._bar.total - self._bar.n))

    def end_progress(self) -> None:
        with self._bar_lock:
            if self._bar is not None:
                self._bar.close()
                self._bar = None
