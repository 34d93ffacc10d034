"""Prompts: the lines of `history.jsonl` behind the up-arrow.

They are stored as one more file of their session, and arrive in the same download. So the sessions' writer hands them
to `prompt_transactions`, before the turns: a run that is killed after those have landed would leave no sign that
prompts are missing. What is left for this kind's own steps are the sessions that do not change, the texts that
were pasted into prompts, and a project that moves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.claude.history import PromptLines, missing_lines, projects_in, with_projects_moved
from ccsync.claude.relocation import Relocation
from ccsync.errors import ITEM_ERRORS, Changed
from ccsync.files.interface import raise_first
from ccsync.kinds.base import Kind, Renaming, Step, Transfer
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.listing import Found
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Content, Want
from ccsync.model.items import File, Item, Session
from ccsync.model.names import HISTORY, PASTES, TRANSCRIPT, is_of_prompts
from ccsync.model.place import Place
from ccsync.model.request import Selection


class Prompts(Item, frozen=True, kw_only=True):
    """Stands for a machine's prompt history in a plan. It is never stored by itself."""

    kind = "prompts"


class IncomingPrompts(NamedTuple):
    """One session's lines, on their way to its copy at `place`."""

    source: Session
    target_id: str
    place: Place
    lines: Content | None


@dataclass(frozen=True, kw_only=True)
class PromptStep(Step):
    sessions: tuple[tuple[Session, Place], ...] = ()  # those that are there without any of their prompts
    pastes: tuple[Want, ...] = ()
    renaming: Renaming | None = None


class PromptKind(Kind[Prompts, PromptStep]):
    item_type = Prompts

    def collect(self, machine: Machine, selection: Selection) -> list[Prompts]:
        return []

    def plan(self, items: list[Prompts], transfer: Transfer, earlier: Sequence[Step]) -> list[PromptStep]:
        lacking, arriving = [], []
        for step in earlier:
            session = step.item
            if not isinstance(session, Session) or HISTORY not in session.files or not step.match:
                continue
            arriving.append(session)
            has_prompts = transfer.machine.history.has_session(session.id)  # this also finds out if it is unreadable
            if step.effect == "none" and step.dest_id == session.id and not has_prompts:
                lacking.append((session, step.match.place))
        pastes = missing_pastes(arriving, transfer.machine)
        if not (lacking or pastes):
            return []
        return [PromptStep(item=_prompts_of(transfer.machine), outcomes=(), sessions=tuple(lacking), pastes=pastes)]

    def plan_move(self, renaming: Renaming, transfer: Transfer) -> list[PromptStep]:
        if not _new_paths(renaming, transfer.machine.history.whole()):
            return []
        return [PromptStep(item=_prompts_of(transfer.machine), outcomes=(), renaming=renaming)]

    def apply(self, steps: Sequence[PromptStep], transfer: Transfer, earlier: Sequence[Step]) -> list[PromptStep]:
        for step in steps:
            try:
                if step.renaming:
                    _rewrite_projects(step.renaming, transfer)
                else:
                    add_prompts(_fetched(step.sessions, transfer), transfer)
                    add_pastes(step.pastes, transfer)
            except ITEM_ERRORS as error:
                transfer.machine.report(error)
        return list(steps)


def with_prompts(machine: Machine, session: Session) -> Session:
    """Returns a machine's session with its lines of the history as one more file."""
    has_history = HISTORY in machine.listing.areas[""] and TRANSCRIPT in session.files
    if not (has_history and machine.history.has_session(session.id)):
        return session
    lines = machine.history.of_session(session.id)
    if not lines.size:
        return session
    file = File(lines.size, session.mtime, lines.sha256, generated=lines.content)
    return replace(session, files=session.files | {HISTORY: file} | pastes_of(machine, lines))


def pastes_of(machine: Machine, lines: PromptLines) -> dict[str, File]:
    """Returns the pasted texts that these prompts stand for, as far as cleanup has left them."""
    found = {}
    for name in lines.pastes:
        stat = machine.listing.pastes.get(name)
        if stat and stat.kind == "file":
            found[PASTES + name] = Found(machine.listing.path("paste-cache", name), stat)
    files = {}
    for name, file in zip(found, machine.describe(list(found.values()), hashed=False), strict=True):
        if isinstance(file, File):
            files[name] = file
        else:
            machine.report(file)
    return files


def missing_pastes(items: Sequence[Item], machine: Machine) -> tuple[Want, ...]:
    """Returns the pasted texts that the machine lacks. Each is named for its content, so none is ever replaced."""
    wants = {name: Want(item, name) for item in items for name in item.files if name.startswith(PASTES)}
    return tuple(want for name, want in wants.items() if name.removeprefix(PASTES) not in machine.listing.pastes)


def add_pastes(wants: Sequence[Want], transfer: Transfer) -> None:
    if not wants:
        return
    machine = transfer.machine
    with transfer.source.fetch(wants) as contents:
        edits = [
            Edit(machine.listing.path(want.name), content, otherwise="skip", optional=True)
            for want, content in zip(wants, contents, strict=True)
        ]
        transaction = Transaction(("",), "prompt history", edits)
        machine.commit([transaction], transfer.journal)
    raise_first([transaction.error])


def without_prompts(session: Session) -> Session:
    return replace(session, files={name: file for name, file in session.files.items() if not is_of_prompts(name)})


def prompt_transactions(incoming: Sequence[IncomingPrompts], machine: Machine) -> list[Transaction]:
    """Returns what appends the lines that the machine lacks. From then on they count as being there."""
    history, added = machine.history, []
    for source, target_id, place, lines in incoming:
        if lines is None:
            continue
        present = history.of_session(target_id).content
        relocation = Relocation(source.place, source.id, place, target_id)
        missing = machine.spool.keep(missing_lines(lines(), present(), target_id, relocation))
        if missing.size:
            history.note_added(target_id, missing)
            added.append(missing)
    return appending_prompts(added, machine)


def appending_prompts(contents: Sequence[Content], machine: Machine) -> list[Transaction]:
    history = machine.history
    if not contents or history.is_unreadable:
        return []

    def lines() -> Iterator[bytes]:
        if history.ends_in_mid_line:
            yield b"\n"
        for content in contents:
            yield from content()

    # A client may be adding its own lines at the same moment, so these go wherever the end is by then.
    edit = Edit(history.path, lines, keep=0, otherwise="append anyway", optional=True)
    return [Transaction(("",), "prompt history", [edit])]


def add_prompts(incoming: Sequence[IncomingPrompts], transfer: Transfer) -> None:
    transactions = prompt_transactions(incoming, transfer.machine)
    transfer.machine.commit(transactions, transfer.journal)
    raise_first([transaction.error for transaction in transactions])


def _prompts_of(machine: Machine) -> Prompts:
    return Prompts(id="prompts", place=machine.base, files={})


def _fetched(sessions: Sequence[tuple[Session, Place]], transfer: Transfer) -> list[IncomingPrompts]:
    found = []
    with transfer.source.fetch([Want(session, HISTORY) for session, _ in sessions]) as contents:
        for (session, place), content in zip(sessions, contents, strict=True):
            try:
                found.append(IncomingPrompts(session, session.id, place, transfer.machine.spool.keep(content())))
            except ITEM_ERRORS:  # the next run tries again
                continue
    return found


def _new_paths(renaming: Renaming, history: Content) -> dict[str, str]:
    """Returns where each project of the history goes that moves."""
    return {old: new for old in projects_in(history()) if (new := renaming.moved(old)) != old}


def _rewrite_projects(renaming: Renaming, transfer: Transfer) -> None:
    machine = transfer.machine
    machine.refresh()  # a fork that the move has made may have added lines
    history = machine.history
    whole = history.whole()
    if history.is_unreadable:
        raise Changed(history.path)
    new_paths = _new_paths(renaming, whole)
    edit = Edit(history.path, lambda: with_projects_moved(whole(), new_paths), history.stamp)
    transaction = Transaction(("",), "prompt history", [edit])
    machine.commit([transaction], transfer.journal)
    raise_first([transaction.error])
