"""The answer to a `SessionStart` hook: the notice of a move for the model, and warnings for the user."""

import logging
import os
import threading
from pathlib import Path
from typing import Any

from ccsync.debug_log import background_log
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.files.locks import locked
from ccsync.files.private import load_state, save_state
from ccsync.hooks.behind import behind_for
from ccsync.hooks.board import Board
from ccsync.kinds.sessions.move_notice import notice_text
from ccsync.model.text import plain
from ccsync.profile import Profile

log = logging.getLogger(__name__)

_REMOTE_SECONDS = 3
_LOCK_SECONDS = 5


def answer_resume(board: Board, session_id: str, remote: str | None) -> dict[str, Any]:
    """Returns the hook's output for a session that is being resumed."""
    answer: dict[str, Any] = {}
    claude_dir, pid = board.claude_dir, os.environ.get("CLAUDE_PID", "")
    profile = Profile(claude_dir)
    with Endpoints(profile) as endpoints, background_log(profile.state):
        warnings: list[str] = []

        def catches_up() -> bool:
            return board.window(pid) is not None and profile.config.follow

        if remote and not catches_up():
            asking = threading.Thread(
                target=_check_remote, args=(claude_dir, session_id, remote, warnings), daemon=True
            )
            asking.start()
            asking.join(_REMOTE_SECONDS)
        # The plugin may have started meanwhile.
        lines = [*_take_launch_notes(profile.state, session_id), *(() if catches_up() else warnings)]
        if lines:
            answer["systemMessage"] = "\n".join(map(plain, lines))
        try:
            if text := _take_notice(endpoints.here, session_id):
                answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": text}
        except Exception:
            log.exception("the notice of a move could not be given for %s", session_id)
    return answer


def leave_launch_notes(state: Path, session_id: str, lines: list[str]) -> None:
    """Leaves what `ccsync resume` has to say for the client to show, since that covers the terminal."""
    save_state(state / f"launch-notes-{session_id}", lines)


def _take_launch_notes(state: Path, session_id: str) -> list[str]:
    path = state / f"launch-notes-{session_id}"
    lines = load_state(path, list[str], "What `ccsync resume` had to say is not shown.") or []
    try:
        path.unlink()
    except FileNotFoundError:  # the installed hook and that of the launch both ask
        return []
    return [f"ccsync: {line}" for line in lines]


def _take_notice(here: ThisMachine, session_id: str) -> str:
    """Returns the notice of a move, if there is one, and marks it as given."""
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


def _check_remote(claude_dir: str, session_id: str, remote: str, warnings: list[str]) -> None:
    try:
        with Endpoints(Profile(claude_dir)) as endpoints:
            other = endpoints.find(remote).scan()
            if behind_for(endpoints.here.scan(), session_id, {session_id}, other.sessions({session_id})):
                warnings.append(
                    f"ccsync: {other.label} has newer turns of this session. To get them, quit and run "
                    f"`ccsync resume {session_id[:8]} --from {remote}`. If you go on here, both ways are kept."
                )
    except Exception:  # being offline is normal, so the user is not told
        log.exception("%s could not be asked for newer turns of %s", remote, session_id)
