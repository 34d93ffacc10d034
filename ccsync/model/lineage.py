"""The rule for things with no transcript to follow: the side that changed since the last exchange wins."""

from enum import Enum, auto

from ccsync.model.items import Lineage

_REMEMBERED = 200


class Descent(Enum):
    """Of the source to the destination."""

    SAME = auto()
    NEWER = auto()
    OLDER = auto()
    BOTH_CHANGED = auto()


def mark(digest: str) -> str:
    return digest[:16]


def advanced(lineage: Lineage | None, digest: str) -> Lineage:
    """`lineage`, ending in the version with this hash."""
    lineage = lineage or Lineage()
    if lineage.marks[-1:] == (mark(digest),):
        return lineage
    return Lineage(lineage.generation + 1, (*lineage.marks, mark(digest))[-_REMEMBERED:])


def joined(kept: Lineage, absorbed: Lineage | None) -> Lineage:
    """`kept`, now also succeeding every version of `absorbed`."""
    if absorbed is None:
        return kept
    earlier = [item for item in absorbed.marks if item not in kept.marks]
    marks = (*kept.marks[:-1], *earlier, kept.marks[-1])
    return Lineage(max(kept.generation, absorbed.generation + bool(earlier)), marks[-_REMEMBERED:])


def descent(source: Lineage | None, dest: Lineage | None) -> Descent:
    if dest is None or not dest.marks:
        return Descent.NEWER
    if source is None or not source.marks:
        return Descent.BOTH_CHANGED
    if source.marks[-1] == dest.marks[-1]:
        return Descent.SAME
    newer, older = dest.marks[-1] in source.marks, source.marks[-1] in dest.marks
    if newer and older:  # one side went back to an earlier version, or both kept their own in a conflict
        newer = (source.generation, source.marks[-1]) > (dest.generation, dest.marks[-1])
    if newer or older:
        return Descent.NEWER if newer else Descent.OLDER
    return Descent.BOTH_CHANGED


def lines_of_both(dest: bytes, source: bytes) -> bytes:
    """`dest`, followed by the lines that only `source` has."""
    present = set(dest.splitlines())
    extra = [line for line in source.splitlines() if line.strip() and line not in present]
    if not extra:
        return dest
    newline = b"\r\n" if b"\r\n" in dest else b"\n"
    return dest + (b"" if dest.endswith(b"\n") or not dest else newline) + newline.join(extra) + newline
