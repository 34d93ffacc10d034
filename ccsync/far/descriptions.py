"""Turns what another ccsync offers into items. Each description is checked as a bundle's manifest is, and kept."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.bundle.format import BadBundle, check, check_place, entry_for
from ccsync.cache import Table
from ccsync.errors import ItemError
from ccsync.far import methods, wire
from ccsync.far.link import Link
from ccsync.far.methods import Handle, Offered
from ccsync.files.streams import batched
from ccsync.kinds import kinds_by_name
from ccsync.kinds.code.item import Code
from ccsync.model.items import Item, Session
from ccsync.model.names import is_transcript
from ccsync.model.place import Place
from ccsync.model.results import Problem
from ccsync.model.times import DAY

_KEPT_DAYS = 30  # what is kept of a deleted session has the start of its prompts, and must go in time
_AT_ONCE = 1000


class CachedDescription(NamedTuple):
    handle: Handle
    description: bytes


class Descriptions:
    """A year's outlines are many megabytes, so only those that have changed cross the link."""

    def __init__(self, link: Link, cache: Table[CachedDescription], problems: list[Problem]) -> None:
        """An item that does not pass the check is added to `problems`."""
        self._link, self._cache, self._problems = link, cache, problems
        self._kinds = kinds_by_name()
        self._last: dict[Handle, Item | None] = {}  # a pull is offered its sessions twice

    def items(self, offered: Sequence[Offered]) -> list[Item]:
        if not all(each.kind in self._kinds for each in offered):
            raise self._link.refusal("an item of no known kind")
        found: dict[Handle, Item | None] = {
            each.handle: item for each in offered if (item := self._last.get(each.handle))
        }
        by_slot = {each.slot: each for each in offered if each.handle not in found}
        for slot, cached in self._cache.each(by_slot):
            if item := self._from_cache(by_slot[slot], cached):
                found[item.handle] = item
        unknown = {each.handle: each for each in offered if each.handle not in found}
        if unknown:
            self._cache.remove_older(_KEPT_DAYS * DAY)
        missing = [handle for handle, each in unknown.items() if not each.description]
        parts = self._link.stream(methods.DESCRIBE, missing) if missing else ()
        described = dict(pair for part in parts for pair in part)
        for batch in batched(unknown.values(), lambda _: 1, _AT_ONCE, _AT_ONCE):
            new = {}
            for each in batch:
                item = found[each.handle] = self._checked(each, each.description or described.pop(each.handle, b""))
                if item:
                    new[each.slot] = CachedDescription(each.handle, wire.encode(item))
            self._cache.put_many(new)
        self._last = found
        return list(filter(None, (found[each.handle] for each in offered)))

    def release(self) -> None:
        self._last = {}

    def _from_cache(self, offered: Offered, cached: CachedDescription) -> Item | None:
        if cached.handle == offered.handle:
            with contextlib.suppress(ValueError):
                return self._decoded(offered, cached.description)
        return None

    def _decoded(self, offered: Offered, description: bytes) -> Item:
        item: Item = wire.decode(description, self._kinds[offered.kind].item_type)
        return item

    def _checked(self, offered: Offered, description: bytes) -> Item | None:
        try:
            sent = self._decoded(offered, description)
        except ValueError:
            raise self._link.refusal("an item that cannot be read") from None
        try:
            return replace(self._as_stored(sent), handle=offered.handle)
        except (BadBundle, ValueError) as error:
            said = error.message if isinstance(error, BadBundle) else "has an item that cannot be described"
            self._problems.append(Problem(sent.id[:80], ItemError(f"{self._link.peer} {said}")))
            return None

    def _as_stored(self, sent: Item) -> Item:
        """Returns what a bundle would hold of the item, and the little that only a machine can tell. Raises."""
        entry = entry_for(sent)
        check(entry, self._kinds)
        item = entry.item
        for name, file in item.files.items():
            if (file.outline is not None) != (isinstance(item, Session) and is_transcript(name)) or file.stretches:
                raise BadBundle(f"does not describe {name[:200]} properly")
        if isinstance(sent, Session):
            return replace(item, running=sent.running)
        if isinstance(sent, Code):
            return replace(item, sender=bool(sent.sender))
        return item

    def check_places(self, places: Sequence[Place]) -> None:
        """Raises unless each could be that of an item."""
        try:
            for place in set(places):
                check_place(place)
        except (BadBundle, ValueError):
            raise self._link.refusal("a path that leads elsewhere") from None
