"""Older prompts: the lines of `history.jsonl` whose transcripts are gone. They travel with the set-up."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.claude.history import by_session, keys_of, pastes_in, unknown_lines, without_session
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.files.interface import raise_first
from ccsync.files.streams import from_bytes
from ccsync.kinds.base import Delivery, Kind, Step, StoreContents
from ccsync.kinds.prompts import add_pastes, appending_prompts, missing_pastes, pastes_of
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Want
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
    lines: bytes = b""  # those that the machine lacks


class OlderPromptsKind(Kind[OlderPrompts, OlderPromptsStep]):
    item_type = OlderPrompts

    def collect(self, machine: Machine, selection: Selection) -> list[OlderPrompts]:
        if not selection.request.setup or HISTORY not in machine.listing.areas[""]:
            return []
        by_project = without_session(machine.history.data, machine.listing.transcripts)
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

    def plan(self, items: list[OlderPrompts], delivery: Delivery, earlier: Sequence[Step]) -> list[OlderPromptsStep]:
        if not items:
            return []
        known, steps = keys_of(delivery.machine.history.data), []
        delivery.prefetch([Want(item, HISTORY) for item in items])
        for item, match in zip(items, delivery.match_projects(items), strict=True):
            try:
                if isinstance(match, ItemError):
                    raise match
                lines = unknown_lines(delivery.read(Want(item, HISTORY)), known, match.place.project)
            except ITEM_ERRORS as error:
                steps.append(OlderPromptsStep(item=item, outcomes=(failure(item, error),)))
                continue
            done = outcome(item, "appended" if lines else "unchanged", match.place.project, len(lines))
            steps.append(OlderPromptsStep(item=item, outcomes=(done,), lines=lines))
        return steps

    def apply(
        self, steps: Sequence[OlderPromptsStep], delivery: Delivery, earlier: Sequence[Step]
    ) -> list[OlderPromptsStep]:
        if not steps:
            return []
        machine, lines = delivery.machine, b"".join(step.lines for step in steps)
        try:
            add_pastes(missing_pastes([step.item for step in steps if not step.is_unfinished], machine), delivery)
            transactions = appending_prompts(lines, machine)
            machine.commit(transactions, delivery.journal)
            raise_first([transaction.error for transaction in transactions])
        except ITEM_ERRORS as error:
            return [step.failed(error) if step.lines else step for step in steps]
        # A store may still have these sessions, which must not bring the same prompts again.
        for session_id, added in by_session(lines).items():
            machine.history.lines[session_id] = machine.history.lines.get(session_id, b"") + added
        return list(steps)

    def plan_storing(self, items: list[OlderPrompts], contents: StoreContents, request: Request) -> list[Step]:
        allowed = [_without_sessions(item, contents.forgotten) if contents.forgotten else item for item in items]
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


def _with_lines(item: OlderPrompts, lines: bytes) -> OlderPrompts:
    file = File(len(lines), 0, hashlib.sha256(lines).hexdigest(), generated=from_bytes(lines))
    first = hashlib.sha256(lines.partition(b"\n")[0]).hexdigest()[:16]
    return replace(item, files=item.files | {HISTORY: file}, count=lines.count(b"\n"), first=first)


def _without_sessions(item: OlderPrompts, session_ids: Mapping[str, bytes]) -> OlderPrompts:
    lines = b"".join(without_session(b"".join(item.files[HISTORY].generated()), session_ids).values())
    needed = {PASTES + name: item.files[PASTES + name] for name in pastes_in(lines) if PASTES + name in item.files}
    return _with_lines(replace(item, files=needed), lines)
