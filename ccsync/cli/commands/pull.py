import click

from ccsync.cli import options
from ccsync.cli.run import Run
from ccsync.cli.transfers import conclude
from ccsync.sync.request import Maps
from ccsync.sync.to_machine import to_machine


@click.command("pull", epilog=f"{options.REMOTE_HELP}\n\n{options.SESSION_HELP}")
@options.remote
@options.sessions
@options.everything
@options.to
@options.maps
@options.code
@options.setup
@click.option("--since", metavar="WHEN", callback=options.moment, help="Only sessions used since: 7d, 2026-03-01.")
@options.with_run(changes=True)
def command(
    run: Run,
    remote_name: str | None,
    names: tuple[str, ...],
    everything: bool,
    to: str,
    maps: Maps,
    since: float,
    **flags: bool,
) -> int:
    """Bring sessions from another machine or from a store."""
    remote = run.remotes.find(remote_name)
    request = run.request(
        run.scope(names, everything, since=since), to, maps, code_if_any=remote.settings.code, **flags
    )
    result = to_machine(run.open_source(remote), run.here, request, run.state, run.journal(f"pull {remote.label}"))
    return conclude(run, result, request.scope, remote.label)
