"""Tells which files the user has deleted, and which have vanished in a way that may be a loss. Those are held."""

import contextlib
import hashlib
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ccsync.files.interface import Files
from ccsync.files.streams import from_bytes
from ccsync.kinds.by_key import Keyed, with_keys_stamped
from ccsync.kinds.file_sets.item import FileSet
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.listing import Tree, is_backup
from ccsync.machine.record_log import encoded
from ccsync.model.items import File
from ccsync.model.lineage import DELETED, Lineage, mark, stamped
from ccsync.model.place import Style, join, pure, separator
from ccsync.model.records import FILE, SESSION, FileRecord
from ccsync.model.request import Command, Request
from ccsync.model.results import Note
from ccsync.model.text import count_text, names_text

MANY = 20
_NO_BYTES = hashlib.sha256().hexdigest()


def deleted_file(lineage: Lineage, path: str = "") -> File:
    return File(0, 0, _NO_BYTES, lineage=lineage, path=path, generated=from_bytes(b""))


def with_deletions(
    inventory: MachineInventory, file_sets: Sequence[FileSet], trees: Sequence[Tree], *, delete_missing: bool
) -> list[FileSet]:
    """Returns the sets with the files that they had at their last exchange, and no longer have."""
    unseen = [_unseen(inventory, file_set, tree) for file_set, tree in zip(file_sets, trees, strict=True)]
    paths = [
        file_set.path_of(name)
        for file_set, records in zip(file_sets, unseen, strict=True)
        for name, record in records.items()
        if not record.lineage.is_deleted
    ]
    absent = absent_among(
        inventory.files, inventory.base.style, paths, {f.path for t in trees for f in t.files.values()}
    )
    completed = []
    for file_set, records in zip(file_sets, unseen, strict=True):
        gone = {name: record for name, record in records.items() if file_set.path_of(name) in absent}
        held = set() if delete_missing or not gone else _held(inventory, file_set, gone)
        files, recorded = dict(file_set.files), dict(file_set.recorded)
        for name, record in records.items():
            if name in held:
                recorded[name] = replace(record, is_held=True)
            elif name in gone or record.lineage.is_deleted:
                lineage = _deleted(record.lineage, inventory.sync_state.author) if name in gone else record.lineage
                recorded[name] = replace(record, lineage=lineage, is_held=False)
                files[name] = deleted_file(lineage, file_set.path_of(name))
            else:  # it cannot be reached, or has left the set
                recorded[name] = replace(record, is_held=False)
        completed.append(replace(file_set, files=files, recorded=recorded))
    return completed


def _unseen(inventory: MachineInventory, file_set: FileSet, tree: Tree) -> dict[str, FileRecord]:
    """Returns the records of the set's files that are not in its tree."""
    log, style = inventory.sync_state.records, file_set.place.style
    prefix, found = FILE + join(style, file_set.folder, ""), {}
    for rest in log.keys(prefix) if file_set.folder else ():
        name = rest.replace(separator(style), "/")
        if name not in tree.files and file_set.can_be_deleted(name):
            record = log.get(prefix + rest, FileRecord)
            if record and record.topic == file_set.topic:
                found[name] = record
    return found


def _deleted(lineage: Lineage, author: str) -> Lineage:
    return replace(stamped(lineage, DELETED, author, 0), keys=with_keys_stamped(Keyed({}, lineage.keys), author, 0))


def absent_among(files: Files, style: Style, paths: Sequence[str], present: Collection[str]) -> set[str]:
    """Returns the paths that a listing proves to be missing. One behind a broken link or a closed folder is not.

    Where case does not count, a file that is `present` under another spelling has been renamed.
    """
    if not paths:
        return set()
    spellings = {path.lower() for path in present}
    above = {path: [str(parent) for parent in pure(style, path).parents] for path in paths}
    asked = list({*paths, *(folder for folders in above.values() for folder in folders)})
    stats = dict(zip(asked, files.stat(asked, follow=True), strict=True))
    entries = {}  # for each path: the nearest thing above it that exists, and the name in that which leads on
    for path in paths:
        if stats[path] is None or path.lower() in spellings or ((stat := stats[path]) and stat.kind == "dir"):
            steps = zip(above[path], [path, *above[path]], strict=False)
            entries[path] = next(
                ((folder, pure(style, below).name) for folder, below in steps if stats[folder]), ("", "")
            )
    folders = list({folder for folder, _ in entries.values() if folder})
    listings = dict(zip(folders, files.list_folders(folders), strict=True))
    absent = set()
    for path, (folder, name) in entries.items():
        listing, found = listings.get(folder), stats.get(folder)
        if isinstance(listing, dict) and any(
            map(is_backup, listing)
        ):  # ccsync is replacing a file there, or was stopped
            continue
        is_now_a_folder = isinstance(listing, dict) and name in listing and listing[name].kind == "dir" and stats[path]
        if (isinstance(listing, dict) and name not in listing) or is_now_a_folder or (found and found.kind == "file"):
            absent.add(path)
    return absent


def _held(inventory: MachineInventory, file_set: FileSet, gone: dict[str, FileRecord]) -> set[str]:
    """Returns those of the files that are gone whose absence is no proof of a deletion."""
    contents = {mark(file.sha256) for file in file_set.files.values()}
    new = [name for name, record in gone.items() if not record.is_held]
    lost = [name for name in new if mark(gone[name].lineage.mark) not in contents]  # the others were renamed
    remaining = sum(inventory.sync_state.file_record(file.path) is not None for file in file_set.files.values())
    is_most = len(lost) > remaining
    tops = {name: top_folder(file_set, name) for name in new}
    folders = list(set(tops.values()))
    missing = {each for each, stat in zip(folders, inventory.files.stat(folders, follow=True), strict=True) if not stat}
    if (is_most and len(lost) > MANY) or (is_most and _looks_wiped(inventory, file_set, lost, remaining, missing)):
        return set(gone)
    return {name for name in gone if name not in tops or tops[name] in missing}


def top_folder(file_set: FileSet, name: str) -> str:
    if file_set.is_memory or "/" not in name:
        return file_set.folder
    return join(file_set.place.style, file_set.folder, name.partition("/")[0])


def _looks_wiped(
    inventory: MachineInventory, file_set: FileSet, lost: Sequence[str], remaining: int, missing: Collection[str]
) -> bool:
    """Whether a few files have gone the way that they do when their folder is emptied, or made anew."""
    if file_set.is_in_project:  # by a new clone, or `git clean`
        return not remaining
    if file_set.topic != "memory":
        return bool(missing) or (not remaining and "projects" not in inventory.listing.areas[""])
    # The client makes the folder again after a purge, which takes the sessions too.
    names = inventory.listing.folders.get(pure(file_set.place.style, file_set.folder).parent.name, {})
    has_older_session = any(inventory.sync_state.records.raw(SESSION + name.removesuffix(".jsonl")) for name in names)
    return len(lost) > 1 and not has_older_session


def keep_held(inventory: MachineInventory, file_sets: Sequence[FileSet]) -> None:
    """Notes which files are held, so that they stay so when their folder is there again."""
    records = {FILE + each.path_of(name): encoded(each.recorded[name]) for each in file_sets for name in each.held}
    with contextlib.suppress(OSError):  # a source may be read-only
        inventory.sync_state.records.save(records)


def held_note(inventory: MachineInventory, file_set: FileSet, request: Request) -> Note:
    text = (
        f"{count_text(len(file_set.held), 'file')} vanished from {file_set.folder} on {inventory.label}: "
        f"{names_text(file_set.held)}. That may be a loss, so no other copy is deleted."
    )
    if not (inventory.is_here and request.rerun.can_name_sessions):
        return Note(f"{text} `ccsync status` there says what to do.", is_warning=True)
    rerun = replace(request.rerun, sessions=())
    commands = (replace(rerun, command=Command.PULL).line(), rerun.adding("--delete-missing"))
    return Note(f"{text} To get them back, or else to delete them everywhere:", commands, is_warning=True)
