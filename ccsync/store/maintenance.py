"""Checks a store, and writes its log anew. `deletion.py` has the only ways in which anything leaves it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ccsync.bundle.archive import BundleReader
from ccsync.bundle.format import BadBundle
from ccsync.claude.scanner import scan
from ccsync.errors import ItemError
from ccsync.files.streams import sha256_of
from ccsync.model.heads import by_id
from ccsync.model.inventory import Content, Progress, Want
from ccsync.model.items import File, count_sessions
from ccsync.model.request import UserInterface
from ccsync.model.results import Problem, as_datetime
from ccsync.model.text import count_text, time_text
from ccsync.store.catalog import Catalog, superseded_versions
from ccsync.store.downloads import FoundBundles
from ccsync.store.gaps import Gap
from ccsync.store.keys import Keyring
from ccsync.store.log_format import LogEntry, entry_of, union
from ccsync.store.store import Store
from ccsync.store.versions import RefusedVersion, Version, object_names, pieces

_UNVOUCHED = (
    "These were sealed with an earlier key, and the log does not have them. Whoever has that key may have written "
    "them, under any name and date. This takes them into the log:"
)


@dataclass
class MaintenanceResult:
    """The result of a `store` command. Its fields are the JSON output."""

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


def summary(store: Store) -> MaintenanceResult:
    """Returns a result that has only the store's size."""
    versions = store.catalog.total.all_versions
    size = sum(version.size for version in versions)
    return MaintenanceResult(
        store.label, sessions=count_sessions(store.scan().sessions()), versions=len(versions), size=size
    )


def verify(store: Store, read_all: bool, progress: Progress) -> MaintenanceResult:
    """Checks that a new machine could restore everything: by listing, or with `read_all` byte by byte."""
    result, listed = summary(store), store.backend.sizes("bundles")
    versions = store.catalog.total.all_versions
    result.problems = list(store.problems)
    result.unlogged = len(listed.keys() - object_names(versions))
    present, lost = [], store.catalog.total.still_lost  # of those, `problems` names what is still missed
    for version in (each for each in versions if each.id not in lost):
        wrong = [part.name for part in version.parts if listed.get(part.name) != part.size]
        for name in wrong:
            error = store.damage.wrong(name, "has the wrong size") if name in listed else store.damage.not_here(name)
            result.problems.append(Problem(_item_id(version), error))
        if not wrong:
            present.append(version)
    if read_all:
        result.problems += _damaged_bundles(store, present, progress)
        result.problems += _deltas_that_do_not_fit(store, {problem.id for problem in result.problems})
    elif cold := [each for each in present if any(f"bundles/{p.name}" in store.backend.archived for p in each.parts)]:
        result.problems += _damaged_bundles(store, cold, progress)  # only a read tells whether one has been thawed
    if result.unlogged:
        result.problems += _lost_from_the_log(store, listed, progress)
    _check_keys(store, result, thoroughly=read_all)
    return result


def _item_id(version: Version | RefusedVersion) -> str:
    return version.entry.item.id if isinstance(version, Version) else version.item_id


def _check_keys(store: Store, result: MaintenanceResult, *, thoroughly: bool) -> None:
    errors, result.unchecked_keys = store.check_keys(thoroughly=thoroughly)
    result.problems += [Problem("", error) for error in errors]


def _damaged_bundles(store: Store, versions: list[Version | RefusedVersion], progress: Progress) -> list[Problem]:
    errors = damaged_among(store, versions, progress)
    return [Problem(_item_id(version), errors[version.id]) for version in versions if version.id in errors]


def damaged_among(
    store: Store, versions: Sequence[Version | RefusedVersion], progress: Progress
) -> dict[str, ItemError]:
    """Reads these through. Returns what is wrong, by the id of the version."""
    errors = {}
    progress.start("Reading", sum(version.size for version in versions))
    for version, chunks in store.downloader.each(versions):
        try:
            if isinstance(version, Version):
                BundleReader(chunks, store.kinds).check_to_the_end()
            else:
                sha256_of(chunks)  # reading them checks each object against the log
        except BadBundle as error:
            errors[version.id] = store.damage.wrong(version.id, error.message)
        except ItemError as error:
            errors[version.id] = error
        progress.advance(version.size)
    return errors


def _deltas_that_do_not_fit(store: Store, known_bad: Collection[str]) -> list[Problem]:
    """Puts together each file that lies in several bundles. Each may be sound, and still not fit the one before."""
    problems = []
    for head in store.catalog.heads:
        if head.id in known_bad:
            continue
        chain = store.catalog.chain_of(head)
        joined = {name: file for name, file in head.files.items() if len(pieces(chain, name, 0, file.size)) > 1}
        try:
            with store.scan().fetch([Want(head, name) for name in joined]) as contents:
                for file, content in zip(joined.values(), contents, strict=True):
                    if not _fits(file, content):
                        raise store.damage.wrong(head.version, "does not fit its base")
        except ItemError as error:
            problems.append(Problem(head.id, error))
    return problems


def _fits(file: File, content: Content) -> bool:
    if file.sha256 or file.outline is None:
        sha256_of(content())  # reading it checks it
        return True
    found = scan(content(), "").outline  # one that is stored by turns has no hash, and is checked by those
    return (found.ids, found.ends) == (file.outline.ids, file.outline.ends)


def _lost_from_the_log(store: Store, listed: dict[str, int], progress: Progress) -> list[Problem]:
    """Names the items of which a bundle outside the log has more than a pull would bring."""
    unlogged = find_unlogged(store, listed, progress).whole
    unlogged_ids, heads = {version.id for version in unlogged}, by_id(store.catalog.heads)
    problems = {}
    for item in store.catalog.with_versions(unlogged).heads:
        if item.version not in unlogged_ids or (item.id in store.catalog.total.forgotten and item.id not in heads):
            continue
        if store.kinds[item.kind].adds_to(item, heads):
            problems[item.id] = Problem(item.id, store.damage.unlogged(item.version))
    return list(problems.values())


def rebuild(store: Store, ui: UserInterface) -> MaintenanceResult:
    """Writes the log anew from the bundles. What cannot be restored leaves it, so that the next push sends it again."""
    if store.log.inaccessible:
        raise store.log.inaccessible[0]
    old, listed = store.catalog.total, store.backend.sizes("bundles")
    sizes = {name: listed[name] for name in listed.keys() - old.deleted}
    whole, _, unvouched = store.downloader.describe_all(sizes, ui, store.vouched_parts())
    if unvouched and ui.can_ask and ui.confirm(_UNVOUCHED, _by_machine(unvouched)):
        whole, unvouched = [*whole, *unvouched], []
    # The log's own record of a version may have fields that its bundle lacks.
    logged = {tuple(version.parts): version for version in old.versions}
    found = Catalog(entry_of(logged.get(tuple(version.parts), version) for version in whole))
    entry = entry_of(filter(found.chain, found.total.versions))
    entry.superseded = superseded_versions(reversed(found.heads), store.kinds)
    # Nothing stays condemned: a version that was spare may now be the last one of its session.
    entry.presence = old.presence
    entry = union([entry, old.of_forgetting(), store.gap.forgetting or LogEntry()])
    store.prepare_to_delete()
    store.replace_log(entry, also=[] if _may_have_another_key(store) else list(store.log.unreadable))
    store.log.give_up_lost()
    store.gap = Gap()
    store.note_problems()

    result = summary(store)
    result.adopted = len(store.catalog.versions.keys() - {version.id for version in old.versions})
    result.unlogged = len(listed.keys() - object_names(entry.all_versions))
    for version in old.all_versions:
        if version.id not in store.catalog.versions:
            message = f"bundles/{version.id} cannot be restored, and has left the log"
            error = ItemError(message, "Push from a machine that has the session.")
            result.problems.append(Problem(_item_id(version), error))
    if unvouched and not old.versions:  # beside a log, they are what a machine that is shut out has written
        message = f"{count_text(len(unvouched), 'bundle')} that an earlier key has sealed stayed out of the log"
        result.problems.append(Problem("", ItemError(message, "In a terminal, this command offers to take them.")))
    _check_keys(store, result, thoroughly=False)
    return result


def _by_machine(versions: Sequence[Version]) -> list[str]:
    times = defaultdict(list)
    for version in versions:
        times[version.entry.item.place.machine].append(version.time)
    return [
        f"{count_text(len(each), 'bundle')} from {machine}, the last of {time_text(as_datetime(max(each)))}"
        for machine, each in times.items()
    ]


def _may_have_another_key(store: Store) -> bool:
    """Whether an entry that cannot be read may be sound, and written with a key that this passphrase does not open."""
    return isinstance(store.cipher, Keyring) and len(store.cipher.key_files) > 1 and bool(store.cipher.unopened)


def find_unlogged(store: Store, listed: dict[str, int], progress: Progress) -> FoundBundles:
    """Reads the objects that the log does not name, such as those of a push that was stopped."""
    known = object_names(store.catalog.total.all_versions) | store.catalog.total.deleted
    return store.downloader.describe_all({name: listed[name] for name in listed.keys() - known}, progress)
