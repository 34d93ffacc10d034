"""The undo journal: what each run changed on a machine, and the bytes that it replaced. Written before the change."""

import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from ccsync.files.interface import Write, raise_first
from ccsync.files.local import LocalFiles
from ccsync.files.private import private_folder
from ccsync.files.streams import holding
from ccsync.model.endpoint import Content
from ccsync.model.items import Work

MOST_RUNS = 20
MOST_BYTES = 512 << 20

Stamp = tuple[int, float]  # size and mtime


class Header(Struct, tag="run"):
    machine: str
    url: str  # empty for this machine
    time: float


class FileEntry(Struct, tag="file", omit_defaults=True):
    ids: tuple[str, ...]  # what must be taken back together
    title: str
    path: str
    before: Stamp | None
    after: Stamp | None
    keep: int | None = None  # set if the file was appended to: how many of its bytes stayed
    saved: str = ""  # the file in this run's folder that holds the bytes that went
    executable: bool = False


class FoldersEntry(Struct, tag="folders"):
    created: list[str]


class CodeEntry(Struct, tag="code"):
    checkout: str
    before: Work
    after: Work
    branch_was: str  # the commit that the incoming branch pointed at
    worktree_of: str  # set if the checkout was made by this run


Entry = Header | FileEntry | FoldersEntry | CodeEntry
_local = LocalFiles()


class Journal:
    """One run's record. Its folder appears with the first change."""

    def __init__(self, folder: Path, machine: str, url: str) -> None:
        self._runs, self._header = folder, Header(machine, url, time.time())
        self._folder: Path | None = None
        self._saved = 0
        self._lock = threading.Lock()

    def record(self, entries: Sequence[tuple[Entry, Content | None]]) -> None:
        if not entries:
            return
        with self._lock:
            lines: list[Entry] = [] if self._folder else [self._header]
            self._folder = self._folder or self._start()
            writes = []
            for entry, content in entries:
                if content and isinstance(entry, FileEntry):
                    self._saved += 1
                    entry.saved = f"saved-{self._saved}"
                    writes.append(Write(str(self._folder / entry.saved), content))
                lines.append(entry)
            raise_first(_local.write(writes))
            # The leading newline ends a line that a full disk cut short.
            data = b"\n" + msgspec.json.Encoder().encode_lines(lines)
            writes.append(Write(str(self._folder / "journal"), holding(data), append=True))
            raise_first(_local.write(writes[-1:]))
            _local.flush([*(write.path for write in writes), str(self._folder), str(self._runs)])

    def _start(self) -> Path:
        runs = all_runs(private_folder(self._runs))
        size = 0
        for age, run in enumerate(runs, start=1):
            size += sum(file.stat().st_size for file in run.iterdir())
            if age >= MOST_RUNS or size > MOST_BYTES:
                shutil.rmtree(run)
        return private_folder(self._runs / f"{int(runs[0].name) + 1 if runs else 1:08}")


def all_runs(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("[0-9]" * 8), reverse=True)


def read_run(run: Path) -> list[Entry]:
    """Empty once the run has been taken back."""
    entries = []
    for line in (run / "journal").read_bytes().split(b"\n") if (run / "journal").exists() else ():
        try:
            entries.append(msgspec.json.decode(line, type=Entry))
        except ValueError:  # cut short, so its change was never made
            continue
    return entries
