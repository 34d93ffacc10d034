"""What it takes to bring sessions to a machine. A pure function of the two inventories."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from ccsync.errors import ItemError
from ccsync.model.compare import Relation, earlier_ids, has_files_of_its_own, has_new_turns
from ccsync.model.heads import best_first
from ccsync.model.items import Session
from ccsync.model.outline import NO_TRANSCRIPT
from ccsync.model.place import Place
from ccsync.model.reconcile import Action, Arrival, Operation, Reconciler, forks_first


class SessionPlan(Struct, frozen=True, eq=False):
    """All that happens for one session id."""

    session: Session  # the source's best copy; for a move, the destination's
    place: Place
    operations: tuple[Operation, ...]
    involved: tuple[str, ...]  # its id, and those of the forks that it touches
    results: tuple[Session, ...]  # how each of those ends up
    ahead: bool  # the destination has more turns
    running: Session | None  # the copy whose client makes it wait
    is_unwanted: bool  # it was deleted there, or cleanup would delete it again

    @property
    def is_held_back(self) -> bool:
        return bool(self.running or self.is_unwanted)

    @property
    def forks(self) -> bool:
        return len(self.involved) > 1 and _forks(self.operations)

    @property
    def brings_turns(self) -> bool:
        return any(map(brings_turns, self.operations))


def brings_turns(operation: Operation) -> bool:
    """Whether the operation writes turns that come from elsewhere."""
    return not operation.own and operation.action is not Action.UPDATE


def brings_new_turns(operation: Operation) -> bool:
    """Whether the operation writes turns from elsewhere that somebody took, and not only filler."""
    dest = operation.dest.outline if operation.dest else NO_TRANSCRIPT
    return brings_turns(operation) and has_new_turns(operation.source.outline, dest)


def plan_sessions(
    sources: Sequence[Session],
    places: Mapping[str, Place],
    existing: Sequence[Session],
    not_older_than: Callable[[str], float] = lambda session_id: 0,
) -> list[SessionPlan]:
    """Returns a plan for each id in `places`. A copy that the destination has elsewhere moves to that place."""
    incoming, own = best_first(sources), best_first(existing)
    reconciler = Reconciler(copies[0] for copies in own.values())
    best = ((incoming.get(session_id) or own[session_id])[0] for session_id in places)
    plans = []
    for session in forks_first(best):
        planner = _Planner(reconciler, session, places[session.id])
        planner.gather(own.get(session.id, []))
        planner.receive(incoming.get(session.id, []))
        plans.append(planner.finish(own, not_older_than))
    return plans


def plan_earlier_state(state: Session, place: Place, existing: Sequence[Session], name: str) -> SessionPlan:
    """Returns the plan that makes an earlier state a session of its own. One that was made before serves if unused."""
    own = {session_id: copies[0] for session_id, copies in best_first(existing).items()}
    used = {session_id for session_id, copy in own.items() if has_new_turns(copy.outline, state.outline)}
    ids = list(earlier_ids(state.outline.turn_id(state.outline.turns - 1)))
    target = next((each for each in ids if each not in used), None)
    if target is None:
        raise ItemError("this state has been restored too often", "Delete one of the sessions that were made of it.")
    if target != ids[0]:
        name = f"{name.removesuffix(')')}, copy {ids.index(target) + 1})"
    arrival = Reconciler(own.values()).consider_as(state, place, target, name)
    result = arrival.results.get(target) or own[target]
    return SessionPlan(result, result.place, tuple(arrival.steps), (result.id,), (result,), False, None, False)


def is_at(session: Session, place: Place) -> bool:
    """Whether a copy is where `place` says."""
    current, naming = session.place, place.naming
    if naming.key(current.folder) != naming.key(place.folder):
        return False
    return not (current.project and place.project) or naming.is_same_path(current.project, place.project)


def _forks(operations: Iterable[Operation]) -> bool:
    return any(each.action is Action.REPLACE or each.target_id != each.source.id for each in operations)


class _Planner:
    """Plans one id against the imagined result of the plans before it."""

    def __init__(self, reconciler: Reconciler, session: Session, place: Place) -> None:
        self._reconciler, self._session, self._place = reconciler, session, place
        self._operations: list[Operation] = []
        self._involved = [session.id]
        self._before: dict[str, Session | None] = {}  # to go back to, if the plan is held back
        self._ahead = False

    def gather(self, copies: list[Session]) -> None:
        """Leaves the destination with one copy, at the planned place."""
        session_id, sessions = self._session.id, self._reconciler.sessions
        strays = [copy for copy in copies if not is_at(copy, self._place)]
        if not strays or sessions[session_id] is not copies[0]:  # an earlier plan has already written to it
            return
        self._before[session_id] = sessions.pop(session_id)
        sessions.update((session_id, copy) for copy in copies if is_at(copy, self._place))
        for stray in strays:
            self._apply(stray, own=True)
            self._operations.append(
                Operation(Action.RETIRE, stray, True, session_id, self._place, sessions[session_id])
            )

    def receive(self, copies: list[Session]) -> None:
        # A copy that is behind changes nothing once the best one is there, so one with files of its own goes first.
        for copy in sorted(copies, key=lambda copy: not has_files_of_its_own(copy, self._session)):
            arrival = self._apply(copy, own=False)
            if copy is self._session and arrival.relation is Relation.FEWER_TURNS:
                self._ahead = True

    def finish(self, own: Mapping[str, list[Session]], not_older_than: Callable[[str], float]) -> SessionPlan:
        sessions = self._reconciler.sessions
        plan = SessionPlan(
            session=self._session,
            place=self._place,
            operations=tuple(self._operations),
            involved=tuple(self._involved),
            results=tuple(sessions[session_id] for session_id in self._involved if session_id in sessions),
            ahead=self._ahead,
            running=self._running_copy(own),
            is_unwanted=self._only_creates_older_than(not_older_than),
        )
        if plan.is_held_back:
            self._roll_back()
        return plan

    def _apply(self, copy: Session, *, own: bool) -> Arrival:
        arrival = self._reconciler.consider(copy, self._place, own=own)
        for session_id in arrival.results:
            self._before.setdefault(session_id, self._reconciler.sessions.get(session_id))
        self._reconciler.accept(arrival)
        self._operations += arrival.steps
        self._involved += [session_id for session_id in arrival.involved if session_id not in self._involved]
        return arrival

    def _running_copy(self, own: Mapping[str, list[Session]]) -> Session | None:
        if not self._operations:
            return None
        watched = [copy for session_id in self._involved for copy in own.get(session_id, ())]
        if _forks(self._operations):
            watched += [operation.source for operation in self._operations]
        return next((session for session in watched if session.running), None)

    def _only_creates_older_than(self, time_for: Callable[[str], float]) -> bool:
        created = {each.target_id for each in self._operations if each.action is Action.CREATE and not each.own}
        if not created or not (
            self._session.id in created or all(each.target_id in created for each in self._operations)
        ):
            return False
        limit = time_for(self._session.id) if self._session.id in created else min(map(time_for, created))
        return all(each.source.active < limit for each in self._operations if not each.own)

    def _roll_back(self) -> None:
        for session_id, session in self._before.items():
            if session is None:
                del self._reconciler.sessions[session_id]
            else:
                self._reconciler.sessions[session_id] = session
