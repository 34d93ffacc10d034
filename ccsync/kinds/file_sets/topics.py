"""The sorts of file set, and how each differs from the others. `collect.py` finds each one's files."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from ccsync.claude.contents import SETUP_FOLDERS, is_key_file, is_reserved
from ccsync.claude.layout import memory_folder
from ccsync.claude.settings import LOCAL_SETTINGS
from ccsync.machine.inventory import MachineInventory
from ccsync.model.names import UUID
from ccsync.model.place import Place

TopicName = Literal["memory", "memory-directory", "task-lists", "setup", "project-setup", "carried"]

PROJECT_SETUP_FILES = ("CLAUDE.local.md", LOCAL_SETTINGS)
_IN_PROJECT_CONFIG = re.compile(r"\.claude/(?!worktrees/|(.*/)?(\.git|git~1)[. ]*(/|$)).+", re.IGNORECASE)
_TASK_FILE = re.compile(rf"(?!{UUID}/)[\w-]+/(?!\.lock$)[^/]+")
_MEMORY_FILE = re.compile(r"([^./][^/]*/)*[^./][^/]*\.md")
_OF_GIT = re.compile(r"(^|/)(\.git|git~1)[. ]*(/|$)|\n", re.IGNORECASE)


class Topic(Struct, frozen=True, kw_only=True):
    title: str
    folder: Callable[[MachineInventory, Place], str]  # that its names start from, on a machine
    can_have: Callable[[str], object]  # true for a name that belongs in it. One from elsewhere may be anything
    is_memory: bool = False  # its whole folder travels, and its MEMORY.md is merged
    is_setup: bool = False  # it needs --setup, and the copy that a collision leaves stays on its machine
    is_in_project: bool = False  # its files lie in the project's own folder
    goes_with_code: bool = False  # its files are ignored ones, anywhere in the checkout


def _is_setup_file(name: str) -> bool:
    if name.partition("/")[0] in SETUP_FOLDERS or re.fullmatch(r"plans/[^/]+\.md", name):
        return True
    return not (is_reserved(name) or is_key_file(name) or name.lower().startswith("scheduled_tasks"))


TOPICS: dict[TopicName, Topic] = {
    "memory": Topic(
        title="memory",
        folder=lambda inventory, place: memory_folder(place),
        can_have=lambda name: True,
        is_memory=True,
    ),
    "memory-directory": Topic(
        title="memory folder",
        folder=lambda inventory, place: inventory.settings.memory_folder(place),
        can_have=_MEMORY_FILE.fullmatch,  # the folder may be anywhere, and may hold other things
        is_memory=True,
    ),
    "task-lists": Topic(
        title="named task lists",
        folder=lambda inventory, place: inventory.listing.path("tasks"),
        can_have=_TASK_FILE.fullmatch,
    ),
    "setup": Topic(
        title="set-up files",
        folder=lambda inventory, place: place.config_dir,
        can_have=_is_setup_file,
        is_setup=True,
    ),
    "project-setup": Topic(
        title="local set-up",
        folder=lambda inventory, place: place.main,
        can_have=lambda name: name in PROJECT_SETUP_FILES or _IN_PROJECT_CONFIG.fullmatch(name),
        is_setup=True,
        is_in_project=True,
    ),
    "carried": Topic(
        title="carried files",
        folder=lambda inventory, place: place.main,
        can_have=lambda name: not _OF_GIT.search(name),
        is_in_project=True,
        goes_with_code=True,
    ),
}
