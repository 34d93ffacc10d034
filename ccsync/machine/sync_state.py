"""What a machine must know whichever end ran the command. It is kept in `ccsync/` in the config directory."""

import contextlib
import functools
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

import msgspec
from msgspec import Struct, structs

from ccsync import legacy
from ccsync.cache import Cache
from ccsync.errors import to_user_error
from ccsync.files.interface import Files, Move, Stat, Write, raise_first, read_whole
from ccsync.files.private import name_for
from ccsync.files.streams import from_bytes
from ccsync.machine.merge_bases import MergeBases
from ccsync.machine.record_log import RecordLog
from ccsync.machine.walker import temporary_name
from ccsync.model.items import GitState, Session
from ccsync.model.lineage import Lineage, advanced
from ccsync.model.place import Place, join
from ccsync.model.presence import Presence
from ccsync.model.records import FILE, FileRecord
from ccsync.model.results import Problem

log = logging.getLogger(__name__)

ARRIVALS = "arrivals.jsonl"
RECORDS = "records"
_BASES = "merge-bases"
ORIGINS = "origins.json"
INBOX = "inbox"
FOLLOWING = "following"  # there while the service follows the open sessions
PENDING = "pending-"  # begins the name of a record of changes that have not been checked yet
CHANGING = "changing-"  # the same for a change to a checkout
_PRESENCE = "open-on-"
MAX_ARRIVAL_BYTES = 4 << 20


class ArrivalNote(Struct, omit_defaults=True):
    """A session is coming from elsewhere, and the model must be told.

    It is written first, so that a kill cannot lose it, and it counts once the transcript has `last_turn`.
    """

    id: str
    source_id: str
    source: Place
    git: GitState | None = None
    code_came: bool = False
    last_turn: bytes = b""


class _Told(Struct):
    """Cancels the earlier notes about a session."""

    told: str


class _Origins(Struct):
    """Which repository was in the project's folder when each session or file first travelled."""

    of: dict[str, str] = {}  # by session id or path
    commits: dict[str, str] = {}  # by origin: a commit that it is known to have


def state_folder_in(base: Place) -> str:
    return join(base.style, base.config_dir, "ccsync")


class SyncState:
    """Reads and writes that folder."""

    def __init__(
        self, files: Files, base: Place, cache: Cache, problems: list[Problem], listed: Mapping[str, Stat] | None = None
    ) -> None:
        """A file that cannot be read is added to `problems`. The folder's entries, if `listed`, spare round trips."""
        self._files, self._style = files, base.style
        self._problems, self._names = problems, listed
        self.folder = state_folder_in(base)
        self.author = name_for(base.machine, base.config_dir)[:8]  # in whose name its versions are stamped
        copies = cache.table("records", bytes)
        self.records = RecordLog(files, self.path(RECORDS), copies, listed, self._report)
        self.bases = MergeBases(files, RecordLog(files, self.path(_BASES), copies, listed, self._report))
        # Python 3.11's `cached_property` would hold one lock for all machines while these read.
        self._old_lineages: Callable[[], dict[str, legacy.OldLineage]] = functools.cache(self._read_old_lineages)
        self._origins: Callable[[], _Origins] = functools.cache(self._read_origins)

    def _report(self, error: OSError) -> None:
        self._problems.append(Problem("", to_user_error(error)))

    def may_have(self, name: str) -> bool:
        return self._names is None or name in self._names

    def path(self, name: str) -> str:
        return join(self._style, self.folder, name)

    def read(self, name: str) -> bytes:
        try:
            return read_whole(self._files, self.path(name)) or b""
        except OSError as error:
            self._report(error)
            return b""

    def _read_old_lineages(self) -> dict[str, legacy.OldLineage]:
        with contextlib.suppress(ValueError):  # the cost is a collision in place of an update
            if self.may_have(legacy.LINEAGES):
                return msgspec.json.decode(self.read(legacy.LINEAGES), type=dict[str, legacy.OldLineage])
        return {}

    def _read_origins(self) -> _Origins:
        try:
            return msgspec.json.decode(self.read(ORIGINS) or b"{}", type=_Origins)
        except ValueError:
            log.warning("%s is damaged. Each session goes by its folder's present origin.", self.path(ORIGINS))
            return _Origins()

    def recorded_origin(self, key: str) -> tuple[str, str]:
        """Returns the origin that a session or file has travelled with, and a commit of it. Either may be empty."""
        origin = self._origins().of.get(key, "")
        return origin, self._origins().commits.get(origin, "")

    def save_origins(self, travelled: Mapping[str, tuple[str, str]]) -> None:
        """Notes the origin that each session or file has travelled with, and a commit of it if one is known."""
        if not travelled:
            return
        before = self._origins()
        now = _Origins(dict(before.of), dict(before.commits))
        for key, (origin, commit) in travelled.items():
            now.of[key] = origin
            if commit:
                now.commits.setdefault(origin, commit)
        if now != before:
            self.replace(ORIGINS, msgspec.json.encode(now))
            self._origins = lambda: now

    def old_lineage(self, checkout: str) -> legacy.OldLineage | None:
        return self._old_lineages().get(checkout)

    def forget_old_lineages(self, paths: Collection[str]) -> None:
        """For what `undo` has put back to a state from before those."""
        if paths and not self._old_lineages().keys().isdisjoint(paths):
            rest = {path: each for path, each in self._old_lineages().items() if path not in paths}
            self.replace(legacy.LINEAGES, msgspec.json.encode(rest))
            self._old_lineages = lambda: rest

    def file_record(self, path: str, own_mark: str = "") -> FileRecord | None:
        """Returns what is known of the version that a file had when it was last exchanged."""
        if record := self.records.get(FILE + path, FileRecord):
            has_arrived = record.arriving and record.arriving.mark == own_mark
            return structs.replace(record, lineage=record.arriving if has_arrived else record.lineage, arriving=None)
        lineage = legacy.recorded_lineage(self._old_lineages(), path, own_mark)
        return FileRecord(lineage) if lineage else None

    def lineage(self, path: str, own_mark: str, mtime: float) -> Lineage:
        """Returns the lineage of the version that a file has now."""
        record = self.file_record(path, own_mark)
        return advanced(record.lineage if record else None, own_mark, self.author, mtime)

    def arrivals(self) -> dict[str, list[ArrivalNote]]:
        """Returns, for each session that has come here, the notes that the model has yet to be given."""
        notes: dict[str, list[ArrivalNote]] = defaultdict(list)
        for line in self.read(ARRIVALS).split(b"\n"):
            with contextlib.suppress(ValueError):  # a line that a kill cut short
                if line.startswith(b'{"told"'):
                    notes[msgspec.json.decode(line, type=_Told).told] = []
                else:
                    note = msgspec.json.decode(line, type=ArrivalNote)
                    notes[note.id].append(note)
        return notes

    def turns_from_elsewhere(self, here: Place) -> set[bytes]:
        """Returns the last turn of each arrival, also of those that the model has been told of."""
        turns = set()
        for line in self.read(ARRIVALS).split(b"\n"):
            with contextlib.suppress(ValueError):
                note = msgspec.json.decode(line, type=ArrivalNote)
                if (note.source.machine, note.source.config_dir) != (here.machine, here.config_dir):
                    turns.add(note.last_turn)
        return turns

    def arrival_of(self, session: Session) -> ArrivalNote | None:
        """Returns the newest note about turns that the session really has."""
        notes = reversed(self.arrivals().get(session.id, []))
        return next((note for note in notes if note.last_turn in session.outline.ids), None)

    def add_arrivals(self, notes: Collection[ArrivalNote]) -> None:
        if notes:
            raise_first(self._files.write([Write(self.path(ARRIVALS), from_bytes(arrival_lines(notes)), append=True)]))

    def mark_told(self, session_id: str) -> None:
        """Cancels a session's notes. It appends, since a transfer may be adding its own at the same moment."""
        line = b"\n" + msgspec.json.encode(_Told(session_id)) + b"\n"
        raise_first(self._files.write([Write(self.path(ARRIVALS), from_bytes(line), append=True)]))

    def compact_arrivals(self, session_ids: Collection[str]) -> None:
        """Keeps only the last notes of these sessions."""
        notes = [note for key, found in self.arrivals().items() if key in session_ids for note in found[-2:]]
        self.replace(ARRIVALS, arrival_lines(notes))

    def presences(self) -> list[Presence]:
        """Returns what other machines said when they last pushed here."""
        (listing,) = self._files.list_folders([self.folder])
        found = []
        for name in () if isinstance(listing, OSError) else listing:
            if name.startswith(_PRESENCE):
                with contextlib.suppress(ValueError):
                    found.append(msgspec.json.decode(self.read(name), type=Presence))
        return found

    def note_presence(self, presence: Presence, names: Collection[str], *, is_kept: bool) -> None:
        """`names` are those in the folder. A machine is listed once a word of it `is_kept`, or has sessions."""
        name = f"{_PRESENCE}{presence.id}.json"
        if is_kept or presence.sessions or presence.handed or name in names:
            self.replace(name, msgspec.json.encode(presence))

    def retire(self, machine: str) -> bool:
        """Drops what the machines of this name have said. Returns whether there was anything."""
        ids = [each.id for each in self.presences() if each.machine == machine]
        (listing,) = self._files.list_folders([self.folder])
        for name in (
            () if isinstance(listing, OSError) else listing.keys() & {f"{_PRESENCE}{each}.json" for each in ids}
        ):
            self.replace(name, b"")
        return bool(ids)

    def append(self, name: str, data: bytes) -> None:
        self._files.make_folders([self.folder])
        raise_first(self._files.write([Write(self.path(name), from_bytes(data), append=True)]))

    def replace(self, name: str, data: bytes) -> None:
        if not data:
            raise_first(self._files.remove([self.path(name)]))
            return
        temporary = self.path(temporary_name())
        self._files.make_folders([self.folder])
        raise_first(self._files.write([Write(temporary, from_bytes(data))]))
        raise_first(self._files.rename([Move(temporary, self.path(name))]))


def arrival_lines(notes: Iterable[ArrivalNote]) -> bytes:
    """Returns the notes as lines to append. The leading newline ends a line that a kill cut short."""
    return b"\n" + msgspec.json.Encoder().encode_lines(list(notes))
