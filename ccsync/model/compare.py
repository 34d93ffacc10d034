"""How two copies of one transcript relate, and which files must change."""

import hashlib
import uuid
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from ccsync.model.items import File, Session
from ccsync.model.names import PARENT, TITLE_FILE, TRANSCRIPT, is_of_prompts, is_shared, names_in_fork
from ccsync.model.outline import Outline


class Relation(Enum):
    """How the source's copy of a transcript relates to the destination's."""

    SAME = auto()
    NEWER_TAIL = auto()  # the same turns, and the source's idle lines win
    MORE_TURNS = auto()
    FEWER_TURNS = auto()
    DIVERGED = auto()


def compare(source: Outline, dest: Outline) -> Relation:
    """Returns how `source` relates to `dest`: by their turns, and if those are the same, by their idle tails."""
    if source.ids == dest.ids:
        return Relation.NEWER_TAIL if _tail_wins(source, dest) else Relation.SAME
    if source.ids.startswith(dest.ids):
        return Relation.MORE_TURNS
    if dest.ids.startswith(source.ids):
        return Relation.FEWER_TURNS
    # Filler comes from merely opening a session, so it gives way to whatever the other copy has there.
    if source.real_ids == dest.real_ids:
        return Relation.SAME
    if source.ids.startswith(dest.real_ids):
        return Relation.MORE_TURNS
    if dest.ids.startswith(source.real_ids):
        return Relation.FEWER_TURNS
    return Relation.DIVERGED


def has_new_turns(source: Outline, dest: Outline) -> bool:
    """Returns whether `source` has a turn that `dest` lacks, other than filler."""
    return not dest.ids.startswith(source.real_ids)


def _tail_wins(source: Outline, dest: Outline) -> bool:
    """Returns whether the source's idle lines take the place of the destination's."""
    source_hashes = [line_hash for line_hash, _ in source.tail]
    dest_hashes = [line_hash for line_hash, _ in dest.tail]
    if source_hashes == dest_hashes:
        return dest.ending == "open" and source.ending == "newline"
    common = min(len(source_hashes), len(dest_hashes))
    if source_hashes[:common] == dest_hashes[:common]:  # one continues the other
        return len(source_hashes) > len(dest_hashes)
    return (len(source.names), source.name) > (len(dest.names), dest.name)


def shared_turns(one: Outline, other: Outline) -> int:
    """Returns how many turns at their start two transcripts have in common."""
    shorter = min(one.turns, other.turns)
    for index in range(shorter):
        if one.turn_id(index) != other.turn_id(index):
            return index
    return shorter


def keeps_id(one: Outline, other: Outline) -> bool:
    """Returns whether `one`, of two diverged branches, keeps the session id.

    The branch whose first own turn is earlier does, unless that turn's message was emptied.
    """
    split = shared_turns(one, other)

    def rank(branch: Outline) -> tuple[bool, int, bytes]:
        return split in branch.empty_turns, branch.turn_time(split), branch.turn_id(split)

    return rank(one) < rank(other)


def first_own_turn(branch: Outline, other: Outline) -> bytes:
    """Returns the id of the first turn of `branch` that `other` does not share."""
    return branch.turn_id(shared_turns(branch, other))


def fork_id(seed: bytes) -> str:
    """Returns the session id of a fork. Every machine derives the same one from the same `seed`."""
    return str(uuid.UUID(bytes=hashlib.sha256(b"ccsync fork " + seed).digest()[:16], version=5))


def earlier_ids(last_turn: bytes) -> Iterator[str]:
    """Yields the ids for a session that is restored as it was at this turn. They differ only in their first byte."""
    first = fork_id(b"earlier " + last_turn)
    for number in range(256):
        yield f"{(int(first[:2], 16) + number) % 256:02x}{first[2:]}"


def is_fork_id(session_id: str) -> bool:
    """Returns whether `fork_id` may have made this id. Its UUIDs are of version 5, and the client's of version 4."""
    return session_id[13:15] == "-5"


def is_clients_id(item_id: str) -> bool:
    """Returns whether the client has made this id, so that it is neither a fork's nor that of another kind of item."""
    return item_id[8:24:5] == "----" and item_id[14] == "4"


def name_to_repeat(source: Outline, dest: Outline) -> str:
    """Returns the name that would be lost when the idle lines that `source` lacks are set aside, or ""."""
    source_names = [name for _, name in source.names]
    dest_names = [name for _, name in dest.names]
    if dest.name == source.name or _is_subsequence(dest_names, source_names):
        return ""
    return dest.name


def _is_subsequence(part: list[str], whole: list[str]) -> bool:
    remaining = iter(whole)
    return all(name in remaining for name in part)  # `in` consumes the iterator up to each match


class FileChange(Struct, frozen=True):
    """One file to write at the destination."""

    name: str  # at the destination
    source_name: str
    file: File
    dest: File | None
    grows: bool = False  # the new lines are appended; otherwise the file arrives whole


def file_changes(source: Session, target_id: str, dest: Session | None) -> list[FileChange]:
    """Returns the files that applying `source` under `target_id` writes, the transcript last.

    If the copies have diverged, `source` is taken to be the winner.
    """
    relation = compare(source.outline, dest.outline) if dest else Relation.MORE_TURNS
    if relation is Relation.FEWER_TURNS:
        return []
    dest_files = dest.files if dest else {}
    takes_name = dest is None or (relation is not Relation.SAME and source.outline.name != dest.outline.name)
    takes_name |= relation is Relation.MORE_TURNS and not source.outline.name  # then only its file can have one
    changes = []
    for source_name, name in _names_at_dest(source, target_id):
        if is_of_prompts(name):
            continue
        file = source.files[source_name]
        existing = dest_files.get(name)
        if existing is None:
            changes.append(FileChange(name, source_name, file, None))
        elif file.outline is not None and existing.outline is not None:
            changes += _transcript_change(name, source_name, file, dest_files, relation is Relation.DIVERGED)
        elif _source_wins(name, relation, takes_name) and not _known_to_be_same(file, existing):
            changes.append(FileChange(name, source_name, file, existing))
        elif relation is Relation.DIVERGED and name.startswith("plans/") and not _known_to_be_same(file, existing):
            changes.append(FileChange(f"session/{name}", source_name, file, dest_files.get(f"session/{name}")))
    by_name = {change.name: change for change in changes}
    return sorted(by_name.values(), key=lambda change: change.name == TRANSCRIPT)


def _names_at_dest(source: Session, target_id: str) -> Iterator[tuple[str, str]]:
    """Yields each file's name at the source with a name that it gets at the destination."""
    is_fork = target_id != source.id
    for source_name in source.files:
        if is_fork:
            for name in names_in_fork(source_name):
                yield source_name, name
        else:
            yield source_name, source_name


def _known_to_be_same(one: File, other: File) -> bool:
    return bool(one.sha256) and one.sha256 == other.sha256


def has_files_of_its_own(shorter: Session, longer: Session) -> bool:
    """Returns whether a copy that is behind has a file or a subagent's turn that the other lacks."""
    if compare(shorter.outline, longer.outline) is not Relation.FEWER_TURNS:
        return False
    caught_up = replace(shorter, files=shorter.files | {TRANSCRIPT: longer.files[TRANSCRIPT]})
    return bool(file_changes(caught_up, longer.id, longer))


def _source_wins(name: str, relation: Relation, takes_name: bool) -> bool:
    """Returns whether a file that is not a transcript replaces the destination's file of that name."""
    if name == TITLE_FILE:
        return takes_name
    if name.startswith(PARENT):  # it is another session's, and never changes
        return False
    # Both halves of a fork point at the one plan file, so the winner leaves it alone, and keeps its own in its folder.
    return relation is Relation.MORE_TURNS or (relation is Relation.DIVERGED and not is_shared(name))


def _transcript_change(
    name: str, source_name: str, file: File, dest_files: dict[str, File], replacing: bool
) -> list[FileChange]:
    """Returns the change that one transcript needs, the session's or a subagent's, as a list of at most one."""
    existing = dest_files.get(name)
    if existing is None or existing.outline is None or file.outline is None:
        return [FileChange(name, source_name, file, existing)]
    relation = compare(file.outline, existing.outline)
    if relation in (Relation.MORE_TURNS, Relation.NEWER_TAIL):
        if not file.outline.ids.startswith(existing.outline.ids):  # its filler is set aside like an idle tail
            shared = existing.outline.first_turns(shared_turns(file.outline, existing.outline))
            return [FileChange(name, source_name, file, replace(existing, outline=shared), grows=True)]
        return [FileChange(name, source_name, file, existing, grows=True)]
    if relation is not Relation.SAME and replacing:
        return [FileChange(name, source_name, file, existing)]
    if relation is Relation.DIVERGED:
        # A subagent went two ways inside one conversation: keep the second way beside the first.
        beside = f"{name.removesuffix('.jsonl')}.{first_own_turn(file.outline, existing.outline).hex()[:8]}.jsonl"
        return _transcript_change(beside, source_name, file, dest_files, replacing)
    return []
