"""The rule for things with no transcript to follow: the side that changed since the last exchange wins."""

from enum import Enum, auto

from ccsync.model.items import Lineage

_MAX_MARKS = 200


class Descent(Enum):
    """How the source's version relates to the destination's."""

    SAME = auto()
    NEWER = auto()
    OLDER = auto()
    BOTH_CHANGED = auto()


def mark(digest: str) -> str:
    """Returns the short form of a hash, by which a lineage remembers a version."""
    return digest[:16]


def advanced(lineage: Lineage | None, digest: str) -> Lineage:
    """Returns `lineage` with the version of this hash as its latest."""
    lineage = lineage or Lineage()
    if lineage.marks[-1:] == (mark(digest),):
        return lineage
    generation = max(lineage.generation, lineage.own_generation) + 1
    return Lineage(generation, (*lineage.marks, mark(digest))[-_MAX_MARKS:])


def joined(kept: Lineage, absorbed: Lineage | None) -> Lineage:
    """Returns `kept` as a successor of every version in `absorbed` too. Its latest version stays the latest."""
    if absorbed is None:
        return kept
    earlier = [item for item in absorbed.marks if item not in kept.marks]
    marks = (*kept.marks[:-1], *earlier, kept.marks[-1])
    min_generation = absorbed.generation + 1 if earlier else absorbed.generation
    return Lineage(
        max(kept.generation, min_generation), marks[-_MAX_MARKS:], max(kept.own_generation, absorbed.own_generation)
    )


def adopted(incoming: Lineage, replaced: Lineage | None) -> Lineage:
    """Returns the lineage of a copy that was replaced by the incoming version.

    It keeps that version's generation. Were it raised, taking a version would count as an edit, and would beat its
    author's going back to what this copy held before.
    """
    both = joined(incoming, replaced)
    return Lineage(incoming.generation, both.marks, max(both.generation, both.own_generation))


def descent(source: Lineage | None, dest: Lineage | None) -> Descent:
    """Returns how `source` relates to `dest`: a side is newer if it has been through the other's latest version."""
    if dest is None or not dest.marks:
        return Descent.NEWER
    if source is None or not source.marks:
        return Descent.BOTH_CHANGED
    source_latest, dest_latest = source.marks[-1], dest.marks[-1]
    if source_latest == dest_latest:
        return Descent.SAME
    source_saw_dest = dest_latest in source.marks
    dest_saw_source = source_latest in dest.marks
    if source_saw_dest and dest_saw_source:
        # One side went back to an earlier version, or both kept their own in a conflict.
        source_wins = (source.generation, source_latest) > (dest.generation, dest_latest)
        return Descent.NEWER if source_wins else Descent.OLDER
    if source_saw_dest:
        return Descent.NEWER
    if dest_saw_source:
        return Descent.OLDER
    return Descent.BOTH_CHANGED


def lines_of_both(dest: bytes, source: bytes) -> bytes:
    """Returns `dest`, followed by the lines that only `source` has."""
    present = set(dest.splitlines())
    extra = [line for line in source.splitlines() if line.strip() and line not in present]
    if not extra:
        return dest
    newline = b"\r\n" if b"\r\n" in dest else b"\n"
    if dest and not dest.endswith(b"\n"):
        dest += newline
    return dest + newline.join(extra) + newline
