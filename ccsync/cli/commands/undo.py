"""`ccsync undo`."""

import click

from ccsync.cli import options
from ccsync.cli.render import print_result
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.errors import CcsyncError
from ccsync.machine.journal import Header
from ccsync.machine.machine import Machine
from ccsync.model.text import ago_text
from ccsync.transfer.undo import Undo


@click.command("undo")
@click.option("--redo", is_flag=True, help="Put back what the last undo took.")
@click.option("--skip", is_flag=True, help="Leave the last run as it is, so that the one before it is next.")
@options.common(changes=True)
def command(call: options.Call, redo: bool, skip: bool) -> int:
    """Take back the last command typed here that changed a machine.

    Run it again to go further back. A session that has changed since, or is open, is skipped, and stays next in line.
    Pushes to a store and the hooks' pushes are never taken back.
    """

    def open_machine(header: Header) -> Machine:
        endpoint = call.endpoints.at(header.url, header.machine) if header.url else call.endpoints.here
        if not isinstance(endpoint, MachineEndpoint):
            raise CcsyncError(f"this ccsync cannot reach {header.machine}", "Upgrade it.")
        return endpoint.machine()

    undo = Undo(call.profile.state, open_machine, redo, call.dry_run)
    result = undo.skip() if skip else undo.take_back()

    def as_text() -> None:
        name = f"`ccsync {result.run.command}`" if result.run.command else "the last run"
        verb = result.source.partition(" ")[0].capitalize()
        when = f"{ago_text(result.run.time)} ({result.run.time.astimezone():%Y-%m-%d %H:%M})"
        print_result(call.output, result, heading=f"{verb} {name} from {when}, on {result.destination}")

    call.output.result(result, as_text)
    return result.exit_code
