"""`ccsync move`."""

from typing import Any

import click

from ccsync.api.sessions import move
from ccsync.cli import options
from ccsync.cli.render import show


@click.command("move")
@click.argument("old", type=click.Path())
@click.argument("new", type=click.Path())
@options.common(changes=True)
def command(call: options.Call, **flags: Any) -> int:
    """Follow a project folder that was renamed, or cloned elsewhere, on this machine.

    Its sessions, memory, prompt history, MCP servers and git worktrees go from OLD to NEW, and settings that name OLD
    are listed. The folder itself is yours to move.
    """
    return show(call.output, move(**flags, **call.api_options))
