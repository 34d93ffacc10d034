"""What the log's facts add up to: versions, their chains, and the heads."""

from collections import defaultdict
from collections.abc import Iterator

from ccsync.model.items import AnyItem
from ccsync.store.log import LogEntry
from ccsync.store.versions import MAX_DELTAS, Version, applied


class Catalog:
    def __init__(self, facts: LogEntry) -> None:
        self.facts = facts
        self.versions = {version.id: version for version in facts.versions}
        self.by_item: dict[str, list[Version]] = defaultdict(list)  # oldest first
        for version in facts.versions:
            self.by_item[version.entry.item.id].append(version)
        unsuperseded = [version for version in facts.versions if version.id not in facts.superseded]
        self.heads = [self.item(version) for version in unsuperseded if self.chain(version)]
        # A version whose base `prune` or `forget` has deleted is not waiting for it.
        self.baseless = [v for v in unsuperseded if not self.chain(v) and v.base not in facts.deleted]

    def chain(self, version: Version) -> list[Version]:
        """From `version` back to a whole one. Empty if a base is not in the log."""
        chain = [version]
        while chain[-1].base:
            if chain[-1].base not in self.versions or len(chain) > 10 * MAX_DELTAS:
                return []
            chain.append(self.versions[chain[-1].base])
        return chain

    def item(self, version: Version) -> AnyItem:
        *deltas, whole = self.chain(version) or [version]
        item = applied(None, whole)
        for later in reversed(deltas):
            item = applied(item, later)
        return item

    def possible_bases(self, item: AnyItem) -> Iterator[tuple[AnyItem, int]]:
        """Newest first, each with the number of deltas under it. Only the same place can have the same bytes."""
        for version in reversed(self.by_item.get(item.id, [])):
            place = version.entry.item.place
            if (place.config_dir, place.project) == (item.place.config_dir, item.place.project):
                chain = self.chain(version)
                if chain and not any(link.id in self.facts.condemned for link in chain):
                    yield self.item(version), len(chain) - 1
