"""`ccsync show`."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import click
from msgspec.structs import replace

from ccsync.cli import options
from ccsync.cli.completing import session_names
from ccsync.cli.conversation_markdown import markdown_lines
from ccsync.cli.conversation_text import text_lines
from ccsync.cli.output import Output
from ccsync.conversation import Conversation, Message, read
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.private import write_atomically
from ccsync.model.text import count_text
from ccsync.transfer.secrets import Masker, secrets_in


@click.command("show", epilog=options.SOURCE_HELP)
@click.argument("name", metavar="[SESSION]", required=False, shell_complete=session_names)
@options.source
@click.option("--tools", is_flag=True, help="Tool calls in full, with their output.")
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help="Only the last N prompts, with their answers.")
@options.at
@click.option("-o", "--output", "file", metavar="FILE.md", help="Write Markdown, with secrets masked.")
@options.identity
@options.common()
def command(
    call: options.Call,
    name: str | None,
    source: str | None,
    tools: bool,
    last: int | None,
    at: str | None,
    file: str | None,
    identity: tuple[str, ...],
) -> None:
    """Read a session as Claude Code would resume it. Nothing is restored.

    SESSION is an id or its start, a name or a part of one, or a bundle file with one session. With none, it is your
    latest conversation in the current project.
    """
    output = call.output
    target = _checked_target(file) if file is not None else None
    if name and source is None and _is_a_bundle(call, name):
        name, source = None, name
    origin = call.endpoints.find_source(source, identity)
    conversation = read(call.endpoints.here, origin, name, at=at, last=last or 0, tools=tools)
    if target:
        _write_markdown(output, conversation, target, tools)
    elif output.as_json:
        fields = {"source": conversation.source, "session": conversation.row, "notes": conversation.notes}
        output.result(fields | {"messages": list(conversation.messages())}, lambda: None)
    elif not output.quiet:
        width = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else 0
        _page(call, text_lines(conversation, width, tools=tools))


def _is_a_bundle(call: options.Call, name: str) -> bool:
    """A session may well be named after a file of its project."""
    from ccsync.bundle.bundle_file import looks_like_a_bundle

    if not call.endpoints.is_bundle_file(name):
        return False
    return name.endswith(".ccsync") or looks_like_a_bundle(Path(name).expanduser())


def _checked_target(file: str) -> Path:
    path = Path(file).expanduser()
    if path.suffix.lower() not in (".md", ".markdown"):  # a slip after -o must not cost a transcript or a bundle
        raise UsageError(f"{file} is not the name of a Markdown file", "Give -o a name that ends in .md.")
    if not path.parent.is_dir():
        raise UsageError(f"the folder {path.parent} does not exist", "Make it first.")
    if path.exists() and not _is_own_export(path):
        raise CcsyncError(f"{path} exists, and is not as `ccsync show` wrote it", "Give -o another name, or delete it.")
    return path


def _last_line(body: bytes) -> bytes:
    """Returns the comment that ends an export. It tells that a later one may take its place."""
    return b"<!-- ccsync show %b -->\n" % hashlib.sha256(body).hexdigest()[:16].encode()


def _is_own_export(path: Path) -> bool:
    data = path.read_bytes()
    body = data[: -len(_last_line(b""))]
    return data in (b"", body + _last_line(body))


def _write_markdown(output: Output, conversation: Conversation, path: Path, tools: bool) -> None:
    texts = (f"{message.text}\n{message.output or ''}" for message in conversation.messages())
    masker = Masker(secrets_in(conversation.transcript(), texts))

    def masked_messages() -> Iterator[Message]:  # before a line is cut or escaped, which would disguise a secret
        for message in conversation.messages():
            yield replace(message, text=masker.masked(message.text), output=masker.masked(message.output or ""))

    row = replace(conversation.row, title=masker.masked_excerpt(conversation.row.title))
    lines = markdown_lines(conversation._replace(row=row, messages=masked_messages), tools=tools)
    body = "".join(f"{line}\n" for line in (*lines, "")).encode("utf-8", "replace")
    write_atomically(path, body + _last_line(body))
    masked = f"Masked secrets in {count_text(masker.count, 'place')}" if masker.count else "No secret was found"
    text = f"Wrote {path}. {masked}. Not every secret can be found, so read it before you pass it on."
    output.result({"file": str(path), "masked": masker.count}, lambda: output.paragraph(text))


def _page(call: options.Call, lines: Iterable[str]) -> None:
    """Prints the lines, in a pager if they do not fit on the terminal."""
    call.output.end_progress()
    lines = map(click.unstyle, lines) if os.environ.get("NO_COLOR") else iter(lines)
    height = shutil.get_terminal_size().lines
    first = list(islice(lines, height))
    if len(first) < height or not (call.output.can_ask and sys.stdout.isatty()):
        for line in chain(first, lines):
            click.echo(line)
        return
    call.leave_ctrl_c_alone()  # in a pager it only stops a search
    click.echo_via_pager(f"{line}\n" for line in chain(first, lines))
