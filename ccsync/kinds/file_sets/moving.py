"""Plans how memory follows a project that was renamed."""

from collections.abc import Sequence

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.claude.layout import memory_folder, memory_owner
from ccsync.kinds.base import Renaming, Transfer
from ccsync.kinds.file_sets.collect import find_memory
from ccsync.kinds.file_sets.decisions import FileSetStep
from ccsync.kinds.file_sets.item import FileSet, empty_set
from ccsync.kinds.file_sets.links import LinkMove, link_moves
from ccsync.kinds.file_sets.placing import Placed, plan_into_folders
from ccsync.machine.inventory import MachineInventory
from ccsync.model.place import Place
from ccsync.model.request import Match
from ccsync.model.results import Note, outcome


def plan_memory_move(renaming: Renaming, transfer: Transfer) -> list[FileSetStep]:
    inventory, key = transfer.dest, transfer.dest.base.naming.key
    # A folder's name is lossy, so a project that stays may have its memory in the same one.
    others = [place for place in inventory.known_projects() if place.main and not _moves(renaming, place)]
    staying = {memory_folder(place): place.main for place in others}
    places = _new_places(inventory, renaming)
    folders = {inventory.listing.path("projects", name, "memory"): place for name, place in places.items()}
    renamings = [
        Renaming(inventory.base, old, memory_folder(place)) for old, place in folders.items() if old not in staying
    ]

    def moved(path: str) -> str:
        return next((each.moved(path) for each in (renaming, *renamings) if each.covers(path)), path)

    links, steps = [], []
    for name in inventory.listing.folders:  # another project's link may lead to what moves
        old = inventory.listing.path("projects", name, "memory")
        found = [each for each in link_moves(inventory, moved, old, moved(old)) if each != each.reversed()]
        taken = inventory.files.stat([each.new for each in found])
        free = [each for each, stat in zip(found, taken, strict=True) if not stat or each.old == each.new]
        links += free
        if found:
            place = folders.get(old) or replace(inventory.base, folder=name)
            steps.append(_link_step(empty_set(inventory, "memory", place), free, found, inventory))

    placed, by_key = [], {key(name): place for name, place in places.items()}
    for memory in find_memory(inventory, lambda place: key(memory_owner(place)) in by_key):
        place, memory = by_key[key(memory_owner(memory.place))], _without(memory, links)
        old_folder, new_folder = inventory.files.resolve([memory.folder, memory_folder(place)])
        if memory.files and not place.naming.is_same_path(old_folder, new_folder):
            placed.append(Placed(memory, Match(place), empty_set(inventory, "memory", place)))
    for step in plan_into_folders(placed, transfer, is_move=True):
        if other := staying.get(step.item.folder):
            note = Note(f"{other} shares that memory folder, so it was copied. Take out what is not each one's.")
            steps.append(replace(step, notes=(*step.notes, note)))
        else:
            steps.append(replace(step, removes_source=True))
    return steps


def _moves(renaming: Renaming, place: Place) -> bool:
    return renaming.covers(place.client_root or place.main)


def _new_places(inventory: MachineInventory, renaming: Renaming) -> dict[str, Place]:
    """Returns where each moved project now is, by the name of the folder that had its memory."""
    known = [place for place in inventory.known_projects() if place.project and _moves(renaming, place)]
    olds = sorted({renaming.old, *(place.main for place in known)}, key=len, reverse=True)
    places = {folder_name(old): inventory.projects.place_of(renaming.moved(old)) for old in olds}
    for place in list(places.values()):  # the old folder is gone, and with it what told which repository a path was in
        root = place.client_root or place.main
        if renaming.reversed().covers(root):
            places.setdefault(folder_name(renaming.reversed().moved(root)), place)
    return places


def _without(memory: FileSet, links: Sequence[LinkMove]) -> FileSet:
    """Returns the memory without the files that these links take along."""
    naming = memory.place.naming
    linked = {
        name
        for name in memory.files
        for each in links
        if naming.parts_below(memory.path_of(name), each.old) is not None
    }
    return replace(memory, files={name: file for name, file in memory.files.items() if name not in linked})


def _link_step(
    memory: FileSet, free: Sequence[LinkMove], found: Sequence[LinkMove], inventory: MachineInventory
) -> FileSetStep:
    notes = []
    for each in found:
        if each not in free and len(set(inventory.files.resolve([each.old, each.new]))) > 1:
            text = f"{each.old} is a link, and {each.new} exists already, so that gets a copy."
            notes.append(Note(f"{text} To keep them one, put a link to {each.new_target} in its place."))
    outcomes = (outcome(memory, "moved", reason="as a link"),) if free else ()
    return FileSetStep(item=memory, outcomes=outcomes, links=tuple(free), notes=tuple(notes))
