"""File sets: memory, named task lists, a project's carried files, and the files that set Claude Code up."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from ccsync.claude.contents import is_the_clients
from ccsync.claude.folders import folder_name
from ccsync.kinds.base import Kind, Renaming, Report, Step, StoreContents, Transfer, Undoing, removals_in
from ccsync.kinds.file_sets.apply import apply_steps
from ccsync.kinds.file_sets.checklist import to_do
from ccsync.kinds.file_sets.collect import collect_file_sets, left_behind_note
from ccsync.kinds.file_sets.decisions import FileSetStep
from ccsync.kinds.file_sets.item import FileSet, SourceMachine
from ccsync.kinds.file_sets.left_behind import left_behind
from ccsync.kinds.file_sets.links import undo_link_move
from ccsync.kinds.file_sets.moving import plan_memory_move
from ccsync.kinds.file_sets.placing import plan_file_sets
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.listing import slug_of
from ccsync.machine.writer import Writer
from ccsync.model.inventory import Inventory
from ccsync.model.items import File, Item
from ccsync.model.names import is_carried
from ccsync.model.place import Place
from ccsync.model.removals import KEPT_DAYS, Traces
from ccsync.model.request import Request, Selection
from ccsync.model.results import Note, outcome


class FileSetKind(Kind[FileSet, FileSetStep]):
    item_type = FileSet
    may_have_traces = True

    def collect(self, inventory: MachineInventory, selection: Selection) -> list[FileSet]:
        return [file_set for file_set in collect_file_sets(inventory, selection) if file_set.files]

    def pick(self, stored: list[FileSet], selection: Selection) -> list[FileSet]:
        request, picked = selection.request, []
        for file_set in stored:
            if file_set.is_of_checkout:
                is_asked_for, file_set = request.code.changes_checkouts, _as_allowed(file_set, request)
            else:
                is_asked_for = request.setup or (request.personal and not file_set.is_setup)
            if not (is_asked_for and file_set.files):
                continue
            if selection.is_about_something if file_set.is_of_no_project else selection.wants_project(file_set.place):
                picked.append(file_set)
        return picked

    def unpicked_note(self, stored: list[FileSet], request: Request) -> Note | None:
        if request.setup:
            return None
        if any(not each.is_of_checkout for each in stored):
            return Note("The bundle also holds memory or set-up files. Add --setup to take them.")
        if any(_as_allowed(each, request) != each for each in stored):
            return Note(
                "The bundle also holds ignored files that your `carry` does not name. Add --setup to take them."
            )
        return None

    def plan(self, items: list[FileSet], transfer: Transfer, earlier: Sequence[Step]) -> list[FileSetStep]:
        purged = removals_in(earlier).purged
        return plan_file_sets(
            [self.without_traces(_without_the_clients(each), purged, None) for each in items], transfer
        )

    def plan_move(self, renaming: Renaming, transfer: Transfer) -> list[FileSetStep]:
        return plan_memory_move(renaming, transfer)

    def apply(
        self, steps: Sequence[FileSetStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[FileSetStep]:
        return apply_steps(steps, transfer.source, writer)

    def title_of_entry(self, entry: bytes) -> str:
        return "a link in memory"

    def undo(self, entry: bytes, undoing: Undoing) -> bool:
        return undo_link_move(entry, undoing)

    def report(self, steps: Sequence[FileSetStep], transfer: Transfer, earlier: Sequence[Step]) -> Report:
        changed = [step for step in steps if step.item.topic == "memory" and step.effect != "none" and not step.is_move]
        notes = _shared_memory_notes(transfer.dest, [step.match.place for step in changed if step.match])
        if any(write.top for step in steps for each in step.decisions for write in each.writes):
            text = f"What is removed stays in {transfer.dest.trash.folder} for {KEPT_DAYS} days."
            notes.append(Note(text))
        for item in (step.item for step in steps if transfer.request.sets_up):
            if missing := _left_at_source(item, transfer.dest):
                notes.append(left_behind_note(item.place.machine, missing))
        return Report(notes, to_do(steps, transfer) if transfer.wants_checklist else ())

    def notes_on_leaving(self, items: list[FileSet], source: Inventory) -> list[Note]:
        return _shared_memory_notes(source, [item.place for item in items if item.topic == "memory"])

    def plan_storing(self, items: list[FileSet], contents: StoreContents, request: Request) -> list[Step]:
        steps = []
        for item in (self.without_traces(each, contents.left_out, None) for each in items):
            heads = contents.heads.get(item.id, ())
            news = [
                name
                for name in item.files
                if self.adds_to(replace(item, files={name: item.files[name]}), contents.heads)
            ]
            if not (news or (request.sets_up and _tells_more(item, heads))):
                steps.append(Step(item=item, outcomes=(outcome(item, "unchanged"),)))
                continue
            step, stored = self.storing(item, heads), _contents_by_name(heads)
            changed = sorted(name for name in news if _content_of(item.files[name]) not in stored.get(name, ()))
            files = tuple(name for name in changed if heads and not item.files[name].is_deleted)
            removed = tuple(name for name in changed if name in stored and item.files[name].is_deleted)
            steps.append(replace(step, outcomes=(replace(step.outcomes[0], files=files, removed=removed),)))
        return steps

    def without_traces(self, item: FileSet, traces: Traces, source: Inventory | None) -> FileSet:
        """The set-up has the plans whose sessions are gone."""
        plans = [name for name in item.files if slug_of(name) in traces.slugs] if traces.slugs else []
        if item.topic != "setup" or not plans:
            return item
        return replace(item, files={name: file for name, file in item.files.items() if name not in plans})


def _tells_more(item: FileSet, heads: Sequence[Item]) -> bool:
    """What a new machine is told can change without any file, as when the hooks are installed. The newest counts."""
    stored = [head.source or SourceMachine() for head in heads if isinstance(head, FileSet)]
    own = item.source
    return own is not None and all(each.time < own.time and replace(each, time=own.time) != own for each in stored)


def _contents_by_name(heads: Sequence[Item]) -> dict[str, set[tuple[str, bool]]]:
    contents = defaultdict(set)
    for head in heads:
        for name, file in head.files.items():
            contents[name].add(_content_of(file))
    return dict(contents)


def _content_of(file: File) -> tuple[str, bool]:
    return "" if file.is_deleted else file.sha256, file.executable


def _without_the_clients(item: FileSet) -> FileSet:
    """Earlier releases stored the client's own folders with the set-up."""
    if item.topic != "setup" or not any(map(is_the_clients, item.files)):
        return item
    return replace(item, files={name: file for name, file in item.files.items() if not is_the_clients(name)})


def _left_at_source(item: FileSet, inventory: MachineInventory) -> list[str]:
    """Returns what stayed on the machine that an item comes from, unless that is this one and still has it."""
    names = list(item.source.left_behind) if item.source else []
    if not names or (item.place.machine, item.place.config_dir) != (inventory.base.machine, inventory.base.config_dir):
        return names
    # The name alone proves nothing: a new machine often gets that of the old one.
    projects = inventory.known_projects()
    here = left_behind(inventory, SetupFiles(inventory, projects), projects, inventory.shared_sessions())
    return [name for name in names if name not in here]


def _as_allowed(carried: FileSet, request: Request) -> FileSet:
    """Returns the carried files that may be taken. A bundle may be a stranger's, so its files must be named here."""
    if request.personal:
        return carried
    return replace(
        carried, files={name: file for name, file in carried.files.items() if is_carried(name, request.code.carry)}
    )


def _shared_memory_notes(machine: Inventory, places: Sequence[Place]) -> list[Note]:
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
