"""Finds the files of sessions in a config directory, a level of folders at a time."""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ccsync.claude.layout import is_machine_state, todo_name
from ccsync.files.interface import Files, Stat
from ccsync.model.names import is_id
from ccsync.model.place import Place, join, parts_below, separator

_OWN_FILE = re.compile(r"\.ccsync-[0-9a-f]{16}\.(tmp|old)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_DEEPEST = 24


def temporary_name() -> str:
    return f".ccsync-{secrets.token_hex(8)}.tmp"


def backup_name() -> str:
    """A backup may be the only copy of a file for a moment, so it is never swept up as a temporary file is."""
    return f".ccsync-{secrets.token_hex(8)}.old"


class Found(NamedTuple):
    path: str
    stat: Stat


@dataclass
class Tree:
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
        self.transcripts: dict[str, dict[str, Found]] = defaultdict(dict)  # by id, then by folder
        self.trees: dict[str, list[str]] = defaultdict(list)  # the project folders that have a folder for an id
        for folder, entries in self.folders.items():
            for name, stat in entries.items():
                if stat.kind == "file" and name.endswith(".jsonl") and is_id(name[:-6]):
                    self.transcripts[name[:-6]][folder] = Found(self.path("projects", folder, name), stat)
                elif stat.kind == "dir":
                    self.trees[name].append(folder)

    def path(self, *parts: str) -> str:
        return join(self._base.style, self._base.config_dir, *filter(None, parts))

    def seen(self, path: str) -> Stat | None:
        """Returns the file as it was when its folder was listed."""
        folder, _, name = path.rpartition(separator(self._base.style))
        return self._listed.get(folder, {}).get(name)

    def copies(self, ids: Collection[str] | None = None) -> list[tuple[str, str]]:
        """The id and project folder of each transcript, and of each session folder that has lost its own."""
        found = [(session_id, folder) for session_id, folders in self.transcripts.items() for folder in folders]
        found += [
            (name, min(at)) for name, at in self.trees.items() if name not in self.transcripts and _UUID.fullmatch(name)
        ]
        return sorted(copy for copy in found if ids is None or copy[0] in ids)

    def memory_folders(self) -> dict[str, str]:
        """The path of each, by its project folder."""
        return {name: self.path("projects", name, "memory") for name, has in self.folders.items() if "memory" in has}

    def plan(self, slug: str) -> Found | None:
        """Looked up among the names that are there, so a slug that is a path finds nothing."""
        stat = self.areas["plans"].get(f"{slug}.md")
        return Found(self.path("plans", f"{slug}.md"), stat) if stat and stat.kind == "file" else None

    def flat_agents(self, folders: Iterable[str]) -> dict[str, Found]:
        return {
            f"{folder}/{name}": Found(self.path("projects", folder, name), stat)
            for folder in folders
            for name, stat in self.folders[folder].items()
            if stat.kind == "file" and name.startswith("agent-") and name.endswith(".jsonl")
        }

    def sidecars(self, copies: list[tuple[str, str]]) -> list[Tree]:
        """For each copy, its files other than transcript, plan and flat subagents, by their names in the session."""
        roots: list[list[tuple[str, str]]] = []
        for session_id, own in copies:
            # A session's folder may be spread over several project folders. Its own one has the last word.
            spread = sorted(self.trees.get(session_id, ()), key=lambda folder: folder == own)
            roots.append([("session", self.path("projects", folder, session_id)) for folder in spread])
            for area in ("file-history", "tasks"):
                if (stat := self.areas[area].get(session_id)) and stat.kind == "dir":
                    roots[-1].append((area, self.path(area, session_id)))
        walked = self.walk({path for pairs in roots for _, path in pairs})
        todos = defaultdict(list)
        for name, stat in self.areas["todos"].items():
            if stat.kind == "file" and name[36:37] == "-":
                todos[name[:36]].append((name, Found(self.path("todos", name), stat)))
        trees = []
        for (session_id, _), pairs in zip(copies, roots, strict=True):
            tree = Tree({todo_name(name, session_id): found for name, found in todos.get(session_id, ())})
            for area, path in pairs:
                tree.errors += walked[path].errors
                named = ((f"{area}/{name}", found) for name, found in walked[path].files.items())
                tree.files.update(pair for pair in named if not is_machine_state(pair[0]))
            trees.append(tree)
        return trees

    def walk(
        self, roots: Collection[str], *, follow: bool = False, skip: Callable[[str], bool] = lambda name: False
    ) -> dict[str, Tree]:
        """The regular files below each root, by their relative names."""
        trees = {root: Tree() for root in roots}
        level = [(root, "", root) for root in roots]
        for _ in range(_DEEPEST):
            current, level = level, []
            for (root, prefix, folder), entries in zip(
                current, self._list([path for *_, path in current]), strict=True
            ):
                if folder in self.unreadable:
                    trees[root].errors.append(self.unreadable[folder])
                inside = join(self._base.style, folder, "")
                for name, stat in entries.items():
                    path = inside + name
                    if follow and stat.kind == "link" and not self._loops(path, folder):
                        stat = self._files.stat([path], follow=True)[0] or stat
                    if stat.kind == "dir" and not skip(name):
                        level.append((root, f"{prefix}{name}/", path))
                    elif stat.kind == "file" and not skip(name):
                        trees[root].files[prefix + name] = Found(path, stat)
        for root, _, path in level:
            trees[root].errors.append(OSError(f"{path} is more than {_DEEPEST} folders deep"))
        return trees

    def _loops(self, link: str, folder: str) -> bool:
        target, real_folder = self._files.resolve([link, folder])
        return parts_below(self._base.style, real_folder, target) is not None

    def _project_folders(self) -> list[str]:
        entries = self.areas["projects"]
        names = [name for name, stat in entries.items() if stat.kind == "dir"]
        links = [name for name, stat in entries.items() if stat.kind == "link"]
        if links:
            # A link to another project folder would make each of its sessions look like two copies.
            projects, *targets = self._files.resolve([self.path("projects", name) for name in ["", *links]])
            elsewhere = dict(zip(targets, links, strict=True))
            names += [name for to, name in elsewhere.items() if parts_below(self._base.style, to, projects) is None]
        return names

    def _list(self, paths: list[str]) -> list[dict[str, Stat]]:
        listings = []
        for path, entries in zip(paths, self._files.list_folders(paths), strict=True):
            if isinstance(entries, OSError):
                self.unreadable[path], entries = entries, {}
            for name in [name for name in entries if name[0] == "." and _OWN_FILE.fullmatch(name)]:
                if name.endswith(".tmp"):
                    self.stale_temp_files.add(join(self._base.style, path, name))
                del entries[name]
            self._listed[path] = entries
            listings.append(entries)
        return listings
