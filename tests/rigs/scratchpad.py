"""A kind that ccsync does not have: one file in the config directory, of which the incoming version wins."""

import contextlib
from dataclasses import dataclass

from ccsync.kinds import KINDS
from ccsync.kinds.base import Kind, Step
from ccsync.machine.edits import Edit, Stamp, Transaction
from ccsync.machine.listing import Found
from ccsync.model.endpoint import Want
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

    def collect(self, machine, selection):
        file = _file_on(machine)
        return [Scratchpad(id="scratchpad", place=machine.base, files={SCRATCHPAD: file})] if file else []

    def pick(self, stored, selection):
        return stored

    def plan(self, items, transfer, earlier):
        steps, present = [], _file_on(transfer.machine)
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

    def apply(self, steps, transfer, earlier):
        return [step if step.effect == "none" else _write(step, transfer) for step in steps]


def _path_on(machine):
    return join(machine.base.style, machine.base.config_dir, SCRATCHPAD)


def _file_on(machine):
    (stat,) = machine.files.stat([_path_on(machine)])
    return machine.describe([Found(_path_on(machine), stat)])[0] if stat else None


def _write(step, transfer):
    with transfer.source.fetch([Want(step.item, SCRATCHPAD)]) as (content,):
        edit = Edit(_path_on(transfer.machine), content, step.expected)
        transaction = Transaction((step.item.id,), step.item.title, [edit])
        transfer.machine.commit([transaction], transfer.journal)
    return step.failed(transaction.error) if transaction.error else step


@contextlib.contextmanager
def knowing_scratchpads(kind=ScratchpadKind):
    """Within the block, ccsync in this process is a release that has the kind."""
    KINDS.append(kind())
    try:
        yield
    finally:
        KINDS.pop()
