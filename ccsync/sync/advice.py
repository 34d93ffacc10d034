"""What is left for the user to do once sessions have arrived."""

from collections.abc import Collection, Sequence

from ccsync.errors import ItemError
from ccsync.files.streams import in_threads
from ccsync.git.difference import differences
from ccsync.machine.machine import Machine
from ccsync.model.items import GitState, Session
from ccsync.model.place import Place
from ccsync.sync.results import Note, shell_line

SETUP_LEFT_BEHIND = Note("Logins, MCP servers and plugins do not travel. Log in, and add them again.")


def checkout_note(machine: Machine, place: Place, then: GitState, source_machine: str) -> Note | None:
    found = differences(machine.working_tree(place.checkout), then, source_machine)
    commands = tuple(shell_line(place.style, "git", "-C", place.checkout, *each.mend) for each in found if each.mend)
    return (
        Note(
            f"The code in {place.checkout} differs: {'; '.join(e.text for e in found)}.", commands, about_checkout=True
        )
        if found
        else None
    )


def checkout_notes(
    machine: Machine, arrived: Sequence[tuple[Session, Place, GitState | None]], up_to_date: Collection[str]
) -> list[Note]:
    """One for each checkout, by its newest session. `up_to_date` are those whose code came along."""
    newest = {
        place.checkout: (session, place, git) for session, place, git in sorted(arrived, key=lambda a: a[0].active)
    }
    doubtful = [
        (session, place, git)
        for checkout, (session, place, git) in newest.items()
        if checkout not in up_to_date and place.project and (git or checkout != place.root)
    ]
    there = machine.files.stat([place.checkout for _, place, _ in doubtful], follow=True)

    def note(index: int) -> Note | None:
        session, place, git = doubtful[index]
        if there[index]:
            return checkout_note(machine, place, git, session.place.machine) if git else None
        if place.checkout == place.root:
            return None
        return worktree_note(machine, place, git.branch if git else session.outline.branch)

    return [found for found in in_threads(note, range(len(doubtful)), 4) if found]


def worktree_note(machine: Machine, place: Place, branch: str) -> Note:
    named = [branch] if branch not in ("", "HEAD") and not branch.startswith("-") else []
    repository = machine.working_tree(place.root)
    try:
        exists = not named or repository.commit_of(f"refs/heads/{branch}") or repository.commit_of(f"origin/{branch}")
    except ItemError:
        exists = True
    arguments = [place.checkout, *named] if exists else ["-b", branch, place.checkout]
    command = shell_line(place.style, "git", "-C", place.root, "worktree", "add", *arguments)
    return Note("The session ran in a worktree. Make it again, or bring it with --code:", (command,))


def missing_project_notes(machine: Machine, missing: dict[str, str]) -> list[Note]:
    """`missing` gives each absent folder's origin."""
    clones = [
        shell_line(machine.base.style, "git", "clone", *["--"] * origin.startswith("-"), origin, path)
        for path, origin in sorted(missing.items())
        if origin
    ]
    others = sorted(path for path, origin in missing.items() if not origin)
    notes = [Note(f"These projects are not on {machine.label} yet:", tuple(clones))] if clones else []
    if others:
        notes.append(
            Note(f"These folders are not on {machine.label} yet, and have no origin to clone:", details=tuple(others))
        )
    return notes
