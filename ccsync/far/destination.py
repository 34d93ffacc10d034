"""A machine as the destination of a push, where its own ccsync plans and applies."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ccsync.far import methods
from ccsync.far.contents import received
from ccsync.far.ends import likely_ends
from ccsync.far.machine import FarMachine
from ccsync.far.methods import Push, Pushed
from ccsync.far.offering import Offering
from ccsync.files.spool import Spool
from ccsync.kinds import KINDS
from ccsync.kinds.base import Step
from ccsync.machine.edits import Stamp
from ccsync.machine.journal import FileEntry, Header, Journal, KindEntry, decode_entry
from ccsync.model import limits
from ccsync.model.inventory import Content, Inventory
from ccsync.model.items import Item, Session
from ccsync.model.presence import Presence
from ccsync.model.request import Request
from ccsync.model.results import Result
from ccsync.transfer.gate import Offer, items_of
from ccsync.transfer.plan import KindSteps, Plan
from ccsync.transfer.project_map import ProjectMap

_RECENT_SECONDS = 3600  # such a session has most likely a new turn


class FarPlan(Plan, frozen=True):
    """The far side's plan. Unless it is a dry run's, that side has carried it out at once, to spare a round trip."""

    pushed: Pushed

    def already_queued(self) -> set[str]:
        return self.pushed.already_queued


class FarDestination(contextlib.ExitStack):
    """Keeps here what belongs to the user's command: the journal, the project map and the questions."""

    _offering: Offering

    def __init__(self, far: FarMachine, state: Path, journal: Journal, presence: Presence | None) -> None:
        super().__init__()
        self.label = far.label
        self._link = far.link
        self._url = far.url
        self._journal = journal
        self._presence = presence
        self._project_map = ProjectMap(state)
        self.callback(self._link.forget, methods.CHOOSE, methods.CONFIRM, methods.RECORD)

    def plan(self, source: Inventory, offers: Sequence[Offer], request: Request) -> FarPlan:
        self._link.handle(methods.CHOOSE, lambda asked: request.ui.choose(*asked))
        self._link.handle(methods.CONFIRM, lambda asked: request.ui.confirm(*asked))
        self._offering = self.enter_context(contextlib.closing(Offering(self._link, source)))
        items = items_of(offers)
        offered = self._offering.offer(items, "push")
        recent = {
            each.handle: item
            for each, item in zip(offered, items, strict=True)
            if each.description and isinstance(item, Session) and item.mtime > time.time() - _RECENT_SECONDS
        }
        states = zip(recent, source.git_states(list(recent.values())), strict=True)
        if not request.dry_run:
            self._journal.begin(self.label, self._url)
            self._link.handle(methods.RECORD, self._record)
        others = {each.handle: item for each, item in zip(offered, items, strict=True) if not item.is_primary}
        ends = likely_ends(source, {**recent, **others}) if request.is_of_a_turn else []
        push = Push(request, request.ui.can_ask, offered, self._presence, self._project_map.saved, list(states), ends)
        return self._as_plan(source, request, self._link.call(methods.PUSH, push))

    def apply(self, plan: FarPlan) -> FarPlan:
        self._note_matches(plan.pushed, [step.item for step in plan.steps])
        return plan

    def report(self, plan: FarPlan) -> Result:
        return replace(
            plan.pushed.result, source=plan.source.label, destination=self.label, dry_run=plan.request.dry_run
        )

    def _as_plan(self, source: Inventory, request: Request, pushed: Pushed) -> FarPlan:
        steps: dict[str, list[Step]] = defaultdict(list)
        for each in pushed.steps:
            item = self._offering.item(each.handle, Item)
            steps[item.kind].append(Step(item=item, outcomes=each.outcomes, effect=each.effect, dest_id=each.dest_id))
        parts = tuple(KindSteps(kind, tuple(steps[kind.item_type.kind])) for kind in KINDS)
        return FarPlan(source, request, parts, pushed)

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
