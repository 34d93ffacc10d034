"""Decides what happens to each file of a set. The side that changed wins, and if both did, they are merged."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from functools import cache, partial

from msgspec.structs import replace

from ccsync import legacy
from ccsync.claude.active_files import ActiveFiles
from ccsync.claude.path_mapping import PathMapping
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.kinds.base import NeedsConsent, Transfer
from ccsync.kinds.file_sets.carried import is_tracked
from ccsync.kinds.file_sets.decisions import FileDecision, FileSetStep, effect_of, is_held_back, outcomes_of
from ccsync.kinds.file_sets.folder import Folder
from ccsync.kinds.file_sets.item import FileSet
from ccsync.kinds.file_sets.merging import Merged, Version, find_base, merged_file
from ccsync.kinds.file_sets.settings_plan import SettingsRules, merged_settings
from ccsync.kinds.project_runs import Arriving, ProjectRuns, runs_in_project
from ccsync.machine.consent import Run
from ccsync.machine.merge_bases import Exchanged
from ccsync.model.inventory import Want
from ccsync.model.items import File
from ccsync.model.lineage import Descent, Lineage, advanced, covers, descent, is_news, joined, mark
from ccsync.model.request import Match
from ccsync.model.results import Action, Note

log = logging.getLogger(__name__)


class FolderPlanner:
    """Plans the sets that go into one folder, each against the result of the one before."""

    transfer: Transfer  # of the set that is being planned
    _active: ActiveFiles

    def __init__(self, dest: FileSet, offered: Sequence[FileSet], is_run: Callable[[str], bool]) -> None:
        """`offered` are all those sets. `is_run` tells the files that the machine's settings run."""
        self.dest = dest
        self._offered = offered
        self._is_run = is_run
        self._folder = Folder(dest)
        self._settings: dict[str, bytes] = {}  # what is planned for the settings files, by path
        self._project_runs = cache(
            partial(ProjectRuns, place=dest.place, checkout=dest.place.main, is_run_by_user=is_run)
        )

    def plan(self, incoming: FileSet, match: Match | None, transfer: Transfer, *, is_move: bool = False) -> FileSetStep:
        self.transfer = self._folder.transfer = transfer
        self._folder.is_move = is_move
        was_empty, decisions = not self._folder.result.present, []
        self._active = ActiveFiles(
            [*incoming.present, *self._folder.result.present] if incoming.topic == "setup" else ()
        )
        is_read = self._active.must_be_read if incoming.topic == "setup" else lambda name: False
        to_read = [name for name in incoming.present if incoming.is_settings(name) or is_read(name)]
        transfer.prefetch([Want(incoming, name) for name in to_read if self._is_news(incoming, name)])
        # Deletions go first, since a file may have been renamed to another spelling of its name.
        for name in sorted(incoming.files, key=lambda name: (not incoming.files[name].is_deleted, name)):
            try:
                decision = self._decide(incoming, name, "created" if was_empty else "updated")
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
            results=(self._folder.result,),
            notes=tuple(note for decision in decisions for note in decision.notes),
            runs=tuple(line for decision in decisions for line in decision.runs),
            settings=tuple(self._settings.items()),
            obstacle=NeedsConsent() if is_held_back(decisions) else None,
            decisions=tuple(decisions),
            project=project,
            dest=self.dest,
            is_move=is_move,
        )

    def _is_news(self, incoming: FileSet, name: str) -> bool:
        return is_news(_lineage_of(incoming.files[name]), self._folder.lineage(name))

    def _rivals(self, name: str) -> list[Lineage]:
        return [_lineage_of(each.files[name]) for each in self._offered if name in each.files]

    def _decide(self, incoming: FileSet, name: str, action: Action) -> FileDecision:
        folder, file = self._folder, incoming.files[name]
        theirs, ours = _lineage_of(file), folder.lineage(name)
        if name in self.dest.invalid or name in self.dest.copies or (file.is_deleted and not self._may_delete(name)):
            return FileDecision(name)
        if folder.is_missing(name):
            request, is_held, is_remade = self.transfer.request, folder.is_held(name), name in self.dest.remade
            brings_back = is_held and request.sessions.revive and not request.in_background
            if is_remade:
                is_due = brings_back
            else:
                is_due = is_held and is_news(theirs, ours) if file.is_deleted else brings_back or is_news(theirs, ours)
            if not is_due:
                return FileDecision(name)
            ours = folder.release(name)
        if incoming.is_settings(name):
            return self._decide_settings(incoming, name, action, ours)
        if any(descent(rival, theirs) is Descent.NEWER for rival in self._rivals(name)):
            return FileDecision(name)
        relation = descent(theirs, ours)
        if relation is Descent.SAME:
            return folder.decided(name, ours or theirs)
        log.debug("%s, %s: the incoming version is %s", incoming.id, name, relation.name.lower() if ours else "new")
        is_beaten = relation is Descent.BOTH_CHANGED and file.is_deleted  # an edit beats a deletion
        if ours and (relation is Descent.OLDER or is_beaten):
            text = f"{folder.path_of(name)} stays: it was deleted on {incoming.place.machine}, but also edited."
            kept = folder.decided(name, ours if covers(ours, theirs) else joined(ours, theirs))
            return replace(kept, notes=(Note(text),) if is_beaten else ())
        lineage, dest = joined(theirs, ours), folder.file(name)
        if file.is_deleted:
            return self._delete(incoming, name, lineage) if dest else folder.decided(name, lineage)
        arrived = Exchanged(folder.path_of(name), theirs, file.sha256)
        if dest and ours and ours.mark == theirs.mark:
            return folder.decided(name, lineage, also=arrived)
        if not self._may_write(incoming, name):
            return FileDecision(name)
        if dest and ours and relation is Descent.BOTH_CHANGED:
            return self._merge(incoming, name, ours)
        runs = self._runs_of(incoming, name, partial(self.transfer.read, Want(incoming, name)), file)
        if not self.transfer.consent.allows(runs):
            return FileDecision(name, runs=runs, waits=True)
        write = folder.write(name, Want(incoming, name), file)
        return replace(folder.decided(name, lineage, write, also=arrived), action=action, runs=runs)

    def _may_delete(self, name: str) -> bool:
        return self.dest.can_be_deleted(name) and not self.transfer.request.is_with_bundle

    def _may_write(self, incoming: FileSet, name: str) -> bool:
        """Returns False if the file is there under another spelling. Raises if it cannot go there."""
        if not self._folder.has_room_for(name, incoming.files[name]):
            return False
        if (incoming.is_of_checkout or incoming.is_local_script(name)) and self._is_tracked(name):
            raise ItemError(f"git tracks {name} in {self.dest.place.main}, so it is not carried there")
        return True

    def _is_tracked(self, name: str) -> bool:
        return is_tracked(self.transfer.dest.projects.repository(self.dest.place.main), name)

    def _delete(self, incoming: FileSet, name: str, lineage: Lineage) -> FileDecision:
        if self.dest.is_in_project and self._is_tracked(name):  # then a checkout has taken it away, and not the user
            return FileDecision(name)
        if link := self._folder.link_to(name):
            text = (
                f"What {link} leads to stays, though files in it were deleted elsewhere. To follow, remove that link."
            )
            return FileDecision(name, notes=(Note(text),))
        runs: tuple[Run, ...] = ()
        if self.dest.is_local_script(name) or (self.dest.topic == "setup" and self._is_run(name)):
            runs = (Run(f"no longer {name}, which the settings there may run"),)  # it may be a guard
        if not self.transfer.consent.allows(runs):
            return FileDecision(name, runs=runs, waits=True)
        return replace(self._folder.decided(name, lineage, self._folder.remove(name)), action="updated", runs=runs)

    def _merge(self, incoming: FileSet, name: str, lineage: Lineage) -> FileDecision:
        """After a collision, both the file and the other version have all the changes that do not collide."""
        folder, file, path = self._folder, incoming.files[name], self._folder.path_of(name)
        ours = Version(folder.read(name), lineage)
        theirs = Version(self.transfer.read(Want(incoming, name)), _lineage_of(file))
        arrived, base = Exchanged(path, theirs.lineage, file.sha256, theirs.data), None
        if incoming.merges_by_line(name):
            base = find_base(name, path, lineage, theirs.lineage, self._offered, self.transfer)
        merge = partial(merged_file, name, base=base, is_index=incoming.is_memory_index(name))
        whole = merge(ours, theirs)
        merged = whole or merge(ours, theirs, forced=True) or Merged(ours.data, lineage.is_executable)
        result = File(len(merged.data), 0, hashlib.sha256(merged.data).hexdigest(), executable=merged.executable)
        own_mark, author = mark(result.sha256, executable=result.executable), self.transfer.dest.sync_state.author
        after = joined(lineage, theirs.lineage, own_mark) if whole else advanced(lineage, own_mark, author, 0)
        if own_mark == lineage.mark:
            decision = folder.decided(name, after, also=arrived)
        else:
            runs = self._runs_of(incoming, name, lambda: merged.data, result)
            if not self.transfer.consent.allows(runs):
                return FileDecision(name, runs=runs, waits=True)
            write = folder.write(name, merged.data, result)
            decision = replace(folder.decided(name, after, write, also=arrived), action="merged", runs=runs)
        if whole:
            return decision
        other = merge(theirs, ours, forced=True) or Merged(theirs.data, file.executable)
        return folder.collided(decision, incoming, Version(other.data, theirs.lineage), other.executable)

    def _runs_of(self, incoming: FileSet, name: str, read: Callable[[], bytes], file: File) -> tuple[Run, ...]:
        """Returns what would run by itself once a file other than settings is written."""
        active = self._active

        def earlier() -> list[bytes]:
            return [self._folder.read(name)]

        if incoming.is_local_script(name):
            return tuple(runs_in_project([f"{name}, which settings or a skill there may run"], self.dest.place, read()))
        if incoming.is_of_checkout:
            return tuple(self._project_runs(self.transfer.dest).of([Arriving(name, read, earlier, file.executable)]))
        if incoming.topic != "setup":
            return ()
        lines = []
        if active.can_run(name):
            lines = active.what_runs(name, name, *((read(), earlier()) if active.must_be_read(name) else (b"", [])))
        elif self._is_run(name):
            lines = [f"{name}, which the settings there may run"]
        return tuple(Run(line, file.sha256) for line in lines)

    def _decide_settings(self, incoming: FileSet, name: str, action: Action, own: Lineage | None) -> FileDecision:
        folder, transfer, file = self._folder, self.transfer, incoming.files[name]
        lineage = _lineage_of(file)
        if transfer.request.is_with_bundle:
            lineage = replace(lineage, keys={key: each for key, each in lineage.keys.items() if not each.is_deleted})
        if own and not is_news(lineage, own):
            return folder.decided(name, own)
        if not self._may_write(incoming, name) or (
            file.is_deleted and self.dest.is_in_project and self._is_tracked(name)
        ):
            return FileDecision(name)
        theirs = Version(b"" if file.is_deleted else transfer.read(Want(incoming, name)), lineage)
        mapping = PathMapping(incoming.place, self.dest.place, transfer.mapped_folders(incoming.place))
        staying = transfer.dest.exclusions.machine_settings()
        replacing = f"as {incoming.place.machine} has it, in place of the value in {folder.path_of(name)}"
        replacing = replacing if transfer.request.sets_up else ""
        rules = SettingsRules(mapping, staying, transfer.consent, self._runs_of_setting, self._rivals(name), replacing)
        try:
            merge = merged_settings(theirs, Version(folder.read(name), own) if own else None, rules)
        except (ValueError, RecursionError) as error:
            message = f"{name} from {incoming.place.machine} is not valid JSON: {error}"
            raise ItemError(message, "Mend it there, and send it again.") from None
        if merge.data is None:
            decision = folder.decided(name, merge.lineage) if own else FileDecision(name)
        else:
            written = File(len(merge.data), 0, hashlib.sha256(merge.data).hexdigest())
            kept = folder.set_aside(name) if merge.replaces_own else ()
            write = folder.write(name, merge.data, written) if merge.data else folder.remove(name)
            is_merge = own is not None and descent(lineage, own) is Descent.BOTH_CHANGED
            decision = replace(
                folder.decided(name, merge.lineage, *kept, write), action="merged" if is_merge else action
            )
            notes = [Note(f"The settings that were in {decision.path} are kept as {each.path}") for each in kept]
            decision = replace(decision, notes=(*decision.notes, *notes))
            self._settings[decision.path] = merge.data
            self.transfer = folder.transfer = transfer.with_settings({decision.path: merge.data})
        if merge.other:
            decision = folder.collided(decision, incoming, merge.other, False, merge.colliding)
        return replace(decision, runs=merge.runs, waits=bool(merge.waiting))

    def _runs_of_setting(self, lines: Sequence[str], form: str) -> Sequence[Run]:
        if self.dest.is_in_project:
            return runs_in_project(lines, self.dest.place, form.encode())
        return [Run(line, form) for line in lines]


def _lineage_of(file: File) -> Lineage:
    """An earlier release may have stored none."""
    own_mark = mark(file.sha256, executable=file.executable)
    lineage = file.lineage or legacy.lineage_of_file((own_mark,))
    return legacy.with_executable_bit(lineage, own_mark)
