"""Where a session lives, and arithmetic on the paths of any machine."""

import re
from functools import lru_cache
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Literal

from msgspec import Struct

from ccsync.model.naming import Naming, naming_of

Style = Literal["posix", "windows"]

_URL_START = re.compile(r"^[a-z+]+://(?:[^/@]*@)?([^/:]*)(?::\d+)?")  # scheme://user@host:port
_SCP_START = re.compile(r"^(?:[^/@]*@)?([^/:]{2,}):")  # user@host: where one letter would be a drive
_WINDOWS_START = re.compile(r"[A-Za-z]:[/\\]|\\\\")
_HOME = re.compile(r"([A-Za-z]:[/\\](?i:users)[/\\][^/\\]+|/(home|Users|var/home)/[^/]+|/root)(?=[/\\]|$)")


def style_of(is_windows: bool) -> Style:
    return "windows" if is_windows else "posix"


def style_of_path(path: str, otherwise: Style) -> Style:
    """Returns the style that an absolute path is written in."""
    if _WINDOWS_START.match(path):
        return "windows"
    return "posix" if re.match(r"/[^/]", path) else otherwise


def home_above(path: str) -> str:
    """Returns the home that a path lies in, by where systems keep their users' homes. Empty if it lies in none."""
    found = _HOME.match(path)
    return found[0] if found else ""


@lru_cache(maxsize=256)  # every version in a store's log names the same few
def pure(style: Style, path: str) -> PurePath:
    """Returns `path` as a pathlib path of that style, whichever system this runs on."""
    return PureWindowsPath(path) if style == "windows" else PurePosixPath(path)


def is_direct_path(style: Style, path: str) -> bool:
    """Whether a path could be a real folder's own: it has neither a NUL nor `..` in it."""
    return "\0" not in path and ".." not in pure(style, path).parts


def separator(style: Style) -> str:
    return "\\" if style == "windows" else "/"


def join(style: Style, base: str, *parts: str) -> str:
    """Returns `base` with `parts` added. Each is a name, or a relative path with forward slashes."""
    if not parts:
        return base
    sep = separator(style)
    return base.rstrip(sep) + sep + "/".join(parts).replace("/", sep)


def expanded(path: str, home: str) -> str:
    """Returns the path with `home` in the place of a leading ~."""
    return home + path[1:] if path[:2] in ("~", "~/", "~\\") else path


@lru_cache(maxsize=256)
def repository_at(origin: str) -> str:
    """Returns an origin in a form that is the same for its HTTPS and SSH addresses."""
    address = origin.lower()
    start = _URL_START.match(address) or _SCP_START.match(address)
    if start:
        host, path = start[1], address[start.end() :]
        address = f"{host}/{path}"
    return re.sub(r"/+", "/", address).rstrip("/").removesuffix(".git")


def ssh_host(origin: str) -> str:
    """Returns the host of an origin that is reached over SSH. Empty for any other."""
    start = _URL_START.match(origin) if "://" in origin else _SCP_START.match(origin)
    return start[1] if start and ("://" not in origin or "ssh" in origin.partition(":")[0]) else ""


class Place(Struct, frozen=True, omit_defaults=True):
    """A project on one machine: its paths there, and what identifies it elsewhere."""

    style: Style
    home: str
    config_dir: str
    machine: str
    project: str = ""  # empty when nothing on disk names it
    folder: str = ""  # the project's folder in the config directory
    root: str = ""  # the git root above the project, or the project itself
    main: str = ""  # the main checkout, or a bare repository's first worktree. It differs from `root` for another
    origin: str = ""
    relocations: int = 0  # how often the session has changed its project, as by /cd
    plans: str = ""  # the folder that `plansDirectory` names, where a plan is about to be written
    macos: bool = False
    client_root: str = ""  # where git has no main checkout: the folder that the client keeps the project's memory by
    aliases: tuple[str, ...] = ()  # other identities of its repository
    moved_from: tuple[str, ...] = ()  # the earlier paths of its main checkout, as far as `ccsync move` has seen them

    @property
    def naming(self) -> Naming:
        """How its machine treats file names."""
        return naming_of(windows=self.style == "windows", macos=self.macos)

    @property
    def repository(self) -> str:
        return repository_at(self.origin)

    @property
    def identity(self) -> str:
        """The best guess at a name for the project that holds on every machine."""
        return self.repository or _path_identity(self.naming, self.main, self.home) or self.folder

    @property
    def names(self) -> frozenset[str]:
        """Its identity and its aliases. Two places that share one are of the same project."""
        return frozenset((self.identity, *self.aliases))

    @property
    def short_name(self) -> str:
        """The last part of its identity: the name of its repository or folder."""
        return re.split(r"[/\\]", self.identity)[-1].lower()

    def is_clone_of(self, other: "Place") -> bool:
        """Whether the two are known to be of one repository: by their origins, or by an alias."""
        shared = self.names & other.names
        return bool(shared) and (bool(self.origin) or shared != {self.identity} or self.identity != other.identity)

    @property
    def inside(self) -> tuple[str, ...]:
        """The project's path inside its root."""
        return self.naming.parts_below(self.project, self.root) or ()

    @property
    def checkout(self) -> str:
        """The working tree that the session edits: one made by `claude -w`, or the root."""
        inside = self.inside
        if len(inside) > 2 and inside[:2] == (".claude", "worktrees"):
            return join(self.style, self.root, *inside[:3])
        return self.root

    @property
    def is_foreign(self) -> bool:
        """Whether the project's path is another system's, as in a transcript that was copied here by hand."""
        return style_of_path(self.project, self.style) != self.style

    def as_recorded(self) -> "Place":
        """Returns the place as its transcript names it. That is this one, unless it is foreign."""
        if not self.is_foreign:
            return self
        style = style_of_path(self.project, self.style)
        home = home_above(self.project) or pure(style, self.project).anchor
        naming = naming_of(windows=style == "windows", macos=False)
        root = self.root if naming.parts_below(self.project, self.root) is not None else self.project
        return Place(style, home, join(style, home, ".claude"), self.machine, self.project, self.folder, root, root)

    def has_same_paths(self, other: "Place") -> bool:
        """Returns whether a transcript has the same bytes in both places."""
        return (self.config_dir, self.project) == (other.config_dir, other.project)

    def within(self, directory: str) -> bool:
        """Returns whether this is the project in `directory`, one of its subfolders or one of its worktrees."""
        return any(self.naming.parts_below(path, directory) is not None for path in (self.project, self.main))


@lru_cache(maxsize=256)  # a plan asks a dozen times for each session
def _path_identity(naming: Naming, main: str, home: str) -> str:
    below_home = naming.parts_below(main, home)
    return main if below_home is None else "/".join(("~", *below_home))
