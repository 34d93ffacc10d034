"""A machine's inbox: a small store in its config directory, for turns that come while their session is open.

Turns that are appended under an open client get hidden by its next line. So they wait here, and the service of that
machine takes them when its window is about to reload, or has been closed.
"""

from collections.abc import Sequence

from ccsync.cache import Cache
from ccsync.errors import ITEM_ERRORS, CcsyncError
from ccsync.kinds import kinds_by_name
from ccsync.kinds.base import Step, Transfer
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.sync_state import INBOX
from ccsync.model.compare import has_new_turns
from ccsync.model.heads import best_first
from ccsync.model.items import Session
from ccsync.store.folder_backend import FolderBackend
from ccsync.store.store import Access, IfMissing, Store
from ccsync.transfer.gate import Offer
from ccsync.transfer.to_store import StoreDestination


def open_inbox(inventory: MachineInventory, if_missing: IfMissing = "empty") -> Store:
    """Opens it on the machine's own connection, so it needs no closing."""
    cache = Cache(inventory.cache.folder / INBOX)
    backend = FolderBackend(inventory.files, inventory.sync_state.path(INBOX), cache)
    access = Access(f"the inbox of {inventory.label}", False, cache, cache.folder / "no-key", lambda is_new: "")
    return Store(backend, access, kinds_by_name(), if_missing=if_missing)


def ids_in_inbox(copies: Sequence[Session], transfer: Transfer) -> set[str]:
    """Returns the ids of which the machine's inbox has all the turns in these copies."""
    try:
        heads = best_first(open_inbox(transfer.dest).scan().sessions())
    except (CcsyncError, OSError):  # the next transfer tells what is wrong with it
        return set()
    lacking = set()
    for copy in copies:
        if all(has_new_turns(copy.outline, head.outline) for head in heads.get(copy.id, ())):
            lacking.add(copy.id)
    return {copy.id for copy in copies} - lacking


def put_into_inbox(copies: Sequence[Session], transfer: Transfer) -> dict[str, Exception]:
    """Stores these copies in the inbox of the transfer's machine. Returns what went wrong, by session id."""
    try:
        inbox = StoreDestination(open_inbox(transfer.dest, "create"), encrypted=False)
        offer = Offer(kinds_by_name()[copies[0].kind], list(copies))
        steps: list[Step] = inbox.apply(inbox.plan(transfer.source, [offer], transfer.request)).steps
    except ITEM_ERRORS as error:
        return {copy.id: error for copy in copies}
    failed = [step.outcomes[0] for step in steps if step.is_unfinished]
    return {each.id: CcsyncError(each.reason, each.hint) for each in failed}
