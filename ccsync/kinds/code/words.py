"""Says what happens to a checkout, in git's words."""

import re
from collections.abc import Collection, Mapping

from ccsync.errors import Busy
from ccsync.git.change import Change
from ccsync.git.merge_work import NO_COMMON_COMMIT
from ccsync.git.repository import as_file_name
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.combine import Combination
from ccsync.kinds.code.item import Code
from ccsync.model.request import Answer, Rerun
from ccsync.model.results import Note, Result
from ccsync.model.text import count_text, in_folder, names_text, plain, shell_line, with_hint

_MAX_PATHS = 3


def saved_name(code: Code) -> str:
    """Returns the name under which a snapshot is saved when the checkout does not take all of it."""
    machine, branch = (re.sub(r"[^A-Za-z0-9_]+", "-", name)[:100] for name in (code.place.machine, code.work.branch))
    return f"from/{machine or 'elsewhere'}/{branch or 'HEAD'}"


def with_saved(tree: WorkingTree, code: Code, command: str, paths: Collection[str]) -> str:
    """Returns a git command for these files, with the saved snapshot in the place of {}."""
    literal = [path if re.fullmatch(r"[^:*?\[\\]*", path) else f":(literal){path}" for path in sorted(paths)]
    words = ["--", *map(as_file_name, literal)] if 0 < len(paths) <= _MAX_PATHS else []
    line = f"git {command.format(f'$(ccsync saved {saved_name(code)})')} {shell_line(tree.style, *words)}".strip()
    return in_folder(tree.style, tree.path, line)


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
    if not parts and before.staged != after.staged:
        parts.append(f"{count_text(len(tree.diff(before.staged, after.staged)), 'file')} staged or unstaged")
    return ", ".join(parts) or "permissions"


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
        f"{'; '.join(causes)}. The checkout stays as it is, and the incoming work is saved as {saved_name(code)}",
        f"Settle it with `{rerun.answering(answer)}`, or answer {others}.",
    )


def unmergeable_text(paths: Collection[str]) -> str:
    what = "the outputs of cells" if all(path.endswith(".ipynb") for path in paths) else "content that git does not see"
    return f"the incoming changes would remove {what} in {names_text(paths)}"


def unplaced(tree: WorkingTree, code: Code, blocked: Mapping[str, str]) -> Busy:
    """Returns the error for the paths that something is in the way of."""
    causes = [f"{plain(as_file_name(path))} is {what}" for path, what in sorted(blocked.items())[:_MAX_PATHS]]
    causes += [f"and {len(blocked) - _MAX_PATHS:,} more"] * (len(blocked) > _MAX_PATHS)
    command = with_saved(tree, code, "restore --source={}", sorted(blocked)[:_MAX_PATHS])
    hint = (
        f"Once that is out of the way, the one from {code.place.machine} comes with the next change, or by `{command}`"
    )
    if any(tree.blobs_in(tree.tree_of(code.work.head), blocked).values()):
        hint = f"git now shows the committed file as deleted: do not commit that. {hint}"
    return Busy(f"{'; '.join(causes)}. That stays as it is in {tree.path}, and holds up nothing else", hint)


def result_notes(
    tree: WorkingTree, checkout: str, result: Combination, answer: Answer | None, code: Code, *, dry_run: bool
) -> list[Note]:
    """Names the files that the user has to look at, or may miss."""
    notes = []
    if result.spared:
        text = f"These changes stay in {checkout}: {names_text(result.spared)}. They have left the checkout on"
        notes.append(Note(f"{text} {code.place.machine}, but were only set aside there, as in a stash."))
    if dry_run:
        found = {"would collide": result.collisions, "would lose their changes": result.dropped}
        return notes + [
            Note(f"In {checkout}, these {what}: {names_text(each)}.") for what, each in found.items() if each
        ]
    theirs = f"To compare with the versions from {code.place.machine}:"
    compare = (with_saved(tree, code, "diff {}", result.collisions - {NO_COMMON_COMMIT}),)
    if NO_COMMON_COMMIT in result.collisions:
        text = "The two branches have no commit in common."
        back = Note(f"{text} `ccsync undo` brings the checkout's own back.")
        notes.append(back if answer == "theirs" else Note(f"{text} {theirs}", compare))
    elif answer == "merge" and (unresolved := result.collisions - (result.unmergeable & result.dropped)):
        text = f"Resolve the conflicts in {checkout}: {names_text(unresolved)}. Where lines collide, they stand"
        text += " between git's markers. A file that cannot have those stays as it was."
        notes.append(Note(f"{text} {theirs}", compare))
    elif result.collisions and answer == "mine":
        notes.append(Note(f"These stay as they were in {checkout}: {names_text(result.collisions)}. {theirs}", compare))
    if result.dropped:
        gave_way = answer == "theirs" and (result.collisions or result.stranded)
        other = "another machine" if code.place.machine == tree.machine else code.place.machine
        cause = f"replaced by those from {other}" if gave_way else f"dropped, as on {other}"
        text = f"Uncommitted changes in {checkout} were {cause}: {names_text(result.dropped)}."
        notes.append(Note(f"{text} To bring them back:", ("ccsync undo",)))
    return notes


def left_over_note(tree: WorkingTree, paths: Collection[str], code: Code, rerun: Rerun) -> Note:
    text = f"{code.place.machine} has discarded its changes to {names_text(paths)}. They stay in {tree.path} on "
    text += f"{tree.machine}, and travel only if they are edited there. To discard them too:"
    return Note(text, (rerun.line(),), is_warning=True)


def waiting_code(pull: Result) -> list[Note]:
    """Names the code on other branches that a `sync` would leave where it is."""
    waiting = [each for each in pull.items if each.kind == Code.kind and each.action == "left-out"]
    return [
        Note(with_hint(f"In {each.project}, {each.title} is left out: {each.reason}", each.hint)) for each in waiting
    ]
