"""`ccsync hooks`."""

from datetime import datetime

import click

from ccsync.cli import options
from ccsync.cli.output import Output
from ccsync.cli.tables import from_home, print_facts
from ccsync.hooks import install as setup
from ccsync.hooks.status import HooksStatus, OpenSession, hooks_status
from ccsync.model.text import ago_text, count_text


@click.group("hooks")
def command() -> None:
    """Push after each turn, and keep open sessions up to date."""


@command.command(epilog=options.REMOTE_HELP, short_help="Push each turn in the background, from now on.")
@options.remote
@options.common()
def install(call: options.Call, remote: str | None) -> None:
    """Push each turn to REMOTE in the background, and have open sessions catch up from there.

    Once a day everything is pushed. Run it again after an upgrade of ccsync.
    """
    profile, output = call.profile, call.output
    target = call.endpoints.find(remote)
    target.try_out()
    with profile.settings_locked():
        path = setup.install(profile, target.name or target.url)
    text = f"From its next start, Claude Code pushes each turn to {target.label}, and everything once a day."
    if profile.config.follow:
        text += " A session that is left open catches up with your other machines."
    text += f" The hooks are in {path}"
    output.result({"remote": target.label, "settings": str(path)}, lambda: output.paragraph(text))


@command.command(short_help="Remove the hooks and the plugin.")
@options.common()
def uninstall(call: options.Call) -> None:
    """Remove the hooks and the plugin, and leave settings.json as it was."""
    output = call.output
    with call.profile.settings_locked():
        removed = setup.uninstall(call.profile)
    text = "Removed ccsync's hooks." if removed else "ccsync's hooks were not installed."
    output.result({"removed": removed}, lambda: output.line(text))


@command.command(short_help="Show how the pushes and the open sessions stand.")
@options.common()
def status(call: options.Call) -> int:
    """Show how the automatic pushes and the open sessions stand, without going online.

    It exits with 3 if something needs mending.
    """
    found = hooks_status(call.endpoints.here)
    call.output.result(found, lambda: _print_status(call.output, found))
    return 3 if found.problems else 0


def _print_status(output: Output, found: HooksStatus) -> None:
    if not found.installed:
        output.line("ccsync's hooks are not installed. `ccsync hooks install` sets them up.")
        return
    last_push = _ago(found.last_push.time if found.last_push else None)
    if found.last_push and found.last_push.error:
        last_push += ", and failed"
    if found.waiting:
        last_push += f"; {count_text(found.waiting, 'session')} waiting"
    rows = [("Remote", found.remote), ("Last push", last_push), ("Last full push", _ago(found.last_full_push))]
    if found.following:
        rows.append(("Last check", _ago(found.last_check) + (", and failed" if found.check_error else "")))
    else:
        rows.append(("Following", "off"))
    rows += [(f"Open: {session.id[:8]}", _standing(session, found)) for session in found.sessions]
    print_facts(output, [*rows, ("Log", from_home(found.log_file))])
    if found.check_error and not found.problems:
        output.warn(f"The last check for newer turns failed: {found.check_error}")
    for problem in found.problems:
        output.warn(f"problem: {problem.text}", problem.fix)


def _ago(then: datetime | None) -> str:
    return ago_text(then) if then else "never"


def _standing(session: OpenSession, found: HooksStatus) -> str:
    state = "not checked" if found.check_error else "no newer turns"
    if session.behind:
        state = f"behind {session.behind}"
    if not session.has_plugin:
        return f"{state}; without the plugin, so it cannot catch up by itself"
    return f"{state}; {session.obstacle}" if session.obstacle else state
