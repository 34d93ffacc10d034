"""An inventory of items that lie ready-made: in a store, or in a bundle file."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from ccsync.model.inventory import Collector, Inventory, ItemT
from ccsync.model.items import Item, Session
from ccsync.model.request import Selection


class StoredInventory(Inventory):
    is_stored = True

    @abstractmethod
    def items(self) -> list[Item]: ...

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        return self._with_all_aliases(
            [item for item in self.items() if isinstance(item, Session) and (ids is None or item.id in ids)]
        )

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        return kind.pick(
            self._with_all_aliases([item for item in self.items() if isinstance(item, kind.item_type)]), selection
        )

    def _with_all_aliases(self, items: list[ItemT]) -> list[ItemT]:
        """Returns the items with the aliases that their machines have learned since they stored them."""
        known: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for place in (item.place for item in self.items() if item.place.aliases):
            known[place.machine, place.main, place.origin].update(place.aliases)
        completed = []
        for item in items:
            aliases = known.get((item.place.machine, item.place.main, item.place.origin))
            completed.append(
                replace(item, place=replace(item.place, aliases=tuple(sorted(aliases)))) if aliases else item
            )
        return completed
