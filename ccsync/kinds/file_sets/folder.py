"""A machine's own set of files, as the decisions so far leave it."""

import hashlib

from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.files.interface import read_whole
from ccsync.files.streams import from_bytes
from ccsync.kinds.base import Transfer
from ccsync.kinds.file_sets.collisions import Unsettled
from ccsync.kinds.file_sets.decisions import FileDecision, FileWrite, copy_mark
from ccsync.kinds.file_sets.deletions import deleted_file
from ccsync.kinds.file_sets.item import FileSet
from ccsync.kinds.file_sets.merging import Version
from ccsync.machine.edits import Stamp
from ccsync.machine.merge_bases import Exchanged
from ccsync.model.inventory import Want
from ccsync.model.items import File
from ccsync.model.lineage import Lineage, is_news
from ccsync.model.place import join, pure
from ccsync.model.records import Collision, FileRecord
from ccsync.model.results import Note


class Folder:
    transfer: Transfer

    def __init__(self, found: FileSet) -> None:
        self._found = found
        self._files = dict(found.files)
        self._recorded = dict(found.recorded)
        self._copies = dict(found.copies)
        self._writes: dict[str, FileWrite] = {}  # by name
        self._spellings = {found.place.naming.key(name): name for name in sorted(found.present, reverse=True)}
        self.is_move = False  # then both versions are this machine's, and a copy is a file like any other

    @property
    def result(self) -> FileSet:
        files = {name: file for name, file in self._files.items() if not self.is_held(name)}
        return replace(self._found, files=files, recorded=dict(self._recorded))

    def path_of(self, name: str) -> str:
        return self._found.path_of(name)

    def file(self, name: str) -> File | None:
        file = self._files.get(name)
        return None if file is None or file.is_deleted else file

    def lineage(self, name: str) -> Lineage | None:
        return self._recorded[name].lineage if name in self._recorded else None

    def is_missing(self, name: str) -> bool:
        """Whether the machine has had the file, and nothing proves that it was deleted."""
        return self.is_held(name) or (name in self._recorded and name not in self._files)

    def is_held(self, name: str) -> bool:
        return name in self._recorded and self._recorded[name].is_held

    def release(self, name: str) -> Lineage | None:
        """Takes a missing file for lost. Returns the lineage of the one that has been made in its place, if any."""
        if name not in self._found.remade:
            return None
        self._files[name] = self._found.remade[name]
        return self._files[name].lineage

    def read(self, name: str) -> bytes:
        if name not in self._writes:
            return (read_whole(self.transfer.dest.files, self.path_of(name)) or b"") if self.file(name) else b""
        content = self._writes[name].content
        return self.transfer.read(content) if isinstance(content, Want) else content or b""

    def has_room_for(self, name: str, file: File) -> bool:
        """Returns False if the file is there under another spelling. Raises if it cannot be written."""
        naming, path = self.transfer.dest.base.naming, self.path_of(name)
        spelling = self._spellings.setdefault(naming.key(name), name)
        other = self.file(spelling) if spelling != name else None
        if other and other.sha256 == file.sha256:
            return False
        naming.check_storable([name], [spelling])
        if self.transfer.dest.could_not_read(path):
            raise Busy(f"{path} stays as it is, since it could not be read")
        return True

    def link_to(self, name: str) -> str:
        """Returns the link below the top folder through which a file is reached. Empty if there is none."""
        path = pure(self._found.place.style, self.path_of(name))
        top = pure(self._found.place.style, self._found.top_folder_of(name))
        below = [str(each) for each in (path, *path.parents) if top in each.parents]
        stats = self.transfer.dest.files.stat(below)
        return next((each for each, stat in zip(below, stats, strict=True) if stat and stat.kind == "link"), "")

    # Changing it

    def write(self, name: str, content: bytes | Want, file: File) -> FileWrite:
        path, expected = self._on_disk(name)
        self._writes[name] = FileWrite(name, path, content, expected, file.executable)
        # The dry run of a `sync` offers a merge before it is on disk.
        self._files[name] = replace(
            file, path="", generated=from_bytes(content) if isinstance(content, bytes) else None
        )
        return self._writes[name]

    def remove(self, name: str) -> FileWrite:
        path, expected = self._on_disk(name)
        self._writes[name] = FileWrite(name, path, None, expected, top=self._found.top_folder_of(name))
        self._spellings.pop(self._found.place.naming.key(name), None)
        return self._writes[name]

    def set_aside(self, name: str) -> tuple[FileWrite, ...]:
        """Keeps the machine's own version beside a file, unless an earlier run has."""
        data = self.read(name)
        copy = self._found.name_of_copy(name, copy_mark(self.transfer.dest.label, hashlib.sha256(data).hexdigest()))
        path = join(self._found.place.style, self._found.folder, copy)
        return () if self.transfer.dest.files.stat([path])[0] else (FileWrite(copy, path, data, None),)

    def _on_disk(self, name: str) -> tuple[str, Stamp | None]:
        files, path, found = (
            self.transfer.dest.files,
            self.path_of(name),
            self._found.files.get(name) or self._found.remade.get(name),
        )
        if found is None or found.is_deleted:
            return path, None
        (path,) = files.resolve([path])  # it may be a link into a repository of dotfiles, which must stay one
        (stat,) = files.stat([path]) if found.generated else (None,)  # it is offered in another form, and size
        return path, (stat.size if stat else found.size, found.mtime)

    def decided(self, name: str, lineage: Lineage, *writes: FileWrite, also: Exchanged | None = None) -> FileDecision:
        """Gives a file its new lineage. The copies go whose versions that has been through.

        `also` is another version than the resulting one, which a later merge may have to start from.
        """
        found, path, last = self._found, self.path_of(name), self._recorded.get(name)
        topic = last.topic if last and not found.can_be_deleted(name) else found.topic
        record = FileRecord(lineage, topic, collisions=last.collisions if last else {})
        file = deleted_file(lineage) if lineage.is_deleted else replace(self._files[name], lineage=lineage)
        self._files[name], self._recorded[name] = file, record
        versions: tuple[Exchanged, ...] = ()
        if found.merges_by_line(name) and record != self.transfer.dest.sync_state.file_record(path):
            versions = (Exchanged(path, lineage, file.sha256, b"" if file.is_deleted else None),)
        if also and also.lineage != lineage and found.merges_by_line(name):
            versions += (also,)
        # Bringing a deleted file back is news for the other machines. Any other change would only come again.
        on_undo = record if writes and lineage.is_deleted else found.recorded.get(name)
        return self._without_copies(FileDecision(name, "unchanged", writes, path, record, on_undo, versions), lineage)

    def collided(
        self, decision: FileDecision, incoming: FileSet, other: Version, executable: bool, keys: tuple[str, ...] = ()
    ) -> FileDecision:
        """Returns the decision with the other version beside the file, in the place of earlier ones from that side."""
        name, sha256 = decision.name, hashlib.sha256(other.data).hexdigest()
        collisions = self._recorded[name].collisions
        copy = self._found.name_of_copy(name, copy_mark(incoming.place.machine, sha256))
        copy = next((each for each, collision in collisions.items() if collision.sha256 == sha256), copy)
        path = join(self._found.place.style, self._found.folder, copy)
        if any(
            is_news(each.lineage, other.lineage) and not is_news(other.lineage, each.lineage)
            for each in collisions.values()
        ):
            return replace(decision, collides=True)
        decision = self._without_copies(decision, other.lineage, staying=copy)
        is_new = copy not in self._copies and not self.transfer.dest.files.stat([path])[0]
        if is_new:
            self._copies[copy] = File(len(other.data), 0, sha256, path=path)
            write = self._writes[copy] = FileWrite(copy, path, other.data, None, executable)
            decision = replace(decision, action="kept-both", writes=(*decision.writes, write))
        record, unsettled = self._recorded[name], Unsettled(decision.path, path, keys)
        if self.is_move:
            return replace(decision, notes=(*decision.notes, Note(unsettled.text)), collides=True)
        record = replace(record, collisions=record.collisions | {copy: Collision(other.lineage, path, sha256, keys)})
        self._recorded[name] = record
        notes = (unsettled.note,) if is_new or not self.transfer.request.in_background else ()
        return replace(decision, record=record, notes=(*decision.notes, *notes), collides=True)

    def _without_copies(self, decision: FileDecision, later: Lineage, staying: str = "") -> FileDecision:
        """Removes the copies of versions that `later` has been through. One that the user has edited stays."""
        record = self._recorded[decision.name]
        for copy, collision in record.collisions.items():
            if copy == staying or is_news(collision.lineage, later) or copy not in self._copies:
                continue
            file = self._copies.pop(copy)
            if file.sha256 == collision.sha256:
                expected = None if copy in self._writes else (file.size, file.mtime)
                action = "updated" if decision.action == "unchanged" else decision.action
                writes = (*decision.writes, FileWrite(copy, collision.path, None, expected))
                decision = replace(decision, action=action, writes=writes)
            else:
                text = f"{collision.path} was edited, so it stays. Those edits are not in {decision.name}."
                decision = replace(decision, notes=(*decision.notes, Note(text)))
            record = replace(record, collisions={key: each for key, each in record.collisions.items() if key != copy})
        self._recorded[decision.name] = record
        return replace(decision, record=record)
