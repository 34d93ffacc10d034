"""What a machine must know whichever end ran the command. It is kept in `ccsync/` in the config directory."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache

import msgspec
from msgspec import Struct

from ccsync.errors import to_user_error
from ccsync.files.interface import Files, Move, Write, raise_first, read_whole
from ccsync.files.streams import from_bytes
from ccsync.machine.listing import temporary_name
from ccsync.model.items import GitState, Lineage, Session
from ccsync.model.place import Place, join
from ccsync.model.presence import Presence
from ccsync.model.results import Problem

log = logging.getLogger(__name__)

ARRIVALS = "arrivals.jsonl"
LINEAGE = "lineage.json"
ORIGINS = "origins.json"
INBOX = "inbox"
FOLLOWING = "following"  # there while the hooks follow the open sessions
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
        self, files: Files, base: Place, problems: list[Problem], names: Collection[str] | None = None
    ) -> None:
        """A file that cannot be read is added to `problems`. The folder's `names`, if known, spare round trips."""
        self._files, self._style = files, base.style
        self._problems, self._names = problems, names
        self.folder = state_folder_in(base)
        # Python 3.11's `cached_property` would hold one lock for all machines while these read.
        self._lineages = cache(self._read_lineages)
        self._origins: Callable[[], _Origins] = cache(self._read_origins)

    def may_have(self, name: str) -> bool:
        return self._names is None or name in self._names

    def path(self, name: str) -> str:
        return join(self._style, self.folder, name)

    def read(self, name: str) -> bytes:
        try:
            return read_whole(self._files, self.path(name)) or b""
        except OSError as error:
            self._problems.append(Problem("", to_user_error(error)))
            return b""

    def _read_lineages(self) -> dict[str, Lineage]:
        try:
            return msgspec.json.decode(self.read(LINEAGE) or b"{}", type=dict[str, Lineage])
        except ValueError:
            log.warning("%s is damaged. A memory file that differs is kept twice, this once.", self.path(LINEAGE))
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

    def lineage(self, path: str) -> Lineage | None:
        """Returns the versions that a file or checkout had when it was exchanged."""
        return self._lineages().get(path) if self.may_have(LINEAGE) else None

    def save_lineages(self, lineages: Mapping[str, Lineage | None]) -> None:
        """Merges those that differ into what is there now, since a run that only reads has no lease."""
        changes = {path: lineage for path, lineage in lineages.items() if lineage != self.lineage(path)}
        if changes:
            merged = {path: lineage for path, lineage in (self._read_lineages() | changes).items() if lineage}
            self.replace(LINEAGE, msgspec.json.encode(merged) if merged else b"")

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
        """Returns what other machines said was open when they last pushed here."""
        (listing,) = self._files.list_folders([self.folder])
        found = []
        for name in () if isinstance(listing, OSError) else listing:
            if name.startswith(_PRESENCE):
                with contextlib.suppress(ValueError):
                    found.append(msgspec.json.decode(self.read(name), type=Presence))
        return found

    def note_presence(self, presence: Presence, names: Collection[str]) -> None:
        name = f"{_PRESENCE}{presence.id}.json"
        if presence.sessions or name in names:
            self.replace(name, msgspec.json.encode(presence) if presence.sessions else b"")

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
