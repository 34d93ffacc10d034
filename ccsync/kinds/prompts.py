"""Prompts: the lines of `history.jsonl` behind the up-arrow, and the texts that were pasted into them.

A session's prompts are stored as more files of that session, and arrive in the same download. The sessions' kind
hands them to `prompt_transactions` before the turns: a run that is killed after those have landed would leave no sign
that prompts are missing. The older prompts, whose transcripts are gone, are items of their own, and need --setup.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.claude.history import (
    KnownPrompts,
    PromptLines,
    described,
    missing_lines,
    projects_in,
    unknown_lines,
    with_corrected_words,
    with_projects_moved,
    without_sessions,
)
from ccsync.claude.relocation import Relocation
from ccsync.errors import ITEM_ERRORS, Changed, ItemError
from ccsync.files.interface import raise_first, read_whole
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import from_bytes, sha256_of
from ccsync.kinds.base import Kind, Renaming, Step, StoreContents, Transfer, removals_in
from ccsync.machine.edits import Edit, Transaction, stamp_of
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.walker import Found
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Content, Inventory, Want
from ccsync.model.items import File, Item, Session, item_id
from ccsync.model.names import HISTORY, PASTES, TRANSCRIPT, is_of_prompts, is_session_file
from ccsync.model.place import Place
from ccsync.model.removals import Traces
from ccsync.model.request import Request, Selection
from ccsync.model.results import failure, outcome
from ccsync.model.text import count_text


class _StoredDetails(Struct):
    count: int
    first: str


class Prompts(Item, frozen=True, kw_only=True):
    """The older prompts of one project on one machine."""

    kind = "older-prompts"
    stored_details = _StoredDetails

    count: int
    first: str  # a hash of the first one, which changes if the history is cleared

    @property
    def title(self) -> str:
        return count_text(self.count, "older prompt")

    @property
    def is_worth_a_clone(self) -> bool:
        return False


class IncomingPrompts(NamedTuple):
    """One session's lines, on their way to its copy at `place`."""

    source: Session
    target_id: str
    place: Place
    lines: Content | None


class PromptStep(Step, frozen=True, kw_only=True):
    lines: Spooled | None = None  # the older prompts that the machine lacks, if any
    without_prompts: Collection[str] = ()  # the incoming sessions of which the machine has no prompt
    renaming: Renaming | None = None


class PromptKind(Kind[Prompts, PromptStep]):
    item_type = Prompts
    may_have_traces = True

    def collect(self, inventory: MachineInventory, selection: Selection) -> list[Prompts]:
        if not selection.request.setup or HISTORY not in inventory.listing.areas[""]:
            return []
        if inventory.is_here and selection.request.is_of_a_turn:  # no turn adds to these, and it takes the whole file
            return []
        by_project = inventory.history.without_sessions(inventory.listing.transcripts)
        items = []
        for project, place in sorted(
            inventory.projects.places_of(each for each in by_project if "\0" not in each).items()
        ):
            if selection.wants_project(place):
                own_id = item_id(Prompts.kind, inventory.label, place.config_dir, project)
                pastes = _pastes_of(inventory, by_project[project])
                item = Prompts(id=own_id, place=place, files=pastes, count=0, first="")
                items.append(_with_lines(item, by_project[project]))
        return items

    def pick(self, stored: list[Prompts], selection: Selection) -> list[Prompts]:
        return super().pick(stored, selection) if selection.request.setup else []

    def plan(self, items: list[Prompts], transfer: Transfer, earlier: Sequence[Step]) -> list[PromptStep]:
        steps = _plan_older(items, transfer, removals_in(earlier).purged.ids) if items else []
        history = transfer.dest.history
        ids = {session.id for session in transfer.incoming if HISTORY in session.files}
        if lacking := {session_id for session_id in ids if not history.has_session(session_id)}:
            steps.append(PromptStep(item=_whole_history(transfer.dest), outcomes=(), without_prompts=lacking))
        return steps

    def plan_move(self, renaming: Renaming, transfer: Transfer) -> list[PromptStep]:
        if not _new_paths(renaming, transfer.dest.history.whole()):
            return []
        return [PromptStep(item=_whole_history(transfer.dest), outcomes=(), renaming=renaming)]

    def apply(
        self, steps: Sequence[PromptStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[PromptStep]:
        """Adds the older prompts, which belong above those of the sessions."""
        lines = [step.lines for step in steps if step.lines]
        try:
            arriving = [step.item for step in steps if not step.is_unfinished]
            if purged := removals_in(earlier).purged.ids:
                arriving = [
                    self.without_traces(each, Traces(purged), transfer.source)
                    for each in arriving
                    if isinstance(each, Prompts)
                ]
            _add_pastes(arriving, transfer, writer)
            if lines:
                _commit(_appending(lines, writer.inventory), writer)
                writer.rescan()  # a store may still have these sessions, which must not bring them again
        except ITEM_ERRORS as error:
            return [step.failed(error) if step.lines else step for step in steps]
        return list(steps)

    def finish(self, steps: Sequence[PromptStep], transfer: Transfer, writer: Writer, applied: Sequence[Step]) -> None:
        """Does what the sessions' kind has not: a move, the sessions that did not change, and the pasted texts."""
        sessions = [step for step in applied if isinstance(step.item, Session) and step.match]
        try:
            for step in steps:
                if step.renaming:
                    _rewrite_projects(step.renaming, writer)
                if unchanged := _unchanged_sessions(sessions, step.without_prompts):
                    _commit(prompt_transactions(_fetched(unchanged, transfer), writer.rescan()), writer)
            _add_pastes([step.item for step in sessions], transfer, writer)
        except ITEM_ERRORS as error:
            transfer.dest.report(error)

    def plan_storing(self, items: list[Prompts], contents: StoreContents, request: Request) -> list[Step]:
        allowed = [self.without_traces(item, contents.left_out, None) for item in items]
        return super().plan_storing([item for item in allowed if item.count], contents, request)

    def without_traces(self, item: Prompts, traces: Traces, source: Inventory | None) -> Prompts:
        if not traces.ids or HISTORY not in item.files:
            return item
        content = item.files[HISTORY].generated
        if source:
            with source.fetch([Want(item, HISTORY)]) as (stored,):
                content = from_bytes(b"".join(stored()))
        lines = described(lambda: without_sessions(content(), traces.ids))
        if lines.size == item.files[HISTORY].size:
            return item
        needed = {PASTES + name: item.files[PASTES + name] for name in lines.pastes if PASTES + name in item.files}
        return _with_lines(replace(item, files=needed), lines)

    def check(self, item: Prompts) -> None:
        if HISTORY not in item.files or not all(is_of_prompts(name) and is_session_file(name) for name in item.files):
            raise BadBundle("has prompts in a form that is not known")

    def superseded(self, heads: Sequence[Prompts]) -> set[str]:
        """A history only grows, so a longer one with the same start has all that a shorter one has."""
        longest: dict[tuple[str, str], int] = {}
        for head in heads:
            longest[head.id, head.first] = max(head.count, longest.get((head.id, head.first), 0))
        return {head.version for head in heads if head.count < longest[head.id, head.first]}


def with_prompts(inventory: MachineInventory, session: Session) -> Session:
    """Returns a machine's session with its lines of the history as one more file."""
    has_history = HISTORY in inventory.listing.areas[""] and TRANSCRIPT in session.files
    if not (has_history and inventory.history.has_session(session.id)):
        return session
    lines = inventory.history.of_session(session.id)
    if not lines.size:
        return session
    file = File(lines.size, session.mtime, lines.sha256, generated=lines.content)
    return replace(session, files=session.files | {HISTORY: file} | _pastes_of(inventory, lines))


def _pastes_of(inventory: MachineInventory, lines: PromptLines) -> dict[str, File]:
    """Returns the pasted texts that these prompts stand for, as far as cleanup has left them."""
    found = {}
    for name in lines.pastes:
        stat = inventory.listing.pastes.get(name)
        if stat and stat.kind == "file":
            found[PASTES + name] = Found(inventory.listing.path("paste-cache", name), stat)
    files = {}
    for name, file in zip(found, inventory.describe(list(found.values()), hashed=False), strict=True):
        if isinstance(file, File):
            files[name] = file
        else:
            inventory.report(file)
    return files


def _add_pastes(items: Sequence[Item], transfer: Transfer, writer: Writer) -> None:
    """Adds the pasted texts that the machine lacks. Each is named for its content, so none is ever replaced."""
    inventory = transfer.dest
    offered = {name: Want(item, name) for item in items for name in item.files if name.startswith(PASTES)}
    wants = [want for name, want in offered.items() if name.removeprefix(PASTES) not in inventory.listing.pastes]
    if not wants:
        return
    with transfer.source.fetch(wants) as contents:
        edits = [
            Edit(inventory.listing.path(want.name), content, otherwise="skip", optional=True)
            for want, content in zip(wants, contents, strict=True)
        ]
        _commit([Transaction(("",), "prompt history", edits)], writer)


def correct_prompts(session_id: str, edited: Content, writer: Writer) -> None:
    """Gives a session's prompts the words that they have on the machine where it was edited."""
    inventory = writer.rescan()
    theirs, own = inventory.spool.keep(edited()), inventory.history.of_session(session_id)
    if sha256_of(with_corrected_words(own.content(), session_id, theirs())) != own.sha256:
        whole = inventory.history.whole()
        edit = Edit(
            inventory.history.path, lambda: with_corrected_words(whole(), session_id, theirs()), inventory.history.stamp
        )
        transaction = Transaction(("",), "prompt history", [edit])
        writer.commit([transaction])
        if transaction.error:
            inventory.report(transaction.error)


def correct_pastes(edited: Session, source: Inventory, writer: Writer) -> None:
    """Takes the pasted texts of an edited session in the place of those that are still as they were pasted.

    A paste is named for the hash of its first content.
    """
    inventory = writer.inventory
    for name in (name for name in edited.files if name.startswith(PASTES)):
        path, stat = inventory.listing.path(name), inventory.listing.pastes.get(name.removeprefix(PASTES))
        own = hashlib.sha256(read_whole(inventory.files, path) or b"").hexdigest() if stat else ""
        if own.startswith(name.removeprefix(PASTES).partition(".")[0]) and own != edited.files[name].sha256:
            with source.fetch([Want(edited, name)]) as (content,):
                if sha256_of((data := inventory.spool.keep(content()))()) != own:
                    edit = Edit(path, data, stamp_of(stat), otherwise="skip", optional=True)
                    writer.commit([Transaction(("",), "prompt history", [edit])])


def purge_prompts(session_ids: Collection[str], writer: Writer) -> None:
    """Takes these sessions' prompts out of the history for good, with the pasted texts that only they have."""
    inventory = writer.rescan()
    history = inventory.history
    pastes = {name for each in session_ids if history.has_session(each) for name in history.of_session(each).pastes}
    if not any(map(history.has_session, session_ids)):
        return
    whole = history.whole()
    rest = described(lambda: without_sessions(whole(), session_ids))
    found = {
        inventory.listing.path("paste-cache", name): inventory.listing.pastes.get(name)
        for name in pastes - set(rest.pastes)
    }
    edits = [Edit(path, None, stamp_of(stat)) for path, stat in found.items() if stat]
    transaction = Transaction(("",), "prompt history", [*edits, Edit(history.path, rest.content, history.stamp)])
    writer.commit([transaction], for_good=True)
    raise_first([transaction.error])
    writer.rescan()


def without_prompts(session: Session) -> Session:
    return replace(session, files={name: file for name, file in session.files.items() if not is_of_prompts(name)})


def prompt_transactions(incoming: Sequence[IncomingPrompts], inventory: MachineInventory) -> list[Transaction]:
    """Returns what appends the lines that the machine lacks."""
    history, added = inventory.history, []
    for source, target_id, place, lines in incoming:
        if lines is None:
            continue
        present = history.of_session(target_id).content
        relocation = Relocation(source.place, source.id, place, target_id)
        missing = inventory.spool.keep(missing_lines(lines(), present(), target_id, relocation))
        if missing.size:
            added.append(missing)
    return _appending(added, inventory)


def _appending(contents: Sequence[Content], inventory: MachineInventory) -> list[Transaction]:
    history = inventory.history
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


def _commit(transactions: list[Transaction], writer: Writer) -> None:
    writer.commit(transactions)
    raise_first([transaction.error for transaction in transactions])


def _whole_history(inventory: MachineInventory) -> Prompts:
    """Returns what stands for a machine's history in a step that has no outcome. It is never stored."""
    return Prompts(id="prompts", place=inventory.base, files={}, count=0, first="")


def _unchanged_sessions(steps: Sequence[Step], ids: Collection[str]) -> list[tuple[Session, Place]]:
    found = []
    for step in steps:
        is_unchanged = step.effect == "none" and step.dest_id == step.item.id
        if step.match and step.item.id in ids and HISTORY in step.item.files and is_unchanged:
            found.append((cast(Session, step.item), step.match.place))
    return found


def _fetched(sessions: Sequence[tuple[Session, Place]], transfer: Transfer) -> list[IncomingPrompts]:
    found = []
    with transfer.source.fetch([Want(session, HISTORY) for session, _ in sessions]) as contents:
        for (session, place), content in zip(sessions, contents, strict=True):
            try:
                found.append(IncomingPrompts(session, session.id, place, transfer.dest.spool.keep(content())))
            except ITEM_ERRORS:  # the next run tries again
                continue
    return found


def _new_paths(renaming: Renaming, history: Content) -> dict[str, str]:
    """Returns where each project of the history goes that moves."""
    return {old: new for old in projects_in(history()) if (new := renaming.moved(old)) != old}


def _rewrite_projects(renaming: Renaming, writer: Writer) -> None:
    history = writer.rescan().history  # a fork that the move has made may have added lines
    whole = history.whole()
    if history.is_unreadable:
        raise Changed(history.path)
    new_paths = _new_paths(renaming, whole)
    edit = Edit(history.path, lambda: with_projects_moved(whole(), new_paths), history.stamp)
    _commit([Transaction(("",), "prompt history", [edit])], writer)


def _plan_older(items: list[Prompts], transfer: Transfer, purged: Collection[str]) -> list[PromptStep]:
    known, steps = KnownPrompts(transfer.dest.history.whole()()), []
    matches = transfer.match_projects(items)
    with transfer.source.fetch([Want(item, HISTORY) for item in items]) as contents:
        for item, match, content in zip(items, matches, contents, strict=True):
            try:
                if isinstance(match, ItemError):
                    raise match
                if purged:  # from a machine that has yet to hear of that
                    content = partial(without_sessions, content(), purged)
                lines = _lacking(content, known, match.place.project, transfer.dest)
            except ITEM_ERRORS as error:
                steps.append(PromptStep(item=item, outcomes=(failure(item, error),)))
                continue
            done = outcome(item, "appended" if lines.size else "unchanged", match.place.project, lines.size)
            steps.append(PromptStep(item=item, outcomes=(done,), lines=lines if lines.size else None))
    return steps


def _lacking(content: Content, known: KnownPrompts, project: str, inventory: MachineInventory) -> Spooled:
    with Spool() as spool:
        incoming = spool.keep(content())  # none of it may count as known if its end turns out to be damaged
        return inventory.spool.keep(unknown_lines(incoming(), known, project))


def _with_lines(item: Prompts, lines: PromptLines) -> Prompts:
    file = File(lines.size, 0, lines.sha256, generated=lines.content)
    return replace(item, files=item.files | {HISTORY: file}, count=lines.line_count, first=lines.first_sha256[:16])
