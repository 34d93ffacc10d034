"""Looking without changing: the rows of `list` and `status`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ccsync.machine.machine import Machine
from ccsync.model.compare import is_fork_id
from ccsync.model.endpoint import Endpoint
from ccsync.model.heads import forgotten_test
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import join, parts_below
from ccsync.model.reconcile import Action, Arrival, Reconciler
from ccsync.sync.answers import Answers
from ccsync.sync.matching import Matcher
from ccsync.sync.plan import best_first
from ccsync.sync.request import Request
from ccsync.sync.selection import select

State = Literal["same", "ahead", "behind", "diverged", "only-here", "only-there", "forgotten"]


class Row(Struct, frozen=True):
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


class Standing(Struct, frozen=True):
    id: str
    title: str
    project: str
    state: State  # of this machine's copy
    running_here: bool
    running_there: bool


def when(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(int(seconds), 0), 1 << 34), UTC)


def row_of(session: Session) -> Row:
    outline, place = session.outline, session.place
    branch = session.git.branch if session.git else outline.branch.removesuffix("HEAD")
    size = session.files[TRANSCRIPT].size if TRANSCRIPT in session.files else 0
    fields = (when(session.active), outline.turns, size, session.running, outline.last_prompt)
    below_home = parts_below(place.style, place.project, place.home)
    short = place.project if below_home is None else join(place.style, "~", *below_home)
    return Row(session.id, session.title, place.project, short, branch, place.machine, *fields)


def in_scope(source: Endpoint, machine: Machine, request: Request, state: Path) -> list[Session]:
    """The sessions that a push from `machine`, or a pull to it, would be about."""
    if source is machine:
        return select(source, request.scope)
    return select(source, request.scope, Matcher(machine, request, Answers(state / "answers")).current_project)


def rows(sessions: Sequence[Session], search: str) -> list[Row]:
    """Newest first, as a pull would leave them: one for each branch of a session that has diverged."""
    words = search.casefold().split()

    def matches(session: Session) -> bool:
        outline = session.outline
        names = (name for _, name in outline.names)
        text = " ".join(
            [session.id, *names, outline.automatic_title, outline.prompts, row_of(session).branch]
        ).casefold()
        return all(word in text for word in words)

    shown = []
    for copies in best_first(session for session in sessions if TRANSCRIPT in session.files).values():
        for index, copy in enumerate(copies):
            covered = any(other.outline.ids.startswith(copy.outline.ids) for other in copies[:index])
            shown += [copy] if not covered and (not words or matches(copy)) else []
    return [row_of(session) for session in sorted(shown, key=lambda session: -session.active)]


def _with_forks(end: Endpoint, ids: set[str]) -> list[Session]:
    return end.sessions(ids | {session_id for session_id, _ in end.locations() if is_fork_id(session_id)})


def has_newer_turns(other: Endpoint, machine: Machine, session_id: str) -> bool:
    shelf = Reconciler.from_copies(_with_forks(machine, {session_id}))
    steps = [step for copy in other.sessions({session_id}) for step in shelf.consider(copy, copy.place).steps]
    return any(step.action is not Action.UPDATE for step in steps)


def standings(machine: Machine, other: Endpoint, ids: set[str], forgotten: Mapping[str, bytes]) -> list[Standing]:
    """From the plans that a push and a pull would make."""
    here, there = _with_forks(machine, ids), _with_forks(other, ids)
    ours, theirs = best_first(here), best_first(there)
    our_shelf, their_shelf = Reconciler.from_copies(here), Reconciler.from_copies(there)
    found, is_forgotten = [], forgotten_test(forgotten)
    for session_id in ids:
        pushes = [their_shelf.consider(copy, copy.place) for copy in ours.get(session_id, ())]
        pulls = [our_shelf.consider(copy, copy.place) for copy in theirs.get(session_id, ())]
        copies = [*ours.get(session_id, ()), *theirs.get(session_id, ())]
        running = (any(copy.running for copy in side.get(session_id, ())) for side in (ours, theirs))
        state = _state(pushes, pulls)
        if state in ("ahead", "only-here") and is_forgotten(copies[0]):
            state = "forgotten"
        standing = Standing(session_id, copies[0].title, copies[0].place.project, state, *running)
        found.append((max(copy.active for copy in copies), standing))
    return [standing for _, standing in sorted(found, key=lambda pair: -pair[0])]


def _state(pushes: list[Arrival], pulls: list[Arrival]) -> State:
    if any(arrival.forks and arrival.steps for arrival in pulls):
        return "diverged"
    for action in (Action.APPEND, Action.CREATE, Action.REPLACE, Action.UPDATE):
        if any(step.action is action for arrival in pulls for step in arrival.steps):
            return "behind" if pushes else "only-there"
        if any(step.action is action for arrival in pushes for step in arrival.steps):
            return "ahead" if pulls else "only-here"
    return "same"
