"""Carries out a plan on a machine, in waves: a step starts only once the steps that it builds on are on disk."""

import contextlib
import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS
from ccsync.files.streams import batched, counted, from_bytes, in_threads
from ccsync.machine.edits import Busy, Changed, Edit, Transaction
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.machine.session_writer import SessionWriter
from ccsync.model.endpoint import Content, Endpoint, Progress, Want
from ccsync.model.items import Session
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.model.place import pure
from ccsync.model.reconcile import Action, Operation
from ccsync.model.times import restored_times
from ccsync.sync.plan import Planned

Job = tuple[Planned, Operation]
Announce = Callable[[Sequence[tuple[Operation, bytes]]], None]
"""Is given the steps that are about to be written, each with the prompt history that came with it."""
_BATCH_BYTES = 32 << 20
_REMOTE_BATCH_BYTES = 72 << 20  # each batch costs some twenty round trips
_BATCH_SESSIONS = 200


class Applier:
    """Sets `error` on each plan that does not go through."""

    def __init__(
        self, source: Endpoint, machine: Machine, journal: Journal, progress: Progress, announce: Announce | None = None
    ) -> None:
        self._source, self._machine, self._journal, self._progress = source, machine, journal, progress
        self._announce = announce

    def apply(self, plans: Sequence[Planned], *, named: bool = False) -> None:
        """Sessions that were `named` are stamped now, so that `claude --continue` opens them."""
        sources = sorted(
            ((step.target_id, step.source) for p in plans for step in p.steps), key=lambda s: (s[1].mtime, s[1].active)
        )
        asked = [planned.session.id for planned in plans if named]
        cleanup_days = self._machine.cleanup_days if sources else 0
        times = restored_times([(target, source.mtime) for target, source in sources], asked, cleanup_days, time.time())
        self._progress.start("Copying", sum(step.size for planned in plans for step in planned.steps))
        for number, wave in enumerate(_waves(plans)):
            failed = {session_id for planned in plans if planned.error for session_id in planned.involved}
            for planned, _ in wave:
                if not planned.error and failed.intersection(planned.involved):
                    planned.error = Busy("it waits for a related session", "Run the command again.")
            jobs = [job for job in wave if not job[0].error]
            most = _REMOTE_BATCH_BYTES if self._machine.files.remote else _BATCH_BYTES
            jobs = self._bound(jobs) if number else jobs
            self._machine.inventory.look_for_leftovers({step.target_id for _, step in jobs})
            batches = batched(jobs, lambda job: job[1].size, most, _BATCH_SESSIONS)
            in_threads(partial(self._write, times), batches, self._machine.files.concurrency)
        if named:
            self._stamp(plans, times)

    def _stamp(self, plans: Sequence[Planned], times: Mapping[str, int]) -> None:
        """The transcripts that nothing was written to. As an edit, so that `undo` can still follow them."""
        transactions = []
        for planned in plans:
            dest = planned.results.get(planned.session.id)
            if dest and not dest.running and (file := dest.files.get(TRANSCRIPT)) and file.path:
                edit = Edit(file.path, from_bytes(b""), (file.size, file.mtime), times[dest.id], keep=file.size)
                transactions.append(Transaction((dest.id,), dest.title, [edit]))
        self._machine.commit(transactions, self._journal)

    def _bound(self, jobs: list[Job]) -> list[Job]:
        """The plan only imagined the results of earlier steps. Cutting and appending need the real offsets."""
        self._machine.inventory.refresh()
        ids = {session_id for _, step in jobs for session_id in (step.target_id, step.source.id)}
        real = {(session.id, session.place.folder): session for session in self._machine.sessions(ids)}

        def as_it_is(imagined: Session) -> Session:
            found = real.get((imagined.id, imagined.place.folder))
            if found is None or found.outline.ids != imagined.outline.ids:
                raise Changed("it")
            return replace(found, place=imagined.place)

        bound = []
        for planned, step in jobs:
            try:
                source = as_it_is(step.source) if step.own else step.source
                dest = as_it_is(step.dest) if step.dest else None
                bound.append((planned, dataclasses.replace(step, source=source, dest=dest)))
            except Busy as error:
                planned.error = error
        return bound

    def _write(self, times: Mapping[str, int], jobs: list[Job]) -> None:
        writers = []
        for planned, step in jobs:
            try:
                writers.append((planned, SessionWriter(step, times[step.target_id], self._machine.leftover_at)))
            except ITEM_ERRORS as error:
                planned.error = error
        transactions = []
        with contextlib.ExitStack() as stack:
            fetched = {
                own: iter(
                    stack.enter_context(endpoint.fetch([w for _, x in writers if x.step.own == own for w in _wants(x)]))
                )
                for own, endpoint in ((False, self._source), (True, self._machine))
            }
            for planned, writer in writers:
                contents = [next(fetched[writer.step.own]) for _ in _wants(writer)]
                try:
                    prompts = b"".join(contents.pop()()) if _has_prompts(writer.step) else b""
                    edits = writer.edits([partial(self._counted, content) for content in contents])
                except ITEM_ERRORS as error:
                    planned.error = error
                    continue
                transaction = Transaction(tuple(planned.involved), planned.session.title, edits)
                transactions.append((planned, writer, transaction, prompts))
            try:
                if self._announce:
                    self._announce([(writer.step, prompts) for _, writer, _, prompts in transactions])
            except ITEM_ERRORS as error:
                for _, _, transaction, _ in transactions:
                    transaction.error = error
            self._machine.commit([transaction for _, _, transaction, _ in transactions], self._journal)
        for planned, writer, transaction, _ in transactions:
            planned.error = planned.error or transaction.error
            if not transaction.error:
                self._settle(writer, transaction)

    def _settle(self, writer: SessionWriter, transaction: Transaction) -> None:
        for file in writer.results():
            self._machine.reader.learn(file)
        if writer.step.action is Action.RETIRE:
            place = writer.step.source.place
            projects = pure(place.style, place.config_dir) / "projects"
            above = (folder for edit in transaction.edits for folder in pure(place.style, edit.path).parents)
            self._machine.files.remove_empty_folders(str(folder) for folder in above if projects in folder.parents)

    def _counted(self, content: Content) -> Iterator[bytes]:
        return counted(content(), self._progress.advance)


def _has_prompts(step: Operation) -> bool:
    return HISTORY in step.source.files and step.action is not Action.RETIRE


def _wants(writer: SessionWriter) -> list[Want]:
    return writer.wants() + [Want(writer.step.source, HISTORY)] * _has_prompts(writer.step)


def _waves(plans: Sequence[Planned]) -> list[list[Job]]:
    waves: dict[int, list[Job]] = defaultdict(list)
    free_from: dict[str, int] = defaultdict(int)
    for planned in plans:
        for step in planned.steps:
            wave = max(free_from[session_id] for session_id in planned.involved)
            waves[wave].append((planned, step))
            free_from.update(dict.fromkeys(planned.involved, wave + 1))
    return list(waves.values())
