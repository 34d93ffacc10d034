"""Carries out sessions' plans, in waves: an operation starts only once those that it builds on are on disk."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, Changed
from ccsync.files.interface import Stat, raise_first
from ccsync.files.processes import Workers
from ccsync.files.spool import Spooled
from ccsync.files.streams import batched, counted, from_bytes, in_threads
from ccsync.kinds.base import Transfer
from ccsync.kinds.prompts import IncomingPrompts, prompt_transactions
from ccsync.kinds.sessions.corrections import fetched
from ccsync.kinds.sessions.edits import SessionEditor
from ccsync.kinds.sessions.plan import SessionPlan
from ccsync.machine.edits import Edit, Stamp, Transaction, stamp_of
from ccsync.machine.reader import ReadRequest
from ccsync.machine.staging import NewSession, stage_in_process
from ccsync.machine.walker import Found
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Content, Want
from ccsync.model.items import File, Session
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.model.place import pure
from ccsync.model.reconcile import Action, Operation
from ccsync.model.records import SESSION
from ccsync.model.times import DAY, earliest_safe, restored_times

_BATCH_BYTES = 16 << 20  # each thread holds one in memory
_STAGED_BATCH_BYTES = 32 << 20  # these it holds compressed
_REMOTE_BATCH_BYTES = 72 << 20  # each batch costs some twenty round trips
_BATCH_SESSIONS, _REMOTE_BATCH_SESSIONS = 80, 200
_WORTH_PROCESSES = 64 << 20


class _Job(NamedTuple):
    plan: SessionPlan
    operation: Operation


class _Prepared(NamedTuple):
    plan: SessionPlan
    editor: SessionEditor
    transaction: Transaction
    prompts: IncomingPrompts


class _Meter:
    """Shows a batch's progress by whichever is further on: downloading it, or writing it."""

    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance, self._not_yet_written = advance, 0

    def downloaded(self, size: int) -> None:
        self._not_yet_written += size
        self._advance(size)

    def counted(self, content: Content) -> Iterator[bytes]:
        return counted(content(), self._written)

    def _written(self, size: int) -> None:
        shown = min(size, self._not_yet_written)
        self._not_yet_written -= shown
        self._advance(size - shown)


class Applier:
    """Applies one list of plans."""

    def __init__(
        self, transfer: Transfer, writer: Writer, notices: Callable[[Sequence[Operation]], list[Transaction]]
    ) -> None:
        """`notices` returns what must be written before these operations, so that the model is told of the move."""
        self._transfer = transfer
        self._writer = writer
        self._notices = notices
        self._inventory = transfer.dest  # which the operations of the present wave describe
        self._errors: dict[SessionPlan, Exception] = {}
        self._times: dict[str, int] = {}
        self._shared_files = threading.Lock()
        self.written_ids: set[str] = set()

    def apply(self, plans: Sequence[SessionPlan]) -> Mapping[SessionPlan, Exception]:
        """Returns the error of each plan that did not go through."""
        request = self._transfer.request
        jobs = [_Job(plan, operation) for plan in plans if not plan.is_held_back for operation in plan.operations]
        named = [plan.session.id for plan in plans] if request.scope.names else []
        self._times = self._new_times(jobs, named)
        request.ui.start("Copying", sum(job.operation.size for job in jobs))
        for number, wave in enumerate(_waves(jobs)):
            ready = self._without_blocked(wave)
            if number:
                ready = self._with_real_copies(ready)
            self._inventory.listing.look_for_leftovers({job.operation.target_id for job in ready})
            self._write_wave(ready)
        if named:
            self._stamp_unwritten(plans)
        return self._errors

    def _write_wave(self, jobs: list[_Job]) -> None:
        files = self._inventory.files
        if self._transfer.source.has_parcels and not files.remote:
            apart = [job for job in jobs if _can_be_staged_apart(job.operation)]
            if sum(job.operation.size for job in apart) > _WORTH_PROCESSES:
                jobs = [job for job in jobs if not _can_be_staged_apart(job.operation)]
                with contextlib.closing(Workers()) as workers:
                    # A thread also waits for downloads and for the disk, and no process should wait with it.
                    batches = _batches(apart, _STAGED_BATCH_BYTES, _BATCH_SESSIONS)
                    in_threads(partial(self._write, workers), batches, 2 * workers.count + 1)
        limits = (_REMOTE_BATCH_BYTES, _REMOTE_BATCH_SESSIONS) if files.remote else (_BATCH_BYTES, _BATCH_SESSIONS)
        batches = _batches(jobs, *limits)
        in_threads(partial(self._write, None, is_alone=len(batches) == 1), batches, files.concurrency)

    def _new_times(self, jobs: Sequence[_Job], named: Sequence[str]) -> dict[str, int]:
        """Returns each session's mtime. Named ones are stamped now, so that `claude --continue` opens them."""
        now, in_background = time.time(), self._transfer.request.in_background

        def used(session: Session) -> tuple[float, float]:
            """What is dated in the future must not come to be the newest."""
            is_future = max(session.mtime, session.active) > now + DAY
            if is_future:
                return session.outline.last_turn_time_before(now + DAY), session.active
            # Closing a window writes to its transcript, and that is no reason for it to come first elsewhere.
            return min(session.active, session.mtime) if in_background else session.mtime, session.active

        oldest_first = sorted((job.operation for job in jobs), key=lambda each: used(each.source))
        sources = [(operation.target_id, used(operation.source)[0]) for operation in oldest_first]
        return restored_times(sources, named, self._inventory.settings.cleanup_days if jobs else 0, now)

    def _stamp_unwritten(self, plans: Sequence[SessionPlan]) -> None:
        """Sets the mtime of the transcripts that nothing was written to. As an edit, so that `undo` can follow it."""
        transactions = []
        for plan in plans:
            for copy in plan.results:
                file = copy.files.get(TRANSCRIPT)
                if copy.id == plan.session.id and file and file.path and not copy.running:
                    edit = Edit(
                        file.path, from_bytes(b""), (file.size, file.mtime), self._times[copy.id], keep=file.size
                    )
                    transactions.append(Transaction((copy.id,), copy.title, [edit]))
        self._writer.commit(transactions)

    def _without_blocked(self, wave: list[_Job]) -> list[_Job]:
        failed = {session_id for plan in self._errors for session_id in plan.involved}
        for plan, _ in wave:
            if failed.intersection(plan.involved):
                self._errors.setdefault(
                    plan, Busy("it waits for a related session", "It follows once that one has arrived.")
                )
        return [job for job in wave if job.plan not in self._errors]

    def _with_real_copies(self, jobs: list[_Job]) -> list[_Job]:
        """Reads the results of earlier operations, which the plan only imagined. Appending needs the real offsets."""
        self._inventory = self._writer.rescan()
        ids = {session_id for _, operation in jobs for session_id in (operation.target_id, operation.source.id)}
        real = {(session.id, session.place.folder): session for session in self._inventory.sessions(ids)}

        def as_it_is(imagined: Session) -> Session:
            found = real.get((imagined.id, imagined.place.folder))
            if found is None or found.outline.ids != imagined.outline.ids:
                raise Changed("it")
            edited = {name: file for name, file in imagined.files.items() if file.lineage and name in found.files}
            files = {
                name: replace(found.files[name], lineage=file.lineage, rewritten=file.rewritten)
                for name, file in edited.items()
            }
            return replace(found, place=imagined.place, files=found.files | files)

        ready = []
        for plan, operation in jobs:
            try:
                source = as_it_is(operation.source) if operation.own else operation.source
                dest = as_it_is(operation.dest) if operation.dest else None
                ready.append(_Job(plan, replace(operation, source=source, dest=dest)))
            except Changed as error:
                self._errors[plan] = error
        return ready

    def _write(self, workers: Workers | None, jobs: list[_Job], *, is_alone: bool = False) -> None:
        editors, earliest = [], earliest_safe(self._inventory.settings.cleanup_days, time.time())
        keeps_mode = self._transfer.request.yes or not self._transfer.request.is_from_bundle
        for plan, operation in jobs:
            try:
                mtime, maps = self._times[operation.target_id], self._transfer.mapped_folders
                editor = SessionEditor(operation, mtime, earliest, self._leftover_at, maps, keeps_mode=keeps_mode)
                editors.append((plan, editor))
            except ITEM_ERRORS as error:
                self._errors[plan] = error
        with contextlib.ExitStack() as stack:
            prepared = self._prepare_in(workers, editors) if workers else self._prepare(editors, stack)
            transactions = [each.transaction for each in prepared]
            shared = []
            try:
                if is_alone:  # one commit for all takes fewer round trips
                    shared = self._shared_transactions(prepared)
                else:
                    self._write_shared_files(prepared)
            except ITEM_ERRORS as error:
                _fail_all(transactions, error)
            try:
                self._writer.commit([*shared, *transactions])  # it also removes what was staged for failed ones
            except ITEM_ERRORS as error:
                _fail_all(transactions, error)
        for plan, editor, transaction, _ in prepared:
            if transaction.error:
                self._errors.setdefault(plan, transaction.error)
            else:
                self._tidy_up(editor, transaction)
        self._remember([each.editor for each in prepared if not each.transaction.error])

    def _leftover_at(self, path: str) -> Stamp | None:
        """Returns a file that was seen though it is no part of a session, such as one from a run that was stopped."""
        found = self._inventory.listing.seen(path)
        if found and found.kind == "file" and not self._inventory.could_not_read(path):
            return stamp_of(found)
        return None

    def _prepare(
        self, editors: list[tuple[SessionPlan, SessionEditor]], stack: contextlib.ExitStack
    ) -> list[_Prepared]:
        """Fetches what the editors need, and has them make their edits."""
        incoming = [want for _, editor in editors if not editor.operation.own for want in _wants(editor)]
        own = [want for _, editor in editors if editor.operation.own for want in _wants(editor)]
        meter = _Meter(self._transfer.request.ui.advance)
        from_source = iter(stack.enter_context(fetched(self._transfer.source, incoming, meter.downloaded)))
        from_machine = iter(stack.enter_context(self._inventory.fetch(own)))
        prepared = []
        for plan, editor in editors:
            operation = editor.operation
            contents = [next(from_machine if operation.own else from_source) for _ in _wants(editor)]
            try:
                prompted = contents.pop() if _brings_prompts(operation) else self._own_prompts(operation)
                lines = self._inventory.spool.keep(prompted()) if prompted else None
                edits = editor.edits([partial(meter.counted, content) for content in contents])
            except ITEM_ERRORS as error:
                self._errors[plan] = error
                continue
            prepared.append(self._prepared(plan, editor, edits, lines))
        return prepared

    def _prepare_in(self, workers: Workers, editors: list[tuple[SessionPlan, SessionEditor]]) -> list[_Prepared]:
        """Does as `_prepare` for new sessions, and has another process stage them."""
        parcels = self._transfer.source.parcels([_wants(editor) for _, editor in editors])
        sessions = [
            NewSession(parcel, editor.edits_to_stage()) for parcel, (_, editor) in zip(parcels, editors, strict=True)
        ]
        prepared = []
        for (plan, editor), session, result in zip(editors, sessions, stage_in_process(workers, sessions), strict=True):
            self._transfer.request.ui.advance(editor.operation.size)
            if isinstance(result, Exception):
                self._errors[plan] = result
                continue
            lines = None if result.prompts is None else self._inventory.spool.keep([result.prompts])
            prepared.append(self._prepared(plan, editor, [edit for edit, _ in session.edits], lines))
            prepared[-1].transaction.staged = result.staged
        return prepared

    def _prepared(
        self, plan: SessionPlan, editor: SessionEditor, edits: list[Edit], lines: Spooled | None
    ) -> _Prepared:
        operation = editor.operation
        if edits:
            edits[-1].records = self._record_before(operation)
        prompts = IncomingPrompts(operation.source, operation.target_id, operation.place, lines)
        return _Prepared(plan, editor, Transaction(plan.involved, plan.session.title, edits), prompts)

    def _own_prompts(self, operation: Operation) -> Content | None:
        """Returns the prompts of a copy here that becomes a fork, and so needs them under its new id too."""
        if not operation.own or operation.target_id == operation.source.id:
            return None
        with self._shared_files:
            return self._writer.inventory.history.of_session(operation.source.id).content

    def _shared_transactions(self, prepared: list[_Prepared]) -> list[Transaction]:
        """Returns the prompts and the notices. They go first, since a kill after the turns would lose them for good."""
        transactions = prompt_transactions([each.prompts for each in prepared], self._writer.inventory)
        transactions += self._notices([each.editor.operation for each in prepared])
        return [replace(each, goes_first=True) for each in transactions]

    def _write_shared_files(self, prepared: list[_Prepared]) -> None:
        with self._shared_files:
            transactions = self._shared_transactions(prepared)
            self._writer.commit(transactions)
        raise_first([transaction.error for transaction in transactions])

    def _record_before(self, operation: Operation) -> dict[str, str]:
        """Returns the session's record as `undo` is to leave it."""
        key, dest = SESSION + operation.target_id, operation.dest
        if dest and TRANSCRIPT in dest.files and operation.action is not Action.RETIRE:
            return {key: self._inventory.session_records.encoded(dest).decode()}
        return {key: self._inventory.sync_state.records.raw(key).decode()}

    def _remember(self, editors: Sequence[SessionEditor]) -> None:
        """Records the sessions as they are now. What cannot be described from what was written is read back."""
        written = {editor: list(editor.results()) for editor in editors}
        requests = {}
        for editor, results in written.items():
            for name, file, is_described, has_grown in results:
                if is_described:
                    self._writer.learn(file)
                    continue
                found, folder = Found(file.path, Stat("file", file.size, file.mtime)), editor.operation.place.folder
                requests[file.path] = ReadRequest(
                    found, True, folder if name == TRANSCRIPT else "", is_proven=has_grown
                )
        read = dict(zip(requests, self._inventory.reader.describe(list(requests.values()), quietly=True), strict=True))
        for editor, results in written.items():
            operation = editor.operation
            files = dict(operation.dest.files if operation.dest else {})
            for name, file, _, _ in results:
                described = read.get(file.path, file)
                files.pop(name, None)
                if isinstance(described, File):
                    files[name] = replace(described, lineage=file.lineage, rewritten=file.rewritten)
            if results and TRANSCRIPT in files:
                session = Session(id=operation.target_id, place=operation.place, files=files)
                self._writer.remember(SESSION + session.id, self._inventory.session_records.encoded(session))
                self.written_ids.add(session.id)

    def _tidy_up(self, editor: SessionEditor, transaction: Transaction) -> None:
        if editor.operation.action is Action.RETIRE:
            place = editor.operation.source.place
            projects = pure(place.style, place.config_dir) / "projects"
            above = {folder for edit in transaction.edits for folder in pure(place.style, edit.path).parents}
            self._inventory.files.remove_empty_folders(str(folder) for folder in above if projects in folder.parents)


def _batches(jobs: list[_Job], max_bytes: int, max_sessions: int) -> list[list[_Job]]:
    return batched(jobs, lambda job: job.operation.size, max_bytes, max_sessions)


def _can_be_staged_apart(operation: Operation) -> bool:
    """Whether it only writes new files, as the source has them, and its download fits into memory."""
    is_corrected = any(file.generated for file in operation.source.files.values())
    return operation.dest is None and not operation.own and not is_corrected and operation.size <= _STAGED_BATCH_BYTES


def _fail_all(transactions: Sequence[Transaction], error: Exception) -> None:
    for transaction in transactions:
        transaction.error = error


def _brings_prompts(operation: Operation) -> bool:
    return HISTORY in operation.source.files and not operation.own


def _wants(editor: SessionEditor) -> list[Want]:
    wants = editor.wants()
    if _brings_prompts(editor.operation):
        wants.append(Want(editor.operation.source, HISTORY))
    return wants


def _waves(jobs: Sequence[_Job]) -> list[list[_Job]]:
    """Groups the jobs so that no two in one wave touch the same session."""
    waves: dict[int, list[_Job]] = defaultdict(list)
    free_from: dict[str, int] = defaultdict(int)
    for job in jobs:
        wave = max(free_from[session_id] for session_id in job.plan.involved)
        waves[wave].append(job)
        free_from.update(dict.fromkeys(job.plan.involved, wave + 1))
    return list(waves.values())
