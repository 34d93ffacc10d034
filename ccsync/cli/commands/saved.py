"""`ccsync saved`."""

import click

from ccsync.cli import options
from ccsync.cli.output import Output
from ccsync.cli.tables import lined_up
from ccsync.model.text import time_text
from ccsync.requesting import current_place
from ccsync.saved import SavedRow, hand_to_git, list_saved

_MAX_LINES = 20


@click.command("saved")
@click.argument("name", required=False)
@options.common()
def command(call: options.Call, name: str | None) -> None:
    """List the work that ccsync has replaced in this repository, or has not taken into it.

    With a NAME or a commit from that list, print a commit that git can read. To get a file back as it was before
    ccsync last changed this checkout:

    \b
      git restore --source=$(ccsync saved before) -- FILE
    """
    here = call.endpoints.here.scan()
    checkout = current_place(call.profile, here).checkout
    if name is None:
        rows = list_saved(here, checkout)
        call.output.result({"saved": rows}, lambda: _print(call.output, rows))
    else:
        row = hand_to_git(here, checkout, name)
        call.output.result(row, lambda: click.echo(row.commit))


def _print(output: Output, rows: list[SavedRow]) -> None:
    if not rows:
        output.paragraph("Nothing is saved in this repository.")
        return
    shown = rows if output.verbose else rows[:_MAX_LINES]
    table = [("COMMIT", "SAVED", "NAME", "BRANCH", "WORKTREE" if any(row.worktree for row in shown) else "")]
    table += [(row.commit[:10], time_text(row.time), row.name, row.branch, row.worktree) for row in shown]
    for line in lined_up(table):
        output.line(line)
    if len(shown) < len(rows):
        output.paragraph(f"And {len(rows) - len(shown):,} more, which -v shows.")
    output.line()
    output.paragraph("To get a file back, by a name or a commit:")
    output.command(f"git restore --source=$(ccsync saved {rows[0].name}) -- FILE")
