"""`ccsync list`."""

from collections import Counter

import click

from ccsync.api.sessions import list_sessions
from ccsync.cli import options
from ccsync.cli.output import Output
from ccsync.cli.render import print_problems, print_where_open
from ccsync.cli.tables import table
from ccsync.model.rows import Row
from ccsync.model.text import age_text, count_text, size_text
from ccsync.requesting import current_place


@click.command(
    "list", epilog="REMOTE is a name from `ccsync remote list`, a URL, [user@]host for SSH, or a bundle file."
)
@options.remote
@options.everything
@click.option("--search", metavar="TEXT", help="Only those with these words in a name, prompt or branch.")
@options.identity
@options.common()
def command(call: options.Call, remote: str | None, all: bool, search: str | None, identity: tuple[str, ...]) -> int:
    """Show the current project's sessions, newest first: this machine's, or those of REMOTE."""
    found, output = (
        list_sessions(remote, all=all, search=search, identity=identity, **call.api_options),
        call.output,
    )

    def as_text() -> None:
        if found.sessions:
            shown = [row for row in found.sessions if row.has_prompt or row.title or row.running or output.verbose]
            if shown:
                _print_rows(output, shown)
            if unshown := len(found.sessions) - len(shown):
                output.paragraph(f"Not shown: {count_text(unshown, 'session')} with no prompt. -v lists all.")
            print_where_open(output, shown)
        else:
            place = call.profile.claude_dir if remote is None else found.source
            text = f'No session in {place} matches "{search}".' if search else f"No session in {place} was found."
            if not (all or found.problems):
                text += f" That is for {current_place(call.profile, call.endpoints.here.scan()).main} alone; try --all."
            output.paragraph(text)
        print_problems(output, found.problems)

    output.result(found, as_text)
    return found.exit_code


def _print_rows(output: Output, rows: list[Row]) -> None:
    lines = [("ID", "NAME", "PROJECT", "BRANCH", "AGE", "SIZE", "")]
    halves = Counter(row.id for row in rows)
    for row in rows:
        shown_id = row.id if output.verbose else row.id[:8]
        remarks = ["running"] if row.running else []
        if any(each.handoff for each in row.open_on):
            remarks = ["handed off"]
        if halves[row.id] > 1:
            remarks.append(f"from {row.machine}")
        lines.append(
            (
                shown_id,
                row.title,
                row.short_project,
                row.branch,
                age_text(row.last_used),
                size_text(row.bytes),
                ", ".join(remarks),
            )
        )
    table(output, lines, cut=[1, 3], paths=2)
    for session_id in (session_id for session_id, count in halves.items() if count > 1):
        output.paragraph(f"{session_id[:8]} went on in two places. A pull keeps both halves.")
