"""`ccsync pause`."""

import time

import click

from ccsync.arguments import parse_duration
from ccsync.cli import options
from ccsync.errors import CcsyncError, UsageError
from ccsync.model.results import as_datetime
from ccsync.service import pausing
from ccsync.service.folder import ServiceFolder
from ccsync.service.process import NOT_INSTALLED


@click.command("pause")
@click.argument("duration", metavar="[DURATION]", required=False)
@click.option("--off", is_flag=True, help="End the pause.")
@options.common()
def command(call: options.Call, duration: str | None, off: bool) -> None:
    """Stop all background work: for a DURATION such as 30min, 2h or 3d, or else until `ccsync pause --off`.

    Commands that you type still work. Afterwards, all that has changed meanwhile travels.
    """
    if off and duration is not None:
        raise UsageError("--off and a duration exclude each other", "Give one of the two.")
    until = None if duration is None else time.time() + parse_duration(duration)
    folder = ServiceFolder(call.profile.claude_dir)
    if folder.installed() is None:
        raise CcsyncError(*NOT_INSTALLED)
    if off:
        text = "The pause is over." if pausing.end_pause(folder) else "ccsync was not paused."
    else:
        pausing.pause(folder, until)
        text = pausing.pause_text(folder)
    result = {"paused": not off, "until": as_datetime(until) if until else None}
    call.output.result(result, lambda: call.output.paragraph(text))
