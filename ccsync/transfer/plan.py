"""A plan, and what makes and applies one."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from ccsync.kinds.base import Kind, Step
from ccsync.model.inventory import Inventory
from ccsync.model.names import is_id
from ccsync.model.request import Request
from ccsync.model.results import Note, Outcome, Problem, Result, outcomes_of_problems
from ccsync.transfer.gate import Offer


class KindSteps(NamedTuple):
    """The steps of one kind."""

    kind: Kind[Any, Any]
    steps: tuple[Step, ...]


class Plan(Struct, frozen=True):
    """All that a transfer does. Applying one gives the plan as it turned out, so one function reports both."""

    source: Inventory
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
    """An endpoint while it takes a transfer. `Endpoint.receiving` gives one."""

    label: str

    def plan(self, source: Inventory, offers: Sequence[Offer], request: Request) -> PlanT:
        """Decides what happens to each item. It changes nothing, except that --clone clones first."""

    def apply(self, plan: PlanT) -> PlanT:
        """Carries the plan out, and returns it as it turned out."""

    def report(self, plan: PlanT) -> Result:
        """Puts a plan, applied or not, into the words of a result."""


class Transferred(NamedTuple):
    plan: Plan
    result: Result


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
