"""The answer to a `SessionStart` hook: the note about a move for the model, and a warning for the user."""

import contextlib
import threading
from typing import Any

from filelock import FileLock

from ccsync.cli.output import Output, plain
from ccsync.cli.run import Run
from ccsync.errors import CcsyncError
from ccsync.sync.briefing import briefing
from ccsync.sync.overview import has_newer_turns

_REMOTE_SECONDS = 3


def greeting(claude_dir: str, session_id: str, remote: str | None) -> dict[str, Any]:
    answer: dict[str, Any] = {}
    warnings: list[str] = []
    asking = threading.Thread(target=lambda: warnings.extend(_warnings(claude_dir, session_id, remote)), daemon=True)
    asking.start()
    asking.join(_REMOTE_SECONDS)
    if warnings:
        answer["systemMessage"] = plain(warnings[0])
    if text := _take_briefing(claude_dir, session_id):
        answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": text}
    return answer


def _take_briefing(claude_dir: str, session_id: str) -> str:
    # `ccsync resume` and the installed hooks may both ask at once, and the model is told only once.
    with Run(claude_dir, Output.silent()) as run, FileLock(run.state / "briefing.lock", timeout=5, mode=0o600):
        if not run.here.notes.arrivals().get(session_id):
            return ""
        for session in run.here.sessions({session_id})[:1]:
            if arrival := run.here.notes.arrival_of(session):
                run.here.notes.mark_told(session_id)
                return briefing(run.here, session, arrival)
        return ""


def _warnings(claude_dir: str, session_id: str, remote_name: str | None) -> list[str]:
    if remote_name:
        with contextlib.suppress(CcsyncError, OSError), Run(claude_dir, Output.silent()) as run:  # offline is normal
            other = run.open(run.remotes.find(remote_name))
            if has_newer_turns(other, run.here, session_id):
                return [
                    f"ccsync: {other.label} has newer turns of this session. To get them, quit and run "
                    f"`ccsync resume {session_id[:8]} --from {remote_name}`. If you go on here, both ways are kept."
                ]
    return []
