"""Code: each branch's unpushed commits and uncommitted changes. `docs/code.md` has the rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.errors import ITEM_ERRORS
from ccsync.git.change import Unfinished
from ccsync.kinds.base import Clues, Kind, Report, Step, StoreContents, Transfer, Undoing, as_skip
from ccsync.kinds.code.apply import apply_update
from ccsync.kinds.code.cloning import clone_missing
from ccsync.kinds.code.item import LFS_FOLDER, Code
from ccsync.kinds.code.left_behind import left_behind_notes
from ccsync.kinds.code.plan import CodeStep, plan_code
from ccsync.kinds.code.sender import Expired, Sender
from ccsync.kinds.code.storing import is_news, plan_storing, yields_to
from ccsync.kinds.code.take import take_snapshots
from ccsync.kinds.code.undo import checkout_in, undo_entry
from ccsync.machine.clones import Clone
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Content, Inventory
from ccsync.model.items import Item
from ccsync.model.request import Request, Selection
from ccsync.model.results import Note, Outcome, failure


class CodeKind(Kind[Code, CodeStep]):
    item_type = Code
    names_its_base = True  # a git bundle is made for one base

    def collect(self, inventory: MachineInventory, selection: Selection) -> list[Code]:
        return take_snapshots(inventory, selection) if selection.request.code.travels else []

    def pick(self, stored: list[Code], selection: Selection) -> list[Code]:
        if not selection.request.code.travels:
            return []
        projects = {name for session in selection.sessions for name in session.place.names}
        return [code for code in stored if code.place.names & projects]

    def unpicked_note(self, stored: list[Code], request: Request) -> Note | None:
        return None if request.code.travels else Note("The bundle also holds uncommitted code. Add --code to take it.")

    def without_folders(self, item: Code, folders: Sequence[str]) -> Code | None:
        """Commits cannot be cut. Code that arrives is looked at by the plan, once its objects are there."""
        return None if isinstance(item.sender, Sender) and item.sender.has_changes_in(item.work, folders) else item

    def add_clues(self, items: list[Code], clues: Clues, inventory: MachineInventory, request: Request) -> None:
        # A worktree that has been removed is made again only for a session that is asked for.
        is_asked_for = bool(request.scope.names or request.sessions.wanted)
        for code in sorted(items, key=lambda code: (not code.parked, code.snapshot.time)):
            if not code.parked or (is_asked_for and not code.deleted):
                clues.can_make[code.place.root] = code.work.key

    def before_planning(self, offered: Sequence[Item], transfer: Transfer) -> list[Outcome]:
        """What happens to a project's code and local files can be told only in its checkout, so --clone goes first."""
        if not transfer.request.clone:
            return []
        return clone_missing([item for item in offered if item.is_worth_a_clone], transfer)

    def plan(self, items: list[Code], transfer: Transfer, earlier: Sequence[Step]) -> list[CodeStep]:
        # Only a store keeps the code of a deleted branch.
        return plan_code([code for code in items if not (code.deleted and code.sender)], transfer)

    def apply(
        self, steps: Sequence[CodeStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[CodeStep]:
        done = []
        for step in steps:
            try:
                if step.update:
                    apply_update(step.update, transfer, writer.journal)
                done.append(step)
            except Unfinished as error:
                done.append(replace(step.failed(error), has_arrived=False))
            except ITEM_ERRORS as error:
                done.append(replace(step.failed(as_skip(error)), has_arrived=False))
        return done

    def report(self, steps: Sequence[CodeStep], transfer: Transfer, earlier: Sequence[Step]) -> Report:
        notes = []
        for step in steps:
            # A machine tells how its checkout is now. A stored snapshot is worth a word only when it arrives.
            if step.update and (step.item.sender or (step.update.change and step.has_changed)):
                notes += _left_behind(step.item, step.update.route.clone, transfer.request)
        return Report(notes)

    def notes_on_leaving(self, items: list[Code], source: Inventory) -> list[Note]:
        taken = [code for code in items if code.sender]
        return [note for code in taken for note in _left_behind(code, code.sender.clone, code.sender.request)]

    def title_of_entry(self, entry: bytes) -> str:
        return f"code in {checkout_in(entry)}"

    def undo(self, entry: bytes, undoing: Undoing) -> bool:
        return undo_entry(entry, undoing)

    def plan_storing(self, items: list[Code], contents: StoreContents, request: Request) -> list[Step]:
        steps = plan_storing(items, contents)
        for position, step in enumerate(steps):
            if isinstance(step.item, Code) and step.effect == "none":  # what stays behind may be all that has changed
                notes = left_behind_notes(step.item, with_ignored=False, with_setup=request.setup)
                steps[position] = replace(step, notes=tuple(notes))
        return steps

    def packing(self, item: Code) -> Step:
        if item.deleted:
            return Step(item=item, outcomes=())
        try:
            return super().packing(item.sender.packed(item))
        except Expired:
            return Step(item=item, outcomes=())
        except ITEM_ERRORS as error:
            return Step(item=item, outcomes=(failure(item, as_skip(error)),))

    def text_of(self, item: Code, name: str) -> Content | None:
        return None if name.startswith(LFS_FOLDER) else partial(item.sender.patch, item.work)

    def check(self, item: Code) -> None:
        if "\0" in item.work.branch:
            raise BadBundle("does not describe a project properly")
        if not item.has_proper_files:
            raise BadBundle("has code without a git bundle")

    def adds_to(self, item: Code, heads: Mapping[str, Sequence[Item]]) -> bool:
        return is_news(item, heads.get(item.id, ()))

    def superseded(self, heads: Sequence[Code]) -> set[str]:
        by_repository = defaultdict(list)
        for head in heads:
            by_repository[head.place.identity].append(head)
        found = set()
        for group in by_repository.values():
            for head in group:
                if any(yields_to(head, other) for other in group if head.lineage or other.id == head.id):
                    found.add(head.version)
        return found


def checkouts_with_code(steps: Sequence[Step]) -> set[str]:
    """Returns the destination's checkouts that these steps leave with all of the source's work."""
    return {
        step.match.place.checkout for step in steps if isinstance(step, CodeStep) and step.match and step.has_arrived
    }


def checkouts_told_of(steps: Sequence[Step]) -> set[str]:
    """Returns the destination's checkouts of which these steps tell how they stand."""
    return {step.match.place.checkout for step in steps if isinstance(step, CodeStep) and step.match and step.outcomes}


def _left_behind(code: Code, clone: Clone, request: Request) -> list[Note]:
    """Names what a snapshot lacks. The ignored files are named once for each clone."""
    notes_of = partial(left_behind_notes, code, with_setup=request.setup)
    notes = notes_of(with_ignored=not clone.state.told_of_ignored)
    if not (request.in_background or request.dry_run) and len(notes) > len(notes_of(with_ignored=False)):
        with clone.editing() as state:
            state.told_of_ignored = True
    return notes
