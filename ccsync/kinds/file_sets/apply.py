"""Writes the files that the steps of file sets have decided on."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.errors import ITEM_ERRORS, Changed
from ccsync.files.interface import Range, read_whole
from ccsync.files.streams import from_bytes
from ccsync.kinds.file_sets.carried import keep_ignored
from ccsync.kinds.file_sets.decisions import FileDecision, FileSetStep, FileWrite, outcomes_of
from ccsync.kinds.file_sets.item import FileSet
from ccsync.kinds.file_sets.links import move_link
from ccsync.kinds.file_sets.losses import keep_held
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.merge_bases import Exchanged
from ccsync.machine.record_log import encoded
from ccsync.machine.writer import Writer
from ccsync.model import limits
from ccsync.model.inventory import Content, Inventory, Want
from ccsync.model.place import join, pure
from ccsync.model.records import FILE
from ccsync.model.results import failure


class _Write(NamedTuple):
    step: FileSetStep
    decision: FileDecision
    write: FileWrite

    def transaction(self, content: Content | None) -> Transaction:
        records = {FILE + self.decision.path: encoded(self.decision.on_undo).decode()}
        edit = Edit(self.write.path, content, self.write.expected, executable=self.write.executable, records=records)
        return Transaction((self.step.dest_id,), self.step.item.title, [edit])


def apply_steps(steps: Sequence[FileSetStep], source: Inventory, writer: Writer) -> list[FileSetStep]:
    """Returns the steps as they turned out."""
    steps = [_with_links_moved(step, writer) for step in steps]
    keep_held(writer.inventory, [step.dest for step in steps if step.dest])
    _note_arrivals(steps, writer)
    errors = _write(steps, source, writer)
    done, arrived, versions = [], [], list[Exchanged]()
    for planned in steps:
        step = _with_errors(planned, errors)
        went = [decision for decision in step.decisions if not decision.error]
        for decision in went:
            versions += decision.versions
            if decision.record:
                writer.remember(FILE + decision.path, encoded(decision.record))
        went_set = replace(step.item, files={each.name: step.item.files[each.name] for each in went})
        if not step.removes_source:
            arrived.append(went_set)
        elif error := _remove_source(went_set, writer):
            step = replace(step, outcomes=(*step.outcomes, failure(step.item, error)))
        done.append(step)
    writer.save_records()
    writer.inventory.sync_state.bases.add(versions)
    source.remember([file_set for file_set in arrived if file_set.files])
    return done


def _with_links_moved(step: FileSetStep, writer: Writer) -> FileSetStep:
    try:
        for link in step.links:
            move_link(writer, link)
    except ITEM_ERRORS as error:
        return step.failed(error)
    return step


def _note_arrivals(steps: Sequence[FileSetStep], writer: Writer) -> None:
    """Keeps a new version from passing for an edit made here, should the run stop before it is recorded."""
    for decision in (each for step in steps for each in step.decisions if each.writes):
        if decision.record and decision.on_undo and not decision.record.lineage.is_deleted:
            writer.remember(FILE + decision.path, encoded(replace(decision.on_undo, arriving=decision.record.lineage)))
    writer.save_records()


def _writes_of(step: FileSetStep) -> list[FileWrite]:
    return [write for decision in step.decisions for write in decision.writes]


def _write(steps: Sequence[FileSetStep], source: Inventory, writer: Writer) -> dict[str, Exception]:
    """Writes the last version that the steps have for each path. Returns the errors, by path."""
    inventory = writer.inventory
    writes: dict[str, _Write] = {}
    refused: dict[str, Exception] = {}
    for step in steps:
        own = {write.path: _Write(step, each, write) for each in step.decisions for write in each.writes}
        try:
            if own and step.item.is_of_checkout:
                keep_ignored(inventory.projects.repository(step.project), own)
            writes.update(own)
        except ITEM_ERRORS as error:
            refused.update(dict.fromkeys(own, error))
    errors = _remove([each for each in writes.values() if each.write.content is None and each.write.expected], writer)
    writes = {path: each for path, each in writes.items() if each.write.content is not None}
    wants = [each.write.content for each in writes.values() if isinstance(each.write.content, Want)]
    with source.fetch(wants) as contents:
        fetched, new_contents = iter(contents), {}
        for path, (_, _, write) in writes.items():
            new_contents[path] = from_bytes(write.content) if isinstance(write.content, bytes) else next(fetched)
        errors |= _commit({path: each.transaction(new_contents[path]) for path, each in writes.items()}, writer)
        _hide_from_git(steps, errors, writer)
        # The code of this same run may have brought the file: CLAUDE.local.md lies in the checkout.
        for path in [path for path, error in errors.items() if isinstance(error, Changed) and path in new_contents]:
            with contextlib.suppress(*ITEM_ERRORS):
                if read_whole(inventory.files, path) == b"".join(new_contents[path]()):
                    del errors[path]
    return errors | refused


def _remove(removals: Sequence[_Write], writer: Writer) -> dict[str, Exception]:
    """Removes files, each once the trash has it. Returns the errors, by path."""
    inventory, transactions, emptied = writer.inventory, {}, set[str]()
    ranges = [Range(each.write.path, 0, limits.DOCUMENT) for each in removals]
    for each, content in zip(removals, inventory.files.fetch(ranges, inventory.spool) if ranges else (), strict=True):
        write, style = each.write, inventory.base.style
        transactions[write.path] = transaction = each.transaction(None)
        if write.top and each.step.dest:
            transaction.edits.insert(
                0, Edit(_path_in_trash(inventory, each.step.dest, write.name), content, otherwise="skip")
            )
            top = pure(style, write.top)
            emptied.update(str(above) for above in pure(style, each.decision.path).parents if top in above.parents)
    errors = _commit(transactions, writer)
    if emptied:
        inventory.files.remove_empty_folders(emptied)
    return errors


def _path_in_trash(inventory: MachineInventory, file_set: FileSet, name: str) -> str:
    inside = inventory.base.naming.parts_below(file_set.folder, inventory.base.config_dir)
    return inventory.trash.new_path("/".join([*([folder_name(file_set.folder)] if inside is None else inside), name]))


def _commit(transactions: Mapping[str, Transaction], writer: Writer) -> dict[str, Exception]:
    writer.commit(list(transactions.values()))
    return {path: transaction.error for path, transaction in transactions.items() if transaction.error}


def _hide_from_git(steps: Sequence[FileSetStep], errors: Mapping[str, Exception], writer: Writer) -> None:
    """Keeps a project's new local files from being committed. A fresh clone lacks the rule that ignored them."""
    for step in steps:
        created = [
            write.path for write in _writes_of(step) if write.content and not (write.expected or write.path in errors)
        ]
        if created and step.item.topic == "project-setup":
            with contextlib.suppress(*ITEM_ERRORS):  # where git cannot be run, they show as untracked
                keep_ignored(writer.inventory.projects.repository(step.project), created)


def _with_errors(step: FileSetStep, errors: Mapping[str, Exception]) -> FileSetStep:
    """Returns the step as it turned out. A file that was not written spoils every decision that built on it."""
    decisions = []
    for decision in step.decisions:
        paths = [*(write.path for write in decision.writes), decision.path]
        error = next((errors[path] for path in paths if path in errors), None)
        decisions.append(replace(decision, error=error, notes=()) if error else decision)
    if tuple(decisions) == step.decisions:
        return step
    outcomes = outcomes_of(step.item, tuple(decisions), step.project, step.is_move)
    notes = tuple(note for decision in decisions for note in decision.notes)
    return replace(step, decisions=tuple(decisions), outcomes=outcomes, notes=notes)


def _remove_source(memory: FileSet, writer: Writer) -> Exception | None:
    """Removes memory that has been moved. What a link leads to is the user's, and stays."""
    inventory, style = writer.inventory, memory.place.style
    project_folder = pure(style, memory.folder).parent
    (real_folder,) = inventory.files.resolve([str(project_folder)])
    edits = []
    for file in memory.files.values():
        writer.remember(FILE + file.path, b"")  # or it would count as deleted
    writer.save_records()
    for name, file in memory.present.items():
        if inventory.files.resolve([file.path]) == [join(style, real_folder, "memory", name)]:
            records = {FILE + file.path: encoded(memory.recorded[name]).decode()}
            edits.append(Edit(file.path, None, (file.size, file.mtime), records=records))
    transaction = Transaction((memory.id,), memory.title, edits)
    writer.commit([transaction])
    above = {folder for file in memory.files.values() for folder in pure(style, file.path).parents}
    inventory.files.remove_empty_folders(str(folder) for folder in above if folder.is_relative_to(project_folder))
    return transaction.error
