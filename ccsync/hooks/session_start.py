"""The answer to a `SessionStart` hook: the notice of a move for the model, and a warning for the user."""

import logging
import threading
from typing import Any

from ccsync.context import Context
from ccsync.debug_log import background_log
from ccsync.files.locks import locked
from ccsync.kinds.sessions.move_notice import notice_text
from ccsync.kinds.sessions.steps import with_forks
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Source
from ccsync.model.reconcile import Action, Reconciler
from ccsync.model.text import plain

log = logging.getLogger(__name__)

_REMOTE_SECONDS = 3
_LOCK_SECONDS = 5


def answer_resume(claude_dir: str, session_id: str, remote: str | None) -> dict[str, Any]:
    """Returns the hook's output for a session that is being resumed."""
    answer: dict[str, Any] = {}
    with Context(claude_dir) as context, background_log(context.state):
        warnings: list[str] = []
        if remote:
            asking = threading.Thread(
                target=_check_remote, args=(claude_dir, session_id, remote, warnings), daemon=True
            )
            asking.start()
            asking.join(_REMOTE_SECONDS)
        if warnings:
            answer["systemMessage"] = plain(warnings[0])
        try:
            if text := _take_notice(context, session_id):
                answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": text}
        except Exception:
            log.exception("the notice of a move could not be given for %s", session_id)
    return answer


def _take_notice(context: Context, session_id: str) -> str:
    """Returns the notice of a move, if there is one, and marks it as given."""
    state = context.here.sync_state
    # `ccsync resume` and the installed hooks may both ask at once, and the model is told only once.
    with locked(context.state / "briefing.lock", _LOCK_SECONDS):
        if not state.arrivals().get(session_id):
            return ""
        for session in context.here.sessions({session_id}):
            if arrival := state.arrival_of(session):
                text = notice_text(context.here, session, arrival)
                state.mark_told(session_id)
                return text
    return ""


def _check_remote(claude_dir: str, session_id: str, remote: str, warnings: list[str]) -> None:
    try:
        with Context(claude_dir) as context:
            other = context.open(context.remotes.find(remote))
            if _has_newer_turns(other, context.here, session_id):
                warnings.append(
                    f"ccsync: {other.label} has newer turns of this session. To get them, quit and run "
                    f"`ccsync resume {session_id[:8]} --from {remote}`. If you go on here, both ways are kept."
                )
    except Exception:  # being offline is normal, so the user is not told
        log.exception("%s could not be asked for newer turns of %s", remote, session_id)


def _has_newer_turns(other: Source, machine: Machine, session_id: str) -> bool:
    reconciler = Reconciler.from_copies(with_forks(machine, {session_id}))
    for copy in other.sessions({session_id}):
        if any(operation.action is not Action.UPDATE for operation in reconciler.consider(copy, copy.place).steps):
            return True
    return False
