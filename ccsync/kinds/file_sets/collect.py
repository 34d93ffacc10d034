"""Finds the file sets that a machine offers."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from ccsync.claude.contents import is_key_file, may_be_private
from ccsync.claude.layout import memory_owner
from ccsync.claude.references import paths_in, project_paths_in
from ccsync.claude.setting_keys import is_machine_setting, values_in
from ccsync.claude.settings import LOCAL_SETTINGS, SETTINGS, commands_in, split_own_hooks
from ccsync.errors import ITEM_ERRORS
from ccsync.kinds.file_sets.carried import find_carried
from ccsync.kinds.file_sets.item import FileSet, SourceMachine, empty_set
from ccsync.kinds.file_sets.left_behind import left_behind
from ccsync.kinds.file_sets.losses import held_note, keep_held
from ccsync.kinds.file_sets.reading import is_passed_over, read_file_sets, with_files
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.kinds.file_sets.topics import PROJECT_SETUP_FILES
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.walker import Tree
from ccsync.model.inventory import excluded_among
from ccsync.model.items import Session
from ccsync.model.names import is_relative_name, is_uuid
from ccsync.model.place import Place, join, separator
from ccsync.model.records import FILE
from ccsync.model.request import Request, Selection
from ccsync.model.results import Note
from ccsync.model.text import count_text, names_text


def collect_file_sets(inventory: MachineInventory, selection: Selection) -> list[FileSet]:
    """Returns the sets that go with the selected sessions. Some may have no files."""
    request = selection.request
    projects = list(dict.fromkeys(session.place for session in selection.sessions if session.place.project))
    found, delete_missing = [], request.confirms_losses(is_here=inventory.is_here)
    if request.setup:
        mains = list(filter(selection.wants_project, _mains(inventory, inventory.projects_for(selection))))
        excluded = inventory.exclusions.among(mains)  # their settings must not bring their scripts along
        mains = [place for place in mains if place not in excluded]
        inventory.settings.prefetch(mains)
        projects = list(dict.fromkeys([*projects, *mains]))
        found.append(_setup(inventory, selection, projects, delete_missing))
        local = [(place, [*PROJECT_SETUP_FILES, *_local_scripts(inventory, place)]) for place in mains]
        found += read_file_sets(
            inventory,
            [(empty_set(inventory, "project-setup", place), names) for place, names in local],
            delete_missing=delete_missing,
        )
    if request.personal or request.setup:
        found += find_memory(
            inventory,
            selection.wants_project,
            [request.scope.here] if inventory.is_here else [],
            among=projects if inventory.is_here and request.is_of_a_turn else None,
            delete_missing=delete_missing,
        )
        if selection.is_about_something:
            found += _memory_directories(inventory, projects, delete_missing) + _task_lists(inventory, selection)
    if request.is_with_bundle:
        found = [replace(each, files=each.present | each.remade) for each in found]
    else:
        _name_held(inventory, [each for each in found if each.held], request)
    found = [_without_other_repositories(inventory, each) for each in (*found, *_carried(inventory, selection))]
    if not request.dry_run:  # now, since a version may arrive although the run is stopped
        inventory.remember([each for each in found if each.files])
    return found


def _name_held(inventory: MachineInventory, file_sets: Sequence[FileSet], request: Request) -> None:
    if file_sets and not request.dry_run:
        keep_held(inventory, file_sets)
    excluded = inventory.exclusions.among(each.place for each in file_sets) if file_sets else ()
    if not request.in_background:
        inventory.notes += [held_note(inventory, each, request) for each in file_sets if each.place not in excluded]


def find_memory(
    inventory: MachineInventory,
    wants_project: Callable[[Place], bool],
    also: Sequence[Place] = (),
    *,
    among: Sequence[Place] | None = None,
    delete_missing: bool = False,
) -> list[FileSet]:
    """Returns the memory in the usual folders of the wanted projects. `also` are projects that may have no session.

    Given `among`, it looks at those projects only, and at no other session.
    """
    key = inventory.base.naming.key
    folders = dict.fromkeys(inventory.listing.memory_folders())
    for rest in inventory.sync_state.records.keys(
        FILE + join(inventory.base.style, inventory.listing.path("projects"), "")
    ):
        folder, *below = rest.split(separator(inventory.base.style))
        if below[:1] == ["memory"]:  # the folder itself may have gone
            folders[folder] = None
    # Memory outlives the sessions that could tell which project its folder stands for.
    places = {key(folder): replace(inventory.base, folder=folder) for folder in folders}
    # Of two projects with one folder, the wanted one counts.
    places |= {key(memory_owner(each)): each for each in _mains(inventory, also)}
    checkouts = _main_checkouts(inventory, folders) if among is None else _checkouts_with_memory(inventory, among)
    places |= {key(memory_owner(each)): each for each in sorted(checkouts, key=wants_project)}
    wanted = [places[key(folder)] for folder in folders if wants_project(places[key(folder)])]
    return read_file_sets(
        inventory, [(empty_set(inventory, "memory", place), ()) for place in wanted], delete_missing=delete_missing
    )


def left_behind_note(machine: str, names: Sequence[str]) -> Note:
    return Note(f"These stay on {machine}. Copy by hand what you need of them:", details=tuple(names))


def _setup(
    inventory: MachineInventory, selection: Selection, projects: Sequence[Place], delete_missing: bool
) -> FileSet:
    setup = SetupFiles(inventory, projects)
    names = {found.path: name for name, found in setup.tree.files.items()}
    for path in inventory.exclusions.linked_into(list(names)):
        del setup.tree.files[names[path]]
        setup.refused[names[path]] = "lies in an excluded folder"
    sessions = inventory.shared_sessions() if selection.request.scope.has_every_session else None
    staying = left_behind(inventory, setup, projects, sessions)
    plans = _plans_without_session(inventory, sessions).files if sessions is not None else {}
    if plans and (inventory.exclusions.patterns() or selection.request.scope.exclude):
        staying.append(
            f"{count_text(len(plans), 'plan')} in plans/ (their sessions are gone, and may have been excluded)"
        )
    else:
        setup.tree.files.update(plans)
    own_keys = inventory.exclusions.machine_settings()
    keys = {key.name for key in values_in(inventory.settings.user) if is_machine_setting(key, own_keys)}
    if keys and selection.request.sets_up:
        staying.append(f"in {SETTINGS}, what belongs to one machine: {names_text(keys)}")
    if staying and not selection.request.has_setup_always:
        inventory.notes.append(left_behind_note(inventory.label, staying))
    (file_set,) = with_files(
        inventory, [empty_set(inventory, "setup", inventory.base)], [setup.tree], delete_missing=delete_missing
    )
    has_hooks = bool(split_own_hooks(inventory.settings.user)[1])
    return replace(
        file_set, source=SourceMachine(time.time(), tuple(staying), has_hooks) if staying or has_hooks else None
    )


def _local_scripts(inventory: MachineInventory, place: Place) -> list[str]:
    """Returns the files in a project's `.claude` that its local settings run, and that no clone or code would bring."""
    settings = inventory.settings.by_file([place]).get(join(place.style, place.main, LOCAL_SETTINGS), {})
    in_full = [path for command in commands_in(settings) for path in paths_in(command.line, inventory.base)]
    named = [name for command in commands_in(settings) for name in project_paths_in(command.line)]
    named += ["/".join(place.naming.parts_below(path, place.main) or ()) for path in in_full]
    entries = {
        "/".join(name.split("/")[:2]) for name in named if name.startswith(".claude/") and is_relative_name(name)
    }
    if not entries:
        return []
    paths = {entry: join(place.style, place.main, entry) for entry in entries}
    walked = inventory.listing.walk(paths.values(), skip=is_passed_over)
    names = {*entries, *(f"{entry}/{name}" for entry, path in paths.items() for name in walked[path].files)}
    if inventory.files.stat([join(place.style, place.main, ".git")])[0]:
        try:
            names &= set(
                find_carried(
                    inventory.projects.repository(place.main), [re.sub(r"[*?\[]", r"\\\g<0>", each) for each in entries]
                )
            )
        except ITEM_ERRORS:  # the checklist then names what is missing
            return []
    return sorted(name for name in names if not (may_be_private(name) or is_key_file(name)))


def _plans_without_session(inventory: MachineInventory, sessions: Sequence[Session]) -> Tree:
    slugs = {slug for session in sessions for slug in session.outline.slugs}
    tree = Tree()
    for slug, plans in inventory.listing.plans_by_slug(inventory.listing.path("plans")).items():
        if slug not in slugs:
            tree.files.update(plans)
    return tree


def _memory_directories(inventory: MachineInventory, projects: Sequence[Place], delete_missing: bool) -> list[FileSet]:
    """Returns the memory in the folders that `autoMemoryDirectory` names: the user's, and those of projects."""
    inventory.settings.prefetch(projects)
    sets = [empty_set(inventory, "memory-directory", place) for place in (inventory.base, *projects)]
    by_folder = {file_set.folder: file_set for file_set in reversed(sets) if file_set.folder}
    return read_file_sets(inventory, [(file_set, ()) for file_set in by_folder.values()], delete_missing=delete_missing)


def _task_lists(inventory: MachineInventory, selection: Selection) -> list[FileSet]:
    """Returns the lists that CLAUDE_CODE_TASK_LIST_ID has named. A shell may set it, so all of them go."""
    listing = inventory.listing
    names = {name for name, stat in listing.area("tasks").items() if stat.kind == "dir" and not is_uuid(name)}
    names = {name for name in names if not listing.transcripts_of(name)}
    if names and (inventory.exclusions.patterns() or selection.request.scope.exclude):
        excluded = excluded_among(inventory.known_projects(), inventory, selection.request.scope)
        inventory.settings.prefetch(excluded)
        names -= set(map(inventory.settings.task_list, excluded))
    if not names:
        return []
    file_set, tree = empty_set(inventory, "task-lists", inventory.base), Tree()
    walked = listing.walk([listing.path("tasks", name) for name in names])
    for name in sorted(names):
        below = walked[listing.path("tasks", name)]
        tree.errors += below.errors
        tree.files.update(
            (f"{name}/{each}", found) for each, found in below.files.items() if file_set.can_have(f"{name}/{each}")
        )
    return with_files(inventory, [file_set], [tree])


def _carried(inventory: MachineInventory, selection: Selection) -> list[FileSet]:
    """Returns the ignored files that go with the code of the selected sessions' projects."""
    request, names = selection.request, {}
    if not (request.code.changes_checkouts and request.code.carry):
        return []
    for main in sorted({session.place.main for session in selection.sessions if session.place.project}):
        try:
            if found := find_carried(inventory.projects.repository(main), request.code.carry):
                names[main] = found
        except ITEM_ERRORS as error:
            inventory.report(error)
    if not request.is_private:
        for main, found in names.items():
            inventory.notes.append(
                Note(f"Carried files go only to a machine, or encrypted. These stay in {main}: {', '.join(found[:10])}")
            )
        return []
    places = inventory.projects.places_of(names)
    return read_file_sets(inventory, [(empty_set(inventory, "carried", places[main]), names[main]) for main in names])


def _mains(inventory: MachineInventory, places: Iterable[Place]) -> list[Place]:
    found = inventory.projects.places_of({place.main for place in places if place.main})
    return [found[path] for path in sorted(found)]


def _main_checkouts(inventory: MachineInventory, folders: Collection[str]) -> list[Place]:
    """Returns at least the checkouts that these project folders stand for, as far as anything tells."""
    found = _checkouts_with_memory(inventory, inventory.places() if folders else set())
    if set(folders) <= set(map(memory_owner, found)):
        return found
    return [*found, *_mains(inventory, inventory.known_projects())]


def _checkouts_with_memory(inventory: MachineInventory, places: Collection[Place]) -> list[Place]:
    """Where git has no main checkout, some worktrees have a memory of their own."""
    tops = inventory.projects.places_of({each.root for each in places if each.client_root})
    return [*tops.values(), *_mains(inventory, places)]


def _without_other_repositories(inventory: MachineInventory, file_set: FileSet) -> FileSet:
    """Leaves out the files that were last changed while another repository was in the project's folder."""
    files, origins = {}, set()
    for name, file in file_set.files.items():
        origin = inventory.repositories.earlier_origin(file.path, file_set.place)
        last = inventory.sync_state.file_record(file.path, file.lineage.mark) if origin and file.lineage else None
        if last is None or last.lineage.mark != (file.lineage and file.lineage.mark):
            files[name] = file
        origins.add(origin)
    for origin in sorted(origins - {""}):
        text = (
            f"{file_set.place.main} on {inventory.label} held {origin} before, and Claude Code gives both one memory."
        )
        inventory.notes.append(Note(f"{text} The files that have not changed since stay with that repository."))
    return replace(file_set, files=files)
