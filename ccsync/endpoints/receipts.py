"""What a remote is known to hold of this machine's work. It is cached, for the commands that stay offline."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.cache import Cache
from ccsync.model.inventory import Inventory
from ccsync.model.items import Item, Session
from ccsync.model.names import is_id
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
    """What was last learned of a remote."""

    is_store: bool = False
    time: float = 0  # of the last push or comparison
    last_push: float = 0
    failure: Fault | None = None  # why it could not be used since
    knows_all: bool = False  # every session has been compared at some time
    faults: list[Fault] = []
    unreadable: list[Fault] = []  # here, as found when everything was last read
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

    def note_push(self, plan: "Plan", *, is_store: bool) -> None:
        """Notes what a push has left there."""
        known = self._items.get_many({step.item.id for step in plan.steps})
        held = {step.item.id: _receipt_after(step) for step in plan.steps if _has_arrived(step)}
        self._items.put_many({key: each for key, each in held.items() if each.is_session and known.get(key) != each})
        self._items.remove(key for key, each in held.items() if not each.is_session and key in known)
        last, is_of_all = self.contact() or Contact(), plan.request.scope.has_every_session
        self.amend(
            is_store=is_store,
            time=time.time(),
            last_push=time.time(),
            failure=None,
            knows_all=last.knows_all or is_of_all,
            unreadable=unreadable_in(plan.source) if is_of_all else last.unreadable,
        )

    def amend(self, **fields: Any) -> None:
        last = self.contact() or Contact()
        if (contact := replace(last, **fields)) != last:
            self._contact.put(contact)

    def note_faults(self, faults: list[Fault]) -> None:
        """Call it for a store that has just been read."""
        if self.contact():
            self.amend(faults=faults, failure=None)


def unreadable_in(here: Inventory) -> list[Fault]:
    """Returns the files that a scan of this machine could not take. Trouble with code is for the push to tell."""
    problems = (each for each in here.problems if not each.id or is_id(each.id))
    texts = {f"{each.id}: {each.error.message}".removeprefix(": "): each.error.hint for each in problems}
    return [Fault(text, hint or "ccsync list --all") for text, hint in texts.items()]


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
