"""Finds out whether someone else wrote to a file while ccsync changed it, and what must be done about that.

Claude Code takes no lock, and no file system has a write that depends on a check. So a change destroys nothing: an
append keeps its bytes in a staged file, and anything else keeps the old file as a backup. From those, the file can
be put back as the other writer would have left it, and the next plan sees an ordinary conflict.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from msgspec import Struct

from ccsync.claude.bookkeeping import with_session_id
from ccsync.claude.interleaving import Separated, lines_of, parents_in_new, separate, sort_by_parent, uuids_in
from ccsync.claude.lines import batches_of_lines
from ccsync.claude.records import naming_line
from ccsync.claude.scanner import scan
from ccsync.files.interface import Files, Range, Stat
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import sha256_of
from ccsync.machine.edits import Edit, Stamp, stamp_of
from ccsync.model.compare import fork_id
from ccsync.model.inventory import Content
from ccsync.model.place import pure, style_of


class Change(Struct, frozen=True, omit_defaults=True):
    """A change to an existing file. It is on record at the destination until it has been checked."""

    ids: tuple[str, ...]
    path: str
    before: Stamp
    after: Stamp | None  # None for a removal
    staged: str = ""
    backup: str = ""  # empty for an append
    keep: int = 0
    sha256: str = ""  # of the new bytes, which start at `keep`


def is_append_only(path: str) -> bool:
    """Whether the client only ever adds lines to the file, as it does to a transcript."""
    return path.endswith(".jsonl")


def went_undisturbed(change: Change, found: Stat | None, backup: Stat | None) -> bool:
    """Whether the change is known to be whole and alone, without reading anything."""
    if change.backup and stamp_of(backup) != change.before:
        return False
    if found and change.after and is_append_only(change.path):
        return found.size == change.after[0]
    if found and change.after:  # a file system may round the mtime
        return found.size == change.after[0] and abs(found.mtime - change.after[1]) <= 2
    return found is None and change.after is None


class Repair(Struct):
    """What it takes to put a file right."""

    stands: bool = False  # the change is in place, and nothing has to be done
    put_back: bool = False  # the file is missing, and its backup takes its place again
    edits: list[Edit] = []
    kept_as: str = ""  # a new file that holds what the other writer wrote


class RaceCheck:
    """Reads the files of one change that did not go undisturbed."""

    def __init__(self, files: Files, change: Change, spool: Spool) -> None:
        self._files, self._change, self._spool = files, change, spool
        self._witness_path = change.backup or change.staged
        self._found, self._witness = files.stat([change.path, self._witness_path])

    def repair(self) -> Repair:
        change, found, witness = self._change, self._found, self._witness
        if witness is None:  # it never began, or it has been checked already
            return Repair(stands=stamp_of(found) != change.before)
        if went_undisturbed(change, found, witness):
            return Repair(stands=True)
        if found is None:
            return Repair(put_back=bool(change.backup))
        if stamp_of(found) == (stamp_of(witness) if change.backup else change.before):
            return Repair()
        current, other = self._read(change.path, found), self._read(self._witness_path, witness)
        if not change.backup:
            return self._after_append(current, b"".join(other()))
        if is_append_only(change.path):
            return self._after_replacing_lines(current, other)
        return self._after_replacing_file(current, other, witness)

    def _after_append(self, current: Spooled, ours: bytes) -> Repair:
        # The client may have cut its last record, and then our lines begin earlier.
        earliest = max(min(self._change.keep, current.size - len(ours)), 0)
        start = earliest if ours in b"".join(current(earliest)) else self._change.keep
        parts = separate(b"".join(current(start)), ours)
        if not parts.ours and not parts.spliced:
            return Repair()
        old = partial(current, 0, start)
        repair = self._untangle(old, lambda: chain(old(), [parts.ours]), parts, set(uuids_in([parts.ours])))
        repair.stands &= parts.ours == ours
        return repair

    def _after_replacing_lines(self, current: Spooled, backup: Spooled) -> Repair:
        change = self._change
        size = change.after[0] if change.after else 0
        has_landed = self._has_landed(current)
        if _starts_with(current, backup) and not (has_landed and size > backup.size):
            return Repair()
        seen = min(change.before[0], backup.size)
        old, early, old_uuids = partial(backup, 0, seen), lines_of(backup(seen)), uuids_in(backup())
        if has_landed:
            new = partial(current, 0, size)
            parts, new_uuids = Separated(early, b"", lines_of(current(size))), uuids_in(new())
            if parents_in_new(uuids_in(old()), new_uuids):
                return self._untangle(old, new, parts, parents_in_new(old_uuids, new_uuids))
            # Both are one conversation, as after an edit in place, so whatever was added goes on from the new one.
            return Repair(edits=[self._rewrite(_joined(new, early + parts.late))]) if early else Repair(stands=True)
        if set(old_uuids).intersection(uuids_in(current())):  # a third writer has put a whole transcript there
            return self._keep_as_fork(Repair(), old, early)
        # The client found no file for a moment, and began a new one with its next lines.
        return Repair(edits=[self._rewrite(_joined(backup, lines_of(current())))])

    def _after_replacing_file(self, current: Spooled, backup: Spooled, backup_stat: Stat) -> Repair:
        change = self._change
        is_ours = self._has_landed(current) and current.size == (change.after or (0, 0))[0]
        if stamp_of(backup_stat) == change.before:
            return Repair(stands=is_ours)
        if is_ours:
            edit = self._rewrite(backup)
            edit.executable = backup_stat.executable
            return Repair(edits=[edit])
        return self._keep_beside(Repair(), f"{change.path}.conflict-{sha256_of(backup())[:6]}", backup)

    def _untangle(self, old: Content, new: Content, parts: Separated, new_uuids: set[str]) -> Repair:
        """The version that a client wrote to last keeps the file, since that client may still be open."""
        lines = sort_by_parent(parts.early, parts.late, new_uuids)
        if not lines.of_old:
            if parts.spliced:
                return Repair(edits=[self._rewrite(_joined(new, lines.of_new))])
            return Repair(stands=True)
        if not lines.new_was_continued:  # our lines are still at the source, and the next plan brings them again
            return Repair(edits=[self._rewrite(_joined(lambda: chain(old(), parts.early), parts.late))])
        if lines.new_is_last:
            return self._keep_as_fork(Repair(edits=[self._rewrite(_joined(new, lines.of_new))]), old, lines.of_old)
        return self._keep_as_fork(Repair(edits=[self._rewrite(_joined(old, lines.of_old))]), new, lines.of_new)

    def _keep_as_fork(self, repair: Repair, start: Content, own_lines: list[bytes]) -> Repair:
        """Adds a session of its own for the branch that has to leave the file, if that branch has a turn."""
        own = scan(own_lines, "").outline
        if not own.turns:
            return repair
        path, content = pure(style_of(self._files.windows), self._change.path), _joined(start, own_lines)
        if path.name.startswith("agent-"):
            return self._keep_beside(repair, str(path.with_suffix(f".{own.turn_id(0).hex()[:8]}.jsonl")), content)
        new_id = fork_id(own.turn_id(0))

        def as_fork() -> Iterator[bytes]:
            for lines in batches_of_lines(_joined(content, [])()):
                yield b"".join(with_session_id(line, new_id) for line in lines)
            yield naming_line(f"{scan(content(), '').outline.title} (other branch)", new_id)

        return self._keep_beside(repair, str(path.with_stem(new_id)), as_fork)

    def _keep_beside(self, repair: Repair, path: str, content: Content) -> Repair:
        repair.edits.insert(0, Edit(path, content, otherwise="skip"))  # an earlier attempt may have written it
        repair.kept_as = path
        return repair

    def _rewrite(self, content: Content) -> Edit:
        return Edit(self._change.path, content, stamp_of(self._found))

    def _has_landed(self, current: Spooled) -> bool:
        change = self._change
        if change.after is None or current.size < change.after[0]:
            return False
        return sha256_of(current(change.keep, change.after[0])) == change.sha256

    def _read(self, path: str, stat: Stat) -> Spooled:
        (content,) = self._files.fetch([Range(path, 0, stat.size)], self._spool)
        return content if isinstance(content, Spooled) else self._spool.keep(content())


def _starts_with(whole: Spooled, start: Spooled) -> bool:
    return whole.size >= start.size and sha256_of(whole(0, start.size)) == sha256_of(start())


def _joined(start: Content, lines: list[bytes]) -> Content:
    """Returns `start`, with its last line ended, and then `lines`."""

    def content() -> Iterator[bytes]:
        last = b"\n"
        for chunk in start():
            last = chunk[-1:] or last
            yield chunk
        if last != b"\n":
            yield b"\n"
        yield from lines

    return content
