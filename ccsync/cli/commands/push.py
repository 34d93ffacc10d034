import click

from ccsync.cli import options
from ccsync.cli.run import Run
from ccsync.cli.transfers import conclude, push_to
from ccsync.sync.request import Maps


@click.command("push", epilog=f"{options.REMOTE_HELP}\n\n{options.SESSION_HELP}")
@options.remote
@options.sessions
@options.everything
@options.to
@options.maps
@options.code
@options.setup
@options.allow_secrets
@options.with_run(changes=True)
def command(
    run: Run, remote_name: str | None, names: tuple[str, ...], everything: bool, to: str, maps: Maps, **flags: bool
) -> int:
    """Send sessions to another machine or to a store."""
    remote = run.remotes.find(remote_name)
    request = run.request(run.scope(names, everything), to, maps, code_if_any=remote.settings.code, **flags)
    run.lock_pushes(remote)
    # A configured store that has gone is a disk that is not attached, and must not be made anew.
    destination = run.open(remote, create=not remote.name and not run.dry_run)
    result = push_to(run, remote, destination, request, run.journal(f"push {remote.label}"))
    return conclude(run, result, request.scope, str(run.claude_dir))
