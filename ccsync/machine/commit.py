"""The one way in which a machine's files change: stage, flush, check again, journal, rename, flush."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ccsync.errors import ITEM_ERRORS, CcsyncError, ItemError
from ccsync.files.interface import Failures, Files, Range, Stat, Write, raise_first
from ccsync.files.spool import Spool
from ccsync.machine.journal import Entry, FileEntry, FoldersEntry, Journal, Stamp
from ccsync.machine.listing import temporary_name
from ccsync.model.endpoint import Content


class Busy(ItemError):
    """The destination is in use, or is no longer what the plan saw."""


def running_error(machine: str) -> Busy:
    return Busy(f"it is running on {machine}", "Quit Claude Code there, then run the command again.")


def changed_error(path: str) -> Busy:
    return Busy(f"{path} changed in the meantime", "Run the command again.")


@dataclass(eq=False)
class Edit:
    path: str
    content: Content | None  # None removes the file
    expected: Stamp | None = None  # None: no such file
    mtime: float = field(default_factory=lambda: int(time.time()))
    keep: int | None = None  # append after this many bytes
    otherwise: Literal["fail", "go on", "skip"] = "fail"  # if the file is not as expected
    executable: bool = False
    restores: bool = False  # an earlier state, and so its mtime too
    written: int = 0
    temporary: str = ""
    replaced: Content | None = None

    def __post_init__(self) -> None:
        # Every machine's cache goes by size and mtime, and a change may keep the size.
        if self.expected and not self.restores:
            self.mtime = max(self.mtime, int(self.expected[1]) + 1)

    @property
    def after(self) -> Stamp | None:
        return ((self.keep or 0) + self.written, self.mtime) if self.content else None


@dataclass(eq=False)
class Transaction:
    """Edits that belong together. The last one lands only after all the others have."""

    ids: tuple[str, ...]
    title: str
    edits: list[Edit]
    error: Exception | None = None


class Commit:
    def __init__(self, files: Files, journal: Journal | None, transactions: Sequence[Transaction]) -> None:
        self._files, self._journal, self._transactions = files, journal, transactions
        self._made: dict[str, bool | OSError] = {}
        self._spool = Spool()

    def run(self, running: Callable[[], Collection[str]], machine: str) -> None:
        """A transaction that fails has its `error` set; the others go on."""
        try:
            self._stage()
            self._check(running(), machine)
            self._record()
            self._land([(each, edit) for each, edit in self._open() if edit is not each.edits[-1]])
            self._land([(each, edit) for each, edit in self._open() if edit is each.edits[-1]])
            appended = {edit.path for _, edit in self._open() if edit.keep is not None}
            changed = [edit.path for _, edit in self._open() if edit.keep is None or edit.expected is None]
            self._files.flush([*appended, *{self._folder(path) for path in [*changed, *self._new_folders()]}])
        except OSError as error:
            for transaction in self._transactions:
                transaction.error = transaction.error or error
        finally:
            self._spool.close()
            with suppress(CcsyncError):  # with the connection gone, the next run sweeps up
                self._files.remove([e.temporary for each in self._transactions for e in each.edits if e.temporary])
                if any(each.error for each in self._transactions):
                    self._files.remove_empty_folders(self._new_folders())

    def _open(self) -> list[tuple[Transaction, Edit]]:
        return [(each, edit) for each in self._transactions if not each.error for edit in each.edits]

    def _folder(self, path: str) -> str:
        return path[: path.rindex("\\" if self._files.windows else "/") + 1].rstrip("/\\") or path

    def _new_folders(self) -> list[str]:
        return [folder for folder, new in self._made.items() if new is True]

    def _stage(self) -> None:
        self._made = self._files.make_folders({self._folder(edit.path) for _, edit in self._open() if edit.content})
        staged = []
        for transaction, edit in self._open():
            if isinstance(failure := self._made.get(self._folder(edit.path)), OSError):
                transaction.error = failure
            elif edit.content and edit.keep is None:
                folder = edit.path[: len(self._folder(edit.path)) + 1]
                edit.temporary = folder + temporary_name()
                staged.append((transaction, edit))
            elif edit.content:
                try:  # read in full first, so that a source that fails cannot leave half an append
                    edit.content = self._spool.keep(_measured(edit)())
                except ITEM_ERRORS as error:
                    transaction.error = error
        writes = [Write(edit.temporary, _measured(edit), edit.mtime, executable=edit.executable) for _, edit in staged]
        _blame(staged, self._files.write(writes))
        self._files.flush([edit.temporary for _, edit in self._open() if edit.temporary])

    def _check(self, running: Collection[str], machine: str) -> None:
        # Nothing can be in a folder that was made a moment ago, unless another writer has the same session.
        doubtful = [
            (t, e) for t, e in self._open() if self._made.get(self._folder(e.path)) is not True or e is t.edits[-1]
        ]
        for (transaction, edit), found in zip(doubtful, self._files.stat([e.path for _, e in doubtful]), strict=True):
            if any(session_id in running for session_id in transaction.ids):
                transaction.error = running_error(machine)
            elif found and found.kind != "file" and edit.otherwise != "skip":
                transaction.error = ItemError(f"{edit.path} is in the way, and is not a regular file")
            elif _stamp(found) != edit.expected:
                self._surprised(transaction, edit, found)

    def _surprised(self, transaction: Transaction, edit: Edit, found: Stat | None) -> None:
        if edit.otherwise == "fail":
            transaction.error = changed_error(edit.path)
        elif edit.otherwise == "skip":
            self._files.remove([edit.temporary] if edit.temporary else [])
            transaction.edits.remove(edit)
        else:
            edit.expected = _stamp(found)
            if edit.keep is not None:
                edit.keep = found.size if found else 0

    def _record(self) -> None:
        losing = [
            (edit, edit.expected[0]) for _, edit in self._open() if edit.expected and edit.expected[0] != edit.keep
        ]
        ranges = [Range(edit.path, edit.keep or 0, size) for edit, size in losing]
        for (edit, _), content in zip(losing, self._files.fetch(ranges, self._spool), strict=True):
            edit.replaced = content if edit.keep is None else self._spool.keep(content())
        if self._journal:
            entries: list[tuple[Entry, Content | None]] = [
                (FileEntry(t.ids, t.title, e.path, e.expected, e.after, e.keep, executable=e.executable), e.replaced)
                for t, e in self._open()
            ]
            self._journal.record(entries and [(FoldersEntry(self._new_folders()), None), *entries])

    def _land(self, edits: list[tuple[Transaction, Edit]]) -> None:
        renames = [pair for pair in edits if pair[1].temporary]
        failures = self._files.rename([(edit.temporary, edit.path) for _, edit in renames])
        _blame(renames, failures)
        for (_, edit), failure in zip(renames, failures, strict=True):
            edit.temporary = edit.temporary if failure else ""
        cuts = [(each, edit) for each, edit in edits if edit.keep is not None and edit.replaced and not each.error]
        _blame(cuts, self._files.truncate([(edit.path, edit.keep or 0) for _, edit in cuts]))
        appends = [(each, edit, edit.content) for each, edit in edits if edit.keep is not None and edit.content]
        appends = [append for append in appends if not append[0].error]
        failures = self._files.write(
            [Write(edit.path, content, edit.mtime, append=True) for _, edit, content in appends]
        )
        for (transaction, edit, _), failure in zip(appends, failures, strict=True):
            if failure:
                transaction.error = failure
                self._take_back(edit)
        removals = [(each, edit) for each, edit in edits if not edit.content and not each.error]
        _blame(removals, self._files.remove([edit.path for _, edit in removals]))

    def _take_back(self, edit: Edit) -> None:
        """After half an append. If this fails too, the file has a torn last line, which the next run mends."""
        with suppress(OSError):
            raise_first(self._files.truncate([(edit.path, edit.keep or 0)]))
            mtime = edit.expected[1] if edit.expected else None
            raise_first(self._files.write([Write(edit.path, edit.replaced or (lambda: iter(())), mtime, append=True)]))


def _stamp(found: Stat | None) -> Stamp | None:
    return (found.size, found.mtime) if found else None


def _measured(edit: Edit) -> Content:
    content = edit.content

    def measured() -> Iterator[bytes]:
        for chunk in content() if content else ():
            edit.written += len(chunk)
            yield chunk

    return measured


def _blame(edits: Sequence[tuple[Transaction, Edit]], failures: Failures) -> None:
    for (transaction, edit), failure in zip(edits, failures, strict=True):
        if isinstance(failure, OSError) and failure.filename in (None, edit.temporary):
            failure.filename = edit.path
        transaction.error = transaction.error or failure
