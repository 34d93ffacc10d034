"""A machine as the destination of a push, where its own ccsync plans and applies."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ccsync.far import methods
from ccsync.far.contents import received
from ccsync.far.methods import Push, Pushed
from ccsync.far.offering import Offering
from ccsync.far.source import LinkedSource
from ccsync.files.spool import Spool
from ccsync.kinds import KINDS
from ccsync.kinds.base import Step
from ccsync.machine.edits import Stamp
from ccsync.machine.journal import FileEntry, Header, Journal, KindEntry, decode_entry
from ccsync.model import limits
from ccsync.model.endpoint import Content, Source
from ccsync.model.items import Item
from ccsync.model.presence import Presence
from ccsync.model.request import Request
from ccsync.model.results import Result
from ccsync.transfer.gate import Offer
from ccsync.transfer.plan import KindSteps, Plan
from ccsync.transfer.project_map import ProjectMap


@dataclass(frozen=True)
class FarPlan(Plan):
    """The far side plans and applies in one go, which saves a round trip. Only a dry run's steps come back."""

    offers: Sequence[Offer]
    pushed: Pushed | None = None

    def already_queued(self) -> set[str]:
        return self.pushed.already_queued if self.pushed else set()


class FarDestination:
    """Keeps here what belongs to the user's command: the journal, the project map and the questions."""

    def __init__(self, far: LinkedSource, state: Path, journal: Journal, presence: Presence | None) -> None:
        self._link, self._url, self._journal, self._presence = far.link, far.url or "", journal, presence
        self._project_map = ProjectMap(state)
        self.label, self.is_private = far.label, True

    def opened(self, request: Request) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def plan(self, source: Source, offers: Sequence[Offer], request: Request) -> FarPlan:
        plan = FarPlan(source, request, (), offers)
        return self._pushed(plan) if request.dry_run else plan

    def apply(self, plan: FarPlan) -> FarPlan:
        self._journal.begin(self.label, self._url)
        self._link.handle(methods.RECORD, self._record)
        return self._pushed(plan)

    def report(self, plan: FarPlan) -> Result:
        assert plan.pushed
        return replace(
            plan.pushed.result, source=plan.source.label, destination=self.label, dry_run=plan.request.dry_run
        )

    def _pushed(self, plan: FarPlan) -> FarPlan:
        items, ui = [item for offer in plan.offers for item in offer.items], plan.request.ui
        with self._offering(plan) as offering:
            offered = offering.offer(items, "push")
            push = Push(plan.request, ui.can_ask, offered, self._presence, self._project_map.saved)
            pushed = self._link.call(methods.PUSH, push)
            steps = [
                Step(
                    item=offering.item(each.handle, Item),
                    outcomes=each.outcomes,
                    effect=each.effect,
                    dest_id=each.dest_id,
                )
                for each in pushed.steps
            ]
        if not plan.request.dry_run:
            self._note_matches(pushed, items)
        parts = [
            KindSteps(kind, tuple(each for each in steps if isinstance(each.item, kind.item_type))) for kind in KINDS
        ]
        return dataclasses.replace(plan, parts=tuple(parts), pushed=pushed)

    @contextlib.contextmanager
    def _offering(self, plan: FarPlan) -> Iterator[Offering]:
        link, ui = self._link, plan.request.ui
        link.handle(methods.CHOOSE, lambda asked: ui.choose(*asked))
        link.handle(methods.CONFIRM, lambda asked: ui.confirm(*asked))
        try:
            with contextlib.closing(Offering(link, plan.source)) as offering:
                yield offering
        finally:
            link.forget(methods.CHOOSE, methods.CONFIRM, methods.RECORD)

    def _note_matches(self, pushed: Pushed, items: Sequence[Item]) -> None:
        roots = {item.place.root for item in items}
        for place, url, root, repository in pushed.matches:
            if url == self._url or (not url and root in roots):  # there, and back to where it came from
                self._project_map.note(place, url, root, repository)
        self._project_map.save()

    def _record(self, asked: tuple[list[bytes], list[int]]) -> None:
        lines, with_bytes = asked
        entries = list(map(self._entry, lines))
        with Spool() as spool:
            sizes, saved = [limits.FILE] * len(with_bytes), dict[int, Content]()
            found = received(self._link.stream(methods.SAVED_BYTES, None), sizes, spool, self._link) if sizes else []
            for position, content in zip(with_bytes, found, strict=True):
                if isinstance(content, Exception):
                    raise content
                saved[position] = content
            self._journal.record([(entry, saved.get(position)) for position, entry in enumerate(entries)])

    def _entry(self, line: bytes) -> msgspec.Struct | msgspec.Raw:
        """Returns an entry for the journal. None can pass for one about another machine, or name a file here."""
        try:
            entry = decode_entry(line)
            if isinstance(entry, KindEntry):
                return msgspec.Raw(msgspec.json.format(line, indent=-1))
            if isinstance(entry, FileEntry):
                return replace(entry, before=_as_sftp_sees(entry.before), after=_as_sftp_sees(entry.after), saved="")
        except (ValueError, OverflowError):
            raise self._link.refusal("an entry for the journal that cannot be read") from None
        if isinstance(entry, Header):
            raise self._link.refusal("an entry for the journal that is about another machine")
        return entry


def _as_sftp_sees(stamp: Stamp | None) -> Stamp | None:
    """`undo` goes over SFTP, which knows only whole seconds."""
    return stamp and (stamp[0], int(stamp[1]))
