"""The few strings in a record that the model never sees and that name a place."""

import hashlib
from collections.abc import Iterator
from enum import Enum, auto

from ccsync.claude.lines import Member, Span, is_object, members, spliced, string_at


class Field(Enum):
    PATH = auto()
    CHECKPOINT_KEY = auto()  # relative, with the system's separator, for a file inside the project
    SESSION_ID = auto()


def bookkeeping(line: bytes) -> Iterator[tuple[Field, Span]]:
    """`line` must be a JSON object."""
    top = members(line)

    def inner(parent: dict[str, Member], key: str) -> dict[str, Member]:
        return members(line, parent[key].value.start) if key in parent else {}

    def strings(field: Field, parent: dict[str, Member], *keys: str) -> Iterator[tuple[Field, Span]]:
        spans = (parent[key].value for key in keys if key in parent)
        return ((field, span) for span in spans if line[span.start : span.start + 1] == b'"')

    yield from strings(Field.SESSION_ID, top, "sessionId")
    yield from strings(Field.PATH, top, "cwd", "relocatedCwd")
    yield from strings(Field.PATH, inner(top, "worktreeSession"), "originalCwd", "preEnterOriginalCwd", "worktreePath")
    yield from strings(Field.PATH, inner(top, "toolUseResult"), "persistedOutputPath")
    if "type" in top and string_at(line, top["type"].value) in ("file-history-snapshot", "file-history-delta"):
        yield from strings(Field.CHECKPOINT_KEY, top, "trackingPath")
        for holder in (top, inner(top, "backup")):
            yield from strings(Field.PATH, holder, "realParentDir")
        for holder in (top, inner(top, "snapshot")):
            backups = inner(holder, "trackedFileBackups")
            for key, member in backups.items():
                yield Field.CHECKPOINT_KEY, member.key
                yield from strings(Field.PATH, inner(backups, key), "realParentDir")


def masked_hash(line: bytes) -> bytes:
    """The same for every relocated or forked copy of a line."""
    line = line.removesuffix(b"\n")
    if is_object(line):
        line = spliced(line, ((span, b'""') for _, span in bookkeeping(line)))
    return hashlib.sha256(line).digest()[:8]
