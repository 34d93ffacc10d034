"""Columns that fit the terminal, and the short forms of sizes and ages."""

import shutil
import sys
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from rich.cells import cell_len, set_cell_size

from ccsync.cli.output import Output, plain
from ccsync.model.times import DAY

_GAP = "  "
_NARROWEST = 10
_AGES = (("y", 365 * DAY), ("mo", 30 * DAY), ("d", DAY), ("h", 3600), ("min", 60))


def table(output: Output, rows: Sequence[Sequence[str]], *, cut: Collection[int] = (), paths: int = -1) -> None:
    """The first row is the heading. Columns in `cut` lose their end to fit, and the column of `paths` its start."""
    heading, *body = lined_up(rows, cut=() if output.verbose else cut, paths=-1 if output.verbose else paths)
    output.line(heading, bold=True)
    for line in body:
        output.line(line)


def lined_up(rows: Sequence[Sequence[str]], *, cut: Collection[int] = (), paths: int = -1) -> list[str]:
    # rich's own tables take a second for a thousand rows.
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    flexible = [index for index in range(len(widths)) if index in cut or index == paths]
    room = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else 160
    while flexible and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    return [
        _GAP.join(_fitted(cell, widths[index], index == paths) for index, cell in enumerate(row)).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _fitted(text: str, width: int, keep_end: bool) -> str:
    if _width(text) <= width:
        return text + " " * (width - _width(text))
    return ".." + set_cell_size(text[::-1], width - 2)[::-1] if keep_end else set_cell_size(text, width - 2) + ".."


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 2] + ".."


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def age_text(then: datetime) -> str:
    seconds = (datetime.now(UTC) - then).total_seconds()
    return next((f"{int(seconds / length)}{unit}" for unit, length in _AGES if seconds >= length), "now")


def ago_text(then: datetime) -> str:
    return "just now" if (age := age_text(then)) == "now" else f"{age} ago"
