"""What is left for the user to do with the set-up files that have arrived."""

import re
from collections.abc import Iterator, Sequence

from ccsync.claude.path_mapping import USUAL_FOLDER, is_in_usual_folder
from ccsync.claude.references import spellings
from ccsync.kinds.base import Transfer
from ccsync.kinds.file_sets.decisions import FileSetStep
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.machine.inventory import MachineInventory
from ccsync.model.text import names_text


def to_do(steps: Sequence[FileSetStep], transfer: Transfer) -> list[str]:
    lines = [*_with_old_paths(transfer.dest, steps), *_to_merge(steps)]
    if any(step.wants_hooks for step in steps) and not transfer.request.hooks_remote:
        lines.append("The other machine pushes each turn by itself. For the same there: ccsync init")
    return lines


def _with_old_paths(inventory: MachineInventory, steps: Sequence[FileSetStep]) -> Iterator[str]:
    """Yields the lines that name scripts and instructions with the source's paths. Only settings are mapped."""
    base, old_paths = inventory.base, {}
    for place in {step.item.place for step in steps if step.item.topic == "setup"}:
        if place.home != base.home and len(place.home) > 3:
            old_paths[f"the old home, {place.home},"] = spellings(place, place.home)
        if not inventory.settings.has_usual_folder and is_in_usual_folder(place):
            old_paths[f"~/.claude to {base.config_dir}"] = [*USUAL_FOLDER, place.config_dir]
    texts = SetupFiles(inventory, ()).texts if old_paths else {}
    for what, spelt in old_paths.items():
        pattern = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, spelt))})[/\\]")
        names = [name for name, text in texts.items() if pattern.search(text) and not name.startswith("agent-memory/")]
        if names:
            yield f"Change {what} in: {names_text(names)}"


def _to_merge(steps: Sequence[FileSetStep]) -> Iterator[str]:
    """Yields the line that names set-up files which were put beside the machine's own, and so are not in force."""
    beside = []
    for step in steps:
        if step.item.is_setup:
            records = [each.record for each in step.decisions if each.collides and each.record and not each.error]
            beside += [collision.path for record in records for collision in record.collisions.values()]
    if beside:
        yield f"Take what you want from these into the files beside them, then delete them: {names_text(beside)}"
