"""What is known of a machine's files, kept in shards by session, so that one session's turn loads little else."""

import contextlib
import re
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ccsync.files.private import load_cached, save_cached
from ccsync.model.items import File
from ccsync.model.outline import Outline

_SHARDS = 64
_OWNER = re.compile(r".*[/\\]([0-9a-f]{8})-[0-9a-f]{4}-")  # the last session id in a path
_OF_NO_SESSION = "other"


class _CachedFile(msgspec.Struct, omit_defaults=True, gc=False):
    """What the cache holds of a file. A change to it, or to what an outline means, needs a new CACHE_VERSION."""

    size: int
    mtime: float
    path: str
    sha256: str = ""
    outline: Outline | None = None
    settled_sha256: str = ""
    settled_crc32: int | None = None
    trusted_since: float = 0.0


class FileCache:
    """Descriptions of files, by path. Thread-safe.

    Beside each shard lies a small file with only its transcripts' projects, since most commands ask for all of those.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shards: dict[str, dict[str, File]] = {}
        self._loaded: dict[str, File] = {}  # of all those, which spares finding the shard of each path
        self._projects: dict[str, dict[str, Outline]] = {}
        self._changed: set[str] = set()
        self._lock = threading.Lock()

    def get(self, path: str) -> File | None:
        return self._loaded.get(path) or self._shard(_shard_of(path)).get(path)

    def project_outline(self, path: str) -> Outline | None:
        """Returns an outline of a transcript that has at least what tells its project."""
        name = _shard_of(path)
        if name in self._shards:
            file = self._shards[name].get(path)
            return file.outline if file else None
        if name not in self._projects:
            self._projects[name] = load_cached(self._folder / f"{name}.projects", dict[str, Outline]) or {}
        return self._projects[name].get(path)

    def all(self) -> Iterator[File]:
        for name in (*map(str, range(_SHARDS)), _OF_NO_SESSION):
            yield from list(self._shard(name).values())

    def put(self, file: File) -> None:
        name = _shard_of(file.path)
        self._shard(name)[file.path] = self._loaded[file.path] = file
        self._changed.add(name)

    def remove(self, path: str) -> None:
        name = _shard_of(path)
        if self._shard(name).pop(path, None):
            self._loaded.pop(path, None)
            self._changed.add(name)

    def save(self) -> None:
        """Writes the shards that have changed."""
        if self._changed and self._folder.is_file():  # earlier releases kept everything in one file of this name
            with contextlib.suppress(OSError):
                self._folder.unlink()
        while self._changed:
            name = self._changed.pop()
            files = self._shards[name]
            projects = {path: _only_project(file.outline) for path, file in files.items() if file.outline}
            save_cached(self._folder / f"{name}.projects", projects)
            save_cached(self._folder / name, msgspec.convert(files, dict[str, _CachedFile], from_attributes=True))

    def _shard(self, name: str) -> dict[str, File]:
        with self._lock:
            if name not in self._shards:
                cached = load_cached(self._folder / name, dict[str, _CachedFile]) or {}
                self._shards[name] = msgspec.convert(cached, dict[str, File], from_attributes=True)
                self._loaded.update(self._shards[name])
            return self._shards[name]


def _shard_of(path: str) -> str:
    owner = _OWNER.match(path)
    if owner:
        return str(int(owner[1], 16) % _SHARDS)
    if path.endswith(".jsonl"):  # a subagent of an old client, whose outline would weigh on every run
        return str(zlib.crc32(path.encode("utf-8", "replace")) % _SHARDS)
    return _OF_NO_SESSION


def _only_project(outline: Outline) -> Outline:
    return Outline(project=outline.project, project_rank=outline.project_rank, relocations=outline.relocations)
