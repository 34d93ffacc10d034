"""Changes a checkout as planned."""

import contextlib

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Changed
from ccsync.git import lfs
from ccsync.git.bundles import copy_into_repository, update_remote_branches
from ccsync.git.change import Change, carry_out, lock_index, refs_of, writing_to
from ccsync.git.exact import read_exact
from ccsync.git.look import look_at
from ccsync.git.saved import save
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.base import Transfer
from ccsync.kinds.code.item import LFS_FOLDER, Code
from ccsync.kinds.code.opening import note_times
from ccsync.kinds.code.plan import Update
from ccsync.kinds.code.sender import NOT_PUSHED
from ccsync.kinds.code.undo import JournalEntry, Remembered
from ccsync.machine.clones import CloneState
from ccsync.machine.journal import Journal
from ccsync.model.inventory import Want
from ccsync.model.snapshots import stamped, union


def apply_update(update: Update, transfer: Transfer, journal: Journal) -> None:
    route, change = update.route, update.change
    tree = route.clone.tree(route.main if route.key is None else route.path)
    with route.clone.editing() as state:
        saved = list(update.saved.values())
        if any(name.startswith(LFS_FOLDER) for code in (*update.codes, *saved) for name in code.files):
            with writing_to(tree, ()):
                for code in (*update.codes, *saved):
                    store_lfs_content(code, tree, transfer)
        for name, code in update.saved.items():
            save(tree, name, code.work)
        if change and route.key is None:
            _make_worktree(update, change, journal)
        elif change:
            _change(update, change, journal)
        if update.is_settled:
            _remember(update, state)
    if update.codes or update.saved:
        route.clone.compact_objects(tree)
    if change:
        with contextlib.suppress(*ITEM_ERRORS):  # the code has arrived, with or without these
            _connect_to_remote(update, change, tree, transfer.request.timeout)


def store_lfs_content(code: Code, tree: WorkingTree, transfer: Transfer) -> None:
    offered = {name.removeprefix(LFS_FOLDER) for name in code.files if name.startswith(LFS_FOLDER)}
    wanted = lfs.lacking(tree, sorted(offered & lfs.pointers(tree, code.work, NOT_PUSHED))) if offered else []
    with transfer.source.fetch([Want(code, LFS_FOLDER + sha256) for sha256 in wanted]) as contents:
        for sha256, content in zip(wanted, contents, strict=True):
            lfs.store_content(tree, sha256, code.files[LFS_FOLDER + sha256].size, content)


def _make_worktree(update: Update, change: Change, journal: Journal) -> None:
    route = update.route
    main = route.clone.tree(route.main)
    with writing_to(main, ()):
        copy_into_repository(main, [change.before.head])
    main.repository.add_worktree(route.path, change.before.head)
    try:
        _change(update, change, journal)
    except ITEM_ERRORS:
        main.repository.attempt("worktree", "remove", "--", route.path)
        raise


def _change(update: Update, change: Change, journal: Journal) -> None:
    route, clone = update.route, update.route.clone
    tree, checkout = clone.tree(route.path), clone.checkout_state(route.path)
    with writing_to(tree, refs_of(change)):
        index = lock_index(tree)
        look = look_at(tree, update.seen_as(change.before), checkout.hidden, index=index)
        paths = {*tree.diff(change.old_files, change.new_files), *change.old_exact.permissions}
        if look.work != change.before or (route.key and read_exact(tree, look.on_disk, paths) != change.old_exact):
            raise Changed(route.path)
        # A filter may give the same file another blob each time.
        change = replace(change, old_files=look.on_disk, new_files=look.files_for(tree, change.after))
        remembered = Remembered({key: clone.state.snapshots.get(key) for key in update.snapshots}, checkout)
        entry = JournalEntry.of(route.path, change, remembered, route.main if route.key is None else "")
        journal.record([(entry, None)])
        # git must not get the chance to fail after the change.
        unstaged = tree.unstaged_if_sparse(change.after.staged, change.after.tree)
        carry_out(tree, change, index, update.snapshots)
    clone.note_arrival(tree, change.after.key, unstaged)
    with contextlib.suppress(*ITEM_ERRORS):  # the change is made
        note_times(clone, tree, change.after)


def _remember(update: Update, state: CloneState) -> None:
    route, clone = update.route, update.route.clone
    for key, snapshot in update.snapshots.items():
        last = state.snapshots.get(key)
        if last and last != update.earlier.get(key):  # another run has taken a snapshot since the plan
            snapshot = replace(snapshot, stamps=stamped(union(last.stamps, snapshot.stamps), clone.id, snapshot.work))
        state.snapshots[key] = snapshot
    for key, stamps in update.passed.items():
        state.passed[key] = union(state.passed.get(key, {}), stamps)
    checkout = clone.checkout_state(route.path)
    if update.codes:
        checkout = replace(checkout, restored=(), left_over=update.left_over)
    key, followed = checkout.key or route.key or "", max(checkout.followed, route.followed)
    clone.set_checkout_state(route.path, replace(checkout, key=key, followed=followed))


def _connect_to_remote(update: Update, change: Change, tree: WorkingTree, seconds: float) -> None:
    """Lets `git status` and `git push` see the branch as they do on the other machine."""
    repository, branch = tree.repository, change.after.branch
    parents = [commit for code in update.codes for commit in code.pushed_parents]
    if (parents := list(repository.sizes(parents))) and not repository.is_pushed(*parents):
        update_remote_branches(repository, seconds)
    is_new_branch = branch in change.branches and not change.branches[branch][0]
    if is_new_branch and repository.commit_of(f"refs/remotes/origin/{branch}"):
        repository.git("branch", "--quiet", f"--set-upstream-to=origin/{branch}", branch)
