"""Guesses what the other machine lacks after a turn, to send it along with the push and spare a round trip."""

import contextlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from ccsync.errors import ITEM_ERRORS
from ccsync.far.methods import End, Handle
from ccsync.kinds.file_sets.item import FileSet
from ccsync.model.inventory import Inventory, Want
from ccsync.model.items import File, Item

_FILE_BYTES, _PUSH_BYTES = 32 << 10, 128 << 10  # what was sent before costs next to nothing: the link compresses
_TURN_SECONDS = 600


def likely_ends(source: Inventory, items: Mapping[Handle, Item]) -> list[End]:
    """Returns the ends of sessions' files that have changed lately, and the settings, which a plan may read."""
    ends, room = list[End](), _PUSH_BYTES
    for handle, item in items.items():
        wants = list(_wants(item))
        size = sum(item.files[name].size - start for _, name, start in wants)
        if size <= room:
            room -= size
            with contextlib.suppress(*ITEM_ERRORS), source.fetch(wants) as contents:  # it fails again when asked for
                for (_, name, start), content in zip(wants, contents, strict=True):
                    ends.append(End(handle, name, start, b"".join(content())))
    return ends


def _wants(item: Item) -> Iterator[Want]:
    for name, file in item.files.items():
        if isinstance(item, FileSet):
            is_likely = item.is_settings(name)
        else:
            is_likely = item.is_primary and file.mtime > item.mtime - _TURN_SECONDS
        if is_likely and 0 < file.size - (start := _start_of_end(file)) <= _FILE_BYTES:
            yield Want(item, name, start)


def _start_of_end(file: File) -> int:
    """Returns where the last turns of a transcript begin that fit. Any other file goes whole."""
    if file.outline is None:
        return 0
    offset_after = file.outline.offset_after
    return offset_after(bisect_left(range(file.outline.turns), file.size - _FILE_BYTES, key=offset_after))
