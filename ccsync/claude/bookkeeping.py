"""Finds the few strings in a record that the model never sees and that name a place."""

import hashlib
import re
from collections.abc import Iterator
from enum import Enum, auto

from ccsync.claude.lines import STRING, Member, Span, is_object, members, quoted, spliced, string_at

CHECKPOINT_RECORDS = ("file-history-snapshot", "file-history-delta")
# The model sees no part of those records, so there this key counts at any depth.
PARENT_FOLDER = re.compile(rb'("realParentDir"(?<!\\"realParentDir")\s*:\s*)(' + STRING + b")")


class Field(Enum):
    """What a bookkeeping string holds, which decides how it is rewritten."""

    PATH = auto()
    CHECKPOINT_KEY = auto()  # relative, with the system's separator, for a file inside the project
    SESSION_ID = auto()


def bookkeeping(line: bytes) -> Iterator[tuple[Field, Span]]:
    """Yields the kind and position of each bookkeeping string in `line`, which must be a JSON object."""
    top = members(line)

    def inner(parent: dict[str, Member], key: str) -> dict[str, Member]:
        return members(line, parent[key].value[0]) if key in parent else {}

    def strings(field: Field, parent: dict[str, Member], *keys: str) -> Iterator[tuple[Field, Span]]:
        for key in keys:
            if key in parent and line.startswith(b'"', parent[key].value[0]):
                yield field, parent[key].value

    yield from strings(Field.SESSION_ID, top, "sessionId")
    yield from strings(Field.PATH, top, "cwd", "relocatedCwd")
    yield from strings(Field.PATH, inner(top, "worktreeSession"), "originalCwd", "preEnterOriginalCwd", "worktreePath")
    yield from strings(Field.PATH, inner(top, "toolUseResult"), "persistedOutputPath")
    if "type" in top and string_at(line, top["type"].value) in CHECKPOINT_RECORDS:
        yield from strings(Field.CHECKPOINT_KEY, top, "trackingPath")
        for found in PARENT_FOLDER.finditer(line):
            yield Field.PATH, found.span(2)
        for parent in (top, inner(top, "snapshot")):
            for member in inner(parent, "trackedFileBackups").values():
                yield Field.CHECKPOINT_KEY, member.key


def masked_hash(line: bytes) -> bytes:
    """Returns a hash of the line without its bookkeeping, which is the same for every relocated or forked copy."""
    line = line.removesuffix(b"\n")
    if is_object(line):
        line = spliced(line, ((span, b'""') for _, span in bookkeeping(line)))
    return hashlib.sha256(line).digest()[:8]


def with_session_id(line: bytes, session_id: str) -> bytes:
    """Returns the line with its top-level `sessionId` replaced, if it has one."""
    if not is_object(line):
        return line
    edits = [(span, quoted(session_id)) for field, span in bookkeeping(line) if field is Field.SESSION_ID]
    return spliced(line, edits)
