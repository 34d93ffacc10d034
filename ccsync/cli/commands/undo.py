import click

from ccsync.cli import options
from ccsync.cli.render import show
from ccsync.cli.run import Run
from ccsync.sync.undo import undo


@click.command("undo")
@options.with_run(changes=True)
def command(run: Run) -> int:
    """Take back the last run that changed a machine.

    A session that has changed since is skipped. Run it again to go further back.
    """
    run.lock()
    result = undo(run.state, lambda was: run.open_machine(was.url, was.machine) if was.url else run.here, run.dry_run)
    return show(run.output, result)
