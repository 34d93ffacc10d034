"""What the log adds up to: versions, their chains, and the heads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter

from msgspec.structs import replace

from ccsync.bundle.format import Kinds
from ccsync.model.compare import is_clients_id
from ccsync.model.editions import is_edited
from ccsync.model.heads import by_id, forgotten_test
from ccsync.model.items import Item, Session
from ccsync.model.removals import Removals
from ccsync.store.log_cache import ItemCache, chain_key
from ccsync.store.log_format import LogEntry, entry_of, union
from ccsync.store.version_list import LazyVersion, VersionList, VersionsById, VersionsByItem, oldest_first
from ccsync.store.versions import MAX_DELTAS, Version, applied

_MANY_HEADS = 2500


class Catalog:
    """A store's contents at one moment.

    A version is decoded when it is first asked for, so what runs after every turn must not go through them all.
    """

    def __init__(self, total: LogEntry, cache: ItemCache | None = None, focus: Collection[str] | None = None) -> None:
        """With a `focus`, the heads may lack the sessions that have no bearing on a push of those ids."""
        self.total, self._cache, self._focus = total, cache, focus
        self._all = total.versions
        self._by_id = self._all.by_id
        self.versions = VersionsById(self._by_id)
        self.heads: list[Item] = []
        self.hidden: list[Session] = []  # would be heads, but were pushed where nobody knew that they are forgotten
        self.baseless: list[Version] = []  # newest versions whose base has not arrived, or has been pruned
        self.lost: list[Item] = []  # would be heads, but an object that they need is missing or damaged
        self._lost_ids = total.still_lost
        self.refused = [version for version in total.refused if version.id not in total.superseded]
        self._built_heads: dict[str, Item] = {}
        newest = self._by_id.keys() - total.superseded | set(self._last_before_refused())
        chains = [(lazy, self._links(lazy)) for lazy in oldest_first(self._in_focus(newest))]
        self._load_cached([links for _, links in chains if links])
        for lazy, links in chains:
            if links:
                self.heads.append(self._built(links))
                for link in links[0 if cache and focus is None else 1 :]:  # together they would take much memory
                    link.release()
                self._built_heads[next(_keys_of(links))] = self.heads[-1]
            else:
                self.baseless.append(lazy.version)
        if self._lost_ids:
            self.heads[:0] = self._last_before_lost()
        self._hide_forgotten()
        self.removals = Removals(self.heads)
        self.removed = self._find_removed() if self.removals.in_force else []
        if versions := {each.version for each in self.removed}:  # would be heads too, and are again if that is lifted
            self.heads = [head for head in self.heads if head.version not in versions]
        if self._lost_ids:  # all of an item without files is in the log
            self.lost = [head for head in self.heads if not self.is_sound(self.links_of(head))]
            versions = {each.version for each in self.lost if each.files}
            self.heads = [head for head in self.heads if head.version not in versions]
        self.baseless = [version for version in self.baseless if self._is_missed(version)]

    def _in_focus(self, version_ids: Iterable[str]) -> list[LazyVersion]:
        """Leaves out other sessions, unless they are forks, or the store has a fault that must go on being told."""
        versions = list(map(self._by_id.__getitem__, version_ids))
        if self._focus is None or self._lost_ids or self.refused:
            return versions
        if set(map(attrgetter("base"), self._by_id.values())).difference(self._by_id, [""]):
            return versions
        ids = {*self._focus, *self.total.forgets.values()}
        return [lazy for lazy in versions if lazy.item_id in ids or not is_clients_id(lazy.item_id)]

    def _load_cached(self, chains: list[list[LazyVersion]]) -> None:
        """Has the cache read the heads, and for those that it lacks, what they build on."""
        if cache := self._cache:
            newest = [next(_keys_of(links)) for links in chains]
            cache.load(newest)
            lacking = (links for key, links in zip(newest, chains, strict=True) if not cache.get(key))
            cache.load(key for links in lacking for key in _keys_of(links))

    def _last_before_refused(self) -> Iterator[str]:
        """Yields the versions that refused ones have superseded. What cannot be read must hide nothing."""
        for refused in self.refused:
            earlier = (each for each in reversed(self.by_item.get(refused.item_id, [])) if each.time <= refused.time)
            yield from islice((version.id for version in earlier if self.chain(version)), 1)

    def _last_before_lost(self) -> list[Item]:
        """Returns the last versions that are left of the heads which are lost."""
        ids, found = {head.version for head in self.heads}, {}
        for head in self.heads:
            if head.files and not self.is_sound(self.links_of(head)):
                time = self._by_id[head.version].time
                earlier = (self.chain(each) for each in reversed(self.by_item[head.id]) if each.time <= time)
                sound = (chain[0] for chain in earlier if chain and self.is_sound(chain))
                for version in islice((each for each in sound if each.id not in self.total.tainted), 1):
                    found[version.id] = version
        return [self.item(version) for version in found.values() if version.id not in ids]

    def _hide_forgotten(self) -> None:
        if ids := self.total.still_forgotten:
            sessions, back_ids = self._sessions(), set(self.total.forgets.values()) - ids
            turns = {session_id: self.total.forgotten.get(session_id, b"") for session_id in ids}
            is_forgotten = forgotten_test(turns, [each for each in sessions if each.id in back_ids])
            self.hidden = list(filter(is_forgotten, sessions))
            versions = {each.version for each in self.hidden}
            self.heads = [head for head in self.heads if head.version not in versions]

    def _find_removed(self) -> list[Session]:
        """One that was edited in place stays while its session goes on, so that the edit holds for the later turns."""
        stopped = [each for each in self._sessions() if self.removals.stopping(each)]
        versions = {each.version for each in stopped}
        going_on = {each.id for each in self.heads if each.version not in versions}
        return [each for each in stopped if not (each.id in going_on and is_edited(each))]

    @property
    def out_of_sight(self) -> list[Item]:
        return [*self.hidden, *self.removed, *self.lost]

    def _sessions(self) -> list[Session]:
        return [head for head in self.heads if isinstance(head, Session)]

    def missing_base(self, version: Version) -> str:
        """Returns the id of the first version in a chain that the log does not have."""
        seen = set()
        while version.base in self._by_id and version.base not in seen:
            seen.add(version.base)
            version = self.versions[version.base]
        return version.base

    def _is_missed(self, version: Version) -> bool:
        """Whether a version without its base may have something that the store ought to have, and lacks."""
        if self.missing_base(version) not in self.total.deleted:
            return True
        item = version.entry.item
        own = [head for head in self.heads if head.id == item.id]
        if isinstance(item, Session) and item.id in self.removals.session_ids and not own:
            return False
        if item.is_given_up or (item.id in self.total.forgotten and not own):
            return False
        if isinstance(item, Session) and item.outline.ids:
            return not any(item.outline.ids in head.outline.ids for head in self._sessions())
        hashes = {file.sha256 for file in item.files.values()}
        return not any(hashes <= {file.sha256 for file in head.files.values()} for head in own)

    def replaced_by(self, versions: Iterable[Version]) -> set[str]:
        """Returns the versions that cannot be restored, and whose machine has now sent their item again."""
        sent = {(version.entry.item.id, version.entry.item.place.machine) for version in versions}
        stranded = (each for each in self.baseless if self.missing_base(each) in self.total.deleted)
        found = {each.id for each in stranded if (each.entry.item.id, each.entry.item.place.machine) in sent}
        return found | {each.id for each in self.refused if (each.item_id, each.machine) in sent}

    @cached_property
    def by_item(self) -> VersionsByItem:
        """Each item's versions, oldest first."""
        return VersionsByItem(self._by_id.values())

    def versions_of(self, item_id: str) -> VersionList:
        """With a focus only a few items are asked for, and it is not worth grouping them all."""
        if self._focus is None:
            return self.by_item[item_id]
        return VersionList({lazy.id: lazy for lazy in self._by_id.values() if lazy.item_id == item_id})

    @property
    def item_ids(self) -> set[str]:
        return set(map(attrgetter("item_id"), self._by_id.values()))

    def with_versions(self, versions: Iterable[Version]) -> "Catalog":
        """Returns the catalog as it would be with these too."""
        return self.with_entry(entry_of(versions))

    def with_entry(self, entry: LogEntry) -> "Catalog":
        return Catalog(union([self.total, entry]), self._cache, self._focus)

    def cache_heads(self) -> None:
        """Keeps the heads, so that a later catalog applies only the deltas that have come since."""
        if self._cache and self._focus is None:
            self._cache.keep(self._built_heads, self._by_id)

    def chain(self, version: Version) -> list[Version]:
        """Returns the versions from this one back to a whole one. Empty if a base is not in the log."""
        return [link.version for link in self._links(LazyVersion.of(version))]

    def _links(self, lazy: LazyVersion) -> list[LazyVersion]:
        """Returns a chain without decoding it."""
        links = [lazy]
        while lazy.base:
            if lazy.base not in self._by_id or len(links) > 10 * MAX_DELTAS:
                return []
            lazy = self._by_id[lazy.base]
            links.append(lazy)
        return links

    def links_of(self, item: Item) -> list[LazyVersion]:
        return self._links(self._by_id[item.version])

    def is_sound(self, chain: Iterable[Version | LazyVersion]) -> bool:
        """Whether no object of a chain is known to be lost."""
        return not self._lost_ids or self._lost_ids.isdisjoint(link.id for link in chain)

    def chain_of(self, item: Item) -> list[Version]:
        return self.chain(self.versions[item.version])

    def release(self, items: Iterable[Item]) -> None:
        """Frees what has been decoded of these items' chains, if all heads together would be much."""
        for item in items if len(self.heads) > _MANY_HEADS else ():
            for link in self.links_of(item):
                link.release_with_neighbours()

    def item(self, version: Version) -> Item:
        """Returns the whole item as it was at this version."""
        lazy = LazyVersion.of(version)
        return self._built(self._links(lazy) or [lazy])

    def _built(self, links: list[LazyVersion]) -> Item:
        """Applies a chain, from the newest link at which the item is cached."""
        item, lacking = None, []
        for link, key in zip(links, _keys_of(links), strict=True):
            item = self._cache.get(key) if self._cache else None
            if item:
                break
            lacking.append(link)
        if lacking:
            item = applied(item, *(link.version for link in reversed(lacking)))
        if self._cache:
            self._cache.note_decoded(len(lacking))
        assert item
        return item

    def can_be_built_on(self, chain: Sequence[Version]) -> bool:
        is_going = any(link.id in self.total.condemned or link.id in self.total.tainted for link in chain)
        return self.is_sound(chain) and not is_going

    def links_to_build_on(self, head: Item) -> list[Item]:
        """Returns what each version of a head's chain adds, the whole one first. Empty if it is no good as a base."""
        chain = self.chain_of(head)
        if not self.can_be_built_on(chain):
            return []
        return [replace(link.entry.item, version=link.id) for link in reversed(chain)]


def _keys_of(links: list[LazyVersion]) -> Iterator[str]:
    """Yields the name in the cache of the item as it is at each link."""
    checksum = sum(link.checksum for link in links)
    for link in links:
        yield chain_key(link.id, checksum)
        checksum -= link.checksum


def superseded_versions(heads: Iterable[Item], kinds: Kinds) -> set[str]:
    """Returns the versions of the heads that have nothing which the others lack."""
    by_kind = defaultdict(list)
    for head in heads:
        by_kind[head.kind].append(head)
    return {version for kind, found in by_kind.items() for version in kinds[kind].superseded(found)}


def made_up_for(catalog: Catalog, kinds: Kinds) -> set[str]:
    """Returns the lost heads of which all has been stored again."""
    passing = catalog.total.superseded | {head.version for head in catalog.lost} if catalog.lost else set()
    sound = by_id(head for head in catalog.heads if head.version not in passing) if catalog.lost else {}
    return {head.version for head in catalog.lost if head.id in sound and not kinds[head.kind].adds_to(head, sound)}


def missed(catalog: Catalog, kinds: Kinds) -> list[Item]:
    """Returns the lost heads that have something which cannot be restored from any other."""
    heads = by_id(catalog.heads) if catalog.lost else {}
    return [head for head in catalog.lost if head.files and kinds[head.kind].adds_to(head, heads)]
