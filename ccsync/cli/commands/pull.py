"""`ccsync pull`."""

from typing import Any

import click

from ccsync import api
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
@options.clone
@options.yes
@click.option("--since", metavar="WHEN", help="Only sessions used since: 7d, 2026-03-01.")
@options.common(changes=True)
def command(call: options.Call, remote: str | None, sessions: tuple[str, ...], **flags: Any) -> int:
    """Bring sessions from another machine or from a store."""
    return show(call.output, api.pull(remote, *sessions, **flags, **call.api_options))
