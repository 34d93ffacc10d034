"""What the model is told, once, when a session resumes after a move. As hook output, it leaves history intact."""

from ccsync.claude.layout import documents_folder, session_path
from ccsync.machine.machine import Machine
from ccsync.machine.sync_state import ArrivalNote
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import Place
from ccsync.sync.advice import checkout_note
from ccsync.sync.results import Note


def code_note(machine: Machine, session: Session, arrival: ArrivalNote) -> Note | None:
    if arrival.git is None or arrival.code_came:
        return None
    return checkout_note(machine, session.place, arrival.git, arrival.source.machine)


def briefing(machine: Machine, session: Session, arrival: ArrivalNote) -> str:
    """Empty if nothing that the model knows has become wrong."""
    old, new = (
        _whereabouts(arrival.source, arrival.source_id, session),
        _whereabouts(session.place, session.id, session),
    )
    moved = [f"- {what}: {path} (was {old[what]})" for what, path in new.items() if path != old[what]]
    code = code_note(machine, session, arrival)
    if not moved and not code:
        return ""
    lines = [f"This session was moved here from {arrival.source.machine} by ccsync."]
    lines += ["Earlier messages name the old paths. Use these now:", *moved] if moved else []
    if code:
        lines.append(f"{code.text} Check the files before relying on edits made earlier in this conversation.")
    elif arrival.code_came:
        lines.append("The branch and the uncommitted changes came along, so the code is as it was.")
    return "\n".join(lines)


def _whereabouts(place: Place, session_id: str, session: Session) -> dict[str, str]:
    plans = [("plan", session_path(place, session_id, name)) for name in session.files if name.startswith("plans/")]
    return {
        "project": place.project,
        "memory": documents_folder(place, "memory"),
        **dict(plans),
        "transcript": session_path(place, session_id, TRANSCRIPT),
        "saved tool output": session_path(place, session_id, "session/tool-results"),
    }
