from collections import Counter

import click

from ccsync.cli import options
from ccsync.cli.automatic.outbox import LastPush, Outbox
from ccsync.cli.run import Run
from ccsync.cli.tables import ago_text, table
from ccsync.errors import CcsyncError
from ccsync.machine.machine import Machine
from ccsync.sync.overview import Standing, in_scope, standings
from ccsync.sync.results import count_text, of_problems

_ADVICE = {"ahead": "push", "only-here": "push", "behind": "pull", "only-there": "pull", "diverged": "sync"}


@click.command("status", epilog=options.REMOTE_HELP)
@options.remote
@options.everything
@options.with_run()
def command(run: Run, remote_name: str | None, everything: bool) -> int:
    """Show which sessions are ahead of REMOTE, behind it, diverged or running, and the last automatic push."""
    remote, outbox = run.remotes.find(remote_name), Outbox(run.state)
    last, waiting = outbox.last_push(), len(outbox.waiting())
    try:
        other = run.open_source(remote)
    except CcsyncError:
        if not run.output.as_json:  # being offline is when this matters most
            _print_automatic(run, last, waiting)
        raise
    request = run.request(run.scope((), everything))
    ids = {session.id for end in (run.here, other) for session in in_scope(end, run.here, request, run.state)}
    forgotten = {} if isinstance(other, Machine) else other.catalog.facts.forgotten
    found, problems = standings(run.here, other, ids, forgotten), of_problems([*run.here.problems, *other.problems])

    def as_text() -> None:
        run.output.line(f"{run.here.label} compared with {other.label}", bold=True)
        _print_standings(run, found, " ".join([*filter(None, [remote_name]), *["--all"] * everything]))
        _print_automatic(run, last, waiting)
        for problem in problems:
            run.output.warn(f"skipped {problem.id or 'a file'}: {problem.reason}", problem.hint)

    ends = {"here": run.here.label, "remote": other.label}
    run.output.result(
        ends | {"sessions": found, "problems": problems, "last_automatic_push": last, "waiting": waiting}, as_text
    )
    return 3 if problems else 0


def _print_standings(run: Run, found: list[Standing], arguments: str) -> None:
    shown = [s for s in found if run.output.verbose or s.state != "same" or s.running_here or s.running_there]
    lines = [(each.id[:8], each.title, each.state, _running(each)) for each in shown]
    if lines:
        table(run.output, [("ID", "NAME", "STATE", ""), *lines], cut=[1])
    counts = Counter(each.state for each in found)
    run.output.line(f"Sessions: {', '.join(f'{count:,} {state}' for state, count in counts.most_common()) or 'none'}.")
    if verbs := {_ADVICE[state] for state in counts if state in _ADVICE}:
        run.output.line(f"To even them out: ccsync {verbs.pop() if len(verbs) == 1 else 'sync'} {arguments}".rstrip())


def _running(standing: Standing) -> str:
    ends = ["here"] * standing.running_here + ["there"] * standing.running_there
    return f"running {' and '.join(ends)}" if ends else ""


def _print_automatic(run: Run, last: LastPush | None, waiting: int) -> None:
    if last and last.error:
        run.output.warn(
            f"The last automatic push, to {last.remote}, failed {ago_text(last.time)}: {last.error}", last.hint
        )
    elif last:
        run.output.line(f"Last automatic push: to {last.remote}, {ago_text(last.time)}.")
    if waiting:
        run.output.line(f"Waiting for the next automatic push: {count_text(waiting, 'session')}.")
