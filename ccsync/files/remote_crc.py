"""Has another machine compute the CRC-32 of its files' starts, so that they need not be fetched to be compared."""

import struct
from collections.abc import Sequence

from ccsync.files.interface import Files, Range

# No standard program prints this CRC, but a gzip stream ends with it, and with the size.
_SCRIPT = 'while [ $# -gt 0 ]; do head -c "$1" < "$2" | gzip -1 | tail -c 8 | od -An -v -tu1; shift 2; done'
_ENDING = struct.Struct("<II")
_AT_ONCE = 100


def remote_crc32s(files: Files, starts: Sequence[Range]) -> list[int | None]:
    """Returns the CRC of each file up to the `end` of its range. None where that machine cannot tell."""
    found: list[int | None] = []
    for first in range(0, len(starts), _AT_ONCE):
        batch = starts[first : first + _AT_ONCE]
        words = [word for each in batch for word in (str(each.end), each.path)]
        done = None if files.windows else files.run(["sh", "-c", _SCRIPT, "sh", *words])
        try:
            endings = _ENDING.iter_unpack(bytes(map(int, done.output.split() if done else ())))
            pairs = list(zip(batch, endings, strict=True))
        except (ValueError, struct.error):
            found += [None] * len(batch)
        else:
            found += [crc32 if size == each.end % (1 << 32) else None for each, (crc32, size) in pairs]
    return found
