"""The table for two copies, played out on an imagined machine."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from ccsync.model.compare import (
    Relation,
    compare,
    file_changes,
    first_own_turn,
    fork_id,
    is_fork_id,
    keeps_id,
    name_to_repeat,
)
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import Place


class Action(Enum):
    CREATE = auto()
    APPEND = auto()  # new turns
    UPDATE = auto()  # the same turns: idle lines or files
    REPLACE = auto()  # by the winner of a fork
    RETIRE = auto()  # a second copy goes, once the first holds all that it has


@dataclass(frozen=True)
class Operation:
    action: Action
    source: Session
    own: bool  # the source is a copy that the destination already has
    target_id: str
    place: Place
    dest: Session | None
    name: str = ""  # appended as a change of name
    size: int = 0  # about how many bytes it writes


@dataclass
class Arrival:
    """What it takes to apply one copy."""

    steps: list[Operation] = field(default_factory=list)
    involved: list[str] = field(default_factory=list)  # the ids that it looked at, in order
    results: dict[str, Session] = field(default_factory=dict)
    relation: Relation = Relation.SAME  # to the copy where it landed
    landed: str = ""

    @property
    def forks(self) -> bool:
        return len(self.involved) > 1


class Reconciler:
    """One copy of each session. Every arrival is planned against the result of those accepted before it."""

    def __init__(self, sessions: Iterable[Session] = ()) -> None:
        self.sessions = {session.id: session for session in sessions}

    @classmethod
    def from_copies(cls, copies: Iterable[Session]) -> "Reconciler":
        """What an empty machine would hold after pulling `copies`."""
        shelf = cls()
        for copy in forks_first(copies):
            if copy.id in shelf.sessions:
                shelf.accept(shelf.consider(copy, copy.place))
            else:
                shelf.sessions[copy.id] = copy
        return shelf

    def consider(self, source: Session, place: Place, *, own: bool = False) -> Arrival:
        """`place` is where the session is created if the shelf has no copy."""
        arrival = Arrival()
        arrival.landed, arrival.relation = self._arrive(arrival, source, source.id, place, own)
        return arrival

    def accept(self, arrival: Arrival) -> None:
        self.sessions.update(arrival.results)

    def _arrive(self, arrival: Arrival, source: Session, target: str, place: Place, own: bool) -> tuple[str, Relation]:
        while target in arrival.involved:  # only after a cut turn and a wrong clock together
            target = fork_id(target.encode())
        arrival.involved.append(target)
        dest = self.sessions.get(target)
        relation = compare(source.outline, dest.outline) if dest else Relation.MORE_TURNS
        # Sidecars whose transcript has yet to come are in the right folder, but cannot tell its project.
        if dest and (dest.place.project or dest.place.folder != place.folder):
            place = dest.place
        if dest and relation is Relation.DIVERGED:
            if not keeps_id(source.outline, dest.outline):
                return self._arrive(arrival, source, fork_id(first_own_turn(source.outline, dest.outline)), place, own)
            self._arrive(arrival, dest, fork_id(first_own_turn(dest.outline, source.outline)), place, True)
        _write(arrival, source, target, place, own, dest, relation)
        return target, relation


def forks_first(sessions: Iterable[Session]) -> list[Session]:
    """A fork that already exists arrives under its own name before anything would create and name it again."""
    return sorted(sessions, key=lambda session: not is_fork_id(session.id))


def _write(
    arrival: Arrival, source: Session, target: str, place: Place, own: bool, dest: Session | None, relation: Relation
) -> None:
    changes = file_changes(source, target, dest)
    if not changes:
        return
    name = ""
    if dest is None or (TRANSCRIPT in source.files and TRANSCRIPT not in dest.files):
        action = Action.CREATE
        if target != source.id:
            name = f"{source.title or source.id[:8]} (from {source.place.machine})"
    elif relation is Relation.MORE_TURNS:
        action, name = Action.APPEND, name_to_repeat(source.outline, dest.outline)
    else:
        action = Action.REPLACE if relation is Relation.DIVERGED else Action.UPDATE
    files = dict(dest.files) if dest else {}
    files.update((change.name, replace(change.file, path="")) for change in changes)
    if name:
        outline = source.outline
        named = replace(outline, names=(*outline.names, (outline.turns, name)), tail=(*outline.tail, (b"name", 0)))
        files[TRANSCRIPT] = replace(files[TRANSCRIPT], outline=named)
    size = sum(max(c.file.size - c.dest.size, 0) if c.grows and c.dest else c.file.size for c in changes)
    arrival.steps.append(Operation(action, source, own, target, place, dest, name, size))
    arrival.results[target] = Session(id=target, place=place, files=files)
