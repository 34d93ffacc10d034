"""What a machine had of each session when it last exchanged it. That shows an edit in place, and a deletion by hand."""

import contextlib
import struct
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import Stat
from ccsync.files.private import name_for
from ccsync.files.spool import Spool
from ccsync.files.streams import crc32_of
from ccsync.machine.reader import Reader, ReadRequest
from ccsync.machine.record_log import encoded
from ccsync.machine.sync_state import SyncState
from ccsync.machine.walker import Found
from ccsync.model.editions import is_edited
from ccsync.model.heads import best_first
from ccsync.model.items import File, Session
from ccsync.model.lineage import Lineage, mark, stamped
from ccsync.model.names import NEVER_CHANGING, PARENT, TITLE_FILE, TRANSCRIPT, is_of_prompts
from ccsync.model.outline import SHORT_ID_SIZE, TURN_ID_SIZE, Outline, shortened, unpacked
from ccsync.model.records import SESSION

_SIDECAR = struct.Struct("<III")  # checksums of its name, of its size and time, and of its hash if that is known
_MANY_TURNS = 20


class _Transcript(Struct, frozen=True, array_like=True):
    turns: bytes  # their short ids
    last_time: int
    size: int  # through the last turn
    crc32: int | None  # of those bytes
    flawed: int


class _Edition(Struct, frozen=True, array_like=True):
    lineage: Lineage
    rewritten: bytes


class SessionRecord(Struct, frozen=True, omit_defaults=True):
    folder: str
    transcripts: dict[str, _Transcript]
    sidecars: bytes = b""
    editions: dict[str, _Edition] = {}
    superseded: bytes = b""  # the short ids of the turns, and as short the checksums, that edits have replaced
    fingerprint: str = ""  # of the files as their own machine saw them, which spares comparing them one by one

    @property
    def active(self) -> float:
        return self.transcripts[TRANSCRIPT].last_time / 1000

    @property
    def turns(self) -> bytes:
        return self.transcripts[TRANSCRIPT].turns


class SessionRecords:
    def __init__(self, state: SyncState, reader: Reader, *, is_remote: bool) -> None:
        self._state, self._reader, self._is_remote = state, reader, is_remote
        self._fingerprints: dict[str, tuple[dict[str, File], str, str]] = {}  # by id: of which files, in which folder
        self.damaged: dict[str, str] = {}  # what is wrong with the transcripts that it has seen, by their paths
        self.gone_back: set[str] = set()  # the ids of the sessions that have the text from before an edit again

    def get(self, session_id: str) -> SessionRecord | None:
        record = self._state.records.get(SESSION + session_id, SessionRecord)
        return record if record and TRANSCRIPT in record.transcripts else None

    def of(self, sessions: Iterable[Session]) -> dict[str, bytes]:
        """Returns the records of these copies, by their keys. They must have their editions."""
        # A sync service's copy lies beside the transcript, under another name.
        own = [
            each
            for each in sessions
            if TRANSCRIPT in each.files and each.files[TRANSCRIPT].path.endswith(f"{each.id}.jsonl")
        ]
        return {SESSION + session_id: self.encoded(copies[0]) for session_id, copies in best_first(own).items()}

    def encoded(self, session: Session) -> bytes:
        transcripts, sidecars, editions = {}, [], {}
        last, fingerprint = self.get(session.id), self._fingerprint(session)
        if last and fingerprint and last.fingerprint == fingerprint:
            return self._state.records.raw(SESSION + session.id)
        known = {entry[:2]: entry[2] for entry in _SIDECAR.iter_unpack(last.sidecars)} if last else {}
        for name, file in sorted(session.files.items()):
            if outline := file.outline:
                last_time = outline.turn_time(outline.turns - 1) if outline.turns else 0
                flawed = _flawed(outline, outline.turns)
                transcripts[name] = _Transcript(
                    outline.short_ids(), last_time, file.settled[0], file.settled_crc32, flawed
                )
            elif _can_be_edited(name):
                *stamp, content = _sidecar(name, file)
                sidecars.append(_SIDECAR.pack(*stamp, content or known.get(tuple(stamp), 0)))
            if file.lineage:
                editions[name] = _Edition(file.lineage, file.rewritten)
        record = SessionRecord(session.place.folder, transcripts, b"".join(sidecars), editions)
        if last:
            record = replace(record, superseded=_superseded(last, record))
            if self._is_remote and replace(last, fingerprint="") == record:
                return encoded(last)
        return encoded(replace(record, fingerprint=fingerprint))

    def _fingerprint(self, session: Session) -> str:
        """Returns none for an edited session, or for another machine's, of which less is known."""
        if self._is_remote or is_edited(session):
            return ""
        known_files, folder, fingerprint = self._fingerprints.get(session.id, (None, "", ""))
        if known_files is session.files and folder == session.place.folder:
            return fingerprint
        files = [
            (name, file.size, int(file.mtime), file.sha256, file.settled_crc32)
            for name, file in session.files.items()
            if not is_of_prompts(name)
        ]
        fingerprint = name_for(session.place.folder, msgspec.json.encode(sorted(files)).decode())
        self._fingerprints[session.id] = session.files, session.place.folder, fingerprint
        return fingerprint

    def with_editions(self, sessions: Sequence[Session]) -> list[Session]:
        """Returns the machine's copies with a lineage for each file that has ever been edited in place."""
        counts, found = Counter(session.id for session in sessions), []
        for session in sessions:
            record = self.get(session.id)
            is_unchanged = record and record.fingerprint and record.fingerprint == self._fingerprint(session)
            if record and not is_unchanged and (counts[session.id] == 1 or record.folder == session.place.folder):
                session = self._with_editions(session, record)
            found.append(session)
        return found

    def _with_editions(self, session: Session, record: SessionRecord) -> Session:
        sidecars, files = {entry[0]: entry for entry in _SIDECAR.iter_unpack(record.sidecars)}, {}
        superseded = _short_ids(record.superseded)
        for name, file in session.files.items():
            if file.lineage or not file.path:  # in the dry run of a `sync`, as the pull would leave it
                continue
            if edition := record.editions.get(name):
                files[name] = file = replace(file, lineage=edition.lineage, rewritten=edition.rewritten)
            with contextlib.suppress(*ITEM_ERRORS):  # reading it for the transfer tells what is wrong
                if file.outline and name in record.transcripts:
                    edited = self._edited_transcript(file, file.outline, record.transcripts[name])
                else:
                    edited = self._edited_sidecar(name, file, sidecars)
                if edited and superseded and _is_superseded(name, edited, record, superseded):
                    files[name] = replace(file, lineage=None, rewritten=b"")
                    self.gone_back.add(session.id)
                elif edited:
                    files[name] = edited
        return replace(session, files=session.files | files) if files else session

    def _edited_sidecar(self, name: str, file: File, recorded: dict[int, tuple[int, ...]]) -> File | None:
        key, stamp, content = _sidecar(name, file)
        if key not in recorded or content == recorded[key][2] != 0:
            return None
        if not (content and recorded[key][2]) and stamp == recorded[key][1]:
            return None
        if not file.sha256:  # another machine's is read only now
            (hashed,) = self._reader.describe(
                [ReadRequest(Found(file.path, Stat("file", file.size, file.mtime)), hashed=True)]
            )
            return (
                self._edited_sidecar(name, replace(file, sha256=hashed.sha256), recorded)
                if isinstance(hashed, File)
                else None
            )
        return self._stamped(file, mark(file.sha256))

    def _edited_transcript(self, file: File, outline: Outline, last: _Transcript) -> File | None:
        """Returns None unless the turns that it had are still there, with other text.

        A transcript that was cut short, emptied or garbled is damaged, and must not take the place of a whole one.
        """
        turns, count = outline.short_ids(), len(last.turns) // SHORT_ID_SIZE
        if turns.startswith(last.turns):
            if self._begins_as(file, last):
                return None
            return self._stamped(file, mark(name_for(turns.hex(), str(file.settled_crc32))))
        now = outline.turns_through(last.last_time) if last.last_time else min(count, outline.turns)
        is_cut = last.turns.startswith(turns[: now * SHORT_ID_SIZE])
        if is_cut or count - now > max(count // 2, _MANY_TURNS):
            if not turns.startswith(last.turns[:-SHORT_ID_SIZE]):  # the client may take back its last record
                self.damaged[file.path] = "the last turns, or most turns, are gone"
            return None
        if _flawed(outline, now) > last.flawed:
            self.damaged[file.path] = "a message is empty, or a line does not parse"
            return None
        old = _short_ids(last.turns)
        rewritten = b"".join(turn for turn in map(outline.turn_id, range(now)) if turn[:SHORT_ID_SIZE] not in old)
        edited = self._stamped(file, mark(name_for(turns[: now * SHORT_ID_SIZE].hex())))
        return replace(edited, rewritten=file.rewritten + rewritten)

    def _begins_as(self, file: File, last: _Transcript) -> bool:
        size = file.settled[0]
        if last.crc32 is None or file.settled_crc32 is None or size <= last.size:
            return size >= last.size and (None in (last.crc32, file.settled_crc32) or file.settled_crc32 == last.crc32)
        # A CRC can be carried on, so only what has been added is read.
        with Spool() as spool:
            added = self._reader.read(file.path, last.size, size, spool)
            return crc32_of(added(), last.crc32) == file.settled_crc32

    def _stamped(self, file: File, own_mark: str) -> File:
        return replace(file, lineage=stamped(file.lineage or Lineage(), own_mark, self._state.author, file.mtime))


def _superseded(last: SessionRecord, now: SessionRecord) -> bytes:
    """Returns what edits have replaced, with those between two records."""
    found = _short_ids(last.superseded)
    for name in (name for name, edition in now.editions.items() if edition != last.editions.get(name)):
        found |= _contents(last, name) - _contents(now, name)
    return b"".join(sorted(found))


def _contents(record: SessionRecord, name: str) -> set[bytes]:
    """Returns what stands for the text of one file. A plan or a task may well go back to an earlier one."""
    if transcript := record.transcripts.get(name):
        return _short_ids(transcript.turns) | {_short(transcript.crc32 or 0)}
    sums = {key: content for key, _, content in _SIDECAR.iter_unpack(record.sidecars)}
    return {_short(sums.get(zlib.crc32(name.encode()), 0))} if name.startswith(NEVER_CHANGING) else set()


def _is_superseded(name: str, edited: File, record: SessionRecord, superseded: set[bytes]) -> bool:
    """Whether a change has only brought back the text from before an edit, as a restore from a backup does."""
    if not edited.outline:
        return _short(zlib.crc32(edited.sha256.encode())) in superseded
    edition = record.editions.get(name)
    rewritten = edited.rewritten[len(edition.rewritten) if edition else 0 :]
    turns = _short_ids(shortened(rewritten, TURN_ID_SIZE))
    return turns <= superseded if turns else _short(edited.settled_crc32 or 0) in superseded


def _short(checksum: int) -> bytes:
    return checksum.to_bytes(4)[:SHORT_ID_SIZE]


def _short_ids(packed: bytes) -> set[bytes]:
    return set(unpacked(packed, SHORT_ID_SIZE))


def _can_be_edited(name: str) -> bool:
    return not (is_of_prompts(name) or name == TITLE_FILE or name.startswith(PARENT))


def _sidecar(name: str, file: File) -> tuple[int, int, int]:
    """SFTP knows only whole seconds."""
    stamp = b"%d %d" % (file.size, file.mtime)
    return zlib.crc32(name.encode()), zlib.crc32(stamp), zlib.crc32(file.sha256.encode())


def _flawed(outline: Outline, turns: int) -> int:
    """Counts those of the first turns that say nothing, or do not parse and so have no time."""
    return sum(index < turns for index in outline.empty_turns) + array("q", outline.times)[:turns].count(0)
