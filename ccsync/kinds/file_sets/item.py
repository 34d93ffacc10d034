"""Sets of files as items, and where a machine keeps them."""

import hashlib
import re
from collections.abc import Collection, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from ccsync.claude.contents import is_generated, is_installed, is_key_file, is_script
from ccsync.claude.settings import LOCAL_SETTINGS, SETTINGS, digest_of, encode_settings, parse_settings, split_own_hooks
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.files.interface import read_whole
from ccsync.files.streams import from_bytes
from ccsync.kinds.file_sets.topics import PROJECT_SETUP_FILES, TOPICS, TopicName
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.listing import Found, Tree
from ccsync.model import limits
from ccsync.model.items import File, Item, Lineage, item_id
from ccsync.model.lineage import advanced, mark
from ccsync.model.names import is_relative_name
from ccsync.model.place import Place, join, pure
from ccsync.model.results import Note

_LOCAL_AGENT_MEMORY = ".claude/agent-memory-local"


class SourceMachine(Struct, frozen=True, omit_defaults=True):
    """What a new machine must be told of the one that the set-up files come from."""

    time: float = 0
    left_behind: tuple[str, ...] = ()
    has_hooks: bool = False  # ccsync's own


class _StoredDetails(Struct, omit_defaults=True):
    topic: TopicName
    source: SourceMachine | None = field(default=None, name="survey")


class FileSet(Item, frozen=True, kw_only=True):
    """Files with no transcript to follow: memory, task lists, carried files, or what sets Claude Code up."""

    kind = "documents"
    stored_details = _StoredDetails

    topic: TopicName
    source: SourceMachine | None = None
    folder: str = ""  # that its names start from, on a machine

    @property
    def label(self) -> str:
        return self.topic

    @property
    def title(self) -> str:
        return TOPICS[self.topic].title

    @property
    def is_memory(self) -> bool:
        return TOPICS[self.topic].is_memory

    @property
    def is_setup(self) -> bool:
        return TOPICS[self.topic].is_setup

    @property
    def is_in_project(self) -> bool:
        return TOPICS[self.topic].is_in_project

    @property
    def is_of_checkout(self) -> bool:
        return TOPICS[self.topic].goes_with_code

    @property
    def is_of_no_project(self) -> bool:
        return not (self.place.project or self.topic == "memory")

    def is_memory_index(self, name: str) -> bool:
        """Whether the file lists memories, a line each, so that two versions of it can be merged."""
        if self.is_setup:
            return bool(re.fullmatch(rf"(agent-memory|{_LOCAL_AGENT_MEMORY})/[^/]+/MEMORY\.md", name))
        return self.is_memory and name == "MEMORY.md"

    def is_local_script(self, name: str) -> bool:
        """Whether the file came because the project's local settings run it, or something beside it."""
        is_usual = name in PROJECT_SETUP_FILES or name.startswith(f"{_LOCAL_AGENT_MEMORY}/")
        return self.topic == "project-setup" and not is_usual

    def is_settings(self, name: str) -> bool:
        """Whether the client reads this file as settings. Two of the three systems ignore case."""
        if self.is_in_project:
            return f"/{name.lower()}".endswith(f"/{LOCAL_SETTINGS}") or name.lower() == f".claude/{SETTINGS}"
        return self.topic == "setup" and bool(re.fullmatch(r"[^/]*settings[^/]*\.json[. ]*", name.lower()))

    def can_have(self, name: str) -> bool:
        return is_relative_name(name) and bool(TOPICS[self.topic].can_have(name))

    def path_of(self, name: str) -> str:
        """Returns where one file lies on the set's machine. Raises for a name that it cannot have."""
        if not self.can_have(name):
            raise ItemError(f"{name} is not a {self.topic} file")
        return join(self.place.style, self.folder, name)


def empty_set(inventory: MachineInventory, topic: TopicName, place: Place) -> FileSet:
    """Returns the set that a machine keeps for a place, before its files have been looked for."""
    folder = TOPICS[topic].folder(inventory, place)
    return FileSet(id=item_id(topic, place.identity), place=place, files={}, topic=topic, folder=folder)


def is_passed_over(name: str) -> bool:
    """Whether a file or folder of this name stays out of any set that is taken whole."""
    return is_generated(name) or is_installed(name) or is_key_file(name)


def list_files(inventory: MachineInventory, wanted: Sequence[tuple[FileSet, Collection[str]]]) -> list[Tree]:
    """Lists each set's files: all that are memory, and those of the given names that exist.

    Links are followed: people keep these files in a repository of dotfiles.
    """
    usual = set(inventory.listing.memory_folders().values())
    roots = {each.folder for each, _ in wanted if each.topic == "memory-directory" or each.folder in usual}
    local = {
        each.folder: join(each.place.style, each.folder, _LOCAL_AGENT_MEMORY)
        for each, _ in wanted
        if each.topic == "project-setup"
    }
    walked = inventory.listing.walk({*roots, *local.values()}, skip=is_passed_over)
    named = [
        {name: each.path_of(name) for name in names if each.can_have(name) and not each.is_memory}
        for each, names in wanted
    ]
    paths = [path for by_name in named for path in by_name.values()]
    stats = dict(zip(paths, inventory.files.stat(paths, follow=True), strict=True))
    trees = []
    for (file_set, _), by_name in zip(wanted, named, strict=True):
        tree = walked.get(file_set.folder, Tree()) if file_set.is_memory else Tree()
        if file_set.topic == "memory-directory":
            tree = Tree({name: found for name, found in tree.files.items() if file_set.can_have(name)}, tree.errors)
        elif file_set.topic == "memory":
            staying = [path for path in tree.passed_over if not is_generated(pure(file_set.place.style, path).name)]
            inventory.notes += [
                Note(f"{path} stays on {inventory.label}.") for path in staying if not path.endswith(".git")
            ]
        elif file_set.topic == "project-setup":
            below = walked[local[file_set.folder]]
            tree = Tree({f"{_LOCAL_AGENT_MEMORY}/{name}": found for name, found in below.files.items()}, below.errors)
        for name, path in by_name.items():
            stat = stats[path]
            if stat and stat.kind == "file":
                tree.files[name] = Found(path, stat)
        trees.append(tree)
    return trees


def read_file_sets(inventory: MachineInventory, wanted: Sequence[tuple[FileSet, Collection[str]]]) -> list[FileSet]:
    """Returns the sets with the files that `list_files` finds."""
    return with_files(inventory, [file_set for file_set, _ in wanted], list_files(inventory, wanted))


def with_files(inventory: MachineInventory, file_sets: Sequence[FileSet], trees: Sequence[Tree]) -> list[FileSet]:
    """Returns each set with the files of its tree. What cannot travel is reported."""
    to_read = {}
    for tree in trees:
        for error in tree.errors:
            inventory.report(error)
        for name, found in tree.files.items():
            if found.stat.size > limits.DOCUMENT:
                inventory.report(ItemError(f"{found.path} is larger than {limits.DOCUMENT // limits.MIB} MiB"))
            elif not is_relative_name(name):
                inventory.report(ItemError(f"{found.path} has a name that is not safe on every system", "Rename it."))
            else:
                to_read[found.path] = found
    described = dict(zip(to_read, inventory.describe(list(to_read.values())), strict=True))
    filled = []
    for file_set, tree in zip(file_sets, trees, strict=True):
        files: dict[str, File] = {}
        for name, (path, stat) in tree.files.items():
            file = described.get(path)
            if isinstance(file, Exception):
                inventory.report(file)
            elif file:
                lineage = advanced(inventory.sync_state.lineage(path), file.sha256)
                # Windows has no such mark, and a script without it cannot be a hook elsewhere.
                is_program = (
                    is_script(name) and not name.endswith(".md") if inventory.files.windows else stat.executable
                )
                file = replace(file, lineage=lineage, executable=is_program)
                files[name] = _as_settings(inventory, file) if file_set.is_settings(name) else file
        filled.append(replace(file_set, files=files))
    return filled


def as_written(path: str, digest: str, lineage: Lineage) -> tuple[str, Lineage]:
    """Returns a note that the settings with this digest are the lineage's last version, with this machine's paths."""
    return f"{path} as written", Lineage(marks=(mark(digest), *lineage.marks[-1:]))


def _as_settings(inventory: MachineInventory, file: File) -> File:
    """Returns a settings file without ccsync's hooks. Neither those, nor mapped paths, make it a new version."""
    try:
        settings, own_hooks = split_own_hooks(parse_settings(read_whole(inventory.files, file.path) or b""))
    except (*ITEM_ERRORS, ValueError):
        return file
    digest, lineage = digest_of(settings), inventory.sync_state.lineage(file.path) or Lineage()
    key, note = as_written(file.path, digest, lineage)
    file = replace(file, lineage=lineage if inventory.sync_state.lineage(key) == note else advanced(lineage, digest))
    if not own_hooks:
        return file
    data = encode_settings(settings)
    return replace(file, size=len(data), sha256=hashlib.sha256(data).hexdigest(), generated=from_bytes(data))
