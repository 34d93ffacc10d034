"""Columns that fit the terminal, and the short forms of texts and sizes."""

import shutil
import sys
from collections.abc import Collection, Sequence

from rich.cells import cell_len, set_cell_size

from ccsync.cli.output import Output
from ccsync.model.text import plain

_GAP = "  "
_NARROWEST = 10


def table(output: Output, rows: Sequence[Sequence[str]], *, cut: Collection[int] = (), paths: int = -1) -> None:
    """Prints rows, of which the first is the heading. With --verbose nothing is cut."""
    heading, *body = lined_up(rows) if output.verbose else lined_up(rows, cut=cut, paths=paths)
    output.line(heading, bold=True)
    for line in body:
        output.line(line)


def lined_up(rows: Sequence[Sequence[str]], *, cut: Collection[int] = (), paths: int = -1) -> list[str]:
    """Returns the rows as lines. To fit, columns in `cut` lose their end, and the column of `paths` its start."""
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
    if keep_end:
        return ".." + set_cell_size(text[::-1], width - 2)[::-1]
    return set_cell_size(text, width - 2) + ".."


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 2] + ".."


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
