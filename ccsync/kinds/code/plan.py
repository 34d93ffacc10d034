"""Decides what happens to each checkout. git is asked on objects outside `.git`, so nothing there changes."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from ccsync.errors import ITEM_ERRORS, Busy, Changed
from ccsync.git.change import Change
from ccsync.git.exact import Exact, Replacement, new_permissions, plan_replacement
from ccsync.git.look import Look, look_at
from ccsync.git.merge import Side
from ccsync.git.merge_work import NO_COMMON_COMMIT
from ccsync.git.objects import covering
from ccsync.git.obstacles import paths_in_the_way, refuse_if_locked, refuse_unchangeable
from ccsync.git.status import Status
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.base import NeedsConsent, Obstacle, Step, Transfer, as_skip
from ccsync.kinds.code import words
from ccsync.kinds.code.combine import Combination
from ccsync.kinds.code.finished import is_finished
from ccsync.kinds.code.item import Code, code_id, code_of
from ccsync.kinds.code.left_over import LeftOver, with_left_over, without_left_over
from ccsync.kinds.code.receive import receive
from ccsync.kinds.code.routes import Route, find_routes
from ccsync.kinds.code.runs import CodeRuns
from ccsync.kinds.code.sender import Sender
from ccsync.kinds.code.session_branch import branch_of
from ccsync.kinds.code.take import parked_snapshot
from ccsync.machine.consent import Run
from ccsync.model.items import Item, Session
from ccsync.model.place import Place
from ccsync.model.request import Answer
from ccsync.model.results import NOTHING_DONE, Action, Note, Outcome, failure, outcome
from ccsync.model.snapshots import Snapshot, Stamps, Work, seen_by_both
from ccsync.model.text import names_text, with_hint

log = logging.getLogger(__name__)

_MAX_BASES = 4


class Update(Struct):
    """All that is to be written for one checkout."""

    route: Route
    earlier: dict[str, Snapshot]  # the clone's snapshots when this was planned
    change: Change | None = None
    codes: list[Code] = []  # those that the change takes from, with their files
    saved: dict[str, Code] = {}  # those that the checkout does not take all of, by name
    snapshots: dict[str, Snapshot] = {}
    passed: dict[str, Stamps] = {}
    left_over: LeftOver = {}  # what the checkout then has
    is_settled: bool = True  # if not, only `saved` is written

    def seen_as(self, work: Work) -> dict[str, Snapshot]:
        """Returns the snapshots by which a second look finds this work again, if nothing has changed."""
        last = self.earlier.get(work.key) or Snapshot(work, {})
        return {work.key: replace(last, work=work, with_kept=None)}


class CodeStep(Step, frozen=True, kw_only=True):
    item: Code
    update: Update | None = None
    has_arrived: bool = False  # the checkout then holds all of the snapshot's work
    is_fetched: bool = False  # and no more than that

    @property
    def has_changed(self) -> bool:
        return any(each.action not in NOTHING_DONE for each in self.outcomes)


class _Combined(NamedTuple):
    """What a checkout would hold."""

    result: Combination
    blocked: dict[str, str]  # the paths that something is in the way of, each with what that is
    replacement: Replacement
    left_over: LeftOver


def plan_code(items: Sequence[Code], transfer: Transfer) -> list[CodeStep]:
    routes, stopped = find_routes(items, transfer)
    steps = [CodeStep(**asdict(step)) for step in stopped]
    for route in routes:
        try:
            planner = _Planner(route, transfer)
            only_fetches = transfer.request.code.only_fetch and route.key is not None
            steps += planner.fetch() if only_fetches else planner.plan()
        except ITEM_ERRORS as error:
            code = (route.target or route.own or list(filter(None, [route.older, route.waiting])))[-1]
            done = failure(code, as_skip(error), route.path)
            dest_id = code_id(route.match.place, code.work.key)
            steps.append(CodeStep(item=code, outcomes=(done,), effect="changes", match=route.match, dest_id=dest_id))
    for step in steps:
        log.debug("%s, %s: %s", step.item.id, step.item.title, [each.action for each in step.outcomes])
    return steps


def _takes_commits_back(tree: WorkingTree, change: Change) -> bool:
    return any(old != new and tree.contains(old, new) for old, new in change.branches.values() if old)


class _Planner:
    """Plans one checkout. It takes all that it is offered, or nothing."""

    def __init__(self, route: Route, transfer: Transfer) -> None:
        self._route, self._transfer, self._request, self._clone = route, transfer, transfer.request, route.clone
        self._is_new = route.key is None
        self._tree = route.clone.tree(route.main if self._is_new else route.path)
        self._update = Update(route, dict(route.clone.state.snapshots))
        self._steps: list[CodeStep] = []
        self._size = 0
        self._left_over = route.clone.checkout_state(route.path).left_over

    def plan(self) -> list[CodeStep]:
        route = self._route
        own, target = list(filter(route.is_news, route.own)), list(filter(route.is_news, route.target))
        if self._left_over and not (own or self._request.in_background):  # a typed command takes those away
            own = route.own[-1:]
        if route.older and self._request.in_background:
            self._say(route.older, "ahead", "")
        elif route.older:
            reason = "not the session's branch" if route.is_asked_for else "the work here is newer"
            command = self._transfer.rerun.for_project("theirs")
            hint = f"To switch to it, and drop any uncommitted changes here: `{command}`"
            self._say(route.older, "left-out", reason, hint)
        if route.waiting:
            self._say_it_waits(route.waiting)
        if own or route.target:
            self._plan_news(
                [*map(self._receive, own)], [*map(self._receive, target or route.target[-1:])], bool(target)
            )
        elif route.own:
            self._say_nothing_new(route.own[-1], self._work_if_any())
        self._steps[-1] = replace(self._steps[-1], update=self._update)
        return self._steps

    def fetch(self) -> list[CodeStep]:
        """Brings what is new into the cache. Each step has a snapshot that needs no connection from now on."""
        route = self._route
        offered = [*route.own, *filter(None, [route.waiting, route.older])]
        return [
            CodeStep(item=self._receive(code), outcomes=(), is_fetched=True) for code in offered if route.is_news(code)
        ]

    def _say_it_waits(self, code: Code) -> None:
        rerun, cause = self._transfer.rerun, "a script's work" if code.by_script else "work"
        session = self._session_on(code)
        command = rerun.for_session(session.id) if session else rerun.for_project()
        here = "its commit" if str(self._route.key).startswith(":") else self._route.key
        reason = f"{code.place.machine} has {cause} on {code.work.name}, and this checkout stays on {here}"
        hint = f"To switch to it: `{command}`"
        if not session and (code.by_script or code.worked <= self._clone.checkout_state(self._route.path).worked):
            hint = f"To switch to it, and drop any uncommitted changes here: `{rerun.for_project('theirs')}`"
            if self._request.in_background:  # nobody has asked for that branch
                self._say(code, "ahead", "")
                return
        self._say(code, "left-out", reason, hint)

    def _session_on(self, code: Code) -> Session | None:
        """Returns the last used of the incoming sessions that were on a snapshot's branch, if one can be named."""
        sessions = [each for each in self._transfer.incoming if each.place.names & code.place.names]
        its_own = [each for each in sessions if branch_of(each, [code.snapshot]) == code.work.branch != ""]
        its_own = its_own or (sessions if code.work.key == self._route.key else [])  # no switch is needed
        return max(its_own, key=lambda each: each.active) if its_own and self._request.rerun.can_name_sessions else None

    def _receive(self, code: Code) -> Code:
        snapshots = self._clone.state.snapshots
        last = snapshots.get(code.work.key)
        others = sorted(snapshots.values(), key=lambda snapshot: -snapshot.time)
        known = [*seen_by_both(last.stamps if last else {}, code.stamps), *(snapshot.work for snapshot in others)]
        code, size = receive(code, self._tree, list(dict.fromkeys(known))[:_MAX_BASES], self._transfer)
        self._size += size
        return code

    def _look(self) -> Look:
        return look_at(self._tree, self._clone.state.snapshots, self._clone.checkout_state(self._route.path).hidden)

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
        # A worktree whose branch has been merged is not made again.
        here = self._tree.clean(self._tree.branch(), self._tree.commit_of("HEAD")) if self._is_new else look.work
        if not (self._is_new and self._route.is_asked_for and target[0].work.branch in tips):
            target = [code for code in target if not self._passes_over(code, here, tips, is_news=target_is_news)]
        if not (own or target):
            return

        answer = self._request.code.on_conflict
        side: Side = "merge" if answer is None or answer == "skip" else answer
        combined = self._combine(look, own, target, tips, side)
        if own and target and (combined.result.stranded or combined.result.collisions or combined.result.strays):
            # What was left uncommitted on this branch waits for a return to it, and must not hold up the switch.
            without_own = self._combine(look, [], target, tips, side)
            if not (without_own.result.stranded or without_own.result.collisions):
                own, combined = [], without_own
        lead, result = (target or own)[-1], combined.result
        causes = self._causes(lead, look.work, result)
        if causes or combined.blocked:
            self._update.saved |= {words.saved_name(code): code for code in (*own, *target)}
        if causes:
            answer = answer or self._ask(lead, causes)
            if answer == "skip":
                self._skip(lead, causes, "mine" if NO_COMMON_COMMIT in result.collisions else "merge")
                return
            if answer == "mine" and result.stranded:
                self._stay(target)
                target = []
            combined = self._combine(look, own, target, tips, answer)
        if own or target:
            self._update.codes = [*own, *target]
            self._conclude(look, combined, tips, answer)

    def _passes_over(self, code: Code, work: Work, tips: dict[str, str], *, is_news: bool) -> bool:
        """Says so, and returns True, if a snapshot is of work that is over."""
        if self._route.is_taken_anyway(code):
            return False
        has_branch = code.work.branch in tips
        sessions = [each for each in self._transfer.incoming if each.place.identity == code.place.identity]
        sessions.sort(key=lambda each: each.active)
        taken = sessions[-1].active if code.lineage and sessions else code.snapshot.time / 1000
        last = self._clone.state.snapshots.get(code.work.key)
        seen = next(iter(seen_by_both(last.stamps if last else {}, code.stamps)), None)
        keeps_branch, hint = has_branch and self._route.is_asked_for, ""
        if is_finished(self._tree, work, code, taken, seen=seen, keeps_branch=keeps_branch):
            reason = f"later commits on {work.name} have changed its files"
            hint = f"To see what differs: `{words.with_saved(self._tree, code, 'diff {}', ())}`"
            if session := self._session_on(code):
                hint = f"To take it anyway: `{self._transfer.rerun.for_session(session.id, 'merge')}`"
        elif (code.deleted or not is_news) and not (has_branch or self._request.code.on_conflict == "theirs"):
            reason = "its branch has been deleted"
            if session := self._session_on(code):
                hint = f"To make it again: `{self._transfer.rerun.for_session(session.id, 'theirs')}`"
        else:
            return False
        self._update.saved[words.saved_name(code)] = code
        self._update.passed[code.work.key] = code.snapshot.stamps
        self._say(code, "ahead", f"{reason}; saved as {words.saved_name(code)}", hint)
        return True

    def _combine(self, look: Look, own: list[Code], target: list[Code], tips: dict[str, str], side: Side) -> _Combined:
        tree, lineage = self._tree, self._transfer.dest.sync_state.old_lineage(self._route.path)
        travelling, left_over = without_left_over(tree, look.work, self._left_over)
        result = Combination(self._clone, tree, replace(look, work=travelling), side, lineage.marks if lineage else ())
        for code in own:
            result.merge(code)
        if target:
            is_news = any(self._route.is_news(code) for code in self._route.target)
            result.switch(target, tips.get(target[0].work.branch, ""), is_news=is_news)
        private, newly_private = result.permissions
        result.dropped.update(left_over)
        left_over = {}
        if result.dropped and self._request.in_background:
            result.work, left_over = with_left_over(tree, look.work, result.work, result.dropped)
            result.dropped.clear()
        if self._is_new:
            exact = Exact(permissions=new_permissions(tree, tree.diff(look.work.tree, result.work.tree), {}, private))
            return _Combined(result, {}, Replacement(Exact(), exact, []), left_over)
        if result.work == look.work and not newly_private:
            return _Combined(result, {}, Replacement(Exact(), Exact(), []), left_over)
        files = look.files_for(tree, result.work)
        refuse_unchangeable(tree, look, tree.diff(look.on_disk, files))
        blocked = paths_in_the_way(tree, look, files)
        if blocked:
            result.leave_out(blocked)
        replacement = plan_replacement(tree, look, look.files_for(tree, result.work), private, newly_private)
        if replacement.lost:
            result.meet_unmergeable(replacement.lost, replacement.new.contents.keys() & replacement.lost)
            replacement = plan_replacement(tree, look, look.files_for(tree, result.work), private, newly_private)
        return _Combined(result, {path: what for path, what in blocked.items() if what}, replacement, left_over)

    def _causes(self, code: Code, work: Work, result: Combination) -> list[str]:
        """Returns what the user has to decide."""
        causes = [words.unmergeable_text(result.unmergeable)] if result.unmergeable else []
        if result.stranded:
            changes = f"with changes to {names_text(result.stranded)}"
            other = "the incoming work" if code.place.machine == self._tree.machine else code.place.machine
            causes.append(f"it is on {work.name} {changes}, and {other} is on {code.work.name}")
        elif collisions := result.collisions - result.unmergeable:
            causes.append(words.collision_text(code, collisions))
        return causes

    def _ask(self, code: Code, causes: list[str]) -> Answer:
        if self._request.dry_run or not self._request.ui.can_ask:
            return "skip"
        question = f"{self._route.path} on {self._tree.machine}: {'; '.join(causes)}."
        answers = words.answers(self._tree.machine, code.place.machine)
        return list(answers)[self._transfer.choose(question, list(answers.values()))]

    def _skip(self, code: Code, causes: list[str], suggested: str) -> None:
        error = words.conflict(code, causes, self._request.rerun, suggested)
        self._update.is_settled = False
        self._add(code, outcomes=(failure(code, error, self._route.path),), effect="conflicts")

    def _stay(self, target: list[Code]) -> None:
        for code in target:
            if code.lineage:  # it has no time by which it could count as dealt with
                self._update.passed[code.work.key] = code.snapshot.stamps
        self._say(target[-1], "left-out", f"the checkout stays on its branch; saved as {words.saved_name(target[-1])}")

    def _conclude(self, look: Look, combined: _Combined, tips: dict[str, str], answer: Answer | None) -> None:
        update, tree, path, code = self._update, self._tree, self._route.path, self._update.codes[-1]
        result, blocked, (old, new, _), update.left_over = combined
        update.snapshots = result.snapshots
        notes = words.result_notes(tree, path, result, answer, code, dry_run=self._request.dry_run)
        if update.left_over.keys() - self._left_over.keys():
            notes.append(words.left_over_note(tree, update.left_over, code, self._request.rerun))
        is_whole = not (blocked or result.spared or (result.collisions and answer != "theirs"))
        more: dict[str, Any] = {"results": self._results(result), "has_arrived": is_whole}
        # A path that finds no place is worth an exit code once, unless the user has said what to do about conflicts.
        unplaced: tuple[Outcome, ...] = ()
        is_known = blocked.keys() <= {covering(blocked, each) for each in look.unplaced}
        if blocked and (is_known or answer not in (None, "skip")):
            error = words.unplaced(tree, code, blocked)
            notes.append(Note(with_hint(error.message, error.hint)))
        elif blocked:
            unplaced = (failure(code, words.unplaced(tree, code, blocked), path),)
        if result.work == look.work and new.permissions.items() <= old.permissions.items() and not self._is_new:
            action: Action = "unchanged" if result.work == code.work else "ahead"
            self._add(code, outcomes=unplaced or (outcome(code, action, path),), notes=tuple(notes), **more)
            return
        moved = {name: (tips.get(name, ""), head) for name, head in result.heads.items() if tips.get(name, "") != head}
        change = Change(look.work, result.work, look.on_disk, look.files_for(tree, result.work), moved, old, new)
        self._refuse_if_unsafe(change, result)
        runs = self._runs_of(change, tips)
        if self._holds_back(code, change, runs):
            return
        update.change, more["runs"] = change, runs
        if _takes_commits_back(tree, change) and change.before.tree != change.after.tree and not self._request.dry_run:
            text = f"Commits in {path} were taken back, as on {code.place.machine}. To have them again:"
            notes.append(Note(text, ("ccsync undo",)))
        action = "created" if self._is_new else "merged" if result.is_merge else "updated"
        done = outcome(code, action, path, self._size, words.change_text(tree, change, is_new_worktree=self._is_new))
        outcomes = (replace(done, files=words.changed_files(tree, change)), *unplaced)
        self._add(code, outcomes=outcomes, effect="creates" if self._is_new else "changes", notes=tuple(notes), **more)

    def _runs_of(self, change: Change, tips: dict[str, str]) -> tuple[Run, ...]:
        """Returns what would run by itself: from the files, or from the index and the commits after a `git restore`."""
        tree, before, after = self._tree, change.before, change.after
        if self._is_new:
            before = tree.clean("", tree.commit_of("HEAD"))
        commits = [(before.head, after.head), *((old or before.head, new) for old, new in change.branches.values())]
        changes = {(before.tree, after.tree), (before.staged, after.staged)}
        changes.update((tree.tree_of(old), tree.tree_of(new)) for old, new in commits if old != new)
        own: list[str] = []
        if after.key != before.key:  # what that branch had when the user left it
            last = self._update.earlier.get(after.key)
            own += filter(None, [tips.get(after.branch), last.work.tree if last else ""])
        pushed = [commit for code in self._update.codes for commit in code.pushed_parents]
        judge = CodeRuns(tree, self._route.path, self._route.match.place, before, self._transfer)
        return tuple(judge.of(changes, own, after.head, pushed))

    def _holds_back(self, code: Code, change: Change, runs: tuple[Run, ...]) -> bool:
        """Says so, and returns True, if the change must wait. A checkout takes all of one, or nothing."""
        transfer, scope = self._transfer, self._request.scope
        folders = [] if scope.names or scope.asked_for else transfer.dest.exclusions.inside(self._route.path)
        touched = {covering(folders, path) for path in words.changed_files(self._tree, change)} - {""}
        if touched:
            obstacle = Obstacle(
                f"it changes {names_text(touched)}, which is excluded", "Name a session to take it anyway."
            )
        elif not transfer.consent.allows(runs):
            command = transfer.rerun.line() if self._request.in_background else transfer.rerun.adding("--yes")
            obstacle = NeedsConsent(hint=f"The checkout stays as it is. To consent: `{command}`")
        else:
            return False
        self._update.is_settled, self._update.codes = False, []
        done = obstacle.outcome(code, "left-out", self._route.path)
        self._add(code, outcomes=(done,), effect="changes", runs=() if touched else runs, obstacle=obstacle)
        return True

    def _refuse_if_unsafe(self, change: Change, result: Combination) -> None:
        tree, path, before = self._tree, self._route.path, change.before
        refuse_if_locked(tree, change.branches)
        if self._is_new:
            return
        checkouts = [other for other in tree.worktrees() if other != path]
        if self._transfer.dest.registry.is_in_mid_turn(path, checkouts):
            raise Busy(
                f"Claude Code is in mid-turn in {path} on {tree.machine}", "Let it finish, then run the command again."
            )
        if not before.branch and not tree.contains(change.after.head, before.head):
            if not tree.is_on_a_ref(before.head):
                name = tree.command_line("branch", f"detached-{before.name}")
                raise Busy(f"{path} has commits that are on no branch", f"Give them one on {tree.machine}: `{name}`")
        if self._request.in_background:
            if result.dropped or _takes_commits_back(tree, change):
                hint = f"Run `{self._request.rerun.line()}` to let it."
                raise Busy(f"{path} on {tree.machine} would drop changes, which never happens in the background", hint)

    def _results(self, result: Combination) -> tuple[Item, ...]:
        """Returns what the destination would offer afterwards."""
        place = replace(self._route.match.place, project=self._route.path)
        sender = Sender(self._clone, self._tree, self._transfer.dest.spool, self._request)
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
            last or any(branch_of(each) == key for each in (*self._transfer.incoming, *self._transfer.existing))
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
