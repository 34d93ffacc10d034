"""Decides what happens to each file of a set: the side that changed wins, and if both did, both are kept."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache, partial

from msgspec.structs import replace

from ccsync.claude.active_files import ActiveFiles
from ccsync.claude.path_mapping import PathMapping
from ccsync.errors import ITEM_ERRORS, Busy
from ccsync.files.interface import read_whole
from ccsync.kinds.base import NeedsConsent, Transfer
from ccsync.kinds.file_sets.carried import refuse_if_tracked
from ccsync.kinds.file_sets.decisions import (
    FileDecision,
    FileSetStep,
    FileWrite,
    copy_mark,
    effect_of,
    is_held_back,
    outcomes_of,
)
from ccsync.kinds.file_sets.item import FileSet, as_written
from ccsync.kinds.file_sets.settings_plan import SettingsChange, is_same_as, settings_change
from ccsync.kinds.project_runs import Arriving, ProjectRuns, runs_in_project
from ccsync.machine.consent import Run
from ccsync.machine.edits import stamp_of
from ccsync.model.inventory import Want
from ccsync.model.items import File, Lineage
from ccsync.model.lineage import Descent, advanced, descent, joined, lines_of_both
from ccsync.model.request import Match
from ccsync.model.results import Action, Note

log = logging.getLogger(__name__)


class FolderPlanner:
    """Plans the sets that go into one folder, each against the result of the one before."""

    transfer: Transfer  # of the set that is being planned

    def __init__(self, dest: FileSet) -> None:
        self.dest = dest
        self.is_run: Callable[[str], bool] = lambda name: False  # by the settings that the machine has now
        self._files = dict(dest.files)
        self._writes: dict[str, FileWrite] = {}  # by name
        self._spellings: dict[str, str] = {}  # where several names are one file: the one that has it
        self._settings: dict[str, bytes] = {}  # what is planned for the settings files, by path
        self._project_runs = cache(
            partial(ProjectRuns, place=dest.place, checkout=dest.place.main, is_run_by_user=self.is_run)
        )

    def plan(self, incoming: FileSet, match: Match | None, transfer: Transfer, *, is_move: bool = False) -> FileSetStep:
        self.transfer = transfer
        was_empty, decisions = not self._files, []
        active = ActiveFiles([*incoming.files, *self._files] if incoming.topic == "setup" else ())
        is_read = active.must_be_read if incoming.topic == "setup" else lambda name: False
        to_read = [name for name in incoming.files if incoming.is_settings(name) or is_read(name)]
        self.transfer.prefetch([Want(incoming, name) for name in to_read if self._is_news(incoming, name)])
        for name in (*sorted(self._files), *sorted(incoming.files)):
            self._spellings.setdefault(self.dest.place.naming.key(name), name)
        for name in incoming.files:
            try:
                decision = self._decide(incoming, name, "created" if was_empty else "updated", active)
            except ITEM_ERRORS as error:
                decision = FileDecision(name, error=error)
            if decision.writes or decision.error:
                log.debug("%s, %s: %s", incoming.id, name, "cannot travel" if decision.error else decision.action)
            decisions.append(decision)
        project = self.dest.place.main or self.dest.place.config_dir
        if self.dest.topic == "memory-directory":
            project = self.dest.folder
        return FileSetStep(
            item=incoming,
            outcomes=outcomes_of(incoming, tuple(decisions), project, is_move),
            effect=effect_of(decisions),
            match=match,
            dest_id=self.dest.id,
            results=(replace(self.dest, files=dict(self._files)),),
            notes=tuple(note for decision in decisions for note in decision.notes),
            runs=tuple(line for decision in decisions for line in decision.runs),
            settings=tuple(self._settings.items()),
            obstacle=NeedsConsent() if is_held_back(decisions) else None,
            decisions=tuple(decisions),
            project=project,
            is_move=is_move,
        )

    def _is_news(self, incoming: FileSet, name: str) -> bool:
        file, dest = incoming.files[name], self._files.get(name)
        return dest is None or (dest.sha256 != file.sha256 and self._relation(file, dest) is not Descent.OLDER)

    @staticmethod
    def _relation(file: File, dest: File | None) -> Descent:
        return descent(file.lineage, dest.lineage) if dest else Descent.NEWER

    def _decide(self, incoming: FileSet, name: str, action: Action, active: ActiveFiles) -> FileDecision:
        inventory, file, dest = self.transfer.dest, incoming.files[name], self._files.get(name)
        relation, is_settings = self._relation(file, dest), incoming.is_settings(name)
        # Settings that were copied as they are still have the other machine's paths.
        if dest and dest.sha256 == file.sha256 and not (is_settings and relation is not Descent.OLDER):
            return FileDecision(name, lineages=self._absorb(name, dest, file))
        log.debug("%s, %s: the incoming version is %s", incoming.id, name, relation.name.lower() if dest else "new")
        if relation is Descent.OLDER:
            return FileDecision(name)
        naming = inventory.base.naming
        spelling = self._spellings[naming.key(name)]
        if spelling != name and spelling in self._files and self._files[spelling].sha256 == file.sha256:
            return FileDecision(name)
        naming.check_storable([name], [spelling])
        path = self.dest.path_of(name)
        if incoming.is_of_checkout or incoming.is_local_script(name):
            refuse_if_tracked(inventory.projects.repository(self.dest.place.main), name)
        if inventory.could_not_read(path):
            raise Busy(f"{path} stays as it is, since it could not be read")
        lineage = (
            file.lineage if is_settings and file.lineage and file.lineage.marks else advanced(file.lineage, file.sha256)
        )
        lineage = joined(lineage, dest.lineage if dest else None)
        if is_settings and b"{" in self.transfer.read(Want(incoming, name)):  # without one, no parser finds a setting
            return self._decide_settings(incoming, name, action, lineage)
        if dest and dest.sha256 == file.sha256:
            return FileDecision(name)
        if dest is None or relation is Descent.NEWER:
            runs = self._runs_of(incoming, name, active)
            if not self.transfer.consent.allows(runs):
                return FileDecision(name, "left-out", runs=runs)
            write = self._write(name, Want(incoming, name), file, lineage)
            return FileDecision(name, action, (write,), ((path, lineage),), runs=runs)
        if incoming.is_memory_index(name):
            merged = lines_of_both(self._read_dest(name) or b"", self.transfer.read(Want(incoming, name)))
            file = replace(file, size=len(merged), sha256=hashlib.sha256(merged).hexdigest())
            lineage = advanced(lineage, file.sha256)
            return FileDecision(name, "merged", (self._write(name, merged, file, lineage),), ((path, lineage),))
        return self._keep_both(incoming, name, dest)

    def _runs_of(self, incoming: FileSet, name: str, active: ActiveFiles) -> tuple[Run, ...]:
        """Returns what would run by itself once a file other than settings is written."""
        file, read = incoming.files[name], partial(self.transfer.read, Want(incoming, name))

        def earlier() -> list[bytes]:
            return [self._read_dest(name) or b""] if name in self._files else [b""]

        if incoming.is_local_script(name):
            return tuple(runs_in_project([f"{name}, which settings or a skill there may run"], self.dest.place, read()))
        if incoming.is_of_checkout:
            return tuple(self._project_runs(self.transfer.dest).of([Arriving(name, read, earlier, file.executable)]))
        if incoming.topic != "setup":
            return ()
        lines = []
        if active.can_run(name):
            lines = active.what_runs(name, name, *((read(), earlier()) if active.must_be_read(name) else (b"", [])))
        elif self.is_run(name):
            lines = [f"{name}, which the settings there may run"]
        return tuple(Run(line, file.sha256) for line in lines)

    def _keep_both(self, incoming: FileSet, name: str, dest: File) -> FileDecision:
        file = incoming.files[name]
        suffix = ".md" if incoming.is_memory and name.endswith(".md") else ""
        beside = f"{name.removesuffix(suffix)}.{copy_mark(incoming.place.machine, file.sha256)}{suffix}"
        writes = self._write_beside(name, beside, Want(incoming, name), file)
        path = self.dest.path_of(name)
        notes = tuple(Note(f"{path} changed on both sides. The other version is {write.path}") for write in writes)
        # Both copies travel on from here, so every machine ends up with the same two.
        lineages = () if self.dest.is_setup else self._absorb(name, dest, file)
        return FileDecision(name, "kept-both" if writes else "unchanged", writes, lineages, notes)

    def _decide_settings(self, incoming: FileSet, name: str, action: Action, lineage: Lineage) -> FileDecision:
        file, dest, path = incoming.files[name], self._files.get(name), self.dest.path_of(name)
        data, present = self.transfer.read(Want(incoming, name)), self._read_dest(name)
        mapping = PathMapping(incoming.place, self.dest.place, self.transfer.mapped_folders(incoming.place))
        waiting = f"{name}.{copy_mark(incoming.place.machine, file.sha256)}"
        try:
            change = settings_change(data, present, self._relation(file, dest), mapping)
        except (ValueError, RecursionError):
            if data == present:
                return FileDecision(name)
            writes = self._write_beside(name, waiting, data, file)
            text = f"{name} was not applied, since it is not valid JSON. It is in {self._path_beside(name, waiting)}"
            return FileDecision(name, "kept-both" if writes else "unchanged", writes, notes=(Note(text),))
        if change is None:
            return FileDecision(name, lineages=self._absorb(name, dest, file) if dest else ())
        if dest and self._relation(file, dest) is Descent.SAME and data != present:
            return FileDecision(name)  # the same version, under another --map
        runs = self._needs_consent_for(change, path, incoming, data, present)
        if not self.transfer.consent.allows(runs):
            writes = self._write_beside(name, waiting, change.data, file)
            note = Note(f"{name} was not applied. It waits in {self._path_beside(name, waiting)}")
            return FileDecision(name, "kept-both" if writes else "left-out", writes, notes=(note,), runs=runs)
        writes, notes = self._settle_waiting(name, waiting, change)
        if change.loses_something and dest and present is not None:
            kept = f"{name}.{copy_mark(self.transfer.dest.label, dest.sha256)}"
            writes += self._write_beside(name, kept, present, dest)
            notes += (Note(f"The settings that were in {path} are kept as {self._path_beside(name, kept)}"),)
        writes += (self._write(name, change.data, file, lineage),)
        self._settings[path] = change.data
        self.transfer = self.transfer.with_settings({path: change.data})
        lineages = ((path, lineage), as_written(path, change.digest, lineage))
        return FileDecision(name, action, writes, lineages, notes, runs)

    def _needs_consent_for(
        self, change: SettingsChange, path: str, incoming: FileSet, data: bytes, present: bytes | None
    ) -> tuple[Run, ...]:
        content = hashlib.sha256(data).hexdigest()
        runs = [Run(line, content) for line in change.runs]
        if self.dest.is_in_project:
            runs = runs_in_project(change.runs, self.dest.place, data)
        if change.loses_something:
            text = f"the settings of {incoming.place.machine} in place of {path}, which has changes of its own"
            runs.append(Run(text, f"{content} {hashlib.sha256(present or b'').hexdigest()}"))
        return tuple(runs)

    def _absorb(self, name: str, dest: File, file: File) -> tuple[tuple[str, Lineage], ...]:
        """Notes that the destination's version stays, and from now on succeeds the incoming one."""
        lineage = joined(dest.lineage or advanced(None, dest.sha256), file.lineage)
        self._files[name] = replace(dest, lineage=lineage)
        return ((self.dest.path_of(name), lineage),)

    def _write(self, name: str, content: bytes | Want, file: File, lineage: Lineage) -> FileWrite:
        files, path, on_disk = self.transfer.dest.files, self.dest.path_of(name), self.dest.files.get(name)
        expected = None
        if on_disk:  # it may be a link into a repository of dotfiles, which must stay one
            (path,) = files.resolve([path])
            # A file that is offered in another form has another size on disk.
            (stat,) = files.stat([path]) if on_disk.generated else (None,)
            expected = (stat.size if stat else on_disk.size, on_disk.mtime)
        self._writes[name] = FileWrite(path, content, expected, file.executable)
        self._files[name] = replace(file, lineage=lineage, path="", generated=None)
        return self._writes[name]

    def _path_beside(self, name: str, beside: str) -> str:
        return self.dest.path_of(name).removesuffix(name.rpartition("/")[2]) + beside.rpartition("/")[2]

    def _write_beside(self, name: str, beside: str, content: bytes | Want, file: File) -> tuple[FileWrite, ...]:
        """Returns nothing if an earlier run or step has already put it there."""
        path = self._path_beside(name, beside)
        if beside in self._writes or self.transfer.dest.files.stat([path])[0]:
            return ()
        self._writes[beside] = FileWrite(path, content, None, file.executable)
        if not self.dest.is_setup:
            self._files[beside] = replace(file, lineage=advanced(None, file.sha256), path="", generated=None)
        return (self._writes[beside],)

    def _settle_waiting(
        self, name: str, waiting: str, change: SettingsChange
    ) -> tuple[tuple[FileWrite, ...], tuple[Note, ...]]:
        """Removes the copy that waited for consent, unless the user has edited it."""
        files, path = self.transfer.dest.files, self._path_beside(name, waiting)
        (found,) = files.stat([path])
        if found is None:
            return (), ()
        if is_same_as(change, read_whole(files, path) or b""):
            return (FileWrite(path, None, stamp_of(found)),), ()
        return (), (Note(f"{path} was edited, so it stays. Those edits are not in {name}."),)

    def _read_dest(self, name: str) -> bytes | None:
        if name not in self._writes:
            return read_whole(self.transfer.dest.files, self.dest.path_of(name))
        content = self._writes[name].content
        return self.transfer.read(content) if isinstance(content, Want) else content
