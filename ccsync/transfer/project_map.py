"""Where earlier transfers put each project."""

import contextlib
from pathlib import Path

from ccsync import legacy
from ccsync.files.private import load_state, name_for, save_state
from ccsync.model.place import Place


class ProjectMap:
    """Maps a source's project to its root on the machine with a given URL."""

    def __init__(self, state: Path | None, saved: dict[str, str] | None = None) -> None:
        """With no `state`, it is a copy of another machine's `saved`, and that machine is told what is `noted`."""
        self._path = state and state / "answers"
        self.saved = self._load() if saved is None else saved
        self.noted: dict[tuple[Place, str], tuple[str, str]] = {}

    def _load(self) -> dict[str, str]:
        consequence = "Where each project goes is worked out afresh."
        return (self._path and load_state(self._path, dict[str, str], consequence)) or {}

    def root_for(self, source: Place, url: str) -> str:
        """Returns where the project went. Empty if it never has."""
        return self.saved.get(_key(source, url)) or self.saved.get(legacy.project_map_key(source, url), "")

    def repository_for(self, source: Place, url: str) -> str:
        """Returns the repository that was at that root then. It differs from the source's if the user chose a fork."""
        return self.saved.get(_key(source, url) + "-repository", "")

    def note(self, source: Place, url: str, root: str, repository: str) -> None:
        self.noted[source, url] = root, repository

    def save(self) -> None:
        new: dict[str, str] = {}
        for (source, url), (root, repository) in self.noted.items():
            new |= {_key(source, url): root, _key(source, url) + "-repository": repository}
        if self._path and not new.items() <= self.saved.items():
            with contextlib.suppress(OSError):  # the cost is one more --to
                save_state(self._path, self._load() | new)  # a push to another remote may have added its own


def _key(source: Place, url: str) -> str:
    return name_for(source.home, source.root, url, source.repository)
