"""Looking without changing: the rows of `list`, and the states that `status` reads from the plans of a `sync`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from ccsync.kinds.base import Step
from ccsync.kinds.sessions.plan import best_first
from ccsync.model.compare import has_new_turns
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import join
from ccsync.model.presence import OpenOn
from ccsync.model.results import as_datetime
from ccsync.transfer.plan import Plan

State = Literal["same", "ahead", "behind", "diverged", "only-here", "only-there", "forgotten"]


class Row(Struct, frozen=True):
    """One session of a list."""

    id: str
    title: str
    project: str
    short_project: str  # with ~ for the home
    branch: str
    machine: str
    last_used: datetime
    turns: int
    bytes: int  # of the transcript
    running: bool
    last_prompt: str
    open_on: tuple[OpenOn, ...] = ()  # other machines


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


def row_of(session: Session, open_on: Mapping[str, tuple[OpenOn, ...]] = {}) -> Row:
    outline, place = session.outline, session.place
    below_home = place.naming.parts_below(place.project, place.home)
    return Row(
        id=session.id,
        title=session.title,
        project=place.project,
        short_project=place.project if below_home is None else join(place.style, "~", *below_home),
        branch=_branch_of(session),
        machine=place.machine,
        last_used=as_datetime(session.active),
        turns=outline.turns,
        bytes=session.files[TRANSCRIPT].size if TRANSCRIPT in session.files else 0,
        running=session.running,
        last_prompt=outline.last_prompt,
        open_on=open_on.get(session.id, ()),
    )


def _branch_of(session: Session) -> str:
    return session.git.branch if session.git else session.outline.branch.removesuffix("HEAD")


def halves(sessions: Sequence[Session]) -> list[Session]:
    """Returns the best copy of each conversation, newest first. One that has diverged has a copy for each branch."""
    found = []
    for copies in best_first(session for session in sessions if TRANSCRIPT in session.files).values():
        for index, copy in enumerate(copies):
            if all(has_new_turns(copy.outline, other.outline) for other in copies[:index]):
                found.append(copy)
    return sorted(found, key=lambda session: -session.active)


def rows(sessions: Sequence[Session], search: str = "", open_on: Mapping[str, tuple[OpenOn, ...]] = {}) -> list[Row]:
    """Returns a row for each of the halves that has all the words."""
    words = search.casefold().split()
    return [row_of(session, open_on) for session in halves(sessions) if _has_words(session, words)]


def _has_words(session: Session, words: list[str]) -> bool:
    if not words:
        return True
    outline = session.outline
    names = [name for _, name in outline.names]
    text = " ".join([session.id, *names, outline.automatic_title, outline.prompts, _branch_of(session)]).casefold()
    return all(word in text for word in words)


def standings(
    pull: Plan, push: Plan, session_ids_here: set[str], open_on: Mapping[str, tuple[OpenOn, ...]]
) -> list[Standing]:
    """Returns the state of every item that a `sync` is about. The sessions come newest first."""
    pulls, pushes = defaultdict(list), defaultdict(list)
    for step in pull.steps:
        is_session = isinstance(step.item, Session)
        pulls[step.item.id if is_session else step.dest_id or step.item.id].append(step)
    known_ids = session_ids_here | pulls.keys()
    for step in push.steps:
        is_future_fork = isinstance(step.item, Session) and step.item.id not in known_ids
        if not is_future_fork:
            pushes[step.item.id].append(step)
    found = []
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
            running_here=any(map(_is_running, pushes[item_id])),
            running_there=any(map(_is_running, pulls[item_id])),
            kind=item.label,
            open_on=open_on.get(item_id, ()),
        )
        last_used = max((step.item.active for step in steps if isinstance(step.item, Session)), default=0)
        found.append((last_used, standing))
    return [standing for _, standing in sorted(found, key=lambda pair: -pair[0])]


def _is_running(step: Step) -> bool:
    return isinstance(step.item, Session) and step.item.running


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
