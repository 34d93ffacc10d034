"""The only ways in which anything leaves a store: `prune`, `forget` and a purge. Each is planned, then carried out."""

import time
from collections.abc import Collection, Sequence

from msgspec import Struct

from ccsync.model.heads import descent_test, first_own_index
from ccsync.model.inventory import Progress
from ccsync.model.items import Item, Session
from ccsync.model.removals import KEPT_DAYS, Removal
from ccsync.model.times import DAY
from ccsync.store.catalog import Catalog, superseded_versions
from ccsync.store.downloads import FoundBundles
from ccsync.store.log_format import LogEntry, entry_of, union
from ccsync.store.maintenance import MaintenanceResult, find_unlogged, summary
from ccsync.store.store import Store
from ccsync.store.versions import Version, object_names

GRACE_DAYS = 14  # far longer than a push that chose a base can take to finish, or a sync tool to deliver it


class Deletion(Struct, frozen=True):
    """What a prune or a forget is going to do."""

    entry: LogEntry  # what the log is told
    objects: set[str]
    result: MaintenanceResult

    def apply(self, store: Store) -> None:
        if self.entry.is_empty and not self.objects:
            return
        store.prepare_to_delete()
        if self.entry.condemned:  # a slow clock here must not cut the grace short
            now = store.backend.clock()
            self.entry.condemned = {name: max(since, now) for name, since in self.entry.condemned.items()}
        # The old entries go too: they hold the titles and prompts of what is deleted.
        if self.entry.deleted or self.entry.forgotten:
            store.replace_log(union([store.catalog.total, self.entry]))
        elif not self.entry.is_empty:
            store.record(self.entry)
        store.backend.delete([f"bundles/{name}" for name in sorted(self.objects)])
        store.note_problems()


def _deletion(store: Store, entry: LogEntry, listed: dict[str, int], result: MaintenanceResult) -> Deletion:
    """Adds the objects that an earlier run failed to delete."""
    objects = (entry.deleted | store.catalog.total.deleted) & listed.keys()
    result.freed = sum(listed[name] for name in objects)
    return Deletion(entry, objects, result)


def plan_prune(store: Store, last_used_before: float, now: float, progress: Progress) -> Deletion:
    """Adopts the bundles that the log lacks, marks the versions that nothing needs, and deletes those marked long ago.

    With `last_used_before` other than 0, sessions that have not been used since then are not needed either.
    """
    listed = store.backend.sizes("bundles")
    unlogged = find_unlogged(store, listed, progress).whole
    with_unlogged = store.catalog.with_versions(unlogged)
    entry = entry_of(filter(with_unlogged.chain, unlogged))
    entry.superseded = superseded_versions(with_unlogged.heads, store.kinds)
    catalog = Catalog(union([store.catalog.total, entry]))

    spare = spare_versions(catalog, listed, last_used_before)
    # An entry that cannot be read may hold a head that needs them.
    due = due_versions(catalog, spare, now) if store.log.is_complete and not store.gap.objects else []
    for version in spare:
        if not catalog.total.is_marked(version.id):  # no version was spare before the last push of its item
            last_push = catalog.by_item[version.entry.item.id][-1].time
            last_lift = catalog.total.unmarked.get(version.id, 0)
            entry.condemned[version.id] = max(now, last_push, last_lift + 0.001)
    entry.deleted = object_names(due)

    result = summary(store)
    result.problems = store.problems_in(catalog)
    result.adopted, result.condemned = len(entry.versions), len(entry.condemned)
    result.deleted, result.waiting = len(due), len(spare) - len(due)
    return _deletion(store, entry, listed, result)


def spare_versions(catalog: Catalog, listed: dict[str, int], last_used_before: float) -> list[Version]:
    """Returns the versions that nothing needs.

    An earlier mark decides nothing here: only a run that is told to may take a session's last version.
    """

    def is_too_old(item: Item) -> bool:
        return item.is_given_up or (isinstance(item, Session) and item.active < last_used_before)

    def is_listed(version: Version) -> bool:
        return all(listed.get(part.name) == part.size for part in version.parts)

    kept_ids, chains, needed = set[str](), [], set[str]()
    more_ids = {head.id for head in catalog.heads if not is_too_old(head)}
    while more_ids:  # a chain of code may run through another branch, which then stays with its head
        kept_ids |= more_ids
        chains += [catalog.chain_of(head) for head in catalog.heads if head.id in more_ids]
        needed = {version.id for chain in chains for version in chain}
        more_ids = {version.entry.item.id for chain in chains for version in chain} - kept_ids
    for head in catalog.removed:
        if any(
            not each.is_purge and each.time > time.time() - KEPT_DAYS * DAY for each in catalog.removals.covering(head)
        ):
            needed.update(version.id for version in catalog.chain_of(head))
    for refused in catalog.total.refused:
        if refused.base in catalog.versions:
            needed.update(version.id for version in catalog.chain(catalog.versions[refused.base]))

    # While an item's newest version cannot be restored from this copy of the store, its older ones are all there is.
    incomplete = {chain[0].entry.item.id for chain in chains if not all(map(is_listed, chain))}
    incomplete.update(version.entry.item.id for version in catalog.baseless)
    incomplete.update(head.id for head in catalog.lost)
    for item_id in catalog.by_item.keys() - {head.id for head in (*catalog.heads, *catalog.hidden, *catalog.removed)}:
        restorable = [catalog.item(version) for version in catalog.by_item[item_id] if catalog.chain(version)]
        if not all(map(is_too_old, restorable)):
            incomplete.add(item_id)
    unneeded = (version for version in catalog.versions.values() if version.id not in needed)
    return [version for version in unneeded if version.entry.item.id not in incomplete]


def due_versions(catalog: Catalog, spare: list[Version], now: float) -> list[Version]:
    """Returns the spare versions that were marked long enough ago, and that no remaining version builds on."""
    marked_by = now - GRACE_DAYS * DAY
    marked = [version.id for version in spare if catalog.total.is_marked(version.id)]
    expired = {version_id for version_id in marked if catalog.total.condemned[version_id] <= marked_by}
    expired.update(version.id for version in spare if version.id in catalog.total.tainted)
    remaining = (version for version in catalog.versions.values() if version.id not in expired)
    built_on = {link.id for version in remaining for link in catalog.chain(version)}
    return [catalog.versions[version_id] for version_id in expired - built_on]


def plan_forget(store: Store, ids: Collection[str], progress: Progress) -> Deletion:
    """Deletes every version of these sessions and of their forks, and notes that later pushes are to leave them out."""
    listed = store.backend.sizes("bundles")
    unlogged = find_unlogged(store, listed, progress)
    catalog = store.catalog.with_versions(unlogged.whole)
    heads = [head for head in (*catalog.heads, *catalog.out_of_sight) if isinstance(head, Session)]
    family = _with_forks(heads, ids)
    family_ids = {*ids, *(session.id for session in family)}
    versions = [version for session_id in family_ids for version in catalog.by_item[session_id]]
    versions += _before_the_fork(catalog, heads, family)

    entry = LogEntry(deleted=object_names(versions), forgotten={session.id: session.outline.ids for session in family})
    entry.forgets = {catalog.by_item[session_id][0].id: session_id for session_id in entry.forgotten}
    entry.plans = {session.id: list(session.outline.slugs) for session in family if session.outline.slugs}
    entry.deleted |= _unreadable_objects(catalog, unlogged, family_ids)

    result = summary(store)
    result.forgotten, result.deleted = sorted(entry.forgotten), len(versions)
    return _deletion(store, entry, listed, result)


def plan_purge(store: Store, purges: Sequence[Removal], progress: Progress) -> Deletion:
    """Deletes every version of these sessions, and of no other."""
    listed = store.backend.sizes("bundles")
    unlogged = find_unlogged(store, listed, progress)
    catalog = store.catalog.with_versions(unlogged.whole)
    versions = [version for purge in purges for version in purged_versions(catalog, purge)]
    objects = object_names(versions) | _unreadable_objects(catalog, unlogged, {purge.session for purge in purges})
    return _deletion(store, LogEntry(deleted=objects), listed, summary(store))


def purged_versions(catalog: Catalog, purge: Removal) -> list[Version]:
    versions = list(catalog.by_item.get(purge.session, ()))
    for version in (version for each in purge.earlier_ids for version in catalog.by_item.get(each, ())):
        item = catalog.item(version)
        if isinstance(item, Session) and purge.is_about(item):
            versions.append(version)
    return versions


def plan_dropping_tainted(store: Store) -> Deletion:
    """Deletes the tainted versions that no head needs any more."""
    catalog, result = store.catalog, MaintenanceResult(store.label)
    tainted = [catalog.versions[each] for each in catalog.total.tainted if each in catalog.versions]
    heads = [head for head in catalog.heads if not head.is_given_up] if tainted else []
    # Only items of a tainted version's own kind can build on it.
    kinds = {version.entry.item.kind for version in tainted}
    needed = {link.id for head in heads if head.kind in kinds for link in catalog.chain_of(head)}
    spare = [version for version in tainted if version.id not in needed]
    if not (spare and store.log.is_complete) or store.gap.objects:
        return Deletion(LogEntry(), set(), result)
    ids = {version.id for version in spare}
    later = (version for each in {version.entry.item.id for version in spare} for version in catalog.by_item[each])
    spare = [
        version
        for version in later
        if version.id not in needed and not ids.isdisjoint(link.id for link in catalog.chain(version))
    ]
    result.deleted, result.freed = len(spare), sum(version.size for version in spare)
    return Deletion(LogEntry(deleted=object_names(spare)), object_names(spare), result)


def _unreadable_objects(catalog: Catalog, unlogged: FoundBundles, ids: Collection[str]) -> set[str]:
    """Returns the objects of these sessions that are no whole version."""
    objects = object_names(each for each in catalog.total.refused if each.item_id in ids)
    objects |= object_names(each for each in unlogged.unvouched if each.entry.item.id in ids)
    for manifest in unlogged.unfinished:
        if any(each.item.id in ids for each in manifest.items):
            objects.update(manifest.parts)
    return objects


def _with_forks(heads: list[Session], ids: Collection[str]) -> list[Session]:
    family = [head for head in heads if head.id in ids]
    for member in family:  # grows as it goes, for forks of forks
        known, descends = {each.id for each in family}, descent_test(member.id, member.outline)
        for head in heads:
            # Under another id, a head that has a fork's turns is that fork before it lost: its rivals must stay.
            if head.id not in known and descends(head) and _seed(head) >= _seed(member):
                family.append(head)
    return family


def _seed(session: Session) -> int:
    """Returns the index of the turn at which a fork or a restored state began, or -1 for a session that is none."""
    seed = first_own_index(session.id, session.outline)
    return -1 if seed is None else seed


def _before_the_fork(catalog: Catalog, heads: list[Session], family: list[Session]) -> list[Version]:
    """Returns the versions in which a fork's own turns were pushed under the id that it had before it lost."""
    found, family_ids = [], {member.id for member in family}
    for fork in family:
        if _seed(fork) < 0:
            continue
        descends = descent_test(fork.id, fork.outline)
        related = (head for head in heads if head.outline.turn_id(0) == fork.outline.turn_id(0))
        for session_id in {head.id for head in related if not descends(head)} - family_ids:
            for version in catalog.by_item[session_id]:
                item = catalog.item(version)
                if isinstance(item, Session) and descends(item):
                    found.append(version)
    return found
