"""The versions of text files that a machine has exchanged, for merging from. It keeps only hashes of their lines."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from ccsync.files.interface import Files, read_small
from ccsync.files.private import name_for
from ccsync.machine.record_log import RecordLog, encoded
from ccsync.model.lineage import Lineage
from ccsync.model.outline import unpacked
from ccsync.model.text_merge import LINE_SIZE, MAX_BYTES, Lines, decoded

_MAX_LOG_BYTES = 16 << 20
_ALWAYS_KEPT = 10  # versions of each file. Of the others, the newest stay within a quarter of that size


class Base(Struct, frozen=True):
    lineage: Lineage
    packed_lines: bytes

    @classmethod
    def of(cls, lineage: Lineage, data: bytes) -> "Base | None":
        text = decoded(data)
        return cls(Lineage(lineage.marks[-1:], lineage.stamps), b"".join(text.hashes)) if text else None

    @property
    def lines(self) -> Lines:
        return unpacked(self.packed_lines, LINE_SIZE)


class Exchanged(NamedTuple):
    """A version of the file at `path`."""

    path: str
    lineage: Lineage
    sha256: str
    data: bytes | None = None  # None if it is what the file holds now


class MergeBases:
    def __init__(self, files: Files, log: RecordLog) -> None:
        self._files, self._log = files, log

    def of(self, path: str) -> list[Base]:
        return list(self._log.with_prefix(f"{name_for(path)} ", Base).values())

    def add(self, versions: Sequence[Exchanged]) -> None:
        """Without one, the cost is a collision in place of a merge. So a failure is passed over."""
        paths = list({version.path for version in versions if version.data is None})
        on_disk = dict(zip(paths, read_small(self._files, paths, MAX_BYTES), strict=True)) if paths else {}
        records = {}
        for path, lineage, sha256, given in versions:
            data = on_disk[path] if given is None else given
            if data is not None and hashlib.sha256(data).hexdigest() == sha256 and (base := Base.of(lineage, data)):
                records[f"{name_for(path)} {name_for(repr(base.lineage))}"] = encoded(base)
        if records:
            with contextlib.suppress(OSError):
                if self._log.size() > _MAX_LOG_BYTES:
                    self._log.compact(_newest)
                self._log.add(records)


def _newest(records: dict[bytes, bytes]) -> dict[bytes, bytes]:
    kept, by_file, size = [], Counter[bytes](), 0
    for key, data in reversed(records.items()):
        file = key.partition(b" ")[0]
        by_file[file] += 1
        size += len(data)
        if by_file[file] <= _ALWAYS_KEPT or size < _MAX_LOG_BYTES // 4:
            kept.append((key, data))
    return dict(reversed(kept))
