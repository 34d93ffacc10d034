"""The destinations that keep what they are given as it is: a store, and a bundle file."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from ccsync.bundle.bundle_file import as_packed, write_bundle
from ccsync.bundle.format import readable_entry
from ccsync.errors import ITEM_ERRORS, UsageError
from ccsync.kinds import kinds_by_name
from ccsync.kinds.base import Step, StoreContents
from ccsync.model.heads import by_id, descent_test, relation_to_stored
from ccsync.model.inventory import Inventory
from ccsync.model.items import Item, Session, sessions_among
from ccsync.model.presence import Presence
from ccsync.model.removals import Removal, Removals, Traces
from ccsync.model.request import Request
from ccsync.model.results import Note, Outcome, Problem, Result
from ccsync.model.text import count_text
from ccsync.store.backend import Denied
from ccsync.store.catalog import missed
from ccsync.store.deletion import plan_dropping_tainted, plan_purge, purged_versions
from ccsync.store.deltas import with_hashes_for_store
from ccsync.store.store import Store
from ccsync.store.writer import StoreWriter
from ccsync.transfer.forgetting import tainted_heads, take_out_traces
from ccsync.transfer.gate import Offer, items_of
from ccsync.transfer.plan import KindSteps, Plan, result_of, steps_of
from ccsync.transfer.secrets import refuse_secrets

_EMBEDS = Note("A transcript embeds your global CLAUDE.md and the project's memory, and whatever a tool printed.")


class StorePlan(Plan, frozen=True):
    marked: tuple[Session, ...]  # the heads whose mark of `prune` this push lifts
    purges: tuple[Removal, ...]  # those that it carries out


class StoreDestination:
    """Adds a version of each item that has something new. It needs no lease: nothing in a store is overwritten."""

    def __init__(
        self, store: Store, *, encrypted: bool, notes: Sequence[Note] = (), presence: Presence | None = None
    ) -> None:
        self._presence = presence
        self._writer = StoreWriter(store)
        self._store, self._scan_first, self._notes = store, store.backend.exposed and not encrypted, notes
        self._bundles = cache(partial(store.backend.sizes, "bundles"))
        self.label = store.label
        self.added_versions = self._writer.added

    @contextlib.contextmanager
    def opened(self, request: Request) -> Iterator[Self]:
        """Gets the store ready for a push."""
        if request.routing.to or request.routing.maps:
            hint = "Give --to or --map when you pull."
            raise UsageError(f"{self.label} is a store, and keeps each path as it is", hint)
        if request.clone:
            raise UsageError(f"{self.label} is a store, and has no checkouts", "Give --clone when you pull.")
        # Nobody reads the report of a push in the background.
        with contextlib.nullcontext() if request.in_background else self._store.marker.reported():
            self._writer.adopt_stopped_push(dry_run=request.dry_run)
            self._writer.make_up_for_lost_log(request.ui, dry_run=request.dry_run)
            if request.scope.has_every_session:  # now, while this machine is being read
                self._bundles()
            yield self

    def plan(self, source: Inventory, offers: Sequence[Offer], request: Request) -> StorePlan:
        if request.scope.has_every_session:
            self._writer.mend(items_of(offers), self._bundles(), request.ui, dry_run=request.dry_run)
        catalog, vanished = self._store.catalog, self._store.gap.vanished
        heads, total, offered = by_id(catalog.heads), catalog.total, items_of(offers)
        removals = Removals([*catalog.removals.by_id.values(), *offered])
        given_up = {*total.forgotten, *vanished} - heads.keys()
        slugs = {slug for session_id in given_up for slug in total.plans.get(session_id, ())}
        left_out = Traces(removals.purged.ids | given_up, removals.purged.slugs | slugs)
        tainted = {head.version for head in tainted_heads(self._store)}
        contents = StoreContents(
            heads,
            total.forgotten,
            vanished,
            self._writer.links_to_build_on,
            lambda head: head.version in tainted,
            removals,
            left_out,
        )
        parts = tuple(KindSteps(kind, tuple(kind.plan_storing(items, contents, request))) for kind, items in offers)
        if self._scan_first and not request.allow_secrets:
            refuse_secrets(
                source, _leaving(parts), request.ui, "Use an encrypted store (the default; for `pack`, --encrypt)"
            )
        sessions = sessions_among(step.item for step in steps_of(parts))
        return StorePlan(source, request, parts, self._marked_heads(sessions), self._purges(offered, parts, request))

    def _purges(self, offered: Sequence[Item], parts: Sequence[KindSteps], request: Request) -> tuple[Removal, ...]:
        """Returns the purges that the store has yet to hear of, or of which it has versions again.

        Only the machine's own count, since anybody who can write to an unencrypted store could have put one there.
        """
        catalog, purges = self._store.catalog, []
        final = Removals([*catalog.removals.by_id.values(), *offered, *(step.item for step in steps_of(parts))])
        for each in () if request.in_background else Removals(offered).in_force:
            stored = catalog.removals.by_id.get(each.id)
            if each.is_purge and not final.by_id[each.id].is_lifted:
                if not (stored and stored.is_purge) or purged_versions(catalog, each):
                    purges.append(each)
        return tuple(purges)

    def _purge(self, plan: StorePlan) -> None:
        """The sessions' own versions go last, since they tell a run that was stopped which code is meant."""
        store, purges = self._store, plan.purges
        versions = [version for purge in purges for version in purged_versions(store.catalog, purge)[-1:]]
        projects = [version.entry.item.place for version in versions]
        take_out_traces(store, Removals(purges).purged, projects, plan.request.ui)
        plan_purge(store, purges, plan.request.ui).apply(store)

    def apply(self, plan: StorePlan) -> StorePlan:
        def add(items: list[Item]) -> list[int | Exception]:
            return self._writer.add(plan.source, items, plan.request.ui, self._presence)

        if plan.purges:
            self._purge(plan)
        parts = _apply(plan, partial(with_hashes_for_store, plan.source), add)
        if not plan.request.in_background:
            with contextlib.suppress(Denied):  # `prune` takes them, with credentials that may delete
                plan_dropping_tainted(self._store).apply(self._store)
        # A session that got a new version no longer depends on the heads that this supersedes.
        current = {head.version for head in self._store.catalog.heads} if plan.marked else set()
        self._writer.lift_marks([head for head in plan.marked if head.version in current])
        return replace(plan, parts=parts)

    def report(self, plan: StorePlan) -> Result:
        notes = _notes_on_leaving(plan)
        if plan.marked:
            count = count_text(len(by_id(plan.marked)), "session")
            notes.append(Note(f"`store prune` had marked {count} for deletion. That is lifted."))
        if self._store.marker.notice:
            notes.append(Note(self._store.marker.notice, is_warning=True))
        notes += self._store.notes_on_hidden()
        problems = [problem for problem in self._store.problems if not problem.id]
        if plan.request.scope.has_every_session and not plan.request.in_background:
            sent = {step.item.id for step in plan.steps if _leaves(step)} if plan.request.dry_run else set()
            lost = missed(self._store.catalog, self._store.kinds)
            problems += [Problem(item.id, self._store.damage.lost(item)) for item in lost if item.id not in sent]
        if self._store.key_loss:
            problems.append(Problem("", self._store.key_loss))
        result = result_of(plan, self.label, plan.steps, [*notes, *self._notes], problems)
        purged = [
            Outcome(Session.kind, each.session, "", "purged", reason=f"from {self.label}") for each in plan.purges
        ]
        return replace(result, items=[*purged, *result.items])

    def _marked_heads(self, sessions: Sequence[Session]) -> tuple[Session, ...]:
        """Returns the heads that hold these sessions, under their ids or as forks, and that `prune` has marked."""
        total, stored = self._store.catalog.total, self._store.scan().sessions()
        marked = [head for head in stored if total.is_marked(head.version)]
        if not marked:
            return ()
        ids, heads = {session.id for session in sessions}, by_id(stored)
        safe = by_id(head for head in stored if head.id in ids or not total.is_marked(head.version))
        # These lost their id in the store, this machine has not pulled since, and only a marked fork holds them.
        forked = [each for each in sessions if relation_to_stored(each, heads) and not relation_to_stored(each, safe)]
        tests = [descent_test(session.id, session.outline) for session in forked]
        return tuple(head for head in marked if head.id in ids or any(descends(head) for descends in tests))


class BundleDestination:
    """Writes every item into one new file."""

    def __init__(self, path: Path, passphrase: Callable[[], str] | None, recipients: Sequence[Any]) -> None:
        """With neither a passphrase nor recipients, the file is not encrypted."""
        self._path, self._passphrase, self._recipients = path, passphrase, recipients
        self.label = str(path)

    def plan(self, source: Inventory, offers: Sequence[Offer], request: Request) -> Plan:
        parts = tuple(KindSteps(kind, tuple(map(kind.packing, items))) for kind, items in offers)
        if not (self._passphrase or self._recipients or request.allow_secrets):
            refuse_secrets(source, _leaving(parts), request.ui, "Add --encrypt")
        return Plan(source, request, parts)

    def apply(self, plan: Plan) -> Plan:
        def write(items: list[Item]) -> list[int | Exception]:
            if items:
                passphrase = self._passphrase() if self._passphrase else ""
                write_bundle(self._path, plan.source, items, passphrase, self._recipients, plan.request.ui)
            return [item.size for item in items]

        def checked(item: Item) -> Item:
            item = plan.source.with_hashes(item)
            readable_entry(as_packed(item), kinds_by_name())
            return item

        return replace(plan, parts=_apply(plan, checked, write))

    def report(self, plan: Plan) -> Result:
        notes = _notes_on_leaving(plan)
        if any(map(_leaves, plan.steps)):
            notes.append(_EMBEDS)
        return result_of(plan, self.label, plan.steps, notes, [])


def _leaves(step: Step) -> bool:
    return any(each.action in ("stored", "packed") for each in step.outcomes)


def _leaving(parts: Sequence[KindSteps]) -> list[Offer]:
    return [Offer(kind, [step.item for step in steps if _leaves(step)]) for kind, steps in parts]


def _notes_on_leaving(plan: Plan) -> list[Note]:
    return [note for kind, items in _leaving(plan.parts) for note in kind.notes_on_leaving(items, plan.source)]


def _apply(
    plan: Plan, with_hashes: Callable[[Item], Item], write: Callable[[list[Item]], list[int | Exception]]
) -> tuple[KindSteps, ...]:
    """Has `write` store the items that leave, and returns the parts as they turned out.

    `write` returns for each item how many bytes that took, or why it failed.
    """
    completed = [_for_manifest(part, plan.source, with_hashes) for part in plan.parts]
    sessions_first = sorted(filter(_leaves, steps_of(completed)), key=lambda step: not step.item.is_primary)
    sizes = dict(zip(map(id, sessions_first), write([step.item for step in sessions_first]), strict=True))

    def turned_out(step: Step) -> Step:
        size = sizes.get(id(step))
        if size is None:
            return step
        if isinstance(size, Exception):
            return step.failed(size)
        return replace(step, outcomes=(replace(step.outcomes[0], bytes=size),))

    parts = tuple(KindSteps(kind, tuple(map(turned_out, steps))) for kind, steps in completed)
    plan.source.remember([step.item for step in steps_of(parts) if not step.is_unfinished])
    return parts


def _for_manifest(part: KindSteps, source: Inventory, with_hashes: Callable[[Item], Item]) -> KindSteps:
    """Returns the part with all that a manifest tells of the items that leave. One that cannot be read fails."""
    leaving = iter(part.kind.for_manifest([step.item for step in part.steps if _leaves(step)], source))
    steps = []
    for step in part.steps:
        try:
            steps.append(replace(step, item=with_hashes(next(leaving))) if _leaves(step) else step)
        except ITEM_ERRORS as error:
            steps.append(step.failed(error))
    return KindSteps(part.kind, tuple(steps))
