"""What it takes to bring sessions to a machine. A pure function of the two inventories."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ccsync.model.compare import Relation, has_files_of_its_own
from ccsync.model.items import Session
from ccsync.model.place import Place, pure
from ccsync.model.reconcile import Action, Arrival, Operation, Reconciler, forks_first


@dataclass
class Planned:
    """All that happens for one session id."""

    session: Session  # the source's best copy; for a move, the destination's
    place: Place
    steps: list[Operation] = field(default_factory=list)
    involved: list[str] = field(default_factory=list)
    results: dict[str, Session] = field(default_factory=dict)  # how each session involved ends up
    ahead: bool = False
    running: Session | None = None  # the copy whose client makes it wait
    too_old: bool = False
    error: Exception | None = None

    @property
    def forks(self) -> bool:
        return any(step.action is Action.REPLACE or step.target_id != step.source.id for step in self.steps)


def best_first(sessions: Iterable[Session]) -> dict[str, list[Session]]:
    """The copies of each id. Content decides, never a time."""
    copies = defaultdict(list)
    for session in sorted(sessions, key=lambda s: (-s.outline.turns, -len(s.outline.names), -len(s.outline.tail))):
        copies[session.id].append(session)
    return copies


def plan(
    sources: Sequence[Session],
    places: Mapping[str, Place],
    dest: Sequence[Session],
    not_older_than: Callable[[str], float] = lambda session_id: 0,
) -> list[Planned]:
    """`places` has an entry for each id to be planned. A copy that the destination has elsewhere moves there."""
    incoming, own = best_first(sources), best_first(dest)
    shelf = Reconciler(copies[0] for copies in own.values())
    plans = []
    for session in forks_first((incoming.get(session_id) or own[session_id])[0] for session_id in places):
        planned = Planned(session, places[session.id], involved=[session.id])
        before = dict[str, Session | None]()
        if any(copy is shelf.sessions[session.id] for copy in own.get(session.id, ())):
            _gather(planned, shelf, before, own[session.id])
        # A copy that is behind changes nothing once the best one is there, so one with files of its own goes first.
        for copy in sorted(incoming.get(session.id, ()), key=lambda copy: not has_files_of_its_own(copy, session)):
            arrival = _apply(planned, shelf, before, copy, own=False)
            planned.ahead |= copy is session and arrival.relation is Relation.FEWER_TURNS
        planned.results = {each: shelf.sessions[each] for each in planned.involved if each in shelf.sessions}
        _hold_back(planned, own, not_older_than(session.id))
        if planned.running or planned.too_old:
            planned.steps = []
            _restore(shelf, before)
        plans.append(planned)
    return plans


def is_at(session: Session, place: Place) -> bool:
    here = session.place
    if not here.project or not place.project:
        return here.folder == place.folder
    same_folder = here.folder == place.folder or (
        place.style == "windows" and here.folder.lower() == place.folder.lower()
    )
    return same_folder and pure(place.style, here.project) == pure(place.style, place.project)


def _gather(planned: Planned, shelf: Reconciler, before: dict[str, Session | None], copies: list[Session]) -> None:
    """Leaves one copy, at the planned place."""
    session_id = planned.session.id
    strays = [copy for copy in copies if not is_at(copy, planned.place)]
    if not strays:
        return
    before[session_id] = shelf.sessions.pop(session_id)
    shelf.sessions.update((session_id, copy) for copy in copies if is_at(copy, planned.place))
    for stray in strays:
        _apply(planned, shelf, before, stray, own=True)
        planned.steps.append(
            Operation(Action.RETIRE, stray, True, session_id, planned.place, shelf.sessions[session_id])
        )


def _apply(
    planned: Planned, shelf: Reconciler, before: dict[str, Session | None], copy: Session, *, own: bool
) -> Arrival:
    arrival = shelf.consider(copy, planned.place, own=own)
    for session_id in arrival.results:
        before.setdefault(session_id, shelf.sessions.get(session_id))
    shelf.accept(arrival)
    planned.steps += arrival.steps
    planned.involved += [session_id for session_id in arrival.involved if session_id not in planned.involved]
    return arrival


def _hold_back(planned: Planned, own: dict[str, list[Session]], not_older_than: float) -> None:
    if not planned.steps:
        return
    watched = [copy for session_id in planned.involved for copy in own.get(session_id, ())]
    watched += [step.source for step in planned.steps if planned.forks]
    planned.running = next((session for session in watched if session.running), None)
    created = [step.source for step in planned.steps if step.action is Action.CREATE and not step.own]
    only_creates = len(created) == len(planned.steps)
    planned.too_old = only_creates and all(session.active < not_older_than for session in created)


def _restore(shelf: Reconciler, before: dict[str, Session | None]) -> None:
    for session_id, session in before.items():
        if session is None:
            del shelf.sessions[session_id]
        else:
            shelf.sessions[session_id] = session
