"""Removals: each `ccsync rm`. They go with every transfer, and take the session off each machine that they reach."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.kinds.base import Kind, Report, Step, StoreContents, Transfer
from ccsync.kinds.removals.apply import apply_removals, drop_earlier_snapshots
from ccsync.kinds.removals.plan import RemovalStep, plan_removals, recorded_removals
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.writer import Writer
from ccsync.model.items import Item
from ccsync.model.names import is_id
from ccsync.model.removals import KEPT_DAYS, Removal
from ccsync.model.request import Command, Request, Selection
from ccsync.model.results import Note


class RemovalKind(Kind[Removal, RemovalStep]):
    item_type = Removal

    def collect(self, inventory: MachineInventory, selection: Selection) -> list[Removal]:
        return [] if selection.request.is_with_bundle else recorded_removals(inventory)

    def pick(self, stored: list[Removal], selection: Selection) -> list[Removal]:
        return [] if selection.request.is_with_bundle else stored

    def plan(self, items: list[Removal], transfer: Transfer, earlier: Sequence[Step]) -> list[RemovalStep]:
        return plan_removals(items, transfer)

    def apply(
        self, steps: Sequence[RemovalStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[RemovalStep]:
        return apply_removals(steps, transfer, writer)

    def finish(self, steps: Sequence[RemovalStep], transfer: Transfer, writer: Writer, applied: Sequence[Step]) -> None:
        drop_earlier_snapshots(steps, writer)

    def report(self, steps: Sequence[RemovalStep], transfer: Transfer, earlier: Sequence[Step]) -> Report:
        removed = [step for step in steps if any(each.action == "removed" for each in step.outcomes)]
        rerun = transfer.request.rerun.one_way(Command.PULL)
        if not removed or not rerun.where:
            return Report()
        line = replace(rerun, command=Command.PULL, options=()).for_session(removed[0].item.session[:8])
        return Report([Note(f"For {KEPT_DAYS} days, a pull by name brings a removed session back: `{line}`")])

    def plan_storing(self, items: list[Removal], contents: StoreContents, request: Request) -> list[Step]:
        # The background deletes nothing from a store, so a purge waits there for a command that can carry it out.
        due = [item for item in items if not (request.in_background and item.is_purge and not item.is_lifted)]
        return [self.storing(item, ()) for item in due if self.adds_to(item, contents.heads)]

    def check(self, item: Removal) -> None:
        if item.files or not all(map(is_id, (item.session, *item.earlier_ids))) or item.inherited < 0:
            raise BadBundle("has a removal in a form that is not known")

    def adds_to(self, item: Removal, heads: Mapping[str, Sequence[Item]]) -> bool:
        stored = [head for head in heads.get(item.id, ()) if isinstance(head, Removal)]
        return not any(head.is_lifted or (not item.is_lifted and head.is_purge >= item.is_purge) for head in stored)

    def can_build_on(self, item: Removal, base: Removal, continues: Callable[[str], bool]) -> bool:
        return False
