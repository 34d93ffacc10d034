"""Pulls that nobody typed: from the hooks' remote, and from this machine's inbox."""

import dataclasses
import logging
import shutil
from collections.abc import Collection

from ccsync.context import Context
from ccsync.errors import CcsyncError, to_user_error
from ccsync.hooks.board import Board, Notice
from ccsync.machine.journal import AUTOMATIC, Journal
from ccsync.machine.sync_state import INBOX
from ccsync.model.endpoint import Source
from ccsync.model.request import Request, SessionOptions
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Result
from ccsync.model.text import plain, with_hint

log = logging.getLogger(__name__)


def pull_in_background(
    context: Context, remote_name: str, ids: Collection[str], session_id: str
) -> tuple[list[Result], CcsyncError | None]:
    """Pulls a session, which may come under any of `ids`. Returns the results, and the first thing that held it up."""
    results: list[Result] = []
    errors: list[CcsyncError] = []
    request = _request(context, ids, session_id)
    try:
        # Whoever queued turns has brought the code too, and this machine may have no way to reach that one.
        if (inbox := _inbox(context)) and inbox.sessions(ids):
            results.append(_receive(context, inbox, _as_queued(request)))
        if not any(item.action not in NOTHING_DONE for result in results for item in result.items):
            remote = context.remotes.find(remote_name)
            request = context.with_code(request, "pull", remote, code=False, no_code=False, on_conflict=None)
            results.append(_receive(context, context.open_source(remote), request))
    except (CcsyncError, OSError) as error:
        log.exception("%s could not be pulled", session_id)
        errors.append(to_user_error(error))
    for item in (item for result in results for item in result.items):
        if item.kind == "session" and item.action in UNFINISHED:
            errors.append(CcsyncError(item.reason, item.hint))
    return results, errors[0] if errors else None


def finish_deliveries(context: Context, board: Board, remote_name: str) -> None:
    """Brings in what was meant for windows that have been closed: a catch-up that was cut short, and the inbox."""
    if begun := board.reloading():
        context.here.recover_if_free(context.state)
        for session_id in sorted(set(begun) - context.here.running().keys()):
            _, error = pull_in_background(context, remote_name, [session_id], session_id)
            if error is None:
                board.unmark_reloading(session_id)
    empty_inbox(context, board)


def empty_inbox(context: Context, board: Board) -> None:
    """Delivers the queued sessions that are not open, and deletes the inbox once none is."""
    inbox = _inbox(context)
    if inbox is None:
        return
    here = context.here
    waiting = {session.id for session in inbox.sessions()}
    closed = waiting - here.running().keys()
    if closed:
        for item in _receive(context, inbox, _as_queued(_request(context, closed, ""))).items:
            if item.action in UNFINISHED:
                text = f"turns of {item.id[:8]} from another machine are waiting: {with_hint(item.reason, item.hint)}"
                board.post_notice("inbox", Notice(plain(text), ""))
                return
    if closed == waiting:  # while a window is open, later pushes build on what is there
        with here.leased(context.state):
            now = _inbox(context)
            if now and now.sessions() == inbox.sessions():
                shutil.rmtree(here.sync_state.path(INBOX))


def _inbox(context: Context) -> Source | None:
    if not (context.claude_dir / "ccsync" / INBOX).is_dir():
        return None
    from ccsync.transfer.inbox import open_inbox

    return open_inbox(context.here)


def _request(context: Context, ids: Collection[str], wanted: str) -> Request:
    scope = context.scope(ids=sorted(ids))
    sessions = SessionOptions(may_queue=False, wanted=[wanted] if wanted else [])
    return context.request(scope, in_background=True, sessions=sessions)


def _as_queued(request: Request) -> Request:
    """What is in the inbox has passed the gates on its way there."""
    return dataclasses.replace(request, scope=dataclasses.replace(request.scope, asked_for=request.scope.ids))


def _receive(context: Context, source: Source, request: Request) -> Result:
    with Journal(context.state / AUTOMATIC, "pull") as journal:
        return context.receive(source, request, journal).result
