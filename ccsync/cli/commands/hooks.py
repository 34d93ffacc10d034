"""`ccsync hooks`."""

import click

from ccsync.cli import options
from ccsync.cli.service_report import print_service_status
from ccsync.health.causes import switched_off
from ccsync.service import install as setup
from ccsync.service.status import service_status


@click.group("hooks")
def command() -> None:
    """Push after each turn, and keep open sessions up to date."""


@command.command(epilog=options.REMOTE_HELP, short_help="Push each turn in the background, from now on.")
@options.remote
@options.common()
def install(call: options.Call, remote: str | None) -> None:
    """Push each turn to REMOTE in the background, and have open sessions catch up from there.

    Claude Code's next start starts the service that does so. `ccsync init` does this and more.
    """
    profile, output = call.profile, call.output
    target = call.endpoints.find(remote)
    target.try_out()
    with profile.settings_locked():
        path = setup.install(profile, "" if remote is None else target.name or target.url)
    text = f"From its next start, Claude Code pushes each turn to {target.label}, and everything once a day."
    if profile.config.follow:
        text += " A session that is left open catches up with your other machines."
    text += f" The hooks are in {path}"
    output.result({"remote": target.label, "settings": str(path)}, lambda: output.paragraph(text))
    for trouble in switched_off(call.endpoints.here.scan()):
        output.warn(f"problem: {trouble.text}", trouble.fix)


@command.command(short_help="Remove the hooks and the service.")
@options.common()
def uninstall(call: options.Call) -> None:
    """Remove the hooks, the plugin and the service, and leave settings.json as it was."""
    output = call.output
    with call.profile.settings_locked():
        removed = setup.uninstall(call.profile)
    text = "Removed ccsync's hooks and service." if removed else "ccsync's hooks were not installed."
    output.result({"removed": removed}, lambda: output.line(text))


@command.command(short_help="Show how the pushes and the open sessions stand.")
@options.common()
def status(call: options.Call) -> int:
    """Show how the automatic pushes and the open sessions stand, without going online.

    It exits with 3 if something needs mending.
    """
    found = service_status(call.endpoints)
    call.output.result(found, lambda: print_service_status(call.output, found))
    return 3 if found.problems else 0
