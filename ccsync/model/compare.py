"""How two copies of one transcript relate, and which files must change."""

import hashlib
import uuid
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from ccsync.model.items import File, Session
from ccsync.model.names import HISTORY, TITLE_FILE, TRANSCRIPT, is_shared, names_in_fork
from ccsync.model.outline import Outline


class Relation(Enum):
    """Of the source to the destination."""

    SAME = auto()
    NEWER_TAIL = auto()
    MORE_TURNS = auto()
    FEWER_TURNS = auto()
    DIVERGED = auto()


def compare(source: Outline, dest: Outline) -> Relation:
    if source.ids == dest.ids:
        return Relation.NEWER_TAIL if _tail_wins(source, dest) else Relation.SAME
    if source.ids.startswith(dest.ids):
        return Relation.MORE_TURNS
    return Relation.FEWER_TURNS if dest.ids.startswith(source.ids) else Relation.DIVERGED


def _tail_wins(source: Outline, dest: Outline) -> bool:
    theirs, ours = [mask for mask, _ in source.tail], [mask for mask, _ in dest.tail]
    if theirs == ours:
        return (dest.ending, source.ending) == ("open", "newline")
    if theirs[: len(ours)] == ours[: len(theirs)]:
        return len(theirs) > len(ours)
    return (len(source.names), source.name) > (len(dest.names), dest.name)


def shared_turns(one: Outline, other: Outline) -> int:
    both = min(one.turns, other.turns)
    return next((index for index in range(both) if one.turn_id(index) != other.turn_id(index)), both)


def keeps_id(one: Outline, other: Outline) -> bool:
    """Whether `one` keeps the id, of two diverged branches: it began first, and is not a copy that was emptied."""
    split = shared_turns(one, other)

    def rank(branch: Outline) -> tuple[bool, int, bytes]:
        return split in branch.empty_turns, branch.turn_time(split), branch.turn_id(split)

    return rank(one) < rank(other)


def first_own_turn(branch: Outline, other: Outline) -> bytes:
    return branch.turn_id(shared_turns(branch, other))


def fork_id(seed: bytes) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(b"ccsync fork " + seed).digest()[:16], version=5))


def is_fork_id(session_id: str) -> bool:
    """The client's ids are UUIDs of version 4, so the version digit tells where a fork may land."""
    return session_id[13:15] == "-5"


def name_to_repeat(source: Outline, dest: Outline) -> str:
    """The name that would be lost when the idle lines that `source` lacks are set aside."""
    known = (name for _, name in source.names)
    known_to_source = all(name in known for _, name in dest.names)  # consuming `known` makes this a subsequence test
    return "" if known_to_source or dest.name == source.name else dest.name


@dataclass(frozen=True)
class FileChange:
    name: str  # at the destination
    source_name: str
    file: File
    dest: File | None
    grows: bool = False  # the new lines are appended; otherwise the file arrives whole


def file_changes(source: Session, target_id: str, dest: Session | None) -> list[FileChange]:
    """What applying `source` writes, the transcript last. Between diverged copies, `source` is the winner."""
    relation = compare(source.outline, dest.outline) if dest else Relation.MORE_TURNS
    if relation is Relation.FEWER_TURNS:
        return []
    dest_files = dest.files if dest else {}
    takes_name = dest is None or (relation is not Relation.SAME and source.outline.name != dest.outline.name)
    changes = []
    names = (
        (each, name) for each in source.files for name in ([each] if target_id == source.id else names_in_fork(each))
    )
    for source_name, name in names:
        if name == HISTORY:
            continue
        file, existing = source.files[source_name], dest_files.get(name)
        if existing is None:
            changes.append(FileChange(name, source_name, file, None))
        elif file.outline is not None and existing.outline is not None:
            changes += _transcript_change(name, source_name, file, dest_files, relation is Relation.DIVERGED)
        elif _follows(name, relation, takes_name) and not (file.sha256 and file.sha256 == existing.sha256):
            changes.append(FileChange(name, source_name, file, existing))
    by_name = {change.name: change for change in changes}
    return sorted(by_name.values(), key=lambda change: change.name == TRANSCRIPT)


def has_files_of_its_own(shorter: Session, longer: Session) -> bool:
    """Whether a copy that is behind has a file or a subagent's turn that the other lacks."""
    if compare(shorter.outline, longer.outline) is not Relation.FEWER_TURNS:
        return False
    caught_up = replace(shorter, files=shorter.files | {TRANSCRIPT: longer.files[TRANSCRIPT]})
    return bool(file_changes(caught_up, longer.id, longer))


def _follows(name: str, relation: Relation, takes_name: bool) -> bool:
    if name == TITLE_FILE:
        return takes_name
    # Both halves of a fork point at the one plan file, so the winner leaves it alone.
    return relation is Relation.MORE_TURNS or (relation is Relation.DIVERGED and not is_shared(name))


def _transcript_change(
    name: str, source_name: str, file: File, dest_files: dict[str, File], replacing: bool
) -> list[FileChange]:
    existing = dest_files.get(name)
    if existing is None or existing.outline is None or file.outline is None:
        return [FileChange(name, source_name, file, existing)]
    relation = compare(file.outline, existing.outline)
    if relation in (Relation.MORE_TURNS, Relation.NEWER_TAIL):
        return [FileChange(name, source_name, file, existing, grows=True)]
    if relation is not Relation.SAME and replacing:
        return [FileChange(name, source_name, file, existing)]
    if relation is Relation.DIVERGED:
        # A subagent went two ways inside one conversation: keep the second way beside the first.
        beside = f"{name.removesuffix('.jsonl')}.{first_own_turn(file.outline, existing.outline).hex()[:8]}.jsonl"
        return _transcript_change(beside, source_name, file, dest_files, replacing)
    return []
