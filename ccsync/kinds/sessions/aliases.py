"""Notes that two clones are of one repository, once a session has been sent from the one into the other.

The destination's own items then carry both identities, which tells every other machine.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.kinds.base import Undoing
from ccsync.kinds.sessions.steps import SessionStep
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.writer import Writer
from ccsync.model.place import Place
from ccsync.model.results import Note


class _JournalEntry(Struct, tag="session"):
    identity: str
    aliases: list[str]
    is_removal: bool = False


def join_projects(steps: Sequence[SessionStep], writer: Writer) -> list[SessionStep]:
    """Returns the steps, with a note on each that has joined two projects."""
    joined: set[tuple[str, str]] = set()
    done = []
    for step in steps:
        place = step.item.place
        there = step.match.place if step.match and not step.match.missing else None
        if there and (place.identity, there.identity) not in joined and _joins(step, there, writer.inventory):
            joined.add((place.identity, there.identity))
            _carry_out(_JournalEntry(there.identity, sorted(place.names)), writer)
            if place.origin or there.origin:
                text = f"From now on, {place.identity} and {there.identity} count as one project."
                step = replace(step, notes=(*step.notes, Note(f"{text} `ccsync undo` parts them.")))
        done.append(step)
    return done


def _joins(step: SessionStep, there: Place, inventory: MachineInventory) -> bool:
    """Whether a session has gone into its own project under another name. It may also be quite another."""
    place = step.item.place
    if not (there.project and place.project and step.goes_through) or place.is_foreign or place.names & there.names:
        return False
    is_move = not step.copies
    if is_move and there.origin and not place.origin:  # the old folder lacks the origin only because it is gone
        return False
    git = step.git or step.item.git
    return place.short_name == there.short_name or bool(
        git and inventory.repositories.has_commit(there.main, git.commit)
    )


def title_of(entry: bytes) -> str:
    change = msgspec.json.decode(entry, type=_JournalEntry)
    return f"{', '.join(change.aliases)} as a name of {change.identity}"


def undo_joining(entry: bytes, undoing: Undoing) -> bool:
    change = msgspec.json.decode(entry, type=_JournalEntry)
    if undoing.writer:
        _carry_out(_JournalEntry(change.identity, change.aliases, not change.is_removal), undoing.writer)
    return True


def _carry_out(change: _JournalEntry, writer: Writer) -> None:
    writer.journal.record([(change, None)])
    writer.inventory.repositories.note_aliases(change.identity, change.aliases, remove=change.is_removal)
