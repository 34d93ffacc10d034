"""The folders on a machine in which Claude Code is run."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.files.interface import Files
from ccsync.files.mounted import MountedFiles
from ccsync.files.streams import in_threads
from ccsync.git.identity import Checkout
from ccsync.machine.repositories import Repositories
from ccsync.model.items import GitState
from ccsync.model.naming import is_guarded_by_macos
from ccsync.model.place import Place, join, pure

if TYPE_CHECKING:
    from ccsync.git.repository import Repository


class Projects:
    """Tells where each project is, and which repository it belongs to. Each is looked at once."""

    def __init__(self, files: Files, base: Place, repositories: Repositories, fixed_folder: str) -> None:
        self._files = files
        self._base = base
        self._repositories = repositories
        self._fixed_folder = fixed_folder
        self._checkouts: dict[str, Checkout] = {}
        self._entries: dict[str, list[str]] = {}  # of the folders above projects
        self._resolved: dict[str, str] = {}

    def place_of(self, project: str) -> Place:
        """Returns where a session of this project belongs."""
        return self.places_of([project])[project]

    def places_of(self, projects: Iterable[str]) -> dict[str, Place]:
        """Returns the place of each project path. That of "" has no project."""
        projects = set(projects)
        unknown = projects - self._checkouts.keys() - {""}
        if unknown:
            self._checkouts |= self._repositories.checkouts(unknown)
        return {project: self._place(project) for project in projects}

    def _place(self, project: str) -> Place:
        if not project:
            return replace(self._base, folder=self._fixed_folder)
        root, main, origin, client_root, _ = self._checkouts[project]
        folder = self._fixed_folder or folder_name(project)
        place = replace(self._base, project=project, folder=folder, root=root, main=main, origin=origin)
        aliases = self._repositories.aliases(place)
        moved_from = self._repositories.earlier_paths(place.main)
        return replace(place, client_root=client_root, aliases=aliases, moved_from=moved_from)

    def real_paths(self, paths: Sequence[str]) -> list[str]:
        """Returns each path as a client that is started there records it: with links resolved, and spelt as on disk."""
        unknown = list(set(paths) - self._resolved.keys())
        self._resolved.update(zip(unknown, self._files.resolve(unknown), strict=True))
        real = [self._resolved[path] for path in paths]
        if not self._base.macos:  # on Windows, resolving has set the case right
            return real
        above = {str(parent) for path in real for parent in PurePosixPath(path).parents} - self._entries.keys()
        for folder, listing in zip(above, self._files.list_folders(list(above)), strict=True):
            self._entries[folder] = [] if isinstance(listing, OSError) else list(listing)
        return [self._base.naming.composed(str(self._as_on_disk(PurePosixPath(path)))) for path in real]

    def _as_on_disk(self, path: PurePosixPath) -> PurePosixPath:
        if not path.name:
            return path
        return self._as_on_disk(path.parent) / self._base.naming.as_listed(path.name, self._entries[str(path.parent)])

    def clones_in(self, folders: Sequence[str]) -> list[str]:
        """Returns the repositories that lie directly in these folders."""
        base, paths = self._base, []
        for folder, listing in zip(folders, self._files.list_folders(folders), strict=True):
            if not isinstance(listing, OSError):
                names = [name for name, stat in listing.items() if stat.kind == "dir" and not name.startswith(".")]
                paths += [join(base.style, folder, name) for name in names]
        if base.macos:  # a look into ~/Documents would have the system ask the user
            paths = [
                path for path in paths if _parent(base, path) != base.home or not is_guarded_by_macos(path, base.home)
            ]
        marks = self._files.stat([join(base.style, path, ".git") for path in paths])
        return [path for path, mark in zip(paths, marks, strict=True) if mark and mark.kind == "dir"]

    def can_see(self, path: str) -> bool:
        """Whether it can be told what is at a path. A `dir://` remote may have nothing else in reach."""
        return not isinstance(self._files, MountedFiles) or self._files.is_mounted(path)

    def repository(self, checkout: str) -> "Repository":
        """Returns what runs git in a checkout."""
        return self._repositories.open(checkout)

    def git_states(self, places: Sequence[Place]) -> list[GitState | None]:
        folders = list({place.checkout for place in places if place.project})
        marks = self._files.stat([join(self._base.style, folder, ".git") for folder in folders])
        checkouts = [folder for folder, mark in zip(folders, marks, strict=True) if mark]
        found = in_threads(lambda path: self.repository(path).state(), checkouts, 4)
        states = dict(zip(checkouts, found, strict=True))
        return [states.get(place.checkout) for place in places]


def parent_folders(projects: Iterable[Place]) -> list[str]:
    """Returns the folders that these projects lie in, other than those above the home."""
    below = [each for each in projects if each.main and each.naming.parts_below(each.home, each.main) is None]
    return sorted({_parent(each, each.main) for each in below if not each.is_foreign})


def _parent(base: Place, path: str) -> str:
    return str(pure(base.style, path).parent)
