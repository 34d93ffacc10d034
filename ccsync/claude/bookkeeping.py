"""The few strings in a record that the model never sees and that name a place."""

import hashlib
import re
from collections.abc import Iterator
from enum import Enum, auto

from ccsync.claude.lines import STRING, Member, Span, is_object, members, quoted, spliced, string_at

CHECKPOINT_RECORDS = ("file-history-snapshot", "file-history-delta")
# The model sees no part of those records, so there this key counts at any depth.
PARENT_FOLDER = re.compile(rb'("realParentDir"(?<!\\"realParentDir")\s*:\s*)(' + STRING + b")")


class Field(Enum):
    PATH = auto()
    CHECKPOINT_KEY = auto()  # relative, with the system's separator, for a file inside the project
    SESSION_ID = auto()


def bookkeeping(line: bytes) -> Iterator[tuple[Field, Span]]:
    """`line` must be a JSON object."""
    top = members(line)

    def inner(parent: dict[str, Member], key: str) -> dict[str, Member]:
        return members(line, parent[key].value[0]) if key in parent else {}

    def strings(field: Field, parent: dict[str, Member], *keys: str) -> Iterator[tuple[Field, Span]]:
        spans = (parent[key].value for key in keys if key in parent)
        return ((field, span) for span in spans if line.startswith(b'"', span[0]))

    yield from strings(Field.SESSION_ID, top, "sessionId")
    yield from strings(Field.PATH, top, "cwd", "relocatedCwd")
    yield from strings(Field.PATH, inner(top, "worktreeSession"), "originalCwd", "preEnterOriginalCwd", "worktreePath")
    yield from strings(Field.PATH, inner(top, "toolUseResult"), "persistedOutputPath")
    if "type" in top and string_at(line, top["type"].value) in CHECKPOINT_RECORDS:
        yield from strings(Field.CHECKPOINT_KEY, top, "trackingPath")
        yield from ((Field.PATH, found.span(2)) for found in PARENT_FOLDER.finditer(line))
        for holder in (top, inner(top, "snapshot")):
            yield from ((Field.CHECKPOINT_KEY, member.key) for member in inner(holder, "trackedFileBackups").values())


def masked_hash(line: bytes) -> bytes:
    """The same for every relocated or forked copy of a line."""
    line = line.removesuffix(b"\n")
    if is_object(line):
        line = spliced(line, ((span, b'""') for _, span in bookkeeping(line)))
    return hashlib.sha256(line).digest()[:8]


def with_session_id(line: bytes, session_id: str) -> bytes:
    if not is_object(line):
        return line
    return spliced(line, ((span, quoted(session_id)) for field, span in bookkeeping(line) if field is Field.SESSION_ID))
