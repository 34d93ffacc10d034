"""Decides what happens to each checkout. git is asked on objects outside `.git`, so nothing there changes."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, Changed
from ccsync.git.change import Change
from ccsync.git.merge import Side
from ccsync.git.merge_work import NO_COMMON_COMMIT
from ccsync.git.obstacles import paths_in_the_way, refuse_hidden_edits, refuse_if_locked
from ccsync.git.status import Status
from ccsync.git.working_tree import Look
from ccsync.kinds.base import Delivery, Step, as_skip
from ccsync.kinds.code import words
from ccsync.kinds.code.combine import Combination
from ccsync.kinds.code.finished import is_finished
from ccsync.kinds.code.item import Code, code_id, code_of
from ccsync.kinds.code.receive import receive
from ccsync.kinds.code.routes import Route, find_routes
from ccsync.kinds.code.sender import Sender
from ccsync.kinds.code.session_branch import branch_of
from ccsync.kinds.code.take import parked_snapshot
from ccsync.model.items import Item
from ccsync.model.place import Place
from ccsync.model.request import Answer
from ccsync.model.results import Action, failure, outcome
from ccsync.model.snapshots import Snapshot, Stamps, Work, seen_by_both
from ccsync.model.text import names_text, plain, shell_line

log = logging.getLogger(__name__)

_MAX_BASES = 4


@dataclass
class Update:
    """All that is to be written for one checkout."""

    route: Route
    earlier: dict[str, Snapshot]  # the clone's snapshots when this was planned
    change: Change | None = None
    codes: list[Code] = field(default_factory=list)  # those that the change takes from, with their files
    kept: dict[str, Work] = field(default_factory=dict)  # by ref
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    passed: dict[str, Stamps] = field(default_factory=dict)
    is_settled: bool = True  # if not, only `kept` is written


@dataclass(frozen=True, kw_only=True)
class CodeStep(Step):
    item: Code
    update: Update | None = None
    has_arrived: bool = False  # the checkout then holds all of the snapshot's work


def plan_code(items: Sequence[Code], delivery: Delivery) -> list[CodeStep]:
    routes, stopped = find_routes(items, delivery)
    steps = [CodeStep(**vars(step)) for step in stopped]
    for route in routes:
        try:
            steps += _Planner(route, delivery).plan()
        except ITEM_ERRORS as error:
            code = (route.target or route.own or [cast(Code, route.older)])[-1]
            done = failure(code, as_skip(error), route.path)
            dest_id = code_id(route.match.place, code.work.key)
            steps.append(CodeStep(item=code, outcomes=(done,), effect="changes", match=route.match, dest_id=dest_id))
    for step in steps:
        log.debug("%s, %s: %s", step.item.id, step.item.title, [each.action for each in step.outcomes])
    return steps


class _Planner:
    """Plans one checkout. It takes all that it is offered, or nothing."""

    def __init__(self, route: Route, delivery: Delivery) -> None:
        self._route, self._delivery, self._request, self._clone = route, delivery, delivery.request, route.clone
        self._is_new = route.key is None
        self._tree = route.clone.tree(route.main if self._is_new else route.path)
        self._update = Update(route, dict(route.clone.state.snapshots))
        self._steps: list[CodeStep] = []
        self._size = 0

    def plan(self) -> list[CodeStep]:
        route = self._route
        own, target = list(filter(route.is_news, route.own)), list(filter(route.is_news, route.target))
        if route.older:
            reason = "not the session's branch" if route.is_asked_for else "the work here is newer"
            command = self._request.rerun.for_project("theirs")
            hint = f"To switch to it, and drop any uncommitted changes here: `{command}`"
            self._say(route.older, "left-out", reason, hint)
        if own or route.target:
            self._plan_news(
                [*map(self._receive, own)], [*map(self._receive, target or route.target[-1:])], bool(target)
            )
        elif route.own:
            self._say_nothing_new(route.own[-1], self._work_if_any())
        self._steps[-1] = dataclasses.replace(self._steps[-1], update=self._update)
        return self._steps

    def _receive(self, code: Code) -> Code:
        snapshots = self._clone.state.snapshots
        last = snapshots.get(code.work.key)
        others = sorted(snapshots.values(), key=lambda snapshot: -snapshot.time)
        known = [*seen_by_both(last.stamps if last else {}, code.stamps), *(snapshot.work for snapshot in others)]
        code, size = receive(code, self._tree, list(dict.fromkeys(known))[:_MAX_BASES], self._delivery)
        self._size += size
        return code

    def _look(self) -> Look:
        return self._tree.look(self._clone.state.snapshots, self._clone.checkout_state(self._route.path).hidden)

    def _work_if_any(self) -> Work | None:
        try:
            return self._look().work
        except Busy:
            return None

    def _plan_news(self, own: list[Code], target: list[Code], target_is_news: bool) -> None:
        if self._is_new:
            work = self._tree.clean("", target[0].work.head)
            look = Look(work, work.tree, Status())
        else:
            look = self._look()
            if look.work.key != self._route.key and look.work.head:
                raise Changed(self._route.path)
        tips = self._tree.branches()
        own = [code for code in own if not self._passes_over(code, look.work, tips, is_news=True)]
        if not self._is_new:
            target = [code for code in target if not self._passes_over(code, look.work, tips, is_news=target_is_news)]
        if not (own or target):
            return

        answer = self._request.on_code_conflict
        side: Side = "merge" if answer is None or answer == "skip" else answer
        result, blocked = self._combine(look, own, target, tips, side)
        if own and target and (result.stranded or result.collisions):
            # What was left uncommitted on this branch waits for a return to it, and must not hold up the switch.
            without_own = self._combine(look, [], target, tips, side)
            if not (without_own[0].stranded or without_own[0].collisions):
                own, (result, blocked) = [], without_own
        lead = (target or own)[-1]
        if causes := self._causes(lead, look.work, result, blocked):
            self._update.kept = self._update.kept | {words.ref_for(code): code.work for code in (*own, *target)}
            answer = answer or self._ask(lead, causes)
            if answer == "skip":
                self._skip(lead, causes, "mine" if blocked or NO_COMMON_COMMIT in result.collisions else "merge")
                return
            if answer == "mine" and result.stranded:
                self._stay(target)
                target = []
            result, blocked = self._combine(look, own, target, tips, answer)
        if own or target:
            self._update.codes = [*own, *target]
            self._conclude(look, result, blocked, tips, answer)

    def _passes_over(self, code: Code, work: Work, tips: dict[str, str], *, is_news: bool) -> bool:
        """Says so, and returns True, if a snapshot is of work that is over."""
        if self._route.is_taken_anyway(code):
            return False
        has_branch = code.work.branch in tips
        sessions = [each for each in self._delivery.incoming if each.place.identity == code.place.identity]
        sessions.sort(key=lambda each: each.active)
        taken = sessions[-1].active if code.lineage and sessions else code.snapshot.time / 1000
        last = self._clone.state.snapshots.get(code.work.key)
        seen = next(iter(seen_by_both(last.stamps if last else {}, code.stamps)), None)
        keeps_branch, hint = has_branch and self._route.is_asked_for, ""
        if is_finished(self._tree, work, code, taken, seen=seen, keeps_branch=keeps_branch):
            reason = f"later commits on {work.name} have changed its files"
            its_own = [each for each in sessions if branch_of(each, [code.snapshot]) == code.work.branch]
            if its_own and self._request.rerun.can_name_sessions:
                hint = f"To take it anyway: `{self._request.rerun.for_session(its_own[-1].id, 'merge')}`"
        elif not (is_news or has_branch or self._request.on_code_conflict == "theirs"):
            reason = "its branch has been deleted"
        else:
            return False
        self._update.kept[words.ref_for(code)] = code.work
        self._update.passed[code.work.key] = code.snapshot.stamps
        self._say(code, "ahead", f"{reason}; kept as {words.ref_for(code)}", hint)
        return True

    def _combine(
        self, look: Look, own: list[Code], target: list[Code], tips: dict[str, str], side: Side
    ) -> tuple[Combination, dict[str, str]]:
        """Returns what the checkout would hold, and what lies in the way of that."""
        tree, lineage = self._tree, self._delivery.machine.sync_state.lineage(self._route.path)
        result = Combination(self._clone, tree, look, side, lineage.marks if lineage else ())
        for code in own:
            result.merge(code)
        if target:
            is_news = any(self._route.is_news(code) for code in self._route.target)
            result.switch(target, tips.get(target[0].work.branch, ""), is_news=is_news)
        if self._is_new or result.work == look.work:
            return result, {}
        blocked = paths_in_the_way(tree, look.on_disk, result.work.tree)
        if blocked:
            result.leave_out(blocked, look)
        return result, {path: what for path, what in blocked.items() if what}

    def _causes(self, code: Code, work: Work, result: Combination, blocked: dict[str, str]) -> list[str]:
        """Returns what the user has to decide."""
        causes = [f"{plain(path)} is {what}, which stays" for path, what in sorted(blocked.items())[:3]]
        if result.stranded:
            changes = f"with changes to {names_text(result.stranded)}"
            causes.append(f"it is on {work.name} {changes}, and {code.place.machine} is on {code.work.name}")
        elif result.collisions:
            causes.append(words.collision_text(code, result.collisions))
        return causes

    def _ask(self, code: Code, causes: list[str]) -> Answer:
        if self._request.dry_run or not self._request.ui.can_ask:
            return "skip"
        question = f"{self._route.path} on {self._tree.machine}: {'; '.join(causes)}."
        answers = words.answers(self._tree.machine, code.place.machine)
        return list(answers)[self._request.ui.choose(question, list(answers.values()))]

    def _skip(self, code: Code, causes: list[str], suggested: str) -> None:
        error = words.conflict(code, causes, self._request.rerun, suggested)
        self._update.is_settled = False
        self._add(code, outcomes=(failure(code, error, self._route.path),), effect="conflicts")

    def _stay(self, target: list[Code]) -> None:
        for code in target:
            if code.lineage:  # it has no time by which it could count as dealt with
                self._update.passed[code.work.key] = code.snapshot.stamps
        self._say(target[-1], "left-out", f"the checkout stays on its branch; kept as {words.ref_for(target[-1])}")

    def _conclude(
        self, look: Look, result: Combination, blocked: dict[str, str], tips: dict[str, str], answer: Answer | None
    ) -> None:
        update, tree, code = self._update, self._tree, self._update.codes[-1]
        update.snapshots = result.snapshots
        notes = words.result_notes(self._route.path, result, blocked, answer, code, dry_run=self._request.dry_run)
        is_whole = not (blocked or (result.collisions and answer != "theirs"))
        moved = {name: (tips.get(name, ""), head) for name, head in result.heads.items() if tips.get(name, "") != head}
        if result.work == look.work and not self._is_new:
            action: Action = "unchanged" if result.work == code.work else "ahead"
            self._add(
                code,
                outcomes=(outcome(code, action, self._route.path),),
                results=self._results(result),
                notes=notes,
                has_arrived=is_whole,
            )
            return
        change = Change(look.work, result.work, look.on_disk, result.work.tree, moved)
        self._refuse_if_unsafe(change, result)
        update.change = change
        action = "created" if self._is_new else "merged" if result.is_merge else "updated"
        reason = words.change_text(tree, change, is_new_worktree=self._is_new)
        done = outcome(code, action, self._route.path, self._size, reason)
        self._add(
            code,
            outcomes=(replace(done, files=words.changed_files(tree, change)),),
            effect="creates" if self._is_new else "changes",
            results=self._results(result),
            notes=notes,
            has_arrived=is_whole,
        )

    def _refuse_if_unsafe(self, change: Change, result: Combination) -> None:
        tree, path, before = self._tree, self._route.path, change.before
        refuse_if_locked(tree, change.branches)
        if self._is_new:
            return
        checkouts = [other for other in tree.worktrees() if other != path]
        if self._delivery.machine.is_in_mid_turn(path, checkouts):
            raise Busy(
                f"Claude Code is in mid-turn in {path} on {tree.machine}", "Let it finish, then run the command again."
            )
        refuse_hidden_edits(tree, tree.diff(change.old_files, change.new_files))
        if not before.branch and not tree.contains(change.after.head, before.head):
            if not tree.is_on_a_ref(before.head):
                name = shell_line(tree.style, "git", "-C", path, "branch", f"detached-{before.name}")
                raise Busy(f"{path} has commits that are on no branch", f"Give them one on {tree.machine}: `{name}`")
        if self._request.in_background:
            goes_back = any(old != new and tree.contains(old, new) for old, new in change.branches.values() if old)
            if before.key != change.after.key or result.dropped or goes_back:
                what = f"switch to {change.after.name}" if before.key != change.after.key else "drop changes"
                hint = f"To let it: `{self._request.rerun.line()}`"
                raise Busy(f"{path} on {tree.machine} would {what}, which never happens in the background", hint)

    def _results(self, result: Combination) -> tuple[Item, ...]:
        """Returns what the destination would offer afterwards."""
        place = replace(self._route.match.place, project=self._route.path)
        sender = Sender(self._clone, self._tree, self._delivery.machine.spool, self._request)
        codes = {
            key: code_of(snapshot, place, parked=key != result.work.key, sender=sender)
            for key, snapshot in result.snapshots.items()
        }
        if self._route.key and self._route.key not in codes:
            codes[self._route.key] = self._parked(self._route.key, place, sender)
        return tuple(codes.values())

    def _parked(self, key: str, place: Place, sender: Sender) -> Code:
        """Returns the branch that the checkout leaves, as `take_snapshots` will find it."""
        tip, last = self._tree.branches().get(key, ""), self._clone.state.snapshots.get(key)
        snapshot = parked_snapshot(self._clone, self._tree, key, tip)
        is_offered = tip and (
            last or any(branch_of(each) == key for each in (*self._delivery.incoming, *self._delivery.existing))
        )
        return replace(
            code_of(snapshot, place, parked=True, sender=sender if is_offered else None), id=code_id(place, key)
        )

    def _say_nothing_new(self, code: Code, work: Work | None) -> None:
        last = self._clone.state.snapshots.get(code.work.key)
        is_same = work == code.work or bool(last and last.work == work and last.stamps == code.stamps)
        outcomes = (outcome(code, "unchanged" if is_same else "ahead", self._route.path),)
        self._add(code, outcomes=outcomes, has_arrived=is_same)

    def _say(self, code: Code, action: Action, reason: str, hint: str = "") -> None:
        self._add(code, outcomes=(outcome(code, action, self._route.path, reason=reason, hint=hint),))

    def _add(self, code: Code, **fields: Any) -> None:
        match = self._route.match
        self._steps.append(CodeStep(item=code, match=match, dest_id=code_id(match.place, code.work.key), **fields))
