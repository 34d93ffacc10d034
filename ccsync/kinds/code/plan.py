"""Decides whether incoming code may replace what is in a checkout."""

import dataclasses
import logging
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, ItemError
from ccsync.git.work import ScratchTree, Work
from ccsync.kinds.base import CLONE_HINT, CLONE_REASON, Delivery, Step
from ccsync.kinds.code.item import Code, code_id
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Content, Want
from ccsync.model.items import Lineage
from ccsync.model.lineage import Descent, adopted, advanced, descent, joined, mark
from ccsync.model.names import WORK_BUNDLE
from ccsync.model.place import Place
from ccsync.model.request import Match
from ccsync.model.results import Action, failure, outcome
from ccsync.model.text import shell_line

log = logging.getLogger(__name__)


class _Switch(NamedTuple):
    """How a checkout is to change."""

    before: Work
    branch_was: str
    is_new_worktree: bool


@dataclass(frozen=True, kw_only=True)
class CodeStep(Step):
    item: Code
    bundle: Content | None = None  # set if the repository is to get its objects
    switch: _Switch | None = None
    keep_as: str = ""  # the ref for work that cannot be applied
    lineage: Lineage | None = None  # the checkout's, afterwards

    @property
    def has_arrived(self) -> bool:
        """Whether the checkout then holds what the source's holds."""
        return self.outcomes[0].action in ("created", "updated", "unchanged")


@dataclass
class _Checkout:
    """A checkout at the destination, as the steps so far leave it."""

    tree: ScratchTree
    on_disk: Work | None  # None for a worktree that has yet to be made
    work: Work | None
    lineage: Lineage | None
    moved_branches: dict[str, str]


def plan_code(items: list[Code], delivery: Delivery) -> list[CodeStep]:
    """Decides what each item does. They come in the order of their last use."""
    pairs = list(zip(items, delivery.match_projects(items), strict=True))
    # A worktree outside its repository counts as the main checkout, which can take the code of only one.
    newest = {(code.place.home, match.place.checkout): code for code, match in pairs if isinstance(match, Match)}
    checkouts: dict[str, _Checkout] = {}
    steps = []
    for code, match in pairs:
        if isinstance(match, ItemError):
            steps.append(CodeStep(item=code, outcomes=(failure(code, match),), effect="creates"))
            continue
        path, rival = match.place.checkout, newest[code.place.home, match.place.checkout]
        step = CodeStep(item=code, outcomes=(), match=match, dest_id=code_id(replace(match.place, project=path)))
        if rival.id != code.id:
            done = outcome(code, "left-out", path, reason=f"{rival.title} goes there")
            steps.append(dataclasses.replace(step, outcomes=(done,)))
        elif match.missing:
            done = outcome(code, "skipped", match.root, reason=CLONE_REASON, hint=CLONE_HINT)
            steps.append(dataclasses.replace(step, outcomes=(done,), effect="creates"))
        else:
            try:
                steps.append(_plan_one(step, match.place, checkouts, delivery))
            except ITEM_ERRORS as error:
                done = failure(code, as_skip(error), path)
                steps.append(dataclasses.replace(step, outcomes=(done,), effect="changes"))
    return steps


def as_skip(error: Exception) -> Exception:
    """Returns the error as one that skips the code: what git refuses is for the user to settle."""
    return Busy(error.message, error.hint) if isinstance(error, ItemError) else error


def _look_at(machine: Machine, place: Place) -> _Checkout:
    path = place.checkout
    is_new_worktree = path != place.root and machine.files.stat([path])[0] is None
    tree = machine.scratch_tree(place.root if is_new_worktree else path)
    work = tree.work()  # for a new worktree too: it raises if the repository is in no state for one
    if is_new_worktree:
        return _Checkout(tree, None, None, machine.sync_state.lineage(path), {})
    return _Checkout(tree, work, work, advanced(machine.sync_state.lineage(path), work.digest), {})


def _plan_one(step: CodeStep, place: Place, checkouts: dict[str, _Checkout], delivery: Delivery) -> CodeStep:
    """Decides what one item does to its checkout. git is asked on scratch objects, so nothing changes."""
    code, wanted, path = step.item, step.item.work, place.checkout
    if path not in checkouts:
        checkouts[path] = _look_at(delivery.machine, place)
    checkout = checkouts[path]
    tree, current = checkout.tree, checkout.work

    def decided(action: Action, **changes: Any) -> CodeStep:
        log.debug("%s in %s: %s", code.id, path, action)
        if "lineage" in changes:
            checkout.lineage = changes["lineage"]
            there = replace(code, id=step.dest_id, place=replace(place, project=path), lineage=checkout.lineage)
            changes["results"] = (replace(there, patch=None, version=""),)
        size = code.size if "switch" in changes else 0
        return dataclasses.replace(step, outcomes=(outcome(code, action, path, size),), **changes)

    if current == wanted and checkout.lineage:
        return decided("unchanged", lineage=joined(checkout.lineage, code.lineage))
    if current and descent(code.lineage, checkout.lineage) is Descent.OLDER:
        return decided("ahead")
    with delivery.source.fetch([Want(code, WORK_BUNDLE)]) as (content,):
        bundle = delivery.machine.spool.keep(content())
    tree.receive(wanted, bundle)
    if current and _has_moved_past(tree, current, code):
        return decided("ahead")

    branch_was = ""
    if wanted.branch:
        branch_was = checkout.moved_branches.get(wanted.branch) or tree.commit_of(f"refs/heads/{wanted.branch}")
    is_new_worktree = current is None
    if current is None:
        current = Work("", wanted.head, *[tree.tree_of(wanted.head)] * 2)
    if obstacle := _obstacle(checkout, code, current, branch_was):
        log.debug("%s in %s: kept under a ref, since %s", code.id, path, obstacle)
        ref, error = _left_alone(code, place, tree.path, obstacle)
        done = failure(code, error, path)
        return dataclasses.replace(step, outcomes=(done,), effect="conflicts", bundle=bundle, keep_as=ref)
    tree.refuse_if_blocked(wanted)
    checkout.work, checkout.moved_branches[wanted.branch] = wanted, wanted.head
    return decided(
        "created" if is_new_worktree else "updated",
        effect="creates" if is_new_worktree else "changes",
        bundle=bundle,
        switch=_Switch(current, branch_was, is_new_worktree),
        lineage=adopted(advanced(code.lineage, wanted.digest), checkout.lineage),
    )


def _has_moved_past(tree: ScratchTree, current: Work, code: Code) -> bool:
    """Whether the incoming code is only a commit that the checkout already has, and did not go back from on purpose."""
    wanted = code.work
    if current.branch != wanted.branch or mark(current.digest) in code.lineage.marks:
        return False
    return tree.is_clean(wanted) and tree.contains(current.head, wanted.head)


def _obstacle(checkout: _Checkout, code: Code, current: Work, branch_was: str) -> str:
    """Returns why the code cannot replace `current`. Empty if it can."""
    tree, wanted = checkout.tree, code.work
    # The incoming work grew out of exactly this tree, so nothing here is news to it: the case of every morning.
    grew_from_it = mark(current.digest) in code.lineage.marks
    if not grew_from_it and not tree.is_clean(current):
        return "it has changes of its own"
    if not (grew_from_it and current.branch == wanted.branch) and not tree.contains(wanted.head, branch_was):
        return f"{wanted.branch} has commits there that the incoming code lacks"
    if not grew_from_it and not current.branch and not tree.contains(wanted.head, current.head):
        if not tree.git("for-each-ref", "--contains", current.head, "refs/heads", "refs/remotes", "refs/tags"):
            return "it has commits that are on no branch"
    if checkout.on_disk:
        return tree.obstacle(checkout.on_disk, wanted)
    if wanted.branch and tree.is_checked_out(wanted.branch):
        return f"{wanted.branch} is checked out in another worktree"
    return ""


def _left_alone(code: Code, place: Place, repository: str, obstacle: str) -> tuple[str, Busy]:
    """Returns the ref under which the code is kept, and what the user is told."""
    machine = re.sub(r"[^A-Za-z0-9_]+", "-", code.place.machine) or "elsewhere"
    branch = re.sub(r"[^A-Za-z0-9_]+", "-", code.work.branch or "HEAD")
    ref = f"refs/ccsync/from/{machine}/{branch}"
    look = shell_line(place.style, "git", "-C", repository, "diff", "HEAD", ref)
    return ref, Busy(
        f"{place.checkout} was left alone: {obstacle}. The incoming work is saved as {ref}",
        f"See it with `{look}`. To take it instead of yours, `git stash -u` and run the command again.",
    )
