"""The log: a set of facts, spread over entries that are never changed. Anyone may fold several into one."""

import contextlib
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from ccsync.bundle.archive import compressed, decompressed
from ccsync.bundle.manifest import BadBundle, check
from ccsync.errors import CcsyncError
from ccsync.files.private import load_cached, save_cached
from ccsync.files.streams import batched
from ccsync.store.backend import LARGEST_OBJECT, OBJECT_NAME, Backend, Denied, new_name
from ccsync.store.keys import Cipher
from ccsync.store.versions import Version

FOLD_AT = 12  # with 101 bundles and the fixed requests, a restore of one session stays under 120


class LogEntry(Struct, omit_defaults=True):
    name: str = ""  # the entry's own, so that it cannot be passed off as another
    versions: list[Version] = []
    superseded: set[str] = set()
    condemned: dict[str, float] = {}  # version: since when
    deleted: set[str] = set()  # objects that must not be adopted again
    forgotten: dict[str, bytes] = {}  # session id: its turn ids, by which a later fork of it is known
    folds: set[str] = set()  # entries that this one makes needless


def union(entries: Iterable[LogEntry]) -> LogEntry:
    facts, versions = LogEntry(), dict[str, Version]()
    for entry in entries:
        versions.update((version.id, version) for version in entry.versions)
        facts.superseded |= entry.superseded
        facts.deleted |= entry.deleted
        facts.forgotten |= entry.forgotten
        for version_id, since in entry.condemned.items():
            facts.condemned[version_id] = max(since, facts.condemned.get(version_id, 0))
    facts.versions = sorted((v for v in versions.values() if v.id not in facts.deleted), key=lambda v: (v.time, v.id))
    facts.superseded -= facts.deleted
    facts.condemned = {
        version_id: since for version_id, since in facts.condemned.items() if version_id not in facts.deleted
    }
    return facts


class Log:
    def __init__(self, backend: Backend, cipher: Cipher, cache: Path) -> None:
        self._backend, self._cipher, self._cache = backend, cipher, cache
        self.entries: dict[str, LogEntry] = {}
        self.unreadable: list[str] = []
        self._sizes: dict[str, int] = {}

    def read(self, *, trust_cache: bool = True) -> None:
        for _ in range(10):
            self._sizes = self._backend.sizes("log")
            if self._load(trust_cache):
                break
        else:
            raise CcsyncError("the store's log keeps changing while it is read", "Run the command again.")
        for path in self._cache.glob("[0-9a-f]*"):
            if path.name not in self.entries:
                with contextlib.suppress(OSError):
                    path.unlink()

    def _load(self, trust_cache: bool) -> bool:
        """False if an entry has vanished since the listing: it was folded into one that is not listed."""
        self.entries, self.unreadable = {}, []
        for name in self._sizes if trust_cache else ():
            if cached := load_cached(self._cache / name, LogEntry):
                self.entries[name] = cached
        unread = self._sizes.keys() - self.entries.keys() - self._folded()
        for names in batched(sorted(unread), self._sizes.__getitem__, 32 << 20, 1000):
            for name, data in zip(names, self._backend.get([f"log/{name}" for name in names]), strict=True):
                if data is None:
                    return False
                if facts := self._decode(name, data):
                    self.entries[name] = facts
                    save_cached(self._cache / name, facts)
                else:
                    self.unreadable.append(name)
        return True

    def _decode(self, name: str, data: bytes) -> LogEntry | None:
        try:
            facts = msgspec.json.decode(decompressed(self._cipher.open(data) or b"", LARGEST_OBJECT), type=LogEntry)
            for version in facts.versions:
                check(version.entry)
        except (ValueError, RecursionError, BadBundle):
            return None
        objects = [*facts.deleted, *facts.folds, *(part.name for version in facts.versions for part in version.parts)]
        sound = all(map(OBJECT_NAME.fullmatch, objects)) and all(version.parts for version in facts.versions)
        return facts if sound and facts.name == name else None

    def _folded(self) -> set[str]:
        return {name for facts in self.entries.values() for name in facts.folds}

    def facts(self) -> LogEntry:
        folded = self._folded()
        return union(facts for name, facts in self.entries.items() if name not in folded)

    def append(self, facts: LogEntry) -> None:
        facts.name = new_name()
        data = self._cipher.seal(b"".join(compressed([msgspec.json.encode(facts)])))
        self._backend.put([(f"log/{facts.name}", data)])
        self.entries[facts.name], self._sizes[facts.name] = facts, len(data)
        save_cached(self._cache / facts.name, facts)

    def replace(self, names: Collection[str], facts: LogEntry) -> None:
        """Writes `facts`, then deletes exactly these entries, and those that an earlier fold could not."""
        facts.folds = {*names, *(self._folded() & self._sizes.keys())}
        self.append(facts)
        self._backend.delete([f"log/{name}" for name in sorted(facts.folds)])
        for name in facts.folds:
            self.entries.pop(name, None)
            self._sizes.pop(name, None)
            (self._cache / name).unlink(missing_ok=True)

    def fold_if_long(self) -> None:
        """The small entries only, so that a long history is not uploaded again after every few turns."""
        live = sorted(self.entries.keys() - self._folded(), key=self._sizes.__getitem__)
        if len(live) < FOLD_AT:
            return
        count = len(live) - FOLD_AT // 3
        while count < len(live) and self._sizes[live[count]] <= sum(self._sizes[name] for name in live[:count]):
            count += 1
        with contextlib.suppress(Denied):  # the entries stay, and everyone passes over them
            self.replace(live[:count], union(self.entries[name] for name in live[:count]))
