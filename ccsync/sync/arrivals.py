"""What goes with a session's new turns but lies outside it: its typed prompts, and the note of the move for the model.

Both are written before the turns. A run that is killed after the turns have landed would have nothing left to tell
the next one that they are missing.
"""

import threading
from collections.abc import Collection, Mapping, Sequence

from ccsync.claude.history import missing_lines
from ccsync.claude.relocation import Relocation
from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import raise_first
from ccsync.files.streams import from_bytes
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.machine.sync_state import ARRIVALS, MAX_ARRIVAL_BYTES, ArrivalNote, arrival_lines
from ccsync.model.endpoint import Endpoint, Want
from ccsync.model.items import GitState, Session
from ccsync.model.names import HISTORY
from ccsync.model.place import Place
from ccsync.model.reconcile import Action, Operation
from ccsync.sync.plan import Planned


def brings_turns(step: Operation) -> bool:
    return not step.own and step.action is not Action.UPDATE


class Announcer:
    def __init__(self, machine: Machine, journal: Journal, with_code: Collection[str]) -> None:
        """`with_code` are the checkouts whose code has come along."""
        self._machine, self._journal, self._with_code = machine, journal, with_code
        self._added: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self._has_looked_at_size = False

    def announce(self, git_states: Mapping[str, GitState | None], steps: Sequence[tuple[Operation, bytes]]) -> None:
        """Writes the notes and prompts for these steps. Each comes with its session's lines of `history.jsonl`.

        A file that is not accessible is only reported. Any other failure raises, so that the steps wait.
        """
        notes = [self._note(step, git_states.get(step.source.id)) for step, _ in steps if brings_turns(step)]
        with self._lock:
            prompts = [self._new_prompts(step.source, step.target_id, step.place, lines) for step, lines in steps]
            self._write(b"".join(prompts), notes)

    def fill_in_prompts(self, source: Endpoint, landed: Sequence[Planned]) -> None:
        """Adds the prompts of sessions that did not change, but have none here."""
        idle = [planned for planned in landed if not planned.steps and planned.involved == [planned.session.id]]
        offered = [planned for planned in idle if HISTORY in planned.session.files]
        lacking = [planned for planned in offered if planned.session.id not in self._machine.history.lines]
        prompts = []
        with source.fetch([Want(planned.session, HISTORY) for planned in lacking]) as contents:
            for planned, content in zip(lacking, contents, strict=True):
                try:
                    lines = b"".join(content())
                except ITEM_ERRORS:
                    continue
                prompts.append(self._new_prompts(planned.session, planned.session.id, planned.place, lines))
        try:
            self._write(b"".join(prompts), [])
        except ITEM_ERRORS as error:
            self._machine.report(error)

    def _note(self, step: Operation, git: GitState | None) -> ArrivalNote:
        outline, code_came = step.source.outline, step.place.checkout in self._with_code
        last_turn = outline.turn_id(outline.turns - 1)
        return ArrivalNote(step.target_id, step.source.id, step.source.place, git, code_came, last_turn)

    def _new_prompts(self, source: Session, target_id: str, place: Place, lines: bytes) -> bytes:
        if not lines:
            return b""
        history, added = self._machine.history, self._added.get(target_id, b"")
        present = history.lines.get(target_id, b"") + added
        if history.is_unreadable:
            return b""
        new = missing_lines(lines, present, target_id, Relocation(source.place, source.id, place, target_id))
        self._added[target_id] = added + new
        return new

    def _write(self, prompts: bytes, notes: list[ArrivalNote]) -> None:
        machine, transactions = self._machine, []
        if prompts:
            transactions.append(Transaction(("",), "prompt history", [machine.history.appending(prompts)]))
        if notes:
            self._compact_if_large()
            edit = Edit(
                machine.notes.path(ARRIVALS), from_bytes(arrival_lines(notes)), keep=0, otherwise="append anyway"
            )
            edit.optional = True
            transactions.append(Transaction(("",), "notes", [edit]))
        machine.commit(transactions, self._journal)
        raise_first([transaction.error for transaction in transactions])

    def _compact_if_large(self) -> None:
        listing = self._machine.inventory.listing
        found = listing.areas["ccsync"].get(ARRIVALS)
        if found and found.size > MAX_ARRIVAL_BYTES and not self._has_looked_at_size:
            try:
                self._machine.notes.compact_arrivals(listing.transcripts)
            except OSError as error:
                self._machine.report(error)
        self._has_looked_at_size = True
