"""Files' bytes as the parts of a stream. Small files share a part, and a file that cannot be read fails alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ccsync.errors import ITEM_ERRORS
from ccsync.far.link import Link
from ccsync.far.wire import Failure
from ccsync.files.interface import CHUNK
from ccsync.files.spool import Piece, Spool, Spooled
from ccsync.model.inventory import Content

Part = list[tuple[int, bytes | Failure]]  # by the file's position


def parts_of(contents: Sequence[Content]) -> Iterator[Part]:
    part: Part = []
    size = 0
    for position, content in enumerate(contents):
        try:
            for chunk in content():
                for start in range(0, len(chunk), CHUNK):
                    piece = chunk[start : start + CHUNK]
                    part.append((position, piece))
                    size += len(piece)
                    if size >= CHUNK // 2:
                        yield part
                        part, size = [], 0
        except ITEM_ERRORS as error:
            part.append((position, Failure.of(error)))
    yield part


def received(parts: Iterable[Part], limits: Sequence[int], spool: Spool, link: Link) -> list[Spooled | Exception]:
    """Returns each file's bytes or its error. `limits` has the most that each may be."""
    pieces: dict[int, list[Piece]] = defaultdict(list)
    errors: dict[int, Exception] = {}
    room = dict(enumerate(limits))
    for part in parts:
        for position, data in part:
            if isinstance(data, Failure):
                errors[position] = data.error()
                continue
            room[position] = room.get(position, -1) - len(data)
            if room[position] < 0:
                raise link.refusal("more than was asked for")
            try:
                pieces[position].append(spool.put(data))
            except OSError as error:  # the disk on this side
                errors[position] = error
    return [errors.get(position) or Spooled(spool, pieces[position]) for position in range(len(limits))]
