"""Rewrites the bookkeeping of a transcript for another place. Nothing that the model saw changes."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.bookkeeping import CHECKPOINT_RECORDS, PARENT_FOLDER, Field, bookkeeping
from ccsync.claude.layout import project_folder
from ccsync.claude.lines import is_object, quoted, spliced, unquoted
from ccsync.model.place import Place, join, parts_below, pure, separator

_ABSENT = Raw()


class _ToolResult(Struct, gc=False):
    persistedOutputPath: Raw = _ABSENT


class _Glance(Struct, gc=False):
    """Tells the common record, whose only bookkeeping path is `cwd`, from the rest."""

    type: str = ""
    cwd: Raw = _ABSENT
    trackingPath: Raw = _ABSENT
    relocatedCwd: Raw = _ABSENT
    worktreeSession: Raw = _ABSENT
    toolUseResult: _ToolResult | str | list[Any] | None = None


class _Anything(Struct, gc=False):
    pass


_glance = msgspec.json.Decoder(_Glance).decode
_validate = msgspec.json.Decoder(_Anything).decode
_REFUSED = (ValueError, RecursionError)
_CWD = b',"cwd":'
_ABSOLUTE_KEY = re.compile(rb'[{,]\s*"(?:[/\\]|[A-Za-z]:)')
_LONGEST_KEPT_ENDING = 512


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
        self._endings: dict[bytes, bytes] = {}  # from `cwd` on, most lines of a transcript are the same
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
        saved_output = getattr(record.toolUseResult, "persistedOutputPath", None)
        if self._new_id or record.relocatedCwd or record.worktreeSession or saved_output:
            return self._any_record(line)
        if record.type in CHECKPOINT_RECORDS:
            if record.cwd or record.trackingPath or self._old.style != self._new.style or _ABSOLUTE_KEY.search(line):
                return self._any_record(line)
            return PARENT_FOLDER.sub(lambda found: found[1] + self._value(Field.PATH, found[2]), line)
        if not record.cwd:
            return line
        start = line.rfind(_CWD)
        ending = self._endings.get(line[start:]) or self._ending(line[start:], bytes(record.cwd))
        return line[:start] + ending if ending else self._any_record(line)

    def _ending(self, ending: bytes, cwd: bytes) -> bytes:
        """The end of a line, relocated. Empty unless it begins with the record's own `cwd`."""
        rest = ending.removeprefix(_CWD + cwd)
        if len(rest) == len(ending) or not cwd.startswith(b'"'):
            return b""
        try:
            # If what follows closes exactly one object, this was the top-level key and not one in a tool's input.
            _validate(b'{"":0' + rest)
        except _REFUSED:
            return b""
        relocated = _CWD + self._value(Field.PATH, cwd) + rest
        if len(ending) <= _LONGEST_KEPT_ENDING and len(self._endings) < 1000:
            self._endings[ending] = relocated
        return relocated

    def _any_record(self, line: bytes) -> bytes:
        return spliced(line, [(span, self._value(field, line[slice(*span)])) for field, span in bookkeeping(line)])

    def _value(self, field: Field, raw: bytes) -> bytes:
        if field is Field.SESSION_ID:
            return self._new_id or raw
        known = self._rewritten.get((field, raw))
        if known is None:
            old = unquoted(raw)
            new = self._checkpoint_key(old) if field is Field.CHECKPOINT_KEY else self.path(old)
            known = self._rewritten[field, raw] = raw if new == old else quoted(new)
        return known

    def _checkpoint_key(self, key: str) -> str:
        # A key that came from a machine of the other style, and pointed outside the project there, stays as it is.
        if re.match(r"[/\\]|[A-Za-z]:", key):
            return self.path(key)
        return key.replace(separator(self._old.style), separator(self._new.style))


def _roots(old: Place, new: Place) -> list[tuple[str, str]]:
    """The git root moves too, if the project keeps its path inside it."""
    project, depth = pure(new.style, new.project), len(old.inside)
    if depth and project.parts[-depth:] == old.inside:
        return [(old.root, str(project.parents[depth - 1]))]
    return [(old.root, new.root)] if old.origin and old.repository == new.repository else []
