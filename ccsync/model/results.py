"""What a transfer did, or would do. The fields of these types are the JSON output."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from ccsync.errors import Busy, CcsyncError, to_user_error
from ccsync.model.items import Item

Action = Literal[
    "created", "appended", "updated", "forked", "moved", "stored", "packed", "merged", "kept-both", "undone", "redone",
    "queued", "cloned", "removed", "purged",
    "unchanged", "ahead", "left-out",
    "skipped", "failed",
]  # fmt: skip
UNFINISHED = ("skipped", "failed")
REPOSITORY = "repository"  # the kind in the outcome of a clone
NOTHING_DONE = ("unchanged", "ahead", "left-out", *UNFINISHED)


@dataclass(frozen=True)
class Problem:
    """Something that an endpoint holds and cannot offer, or a file there that cannot be written."""

    id: str  # of the item; empty for a single file
    error: CcsyncError
    part_of: str = ""  # for one file of a session that is otherwise whole: that session's id


class Branch(Struct, frozen=True):
    """One of the sessions that a fork leaves."""

    id: str
    title: str
    last_prompt: str
    resume: str


class Outcome(Struct, frozen=True):
    """What happened to one item."""

    kind: str
    id: str
    title: str
    action: Action
    project: str = ""
    bytes: int = 0
    reason: str = ""
    hint: str = ""
    fork: tuple[Branch, ...] = ()
    files: tuple[str, ...] = ()  # of code, memory and set-up: those that change
    waits_for_consent: bool = False  # some of it does
    removed: tuple[str, ...] = ()  # of memory and set-up: the files that are deleted


class Note(Struct, frozen=True):
    """Something that the user should know or do afterwards."""

    text: str
    commands: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    about_checkout: bool = False
    is_warning: bool = False  # it is given only once, so --quiet does not hide it


class Result(Struct, frozen=True):
    """The result of one transfer."""

    source: str
    destination: str
    dry_run: bool
    items: list[Outcome]
    notes: list[Note] = []
    resume: str = ""  # the shell line that resumes the newest session

    @property
    def exit_code(self) -> int:
        return exit_code_of(self.items)


def exit_code_of(items: Sequence[Outcome]) -> int:
    """Returns 0 if all went through, 1 if something failed and nothing went through, and otherwise 3."""
    if not any(item.action in UNFINISHED for item in items):
        return 0
    for item in items:
        # A session that is up to date is a success. Memory that is, beside sessions that all failed, is not.
        if item.action not in (UNFINISHED if item.kind == "session" else NOTHING_DONE):
            return 3
    return 1 if any(item.action == "failed" for item in items) else 3


def outcome(item: Item, action: Action, project: str = "", size: int = 0, reason: str = "", hint: str = "") -> Outcome:
    return Outcome(item.label, item.id, item.title, action, project or item.place.project, size, reason, hint)


def failure(item: Item, error: Exception, project: str = "") -> Outcome:
    """Returns the outcome of an item that did not go through."""
    cause = to_user_error(error)
    return outcome(item, "skipped" if isinstance(error, Busy) else "failed", project, 0, cause.message, cause.hint)


def outcomes_of_problems(problems: Iterable[Problem]) -> list[Outcome]:
    """Returns one outcome for each distinct problem."""
    distinct = {(problem.id, problem.error.message): problem for problem in problems}
    outcomes = []
    for problem in distinct.values():
        kind, error = "session" if problem.id else "file", problem.error
        outcomes.append(Outcome(kind, problem.id, "", "skipped", reason=error.message, hint=error.hint))
    return outcomes


def as_datetime(seconds: float) -> datetime:
    """Returns a time for a result. One from a file may be anything, so it is kept to the years that can be printed."""
    return datetime.fromtimestamp(min(max(int(seconds), 0), 1 << 34), UTC)
