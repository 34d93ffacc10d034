"""Code: a checkout's unpushed commits and uncommitted changes.

It replaces what is in a checkout only where that loses nothing. Otherwise it is kept there under a ref.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.errors import ITEM_ERRORS, to_user_error
from ccsync.git.work import NoCheckout
from ccsync.kinds.base import Delivery, Kind, Step, Undoing
from ccsync.kinds.code.apply import apply_step, checkout_in, undo_entry
from ccsync.kinds.code.item import Code, snapshot
from ccsync.kinds.code.plan import CodeStep, as_skip, plan_code
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Content, Source
from ccsync.model.items import Item
from ccsync.model.lineage import Descent, descent
from ccsync.model.names import WORK_BUNDLE
from ccsync.model.request import Request, Selection
from ccsync.model.results import Note, Problem


class CodeKind(Kind[Code, CodeStep]):
    item_type = Code

    def collect(self, machine: Machine, selection: Selection) -> list[Code]:
        if not selection.request.with_code:
            return []
        places = {session.place.checkout: session.place for session in selection.sessions if session.place.project}
        found = []
        for checkout, place in places.items():
            try:
                if machine.files.stat([checkout], follow=True)[0]:
                    found.append(snapshot(machine, replace(place, project=checkout)))
            except ITEM_ERRORS as error:
                # A remote's setting passes over plain folders. Only --code expects every project to have code.
                if selection.request.code or not isinstance(error, NoCheckout):
                    machine.problems.append(Problem(f"code of {checkout}", to_user_error(error)))
        return _last_used_last(found, selection)

    def pick(self, stored: list[Code], selection: Selection) -> list[Code]:
        if not selection.request.with_code:
            return []
        projects = {session.place.identity for session in selection.sessions}
        return _last_used_last([code for code in stored if code.place.identity in projects], selection)

    def unpicked_note(self, stored: list[Code], request: Request) -> Note | None:
        return None if request.code else Note("The bundle also holds uncommitted code. Add --code to take it.")

    def plan(self, items: list[Code], delivery: Delivery, earlier: Sequence[Step]) -> list[CodeStep]:
        return plan_code(items, delivery)

    def apply(self, steps: Sequence[CodeStep], delivery: Delivery, earlier: Sequence[Step]) -> list[CodeStep]:
        done = []
        for step in steps:
            try:
                if step.match:
                    apply_step(step, step.match.place, delivery)
                done.append(step)
            except ITEM_ERRORS as error:
                done.append(step.failed(as_skip(error)))
        delivery.source.remember([step.item for step in done if step.has_arrived])
        return done

    def notes_on_arrival(self, steps: Sequence[CodeStep], delivery: Delivery, earlier: Sequence[Step]) -> list[Note]:
        return self.notes_on_leaving([step.item for step in steps if step.has_arrived and step.switch], delivery.source)

    def notes_on_leaving(self, items: list[Code], source: Source) -> list[Note]:
        notes = []
        for code in items:
            ignored = ", ".join(name for name in code.left_behind if not name.endswith("/"))
            submodules = ", ".join(name for name in code.left_behind if name.endswith("/"))
            if ignored:
                notes.append(Note(f"git ignores these, so they stay behind in {code.place.project}: {ignored}"))
            if submodules:
                notes.append(Note(f"Changes inside submodules stay behind in {code.place.project}: {submodules}"))
        return notes

    def title_of_entry(self, entry: bytes) -> str:
        return f"code in {checkout_in(entry)}"

    def undo(self, entry: bytes, undoing: Undoing) -> bool:
        return undo_entry(entry, undoing)

    def text_of(self, item: Code, name: str) -> Content | None:
        patch: Content | None = item.patch
        return patch

    def check(self, item: Code) -> None:
        if "\0" in item.work.branch:
            raise BadBundle("does not describe a project properly")
        if set(item.files) != {WORK_BUNDLE}:
            raise BadBundle("has code without a git bundle")

    def adds_to(self, item: Code, heads: Mapping[str, Sequence[Item]]) -> bool:
        found = {descent(item.lineage, head.lineage) for head in heads.get(item.id, ()) if isinstance(head, Code)}
        # Work that an old head also has is still news if it takes back what another head added.
        return Descent.OLDER not in found and (Descent.SAME not in found or Descent.NEWER in found)

    def can_build_on(self, item: Code, base: Code, continues: Callable[[str], bool]) -> bool:
        return False


def checkouts_with_code(steps: Sequence[Step]) -> set[str]:
    """Returns the destination's checkouts that these steps leave as the source's are."""
    return {
        step.match.place.checkout for step in steps if isinstance(step, CodeStep) and step.match and step.has_arrived
    }


def _last_used_last(codes: list[Code], selection: Selection) -> list[Code]:
    oldest_first = sorted(selection.sessions, key=lambda session: session.active)
    last_used = {session.place.checkout: session.active for session in oldest_first}
    return sorted(codes, key=lambda code: last_used.get(code.place.checkout, 0))
