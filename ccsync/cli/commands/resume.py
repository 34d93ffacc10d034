"""`ccsync resume`."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import click
from msgspec.structs import replace

from ccsync.cli import options
from ccsync.cli.completing import remote_names, session_names
from ccsync.cli.output import Output
from ccsync.cli.render import is_about_a_checkout, print_notes, print_result
from ccsync.cli.tables import shortened
from ccsync.endpoints.base import without_password
from ccsync.endpoints.schemes import could_be_remote
from ccsync.errors import CcsyncError, NothingFound, UsageError
from ccsync.model.items import Session
from ccsync.model.results import Result
from ccsync.model.text import ago_text, shell_line
from ccsync.resume import FrontEnd, Launch, Resumption, launch_for, prepare
from ccsync.search.as_you_type import Candidate

_WINDOW_SECONDS = 2  # `code` ends before its window is in front


@click.command("resume", cls=options.WithClaudeArguments)
@click.argument("name", metavar="[SESSION] [-- CLAUDE_ARGS]", required=False, shell_complete=session_names)
@click.option("--from", "remote", metavar="REMOTE", shell_complete=remote_names, help="Where to pull from.")
@click.option("--pick", is_flag=True, help="Search and choose, with a preview.")
@click.option("--desktop", is_flag=True, help="Open it in the Claude desktop app.")
@click.option("--vscode", is_flag=True, help="Open it in VS Code.")
@options.to
@options.clone
@options.code
@options.no_code
@options.on_code_conflict
@options.common(changes=True)
def command(
    call: options.Call,
    name: str | None,
    remote: str | None,
    pick: bool,
    desktop: bool,
    vscode: bool,
    **pull_options: Any,
) -> int:
    """Pull, show where the session stopped, and start Claude Code in its folder.

    With no SESSION it is your latest conversation in the current project. The remote is the default one, or else the
    one that the hooks push to. If something was skipped or forked, it waits for a key first. With --json or
    --dry-run, Claude Code is not started.
    """
    output, arguments = call.output, click.get_current_context().meta["for_claude"]
    front_end = _front_end(desktop, vscode, arguments)
    output.on_pulled = partial(_print_pull, output)
    typed = ""
    if pick and name and output.can_ask and name not in call.profile.config.remotes:
        typed, name = name, None
    choose = partial(_choose, output, typed)
    try:
        session, resumption = prepare(
            call.endpoints, name, remote, pick=pick, choose=choose, dry_run=call.dry_run, **pull_options
        )
    except NothingFound as error:
        if remote:
            raise
        raise NothingFound(error.message, f"{error.hint} {_hint_of_from(call, name)}") from None
    output.result(resumption, lambda: _print(output, resumption))
    if call.dry_run or output.as_json:
        return 0
    launch = launch_for(call.profile, call.endpoints.here.scan(), session, resumption, front_end, arguments)
    call.close()
    has_forked = resumption.pull and any(item.fork for item in resumption.pull.items)
    is_full_screen = front_end == "terminal" and not {"-p", "--print"} & set(arguments)
    if output.can_ask and is_full_screen and (output.has_warned or has_forked):
        click.echo("\nPress a key to start Claude Code, or Ctrl-C to stop here.", err=True)
        click.getchar()
    return _start(launch)


def _hint_of_from(call: options.Call, name: str | None) -> str:
    """Returns how to look elsewhere. `push` and `pull` take the remote first, so the name may be meant as one."""
    if name and could_be_remote(name):
        command = shell_line(call.profile.style, "ccsync", "resume", "--from", without_password(name))
        return f"If you meant a machine or a store, write `{command}`."
    return "To look on another machine or in a store, add `--from REMOTE`."


def _front_end(desktop: bool, vscode: bool, arguments: Sequence[str]) -> FrontEnd:
    if desktop and vscode:
        raise UsageError("--desktop and --vscode exclude each other", "Give one of the two.")
    if vscode and arguments:
        raise UsageError("VS Code takes no arguments for Claude Code", "Leave out what follows --.")
    if vscode:
        return "vscode"
    return "desktop" if desktop else "terminal"


def _choose(output: Output, typed: str, candidates: Sequence[Candidate]) -> Session:
    from ccsync.cli.picker import pick

    return pick(output, candidates, typed)


def _print_pull(output: Output, pulled: Result) -> None:
    has_news = any(item.action not in ("unchanged", "ahead", "left-out") for item in pulled.items)
    if not output.as_json and (has_news or any(map(is_about_a_checkout, pulled.items))):
        notes = [note for note in pulled.notes if not note.about_checkout]  # the summary has that
        print_result(output, replace(pulled, notes=notes, resume=""))
        output.line()


def _print(output: Output, resumption: Resumption) -> None:
    row = resumption.session
    title = shortened(row.title, 44) or row.id
    output.paragraph(f"{title} (on {resumption.machine}, {ago_text(row.last_used)})", bold=True)
    output.line(f"  You:     {shortened(row.last_prompt, 68)}")
    output.line(f"  Claude:  {shortened(resumption.last_answer, 68) or '(no answer yet)'}")
    for window in row.open_on:
        output.paragraph(f"It is {window.text}.", colour=None if window.state == "idle" else "yellow")
    print_notes(output, resumption.notes)


def _start(launch: Launch) -> int:
    os.chdir(launch.folder)
    os.environ.update(launch.environment)
    sys.stdout.flush()
    if launch.link:
        return _open_link(launch)
    if os.name != "nt":  # there, exec leaves the shell and the client fighting for the console
        os.execv(launch.command[0], launch.command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the client's
    return subprocess.call(launch.command)


def _open_link(launch: Launch) -> int:
    if launch.command:
        subprocess.call(launch.command)
        time.sleep(_WINDOW_SECONDS)
    if click.launch(launch.link):
        raise CcsyncError(f"nothing here opens {launch.link}", "In VS Code, choose the session in Claude Code's list.")
    return 0
