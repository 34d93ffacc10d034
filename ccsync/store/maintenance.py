"""Checking a store, mending its log, and the only two ways in which anything leaves it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from ccsync.bundle.archive import BundleReader
from ccsync.bundle.manifest import BadBundle, Manifest
from ccsync.errors import ItemError
from ccsync.files.streams import in_threads
from ccsync.model.endpoint import Problem, Progress, Want
from ccsync.model.heads import adds_to, by_id, descent_test, relation_to_stored, seed_turn, superseded_versions
from ccsync.model.items import AnyItem, Session
from ccsync.model.times import DAY
from ccsync.store.bundles import NotHere, damaged
from ccsync.store.catalog import Catalog
from ccsync.store.keys import Keyring
from ccsync.store.log import LogEntry, union
from ccsync.store.store import Store
from ccsync.store.versions import Version, pieces

GRACE_DAYS = 14  # far longer than a push that chose a base can take to finish, or a sync tool to deliver it


@dataclass
class MaintenanceResult:
    store: str
    dry_run: bool = False
    sessions: int = 0
    versions: int = 0
    size: int = 0
    unlogged: int = 0
    adopted: int = 0
    condemned: int = 0
    waiting: int = 0
    deleted: int = 0
    freed: int = 0
    forgotten: list[str] = field(default_factory=list)
    unchecked_keys: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def _names(versions: Iterable[Version]) -> set[str]:
    return {part.name for version in versions for part in version.parts}


def _is_listed(version: Version, listed: dict[str, int]) -> bool:
    return all(listed.get(part.name) == part.size for part in version.parts)


def _summary(store: Store, dry_run: bool = False) -> MaintenanceResult:
    versions = store.catalog.versions.values()
    size = sum(part.size for version in versions for part in version.parts)
    return MaintenanceResult(
        store.label, dry_run, len({session.id for session in store.sessions()}), len(versions), size
    )


def verify(store: Store, read_all: bool, progress: Progress) -> MaintenanceResult:
    result, listed = _summary(store), store.backend.sizes("bundles")
    result.problems = list(store.problems)
    result.unlogged = len(listed.keys() - _names(store.catalog.versions.values()))
    present = []
    for version in store.catalog.versions.values():
        wrong = [part.name for part in version.parts if listed.get(part.name) != part.size]
        errors = [damaged(name, "has the wrong size") if name in listed else NotHere(name) for name in wrong]
        result.problems += [Problem(version.entry.item.id, error) for error in errors]
        present += [] if wrong else [version]
    if read_all:
        progress.start("Reading", sum(part.size for version in present for part in version.parts))
        for version, chunks in store.downloader.each(present):
            try:
                for _ in BundleReader(chunks).members():
                    pass
            except ItemError as error:
                named = damaged(version.id, error.message) if isinstance(error, BadBundle) else error
                result.problems.append(Problem(version.entry.item.id, named))
            progress.advance(sum(part.size for part in version.parts))
        result.problems += _misfits(store, {problem.id for problem in result.problems})
    if result.unlogged:
        result.problems += _lost_from_the_log(store, listed, progress)
    _check_keys(store, result, thoroughly=read_all)
    return result


def _check_keys(store: Store, result: MaintenanceResult, *, thoroughly: bool) -> None:
    if isinstance(store.cipher, Keyring):
        errors, result.unchecked_keys = store.cipher.check(thoroughly=thoroughly)
        result.problems += [Problem("", error) for error in errors]


def _misfits(store: Store, known_bad: Collection[str]) -> list[Problem]:
    """Puts together each file that lies in several bundles. Each may be sound, and still not fit the one before."""
    problems = []
    for head in (head for head in store.items() if head.id not in known_bad):
        chain = store.catalog.chain(store.catalog.versions[head.version])
        wants = [Want(head, name) for name, file in head.files.items() if len(pieces(chain, name, 0, file.size)) > 1]
        try:
            with store.fetch(wants) as contents:
                for content in contents:
                    for _ in content():
                        pass
        except ItemError as error:
            problems.append(Problem(head.id, error))
    return problems


def _lost_from_the_log(store: Store, listed: dict[str, int], progress: Progress) -> list[Problem]:
    """Names the items of which a bundle outside the log has more than a pull would bring."""
    orphans, _ = _unlogged(store, listed, progress)
    catalog, orphan_ids = Catalog(union([store.catalog.facts, LogEntry(versions=orphans)])), {v.id for v in orphans}
    heads, missing = by_id(store.sessions()), {}
    for item in (head for head in catalog.heads if head.version in orphan_ids):
        is_news = not relation_to_stored(item, heads) if isinstance(item, Session) else adds_to(item, store.items())
        if is_news and item.id not in catalog.facts.forgotten:
            missing[item.id] = ItemError(
                f"bundles/{item.version} is not in the log, so a pull would not bring it",
                "Unless a push is under way, run `ccsync store verify --rebuild`.",
            )
    return [Problem(item_id, error) for item_id, error in missing.items()]


def rebuild(store: Store, progress: Progress) -> MaintenanceResult:
    """The log becomes what the bundles say. What cannot be restored leaves it, so that the next push sends it again."""
    old, listed = store.catalog.facts, store.backend.sizes("bundles")
    whole, _ = _describe(store, {name: size for name, size in listed.items() if name not in old.deleted}, progress)
    found = Catalog(union([LogEntry(versions=whole)]))
    # Nothing stays condemned: a version that was spare may now be the last one of its session.
    facts = LogEntry(versions=[v for v in whole if found.chain(v)], deleted=old.deleted)
    facts.forgotten, facts.superseded = old.forgotten, superseded_versions(reversed(found.heads))
    # An entry that cannot be read may be sound, and written with a key that this passphrase does not open.
    foreign = isinstance(store.cipher, Keyring) and len(store.cipher.key_files) > 1 and store.cipher.unopened
    store.log.replace([*store.log.entries, *([] if foreign else store.log.unreadable)], facts)
    store.catalog = Catalog(store.log.facts())
    result = _summary(store)
    result.adopted = len(store.catalog.versions.keys() - {version.id for version in old.versions})
    result.unlogged = len(listed.keys() - _names(facts.versions))
    hint = "Push from a machine that has the session."
    result.problems = [
        Problem(
            version.entry.item.id, ItemError(f"bundles/{version.id} cannot be restored, and has left the log", hint)
        )
        for version in old.versions
        if version.id not in store.catalog.versions
    ]
    _check_keys(store, result, thoroughly=False)
    return result


def _describe(store: Store, sizes: dict[str, int], progress: Progress) -> tuple[list[Version], list[Manifest]]:
    """The whole bundles among these objects, and the manifests of those that are not."""

    def describe(name: str) -> tuple[Manifest | None, Version | None]:
        progress.advance(sizes[name])
        return store.downloader.describe(name)

    progress.start("Reading", sum(sizes.values()))
    described = in_threads(describe, sorted(sizes), store.backend.concurrency)
    return [version for _, version in described if version], [
        told for told, version in described if told and not version
    ]


def _unlogged(store: Store, listed: dict[str, int], progress: Progress) -> tuple[list[Version], list[Manifest]]:
    known = _names(store.catalog.versions.values()) | store.catalog.facts.deleted
    return _describe(store, {name: size for name, size in listed.items() if name not in known}, progress)


def prune(
    store: Store, last_used_before: float | None, now: float, dry_run: bool, progress: Progress
) -> MaintenanceResult:
    listed, result = store.backend.sizes("bundles"), _summary(store, dry_run)
    result.problems = list(store.problems)
    orphans, _ = _unlogged(store, listed, progress)
    with_orphans = Catalog(union([store.catalog.facts, LogEntry(versions=orphans)]))
    facts = LogEntry(versions=[version for version in orphans if with_orphans.chain(version)])
    facts.superseded = superseded_versions(with_orphans.heads)
    catalog = Catalog(union([store.catalog.facts, facts]))
    condemned = catalog.facts.condemned

    def is_too_old(item: AnyItem) -> bool:
        return isinstance(item, Session) and item.active < (last_used_before or 0)

    # An earlier mark decides nothing here: only the run that is told to may take a session's last version.
    kept = {head.id for head in catalog.heads if not is_too_old(head)}
    chains = [catalog.chain(catalog.versions[head.version]) for head in catalog.heads if head.id in kept]
    needed = {version.id for chain in chains for version in chain}
    # While a head cannot be restored from this copy of the store, its older versions are all that there is.
    incomplete = {chain[0].entry.item.id for chain in chains if not all(_is_listed(link, listed) for link in chain)}
    incomplete |= {version.entry.item.id for version in catalog.baseless}
    for item_id in catalog.by_item.keys() - {head.id for head in catalog.heads}:
        restorable = [catalog.item(version) for version in catalog.by_item[item_id] if catalog.chain(version)]
        if not all(map(is_too_old, restorable)):
            incomplete.add(item_id)
    spare = [v for v in catalog.versions.values() if v.id not in needed and v.entry.item.id not in incomplete]
    due = {version.id for version in spare if condemned.get(version.id, now) <= now - GRACE_DAYS * DAY}
    due -= {
        link.id for version in catalog.versions.values() if version.id not in due for link in catalog.chain(version)
    }
    if store.log.unreadable:  # one of those may hold a head that needs them
        due.clear()
    facts.condemned = {version.id: now for version in spare if version.id not in condemned}
    facts.deleted = _names(catalog.versions[version_id] for version_id in due)
    doomed = (facts.deleted | catalog.facts.deleted) & listed.keys()
    result.adopted, result.condemned, result.deleted = len(facts.versions), len(facts.condemned), len(due)
    result.waiting, result.freed = len(spare) - len(due), sum(listed[name] for name in doomed)
    if not dry_run:
        if facts.deleted:
            store.log.replace(list(store.log.entries), union([store.catalog.facts, facts]))
        elif facts != LogEntry():
            store.record(facts)
        store.backend.delete([f"bundles/{name}" for name in sorted(doomed)])
    return result


def forget(store: Store, ids: Collection[str], dry_run: bool, progress: Progress) -> MaintenanceResult:
    listed, result = store.backend.sizes("bundles"), _summary(store, dry_run)
    orphans, unfinished = _unlogged(store, listed, progress)
    catalog = Catalog(union([store.catalog.facts, LogEntry(versions=orphans)]))
    family = _with_forks([head for head in catalog.heads if isinstance(head, Session)], ids)
    versions = [
        version for session_id in {*ids, *(each.id for each in family)} for version in catalog.by_item[session_id]
    ]
    versions += _before_the_fork(catalog, family)
    facts = LogEntry(deleted=_names(versions), forgotten={session.id: session.outline.ids for session in family})
    facts.deleted.update(name for told in unfinished if told.items[0].item.id in facts.forgotten for name in told.parts)
    doomed = (facts.deleted | catalog.facts.deleted) & listed.keys()
    result.forgotten, result.deleted = sorted(facts.forgotten), len(versions)
    result.freed = sum(listed[name] for name in doomed)
    if not dry_run:
        # The old entries go too: they hold its title and prompts.
        store.log.replace(list(store.log.entries), union([store.catalog.facts, facts]))
        store.backend.delete([f"bundles/{name}" for name in sorted(doomed)])
    return result


def _with_forks(heads: list[Session], ids: Collection[str]) -> list[Session]:
    family = [head for head in heads if head.id in ids]
    for member in family:  # grows as it goes, for forks of forks
        known, descends = {each.id for each in family}, descent_test(member.id, member.outline)
        # Under another id, a head that has a fork's turns is that fork before it lost: its rivals must stay.
        family += [h for h in heads if h.id not in known and descends(h) and _seed(h) >= _seed(member)]
    return family


def _seed(session: Session) -> int:
    seed = seed_turn(session.id, session.outline)
    return -1 if seed is None else seed


def _before_the_fork(catalog: Catalog, family: list[Session]) -> list[Version]:
    """A fork's own turns were also pushed under the id that it had before it lost."""
    found, ids = [], {member.id for member in family}
    for fork in (member for member in family if _seed(member) >= 0):
        descends = descent_test(fork.id, fork.outline)
        related = [
            h for h in catalog.heads if isinstance(h, Session) and h.outline.turn_id(0) == fork.outline.turn_id(0)
        ]
        for session_id in {head.id for head in related if not descends(head)} - ids:
            items = ((version, catalog.item(version)) for version in catalog.by_item[session_id])
            found += [version for version, item in items if isinstance(item, Session) and descends(item)]
    return found
