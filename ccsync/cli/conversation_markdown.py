"""A conversation as Markdown. Claude's answers keep their formatting, but can bring no HTML and load no image."""

import re
from collections.abc import Iterator

from ccsync.cli.conversation_text import facts_of, folded_call, safe_lines, when
from ccsync.conversation import Conversation, Message

_PUNCTUATION = re.compile(r"[\\`*_\[\]<>#|~&$!]")
_BLOCK_START = re.compile(r"^(\d*)([-+=.)])")
_FENCE = re.compile(r"(\s*)(`{3,}(?!.*`)|~{3,})(.*)")
# What is escaped or is code stays, unless a table could cut it at a |. The rest would open HTML, an image or code.
_IN_PROSE = re.compile(r"(\\.|(?<!`)(`+)(?!`)(?:[^|]*?|[^<!]*?)(?<!`)\2(?!`))|[<`]|!(?=\[)")


def markdown_lines(conversation: Conversation, *, tools: bool) -> Iterator[str]:
    row = conversation.row
    yield f"# {' '.join(_as_text(row.title or row.id))}"
    for text in (facts_of(row), *(note.text for note in conversation.notes)):
        yield from ("", *_as_text(text))
    speaker = previous = ""
    for message in conversation.messages():
        if message.role == "user":
            speaker = "You"
            yield from ("", f"## You, {when(message)}".removesuffix(", "))
        elif message.role in ("assistant", "tool") and speaker != "Claude":
            speaker = "Claude"
            yield from ("", "## Claude")
        if tools or not previous == message.role == "tool":
            yield ""
        previous = message.role
        yield from _body(message, tools)


def _body(message: Message, tools: bool) -> Iterator[str]:
    if message.role == "assistant":
        yield from _answer(message.text)
    elif message.role == "user":
        yield from (f"> {line}  " if line else ">" for line in _as_text(message.text))
    elif message.role == "compaction":
        yield from ("---", "", "*Compacted. From here on, Claude had only a summary of the above.*")
        yield from ("", *_fenced(message.text)) if tools else ()
    elif message.role == "tool" and not tools:
        yield f"- {_code(folded_call(message, 120))}"
    elif message.role == "tool":
        yield from (_code(message.tool) + " (failed)" * message.failed, "", *_fenced(message.text))
        yield from ("", *_fenced(message.output)) if message.output else ()
    elif message.role == "output":
        yield from _fenced(message.text)
    else:
        yield _code(" ".join(safe_lines(message.text)))


def _as_text(text: str) -> list[str]:
    lines = []
    for line in safe_lines(text):
        escaped = _BLOCK_START.sub(r"\1\\\2", _PUNCTUATION.sub(r"\\\g<0>", line.lstrip()))
        lines.append("\u00a0" * (len(line) - len(line.lstrip())) + escaped)
    return lines


def _backticks_for(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks, space = _backticks_for(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{text}{space}{ticks}"


def _fenced(text: str, language: str = "") -> list[str]:
    fence = _backticks_for(text, 3)
    return [fence + language, *safe_lines(text), fence]


def _answer(text: str) -> Iterator[str]:
    """Each block of code is written anew, at the margin and closed, so that every renderer agrees where it ends."""
    lines = iter(safe_lines(text))
    for line in lines:
        opening = _FENCE.fullmatch(line)
        if not opening:
            yield _IN_PROSE.sub(lambda found: found[1] or f"\\{found[0]}", line)
            continue
        indent, fence, language = opening.groups()
        code = []
        for inner in lines:
            if inner.strip().startswith(fence) and not inner.strip().strip(fence[0]):
                break
            code.append(inner.removeprefix(indent))
        yield from _fenced("\n".join(code), re.sub(r"[^\w+#-].*", "", language.strip()))
