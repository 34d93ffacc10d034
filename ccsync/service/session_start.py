"""What a session that is resumed is told without the service: the notice of a move, and what `resume` had to say."""

import logging
from pathlib import Path

from ccsync.debug_log import background_log
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.files.locks import locked
from ccsync.files.private import load_state, save_state
from ccsync.kinds.sessions.move_notice import notice_text
from ccsync.model.text import plain
from ccsync.profile import Profile

log = logging.getLogger(__name__)

_LOCK_SECONDS = 5


def leave_launch_notes(state: Path, session_id: str, lines: list[str]) -> None:
    """Leaves what `ccsync resume` has to say for the client to show, since that covers the terminal."""
    save_state(state / f"launch-notes-{session_id}", lines)


def take_launch_notes(claude_dir: str, session_id: str) -> list[str]:
    path = Profile(claude_dir).state / f"launch-notes-{session_id}"
    lines = load_state(path, list[str], "What `ccsync resume` had to say is not shown.") or []
    try:
        path.unlink()
    except FileNotFoundError:  # the installed hook and that of the launch may both ask
        return []
    return [plain(f"ccsync: {line}") for line in lines]


def take_move_notice(claude_dir: str, session_id: str) -> str:
    """Returns the notice of a move for the model, if there is one, and marks it as given."""
    with Endpoints(Profile(claude_dir)) as endpoints, background_log(endpoints.profile.state):
        try:
            return _take_notice(endpoints.here, session_id)
        except Exception:
            log.exception("the notice of a move could not be given for %s", session_id)
            return ""


def _take_notice(here: ThisMachine, session_id: str) -> str:
    inventory = here.scan()
    state = inventory.sync_state
    # `ccsync resume` and the installed hooks may both ask at once, and the model is told only once.
    with locked(here.profile.state / "briefing.lock", _LOCK_SECONDS):
        if not state.arrivals().get(session_id):
            return ""
        for session in inventory.sessions({session_id}):
            if arrival := state.arrival_of(session):
                text = notice_text(inventory, session, arrival)
                state.mark_told(session_id)
                return text
    return ""
