"""Tells a loss from what the user has done: a wiped folder, a file made anew in it, or a restore from a backup.

What may be lost is held. It neither travels nor comes back until the user decides.
"""

import contextlib
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ccsync.claude.settings import SETTINGS
from ccsync.files.interface import read_small
from ccsync.kinds.file_sets.item import FileSet
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.record_log import encoded
from ccsync.model.lineage import Lineage, is_earlier_version, mark, stamped
from ccsync.model.place import pure
from ccsync.model.records import FILE, SESSION, FileRecord
from ccsync.model.request import Command, Request
from ccsync.model.results import Note
from ccsync.model.text import count_text, names_text
from ccsync.model.text_merge import MAX_BYTES, decoded

MANY = 20


def with_losses(
    inventory: MachineInventory, file_set: FileSet, gone: Mapping[str, FileRecord]
) -> tuple[FileSet, set[str]]:
    """Returns the set with what may be a loss among its files, and those of the `gone` ones that are held."""
    last = {}
    for name, file in file_set.files.items():
        record = inventory.sync_state.file_record(file.path, file_set.recorded[name].lineage.mark)
        if record and file_set.can_be_deleted(name):
            last[name] = record
    changed = {name: each for name, each in last.items() if each.lineage.mark != file_set.recorded[name].lineage.mark}
    if not (gone or changed):
        return file_set, set()
    contents = {mark(file.sha256) for file in file_set.files.values()}
    new = [name for name, record in gone.items() if not record.is_held]
    # The others were renamed. `mark` drops the executable bit, which a rename may have changed too.
    lost = [name for name in new if mark(gone[name].lineage.mark) not in contents]
    remade = {name for name, record in changed.items() if record.is_held}
    went_back = _gone_back(file_set, {name: changed[name] for name in changed.keys() - remade}, is_any_lost=bool(lost))
    edited = changed.keys() - remade - went_back if lost or file_set.is_in_project else ()
    unrelated = {name for name in edited if _shares_nothing(inventory, file_set, name, changed[name].lineage)}
    missing = _missing_tops(inventory, file_set, new)
    remaining = len(last) - len(remade | unrelated)
    if went_back or (lost and _looks_wiped(inventory, file_set, len(lost) + len(unrelated), remaining, bool(missing))):
        held, remade = set(gone), remade | went_back | unrelated
    else:
        held = {name for name in gone if name not in new or name in missing or name == SETTINGS}
        # After `git clean`, the client writes the local settings anew, with the one rule that it has just been given.
        remade |= {name for name in unrelated if file_set.is_in_project and len(_live_keys(last[name].lineage)) > 1}
    return _with_remade(inventory, file_set, {name: last[name] for name in remade}), held


def _gone_back(file_set: FileSet, changed: Mapping[str, FileRecord], *, is_any_lost: bool) -> set[str]:
    """Returns the files that a restore has put back to an earlier version. One alone is the user's choice."""
    found = {
        name
        for name, record in changed.items()
        if not file_set.is_settings(name)
        and is_earlier_version(record.lineage, file_set.recorded[name].lineage.mark, file_set.files[name].mtime)
    }
    replaces_any = any(not changed[name].lineage.is_deleted for name in found)
    return found if replaces_any and (is_any_lost or len(found) > 1) else set()


def _shares_nothing(inventory: MachineInventory, file_set: FileSet, name: str, last: Lineage) -> bool:
    """Whether a file has new lines or settings, and none of those that it had."""
    if last.is_deleted:
        return False
    if file_set.is_settings(name):
        now = _live_keys(file_set.recorded[name].lineage)
        return bool(now) and now.isdisjoint(_live_keys(last))
    path = file_set.files[name].path
    base = next((each for each in inventory.sync_state.bases.of(path) if each.lineage.mark == last.mark), None)
    text = decoded(read_small(inventory.files, [path], MAX_BYTES)[0] or b"")
    if not (base and text):
        return False
    own = {each for each, line in zip(text.hashes, text.lines, strict=True) if line.strip() and line[0] != "#"}
    return bool(own) and own.isdisjoint(base.lines)


def _live_keys(lineage: Lineage) -> set[str]:
    return {key for key, each in lineage.keys.items() if not each.is_deleted}


def _missing_tops(inventory: MachineInventory, file_set: FileSet, names: Sequence[str]) -> set[str]:
    """Returns those of the files whose top folder is missing."""
    folders = list(set(map(file_set.top_folder_of, names)))
    stats = dict(zip(folders, inventory.files.stat(folders, follow=True), strict=True)) if folders else {}
    return {name for name in names if not stats[file_set.top_folder_of(name)]}


def _looks_wiped(inventory: MachineInventory, file_set: FileSet, lost: int, remaining: int, lacks_a_top: bool) -> bool:
    """Whether files have gone the way that they do when their folder is emptied, or made anew."""
    if lost <= remaining:
        return False
    if lost > MANY or (not remaining and (lost > 1 or file_set.is_in_project)):
        return True
    if file_set.topic != "memory":
        return not file_set.is_in_project and (
            lacks_a_top or (not remaining and "projects" not in inventory.listing.areas[""])
        )
    # The client makes the folder again after a purge, which takes the sessions too.
    names = inventory.listing.folder(pure(file_set.place.style, file_set.folder).parent.name)
    has_older_session = any(inventory.sync_state.records.raw(SESSION + name.removesuffix(".jsonl")) for name in names)
    return lost > 1 and not has_older_session


def _with_remade(inventory: MachineInventory, file_set: FileSet, last: Mapping[str, FileRecord]) -> FileSet:
    """Holds these files. Each gets the lineage that it has if there was a loss: one that has nothing of the last."""

    def fresh(lineage: Lineage, mtime: float) -> Lineage:
        keys = {key: fresh(each, mtime) for key, each in lineage.keys.items() if not each.is_deleted}
        return stamped(Lineage(keys=keys, form=lineage.form), lineage.mark, inventory.sync_state.author, mtime)

    files, remade = dict(file_set.files), {}
    for name in last:
        file = files.pop(name)
        remade[name] = replace(file, lineage=fresh(file_set.recorded[name].lineage, file.mtime))
    recorded = file_set.recorded | {name: replace(record, is_held=True) for name, record in last.items()}
    return replace(file_set, files=files, remade=remade, recorded=recorded)


def keep_held(inventory: MachineInventory, file_sets: Sequence[FileSet]) -> None:
    """Notes which files are held, so that they stay so when their folder is there again."""
    records = {FILE + each.path_of(name): encoded(each.recorded[name]) for each in file_sets for name in each.held}
    with contextlib.suppress(OSError):  # a source may be read-only
        inventory.sync_state.records.save(records)


def held_paths(inventory: MachineInventory) -> list[str]:
    return [
        path for path, record in inventory.sync_state.records.with_prefix(FILE, FileRecord).items() if record.is_held
    ]


def held_note(inventory: MachineInventory, file_set: FileSet, request: Request) -> Note:
    what = "vanished or got other content" if file_set.remade else "vanished"
    text = (
        f"{count_text(len(file_set.held), 'file')} {what} in {file_set.folder} on {inventory.label}: "
        f"{names_text(file_set.held)}. That may be a loss, so the other copies stay as they are."
    )
    if not request.rerun.can_name_sessions:
        return Note(text, is_warning=True)
    rerun = replace(request.rerun, sessions=())
    restoring = replace(rerun, command=Command.PULL if inventory.is_here else Command.PUSH)
    confirming = rerun if inventory.is_here else rerun.one_way(Command.PULL)
    text += " The first command brings back what was there, and keeps what is new. The second says that it was meant."
    return Note(text, (restoring.line(), confirming.adding("--delete-missing")), is_warning=True)
