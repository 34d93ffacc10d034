import click

from ccsync.cli import options
from ccsync.cli.automatic import installing
from ccsync.cli.automatic.outbox import Outbox
from ccsync.cli.run import Run


@click.group("hooks")
def command() -> None:
    """Turn automatic pushing on or off."""


@command.command(epilog=options.REMOTE_HELP)
@options.remote
@options.with_run()
def install(run: Run, remote_name: str | None) -> None:
    """Push each session to REMOTE after every turn, in the background."""
    remote = run.remotes.find(remote_name)
    # A passphrase can be typed now, and never later. And a mistyped name would pass for an SSH host.
    if not (remote.is_machine and remote.name):
        run.open(remote, create=not remote.name)
    run.lock_settings()
    path = installing.install(run.claude_dir, run.state, remote.name or remote.url)
    text = f"From its next start, Claude Code pushes each turn to {remote.label}. The hooks are in {path}"
    run.output.result({"remote": remote.label, "settings": str(path)}, lambda: run.output.paragraph(text))


@command.command()
@options.with_run()
def uninstall(run: Run) -> None:
    """Stop pushing automatically, and leave settings.json as it was."""
    run.lock_settings()
    removed = installing.uninstall(run.claude_dir, run.state)
    Outbox(run.state).clear()
    text = "Removed ccsync's hooks." if removed else "ccsync's hooks were not installed."
    run.output.result({"removed": removed}, lambda: run.output.line(text))
