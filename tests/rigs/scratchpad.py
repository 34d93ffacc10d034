"""A kind that ccsync does not have: one file in the config directory, of which the incoming version wins."""

import contextlib
from dataclasses import dataclass

from ccsync.kinds import KINDS
from ccsync.kinds.base import Kind, Step
from ccsync.machine.edits import Edit, Stamp, Transaction
from ccsync.machine.listing import Found
from ccsync.model.inventory import Want
from ccsync.model.items import Item
from ccsync.model.place import join
from ccsync.model.results import outcome

SCRATCHPAD = "scratchpad.txt"


class Scratchpad(Item, frozen=True, kw_only=True):
    kind = "scratchpad"


@dataclass(frozen=True, kw_only=True)
class ScratchpadStep(Step):
    expected: Stamp | None = None


class ScratchpadKind(Kind[Scratchpad, ScratchpadStep]):
    item_type = Scratchpad

    def collect(self, inventory, selection):
        file = _file_on(inventory)
        return [Scratchpad(id="scratchpad", place=inventory.base, files={SCRATCHPAD: file})] if file else []

    def pick(self, stored, selection):
        return stored

    def plan(self, items, transfer, earlier):
        steps, present = [], _file_on(transfer.dest)
        for item in sorted(items, key=lambda item: item.mtime)[-1:]:
            if not present:
                action, effect = "created", "creates"
            elif present.sha256 == item.files[SCRATCHPAD].sha256:
                action, effect = "unchanged", "none"
            else:
                action, effect = "updated", "changes"
            expected = present and (present.size, present.mtime)
            steps.append(ScratchpadStep(item=item, outcomes=(outcome(item, action),), effect=effect, expected=expected))
        return steps

    def apply(self, steps, transfer, writer, earlier):
        return [step if step.effect == "none" else _write(step, transfer, writer) for step in steps]


def _path_on(inventory):
    return join(inventory.base.style, inventory.base.config_dir, SCRATCHPAD)


def _file_on(inventory):
    (stat,) = inventory.files.stat([_path_on(inventory)])
    return inventory.describe([Found(_path_on(inventory), stat)])[0] if stat else None


def _write(step, transfer, writer):
    with transfer.source.fetch([Want(step.item, SCRATCHPAD)]) as (content,):
        edit = Edit(_path_on(transfer.dest), content, step.expected)
        transaction = Transaction((step.item.id,), step.item.title, [edit])
        writer.commit([transaction])
    return step.failed(transaction.error) if transaction.error else step


@contextlib.contextmanager
def knowing_scratchpads(kind=ScratchpadKind):
    """Within the block, ccsync in this process is a release that has the kind."""
    KINDS.append(kind())
    try:
        yield
    finally:
        KINDS.pop()
