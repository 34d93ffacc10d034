"""What the log adds up to: versions, their chains, and the heads."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from ccsync.bundle.format import Kinds
from ccsync.model.items import Item
from ccsync.store.log_cache import ChainKey, ItemCache
from ccsync.store.log_format import LogEntry, entry_of, union
from ccsync.store.version_list import Listed, VersionList, VersionsById, as_version_list, oldest_first
from ccsync.store.versions import MAX_DELTAS, AnyVersion, Version, applied


class Catalog:
    """A store's contents at one moment. It covers the known kinds; `total` has the rest as well.

    A version is decoded when it is first asked for, so what runs after every turn must not go through them all.
    """

    def __init__(self, total: LogEntry, cache: ItemCache | None = None) -> None:
        self.total, self._cache = total, cache
        self._all = as_version_list(total.versions)
        self._listed = self._all.by_id
        self.versions = VersionsById(self._listed)
        self.heads: list[Item] = []
        self.baseless: list[Version] = []  # newest versions whose base has not arrived
        self._built_heads: dict[ChainKey, Item] = {}  # those that are deltas
        for listed in oldest_first(self._listed[each] for each in self._listed.keys() - total.superseded):
            if links := self._links(listed):
                self.heads.append(self._built(links))
                for link in links[1:]:  # with nothing cached, all chains together would take much memory
                    link.release()
                if listed.base:
                    self._built_heads[listed.id, _checksum(links)] = self.heads[-1]
            elif listed.base not in total.deleted:
                self.baseless.append(listed.version)

    @cached_property
    def by_item(self) -> dict[str, VersionList]:
        """Each item's versions, oldest first."""
        return self._all.by_item()

    def with_versions(self, versions: Iterable[AnyVersion]) -> "Catalog":
        """Returns the catalog as it would be with these too."""
        return Catalog(union([self.total, entry_of(versions)]), self._cache)

    def cache_heads(self) -> None:
        """Keeps the heads, so that a later catalog applies only the deltas that have come since."""
        if self._cache:
            self._cache.keep(self._built_heads, self._listed)

    def chain(self, version: Version) -> list[Version]:
        """Returns the versions from this one back to a whole one. Empty if a base is not in the log."""
        return [link.version for link in self._links(Listed.of(version))]

    def _links(self, listed: Listed) -> list[Listed]:
        """Returns a chain without decoding it."""
        links = [listed]
        while listed.base:
            if listed.base not in self._listed or len(links) > 10 * MAX_DELTAS:
                return []
            listed = self._listed[listed.base]
            links.append(listed)
        return links

    def chain_of(self, item: Item) -> list[Version]:
        return self.chain(self.versions[item.version])

    def item(self, version: Version) -> Item:
        """Returns the whole item as it was at this version."""
        listed = Listed.of(version)
        return self._built(self._links(listed) or [listed])

    def _built(self, links: list[Listed]) -> Item:
        """Applies a chain, from the newest link at which the item is cached."""
        item, lacking, checksum = None, [], _checksum(links)
        for link in links:
            item = self._cache.get((link.id, checksum)) if self._cache else None
            if item:
                break
            lacking.append(link)
            checksum -= link.checksum
        if lacking:
            item = applied(item, *(link.version for link in reversed(lacking)))
        if self._cache:
            self._cache.note_deltas(sum(bool(link.base) for link in lacking))
        assert item
        return item

    def links_to_build_on(self, head: Item) -> list[Item]:
        """Returns what each version of a head's chain adds, the whole one first. Empty if `prune` has marked one."""
        chain = self.chain_of(head)
        if any(link.id in self.total.condemned for link in chain):
            return []
        return [replace(link.entry.item, version=link.id) for link in reversed(chain)]


def _checksum(links: list[Listed]) -> int:
    return sum(link.checksum for link in links)


def superseded_versions(heads: Iterable[Item], kinds: Kinds) -> set[str]:
    """Returns the versions of the heads that have nothing which the others lack."""
    by_kind = defaultdict(list)
    for head in heads:
        by_kind[head.kind].append(head)
    return {version for kind, found in by_kind.items() for version in kinds[kind].superseded(found)}
