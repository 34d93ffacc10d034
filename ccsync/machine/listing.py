"""Finds the files of sessions in a config directory."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import chain

from ccsync.claude.contents import is_state
from ccsync.claude.layout import is_machine_state, todo_name
from ccsync.files.interface import Files, Stat
from ccsync.machine.walker import Found, Tree, Walker
from ccsync.model.names import SESSION_FOLDERS, UUID, is_id, is_uuid
from ccsync.model.place import Place, join, separator

# Syncthing, Dropbox, iCloud and OneDrive each add something of their own to the name.
_CONFLICT_COPY = re.compile(rf"({UUID})[ ._(-].*\.jsonl")
_PLAN = re.compile(r"(.+?)(-agent-\w+)?\.md")
SESSION_AREAS = (*SESSION_FOLDERS, "todos", "plans")
_ALWAYS_LISTED = ("", "projects", "sessions", "ccsync", "todos", "plans")
_UUID_LENGTH = 36
_WORTH_LOOKING_UP = 8  # for more sessions than this, all project folders are listed


def slug_of(name: str) -> str:
    """Returns the slug of a plan, given its name in a session or in the set-up. Empty for any other file."""
    plan = _PLAN.fullmatch(name.removeprefix("plans/")) if name.startswith("plans/") else None
    return plan[1] if plan else ""


class Listing(Walker):
    """A config directory as it was when this was made."""

    def __init__(self, files: Files, base: Place, *, is_lazy: bool = False, is_for_writing: bool = False) -> None:
        """A lazy one lists a large folder only when something in it is asked for, so a few sessions cost little."""
        super().__init__(files, base, is_for_writing=is_for_writing)
        self.areas: dict[str, dict[str, Stat]] = {}  # the entries of the directory itself, and of folders in it
        self._list_areas([*_ALWAYS_LISTED, *([] if is_lazy else SESSION_FOLDERS)])
        for area in ("", "projects"):
            if self.path(area) in self.unreadable:
                raise self.unreadable[self.path(area)]
        self.folder_names = self._project_folders()
        self._looked_up: set[str] = set()  # the ids whose project folders have all been listed
        # These four have what is in the project folders that have been listed so far.
        self._folders: dict[str, dict[str, Stat]] = {}
        self._transcripts: dict[str, dict[str, Found]] = defaultdict(dict)
        self._trees: dict[str, list[str]] = defaultdict(list)
        self._conflict_copies: dict[tuple[str, str], dict[str, Found]] = defaultdict(dict)
        self._list_projects([] if is_lazy else self.folder_names)

    @property
    def folders(self) -> dict[str, dict[str, Stat]]:
        """The entries of each project folder."""
        self._list_all_projects()
        return self._folders

    @property
    def transcripts(self) -> dict[str, dict[str, Found]]:
        """By id, then by project folder."""
        self._list_all_projects()
        return self._transcripts

    @property
    def trees(self) -> dict[str, list[str]]:
        """The project folders that have a folder for an id."""
        self._list_all_projects()
        return self._trees

    def area(self, name: str) -> dict[str, Stat]:
        """Returns the entries of one of `SESSION_FOLDERS`."""
        if name not in self.areas:
            self._list_areas([name])
        return self.areas[name]

    def folder(self, name: str) -> dict[str, Stat]:
        """Returns the entries of a project folder, which are none if there is no such folder."""
        self._list_projects([name] if name in self.folder_names else [])
        return self._folders.get(name, {})

    def transcripts_of(self, session_id: str) -> dict[str, Found]:
        """Returns a session's transcripts, by project folder."""
        self._list_projects_with([session_id])
        return self._transcripts.get(session_id, {})

    def transcripts_in(self, folder: str) -> dict[str, Found]:
        """Returns a project folder's transcripts, by id."""
        stems = (name.removesuffix(".jsonl") for name in self.folder(folder) if name.endswith(".jsonl"))
        return {stem: found for stem in stems if (found := self._transcripts.get(stem, {}).get(folder))}

    def trees_of(self, session_id: str) -> list[str]:
        self._list_projects_with([session_id])
        return self._trees.get(session_id, [])

    def conflict_copies(self, session_id: str, folder: str) -> dict[str, Found]:
        """Returns what a sync service has put beside a transcript, by stem."""
        self._list_projects_with([session_id])
        return self._conflict_copies.get((session_id, folder), {})

    def paths_of_conflict_copies(self) -> list[str]:
        self._list_all_projects()
        return [found.path for copies in self._conflict_copies.values() for found in copies.values()]

    def _list_areas(self, areas: list[str]) -> None:
        self.areas.update(zip(areas, self._list([self.path(area) for area in areas]), strict=True))
        self._follow_links([self.path(area) for area in areas if area in SESSION_AREAS])

    def _list_all_projects(self) -> None:
        if len(self._folders) < len(self.folder_names):
            self._list_projects(self.folder_names)

    def _list_projects_with(self, ids: Collection[str]) -> None:
        """Lists the project folders that have something of these sessions."""
        if len(self._folders) == len(self.folder_names):
            return
        unlisted = [folder for folder in self.folder_names if folder not in self._folders]
        if len(ids) <= _WORTH_LOOKING_UP:
            names = [name for each in set(ids) - self._looked_up for name in (each, f"{each}.jsonl")]
            unlisted = [folder for folder in unlisted if any(self._look_up(["projects", folder], names))]
            self._looked_up.update(ids)
        self._list_projects(unlisted)

    def _list_projects(self, folders: Iterable[str]) -> None:
        paths = {folder: self.path("projects", folder) for folder in folders if folder not in self._folders}
        if not paths:
            return
        self._folders.update(zip(paths, self._list(list(paths.values())), strict=True))
        self._follow_links(list(paths.values()), unless_into=self.path("projects"))
        for folder, path in paths.items():
            inside = path + separator(self._base.style)
            for name, stat in self._folders[folder].items():
                if stat.kind == "dir":
                    self._trees[name].append(folder)
                elif stat.kind == "file" and name.endswith(".jsonl"):
                    self._add_transcript(folder, name, self._found(inside + name, stat))

    def _add_transcript(self, folder: str, name: str, found: Found) -> None:
        stem = name.removesuffix(".jsonl")
        copy_of = _CONFLICT_COPY.fullmatch(name) if len(stem) > _UUID_LENGTH else None
        if copy_of and f"{copy_of[1]}.jsonl" in self._folders[folder] and not is_state(name):
            self._conflict_copies[copy_of[1], folder][stem] = found
        elif is_id(stem):
            self._transcripts[stem][folder] = found

    @cached_property
    def pastes(self) -> dict[str, Stat]:
        return self.entries([self.path("paste-cache")])[0] if "paste-cache" in self.areas[""] else {}

    def copies(self, ids: Collection[str] | None = None) -> list[tuple[str, str]]:
        """Returns the id and project folder of each transcript, and of each session folder that has lost its own."""
        found, wanted = [], {*self.transcripts, *self.trees} if ids is None else set(ids)
        self._list_projects_with(wanted)
        for session_id in wanted:
            if session_id in self._transcripts:
                found += [(session_id, folder) for folder in self._transcripts[session_id]]
            elif session_id in self._trees and is_uuid(session_id):
                found.append((session_id, min(self._trees[session_id])))
        if ids is not None:
            # Earlier releases stored a copy named like ID-HOST as a session of its own, and a pull asks for it as one.
            for (_, folder), copies in self._conflict_copies.items():
                found += [(stem, folder) for stem in copies if stem in ids]
        return sorted(found)

    def transcript(self, session_id: str, folder: str) -> Found | None:
        """Returns the transcript of one of `copies`, if it has one."""
        own = self.transcripts_of(session_id).get(folder)
        return own or self.conflict_copies(session_id[:_UUID_LENGTH], folder).get(session_id)

    def memory_folders(self) -> dict[str, str]:
        """Returns the path of each memory folder, by its project folder."""
        paths = {}
        for folder in self.folder_names:
            if self._has_memory(folder):
                paths[folder] = self.path("projects", folder, "memory")
        return paths

    def _has_memory(self, folder: str) -> bool:
        if folder not in self._folders:
            (stat,) = self._look_up(["projects", folder], ["memory"])
            if stat is None or stat.kind != "link":
                return stat is not None
        return "memory" in self.folder(folder)

    def plans_by_slug(self, folder: str) -> dict[str, dict[str, Found]]:
        """Returns the plans in a folder that has been listed, with those of subagents, by their names in a session."""
        plans: dict[str, dict[str, Found]] = defaultdict(dict)
        for name, stat in self._listed.get(folder, {}).items():
            if stat.kind == "file" and (plan := _PLAN.fullmatch(name)):
                plans[plan[1]][f"plans/{name}"] = self._found(join(self._base.style, folder, name), stat)
        return plans

    def saved_output(self, wanted: Collection[tuple[str, str]]) -> dict[tuple[str, str], Found]:
        """Finds files that are named as "id/tool-results/name", each in a project folder, or else in any other."""
        paths = {}
        for folder, name in wanted:
            if folders := self.trees_of(name.partition("/")[0]):
                paths[folder, name] = self.path("projects", folder if folder in folders else min(folders), name)
        stats = self._files.stat(list(paths.values()))
        return {
            key: Found(path, stat)
            for (key, path), stat in zip(paths.items(), stats, strict=True)
            if stat and stat.kind == "file"
        }

    def flat_agents(self, folders: Iterable[str]) -> dict[str, Found]:
        """Returns the subagent transcripts that lie directly in these project folders, by "folder/name"."""
        agents = {}
        for folder in folders:
            for name, stat in self.folder(folder).items():
                if stat.kind == "file" and name.startswith("agent-") and name.endswith(".jsonl"):
                    agents[f"{folder}/{name}"] = self._found(self.path("projects", folder, name), stat)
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
                tree.passed_over |= walked[path].passed_over
                for relative, found in walked[path].files.items():
                    name = f"{area}/{relative}"
                    if not is_machine_state(name):
                        tree.files[name] = self._found(*found)
            trees.append(tree)
        return trees

    def own_files(self, ids: Collection[str]) -> dict[str, list[Found]]:
        """Returns the transcripts of each of these sessions, and the files in its own folder."""
        found = {each: list(self.transcripts[each].values()) for each in ids}
        roots = {self.path("projects", folder, each): each for each in ids for folder in self.trees.get(each, ())}
        for root, tree in self.walk(roots).items():
            found[roots[root]] += tree.files.values()
        return found

    def look_for_leftovers(self, ids: Iterable[str]) -> None:
        """Lists the folders of sessions that have no transcript here, for `seen`. A stopped run may have left files."""
        self.sidecars([(session_id, "") for session_id in ids if session_id not in self.transcripts])

    def _sidecar_roots(self, session_id: str, own_folder: str) -> list[tuple[str, str]]:
        """Returns the area and path of each folder that holds files of this session."""
        # A session's folder may be spread over several project folders. Its own one comes last, so its files win.
        folders = sorted(self.trees_of(session_id), key=lambda folder: (folder == own_folder, folder))
        roots = [("session", self.path("projects", folder, session_id)) for folder in folders]
        for area in SESSION_FOLDERS:
            if self._may_have_folder(area, session_id):
                roots.append((area, self.path(area, session_id)))
        return roots

    def _may_have_folder(self, area: str, name: str) -> bool:
        if area not in self.areas:
            (stat,) = self._look_up([area], [name])
            if stat is None or stat.kind != "link":
                return True  # the attempt to list it tells whether it is missing, or cannot be read
        stat = self.area(area).get(name)
        return stat is not None and stat.kind == "dir"

    def _todos_by_session(self) -> dict[str, list[tuple[str, Found]]]:
        """Returns the to-do files with their names, by the session id that those start with."""
        todos = defaultdict(list)
        for name, stat in self.areas["todos"].items():
            if stat.kind == "file" and name.startswith("-", _UUID_LENGTH):
                todos[name[:_UUID_LENGTH]].append((name, self._found(self.path("todos", name), stat)))
        return todos

    def _project_folders(self) -> list[str]:
        entries = self.areas["projects"]
        names = [name for name, stat in entries.items() if stat.kind == "dir"]
        links = [name for name, stat in entries.items() if stat.kind == "link"]
        if links:
            # A link to another project folder would make each of its sessions look like two copies.
            projects, *targets = self._files.resolve([self.path("projects", name) for name in ["", *links]])
            link_by_target = dict(zip(targets, links, strict=True))
            for target, name in link_by_target.items():
                if self._base.naming.parts_below(target, projects) is None:
                    names.append(name)
        return names
