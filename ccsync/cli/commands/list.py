"""`ccsync list`."""

import click

from ccsync import api
from ccsync.cli import options
from ccsync.cli.output import Output
from ccsync.cli.render import print_problems, print_where_open
from ccsync.cli.tables import size_text, table
from ccsync.model.text import age_text
from ccsync.transfer.status import Row


@click.command("list", epilog="REMOTE is a name from `ccsync remote list`, a URL, or [user@]host for SSH.")
@options.remote
@options.everything
@click.option("--search", metavar="TEXT", help="Only those with these words in a name, prompt or branch.")
@options.common()
def command(call: options.Call, remote: str | None, all: bool, search: str | None) -> int:
    """Show the current project's sessions, newest first: this machine's, or those of REMOTE."""
    found, output = api.list_sessions(remote, all=all, search=search, **call.api_options), call.output

    def as_text() -> None:
        if found.sessions:
            _print_rows(output, found.sessions)
            print_where_open(output, found.sessions)
        else:
            place = call.context.claude_dir if remote is None else found.source
            text = f'No session in {place} matches "{search}".' if search else f"No session in {place} was found."
            if not all:
                text += f" That is for {call.context.scope().here.main} alone; try --all."
            output.paragraph(text)
        print_problems(output, found.problems)

    output.result(found, as_text)
    return found.exit_code


def _print_rows(output: Output, rows: list[Row]) -> None:
    lines = [("ID", "NAME", "PROJECT", "BRANCH", "AGE", "SIZE", "")]
    for row in rows:
        shown_id, running = row.id if output.verbose else row.id[:8], "running" if row.running else ""
        lines.append(
            (shown_id, row.title, row.short_project, row.branch, age_text(row.last_used), size_text(row.bytes), running)
        )
    table(output, lines, cut=[1, 3], paths=2)
