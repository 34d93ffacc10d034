"""Takes back what one run did to one machine, from its journal entries."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, ItemError, to_user_error
from ccsync.files.interface import Range
from ccsync.files.local import read_range
from ccsync.files.streams import checked, from_bytes
from ccsync.kinds import kinds_by_name
from ccsync.kinds.base import Undoing
from ccsync.machine.edits import Edit, Stamp, Transaction, stamp_of
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import (
    FileEntry,
    FoldersEntry,
    JournalEntry,
    KindEntry,
)
from ccsync.machine.races import is_append_only
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Content
from ccsync.model.items import label_in
from ccsync.model.names import TRANSCRIPT
from ccsync.model.outline import Outline
from ccsync.model.place import pure
from ccsync.model.records import FILE
from ccsync.model.results import Action, Outcome


class _Unit(Struct):
    """Changes that stand or fall together, such as the two halves of a fork."""

    ids: set[str]
    entries: list[FileEntry] = []
    error: Exception | None = None


def skip_command(redo: bool) -> str:
    return "ccsync undo --redo --skip" if redo else "ccsync undo --skip"


class Reverser:
    """Reverses entries, and gathers the outcomes."""

    def __init__(self, inventory: MachineInventory, writer: Writer | None, run: Path, redo: bool) -> None:
        """With no writer it is a dry run."""
        self._inventory = inventory
        self._writer = writer
        self._run = run
        self._action: Action = "redone" if redo else "undone"
        self._skip_hint = f"To leave it, and go further back: `{skip_command(redo)}`."
        kept = f"The bytes that `undo` took are in {run}. " if redo else ""
        self._changed_since = Busy("it has changed since", kept + self._skip_hint)
        self.outcomes: list[Outcome] = []

    def reverse(self, entries: list[JournalEntry]) -> list[JournalEntry]:
        """Returns the entries that were refused, for a later try."""
        units = self._units_to_reverse([entry for entry in entries if isinstance(entry, FileEntry)])
        of_items = [unit for unit in units if unit.ids != {""}]
        self._reverse_files([unit for unit in of_items if not unit.error])
        self.outcomes += [outcome for unit in of_items for outcome in self._outcomes_of(unit)]
        refused: list[JournalEntry] = [entry for unit in of_items if unit.error for entry in reversed(unit.entries)]
        for entry in reversed(entries):
            if isinstance(entry, KindEntry) and not self._reverse_by_kind(entry):
                refused.append(entry)
        # The prompt history and the notes serve all of the run's sessions, so they wait for the last of them.
        loose = [unit for unit in units if unit.ids == {""} and not unit.error]
        if refused:
            refused += [entry for unit in loose for entry in reversed(unit.entries)]
        else:
            self._reverse_files(loose)
        folders = [entry for entry in entries if isinstance(entry, FoldersEntry)]
        if self._writer:
            self._inventory.files.remove_empty_folders(folder for entry in folders for folder in entry.created)
            self._writer.finish()
        return [*folders, *refused] if refused else []

    def _units_to_reverse(self, entries: list[FileEntry]) -> list[_Unit]:
        units, paths = _units(entries), list({entry.path for entry in entries})
        now = dict(zip(paths, map(stamp_of, self._inventory.files.stat(paths)), strict=True))
        self._pass_over_idle_lines(entries, now)
        running = self._inventory.open_now()
        for unit in units:
            made = _made(unit.entries, now)
            if made is None:
                unit.entries, unit.error = unit.entries[::-1], self._changed_since
            else:
                unit.entries, unit.error = made, next((running[each] for each in unit.ids if each in running), None)
        return [unit for unit in units if unit.entries]

    def _pass_over_idle_lines(self, entries: list[FileEntry], now: dict[str, Stamp | None]) -> None:
        """Lets each transcript's newest entry cover what opening and quitting added. Those lines are journaled too."""
        grown = {}
        for entry in {entry.path: entry for entry in entries}.values():
            stamp = now[entry.path]
            if entry.ids[0] and entry.after and stamp and stamp != entry.after and stamp[0] >= entry.after[0]:
                grown[entry.path] = entry
        ids = {session_id for entry in grown.values() for session_id in entry.ids}
        for session in self._inventory.sessions(ids):
            file = session.files.get(TRANSCRIPT)
            entry_for_it = grown.get(file.path) if file else None
            if file and entry_for_it and entry_for_it.after and _is_idle_from(session.outline, entry_for_it.after[0]):
                entry_for_it.after = file.size, file.mtime

    def _reverse_files(self, units: list[_Unit]) -> None:
        if not self._writer:
            return
        steps = [(unit, _steps([self._restoring(entry) for entry in _in_safe_order(unit.entries)])) for unit in units]
        # A file that a stopped `undo` has removed must not pass for one that the user has deleted.
        created = [entry for unit in units for entry in unit.entries if entry.before is None]
        for key, record in _earlier_records(created).items():
            self._writer.remember(key, record)
        self._writer.save_records()
        for depth in range(max((len(found) for _, found in steps), default=0)):
            due = [(unit, found[depth]) for unit, found in steps if depth < len(found) and not unit.error]
            transactions = [Transaction(_ids_of(unit), unit.entries[0].title, edits) for unit, edits in due]
            self._writer.commit(transactions)
            for (unit, _), transaction in zip(due, transactions, strict=True):
                unit.error = transaction.error
        for unit in units:
            for key, record in _earlier_records([] if unit.error else unit.entries).items():
                self._writer.remember(key, record)
        self._inventory.sync_state.forget_old_lineages({entry.path for unit in units for entry in unit.entries})
        for path in (entry.path for unit in units if not unit.error for entry in unit.entries):
            self._inventory.reader.forget(path)

    def _restoring(self, entry: FileEntry) -> Edit:
        records = {key: self._inventory.sync_state.records.raw(key).decode() for key in entry.records}
        if entry.before is None:
            return Edit(entry.path, None, entry.after, records=records)
        size, mtime = entry.before
        content: Content = from_bytes(b"")
        if entry.saved:
            content = partial(_saved_bytes, self._run / entry.saved, size - (entry.keep or 0), self._skip_hint)
        return Edit(
            entry.path,
            content,
            entry.after,
            mtime,
            entry.keep,
            executable=entry.executable,
            restores=True,
            records=records,
        )

    def _reverse_by_kind(self, entry: KindEntry) -> bool:
        """Has the kind that wrote an entry take it back. Returns False if that was refused."""
        kind, title = kinds_by_name().get(entry.type), entry.type
        try:
            if kind is None:
                raise ItemError("only a newer ccsync can take that back", self._skip_hint)
            title = kind.title_of_entry(entry.json)
            if kind.undo(entry.json, Undoing(self._inventory, self._writer, self._changed_since)):
                self.outcomes.append(self._outcome(entry.type, f"{entry.type}-", title, None))
        except (*ITEM_ERRORS, ValueError) as error:
            self.outcomes.append(self._outcome(entry.type, f"{entry.type}-", title, error))
            return False
        return True

    def _outcomes_of(self, unit: _Unit) -> list[Outcome]:
        titles = {entry.ids[0]: entry.title for entry in unit.entries}
        forks = dict.fromkeys(sorted(unit.ids - titles.keys()), f"fork of {unit.entries[0].title}")
        outcomes = [self._outcome(label_in(each), each, title, unit.error) for each, title in (titles | forks).items()]
        # A file of a set has a record of its own.
        named = [entry for entry in unit.entries if any(key.startswith(FILE) for key in entry.records)]
        names = {pure(self._inventory.base.style, entry.path).name: entry.before is None for entry in named}
        files, removed = (tuple(sorted(name for name in names if names[name] is goes)) for goes in (False, True))
        return [replace(each, files=files, removed=removed) for each in outcomes]

    def _outcome(self, label: str, item_id: str, title: str, error: Exception | None) -> Outcome:
        if error is None:
            return Outcome(label, item_id, title, self._action)
        cause = to_user_error(error)
        return Outcome(label, item_id, title, "skipped", reason=cause.message, hint=cause.hint)


def _earlier_records(newest_first: list[FileEntry]) -> dict[str, bytes]:
    """Returns the machine's records as they were before these changes. An earlier release has journaled none."""
    records = {}
    for entry in newest_first:
        records.update({key: each.encode() for key, each in entry.records.items()} or {FILE + entry.path: b""})
    return records


def _is_idle_from(outline: Outline, offset: int) -> bool:
    """Whether a line ends at this offset, at least one follows, and none of those is a turn."""
    ends = [outline.offset_after(outline.turns), *(end for _, end in outline.tail)]
    return offset in ends[:-1]


def _units(entries: list[FileEntry]) -> list[_Unit]:
    """Groups the entries by the sessions that they share."""
    by_id: dict[str, _Unit] = {}
    for entry in (entry for entry in entries if entry.ids[0]):
        joined = _Unit({*entry.ids}.union(*(by_id[each].ids for each in entry.ids if each in by_id)))
        by_id.update(dict.fromkeys(joined.ids, joined))
    loose: dict[str, _Unit] = {}  # files that belong to no session stand alone
    for entry in entries:
        (by_id[entry.ids[0]] if entry.ids[0] else loose.setdefault(entry.path, _Unit({""}))).entries.append(entry)
    return [*{id(unit): unit for unit in by_id.values()}.values(), *loose.values()]


def _ids_of(unit: _Unit) -> tuple[str, ...]:
    first = unit.entries[0].ids[0]
    return first, *sorted(unit.ids - {first})


def _made(entries: list[FileEntry], now: dict[str, Stamp | None]) -> list[FileEntry] | None:
    """Returns those that are in effect, newest first, or None if a file has changed since.

    A run may have stopped between the journal and the change, and an earlier `undo` may have stopped halfway.
    """
    made, state = [], {entry.path: now[entry.path] for entry in entries}
    unexplained = set(state)
    for entry in reversed(entries):
        if state[entry.path] == entry.after:
            made.append(entry)
            state[entry.path] = entry.before
        if state[entry.path] == entry.before:
            unexplained.discard(entry.path)
    return None if unexplained else made


def _in_safe_order(newest_first: list[FileEntry]) -> list[FileEntry]:
    """Puts last the files that go for good, so that a stop halfway loses no turn. Each of those gets one entry."""
    oldest = {entry.path: entry for entry in newest_first}
    newest = {entry.path: entry for entry in reversed(newest_first)}
    created = [path for path, entry in oldest.items() if entry.before is None]
    removals = [replace(oldest[path], after=newest[path].after) for path in created if newest[path].after]
    return [entry for entry in newest_first if oldest[entry.path].before is not None] + removals


def _steps(edits: list[Edit]) -> list[list[Edit]]:
    """Groups the edits into transactions. A transcript ends one, so that the order among transcripts holds."""
    steps: list[list[Edit]] = []
    paths: set[str] = set()
    for edit in edits:
        if not steps or edit.path in paths or is_append_only(steps[-1][-1].path):
            steps.append([])
            paths.clear()
        steps[-1].append(edit)
        paths.add(edit.path)
    return steps


def _saved_bytes(path: Path, size: int, hint: str) -> Iterator[bytes]:
    damaged = ItemError(f"{path}, which holds what it was before, is damaged", hint)
    return checked(read_range(Range(str(path), 0, size + 1)), size, "", damaged)
