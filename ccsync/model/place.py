"""Where a session lives, and arithmetic on the paths of any machine."""

import re
from functools import lru_cache
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Literal

from msgspec import Struct

Style = Literal["posix", "windows"]


def style_of(is_windows: bool) -> Style:
    return "windows" if is_windows else "posix"


def pure(style: Style, path: str) -> PurePath:
    return PureWindowsPath(path) if style == "windows" else PurePosixPath(path)


def separator(style: Style) -> str:
    return "\\" if style == "windows" else "/"


def join(style: Style, base: str, *parts: str) -> str:
    """`parts` are names, or relative paths with forward slashes."""
    if not parts:
        return base
    sep = separator(style)
    return base.rstrip(sep) + sep + "/".join(parts).replace("/", sep)


def parts_below(style: Style, path: str, base: str) -> tuple[str, ...] | None:
    """The names that lead from `base` down to `path`; None if it is elsewhere. Windows paths are case-blind."""
    (names, compared), (_, above) = _parts(style, path), _parts(style, base)
    return names[len(above) :] if above and compared[: len(above)] == above else None


@lru_cache(maxsize=4096)
def _parts(style: Style, path: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """As they are spelt, and as they compare. pathlib is too slow to ask again for each session."""
    parts = pure(style, path).parts
    return parts, tuple(part.lower() for part in parts) if style == "windows" else parts


class Place(Struct, frozen=True, omit_defaults=True):
    style: Style
    home: str
    config_dir: str
    machine: str
    project: str = ""  # empty when nothing on disk names it
    folder: str = ""  # the project's folder in the config directory
    root: str = ""  # the git root above the project, or the project itself
    main: str = ""  # the main checkout; differs from `root` for a worktree outside it
    origin: str = ""
    relocations: int = 0  # how often the session has changed its project, as by /cd

    @property
    def repository(self) -> str:
        """The origin in a form that is the same for its HTTPS and SSH addresses."""
        address = re.sub(r"^[a-z+]+://([^/@]*@)?([^/:]*)(:\d+)?|^([^/@]*@)?([^/:]{2,}):", r"\2\5/", self.origin.lower())
        return re.sub(r"/+", "/", address).rstrip("/").removesuffix(".git")

    @property
    def identity(self) -> str:
        """The best guess at a name for the project that holds on every machine."""
        below_home = parts_below(self.style, self.main, self.home)
        return self.repository or ("/".join(("~", *below_home)) if below_home is not None else self.main or self.folder)

    @property
    def inside(self) -> tuple[str, ...]:
        """The project's path inside its root."""
        return parts_below(self.style, self.project, self.root) or ()

    @property
    def checkout(self) -> str:
        """The working tree that the session edits: one made by `claude -w`, or the root."""
        inside = self.inside
        if len(inside) > 2 and inside[:2] == (".claude", "worktrees"):
            return join(self.style, self.root, *inside[:3])
        return self.root

    def within(self, directory: str) -> bool:
        """Whether this is the project in `directory`, one of its subfolders or one of its worktrees."""
        return any(parts_below(self.style, path, directory) is not None for path in (self.project, self.main))
