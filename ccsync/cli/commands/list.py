import click

from ccsync.cli import options
from ccsync.cli.run import Run
from ccsync.cli.tables import age_text, size_text, table
from ccsync.errors import UsageError
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Endpoint
from ccsync.sync.overview import Row, in_scope, rows
from ccsync.sync.results import of_problems


@click.command("list", epilog="REMOTE is a name from `ccsync remote list`, a URL, or [user@]host for SSH.")
@options.remote
@options.everything
@click.option("--search", metavar="TEXT", help="Only those with these words in a name, prompt or branch.")
@options.with_run()
def command(run: Run, remote_name: str | None, everything: bool, search: str | None) -> int:
    """Show the current project's sessions, newest first: this machine's, or those of REMOTE."""
    if search is not None and not search.strip():
        raise UsageError("--search needs a word", 'For example: --search "auth bug".')
    source: Endpoint = run.here if remote_name is None else run.open_source(run.remotes.find(remote_name))
    if isinstance(source, Machine):
        source.inventory.transcripts_only = True
    request = run.request(run.scope((), everything))
    found = rows(source.sessions() if everything else in_scope(source, run.here, request, run.state), search or "")
    problems = of_problems(source.problems)

    def as_text() -> None:
        if found:
            _print(run, found)
        else:
            place = run.claude_dir if remote_name is None else source.label
            which = f' matches "{search}"' if search else " was found"
            project = f" That is for {request.scope.here.main} alone; try --all." * (not everything)
            run.output.paragraph(f"No session in {place}{which}.{project}")
        for problem in problems:
            run.output.warn(f"skipped {problem.id or 'a file'}: {problem.reason}", problem.hint)

    run.output.result({"source": source.label, "sessions": found, "problems": problems}, as_text)
    return 3 if problems else 0


def _print(run: Run, found: list[Row]) -> None:
    lines = [
        (
            row.id if run.output.verbose else row.id[:8],
            row.title,
            row.short_project,
            row.branch,
            age_text(row.last_used),
            size_text(row.bytes),
            "running" * row.running,
        )
        for row in found
    ]
    table(run.output, [("ID", "NAME", "PROJECT", "BRANCH", "AGE", "SIZE", ""), *lines], cut=[1, 3], paths=2)
