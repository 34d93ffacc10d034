"""Rewrites the bookkeeping of a transcript for another place. Nothing that the model saw changes."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.bookkeeping import CHECKPOINT_RECORDS, PARENT_FOLDER, Field, bookkeeping
from ccsync.claude.layout import project_folder
from ccsync.claude.lines import is_object, quoted, spliced, unquoted
from ccsync.model.place import Place, join, pure, separator

_ABSENT = Raw()


class _ToolResult(Struct, gc=False):
    persistedOutputPath: Raw = _ABSENT


class _PathFields(Struct, gc=False):
    """Tells the common record, whose only bookkeeping path is `cwd`, from the rest."""

    type: str = ""
    cwd: Raw = _ABSENT
    trackingPath: Raw = _ABSENT
    relocatedCwd: Raw = _ABSENT
    worktreeSession: Raw = _ABSENT
    toolUseResult: _ToolResult | str | list[Any] | None = None


class _Anything(Struct, gc=False):
    """Takes any JSON object, to check the syntax without building values."""


_decode_path_fields = msgspec.json.Decoder(_PathFields).decode
_validate = msgspec.json.Decoder(_Anything).decode
_DECODE_ERRORS = (ValueError, RecursionError)
_CWD = b',"cwd":'
_ABSOLUTE_KEY = re.compile(rb'"(?<!:")(?:[/\\]|[A-Za-z]:)')  # or now and then something else, which does no harm
_CHAINED = b'{"parentUuid":'  # begins the records of a conversation. Their only other path is this:
_SAVED_OUTPUT = b'"persistedOutputPath"'
_MAX_ENDING_SIZE = 512
_NOT_YET = b"\n\0", b""  # in no line


class Relocation:
    """Maps the paths and lines of one session from its old place and id to its new ones."""

    def __init__(self, old: Place, old_id: str, new: Place, new_id: str, maps: Sequence[tuple[str, str]] = ()) -> None:
        """`maps` are more folders, each with its new path, for what the session touched outside its project."""
        # Which config directory a transcript was copied from is not known, but its own folder has its id in it.
        self._own_folder = rf".*[/\\]projects[/\\][^/\\]+[/\\]{re.escape(old_id)}(?=[/\\])" if old.is_foreign else ""
        old, new = old.as_recorded(), new.as_recorded()
        self._old, self._new = old, new
        self._new_folder = join(new.style, project_folder(new), new_id)
        self._new_id = quoted(new_id) if new_id != old_id else None
        pairs = [
            (join(old.style, project_folder(old), old_id), self._new_folder),
            (project_folder(old), project_folder(new)),
            (old.config_dir, new.config_dir),
        ]
        if old.project and new.project:
            pairs.append((old.project, new.project))
            pairs += _roots(old, new)
        pairs += maps
        # The longest match wins, since the config directory can be inside the project and the reverse.
        self._pairs = sorted(pairs, key=lambda pair: -len(pair[0]))
        self._rewritten: dict[tuple[Field, bytes], bytes] = {}
        # Each as it was, and as it becomes. In most lines, even all that follows `cwd` is the same.
        self._last_cwd = self._last_ending = _NOT_YET
        self.changes_nothing = old.style == new.style and all(before == after for before, after in pairs)

    def path(self, path: str) -> str:
        """Returns the path in the new place. One that is below none of the mapped folders stays as it is."""
        own_folder = re.match(self._own_folder, path) if self._own_folder else None
        for before, after in [(own_folder[0], self._new_folder)] if own_folder else self._pairs:
            parts = self._old.naming.parts_below(path, before)
            if parts is not None:
                return path if before == after else join(self._new.style, after, *parts)
        return path

    def line(self, line: bytes) -> bytes:
        """Returns the line with its bookkeeping rewritten.

        `_relocate_any` is right for every record, but slow, so the common ones take
        shortcuts: a checkpoint with only relative keys, and a record with only `cwd` and saved output.
        """
        try:
            record = _decode_path_fields(line)
        except _DECODE_ERRORS:
            return self._relocate_any(line) if is_object(line) else line
        if self._new_id or record.relocatedCwd or record.worktreeSession:
            return self._relocate_any(line)
        saved_output = bytes(getattr(record.toolUseResult, "persistedOutputPath", b""))
        if record.type in CHECKPOINT_RECORDS:
            changes_style = self._old.style != self._new.style
            if record.cwd or record.trackingPath or saved_output or changes_style or _ABSOLUTE_KEY.search(line):
                return self._relocate_any(line)
            return PARENT_FOLDER.sub(lambda found: found[1] + self._new_value(Field.PATH, found[2]), line)
        relocated = self._with_new_cwd(line, bytes(record.cwd)) if record.cwd else line
        if relocated and saved_output:
            relocated = self._with_new_saved_output(relocated, saved_output)
        return relocated or self._relocate_any(line)

    def _with_new_cwd(self, line: bytes, cwd: bytes) -> bytes:
        """Returns nothing unless the last key of that name is the record's own."""
        old, start = _CWD + cwd, line.rfind(_CWD)
        rest = line[start + len(old) :]
        if not (cwd.startswith(b'"') and line.startswith(old, start) and _closes_one_object(rest)):
            return b""
        new = _CWD + self._new_value(Field.PATH, cwd)
        self._last_cwd = old, new
        if len(rest) <= _MAX_ENDING_SIZE:
            self._last_ending = old + rest, new + rest
        return line[:start] + new + rest

    def _with_new_saved_output(self, line: bytes, path: bytes) -> bytes:
        """Returns nothing unless there is only one key of that name."""
        before, _, after = line.partition(_SAVED_OUTPUT)
        if not (path.startswith(b'"') and after.startswith(b":" + path)) or _SAVED_OUTPUT in after:
            return b""
        return b"".join((before, _SAVED_OUTPUT, b":", self._new_value(Field.PATH, path), after[len(path) + 1 :]))

    def valid_line(self, line: bytes) -> bytes:
        """Does as `line`, for one that is known to be JSON. One with the same `cwd` as the last is not parsed."""
        if not line.startswith(_CHAINED) or line.find(_SAVED_OUTPUT) >= 0:  # quicker than `in`
            return self.line(line)
        old, new = self._last_ending
        if line.endswith(old):
            return line[: -len(old)] + new
        old, new = self._last_cwd
        start = line.find(old)
        # The key is the record's own if no other object has begun before it, or none ends after it.
        if start > 0 and (line.rfind(b"{", 0, start) == 0 or _is_long_ending(line[start + len(old) :])):
            return line.replace(old, new, 1)
        return self.line(line)

    def _relocate_any(self, line: bytes) -> bytes:
        edits = []
        for field, span in bookkeeping(line):
            start, end = span
            edits.append((span, self._new_value(field, line[start:end])))
        return spliced(line, edits)

    def _new_value(self, field: Field, raw: bytes) -> bytes:
        """Returns the JSON string that replaces `raw`. One that does not change keeps its exact bytes."""
        if field is Field.SESSION_ID:
            return self._new_id or raw
        known = self._rewritten.get((field, raw))
        if known is None:
            old = unquoted(raw)
            new = self._checkpoint_key(old) if field is Field.CHECKPOINT_KEY else self.path(old)
            known = raw if new == old else quoted(new)
            self._rewritten[field, raw] = known
        return known

    def _checkpoint_key(self, key: str) -> str:
        # A key that came from a machine of the other style, and pointed outside the project there, stays as it is.
        if re.match(r"[/\\]|[A-Za-z]:", key):
            return self.path(key)
        return key.replace(separator(self._old.style), separator(self._new.style))


def _is_long_ending(rest: bytes) -> bool:
    """A short one is left to `line`, which remembers it."""
    return len(rest) > _MAX_ENDING_SIZE and _closes_one_object(rest)


def _closes_one_object(rest: bytes) -> bool:
    """Whether a member with this after it is the record's own, and not one in a tool's input."""
    try:
        _validate(b'{"":0' + rest)
    except _DECODE_ERRORS:
        return False
    return True


def _roots(old: Place, new: Place) -> list[tuple[str, str]]:
    """Returns the old and the new git root as a pair to map, if the new one can be told.

    It can if the project keeps its path inside the root, or if both places are clones of one repository.
    """
    project = pure(new.style, new.project)
    depth = len(old.inside)
    if depth and project.parts[-depth:] == old.inside:
        return [(old.root, str(project.parents[depth - 1]))]
    if old.origin and old.repository == new.repository:
        return [(old.root, new.root)]
    return []
