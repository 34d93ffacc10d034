"""Where earlier transfers put each project."""

from pathlib import Path

from ccsync.files.private import load_cached, name_for, save_cached
from ccsync.machine.machine import Machine
from ccsync.model.place import Place


class Answers:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._roots = load_cached(path, dict[str, str]) or {}
        self._saved = dict(self._roots)

    def root_for(self, source: Place, destination: Machine) -> str:
        return self._roots.get(_key(source, destination), "")

    def note(self, source: Place, destination: Machine, root: str) -> None:
        self._roots[_key(source, destination)] = root

    def save(self) -> None:
        if self._roots != self._saved:
            save_cached(self._path, self._roots)


def _key(source: Place, destination: Machine) -> str:
    return name_for(source.home, source.root, destination.url)
