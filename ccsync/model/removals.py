"""What `ccsync rm` has given up, and which copies of a session that covers."""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.model.items import Item, Session
from ccsync.model.outline import SHORT_ID_SIZE, Outline, shortened

KEPT_DAYS = 30  # for which what was removed can be had back


class Seen(Struct, frozen=True, array_like=True):
    """The turns of one copy."""

    ids: bytes  # short ones
    times: bytes = b""  # as short. By these, a copy with other text in the same turns is known too

    @classmethod
    def of(cls, outline: Outline, *, with_filler: bool = True) -> "Seen":
        ids = outline.short_ids(with_filler=with_filler)
        times = array("q", outline.times)[: len(ids) // SHORT_ID_SIZE]
        tell_turns_apart = all(times) and len(set(times)) > 1
        return cls(ids, shortened(times.tobytes(), times.itemsize) if tell_turns_apart else b"")

    def includes(self, other: "Seen") -> bool:
        return self.ids.startswith(other.ids) or bool(other.times and self.times.startswith(other.times))

    def first(self, turns: int) -> "Seen":
        return Seen(self.ids[: turns * SHORT_ID_SIZE], self.times[: turns * SHORT_ID_SIZE])


class _StoredDetails(Struct, omit_defaults=True):
    session: str
    time: float
    seen: tuple[Seen, ...] = ()
    inherited: int = 0
    earlier_ids: tuple[str, ...] = ()
    slugs: tuple[str, ...] = ()
    is_purge: bool = False
    is_lifted: bool = False


class Removal(Item, frozen=True, kw_only=True):
    """One `rm` of one session. It has no files and no text, and never changes except that it may be lifted."""

    kind = "removal"
    stored_details = _StoredDetails

    session: str
    time: float
    seen: tuple[Seen, ...] = ()  # the copies that the remover had. The first is the session itself
    # Of a fork: how many turns it shares with its origin, and the ids under which a machine may still have it.
    inherited: int = 0
    earlier_ids: tuple[str, ...] = ()
    slugs: tuple[str, ...] = ()  # of its plans
    is_purge: bool = False
    is_lifted: bool = False  # the session has been asked for again

    @property
    def title(self) -> str:
        return f"{'return' if self.is_lifted else 'purge' if self.is_purge else 'removal'} of {self.session[:8]}"

    @property
    def is_worth_a_clone(self) -> bool:
        return False

    @property
    def is_empty(self) -> bool:
        return False

    def is_about(self, session: Session) -> bool:
        """Whether this is a copy of the session, with whatever turns."""
        if session.id == self.session:
            return True
        if session.id not in self.earlier_ids or not self.seen:
            return False
        return Seen.of(session.outline).includes(self.seen[0].first(self.inherited + 1))

    def covers(self, session: Session) -> bool:
        """Whether this is a copy of the session with no turn that the remover had not seen."""
        if not self.is_about(session):
            return False
        turns = Seen.of(session.outline, with_filler=False)
        return not turns.ids or any(each.includes(turns) for each in self.seen)


class Traces(NamedTuple):
    """By what sessions are known among the items of other kinds."""

    ids: frozenset[str] = frozenset()
    slugs: frozenset[str] = frozenset()


class Removals:
    """What several endpoints know of them, taken together."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.by_id: dict[str, Removal] = {}
        for each in items:
            if isinstance(each, Removal):
                known = self.by_id.get(each.id, each)
                is_purge, is_lifted = known.is_purge or each.is_purge, known.is_lifted or each.is_lifted
                self.by_id[each.id] = replace(known, is_purge=is_purge, is_lifted=is_lifted)
        self.in_force = [each for each in self.by_id.values() if not each.is_lifted]
        self._by_session: dict[str, list[Removal]] = {}
        for each in self.in_force:
            for session_id in (each.session, *each.earlier_ids):
                self._by_session.setdefault(session_id, []).append(each)

    @property
    def session_ids(self) -> set[str]:
        return set(self._by_session)

    @property
    def purged(self) -> Traces:
        purges = [each for each in self.in_force if each.is_purge]
        return Traces(
            frozenset(each.session for each in purges), frozenset(slug for each in purges for slug in each.slugs)
        )

    def about(self, session: Session) -> list[Removal]:
        return [each for each in self._by_session.get(session.id, ()) if each.is_about(session)]

    def covering(self, session: Session) -> list[Removal]:
        return [each for each in self._by_session.get(session.id, ()) if each.covers(session)]

    def stopping(self, session: Session) -> Sequence[Removal]:
        """Returns those that keep a copy from travelling. A purge does even if it has later turns."""
        return [each for each in self.about(session) if each.is_purge or each.covers(session)]
