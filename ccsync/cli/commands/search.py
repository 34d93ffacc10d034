"""`ccsync search`."""

import click

from ccsync.arguments import parse_moment
from ccsync.cli import options
from ccsync.cli.matches import match_line
from ccsync.cli.output import Output
from ccsync.cli.tables import line_width, lined_up
from ccsync.model.text import age_text, shell_line
from ccsync.requesting import current_place
from ccsync.search.run import SearchResult, search, terms_of

_LINES, _VERBOSE_LINES = 3, 50


@click.command("search", epilog=options.SOURCE_HELP)
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.source
@options.everything
@click.option("--file", "files", metavar="PATH", multiple=True, help="Only sessions that read or changed this file.")
@options.since
@click.option(
    "--limit", type=click.IntRange(1, 10**6), default=20, metavar="N", help="At most N sessions, instead of 20."
)
@options.identity
@options.common()
def command(
    call: options.Call,
    texts: tuple[str, ...],
    source: str | None,
    all: bool,
    files: tuple[str, ...],
    since: str | None,
    limit: int,
    identity: tuple[str, ...],
) -> int:
    """Find the current project's sessions by what was said or done in them, best first. Exits 1 if none matches.

    A session must have every TEXT. One in quotes is a phrase. Case and accents do not count, and no character has a
    special meaning. Put -- before a TEXT that begins with a hyphen.
    """
    here, output = call.endpoints.here, call.output
    terms, moment = terms_of(here, texts, files), parse_moment(since)
    origin = call.endpoints.find_source(source, identity)
    inventory, lines = origin.scan(), _VERBOSE_LINES if output.verbose else _LINES
    found = search(here, inventory, terms, everything=all, since=moment, limit=limit, lines=lines)

    def as_text() -> None:
        if found.sessions:
            _print_hits(output, found)
            _print_next_step(call, found, origin.as_argument)
        else:
            output.paragraph(f"No session in {found.source} matches.")
            if not (all or inventory.is_taken_whole):
                output.paragraph(f"That is for {current_place(call.profile, here.scan()).main} alone; try --all.")
            if any(len(text.split()) > 1 for text in texts):
                output.paragraph("Without the quotes, the words may stand apart.")
        for problem in found.problems:
            output.warn(f"not searched: {problem.id or 'a file'}: {problem.reason}", problem.hint)

    output.result(found, as_text)
    if not found.sessions:
        return 1
    return 3 if found.problems else 0


def _print_hits(output: Output, found: SearchResult) -> None:
    rows = []
    for hit in found.sessions:
        half = f"from {hit.machine}" if hit.version else ""
        rows.append(
            (hit.id if output.verbose else hit.id[:8], hit.title, hit.short_project, age_text(hit.last_used), half)
        )
    headings = lined_up(rows) if output.verbose else lined_up(rows, cut=[1], paths=2)
    for hit, heading in zip(found.sessions, headings, strict=True):
        output.line(heading, bold=True)
        for match in hit.matches:
            label, before, term, after = match_line(match, 1000 if output.verbose else line_width())
            output.pieces((label, "cyan"), (before, None), (term, "yellow"), (after, None))
        output.line()


def _print_next_step(call: options.Call, found: SearchResult, source: str) -> None:
    best = found.sessions[0]
    words = ["ccsync", "show", best.id[:8]]
    if source:
        words += ["--from", source]
    if len(best.version) >= 8:
        words += ["--at", best.version[:8]]
    if found.has_more:
        call.output.line(f"These are the best {len(found.sessions)}. --limit shows more.")
    call.output.paragraph(f"To read the first: {shell_line(call.profile.style, *words)}")
