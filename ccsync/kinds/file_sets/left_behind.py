"""Names what is in a config directory, does not travel, and is not known to be machine state."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ccsync.claude.contents import OF_OTHER_KINDS, is_generated, is_state
from ccsync.kinds.file_sets.decisions import is_copy
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import Session
from ccsync.model.names import SESSION_FOLDERS, is_uuid
from ccsync.model.place import Place
from ccsync.model.text import count_text

_MAX_NAMED_IN_A_FOLDER = 5


def left_behind(
    inventory: MachineInventory, setup: SetupFiles, projects: Sequence[Place], sessions: Sequence[Session] | None
) -> list[str]:
    """Returns a line for each. With all the machine's `sessions`, the folders that hold those are gone through too."""
    base = inventory.base
    memory = [inventory.settings.memory_folder(place) for place in (base, *projects)]
    insides = ["/".join(base.naming.parts_below(folder, base.config_dir) or ()) for folder in memory if folder]
    names = [*_unknown_entries(inventory, setup, insides), *_plugin_data(inventory)]
    if sessions is not None:
        names += _among_sessions(inventory, sessions)
    names = [name for name in names if name not in setup.refused and not is_copy(name)]
    reasons = [f"{name} ({why})" if why else name for name, why in setup.refused.items()]
    return sorted(reasons) + _summarised(names)


def _unknown_entries(inventory: MachineInventory, setup: SetupFiles, memory_folders: Sequence[str]) -> Iterator[str]:
    def is_memory(name: str) -> bool:
        return name.endswith(".md") and any(name.startswith(f"{folder}/") for folder in memory_folders if folder)

    listing = inventory.listing
    for name, stat in listing.areas[""].items():
        if name in OF_OTHER_KINDS or is_state(name) or is_generated(name) or name in setup.looked_into:
            continue
        if any(folder.partition("/")[0] == name for folder in memory_folders):
            below = [f"{name}/{each}" for each in listing.walk([listing.path(name)])[listing.path(name)].files]
            yield from (each for each in below if not is_memory(each))
        elif stat.kind != "dir":
            yield name
        elif listing.entries([listing.path(name)])[0] or listing.path(name) in listing.unreadable:
            yield f"{name}/"
    yield from (name for name in setup.seen if name not in setup.tree.files and not is_memory(name))


def _plugin_data(inventory: MachineInventory) -> Iterator[str]:
    """The client installs the plugins again, but not what they have saved."""
    listing = inventory.listing
    if "plugins" in listing.areas[""]:
        names = list(listing.entries([listing.path("plugins/data")])[0])
        for name, entries in zip(names, listing.entries([listing.path("plugins/data", n) for n in names]), strict=True):
            if entries:
                yield f"plugins/data/{name}/"


def _among_sessions(inventory: MachineInventory, sessions: Sequence[Session]) -> Iterator[str]:
    listing, ids = inventory.listing, {session.id for session in sessions} | inventory.listing.transcripts.keys()
    taken = {file.path for session in sessions for file in session.files.values()}
    taken.update(listing.paths_of_conflict_copies())
    yield from (
        f"projects/{name}"
        for name, stat in listing.areas["projects"].items()
        if stat.kind == "file" and not is_state(name)
    )
    excluded = inventory.excluded_folders()  # these names travel, to tell a new machine what it lacks
    for folder, entries in listing.folders.items():
        for name, stat in () if folder in excluded else entries.items():
            is_of_a_session = name.removesuffix(".jsonl") in ids and stat.kind != "link"
            is_known = is_of_a_session or name == "memory" or is_state(name) or (stat.kind == "dir" and is_uuid(name))
            if not is_known and listing.path("projects", folder, name) not in taken:
                yield f"projects/{folder}/{name}"
    for area in SESSION_FOLDERS:
        for name, stat in listing.area(area).items():
            is_task_list = area == "tasks" and stat.kind == "dir" and not is_uuid(name)
            if name not in ids and not is_task_list and not is_state(name):
                yield f"{area}/{name}"
    yield from (f"todos/{name}" for name in listing.areas["todos"] if listing.path("todos", name) not in taken)
    yield from (f"plans/{name}" for name in listing.areas["plans"] if not name.endswith(".md") and not is_state(name))


def _summarised(names: Sequence[str]) -> list[str]:
    """Returns the names, with one line for a folder that has many."""
    by_top = defaultdict(list)
    for name in sorted(names):
        by_top[name.partition("/")[0]].append(name)
    lines = []
    for top, found in by_top.items():
        if len(found) <= _MAX_NAMED_IN_A_FOLDER:
            lines += found
        else:
            lines.append(f"{found[0]} and {count_text(len(found) - 1, 'more item')} in {top}/")
    return lines
