"""A project's folder has a new path on this machine: its sessions, memory and prompt history follow."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.claude.history import with_projects_moved
from ccsync.claude.layout import documents_folder
from ccsync.errors import CcsyncError
from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.compare import is_fork_id
from ccsync.model.items import FileSet
from ccsync.model.place import Place, join, parts_below, pure
from ccsync.sync.apply import Applier
from ccsync.sync.documents import DocumentReceiver
from ccsync.sync.plan import best_first, plan
from ccsync.sync.report import outcome_of, resume_of
from ccsync.sync.request import Request
from ccsync.sync.results import Note, Outcome, Result, failure_outcome, of_problems


def move(machine: Machine, old: str, new: str, request: Request, state: Path, journal: Journal) -> Result:
    """With `old` and `new` the same, each session is put in the folder where the client looks, once."""
    journal.begin(machine.label, machine.url)
    with contextlib.nullcontext() if request.dry_run else machine.leased(state):
        return _move(machine, old, new, request, journal)


def _move(machine: Machine, old: str, new: str, request: Request, journal: Journal) -> Result:
    style = machine.base.style

    def is_below(path: str) -> bool:
        # After a move into its own subfolder, what is already there stays.
        arrived = old != new and parts_below(style, new, old) is not None and parts_below(style, path, new) is not None
        return parts_below(style, path, old) is not None and not arrived

    def moved(path: str) -> str:
        return join(style, new, *(parts_below(style, path, old) or ())) if is_below(path) else path

    ids = {session_id for session_id, place in machine.locations() if is_below(place.project)}
    memories = machine.documents(["memory"], lambda place: is_below(place.main) or place.folder == folder_name(old))
    if not ids and not memories:
        raise CcsyncError(f"no session belongs to {old}", "`ccsync list --all` shows each session's project.")
    # The old folder may be gone, and with it what told that a subfolder was part of it.
    dest = [
        replace(session, place=replace(session.place, root=old)) if is_below(session.place.root) else session
        for session in machine.sessions(ids | set(filter(is_fork_id, machine.inventory.listing.transcripts)))
    ]
    places = {
        session_id: machine.place_of(moved(next(c.place.project for c in copies if is_below(c.place.project))))
        for session_id, copies in best_first(dest).items()
        if session_id in ids
    }
    listing = machine.inventory.listing
    for folder in {place.folder for place in places.values()} & listing.areas[
        "projects"
    ].keys() - listing.folders.keys():
        raise CcsyncError(f"{listing.path('projects', folder)} is a link", "Remove the link; the sessions then move.")
    plans = plan([], places, dest)
    staying = {
        _folder(place): place.main for place in machine.known_projects() if place.main and not is_below(place.main)
    }
    if not request.dry_run:
        Applier(machine, machine, journal, request.progress).apply(plans)
    outcomes = [outcome_of(planned, machine) for planned in plans]
    incoming = [(memory, machine.place_of(moved(memory.place.main or old))) for memory in memories]
    receiver = DocumentReceiver(machine, machine, journal, request)
    machine.inventory.refresh()
    receiver.receive(
        [pair for pair in incoming if len({*machine.files.resolve([_folder(pair[0].place), _folder(pair[1])])}) > 1]
    )
    outcomes += [replace(done, action="moved") if done.action == "created" else done for done in receiver.outcomes]
    notes, unshared = receiver.notes, []
    for memory in receiver.arrived:
        # A folder's name is lossy, so a project that stays may have its memory in the same one.
        if other := staying.get(_folder(memory.place)):
            notes.append(Note(f"{other} shares that memory folder, so it was copied. Take out what is not each one's."))
        else:
            unshared.append(memory)
    if not request.dry_run:
        outcomes += _clear_up(machine, unshared, with_projects_moved(machine.history.data, moved), journal)
    landed = [planned for planned in plans if not planned.error and not planned.running]
    return Result(old, new, request.dry_run, outcomes + of_problems(machine.problems), notes, resume_of(landed))


def _folder(place: Place) -> str:
    return documents_folder(place, "memory")


def _removals(machine: Machine, memory: FileSet) -> Iterator[Edit]:
    """What a link leads to is the user's, and stays."""
    style = memory.place.style
    (above,) = machine.files.resolve([str(pure(style, _folder(memory.place)).parent)])
    for name, file in memory.files.items():
        if machine.files.resolve([file.path]) == [join(style, above, "memory", name)]:
            yield Edit(file.path, None, (file.size, file.mtime))


def _clear_up(machine: Machine, memories: list[FileSet], history: bytes, journal: Journal) -> list[Outcome]:
    removals = [Transaction((memory.id,), memory.title, list(_removals(machine, memory))) for memory in memories]
    machine.commit(removals, journal)
    outcomes = [
        failure_outcome(memory, done.error) for memory, done in zip(memories, removals, strict=True) if done.error
    ]
    for memory in memories:
        top = pure(memory.place.style, _folder(memory.place)).parent
        above = (folder for file in memory.files.values() for folder in pure(memory.place.style, file.path).parents)
        machine.files.remove_empty_folders(str(folder) for folder in above if folder.is_relative_to(top))
    if history != machine.history.data:
        (found,) = machine.files.stat([machine.history.path])
        edit = Edit(machine.history.path, from_bytes(history), (len(machine.history.data), found.mtime if found else 0))
        machine.commit([rewrite := Transaction(("",), "prompt history", [edit])], journal)
        if rewrite.error:
            outcomes.append(Outcome("file", "", rewrite.title, "skipped", reason=str(rewrite.error)))
    machine.finish_writing()
    return outcomes
