"""Brings an index up to date with its source, by reading only the turns and files that it lacks."""

import hashlib
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, to_user_error
from ccsync.files.processes import in_processes
from ccsync.files.streams import batched, counted, sliced
from ccsync.model import limits
from ccsync.model.heads import by_id
from ccsync.model.inventory import Content, Inventory, Progress, Want
from ccsync.model.items import File, Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.outline import TURN_ID_SIZE
from ccsync.model.results import Problem
from ccsync.model.rows import halves, row_of
from ccsync.model.text import size_text
from ccsync.search.blocks import Stretch, blocks_of_each
from ccsync.search.index import About, Index, IndexedFile

log = logging.getLogger(__name__)

_STRETCH_BYTES = 1 << 20
_TASK_BYTES = 4 << 20
_FETCH_BYTES = 32 << 20
_COMMIT_BYTES = 32 << 20
_WORTH_PROCESSES = 48 << 20
_WORTH_SAYING = 1 << 20


class _Job(NamedTuple):
    """The part of one file that the index lacks."""

    want: Want
    end: int
    file: int
    copy: int
    length: int
    mark: bytes

    @property
    def size(self) -> int:
        return self.end - self.want.start


class _Piece(NamedTuple):
    """A stretch of a job. The last one of each is empty, and has the error if there was one."""

    job: _Job
    data: bytes
    error: Exception | None = None


def update(index: Index, source: Inventory, stamps: Mapping[str, bytes], progress: Progress) -> Iterator[None]:
    """Indexes the sessions in `stamps`. It yields whenever the index can be searched, and may be stopped there."""
    known = index.stamps()  # another run may have done the work while this one waited
    stale = [session_id for session_id, stamp in stamps.items() if known.get(session_id) != stamp]
    _announce(source, known, source.describing_size([each for each in stale if each not in known]))
    try:
        for group in batched(stale, len, limits.GIB, source.sessions_at_once):
            sessions = by_id(halves(source.sessions(set(group))))
            jobs = [job for session_id in group for job in _plan(index, session_id, sessions.get(session_id, []))]
            _announce(source, known, source.download_size([job.want for job in jobs]))
            yield from _add(index, source, jobs, progress)
            incomplete = {problem.id or problem.part_of for problem in source.problems}
            for session_id in set(group) - incomplete:
                index.set_stamp(session_id, stamps[session_id])
            index.commit()
            source.save_memory()
    finally:
        index.roll_back()


def _announce(source: Inventory, known: Mapping[str, bytes], size: int) -> None:
    if size and not known:
        log.info("The first search of %s must download %s.", source.label, size_text(size))
    elif size > _WORTH_SAYING:
        log.info("Downloading %s from %s, which the index lacks.", size_text(size), source.label)


def _plan(index: Index, session_id: str, copies: Sequence[Session]) -> list[_Job]:
    """Drops from the index what the session no longer has, and returns what must be added."""
    index.set_stamp(session_id, b"")
    indexed, jobs, kept = index.files_of(session_id), [], set[int]()
    for session in map(_without_hashes, copies):
        earlier = (each for each in indexed if each.name == TRANSCRIPT and each.copy not in kept)
        copy = next((each.copy for each in earlier if _goes_on(session.files[TRANSCRIPT], each)), None)
        known = {each.name: each for each in indexed if each.copy == copy}
        copy = index.put_copy(copy, session_id, session.active, _about(session, len(copies) > 1))
        kept.add(copy)
        files = {name: file for name, file in session.files.items() if file.outline or "/tool-results/" in name}
        for name, each in list(known.items()):
            if name not in files or not _goes_on(files[name], each):
                index.remove_file(known.pop(name).id)
        for name, file in files.items():
            file_id, done = (known[name].id, known[name].length) if name in known else (index.add_file(copy, name), 0)
            length = _length(file)
            job = _Job(
                Want(session, name, _offset(file, done)),
                _offset(file, length),
                file_id,
                copy,
                length,
                _mark(file, length),
            )
            if length > done:
                jobs.append(job)
            else:
                index.set_length(file_id, length, job.mark)
    index.keep_copies(session_id, kept)
    return jobs


def _without_hashes(session: Session) -> Session:
    """A machine would hash each file once more as it is read. If one has changed, its stamp tells the next run."""
    return replace(session, files={name: replace(file, sha256="") for name, file in session.files.items()})


def _about(session: Session, has_diverged: bool) -> About:
    row, version = row_of(session), session.version if has_diverged else ""
    project, short_project = (text.encode("utf-8", "replace").decode() for text in (row.project, row.short_project))
    return About(row.title, project, short_project, row.branch, row.machine, row.last_prompt, version)


# A transcript is measured in turns, since its offsets differ from one machine's copy to another's. If a prompt stands
# after the last, those lines count as one more, and the transcript is indexed anew when they change.


def _length(file: File) -> int:
    if file.outline is None:
        return file.size
    return file.outline.turns + 1 if file.outline.has_late_prompt else file.outline.turns - file.outline.filler


def _offset(file: File, length: int) -> int:
    if file.outline is None:
        return length
    return file.size if length > file.outline.turns else min(file.outline.offset_after(length), file.size)


def _mark(file: File, length: int) -> bytes:
    if file.outline is None:
        return hashlib.sha256(b"%d" % file.size).digest()
    late_lines = [digest for digest, _ in file.outline.tail] if length > file.outline.turns else []
    return hashlib.sha256(b"".join([file.outline.ids[: length * TURN_ID_SIZE], *late_lines])).digest()


def _goes_on(file: File, indexed: IndexedFile) -> bool:
    """Whether the file begins with all that the index has of it."""
    return indexed.length <= _length(file) and indexed.mark == _mark(file, indexed.length)


def _add(index: Index, source: Inventory, jobs: Sequence[_Job], progress: Progress) -> Iterator[None]:
    total = sum(job.size for job in jobs)
    progress.start("Indexing", total)
    under_way: deque[list[_Piece]] = deque()

    def tasks() -> Iterator[list[Stretch]]:
        for pieces in _gathered(_pieces(source, jobs, progress)):
            under_way.append([piece._replace(data=piece.data[:1]) for piece in pieces])
            yield [_stretch(piece) for piece in pieces]

    results = in_processes(blocks_of_each, tasks()) if total > _WORTH_PROCESSES else map(blocks_of_each, tasks())
    uncommitted = 0
    for result in results:
        for (job, data, error), blocks in zip(under_way.popleft(), result, strict=True):
            index.add_blocks(job.file, job.copy, blocks)
            # A file that is left half done has no mark, and the next run starts it again.
            index.set_length(job.file, job.length, b"" if data or error else job.mark)
            if error:
                source.problems.append(Problem(job.want.item.id, to_user_error(error)))
        uncommitted += _TASK_BYTES
        if uncommitted >= _COMMIT_BYTES:
            index.commit()
            uncommitted = 0
            yield


def _stretch(piece: _Piece) -> Stretch:
    item, name, _ = piece.job.want
    return Stretch(piece.data, item.files[name].outline is not None, name != TRANSCRIPT)


def _gathered(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    task, size = [], 0
    for piece in pieces:
        task.append(piece)
        size += len(piece.data)
        if size >= _TASK_BYTES:
            yield task
            task, size = [], 0
    if task:
        yield task


def _pieces(source: Inventory, jobs: Sequence[_Job], progress: Progress) -> Iterator[_Piece]:
    by_session: dict[int, list[_Job]] = {}
    for job in jobs:  # a store has all the files of a session in one bundle
        by_session.setdefault(job.copy, []).append(job)
    for batch in batched(by_session.values(), lambda each: sum(job.size for job in each), _FETCH_BYTES, 200):
        fetched = [job for each in batch for job in each]
        with source.fetch([job.want for job in fetched]) as contents:
            for job, content in zip(fetched, contents, strict=True):
                try:
                    for data in _stretches(content, job.size, progress):
                        yield _Piece(job, data)
                except ITEM_ERRORS as error:
                    yield _Piece(job, b"", error)
                else:
                    yield _Piece(job, b"")


def _stretches(content: Content, size: int, progress: Progress) -> Iterator[bytes]:
    """Yields the first `size` bytes, cut after newlines."""
    pending: list[bytes] = []
    for chunk in counted(sliced(content(), 0, size), progress.advance):
        pending.append(chunk)
        waiting, cut = sum(map(len, pending)), chunk.rfind(b"\n") + 1
        if waiting > limits.LINE:  # saved output can be one endless line
            cut = len(chunk)
        if cut and waiting >= _STRETCH_BYTES:
            yield b"".join([*pending[:-1], chunk[:cut]])
            pending = [chunk[cut:]]
    if any(pending):
        yield b"".join(pending)
