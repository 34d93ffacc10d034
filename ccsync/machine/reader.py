"""Outlines and hashes of a machine's files. What has kept its size and mtime is not read again.

Of a transcript that has grown, only the end is parsed or fetched, once a CRC has proved that its start is as it was.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from stat import S_IRUSR
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ccsync.claude.scanner import Scanned, resume_offset, scan, scan_further
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.files.interface import Files, Range
from ccsync.files.local import read_range
from ccsync.files.remote_crc import remote_crc32s
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import batched, checked, checked_by_crc32, counted, crc32_of, in_threads, sha256_of, sliced
from ccsync.machine.file_cache import FileCache
from ccsync.machine.walker import Found
from ccsync.model import limits
from ccsync.model.inventory import Content, Progress
from ccsync.model.items import File
from ccsync.model.outline import NO_TRANSCRIPT, Outline
from ccsync.model.times import DAY

_PEEK = 1 << 15
_BATCH_BYTES = 16 << 20
_WORTH_PROCESSES = 8  # batches
_UNSETTLED_SECONDS = 3
_WORTH_PROVING = 1 << 15  # a smaller start is fetched again

Care = Literal["quick", "usual", "read-all"]
"""With "quick", only the folders that are needed are listed, and the proof of an open session's start waits for up to a
day. "read-all" goes by no cache."""


class ReadRequest(NamedTuple):
    """Asks for the description of one file."""

    found: Found
    transcript: bool = False
    folder: str = ""  # given for a main transcript
    running: bool = False
    hashed: bool = False  # a remote file is fetched for its hash only on request
    is_proven: bool = False  # this run has only added to it


class Reader:
    """Describes and fetches a machine's files, through a cache on the machine that runs the command."""

    def __init__(self, files: Files, known: FileCache, progress: Progress, care: Care = "usual") -> None:
        self._files, self._known, self._progress, self._care = files, known, progress, care
        self._starts: dict[str, int] = {}  # of another machine's transcripts: where to fetch them from
        self._described: set[str] = set()  # in this run
        self.failed: set[str] = set()  # files whose content nothing has seen, and which must not be replaced
        self.spool = Spool()
        self._downloaded_bytes = Spool(advance=progress.advance)
        self._downloads: dict[str, tuple[int, Spooled]] = {}  # so that each remote byte crosses the wire once

    def describe(self, requests: Sequence[ReadRequest], *, quietly: bool = False) -> list[File | Exception]:
        """Returns each file's size, hash and outline, or why it cannot be read. `quietly` begins no new stage."""
        results: dict[str, File | Exception] = {}
        unread = {}
        for request, known in zip(requests, self._known.get_many([each.found.path for each in requests]), strict=True):
            path, stat = request.found
            if self._care == "read-all" and path not in self._described:
                self._described.add(path)
                known = None
            if known and self._is_current(known, request):
                results[path] = known
            elif stat.size > limits.FILE:
                results[path] = ItemError(f"{path} is larger than {limits.FILE // limits.GIB} GiB")
            elif self._files.remote and not request.transcript and not request.hashed:
                results[path] = File(stat.size, stat.mtime, path=path)
            elif known and (grown := self._read_on(known, request)):
                results[path] = grown
                self.learn(grown)
            else:
                unread[path] = request
        if unread:
            self._choose_starts(list(unread.values()) if self._files.remote else [])
            size = sum(request.found.stat.size - self._start(request) for request in unread.values())
            self._files.expect(size)
            if not quietly:
                self._progress.start("Reading", size)
            results.update(self._read_all(list(unread.values())))
        self.failed.update(path for path, result in results.items() if isinstance(result, Exception))
        return [results[request.found.path] for request in requests]

    def _read_on(self, known: File, request: ReadRequest) -> File | None:
        """Describes a large transcript here by parsing only its end. Returns None if that will not do."""
        path, stat = request.found
        if self._files.remote or stat.size <= limits.LARGE_TRANSCRIPT or not _can_go_on(known, request):
            return None
        try:
            is_put_off = self._puts_off(known, request)
            if not (is_put_off or request.is_proven):
                if crc32_of(read_range(Range(path, 0, known.settled[0]))) != known.settled_crc32:
                    return None
            return self._grown(known, request, read_range(Range(path, _resume_at(known), stat.size)))
        except ITEM_ERRORS:
            return None

    def _puts_off(self, known: File, request: ReadRequest) -> bool:
        is_recent = not known.trusted_since or abs(time.time() - known.trusted_since) < DAY
        return self._care == "quick" and request.running and is_recent

    def _grown(self, known: File, request: ReadRequest, end: Iterable[bytes]) -> File | None:
        """Describes a known transcript, given its bytes from `_resume_at` on."""
        assert known.outline
        folder, crc32 = request.folder, known.settled_crc32
        scanned = scan_further(known.outline, end, folder, whole_lines=request.running, known_crc32=crc32)
        if scanned is None:
            return None
        trusted_since = (known.trusted_since or time.time()) if self._puts_off(known, request) else 0
        return replace(_transcript(request, scanned), trusted_since=trusted_since)

    def _is_current(self, known: File, request: ReadRequest) -> bool:
        path, stat = request.found
        if (known.size, known.mtime) != (stat.size, stat.mtime) or not _suffices(known, request):
            return False
        # A change of permissions leaves the mtime alone.
        is_readable = self._files.remote or stat.permissions & S_IRUSR or os.access(path, os.R_OK)
        return bool(is_readable) and (not known.trusted_since or self._puts_off(known, request))

    def known_projects(self, paths: list[str]) -> dict[str, Outline]:
        """Returns what `peek` would, for those of the transcripts that need not be read for it."""
        return self._known.project_outlines(paths)

    def peek(self, requests: Sequence[ReadRequest]) -> list[Outline]:
        """Returns enough of each transcript's outline to tell its project, in most cases."""
        paths = [request.found.path for request in requests]
        outlines = self._known.project_outlines(paths)
        unknown = [request for request in requests if request.found.path not in outlines]
        with Spool() as spool:
            heads = self._files.fetch([Range(r.found.path, 0, min(r.found.stat.size, _PEEK)) for r in unknown], spool)
            for request, head in zip(unknown, heads, strict=True):
                try:
                    outlines[request.found.path] = scan(head(), request.folder, whole_lines=True).outline
                except ITEM_ERRORS:
                    continue
        return [outlines.get(path) or Outline() for path in paths]

    def fetch(self, wants: Sequence[tuple[File, int]], spool: Spool) -> list[Content]:
        """Returns the content of each file, from an offset up to the size that it was described with."""
        contents: dict[int, Content] = {}
        for index, (file, start) in enumerate(wants):
            offset, download = self._downloads.get(file.path, (0, None))
            if download and offset <= start and offset + download.size >= file.size:
                contents[index] = partial(download, start - offset, file.size - offset)
        rest = [index for index in range(len(wants)) if index not in contents]
        ranges = [_range_to_check(*wants[index]) for index in rest]
        for index, content in zip(rest, self._files.fetch(ranges, spool), strict=True):
            contents[index] = partial(self._unchanged, content, *wants[index], spool)
        return [contents[index] for index in range(len(wants))]

    def read(self, path: str, start: int, end: int, spool: Spool) -> Content:
        """Returns a range of a file, unchecked."""
        offset, download = self._downloads.get(path, (0, None))
        if download and offset <= start and offset + download.size >= end:
            return partial(download, start - offset, end - offset)
        return self._files.fetch([Range(path, start, end)], spool)[0]

    def _unchanged(self, content: Content, file: File, start: int, spool: Spool) -> Iterator[bytes]:
        """Yields the file from `start`, and raises unless that is what was described."""
        changed = ItemError(f"{file.path} changed while it was being read", "Run the command again.")
        if isinstance(content, Spooled) and content.size == file.size and not (file.sha256 or file.outline):
            self.learn(replace(file, sha256=sha256_of(content())))  # so that it is not fetched again with each turn
        if start and file.outline:
            end = content if isinstance(content, Spooled) else spool.keep(content())
            if end.size != file.size - start or not _is_end_of(file.outline, start, scan(end(), "").outline):
                self._known.remove(file.path)  # or its start would be trusted again
                raise changed
            return end()
        if file.sha256 and file.crc32 is not None:
            whole = checked_by_crc32(content(), file.size, file.crc32, changed)
        else:
            whole = checked(content(), file.size, file.sha256, changed)
        whole = self._forgetting_if_changed(file.path, whole)
        return sliced(whole, start, file.size + 1) if start else whole  # past the end, so that the check is reached

    def _forgetting_if_changed(self, path: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Over SFTP, a file that was rewritten within a second looks the same, and would never be read again."""
        try:
            yield from chunks
        except ItemError:
            self._known.remove(path)
            raise

    def learn(self, file: File) -> None:
        """Caches a description that is known without reading the file."""
        self._known.put(replace(file, lineage=None, rewritten=b"", generated=None))

    def forget(self, path: str) -> None:
        self._downloads.pop(path, None)
        self._known.remove(path)

    def forget_transcripts_except(self, ids: set[str]) -> None:
        """Drops the sessions that cleanup has taken from the cache, once there are many."""
        transcripts = self._known.transcripts()
        stems = {path: path.replace("\\", "/").rpartition("/")[2].removesuffix(".jsonl") for path in transcripts}
        gone = {stem for stem in stems.values() if stem not in ids}
        if len(gone) > 100:
            for path in self._known.paths():
                if stems.get(path) in gone or gone.intersection(path.replace("\\", "/").split("/")):
                    self.forget(path)

    def close(self) -> None:
        self.spool.close()
        self._downloaded_bytes.close()

    def _choose_starts(self, requests: Sequence[ReadRequest]) -> None:
        """Of another machine's transcript that still begins as it did, only the end is to be fetched."""
        unproven = {}
        for request in requests:
            path = request.found.path
            known, self._starts[path] = self._known.get(path), 0
            if known and _can_go_on(known, request):
                if request.is_proven or self._puts_off(known, request):
                    self._starts[path] = _resume_at(known)
                elif known.size > _WORTH_PROVING:
                    unproven[path] = known
        starts = [Range(path, 0, known.settled[0]) for path, known in unproven.items()]
        for (path, known), crc32 in zip(unproven.items(), remote_crc32s(self._files, starts), strict=True):
            if crc32 == known.settled_crc32:
                self._starts[path] = _resume_at(known)

    def _start(self, request: ReadRequest) -> int:
        return self._starts.get(request.found.path, 0)

    def _read_all(self, requests: list[ReadRequest]) -> dict[str, File | Exception]:
        batches = batched(requests, lambda request: request.found.stat.size, _BATCH_BYTES, 2000)
        if self._files.remote:
            described: Iterable[list[File | Exception]] = in_threads(self._download, batches, self._files.concurrency)
        elif len(batches) >= _WORTH_PROCESSES:
            from ccsync.files.processes import in_processes

            described = in_processes(_read_here, batches)
        else:
            described = map(_read_here, batches)
        results = {}
        for batch, files in zip(batches, described, strict=True):
            for request, file in zip(batch, files, strict=True):
                results[request.found.path] = file
                if isinstance(file, File):
                    # A note that is changed again within its second would keep its time, and perhaps its size.
                    if request.transcript or not request.hashed or abs(time.time() - file.mtime) > _UNSETTLED_SECONDS:
                        self.learn(file)
                    else:
                        self._known.remove(file.path)
                    self._progress.advance(0 if self._files.remote else file.size)
        return results

    def _download(self, requests: list[ReadRequest]) -> list[File | Exception]:
        ranges = [Range(request.found.path, self._start(request), request.found.stat.size) for request in requests]
        results: list[File | Exception] = []
        contents = self._files.fetch(ranges, self._downloaded_bytes)
        for request, wanted, content in zip(requests, ranges, contents, strict=True):
            try:
                results.append(self._downloaded(request, wanted, content))
            except ITEM_ERRORS as error:
                results.append(error)
        return results

    def _downloaded(self, request: ReadRequest, wanted: Range, content: Content) -> File:
        if isinstance(content, Spooled):
            self._downloads[wanted.path] = wanted.start, content
            chunks = content()
        else:  # a disk here, which is read only now
            chunks = counted(content(), self._progress.advance)
        if not wanted.start:
            return _described(request, chunks)
        known = self._known.get(wanted.path)
        if known and _resume_at(known) == wanted.start and (grown := self._grown(known, request, chunks)):
            return grown
        whole = wanted._replace(start=0)
        return self._downloaded(request, whole, self._files.fetch([whole], self._downloaded_bytes)[0])


def _range_to_check(file: File, start: int) -> Range:
    """Returns what to read. The end of a transcript can be checked by its turns, and any other file only whole."""
    return Range(file.path, start if file.outline else 0, file.size)


def _is_end_of(whole: Outline, start: int, end: Outline) -> bool:
    """Whether the lines from offset `start` on, which have the outline `end`, are the last ones of `whole`."""
    masks, last_masks = [mask for mask, _ in whole.tail], [mask for mask, _ in end.tail]
    # Where the turn before `start` had no newline yet, `end` begins with that newline, as a blank line.
    if not whole.ids.endswith(end.ids) or whole.offset_after(whole.turns - end.turns) not in (start, start + 1):
        return False
    return last_masks[len(last_masks) - len(masks) :] == masks


def _read_here(requests: list[ReadRequest]) -> list[File | Exception]:
    results: list[File | Exception] = []
    for request in requests:
        try:
            results.append(_described(request, read_range(Range(request.found.path, 0, request.found.stat.size))))
        except ITEM_ERRORS as error:
            results.append(error)
    return results


def _described(request: ReadRequest, chunks: Iterable[bytes]) -> File:
    if request.transcript:
        try:
            return _transcript(request, scan(chunks, request.folder, whole_lines=request.running))
        except ItemError as error:
            raise ItemError(f"{request.found.path}: {error.message}") from None
    path, stat = request.found
    return File(stat.size, stat.mtime, sha256_of(chunks), path=path)


def _can_go_on(known: File, request: ReadRequest) -> bool:
    """Whether a transcript may have only grown since it was described. One of the same size has been edited."""
    outline, stat = known.outline, request.found.stat
    if request.hashed or outline is None or not outline.turns or known.settled_crc32 is None:
        return False
    if stat.size == known.size and stat.mtime != known.mtime and not request.is_proven:
        return False
    return outline.offset_after(outline.turns) <= min(known.size, stat.size)


def _resume_at(known: File) -> int:
    return resume_offset(known.outline or NO_TRANSCRIPT)


def _transcript(request: ReadRequest, scanned: Scanned) -> File:
    path, stat = request.found
    outline = scanned.outline if request.folder else _without_excerpts(scanned.outline)
    sums = scanned.settled_sha256, scanned.settled_crc32, scanned.crc32
    return File(scanned.size, stat.mtime, scanned.sha256, outline, *sums, path=path)


def _suffices(known: File, request: ReadRequest) -> bool:
    if request.hashed and not known.sha256:
        return False
    if known.outline is None:
        return bool(known.sha256) and not request.transcript
    if known.settled_crc32 is None:
        return False
    return not request.running or known.outline.ending == "newline"


def _without_excerpts(outline: Outline) -> Outline:
    """Trims a subagent's outline. Nothing shows its prompts, and a store's log would carry them all."""
    return replace(outline, prompts="", last_answer="", branch="", slugs=(), borrowed=(), project="", project_rank=0)
