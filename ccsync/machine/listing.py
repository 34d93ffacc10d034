"""Finds the files of sessions in a config directory, a level of folders at a time."""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ccsync.claude.layout import is_machine_state, todo_name
from ccsync.files.interface import Files, Stat
from ccsync.model.names import is_id
from ccsync.model.place import Place, join, parts_below, separator

_OWN_FILE = re.compile(r"\.ccsync-[0-9a-f]{16}\.(tmp|old)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_UUID_LENGTH = 36
_MAX_DEPTH = 24


def temporary_name() -> str:
    """Returns a new name for a staged file. A later run removes any that are left."""
    return f".ccsync-{secrets.token_hex(8)}.tmp"


def backup_name() -> str:
    """Returns a new name for a backup.

    A backup may be the only copy of a file for a moment, so it is never swept up as a temporary file is.
    """
    return f".ccsync-{secrets.token_hex(8)}.old"


class Found(NamedTuple):
    """A file's full path, and what the listing told of it."""

    path: str
    stat: Stat


@dataclass
class Tree:
    """Files by their relative names, and the errors of the folders that could not be listed."""

    files: dict[str, Found] = field(default_factory=dict)
    errors: list[OSError] = field(default_factory=list)


class Listing:
    """A config directory as it was when this was made."""

    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._base = files, base
        self.stale_temp_files: set[str] = set()  # what an interrupted run left
        self.unreadable: dict[str, OSError] = {}
        self._listed: dict[str, dict[str, Stat]] = {}
        areas = ["", "projects", "file-history", "tasks", "todos", "plans", "sessions", "ccsync"]
        self.areas = dict(zip(areas, self._list([self.path(area) for area in areas]), strict=True))
        for area in ("", "projects"):
            if self.path(area) in self.unreadable:
                raise self.unreadable[self.path(area)]
        names = self._project_folders()
        self.folders = dict(zip(names, self._list([self.path("projects", name) for name in names]), strict=True))
        self.transcripts: dict[str, dict[str, Found]] = defaultdict(dict)  # by id, then by project folder
        self.trees: dict[str, list[str]] = defaultdict(list)  # the project folders that have a folder for an id
        for folder, entries in self.folders.items():
            for name, stat in entries.items():
                if stat.kind == "file" and name.endswith(".jsonl"):
                    session_id = name.removesuffix(".jsonl")
                    if is_id(session_id):
                        self.transcripts[session_id][folder] = Found(self.path("projects", folder, name), stat)
                elif stat.kind == "dir":
                    self.trees[name].append(folder)

    def path(self, *parts: str) -> str:
        """Returns the full path of something in the config directory. Empty parts are skipped."""
        return join(self._base.style, self._base.config_dir, *filter(None, parts))

    def seen(self, path: str) -> Stat | None:
        """Returns the file as it was when its folder was listed."""
        folder, _, name = path.rpartition(separator(self._base.style))
        return self._listed.get(folder, {}).get(name)

    def copies(self, ids: Collection[str] | None = None) -> list[tuple[str, str]]:
        """Returns the id and project folder of each transcript, and of each session folder that has lost its own."""
        found = []
        for session_id, transcripts in self.transcripts.items():
            for folder in transcripts:
                found.append((session_id, folder))
        for name, folders in self.trees.items():
            if name not in self.transcripts and _UUID.fullmatch(name):
                found.append((name, min(folders)))
        if ids is not None:
            found = [(session_id, folder) for session_id, folder in found if session_id in ids]
        return sorted(found)

    def memory_folders(self) -> dict[str, str]:
        """Returns the path of each memory folder, by its project folder."""
        paths = {}
        for folder, entries in self.folders.items():
            if "memory" in entries:
                paths[folder] = self.path("projects", folder, "memory")
        return paths

    def plan(self, slug: str) -> Found | None:
        """Returns the plan file of this slug. It is looked up in the listing, so a slug that is a path finds none."""
        name = f"{slug}.md"
        stat = self.areas["plans"].get(name)
        if stat and stat.kind == "file":
            return Found(self.path("plans", name), stat)
        return None

    def flat_agents(self, folders: Iterable[str]) -> dict[str, Found]:
        """Returns the subagent transcripts that lie directly in these project folders, by "folder/name"."""
        agents = {}
        for folder in folders:
            for name, stat in self.folders[folder].items():
                if stat.kind == "file" and name.startswith("agent-") and name.endswith(".jsonl"):
                    agents[f"{folder}/{name}"] = Found(self.path("projects", folder, name), stat)
        return agents

    def sidecars(self, copies: list[tuple[str, str]]) -> list[Tree]:
        """Returns each copy's files other than transcript, plan and flat subagents, by their names in the session."""
        roots_of_copies = [self._sidecar_roots(session_id, folder) for session_id, folder in copies]
        walked = self.walk({path for _, path in chain.from_iterable(roots_of_copies)})
        todos = self._todos_by_session()
        trees = []
        for (session_id, _), roots in zip(copies, roots_of_copies, strict=True):
            tree = Tree()
            for name, found in todos.get(session_id, ()):
                tree.files[todo_name(name, session_id)] = found
            for area, path in roots:
                tree.errors += walked[path].errors
                for relative, found in walked[path].files.items():
                    name = f"{area}/{relative}"
                    if not is_machine_state(name):
                        tree.files[name] = found
            trees.append(tree)
        return trees

    def _sidecar_roots(self, session_id: str, own_folder: str) -> list[tuple[str, str]]:
        """Returns the area and path of each folder that holds files of this session."""
        # A session's folder may be spread over several project folders. Its own one comes last, so its files win.
        folders = sorted(self.trees.get(session_id, ()), key=lambda folder: folder == own_folder)
        roots = [("session", self.path("projects", folder, session_id)) for folder in folders]
        for area in ("file-history", "tasks"):
            stat = self.areas[area].get(session_id)
            if stat and stat.kind == "dir":
                roots.append((area, self.path(area, session_id)))
        return roots

    def _todos_by_session(self) -> dict[str, list[tuple[str, Found]]]:
        """Returns the to-do files with their names, by the session id that those start with."""
        todos = defaultdict(list)
        for name, stat in self.areas["todos"].items():
            if stat.kind == "file" and name.startswith("-", _UUID_LENGTH):
                todos[name[:_UUID_LENGTH]].append((name, Found(self.path("todos", name), stat)))
        return todos

    def walk(
        self, roots: Collection[str], *, follow: bool = False, skip: Callable[[str], bool] = lambda name: False
    ) -> dict[str, Tree]:
        """Returns the regular files below each root, by their relative names.

        All the folders of one level are listed in one batch, so the round trips grow only with the depth.
        """
        trees = {root: Tree() for root in roots}
        level = [(root, "", root) for root in roots]  # each folder's root, its name below that, and its full path
        for _ in range(_MAX_DEPTH):
            current, level = level, []
            listings = self._list([folder for _, _, folder in current])
            for (root, prefix, folder), entries in zip(current, listings, strict=True):
                if folder in self.unreadable:
                    trees[root].errors.append(self.unreadable[folder])
                inside = join(self._base.style, folder, "")
                for name, stat in entries.items():
                    path = inside + name
                    if follow and stat.kind == "link" and not self._leads_to_ancestor(path, folder):
                        stat = self._files.stat([path], follow=True)[0] or stat
                    if stat.kind == "dir" and not skip(name):
                        level.append((root, f"{prefix}{name}/", path))
                    elif stat.kind == "file" and not skip(name):
                        trees[root].files[prefix + name] = Found(path, stat)
        for root, _, path in level:
            trees[root].errors.append(OSError(f"{path} is more than {_MAX_DEPTH} folders deep"))
        return trees

    def _leads_to_ancestor(self, link: str, folder: str) -> bool:
        """Returns whether a link in `folder` leads to that folder or one above it, which would make a loop."""
        target, real_folder = self._files.resolve([link, folder])
        return parts_below(self._base.style, real_folder, target) is not None

    def _project_folders(self) -> list[str]:
        entries = self.areas["projects"]
        names = [name for name, stat in entries.items() if stat.kind == "dir"]
        links = [name for name, stat in entries.items() if stat.kind == "link"]
        if links:
            # A link to another project folder would make each of its sessions look like two copies.
            projects, *targets = self._files.resolve([self.path("projects", name) for name in ["", *links]])
            link_by_target = dict(zip(targets, links, strict=True))
            for target, name in link_by_target.items():
                if parts_below(self._base.style, target, projects) is None:
                    names.append(name)
        return names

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
