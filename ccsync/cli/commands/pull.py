"""`ccsync pull`."""

from typing import Any

import click

from ccsync.api.transfers import pull
from ccsync.cli import options
from ccsync.cli.render import show


@click.command("pull", epilog=f"{options.REMOTE_HELP}\n\n{options.SESSION_HELP}")
@options.remote
@options.sessions
@options.everything
@options.to
@options.maps
@options.code
@options.no_code
@options.on_code_conflict
@options.setup
@options.no_setup
@options.delete_missing
@options.clone
@options.yes
@options.since
@options.at
@options.common(changes=True)
def command(call: options.Call, remote: str | None, sessions: tuple[str, ...], **flags: Any) -> int:
    """Bring sessions from another machine or from a store.

    With --at, one session comes as a store had it then. If this machine has later turns, it arrives as a session of
    its own. `ccsync store versions` lists the states.
    """
    return show(call.output, pull(remote, *sessions, **flags, **call.api_options), is_named=bool(sessions))
