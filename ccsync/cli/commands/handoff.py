"""`ccsync handoff`."""

import subprocess
from typing import Any

import click

from ccsync.api.handoffs import handoff
from ccsync.cli import options
from ccsync.cli.completing import remote_names, session_names
from ccsync.cli.output import Output
from ccsync.cli.render import print_notes, print_result
from ccsync.errors import UsageError
from ccsync.handing.common import Handoff
from ccsync.model.presence import HANDOFF_WORDS


@click.command("handoff", cls=options.WithClaudeArguments)
@click.argument("host", shell_complete=remote_names)
@click.argument("session", metavar="[SESSION] [-- CLAUDE_ARGS]", required=False, shell_complete=session_names)
@click.option("--prompt", metavar="TEXT", default="", help="What Claude is to do there.")
@click.option("--attach", is_flag=True, help="Then show it in this terminal.")
@click.option("--back", is_flag=True, help="Stop it there once it is idle, and bring it here.")
@click.option("--now", is_flag=True, help="With --back: stop it in the middle of a turn.")
@click.option("--forget", is_flag=True, help="Go on here, though HOST is out of reach.")
@options.to
@options.clone
@options.no_code
@options.on_code_conflict
@options.yes
@options.common(changes=True)
def command(call: options.Call, host: str, session: str | None, attach: bool, **flags: Any) -> int:
    """Send a session and its code to HOST, and resume it there in the background.

    With no SESSION it is your latest conversation in the current project, and with --back the one that is on HOST.
    Nothing moves unless it can start there. If the link breaks, the same command finishes the job.
    """
    output, is_away = call.output, not (flags["back"] or flags["forget"])
    if attach and not is_away:
        raise UsageError("--attach is for a session that stays there", "Leave it out.")
    if attach and not (output.can_ask or call.dry_run):
        raise UsageError("--attach needs a terminal", "Leave it out.")
    claude_args = click.get_current_context().meta["for_claude"]
    done = handoff(host, session, claude_args=claude_args, **flags, **call.api_options)
    output.result(done, lambda: _print(output, done, is_away, call.dry_run))
    if attach and done.attach and not (output.as_json or call.dry_run):
        call.close()
        return 1 if subprocess.call(done.attach) else 0
    return done.exit_code


def _print(output: Output, done: Handoff, is_away: bool, dry_run: bool) -> None:
    if done.transfer:
        print_result(output, done.transfer, is_named=True)
    name = f'"{done.title}" ({done.id[:8]})' if done.title else done.id[:8]
    if is_away and dry_run and done.transfer:
        output.paragraph(f"{name} can start on {done.machine}.")
    elif is_away:
        output.paragraph(f"{name} is on {done.machine}, where it {HANDOFF_WORDS[done.state]}.", bold=True)
    print_notes(output, done.notes)
