"""The one way in which a machine's files change: stage, check, journal, land, and check again."""

import contextlib
import errno
import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import msgspec
from msgspec import Struct

from ccsync.errors import ITEM_ERRORS, Busy, CcsyncError, Changed, ItemError
from ccsync.files.interface import Append, Failures, Files, Move, Range, Stat, Write, raise_first, read_whole
from ccsync.files.spool import Spool
from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Edit, Transaction, stamp_of
from ccsync.machine.journal import FileEntry, FoldersEntry, Journal, JournalEntry, NotMade
from ccsync.machine.races import Change, RaceCheck, is_append_only, went_undisturbed
from ccsync.machine.sync_state import PENDING
from ccsync.machine.walker import backup_name, temporary_name
from ccsync.model.inventory import Content
from ccsync.model.place import join, style_of

log = logging.getLogger(__name__)

_MAX_REPAIRS = 4
_NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)


class Target(Struct, frozen=True):
    """The machine that a commit writes to."""

    files: Files
    label: str
    records: str  # the folder for the records of pending changes
    open_sessions: Callable[[], Mapping[str, Busy]]
    confirm_lease: Callable[[], None]
    about_to_reload: str = ""  # a session that is open, and may be written to all the same


class _Job(Struct, eq=False):
    """An edit, and how far it has come."""

    transaction: Transaction
    edit: Edit
    staged: str = ""
    was_executable: bool = False
    change: Change | None = None
    journaled: bool = False
    attempted: bool = False
    landed: bool = False

    @property
    def is_live(self) -> bool:
        return not self.transaction.error and not self.edit.dropped

    @property
    def cuts(self) -> bool:
        edit = self.edit
        return edit.keep is not None and edit.expected is not None and edit.keep != edit.expected[0]

    @property
    def appends(self) -> bool:
        return self.edit.keep is not None and not self.cuts

    def fail(self, error: Exception) -> None:
        if isinstance(error, OSError) and error.filename in (None, self.staged, self.change and self.change.backup):
            error.filename = self.edit.path
        if self.edit.optional and isinstance(error, OSError) and error.errno in _NO_ACCESS:
            self.edit.dropped, self.edit.error = True, error
        else:
            self.transaction.error = self.transaction.error or error


class Commit:
    """Applies transactions. One that fails has its `error` set, and the others go on."""

    def __init__(
        self, target: Target, journal: Journal | None, transactions: Sequence[Transaction], record_name: str = ""
    ) -> None:
        self._target, self._files, self._journal = target, target.files, journal
        self._jobs = [_Job(transaction, edit) for transaction in transactions for edit in transaction.edits]
        self._transactions = transactions
        self._record = record_name or PENDING + secrets.token_hex(8)
        self._made: dict[str, bool | OSError] = {}
        self._spool = Spool()
        self._is_recorded = self._is_landing = False
        self.unchecked: list[Change] = []  # these stay on record for a later run

    def run(self) -> None:
        try:
            self._stage()
            self._check()
            self._record_changes()
            self._write_journal()
            self._target.confirm_lease()
            self._is_landing = True
            self._land_first()
            rest = [job for job in self._jobs if not job.transaction.goes_first]
            self._land([job for job in rest if job.is_live and job.edit is not job.transaction.edits[-1]])
            self._land([job for job in rest if job.is_live and job.edit is job.transaction.edits[-1]])
            self._check_again()
            self._is_landing = False
            self._flush(rest)
        except OSError as error:
            for job in self._jobs:
                job.transaction.error = job.transaction.error or error
        finally:
            self._spool.close()
            with contextlib.suppress(CcsyncError, OSError):  # with the connection gone, the next run clears up
                self._clear_up()

    def _live(self) -> list[_Job]:
        return [job for job in self._jobs if job.is_live]

    def _folder(self, path: str) -> str:
        return path[: path.rindex("\\" if self._files.windows else "/") + 1].rstrip("/\\") or path

    def _beside(self, path: str, name: str) -> str:
        return path[: len(self._folder(path)) + 1] + name

    def _new_folders(self) -> list[str]:
        return [folder for folder, new in self._made.items() if new is True]

    def _stage(self) -> None:
        """Writes the new bytes to temporary files beside their destinations."""
        jobs = [job for job in self._live() if job.edit.content and not job.transaction.staged]
        self._made = self._files.make_folders({self._folder(job.edit.path) for job in jobs})
        self._adopt_staged()
        for job in jobs:
            failure = self._made.get(self._folder(job.edit.path))
            if isinstance(failure, OSError):
                job.fail(failure)
            elif job.edit.otherwise == "append anyway":
                self._hold_in_spool(job)
            else:
                job.staged = self._beside(job.edit.path, temporary_name())
        # Cutting a file in place could take a turn with it, so the part that stays is copied.
        cuts = [job for job in self._live() if job.cuts]
        _record_failures(
            cuts, self._files.append([Append(job.edit.path, job.edit.keep or 0, job.staged) for job in cuts])
        )
        jobs = [job for job in jobs if job.is_live and job.staged]
        writes = [Write(job.staged, job.edit.measured, job.edit.mtime, job.cuts, job.edit.executable) for job in jobs]
        _record_failures(jobs, self._files.write(writes))

    def _adopt_staged(self) -> None:
        jobs = [job for job in self._jobs if job.transaction.staged]
        staged = [each.staged for each in self._transactions if each.staged]
        for each in staged:
            self._made.update(dict.fromkeys(each.new_folders, True))
        for job, path in zip(jobs, chain.from_iterable(each.paths for each in staged), strict=True):
            job.staged = path
        _record_failures(jobs, [failure for each in staged for failure in each.failures])

    def _hold_in_spool(self, job: _Job) -> None:
        """For lines that may go anywhere in their file, and so need no check afterwards."""
        try:
            job.edit.content = self._spool.keep(job.edit.measured())
        except ITEM_ERRORS as error:
            job.fail(error)

    def _check(self) -> None:
        """Holds back what a client has open, and what is no longer as the plan saw it."""
        open_sessions = self._open_sessions(self._live())
        for job in self._live():
            for session_id in open_sessions.keys() & set(job.transaction.ids):
                job.fail(open_sessions[session_id])
        jobs = [job for job in self._live() if self._made.get(self._folder(job.edit.path)) is not True]
        for job, found in zip(jobs, self._files.stat([job.edit.path for job in jobs]), strict=True):
            job.was_executable = bool(found and found.executable)
            if found and found.kind != "file" and job.edit.otherwise != "skip":
                what = "a link that leads to no file" if found.kind == "link" else "not a regular file"
                job.fail(OSError(errno.EEXIST, f"It is in the way, and is {what}", job.edit.path))
            elif stamp_of(found) != job.edit.expected:
                _handle_unexpected(job, found)

    def _open_sessions(self, jobs: list[_Job]) -> Mapping[str, Busy]:
        # A client can have only sessions open, and looking costs round trips.
        return self._target.open_sessions() if any(job.transaction.ids[0] for job in jobs) else {}

    def _record_changes(self) -> None:
        """Notes at the destination what is about to change, so that the next run can check it if this one stops."""
        for job in self._live():
            edit = job.edit
            if edit.expected and (job.staged or not edit.content):
                backup = "" if job.appends else self._beside(edit.path, backup_name())
                new = (edit.after, job.staged, backup, edit.keep or 0, edit.sha256)
                job.change = Change(job.transaction.ids, edit.path, edit.expected, *new)
        unflushed = [job.staged for job in self._live() if job.staged]
        if changes := [job.change for job in self._live() if job.change]:
            self._is_recorded = True
            path = _record_path(self._target, self._record)
            raise_first(self._files.write([Write(path, from_bytes(msgspec.msgpack.encode(changes)))]))
            unflushed += [path, self._target.records]
        self._files.flush(unflushed)

    def _write_journal(self) -> None:
        if self._journal is None:
            return
        losing = [(job, job.edit.expected[0]) for job in self._live() if job.edit.expected and not job.appends]
        ranges = [Range(job.edit.path, job.edit.keep or 0, size) for job, size in losing]
        replaced: dict[_Job, Content] = {}
        for (job, _), content in zip(losing, self._files.fetch(ranges, self._spool), strict=True):
            try:
                replaced[job] = self._spool.keep(content())
            except ITEM_ERRORS as error:
                job.fail(Changed(job.edit.path) if isinstance(error, FileNotFoundError) else error)
        entries: list[tuple[JournalEntry, Content | None]] = []
        for job in self._live():
            edit, job.journaled = job.edit, True
            entry = FileEntry(
                job.transaction.ids, job.transaction.title, edit.path, edit.expected, edit.after, edit.keep
            )
            entry.executable, entry.records = job.was_executable, edit.records
            entries.append((entry, replaced.get(job)))
        if entries:
            self._journal.record([(FoldersEntry(self._new_folders()), None), *entries])

    def _land_first(self) -> None:
        if first := [job for job in self._jobs if job.transaction.goes_first]:
            self._land([job for job in first if job.is_live])
            self._flush(first)
        for error in filter(None, (job.transaction.error for job in first)):
            for transaction in self._transactions:
                transaction.error = transaction.error or error

    def _land(self, jobs: list[_Job]) -> None:
        for job in jobs:
            job.attempted = True
        self._append([job for job in jobs if job.appends])
        self._swap([job for job in jobs if job.is_live and not job.appends and job.change])
        created = [job for job in jobs if job.is_live and job.staged and not job.appends and not job.change]
        self._rename_to_free_names(created)
        for job in jobs:
            job.landed = job.is_live

    def _append(self, jobs: list[_Job]) -> None:
        checked = [job for job in jobs if job.staged]
        appends = [Append(job.staged, job.edit.written, job.edit.path, job.edit.mtime) for job in checked]
        _record_failures(checked, self._files.append(appends))
        plain = [(job, job.edit.content) for job in jobs if not job.staged and job.edit.content]
        writes = [Write(job.edit.path, content, job.edit.mtime, append=True) for job, content in plain]
        _record_failures([job for job, _ in plain], self._files.write(writes))

    def _swap(self, jobs: list[_Job]) -> None:
        """Replaces or removes each file, and keeps the old one as a backup.

        A transcript gets its backup as a hard link, so that it is never missing. Any other file is renamed away,
        because its writer may replace it rather than add to it, and only a rename catches that.
        """
        backups = {job: job.change.backup for job in jobs if job.change}
        linkable = [job for job in jobs if job.staged and is_append_only(job.edit.path)]
        failures = self._files.link([(job.edit.path, backups[job]) for job in linkable])
        linked = {job for job, failure in zip(linkable, failures, strict=True) if not failure}
        moves: list[tuple[_Job, Move]] = []
        for job in jobs:
            if job not in linked:
                moves.append((job, Move(job.edit.path, backups[job])))
            if job.staged:
                moves.append((job, Move(job.staged, job.edit.path, replace=job in linked)))
        overtaken = []
        for (job, move), failure in zip(moves, self._files.rename([move for _, move in moves]), strict=True):
            if failure and not move.replace and job.is_live:
                overtaken.append(job)  # a server may have taken the second move first
            elif failure:
                job.fail(Changed(job.edit.path) if isinstance(failure, FileNotFoundError) else failure)
        self._rename_to_free_names([job for job in overtaken if job.is_live])

    def _rename_to_free_names(self, jobs: list[_Job]) -> None:
        failures = self._files.rename([Move(job.staged, job.edit.path, replace=False) for job in jobs])
        for job, failure in zip(jobs, failures, strict=True):
            if isinstance(failure, FileExistsError) and job.edit.otherwise == "skip":
                job.edit.dropped = True
            elif failure:
                job.fail(Changed(job.edit.path) if isinstance(failure, FileExistsError) else failure)

    def _check_again(self) -> None:
        """Looks for what another writer did between the first check and now."""
        changes = {job: job.change for job in self._jobs if job.change and job.attempted}
        paths = [path for change in changes.values() for path in (change.path, change.backup) if path]
        found = dict(zip(paths, self._files.stat(paths), strict=True))
        for job, change in changes.items():
            if job.landed and went_undisturbed(change, found[change.path], found.get(change.backup)):
                continue
            try:
                if not _settle(self._target, change, self._record):
                    job.landed = False
                    if not job.edit.dropped:
                        job.fail(Changed(change.path))
            except ITEM_ERRORS as error:
                job.transaction.error = job.transaction.error or error
                self.unchecked.append(change)
        self._watch_opened({job: change for job, change in changes.items() if job.landed and _adds_lines(change)})

    def _watch_opened(self, changes: dict[_Job, Change]) -> None:
        """Keeps changes on record under a client that may have only the old lines, and would hide the new ones."""
        open_sessions = self._open_sessions(list(changes))
        for job, change in changes.items():
            if open_sessions.keys() & set(change.ids):
                self.unchecked.append(change)
                message = f"it was opened on {self._target.label} while it was being written"
                job.fail(Busy(message, "Quit Claude Code there before you type, and resume the session again."))
            elif self._target.about_to_reload in filter(None, change.ids):
                self.unchecked.append(change)

    def _flush(self, jobs: list[_Job]) -> None:
        landed = [job for job in jobs if job.landed]
        appended = {job.edit.path for job in landed if job.appends}
        named = [job.edit.path for job in landed if not job.appends or job.edit.expected is None]
        self._files.flush([*appended, *{self._folder(path) for path in [*named, *self._new_folders()]}])

    def _clear_up(self) -> None:
        changes = [job.change for job in self._jobs if job.change]
        if self._is_landing:
            self.unchecked = changes
        elif self._journal:
            self._journal.record([(NotMade(j.edit.path), None) for j in self._jobs if j.journaled and not j.landed])
        unrecorded = [job for job in self._jobs if job.staged and not job.change]
        self._files.remove([job.staged for job in unrecorded if job.appends or not job.landed])
        if self._is_recorded:
            _close_record(self._target, self._record, changes, self.unchecked)
        if any(job.transaction.error for job in self._jobs):
            self._files.remove_empty_folders(self._new_folders())


def recover(target: Target, names: Sequence[str]) -> tuple[list[Change], list[Exception]]:
    """Checks the changes that earlier runs left on record. Returns those that still are, and what went wrong.

    `names` are those of the files in the folder of records.
    """
    unchecked: list[Change] = []
    errors: list[Exception] = []
    # The record of a repair has the name of the record that it repairs, and more. It goes first.
    for name in sorted((name for name in names if name.startswith(PENDING)), key=len, reverse=True):
        try:
            changes = msgspec.msgpack.decode(
                read_whole(target.files, _record_path(target, name)) or b"", type=list[Change]
            )
        except ValueError:  # it was cut short, so none of its changes had begun
            changes = []
        except OSError as error:
            errors.append(error)
            continue
        open_ids, kept = {*target.open_sessions(), target.about_to_reload} - {""}, []
        for change in changes:
            try:
                if _settle(target, change, name) and _adds_lines(change) and open_ids.intersection(change.ids):
                    kept.append(change)
            except ITEM_ERRORS as error:
                errors.append(error)
                kept.append(change)
        _close_record(target, name, changes, kept)
        unchecked += kept
    return unchecked, errors


def _settle(target: Target, change: Change, record: str) -> bool:
    """Repairs the file if another writer got in between. Returns whether the change stands."""
    # The repair puts back what an open client wrote, so neither that client nor a lost lease may stop it.
    unguarded = Target(target.files, target.label, target.records, dict, lambda: None)
    for attempt in range(_MAX_REPAIRS if record.count("+") < _MAX_REPAIRS else 0):
        with Spool() as spool:
            repair = RaceCheck(target.files, change, spool).repair()
            transaction = Transaction(("",), "", repair.edits)
            if repair.put_back:
                (transaction.error,) = target.files.rename([Move(change.backup, change.path, replace=False)])
            elif repair.edits:
                Commit(unguarded, None, [transaction], f"{record}+{secrets.token_hex(2)}").run()
        if transaction.error is None:
            if repair.kept_as:
                log.warning("%s was written by two at once. The other version is %s", change.path, repair.kept_as)
            return repair.stands and not attempt
        if not isinstance(transaction.error, Changed | FileExistsError):
            raise transaction.error
    raise ItemError(f"{change.path} keeps changing while ccsync writes it", "Run the command again when it is idle.")


def _close_record(target: Target, name: str, changes: list[Change], unchecked: list[Change]) -> None:
    """Removes the files of the changes that have been checked, and the record once all have been."""
    checked = [change for change in changes if change not in unchecked]
    staged = [change.staged for change in checked if change.staged]
    # Only its record leads to a backup, so that goes last.
    failures = target.files.remove([change.backup for change in checked if change.backup])
    is_done = not unchecked and not any(failures)
    target.files.remove([*staged, _record_path(target, name)] if is_done else staged)


def _record_path(target: Target, name: str) -> str:
    return join(style_of(target.files.windows), target.records, name)


def _adds_lines(change: Change) -> bool:
    return is_append_only(change.path) and change.after is not None and change.after[0] > change.keep


def _handle_unexpected(job: _Job, found: Stat | None) -> None:
    edit = job.edit
    if edit.otherwise == "fail":
        job.fail(Changed(edit.path))
    elif edit.otherwise == "skip":
        edit.dropped = True
    else:
        edit.expected, edit.keep = stamp_of(found), found.size if found else 0


def _record_failures(jobs: Sequence[_Job], failures: Failures) -> None:
    """Fails each job whose request in a batch failed."""
    for job, failure in zip(jobs, failures, strict=True):
        if failure:
            job.fail(failure)
