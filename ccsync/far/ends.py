"""Guesses what the other machine lacks after a turn, to send it along with the push and spare a round trip."""

import contextlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from ccsync.errors import ITEM_ERRORS
from ccsync.far.methods import End, Handle
from ccsync.model.inventory import Inventory, Want
from ccsync.model.items import File, Session

_FILE_BYTES, _PUSH_BYTES = 32 << 10, 128 << 10  # what was sent before costs next to nothing: the link compresses
_TURN_SECONDS = 600


def likely_ends(source: Inventory, sessions: Mapping[Handle, Session]) -> list[End]:
    """Returns the ends of the files that have changed lately. Of a session whose own do not fit, there are none."""
    ends, room = list[End](), _PUSH_BYTES
    for handle, session in sessions.items():
        wants = list(_wants(session))
        size = sum(session.files[name].size - start for _, name, start in wants)
        if size <= room:
            room -= size
            with contextlib.suppress(*ITEM_ERRORS), source.fetch(wants) as contents:  # it fails again when asked for
                for (_, name, start), content in zip(wants, contents, strict=True):
                    ends.append(End(handle, name, start, b"".join(content())))
    return ends


def _wants(session: Session) -> Iterator[Want]:
    for name, file in session.files.items():
        start = _start_of_end(file)
        if file.mtime > session.mtime - _TURN_SECONDS and 0 < file.size - start <= _FILE_BYTES:
            yield Want(session, name, start)


def _start_of_end(file: File) -> int:
    """Returns where the last turns of a transcript begin that fit. Any other file goes whole."""
    if file.outline is None:
        return 0
    offset_after = file.outline.offset_after
    return offset_after(bisect_left(range(file.outline.turns), file.size - _FILE_BYTES, key=offset_after))
