"""What is known of a machine's files from earlier runs."""

import threading
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from ccsync.cache import Cache
from ccsync.model.items import File
from ccsync.model.outline import Outline

_MOST_CHANGES = 15_000


class _Project(Struct, frozen=True, array_like=True, gc=False):
    """What tells a transcript's project."""

    project: str
    rank: int
    relocations: int

    @classmethod
    def of(cls, file: File | None) -> "_Project | None":
        outline = file.outline if file else None
        return cls(outline.project, outline.project_rank, outline.relocations) if outline else None

    def outline(self) -> Outline:
        return Outline(project=self.project, project_rank=self.rank, relocations=self.relocations)


class FileCache:
    """Descriptions of files, by path. Changes wait until `save`, or until they are many. Threads may share it."""

    def __init__(self, cache: Cache) -> None:
        self._files = cache.table("files", File)
        # Most commands ask for the project of every transcript, and for the outlines of only a few.
        self._projects = cache.table("projects by folder", dict[str, _Project])
        self._known: dict[str, File | None] = {}
        self._folders: dict[str, dict[str, _Project]] = {}  # what has been read of `_projects`
        self._changed: dict[str, File | None] = {}
        self._lock = threading.Lock()

    def get_many(self, paths: Sequence[str]) -> list[File | None]:
        with self._lock:
            unknown = [path for path in paths if path not in self._known]
            self._known.update((file.path, file) for _, file in self._files.each(unknown))
            return [self._known.setdefault(path) for path in paths]

    def get(self, path: str) -> File | None:
        return self.get_many([path])[0]

    def project_outlines(self, paths: list[str]) -> dict[str, Outline]:
        """Returns, for those of the transcripts that are known, an outline that has at least what tells the project."""
        outline_of, wanted = lru_cache(None)(_Project.outline), set(paths)
        found: dict[str, Outline] = {}
        folders = set(map(_folder_of, paths))
        with self._lock:
            unread = folders - self._folders.keys()
            self._folders |= {folder: {} for folder in unread} | self._projects.get_many(unread)
            saved = [self._folders[folder] for folder in folders]
            in_memory = {path: self._known[path] for path in wanted.intersection(self._known)}
        for folder in saved:
            found.update((path, outline_of(folder[path])) for path in wanted.intersection(folder))
        for path, file in in_memory.items():
            found.pop(path, None)
            if file and file.outline:
                found[path] = file.outline
        return found

    def transcripts(self) -> set[str]:
        """Returns the paths of the sessions' transcripts that earlier runs have saved."""
        return {path for folder in self._projects.get_all().values() for path in folder}

    def paths(self) -> set[str]:
        return self._files.keys()

    def put(self, file: File) -> None:
        with self._lock:
            self._known[file.path] = self._changed[file.path] = file
            if len(self._changed) >= _MOST_CHANGES:
                self._write_changes()

    def remove(self, path: str) -> None:
        with self._lock:
            self._known[path] = self._changed[path] = None

    def save(self) -> None:
        """Writes what has changed, and lets go of all that is in memory."""
        with self._lock:
            self._write_changes()
            self._known = {}

    def _write_changes(self) -> None:
        changed, self._changed, self._folders = self._changed, {}, {}
        files = {path: file for path, file in changed.items() if file}
        for path in files:
            del self._known[path]
        self._files.remove(changed.keys() - files.keys())
        self._files.put_many(files)
        self._save_projects({path: _Project.of(file) for path, file in changed.items() if _is_main_transcript(path)})

    def _save_projects(self, changed: dict[str, _Project | None]) -> None:
        before = self._projects.get_many(set(map(_folder_of, changed)))
        after = {folder: dict(before.get(folder, {})) for folder in set(map(_folder_of, changed))}
        for path, project in changed.items():
            if project:
                after[_folder_of(path)][path] = project
            else:
                after[_folder_of(path)].pop(path, None)
        self._projects.remove(folder for folder in before if not after[folder])
        self._projects.put_many({folder: each for folder, each in after.items() if each and each != before.get(folder)})


def _is_main_transcript(path: str) -> bool:
    return path.endswith(".jsonl") and not path.startswith("agent-", len(_folder_of(path)))


def _folder_of(path: str) -> str:
    return path[: max(path.rfind("/"), path.rfind("\\")) + 1]
