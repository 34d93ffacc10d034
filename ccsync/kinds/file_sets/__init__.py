"""File sets: a project's auto memory and carried files, and the files that set Claude Code up."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.claude.layout import memory_folder
from ccsync.errors import ITEM_ERRORS, Changed, ItemError
from ccsync.files.interface import read_whole
from ccsync.files.streams import from_bytes
from ccsync.kinds.base import CLONE_HINT, CLONE_REASON, Delivery, Kind, Renaming, Step
from ccsync.kinds.file_sets.carried import find_carried, keep_ignored
from ccsync.kinds.file_sets.item import FileSet, Topic, folder_of, read_file_sets
from ccsync.kinds.file_sets.plan import FileSetStep, FileWrite, FolderPlanner, outcomes_of
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Source, Want
from ccsync.model.names import is_carried, is_relative_name
from ccsync.model.place import Place, join, pure
from ccsync.model.request import Match, Request, Selection
from ccsync.model.results import Note, failure, outcome

_SETUP_LEFT_BEHIND = Note("Logins, MCP servers and plugins do not travel. Log in, and add them again.")


class FileSetKind(Kind[FileSet, FileSetStep]):
    item_type = FileSet

    def collect(self, machine: Machine, selection: Selection) -> list[FileSet]:
        found = _find(machine, _topics(selection.request), selection.wants_project) + _find_carried(machine, selection)
        own = [_without_other_repositories(machine, file_set) for file_set in found]
        return [file_set for file_set in own if file_set.files]

    def pick(self, stored: list[FileSet], selection: Selection) -> list[FileSet]:
        asked_for = [file_set for file_set in stored if file_set.topic in _topics(selection.request)]
        if selection.request.with_code:
            asked_for += [_as_allowed(each, selection.request) for each in stored if each.topic == "carried"]
        return [
            each for each in asked_for if each.topic == "setup" or (each.files and selection.wants_project(each.place))
        ]

    def unpicked_note(self, stored: list[FileSet], request: Request) -> Note | None:
        if request.setup:
            return None
        if any(each.topic != "carried" for each in stored):
            return Note("The bundle also holds memory or set-up files. Add --setup to take them.")
        if any(_as_allowed(each, request) != each for each in stored):
            return Note(
                "The bundle also holds ignored files that your `carry` does not name. Add --setup to take them."
            )
        return None

    def plan(self, items: list[FileSet], delivery: Delivery, earlier: Sequence[Step]) -> list[FileSetStep]:
        steps = []
        incoming = [(item, Match(delivery.machine.base)) for item in items if item.topic == "setup"]
        of_projects = [item for item in items if item.topic != "setup"]
        for item, match in zip(of_projects, delivery.match_projects(of_projects), strict=True):
            if isinstance(match, ItemError):
                steps.append(FileSetStep(item=item, outcomes=(failure(item, match),), effect="creates"))
            elif match.missing and item.topic in ("project-setup", "carried") and item.place.origin:
                # Writing it now would make `git clone` refuse the folder.
                done = outcome(item, "left-out", match.root, reason=CLONE_REASON, hint=CLONE_HINT)
                steps.append(FileSetStep(item=item, outcomes=(done,), effect="creates", match=match))
            elif match.missing:
                incoming.append((item, dataclasses.replace(match, place=replace(match.place, main=match.root))))
            else:
                incoming.append((item, match))
        return steps + _plan_into_folders(incoming, delivery)

    def plan_move(self, renaming: Renaming, delivery: Delivery) -> list[FileSetStep]:
        machine = delivery.machine

        def moves(place: Place) -> bool:
            return renaming.covers(place.main) or place.folder == folder_name(renaming.old)

        incoming = []
        for memory in _find(machine, ["memory"], moves):
            place = machine.place_of(renaming.moved(memory.place.main or renaming.old))
            old_folder, new_folder = machine.files.resolve([memory_folder(memory.place), memory_folder(place)])
            if memory.files and old_folder != new_folder:
                incoming.append((memory, Match(place)))
        # A folder's name is lossy, so a project that stays may have its memory in the same one.
        others = [place for place in machine.known_projects() if place.main and not renaming.covers(place.main)]
        staying = {memory_folder(place): place.main for place in others}
        steps = []
        for step in _plan_into_folders(incoming, delivery, is_move=True):
            if other := staying.get(memory_folder(step.item.place)):
                note = Note(f"{other} shares that memory folder, so it was copied. Take out what is not each one's.")
                steps.append(dataclasses.replace(step, notes=(*step.notes, note)))
            else:
                steps.append(dataclasses.replace(step, removes_source=True))
        return steps

    def apply(self, steps: Sequence[FileSetStep], delivery: Delivery, earlier: Sequence[Step]) -> list[FileSetStep]:
        errors = _write(steps, delivery)
        done, arrived = [], []
        for planned in steps:
            step = _with_errors(planned, errors)
            went = [decision for decision in step.decisions if not decision.error]
            for decision in went:
                if decision.lineage:
                    delivery.machine.sync_state.set_lineage(*decision.lineage)
            arrived.append(replace(step.item, files={each.name: step.item.files[each.name] for each in went}))
            error = _remove_source(arrived[-1], delivery) if step.removes_source else None
            if error:
                step = dataclasses.replace(step, outcomes=(*step.outcomes, failure(step.item, error)))
            done.append(step)
        delivery.source.remember([file_set for file_set in arrived if file_set.files])
        return done

    def notes_on_arrival(self, steps: Sequence[FileSetStep], delivery: Delivery, earlier: Sequence[Step]) -> list[Note]:
        changed = [step for step in steps if step.item.topic == "memory" and step.effect != "none" and not step.is_move]
        notes = _shared_memory_notes(delivery.machine, [step.match.place for step in changed if step.match])
        if delivery.request.setup:
            notes.append(_SETUP_LEFT_BEHIND)
        return notes

    def notes_on_leaving(self, items: list[FileSet], source: Source) -> list[Note]:
        return _shared_memory_notes(source, [item.place for item in items if item.topic == "memory"])


def _topics(request: Request) -> list[Topic]:
    if request.setup:
        return ["memory", "setup", "project-setup"]
    return ["memory"] if request.personal else []


def _find(machine: Machine, topics: Collection[Topic], wants_project: Callable[[Place], bool]) -> list[FileSet]:
    """Returns a machine's sets of these topics: those of the wanted projects, and those of no project."""
    memory_folders = machine.listing.memory_folders() if "memory" in topics else {}
    mains = _main_checkouts(machine, memory_folders, every="project-setup" in topics)
    # Memory outlives the sessions that could tell which project its folder stands for.
    places = {folder: replace(machine.base, folder=folder) for folder in memory_folders}
    places |= {place.folder: place for place in sorted(mains, key=wants_project)}  # of two with one folder, the wanted
    asked: list[tuple[Topic, Place]] = [("memory", places[folder]) for folder in memory_folders]
    if "project-setup" in topics:
        asked += [("project-setup", place) for place in mains]
    asked = [(topic, place) for topic, place in asked if wants_project(place)]
    if "setup" in topics:
        asked.append(("setup", machine.base))
    return read_file_sets(machine, asked)


def _find_carried(machine: Machine, selection: Selection) -> list[FileSet]:
    """Returns the ignored files that go with the code of the selected sessions' projects."""
    request, names = selection.request, {}
    if not (request.with_code and request.carry):
        return []
    for main in sorted({session.place.main for session in selection.sessions if session.place.project}):
        try:
            if found := find_carried(machine.repository(main), request.carry):
                names[main] = found
        except ITEM_ERRORS as error:
            machine.report(error)
    if not request.is_private:
        for main, found in names.items():
            machine.notes.append(
                Note(f"Carried files go only to a machine, or encrypted. These stay in {main}: {', '.join(found[:10])}")
            )
        return []
    return read_file_sets(machine, [("carried", place) for place in machine.places_of(names).values()], names)


def _as_allowed(carried: FileSet, request: Request) -> FileSet:
    """Returns the carried files that may be taken. A bundle may be a stranger's, so its files must be named here."""
    if request.personal:
        return carried
    return replace(
        carried, files={name: file for name, file in carried.files.items() if is_carried(name, request.carry)}
    )


def _main_checkouts(machine: Machine, folders: Collection[str], *, every: bool) -> list[Place]:
    """Returns at least the checkouts that these project folders stand for, as far as anything tells."""

    def mains(places: Iterable[Place]) -> list[Place]:
        found = machine.places_of({place.main for place in places if place.main})
        return [found[path] for path in sorted(found)]

    if not every:
        found = mains(place for _, place in machine.locations()) if folders else []
        if set(folders) <= {place.folder for place in found}:
            return found
    return mains(machine.known_projects())


def _without_other_repositories(machine: Machine, file_set: FileSet) -> FileSet:
    """Leaves out the files that were last changed while another repository was in the project's folder."""
    files, origins = {}, set()
    for name, file in file_set.files.items():
        origin = machine.earlier_origin(file.path, file_set.place)
        if not origin or file.lineage != machine.sync_state.lineage(file.path):
            files[name] = file
        origins.add(origin)
    for origin in sorted(origins - {""}):
        text = f"{file_set.place.main} on {machine.label} held {origin} before, and Claude Code gives both one memory."
        machine.notes.append(Note(f"{text} The files that have not changed since stay with that repository."))
    return replace(file_set, files=files)


def _plan_into_folders(
    incoming: Sequence[tuple[FileSet, Match]], delivery: Delivery, *, is_move: bool = False
) -> list[FileSetStep]:
    def key(item: FileSet, match: Match) -> tuple[Topic, str]:
        return item.topic, folder_of(match.place, item.topic)

    wanted = {key(item, match): (item.topic, match.place) for item, match in reversed(incoming)}
    carried: dict[str, set[str]] = defaultdict(set)
    for item, match in incoming:
        if item.topic == "carried":
            carried[match.place.main].update(filter(is_relative_name, item.files))
    existing = read_file_sets(delivery.machine, list(wanted.values()), carried)
    planners = {folder: FolderPlanner(dest, delivery) for folder, dest in zip(wanted, existing, strict=True)}
    return [planners[key(item, match)].plan(item, match, is_move=is_move) for item, match in incoming]


def _write(steps: Sequence[FileSetStep], delivery: Delivery) -> dict[str, Exception]:
    """Writes the last version that the steps have for each path. Returns the errors, by path."""
    writes: dict[str, tuple[FileSetStep, FileWrite]] = {}
    refused: dict[str, Exception] = {}
    for step in steps:
        own = {each.write.path: (step, each.write) for each in step.decisions if each.write}
        try:
            if own and step.item.topic == "carried":
                keep_ignored(delivery.machine.repository(step.project), own)
            writes.update(own)
        except ITEM_ERRORS as error:
            refused.update(dict.fromkeys(own, error))
    wants = [write.content for _, write in writes.values() if isinstance(write.content, Want)]
    transactions, new_contents = {}, {}
    with delivery.source.fetch(wants) as contents:
        fetched = iter(contents)
        for path, (step, write) in writes.items():
            new_contents[path] = from_bytes(write.content) if isinstance(write.content, bytes) else next(fetched)
            edit = Edit(path, new_contents[path], write.expected, executable=write.executable)
            transactions[path] = Transaction((step.dest_id,), step.item.title, [edit])
        delivery.machine.commit(list(transactions.values()), delivery.journal)
        errors = {path: transaction.error for path, transaction in transactions.items() if transaction.error}
        # The code of this same run may have brought the file: CLAUDE.local.md lies in the checkout.
        for path in [path for path, error in errors.items() if isinstance(error, Changed)]:
            with contextlib.suppress(*ITEM_ERRORS):
                if read_whole(delivery.machine.files, path) == b"".join(new_contents[path]()):
                    del errors[path]
    return errors | refused


def _with_errors(step: FileSetStep, errors: Mapping[str, Exception]) -> FileSetStep:
    """Returns the step as it turned out. A file that was not written spoils every decision that built on it."""
    failed_names = {
        each.name: errors[each.write.path] for each in step.decisions if each.write and each.write.path in errors
    }
    decisions = []
    for decision in step.decisions:
        error = failed_names.get(decision.name) or (decision.lineage and errors.get(decision.lineage[0]))
        decisions.append(dataclasses.replace(decision, error=error, notes=()) if error else decision)
    if not errors or tuple(decisions) == step.decisions:
        return step
    outcomes = outcomes_of(step.item, tuple(decisions), step.project, step.is_move)
    notes = tuple(note for decision in decisions for note in decision.notes)
    return dataclasses.replace(step, decisions=tuple(decisions), outcomes=outcomes, notes=notes)


def _remove_source(memory: FileSet, delivery: Delivery) -> Exception | None:
    """Removes memory that has been moved. What a link leads to is the user's, and stays."""
    machine, style = delivery.machine, memory.place.style
    project_folder = pure(style, memory_folder(memory.place)).parent
    (real_folder,) = machine.files.resolve([str(project_folder)])
    edits = []
    for name, file in memory.files.items():
        if machine.files.resolve([file.path]) == [join(style, real_folder, "memory", name)]:
            edits.append(Edit(file.path, None, (file.size, file.mtime)))
    transaction = Transaction((memory.id,), memory.title, edits)
    machine.commit([transaction], delivery.journal)
    above = {folder for file in memory.files.values() for folder in pure(style, file.path).parents}
    machine.files.remove_empty_folders(str(folder) for folder in above if folder.is_relative_to(project_folder))
    return transaction.error


def _shared_memory_notes(machine: Source, places: Sequence[Place]) -> list[Note]:
    """Warns where one of these projects has the same memory folder as another. The folder's name is lossy."""
    if not places:
        return []
    mains = {place.main for place in places} | {place.main for _, place in machine.locations()}
    notes = []
    for folder in sorted({folder_name(place.main) for place in places if place.main}):
        sharing = sorted(main for main in mains if folder_name(main) == folder)
        if len(sharing) > 1:
            names = " and ".join(sharing)
            notes.append(Note(f"{names} share one memory folder on {machine.label}; rename one to part them."))
    return notes
