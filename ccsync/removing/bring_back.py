"""A pull that names a session which `rm` has taken."""

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import NothingFound
from ccsync.kinds.removals.plan import recorded_removals
from ccsync.machine.journal import Journal
from ccsync.model.request import Request
from ccsync.model.results import NOTHING_DONE, Note, Outcome, Result
from ccsync.transfer.select import id_named


def pull_removed(
    here: ThisMachine, origin: Endpoint, request: Request, journal: Journal, error: NothingFound
) -> Result:
    """Takes the sessions from this machine's trash and from the remote's. Raises `error` if neither has one."""
    names, live = request.scope.names, origin.scan()
    sources = [*here.removed(names), *origin.removed(names), live]
    try:
        ids = {id_named(sources, name) for name in names}
    except NothingFound:
        gone = [
            each
            for each in recorded_removals(here.scan())
            if not each.is_lifted and each.session.startswith(tuple(names))
        ]
        if gone:
            how = "purged" if any(each.is_purge for each in gone) else "removed"
            message = f"{gone[0].session[:8]} was {how} on {gone[0].place.machine}"
            raise NothingFound(message, f"No copy is left in {origin.label}, or on this machine.") from None
        raise error from None
    # Only a removal that this machine knows of can be lifted.
    results = [
        here.receive(live, replace(request, scope=replace(request.scope, names=(), ids=["none"])), journal).result
    ]
    for source in sources:
        if found := sorted({session.id for session in source.sessions(ids)}):
            results.append(
                here.receive(source, replace(request, scope=replace(request.scope, names=found)), journal).result
            )
    items: dict[tuple[str, str], Outcome] = {}
    for item in (item for result in results for item in result.items):
        known = items.get((item.kind, item.id))
        if known is None or known.action in (*NOTHING_DONE, "removed"):
            items[item.kind, item.id] = item
    notes = [note for result in results[1:] for note in result.notes]
    notes.append(Note("It comes back on your other machines too, after the next push or sync here."))
    resume = next((result.resume for result in results[1:] if result.resume), "")
    return replace(results[0], items=list(items.values()), notes=list(dict.fromkeys(notes)), resume=resume)
