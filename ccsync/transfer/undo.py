"""Takes back the last command that changed a machine, or puts back what that took.

Taking a run back is itself journaled, on the other stack, so `undo` and `undo --redo` are one operation.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import CcsyncError
from ccsync.files.locks import locked
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import (
    REDO,
    UNDO,
    FileEntry,
    FoldersEntry,
    Header,
    Journal,
    Section,
    all_runs,
    is_used_up,
    read_sections,
    rewrite_run,
)
from ccsync.machine.machine import Machine
from ccsync.machine.writer import writing
from ccsync.model.results import Note, Outcome, Result, as_datetime
from ccsync.transfer.reverse import Reverser, skip_command


class PastRun(Struct, frozen=True):
    """The run that an undo is about."""

    command: str  # empty for a run of the first release
    time: datetime


class UndoResult(Result, frozen=True, kw_only=True):
    run: PastRun


class Undo(Struct, frozen=True):
    """One call of `undo`, with its options."""

    state: Path
    open_machine: Callable[[Header], Machine]
    redo: bool = False
    dry_run: bool = False

    def take_back(self) -> UndoResult:
        """Takes back the newest run. What cannot be taken back now stays in it for the next try.

        A run that only set a time reported "unchanged", so it goes along with the one before it.
        """
        passed: list[Path] = []
        while True:
            with self._newest_run(passed) as run:
                sections = read_sections(run)
                if not sections:
                    message = f"the record of the last run is damaged: {run / 'journal'}"
                    raise CcsyncError(message, f"To pass over it, and go further back: `{skip_command(self.redo)}`.")
                is_last = not (_only_set_times(sections) and self._runs_except([*passed, run]))
                result = self._take_back_run(run, sections)
                if is_last or result.exit_code:
                    return result
            passed.append(run)

    def skip(self) -> UndoResult:
        """Leaves the newest run as it is, so that the one before it is next."""
        with self._newest_run() as run:
            sections = read_sections(run) or [Section(Header("this machine", "", run.stat().st_mtime), [])]
            if not self.dry_run:
                rewrite_run(run, [])
        text = f"Nothing was changed. The next `{skip_command(self.redo).removesuffix(' --skip')}` goes further back."
        return self._result("skipping", sections, [], [Note(text)])

    @contextlib.contextmanager
    def _newest_run(self, passed: Collection[Path] = ()) -> Iterator[Path]:
        """Gives the newest run that has something left. One that is still going on is waited for."""
        with locked(self.state / "undo.lock"):
            for run in filter(Path.is_dir, all_runs(self.state / (REDO if self.redo else UNDO))):
                with locked(run / "lock"):
                    if not is_used_up(run) and run not in passed:
                        yield run
                        return
        if self.redo:
            raise CcsyncError("there is nothing to redo", "It puts back what `ccsync undo` took on this machine.")
        hint = "Run it on the machine where the pull, unpack, move or push was typed."
        raise CcsyncError("there is nothing to undo", hint)

    def _runs_except(self, passed: Collection[Path]) -> list[Path]:
        runs = all_runs(self.state / (REDO if self.redo else UNDO))
        return [run for run in runs if run not in passed and not is_used_up(run)]

    def _take_back_run(self, run: Path, sections: list[Section]) -> UndoResult:
        # Every machine is reached first, so that a `sync` is not left half undone because one is off.
        machines = [self.open_machine(section.header) for section in sections]
        header, outcomes = sections[0].header, []
        stack = self.state / (UNDO if self.redo else REDO)
        with Journal(stack, header.command, header.time, pushes_to_store=header.pushes_to_store) as journal:
            for section, machine in reversed(list(zip(sections, machines, strict=True))):
                with contextlib.nullcontext() if self.dry_run else writing(machine, self.state, journal) as writer:
                    inventory = writer.inventory if writer else MachineInventory(machine)
                    reverser = Reverser(inventory, writer, run, self.redo)
                    section.entries = reverser.reverse(section.entries)
                if not self.dry_run:
                    rewrite_run(run, sections)
                for each in reverser.outcomes:
                    outcomes.append(
                        replace(each, reason=each.reason or f"on {machine.label}") if machines[1:] else each
                    )
        if not self.dry_run and not any(section.entries for section in sections):
            for saved in run.glob("saved-*"):
                saved.unlink()
        return self._result("redoing" if self.redo else "undoing", sections, outcomes, self._notes(sections, outcomes))

    def _notes(self, sections: list[Section], outcomes: list[Outcome]) -> list[Note]:
        notes = []
        if not outcomes:  # it failed before it changed anything, or an earlier try was stopped at its very end
            notes.append(Note("Nothing of that run is left to take back. Run the command again to go further back."))
        if self.redo:
            return notes
        if not self.dry_run and any(outcome.action == "undone" for outcome in outcomes):
            notes.append(Note("Nothing is lost. To do that run again:", ("ccsync undo --redo",)))
        if sections[0].header.pushes_to_store:
            notes.append(Note("Whatever that run pushed to a store stays there."))
        return notes

    def _result(self, doing: str, sections: list[Section], outcomes: list[Outcome], notes: list[Note]) -> UndoResult:
        past = PastRun(sections[0].header.command, as_datetime(sections[0].header.time))
        source = f"{doing} the run of {past.time.astimezone():%Y-%m-%d %H:%M}"
        machines = " and ".join(dict.fromkeys(section.header.machine for section in sections))
        return UndoResult(source, machines, self.dry_run, outcomes, notes, run=past)


def _only_set_times(sections: list[Section]) -> bool:
    changes = [entry for section in sections for entry in section.entries if not isinstance(entry, FoldersEntry)]
    for entry in changes:
        if not (isinstance(entry, FileEntry) and entry.before and entry.after):
            return False
        if not entry.before[0] == entry.keep == entry.after[0]:
            return False
    return bool(changes)
