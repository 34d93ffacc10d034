"""`ccsync push`."""

from typing import Any

import click

from ccsync.api.transfers import push
from ccsync.cli import options
from ccsync.cli.render import show


@click.command("push", epilog=f"{options.REMOTE_HELP}\n\n{options.SESSION_HELP}")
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
@options.allow_secrets
@click.option("--read-all", is_flag=True, help="Read every file, even if its size and time are as they were.")
@options.common(changes=True)
def command(call: options.Call, remote: str | None, sessions: tuple[str, ...], **flags: Any) -> int:
    """Send sessions to another machine or to a store."""
    return show(call.output, push(remote, *sessions, **flags, **call.api_options), is_named=bool(sessions))
