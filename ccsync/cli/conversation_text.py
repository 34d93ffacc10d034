"""A conversation as lines for a terminal."""

import textwrap
from collections.abc import Iterator

import click

from ccsync.cli.tables import fitted
from ccsync.conversation import Conversation, Message, time_of
from ccsync.model.rows import Row
from ccsync.model.text import plain, time_text

_FOLDED_WIDTH = 160  # where there is no terminal


def text_lines(conversation: Conversation, width: int, *, tools: bool) -> Iterator[str]:
    """Yields the lines, with colours. A `width` of 0 wraps nothing."""
    row = conversation.row
    yield from _styled(row.title or row.id, width, bold=True)
    for text in (facts_of(row), *(note.text for note in conversation.notes)):
        yield from _styled(text, width, dim=True)
    speaker = ""
    for message in conversation.messages():
        if message.role == "user":
            speaker = message.role
            yield ""
            yield click.style("You", fg="cyan", bold=True) + click.style(f"  {when(message)}".rstrip(), dim=True)
        elif message.role in ("assistant", "tool") and speaker in ("", "user"):
            yield from ("", click.style("Claude", fg="green", bold=True))
        elif message.role == "assistant" or (speaker == "assistant" and message.role != "output"):
            yield ""
        if message.role in ("assistant", "tool", "compaction"):
            speaker = "" if message.role == "compaction" else message.role
        yield from _body(message, width, tools)


def facts_of(row: Row) -> str:
    facts = [row.id[:8], f"{row.machine}:{row.short_project}", row.branch, f"last used {time_text(row.last_used)}"]
    return ", ".join(filter(None, facts))


def when(message: Message) -> str:
    time = time_of(message.time)
    return time_text(time) if time else ""


def folded_call(message: Message, width: int) -> str:
    """Returns a tool call as one line."""
    failed = " (failed)" if message.failed else ""
    line = plain(
        f"{message.tool}: {message.text.strip().partition(chr(10))[0][:1000]}".removesuffix(": ").expandtabs(1)
    )
    return fitted(line, (width or _FOLDED_WIDTH) - len(failed)).rstrip() + failed


def safe_lines(text: str) -> list[str]:
    """Returns the lines of a text, with nothing in them that a terminal acts on."""
    return [plain(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n")]


def _body(message: Message, width: int, tools: bool) -> Iterator[str]:
    if message.role in ("user", "assistant"):
        yield from _styled(message.text, width, "  ")
    elif message.role == "compaction":
        yield from _styled(
            "--- Compacted. From here on, Claude had only a summary of the above. ---", width, fg="yellow"
        )
        yield from _styled(message.text, width, "  | ", dim=True) if tools else ()
    elif message.role == "tool" and not tools:
        yield click.style(f"  > {folded_call(message, width and width - 4)}", dim=True)
    elif message.role == "tool":
        yield from _styled(f"{message.tool}{' (failed)' * message.failed}: {message.text}", width, "  > ", fg="blue")
        yield from _styled(message.output, width, "  | ", dim=True) if message.output else ()
    else:
        yield from _styled(message.text, width, "  | " if message.role == "output" else "  * ", dim=True)


def _styled(text: str, width: int, indent: str = "", fg: str | None = None, **style: bool) -> Iterator[str]:
    for line in safe_lines(text):
        for piece in _wrapped(line, width and max(width - len(indent), 20)):
            shown = f"{indent}{piece}".rstrip()
            yield click.style(shown, fg=fg, bold=style.get("bold"), dim=style.get("dim")) if fg or style else shown


def _wrapped(line: str, width: int) -> list[str]:
    if not width or len(line) <= width:
        return [line]
    indent = " " * min(len(line) - len(line.lstrip()), width // 2)
    return textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
