"""Fills a machine's file sets with its files, each with its lineage."""

import hashlib
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ccsync.claude.contents import is_generated, is_installed, is_key_file, is_script
from ccsync.claude.setting_keys import is_machine_setting, values_in
from ccsync.claude.settings import digest_of, encode_settings, parse_settings, split_own_hooks
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.files.interface import read_whole
from ccsync.files.streams import from_bytes
from ccsync.kinds.by_key import Keyed, settled, with_keys_stamped
from ccsync.kinds.file_sets.deletions import with_deletions
from ccsync.kinds.file_sets.item import LOCAL_AGENT_MEMORY, FileSet
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.walker import Found, Tree
from ccsync.model import limits
from ccsync.model.items import File
from ccsync.model.lineage import advanced, joined, mark, stamped
from ccsync.model.names import is_relative_name
from ccsync.model.place import join, pure
from ccsync.model.records import FileRecord
from ccsync.model.results import Note


def is_passed_over(name: str) -> bool:
    """Whether a file or folder of this name stays out of any set that is taken whole."""
    return is_generated(name) or is_installed(name) or is_key_file(name)


def list_files(inventory: MachineInventory, wanted: Sequence[tuple[FileSet, Collection[str]]]) -> list[Tree]:
    """Lists each set's files: all that are memory, and those of the given names that exist.

    Links are followed: people keep these files in a repository of dotfiles.
    """
    usual = set(inventory.listing.memory_folders().values())
    roots = {each.folder for each, _ in wanted if each.topic == "memory-directory" or each.folder in usual}
    local = {
        each.folder: join(each.place.style, each.folder, LOCAL_AGENT_MEMORY)
        for each, _ in wanted
        if each.topic == "project-setup"
    }
    walked = inventory.listing.walk({*roots, *local.values()}, skip=is_passed_over)
    named = [
        {name: each.path_of(name) for name in names if each.can_have(name) and not each.is_memory}
        for each, names in wanted
    ]
    paths = [path for by_name in named for path in by_name.values()]
    stats = dict(zip(paths, inventory.files.stat(paths, follow=True), strict=True))
    trees = []
    for (file_set, _), by_name in zip(wanted, named, strict=True):
        tree = walked.get(file_set.folder, Tree()) if file_set.is_memory else Tree()
        if file_set.topic == "memory-directory":
            tree = Tree({name: found for name, found in tree.files.items() if file_set.can_have(name)}, tree.errors)
        elif file_set.topic == "memory":
            staying = [path for path in tree.passed_over if not is_generated(pure(file_set.place.style, path).name)]
            inventory.notes += [
                Note(f"{path} stays on {inventory.label}.") for path in staying if not path.endswith(".git")
            ]
        elif file_set.topic == "project-setup":
            below = walked[local[file_set.folder]]
            tree = Tree({f"{LOCAL_AGENT_MEMORY}/{name}": found for name, found in below.files.items()}, below.errors)
        for name, path in by_name.items():
            stat = stats[path]
            if stat and stat.kind == "file":
                tree.files[name] = Found(path, stat)
        trees.append(tree)
    return trees


def read_file_sets(
    inventory: MachineInventory, wanted: Sequence[tuple[FileSet, Collection[str]]], *, delete_missing: bool = False
) -> list[FileSet]:
    """Returns the sets with the files that `list_files` finds."""
    trees = list_files(inventory, wanted)
    return with_files(inventory, [file_set for file_set, _ in wanted], trees, delete_missing=delete_missing)


def with_files(
    inventory: MachineInventory, file_sets: Sequence[FileSet], trees: Sequence[Tree], *, delete_missing: bool = False
) -> list[FileSet]:
    """Returns each set with the files of its tree, and those that have been deleted. What cannot travel is reported."""
    to_read = {}
    for tree in trees:
        for error in tree.errors:
            inventory.report(error)
        for name, found in tree.files.items():
            if found.stat.size > limits.DOCUMENT:
                inventory.report(ItemError(f"{found.path} is larger than {limits.DOCUMENT // limits.MIB} MiB"))
            elif not is_relative_name(name):
                inventory.report(ItemError(f"{found.path} has a name that is not safe on every system", "Rename it."))
            else:
                to_read[found.path] = found
    described = dict(zip(to_read, inventory.describe(list(to_read.values())), strict=True))
    filled = []
    for file_set, tree in zip(file_sets, trees, strict=True):
        files, recorded, invalid = {}, {}, set()
        for name, (path, stat) in tree.files.items():
            file = described.get(path)
            try:
                if isinstance(file, Exception):
                    raise file
                if file:
                    read = _as_settings if file_set.is_settings(name) else _as_plain
                    files[name], record = read(inventory, replace(file, executable=stat.executable))
                    # A set in which nothing can be deleted leaves a file to another that has it too.
                    topic = file_set.topic if file_set.can_be_deleted(name) else record.topic or file_set.topic
                    recorded[name] = replace(record, topic=topic, is_held=False)
            except ITEM_ERRORS as error:
                inventory.report(error)
                invalid.add(name)
        filled.append(replace(file_set, files=files, recorded=recorded, invalid=frozenset(invalid)))
    filled = with_deletions(inventory, filled, trees, delete_missing=delete_missing)
    return [_with_collisions(inventory, file_set) for file_set in filled]


def _as_plain(inventory: MachineInventory, file: File) -> tuple[File, FileRecord]:
    state = inventory.sync_state
    if inventory.files.windows:  # it has no such bit, and a script without it cannot be a hook elsewhere
        last = state.file_record(file.path)
        is_program = is_script(file.path) and not file.path.endswith(".md")
        is_known = last and last.topic and not last.lineage.is_deleted
        file = replace(file, executable=last.lineage.is_executable if last and is_known else is_program)
    own_mark = mark(file.sha256, executable=file.executable)
    last = state.file_record(file.path, own_mark)
    lineage = advanced(last.lineage if last else None, own_mark, state.author, file.mtime)
    return replace(file, lineage=lineage), replace(last, lineage=lineage) if last else FileRecord(lineage)


def _as_settings(inventory: MachineInventory, file: File) -> tuple[File, FileRecord]:
    """Returns a settings file without ccsync's hooks. Neither those, nor its layout, make it a new version."""
    state, data = inventory.sync_state, read_whole(inventory.files, file.path) or b""
    hint = "Mend it. Until then it neither travels nor changes."
    try:
        settings, own_hooks = split_own_hooks(parse_settings(data))
    except ValueError as error:
        raise ItemError(f"{file.path} on {inventory.label} is not valid JSON: {error}", hint) from None
    own_mark, values = mark(digest_of(settings)), values_in(settings)
    last = state.file_record(file.path, own_mark)
    lineage = advanced(last.lineage if last else None, own_mark, state.author, file.mtime)
    if not data.strip() and not all(each.is_deleted for each in lineage.keys.values()):  # as after a full disk
        raise ItemError(f"{file.path} on {inventory.label} is empty", "If that is meant, write {} into it.")
    staying = [key for key in values if is_machine_setting(key, inventory.exclusions.machine_settings())]
    lineage = replace(lineage, keys=with_keys_stamped(Keyed(values, lineage.keys), state.author, file.mtime, staying))
    if own_hooks:
        data = encode_settings(settings)
        file = replace(file, size=len(data), sha256=hashlib.sha256(data).hexdigest(), generated=from_bytes(data))
    return replace(file, lineage=lineage), replace(last, lineage=lineage) if last else FileRecord(lineage)


def _with_collisions(inventory: MachineInventory, file_set: FileSet) -> FileSet:
    """Sets apart the copies that collisions have left. Where one has gone, the user has settled for the file."""
    recorded = dict(file_set.recorded)
    names = [(name, copy) for name in file_set.files for copy in recorded[name].collisions]
    if not names:
        return file_set
    files, copies, paths = dict(file_set.files), {}, [recorded[name].collisions[copy].path for name, copy in names]
    for (name, copy), path, stat in zip(names, paths, inventory.files.stat(paths), strict=True):
        if stat:
            files.pop(copy, None)
            recorded.pop(copy, None)
            (file,) = inventory.describe([Found(path, stat)])
            copies[copy] = file if isinstance(file, File) else File(stat.size, stat.mtime, path=path)
            continue
        record, author, mtime = recorded[name], inventory.sync_state.author, files[name].mtime
        other = record.collisions[copy].lineage
        if other.keys:
            lineage = replace(record.lineage, keys=settled(record.lineage.keys, other.keys, author, mtime))
        else:
            lineage = stamped(joined(record.lineage, other), record.lineage.mark, author, mtime)
        rest = {each: collision for each, collision in record.collisions.items() if each != copy}
        recorded[name] = replace(record, lineage=lineage, collisions=rest)
        files[name] = replace(files[name], lineage=lineage)
    return replace(file_set, files=files, recorded=recorded, copies=copies)
