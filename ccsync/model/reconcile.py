"""Works out, without I/O, what happens when a copy of a session arrives. docs/internals.md has the table."""

from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from ccsync.model.compare import (
    FileChange,
    Relation,
    compare,
    file_changes,
    first_own_turn,
    fork_id,
    is_fork_id,
    keeps_id,
    name_to_repeat,
    shared_turns,
)
from ccsync.model.items import File, Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import Place


class Action(Enum):
    """What an operation does to the destination's copy."""

    CREATE = auto()
    APPEND = auto()  # new turns
    UPDATE = auto()  # the same turns: idle lines or files
    REPLACE = auto()  # by the winner of a fork
    RETIRE = auto()  # a second copy goes, once the first holds all that it has


class Operation(Struct, frozen=True):
    """One change to one session at the destination."""

    action: Action
    source: Session
    own: bool  # the source is a copy that the destination already has
    target_id: str
    place: Place
    dest: Session | None
    name: str = ""  # appended as a change of name
    size: int = 0  # about how many bytes it writes


class Arrival(Struct):
    """The operations that apply one copy, and the sessions that they result in."""

    steps: list[Operation] = []
    involved: list[str] = []  # the ids that it looked at, in order
    results: dict[str, Session] = {}
    relation: Relation = Relation.SAME  # to the copy where it landed
    landed: str = ""  # the id under which the copy ends up

    @property
    def forks(self) -> bool:
        """Whether the copy had diverged from the destination's."""
        return len(self.involved) > 1


class Reconciler:
    """Tracks a destination's one copy of each session. An arrival is planned against those accepted before it."""

    def __init__(self, sessions: Iterable[Session] = ()) -> None:
        self.sessions = {session.id: session for session in sessions}

    @classmethod
    def from_copies(cls, copies: Iterable[Session]) -> "Reconciler":
        """Returns a reconciler with what an empty machine would have after pulling `copies`."""
        reconciler = cls()
        for copy in forks_first(copies):
            if copy.id in reconciler.sessions:
                reconciler.accept(reconciler.consider(copy, copy.place))
            else:
                reconciler.sessions[copy.id] = copy
        return reconciler

    def consider(self, source: Session, place: Place, *, own: bool = False) -> Arrival:
        """Plans the arrival of `source`, and changes nothing until it is accepted.

        `place` is where the session is created if the destination has no copy. `own` says that `source` is itself a
        copy at the destination.
        """
        arrival = Arrival()
        arrival.landed, arrival.relation = self._arrive(arrival, source, source.id, place, own)
        return arrival

    def consider_as(self, source: Session, place: Place, target: str, name: str) -> Arrival:
        """Plans the arrival of `source` under another id and name. No copy there may have turns that it lacks."""
        arrival, dest = Arrival(involved=[target], landed=target), self.sessions.get(target)
        if dest is None or TRANSCRIPT not in dest.files:
            _add_operation(arrival, source, target, place, False, dest, Relation.MORE_TURNS, name)
        return arrival

    def accept(self, arrival: Arrival) -> None:
        """Takes the arrival as applied, so that later ones are planned against its results."""
        self.sessions.update(arrival.results)

    def _arrive(
        self, arrival: Arrival, source: Session, target: str, place: Place, own: bool, name: str = ""
    ) -> tuple[str, Relation]:
        """Adds the operations that put `source` under `target`, or under a fork's id if it loses there.

        Returns the id under which it lands, and its relation to the copy that had this id.
        """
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
                source_fork = fork_id(first_own_turn(source.outline, dest.outline))
                return self._arrive(arrival, source, source_fork, place, own, _name_if_damaged(source, dest))
            # The destination's copy loses. It is saved as a fork before it is replaced.
            dest_fork = fork_id(first_own_turn(dest.outline, source.outline))
            self._arrive(arrival, dest, dest_fork, place, True, _name_if_damaged(dest, source))
        _add_operation(arrival, source, target, place, own, dest, relation, name)
        return target, relation


def _name_if_damaged(loser: Session, winner: Session) -> str:
    split = shared_turns(loser.outline, winner.outline)
    if split in loser.outline.empty_turns and split not in winner.outline.empty_turns:
        return f"{winner.title or loser.id[:8]} (damaged, from {loser.place.machine})"
    return ""


def forks_first(sessions: Iterable[Session]) -> list[Session]:
    """Returns the sessions with the forks first.

    A fork that already exists then arrives under its own name, before anything would create and name it again.
    """
    return sorted(sessions, key=lambda session: not is_fork_id(session.id))


def _add_operation(
    arrival: Arrival,
    source: Session,
    target: str,
    place: Place,
    own: bool,
    dest: Session | None,
    relation: Relation,
    new_name: str = "",
) -> None:
    """Adds the operation that writes `source` under `target`, and its result, unless no file would change."""
    changes = file_changes(source, target, dest)
    if not changes:
        return
    name = ""
    if dest is None or (TRANSCRIPT in source.files and TRANSCRIPT not in dest.files):
        action = Action.CREATE
        if target != source.id:
            name = new_name or f"{source.title or source.id[:8]} (from {source.place.machine})"
    elif relation is Relation.MORE_TURNS:
        action = Action.APPEND
        name = name_to_repeat(source.outline, dest.outline)
    elif relation is Relation.DIVERGED:
        action = Action.REPLACE
    else:
        action = Action.UPDATE
    size = sum(_bytes_to_write(change) for change in changes)
    arrival.steps.append(Operation(action, source, own, target, place, dest, name, size))
    arrival.results[target] = Session(id=target, place=place, files=_files_after(source, dest, changes, name))


def _bytes_to_write(change: FileChange) -> int:
    if change.grows and change.dest:
        return max(change.file.size - change.dest.size, 0)
    return change.file.size


def _files_after(source: Session, dest: Session | None, changes: list[FileChange], name: str) -> dict[str, File]:
    """Returns the destination's files once `changes` are written and `name`, if there is one, is appended."""
    files = dict(dest.files) if dest else {}
    for change in changes:
        files[change.name] = replace(change.file, path="") if change.file.path else change.file
    if name:
        outline = source.outline
        naming_line = (b"name", 0)  # stands in for an idle line that is yet to be written
        named = replace(outline, names=(*outline.names, (outline.turns, name)), tail=(*outline.tail, naming_line))
        files[TRANSCRIPT] = replace(files[TRANSCRIPT], outline=named)
    return files
