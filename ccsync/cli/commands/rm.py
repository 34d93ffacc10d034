"""`ccsync rm`."""

from typing import Any

import click

from ccsync.api.sessions import rm
from ccsync.cli import options
from ccsync.cli.completing import session_names
from ccsync.cli.render import print_result


@click.command("rm", epilog="SESSION is an id or its start, or a name or a part of one.")
@click.argument("sessions", metavar="SESSION...", nargs=-1, required=True, shell_complete=session_names)
@click.option("--purge", is_flag=True, help="For a secret: keep nothing of it, not even for 30 days.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.common(changes=True)
def command(call: options.Call, sessions: tuple[str, ...], **flags: Any) -> int:
    """Remove sessions everywhere: here, in your stores, and on each other machine at its next pull or sync.

    It takes only what is named, so the other half of a fork stays. So does a copy with turns that this machine has not
    seen. For 30 days, `ccsync pull REMOTE SESSION` brings a session back.
    """
    result = rm(*sessions, **flags, **call.api_options)
    call.output.result(result, lambda: print_result(call.output, result, f"{result.source} from {result.destination}"))
    return result.exit_code
