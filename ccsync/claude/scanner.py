"""Reads a transcript once, in bounded memory, and makes its outline."""

import contextlib
import hashlib
import re
from array import array
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace
from zlib_ng import zlib_ng

from ccsync.claude.bookkeeping import masked_hash
from ccsync.claude.folders import folder_name
from ccsync.claude.lines import blocks_of_lines, lines_in
from ccsync.claude.records import (
    Record,
    is_command_echo,
    is_empty,
    is_filler,
    message_text,
    message_texts,
    parse,
    parse_all,
    queued_texts,
)
from ccsync.errors import ItemError
from ccsync.model import limits
from ccsync.model.names import UUID
from ccsync.model.outline import NO_TRANSCRIPT, TURN_ID_SIZE, Outline
from ccsync.model.place import is_direct_path, style_of_path
from ccsync.model.prompts import typed_words

# The evidence for a transcript's project, from weakest to strongest.
FIRST_CWD, MATCHES_FOLDER, RELOCATED = 1, 2, 3
_MAX_EXCERPT_LENGTH = 400
_BLANK = masked_hash(b"\n")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_FILE_PATH = re.compile(rb'_path":("[^"]{1,4096}")')  # a tool's file_path or notebook_path
_SAVED_OUTPUT = re.compile(
    rb'(?:"persistedOutputPath":"|Full output saved to: )[^"]{0,2000}?(%b)[/\\]+tool-results[/\\]+([\w.-]*\w)'
    % UUID.encode()
)


class Scanned(NamedTuple):
    """A transcript's outline, with the size and hash of the bytes that were read."""

    outline: Outline
    size: int
    sha256: str
    settled_sha256: str  # of the bytes through the last turn
    settled_crc32: int | None  # of the same
    crc32: int | None = None  # of all


def scan(chunks: Iterable[bytes], folder: str, *, whole_lines: bool = False) -> Scanned:
    """Returns the outline and hashes of a transcript that lies in the project folder named `folder`.

    With `whole_lines`, a last line that is still being written is left out.
    """
    scanner = _Scanner(NO_TRANSCRIPT, folder)
    digest = hashlib.sha256()
    settled = digest.copy()
    crc32 = settled_crc32 = 0
    # One pass gives the sums of both lengths: they are copied where the last turn so far ends.
    for data, ends_turn in _read_through(scanner, chunks, whole_lines):
        digest.update(data)
        crc32 = zlib_ng.crc32(data, crc32)
        if ends_turn:
            settled, settled_crc32 = digest.copy(), crc32
    outline = scanner.outline()
    return Scanned(outline, scanner.offset, digest.hexdigest(), settled.hexdigest(), settled_crc32, crc32)


def _read_through(scanner: "_Scanner", chunks: Iterable[bytes], whole_lines: bool) -> Iterator[tuple[memoryview, bool]]:
    """Has the scanner read the chunks. Yields their bytes again, each piece with whether a turn ends with it."""
    for block in blocks_of_lines(chunks):
        if whole_lines and not block.endswith(b"\n"):
            break
        start = scanner.offset
        scanner.read(lines_in(block))
        data = memoryview(block)
        through_last_turn = max(scanner.ends[-1] - start, 0) if scanner.ends else 0
        if through_last_turn:
            yield data[:through_last_turn], True
        yield data[through_last_turn:], False


def resume_offset(known: Outline) -> int:
    """Returns where to read from to scan only what was added: early enough to see the last known turn again."""
    return known.offset_after(max(known.turns - 1, 0))


def scan_further(
    known: Outline, chunks: Iterable[bytes], folder: str, *, whole_lines: bool, known_crc32: int | None = None
) -> Scanned | None:
    """Extends `known` by what was appended. Returns None if the whole file must be read to tell.

    `chunks` start at `resume_offset`. The result has no hashes, since the start of the file is not read. It carries on
    `known_crc32`, which is of the bytes through the last known turn and its newline.
    """
    kept = known.turns - 1
    before = replace(
        known.first_turns(kept),
        names=tuple((turns, name) for turns, name in known.names if turns < kept),
        empty_turns=tuple(index for index in known.empty_turns if index < kept),
    )
    scanner = _Scanner(before, folder, prompts_from=known.turns)
    crc32 = settled_crc32 = known_crc32 or 0
    summed = known.offset_after(known.turns) - scanner.offset  # how many of the coming bytes are in it already
    for data, ends_turn in _read_through(scanner, chunks, whole_lines):
        crc32 = zlib_ng.crc32(data[summed:], crc32)
        summed = max(summed - len(data), 0)
        if ends_turn:
            settled_crc32 = crc32
    outline = scanner.outline()
    if not (outline.ids.startswith(known.ids) and outline.ends.startswith(known.ends)):
        return None
    if outline.relocations != known.relocations:  # some of those may have been counted before
        return None
    return Scanned(outline, scanner.offset, "", "", None if known_crc32 is None else settled_crc32)


def time_of_clear(start: bytes) -> float:
    """Returns when the /clear was typed that began this transcript, in seconds. 0 if it began in another way."""
    for line in start.split(b"\n"):
        record = parse(line)
        if record and record.type in ("user", "assistant") and not record.isMeta:
            is_clear = "<command-name>/clear<" in message_text(record)
            return _milliseconds(record.timestamp) / 1000 if is_clear else 0
    return 0


class _Scanner:
    """Builds an outline from batches of lines, going on from the turns in `known`."""

    def __init__(self, known: Outline, folder: str, prompts_from: int = 0) -> None:
        self._folder = folder.lower()
        self._prompts_from = prompts_from  # `known` has the prompts of the turns before this index
        self.offset = known.offset_after(known.turns)
        self.ends = array("q", known.ends)
        self._ids = bytearray(known.ids)
        self._times = array("q", known.times)
        self._empty_turns = list(known.empty_turns)
        self._filler = known.filler
        self._tail: list[tuple[bytes, int]] = []
        self._ending: Literal["newline", "open", "torn"] = "newline"
        self._names = list(known.names)
        self._title = known.automatic_title
        self._prompts = [known.prompts]
        self._queued: list[str] = []  # prompts count with the next turn, since one that is typed in mid-turn is none
        self._answer: Record | str = known.last_answer  # to the last prompt
        self._replies: list[tuple[Record, bytes]] = []  # since that prompt, in this batch of lines
        self._uuids = array("q")  # their hashes, which take a tenth of the memory
        self._summaries: list[Record] = []
        self._slugs = dict.fromkeys(known.slugs)  # a set that keeps its order
        self._borrowed = dict.fromkeys(known.borrowed)
        self._branch = known.branch
        self._mode = known.permission_mode
        self._by_script, self._was_typed_in = known.by_script, known.was_typed_in
        self._has_late_prompt = False
        self._owner = known.owner
        self._project = known.project
        self._rank = known.project_rank
        self._relocations = known.relocations
        self._earlier_projects = dict.fromkeys(known.earlier_projects)
        self._worked_in = set(known.worked_in.split("\0"))
        self._used_files: set[bytes] = set()  # as JSON
        self._last_cwd = ""

    def read(self, lines: list[bytes]) -> None:
        """Takes in the lines of one of `blocks_of_lines`."""
        idle: list[tuple[bytes, int]] = []  # hashing is slow, so it waits: most are followed by a turn and dropped
        turns: list[Record | None] = []
        terminated = lines[-1].endswith(b"\n")
        self._ending = "newline" if terminated else "open"
        end = self.offset if terminated else self.offset + 1  # a line without its newline is alone in its batch
        records = parse_all(lines)
        self._note_fields(list(filter(None, records)))
        for line, record in zip(lines, records, strict=True):
            end += len(line)
            if record is None and not terminated:
                self._ending = "torn"
                break
            identity = self._turn(record, line) if record else _unreadable_turn(line)
            if identity is None:
                idle.append((line, end))
                continue
            if self._queued:
                self._prompts += self._queued
                self._queued.clear()
            self._ids += identity
            self.ends.append(end)
            turns.append(record)
            if idle:
                idle.clear()
        self.offset = end if terminated else end - 1
        if turns:
            self._times.extend(_all_in_milliseconds([turn.timestamp if turn else "" for turn in turns]))
            self._tail.clear()
            self._has_late_prompt = False
        self._take_answer()
        filler = len(list(takewhile(lambda turn: turn and is_filler(turn), reversed(turns))))
        self._filler = filler + (self._filler if filler == len(turns) else 0)
        for line, end in idle:
            self._has_late_prompt |= b'"absorbed_mid_turn"' in line or b'"queued_command"' in line
            line_hash = masked_hash(line) if line.strip() else _BLANK
            if line_hash == _BLANK and self._tail and self._tail[-1][0] == _BLANK:  # a run of them counts as one
                self._tail.pop()
            self._tail.append((line_hash, end))
        if max(len(self.ends), len(self._tail)) > limits.TURNS:
            raise ItemError(f"it has more than {limits.TURNS:,} turns, or as many other lines after its last")

    def _note_fields(self, records: list[Record]) -> None:
        """Takes in what any record may tell. A field at a time is quicker than a record at a time."""

        def values(field: str, in_order: Iterable[Record]) -> Iterator[str]:
            return filter(None, map(attrgetter(field), in_order))

        self._slugs.update(dict.fromkeys(values("slug", records)))
        self._owner = self._owner or next(values("sessionId", records), "")
        self._branch = next(values("gitBranch", reversed(records)), self._branch)
        self._mode = next(values("permissionMode", reversed(records)), self._mode)
        self._uuids.extend(map(hash, values("uuid", records)))

    def _turn(self, record: Record, line: bytes) -> bytes | None:
        """Notes what the record tells, and returns its identity if it is a turn."""
        if record.cwd != self._last_cwd and record.cwd:
            self._saw_cwd(record.cwd)
        if record.type == "assistant":
            self._replies.append((record, line))
            self._used_files.update(_FILE_PATH.findall(line))
        elif record.type != "user":
            self._saw_idle(record)
            return None
        elif record.isMeta:
            return None
        elif record.toolUseResult:
            if line.find(b"tool-results") >= 0:  # quicker than `in`
                self._saw_saved_output(record, line)
        else:
            texts = message_texts(record)
            if texts and is_command_echo(texts[0]):
                return None
            self._saw_prompt(record, texts)
        if is_empty(record):
            self._empty_turns.append(len(self.ends))
        return turn_id(record)

    def _take_answer(self) -> None:
        for record, line in reversed(self._replies):
            if b'"text"' in line and not record.isSidechain and not is_filler(record):
                self._answer = record
                break
        self._replies.clear()

    def _saw_prompt(self, record: Record, texts: list[str]) -> None:
        if texts and not (record.isCompactSummary or record.isSidechain) and len(self.ends) >= self._prompts_from:
            if typed := typed_words("\n".join(texts)):
                self._queued.append(typed[:_MAX_EXCERPT_LENGTH] + "\n")
                self._answer = ""
                self._replies.clear()
                self._by_script = record.entrypoint.startswith(("sdk-", "claude-code-github-action"))
                self._was_typed_in |= not self._by_script

    def _saw_saved_output(self, record: Record, line: bytes) -> None:
        for owner, name in _SAVED_OUTPUT.findall(line):
            if owner.decode() != record.sessionId:
                self._borrowed[f"{owner.decode()}/tool-results/{name.decode()}"] = None

    def _saw_cwd(self, cwd: str) -> None:
        self._last_cwd = cwd
        self._worked_in.add(cwd)
        if self._rank < MATCHES_FOLDER and _can_be_project(cwd):
            rank = MATCHES_FOLDER if folder_name(cwd).lower() == self._folder else FIRST_CWD
            if rank > self._rank:
                self._project, self._rank = cwd, rank

    def _saw_idle(self, record: Record) -> None:
        if record.type == "custom-title":
            current_name = self._names[-1][1] if self._names else ""
            if record.customTitle != current_name:
                self._names.append((len(self.ends), record.customTitle))
        elif record.type == "ai-title" and record.aiTitle.strip():
            self._title = _excerpt(record.aiTitle)
            self._summaries.clear()
        elif record.type == "summary" and record.summary.strip():
            self._summaries.append(record)
        elif record.attachment:
            self._saw_prompt(record, queued_texts(record.attachment))
        elif record.relocatedCwd and _can_be_project(record.relocatedCwd):
            if record.relocatedCwd != self._project:
                self._relocations += 1
                self._earlier_projects[self._project] = None
            self._project, self._rank = record.relocatedCwd, RELOCATED

    def _automatic_title(self) -> str:
        """Old clients also write the summaries of other sessions into a transcript. `leafUuid` tells them apart."""
        own = {hash(each.leafUuid) for each in self._summaries}.intersection(self._uuids if self._summaries else ())
        for record in reversed(self._summaries):
            if not record.leafUuid or hash(record.leafUuid) in own:
                return _excerpt(record.summary)
        return self._title

    def outline(self) -> Outline:
        return Outline(
            ids=bytes(self._ids),
            times=self._times.tobytes(),
            ends=self.ends.tobytes(),
            tail=tuple(self._tail),
            ending=self._ending,
            names=tuple(self._names),
            automatic_title=self._automatic_title(),
            prompts="".join(self._prompts),
            last_answer=self._answer if isinstance(self._answer, str) else _excerpt(message_text(self._answer)),
            branch=self._branch,
            permission_mode=self._mode,
            slugs=tuple(self._slugs),
            borrowed=tuple(self._borrowed),
            owner=self._owner,
            project=self._project,
            project_rank=self._rank,
            relocations=self._relocations,
            earlier_projects=tuple(filter(None, self._earlier_projects)),
            worked_in="\0".join(sorted({*self._worked_in, *_folders_of(self._used_files)} - {""})),
            empty_turns=tuple(self._empty_turns),
            filler=self._filler,
            by_script=self._by_script,
            was_typed_in=self._was_typed_in,
            has_late_prompt=self._has_late_prompt,
        )


def turn_id(record: Record) -> bytes:
    return hashlib.sha256(record.uuid.encode() + record.message).digest()[:TURN_ID_SIZE]


def _can_be_project(path: str) -> bool:
    return is_direct_path(style_of_path(path, "posix"), path)


def _unreadable_turn(line: bytes) -> bytes | None:
    """Returns the identity of a line that does not parse. It may hold a turn, so it counts as one unless blank."""
    return hashlib.sha256(line).digest()[:TURN_ID_SIZE] if line.strip(b"\0 \t\r\n") else None


def _excerpt(text: str) -> str:
    return " ".join(text.split())[:_MAX_EXCERPT_LENGTH]


def _folders_of(paths_as_json: Iterable[bytes]) -> Iterator[str]:
    for quoted in paths_as_json:
        with contextlib.suppress(ValueError):
            yield msgspec.json.decode(quoted, type=str).replace("\\", "/").rpartition("/")[0]


def _all_in_milliseconds(timestamps: list[str]) -> list[int]:
    """Does for many what `_milliseconds` does for one, in a third of the time."""
    try:
        return [(moment - _EPOCH) // _MILLISECOND for moment in map(datetime.fromisoformat, timestamps)]
    except (ValueError, TypeError):
        return list(map(_milliseconds, timestamps))


def _milliseconds(timestamp: str) -> int:
    try:
        return (datetime.fromisoformat(timestamp) - _EPOCH) // _MILLISECOND
    except (ValueError, TypeError):  # TypeError: no time zone, so machines would not agree on it
        return 0
