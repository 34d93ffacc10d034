"""Sets of files as items, and where a machine keeps them."""

import re

from msgspec import Struct, field

from ccsync.claude.settings import LOCAL_SETTINGS, SETTINGS
from ccsync.errors import ItemError
from ccsync.kinds.file_sets.topics import PROJECT_SETUP_FILES, TOPICS, TopicName
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import File, Item, item_id
from ccsync.model.names import is_relative_name
from ccsync.model.place import Place, join
from ccsync.model.records import FileRecord

LOCAL_AGENT_MEMORY = ".claude/agent-memory-local"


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
    # The rest is known only on its machine.
    folder: str = ""  # that its names start from
    recorded: dict[str, FileRecord] = field(default_factory=dict)  # of each file, also one that is held
    remade: dict[str, File] = field(default_factory=dict)  # the held ones that are there, with other content
    copies: dict[str, File] = field(default_factory=dict)  # that collisions have left beside its files
    invalid: frozenset[str] = frozenset()  # the settings that do not parse

    @property
    def present(self) -> dict[str, File]:
        """The files that have not been deleted."""
        return {name: file for name, file in self.files.items() if not file.is_deleted}

    @property
    def held(self) -> list[str]:
        """The files that have vanished, or been replaced, in a way that may be a loss."""
        return [name for name, record in self.recorded.items() if record.is_held]

    @property
    def is_worth_a_clone(self) -> bool:
        return bool(self.present)

    def records(self) -> dict[str, FileRecord]:
        return {file.path: self.recorded[name] for name, file in self.files.items() if name in self.recorded}

    def merges_by_line(self, name: str) -> bool:
        return (self.is_memory or self.is_setup) and not self.is_settings(name)

    @property
    def label(self) -> str:
        return self.topic

    @property
    def option(self) -> str:
        topic = TOPICS[self.topic]
        return "--setup" if topic.is_setup else "--code" if topic.goes_with_code else ""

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
        """Whether the file lists memories, a line each, so that even two with no common version can be merged."""
        if self.is_setup:
            return bool(re.fullmatch(rf"(agent-memory|{LOCAL_AGENT_MEMORY})/[^/]+/MEMORY\.md", name))
        return self.is_memory and name == "MEMORY.md"

    def is_local_script(self, name: str) -> bool:
        """Whether the file came because the project's local settings run it, or something beside it."""
        is_usual = name in PROJECT_SETUP_FILES or name.startswith(f"{LOCAL_AGENT_MEMORY}/")
        return self.topic == "project-setup" and not is_usual

    def is_settings(self, name: str) -> bool:
        """Whether the client reads this file as settings. Two of the three systems ignore case."""
        if self.is_in_project:
            return f"/{name.lower()}".endswith(f"/{LOCAL_SETTINGS}") or name.lower() == f".claude/{SETTINGS}"
        return self.topic == "setup" and bool(re.fullmatch(r"[^/]*settings[^/]*\.json[. ]*", name.lower()))

    def can_be_deleted(self, name: str) -> bool:
        """Whether only the user deletes this file. The client's cleanup takes plans and task lists."""
        is_plan = self.topic == "setup" and name.startswith("plans/")
        return (self.is_memory or self.is_setup) and not is_plan and self.can_have(name)

    def name_of_copy(self, name: str, ending: str) -> str:
        """Returns the name of a version that lies beside a file. In memory, the model can read it too."""
        suffix = ".md" if self.is_memory and name.endswith(".md") else ""
        return f"{name.removesuffix(suffix)}.{ending}{suffix}"

    def top_folder_of(self, name: str) -> str:
        if self.is_memory or "/" not in name:
            return self.folder
        return join(self.place.style, self.folder, name.partition("/")[0])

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
