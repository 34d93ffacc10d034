"""A whole kind, to copy into `ccsync/kinds/`: one file in the config directory, of which the side that changed wins."""

from collections.abc import Sequence

from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.kinds.base import Effect, Kind, Step, Transfer
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.record_log import encoded
from ccsync.machine.walker import Found
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Want
from ccsync.model.items import File, Item, item_id
from ccsync.model.lineage import Descent, Lineage, descent, joined, mark
from ccsync.model.records import FILE, FileRecord
from ccsync.model.request import Selection
from ccsync.model.results import Action, failure, outcome

SCRATCHPAD = "scratchpad.txt"


class Scratchpad(Item, frozen=True, kw_only=True):
    kind = "scratchpad"


class ScratchpadStep(Step, frozen=True, kw_only=True):
    replaces: File | None = None  # the destination's, as the plan saw it


class ScratchpadKind(Kind[Scratchpad, ScratchpadStep]):
    item_type = Scratchpad

    def collect(self, inventory: MachineInventory, selection: Selection) -> list[Scratchpad]:
        file = _file_in(inventory)
        if file is None:
            return []
        # Every machine's has the same id, so a store keeps them as versions of one item.
        return [Scratchpad(id=item_id(Scratchpad.kind), place=inventory.base, files={SCRATCHPAD: file})]

    def pick(self, stored: list[Scratchpad], selection: Selection) -> list[Scratchpad]:
        return stored  # it belongs to no project, and the default picks by project

    def plan(self, items: list[Scratchpad], transfer: Transfer, earlier: Sequence[Step]) -> list[ScratchpadStep]:
        steps = []
        present = _file_in(transfer.dest)
        for item in items:  # a store has several if two machines have changed it
            step = _step_for(item, present, transfer.dest)
            if step.results:
                present = step.results[0].files[SCRATCHPAD]
            steps.append(step)
        return steps

    def apply(
        self, steps: Sequence[ScratchpadStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[ScratchpadStep]:
        done = [_write(step, transfer, writer) if step.results else step for step in steps]
        transfer.source.remember([step.item for step in done if not step.is_unfinished])
        return done


def _file_in(inventory: MachineInventory) -> File | None:
    """Returns the machine's file, with the versions that it has exchanged and its present one as its lineage."""
    path = inventory.listing.path(SCRATCHPAD)
    stat = inventory.listing.seen(path)
    if stat is None:
        return None
    (file,) = inventory.describe([Found(path, stat)])
    if isinstance(file, Exception):
        inventory.report(file)
        return None
    return replace(file, lineage=inventory.sync_state.lineage(path, mark(file.sha256), file.mtime))


def _step_for(item: Scratchpad, present: File | None, dest: MachineInventory) -> ScratchpadStep:
    incoming = item.files[SCRATCHPAD]
    record = dest.sync_state.file_record(dest.listing.path(SCRATCHPAD))
    known = record.lineage if record else None
    if present:
        known = present.lineage
    relation = descent(incoming.lineage, known)
    if relation is Descent.BOTH_CHANGED and present:
        error = Busy(
            "it has changed on both sides", "To take the other version, delete this one and run the command again."
        )
        return ScratchpadStep(item=item, outcomes=(failure(item, error),), effect="conflicts")
    if relation in (Descent.SAME, Descent.OLDER):  # so a version that was deleted here stays deleted
        return ScratchpadStep(item=item, outcomes=(outcome(item, "unchanged"),))
    action: Action = "updated" if present else "created"
    effect: Effect = "changes" if present else "creates"
    lineage = joined(incoming.lineage or Lineage(), known)
    result = replace(item, place=dest.base, files={SCRATCHPAD: replace(incoming, lineage=lineage, path="")})
    return ScratchpadStep(
        item=item, outcomes=(outcome(item, action),), effect=effect, results=(result,), replaces=present
    )


def _write(step: ScratchpadStep, transfer: Transfer, writer: Writer) -> ScratchpadStep:
    path, old = transfer.dest.listing.path(SCRATCHPAD), step.replaces
    with transfer.source.fetch([Want(step.item, SCRATCHPAD)]) as (content,):
        edit = Edit(path, content, (old.size, old.mtime) if old else None)  # it fails if the file is no longer so
        transaction = Transaction((step.item.id,), step.item.title, [edit])
        writer.commit([transaction])
    if transaction.error:
        return step.failed(transaction.error)
    if lineage := step.results[0].files[SCRATCHPAD].lineage:
        writer.remember(FILE + path, encoded(FileRecord(lineage)))
    return step
