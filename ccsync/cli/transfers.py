"""What the commands that move sessions have in common."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from ccsync.cli.remotes import LOCAL, Remote
from ccsync.cli.render import show
from ccsync.cli.run import Run
from ccsync.errors import UsageError
from ccsync.machine.machine import Machine
from ccsync.sync.request import Request, Scope
from ccsync.sync.results import Note, Result
from ccsync.sync.selection import NothingFound
from ccsync.sync.to_machine import to_machine

if TYPE_CHECKING:
    from ccsync.store.store import Store


def push_to(run: Run, remote: Remote, destination: "Machine | Store", request: Request) -> Result:
    if isinstance(destination, Machine):
        return to_machine(run.here, destination, request, run.state)
    from ccsync.sync.outgoing import to_store

    if request.routing.to or request.routing.maps:
        raise UsageError(
            f"{remote.label} is a store, and keeps each path as it is", "Give --to or --map when you pull."
        )
    result = to_store(
        run.here, destination, request, scan_first=destination.objects.exposed and not remote.settings.encrypt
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
    unless = " that recent" if scope.since else " outside the config's `exclude`" if scope.exclude else ""
    run.output.result(result, lambda: run.output.line(f"No sessions{unless} were found in {looked_in}."))
    return 0


def no_sessions(scope: Scope, looked_in: str) -> NothingFound:
    return NothingFound(
        f"no session in {looked_in} belongs to {scope.here.main}",
        "Run this in the project's folder, name a session (with --to DIR if its folder differs), or pass --all.",
    )
