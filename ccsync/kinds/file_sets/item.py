"""Sets of files as items, and where a machine keeps them."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ccsync.claude.layout import PLUGIN_FOLDER, PLUGIN_SCRIPT, memory_folder
from ccsync.errors import ItemError
from ccsync.machine.listing import Found, Tree
from ccsync.machine.machine import Machine
from ccsync.model import limits
from ccsync.model.items import File, Item, item_id
from ccsync.model.lineage import advanced
from ccsync.model.names import is_relative_name
from ccsync.model.place import Place, join

Topic = Literal["memory", "setup", "project-setup", "carried"]

_TITLES = {"memory": "memory", "setup": "set-up files", "project-setup": "CLAUDE.local.md", "carried": "carried files"}
_SINGLE_FILES = {
    "memory": (),
    "setup": ("CLAUDE.md", "keybindings.json", "settings.json"),
    "project-setup": ("CLAUDE.local.md",),
    "carried": (),
}
_SETUP_FOLDERS = ("rules", "skills", "agents", "commands", "output-styles")
_NEVER_TAKEN = frozenset(
    {".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__", ".DS_Store", ".credentials.json", ".env"}
)


class _StoredDetails(Struct):
    topic: Topic


class FileSet(Item, frozen=True, kw_only=True):
    """Files with no transcript to follow: a project's memory or carried files, or what sets Claude Code up."""

    kind = "documents"
    stored_details = _StoredDetails

    topic: Topic

    @property
    def label(self) -> str:
        return self.topic

    @property
    def title(self) -> str:
        return _TITLES[self.topic]


def folder_of(place: Place, topic: Topic) -> str:
    """Returns the folder that a set's names start from."""
    if topic == "memory":
        return memory_folder(place)
    return place.config_dir if topic == "setup" else place.main


def path_of(place: Place, topic: Topic, name: str) -> str:
    """Returns where one file of a set lies. Raises for a name that the set cannot have."""
    top, slash, _ = name.partition("/")
    is_in_setup_folder = topic == "setup" and bool(slash) and top in _SETUP_FOLDERS
    is_carried = topic == "carried" and not re.search(r"(?i)(^|/)(\.git|git~1)[. ]*(/|$)|\n", name)
    if not (
        topic == "memory" or is_carried or name in _SINGLE_FILES[topic] or is_in_setup_folder
    ) or not is_relative_name(name):
        raise ItemError(f"{name} is not a {topic} file")
    return join(place.style, folder_of(place, topic), name)


def read_file_sets(
    machine: Machine, wanted: Sequence[tuple[Topic, Place]], carried: Mapping[str, Collection[str]] = {}
) -> list[FileSet]:
    """Returns one set for each of `wanted`, with no files where there are none. What cannot travel is reported.

    `carried` has the names of the carried files, by main checkout.
    """
    trees = _trees(machine, wanted, carried)
    to_read = {}
    for tree in trees:
        for error in tree.errors:
            machine.report(error)
        for name, found in tree.files.items():
            if found.stat.size > limits.DOCUMENT or not is_relative_name(name):
                machine.report(ItemError(f"{found.path} is too large, or has a name that cannot travel"))
            else:
                to_read[found.path] = found
    described = dict(zip(to_read, machine.describe(list(to_read.values())), strict=True))
    file_sets = []
    for (topic, place), tree in zip(wanted, trees, strict=True):
        files: dict[str, File] = {}
        for name, (path, stat) in tree.files.items():
            file = described.get(path)
            if isinstance(file, Exception):
                machine.report(file)
            elif file:
                lineage = advanced(machine.sync_state.lineage(path), file.sha256)
                files[name] = replace(file, lineage=lineage, executable=stat.executable and not machine.files.windows)
        file_sets.append(FileSet(id=item_id(topic, place.identity), place=place, files=files, topic=topic))
    return file_sets


def _trees(
    machine: Machine, wanted: Sequence[tuple[Topic, Place]], carried: Mapping[str, Collection[str]]
) -> list[Tree]:
    """Lists each set's files. Links are followed: people keep these files in a repository of dotfiles."""
    memory_folders = set(machine.listing.memory_folders().values())
    roots = [_roots(topic, place, memory_folders) for topic, place in wanted]
    all_roots = {path for named in roots for path in named.values()}
    walked = machine.listing.walk(all_roots, follow=True, skip=_NEVER_TAKEN.__contains__)
    singles = []
    for topic, place in wanted:
        names = carried.get(place.main, ()) if topic == "carried" else _SINGLE_FILES[topic]
        singles.append({name: join(place.style, folder_of(place, topic), name) for name in names})
    paths = [path for named in singles for path in named.values()]
    stats = dict(zip(paths, machine.files.stat(paths, follow=True), strict=True))
    trees = []
    for named_roots, named_singles in zip(roots, singles, strict=True):
        tree = Tree()
        for name, path in named_singles.items():
            stat = stats[path]
            if stat and stat.kind == "file":
                tree.files[name] = Found(path, stat)
        for prefix, root in named_roots.items():
            tree.errors += walked[root].errors
            tree.files.update((prefix + name, found) for name, found in walked[root].files.items())
        if f"{PLUGIN_FOLDER}/{PLUGIN_SCRIPT}" in tree.files:  # `hooks install` makes it, on each machine
            tree.files = {name: found for name, found in tree.files.items() if not name.startswith(f"{PLUGIN_FOLDER}/")}
        trees.append(tree)
    return trees


def _roots(topic: Topic, place: Place, memory_folders: Collection[str]) -> dict[str, str]:
    """Returns the folders that are taken whole, by the prefix that their files' names get."""
    folder = folder_of(place, topic)
    if topic == "memory" and folder in memory_folders:
        return {"": folder}
    if topic == "setup":
        return {f"{name}/": join(place.style, folder, name) for name in _SETUP_FOLDERS}
    return {}
