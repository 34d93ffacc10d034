"""One transfer: collect what the source has, plan it against the destination, and apply the plan."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

from ccsync.files.streams import in_background
from ccsync.model.inventory import Inventory
from ccsync.model.request import Request
from ccsync.transfer.gate import Offer, let_out
from ccsync.transfer.plan import Destination, Plan, PlanT, Transferred
from ccsync.transfer.select import select_from_here, select_to_here
from ccsync.transfer.to_machine import MachineDestination

log = logging.getLogger(__name__)


def send(
    source: Inventory,
    open_destination: Callable[[], contextlib.AbstractContextManager[Destination[Any]]],
    request: Request,
    given: Sequence[Offer] | None = None,
) -> Transferred:
    """Runs a transfer from this machine, which is read while the destination is being opened."""
    offers: list[Offer] = []

    def collect() -> None:
        offers.extend(let_out(source, select_from_here(source, request)) if given is None else given)

    with contextlib.ExitStack() as stack:
        with in_background(collect):
            destination = stack.enter_context(open_destination())
        return conclude(destination, destination.plan(source, offers, request))


def receive(source: Inventory, destination: MachineDestination, request: Request) -> Transferred:
    """Runs a transfer to this machine. Which sessions are meant depends on what it has."""
    selection = select_to_here(destination.inventory, destination.project_map, source, request)
    return conclude(destination, destination.plan(source, let_out(source, selection), request))


def conclude(destination: Destination[PlanT], plan: PlanT) -> Transferred:
    """Applies a plan unless it is a dry run's, and reports it."""
    _log_steps("plan", plan, destination.label)
    if not plan.request.dry_run:
        plan = destination.apply(plan)
        _log_steps("done", plan, destination.label)
    return Transferred(plan, destination.report(plan))


def _log_steps(stage: str, plan: Plan, destination: str) -> None:
    outcomes = [each for step in plan.steps for each in step.outcomes]
    notable = [each for each in outcomes if each.action != "unchanged"]
    log.debug("%s, %s -> %s: %d unchanged", stage, plan.source.label, destination, len(outcomes) - len(notable))
    for each in notable:
        log.debug("%s: %s %s %s%s", stage, each.kind, each.id, each.action, f" ({each.reason})" if each.reason else "")
