"""What is known of a machine's files from earlier runs."""

import threading
from collections.abc import Iterable

from ccsync.cache import Cache
from ccsync.model.items import File
from ccsync.model.outline import Outline


class FileCache:
    """Descriptions of files, by path. Changes are kept in memory until `save`. Threads may share it."""

    def __init__(self, cache: Cache) -> None:
        self._files = cache.table("files", File)
        # Most commands ask for the project of every transcript, and for the outlines of only a few.
        self._projects = cache.table("projects", Outline)
        self._known: dict[str, File | None] = {}
        self._changed: dict[str, File | None] = {}
        self._lock = threading.Lock()

    def load(self, paths: Iterable[str]) -> None:
        """Reads these descriptions in one batch, for `get`."""
        with self._lock:
            unknown = dict.fromkeys(path for path in paths if path not in self._known)
            self._known.update(unknown | self._files.get_many(unknown))

    def get(self, path: str) -> File | None:
        if path not in self._known:
            self.load([path])
        return self._known[path]

    def project_outlines(self, paths: list[str]) -> dict[str, Outline]:
        """Returns, for those of the transcripts that are known, an outline that has at least what tells the project."""
        found = self._projects.get_many(path for path in paths if path not in self._known)
        for path in paths:
            file = self._known.get(path)
            if file and file.outline:
                found[path] = file.outline
        return found

    def transcripts(self) -> set[str]:
        """Returns the paths of the transcripts that earlier runs have saved."""
        return self._projects.keys()

    def paths(self) -> set[str]:
        return self._files.keys()

    def put(self, file: File) -> None:
        with self._lock:
            self._known[file.path] = self._changed[file.path] = file

    def remove(self, path: str) -> None:
        with self._lock:
            self._known[path] = self._changed[path] = None

    def save(self) -> None:
        """Writes what has changed, and lets go of all that is in memory."""
        with self._lock:
            changed, self._changed, self._known = self._changed, {}, {}
        files = {path: file for path, file in changed.items() if file}
        self._projects.remove(changed.keys() - files.keys())
        self._files.remove(changed.keys() - files.keys())
        self._files.put_many(files)
        self._projects.put_many({path: _only_project(file.outline) for path, file in files.items() if file.outline})


def _only_project(outline: Outline) -> Outline:
    return Outline(project=outline.project, project_rank=outline.project_rank, relocations=outline.relocations)
