"""What the model is told, once, when a session resumes after a move. As hook output, it leaves history intact."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ccsync.claude.layout import memory_folder, session_path
from ccsync.files.streams import from_bytes
from ccsync.kinds.sessions.hints import checkout_note
from ccsync.kinds.sessions.plan import brings_turns
from ccsync.machine.edits import Edit, Transaction
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.sync_state import ARRIVALS, MAX_ARRIVAL_BYTES, ArrivalNote, arrival_lines
from ccsync.model.items import GitState, Session
from ccsync.model.names import PARENT, TRANSCRIPT
from ccsync.model.place import Place, pure
from ccsync.model.reconcile import Operation
from ccsync.model.results import Note
from ccsync.model.text import names_text


def notice_transactions(
    inventory: MachineInventory,
    git_states: Mapping[str, GitState | None],
    with_code: Collection[str],
    operations: Sequence[Operation],
) -> list[Transaction]:
    """Returns what notes the arrival of these operations' turns. `with_code` are the checkouts whose code came too."""
    notes = []
    for operation in filter(brings_turns, operations):
        source, code_came = operation.source, operation.place.checkout in with_code
        last_turn = source.outline.turn_id(source.outline.turns - 1)
        git = git_states.get(source.id)
        notes.append(ArrivalNote(operation.target_id, source.id, source.place, git, code_came, last_turn))
    if not notes:
        return []
    path = inventory.sync_state.path(ARRIVALS)
    edit = Edit(path, from_bytes(arrival_lines(notes)), keep=0, otherwise="append anyway", optional=True)
    return [Transaction(("",), "notes", [edit])]


def note_late_code(inventory: MachineInventory, sessions: Collection[Session]) -> None:
    """Corrects the notices of sessions that had arrived without their code, now that it has come."""
    if not sessions:
        return
    arrivals, corrected = inventory.sync_state.arrivals(), []
    for session in sessions:
        notes = [note for note in arrivals.get(session.id, ()) if note.last_turn in session.outline.ids]
        if notes and not notes[-1].code_came:
            corrected.append(replace(notes[-1], code_came=True))
    try:
        inventory.sync_state.add_arrivals(corrected)
    except OSError as error:
        inventory.report(error)


def compact_notices_if_large(inventory: MachineInventory) -> None:
    found = inventory.listing.areas["ccsync"].get(ARRIVALS)
    if found and found.size > MAX_ARRIVAL_BYTES:
        try:
            inventory.sync_state.compact_arrivals(inventory.listing.transcripts)
        except OSError as error:
            inventory.report(error)


def code_note(inventory: MachineInventory, session: Session, arrival: ArrivalNote) -> Note | None:
    """Returns how the checkout differs from the one that the session left, unless the code came along."""
    if arrival.git is None or arrival.code_came:
        return None
    return checkout_note(inventory, session.place, arrival.git, arrival.source.machine)


def notice_text(inventory: MachineInventory, session: Session, arrival: ArrivalNote) -> str:
    """Returns what the model is told. Empty if nothing that it knows has become wrong."""
    old = _paths_known_to_the_model(arrival.source.as_recorded(), arrival.source_id, session)
    new = _paths_known_to_the_model(session.place, session.id, session)
    # Settings may keep these two elsewhere.
    new["memory"] = (
        inventory.settings.memory_folder(session.place)
        or inventory.settings.memory_folder(inventory.base)
        or new["memory"]
    )
    new.update(("plan", file.path) for name, file in session.files.items() if _is_main_plan(name))
    moved = [f"- {what}: {path} (was {old[what]})" for what, path in new.items() if path != old[what]]
    code = code_note(inventory, session, arrival)
    left_over = inventory.clones.left_over_in(session.place.checkout)
    if not (moved or code or left_over):
        return ""
    lines = [f"This session was moved here from {arrival.source.machine} by ccsync."]
    if moved:
        lines += ["Earlier messages name the old paths. Use these now:", *moved]
    if code:
        lines.append(f"{code.text} Check the files before relying on edits made earlier in this conversation.")
    elif arrival.code_came and not left_over:
        lines.append("The branch and the uncommitted changes came along, so the code is as it was.")
    if left_over:
        lines.append(
            f"Changes that were discarded on another machine are still on disk here, in {names_text(left_over, 20)}. "
            "Do not build on them or commit them without asking the user."
        )
    return "\n".join(lines)


def _paths_known_to_the_model(place: Place, session_id: str, session: Session) -> dict[str, str]:
    paths = {"project": place.project, "memory": memory_folder(place)}
    for name in session.files:
        if _is_main_plan(name):
            paths["plan"] = session_path(place, session_id, name)
        elif name.startswith(PARENT):
            paths["earlier saved tool output"] = str(pure(place.style, session_path(place, session_id, name)).parent)
    paths["transcript"] = session_path(place, session_id, TRANSCRIPT)
    paths["saved tool output"] = session_path(place, session_id, "session/tool-results")
    return paths


def _is_main_plan(name: str) -> bool:
    return name.startswith("plans/") and "-agent-" not in name
