"""The rules for sessions in a store, which keeps every copy that has something of its own and resolves nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from ccsync.model.compare import (
    Relation,
    compare,
    earlier_ids,
    file_changes,
    first_own_turn,
    fork_id,
    has_files_of_its_own,
    is_fork_id,
    keeps_id,
    shared_turns,
)
from ccsync.model.editions import as_corrected, has_later_edition
from ccsync.model.inventory import ItemT
from ccsync.model.items import Session
from ccsync.model.outline import Outline


def by_id(items: Iterable[ItemT]) -> dict[str, list[ItemT]]:
    grouped = defaultdict(list)
    for item in items:
        grouped[item.id].append(item)
    return dict(grouped)


def best_first(sessions: Iterable[Session]) -> dict[str, list[Session]]:
    """Returns the copies of each id, the most complete first. Content decides, never a time."""

    def completeness(session: Session) -> tuple[int, ...]:
        outline = session.outline
        return outline.turns - outline.filler, outline.filler, len(outline.names), len(outline.tail)

    copies = defaultdict(list)
    for session in sorted(sessions, key=completeness, reverse=True):
        copies[session.id].append(session)
    return copies


def relation_to_stored(
    session: Session, heads: Mapping[str, Sequence[Session]], target_id: str = ""
) -> Relation | None:
    """Returns how `session` relates to a stored head that contains it, or None if it must be pushed.

    The ids that it would get as a fork are checked too. Only a single head counts: what pulling several would add up
    to depends on their order, and on what is there.
    """
    target_id = target_id or session.id
    winners = []
    for head in heads.get(target_id, ()):
        if target_id == session.id and _has_same_files(session, head):  # as nearly all have
            return Relation.SAME
        seen = as_corrected(session, head)
        relation = compare(seen.outline, head.outline)
        if not (relation is Relation.DIVERGED or file_changes(seen, target_id, head) or has_later_edition(seen, head)):
            return relation
        if _beats(head.outline, session.outline):
            winners.append(head)
    for winner in winners:
        others = {other_id: found for other_id, found in heads.items() if other_id != target_id}
        as_fork = relation_to_stored(session, others, fork_id(first_own_turn(session.outline, winner.outline)))
        if as_fork:
            return as_fork
    return None


def _has_same_files(session: Session, head: Session) -> bool:
    """Whether the head has each of the session's files, byte for byte and in the same edition."""
    for name, file in session.files.items():
        stored = head.files.get(name)
        if not (stored and file.sha256 and file.sha256 == stored.sha256 and file.lineage == stored.lineage):
            return False
    return session.outline.ids == head.outline.ids


def split_superseded(heads: Iterable[ItemT], yields: Callable[[ItemT, ItemT], bool]) -> tuple[set[str], list[ItemT]]:
    """Returns the versions of the heads that yield to another of their id, and the heads that remain.

    Of two equal heads neither may yield: two pushes at once might each drop one.
    """
    remaining: dict[str, list[ItemT]] = defaultdict(list)
    superseded = set()
    for head in heads:
        rivals = remaining[head.id]
        if any(yields(head, rival) for rival in rivals):
            superseded.add(head.version)
            continue
        superseded.update(rival.version for rival in rivals if yields(rival, head))
        remaining[head.id] = [rival for rival in rivals if rival.version not in superseded] + [head]
    return superseded, [head for rivals in remaining.values() for head in rivals]


def superseded_sessions(heads: Iterable[Session]) -> set[str]:
    """Returns the versions that another head contains, under their own id or as the fork that they have become."""
    superseded, remaining = split_superseded(heads, _yields)
    grouped = by_id(remaining)
    for head in (each for each in remaining if len(grouped[each.id]) > 1):
        winners = [other for other in grouped[head.id] if _beats(other.outline, head.outline)]
        if winners and relation_to_stored(head, grouped | {head.id: winners}):
            superseded.add(head.version)
    return superseded


def _yields(head: Session, other: Session) -> bool:
    seen = as_corrected(head, other)
    if has_files_of_its_own(seen, other) or _changes(seen, other) or has_later_edition(seen, other):
        return False
    return _changes(other, seen) or has_later_edition(other, head)


def _changes(source: Session, dest: Session) -> bool:
    """Whether applying one copy to the other does anything."""
    return compare(source.outline, dest.outline) is Relation.DIVERGED or bool(file_changes(source, source.id, dest))


def _beats(one: Outline, other: Outline) -> bool:
    return compare(one, other) is Relation.DIVERGED and keeps_id(one, other)


def first_own_index(session_id: str, outline: Outline) -> int | None:
    """Returns the index of the first turn that a fork or a restored state has not inherited. Its id tells.

    Returns None for any other session.
    """
    if is_fork_id(session_id):
        for index, turn in enumerate(map(outline.turn_id, range(outline.turns))):
            if fork_id(turn) == session_id:
                return index
            if next(earlier_ids(turn))[2:] == session_id[2:]:
                return index + 1
    return None


def is_earlier_state(session_id: str, outline: Outline) -> bool:
    """Whether `pull --at` has made it."""
    own = first_own_index(session_id, outline)
    return own is not None and fork_id(outline.turn_id(own)) != session_id


def descent_test(origin_id: str, origin: Outline) -> Callable[[Session], bool]:
    """Returns a test for the forks and restored states of a session.

    Where the session is itself one of those, its descendants are all that have its first own turn.
    """
    own_turn = first_own_index(origin_id, origin)

    def descends(session: Session) -> bool:
        if own_turn is not None:
            return own_turn < origin.turns and session.outline.turn_id(own_turn) == origin.turn_id(own_turn)
        if not origin.ids or session.outline.turn_id(0) != origin.turn_id(0):
            return False
        inherited = first_own_index(session.id, session.outline)
        return inherited is not None and shared_turns(session.outline, origin) >= inherited

    return descends


def forgotten_test(forgotten: Mapping[str, bytes], back: Iterable[Session] = ()) -> Callable[[Session], bool]:
    """Returns a test for the sessions that a store was told to forget, given their turn ids, and for their forks.

    Those among `back` have been pushed by name since, which lifts that for them and for their own forks.
    """
    back, tests = list(back) if forgotten else [], []
    for session_id, ids in forgotten.items():
        is_covered = _family_test(session_id, Outline(ids=ids))
        tests.append((is_covered, [_family_test(each.id, each.outline) for each in back if is_covered(each)]))

    def is_forgotten(session: Session) -> bool:
        return any(covers(session) and not any(is_back(session) for is_back in lifts) for covers, lifts in tests)

    return is_forgotten


def _family_test(session_id: str, outline: Outline) -> Callable[[Session], bool]:
    descends = descent_test(session_id, outline)
    return lambda session: session.id == session_id or descends(session)
