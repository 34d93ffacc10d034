"""Columns that fit the terminal, and the short forms of texts and sizes."""

import shutil
import sys
from collections.abc import Collection, Sequence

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


def lined_up(rows: Sequence[Sequence[str]], *, cut: Collection[int] = (), paths: int = -1, room: int = 0) -> list[str]:
    """Returns the rows as lines. To fit, columns in `cut` lose their end, and the column of `paths` its start."""
    # rich's own tables take a second for a thousand rows.
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    flexible = [index for index in range(len(widths)) if index in cut or index == paths]
    room = room or line_width()
    while flexible and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    return [
        _GAP.join(fitted(cell, widths[index], index == paths) for index, cell in enumerate(row)).rstrip()
        for row in cells
    ]


def line_width() -> int:
    return shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else 160


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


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


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 2] + ".."
