"""A plan, carried out or not, in the words of a result."""

from collections.abc import Sequence

from msgspec.structs import replace

from ccsync.machine.liveness import running_error
from ccsync.machine.machine import Machine
from ccsync.model.names import TRANSCRIPT
from ccsync.model.reconcile import Action
from ccsync.sync.plan import Planned
from ccsync.sync.results import Branch, Outcome, Verb, failure_outcome, outcome, resume_line

_VERBS: dict[Action, Verb] = {
    Action.CREATE: "created",
    Action.APPEND: "appended",
    Action.RETIRE: "moved",
    Action.UPDATE: "updated",
}


def outcome_of(planned: Planned, machine: Machine) -> Outcome:
    session, project = planned.session, planned.place.project
    if planned.error:
        return failure_outcome(session, planned.error, project)
    if copy := planned.running:
        return failure_outcome(
            session, machine.open_sessions.get(copy.id) or running_error(copy.place.machine), project
        )
    if planned.too_old:
        return outcome(session, "left-out", project, reason="cleanup would delete it again", hint="`pull` brings it.")
    size = sum(step.size for step in planned.steps)
    if planned.forks:
        halves = tuple(
            Branch(half.id, half.title, half.outline.last_prompt, resume_line(half.place, half.id))
            for half in planned.results.values()
        )
        return replace(outcome(session, "forked", project, size), fork=halves)
    actions = {step.action for step in planned.steps if not step.own or step.action is Action.RETIRE}
    verb = next(
        (verb for action, verb in _VERBS.items() if action in actions), "ahead" if planned.ahead else "unchanged"
    )
    return outcome(session, verb, project, size)


def resume_of(landed: Sequence[Planned]) -> str:
    """The line for the newest session that changed, or else the newest of all."""
    resumable = [planned for planned in landed if TRANSCRIPT in planned.session.files]
    newest = max(resumable, key=lambda planned: (bool(planned.steps), planned.session.active), default=None)
    return resume_line(newest.place, newest.session.id) if newest else ""
