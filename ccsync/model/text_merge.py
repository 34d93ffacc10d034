"""Merges two versions of a text by line, from the version that they have in common.

It goes by hashes of the lines, so the common version's text need not be kept. Unlike `git merge-file`, it takes changes
to neighbouring lines, and what both sides added at one place: in a list of notes, those are the usual case.
"""

import codecs
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

MAX_BYTES = 1 << 20
LINE_SIZE = 8
_MAX_LINES = 20_000
_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LIST_ITEM = re.compile(r"[-*+] ")
_STANDS_ALONE = re.compile(r"[-*+] |#+ |\s*$")  # unlike a line that opens a block

Lines = list[bytes]
"""The hash of each line."""

BothAdded = Callable[[Lines, Lines], Lines | None]
"""Returns what stands for two different additions at one place, or None if they collide."""


class Text(NamedTuple):
    """A file's lines, and how it spells them."""

    lines: list[str]
    bom: bytes
    newline: str
    is_ended: bool  # its last line has a newline

    @property
    def hashes(self) -> Lines:
        return [hashlib.blake2b(line.encode(), digest_size=LINE_SIZE).digest() for line in self.lines]

    def encoded(self, lines: Sequence[str]) -> bytes:
        """Returns other lines, spelt as this text is."""
        ending = self.newline if self.is_ended and lines else ""
        return self.bom + (self.newline.join(lines) + ending).encode(_BOMS.get(self.bom, "utf-8"))


def decoded(data: bytes) -> Text | None:
    """Returns None for what is no text in a known encoding, or is too large to merge."""
    bom = next(filter(data.startswith, _BOMS), b"")
    try:
        text = data.removeprefix(bom).decode(_BOMS.get(bom, "utf-8"))
    except UnicodeDecodeError:
        return None
    if "\0" in text or len(data) > MAX_BYTES or text.count("\n") > _MAX_LINES:
        return None
    lines = re.split("\r?\n", text)
    is_ended = not lines[-1]
    return Text(lines[:-1] if is_ended else lines, bom, "\r\n" if "\r\n" in text else "\n", is_ended)


def merged_text(base: Lines, ours: Text, theirs: Text, *, is_prose: bool, forced: bool = False) -> bytes | None:
    """Returns the merge, spelt as `ours` is, or None for a collision. Only prose takes two additions at one place.

    A `forced` merge keeps our lines where the two collide.
    """
    own, other = ours.hashes, theirs.hashes
    texts = dict(zip([*own, *other], [*ours.lines, *theirs.lines], strict=True))

    def one_after_the_other(first: Lines, second: Lines) -> Lines:
        same = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
        start = [line for line, _ in takewhile(lambda pair: _STANDS_ALONE.match(texts[pair[0]]), same)]
        rest = second[len(start) :] if any(texts[line].strip() for line in start) else second
        items = {line for line in first if _LIST_ITEM.match(texts[line])}
        return first + [line for line in rest if line not in items]

    lines = merged(base, own, other, one_after_the_other if is_prose else _never, forced=forced)
    if lines is None:
        return None
    result = [texts[line] for line in lines]
    if _repeated_keys(result) - _repeated_keys(ours.lines) - _repeated_keys(theirs.lines):
        return merged_text(base, ours, theirs, is_prose=False, forced=forced) if is_prose and forced else None
    return ours.encoded(result)


def _repeated_keys(lines: Sequence[str]) -> set[str]:
    """Returns the keys that a text's front matter has twice."""
    front_matter = takewhile(lambda line: line != "---", lines[1:]) if lines[:1] == ["---"] else ()
    keys = Counter(found[1] for line in front_matter if (found := re.match(r"([\w-]+):", line)))
    return {key for key, count in keys.items() if count > 1}


def _never(first: Lines, second: Lines) -> None:
    return None


class _Change(NamedTuple):
    """What one side has in place of some lines of the base."""

    start: int
    end: int
    lines: Lines
    side: int


def merged(base: Lines, ours: Lines, theirs: Lines, both_added: BothAdded, *, forced: bool = False) -> Lines | None:
    """Returns the lines with the changes of both sides. Where they collide: ours if `forced`, or else None for all."""
    result: Lines = []
    position = 0
    for group in _overlapping(sorted([*_changes(base, ours, 0), *_changes(base, theirs, 1)])):
        start, end = group[0].start, max(change.end for change in group)
        versions = [_applied(base, start, end, group, side) for side in {change.side for change in group}]
        lines = _either(min(versions), max(versions), both_added if start == end else _never)
        if lines is None or any(_drops(version, set(base[start:end]), lines) for version in versions):
            if not forced:
                return None
            lines = _applied(base, start, end, group, 0)
        result += base[position:start] + lines
        position = end
    return result + base[position:]


def _changes(base: Lines, lines: Lines, side: int) -> list[_Change]:
    changes = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, base, lines, autojunk=False).get_opcodes():
        if tag == "delete":  # line by line, since the other side may have deleted some of the same
            changes += [_Change(index, index + 1, [], side) for index in range(start, end)]
        elif tag != "equal":
            changes.append(_Change(start, end, lines[new_start:new_end], side))
    return changes


def _overlapping(changes: Sequence[_Change]) -> list[list[_Change]]:
    groups: list[list[_Change]] = []
    for change in changes:
        last = groups[-1] if groups else []
        if any(change.start < other.end or change[:2] == other[:2] for other in last):
            last.append(change)
        else:
            groups.append([change])
    return groups


def _applied(base: Lines, start: int, end: int, changes: Sequence[_Change], side: int) -> Lines:
    lines: Lines = []
    for change in changes:
        if change.side == side:
            lines += base[start : change.start] + change.lines
            start = change.end
    return lines + base[start:end]


def _either(first: Lines, second: Lines, otherwise: BothAdded) -> Lines | None:
    """Returns the version that has all the lines of the other, in their order."""
    if first == second:
        return first
    shorter, longer = sorted([first, second], key=len)
    remaining = iter(longer)
    if shorter and all(line in remaining for line in shorter):
        return longer
    return otherwise(first, second)


def _drops(version: Lines, old: set[bytes], result: Lines) -> bool:
    """Whether a version has dropped an old line that the result still has."""
    return not old.intersection(result).issubset(version)
