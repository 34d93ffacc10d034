"""What the log adds up to: versions, their chains, and the heads."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from ccsync.bundle.format import Kinds
from ccsync.model.items import Item
from ccsync.store.log_format import LogEntry, entry_of, union
from ccsync.store.versions import MAX_DELTAS, AnyVersion, Version, applied


class Catalog:
    """A store's contents at one moment. It covers the known kinds; `total` has the rest as well."""

    def __init__(self, total: LogEntry) -> None:
        self.total = total
        self.versions = {version.id: version for version in total.versions}
        self.by_item: dict[str, list[Version]] = defaultdict(list)  # oldest first
        self.heads: list[Item] = []
        self.baseless: list[Version] = []  # newest versions whose base has not arrived
        for version in total.versions:
            self.by_item[version.entry.item.id].append(version)
            if version.id in total.superseded:
                continue
            if self.chain(version):
                self.heads.append(self.item(version))
            elif version.base not in total.deleted:
                self.baseless.append(version)

    def with_versions(self, versions: Iterable[AnyVersion]) -> "Catalog":
        """Returns the catalog as it would be with these too."""
        return Catalog(union([self.total, entry_of(versions)]))

    def chain(self, version: Version) -> list[Version]:
        """Returns the versions from this one back to a whole one. Empty if a base is not in the log."""
        chain = [version]
        while chain[-1].base:
            if chain[-1].base not in self.versions or len(chain) > 10 * MAX_DELTAS:
                return []
            chain.append(self.versions[chain[-1].base])
        return chain

    def chain_of(self, item: Item) -> list[Version]:
        return self.chain(self.versions[item.version])

    def item(self, version: Version) -> Item:
        """Returns the whole item as it was at this version."""
        return applied(None, *reversed(self.chain(version) or [version]))

    def links_to_build_on(self, head: Item) -> list[Item]:
        """Returns what each version of a head's chain adds, the whole one first. Empty if `prune` has marked one."""
        chain = self.chain_of(head)
        if any(link.id in self.total.condemned for link in chain):
            return []
        return [replace(link.entry.item, version=link.id) for link in reversed(chain)]


def superseded_versions(heads: Iterable[Item], kinds: Kinds) -> set[str]:
    """Returns the versions of the heads that have nothing which the others lack."""
    by_kind = defaultdict(list)
    for head in heads:
        by_kind[head.kind].append(head)
    return {version for kind, found in by_kind.items() for version in kinds[kind].superseded(found)}
