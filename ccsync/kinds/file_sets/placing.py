"""Decides which of a machine's folders each incoming set goes into, and plans it there."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync import legacy
from ccsync.claude.settings import SETTINGS, split_own_hooks
from ccsync.errors import ItemError
from ccsync.kinds.base import Transfer, missing_project
from ccsync.kinds.file_sets.decisions import FileSetStep
from ccsync.kinds.file_sets.deletions import absent_among
from ccsync.kinds.file_sets.item import FileSet, empty_set
from ccsync.kinds.file_sets.plan import FolderPlanner
from ccsync.kinds.file_sets.reading import list_files, with_files
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.kinds.file_sets.topics import TopicName
from ccsync.machine.consent import Run
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.walker import Tree
from ccsync.model.inventory import Want
from ccsync.model.request import Match
from ccsync.model.results import Note, failure, outcome

_NO_MEMORY_FOLDER = "autoMemoryDirectory is not set there"


class Placed(NamedTuple):
    """An incoming set, and the machine's own set that it joins, before its files have been looked for."""

    item: FileSet
    match: Match
    dest: FileSet


def plan_file_sets(items: Sequence[FileSet], transfer: Transfer) -> list[FileSetStep]:
    """Returns a step for each set. Memory comes last, since the settings that arrive say where it is kept."""
    matched, steps = _matched(items, transfer)
    inventory = transfer.dest
    others = [
        Placed(item, at, empty_set(inventory, item.topic, at.place)) for item, at in matched if not item.is_memory
    ]
    steps += [_with_hooks_wanted(step, transfer) for step in plan_into_folders(others, transfer)]
    return steps + _plan_memory([(item, match) for item, match in matched if item.is_memory], transfer.after(steps))


def plan_into_folders(placed: Sequence[Placed], transfer: Transfer, *, is_move: bool = False) -> list[FileSetStep]:
    inventory = transfer.dest
    dests = {(each.dest.topic, each.dest.folder): each.dest for each in reversed(placed)}
    names: dict[tuple[TopicName, str], set[str]] = defaultdict(set)
    for item, _, dest in placed:
        names[dest.topic, dest.folder].update(item.files)
    trees = dict(zip(dests, list_files(inventory, [(dest, names[key]) for key, dest in dests.items()]), strict=True))
    setup_key: tuple[TopicName, str] = ("setup", inventory.base.config_dir)
    setup = SetupFiles(inventory, inventory.known_projects()) if setup_key in trees else None
    if setup:
        trees[setup_key].files.update(setup.tree.files)
    for tree in trees.values():
        _drop_other_spellings(inventory, tree)
    delete_missing = transfer.request.confirms_losses(is_here=inventory.is_here)
    planners = {}
    existing = with_files(inventory, list(dests.values()), list(trees.values()), delete_missing=delete_missing)
    for key, found in zip(dests, existing, strict=True):
        offered = [item for item, _, dest in placed if (dest.topic, dest.folder) == key]
        planners[key] = FolderPlanner(
            found, offered, setup.is_run if setup and key == setup_key else lambda name: False
        )
    steps = []
    for item, match, dest in placed:
        steps.append(planners[dest.topic, dest.folder].plan(item, match, transfer, is_move=is_move))
        transfer = transfer.after(steps[-1:])
    return steps


def _drop_other_spellings(inventory: MachineInventory, tree: Tree) -> None:
    """Where case does not count, a file is found by each name that it ever had."""
    counts = Counter(name.lower() for name in tree.files)
    paths = [found.path for name, found in tree.files.items() if counts[name.lower()] > 1]
    absent = absent_among(inventory.files, inventory.base.style, paths, paths)
    for name in [name for name, found in tree.files.items() if found.path in absent]:
        del tree.files[name]


def _matched(items: Sequence[FileSet], transfer: Transfer) -> tuple[list[tuple[FileSet, Match]], list[FileSetStep]]:
    """Returns the sets with the places of their projects, and a step for each that has none yet."""
    inventory, steps = transfer.dest, []
    matched = [(item, Match(inventory.base)) for item in items if item.is_of_no_project]
    of_projects = [item for item in items if not item.is_of_no_project]
    for item, match in zip(of_projects, transfer.match_projects(of_projects), strict=True):
        if not item.present and (isinstance(match, ItemError) or match.missing):
            continue  # it only tells of deletions
        if isinstance(match, ItemError):
            steps.append(FileSetStep(item=item, outcomes=(failure(item, match),), effect="creates"))
        elif item.is_in_project and not inventory.projects.can_see(match.place.main):
            done = outcome(item, "left-out", match.root, reason="the project cannot be seen from here")
            steps.append(FileSetStep(item=item, outcomes=(done,), effect="creates", match=match))
        elif item.is_in_project and item.place.origin and transfer.awaits_clone(item, match.place.main):
            # Writing it now would make `git clone` refuse the folder.
            step = FileSetStep(item=item, outcomes=(), effect="creates", match=replace(match, missing=True))
            steps.append(step.held_back(missing_project(item), "left-out", match.root))
        elif match.missing:
            matched.append((item, replace(match, place=replace(match.place, main=match.root))))
        else:
            matched.append((item, match))
    return matched, steps


def own_hooks_run(remote: str) -> Run:
    return Run(f"ccsync's hooks, which push each turn to {remote}")


def _with_hooks_wanted(step: FileSetStep, transfer: Transfer) -> FileSetStep:
    item = step.item
    has_hooks = bool(item.source and item.source.has_hooks)
    if item.topic == "setup" and any(each.name == SETTINGS and (each.writes or each.waits) for each in step.decisions):
        has_hooks |= legacy.HOOK_MODULE.encode() in transfer.read(Want(item, SETTINGS))
    if not (has_hooks and transfer.request.sets_up) or split_own_hooks(transfer.dest.settings.user)[1]:
        return step
    remote = transfer.request.hooks_remote
    runs = (own_hooks_run(remote),) if remote else ()
    return replace(step, wants_hooks=True, runs=(*step.runs, *runs))


def _plan_memory(matched: Sequence[tuple[FileSet, Match]], transfer: Transfer) -> list[FileSetStep]:
    """Plans memory into the folders that the client there reads.

    A folder for all projects and the folders of single ones are never mixed, since that could not be undone later.
    """
    inventory, placed = transfer.dest, []
    steps: list[FileSetStep] = []
    if not matched:
        return []
    inventory.settings.prefetch(match.place for _, match in matched)
    kept_elsewhere = {item.place.identity for item, _ in matched if item.topic == "memory-directory"}
    for item, match in matched:
        chosen = empty_set(inventory, "memory-directory", match.place)
        is_in_use = item.topic == "memory-directory" or (
            match.place.project and item.place.identity not in kept_elsewhere
        )
        if chosen.folder and is_in_use and not inventory.projects.can_see(chosen.folder):
            done = outcome(item, "left-out", chosen.folder, reason="that folder cannot be seen from here")
            steps.append(FileSetStep(item=item, outcomes=(done,), effect="creates"))
        elif chosen.folder and is_in_use and all(map(chosen.can_have, item.present)):
            placed.append(Placed(item, match, chosen))
        elif item.is_of_no_project:
            hint = "Set it in settings.json there, or bring the settings with --setup."
            done = outcome(item, "left-out", reason=_NO_MEMORY_FOLDER, hint=hint)
            note = Note(f"{item.place.machine} keeps its memory in a folder that autoMemoryDirectory names. {hint}")
            notes = () if transfer.request.in_background else (note,)  # an open window would show it at each turn
            steps.append(FileSetStep(item=item, outcomes=(done,), effect="creates", notes=notes))
        else:
            placed.append(Placed(item, match, empty_set(inventory, "memory", match.place)))
    # If the source has one folder for all projects too, the memory in its usual folders is out of use on both.
    shared = "" if inventory.base.identity in kept_elsewhere else inventory.settings.memory_folder(inventory.base)
    for each, step in zip(placed, plan_into_folders(placed, transfer), strict=True):
        if shared and each.dest.topic == "memory" and step.effect != "none":
            note = Note(f"Memory has gone to {each.dest.folder}, but Claude Code on {inventory.label} reads {shared}.")
            step = replace(step, notes=(*step.notes, note))
        steps.append(step)
    return steps
