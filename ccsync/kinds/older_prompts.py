"""Older prompts: the lines of `history.jsonl` whose transcripts are gone. They travel with the set-up."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.claude.history import KnownPrompts, PromptLines, described, unknown_lines, without_sessions
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.files.interface import raise_first
from ccsync.files.spool import Spool, Spooled
from ccsync.kinds.base import Kind, Step, StoreContents, Transfer
from ccsync.kinds.prompts import add_pastes, appending_prompts, missing_pastes, pastes_of
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Content, Want
from ccsync.model.items import File, Item, item_id
from ccsync.model.names import HISTORY, PASTES, is_of_prompts, is_session_file
from ccsync.model.request import Request, Selection
from ccsync.model.results import failure, outcome
from ccsync.model.text import count_text


class _StoredDetails(Struct):
    count: int
    first: str


class OlderPrompts(Item, frozen=True, kw_only=True):
    """Those of one project on one machine, with the texts that were pasted into them."""

    kind = "older-prompts"
    stored_details = _StoredDetails

    count: int
    first: str  # a hash of the first one, which changes if the history is cleared

    @property
    def title(self) -> str:
        return count_text(self.count, "older prompt")


@dataclass(frozen=True, kw_only=True)
class OlderPromptsStep(Step):
    lines: Spooled | None = None  # those that the machine lacks, if any


class OlderPromptsKind(Kind[OlderPrompts, OlderPromptsStep]):
    item_type = OlderPrompts

    def collect(self, machine: Machine, selection: Selection) -> list[OlderPrompts]:
        if not selection.request.setup or HISTORY not in machine.listing.areas[""]:
            return []
        by_project = machine.history.without_sessions(machine.listing.transcripts)
        items = []
        for project, place in sorted(machine.places_of(each for each in by_project if "\0" not in each).items()):
            if selection.wants_project(place):
                own_id = item_id(OlderPrompts.kind, machine.label, place.config_dir, project)
                pastes = pastes_of(machine, by_project[project])
                item = OlderPrompts(id=own_id, place=place, files=pastes, count=0, first="")
                items.append(_with_lines(item, by_project[project]))
        return items

    def pick(self, stored: list[OlderPrompts], selection: Selection) -> list[OlderPrompts]:
        return super().pick(stored, selection) if selection.request.setup else []

    def plan(self, items: list[OlderPrompts], transfer: Transfer, earlier: Sequence[Step]) -> list[OlderPromptsStep]:
        if not items:
            return []
        known, steps = KnownPrompts(transfer.machine.history.whole()()), []
        matches = transfer.match_projects(items)
        with transfer.source.fetch([Want(item, HISTORY) for item in items]) as contents:
            for item, match, content in zip(items, matches, contents, strict=True):
                try:
                    if isinstance(match, ItemError):
                        raise match
                    lines = _lacking(content, known, match.place.project, transfer.machine)
                except ITEM_ERRORS as error:
                    steps.append(OlderPromptsStep(item=item, outcomes=(failure(item, error),)))
                    continue
                done = outcome(item, "appended" if lines.size else "unchanged", match.place.project, lines.size)
                steps.append(OlderPromptsStep(item=item, outcomes=(done,), lines=lines if lines.size else None))
        return steps

    def apply(
        self, steps: Sequence[OlderPromptsStep], transfer: Transfer, earlier: Sequence[Step]
    ) -> list[OlderPromptsStep]:
        if not steps:
            return []
        machine, lines = transfer.machine, [step.lines for step in steps if step.lines]
        try:
            add_pastes(missing_pastes([step.item for step in steps if not step.is_unfinished], machine), transfer)
            transactions = appending_prompts(lines, machine)
            machine.commit(transactions, transfer.journal)
            raise_first([transaction.error for transaction in transactions])
        except ITEM_ERRORS as error:
            return [step.failed(error) if step.lines else step for step in steps]
        if lines:  # a store may still have these sessions, which must not bring the same prompts again
            machine.history.refresh()
        return list(steps)

    def plan_storing(self, items: list[OlderPrompts], contents: StoreContents, request: Request) -> list[Step]:
        left_out = {*contents.forgotten, *contents.vanished} - contents.heads.keys()
        allowed = [_without_sessions(item, left_out) if left_out else item for item in items]
        return super().plan_storing([item for item in allowed if item.count], contents, request)

    def check(self, item: OlderPrompts) -> None:
        if HISTORY not in item.files or not all(is_of_prompts(name) and is_session_file(name) for name in item.files):
            raise BadBundle("has prompts in a form that is not known")

    def superseded(self, heads: Sequence[OlderPrompts]) -> set[str]:
        """A history only grows, so a longer one with the same start has all that a shorter one has."""
        longest: dict[tuple[str, str], int] = {}
        for head in heads:
            longest[head.id, head.first] = max(head.count, longest.get((head.id, head.first), 0))
        return {head.version for head in heads if head.count < longest[head.id, head.first]}


def _lacking(content: Content, known: KnownPrompts, project: str, machine: Machine) -> Spooled:
    with Spool() as spool:
        incoming = spool.keep(content())  # none of it may count as known if its end turns out to be damaged
        return machine.spool.keep(unknown_lines(incoming(), known, project))


def _with_lines(item: OlderPrompts, lines: PromptLines) -> OlderPrompts:
    file = File(lines.size, 0, lines.sha256, generated=lines.content)
    return replace(item, files=item.files | {HISTORY: file}, count=lines.line_count, first=lines.first_sha256[:16])


def _without_sessions(item: OlderPrompts, session_ids: Collection[str]) -> OlderPrompts:
    lines = described(lambda: without_sessions(item.files[HISTORY].generated(), session_ids))
    needed = {PASTES + name: item.files[PASTES + name] for name in lines.pastes if PASTES + name in item.files}
    return _with_lines(replace(item, files=needed), lines)
