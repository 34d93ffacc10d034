"""The part of `store forget`, and of a purge, that goes beyond the sessions' own versions."""

from collections.abc import Sequence

from msgspec.structs import replace

from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.store import StoreEndpoint
from ccsync.kinds.code.item import Code
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import Journal
from ccsync.model.items import Session
from ccsync.model.removals import Traces
from ccsync.model.results import Outcome
from ccsync.requesting import request_for, scope_of
from ccsync.store.deletion import Deletion
from ccsync.transfer.forgetting import tainted_heads, take_out_traces
from ccsync.transfer.gate import let_out
from ccsync.transfer.select import selection_of


def forget_sessions(endpoints: Endpoints, endpoint: StoreEndpoint, sessions: Sequence[Session], plan: Deletion) -> None:
    """Carries out a `store forget`, and adds what else it has deleted to the plan's result.

    The sessions go last, so that the same command finishes a run that was stopped.
    """
    store, ids = endpoint.open(), frozenset(plan.result.forgotten)
    endpoint.lock_pushes()
    before = {version.id: version.size for version in store.catalog.total.all_versions}
    traces = Traces(ids, frozenset(slug for slugs in plan.entry.plans.values() for slug in slugs))
    take_out_traces(store, traces, [session.place for session in sessions], endpoints.ui)
    here = endpoints.here.scan_to_send(dry_run=False)
    with endpoints.profile.journal("push") as journal:
        store_code_anew(endpoints, endpoint, here, here.sessions(ids), journal)
    sizes = [size for version_id, size in before.items() if version_id not in store.catalog.versions]
    plan.apply(store)
    plan.result.deleted += len(sizes)
    plan.result.freed += sum(sizes)


def store_code_anew(
    endpoints: Endpoints, endpoint: StoreEndpoint, here: MachineInventory, sessions: Sequence[Session], journal: Journal
) -> list[Outcome]:
    """Pushes the code of these sessions' projects, if this machine's stored code still builds on tainted versions."""
    tainted = [head for head in tainted_heads(endpoint.open()) if head.place.machine == here.label]
    sessions = [each for each in sessions if any(head.place.names & each.place.names for head in tainted)]
    if not sessions:
        return []
    request = request_for(endpoints.profile, scope_of(endpoints.profile, here), ui=endpoints.ui)
    request = replace(request, code=replace(request.code, if_any=True), is_private=endpoint.is_private)
    selection = selection_of(request, sessions, lambda places: [False] * len(places))
    offers = [offer for offer in let_out(here, selection) if offer.kind.item_type is Code]
    return endpoints.here.send(here, endpoint, request, journal, offers).result.items
