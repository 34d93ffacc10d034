"""A whole kind, to copy into `ccsync/kinds/`: one file in the config directory, of which the side that changed wins."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.kinds.base import Effect, Kind, Step, Transfer
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.listing import Found
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Want
from ccsync.model.items import File, Item, item_id
from ccsync.model.lineage import Descent, advanced, descent, joined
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

    def adds_to(self, item: Scratchpad, heads: Mapping[str, Sequence[Item]]) -> bool:
        """That a conflict has been settled is news too, although the store has the version that won."""
        is_news = all(not _marks(item) <= _marks(head) for head in heads.get(item.id, ()))
        return is_news or super().adds_to(item, heads)


def _marks(item: Item) -> set[str]:
    lineage = item.files[SCRATCHPAD].lineage
    return set(lineage.marks) if lineage else set()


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
    return replace(file, lineage=advanced(inventory.sync_state.lineage(path), file.sha256))


def _step_for(item: Scratchpad, present: File | None, dest: MachineInventory) -> ScratchpadStep:
    incoming = item.files[SCRATCHPAD]
    known = present.lineage if present else dest.sync_state.lineage(dest.listing.path(SCRATCHPAD))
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
    lineage = joined(advanced(incoming.lineage, incoming.sha256), known)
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
        writer.set_lineage(path, lineage)
    return step
