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


def descent(source: Lineage | None, held: Lineage | None) -> Descent:
    if held is None or not held.marks:
        return Descent.NEWER
    if source is None or not source.marks:
        return Descent.BOTH_CHANGED
    if source.marks[-1] == held.marks[-1]:
        return Descent.SAME
    newer, older = held.marks[-1] in source.marks, source.marks[-1] in held.marks
    if newer and older:  # one side went back to an earlier version, or both kept their own in a conflict
        newer = (source.generation, source.marks[-1]) > (held.generation, held.marks[-1])
    if newer or older:
        return Descent.NEWER if newer else Descent.OLDER
    return Descent.BOTH_CHANGED


def lines_of_both(held: bytes, source: bytes) -> bytes:
    """`held`, followed by the lines that only `source` has."""
    present = set(held.splitlines())
    extra = [line for line in source.splitlines() if line.strip() and line not in present]
    if not extra:
        return held
    newline = b"\r\n" if b"\r\n" in held else b"\n"
    return held + (b"" if held.endswith(b"\n") or not held else newline) + newline.join(extra) + newline
