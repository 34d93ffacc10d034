"""One transfer: collect what the source has, plan it against the destination, and apply the plan."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from ccsync.files.streams import in_background
from ccsync.kinds.base import Kind, Step
from ccsync.model.endpoint import Source, is_this_machine
from ccsync.model.names import is_id
from ccsync.model.request import Request, Selection
from ccsync.model.results import Note, Outcome, Problem, Result, outcomes_of_problems
from ccsync.transfer.gate import Offer, let_out

log = logging.getLogger(__name__)


class KindSteps(NamedTuple):
    """The steps of one kind."""

    kind: Kind[Any, Any]
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Plan:
    """All that a transfer does. Applying one gives the plan as it turned out, so one function reports both."""

    source: Source
    request: Request
    parts: tuple[KindSteps, ...]

    @property
    def steps(self) -> list[Step]:
        return steps_of(self.parts)

    def already_queued(self) -> set[str]:
        """Returns the ids of the sessions that it would queue for an open window, and that an earlier run has."""
        return set()


PlanT = TypeVar("PlanT", bound=Plan)


class Destination(Protocol[PlanT]):
    """Where items go: a machine, a store, a bundle file."""

    label: str
    is_private: bool  # it is reached over SSH, or encrypted

    def opened(self, request: Request) -> contextlib.AbstractContextManager[None]:
        """Gets its inventory ready. Unless it is a dry run, only this run changes it during the block."""

    def plan(self, source: Source, offers: Sequence[Offer], request: Request) -> PlanT:
        """Decides what happens to each item. It changes nothing, except that --clone clones first."""

    def apply(self, plan: PlanT) -> PlanT:
        """Carries the plan out, and returns it as it turned out."""

    def report(self, plan: PlanT) -> Result:
        """Puts a plan, applied or not, into the words of a result."""


class Transferred(NamedTuple):
    plan: Plan
    result: Result


def transfer(
    source: Source, destination: Destination[PlanT], request: Request, select: Callable[[Source, Request], Selection]
) -> Transferred:
    """Plans a transfer, and applies it unless it is a dry run."""
    request = dataclasses.replace(request, is_private=destination.is_private)
    with _opened_and_collected(source, destination, request, select) as offers:
        return conclude(destination, destination.plan(source, offers, request))


def conclude(destination: Destination[PlanT], plan: PlanT) -> Transferred:
    """Applies a plan unless it is a dry run's, and reports it."""
    _log_steps("plan", plan, destination.label)
    if not plan.request.dry_run:
        plan = destination.apply(plan)
        _log_steps("done", plan, destination.label)
    return Transferred(plan, destination.report(plan))


@contextlib.contextmanager
def _opened_and_collected(
    source: Source, destination: Destination[Any], request: Request, select: Callable[[Source, Request], Selection]
) -> Iterator[list[Offer]]:
    offers: list[Offer] = []

    def collect() -> None:
        offers.extend(let_out(source, select(source, request)))

    with contextlib.ExitStack() as stack:
        if is_this_machine(source):  # it is read while the destination is being asked
            with in_background(collect):
                stack.enter_context(destination.opened(request))
        else:  # which sessions are meant depends on what this machine has
            stack.enter_context(destination.opened(request))
            collect()
        yield offers


def _log_steps(stage: str, plan: Plan, destination: str) -> None:
    outcomes = [each for step in plan.steps for each in step.outcomes]
    notable = [each for each in outcomes if each.action != "unchanged"]
    log.debug("%s, %s -> %s: %d unchanged", stage, plan.source.label, destination, len(outcomes) - len(notable))
    for each in notable:
        log.debug("%s: %s %s %s%s", stage, each.kind, each.id, each.action, f" ({each.reason})" if each.reason else "")


def steps_of(parts: Sequence[KindSteps]) -> list[Step]:
    return [step for part in parts for step in part.steps]


def result_of(
    plan: Plan,
    destination: str,
    steps: Sequence[Step],
    notes: Sequence[Note],
    problems: Sequence[Problem],
    resume: str = "",
) -> Result:
    """Returns the result of these steps, with the source's own problems and notes and the destination's."""
    sessions_first = sorted(steps, key=lambda step: not step.item.is_primary)
    outcomes: list[Outcome] = [each for step in sessions_first for each in step.outcomes]
    outcomes += outcomes_of_problems([*_relevant_problems(plan), *problems])
    all_notes = [*(note for step in sessions_first for note in step.notes), *notes, *plan.source.notes]
    return Result(
        plan.source.label, destination, plan.request.dry_run, outcomes, list(dict.fromkeys(all_notes)), resume
    )


def _relevant_problems(plan: Plan) -> list[Problem]:
    """Leaves out the problems of other sessions, which were read only to find those that were named."""
    if not plan.request.scope.names:
        return plan.source.problems
    relevant = {"", *(step.item.id for step in plan.steps)}
    return [
        problem
        for problem in plan.source.problems
        if (problem.id or problem.part_of) in relevant or not is_id(problem.id or problem.part_of)
    ]
