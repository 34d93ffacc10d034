"""Has git's worktrees, and ccsync's records of them, follow a folder that was renamed on this machine.

A repository and its worktrees name each other by their full paths.
"""

import contextlib
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, to_user_error
from ccsync.files.interface import read_small
from ccsync.git.repository import decoded
from ccsync.kinds.base import Renaming
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import item_id
from ccsync.model.place import join, pure
from ccsync.model.results import Action, Outcome

_WORKTREE = "worktree"
_DEEPEST_REPOSITORY = 3  # below a folder that has moved, where no session leads to it


def repair_worktrees(
    inventory: MachineInventory, renaming: Renaming, projects: Collection[str], *, dry_run: bool
) -> list[Outcome]:
    """Connects the worktrees of the moved projects to their repositories again. `projects` have their new paths."""
    outcomes = []
    for git_folder in sorted(set(_git_folders(inventory, renaming, projects))):
        broken, shared = _worktrees_of(inventory, renaming, git_folder)
        repository = inventory.projects.repository(git_folder)
        try:
            if broken and not dry_run:
                repository.git("worktree", "repair", "--", *broken)
            outcomes += [_outcome(path, "moved") for path in broken]
        except ITEM_ERRORS as error:
            hint = f"Mend that, then run `{repository.command_line('worktree', 'repair', *broken)}`"
            outcomes += [_outcome(path, "skipped", to_user_error(error).message, hint) for path in broken]
        for path in shared:  # to repair it now would also take the original's other worktrees from it
            reason = f"{path} is a copy, and still belongs to the repository in {renaming.old}"
            hint = f"Once that one is deleted, run `{repository.command_line('worktree', 'repair', path)}`"
            outcomes.append(_outcome(path, "left-out", reason, hint))
    return outcomes


def _outcome(path: str, action: Action, reason: str = "", hint: str = "") -> Outcome:
    return Outcome(_WORKTREE, item_id(_WORKTREE, path), "git worktree", action, path, reason=reason, hint=hint)


def _git_folders(inventory: MachineInventory, renaming: Renaming, projects: Collection[str]) -> Iterator[str]:
    """Yields the git folder of the repository at or above each project, and of others in the moved folder."""
    style, files = inventory.base.style, inventory.files
    paths = [pure(style, project) for project in (renaming.new, *projects)]
    folders = {str(each) for path in paths for each in (path, *path.parents) if each.is_relative_to(renaming.new)}
    for folder in {*folders, *_folders_below(inventory, renaming.new, _DEEPEST_REPOSITORY)}:
        dot_git = join(style, folder, ".git")
        (found,) = files.stat([dot_git], follow=True)
        if found and found.kind == "dir":
            yield dot_git
        elif found and (named := _followed(inventory, renaming, folder, dot_git)):
            yield _path_in(inventory, named, join(style, named, "commondir")) or named


def _worktrees_of(inventory: MachineInventory, renaming: Renaming, git_folder: str) -> tuple[list[str], list[str]]:
    """Returns the worktrees that the move has cut off, and those that have been copied with their repository."""
    style, files = inventory.base.style, inventory.files
    (listing,) = files.list_folders([join(style, git_folder, "worktrees")])
    broken, shared = [], []
    for name in sorted({} if isinstance(listing, OSError) else listing):
        folder = join(style, git_folder, "worktrees", name)
        gitdir = join(style, folder, "gitdir")
        recorded, dot_git = _path_in(inventory, folder, gitdir), _followed(inventory, renaming, folder, gitdir)
        if recorded and files.stat([renaming.moved(recorded)])[0]:
            dot_git = renaming.moved(recorded)
        path = str(pure(style, dot_git).parent)
        its_folder = _path_in(inventory, path, dot_git) if dot_git else ""
        if its_folder and not all(files.stat([its_folder, recorded])):
            broken.append(path)
        elif its_folder and its_folder != folder and dot_git != recorded:
            shared.append(path)
    return broken, shared


def _folders_below(inventory: MachineInventory, folder: str, depth: int) -> Iterator[str]:
    """Yields the folders that may be repositories. It does not look into one that is."""
    (listing,) = inventory.files.list_folders([folder]) if depth else [{}]
    if not isinstance(listing, OSError) and ".git" not in listing:
        for path in (join(inventory.base.style, folder, name) for name, stat in listing.items() if stat.kind == "dir"):
            yield path
            yield from _folders_below(inventory, path, depth - 1)


def _followed(inventory: MachineInventory, renaming: Renaming, folder: str, file: str) -> str:
    """Returns where the path in one of git's files has led since the move. A relative one is from before it."""
    named = _path_in(inventory, folder, file)
    if not named or inventory.files.stat([named])[0]:
        return named
    return renaming.moved(_path_in(inventory, renaming.reversed().moved(folder), file))


def _path_in(inventory: MachineInventory, folder: str, file: str) -> str:
    """Returns the path that one of git's files holds, which may start from `folder`. Empty if there is none."""
    (data,) = read_small(inventory.files, [file])
    if not data:
        return ""
    return inventory.files.resolve(
        [str(pure(inventory.base.style, folder) / decoded(data).removeprefix("gitdir:").strip())]
    )[0]


def move_records(inventory: MachineInventory, renaming: Renaming, projects: Collection[str]) -> None:
    """Has what ccsync knows of these projects' repositories follow them. `projects` have their new paths."""
    inventory.repositories.follow_move(renaming.moved)
    for place in inventory.projects.places_of(
        {place.main for place in inventory.projects.places_of(projects).values()}
    ).values():
        inventory.repositories.note_move(replace(place, main=renaming.reversed().moved(place.main)), place.main)
        with contextlib.suppress(*ITEM_ERRORS):
            if inventory.listing.areas["ccsync"].get("git"):
                with inventory.clones.open(place.main, dry_run=False).editing() as state:
                    state.checkouts = {path and renaming.moved(path): each for path, each in state.checkouts.items()}
