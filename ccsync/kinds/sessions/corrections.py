"""Brings all copies of a session to its latest edition before they are compared. The old text then cannot come back."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.claude.correction import combined, corrected
from ccsync.claude.relocation import Relocation
from ccsync.claude.rewrite import TranscriptRewrite
from ccsync.claude.scanner import scan
from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import CHUNK
from ccsync.files.spool import Spooled
from ccsync.files.streams import sha256_of
from ccsync.kinds.base import Transfer
from ccsync.kinds.prompts import correct_pastes, correct_prompts
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.writer import Writer
from ccsync.model.compare import Relation, compare, is_fork_id, shared_turns
from ccsync.model.editions import is_edited, rewritten_turns
from ccsync.model.heads import is_earlier_state
from ccsync.model.inventory import Advance, Content, Inventory, Want
from ccsync.model.items import File, Session
from ccsync.model.lineage import Descent, Lineage, descent, joined
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.model.place import Place
from ccsync.model.records import SESSION


class Correction(Struct, frozen=True):
    """What edits elsewhere change in one of the machine's copies."""

    found: Session
    result: Session  # its files that are to be written have their content as `generated`
    edited: Session  # the copy that they come from
    is_from_source: bool
    was_edited_too: bool

    @property
    def names(self) -> list[str]:
        return [name for name, file in self.result.files.items() if file.generated]


class Corrected(NamedTuple):
    incoming: list[Session]
    existing: list[Session]
    corrections: dict[str, list[Correction]]  # by the id of the incoming session that they go with
    errors: dict[str, Exception]  # by that id too


class Copy(NamedTuple):
    session: Session
    inventory: Inventory


def with_corrections(
    incoming: Sequence[Session], existing: Sequence[Session], transfer: Transfer, removed: Sequence[Copy]
) -> Corrected:
    """`removed` copies go nowhere. Their edits still hold for one that stays because it has later turns."""
    if transfer.request.is_with_bundle:
        incoming = list(map(_without_editions, incoming))
    result = Corrected([], [], defaultdict(list), {})
    copies = [*(Copy(each, transfer.source) for each in incoming), *(Copy(each, transfer.dest) for each in existing)]
    edited = [copy for copy in (*copies, *removed) if is_edited(copy.session)]
    edited.sort(key=lambda copy: -copy.session.outline.turns)
    ids = {session.id for session in incoming}
    for position, copy in enumerate(copies):
        session, is_incoming = copy.session, position < len(incoming)
        donors = [each for each in edited if each is not copy and _are_related(each.session, session)]
        relatives = (each.id for each in incoming if _are_related(each, session))
        step_id = session.id if session.id in ids or not donors else next(relatives, "")
        if donors and step_id:
            try:
                correction = _correction(copy, donors, transfer, is_incoming=is_incoming)
            except ITEM_ERRORS as error:
                result.errors[step_id], correction = error, None
            if correction:
                session = correction.result
                result.corrections[step_id] += [] if is_incoming else [correction]
        (result.incoming if is_incoming else result.existing).append(session)
    return result


def _without_editions(session: Session) -> Session:
    files = {name: replace(file, lineage=None, rewritten=b"") for name, file in session.files.items() if file.lineage}
    return replace(session, files=session.files | files)


def _are_related(one: Session, other: Session) -> bool:
    """Whether they are copies of one session, or halves of a fork. Those share their first turns, and edits of them."""
    if one.id == other.id:
        return True
    if not ((is_fork_id(one.id) or is_fork_id(other.id)) and one.outline.turns and other.outline.turns):
        return False
    is_same_start = one.outline.turn_time(0) == other.outline.turn_time(0) != 0
    return is_same_start and not any(is_earlier_state(each.id, each.outline) for each in (one, other))


def _correction(copy: Copy, donors: Sequence[Copy], transfer: Transfer, *, is_incoming: bool) -> Correction | None:
    session, last_donor, was_edited_too = copy.session, None, False
    for donor in sorted(donors, key=lambda each: each.session.id != copy.session.id):
        for name, theirs in donor.session.files.items():
            own = session.files.get(name) if theirs.lineage else None
            if own is None or (donor.session.id != session.id and name != TRANSCRIPT):
                continue
            relation, file = descent(theirs.lineage, own.lineage), None
            if own.outline and theirs.outline:
                if relation not in (Descent.SAME, Descent.OLDER) or _lacks_an_edit(own, theirs):
                    file = _transcript(Copy(session, copy.inventory), donor, name, relation, transfer)
                    was_edited_too |= relation is Descent.BOTH_CHANGED and file.outline != own.outline
            elif relation in (Descent.NEWER, Descent.ALIKE) and (is_incoming or not _comes_with_turns(donor, session)):
                file = _sidecar(own, donor, name, transfer)
            if file:
                lineage = joined(theirs.lineage or Lineage(), own.lineage)
                rewritten = b"".join(sorted(rewritten_turns(own) | rewritten_turns(theirs)))
                session = replace(
                    session, files=session.files | {name: replace(file, lineage=lineage, rewritten=rewritten)}
                )
                last_donor = donor if donor.inventory is transfer.source else last_donor or donor
    if last_donor is None:
        return None
    is_from_source = last_donor.inventory is transfer.source
    return Correction(copy.session, session, last_donor.session, is_from_source, was_edited_too)


def _lacks_an_edit(own: File, theirs: File) -> bool:
    """A copy may have taken an edition from one that ended before a turn which the edit changed."""
    assert own.outline and theirs.outline
    if compare(own.outline, theirs.outline) is not Relation.DIVERGED:
        return False
    split = shared_turns(own.outline, theirs.outline)
    is_same_turn = own.outline.turn_time(split) == theirs.outline.turn_time(split)
    rewritten = rewritten_turns(own) | rewritten_turns(theirs)
    return is_same_turn and theirs.outline.turn_id(split) in rewritten and own.outline.turn_id(split) not in rewritten


def _comes_with_turns(donor: Copy, session: Session) -> bool:
    """Then its files take the place of the others anyway. That is the usual way for a plan or a task to change."""
    return compare(donor.session.outline, session.outline) is Relation.MORE_TURNS


def _sidecar(own: File, donor: Copy, name: str, transfer: Transfer) -> File:
    if own.sha256 and own.sha256 == donor.session.files[name].sha256:
        return own
    with fetched(donor.inventory, [Want(donor.session, name)]) as (content,):
        data = transfer.dest.spool.keep(content())
    return replace(own, size=data.size, sha256=sha256_of(data()), generated=data)


def _transcript(copy: Copy, donor: Copy, name: str, relation: Descent, transfer: Transfer) -> File:
    """Returns one of the copy's transcripts with the donor's edits."""
    session, spool = copy.session, transfer.dest.spool
    own, theirs = session.files[name], donor.session.files[name]
    text, edited = (_as_if_at(each, name, session, transfer) for each in (copy, donor))
    if relation is Descent.NEWER:
        chunks = corrected(text, edited)
    else:
        chunks = combined(text, rewritten_turns(own), edited, rewritten_turns(theirs))
    data = spool.keep(_in_blocks(chunks))
    found = scan(data(), session.place.folder if name == TRANSCRIPT else "")
    if found.sha256 == sha256_of(text()):
        return own
    return File(
        found.size,
        own.mtime,
        found.sha256,
        found.outline,
        found.settled_sha256,
        found.settled_crc32,
        path=own.path,
        generated=data,
    )


def _as_if_at(copy: Copy, name: str, there: Session, transfer: Transfer) -> Spooled:
    """Returns a transcript with the paths and the id of another copy."""
    session, file = copy.session, copy.session.files[name]
    assert file.outline

    def relocation(place: Place) -> Relocation:
        arrives = copy.inventory is transfer.source and there.place.config_dir == transfer.dest.base.config_dir
        return Relocation(place, session.id, there.place, there.id, transfer.mapped_folders(place) if arrives else ())

    with fetched(copy.inventory, [Want(session, name)]) as (content,):
        if session is there and not file.stretches:
            return transfer.dest.spool.keep(content())
        stretches = [(each.end, relocation(each.place)) for each in file.stretches]
        rewrite = TranscriptRewrite(file.outline, relocation(session.place), stretches=stretches)
        return transfer.dest.spool.keep(rewrite(content()))


def _in_blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for chunk in chunks:
        block += chunk
        if len(block) >= CHUNK:
            yield bytes(block)
            block.clear()
    yield bytes(block)


@contextlib.contextmanager
def fetched(inventory: Inventory, wants: Sequence[Want], advance: Advance = None) -> Iterator[list[Content]]:
    """Fetches as the inventory does, but takes a corrected file from the plan."""

    def planned(want: Want) -> Content | None:
        data = want.item.files[want.name].generated
        return partial(data, want.start) if isinstance(data, Spooled) else None

    with inventory.fetch([want for want in wants if not planned(want)], advance) as contents:
        others = iter(contents)
        yield [planned(want) or next(others) for want in wants]


def apply_corrections(corrections: Sequence[Correction], transfer: Transfer, writer: Writer) -> Exception | None:
    """Writes the corrected files. Each transcript keeps its place among the sessions that were used last."""
    as_record = writer.inventory.session_records.encoded
    for correction in corrections:
        found, result = correction.found, correction.result
        records, edits = {SESSION + found.id: as_record(found).decode()}, {}
        for name in sorted(correction.names, key=lambda name: name == TRANSCRIPT):
            old = found.files[name]
            edits[name] = Edit(
                old.path, result.files[name].generated, (old.size, old.mtime), int(old.mtime), records=records
            )
        transaction = Transaction((found.id,), result.title, list(edits.values()))
        writer.commit([transaction] if edits else [])
        if transaction.error:
            return transaction.error
        written = {name: replace(result.files[name], mtime=edit.mtime) for name, edit in edits.items()}
        writer.remember(SESSION + found.id, as_record(replace(result, files=result.files | written)))
        if TRANSCRIPT in edits and HISTORY in correction.edited.files and correction.is_from_source:
            with transfer.source.fetch([Want(correction.edited, HISTORY)]) as (content,):
                correct_prompts(found.id, content, writer)
            correct_pastes(correction.edited, transfer.source, writer)
    return None
