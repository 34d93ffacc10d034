"""Tells which files have gone since their last exchange. Unless that may be a loss, they were deleted."""

import hashlib
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ccsync.files.interface import Files
from ccsync.files.streams import from_bytes
from ccsync.kinds.by_key import Keyed, with_keys_stamped
from ccsync.kinds.file_sets.item import FileSet
from ccsync.kinds.file_sets.losses import with_losses
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.walker import Tree, is_backup
from ccsync.model.items import File
from ccsync.model.lineage import DELETED, Lineage, stamped
from ccsync.model.place import Style, join, pure, separator
from ccsync.model.records import FILE, FileRecord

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
    for found, records in zip(file_sets, unseen, strict=True):
        gone = {name: record for name, record in records.items() if found.path_of(name) in absent}
        file_set, held = (found, set[str]()) if delete_missing else with_losses(inventory, found, gone)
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
