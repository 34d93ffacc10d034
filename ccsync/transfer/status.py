"""The states that `status` reads from the plans of a `sync`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from ccsync.kinds.base import Step
from ccsync.model.editions import is_edited
from ccsync.model.presence import OpenOn
from ccsync.transfer.plan import Plan

State = Literal["same", "ahead", "behind", "diverged", "only-here", "only-there", "forgotten"]


class Standing(Struct, frozen=True):
    """How this machine's copy of an item stands to the remote's."""

    id: str
    title: str
    project: str
    state: State
    running_here: bool
    running_there: bool
    kind: str
    open_on: tuple[OpenOn, ...] = ()
    queued: bool = False  # the new turns have been sent, and wait for an open window to take them
    edited: bool = False  # in place, or a fork of it was. Only a pull passes an edit on among forks


def standings(
    pull: Plan, push: Plan, session_ids_here: set[str], open_on: Mapping[str, tuple[OpenOn, ...]]
) -> list[Standing]:
    """Returns the state of every item that a `sync` is about. The sessions come newest first."""
    pulls, pushes = defaultdict(list), defaultdict(list)
    for step in pull.steps:
        pulls[step.item.id if step.item.is_primary else step.dest_id or step.item.id].append(step)
    known_ids = session_ids_here | pulls.keys()
    for step in push.steps:
        is_future_fork = step.item.is_primary and step.item.id not in known_ids
        if not is_future_fork:
            pushes[step.item.id].append(step)
    found, queued = [], pull.already_queued() | push.already_queued()
    for item_id in dict.fromkeys([*pushes, *pulls]):
        steps = [step for step in (*pushes[item_id], *pulls[item_id]) if step.outcomes]
        if not steps:
            continue
        item = steps[0].item
        standing = Standing(
            id=item_id,
            title=item.title,
            project=item.place.project,
            state=_state(pulls[item_id], pushes[item_id]),
            running_here=any(step.item.is_in_use for step in pushes[item_id]),
            running_there=any(step.item.is_in_use for step in pulls[item_id]),
            kind=item.label,
            open_on=open_on.get(item_id, ()),
            queued=item_id in queued,
            edited=item.is_primary and is_edited(item),
        )
        last_used = max(step.item.active for step in steps)
        found.append((last_used, standing))
    return [standing for _, standing in sorted(found, key=lambda pair: -pair[0])]


def _state(pulls: list[Step], pushes: list[Step]) -> State:
    incoming, outgoing = {step.effect for step in pulls}, {step.effect for step in pushes}
    if "conflicts" in incoming | outgoing:
        return "diverged"
    if "creates" in incoming:
        return "only-there"
    if "changes" in incoming:
        return "behind"
    if "forgotten" in outgoing:
        return "forgotten"
    if "creates" in outgoing and not pulls:
        return "only-here"
    return "ahead" if outgoing - {"none"} else "same"
