"""Names the files that changed in the same place on two machines, until the user has settled them."""

from collections.abc import Sequence

from msgspec import Struct

from ccsync.machine.inventory import MachineInventory
from ccsync.model.records import FILE, FileRecord
from ccsync.model.results import Note
from ccsync.model.text import names_text

HOW_TO_SETTLE = "Make the file as you want it, and delete the other version. That settles it on every machine."


class Unsettled(Struct, frozen=True):
    path: str
    other: str  # the path of the other version
    keys: Sequence[str] = ()  # of settings

    @property
    def text(self) -> str:
        what = f"{names_text(self.keys)} in {self.path}" if self.keys else self.path
        return f"{what} changed on two machines. The other version is {self.other}."

    @property
    def note(self) -> Note:
        return Note(f"{self.text} {HOW_TO_SETTLE}")


def unsettled(inventory: MachineInventory) -> list[Unsettled]:
    records = inventory.sync_state.records.with_prefix(FILE, FileRecord)
    found = [
        Unsettled(path, each.path, each.keys) for path, record in records.items() for each in record.collisions.values()
    ]
    return [
        each for each, stat in zip(found, inventory.files.stat([each.other for each in found]), strict=True) if stat
    ]
