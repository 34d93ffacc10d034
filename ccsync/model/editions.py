"""The rules for a session's files that were edited in place. Each edit makes an edition, which the lineage names."""

from msgspec.structs import replace

from ccsync.model.items import File, Item, Session
from ccsync.model.lineage import Descent, descent, is_news
from ccsync.model.outline import TURN_ID_SIZE, unpacked


def is_edited(session: Item) -> bool:
    return any(file.lineage for file in session.files.values())


def has_later_edition(session: Session, other: Session) -> bool:
    """Whether a file of `session` has an edit that the other copy's lacks."""
    edited = ((name, file) for name, file in session.files.items() if file.lineage and name in other.files)
    return any(is_news(file.lineage, other.files[name].lineage) for name, file in edited)


def as_corrected(session: Session, other: Session) -> Session:
    """Returns a copy with the other one's later editions, as far as outlines can tell the result."""
    taken = {}
    for name, file in other.files.items():
        own = session.files.get(name) if file.lineage else None
        if own and descent(file.lineage, own.lineage) is Descent.NEWER and _has_no_later_turn(own, file):
            taken[name] = file
    return replace(session, files=session.files | taken) if taken else session


def _has_no_later_turn(file: File, edited: File) -> bool:
    if file.outline is None or edited.outline is None:
        return True
    turns = file.outline.turns - file.outline.filler
    time = file.outline.turn_time(turns - 1) if turns else 0
    return not turns or bool(time and edited.outline.turns_through(time))


def rewritten_turns(file: File) -> set[bytes]:
    return set(unpacked(file.rewritten, TURN_ID_SIZE))
