"""Turns one operation of a session's plan into edits of files."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.claude.layout import session_path
from ccsync.claude.permissions import is_loose_mode
from ccsync.claude.records import default_mode_line, naming_line
from ccsync.claude.relocation import Relocation
from ccsync.claude.rewrite import TranscriptRewrite, join_point
from ccsync.claude.scanner import MATCHES_FOLDER
from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Edit, Stamp
from ccsync.model.compare import FileChange, file_changes
from ccsync.model.inventory import Content, Want
from ccsync.model.items import File
from ccsync.model.lineage import joined
from ccsync.model.names import PARENT, TRANSCRIPT, is_of_prompts, is_shared
from ccsync.model.place import Place
from ccsync.model.reconcile import Action, Operation
from ccsync.model.request import Maps
from ccsync.model.times import checkpoint_time


def changes_of(operation: Operation) -> list[tuple[FileChange, str]]:
    """Returns the files that an operation writes, each with its path. Raises if one cannot be stored there."""
    if operation.action is Action.RETIRE:
        return []
    place, target_id = operation.place, operation.target_id
    changes = file_changes(operation.source, target_id, operation.dest)
    existing = operation.dest.files if operation.dest else ()
    place.naming.check_storable([f"{target_id}.jsonl", *(change.name for change in changes)], existing)
    found = []
    for change in changes:
        path = change.dest.path if change.dest else session_path(place, target_id, change.name)
        if not (operation.own and place.naming.is_same_path(path, change.file.path)):
            found.append((change, path))
        elif change.file.outline:  # in a move, it is where it belongs already, and only its paths change
            found.append((replace(change, dest=change.file), path))
    return found


class Written(NamedTuple):
    """A file of a session, once it has been written."""

    name: str
    file: File
    is_described: bool  # otherwise only its size, time, path and edition are right
    has_grown: bool


class SessionEditor:
    """Its operation must describe both copies as they really are, offsets included."""

    def __init__(
        self,
        operation: Operation,
        mtime: float,
        earliest: int,
        leftover_at: Callable[[str], Stamp | None],
        maps_from: Callable[[Place], Maps],
        *,
        keeps_mode: bool,
    ) -> None:
        """`earliest` is the oldest mtime that a file may get.

        `leftover_at` tells of a file that was seen at a path, though it is no part of the destination's copy.
        `maps_from` gives the folders outside the project that are mapped, for lines that were written in a place.
        Unless it `keeps_mode`, the session does not resume in a looser permission mode than the machine has it in.
        """
        self._earliest, self._keeps_mode = earliest, keeps_mode
        self.operation, self._mtime, self._leftover_at = operation, mtime, leftover_at
        self._maps_from = maps_from
        self._relocations: dict[Place, Relocation] = {}
        self._changes = changes_of(operation)
        self._written: list[tuple[FileChange, Edit, TranscriptRewrite | None]] = []

    def wants(self) -> list[Want]:
        """Returns what it needs of the source."""
        return [Want(self.operation.source, change.source_name, _start(change)) for change, _ in self._changes]

    def edits(self, contents: list[Content]) -> list[Edit]:
        """Returns the edits, the transcript's last, given the content of each of its wants."""
        if self.operation.action is Action.RETIRE:
            return self._removals()
        for (change, path), content in zip(self._changes, contents, strict=True):
            self._written.append((change, *self._edit(change, path, content)))
        return [edit for _, edit, _ in self._written]

    def edits_to_stage(self) -> list[tuple[Edit, TranscriptRewrite | None]]:
        """Returns the edits of a new session, whose content another process is to supply."""
        self.edits([from_bytes(b"")] * len(self._changes))
        return [(edit, rewrite) for _, edit, rewrite in self._written]

    def results(self) -> Iterator[Written]:
        for change, edit, rewrite in self._written:
            if edit.dropped or edit.after is None:
                continue
            size, mtime = edit.after
            file = replace(change.file, size=size, mtime=mtime, path=edit.path, stretches=(), generated=None)
            if change.dest and change.dest.lineage:
                file = replace(file, lineage=joined(file.lineage or change.dest.lineage, change.dest.lineage))
            described = None if change.grows else self._described(file, rewrite)
            yield Written(change.name, described or file, bool(described), change.grows)

    def _described(self, file: File, rewrite: TranscriptRewrite | None) -> File | None:
        """Returns None for a transcript that has to be read back."""
        if rewrite is None or (rewrite.changes_nothing and file.settled_crc32 is not None and not rewrite.last_line):
            return file
        if rewrite.last_line or rewrite.changes_nothing:
            return None
        outline = replace(rewrite.outline_of_copy(), owner=self.operation.target_id)
        if outline.project and outline.project != self.operation.place.project:
            return None
        if outline.project_rank:
            outline = replace(outline, project_rank=max(outline.project_rank, MATCHES_FOLDER))
        return replace(file, sha256="", settled_sha256="", settled_crc32=rewrite.landing.settled_crc32, outline=outline)

    def _edit(self, change: FileChange, path: str, content: Content) -> tuple[Edit, TranscriptRewrite | None]:
        dest, operation = change.dest, self.operation
        mtime = self._mtime
        if change.name.startswith("file-history/"):
            mtime = checkpoint_time(change.file.mtime, mtime, self._earliest)
        edit = Edit(path, content, self._expected(change, path), mtime)
        # A file of this machine's own must arrive, since the one that it is copied from may go next.
        edit.optional = change.name != TRANSCRIPT and not operation.own
        if dest is None and (edit.optional or is_shared(change.name)):
            edit.otherwise = "skip"
        if change.file.outline is None:
            return edit, None
        last_line = b""
        if change.name == TRANSCRIPT and operation.name:
            last_line = naming_line(operation.name, operation.target_id)
        mode, mode_there = (
            change.file.outline.permission_mode,
            operation.dest and operation.dest.outline.permission_mode,
        )
        if change.name == TRANSCRIPT and not (self._keeps_mode or operation.own):
            last_line += default_mode_line(operation.target_id) if is_loose_mode(mode) and mode != mode_there else b""
        stretches = [(each.end, self._relocation_from(each.place)) for each in change.file.stretches]
        relocation = self._relocation_from(operation.source.place)
        rewrite = TranscriptRewrite(change.file.outline, relocation, last_line, stretches, _start(change))
        if change.grows and dest and dest.outline:
            offset, rest = join_point(dest.outline, rewrite(content()))
            missing_newline = b"\n" if offset > dest.size else b""
            edit.keep = min(offset, dest.size)
            edit.content = partial(chain, [missing_newline], rest)
        else:
            edit.content = partial(rewrite.of, content)
        return edit, rewrite

    def _relocation_from(self, place: Place) -> Relocation:
        if place not in self._relocations:
            to, maps = self.operation, () if self.operation.own else self._maps_from(place)
            self._relocations[place] = Relocation(place, to.source.id, to.place, to.target_id, maps)
        return self._relocations[place]

    def _expected(self, change: FileChange, path: str) -> Stamp | None:
        if change.dest:
            return change.dest.size, change.dest.mtime
        if change.name == TRANSCRIPT or is_shared(change.name):
            return None
        return self._leftover_at(path)

    def _removals(self) -> list[Edit]:
        """Returns edits that remove, of a second copy, whatever the first has somewhere else."""
        kept = self.operation.dest.files if self.operation.dest else {}
        naming = self.operation.place.naming
        transcript_last = sorted(self.operation.source.files.items(), key=lambda pair: pair[0] == TRANSCRIPT)
        edits = []
        for name, file in transcript_last:
            is_its_own = not (is_of_prompts(name) or name.startswith(("plans/", PARENT)))
            if is_its_own and name in kept and not naming.is_same_path(kept[name].path, file.path):
                edits.append(Edit(file.path, None, (file.size, file.mtime)))
        return edits


def _start(change: FileChange) -> int:
    """Returns the offset in the source from which the destination lacks a file."""
    if change.grows and change.dest and change.dest.outline and change.file.outline:
        return min(change.file.outline.offset_after(change.dest.outline.turns), change.file.size)
    return 0
