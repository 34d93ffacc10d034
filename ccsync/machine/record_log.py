"""Records in a machine's state folder, by key. They are facts, and no cache: what it has exchanged, and given up.

The file has a line for each change, and the last one of a key counts. So a change is one append, which needs no lease,
and of another machine's file only the new end is fetched.
"""

import contextlib
import json
import threading
from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import msgspec

from ccsync.cache import Table
from ccsync.files.interface import Files, Move, Range, Stat, Write, raise_first
from ccsync.files.spool import Spool
from ccsync.files.streams import from_bytes
from ccsync.machine.walker import temporary_name

T = TypeVar("T")

_END = b"\t."  # a line without it was cut short
_OVERLAP = 512
_WORTH_COMPACTING = 1 << 18


def encoded(record: object) -> bytes:
    """Returns a record as `save` takes it. None removes its key."""
    if record is None:
        return b""
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # a name that is no UTF-8
        return json.dumps(msgspec.to_builtins(record)).encode()


class RecordLog:
    """Reads the file when it is first asked. After that it shows only the changes that are saved through it."""

    def __init__(
        self,
        files: Files,
        path: str,
        copies: Table[bytes],
        listed: Mapping[str, Stat] | None,
        report: Callable[[OSError], None],
    ) -> None:
        """`listed` has the entries of its folder, where those are known. `copies` keeps another machine's file."""
        self._files, self.path, self._copies, self._listed, self._report = files, path, copies, listed, report
        self._name = path.replace("\\", "/").rpartition("/")[2]
        self._folder = path.removesuffix(self._name)[:-1]
        self._loaded: dict[bytes, bytes] | None = None
        self._sorted: list[bytes] | None = None
        self._copy = b""  # of another machine's file
        self._size = 0  # of the file, as far as this knows it
        self._is_unreadable = False
        self._lock = threading.RLock()

    def raw(self, key: str) -> bytes:
        return self._values().get(_quoted(key), b"")

    def get(self, key: str, record_type: type[T]) -> T | None:
        """Returns None also for a record that is damaged."""
        with contextlib.suppress(ValueError):
            if data := self.raw(key):
                return msgspec.json.decode(data, type=record_type)
        return None

    def keys(self, prefix: str) -> list[str]:
        """Returns the rest of each key that has this start."""
        with self._lock:
            keys = self._sorted = self._sorted or sorted(self._values())
        start = _quoted(prefix)[:-1]
        found = []
        for key in keys[bisect_left(keys, start) : bisect_left(keys, start + b"\xff")]:
            with contextlib.suppress(ValueError):
                found.append(json.loads(key).removeprefix(prefix))
        return found

    def with_prefix(self, prefix: str, record_type: type[T]) -> dict[str, T]:
        """Returns the records whose keys have this start, by the rest of each key."""
        return {rest: record for rest in self.keys(prefix) if (record := self.get(prefix + rest, record_type))}

    def save(self, records: Mapping[str, bytes]) -> None:
        """Adds those that differ from what it has. Raises OSError."""
        with self._lock:
            values = self._values()
            changes = {_quoted(key): data for key, data in records.items() if data != self.raw(key)}
            if not changes or self._is_unreadable:
                return
            self._size += self._append(changes)
            for key, data in changes.items():
                values.pop(key, None)
                if data:
                    values[key] = data
            self._sorted = None
            if not values or self._size > 2 * sum(map(len, (*values, *values.values()))) + _WORTH_COMPACTING:
                self.compact(lambda records: records)

    def add(self, records: Mapping[str, bytes]) -> None:
        """Adds records without reading the file. Raises OSError."""
        with self._lock:
            self._append({_quoted(key): data for key, data in records.items()})
            self._loaded = self._sorted = self._listed = None

    def size(self) -> int:
        found = self._listed.get(self._name) if self._listed is not None else self._files.stat([self.path])[0]
        return found.size if found else 0

    def compact(self, kept: Callable[[dict[bytes, bytes]], dict[bytes, bytes]]) -> None:
        """Writes the file anew, unless another run has added to it. `kept` gets the records, the oldest first."""
        values = kept(self._values())
        data, temporary = _lines(values), self.path.removesuffix(self._name) + temporary_name()
        raise_first(self._files.write([Write(temporary, from_bytes(data))]))
        self._files.flush([temporary])
        (found,) = self._files.stat([self.path])
        if found and found.size == self._size and not self._is_unreadable:
            raise_first(self._files.rename([Move(temporary, self.path)]))
            raise_first(self._files.remove([] if values else [self.path]))
            self._files.flush([self._folder])
            self._loaded, self._sorted, self._size = values, None, len(data) if values else 0
        else:
            self._files.remove([temporary])

    def _append(self, values: Mapping[bytes, bytes]) -> int:
        data = _lines(values)
        write = partial(self._files.write, [Write(self.path, from_bytes(data), append=True)])
        failures = write()
        if isinstance(failures[0], FileNotFoundError):
            self._files.make_folders([self._folder])
            failures = write()
        raise_first(failures)
        if not self._files.remote:  # there it would cost each turn two more round trips
            self._files.flush([self.path])
        elif self._loaded is not None and len(self._copy) == self._size:
            self._copy += data
            self._copies.put(self._copy, self.path)
        return len(data)

    def _values(self) -> dict[bytes, bytes]:
        with self._lock:
            if self._loaded is None:
                try:
                    data = self._read()
                except OSError as error:
                    self._report(error)
                    data, self._is_unreadable = b"", True
                self._loaded, self._size = _PARSER.records_in(data), len(data)
            return self._loaded

    def _read(self) -> bytes:
        size = self.size()
        if not size:
            return b""
        if not self._files.remote:
            return self._fetch(0, size)
        known = self._copies.get(self.path) or b""
        start = max(len(known) - _OVERLAP, 0) if len(known) <= size else 0
        end = self._fetch(start, size)
        if start and not end.startswith(known[start:]):  # it has been compacted
            start, end = 0, self._fetch(0, size)
        self._copy = known[:start] + end
        if self._copy != known:
            self._copies.put(self._copy, self.path)
        return self._copy

    def _fetch(self, start: int, end: int) -> bytes:
        with Spool() as spool:
            (content,) = self._files.fetch([Range(self.path, start, end)], spool)
            return b"".join(content())


def _quoted(key: str) -> bytes:
    return json.dumps(key).encode()


def _lines(values: Mapping[bytes, bytes]) -> bytes:
    """The leading newline ends a line that a kill cut short."""
    return b"\n" + b"".join(b"%b\t%b%b\n" % (key, data, _END) for key, data in values.items())


class _Parser:
    """Remembers the last file. The service reads the same one for each turn, with a few more lines."""

    def __init__(self) -> None:
        self._last: tuple[bytes, dict[bytes, bytes]] = b"", {}

    def records_in(self, data: bytes) -> dict[bytes, bytes]:
        known, values = self._last
        if not (known.endswith(b"\n") and data.startswith(known)):
            known, values = b"", {}
        values = values.copy()
        for line in data[len(known) :].split(b"\n"):
            if line.endswith(_END):
                key, _, value = line.removesuffix(_END).partition(b"\t")
                values.pop(key, None)
                if value:
                    values[key] = value
        self._last = data, values
        return values.copy()


_PARSER = _Parser()
