"""Rewrites the bookkeeping of a transcript for another place. Nothing that the model saw changes."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.bookkeeping import Field, bookkeeping
from ccsync.claude.layout import project_folder
from ccsync.claude.lines import Span, is_object, quoted, spliced, string_at
from ccsync.model.place import Place, join, parts_below, pure, separator

_ABSENT = Raw()


class _ToolResult(Struct, gc=False):
    persistedOutputPath: Raw = _ABSENT


class _Glance(Struct, gc=False):
    """Tells the common record, whose only bookkeeping path is `cwd`, from the rest."""

    type: str = ""
    cwd: Raw = _ABSENT
    relocatedCwd: Raw = _ABSENT
    worktreeSession: Raw = _ABSENT
    toolUseResult: _ToolResult | str | list[Any] | None = None


class _Anything(Struct, gc=False):
    pass


_glance = msgspec.json.Decoder(_Glance).decode
_validate = msgspec.json.Decoder(_Anything).decode
_REFUSED = (ValueError, RecursionError)


class Relocation:
    def __init__(self, old: Place, old_id: str, new: Place, new_id: str) -> None:
        self._old, self._new = old, new
        self._new_id = quoted(new_id) if new_id != old_id else None
        pairs = [
            (join(old.style, project_folder(old), old_id), join(new.style, project_folder(new), new_id)),
            (project_folder(old), project_folder(new)),
            (old.config_dir, new.config_dir),
        ]
        if old.project and new.project:
            pairs.append((old.project, new.project))
            pairs += _roots(old, new)
        # The longest match wins, since the config directory can be inside the project and the reverse.
        self._pairs = sorted(pairs, key=lambda pair: -len(pair[0]))
        self._rewritten: dict[tuple[Field, bytes], bytes] = {}
        self.changes_nothing = old.style == new.style and all(before == after for before, after in pairs)

    def path(self, path: str) -> str:
        for before, after in self._pairs:
            parts = parts_below(self._old.style, path, before)
            if parts is not None:
                return path if before == after else join(self._new.style, after, *parts)
        return path

    def line(self, line: bytes) -> bytes:
        try:
            record = _glance(line)
        except _REFUSED:
            return self._any_record(line) if is_object(line) else line
        result = record.toolUseResult
        if (
            self._new_id
            or record.relocatedCwd
            or record.worktreeSession
            or record.type.startswith("file-history-")
            or (isinstance(result, _ToolResult) and result.persistedOutputPath)
        ):
            return self._any_record(line)
        if not record.cwd:
            return line
        cwd = bytes(record.cwd)
        before, found, after = line.rpartition(b',"cwd":' + cwd)
        try:
            # If what follows closes exactly one object, this was the top-level key and not one in a tool's input.
            _validate(b'{"":0' + after)
        except _REFUSED:
            found = b""
        if not found or cwd[:1] != b'"':
            return self._any_record(line)
        return b"".join((before, b',"cwd":', self._value(Field.PATH, cwd), after))

    def _any_record(self, line: bytes) -> bytes:
        return spliced(
            line, [(span, self._value(field, line[span.start : span.end])) for field, span in bookkeeping(line)]
        )

    def _value(self, field: Field, raw: bytes) -> bytes:
        if field is Field.SESSION_ID:
            return self._new_id or raw
        known = self._rewritten.get((field, raw))
        if known is None:
            old = string_at(raw, Span(0, len(raw))) or ""
            new = self._checkpoint_key(old) if field is Field.CHECKPOINT_KEY else self.path(old)
            known = self._rewritten[field, raw] = raw if new == old else quoted(new)
        return known

    def _checkpoint_key(self, key: str) -> str:
        # A key that came from a machine of the other style, and pointed outside the project there, stays as it is.
        if pure("windows", key).anchor:
            return self.path(key)
        return key.replace(separator(self._old.style), separator(self._new.style))


def _roots(old: Place, new: Place) -> list[tuple[str, str]]:
    """The git root moves too, if the project keeps its path inside it."""
    project, depth = pure(new.style, new.project), len(old.inside)
    if depth and project.parts[-depth:] == old.inside:
        return [(old.root, str(project.parents[depth - 1]))]
    return [(old.root, new.root)] if old.origin and old.repository == new.repository else []
