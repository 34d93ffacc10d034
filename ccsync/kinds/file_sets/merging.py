"""Finds the version that two copies of a text file have in common, and merges them from it."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ccsync.errors import ITEM_ERRORS
from ccsync.kinds.base import Transfer
from ccsync.kinds.file_sets.item import FileSet
from ccsync.machine.merge_bases import Base
from ccsync.model.inventory import Want
from ccsync.model.lineage import DELETED, Lineage, covers, is_latest_in_common, joined
from ccsync.model.text_merge import decoded, merged, merged_text

_MAX_FETCHED = 8
_PROSE = (".md", ".txt")


class Version(NamedTuple):
    data: bytes
    lineage: Lineage


class Merged(NamedTuple):
    data: bytes
    executable: bool


def merged_file(
    name: str, ours: Version, theirs: Version, base: Base | None, *, is_index: bool, forced: bool = False
) -> Merged | None:
    """Returns the merge, or None for a collision. A `forced` one keeps our lines where the two collide."""
    bits = {ours.lineage.is_executable, theirs.lineage.is_executable}
    executable = bits.pop() if len(bits) == 1 else not (base and base.lineage.is_executable)
    if ours.data == theirs.data:
        return Merged(ours.data, executable)
    own, other = decoded(ours.data), decoded(theirs.data)
    if not (own and other and base and (base.lines or is_index)):
        return None
    data = merged_text(base.lines, own, other, is_prose=name.lower().endswith(_PROSE), forced=forced)
    if data is None or (_is_json(ours.data) and _is_json(theirs.data) and not _is_json(data)):
        return None
    return Merged(data, executable)


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True


def find_base(
    name: str, path: str, one: Lineage, other: Lineage, offered: Sequence[FileSet], transfer: Transfer
) -> Base | None:
    """Returns the latest version that went into both, from the machine's own or else the source's.

    An earlier one will not do: a line that came after it, and that one side has taken out again, would come back.
    """
    known = transfer.dest.sync_state.bases.of(path)
    base = _base_among(known, one, other)
    for stored in islice(_stored_versions(name, one, other, offered, transfer), _MAX_FETCHED) if not base else ():
        known.append(stored)
        if base := _base_among(known, one, other):
            break
    return base


def _stored_versions(
    name: str, one: Lineage, other: Lineage, offered: Sequence[FileSet], transfer: Transfer
) -> Iterator[Base]:
    seen, content = [], _content_in_common(one, other)
    for item in {item.id: item for item in offered}.values():
        for version in transfer.source.earlier_versions(item):
            lineage = version.files[name].lineage if name in version.files else None
            if lineage is None or lineage in seen:
                continue
            seen.append(lineage)
            if (covers(one, lineage) and covers(other, lineage)) or lineage.mark == content:
                with contextlib.suppress(*ITEM_ERRORS):
                    yield from filter(None, [Base.of(lineage, transfer.read(Want(version, name)))])


def _base_among(known: Sequence[Base], one: Lineage, other: Lineage) -> Base | None:
    if is_latest_in_common(Lineage(), one, other):  # they have never met, though one may be a copy of the other
        content = _content_in_common(one, other)
        return next((base for base in known if base.lineage.mark == content), None) if content else Base(Lineage(), b"")
    latest: list[Base] = []
    for base in known:
        is_common = covers(one, base.lineage) and covers(other, base.lineage)
        if is_common and not any(covers(each.lineage, base.lineage) for each in latest):
            latest = [*(each for each in latest if not covers(base.lineage, each.lineage)), base]
    result = latest[0] if latest else None
    for base in latest[1:]:  # each side has merged these by itself
        result = result and _merged_bases(result, base, known)
    return result if result and is_latest_in_common(result.lineage, one, other) else None


def _merged_bases(one: Base, other: Base, known: Sequence[Base]) -> Base | None:
    lineage = joined(one.lineage, other.lineage)
    if one.packed_lines == other.packed_lines:
        return Base(lineage, one.packed_lines)
    base = _base_among(known, one.lineage, other.lineage)
    lines = merged(base.lines, one.lines, other.lines, lambda first, second: first + second) if base else None
    return None if lines is None else Base(lineage, b"".join(lines))


def _content_in_common(one: Lineage, other: Lineage) -> str:
    return next((each for each in reversed(one.marks) if each in other.marks and each != DELETED), "")
