"""Takes the snapshots that go with a machine's selected sessions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, to_user_error
from ccsync.git.exact import USUAL, private_among
from ccsync.git.look import Look, look_at
from ccsync.git.repository import NoCheckout
from ccsync.git.survival import surviving_shares
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.item import Code, code_of
from ccsync.kinds.code.left_behind import with_left_behind
from ccsync.kinds.code.left_over import without_left_over
from ccsync.kinds.code.opening import note_times, open_clone
from ccsync.kinds.code.sender import Sender
from ccsync.kinds.code.session_branch import branch_of, has_last_turn_from_elsewhere, late_sessions
from ccsync.kinds.code.set_aside import find_set_aside, holders_beside
from ccsync.machine.clones import Clone
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import Session
from ccsync.model.place import Place
from ccsync.model.request import Request, Selection
from ccsync.model.results import Note, Problem
from ccsync.model.snapshots import Snapshot, Work, stamped, time_after, with_sessions

_MAX_MARKS = 20
_USUAL_DEFAULTS = ("main", "master")


def take_snapshots(inventory: MachineInventory, selection: Selection) -> list[Code]:
    """Returns the work of the sessions' checkouts, and that of their branches which are not checked out."""
    request, by_main = selection.request, defaultdict(list)
    for session in sorted(selection.sessions, key=lambda each: each.active):  # of two, the last used is the newer
        if session.place.project:
            by_main[session.place.main].append(session)
    return [code for sessions in by_main.values() for code in _take_clone(inventory, sessions, request)]


def _take_clone(inventory: MachineInventory, sessions: Sequence[Session], request: Request) -> list[Code]:
    places = [replace(session.place, project=session.place.checkout) for session in sessions]
    last_used_last = reversed(dict.fromkeys(place.project for place in reversed(places)))
    by_path, found = {place.project: place for place in places}, []
    takes_parked = bool(request.personal or request.scope.names)  # a bundle for others gets no more than was asked for
    for checkout in last_used_last:
        try:
            if inventory.files.stat([checkout], follow=True)[0]:
                its_own = [session for session in sessions if session.place.checkout == checkout]
                found.append(_take_checkout(inventory, by_path[checkout], its_own, request))
        except ITEM_ERRORS as error:
            _report(inventory, request, checkout, error)
            takes_parked = False  # changes that went from such a branch to this checkout would pass for dropped
    try:
        if takes_parked:
            found += _take_parked(inventory, dict(zip(map(branch_of, sessions), places, strict=True)), request)
    except ITEM_ERRORS as error:
        _report(inventory, request, places[-1].main, error)
    return found


def _report(inventory: MachineInventory, request: Request, checkout: str, error: Exception) -> None:
    # A remote's setting passes over plain folders. Only --code expects a project to have code.
    if request.code.asked_for and request.scope.everything and isinstance(error, NoCheckout):
        inventory.notes.append(Note(f"{checkout} is not a git checkout, so its files stay on {inventory.label}."))
    elif request.code.asked_for or not isinstance(error, NoCheckout):
        inventory.problems.append(Problem(f"code of {checkout}", to_user_error(error)))
    else:
        inventory.plain_folders.add(checkout)


def _take_checkout(inventory: MachineInventory, place: Place, sessions: Sequence[Session], request: Request) -> Code:
    """`sessions` are those of the checkout, the last used last."""
    clone = open_clone(inventory, place.project, dry_run=request.dry_run)
    tree, lineage = clone.tree(place.project), inventory.sync_state.old_lineage(place.project)
    with clone.editing() as state:
        look = look_at(tree, state.snapshots, clone.checkout_state(tree.path).hidden)
        if (checkout := clone.checkout_state(tree.path)).left_over:
            work, left_over = without_left_over(tree, look.work, checkout.left_over)
            look = replace(look, work=work)
            clone.set_checkout_state(tree.path, replace(checkout, left_over=left_over))
        if not look.work.branch:
            _refuse_second_checkout(tree, look.work)
        late, last = late_sessions(inventory, tree, look.work.branch, sessions), state.snapshots.get(look.work.key)
        used_here = (each for each in reversed(sessions) if not has_last_turn_from_elsewhere(inventory, each))
        by_script = next((each.outline.by_script for each in used_here), False)
        snapshot = state.snapshots[look.work.key] = _snapshot_of(clone, tree, look, late, by_script=by_script)
        code = code_of(
            snapshot,
            place,
            marks=lineage.marks[-_MAX_MARKS:] if lineage else (),
            author=tree.settings.get("user.email", ""),
            sender=Sender(clone, tree, inventory.spool, request),
        )
        code = with_left_behind(code, clone, tree, look, request.code.carry)
        if snapshot != last:
            note_times(clone, tree, look.work)
    if snapshot != last:
        clone.compact_objects(tree)
    return code


def _refuse_second_checkout(tree: WorkingTree, work: Work) -> None:
    """Raises if another checkout is detached at the same commit. Their snapshots would replace each other."""
    first, *others = [path for path, key in tree.worktrees().items() if key == work.key] or [tree.path]
    if tree.path in others:
        command = tree.command_line("switch", "-c", f"detached-{work.name}")
        raise Busy(f"it is detached at the same commit as {first}", f"Give it a branch on {tree.machine}: `{command}`")


def _snapshot_of(clone: Clone, tree: WorkingTree, look: Look, late: Mapping[str, str], *, by_script: bool) -> Snapshot:
    """Returns the branch's last snapshot if nothing has happened since, and otherwise a new one."""
    work, checkout = look.work, clone.checkout_state(tree.path)
    last = clone.state.snapshots.get(work.key) or Snapshot(work, {})
    has_switched = checkout.key not in ("", work.key)
    sessions, set_aside = with_sessions(last.sessions, dict(late)), find_set_aside(tree, clone.id, last, work)
    permissions = last.permissions if tree.files.windows else private_among(tree, _new_files(tree, look, last))
    if last.stamps and work in (last.work, last.with_kept) and not has_switched:
        clone.set_checkout_state(tree.path, replace(checkout, key=work.key))
        last = last if work == last.in_checkout else replace(last, with_kept=None, kept={})
        is_more_private = any(
            path != USUAL and last.permissions.get(path) != bits for path, bits in permissions.items()
        )
        if sessions == last.sessions and set_aside == last.set_aside_by(clone.id) and not is_more_private:
            return last
        stamps = stamped(last.stamps, clone.id, last.work, set_aside)
        return replace(last, stamps=stamps, sessions=sessions, permissions=permissions)
    # A checkout that only follows its upstream, or looks at a commit, must not draw the other machines there.
    only_looks = look.status.is_pushed and not has_switched if work.branch else tree.is_on_a_ref(work.head)
    is_idle = only_looks and tree.is_clean(work)
    worked = last.worked if is_idle else time_after(max(checkout.worked, checkout.followed))
    took_along, hidden = last.took_along, checkout.hidden
    if has_switched:
        left = clone.state.snapshots.get(checkout.key)
        took_along, hidden = (
            left.in_checkout.tree if left and _has_taken_along(tree, left.in_checkout, work) else "",
            (),
        )
    clone.set_checkout_state(
        tree.path, replace(checkout, key=work.key, worked=max(worked, checkout.worked), hidden=hidden)
    )
    return Snapshot(
        work,
        stamped(last.stamps, clone.id, work, set_aside),
        worked,
        took_along,
        look.unseen,
        sessions,
        permissions,
        by_script=by_script,
        unplaced=look.unplaced,
        holders=holders_beside(tree, work, set_aside),
        kept=last.kept,
    )


def _new_files(tree: WorkingTree, look: Look, last: Snapshot) -> set[str]:
    """Returns the files that no remote has. Of those in commits that it has seen before, only the private ones."""
    status = look.status
    paths = {*status.added, *status.untracked} - set(look.outside)
    if status.is_pushed or not status.head:
        return paths
    paths.update(last.permissions.keys() - {USUAL})
    if not last.stamps or last.work.head != status.head:
        options = ("-z", "--format=", "--name-only", "--diff-filter=A", "--no-renames", "--no-show-signature")
        known = filter(None, [last.work.head] if last.stamps else [])
        paths.update(tree.names("log", *options, "--ignore-missing", status.head, "--not", "--remotes", *known, "--"))
    return paths


def _has_taken_along(tree: WorkingTree, left: Work, work: Work) -> bool:
    """Whether the changes on the branch that was left came along, and were not stashed or dropped."""
    if not tree.has(left):
        return False
    shares = surviving_shares(tree, left, work.tree, tree.uncommitted(left))
    return all(share >= 0.5 for share in shares.values())


def _take_parked(inventory: MachineInventory, of_sessions: Mapping[str, Place], request: Request) -> list[Code]:
    """Returns the branches that are not checked out: those of the sessions, and those that have travelled before.

    One that has been deleted is returned as such, for a store to mark.
    """
    main = next(iter(of_sessions.values()))
    main = replace(main, project=main.main, root=main.main)
    try:
        clone = open_clone(inventory, main.project, dry_run=request.dry_run)
    except NoCheckout:
        return []
    tree = clone.tree(main.project)
    places = dict.fromkeys(clone.state.snapshots if request.personal else (), main) | dict(of_sessions)
    if request.personal and not main.origin:  # with no origin, only a snapshot can bring the default branch
        places = dict.fromkeys(_USUAL_DEFAULTS, main) | places
    if not places.keys() - {"", clone.checkout_state(tree.path).key}:
        return []
    tips, worktrees, found = tree.branches(), tree.worktrees(), []
    sender = Sender(clone, tree, inventory.spool, request)
    with clone.editing() as state:
        in_removed_worktrees = {each.key for each in clone.forget_removed_checkouts()}
        for branch in sorted(places.keys() - set(worktrees.values())):
            if branch in tips:
                snapshot = parked_snapshot(clone, tree, branch, tips[branch])
                if branch in in_removed_worktrees:  # a store must learn of that, or a new machine would make it again
                    snapshot = replace(snapshot, stamps=stamped(snapshot.stamps, clone.id, snapshot.work))
                state.snapshots[branch] = snapshot
                found.append(code_of(snapshot, places[branch], parked=True, sender=sender))
            elif (last := state.snapshots.get(branch)) and last.work.branch:
                found.append(code_of(last, places[branch], parked=True, deleted=True, sender=sender))
    return found


def parked_snapshot(clone: Clone, tree: WorkingTree, branch: str, tip: str) -> Snapshot:
    """Returns a branch that is not checked out. It stays as it was left, with its changes, until it gets a commit."""
    last = clone.state.snapshots.get(branch)
    if last and last.work.head == tip:
        return last
    work = tree.clean(branch, tip)
    set_aside, last = find_set_aside(tree, clone.id, last, work), last or Snapshot(work, {})
    stamps, holders = stamped(last.stamps, clone.id, work, set_aside), holders_beside(tree, work, set_aside)
    return Snapshot(work, stamps, sessions=last.sessions, holders=holders)
