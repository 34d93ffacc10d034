"""Sorts out a transcript that Claude Code wrote to while ccsync did. Nothing here does I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from ccsync.claude.lines import batches_of_lines, is_object, members, string_at


class Separated(NamedTuple):
    """The end of a file, by who wrote it."""

    early: list[bytes]  # the other writer's lines from before ours were complete
    ours: bytes  # as many of our whole lines as are there
    late: list[bytes]  # the other writer's lines after ours
    spliced: bool = False  # a line of theirs began in the middle of one of ours


def lines_of(chunks: Iterable[bytes]) -> list[bytes]:
    """Returns all the lines in `chunks`, with their newlines."""
    return [line for batch in batches_of_lines(chunks) for line in batch]


def separate(end: bytes, ours: bytes) -> Separated:
    """Splits `end`, which holds all or a start of `ours`, perhaps in pieces, and whole lines of another writer."""
    start = end.rfind(ours)  # the last, since a run that took over may have appended the same lines before
    if start >= 0:
        return Separated(lines_of([end[:start]]), ours, lines_of([end[start + len(ours) :]]))
    early: list[bytes] = []
    late: list[bytes] = []
    spliced = False
    position = 0  # how much of `ours` has been found
    for line in lines_of([end]):
        own = _own_part(line, ours[position : position + len(line)])
        if own:
            position += own
            early += late
            late = []
        if own < len(line):
            late.append(line[own:])
            if own:
                spliced = True
    whole_lines_end = ours.rfind(b"\n", 0, position) + 1
    return Separated(early, ours[:whole_lines_end], late, spliced)


def _own_part(line: bytes, expected: bytes) -> int:
    """Returns how many bytes at the start of `line` are ours, given those that we were to write next."""
    if line == expected:
        return len(line)
    if is_object(line):
        return 0
    # Their record begins at the first byte that differs, or earlier if it happens to start as our bytes go on.
    start = line.rfind(b"{", 0, _common_prefix_length(line, expected) + 1)
    while start > 0:
        if is_object(line[start:]):
            return start
        start = line.rfind(b"{", 0, start)
    return 0


def _common_prefix_length(line: bytes, expected: bytes) -> int:
    for index, byte in enumerate(expected):
        if byte != line[index]:
            return index
    return len(expected)


def _links(line: bytes) -> tuple[str, str]:
    """Returns a record's uuid and its parent's. Either may be empty."""
    found = members(line) if is_object(line) else {}

    def text(key: str) -> str:
        if key not in found:
            return ""
        return string_at(line, found[key].value) or ""

    return text("uuid"), text("parentUuid")


def uuids_in(chunks: Iterable[bytes]) -> list[str]:
    """Returns the uuids of the records that have one, in order."""
    uuids = []
    for batch in batches_of_lines(chunks):
        for line in batch:
            uuid, _ = _links(line)
            if uuid:
                uuids.append(uuid)
    return uuids


def parents_in_new(old: list[str], new: list[str]) -> set[str]:
    """Returns the uuids on which only a client that has loaded the new version would build, given those of both.

    Where the new version is the shorter one, that is its last record.
    """
    parents = set(new) - set(old)
    if new and new[-1:] != old[-1:]:
        parents.add(new[-1])
    return parents


class Continuations(Struct):
    """The other writer's lines, by the version of the transcript that they go on from."""

    of_old: list[bytes] = []
    of_new: list[bytes] = []
    new_was_continued: bool = False  # a client has loaded our lines, and built on them
    new_is_last: bool = False  # the last record with a uuid goes on from our version


def sort_by_parent(early: list[bytes], late: list[bytes], new_uuids: set[str]) -> Continuations:
    """Sorts the other writer's lines by the version that they go on from, following each record's parent.

    `new_uuids` are those that stand for our version. A record without a parent stays with the one before it.
    """
    found = Continuations(of_old=list(early))
    new_uuids = set(new_uuids)
    is_new = not early
    for line in late:
        own, parent = _links(line)
        if parent:
            is_new = parent in new_uuids
        if is_new:
            found.of_new.append(line)
        else:
            found.of_old.append(line)
        if own:
            found.new_is_last = is_new
        if own and is_new:
            new_uuids.add(own)
            found.new_was_continued = True
    return found
