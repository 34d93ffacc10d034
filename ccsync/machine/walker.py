"""Lists folders of a config directory, a level at a time. It follows the links that are safe to follow."""

import re
import secrets
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec import Struct

from ccsync.claude.contents import is_key_file
from ccsync.files.interface import Files, Stat
from ccsync.model.place import Place, join, separator

_OWN_FILE = re.compile(r"\.ccsync-[0-9a-f]{16}\.(tmp|old)")
_MAX_DEPTH = 24


def temporary_name() -> str:
    """Returns a new name for a staged file. A later run removes any that are left."""
    return f".ccsync-{secrets.token_hex(8)}.tmp"


def is_backup(name: str) -> bool:
    return name.endswith(".old") and bool(_OWN_FILE.fullmatch(name))


def backup_name() -> str:
    """Returns a new name for a backup.

    A backup may be the only copy of a file for a moment, so it is never swept up as a temporary file is.
    """
    return f".ccsync-{secrets.token_hex(8)}.old"


class Found(NamedTuple):
    """A file's full path, and what the listing told of it."""

    path: str
    stat: Stat


class Tree(Struct):
    """Files by their relative names, and the errors of the folders that could not be listed."""

    files: dict[str, Found] = {}
    errors: list[OSError] = []
    passed_over: dict[str, str] = {}  # by path: why a link is not followed; empty if skipped


class Walker:
    def __init__(self, files: Files, base: Place, *, is_for_writing: bool) -> None:
        """Only one for writing keeps the folders that it has walked, for `seen`."""
        self._files, self._base, self._is_for_writing = files, base, is_for_writing
        self.stale_temp_files: set[str] = set()  # what an interrupted run left
        self.unreadable: dict[str, OSError] = {}
        self._listed: dict[str, dict[str, Stat]] = {}
        self._targets: dict[str, str] = {}  # of the links that are followed
        self._unfollowed: dict[str, str] = {}  # why the others are not

    def path(self, *parts: str) -> str:
        """Returns the full path of something in the config directory. Empty parts are skipped."""
        return join(self._base.style, self._base.config_dir, *filter(None, parts))

    def entries(self, folders: list[str]) -> list[dict[str, Stat]]:
        """Lists more folders, and follows the links in them."""
        listings = self._list(folders)
        self._follow_links(folders)
        return listings

    def walk(self, roots: Collection[str], skip: Callable[[str], bool] = lambda name: False) -> dict[str, Tree]:
        """Returns the regular files below each root, by their relative names. Links are followed.

        All the folders of one level are listed in one batch, so the round trips grow only with the depth.
        """
        trees = {root: Tree() for root in roots}
        level = [(root, "", root) for root in roots]  # each folder's root, its name below that, and its full path
        for _ in range(_MAX_DEPTH):
            current, level = level, []
            folders = [folder for _, _, folder in current]
            unwanted = set() if self._is_for_writing else set(folders).difference(self._listed)
            listings = self.entries(folders)
            for folder in unwanted:
                self._listed.pop(folder, None)
            for (root, prefix, folder), entries in zip(current, listings, strict=True):
                if folder in self.unreadable:
                    trees[root].errors.append(self.unreadable[folder])
                inside = join(self._base.style, folder, "")
                for name, stat in entries.items():
                    path = inside + name
                    if stat.kind == "link" or skip(name):
                        trees[root].passed_over[path] = self._unfollowed.get(path, "")
                    elif stat.kind == "dir":
                        level.append((root, f"{prefix}{name}/", path))
                    elif stat.kind == "file":
                        trees[root].files[prefix + name] = Found(path, stat)
        for root, _, path in level:
            trees[root].errors.append(OSError(f"{path} is more than {_MAX_DEPTH} folders deep"))
        return trees

    def seen(self, path: str) -> Stat | None:
        """Returns the file as it was when its folder was listed."""
        folder, _, name = path.rpartition(separator(self._base.style))
        return self._listed.get(folder, {}).get(name)

    def link_among(self, paths: Collection[str]) -> str:
        """Returns a link that has been followed at or below one of these paths. Empty if there is none."""
        for link in self._targets:
            if any(self._base.naming.parts_below(link, path) is not None for path in paths):
                return link
        return ""

    def _found(self, path: str, stat: Stat) -> Found:
        """Returns a session's file by the path that it is written to. A link stays one if its target is replaced."""
        return Found(self._targets.get(path, path), stat)

    def _look_up(self, folder: list[str], names: list[str]) -> list[Stat | None]:
        """Returns entries of a folder that has not been listed. Links are not followed."""
        return self._files.stat([self.path(*folder, name) for name in names])

    def _follow_links(self, folders: list[str], unless_into: str = "") -> None:
        """Has the listings of these folders show what each link leads to.

        A link into the folder `unless_into` is dropped: what it leads to is listed anyway, and would count twice.
        """
        style, naming = self._base.style, self._base.naming
        links = [(each, name) for each in folders for name, stat in self._listed[each].items() if stat.kind == "link"]
        if not links:
            return
        paths = [join(style, folder, name) for folder, name in links]
        to_resolve = list({*paths, *(folder for folder, _ in links), *filter(None, [unless_into])})
        real = dict(zip(to_resolve, self._files.resolve(to_resolve), strict=True))
        for (folder, name), path, stat in zip(links, paths, self._files.stat(paths, follow=True), strict=True):
            target = real[path]
            if stat is None:
                self._unfollowed[path] = "that leads nowhere"
            elif is_key_file(target):
                self._unfollowed[path] = "to a login or a key"
            elif any(naming.parts_below(above, target) is not None for above in (folder, real[folder])):
                self._unfollowed[path] = "to a folder that holds it"
            elif unless_into and name != "memory" and naming.parts_below(target, real[unless_into]):
                del self._listed[folder][name]
            else:
                self._listed[folder][name], self._targets[path] = stat, target

    def _list(self, paths: list[str]) -> list[dict[str, Stat]]:
        """Lists folders without ccsync's own files, and notes stale temp files and folders that cannot be read."""
        listings = []
        for path, entries in zip(paths, self._files.list_folders(paths), strict=True):
            if isinstance(entries, OSError):
                self.unreadable[path] = entries
                entries = {}
            # The test of the first character spares nearly every name the slower pattern.
            own_files = [name for name in entries if name[0] == "." and _OWN_FILE.fullmatch(name)]
            for name in own_files:
                if name.endswith(".tmp"):
                    self.stale_temp_files.add(join(self._base.style, path, name))
                del entries[name]
            self._listed[path] = entries
            listings.append(entries)
        return listings
