"""Decides which snapshots go to which checkout of the destination, and which branch that is to be on."""

import time
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.kinds.base import Step, Transfer, as_skip, missing_project
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.opening import open_clone
from ccsync.kinds.code.session_branch import branch_of
from ccsync.legacy import descent_of_code
from ccsync.machine.clones import CheckoutState, Clone
from ccsync.model.inventory import Location
from ccsync.model.items import Session
from ccsync.model.lineage import Descent
from ccsync.model.place import Place
from ccsync.model.request import Match
from ccsync.model.results import Outcome, failure, outcome
from ccsync.model.snapshots import has_seen
from ccsync.model.times import DAY


class Route(Struct):
    """What one checkout is offered."""

    clone: Clone
    match: Match
    main: str  # the clone's main checkout
    key: str | None  # of the branch that it is on; None for a worktree that has yet to be made
    own: list[Code] = []  # the snapshots of that branch, oldest first
    target: list[Code] = []  # those of the branch to switch to
    older: Code | None = None  # of another branch, and older than the checkout's own work
    waiting: Code | None = None  # of another branch, to which only a command that names it or is typed may switch
    is_asked_for: bool = False  # a session that is resumed or named was last on the target
    followed: int = -1  # of the newest snapshot that it has been offered
    seen: list[Code] = []  # those of its snapshots that the clone has had before
    anyway: list[Code] = []  # those that it has passed over, and is now told to take

    @property
    def path(self) -> str:
        return self.match.place.checkout

    def is_news(self, code: Code) -> bool:
        return not any(code is each for each in self.seen)

    def is_taken_anyway(self, code: Code) -> bool:
        return any(code is each for each in self.anyway)


def find_routes(items: Sequence[Code], transfer: Transfer) -> tuple[list[Route], list[Step]]:
    """Returns the routes, and a step for each snapshot that has none and is worth a line."""
    mains = [Location("", replace(code.place, project=code.place.main, root=code.place.main)) for code in items]
    matches = transfer.match_projects(items)
    by_main: dict[str, list[tuple[Code, Match]]] = defaultdict(list)
    steps = []
    for code, match, main in zip(items, matches, transfer.match(mains), strict=True):
        if isinstance(match, ItemError):
            steps.append(_stopped(code, failure(code, match)))
        elif match.missing or _lacks_repository(code, match, transfer):
            obstacle = missing_project(code)
            step = _stopped(code, obstacle.outcome(code, "skipped", match.root), replace(match, missing=True))
            steps.append(replace(step, obstacle=obstacle))
        else:
            # Nothing on disk tells which clone a worktree belonged to, once it has been removed.
            is_gone = code.place.root != code.place.main and not transfer.dest.files.stat([match.place.main])[0]
            by_main[main.place.main if is_gone and isinstance(main, Match) else match.place.main].append((code, match))
    routes = []
    for path, pairs in by_main.items():
        try:
            router = _Router(path, pairs, transfer)
            routes += router.routes()
            steps += router.steps
        except ITEM_ERRORS as error:
            steps += [_stopped(code, failure(code, as_skip(error), path), match) for code, match in pairs]
    return routes, steps


def _lacks_repository(code: Code, match: Match, transfer: Transfer) -> bool:
    """Whether an earlier transfer has brought the sessions of a project whose folder is still not there."""
    inventory = transfer.dest
    if code.place.root != code.place.main or not inventory.projects.can_see(match.root):
        return False
    return not any(inventory.files.stat([match.root, match.place.main]))


def _stopped(code: Code, done: Outcome, match: Match | None = None) -> Step:
    return Step(item=code, outcomes=() if code.parked else (done,), effect="creates", match=match)


class _Router:
    """Finds the routes into one clone."""

    def __init__(self, main: str, pairs: Sequence[tuple[Code, Match]], transfer: Transfer) -> None:
        self._main, self._transfer, self._request = main, transfer, transfer.request
        self._pairs = sorted(pairs, key=lambda pair: pair[0].snapshot.time)
        self._clone = open_clone(transfer.dest, main, dry_run=transfer.request.dry_run)
        for code, _ in pairs:
            self._clone.meet(code.work.key, [code.stamps])
        self._checked_out = self._clone.tree(main).worktrees()
        if not self._checked_out.keys() & {main}:  # git lists a submodule under its git folder
            self._checked_out[main] = self._checked_out.pop(next(iter(self._checked_out)))
        self._anyway = [code for code, _ in pairs if self._is_insisted_on(code)]
        self._seen = [code for code, match in pairs if code not in self._anyway and self._has_seen(code, match.place)]
        self._routes: dict[str, Route] = {}
        self.steps: list[Step] = []

    def routes(self) -> list[Route]:
        # Several checkouts can be detached at one commit. Only the first exchanges its work.
        first_with = {key: path for path, key in reversed(self._checked_out.items())}
        for code, match in self._pairs:
            if code.work.key in first_with:
                self._route(first_with[code.work.key], match).own.append(code)
        offered = defaultdict(list)
        for code, match in self._pairs:
            offered[match.place.checkout].append((code, match))
        asked_for = self._sessions_asked_for()
        for path, (_, match) in asked_for.items():
            offered.setdefault(path, [])
            self._route(path, match)
        for path, pairs in offered.items():
            route = self._route(path, pairs[0][1]) if pairs else self._routes[path]
            self._choose(route, [code for code, _ in pairs], asked_for[path][0] if path in asked_for else None)
        routes = [route for route in self._routes.values() if route.own or route.target or route.older or route.waiting]
        is_narrow = self._request.scope.names or self._request.in_background
        if is_narrow and asked_for:  # the repository's other checkouts were not asked for
            branches = {self._branch_of(session) for session, _ in asked_for.values()}
            return [route for route in routes if route.path in asked_for or route.key in branches]
        return routes

    def _branch_of(self, session: Session) -> str:
        return branch_of(session, [*(code.snapshot for code, _ in self._pairs), *self._clone.state.snapshots.values()])

    def _route(self, path: str, match: Match) -> Route:
        if path not in self._routes:
            if match.place.checkout != path:
                match = Match(self._transfer.dest.projects.place_of(path))
            self._routes[path] = Route(
                self._clone, match, self._main, self._checked_out.get(path), seen=self._seen, anyway=self._anyway
            )
        return self._routes[path]

    def _is_insisted_on(self, code: Code) -> bool:
        """Whether a snapshot was passed over as out of date, and the user now names a session and gives an answer."""
        if not self._request.scope.names or self._request.code.on_conflict not in ("merge", "theirs"):
            return False
        state, stamps = self._clone.state, code.snapshot.stamps
        last = state.snapshots.get(code.work.key)
        was_passed = has_seen(state.passed.get(code.work.key, {}), stamps)
        return was_passed and not has_seen(last.stamps if last else {}, stamps)

    def _has_seen(self, code: Code, place: Place) -> bool:
        state, stamps = self._clone.state, code.snapshot.stamps
        last = state.snapshots.get(code.work.key)
        if has_seen(last.stamps if last else {}, stamps) or has_seen(state.passed.get(code.work.key, {}), stamps):
            return True
        lineage = self._transfer.dest.sync_state.old_lineage(place.checkout) if code.lineage else None
        if not (code.lineage and lineage):
            return False
        return descent_of_code(code.lineage, lineage) in (Descent.SAME, Descent.OLDER)

    def _sessions_asked_for(self) -> dict[str, tuple[Session, Match]]:
        """Returns for each checkout the last used of the sessions that are resumed or named."""
        transfer, identities = self._transfer, {name for code, _ in self._pairs for name in code.place.names}
        incoming = [each for each in transfer.incoming if each.place.names & identities]
        if not self._request.scope.names:
            incoming = [each for each in incoming if each.id in self._request.sessions.wanted]
        checkouts, found = {*self._checked_out, *(match.place.checkout for _, match in self._pairs)}, {}
        incoming.sort(key=lambda session: session.active)
        for session, match in zip(
            incoming, transfer.match([Location(each.id, each.place) for each in incoming]), strict=True
        ):
            if isinstance(match, Match) and match.place.checkout in checkouts:
                copies = [session, *(copy for copy in transfer.existing if copy.id == session.id)]
                found[match.place.checkout] = (max(copies, key=lambda copy: copy.active), match)
        return found

    def _choose(self, route: Route, codes: Sequence[Code], session: Session | None) -> None:
        """Sets the branch that a checkout is to switch to, if any."""
        state, current = self._clone.checkout_state(route.path), [code for code in codes if not code.parked]
        news = list(filter(route.is_news, current))
        # What a script did on another branch draws no checkout there. A new worktree disturbs nobody.
        by_script = [code for code in news if code.by_script and route.key not in (None, code.work.key)]
        newest = max((code for code in news if not any(code is each for each in by_script)), key=_newness, default=None)
        route.followed = newest.worked if newest else -1
        branch = self._branch_of(session) if session else ""
        of_session = [code for code, _ in self._pairs if branch and code.work.branch == branch]
        chosen = None
        if of_session:
            chosen, route.is_asked_for = of_session[-1], True
            if newest and newest.work.key != chosen.work.key and newest.worked > max(state.followed, chosen.worked):
                route.older = newest
        elif route.key is None:
            chosen = self._for_new_worktree(route, codes, is_asked_for=session is not None)
        elif newest and self._draws_away(newest, route, state):
            chosen = newest
        elif newest and newest.worked > max(state.followed, 0):
            route.older = newest
        # A branch can be checked out only once. Its snapshots go to the checkout that has it.
        taken = {
            *self._checked_out.values(),
            *(each.target[0].work.key for each in self._routes.values() if each.target),
        }
        may_switch = not self._request.code.keeps_branches
        if chosen and chosen.work.key not in taken and (may_switch or route.key is None):
            route.target = [code for code, _ in self._pairs if code.work.key == chosen.work.key]
        elif chosen and chosen.work.key not in taken:
            route.waiting, route.followed = chosen, -1
        elif not (route.older or route.is_asked_for):
            waiting = [code for code in by_script if code.work.key not in taken and code.worked > state.followed]
            route.waiting = max(waiting, key=_newness, default=None)
        if route.older and route.older.work.key in taken:
            route.older = None

    def _draws_away(self, newest: Code, route: Route, state: CheckoutState) -> bool:
        """Whether a checkout follows the newest snapshot to its branch."""
        if self._request.code.on_conflict == "theirs" and newest.worked >= state.followed:
            return True
        if newest.lineage or newest.work.key == route.key:
            return True
        return newest.worked > max(state.followed, state.worked) and newest.worked >= self._committed_here(route)

    def _committed_here(self, route: Route) -> int:
        """Returns when the checkout got an unpushed commit that no snapshot has yet, in milliseconds, or else 0."""
        known = [snapshot.work.head for snapshot in self._clone.state.snapshots.values()]
        known += [code.work.head for code, _ in self._pairs]
        options = ("-1", "--no-show-signature", "--format=%ct", "--ignore-missing")
        arguments = ("HEAD", "--not", "--remotes", *filter(None, known), "--")
        return 1000 * int(self._clone.tree(route.path).git("log", *options, *arguments) or 0)

    def _for_new_worktree(self, route: Route, codes: Sequence[Code], *, is_asked_for: bool) -> Code | None:
        # The worktree of a branch that is no longer checked out has been removed.
        newest = max((code for code in codes if is_asked_for or not code.parked), key=_newness, default=None)
        if newest is None or newest.work.key in self._checked_out.values():
            return None
        sessions = [each for each in self._transfer.incoming if each.place.checkout == newest.place.checkout]
        has_new_work = sessions and route.is_news(newest) and not newest.parked
        if has_new_work and not self._request.rerun.can_name_sessions:
            is_asked_for = True  # to unpack a bundle is to ask for each of its sessions
        if is_asked_for or any(map(self._brings_turns, sessions)):
            route.is_asked_for = is_asked_for
            return newest
        if has_new_work and not self._request.scope.names:
            session = max(sessions, key=lambda each: each.active)
            hint = f"Name its session to make it: `{self._transfer.rerun.for_session(session.id)}`"
            done = outcome(newest, "left-out", route.path, reason="there is no such worktree", hint=hint)
            self.steps.append(Step(item=newest, outcomes=(done,), match=route.match))
        return None

    def _brings_turns(self, session: Session) -> bool:
        copies = [copy for copy in self._transfer.existing if copy.id == session.id]
        if not copies and not self._request.sessions.revive:
            return session.active > time.time() - self._transfer.dest.settings.cleanup_days * DAY
        last_turn = session.outline.turn_id(session.outline.turns - 1)
        return not any(last_turn in copy.outline.ids for copy in self._transfer.existing)


def _newness(code: Code) -> tuple[bool, int, int]:
    return not code.parked, code.worked, code.snapshot.time
