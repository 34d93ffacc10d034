"""Where earlier transfers put each project."""

import contextlib
from pathlib import Path

from ccsync.files.private import load_state, name_for, save_state
from ccsync.model.place import Place


class ProjectMap:
    """Maps a source's project to its root on the machine with a given URL."""

    def __init__(self, state: Path) -> None:
        self._path = state / "answers"
        self._saved = self._load()
        self._new: dict[str, str] = {}

    def _load(self) -> dict[str, str]:
        return load_state(self._path, dict[str, str], "Where each project goes is worked out afresh.") or {}

    def root_for(self, source: Place, url: str) -> str:
        """Returns where the project went. Empty if it never has."""
        by_path_alone = name_for(source.home, source.root, url)  # as the first release wrote it
        return self._saved.get(_key(source, url)) or self._saved.get(by_path_alone, "")

    def repository_for(self, source: Place, url: str) -> str:
        """Returns the repository that was at that root then. It differs from the source's if the user chose a fork."""
        return self._saved.get(_key(source, url) + "-repository", "")

    def note(self, source: Place, url: str, root: str, repository: str) -> None:
        self._new[_key(source, url)] = root
        self._new[_key(source, url) + "-repository"] = repository

    def save(self) -> None:
        if not self._new.items() <= self._saved.items():
            with contextlib.suppress(OSError):  # the cost is one more --to
                save_state(self._path, self._load() | self._new)  # a push to another remote may have added its own


def _key(source: Place, url: str) -> str:
    return name_for(source.home, source.root, url, source.repository)
