"""Takes back the last command that changed a machine, or puts back what that took.

Taking a run back is itself journaled, on the other stack, so `undo` and `undo --redo` are one operation.
"""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec import Struct

from ccsync.errors import ITEM_ERRORS, CcsyncError, ItemError, to_user_error
from ccsync.files.interface import Range
from ccsync.files.local import read_range
from ccsync.files.locks import locked
from ccsync.files.streams import checked, from_bytes
from ccsync.git.work import WorkingTree
from ccsync.machine.edits import Busy, Edit, Stamp, Transaction, stamp_of
from ccsync.machine.journal import (
    REDO,
    UNDO,
    CodeEntry,
    Entry,
    FileEntry,
    FoldersEntry,
    Header,
    Journal,
    Section,
    all_runs,
    read_sections,
    rewrite_run,
)
from ccsync.machine.machine import Machine
from ccsync.machine.races import is_append_only
from ccsync.model.endpoint import Content
from ccsync.sync.overview import when
from ccsync.sync.results import Note, Outcome, Result, Verb


class PastRun(Struct, frozen=True):
    command: str  # empty for a run of format 1
    time: datetime


class UndoResult(Result, frozen=True, kw_only=True):
    run: PastRun


@dataclass
class _Unit:
    """Changes that stand or fall together, such as the two halves of a fork."""

    ids: set[str]
    entries: list[FileEntry] = field(default_factory=list)
    error: Exception | None = None


@dataclass(frozen=True)
class Undo:
    state: Path
    open_machine: Callable[[Header], Machine]
    redo: bool = False
    dry_run: bool = False

    def take_back(self) -> UndoResult:
        """Takes back the newest run. What cannot be taken back now stays in it for the next try."""
        with contextlib.closing(self._runs()) as runs:
            for run, sections in runs:
                return self._take_back_run(run, sections)
        raise self._nothing()

    def skip(self) -> UndoResult:
        """Leaves the newest run as it is, so that the one before it is next."""
        with contextlib.closing(self._runs()) as runs:
            for run, sections in runs:
                if not self.dry_run:
                    rewrite_run(run, [])
                text = f"Nothing was changed. The next `ccsync undo{' --redo' if self.redo else ''}` goes further back."
                return self._result("skipping", sections, [], [Note(text)])
        raise self._nothing()

    def _runs(self) -> Generator[tuple[Path, list[Section]], None, None]:
        """Yields each run that has something left, newest first. One that is still going on is waited for."""
        with locked(self.state / "undo.lock"):
            for run in all_runs(self.state / (REDO if self.redo else UNDO)):
                if not run.is_dir():
                    continue
                with locked(run / "lock"):
                    if sections := read_sections(run):
                        yield run, sections

    def _nothing(self) -> CcsyncError:
        if self.redo:
            return CcsyncError("there is nothing to redo", "It puts back what `ccsync undo` took on this machine.")
        return CcsyncError(
            "there is nothing to undo", "Run it on the machine where the pull, unpack, move or push was typed."
        )

    def _take_back_run(self, run: Path, sections: list[Section]) -> UndoResult:
        # Every machine is reached first, so that a `sync` is not left half undone because one is off.
        machines = [self.open_machine(section.header) for section in sections]
        header, outcomes = sections[0].header, []
        with Journal(self.state / (UNDO if self.redo else REDO), header.command, header.time) as journal:
            for section, machine in reversed(list(zip(sections, machines, strict=True))):
                journal.begin(machine.label, machine.url)
                with contextlib.nullcontext() if self.dry_run else machine.leased(self.state):
                    reverser = _Reverser(machine, run, None if self.dry_run else journal, self.redo)
                    section.entries = reverser.reverse(section.entries)
                    outcomes += reverser.outcomes
                if not self.dry_run:
                    rewrite_run(run, sections)
        if not self.dry_run and not any(section.entries for section in sections):
            for saved in run.glob("saved-*"):
                saved.unlink()
        notes = []
        if not outcomes:  # it failed before it changed anything, or an earlier try was stopped at its very end
            notes.append(Note("Nothing of that run is left to take back. Run the command again to go further back."))
        if not self.redo and not self.dry_run and any(outcome.action == "undone" for outcome in outcomes):
            notes.append(Note("What this removed is kept. To put it back:", ("ccsync undo --redo",)))
        if not self.redo and header.command.startswith("sync") and not any(each.header.url for each in sections):
            notes.append(Note("Whatever that run pushed to a store stays there."))
        return self._result("redoing" if self.redo else "undoing", sections, outcomes, notes)

    def _result(self, doing: str, sections: list[Section], outcomes: list[Outcome], notes: list[Note]) -> UndoResult:
        header = sections[0].header
        source = time.strftime(f"{doing} the run of %Y-%m-%d %H:%M", when(header.time).astimezone().timetuple())
        machines = " and ".join(dict.fromkeys(section.header.machine for section in sections))
        return UndoResult(
            source, machines, self.dry_run, outcomes, notes, run=PastRun(header.command, when(header.time))
        )


class _Reverser:
    """Takes back what one run did to one machine."""

    def __init__(self, machine: Machine, run: Path, journal: Journal | None, redo: bool) -> None:
        """With no journal it is a dry run."""
        self._machine, self._run, self._journal = machine, run, journal
        self._verb: Verb = "redone" if redo else "undone"
        hint = f"To leave it, and go further back: `ccsync undo{' --redo' if redo else ''} --skip`."
        self._changed_since = Busy("it has changed since", hint)
        self.outcomes: list[Outcome] = []

    def reverse(self, entries: list[Entry]) -> list[Entry]:
        """Returns the entries that were refused, for a later try."""
        units = self._units_to_reverse([entry for entry in entries if isinstance(entry, FileEntry)])
        of_items = [unit for unit in units if unit.ids != {""}]
        self._reverse_files([unit for unit in of_items if not unit.error])
        self.outcomes += [outcome for unit in of_items for outcome in self._outcomes_of(unit)]
        refused: list[Entry] = [entry for unit in of_items if unit.error for entry in reversed(unit.entries)]
        for entry in reversed(entries):
            if isinstance(entry, CodeEntry) and not self._reverse_code(entry):
                refused.append(entry)
        # The prompt history and the notes serve all of the run's sessions, so they wait for the last of them.
        loose = [unit for unit in units if unit.ids == {""} and not unit.error]
        if refused:
            refused += [entry for unit in loose for entry in reversed(unit.entries)]
        else:
            self._reverse_files(loose)
        folders = [entry for entry in entries if isinstance(entry, FoldersEntry)]
        if self._journal:
            self._machine.files.remove_empty_folders(folder for entry in folders for folder in entry.created)
            self._machine.finish_writing()
        return [*folders, *refused] if refused else []

    def _units_to_reverse(self, entries: list[FileEntry]) -> list[_Unit]:
        units, paths = _units(entries), list({entry.path for entry in entries})
        now = dict(zip(paths, map(stamp_of, self._machine.files.stat(paths)), strict=True))
        running = self._machine.running()
        for unit in units:
            made = _made(unit.entries, now)
            if made is None:
                unit.entries, unit.error = unit.entries[::-1], self._changed_since
            else:
                unit.entries, unit.error = made, next((running[each] for each in unit.ids if each in running), None)
        return [unit for unit in units if unit.entries]

    def _reverse_files(self, units: list[_Unit]) -> None:
        if not self._journal:
            return
        steps = [(unit, _steps([self._restoring(entry) for entry in _in_safe_order(unit.entries)])) for unit in units]
        for depth in range(max((len(found) for _, found in steps), default=0)):
            due = [(unit, found[depth]) for unit, found in steps if depth < len(found) and not unit.error]
            transactions = [Transaction(_ids_of(unit), unit.entries[0].title, edits) for unit, edits in due]
            self._machine.commit(transactions, self._journal)
            for (unit, _), transaction in zip(due, transactions, strict=True):
                unit.error = transaction.error
        for path in (entry.path for unit in units if not unit.error for entry in unit.entries):
            self._machine.reader.forget(path)
            self._machine.notes.set_lineage(path, None)

    def _restoring(self, entry: FileEntry) -> Edit:
        if entry.before is None:
            return Edit(entry.path, None, entry.after)
        size, mtime = entry.before
        content: Content = from_bytes(b"")
        if entry.saved:
            content = partial(_saved_bytes, self._run / entry.saved, size - (entry.keep or 0))
        return Edit(entry.path, content, entry.after, mtime, entry.keep, executable=entry.executable, restores=True)

    def _reverse_code(self, entry: CodeEntry) -> bool:
        """Returns False if it was refused."""
        error = None
        try:
            with self._machine.checkout_lock(self._machine.place_of(entry.checkout).main):
                if not self._switch_back(entry):
                    return True
        except ITEM_ERRORS as failure:
            error = failure
        self.outcomes.append(self._outcome("code-", f"code in {entry.checkout}", error))
        return error is None

    def _switch_back(self, entry: CodeEntry) -> bool:
        """Returns False if the checkout was never changed."""
        machine, tree = self._machine, self._machine.working_tree(entry.checkout)
        if entry.removed_worktree_of and machine.files.stat([entry.checkout]) == [None]:
            if not self._journal:
                return True
            repository = machine.working_tree(entry.removed_worktree_of)
            repository.git("worktree", "add", "--force", "--quiet", "--detach", "--", entry.checkout, entry.after.head)
        current = tree.work()
        if current == entry.before and not entry.worktree_of:
            return False
        if current != entry.after or (entry.worktree_of and tree.has_ignored_files()):
            raise self._changed_since
        branch_is = self._commit_of_old_branch(tree, entry)
        if obstacle := tree.obstacle(current, entry.before):
            raise Busy(obstacle)
        if not self._journal:
            return True
        reverse = CodeEntry(
            entry.checkout, current, entry.before, branch_is, entry.removed_worktree_of, entry.worktree_of
        )
        self._journal.record([(reverse, None)])
        tree.switch(current, entry.before)
        if entry.after.branch:
            tree.set_branch(entry.after.branch, entry.branch_was)
        if entry.worktree_of:
            machine.working_tree(entry.worktree_of).git("worktree", "remove", "--", entry.checkout)
        machine.notes.set_lineage(entry.checkout, None)
        return True

    def _commit_of_old_branch(self, tree: WorkingTree, entry: CodeEntry) -> str:
        """Returns where the branch to go back to is now. Raises if it has got commits that going back would drop."""
        branch = entry.before.branch
        commit = tree.commit_of(f"refs/heads/{branch}") if branch else ""
        if branch != entry.after.branch and not tree.contains(entry.before.head, commit):
            raise self._changed_since
        return commit

    def _outcomes_of(self, unit: _Unit) -> list[Outcome]:
        titles = {entry.ids[0]: entry.title for entry in unit.entries}
        forks = dict.fromkeys(sorted(unit.ids - titles.keys()), f"fork of {unit.entries[0].title}")
        return [self._outcome(item_id, title, unit.error) for item_id, title in (titles | forks).items()]

    def _outcome(self, item_id: str, title: str, error: Exception | None) -> Outcome:
        prefix = item_id.rpartition("-")[0]
        kind = prefix if prefix in ("memory", "setup", "project-setup", "code") else "session"
        if error is None:
            return Outcome(kind, item_id, title, self._verb)
        return Outcome(
            kind, item_id, title, "skipped", reason=to_user_error(error).message, hint=to_user_error(error).hint
        )


def _units(entries: list[FileEntry]) -> list[_Unit]:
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
    removals = [FileEntry((), "", path, None, newest[path].after) for path in created if newest[path].after]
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


def _saved_bytes(path: Path, size: int) -> Iterator[bytes]:
    damaged = ItemError(f"{path}, which holds what it was before, is damaged", "`ccsync undo --skip` passes over it.")
    return checked(read_range(Range(str(path), 0, size + 1)), size, "", damaged)
