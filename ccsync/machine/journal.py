"""The undo journal: what each run changed on a machine, and the bytes that it replaced. Written before the change.

Runs lie in stacks, each a folder of numbered folders: those that `undo` can take back, those that `undo --redo` can,
and those of the service, which are kept only for the bytes in them.
"""

import contextlib
import logging
import secrets
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from ccsync.files.interface import Write, raise_first
from ccsync.files.local import LocalFiles
from ccsync.files.locks import locked
from ccsync.files.private import private_folder, write_atomically
from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Stamp
from ccsync.model.inventory import Content
from ccsync.model.times import DAY

log = logging.getLogger(__name__)

UNDO, REDO, AUTOMATIC = "undo", "redo", "automatic"
MAX_RUNS = 20
MAX_BYTES = 512 << 20
REDO_DAYS = 30  # what `undo` removed may be the only copy, so it stays at least this long


class Header(Struct, tag="run"):
    """Begins the entries for one machine. `sync` may have two."""

    machine: str
    url: str  # empty for this machine
    time: float
    command: str = ""
    pushes_to_store: bool = False  # which cannot be taken back


class FileEntry(Struct, tag="file", omit_defaults=True):
    """A change to one file."""

    ids: tuple[str, ...]  # what must be taken back together
    title: str
    path: str
    before: Stamp | None
    after: Stamp | None
    keep: int | None = None  # set if the file was appended to: how many of its bytes stayed
    saved: str = ""  # the file in this run's folder that holds the bytes that went
    executable: bool = False
    records: dict[str, str] = {}  # as in its edit


class NotMade(Struct, tag="not-made"):
    """Cancels the last entry for a file."""

    path: str


class FoldersEntry(Struct, tag="folders"):
    """Folders that were made, and go again if they are empty."""

    created: list[str]


class KindEntry(Struct):
    """A change that is not to a file. Its kind writes it as a Struct tagged with its own name, and takes it back."""

    type: str
    json: bytes = b""


_CommonEntry = Header | FileEntry | NotMade | FoldersEntry
_COMMON_TAGS = ("run", "file", "not-made", "folders")
JournalEntry = _CommonEntry | KindEntry
_local = LocalFiles()


class Section(Struct):
    """What one run did to one machine."""

    header: Header
    entries: list[JournalEntry]


class Journal(contextlib.ExitStack):
    """One run's record. Its folder appears with the first change, and is locked until the journal is closed."""

    def __init__(
        self, stack: Path, command: str, started: float | None = None, *, pushes_to_store: bool = False
    ) -> None:
        """`started` is given for an earlier run that is being undone or redone, perhaps in several goes."""
        super().__init__()
        self._stack, self._command, self._time = stack, command, started or time.time()
        self._pushes_to_store = pushes_to_store
        self._may_continue = started is not None
        self._folder: Path | None = None
        self._unwritten_header: Header | None = None
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return self._folder is None

    def begin(self, machine: str, url: str) -> None:
        """Says which machine the following entries are about."""
        self._unwritten_header = Header(machine, url, self._time, self._command, self._pushes_to_store)

    def record(self, entries: Sequence[tuple[Struct | msgspec.Raw, Content | None]]) -> None:
        """Writes entries to disk, each with the bytes that its change is about to replace."""
        if not entries:
            return
        with self._lock:
            self._folder = self._folder or self._open_folder()
            lines: list[Struct | msgspec.Raw] = [self._unwritten_header] if self._unwritten_header else []
            writes = []
            for entry, content in entries:
                if content and isinstance(entry, FileEntry):
                    entry.saved = f"saved-{secrets.token_hex(6)}"
                    writes.append(Write(str(self._folder / entry.saved), content))
                lines.append(entry)
            raise_first(_local.write(writes))
            # The leading newline ends a line that a full disk cut short.
            data = b"\n" + msgspec.json.Encoder().encode_lines(lines)
            writes.append(Write(str(self._folder / "journal"), from_bytes(data), append=True))
            raise_first(_local.write(writes[-1:]))
            self._unwritten_header = None
            _local.flush([*(write.path for write in writes), str(self._folder), str(self._stack)])

    def _open_folder(self) -> Path:
        with locked(private_folder(self._stack) / "lock"):
            runs = all_runs(self._stack)
            earlier = read_sections(runs[0]) if runs and self._may_continue else []
            if earlier and earlier[0].header.time == self._time:
                folder = runs[0]
            else:
                _trim(runs)
                folder = private_folder(self._stack / f"{int(runs[0].name) + 1 if runs else 1:08}")
            self.enter_context(locked(folder / "lock"))
        return folder


def _trim(runs: list[Path]) -> None:
    size = 0
    for age, run in enumerate(runs, start=1):
        with contextlib.suppress(OSError):
            size += sum(file.stat().st_size for file in run.iterdir())
            is_protected = run.parent.name == REDO and run.stat().st_mtime > time.time() - REDO_DAYS * DAY
            if (age >= MAX_RUNS or size > MAX_BYTES) and not is_protected:
                shutil.rmtree(run)


def all_runs(stack: Path) -> list[Path]:
    """Returns the runs in a stack, newest first."""
    return sorted(stack.glob("[0-9]" * 8), reverse=True)


def read_run(run: Path) -> list[JournalEntry]:
    """Returns a run's entries. There are none once it has been taken back."""
    path = run / "journal"
    *lines, _cut_short = (path.read_bytes() if path.exists() else b"").split(b"\n")
    entries = []
    for line in filter(None, lines):
        with contextlib.suppress(ValueError):
            entries.append(decode_entry(line))
    if len(entries) < sum(map(bool, lines)):
        log.warning("%s is damaged. What its unreadable lines describe cannot be taken back.", path)
    return entries


def decode_entry(line: bytes) -> JournalEntry:
    """Reads one line of a journal. Raises ValueError."""
    tag = msgspec.json.decode(line, type=KindEntry).type
    if tag not in _COMMON_TAGS:
        return KindEntry(tag, line)
    entry: JournalEntry = msgspec.json.decode(line, type=_CommonEntry)
    return entry


def is_used_up(run: Path) -> bool:
    """Whether the run has been taken back or skipped, or never came to record anything."""
    path = run / "journal"
    return not path.exists() or not path.stat().st_size


def read_sections(run: Path) -> list[Section]:
    """Returns a run's entries by machine, in the order in which they were made."""
    sections: list[Section] = []
    for entry in read_run(run):
        if isinstance(entry, Header):
            if not sections or sections[-1].header.url != entry.url:
                sections.append(Section(entry, []))
        elif sections and isinstance(entry, NotMade):
            _cancel(sections[-1].entries, entry.path)
        elif sections:
            sections[-1].entries.append(entry)
    return sections


def _cancel(entries: list[JournalEntry], path: str) -> None:
    for index in reversed(range(len(entries))):
        entry = entries[index]
        if isinstance(entry, FileEntry) and entry.path == path:
            del entries[index]
            return


def rewrite_run(run: Path, sections: Sequence[Section]) -> None:
    """Leaves only these entries in a run."""
    lines: list[object] = []
    for section in sections:
        if section.entries:
            lines.append(section.header)
        lines += [msgspec.Raw(entry.json) if isinstance(entry, KindEntry) else entry for entry in section.entries]
    write_atomically(run / "journal", msgspec.json.Encoder().encode_lines(lines))
