"""What a transfer did, or would do. These fields are the JSON output."""

import re
import shlex
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ccsync.errors import to_user_error
from ccsync.machine.edits import Busy
from ccsync.model.endpoint import Problem
from ccsync.model.items import AnyItem, Code, FileSet
from ccsync.model.place import Place, Style

Verb = Literal[
    "created", "appended", "updated", "forked", "moved", "stored", "packed", "merged", "kept-both", "undone",
    "redone",
    "unchanged", "ahead", "left-out",
    "skipped", "failed",
]  # fmt: skip
UNFINISHED = ("skipped", "failed")
NOTHING_DONE = ("unchanged", "ahead", "left-out", *UNFINISHED)


class Branch(Struct, frozen=True):
    """One of the sessions that a fork leaves."""

    id: str
    title: str
    last_prompt: str
    resume: str


class Outcome(Struct, frozen=True):
    kind: str
    id: str
    title: str
    action: Verb
    project: str = ""
    bytes: int = 0
    reason: str = ""
    hint: str = ""
    fork: tuple[Branch, ...] = ()


class Note(Struct, frozen=True):
    text: str
    commands: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    about_checkout: bool = False


class Result(Struct, frozen=True):
    source: str
    destination: str
    dry_run: bool
    items: list[Outcome]
    notes: list[Note] = []
    resume: str = ""


def outcome(item: AnyItem, action: Verb, project: str = "", size: int = 0, reason: str = "", hint: str = "") -> Outcome:
    kind = item.topic if isinstance(item, FileSet) else "code" if isinstance(item, Code) else "session"
    return Outcome(kind, item.id, item.title, action, project or item.place.project, size, reason, hint)


def failure_outcome(item: AnyItem, error: Exception, project: str = "") -> Outcome:
    told = to_user_error(error)
    return outcome(item, "skipped" if isinstance(error, Busy) else "failed", project, 0, told.message, told.hint)


def of_problems(problems: Iterable[Problem]) -> list[Outcome]:
    distinct = {(problem.id, problem.error.message): problem for problem in problems}.values()
    return [
        Outcome("session" if p.id else "file", p.id, "", "skipped", reason=p.error.message, hint=p.error.hint)
        for p in distinct
    ]


def count_text(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def shell_line(style: Style, *words: str) -> str:
    """For pasting into that system's shell."""
    return shlex.join(words) if style == "posix" else " ".join(map(_windows_word, words))


def _windows_word(word: str) -> str:
    if re.fullmatch(r"[\w:\\/.+-]+", word):
        return word
    # Double quotes suit both cmd and PowerShell, until there is something in them that either would expand.
    if re.search('[$`%!"\u201c-\u201e]', word):
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"
    return f'"{word}"'


def resume_line(place: Place, session_id: str) -> str:
    command = shell_line(place.style, "claude", "--resume", session_id)
    literal = ["-LiteralPath"] if place.style == "windows" and "[" in place.project else []
    return f"{shell_line(place.style, 'cd', *literal, place.project)} && {command}" if place.project else command
