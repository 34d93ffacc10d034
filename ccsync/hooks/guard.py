"""The answer to a `UserPromptSubmit` hook: it stops a prompt that was typed while the session is behind."""

import os
import sys
import time
from typing import Any, NamedTuple

from ccsync.hooks.board import Behind, Board, News

# With the start of Python, these keep the delay under 150 ms and 2 s.
_SECONDS_IF_FRESH = 0.04
_SECONDS_OTHERWISE = 1.7
_BREAK_SECONDS = 600  # after a pause this long, the user may have been elsewhere, and is told again


class _Stopped(NamedTuple):
    """The user has been told how to catch up, and may go on instead."""

    turns: str
    time: float
    went_on: bool = False


class _Unchecked(NamedTuple):
    """When a prompt last went through without a check."""

    time: float


def answer_prompt(board: Board, event: dict[str, Any], session_id: str) -> dict[str, Any]:
    """Returns the hook's output for a prompt."""
    if not board.installed() or not _is_typed(event) or not os.path.exists(event["transcript_path"]):
        return {}
    news = _check(board, session_id)
    if reason := _reason_to_stop(board, session_id, news):
        return {"decision": "block", "reason": f"ccsync: {reason}"}
    if _must_warn(board, session_id, news):
        return {"systemMessage": "ccsync: could not check for newer turns. `ccsync hooks status` says why."}
    return {}


def _is_typed(event: dict[str, Any]) -> bool:
    """Whether a person sent the prompt. Nobody would send any other again."""
    is_notification = str(event.get("prompt")).startswith("<task-notification>")
    return event.get("source", "user") in ("user", "sdk") and not is_notification


def _check(board: Board, session_id: str) -> News:
    last = board.news()
    is_fresh = last.is_fresh_for(session_id) and not last.error
    return board.check_now(session_id, _SECONDS_IF_FRESH if is_fresh else _SECONDS_OTHERWISE)


def _reason_to_stop(board: Board, session_id: str, news: News) -> str:
    window, behind = board.window(os.environ.get("CLAUDE_PID", "")), news.behind_for(session_id)
    if window and behind and behind.turns == window.has_taken:
        behind = None
    if behind is None and board.is_reloading(session_id):
        behind = Behind("another machine", "reloading")
    name, now = f"stopped-{session_id}", time.time()
    if behind is None:
        board.remove(name)
        return ""
    newer = f"{behind.machine} has newer turns of this session"
    if window and not window.obstacle:
        return f"{newer}. They appear here in a moment; then send it again."
    if stopped := board.read(name, _Stopped):
        is_same = stopped.turns == behind.turns
        has_chosen = stopped.went_on and (is_same or behind.has_diverged)
        if has_chosen or (is_same and now - stopped.time < _BREAK_SECONDS):
            board.write(name, stopped._replace(went_on=True))
            return ""
    board.write(name, _Stopped(behind.turns, now))  # if this fails, so does the hook, and the prompt goes through
    otherwise = "Or send the prompt again to go on here; both ways are then kept."
    if window:
        return f"{newer}. This window catches up when it can, but {window.obstacle} {otherwise}"
    return f"{newer}. To get them, quit and run `ccsync resume {session_id[:8]}`. {otherwise}"


def _must_warn(board: Board, session_id: str, news: News) -> bool:
    """Whether the remote could not be asked, and the prompt just before has not said so."""
    name, now = f"unchecked-{session_id}", time.time()
    if news.is_fresh_for(session_id) and not news.error:
        board.remove(name)
        return False
    last = board.read(name, _Unchecked)
    board.write(name, _Unchecked(now))
    return last is None or now - last.time >= _BREAK_SECONDS


def main(claude_dir: str, session_id: str) -> None:
    """Prints why the plugin is to stop what the user has asked for, or nothing."""
    board = Board(claude_dir)
    sys.stdout.buffer.write(_reason_to_stop(board, session_id, _check(board, session_id)).encode())


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
