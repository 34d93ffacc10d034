"""A machine that is reached through its own ccsync."""

import contextlib

from ccsync.cache import Cache
from ccsync.errors import CcsyncError
from ccsync.far import methods
from ccsync.far.descriptions import CachedDescription
from ccsync.far.inventory import LinkedInventory
from ccsync.far.link import Link


class FarMachine:
    def __init__(self, link: Link, url: str, cache: Cache) -> None:
        self.link = link
        self.label = link.peer
        self.url = url
        self.doubt: CcsyncError | None = None  # set if its client may be using another directory
        self._cache = cache
        self._inventories: list[LinkedInventory] = []

    def scan(self, *, transcripts_only: bool) -> LinkedInventory:
        """Returns what it holds now. The far side answers only for the newest scan."""
        descriptions = self._cache.table("descriptions", CachedDescription)
        self._inventories.append(LinkedInventory(self.link, self.url, descriptions, self._cache.folder))
        self.link.post(methods.SCAN, transcripts_only)
        return self._inventories[-1]

    def settle(self) -> None:
        """Waits until the far side has written what it was told, and lets go of the scans so far."""
        inventories, self._inventories = self._inventories, []
        if any(inventory.has_posted for inventory in inventories):
            self.link.call(methods.SETTLE, None)

    def close(self) -> None:
        with contextlib.suppress(CcsyncError):
            self.settle()
        self.link.close()
