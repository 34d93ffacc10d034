"""What one entry of a store's log says, and how it is written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
from msgspec import Raw, Struct

from ccsync.bundle.format import BadBundle, Kinds, check, decode_entry
from ccsync.bundle.manifest import Manifest
from ccsync.model.presence import Presence, newest
from ccsync.store.backend import OBJECT_NAME
from ccsync.store.version_list import Listed, Texts, VersionList, as_version_list, oldest_first
from ccsync.store.versions import AnyVersion, Part, RefusedVersion, Version


class _StoredVersion(Struct, omit_defaults=True, gc=False):
    parts: list[Part]
    time: float
    entry: Raw
    base: str = ""


class _StoredEntry(Struct, omit_defaults=True):
    name: str = ""
    versions: list[Raw] = []
    superseded: set[str] = set()
    condemned: dict[str, float] = {}
    deleted: set[str] = set()
    forgotten: dict[str, bytes] = {}
    forgets: dict[str, str] = {}
    lifted: set[str] = set()
    folds: set[str] = set()
    carried: list[Raw] = []
    presence: list[Presence] = []


_decode_version = msgspec.json.Decoder(_StoredVersion).decode


@dataclass
class LogEntry:
    """A set of facts about a store. The whole log is the union of its entries."""

    name: str = ""  # the entry's own, so that it cannot be passed off as another
    versions: list[Version] | VersionList = field(default_factory=list)
    superseded: set[str] = field(default_factory=set)
    condemned: dict[str, float] = field(default_factory=dict)  # version: since when `prune` has marked it
    deleted: set[str] = field(default_factory=set)  # objects that must not be adopted again
    forgotten: dict[str, bytes] = field(default_factory=dict)  # session id: its turn ids, by which a fork is known
    # Each act of forgetting is named after the oldest version that it took. This gives its session.
    forgets: dict[str, str] = field(default_factory=dict)
    lifted: set[str] = field(default_factory=set)  # the names of those that a push by name has ended
    folds: set[str] = field(default_factory=set)  # entries that this one replaces
    presence: dict[str, Presence] = field(default_factory=dict)  # by machine id
    # What this release cannot read.
    unknown_versions: list[AnyVersion] = field(default_factory=list)
    carried: set[bytes] = field(default_factory=set)  # for each entry that had unknown fields, a JSON object of those

    @property
    def all_versions(self) -> list[AnyVersion]:
        return [*self.versions, *self.unknown_versions]

    @property
    def still_forgotten(self) -> set[str]:
        """The ids of the sessions of which no version counts, not even one that was pushed unawares."""
        return {session_id for name, session_id in self.forgets.items() if name not in self.lifted}

    def of_forgetting(self) -> "LogEntry":
        """Returns only what it says has been given up. No bundle could tell that again."""
        return LogEntry(deleted=self.deleted, forgotten=self.forgotten, forgets=self.forgets, lifted=self.lifted)


def union(entries: Iterable[LogEntry]) -> LogEntry:
    """Returns all that the entries say, without what is about deleted objects."""
    total, known, unknown = LogEntry(), dict[str, Listed](), dict[str, AnyVersion]()
    for entry in entries:
        known.update(as_version_list(entry.versions).by_id)
        unknown.update((version.id, version) for version in entry.unknown_versions)
        total.superseded |= entry.superseded
        total.deleted |= entry.deleted
        total.forgotten |= entry.forgotten
        total.forgets |= entry.forgets
        total.lifted |= entry.lifted
        total.carried |= entry.carried
        total.presence = newest([*total.presence.values(), *entry.presence.values()])
        for version_id, since in entry.condemned.items():
            total.condemned[version_id] = max(since, total.condemned.get(version_id, 0))
    for version_id in known.keys() & total.deleted:
        del known[version_id]
    total.versions = VersionList(known)
    remaining = (version for version in unknown.values() if version.id not in known and version.id not in total.deleted)
    total.unknown_versions = sorted(remaining, key=lambda version: (version.time, version.id))
    total.superseded -= total.deleted
    for version_id in total.condemned.keys() & total.deleted:
        del total.condemned[version_id]
    return total


def object_names(versions: Iterable[AnyVersion]) -> set[str]:
    return {part.name for version in versions for part in version.parts}


def entry_of(versions: Iterable[AnyVersion]) -> LogEntry:
    """Returns an entry that only adds these versions."""
    known, unknown = [], []
    for version in versions:
        if isinstance(version, Version):
            known.append(version)
        else:
            unknown.append(version)
    return LogEntry(versions=known, unknown_versions=unknown)


def version_of(manifest: Manifest, parts: Sequence[Part]) -> Version:
    """Returns what the log says of a bundle that holds one item of a known kind."""
    (entry,) = manifest.items
    return Version(parts, manifest.time, manifest.base, _version_json(manifest, parts, entry.json), entry)


def unknown_version_of(manifest: Manifest, parts: Sequence[Part]) -> AnyVersion:
    """Returns what the log says of a bundle that holds one item of an unknown kind."""
    (entry_json,) = manifest.unknown
    return AnyVersion(parts, manifest.time, manifest.base, _version_json(manifest, parts, entry_json))


def _version_json(manifest: Manifest, parts: Sequence[Part], entry_json: bytes) -> bytes:
    return msgspec.json.encode(_StoredVersion(list(parts), manifest.time, Raw(entry_json), manifest.base))


def encode(entry: LogEntry) -> bytes:
    versions = [Raw(listed.json) for listed in oldest_first(as_version_list(entry.versions).by_id.values())]
    versions += [Raw(version.json) for version in entry.unknown_versions]
    stored = _StoredEntry(entry.name, versions, entry.superseded, entry.condemned, entry.deleted, entry.forgotten)
    stored.folds, stored.carried = entry.folds, [Raw(fields) for fields in sorted(entry.carried)]
    stored.forgets, stored.lifted = entry.forgets, entry.lifted
    stored.presence = list(entry.presence.values())
    return msgspec.json.encode(stored)


def decode(data: bytes, kinds: Kinds, earlier: Callable[[str], LogEntry | None] = lambda name: None) -> LogEntry:
    """Reads an entry. Raises ValueError if it is damaged.

    `earlier` may give the entries that this one replaces, by name. What it has taken over from them is not checked
    again.
    """
    stored = msgspec.json.decode(data, type=_StoredEntry)
    _check_object_names([*stored.deleted, *stored.folds])
    checked: dict[bytes, Listed] = {}
    for replaced in filter(None, map(earlier, stored.folds)):
        checked.update((listed.json, listed) for listed in as_version_list(replaced.versions).by_id.values())
    versions, texts = VersionList({}), Texts(lambda: stored.versions, partial(decode_checked, kinds))
    entry = LogEntry(versions=versions)
    for position, text in enumerate(map(bytes, stored.versions)):
        version = checked.get(text) or _decoded_version(text, kinds)
        if isinstance(version, Listed):
            versions.by_id[version.id] = version
        elif isinstance(version, Version):
            versions.by_id[version.id] = listed = Listed.of(version)
            if version.id in stored.superseded:  # most are, and few of those will be needed
                listed.move_to(texts, position)
                listed.release()
        else:
            entry.unknown_versions.append(version)
    entry.name, entry.folds, entry.forgotten = stored.name, stored.folds, stored.forgotten
    entry.superseded, entry.condemned, entry.deleted = stored.superseded, stored.condemned, stored.deleted
    entry.forgets, entry.lifted = stored.forgets, stored.lifted
    entry.carried = set(map(bytes, stored.carried))
    entry.presence = newest(stored.presence)
    fields = msgspec.json.decode(data, type=dict[str, Raw])
    if unknown := {name: value for name, value in fields.items() if name not in _StoredEntry.__struct_fields__}:
        entry.carried.add(msgspec.json.encode(unknown))
    return entry


def decode_checked(kinds: Kinds, data: bytes) -> Version:
    """Reads a version that `decode` has taken before."""
    stored = _decode_version(data)
    entry = decode_entry(bytes(stored.entry), kinds)
    assert entry
    return Version(stored.parts, stored.time, stored.base, data, entry)


def _decoded_version(data: bytes, kinds: Kinds) -> AnyVersion:
    stored = _decode_version(data)
    if not stored.parts:
        raise ValueError("a version has no parts")
    _check_object_names([part.name for part in stored.parts])
    try:
        entry = decode_entry(bytes(stored.entry), kinds)
        if entry:
            check(entry, kinds)
    except (ValueError, BadBundle) as error:
        why = error.message if isinstance(error, BadBundle) else f"is described in no known form: {error}"
        return RefusedVersion(stored.parts, stored.time, stored.base, data, *_origin_of(stored.entry), why)
    if entry is None:
        return AnyVersion(stored.parts, stored.time, stored.base, data)
    return Version(stored.parts, stored.time, stored.base, data, entry)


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
