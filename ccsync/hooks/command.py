"""`/ccsync` in the client: pushes now, and prints how the session stands."""

import contextlib
import os
import subprocess
import sys

from ccsync.debug_log import background_log
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import to_background_error
from ccsync.hooks.board import Board, detach
from ccsync.hooks.outbox import Outbox
from ccsync.model.text import plain, with_hint
from ccsync.profile import Profile

_PUSH_SECONDS, _CHECK_SECONDS = 6, 2


def push_and_describe(endpoints: Endpoints, board: Board, session_id: str) -> list[str]:
    installed, outbox = board.installed(), Outbox(endpoints.profile.state)
    if installed is None:
        return ["The hooks are not installed. Run `ccsync hooks install`."]
    label = endpoints.find(installed.remote).label
    here = endpoints.here.scan()
    places = [place for _, place in here.locations({session_id})]
    if here.exclusions.among(places):
        return ["The config's `exclude` covers this project, so the hooks neither push nor follow it."]
    if not places:
        return [f"This session has no turn yet. Each will be pushed to {label}."]
    lines = [_push(board, outbox, installed.remote, label, session_id)]
    lines.append(
        _standing(board, session_id) if endpoints.profile.config.follow else "Following is turned off in the config."
    )
    return lines + [f"It is {window.text}." for window in endpoints.here.open_elsewhere(None).get(session_id, ())]


def _push(board: Board, outbox: Outbox, remote: str, label: str, session_id: str) -> str:
    """Pushes in a worker, which may outlast the user's patience."""
    before = outbox.last_change()
    with contextlib.suppress(subprocess.TimeoutExpired):
        detach(["ccsync.hooks.worker", board.claude_dir, remote, "--now", session_id]).wait(_PUSH_SECONDS)
    last, has_ended = outbox.last_push(), outbox.last_change() != before
    if last and last.error and has_ended:
        return f"The push to {label} failed: {with_hint(last.error, last.hint)}"
    if has_ended and session_id not in outbox.waiting():
        return f"Pushed to {label}."
    return f"Still pushing to {label}, in the background."


def _standing(board: Board, session_id: str) -> str:
    news, window = board.check_now(session_id, _CHECK_SECONDS), board.window(os.environ.get("CLAUDE_PID", ""))
    if behind := news.behind_for(session_id):
        newer = f"{behind.machine} has newer turns of this session."
        if window is None:
            return f"{newer} To get them, quit and run `ccsync resume {session_id[:8]}`."
        return f"{newer} This window catches up {f'when it can, but {window.obstacle}' if window.obstacle else 'now.'}"
    if news.error or not news.is_fresh_for(session_id):
        return "Could not check for newer turns."
    return "No other machine has newer turns."


def main(claude_dir: str, session_id: str) -> None:
    with Endpoints(Profile(claude_dir)) as endpoints, background_log(endpoints.profile.state):
        try:
            lines = push_and_describe(endpoints, Board(claude_dir), session_id)
        except Exception as error:
            cause = to_background_error(error)
            lines = [with_hint(cause.message, cause.hint)]
    sys.stdout.buffer.write("\n".join(map(plain, lines)).encode())


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
