"""Decides what happens to each file of a set: the side that changed wins, and if both did, both are kept."""

import hashlib
import logging
import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from ccsync.claude.settings import commands_in, parse_settings
from ccsync.errors import ITEM_ERRORS, Busy
from ccsync.files.interface import read_whole
from ccsync.kinds.base import Delivery, Effect, Step
from ccsync.kinds.file_sets.carried import refuse_if_tracked
from ccsync.kinds.file_sets.item import FileSet, path_of
from ccsync.machine.edits import Stamp
from ccsync.model.endpoint import Want
from ccsync.model.items import File, Lineage
from ccsync.model.lineage import Descent, advanced, descent, joined, lines_of_both
from ccsync.model.names import check_storable
from ccsync.model.request import Match
from ccsync.model.results import Action, Note, Outcome, failure, outcome

log = logging.getLogger(__name__)

_ACTIONS: tuple[Action, ...] = ("kept-both", "merged", "updated", "created")  # a set is reported by the first it has
_COPIES_TRAVEL = ("memory", "carried")


@dataclass(frozen=True)
class FileWrite:
    """A file that is to be written."""

    path: str
    content: bytes | Want
    expected: Stamp | None
    executable: bool


@dataclass(frozen=True)
class FileDecision:
    """What happens to one incoming file. It stands or falls alone."""

    name: str
    action: Action = "unchanged"
    write: FileWrite | None = None
    lineage: tuple[str, Lineage] | None = None  # with the path that it is for
    notes: tuple[Note, ...] = ()
    error: Exception | None = None


@dataclass(frozen=True, kw_only=True)
class FileSetStep(Step):
    item: FileSet
    decisions: tuple[FileDecision, ...] = ()
    project: str = ""
    is_move: bool = False
    removes_source: bool = False


def outcomes_of(item: FileSet, decisions: tuple[FileDecision, ...], project: str, is_move: bool) -> tuple[Outcome, ...]:
    """Returns an outcome for each distinct failure, and one for the files that went through."""
    errors = {str(each.error): each.error for each in decisions if each.error}
    outcomes = [failure(item, error, project) for error in errors.values()]
    done = [each for each in decisions if each.write and not each.error]
    actions = {each.action for each in done}
    action: Action = next((each for each in _ACTIONS if each in actions), "unchanged")
    if is_move and action == "created":
        action = "moved"
    if done or not errors:
        outcomes.append(outcome(item, action, project, sum(item.files[each.name].size for each in done)))
    return tuple(outcomes)


@dataclass
class FolderPlanner:
    """Plans the sets that go into one folder, each against the result of the one before."""

    dest: FileSet
    delivery: Delivery
    _files: dict[str, File] = field(init=False)
    _writes: dict[str, FileWrite] = field(default_factory=dict)  # by name

    def __post_init__(self) -> None:
        self._files = dict(self.dest.files)

    def plan(self, incoming: FileSet, match: Match | None, *, is_move: bool = False) -> FileSetStep:
        was_empty, decisions = not self._files, []
        for name in incoming.files:
            try:
                decision = self._decide(incoming, name, "created" if was_empty else "updated")
            except ITEM_ERRORS as error:
                decision = FileDecision(name, error=error)
            if decision.write or decision.error:
                log.debug("%s, %s: %s", incoming.id, name, "cannot travel" if decision.error else decision.action)
            decisions.append(decision)
        project = self.dest.place.main or self.dest.place.config_dir
        return FileSetStep(
            item=incoming,
            outcomes=outcomes_of(incoming, tuple(decisions), project, is_move),
            effect=_effect_of(decisions),
            match=match,
            dest_id=self.dest.id,
            results=(replace(self.dest, files=dict(self._files)),),
            notes=tuple(note for decision in decisions for note in decision.notes),
            decisions=tuple(decisions),
            project=project,
            is_move=is_move,
        )

    def _decide(self, incoming: FileSet, name: str, action: Action) -> FileDecision:
        machine, topic = self.delivery.machine, incoming.topic
        file, dest = incoming.files[name], self._files.get(name)
        relation = descent(file.lineage, dest.lineage) if dest else Descent.NEWER
        if dest and dest.sha256 == file.sha256:
            return FileDecision(name, lineage=self._absorb(name, dest, file))
        log.debug("%s, %s: the incoming version is %s", incoming.id, name, relation.name.lower() if dest else "new")
        if relation is Descent.OLDER:
            return FileDecision(name)
        check_storable(machine.base.style, [name])
        path = self._path(name)
        if topic == "carried":
            refuse_if_tracked(machine.repository(self.dest.place.main), name)
        if machine.could_not_read(path):
            raise Busy(f"{path} stays as it is, since it could not be read")
        lineage = joined(advanced(file.lineage, file.sha256), dest.lineage if dest else None)
        if (topic, name) == ("setup", "settings.json"):
            return self._decide_settings(incoming, name, lineage)
        if dest is None or relation is Descent.NEWER:
            return FileDecision(name, action, self._write(name, Want(incoming, name), file, lineage), (path, lineage))
        if (topic, name) == ("memory", "MEMORY.md"):
            merged = lines_of_both(self._read_dest(name), self._read(Want(incoming, name)))
            file = replace(file, size=len(merged), sha256=hashlib.sha256(merged).hexdigest())
            lineage = advanced(lineage, file.sha256)
            return FileDecision(name, "merged", self._write(name, merged, file, lineage), (path, lineage))
        return self._keep_both(incoming, name, dest)

    def _keep_both(self, incoming: FileSet, name: str, dest: File) -> FileDecision:
        file = incoming.files[name]
        suffix = ".md" if incoming.topic == "memory" and name.endswith(".md") else ""
        beside = f"{name.removesuffix(suffix)}.{_mark(incoming, file)}{suffix}"
        write = self._write_beside(name, beside, Want(incoming, name), file)
        notes = (Note(f"{self._path(name)} changed on both sides. The other version is {write.path}"),) if write else ()
        # Both copies travel on from here, so every machine ends up with the same two.
        lineage = self._absorb(name, dest, file) if incoming.topic in _COPIES_TRAVEL else None
        return FileDecision(name, "kept-both" if write else "unchanged", write, lineage, notes)

    def _decide_settings(self, incoming: FileSet, name: str, lineage: Lineage) -> FileDecision:
        """Settings can run commands, so they replace nothing unless the user has seen those and agreed."""
        request, path, file = self.delivery.request, self._path(name), incoming.files[name]
        data, may_ask, notes = self._read(Want(incoming, name)), request.ui.can_ask and not request.dry_run, []
        try:
            shown = [f"It runs {command}" for command in commands_in(parse_settings(data))] or ["It runs no commands"]
        except (ValueError, RecursionError):
            shown, may_ask = ["It is not valid JSON"], False
        if b"ccsync.cli.automatic.hook" in data:
            text = (
                f"ccsync's hooks in these settings are the other machine's. Run this on {self.delivery.machine.label}:"
            )
            notes.append(Note(text, ("ccsync hooks install",)))
        verb = "Replace" if name in self._files else "Create"
        if may_ask and request.ui.confirm(f"{verb} {path} with the settings from {incoming.place.machine}?", shown):
            return FileDecision(name, "updated", self._write(name, data, file, lineage), (path, lineage), tuple(notes))
        mark = _mark(incoming, file)
        write = self._write_beside(name, f"{name}.{mark}", data, file)
        text = f"settings.json was not applied. Look at {path}.{mark}, and rename it if you want it."
        notes.append(Note(text, details=tuple(shown)))
        return FileDecision(name, "kept-both" if write else "unchanged", write, notes=tuple(notes))

    def _path(self, name: str) -> str:
        return path_of(self.dest.place, self.dest.topic, name)

    def _absorb(self, name: str, dest: File, file: File) -> tuple[str, Lineage]:
        """Notes that the destination's version stays, and from now on succeeds the incoming one."""
        lineage = joined(advanced(dest.lineage, dest.sha256), file.lineage)
        self._files[name] = replace(dest, lineage=lineage)
        return self._path(name), lineage

    def _write(self, name: str, content: bytes | Want, file: File, lineage: Lineage) -> FileWrite:
        path, on_disk = self._path(name), self.dest.files.get(name)
        if on_disk:  # it may be a link into a repository of dotfiles, which must stay one
            (path,) = self.delivery.machine.files.resolve([path])
        expected = (on_disk.size, on_disk.mtime) if on_disk else None
        self._writes[name] = FileWrite(path, content, expected, file.executable)
        self._files[name] = replace(file, lineage=lineage, path="", generated=None)
        return self._writes[name]

    def _write_beside(self, name: str, beside: str, content: bytes | Want, file: File) -> FileWrite | None:
        """Returns None if an earlier run or step has already put it there."""
        path = self._path(name).removesuffix(name.rpartition("/")[2]) + beside.rpartition("/")[2]
        if beside in self._writes or self.delivery.machine.files.stat([path])[0]:
            return None
        self._writes[beside] = FileWrite(path, content, None, file.executable)
        if self.dest.topic in _COPIES_TRAVEL:
            self._files[beside] = replace(file, lineage=advanced(None, file.sha256), path="", generated=None)
        return self._writes[beside]

    def _read_dest(self, name: str) -> bytes:
        if name in self._writes:
            return self._read(self._writes[name].content)
        return read_whole(self.delivery.machine.files, self._path(name)) or b""

    def _read(self, content: bytes | Want) -> bytes:
        if isinstance(content, bytes):
            return content
        with self.delivery.source.fetch([content]) as (fetched,):
            return b"".join(fetched())


def _effect_of(decisions: list[FileDecision]) -> Effect:
    actions = {decision.action for decision in decisions}
    if actions & {"kept-both", "merged"}:
        return "conflicts"
    if "created" in actions:
        return "creates"
    return "changes" if "updated" in actions or any(decision.error for decision in decisions) else "none"


def _mark(incoming: FileSet, file: File) -> str:
    """Returns what goes into the name of a version that is kept beside the destination's own."""
    machine = re.sub(r"[^A-Za-z0-9-]+", "-", incoming.place.machine)[:40]
    return f"from-{machine}-{re.sub('[^0-9a-f]', '', file.sha256)[:6]}"
