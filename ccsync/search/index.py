"""The index of one source: an SQLite file with what was said, and where each word stands. It is only a cache."""

import contextlib
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ccsync.errors import CcsyncError
from ccsync.files.locks import WAIT_SECONDS
from ccsync.files.private import open_private, private_folder
from ccsync.search.blocks import Block, Contents, Rank, unpacked

VERSION = 2  # raise it when the schema changes, or what is indexed

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS stamps (session TEXT PRIMARY KEY, stamp BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copies (id INTEGER PRIMARY KEY, session TEXT, active REAL, title TEXT, about BLOB);
CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, copy INTEGER, name TEXT, length INTEGER, mark BLOB);
CREATE TABLE IF NOT EXISTS blocks (id INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER, copy INTEGER, packed BLOB);
CREATE INDEX IF NOT EXISTS copies_of_session ON copies (session, active, title);
CREATE INDEX IF NOT EXISTS files_of_copy ON files (copy);
CREATE INDEX IF NOT EXISTS blocks_of_file ON blocks (file, copy);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, content='', columnsize=0, tokenize='ascii');
INSERT INTO words (words, rank) VALUES ('hashsize', {16 << 20}), ('automerge', 16), ('crisismerge', 32);
PRAGMA user_version = {VERSION};
COMMIT;
"""
# A document's id is its block's, then its number in the block, then its rank.
_RANK_BITS, _BLOCK_SHIFT = 3, 13
RANK_MASK = (1 << _RANK_BITS) - 1


class DamagedIndex(Exception):
    """The file is damaged, or another release's."""


class UnusableIndex(CcsyncError):
    """The file cannot be written, or has been deleted while it was open."""


class About(Struct):
    """What a result shows of a session."""

    title: str
    project: str
    short_project: str
    branch: str
    machine: str
    last_prompt: str
    version: str  # of a store, where that has several halves of the session


class Copy(NamedTuple):
    """A session, or one half of one that has diverged."""

    id: int
    session_id: str
    active: float
    title: str


class IndexedFile(NamedTuple):
    """How much of a file is in the index."""

    id: int
    copy: int
    name: str
    length: int  # in turns, or for saved output in bytes
    mark: bytes  # a hash of those turns. Empty while the file is being added


def block_of(document: int) -> int:
    return document >> _BLOCK_SHIFT


def number_of(document: int) -> int:
    return (document & ((1 << _BLOCK_SHIFT) - 1)) >> _RANK_BITS


def document_id(block: int, number: int, rank: Rank) -> int:
    return block << _BLOCK_SHIFT | number << _RANK_BITS | rank


@contextlib.contextmanager
def opened(path: Path | None) -> Iterator["Index"]:
    """Opens an index, or makes it. With no path, it lasts only for the block."""
    try:
        if path:
            private_folder(path.parent)
            os.close(open_private(str(path), os.O_CREAT | os.O_RDWR))
        with contextlib.closing(sqlite3.connect(path or "", timeout=WAIT_SECONDS)) as connection:
            yield Index(connection, path)
    except (sqlite3.DatabaseError, OSError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise DamagedIndex from error
        if "no such module" in str(error):
            raise CcsyncError("this Python's SQLite lacks FTS5", "Install ccsync with another Python.") from None
        hint = "It is only a cache. Check the permissions and the free space there, or delete it."
        raise UnusableIndex(f"the search index {path or 'of this run'} cannot be used: {error}", hint) from None


def delete(path: Path) -> None:
    for each in (path.with_name(f"{path.name}-journal"), path):
        each.unlink(missing_ok=True)


class Index:
    """Reads and changes the tables. Changes last once they are committed."""

    def __init__(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self._connection, self._run, self.path = connection, connection.execute, path
        (version,) = self._run("PRAGMA user_version").fetchone()
        if version == 0:
            connection.executescript(_SCHEMA)
        elif version != VERSION:
            raise DamagedIndex
        self._run("PRAGMA secure_delete = ON")

    # Reading

    @contextlib.contextmanager
    def steady(self) -> Iterator[None]:
        """Keeps other runs from changing it during the block."""
        self._run("BEGIN")
        try:
            yield
        finally:
            self._connection.rollback()

    def stamps(self) -> dict[str, bytes]:
        """Returns what each session's files were like when it was indexed. Empty for one that is not complete."""
        return dict(self._run("SELECT session, stamp FROM stamps"))

    def copies(self) -> list[Copy]:
        return list(map(Copy._make, self._run("SELECT id, session, active, title FROM copies")))

    def about(self, copy: int) -> About:
        (packed,) = self._run("SELECT about FROM copies WHERE id = ?", (copy,)).fetchone()
        return msgspec.msgpack.decode(packed, type=About)

    def files_of(self, session_id: str) -> list[IndexedFile]:
        query = "SELECT files.* FROM copies JOIN files ON files.copy = copies.id WHERE session = ?"
        return list(map(IndexedFile._make, self._run(query, (session_id,))))

    def copies_by_block(self) -> dict[int, int]:
        return dict(self._run("SELECT id, copy FROM blocks INDEXED BY blocks_of_file"))

    def documents(self, phrase: str) -> list[int]:
        return [document for (document,) in self._run("SELECT rowid FROM words WHERE words MATCH ?", (phrase,))]

    def block(self, block: int) -> tuple[Contents, str]:
        """Returns a block's contents, and the name of its file."""
        query = "SELECT packed, name FROM blocks JOIN files ON files.id = file WHERE blocks.id = ?"
        packed, name = self._run(query, (block,)).fetchone()
        try:
            return unpacked(packed), name
        except ValueError as error:
            raise DamagedIndex from error

    # Changing

    def commit(self) -> None:
        self._connection.commit()

    def roll_back(self) -> None:
        self._connection.rollback()

    def set_stamp(self, session_id: str, stamp: bytes) -> None:
        self._run("REPLACE INTO stamps VALUES (?, ?)", (session_id, stamp))

    def put_copy(self, copy: int | None, session_id: str, active: float, about: About) -> int:
        values = (copy, session_id, active, about.title, msgspec.msgpack.encode(about))
        return self._run("REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", values).lastrowid or 0

    def add_file(self, copy: int, name: str) -> int:
        return self._run("INSERT INTO files VALUES (NULL, ?, ?, 0, x'')", (copy, name)).lastrowid or 0

    def set_length(self, file: int, length: int, mark: bytes) -> None:
        self._run("UPDATE files SET length = ?, mark = ? WHERE id = ?", (length, mark, file))

    def add_blocks(self, file: int, copy: int, blocks: Sequence[Block]) -> None:
        for packed, words in blocks:
            block = self._run("INSERT INTO blocks VALUES (NULL, ?, ?, ?)", (file, copy, packed)).lastrowid or 0
            self._connection.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", _rows(block, words))

    def remove_file(self, file: int) -> None:
        for (block,) in self._run("SELECT id FROM blocks WHERE file = ? ORDER BY id", (file,)).fetchall():
            # The table has no text of its own, so it must be told again which words it is to drop.
            rows = _rows(block, self.block(block)[0].words())
            self._connection.executemany("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", rows)
        self._run("DELETE FROM blocks WHERE file = ?", (file,))
        self._run("DELETE FROM files WHERE id = ?", (file,))

    def keep_copies(self, session_id: str, kept: Collection[int]) -> None:
        """Removes a session's other copies."""
        for file in self.files_of(session_id):
            if file.copy not in kept:
                self.remove_file(file.id)
        for (copy,) in self._run("SELECT id FROM copies WHERE session = ?", (session_id,)).fetchall():
            if copy not in kept:
                self._run("DELETE FROM copies WHERE id = ?", (copy,))

    def remove_sessions(self, ids: Collection[str], *, leave_no_trace: bool) -> None:
        """Without `leave_no_trace`, their words stay in the file until SQLite next merges that part of it."""
        for session_id in ids:
            self.keep_copies(session_id, ())
            self._run("DELETE FROM stamps WHERE session = ?", (session_id,))
        if ids and leave_no_trace:
            self._run("INSERT INTO words (words) VALUES ('optimize')")
        self.commit()


def _rows(block: int, words: Sequence[tuple[Rank, str]]) -> list[tuple[int, str]]:
    return [(document_id(block, number, rank), text) for number, (rank, text) in enumerate(words)]
