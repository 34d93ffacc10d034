"""What the client runs. It waits for this, so after a turn it only starts a worker, and imports next to nothing."""

import json
import os
import sys
from typing import Any

from ccsync.hooks.board import Board, detach

_QUESTIONS = (None, "permission_prompt", "elicitation_dialog")  # older clients do not say what a notification is for


def run_hook(remote: str | None) -> None:
    """Handles the event on standard input, and ends the process. It never fails the client."""
    try:
        if answer := _handle(json.load(sys.stdin.buffer), remote):
            print(json.dumps(answer), flush=True)
    finally:
        os._exit(0)  # whatever happened, and without waiting for a remote that is slow


def _handle(event: dict[str, Any], remote: str | None) -> dict[str, Any]:
    transcript, name = event["transcript_path"], event["hook_event_name"]  # the event's cwd drifts; this does not
    board = Board(os.path.dirname(os.path.dirname(os.path.dirname(transcript))))
    session_id = os.path.basename(transcript).removesuffix(".jsonl")
    is_attended = not os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")
    # A catch-up ends the session and starts it again, and leaves nothing to push.
    is_catch_up = "resume" in (event.get("reason"), event.get("source")) and board.is_reloading(session_id)
    if remote and not is_catch_up:
        _start_background_work(event, board, remote, session_id)
    answer: dict[str, Any] = {}
    if name == "UserPromptSubmit" and is_attended:
        from ccsync.hooks.guard import answer_prompt

        answer = answer_prompt(board, event, session_id)
    elif name == "SessionStart" and event.get("source") == "resume":
        from ccsync.hooks.session_start import answer_resume

        answer = answer_resume(board, session_id, remote)
    if (
        is_attended
        and name in ("SessionStart", "UserPromptSubmit", "Stop")
        and not (is_catch_up or "decision" in answer)
    ):
        if notices := board.take_notices():
            lines = [answer.get("systemMessage"), *(f"ccsync: {text}" for text in notices)]
            answer["systemMessage"] = "\n".join(filter(None, lines))
    return answer


def _start_background_work(event: dict[str, Any], board: Board, remote: str, session_id: str) -> None:
    name, worker = event["hook_event_name"], ["ccsync.hooks.worker", board.claude_dir, remote]
    if name == "SessionStart":
        detach(worker)  # it only pushes what is still waiting
    elif name == "Stop":
        detach([*worker, "--turn", session_id])
    elif name == "SessionEnd" or (name == "Notification" and event.get("notification_type") in _QUESTIONS):
        detach([*worker, session_id])
    if name == "SessionStart" and board.installed():
        board.wake_watcher()
