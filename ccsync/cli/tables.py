"""Columns that fit the terminal, and the short forms of titles and paths."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ccsync.cli.output import Output
from ccsync.cli.wrapping import UNLIMITED, room_in, width_of
from ccsync.model.text import plain

_GAP = "  "
_NARROWEST = 10
_WIDTH_IN_A_PIPE = 160
_MARK_OF_A_COPY = re.compile(r" \((from|at) [^()]*\)$")


class Located(NamedTuple):
    """A cell that names a thing and its folder."""

    title: str
    folder: str

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


Cell = str | Located


def table(output: Output, rows: Sequence[Sequence[Cell]], *, cut: Sequence[int] = (), paths: int = -1) -> None:
    """Prints rows, of which the first is the heading. With --verbose nothing is cut."""
    heading, *body = lined_up(rows) if output.verbose else lined_up(rows, cut=cut, paths=paths)
    output.line(heading, bold=True)
    for line in body:
        output.line(line)


def print_facts(output: Output, facts: Sequence[tuple[str, str]]) -> None:
    """Prints each name and its value. A value is never cut."""
    width = max(width_of(plain(name)) for name, _ in facts) + len(_GAP)
    for name, value in facts:
        output.paragraph(value, fitted(plain(name), width), " " * width)


def lined_up(rows: Sequence[Sequence[Cell]], *, cut: Sequence[int] = (), paths: int = -1, room: int = 0) -> list[str]:
    """Returns the rows as lines. To fit, titles in the columns of `cut` lose their end, and `paths` their start."""
    # rich's own tables take a second for a thousand rows.
    columns = [[_as_shown(cell) for cell in column] for column in zip(*rows, strict=True)]
    room = (room or line_width()) - len(_GAP) * (len(columns) - 1)
    if 0 <= paths < len(columns):  # first, since a path that loses whole folders leaves room for the titles
        width = _widths(columns, room, [*cut, paths])[paths]
        columns[paths] = [_path_within(str(cell), width) for cell in columns[paths]]
    widths = _widths(columns, room, cut)
    shown = [_column_within(column, width) for column, width in zip(columns, widths, strict=True)]
    return [_GAP.join(row).rstrip() for row in zip(*shown, strict=True)]


def _column_within(column: Sequence[Cell], width: int) -> list[str]:
    """Returns the cells at this width. Titles that would look the same without their ends lose their middles."""
    short = {cell: _within(cell, width) for cell in column}
    alike = Counter(short.values())
    for cell, text in short.items():
        if alike[text] > 1 and isinstance(cell, str) and not _MARK_OF_A_COPY.search(cell):
            start = _start(cell, (width - 2) // 2)
            short[cell] = start + fitted(cell[len(start) :], width - width_of(start), keep_end=True)
    return [fitted(short[cell], width) for cell in column]


def _as_shown(cell: Cell) -> Cell:
    if isinstance(cell, Located):
        return Located(plain(cell.title), plain(from_home(cell.folder)))
    return plain(cell)


def _widths(columns: Sequence[Sequence[Cell]], room: int, flexible: Sequence[int]) -> list[int]:
    """Returns the width of each column. The widest of the `flexible` ones gives way first. The first counts half."""
    widths = [max(width_of(str(cell)) for cell in column) for column in columns]
    while widths and sum(widths) > room and (wide := [each for each in flexible if widths[each] > _NARROWEST]):
        widths[max(wide, key=lambda each: widths[each] / (2 if each == flexible[0] else 1))] -= 1
    return widths


def _within(cell: Cell, width: int) -> str:
    if isinstance(cell, str):
        return shortened(cell, width)
    if not cell.folder or width_of(str(cell)) <= width:
        return shortened(str(cell), width)
    width -= len(", ")
    folder = _path_within(cell.folder, max(width - width_of(cell.title), width // 2))
    shorten = _path_within if ":" in cell.title else shortened  # a repository's URL
    return f"{shorten(cell.title, width - width_of(folder))}, {folder}"


def _path_within(path: str, width: int) -> str:
    """Returns as many of the last folders as fit."""
    if width_of(path) <= width:
        return path
    for separator in re.finditer(r"[/\\]", path):
        end = "..." + path[separator.start() :]
        if width_of(end) <= width:
            return end
    name = re.split(r"[/\\]", path.rstrip("/\\"))[-1]
    return fitted(name, width, keep_end=True).rstrip()


def from_home(path: str) -> str:
    """Returns a path with `~` for this machine's home, on a terminal. A pipe gets it in full."""
    home = str(Path.home())
    if sys.stdout.isatty() and path.startswith(home) and path[len(home) :][:1] in ("", "/", "\\"):
        return "~" + path.removeprefix(home)
    return path


def line_width() -> int:
    room = room_in(sys.stdout)
    return _WIDTH_IN_A_PIPE if room == UNLIMITED else room


def fitted(text: str, width: int, keep_end: bool = False) -> str:
    """Returns the text cut or padded to exactly this many cells."""
    if width_of(text) <= width:
        return text + " " * (width - width_of(text))
    return ".." + _start(text[::-1], width - 2)[::-1] if keep_end else _start(text, width - 2) + ".."


def _start(text: str, width: int) -> str:
    if text.isascii():
        return text[:width]
    from rich.cells import set_cell_size

    return set_cell_size(text, width)


def shortened(text: str, width: int) -> str:
    """Returns a title cut to at most this many cells. A last "(from laptop)" stays, since it tells two copies apart."""
    if width_of(text) <= width:
        return text
    mark = _MARK_OF_A_COPY.search(text)
    if mark and width - width_of(mark[0]) >= len("abcd.."):
        return fitted(text[: mark.start()], width - width_of(mark[0])) + mark[0]
    return fitted(text, width)
