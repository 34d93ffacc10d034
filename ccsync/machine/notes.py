"""What a machine must know whichever end ran the command. It is kept in `ccsync/` in the config directory."""

from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec import Struct

from ccsync.files.interface import Files, Write, raise_first, read_whole
from ccsync.files.streams import holding
from ccsync.machine.listing import temporary_name
from ccsync.model.items import GitState, Lineage
from ccsync.model.place import Place, join

ARRIVALS = "arrivals.jsonl"
LINEAGE = "lineage.json"
MOST_ARRIVAL_BYTES = 4 << 20


class ArrivalNote(Struct, omit_defaults=True):
    """A session came from elsewhere, and the model has not been told."""

    id: str
    source_id: str
    source: Place
    git: GitState | None = None
    code_came: bool = False


class Notes:
    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._style = files, base.style
        self.folder = join(base.style, base.config_dir, "ccsync")
        self._changed = False

    def path(self, name: str) -> str:
        return join(self._style, self.folder, name)

    @cached_property
    def _lineages(self) -> dict[str, Lineage]:
        try:
            return msgspec.json.decode(read_whole(self._files, self.path(LINEAGE)) or b"{}", type=dict[str, Lineage])
        except ValueError:  # without it, a change on one side counts as a change on both, and nothing is lost
            return {}

    def lineage(self, path: str) -> Lineage | None:
        return self._lineages.get(path)

    def set_lineage(self, path: str, lineage: Lineage | None) -> None:
        if self._lineages.get(path) != lineage:
            self._lineages.pop(path, None)
            self._lineages.update({path: lineage} if lineage else {})
            self._changed = True

    def save(self) -> None:
        if self._changed:
            self._replace(LINEAGE, msgspec.json.encode(self._lineages) if self._lineages else b"")
            self._changed = False

    def arrivals(self) -> dict[str, ArrivalNote]:
        notes = {}
        for line in (read_whole(self._files, self.path(ARRIVALS)) or b"").split(b"\n"):
            try:
                note = msgspec.json.decode(line, type=ArrivalNote)
            except ValueError:
                continue
            notes[note.id] = note
        return notes

    def keep_arrivals(self, notes: Iterable[ArrivalNote]) -> None:
        self._replace(ARRIVALS, arrival_lines(notes))

    def _replace(self, name: str, data: bytes) -> None:
        if not data:
            raise_first(self._files.remove([self.path(name)]))
            return
        temporary = self.path(temporary_name())
        self._files.make_folders([self.folder])
        raise_first(self._files.write([Write(temporary, holding(data))]))
        raise_first(self._files.rename([(temporary, self.path(name))]))


def arrival_lines(notes: Iterable[ArrivalNote]) -> bytes:
    return msgspec.json.Encoder().encode_lines(list(notes))
