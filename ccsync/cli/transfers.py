"""What the commands that move sessions have in common."""

from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from ccsync.cli.remotes import LOCAL, Remote
from ccsync.cli.render import show
from ccsync.cli.run import Run
from ccsync.errors import UsageError
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.sync.request import Request, Scope
from ccsync.sync.results import Note, Result
from ccsync.sync.selection import NothingFound
from ccsync.sync.to_machine import to_machine

if TYPE_CHECKING:
    from ccsync.store.store import Store


def push_to(run: Run, remote: Remote, destination: "Machine | Store", request: Request, journal: Journal) -> Result:
    if not request.dry_run:
        run.here.recover_if_free(run.state)
    if isinstance(destination, Machine):
        return to_machine(run.here, destination, request, run.state, journal)
    from ccsync.sync.outgoing import to_store

    if request.routing.to or request.routing.maps:
        raise UsageError(
            f"{remote.label} is a store, and keeps each path as it is", "Give --to or --map when you pull."
        )
    result = to_store(
        run.here, destination, request, scan_first=destination.backend.exposed and not remote.settings.encrypt
    )
    if remote.name != LOCAL:
        return result
    stayed = Note(
        "This backup stayed on this disk. To keep one elsewhere, add a remote:",
        ("ccsync remote add s3 s3://BUCKET/claude --default",),
    )
    return replace(result, notes=[*result.notes, stayed])


def conclude(run: Run, result: Result, scope: Scope, looked_in: str) -> int:
    """Prints the result, and gives the exit code."""
    if result.items:
        return show(run.output, result)
    if not (scope.everything or scope.since):
        raise no_sessions(scope, looked_in)
    if looked_in == str(run.claude_dir) and not run.claude_dir.exists() and run.output.quiet:
        run.output.warn(f"{looked_in} does not exist, so nothing was sent")  # cron must not take this for a backup
    unless = " that recent" if scope.since else " outside the config's `exclude`" if scope.exclude else ""
    run.output.result(result, lambda: run.output.line(f"No sessions{unless} were found in {looked_in}."))
    return 0


def no_sessions(scope: Scope, looked_in: str) -> NothingFound:
    takes = {parameter.name for parameter in click.get_current_context().command.params}
    ways = {"name": "name a session", "names": "name a session", "to": "give --to DIR", "everything": "pass --all"}
    return NothingFound(
        f"no session in {looked_in} belongs to {scope.here.main}",
        ", or ".join(["Run this in the project's folder", *(way for name, way in ways.items() if name in takes)]) + ".",
    )
