"""What one entry of a store's log says, and how it is written."""

from collections.abc import Iterable

import msgspec
from msgspec import Raw, Struct, field

from ccsync import legacy
from ccsync.bundle.format import FORMAT, BadBundle, Kinds, NewerFormat, check, decode_entry, format_of
from ccsync.model.presence import Presence, newest, with_pushes
from ccsync.store.backend import OBJECT_NAME
from ccsync.store.version_list import JsonList, LazyVersion, VersionList, oldest_first
from ccsync.store.versions import RefusedVersion, Version, decode_stored_version


class StoredEntry(Struct, omit_defaults=True):
    """An entry as it is written. Its versions are not yet decoded."""

    format: int = 0
    id: str = ""  # the name of its object, so that it cannot be passed off as another
    versions: list[Raw] = []
    superseded: set[str] = set()
    condemned: dict[str, float] = {}
    unmarked: dict[str, float] = {}
    lost: dict[str, float] = {}
    found: dict[str, float] = {}
    deleted: set[str] = set()
    forgotten: dict[str, bytes] = {}
    forgets: dict[str, str] = {}
    lifted: set[str] = set()
    plans: dict[str, list[str]] = {}
    tainted: set[str] = set()
    folds: set[str] = set()
    presence: list[Presence] = []


class LogEntry(Struct):
    """A set of facts about a store. The whole log is the union of its entries."""

    name: str = ""
    format: int = FORMAT
    versions: VersionList = field(default_factory=VersionList)
    refused: list[RefusedVersion] = []
    superseded: set[str] = set()
    condemned: dict[str, float] = {}  # version: when `prune` last marked it
    unmarked: dict[str, float] = {}  # version: a push has lifted its marks up to this time
    lost: dict[str, float] = {}  # version: when an object of it was last found missing or damaged
    found: dict[str, float] = {}  # version: it has read back whole since the losses up to this time
    deleted: set[str] = set()  # objects that must not be adopted again
    forgotten: dict[str, bytes] = {}  # session id: its turn ids, by which a fork is known
    # Each act of forgetting is named after the oldest version that it took. This gives its session.
    forgets: dict[str, str] = {}
    lifted: set[str] = set()  # the names of those that a push by name has ended
    plans: dict[str, list[str]] = {}  # forgotten session: the slugs of its plans
    tainted: set[str] = set()  # versions that may hold something of one. Each goes as soon as no head needs it
    folds: set[str] = set()  # entries that this one replaces
    presence: dict[str, Presence] = {}  # by machine id

    @property
    def is_empty(self) -> bool:
        return self == LogEntry()

    @property
    def all_versions(self) -> list[Version | RefusedVersion]:
        return [*self.versions, *self.refused]

    @property
    def still_forgotten(self) -> set[str]:
        """The ids of the sessions of which no version counts, not even one that was pushed unawares."""
        return {session_id for name, session_id in self.forgets.items() if name not in self.lifted}

    @property
    def still_lost(self) -> set[str]:
        return {version_id for version_id, time in self.lost.items() if time > self.found.get(version_id, 0)}

    def is_marked(self, version_id: str) -> bool:
        """Whether a version has a mark of `prune` that no push has lifted."""
        return version_id in self.condemned and self.condemned[version_id] > self.unmarked.get(version_id, 0)

    def of_forgetting(self) -> "LogEntry":
        """Returns only what it says has been given up. No bundle could tell that again."""
        return LogEntry(
            deleted=self.deleted,
            forgotten=self.forgotten,
            forgets=self.forgets,
            lifted=self.lifted,
            plans=self.plans,
            tainted=self.tainted,
        )

    def machines(self) -> set[str]:
        """Returns the names of the machines that it tells of, and that have not been retired."""
        return {each.machine for each in self.last_words() if not each.is_retired}

    def last_words(self) -> list[Presence]:
        """Returns each machine's last word. Of one that has left none, its versions tell, and it decodes them all."""
        pushes = [(version.time, version.machine) for version in self.refused]
        for lazy in self.versions.by_id.values():
            pushes.append((lazy.time, lazy.version.entry.item.place.machine))
            lazy.release()
        return with_pushes(self.presence.values(), {machine: time for time, machine in sorted(pushes) if machine})


def union(entries: Iterable[LogEntry]) -> LogEntry:
    """Returns all that the entries say, without what is about deleted objects."""
    total = LogEntry()
    versions: dict[str, LazyVersion] = {}
    refused: dict[str, RefusedVersion] = {}
    for entry in entries:
        versions.update(entry.versions.by_id)
        refused.update((version.id, version) for version in entry.refused)
        total.superseded |= entry.superseded
        total.deleted |= entry.deleted
        total.forgotten |= entry.forgotten
        total.forgets |= entry.forgets
        total.lifted |= entry.lifted
        total.plans |= entry.plans
        total.tainted |= entry.tainted
        total.presence = newest([*total.presence.values(), *entry.presence.values()])
        _take_later(total.condemned, entry.condemned)
        _take_later(total.unmarked, entry.unmarked)
        _take_later(total.lost, entry.lost)
        _take_later(total.found, entry.found)
    for by_id in (versions, refused, total.condemned, total.unmarked, total.lost, total.found):
        for version_id in by_id.keys() & total.deleted:
            del by_id[version_id]
    total.superseded -= total.deleted
    total.tainted -= total.deleted
    total.versions = VersionList(versions)
    total.refused = [version for version in refused.values() if version.id not in versions]
    total.refused.sort(key=lambda version: (version.time, version.id))
    return total


def _take_later(times: dict[str, float], others: dict[str, float]) -> None:
    for version_id, time in others.items():
        times[version_id] = max(time, times.get(version_id, 0))


def entry_of(versions: Iterable[Version]) -> LogEntry:
    """Returns an entry that only adds these versions."""
    return LogEntry(versions=VersionList.of(versions))


def encode(entry: LogEntry) -> bytes:
    versions = [Raw(lazy.json) for lazy in oldest_first(entry.versions.by_id.values())]
    versions += [Raw(version.json) for version in entry.refused]
    stored = StoredEntry(
        format=entry.format,
        id=entry.name,
        versions=versions,
        superseded=entry.superseded,
        condemned=entry.condemned,
        unmarked=entry.unmarked,
        lost=entry.lost,
        found=entry.found,
        deleted=entry.deleted,
        forgotten=entry.forgotten,
        forgets=entry.forgets,
        lifted=entry.lifted,
        plans=entry.plans,
        tainted=entry.tainted,
        folds=entry.folds,
        presence=list(entry.presence.values()),
    )
    return msgspec.json.encode(stored)


def parse(data: bytes) -> StoredEntry:
    """Raises ValueError for a damaged entry, and NewerFormat for a later release's."""
    try:
        stored = msgspec.json.decode(data, type=StoredEntry)
    except msgspec.ValidationError:
        format_of(data)  # a later release may write another shape
        raise
    if stored.format > FORMAT:
        raise NewerFormat(stored.format)
    if not stored.format:
        stored.format, stored.id = legacy.format_and_id_of_log_entry(data)
    _check_object_names([*stored.deleted, *stored.folds])
    return stored


def decode(stored: StoredEntry, kinds: Kinds, replaced: Iterable[LogEntry] = ()) -> LogEntry:
    """Checks an entry's versions. Raises ValueError if it is damaged.

    `replaced` may give the entries that this one replaces. What it has taken over from them is not checked again.
    """
    entry = LogEntry(
        name=stored.id,
        format=stored.format,
        superseded=stored.superseded,
        condemned=stored.condemned,
        unmarked=stored.unmarked,
        lost=stored.lost,
        found=stored.found,
        deleted=stored.deleted,
        forgotten=stored.forgotten,
        forgets=stored.forgets,
        lifted=stored.lifted,
        plans=stored.plans,
        tainted=stored.tainted,
        folds=stored.folds,
        presence=newest(stored.presence),
    )
    checked = {lazy.json: lazy for other in replaced for lazy in other.versions.by_id.values()}
    texts = JsonList(stored.versions, kinds)
    for position, text in enumerate(map(bytes, stored.versions)):
        if lazy := checked.get(text):
            entry.versions.by_id[lazy.id] = lazy
            continue
        version = _checked_version(text, kinds)
        if isinstance(version, RefusedVersion):
            entry.refused.append(version)
            continue
        lazy = LazyVersion.of(version)
        entry.versions.by_id[lazy.id] = lazy
        if lazy.id in stored.superseded:  # most are, and few of those will be needed
            lazy.move_to(texts, position)
            lazy.release()
    return entry


def _checked_version(data: bytes, kinds: Kinds) -> Version | RefusedVersion:
    stored = decode_stored_version(data)
    if not stored.parts:
        raise ValueError("a version has no parts")
    _check_object_names([part.name for part in stored.parts])
    try:
        entry = decode_entry(bytes(stored.entry), kinds)
        check(entry, kinds)
    except ValueError as error:
        why = f"is described in no known form: {error}"
    except BadBundle as error:
        why = error.message
    else:
        return Version(stored.parts, stored.time, stored.base, data, entry)
    item_id, machine = _origin_of(stored.entry)
    return RefusedVersion(stored.parts, stored.time, stored.base, data, item_id, machine, why)


def _origin_of(entry: Raw) -> tuple[str, str]:
    """Returns the item's id and its machine, as far as a damaged entry tells them."""
    try:
        item = msgspec.json.decode(entry)["item"]
        return str(item["id"])[:128], str(item["place"]["machine"])
    except (ValueError, LookupError, TypeError):
        return "", ""


def _check_object_names(names: Iterable[str]) -> None:
    if not all(map(OBJECT_NAME.fullmatch, names)):
        raise ValueError("it names something that is not an object")
