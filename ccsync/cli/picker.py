"""The picker of `resume`: a line to search with, the sessions, and a preview of the chosen one."""

import os
import sys
import textwrap
from collections.abc import Sequence
from functools import partial

import click
from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output import create_output

from ccsync.cli.matches import match_line
from ccsync.cli.output import Output
from ccsync.cli.tables import fitted, lined_up, shortened
from ccsync.model.items import Session
from ccsync.model.rows import row_of
from ccsync.model.text import age_text, count_text, plain, time_text
from ccsync.search.as_you_type import Candidate, Entry, LiveSearch

_PREVIEW_HEIGHT = 7
_OTHER_LINES = 3  # the query, the rule and the keys
_MAX_NUMBERED = 15
_KEYS = "Enter resumes   Up/Down choose   Tab {}   Esc quits"


def pick(output: Output, candidates: Sequence[Candidate], typed: str) -> Session:
    """Lets the user choose. It starts with the current project's sessions, if there are any."""
    if os.environ.get("TERM") == "dumb":
        return _by_number(output, [each for each in candidates if each.is_in_project] or candidates)
    output.end_progress()
    picker = _Picker(output, candidates, typed)
    with output.diverted_to(picker.search), picker.search.running():
        try:
            chosen = picker.application.run()
        except EOFError:  # the terminal has gone
            chosen = None
    if chosen is None:
        raise click.exceptions.Exit(130)
    return chosen


def _by_number(output: Output, candidates: Sequence[Candidate]) -> Session:
    lines = []
    for row in (row_of(each.session) for each in candidates[:_MAX_NUMBERED]):
        where = f"{row.machine}:{row.short_project}"
        lines.append((shortened(row.title, 30), shortened(where, 34), age_text(row.last_used)))
    return candidates[output.choose("Which session?", lined_up(lines))].session


class _Picker:
    def __init__(self, output: Output, candidates: Sequence[Candidate], typed: str) -> None:
        self._output = output
        self._everything = not any(each.is_in_project for each in candidates)
        self._query = Buffer(document=Document(typed), multiline=False, on_text_changed=lambda _: self._ask())
        self._entries: list[Entry] = []
        self._chosen: Candidate | None = None  # None follows the best match
        self._top = 0
        self._is_waiting = False  # Enter came before the answer to what was typed
        self._is_stale = True
        windows = [
            Window(BufferControl(self._query, input_processors=[BeforeInput("Search: ", "bold")]), height=1),
            Window(FormattedTextControl(self._notice), height=lambda: len(self._notice())),
            Window(FormattedTextControl(self._list)),
            Window(FormattedTextControl(self._rule), height=1),
            Window(FormattedTextControl(self._preview), height=self._preview_height),
            Window(FormattedTextControl(self._keys), height=1),
        ]
        self.application: Application[Session | None] = Application(
            Layout(HSplit(windows)),
            key_bindings=self._bindings(),
            full_screen=True,
            refresh_interval=0.3,
            before_render=lambda _: self._take_results(),
            output=create_output(sys.stderr),  # stdout may be for --json
        )
        self.application.ttimeoutlen = 0.05
        self.search = LiveSearch(candidates, self._on_change)
        self._ask()

    def _bindings(self) -> KeyBindings:
        bindings = KeyBindings()
        for key, rows in {"up": -1, "c-p": -1, "down": 1, "c-n": 1, "pageup": -10, "pagedown": 10}.items():
            bindings.add(key)(partial(self._move, rows))
        for key in ("escape", "c-c", "c-g"):
            bindings.add(key, eager=True)(lambda event: event.app.exit(result=None))
        bindings.add("tab")(self._switch_scope)
        bindings.add("enter")(self._accept)
        return bindings

    # What the keys do

    def _ask(self) -> None:
        self._chosen, self._is_waiting, self._is_stale = None, False, True
        self.search.ask(self._query.text, everything=self._everything)

    def _on_change(self) -> None:
        self._is_stale = True
        self.application.invalidate()

    def _take_results(self) -> None:
        is_busy = self.search.is_busy
        if self._is_stale or self._is_waiting:
            self._is_stale = False
            self._entries = self.search.entries()
        entry = self._entries[self._position] if self._entries else None
        if self._is_waiting and entry and (self._chosen or not entry.is_stale):
            self._is_waiting = False
            self.application.exit(result=entry.candidate.session)
        self._is_waiting = self._is_waiting and is_busy

    @property
    def _position(self) -> int:
        return next((index for index, entry in enumerate(self._entries) if entry.candidate is self._chosen), 0)

    def _move(self, rows: int, _: KeyPressEvent) -> None:
        self._take_results()
        if self._entries:
            self._chosen = self._entries[min(max(self._position + rows, 0), len(self._entries) - 1)].candidate

    def _switch_scope(self, _: KeyPressEvent) -> None:
        self._everything = not self._everything
        self._ask()

    def _accept(self, _: KeyPressEvent) -> None:
        self._is_waiting = not self.application.is_done
        self._take_results()

    # What is drawn

    @property
    def _width(self) -> int:
        return self.application.output.get_size().columns - 1

    def _preview_height(self) -> int:
        return max(min(_PREVIEW_HEIGHT, (self.application.output.get_size().rows - _OTHER_LINES) // 3), 0)

    def _notice(self) -> StyleAndTextTuples:
        lines = textwrap.wrap(plain(self._output.notice), max(self._width, 10), max_lines=2, placeholder="..")
        return [(_colour("ansiyellow"), f"{line}\n") for line in lines]

    def _list(self) -> StyleAndTextTuples:
        if not self._entries:
            wider = "" if self._everything else " in this project. Tab searches all"
            return [("", "  Searching..." if self.search.is_busy else f"  Nothing matches{wider}.")]
        taken = self._preview_height() + _OTHER_LINES + len(self._notice())
        height = max(self.application.output.get_size().rows - taken, 1)
        position = self._position
        self._top = min(max(self._top, position - height + 1), position)
        cells = []
        for entry in self._entries[self._top : self._top + height]:
            row = row_of(entry.candidate.session)
            where = "open" if row.running and not entry.candidate.source.url else row.machine
            cells.append((row.title or row.id, row.short_project * self._everything, where, age_text(row.last_used)))
        lines: StyleAndTextTuples = []
        for index, line in enumerate(lined_up(cells, cut=[0, 2], paths=1, room=self._width - 2), self._top):
            style, mark = ("reverse", ">") if index == position else ("", " ")
            lines.append((style, fitted(f"{mark} {line}", self._width) + "\n"))
        return lines

    def _rule(self) -> StyleAndTextTuples:
        scope = "all projects" if self._everything else "this project"
        text = self.search.status or f"{count_text(len(self._entries), 'session')} in {scope}"
        return [("", fitted(plain(f"-- {text} ").ljust(self._width, "-"), self._width))]

    def _preview(self) -> StyleAndTextTuples:
        if not self._entries:
            return []
        candidate, matches, _ = self._entries[self._position]
        row, width = row_of(candidate.session), self._width
        facts = [row.id[:8], time_text(row.last_used), f"{row.machine}:{row.short_project}", row.branch]
        pieces: StyleAndTextTuples = [("bold", fitted(plain("  ".join(facts)), width) + "\n")]
        for match in matches:
            label, before, term, after = match_line(match, width)
            pieces += [
                (_colour("ansicyan"), label),
                ("", before),
                (f"bold {_colour('ansiyellow')}", term),
                ("", f"{after}\n"),
            ]
        lines_each = 1 if matches else 3
        for label, text in (("Last:", row.last_prompt), ("Answer:", candidate.session.outline.last_answer)):
            lines = textwrap.wrap(plain(text), max(width - 12, 10), max_lines=lines_each, placeholder="..")
            for index, line in enumerate(lines):
                pieces += [(_colour("ansicyan"), f"  {'' if index else label:10}"), ("", f"{line}\n")]
        return pieces

    def _keys(self) -> StyleAndTextTuples:
        return [("reverse", fitted(_KEYS.format("this project" if self._everything else "all projects"), self._width))]


def _colour(name: str) -> str:
    return "" if os.environ.get("NO_COLOR") else name
