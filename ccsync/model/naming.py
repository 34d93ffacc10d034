"""The rules for file names that differ by system: case, normalisation, and names that cannot be stored.

A machine's rules are `Place.naming`. Whatever compares or checks its paths asks them.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath, PureWindowsPath
from typing import NamedTuple

from ccsync.errors import ItemError

_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\x00-\x1f]|[. ](/|\Z)|(^|/)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|/|\Z)', re.IGNORECASE
)
_NOT_UNICODE = re.compile("[\ud800-\udfff]")


class Naming(NamedTuple):
    """How one system treats file names."""

    system: str
    ignores_case: bool = False
    ignores_form: bool = False  # é as one character, or as e and an accent
    forbidden: re.Pattern[str] | None = None

    def key(self, name: str) -> str:
        """Returns a text that is the same for every spelling of one file's name."""
        name = self.composed(name)
        return name.lower() if self.ignores_case else name

    def composed(self, name: str) -> str:
        """Returns a name in the form in which the client records it."""
        return unicodedata.normalize("NFC", name) if self.ignores_form else name

    def forms(self, name: str) -> list[str]:
        """Returns the name, and its other forms that lead to the same file."""
        if not self.ignores_form:
            return [name]
        return list(dict.fromkeys([name, self.composed(name), unicodedata.normalize("NFD", name)]))

    def as_listed(self, name: str, listed: Iterable[str]) -> str:
        """Returns the entry of a folder that a name leads to, or else the name itself."""
        entries = [entry for entry in listed if self.key(entry) == self.key(name)]
        return name if name in entries or not entries else entries[0]

    def parts_below(self, path: str, base: str) -> tuple[str, ...] | None:
        """Returns the names that lead from `base` down to `path`, or None if it is elsewhere."""
        names, path_key = _parts(self, path)
        _, base_key = _parts(self, base)
        if base_key and path_key[: len(base_key)] == base_key:
            return names[len(base_key) :]
        return None

    def is_same_path(self, one: str, other: str) -> bool:
        return self.parts_below(one, other) == ()

    def check_storable(self, names: Iterable[str], existing: Iterable[str] = ()) -> None:
        """Raises ItemError unless files with all of these relative names can lie beside the existing ones."""
        spellings = {self.key(name): name for name in existing}
        for name in names:
            if self.forbidden and self.forbidden.search(name):
                raise ItemError(f"{self.system} does not allow the file name {name}", "Rename that file at the source.")
            first = spellings.setdefault(self.key(name), name)
            if first != name:
                raise ItemError(f"{name} and {first} are one file on {self.system}", "Rename one of them.")


LINUX = Naming("Linux")
MACOS = Naming("macOS", ignores_case=True, ignores_form=True, forbidden=_NOT_UNICODE)
WINDOWS = Naming("Windows", ignores_case=True, forbidden=_NOT_ON_WINDOWS)


def naming_of(*, windows: bool, macos: bool) -> Naming:
    if windows:
        return WINDOWS
    return MACOS if macos else LINUX


def is_guarded_by_macos(path: str, home: str) -> bool:
    """Whether a program sees this path only if the user has allowed it to."""
    guarded = ("Desktop", "Documents", "Downloads", "Library/CloudStorage", "Library/Mobile Documents")
    return any(MACOS.parts_below(path, f"{home}/{folder}") is not None for folder in guarded)


@lru_cache(maxsize=4096)
def _parts(naming: Naming, path: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns a path's parts as they are spelt, and as they compare. pathlib is too slow to ask for each session."""
    parts = (PureWindowsPath if naming.system == WINDOWS.system else PurePosixPath)(path).parts
    return parts, tuple(map(naming.key, parts))
