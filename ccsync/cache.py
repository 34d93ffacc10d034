"""What ccsync remembers of an endpoint to save time. Any of it can be deleted at any moment.

Each endpoint has one folder, with one SQLite database in it. A cache never fails a run: what cannot be read is not
there, what cannot be written is dropped, and a damaged database is started again.

A home may be on NFS, and in use by two hosts. So the database has a rollback journal, since a write-ahead log needs
shared memory; a connection lasts for one call; and each value has a checksum, in case the locks are not honoured.
"""

import contextlib
import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from zlib_ng import zlib_ng

from ccsync.errors import CcsyncError
from ccsync.files.private import cache_folder, folder_key, private_folder

T = TypeVar("T")
log = logging.getLogger(__name__)

HERE = "here"  # the key of the config directory itself
VERSION = 10  # raise it when the meaning of anything that is cached changes
_WAIT_SECONDS = 5  # for another run that is writing
_PASSING = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_TOOBIG")  # errors that are no sign of damage
_KEYS_AT_ONCE = 500
_LARGE_VALUE = 1 << 20
# With `auto_vacuum` and `secure_delete`, deleted text leaves the file too. A title must not outlast `store forget`.
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS entries (
    section BLOB, key BLOB, written REAL, checksum INTEGER, value BLOB, PRIMARY KEY (section, key)
);
"""
_SETTINGS = "PRAGMA secure_delete = FAST; PRAGMA synchronous = OFF;"
_INSERT = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, {})"
_DELETE = "DELETE FROM entries WHERE section = ? AND {}"

_Query = tuple[str, list[bytes]]  # a condition, and its parameters
_EVERY_ROW: _Query = ("", [])


class Cache(Struct, frozen=True):
    """The cache of one endpoint. The folder also holds what is too large for a row, such as the search index."""

    folder: Path

    @classmethod
    def of(cls, claude_dir: Path, key: str) -> "Cache":
        """Returns the cache that runs for one config directory keep of the endpoint with this key."""
        return cls(cache_folder() / f"{folder_key(claude_dir)}-{key}")

    @classmethod
    def all_of(cls, claude_dir: Path) -> list["Cache"]:
        return [cls(folder) for folder in cache_folder().glob(f"{folder_key(claude_dir)}-*")]

    def delete(self) -> None:
        """Raises if any of it stays."""
        try:
            if self.folder.exists():
                shutil.rmtree(self.folder)
        except OSError as error:
            hint = "It may hold prompts. Check its permissions, then run the command again."
            raise CcsyncError(f"the cache {self.folder} cannot be deleted: {error.strerror}", hint) from None

    def table(self, name: str, value_type: type[T]) -> "Table[T]":
        return Table(self.folder / "cache.sqlite", name, value_type)


class Table(Generic[T]):
    """Values of one type, by key. Threads may share it. Each call opens the database, so ask for many keys at once."""

    def __init__(self, path: Path, name: str, value_type: type[T]) -> None:
        self._path = path
        self._section = _to_bytes(name)
        self._value_type = value_type

    def get(self, key: str = "") -> T | None:
        """Returns a value. A table of one value needs no key."""
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[str]) -> dict[str, T]:
        """Returns the values of those keys that have one."""
        return dict(self.each(keys))

    def each(self, keys: Iterable[str]) -> Iterator[tuple[str, T]]:
        """Yields those keys that have a value, each with it. Only a few are in memory at once."""
        wanted = sorted(map(_to_bytes, keys))
        batches = [wanted[start : start + _KEYS_AT_ONCE] for start in range(0, len(wanted), _KEYS_AT_ONCE)]
        return self._values([(f"AND key IN ({','.join('?' * len(batch))})", batch) for batch in batches])

    def get_all(self) -> dict[str, T]:
        return dict(self._values([_EVERY_ROW]))

    def keys(self) -> set[str]:
        return {_to_text(key) for (key,) in self._rows("key", [_EVERY_ROW]) if isinstance(key, bytes)}

    def put(self, value: T, key: str = "") -> None:
        self.put_many({key: value})

    def put_many(self, values: Mapping[str, T]) -> None:
        def write(database: sqlite3.Connection) -> None:
            for key, value in values.items():
                data = _encoded(value)
                fields = (self._section, _to_bytes(key), time.time(), _checksum(_to_bytes(key), data))
                if len(data) < _LARGE_VALUE:
                    database.execute(_INSERT.format("?"), (*fields, data))
                    continue
                # As a parameter, it would be in memory three times.
                row = database.execute(_INSERT.format("zeroblob(?)"), (*fields, len(data))).lastrowid
                with database.blobopen("entries", "value", row or 0) as blob:
                    blob.write(data)

        if values:
            self._change(write)

    def remove(self, keys: Iterable[str]) -> None:
        rows = [(self._section, _to_bytes(key)) for key in keys]
        if rows and self._path.exists():
            self._change(lambda database: database.executemany(_DELETE.format("key = ?"), rows))

    def remove_older(self, seconds: float) -> None:
        """Removes what was written longer ago than this."""
        if self._path.exists():
            oldest = time.time() - seconds
            self._change(lambda database: database.execute(_DELETE.format("written < ?"), (self._section, oldest)))

    def _values(self, queries: list[_Query]) -> Iterator[tuple[str, T]]:
        decode = msgspec.msgpack.Decoder(self._value_type).decode
        for key, checksum, data in self._rows("key, checksum, value", queries):
            if isinstance(key, bytes) and isinstance(data, bytes) and checksum == _checksum(key, data):
                try:
                    yield _to_text(key), decode(data)
                except ValueError:
                    continue

    def _rows(self, columns: str, queries: list[_Query]) -> Iterator[tuple[object, ...]]:
        with self._forgiving():
            if queries and self._path.exists() and self._path.stat().st_size:
                with contextlib.closing(sqlite3.connect(self._path, timeout=_WAIT_SECONDS)) as database:
                    for condition, parameters in queries:
                        query = f"SELECT {columns} FROM entries WHERE section = ? {condition}"
                        yield from database.execute(query, [self._section, *parameters]).fetchall()

    def _change(self, change: Callable[[sqlite3.Connection], object]) -> None:
        with self._forgiving():
            private_folder(self._path.parent)
            with contextlib.suppress(FileExistsError):
                self._path.touch(mode=0o600, exist_ok=False)
            with contextlib.closing(sqlite3.connect(self._path, timeout=_WAIT_SECONDS)) as database:
                database.executescript(_SETTINGS)
                if database.execute("PRAGMA page_count").fetchone() <= (1,):
                    database.executescript(_SCHEMA)
                with database:
                    change(database)

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeDecodeError, sqlite3.Error) as error:
            log.debug("the cache %s cannot be used: %s", self._path, error)
            is_passing = isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(_PASSING)
            if not is_passing:
                with contextlib.suppress(OSError):
                    self._path.unlink()


def _encoded(value: object) -> bytes:
    try:
        return msgspec.msgpack.encode(value)
    except UnicodeEncodeError:  # a name that is no UTF-8
        return b""  # decodes as nothing, and takes the place of an older value


def _checksum(key: bytes, data: bytes) -> int:
    return zlib_ng.crc32(data, zlib_ng.crc32(key, VERSION))


def _to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
