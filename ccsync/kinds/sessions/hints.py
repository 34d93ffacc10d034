"""What the user may have to do to a checkout before a session that has arrived goes on there."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ccsync.errors import ItemError
from ccsync.files.streams import in_threads
from ccsync.git.identity import recorded_worktrees
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import GitState, Session
from ccsync.model.place import Place
from ccsync.model.results import Note
from ccsync.model.text import shell_line


class Arrived(NamedTuple):
    session: Session  # as the source has it
    place: Place
    git: GitState | None


def checkout_note(inventory: MachineInventory, place: Place, then: GitState, source_machine: str) -> Note | None:
    """Returns how a checkout differs from the state that a session left, with the commands that mend that."""
    found = inventory.projects.repository(place.checkout).differences(then, source_machine)
    if not found:
        return None
    commands = tuple(shell_line(place.style, "git", "-C", place.checkout, *each.fix) for each in found if each.fix)
    differences = "; ".join(each.text for each in found)
    verb = "differs" if any(each.is_certain for each in found) else "may differ"
    return Note(f"The code in {place.checkout} {verb}: {differences}.", commands, about_checkout=True)


def checkout_notes(inventory: MachineInventory, arrived: Sequence[Arrived], with_code: Collection[str]) -> list[Note]:
    """Returns a note for each checkout that is not as its newest session left it, unless it is in `with_code`."""
    newest = {each.place.checkout: each for each in sorted(arrived, key=lambda each: each.session.active)}
    doubtful = []
    for checkout, each in newest.items():
        is_worktree = checkout != each.place.main
        if checkout not in with_code and each.place.project and (each.git or is_worktree):
            doubtful.append(each)
    exists = inventory.files.stat([each.place.checkout for each in doubtful], follow=True)

    def note(index: int) -> Note | None:
        session, place, git = doubtful[index]
        if exists[index]:
            return checkout_note(inventory, place, git, session.place.machine) if git else None
        if place.checkout == place.main:
            return None
        return worktree_note(inventory, place, git.branch if git else session.outline.branch)

    return [found for found in in_threads(note, range(len(doubtful)), 4) if found]


def folder_to_resume_in(inventory: MachineInventory, place: Place) -> str:
    """Returns a session's own folder, or the main checkout if it ran in a worktree that has gone."""
    if not place.project or place.checkout == place.main or not inventory.projects.can_see(place.checkout):
        return place.project
    own, main = inventory.files.stat([place.checkout, place.main], follow=True)
    return place.main if main and not own else place.project


def worktree_note(inventory: MachineInventory, place: Place, branch: str) -> Note:
    """Returns the command that makes a session's worktree again."""
    if branch in ("", "HEAD") or branch.startswith("-") or _is_checked_out(inventory, place, branch):
        arguments = [place.checkout]
    elif _may_know_branch(inventory, place, branch):
        arguments = [place.checkout, branch]
    else:
        arguments = ["-b", branch, place.checkout]
    if place.checkout in recorded_worktrees(inventory.files, place.style, [place.main]):  # only its folder was deleted
        arguments.insert(0, "--force")
    command = shell_line(place.style, "git", "-C", place.main, "worktree", "add", *arguments)
    text = f"The session ran in a worktree that is not there, so it goes on in {place.main}."
    return Note(f"{text} To have the worktree, bring it with --code, or run:", (command,))


def _may_know_branch(inventory: MachineInventory, place: Place, branch: str) -> bool:
    try:
        return inventory.projects.repository(place.main).knows_branch(branch)
    except ItemError:
        return True


def _is_checked_out(inventory: MachineInventory, place: Place, branch: str) -> bool:
    try:
        return branch in inventory.projects.repository(place.main).worktrees().values()
    except ItemError:
        return False
