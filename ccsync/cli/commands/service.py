"""`ccsync service`."""

import click

from ccsync.cli import options
from ccsync.cli.service_report import print_service_status
from ccsync.service.client import IN_BACKGROUND
from ccsync.service.folder import ServiceFolder
from ccsync.service.process import run_service, stop_service
from ccsync.service.status import service_status


@click.group("service")
def command() -> None:
    """The process that pushes and pulls by itself. `ccsync init` sets it up."""


@command.command(short_help="Run it in the foreground.")
@click.option(IN_BACKGROUND, is_flag=True, hidden=True)
@options.common()
def run(call: options.Call, in_background: bool) -> None:
    """Run the service in the foreground, in the place of one that is running. Ctrl-C ends it."""
    call.leave_ctrl_c_alone()
    folder = ServiceFolder(call.profile.claude_dir)
    run_service(folder, lambda: call.output.message("The service is running."), in_background=in_background)


@command.command(short_help="Show how it stands.")
@options.common()
def status(call: options.Call) -> int:
    """Show how the service, its pushes and the open sessions stand, without going online.

    It exits with 3 if the service is not running, or something needs mending.
    """
    found = service_status(call.endpoints)
    call.output.result(found, lambda: print_service_status(call.output, found))
    return 3 if found.problems or not found.running else 0


@command.command(short_help="End it, until Claude Code or a login starts it again.")
@options.common()
def stop(call: options.Call) -> None:
    """End the service. Claude Code or the next login starts it again; `ccsync pause` keeps it from working."""
    stopped = stop_service(ServiceFolder(call.profile.claude_dir))
    text = "Stopped the service. Claude Code starts it again; to keep it from working, use `ccsync pause`."
    call.output.result(
        {"stopped": stopped}, lambda: call.output.paragraph(text if stopped else "The service was not running.")
    )
