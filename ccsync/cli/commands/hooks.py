"""`ccsync hooks`."""

import click

from ccsync.cli import options
from ccsync.hooks import install as settings
from ccsync.hooks.outbox import Outbox


@click.group("hooks")
def command() -> None:
    """Turn automatic pushing on or off."""


@command.command(epilog=options.REMOTE_HELP)
@options.remote
@options.common()
def install(call: options.Call, remote: str | None) -> None:
    """Push each session to REMOTE after every turn, in the background."""
    context, output = call.context, call.output
    target = context.remotes.find(remote)
    # A passphrase can be typed now, and never later. And a mistyped name would pass for an SSH host.
    if not (target.is_machine and target.name):
        context.open(target, create=not target.name)
    context.lock_settings()
    path = settings.install(context.claude_dir, context.state, target.name or target.url)
    text = f"From its next start, Claude Code pushes each turn to {target.label}. The hooks are in {path}"
    output.result({"remote": target.label, "settings": str(path)}, lambda: output.paragraph(text))


@command.command()
@options.common()
def uninstall(call: options.Call) -> None:
    """Stop pushing automatically, and leave settings.json as it was."""
    context, output = call.context, call.output
    context.lock_settings()
    removed = settings.uninstall(context.claude_dir, context.state)
    Outbox(context.state).clear()
    text = "Removed ccsync's hooks." if removed else "ccsync's hooks were not installed."
    output.result({"removed": removed}, lambda: output.line(text))
