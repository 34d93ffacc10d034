"""Brings uncommitted work to a checkout, or keeps it under a ref where that would overwrite something."""

import re

from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.git.work import WorkingTree
from ccsync.machine.edits import Busy
from ccsync.machine.journal import CodeEntry, Journal
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Endpoint, Want
from ccsync.model.items import Code, Work
from ccsync.model.lineage import Descent, advanced, descent, joined, mark
from ccsync.model.names import WORK_BUNDLE
from ccsync.model.place import Place
from ccsync.sync.results import Note, Outcome, failure_outcome, outcome, shell_line


def receive_code(source: Endpoint, code: Code, machine: Machine, place: Place, journal: Journal | None) -> Outcome:
    """With no journal it is a dry run."""
    try:
        return _receive(source, code, machine, place, journal)
    except ITEM_ERRORS as error:
        return failure_outcome(
            code, Busy(error.message, error.hint) if isinstance(error, ItemError) else error, place.checkout
        )


def _receive(source: Endpoint, code: Code, machine: Machine, place: Place, journal: Journal | None) -> Outcome:
    path, wanted = place.checkout, code.work
    is_new_worktree = path != place.root and machine.files.stat([path])[0] is None
    tree = machine.working_tree(place.root if is_new_worktree else path)
    current = tree.work()
    known = machine.notes.lineage(path)
    lineage = advanced(known, current.digest)
    if not is_new_worktree:
        if current == wanted and journal:
            machine.notes.set_lineage(path, joined(lineage, code.lineage))
        if current == wanted or descent(code.lineage, lineage) is Descent.OLDER:
            return outcome(code, "unchanged" if current == wanted else "ahead", path)
    if journal is None:
        return outcome(code, "created" if is_new_worktree else "updated", path, code.size)
    with source.fetch([Want(code, WORK_BUNDLE)]) as (bundle,):
        commit = tree.receive(wanted, bundle)
    branch_was = tree.commit_of(f"refs/heads/{wanted.branch}") if wanted.branch else ""
    if is_new_worktree:
        tree.git("worktree", "add", "--force", "--quiet", "--detach", "--", path, wanted.head)
        tree = machine.working_tree(path)
        current = tree.work()
    elif current.branch == wanted.branch and tree.is_clean(wanted) and tree.contains(current.head, wanted.head):
        if mark(current.digest) not in code.lineage.marks:
            return outcome(code, "ahead", path)
    if obstacle := _obstacle(tree, code, current, branch_was):
        raise _set_aside(tree, code, commit, obstacle, place)
    journal.record([(CodeEntry(path, current, wanted, branch_was, place.root if is_new_worktree else ""), None)])
    with machine.checkout_lock(place.main):
        tree.switch(current, wanted)
    machine.notes.set_lineage(path, joined(advanced(code.lineage, wanted.digest), lineage))
    return outcome(code, "created" if is_new_worktree else "updated", path, code.size)


def _obstacle(tree: WorkingTree, code: Code, current: Work, branch_was: str) -> str:
    wanted = code.work
    # The incoming work grew out of exactly this tree, so nothing here is news to it: the case of every morning.
    succeeds = mark(current.digest) in code.lineage.marks
    if not succeeds and not tree.is_clean(current):
        return "it has changes of its own"
    if not (succeeds and current.branch == wanted.branch) and not tree.contains(wanted.head, branch_was):
        return f"{wanted.branch} has commits there that the incoming code lacks"
    if not succeeds and not current.branch and not tree.contains(wanted.head, current.head):
        if not tree.git("for-each-ref", "--contains", current.head, "refs/heads", "refs/remotes", "refs/tags"):
            return "it has commits that are on no branch"
    return tree.obstacle(current, wanted)


def _set_aside(tree: WorkingTree, code: Code, commit: str, obstacle: str, place: Place) -> Busy:
    machine, branch = (
        re.sub(r"[^A-Za-z0-9_]+", "-", text) for text in (code.place.machine, code.work.branch or "HEAD")
    )
    ref = f"refs/ccsync/from/{machine or 'elsewhere'}/{branch}"
    tree.git("update-ref", "--create-reflog", ref, commit)
    look = shell_line(place.style, "git", "-C", tree.path, "diff", "HEAD", ref)
    return Busy(
        f"{tree.path} was left alone: {obstacle}. The incoming work is saved as {ref}",
        f"See it with `{look}`. To take it instead of yours, `git stash -u` and run the command again.",
    )


def left_behind_notes(codes: list[Code]) -> list[Note]:
    notes = []
    for code in codes:
        if ignored := [name for name in code.left_behind if not name.endswith("/")]:
            notes.append(Note(f"git ignores these, so they stay behind in {code.place.project}: {', '.join(ignored)}"))
        if submodules := [name for name in code.left_behind if name.endswith("/")]:
            notes.append(
                Note(f"Changes inside submodules stay behind in {code.place.project}: {', '.join(submodules)}")
            )
    return notes
