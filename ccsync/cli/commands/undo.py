import click

from ccsync.cli import options
from ccsync.cli.render import exit_code, print_result
from ccsync.cli.run import Run
from ccsync.cli.tables import ago_text
from ccsync.machine.journal import Header
from ccsync.machine.machine import Machine
from ccsync.sync.undo import Undo


@click.command("undo")
@click.option("--redo", is_flag=True, help="Put back what the last undo took.")
@click.option("--skip", is_flag=True, help="Leave the last run as it is, so that the one before it is next.")
@options.with_run(changes=True)
def command(run: Run, redo: bool, skip: bool) -> int:
    """Take back the last command typed here that changed a machine.

    Run it again to go further back. A session that has changed since, or is open, is skipped, and stays next in line.
    Pushes to a store and the hooks' pushes are never taken back.
    """

    def open_machine(header: Header) -> Machine:
        return run.open_machine(header.url, header.machine) if header.url else run.here

    undo = Undo(run.state, open_machine, redo, run.dry_run)
    result = undo.skip() if skip else undo.take_back()

    def as_text() -> None:
        name = f"`ccsync {result.run.command}`" if result.run.command else "the last run"
        verb = "Skipping" if skip else "Redoing" if redo else "Undoing"
        when = f"{ago_text(result.run.time)} ({result.run.time.astimezone():%Y-%m-%d %H:%M})"
        print_result(run.output, result, heading=f"{verb} {name} from {when}, on {result.destination}")

    run.output.result(result, as_text)
    return exit_code(result.items)
