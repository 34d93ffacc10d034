"""Sessions as they are listed."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from ccsync.model.compare import has_new_turns
from ccsync.model.heads import best_first
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import join
from ccsync.model.presence import OpenOn
from ccsync.model.results import as_datetime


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
    has_prompt: bool = True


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
        has_prompt=session.has_prompt,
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


def latest(sessions: Sequence[Session]) -> Session:
    """Returns the one that a person would want to go on with."""
    now = time.time()
    return max(sessions, key=lambda session: session.rank_to_resume(now))


def rows(sessions: Sequence[Session], search: str = "", open_on: Mapping[str, tuple[OpenOn, ...]] = {}) -> list[Row]:
    """Returns a row for each of the halves that has all the words."""
    words = search.casefold().split()
    return [row_of(session, open_on) for session in halves(sessions) if _has_words(session, words)]


def _has_words(session: Session, words: list[str]) -> bool:
    if not words:
        return True
    outline = session.outline
    names = [name for _, name in outline.names]
    text = " ".join(
        [session.id, *names, session.name_beside, outline.automatic_title, outline.prompts, _branch_of(session)]
    ).casefold()
    return all(word in text for word in words)
