"""Where earlier transfers put each project."""

import contextlib
from pathlib import Path

from ccsync.files.private import load_state, name_for, save_state
from ccsync.machine.machine import Machine
from ccsync.model.place import Place


class Answers:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved = self._load()
        self._new: dict[str, str] = {}

    def _load(self) -> dict[str, str]:
        return load_state(self._path, dict[str, str], "Where each project goes is worked out afresh.") or {}

    def root_for(self, source: Place, destination: Machine) -> str:
        known = self._saved | self._new
        # Format 1 went by the path alone.
        return known.get(_key(source, destination)) or known.get(
            name_for(source.home, source.root, destination.url), ""
        )

    def repository_for(self, source: Place, destination: Machine) -> str:
        """Returns the repository that was at that root then. It differs from the source's if the user chose a fork."""
        return (self._saved | self._new).get(_key(source, destination) + "-repository", "")

    def note(self, source: Place, destination: Machine, root: str, repository: str) -> None:
        self._new[_key(source, destination)] = root
        self._new[_key(source, destination) + "-repository"] = repository

    def save(self) -> None:
        if not self._new.items() <= self._saved.items():
            with contextlib.suppress(OSError):  # the cost is one more --to
                save_state(self._path, self._load() | self._new)  # a push to another remote may have added its own


def _key(source: Place, destination: Machine) -> str:
    return name_for(source.home, source.root, destination.url, source.repository)
