"""What a remote holds of this machine's work, and so what is missing there."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.receipts import Contact, Fault, Receipt, Receipts, receipt_for, unreadable_in
from ccsync.endpoints.store import StoreEndpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import to_user_error
from ccsync.kinds.base import Step
from ccsync.kinds.file_sets.item import FileSet
from ccsync.model.compare import shared_turns
from ccsync.model.heads import by_id
from ccsync.model.items import Session
from ccsync.model.request import Command
from ccsync.model.text import shell_line
from ccsync.service.transfers import Batch, request_of


class Holdings(NamedTuple):
    contact: Contact
    items: Mapping[str, Receipt]

    def missing(self, sessions: Sequence[Session], arrived: Collection[bytes]) -> dict[str, float]:
        """Returns since when it lacks something of each session, by id. `arrived` are turns from elsewhere."""
        held, found = {each.last_turn for each in self.items.values()}.union(arrived), {}
        for session in sessions:
            receipt, outline = self.items.get(session.id, Receipt()), session.outline
            turns = (count for count in range(outline.turns, 0, -1) if outline.turn_id(count - 1) in held)
            if receipt.lacking_since:
                found[session.id] = receipt.lacking_since
            elif not receipt.is_left_out and (count := next(turns, 0)) < outline.turns - outline.filler:
                found[session.id] = _time_after(session, count)
        return found

    @property
    def other_missing(self) -> list[float]:
        """Since when it lacks each of the items that are no sessions."""
        return [each.lacking_since for each in self.items.values() if not each.is_session]


def last_known(receipts: Receipts) -> Holdings | None:
    contact = receipts.contact()
    return Holdings(contact, receipts.items()) if contact else None


def note_failure(remote: Endpoint, error: Exception) -> None:
    """Has every command say that the remote could not be used, until it has been."""
    cause = to_user_error(error)
    text = cause.message if remote.label in cause.message else f"{remote.label}: {cause.message}"
    fix = (
        cause.hint
        if cause.hint.endswith(".")
        else shell_line(remote.profile.style, "ccsync", "status", remote.as_argument)
    )
    remote.receipts.amend(failure=Fault(text, fix, may_pass=True))


def compare(here: ThisMachine, remote: Endpoint) -> Holdings:
    """Asks the remote, by planning a push of everything. Code is left out, since that takes git in every checkout."""
    source = here.scan()
    request = request_of(Batch(None, with_code=False), source, remote, Command.PUSH)
    request = replace(request, dry_run=True, allow_secrets=True)
    with here.profile.journal("push") as journal:
        plan = here.send(source, remote, request, journal).plan
    queued = plan.already_queued()
    lacking = [step for step in plan.steps if _lacks(step, is_store=remote.is_store) and step.item.id not in queued]
    ids = {step.item.id for step in lacking if step.item.is_primary}
    theirs = by_id(remote.scan(transcripts_only=True).sessions(ids)) if ids else {}

    earlier = remote.receipts.items() if lacking else {}
    items = {session.id: Receipt(is_left_out=True) for session in source.sessions()}  # unless it was offered
    for step in (each for each in plan.steps if each.item.is_primary and each.effect != "forgotten"):
        items[step.item.id] = receipt_for(step.item)
    for item in (step.item for step in lacking):
        if isinstance(item, Session):
            count = max((shared_turns(item.outline, each.outline) for each in theirs.get(item.id, ())), default=0)
            items[item.id] = Receipt(lacking_since=_time_after(item, count))
        else:
            since = item.mtime or earlier.get(item.id, Receipt()).lacking_since or time.time()  # a deletion has no time
            items[item.id] = Receipt(lacking_since=min(since, time.time()), is_session=False)
    contact = Contact(
        is_store=remote.is_store,
        time=time.time(),
        last_push=(remote.receipts.contact() or Contact()).last_push,
        knows_all=True,
        faults=remote.check(),
        unreadable=unreadable_in(source),
        has_losses=isinstance(remote, StoreEndpoint) and bool(remote.open().catalog.lost),
        machines=() if remote.is_store else remote.machines(),
    )
    remote.receipts.replace_all(contact, items)
    return Holdings(contact, items)


def _lacks(step: Step, *, is_store: bool) -> bool:
    """Sessions count, and in a store memory and set-up. A machine takes neither of a project that it lacks."""
    if step.effect == "forgotten" or not (step.item.is_primary or (is_store and isinstance(step.item, FileSet))):
        return False
    return step.effect != "none" or (step.item.is_primary and any(each.action == "left-out" for each in step.outcomes))


def _time_after(session: Session, turns: int) -> float:
    """Returns the time of what follows the first turns."""
    outline = session.outline
    times = (outline.turn_time(index) / 1000 for index in range(turns, outline.turns))
    return max(min(next(filter(None, times), session.mtime), session.mtime, time.time()), 1)
