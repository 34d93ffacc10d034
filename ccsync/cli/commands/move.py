import os

import click

from ccsync.cli import options
from ccsync.cli.render import show
from ccsync.cli.run import Run
from ccsync.errors import CcsyncError
from ccsync.sync.move import move


@click.command("move")
@click.argument("old", type=click.Path())
@click.argument("new", type=click.Path())
@options.with_run(changes=True)
def command(run: Run, old: str, new: str) -> int:
    """Follow a project folder that was renamed, or cloned elsewhere, on this machine.

    Its sessions, memory and prompt history go from OLD to NEW. The folder itself is yours to move.
    """
    old, new = (os.path.abspath(os.path.expanduser(path)) for path in (old, new))
    if not os.path.isdir(new):
        raise CcsyncError(f"{new} does not exist", "Rename or clone the project first; then its sessions follow.")
    real_old, real_new = run.here.files.resolve([old, new])
    # OLD may by now be a link to NEW, and then only its typed form names the sessions.
    recorded = any(place.within(old) for _, place in run.here.locations())
    request, journal = run.request(run.scope()), run.journal(f"move {old} {new}")
    return show(run.output, move(run.here, old if recorded else real_old, real_new, request, run.state, journal))
