"""Turns one step of a plan into edits of files."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from msgspec.structs import replace

from ccsync.claude.layout import session_path
from ccsync.claude.records import naming_line
from ccsync.claude.relocation import Relocation
from ccsync.claude.rewrite import TranscriptRewrite, join_point
from ccsync.claude.scanner import MATCHES_FOLDER
from ccsync.machine.edits import Edit, Stamp
from ccsync.model.compare import FileChange, file_changes
from ccsync.model.endpoint import Content, Want
from ccsync.model.items import File
from ccsync.model.names import HISTORY, TRANSCRIPT, check_storable, is_shared
from ccsync.model.reconcile import Action, Operation


class SessionWriter:
    """`step` must describe the source and the held copy as they really are, offsets included."""

    def __init__(self, step: Operation, mtime: float, leftover_at: Callable[[str], Stamp | None]) -> None:
        """`leftover_at` tells of a file that was seen at a path, though it is no part of the held copy."""
        self.step, self._mtime, self._leftover_at = step, mtime, leftover_at
        self.relocation = Relocation(step.source.place, step.source.id, step.place, step.target_id)
        changes = [] if step.action is Action.RETIRE else file_changes(step.source, step.target_id, step.dest)
        check_storable(step.place.style, [f"{step.target_id}.jsonl", *(change.name for change in changes)])
        paths = [c.dest.path if c.dest else session_path(step.place, step.target_id, c.name) for c in changes]
        # When a session moves on one machine, some of its files are where they belong already.
        self._changes = [
            (dataclasses.replace(change, dest=change.file) if step.own and path == change.file.path else change, path)
            for change, path in zip(changes, paths, strict=True)
            if not step.own or path != change.file.path or change.file.outline
        ]
        self._written: list[tuple[FileChange, Edit, TranscriptRewrite | None]] = []

    def wants(self) -> list[Want]:
        return [Want(self.step.source, change.source_name, _start(change)) for change, _ in self._changes]

    def edits(self, contents: list[Content]) -> list[Edit]:
        if self.step.action is Action.RETIRE:
            return self._removals()
        for (change, path), content in zip(self._changes, contents, strict=True):
            self._written.append((change, *self._edit(change, path, content)))
        return [edit for _, edit, _ in self._written]

    def results(self) -> Iterator[File]:
        """The files that can be described without reading them back."""
        for change, edit, copy in self._written:
            if change.grows or (copy and copy.last_line) or edit.dropped:
                continue
            file = replace(change.file, size=edit.written, mtime=edit.mtime, path=edit.path)
            if copy and not self.relocation.changes_nothing:
                outline = replace(copy.outline_of_copy(), owner=self.step.target_id)
                if outline.project and outline.project != self.step.place.project:
                    continue
                outline = replace(
                    outline, project_rank=outline.project_rank and max(outline.project_rank, MATCHES_FOLDER)
                )
                file = replace(file, sha256="", settled_sha256="", outline=outline)
            yield file

    def _edit(self, change: FileChange, path: str, content: Content) -> tuple[Edit, TranscriptRewrite | None]:
        dest = change.dest
        edit = Edit(path, content, self._expected(change, path), self._mtime)
        # A file of this machine's own must arrive, since the one that it is copied from may go next.
        edit.optional = change.name != TRANSCRIPT and not self.step.own
        if dest is None and (edit.optional or is_shared(change.name)):
            edit.otherwise = "skip"
        if change.file.outline is None:
            return edit, None
        name = self.step.name if change.name == TRANSCRIPT else ""
        copy = TranscriptRewrite(
            change.file.outline, self.relocation, naming_line(name, self.step.target_id) if name else b""
        )
        if change.grows and dest and dest.outline:
            offset, rest = join_point(dest.outline, content())
            edit.keep = min(offset, dest.size)
            edit.content = partial(chain, [b"\n"] * (offset > dest.size), copy(rest))
        else:
            edit.content = lambda: copy(content())
        return edit, copy

    def _expected(self, change: FileChange, path: str) -> Stamp | None:
        if change.dest:
            return change.dest.size, change.dest.mtime
        return None if change.name == TRANSCRIPT or is_shared(change.name) else self._leftover_at(path)

    def _removals(self) -> list[Edit]:
        """Of the second copy, whatever the first has somewhere else. The transcript goes last."""
        kept = self.step.dest.files if self.step.dest else {}
        return [
            Edit(file.path, None, (file.size, file.mtime))
            for name, file in sorted(self.step.source.files.items(), key=lambda pair: pair[0] == TRANSCRIPT)
            if name != HISTORY and name in kept and kept[name].path != file.path
        ]


def _start(change: FileChange) -> int:
    if change.grows and change.dest and change.dest.outline and change.file.outline:
        return min(change.file.outline.offset_after(change.dest.outline.turns), change.file.size)
    return 0
