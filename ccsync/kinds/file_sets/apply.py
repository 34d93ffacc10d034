"""Writes the files that the steps of file sets have decided on."""

import contextlib
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Changed
from ccsync.files.interface import read_whole
from ccsync.files.streams import from_bytes
from ccsync.kinds.file_sets.carried import keep_ignored
from ccsync.kinds.file_sets.decisions import FileSetStep, FileWrite, outcomes_of
from ccsync.kinds.file_sets.item import FileSet
from ccsync.kinds.file_sets.links import move_link
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Inventory, Want
from ccsync.model.place import join, pure
from ccsync.model.results import failure


def apply_steps(steps: Sequence[FileSetStep], source: Inventory, writer: Writer) -> list[FileSetStep]:
    """Returns the steps as they turned out."""
    steps = [_with_links_moved(step, writer) for step in steps]
    errors = _write(steps, source, writer)
    done, arrived = [], []
    for planned in steps:
        step = _with_errors(planned, errors)
        went = [decision for decision in step.decisions if not decision.error]
        for path, lineage in (pair for decision in went for pair in decision.lineages):
            writer.set_lineage(path, lineage)
        arrived.append(replace(step.item, files={each.name: step.item.files[each.name] for each in went}))
        error = _remove_source(arrived[-1], writer) if step.removes_source else None
        if error:
            step = replace(step, outcomes=(*step.outcomes, failure(step.item, error)))
        done.append(step)
    source.remember([file_set for file_set in arrived if file_set.files])
    return done


def _with_links_moved(step: FileSetStep, writer: Writer) -> FileSetStep:
    try:
        for link in step.links:
            move_link(writer.inventory, link, writer.journal)
    except ITEM_ERRORS as error:
        return step.failed(error)
    return step


def _writes_of(step: FileSetStep) -> list[FileWrite]:
    return [write for decision in step.decisions for write in decision.writes]


def _write(steps: Sequence[FileSetStep], source: Inventory, writer: Writer) -> dict[str, Exception]:
    """Writes the last version that the steps have for each path. Returns the errors, by path."""
    inventory = writer.inventory
    writes: dict[str, tuple[FileSetStep, FileWrite]] = {}
    refused: dict[str, Exception] = {}
    for step in steps:
        own = {write.path: (step, write) for write in _writes_of(step)}
        try:
            if own and step.item.is_of_checkout:
                keep_ignored(inventory.projects.repository(step.project), own)
            writes.update(own)
        except ITEM_ERRORS as error:
            refused.update(dict.fromkeys(own, error))
    wants = [write.content for _, write in writes.values() if isinstance(write.content, Want)]
    transactions, new_contents = {}, {}
    with source.fetch(wants) as contents:
        fetched = iter(contents)
        for path, (step, write) in writes.items():
            if write.content is not None:
                new_contents[path] = from_bytes(write.content) if isinstance(write.content, bytes) else next(fetched)
            edit = Edit(path, new_contents.get(path), write.expected, executable=write.executable)
            transactions[path] = Transaction((step.dest_id,), step.item.title, [edit])
        writer.commit(list(transactions.values()))
        errors = {path: transaction.error for path, transaction in transactions.items() if transaction.error}
        _hide_from_git(steps, errors, writer)
        # The code of this same run may have brought the file: CLAUDE.local.md lies in the checkout.
        for path in [path for path, error in errors.items() if isinstance(error, Changed) and path in new_contents]:
            with contextlib.suppress(*ITEM_ERRORS):
                if read_whole(inventory.files, path) == b"".join(new_contents[path]()):
                    del errors[path]
    return errors | refused


def _hide_from_git(steps: Sequence[FileSetStep], errors: Mapping[str, Exception], writer: Writer) -> None:
    """Keeps a project's new local files from being committed. A fresh clone lacks the rule that ignored them."""
    for step in steps:
        created = [write.path for write in _writes_of(step) if not write.expected and write.path not in errors]
        if created and step.item.topic == "project-setup":
            with contextlib.suppress(*ITEM_ERRORS):  # where git cannot be run, they show as untracked
                keep_ignored(writer.inventory.projects.repository(step.project), created)


def _with_errors(step: FileSetStep, errors: Mapping[str, Exception]) -> FileSetStep:
    """Returns the step as it turned out. A file that was not written spoils every decision that built on it."""
    decisions = []
    for decision in step.decisions:
        paths = [*(write.path for write in decision.writes), *(path for path, _ in decision.lineages)]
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
    for name, file in memory.files.items():
        if inventory.files.resolve([file.path]) == [join(style, real_folder, "memory", name)]:
            edits.append(Edit(file.path, None, (file.size, file.mtime)))
    transaction = Transaction((memory.id,), memory.title, edits)
    writer.commit([transaction])
    above = {folder for file in memory.files.values() for folder in pure(style, file.path).parents}
    inventory.files.remove_empty_folders(str(folder) for folder in above if folder.is_relative_to(project_folder))
    return transaction.error
