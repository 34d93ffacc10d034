"""Brings memory and set-up files to a machine."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.claude.layout import document_path, documents_folder
from ccsync.claude.settings import commands_in, parse_settings
from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import read_whole
from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Busy, Edit, Transaction
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Content, Endpoint, Want
from ccsync.model.items import File, FileSet, Lineage
from ccsync.model.lineage import Descent, advanced, descent, joined, lines_of_both
from ccsync.model.names import check_storable
from ccsync.model.place import Place
from ccsync.sync.request import Request
from ccsync.sync.results import Note, Outcome, Verb, failure_outcome, outcome

_ACTIONS: tuple[Verb, ...] = ("kept-both", "merged", "updated", "created")  # a set is reported by the first it has


@dataclass
class _FileMerge:
    """What happens to one file. It stands or falls alone."""

    name: str
    edit: Edit | None = None
    lineage: tuple[str, Lineage] | None = None  # with the path that it is for
    notes: list[Note] = field(default_factory=list)
    action: Verb = "unchanged"
    size: int = 0
    error: Exception | None = None


@dataclass
class _Merge:
    """One set of documents on its way into one folder."""

    source: FileSet
    dest: FileSet
    files: list[_FileMerge] = field(default_factory=list)


class DocumentReceiver:
    def __init__(self, source: Endpoint, machine: Machine, journal: Journal, request: Request) -> None:
        self._source, self._machine, self._journal, self._request = source, machine, journal, request
        self.outcomes: list[Outcome] = []
        self.notes: list[Note] = []
        self.arrived: list[FileSet] = []

    def receive(self, incoming: Sequence[tuple[FileSet, Place]]) -> None:
        """Several sets for one folder take turns, each against the result of the one before."""
        first: dict[tuple[str, str], tuple[FileSet, Place]] = {}
        later = []
        for documents, place in incoming:
            key = documents.topic, documents_folder(place, documents.topic)
            later += [(documents, place)] if key in first else []
            first.setdefault(key, (documents, place))
        dest = self._machine.documents_at([(documents.topic, place) for documents, place in first.values()])
        self._merge([_Merge(documents, found) for (documents, _), found in zip(first.values(), dest, strict=True)])
        if later:
            self._machine.inventory.refresh()
            self.receive(later)

    def _merge(self, merges: list[_Merge]) -> None:
        wanted = []
        for merge in merges:
            for name, file in merge.source.files.items():
                dest, step = merge.dest.files.get(name), _FileMerge(name)
                merge.files.append(step)
                relation = descent(file.lineage, dest.lineage) if dest else Descent.NEWER
                if dest and dest.sha256 == file.sha256:
                    step.lineage = dest.path, joined(advanced(dest.lineage, dest.sha256), file.lineage)
                elif relation is not Descent.OLDER:
                    wanted.append((merge, step, relation))
        transactions = []
        with self._source.fetch([Want(merge.source, step.name) for merge, step, _ in wanted]) as contents:
            for (merge, step, relation), content in zip(wanted, contents, strict=True):
                try:
                    self._take(merge, step, relation, content)
                except ITEM_ERRORS as error:
                    step.error = error
                if step.edit and not step.error and not self._request.dry_run:
                    transactions.append((step, Transaction((merge.dest.id,), merge.source.title, [step.edit])))
            self._machine.commit([transaction for _, transaction in transactions], self._journal)
        for step, transaction in transactions:
            step.error = transaction.error
        for merge in merges:
            self._report(merge)

    def _take(self, merge: _Merge, step: _FileMerge, relation: Descent, content: Content) -> None:
        name, topic = step.name, merge.source.topic
        file, dest = merge.source.files[name], merge.dest.files.get(name)
        check_storable(self._machine.base.style, [name])
        path = document_path(merge.dest.place, topic, name)
        if path in self._machine.reader.failed:
            raise Busy(f"{path} stays as it is, since it could not be read")
        lineage = joined(advanced(file.lineage, file.sha256), dest.lineage if dest else None)
        if (topic, name) == ("setup", "settings.json"):
            self._take_settings(merge, step, path, lineage, b"".join(content()))
        elif dest is None or relation is Descent.NEWER:
            self._write(step, path, dest, content, file, "updated" if merge.dest.files else "created")
            step.lineage = path, lineage
        elif (topic, name) == ("memory", "MEMORY.md"):
            merged = lines_of_both(read_whole(self._machine.files, path) or b"", b"".join(content()))
            self._write(step, path, dest, from_bytes(merged), file, "merged")
            step.lineage = path, advanced(lineage, hashlib.sha256(merged).hexdigest())
        else:
            _, dot, suffix = name.rpartition(".") if topic == "memory" and name.endswith(".md") else (name, "", "")
            beside = f"{path.removesuffix(dot + suffix)}.{_mark(merge, file)}{dot}{suffix}"
            if self._keep_beside(step, beside, content, file):
                step.notes.append(Note(f"{path} changed on both sides. The other version is {beside}"))
            if topic == "memory":  # both copies travel on from here, so every machine ends up with the same two
                step.lineage = path, joined(advanced(dest.lineage, dest.sha256), file.lineage)

    def _take_settings(self, merge: _Merge, step: _FileMerge, path: str, lineage: Lineage, data: bytes) -> None:
        """Settings can run commands, so they replace nothing unless the user has seen those and agreed."""
        file, dest, terminal = merge.source.files[step.name], merge.dest.files.get(step.name), self._request.terminal
        try:
            shown = [f"runs {command}" for command in commands_in(parse_settings(data))] or ["runs no commands"]
        except (ValueError, RecursionError):
            shown, terminal = ["is not valid JSON"], None
        if b"ccsync.cli.automatic.hook" in data:
            text = f"ccsync's hooks in these settings are the other machine's. Run this on {self._machine.label}:"
            step.notes.append(Note(text, ("ccsync hooks install",)))
        question = f"{'Replace' if dest else 'Create'} {path} with the settings from {merge.source.place.machine}?"
        if terminal and not self._request.dry_run and terminal.confirm(question, [f"It {line}" for line in shown]):
            self._write(step, path, dest, from_bytes(data), file, "updated")
            step.lineage = path, lineage
            return
        beside = f"{path}.{_mark(merge, file)}"
        self._keep_beside(step, beside, from_bytes(data), file)
        text = f"settings.json was not applied. Look at {beside}, and rename it if you want it."
        step.notes.append(Note(text, details=tuple(f"It {line}" for line in shown)))

    def _keep_beside(self, step: _FileMerge, path: str, content: Content, file: File) -> bool:
        is_new = self._machine.files.stat([path])[0] is None
        if is_new:
            self._write(step, path, None, content, file, "kept-both")
        return is_new

    def _write(
        self, step: _FileMerge, path: str, dest: File | None, content: Content, file: File, action: Verb
    ) -> None:
        if dest:  # it may be a link into a repository of dotfiles, which must stay one
            (path,) = self._machine.files.resolve([path])
        step.edit = Edit(path, content, (dest.size, dest.mtime) if dest else None, executable=file.executable)
        step.action, step.size = action, file.size

    def _report(self, merge: _Merge) -> None:
        project = merge.dest.place.main or merge.dest.place.config_dir
        done = [step for step in merge.files if not step.error]
        failures = {str(step.error): step.error for step in merge.files if step.error}
        self.outcomes += [failure_outcome(merge.source, error, project) for error in failures.values()]
        actions = {step.action for step in done}
        action = next((each for each in _ACTIONS if each in actions), None)
        if action or not failures:
            self.outcomes.append(outcome(merge.source, action or "unchanged", project, sum(step.size for step in done)))
        self.arrived.append(replace(merge.source, files={step.name: merge.source.files[step.name] for step in done}))
        for step in done:
            self.notes += step.notes
            if step.lineage and not self._request.dry_run:
                self._machine.notes.set_lineage(*step.lineage)


def _mark(merge: _Merge, file: File) -> str:
    machine = re.sub(r"[^A-Za-z0-9-]+", "-", merge.source.place.machine)[:40]
    return f"from-{machine}-{re.sub('[^0-9a-f]', '', file.sha256)[:6]}"


def shared_memory_notes(machine: Machine, places: Sequence[Place]) -> list[Note]:
    """The folder's name is lossy, so two projects can have one memory."""
    if not places:
        return []
    mains = {place.main for place in [*places, *(place for _, place in machine.locations())] if place.main}
    notes = []
    for folder in sorted({folder_name(place.main) for place in places if place.main}):
        if len(sharing := sorted(main for main in mains if folder_name(main) == folder)) > 1:
            notes.append(
                Note(f"{' and '.join(sharing)} share one memory folder on {machine.label}; rename one to part them.")
            )
    return notes
