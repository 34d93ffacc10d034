"""Takes what a store has of some sessions out of the items of the other kinds: older prompts, plans, and old code."""

import contextlib
from collections.abc import Iterator, Sequence

from ccsync.bundle.stored_inventory import StoredInventory
from ccsync.files.interface import raise_first
from ccsync.kinds import kinds_by_name
from ccsync.model.inventory import Advance, Content, Inventory, Progress, Want
from ccsync.model.items import Item
from ccsync.model.place import Place
from ccsync.model.removals import Traces
from ccsync.model.results import Note
from ccsync.model.text import names_text
from ccsync.store.deletion import plan_dropping_tainted
from ccsync.store.log_format import LogEntry
from ccsync.store.maintenance import MaintenanceResult
from ccsync.store.store import Store
from ccsync.store.writer import StoreWriter


class _Rewritten(StoredInventory):
    """A store's items, of which some files have new content."""

    def __init__(self, stored: Inventory, items: list[Item]) -> None:
        super().__init__(stored.label)
        self._stored, self._items = stored, items

    def items(self) -> list[Item]:
        return self._items

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> Iterator[list[Content]]:
        new = [want.item.files[want.name].generated for want in wants]
        with self._stored.fetch([want for want, content in zip(wants, new, strict=True) if not content]) as contents:
            unchanged = iter(contents)
            yield [content or next(unchanged) for content in new]


def take_out_traces(store: Store, traces: Traces, projects: Sequence[Place], progress: Progress) -> MaintenanceResult:
    """Stores anew what has a trace, and deletes its earlier versions. Returns how much that was.

    Nothing tells which files in the code of `projects` are of those sessions. So its versions are all tainted, and go
    once its machines have stored it anew.
    """
    catalog, stored, kinds = store.catalog, store.scan(), kinds_by_name()
    names = {name for place in projects for name in place.names}
    entry, rewritten = LogEntry(), []
    for first in {head.id: head for head in catalog.heads if not head.is_primary}.values():
        kind, versions = kinds[first.kind], catalog.by_item[first.id]
        if kind.names_its_base and first.place.names & names:
            entry.tainted.update(version.id for version in versions)
        elif kind.may_have_traces:
            bases = {version.base for version in versions}
            tips = [catalog.item(each) for each in versions if each.id not in bases and catalog.chain(each)]
            if any(kind.without_traces(tip, traces, stored) is not tip for tip in tips):
                entry.tainted.update(version.id for version in versions)
                rewritten += [
                    kind.without_traces(head, traces, stored) for head in catalog.heads if head.id == first.id
                ]
    if entry.tainted:
        store.prepare_to_delete()
        store.record(entry)
    if rewritten:
        sizes = StoreWriter(store).add(
            _Rewritten(stored, rewritten), [each for each in rewritten if each.size], progress
        )
        raise_first([each for each in sizes if isinstance(each, Exception)])
        store.record(LogEntry(superseded={each.version for each in rewritten}))
    deletion = plan_dropping_tainted(store)
    deletion.apply(store)
    return deletion.result


def tainted_heads(store: Store) -> list[Item]:
    """Returns the heads that build on earlier versions, in which there may be something of a forgotten session."""
    tainted = store.catalog.total.tainted
    heads = [head for head in store.catalog.heads if not head.is_primary] if tainted else []
    return [head for head in heads if any(link.id in tainted for link in store.catalog.chain_of(head)[1:])]


def tainted_notes(store: Store) -> list[Note]:
    if machines := {head.place.machine for head in tainted_heads(store)}:
        text = f"Earlier snapshots of code stay in {store.label}, and may have files that were deleted since."
        return [Note(f"{text} They go at the next push with --code from {names_text(machines)}.")]
    return []
