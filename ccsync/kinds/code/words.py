"""Says what happens to a checkout, in git's words."""

import re
from collections.abc import Collection

from ccsync.claude.settings import LOCAL_SETTINGS
from ccsync.errors import Busy
from ccsync.git.change import Change
from ccsync.git.merge_work import NO_COMMON_COMMIT
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.combine import Combination
from ccsync.kinds.code.item import Code
from ccsync.model import limits
from ccsync.model.request import Answer, Rerun
from ccsync.model.results import Note
from ccsync.model.text import count_text, names_text


def ref_for(code: Code) -> str:
    """Returns the ref under which a snapshot is kept when the checkout does not take all of it."""
    machine, branch = (re.sub(r"[^A-Za-z0-9_]+", "-", name)[:100] for name in (code.place.machine, code.work.branch))
    return f"refs/ccsync/from/{machine or 'elsewhere'}/{branch or 'HEAD'}"


def change_text(tree: WorkingTree, change: Change, *, is_new_worktree: bool) -> str:
    """Returns something like "main → fix-login, 2 commits, 3 files"."""
    before, after = change.before, change.after
    parts = []
    if is_new_worktree:
        parts.append(f"new worktree on {after.name}")
    elif before.key != after.key:
        parts.append(f"{before.name} → {after.name}")
    old, new = change.branches.get(after.branch, (after.head, after.head))
    if added := tree.count_commits(new, old or before.head):
        parts.append(count_text(added, "commit"))
    if removed := tree.count_commits(old, new):
        parts.append(f"{count_text(removed, 'commit')} {'replaced' if added else 'taken back'}")
    if files := len(changed_files(tree, change)):
        parts.append(count_text(files, "file"))
    return ", ".join(parts) or f"{count_text(len(tree.diff(before.staged, after.staged)), 'file')} staged or unstaged"


def changed_files(tree: WorkingTree, change: Change) -> tuple[str, ...]:
    """Returns the files whose content or mode changes."""
    return tuple(tree.diff(change.before.tree, change.after.tree))


def answers(here: str, there: str) -> dict[Answer, str]:
    """Returns the choices for a conflict in a checkout on the machine `here`. After a push, the user sits `there`."""
    return {
        "skip": "Leave the checkout as it is, for now",
        "merge": "Merge, with conflict markers where needed",
        "mine": f"Keep what the checkout on {here} has",
        "theirs": f"Take what comes from {there}; `ccsync undo` takes that back",
    }


def collision_text(code: Code, collisions: Collection[str]) -> str:
    if NO_COMMON_COMMIT in collisions:
        return f"{code.work.name} has no commit in common with the one on {code.place.machine}"
    return f"its changes to {names_text(collisions)} collide with those from {code.place.machine}"


def conflict(code: Code, causes: Collection[str], rerun: Rerun, answer: str) -> Busy:
    """Returns the error for a conflict. `answer` is the one that its hint suggests."""
    others = " or ".join(f"`{name}`" for name in ("merge", "mine", "theirs") if name != answer)
    return Busy(
        f"{'; '.join(causes)}. The checkout stays as it is, and the incoming work goes to {ref_for(code)}",
        f"Settle it with `{rerun.answering(answer)}`, or answer {others}.",
    )


def result_notes(
    checkout: str, result: Combination, blocked: Collection[str], answer: Answer | None, code: Code, *, dry_run: bool
) -> list[Note]:
    """Names the files that the user has to look at, or may miss."""
    notes, theirs = [], f"The versions from {code.place.machine} are in {ref_for(code)}."
    if dry_run:
        found = {"would collide": result.collisions, "would stay": blocked, "would lose their changes": result.dropped}
        return [Note(f"In {checkout}, these {what}: {names_text(paths)}.") for what, paths in found.items() if paths]
    if NO_COMMON_COMMIT in result.collisions:
        text = "The two branches have no commit in common."
        notes.append(
            Note(f"{text} `ccsync undo` brings the checkout's own back." if answer == "theirs" else f"{text} {theirs}")
        )
    elif result.collisions and answer == "merge":
        text = f"Resolve the conflicts in {checkout}: {names_text(result.collisions)}."
        notes.append(Note(f"{text} Where lines collide, they stand between git's markers. {theirs}"))
    elif result.collisions and answer == "mine":
        notes.append(Note(f"These stay as they were in {checkout}: {names_text(result.collisions)}. {theirs}"))
    if blocked:
        notes.append(Note(f"These stay as they are in {checkout}: {names_text(blocked)}. {theirs}"))
    if result.dropped:
        gave_way = answer == "theirs" and (result.collisions or result.stranded)
        cause = f"replaced by those from {code.place.machine}" if gave_way else f"dropped, as on {code.place.machine}"
        text = f"Uncommitted changes in {checkout} were {cause}: {names_text(result.dropped)}."
        notes.append(Note(f"{text} To bring them back:", ("ccsync undo",)))
    return notes


def left_behind_notes(code: Code, *, with_ignored: bool, with_setup: bool) -> list[Note]:
    """Names what a snapshot lacks, other than what travels with the set-up."""
    project, notes = code.place.project, []
    ignored = [name for name in code.left_behind if not name.endswith("/")]
    if with_setup:
        ignored = [name for name in ignored if name not in ("CLAUDE.local.md", LOCAL_SETTINGS)]
    if ignored and with_ignored:
        text = f"git ignores these, so they stay behind in {project}: {names_text(ignored)}."
        notes.append(Note(f"{text} The config key `carry` names those that should travel."))
    stays = {
        "Changes inside submodules": [name for name in code.left_behind if name.endswith("/")],
        "Nested repositories": list(code.repositories),
        f"Untracked files above {limits.UNTRACKED_FILE // limits.MIB} MiB": list(code.too_large),
    }
    notes += [Note(f"{what} stay behind in {project}: {names_text(names)}") for what, names in stays.items() if names]
    return notes
