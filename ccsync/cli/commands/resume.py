import dataclasses
import os
import shutil
import signal
import subprocess
import sys

import click

from ccsync.cli import options
from ccsync.cli.automatic.installing import installed_hook, launch_settings
from ccsync.cli.completing import remote_names, session_names
from ccsync.cli.remotes import Remote, is_same_folder
from ccsync.cli.render import print_notes, print_result
from ccsync.cli.run import Run
from ccsync.cli.tables import age_text, ago_text, lined_up, shortened
from ccsync.cli.transfers import no_sessions
from ccsync.errors import CcsyncError, UsageError, to_user_error
from ccsync.machine.liveness import running_error
from ccsync.model.endpoint import Endpoint
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.sync.advice import worktree_note
from ccsync.sync.briefing import code_note
from ccsync.sync.overview import in_scope, row_of, rows
from ccsync.sync.plan import best_first
from ccsync.sync.request import Request
from ccsync.sync.results import Result
from ccsync.sync.selection import id_named
from ccsync.sync.to_machine import to_machine

_MAX_OFFERED = 15


class _WithClaudeArguments(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click drops the `--`, and would take the first word after it for SESSION."""
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["for_claude"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])


@click.command("resume", cls=_WithClaudeArguments)
@click.argument("name", metavar="[SESSION] [-- CLAUDE_ARGS]", required=False, shell_complete=session_names)
@click.option("--from", "remote_name", metavar="REMOTE", shell_complete=remote_names, help="Where to pull from.")
@click.option("--pick", is_flag=True, help="Choose from a list.")
@options.code
@options.with_run(changes=True)
def command(run: Run, name: str | None, remote_name: str | None, pick: bool, code: bool) -> int:
    """Pull, show where the session stopped, and start Claude Code in its folder.

    With no SESSION it is the current project's newest. The remote is the default one, or else the one that the hooks
    push to. With --json or --dry-run, Claude Code is not started.
    """
    if name in run.config.remotes and not remote_name:
        raise UsageError(f"{name} is a remote", f"Write `ccsync resume --from {name}`.")
    hook = None if remote_name or run.remotes.default() else installed_hook(run.claude_dir)
    remote = run.remotes.find(hook.remote if hook else remote_name)
    request = run.request(run.scope(), code=code, code_if_any=remote.settings.code, revive=False)
    source = _reached(run, remote)
    ends: list[Endpoint] = [run.here, *([source] if source else [])]
    session_id = id_named(ends, name) if name is not None else _chosen(run, ends, request, pick)
    pulled = _pull(run, source, request, session_id, whole_project=name is None and not pick) if source else None
    run.refresh()
    # After a fork, the newest turns may be under another id.
    halves = [h.id for item in (pulled.items if pulled else ()) if item.id == session_id for h in item.fork]
    found = [copies[0] for copies in best_first(run.here.sessions({session_id, *halves})).values()]
    if not found and run.dry_run and source:
        found = source.sessions({session_id})
    if not found:
        raise CcsyncError(f"session {session_id[:8]} did not arrive", "`ccsync pull` with --to DIR says where it goes.")
    session = max(found, key=lambda each: each.active)
    _tell(run, session, pulled)
    return 0 if run.dry_run or run.output.as_json else _start(run, session)


def _reached(run: Run, remote: Remote) -> Endpoint | None:
    try:
        return run.open_source(remote)
    except (CcsyncError, OSError) as error:
        run.output.warn(f"Going on with what is here: {to_user_error(error).message}")
        return None


def _chosen(run: Run, ends: list[Endpoint], request: Request, pick: bool) -> str:
    found = rows([session for end in ends for session in in_scope(end, run.here, request, run.state)], "")
    if found and not pick:
        return found[0].id
    if not run.output.can_ask and pick:
        raise CcsyncError("--pick needs a terminal", "Name the session instead.")
    if not found and run.output.can_ask:
        found = rows([session for end in ends for session in end.sessions()], "")
    if not found:
        raise no_sessions(request.scope, " or ".join(end.label for end in ends))
    lines = [
        (shortened(r.title, 30), shortened(f"{r.machine}:{r.short_project}", 34), age_text(r.last_used)) for r in found
    ]
    return found[run.output.choose("Which session?", lined_up(lines[:_MAX_OFFERED]))].id


def _pull(run: Run, source: Endpoint, request: Request, session_id: str, *, whole_project: bool) -> Result | None:
    ours = {session.id for session in in_scope(source, run.here, request, run.state)} if whole_project else set()
    is_held = session_id in run.here.inventory.listing.transcripts
    if not whole_project or not is_held:  # then it comes however old it is
        scope = dataclasses.replace(request.scope, ids=[session_id, *(ours if session_id in ours else ())])
        request = dataclasses.replace(request, scope=scope, wanted=[session_id])
    try:
        result = to_machine(source, run.here, request, run.state, run.journal("resume"))
    except (CcsyncError, OSError) as error:
        run.output.warn(f"Going on with what is here: {to_user_error(error).message}")
        return None
    if not run.output.as_json and any(item.action not in ("unchanged", "ahead", "left-out") for item in result.items):
        notes = [note for note in result.notes if not note.about_checkout]  # the summary has that
        print_result(run.output, Result(result.source, result.destination, result.dry_run, result.items, notes))
        run.output.line()
    return result


def _tell(run: Run, session: Session, pulled: Result | None) -> None:
    arrival, row = run.here.notes.arrival_of(session), row_of(session)
    machine = arrival.source.machine if arrival else row.machine
    notes = [note for note in [arrival and code_note(run.here, session, arrival)] if note]

    def as_text() -> None:
        run.output.line(f"{shortened(row.title, 44) or row.id} (on {machine}, {ago_text(row.last_used)})", bold=True)
        run.output.line(f"  You:     {shortened(row.last_prompt, 68)}")
        run.output.line(f"  Claude:  {shortened(session.outline.last_answer, 68)}")
        print_notes(run.output, notes)

    about = {"session": row, "machine": machine, "last_answer": session.outline.last_answer, "notes": notes}
    run.output.result(about | {"pull": pulled}, as_text)


def _start(run: Run, session: Session) -> int:
    place = session.place
    if session.running:
        reason = run.here.open_sessions.get(session.id)
        if reason and reason.message != running_error(run.here.label).message:
            raise CcsyncError(f"that session cannot be resumed: {reason.message}", reason.hint)
        raise CcsyncError(
            "that session is already running here", "Switch to its window, or choose another with --pick."
        )
    if TRANSCRIPT not in session.files or not place.project:
        raise CcsyncError("that session has no conversation to resume", "Choose another with --pick.")
    if not os.path.isdir(place.project):
        hint = "Clone it there, or say where it went with `ccsync move OLD NEW`."
        if place.checkout != place.root and os.path.isdir(place.root):
            hint = f"Pass --code, or run: {worktree_note(run.here, place, session.outline.branch).commands[0]}"
        raise CcsyncError(f"{place.project} does not exist", hint)
    program = shutil.which("claude")
    if program is None:
        raise CcsyncError("`claude` is not on the PATH", "Install Claude Code, then run `ccsync resume` again.")
    settings = launch_settings(run.state)
    extra = click.get_current_context().meta["for_claude"]
    arguments = [os.path.abspath(program), "--resume", session.id, "--settings", str(settings), *extra]
    # Set to the usual directory, the variable would still make the client look for its login elsewhere.
    if not is_same_folder(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", run.claude_dir):
        os.environ["CLAUDE_CONFIG_DIR"] = str(run.claude_dir)
    run.close()
    os.chdir(place.project)
    os.environ["PWD"] = place.project
    sys.stdout.flush()
    if os.name != "nt":  # there, exec leaves the shell and the client fighting for the console
        os.execv(arguments[0], arguments)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the client's
    return subprocess.call(arguments)
