"""What `ccsync saved` does: list a repository's saved states, and hand one to git."""

import logging
from datetime import datetime

from msgspec import Struct

from ccsync.errors import CcsyncError, NothingFound
from ccsync.git.bundles import copy_into_repository
from ccsync.git.repository import NoCheckout
from ccsync.git.saved import bring_back, bring_back_lfs_content, checkout_name, saved_states, with_saved
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.opening import open_clone
from ccsync.machine.clones import Clone
from ccsync.machine.inventory import MachineInventory
from ccsync.model.results import as_datetime

log = logging.getLogger(__name__)

_SHORTEST_ID = 4


class SavedRow(Struct, frozen=True):
    """One saved state. Its fields are the JSON output."""

    name: str
    commit: str
    time: datetime
    branch: str
    worktree: str  # git's name for the linked worktree that it was saved in


def list_saved(here: MachineInventory, checkout: str) -> list[SavedRow]:
    """Returns the saved states of a checkout's repository, the newest first."""
    return _rows(_open(here, checkout)[1])


def hand_to_git(here: MachineInventory, checkout: str, name: str) -> SavedRow:
    """Puts a saved state's objects where git finds them, under no ref. `name` may also be the start of its commit."""
    clone, tree = _open(here, checkout)
    rows = _rows(tree)
    found = [row for row in rows if row.name == name or (len(name) >= _SHORTEST_ID and row.commit.startswith(name))]
    if not found:
        raise NothingFound(f'nothing is saved as "{name}" in {tree.path}', "`ccsync saved` lists what is.")
    row = next((row for row in found if row.worktree == checkout_name(tree)), found[0])
    with clone.locked():
        if not with_saved(tree).is_whole(row.commit):  # git has dropped the commit that it was on; the files remain
            row = SavedRow(row.name, with_saved(tree).tree_of(row.commit), row.time, row.branch, row.worktree)
        if not with_saved(tree).is_whole(row.commit):
            log.warning("git has dropped some committed files of that state. Restore only its uncommitted ones.")
        bring_back(tree, row.commit)
        copy_into_repository(tree, [row.commit], "--missing=allow-any")
        bring_back_lfs_content(tree, row.commit)
    return row


def _open(here: MachineInventory, checkout: str) -> tuple[Clone, WorkingTree]:
    try:
        clone = open_clone(here, checkout, dry_run=False)
    except NoCheckout as error:
        raise CcsyncError(error.message, "Run it in the checkout whose saved states you want.") from None
    return clone, clone.tree(checkout)


def _rows(tree: WorkingTree) -> list[SavedRow]:
    states = saved_states(tree)
    return [SavedRow(each.name, each.commit, as_datetime(each.time), each.branch, each.checkout) for each in states]
