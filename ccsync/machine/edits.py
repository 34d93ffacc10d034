"""Changes to a machine's files, as values."""

import hashlib
import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from ccsync.files.interface import Failures, Stat
from ccsync.model.inventory import Content

Stamp = tuple[int, float]  # size and mtime


def stamp_of(found: Stat | None) -> Stamp | None:
    """Returns what tells whether a file has changed. None stands for no file."""
    return (found.size, found.mtime) if found else None


class Edit(Struct, eq=False):
    """Creates, replaces, extends or removes one file."""

    path: str
    content: Content | None  # None removes the file
    expected: Stamp | None = None  # None: no such file
    mtime: float = field(default_factory=lambda: int(time.time()))
    keep: int | None = None  # the content follows this many of the file's own bytes
    otherwise: Literal["fail", "append anyway", "skip"] = "fail"  # if the file is not as expected
    executable: bool = False
    restores: bool = False  # an earlier state, and so its mtime too
    optional: bool = False  # if this file is not accessible, the rest of its transaction goes on
    records: dict[str, str] = {}  # what `undo` is to set records of the machine to, by their keys
    # The commit fills these in.
    written: int = 0
    sha256: str = ""  # of the content, if a file may be replaced
    dropped: bool = False
    error: Exception | None = None  # why an optional edit was dropped

    def __post_init__(self) -> None:
        # Every machine's cache goes by size and mtime, and a change may keep the size.
        if self.expected and not self.restores:
            self.mtime = max(self.mtime, int(self.expected[1]) + 1)

    @property
    def after(self) -> Stamp | None:
        return ((self.keep or 0) + self.written, self.mtime) if self.content else None

    def measured(self) -> Iterator[bytes]:
        """Yields the content, and fills in its size and hash."""
        assert self.content
        digest = hashlib.sha256()
        for chunk in self.content():
            self.written += len(chunk)
            if self.expected:
                digest.update(chunk)
            yield chunk
        self.sha256 = digest.hexdigest()


class Staged(Struct):
    """The temporary files into which another process has written the contents of some edits."""

    paths: list[str]
    failures: Failures
    new_folders: list[str]


class Transaction(Struct, eq=False):
    """Edits that belong together. The last one lands only after all the others have."""

    ids: tuple[str, ...]
    title: str
    edits: list[Edit]
    error: Exception | None = None
    staged: Staged | None = None
    goes_first: bool = False  # it is on disk before the others of its commit begin, and they fail if it does
