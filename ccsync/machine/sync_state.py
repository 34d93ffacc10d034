"""What a machine must know whichever end ran the command. It is kept in `ccsync/` in the config directory."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

import msgspec
from msgspec import Struct

from ccsync.files.interface import Files, Move, Write, raise_first, read_whole
from ccsync.files.streams import from_bytes
from ccsync.machine.listing import temporary_name
from ccsync.model.items import GitState, Lineage, Session
from ccsync.model.place import Place, join
from ccsync.model.presence import Presence

log = logging.getLogger(__name__)

ARRIVALS = "arrivals.jsonl"
LINEAGE = "lineage.json"
ORIGINS = "origins.json"
INBOX = "inbox"
FOLLOWING = "following"  # there while the hooks follow the open sessions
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


class SyncState:
    """Reads and writes that folder."""

    def __init__(
        self, files: Files, base: Place, report: Callable[[Exception], None], may_have: Callable[[str], bool]
    ) -> None:
        """`report` is given the error of a file that cannot be read or written. `may_have` spares looking for one."""
        self._files, self._style, self._report, self.may_have = files, base.style, report, may_have
        self.folder = join(base.style, base.config_dir, "ccsync")
        self._changes: dict[str, Lineage | None] = {}
        self._origins_changed = False

    def path(self, name: str) -> str:
        return join(self._style, self.folder, name)

    def read(self, name: str) -> bytes:
        try:
            return read_whole(self._files, self.path(name)) or b""
        except OSError as error:
            self._report(error)
            return b""

    @cached_property
    def _lineages(self) -> dict[str, Lineage]:
        try:
            return msgspec.json.decode(self.read(LINEAGE) or b"{}", type=dict[str, Lineage])
        except ValueError:
            log.warning("%s is damaged. A memory file that differs is kept twice, this once.", self.path(LINEAGE))
            return {}

    @cached_property
    def _origins(self) -> _Origins:
        try:
            return msgspec.json.decode(self.read(ORIGINS) or b"{}", type=_Origins)
        except ValueError:
            log.warning("%s is damaged. Each session goes by its folder's present origin.", self.path(ORIGINS))
            return _Origins()

    def recorded_origin(self, key: str) -> tuple[str, str]:
        """Returns the origin that a session or file has travelled with, and a commit of it. Either may be empty."""
        origin = self._origins.of.get(key, "")
        return origin, self._origins.commits.get(origin, "")

    def record_origin(self, key: str, origin: str, commit: str) -> None:
        if self._origins.of.get(key) != origin or (commit and origin not in self._origins.commits):
            self._origins.of[key] = origin
            if commit:
                self._origins.commits.setdefault(origin, commit)
            self._origins_changed = True

    def refresh(self) -> None:
        vars(self).pop("_lineages", None)

    def lineage(self, path: str) -> Lineage | None:
        """Returns the versions that a file or checkout had when it was exchanged."""
        return self._changes[path] if path in self._changes else self._lineages.get(path)

    def set_lineage(self, path: str, lineage: Lineage | None) -> None:
        if self.lineage(path) != lineage:
            self._changes[path] = lineage

    def save(self) -> None:
        """Writes what has changed. Lineages are merged into what is there now: a run that only reads has no lease."""
        if self._origins_changed:
            self.replace(ORIGINS, msgspec.json.encode(self._origins))
            self._origins_changed = False
        if not self._changes:
            return
        self.refresh()
        merged = {path: lineage for path, lineage in (self._lineages | self._changes).items() if lineage}
        self.replace(LINEAGE, msgspec.json.encode(merged) if merged else b"")
        self._lineages, self._changes = merged, {}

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

    def presences(self, names: Collection[str]) -> list[Presence]:
        """Returns what other machines said was open when they last pushed here. `names` are those in the folder."""
        found = []
        for name in names:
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
