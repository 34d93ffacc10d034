"""The rules for a store, which keeps every copy that has something of its own and resolves nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from ccsync.model.compare import (
    Relation,
    compare,
    file_changes,
    first_own_turn,
    fork_id,
    has_files_of_its_own,
    is_fork_id,
    keeps_id,
    shared_turns,
)
from ccsync.model.items import AnyItem, Code, FileSet, Session
from ccsync.model.lineage import Descent, descent
from ccsync.model.outline import Outline

_KNOWN = (Descent.SAME, Descent.OLDER)


def changes(source: AnyItem, dest: AnyItem) -> bool:
    """Whether applying one copy to another does anything."""
    if isinstance(source, Session) and isinstance(dest, Session):
        return compare(source.outline, dest.outline) is Relation.DIVERGED or bool(file_changes(source, source.id, dest))
    if isinstance(source, Code) and isinstance(dest, Code):
        return descent(source.lineage, dest.lineage) not in _KNOWN
    return bool(unknown_documents(source, [dest]))


def unknown_documents(source: AnyItem, heads: Sequence[AnyItem]) -> list[str]:
    return [
        name
        for name, file in source.files.items()
        if not any(name in head.files and descent(file.lineage, head.files[name].lineage) in _KNOWN for head in heads)
    ]


def adds_to(item: FileSet | Code, heads: Sequence[AnyItem]) -> bool:
    rivals = [head for head in heads if head.id == item.id]
    return bool(unknown_documents(item, rivals)) if isinstance(item, FileSet) else all(changes(item, r) for r in rivals)


def relation_to_stored(session: Session, heads: Mapping[str, Sequence[Session]], target: str = "") -> Relation | None:
    """Its relation to a head that has all that it has, under its id or as the fork that it would become.

    Only a stored head counts. What pulling several would add up to depends on their order, and on what is there.
    """
    target = target or session.id
    winners = []
    for head in heads.get(target, ()):
        relation = compare(session.outline, head.outline)
        if relation is not Relation.DIVERGED and not file_changes(session, target, head):
            return relation
        winners += [head] * _beats(head.outline, session.outline)
    others = {each: found for each, found in heads.items() if each != target} if winners else {}
    forks = (fork_id(first_own_turn(session.outline, winner.outline)) for winner in winners)
    return next(filter(None, (relation_to_stored(session, others, fork) for fork in forks)), None)


def by_id(sessions: Iterable[Session]) -> dict[str, list[Session]]:
    grouped = defaultdict(list)
    for session in sessions:
        grouped[session.id].append(session)
    return dict(grouped)


def superseded_versions(heads: Iterable[AnyItem]) -> set[str]:
    """The versions that another head makes needless. Of two equal heads both stay: two pushes might each drop one."""
    rivals: dict[str, list[AnyItem]] = defaultdict(list)
    found = set()
    for head in heads:
        group = rivals[head.id]
        if any(_yields(head, other) for other in group):
            found.add(head.version)
        else:
            found.update(other.version for other in group if _yields(other, head))
            rivals[head.id] = [*(other for other in group if other.version not in found), head]
    return found | _kept_as_forks([head for group in rivals.values() for head in group if isinstance(head, Session)])


def _kept_as_forks(sessions: list[Session]) -> set[str]:
    """The heads that lose to another, and that have nothing their fork lacks."""
    heads, found = by_id(sessions), set()
    for head in sessions:
        winners = [other for other in heads[head.id] if _beats(other.outline, head.outline)]
        if winners and relation_to_stored(head, heads | {head.id: winners}):
            found.add(head.version)
    return found


def _yields(head: AnyItem, other: AnyItem) -> bool:
    if isinstance(head, Session) and isinstance(other, Session) and has_files_of_its_own(head, other):
        return False
    return not changes(head, other) and changes(other, head)


def _beats(one: Outline, other: Outline) -> bool:
    return compare(one, other) is Relation.DIVERGED and keeps_id(one, other)


def seed_turn(session_id: str, outline: Outline) -> int | None:
    """For a fork, the index of the turn that its id comes from."""
    turns = range(outline.turns) if is_fork_id(session_id) else ()
    return next((index for index in turns if fork_id(outline.turn_id(index)) == session_id), None)


def descent_test(origin_id: str, origin: Outline) -> Callable[[Session], bool]:
    """Tells the forks of a session. A fork's descendants are all that have its first own turn, under any id."""
    own = seed_turn(origin_id, origin)

    def descends(session: Session) -> bool:
        if own is not None:
            return session.outline.turn_id(own) == origin.turn_id(own)
        if not origin.ids or session.outline.turn_id(0) != origin.turn_id(0):
            return False
        seed = seed_turn(session.id, session.outline)
        return seed is not None and shared_turns(session.outline, origin) >= seed

    return descends


def forgotten_test(marks: Mapping[str, bytes]) -> Callable[[Session], bool]:
    """`marks` has the turn ids of each session that a store was told to forget."""
    tests = [descent_test(session_id, Outline(ids=ids)) for session_id, ids in marks.items()]
    return lambda session: session.id in marks or any(descends(session) for descends in tests)
