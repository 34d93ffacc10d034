"""Takes back the last run that changed a machine."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ccsync.errors import ITEM_ERRORS, CcsyncError, explained
from ccsync.files.interface import Range
from ccsync.files.local import LocalFiles
from ccsync.files.private import write_atomically
from ccsync.files.spool import Spool
from ccsync.machine.commit import Busy, Edit, Transaction, running_error
from ccsync.machine.journal import CodeEntry, Entry, FileEntry, FoldersEntry, Header, Stamp, all_runs, read_run
from ccsync.machine.machine import Machine
from ccsync.sync.results import Outcome, Result

_CHANGED = "it has changed since"


@dataclass
class _Unit:
    """Changes that stand or fall together, such as the two halves of a fork."""

    ids: set[str]
    entries: list[FileEntry] = field(default_factory=list)
    error: Exception | None = None


def undo(state: Path, open_machine: Callable[[Header], Machine], dry_run: bool) -> Result:
    for run in all_runs(state / "undo"):
        entries = read_run(run)
        if not entries or not isinstance(entries[0], Header):
            continue
        machine = open_machine(entries[0])
        outcomes, postponed = _take_back(machine, run, entries, dry_run)
        if not dry_run:
            # The saved bytes stay until the journal is trimmed, in case they are wanted by hand.
            write_atomically(
                run / "journal", msgspec.json.Encoder().encode_lines(postponed and [entries[0], *postponed])
            )
        if outcomes:
            return Result(
                time.strftime("undoing the run of %Y-%m-%d %H:%M", time.localtime(entries[0].time)),
                machine.label,
                dry_run,
                outcomes,
            )
    raise CcsyncError(
        "there is nothing to undo", "Run it on the machine where the pull, unpack, move or push was typed."
    )


def _take_back(machine: Machine, run: Path, entries: list[Entry], dry_run: bool) -> tuple[list[Outcome], list[Entry]]:
    """Also returns the entries that a later `undo` may still take back."""
    units = _units([entry for entry in entries if isinstance(entry, FileEntry)])
    paths = list({entry.path for unit in units for entry in unit.entries})
    now = {
        path: found and (found.size, found.mtime) for path, found in zip(paths, machine.files.stat(paths), strict=True)
    }
    running = machine.running()
    for unit in units:
        unit.entries, unit.error = _made(unit.entries, now)
        unit.error = unit.error or (running_error(machine.label) if unit.ids & running else None)
    units = [unit for unit in units if unit.entries or unit.error]
    if not dry_run:
        _revert(machine, run, [unit for unit in units if not unit.error])
        machine.files.remove_empty_folders(f for e in entries if isinstance(e, FoldersEntry) for f in e.created)
    outcomes = []
    for unit in (unit for unit in units if unit.ids != {""}):
        titles = {entry.ids[0]: entry.title for entry in unit.entries}
        forks = dict.fromkeys(sorted(unit.ids - titles.keys()), f"fork of {unit.entries[0].title}")
        outcomes += [_outcome(item_id, title, unit.error) for item_id, title in (titles | forks).items()]
    postponed: list[Entry] = [e for unit in units if unit.error and str(unit.error) != _CHANGED for e in unit.entries]
    for entry in reversed(entries):
        if isinstance(entry, CodeEntry):
            outcomes += _revert_code(machine, entry, dry_run)
    return outcomes, postponed


def _units(entries: list[FileEntry]) -> list[_Unit]:
    by_id: dict[str, _Unit] = {}
    for entry in entries:
        joined = _Unit({*entry.ids}.union(*(by_id[each].ids for each in entry.ids if each in by_id)))
        by_id.update(dict.fromkeys(joined.ids, joined))
    loose: dict[str, _Unit] = {}  # files that belong to no session stand alone
    for entry in entries:
        (by_id[entry.ids[0]] if entry.ids[0] else loose.setdefault(entry.path, _Unit({""}))).entries.append(entry)
    return [*{id(unit): unit for unit in by_id.values()}.values(), *loose.values()]


def _made(entries: list[FileEntry], now: dict[str, Stamp | None]) -> tuple[list[FileEntry], Exception | None]:
    """Those that were really made, newest first. A run may have stopped between the journal and the change."""
    made, state = [], {entry.path: now[entry.path] for entry in entries}
    for entry in reversed(entries):
        if state[entry.path] == entry.after:
            made.append(entry)
            state[entry.path] = entry.before
        elif state[entry.path] != entry.before:
            return entries, Busy(_CHANGED)
    return made, None


def _revert(machine: Machine, run: Path, units: list[_Unit]) -> None:
    """What was replaced comes back before anything is removed, so a stop halfway loses no turn."""
    created = {entry.path: entry for unit in units for entry in reversed(unit.entries) if entry.before is None}
    restores = [[entry for entry in unit.entries if entry.path not in created or entry.after is None] for unit in units]
    with Spool() as spool:
        for depth in range(max(map(len, restores), default=0)):
            jobs = [(unit, entries[depth]) for unit, entries in zip(units, restores, strict=True) if entries[depth:]]
            _commit(machine, [(unit, [_restoring(run, entry, spool)]) for unit, entry in jobs if not unit.error])
    last = {entry.path: entry.after for unit in units for entry in reversed(unit.entries)}
    removals = [
        (
            unit,
            [Edit(path, None, last[path]) for path in dict.fromkeys(e.path for e in unit.entries) if path in created],
        )
        for unit in units
        if not unit.error
    ]
    _commit(machine, removals)
    for path in (entry.path for unit in units if not unit.error for entry in unit.entries):
        machine.reader.forget(path)
        machine.notes.set_lineage(path, None)
    machine.notes.save()


def _restoring(run: Path, entry: FileEntry, spool: Spool) -> Edit:
    size, mtime = entry.before or (0, 0)
    (saved,) = LocalFiles().fetch([Range(str(run / entry.saved), 0, size)], spool)
    content = saved if entry.saved else lambda: iter(())
    return Edit(entry.path, content, entry.after, mtime, entry.keep, executable=entry.executable, restores=True)


def _commit(machine: Machine, jobs: list[tuple[_Unit, list[Edit]]]) -> None:
    pairs = [(unit, Transaction(tuple(unit.ids), "", edits)) for unit, edits in jobs if edits]
    machine.commit([transaction for _, transaction in pairs], None)
    for unit, transaction in pairs:
        unit.error = transaction.error


def _revert_code(machine: Machine, entry: CodeEntry, dry_run: bool) -> list[Outcome]:
    tree, error = machine.working_tree(entry.checkout), None
    try:
        current = tree.work()
        if current == entry.before and not entry.worktree_of:
            return []
        if current != entry.after or (entry.worktree_of and tree.has_ignored_files()):
            raise Busy(_CHANGED)
        if obstacle := tree.obstacle(current, entry.before):
            raise Busy(obstacle)
        if not dry_run:
            tree.switch(current, entry.before)
            if entry.after.branch:
                tree.set_branch(entry.after.branch, entry.branch_was)
            if entry.worktree_of:
                machine.working_tree(entry.worktree_of).git("worktree", "remove", "--", entry.checkout)
            machine.notes.set_lineage(entry.checkout, None)
            machine.notes.save()
    except ITEM_ERRORS as failure:
        error = failure
    return [_outcome("code-", f"code in {entry.checkout}", error)]


def _outcome(item_id: str, title: str, error: Exception | None) -> Outcome:
    prefix = item_id.rpartition("-")[0]
    kind = prefix if prefix in ("memory", "setup", "project-setup", "code") else "session"
    if error is None:
        return Outcome(kind, item_id, title, "undone")
    return Outcome(kind, item_id, title, "skipped", reason=explained(error).message, hint=explained(error).hint)
