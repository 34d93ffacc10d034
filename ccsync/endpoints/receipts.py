"""What a remote is known to hold of this machine's work. It is cached, for the commands that stay offline."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.cache import Cache
from ccsync.model.items import Item, Session
from ccsync.model.presence import Presence

if TYPE_CHECKING:
    from ccsync.kinds.base import Step
    from ccsync.transfer.plan import Plan


class Fault(NamedTuple):
    """Something that is wrong with a remote, and the command that mends or shows it."""

    text: str
    fix: str
    may_pass: bool = False  # a sync tool may still be bringing what is missing


class Receipt(Struct, frozen=True, array_like=True):
    """How one item stood there."""

    last_turn: bytes = b""  # of a session: the last one that it has
    lacking_since: float = 0  # if it lacks something: since when this machine has had that
    is_left_out: bool = False  # on purpose
    is_session: bool = True


class Contact(Struct, frozen=True):
    """The last time that a remote was pushed to, or compared with this machine."""

    label: str
    is_store: bool
    time: float
    knows_all: bool = False  # every session has been compared at some time
    faults: Sequence[Fault] = ()
    has_purge_waiting: bool = False
    has_losses: bool = False
    machines: Sequence[Presence] = ()  # of a machine: those that push to it


class Receipts:
    def __init__(self, cache: Cache) -> None:
        self._items = cache.table("receipts", Receipt)
        self._contact = cache.table("contact", Contact)

    def contact(self) -> Contact | None:
        return self._contact.get()

    def items(self) -> dict[str, Receipt]:
        return self._items.get_all()

    def replace_all(self, contact: Contact, items: dict[str, Receipt]) -> None:
        known = self.items()
        self._items.remove(known.keys() - items.keys())
        self._items.put_many({key: each for key, each in items.items() if known.get(key) != each})
        self._contact.put(contact)

    def note_push(self, plan: "Plan", label: str, *, is_store: bool) -> None:
        """Notes what a push has left there."""
        known = self._items.get_many({step.item.id for step in plan.steps})
        held = {step.item.id: _receipt_after(step) for step in plan.steps if _has_arrived(step)}
        self._items.put_many({key: each for key, each in held.items() if each.is_session and known.get(key) != each})
        self._items.remove(key for key, each in held.items() if not each.is_session and key in known)
        last = self.contact() or Contact(label, is_store, 0)
        knows_all = last.knows_all or plan.request.scope.has_every_session
        has_purge_waiting = last.has_purge_waiting and plan.request.in_background
        self._contact.put(
            replace(last, label=label, time=time.time(), knows_all=knows_all, has_purge_waiting=has_purge_waiting)
        )

    def note_faults(self, faults: Sequence[Fault]) -> None:
        if (last := self.contact()) and list(last.faults) != list(faults):
            self._contact.put(replace(last, faults=faults))

    def note_machines(self, machines: Sequence[Presence]) -> None:
        if last := self.contact():
            self._contact.put(replace(last, machines=machines))


def receipt_for(item: Item) -> Receipt:
    """Returns the receipt for an item that is there in full."""
    if not isinstance(item, Session):
        return Receipt(is_session=False)
    return Receipt(item.outline.turn_id(item.outline.turns - 1))


def _has_arrived(step: "Step") -> bool:
    is_left_out = any(each.action == "left-out" for each in step.outcomes)
    return step.effect == "forgotten" or not (step.is_unfinished or is_left_out)


def _receipt_after(step: "Step") -> Receipt:
    return replace(receipt_for(step.item), is_left_out=step.effect == "forgotten")
