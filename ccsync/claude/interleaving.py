"""Sorts out a transcript that Claude Code wrote to while ccsync did. Nothing here does I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ccsync.claude.lines import batches_of_lines, is_object, members, string_at


class Separated(NamedTuple):
    """The end of a file, by who wrote it."""

    early: list[bytes]  # the other writer's lines from before ours were complete
    ours: bytes  # as many of our whole lines as are there
    late: list[bytes]  # the other writer's lines after ours
    spliced: bool = False  # a line of theirs began in the middle of one of ours


def lines_of(chunks: Iterable[bytes]) -> list[bytes]:
    return [line for batch in batches_of_lines(chunks) for line in batch]


def separate(end: bytes, ours: bytes) -> Separated:
    """Splits `end`, which holds all or a start of `ours`, perhaps in pieces, and whole lines of another writer."""
    start = end.rfind(ours)  # the last, since a run that took over may have appended the same lines before
    if start >= 0:
        return Separated(lines_of([end[:start]]), ours, lines_of([end[start + len(ours) :]]))
    early, late, spliced, position = list[bytes](), list[bytes](), False, 0
    for line in lines_of([end]):
        own = _own_part(line, ours[position : position + len(line)])
        if own:
            position += own
            early += late
            late = []
        if own < len(line):
            late.append(line[own:])
            spliced |= own > 0
    return Separated(early, ours[: ours.rfind(b"\n", 0, position) + 1], late, spliced)


def _own_part(line: bytes, expected: bytes) -> int:
    """Returns how many bytes at the start of `line` are ours, given those that we were to write next."""
    if line == expected:
        return len(line)
    if is_object(line):
        return 0
    differences = (index for index, byte in enumerate(expected) if byte != line[index])
    start = next(differences, len(expected)) + 1
    while (start := line.rfind(b"{", 0, start)) > 0:
        if is_object(line[start:]):
            return start
    return 0


def _links(line: bytes) -> tuple[str, str]:
    """Returns a record's uuid and its parent's. Either may be empty."""
    found = members(line) if is_object(line) else {}
    own, parent = (string_at(line, found[key].value) if key in found else "" for key in ("uuid", "parentUuid"))
    return own or "", parent or ""


def uuids_in(chunks: Iterable[bytes]) -> list[str]:
    return [uuid for batch in batches_of_lines(chunks) for line in batch if (uuid := _links(line)[0])]


def parents_in_new(old: list[str], new: list[str]) -> set[str]:
    """Returns the uuids on which only a client that has loaded the new version would build, given those of both.

    Where the new version is the shorter one, that is its last record.
    """
    return (set(new) - set(old)) | (set(new[-1:]) - set(old[-1:]))


@dataclass
class Continuations:
    """The other writer's lines, by the version of the transcript that they go on from."""

    of_old: list[bytes] = field(default_factory=list)
    of_new: list[bytes] = field(default_factory=list)
    new_was_continued: bool = False  # a client has loaded our lines, and built on them
    new_is_last: bool = False


def sort_by_parent(early: list[bytes], late: list[bytes], new_uuids: set[str]) -> Continuations:
    """Follows each record's parent. `new_uuids` are those that stand for our version.

    A record without a parent stays with the one before it.
    """
    found, new_uuids = Continuations(list(early)), set(new_uuids)
    is_new = not early
    for line in late:
        own, parent = _links(line)
        if parent:
            is_new = parent in new_uuids
        (found.of_new if is_new else found.of_old).append(line)
        if own:
            found.new_is_last = is_new
        if own and is_new:
            new_uuids.add(own)
            found.new_was_continued = True
    return found
