"""Tells which of two versions of a file has come from the other, however many lie between them.

A machine stamps a version when it exchanges it. A lineage has the stamps of all the versions that went into it, as a
few spans of time for each machine. So it does not grow, and a home that was restored from a backup does not pass for
one that has seen what came after that backup.
"""

import zlib
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

DELETED = "deleted"  # the mark of a version that is no file
_EXECUTABLE = "x"
_MAX_MARKS = 30
_MAX_SPANS = 24
_TICKS = 1_000_000  # of a stamp, in a second
_LATEST_SECOND = 1 << 34

Spans = tuple[tuple[int, int], ...]
"""The first and the last stamp of each run of one machine's versions, in order."""


class Lineage(Struct, frozen=True, omit_defaults=True):
    """What one version of a file, or of one key in it, has come from."""

    marks: tuple[str, ...] = ()  # of the content of its latest versions. The last is its own
    stamps: dict[str, Spans] = {}  # by machine
    keys: dict[str, "Lineage"] = {}  # of a file that merges by key
    form: str = ""  # how one machine has it. Of a key: hashes of its name and value, with that machine's paths

    @property
    def mark(self) -> str:
        return self.marks[-1] if self.marks else ""

    @property
    def is_deleted(self) -> bool:
        return self.mark == DELETED

    @property
    def is_executable(self) -> bool:
        return self.mark.endswith(_EXECUTABLE)


class Descent(Enum):
    """How the source's version relates to the destination's."""

    SAME = auto()
    ALIKE = auto()  # each side came to the same content by itself
    NEWER = auto()
    OLDER = auto()
    BOTH_CHANGED = auto()


def mark(digest: str, *, executable: bool = False) -> str:
    """Returns the short form of a hash, by which a lineage remembers a version's content."""
    return digest[:16] + (_EXECUTABLE if executable else "")


def advanced(lineage: Lineage | None, own_mark: str, author: str, mtime: float) -> Lineage:
    """Returns the lineage of a machine's present version, given that of the one which it last exchanged."""
    if lineage and lineage.mark == own_mark:
        return lineage
    return stamped(lineage or Lineage(), own_mark, author, mtime)


def stamped(lineage: Lineage, own_mark: str, author: str, mtime: float) -> Lineage:
    """Returns the lineage of a new version. The same edit always gets the same stamp, whatever the clock says."""
    spans = lineage.stamps.get(author, ())
    second = max(int(min(mtime, _LATEST_SECOND)), spans[-1][1] // _TICKS + 1 if spans else 1)
    stamp = second * _TICKS + zlib.crc32(own_mark.encode()) % _TICKS
    stamps = lineage.stamps | {author: _thinned([*spans, (stamp, stamp)])}
    return replace(lineage, marks=(*lineage.marks, own_mark)[-_MAX_MARKS:], stamps=stamps)


def joined(kept: Lineage, absorbed: Lineage | None, own_mark: str = "") -> Lineage:
    """Returns `kept` as a successor of `absorbed` too. With `own_mark`, it is that of a merge of the two."""
    absorbed = absorbed or Lineage()
    stamps = dict(kept.stamps)
    for author, spans in absorbed.stamps.items():
        stamps[author] = _thinned([*stamps.get(author, ()), *spans])
    others = [each for each in absorbed.marks if each not in kept.marks and each != DELETED]
    marks = (*kept.marks[:-1], *others, *kept.marks[-1:])
    if own_mark and marks[-1:] != (own_mark,):
        marks += (own_mark,)
    return replace(kept, marks=marks[-_MAX_MARKS:], stamps=stamps)


def descent(source: Lineage | None, dest: Lineage | None) -> Descent:
    """Returns how `source` relates to `dest`: a side is newer if it has been through the other's version."""
    if dest is None:
        return Descent.NEWER if source else Descent.SAME
    if source is None:
        return Descent.OLDER
    source_covers, dest_covers = covers(source, dest), covers(dest, source)
    if source_covers != dest_covers:
        return Descent.NEWER if source_covers else Descent.OLDER
    if source.mark == dest.mark:
        return Descent.SAME if source_covers else Descent.ALIKE
    if source_covers:  # two merges of the same versions. Either will do, if every machine takes the same
        return Descent.NEWER if source.mark > dest.mark else Descent.OLDER
    if _has_passed(source, dest):
        return Descent.NEWER
    return Descent.OLDER if _has_passed(dest, source) else Descent.BOTH_CHANGED


def is_earlier_version(lineage: Lineage, own_mark: str, mtime: float) -> bool:
    """Whether a file has an earlier content of this lineage, and the time of one."""
    newest = max((stamp for _, stamp in _stamps_in(lineage)), default=0)
    return own_mark in lineage.marks[:-1] and int(mtime) < newest // _TICKS


def is_news(source: Lineage | None, dest: Lineage | None) -> bool:
    """Whether `source` has a version, of the file or of one of its keys, that `dest` has not been through."""
    if source and dest and source.keys and dest.keys:
        return any(is_news(lineage, dest.keys.get(key)) for key, lineage in source.keys.items())
    if source and source.keys and descent(source, dest) is Descent.SAME:
        return True
    return descent(source, dest) not in (Descent.SAME, Descent.OLDER)


def covers(later: Lineage, earlier: Lineage) -> bool:
    """Whether `later` has every stamp that `earlier` has."""
    return later.stamps == earlier.stamps or all(_has(later, *stamp) for stamp in _stamps_in(earlier))


def is_latest_in_common(base: Lineage, one: Lineage, other: Lineage) -> bool:
    """Whether `base` has every stamp that both have."""
    stamps = (*_stamps_in(one), *_stamps_in(other))
    return all(_has(base, *stamp) for stamp in stamps if _has(one, *stamp) and _has(other, *stamp))


def _stamps_in(lineage: Lineage) -> Iterator[tuple[str, int]]:
    for author, spans in lineage.stamps.items():
        for first, last in spans:
            yield author, first
            yield author, last


def _has(lineage: Lineage, author: str, stamp: int) -> bool:
    return any(first <= stamp <= last for first, last in lineage.stamps.get(author, ()))


def _has_passed(later: Lineage, earlier: Lineage) -> bool:
    """Whether the content alone shows it, as for a file that was copied by hand, or whose records were lost."""
    if later.marks[: len(earlier.marks)] == earlier.marks:
        return True
    if earlier.marks[: len(later.marks)] == later.marks:
        return False
    if later.is_deleted and earlier.mark in later.marks and earlier.mark not in (DELETED, *earlier.marks[:-1]):
        return True  # who deleted it had seen that content
    in_both = [each for each in later.marks if each in earlier.marks]
    return in_both[-1:] == [earlier.mark]


def _thinned(spans: list[tuple[int, int]]) -> Spans:
    """Joins the spans that overlap. Of too many, it joins those whose gap is the shortest for its age."""
    apart: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if apart and first <= apart[-1][1]:
            apart[-1] = (apart[-1][0], max(last, apart[-1][1]))
        else:
            apart.append((first, last))

    def weight(index: int) -> float:
        return (apart[index][0] - apart[index - 1][1]) / (apart[-1][1] - apart[index][0] + _TICKS)

    while len(apart) > _MAX_SPANS:
        index = min(range(1, len(apart)), key=weight)
        apart[index - 1 : index + 1] = [(apart[index - 1][0], apart[index][1])]
    return tuple(apart)
