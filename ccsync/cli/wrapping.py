"""Breaks text into lines that fit a terminal. A command is never broken, so that it can be copied."""

import os
import re
import sys
from typing import TextIO

UNLIMITED = sys.maxsize

_WORD = re.compile(r" *(?:`[^`]*`|[^ ])+")  # with the spaces before it
_LAST_COMMAND = re.compile(r"(?:^|(?<=:) )(?:ccsync|claude|git|cd) .*[^.:]$")
_RESUME_LINE = re.compile(r"(cd .* &&) (claude --resume \S+)")


def room_in(stream: TextIO) -> int:
    """Returns how many cells a line may take. Only a terminal has a limit, so that a pipe gets whole lines."""
    try:
        columns = os.get_terminal_size(stream.fileno()).columns
    except (OSError, ValueError):
        return UNLIMITED
    chosen = os.environ.get("COLUMNS", "")
    if chosen.isdecimal() and int(chosen):
        columns = int(chosen)
    return (columns or 80) - 1


def width_of(text: str) -> int:
    """Returns how many cells a terminal gives the text."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrapped(text: str, room: int, lead: str = "", indent: str = "", *, may_end_in_command: bool = True) -> list[str]:
    """Returns the text as lines. The first begins with `lead`, and the others with `indent`.

    A command stands in backticks, or ends the text: alone or after a colon, with no full stop. One that is too long
    gets a line to itself, as does a path, and the terminal continues it.
    """
    if width_of(lead + text) <= room:
        return [lead + text]
    command = _LAST_COMMAND.search(text) if may_end_in_command else None
    words = _WORD.findall(text[: command.start()] if command else text)
    if command:
        words.append(command[0])
    lines = [lead + "".join(words[:1])]
    for word in words[1:]:
        # "error:" is not left alone above a path that fits no line anyway.
        if width_of(lines[-1] + word) <= room or (lines == ["error:"] and width_of(word) > room):
            lines[-1] += word
        else:
            lines.append(indent + word.lstrip(" "))
    return lines


def command_lines(command: str, room: int, indent: str) -> list[str]:
    """Returns a command as lines. A long resume line is broken after its `&&`, where a shell reads on."""
    halves = _RESUME_LINE.fullmatch(command)
    if halves and width_of(indent + command) > room:
        return [indent + halves[1], f"{indent}  {halves[2]}"]
    return [indent + command]
