"""Pulls that nobody typed: from the hooks' remote, and from this machine's inbox."""

import logging
import shutil
from collections.abc import Collection

from msgspec.structs import replace

from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import CcsyncError, to_user_error
from ccsync.hooks.board import Board, Notice
from ccsync.machine.journal import AUTOMATIC
from ccsync.machine.sync_state import INBOX
from ccsync.machine.writer import writing
from ccsync.model.inventory import Inventory
from ccsync.model.request import Command, Request, SessionOptions
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Result
from ccsync.model.text import plain, with_hint
from ccsync.requesting import request_for, scope_of, with_code, with_setup

log = logging.getLogger(__name__)


def pull_in_background(
    endpoints: Endpoints, remote_name: str, ids: Collection[str], session_id: str
) -> tuple[list[Result], CcsyncError | None]:
    """Pulls a session, which may come under any of `ids`. Returns the results, and the first thing that held it up."""
    results: list[Result] = []
    errors: list[CcsyncError] = []
    here = endpoints.here
    request = _request(here, ids, session_id)
    try:
        # Whoever queued turns has brought the code too, and this machine may have no way to reach that one.
        if (inbox := _inbox(here)) and inbox.sessions(ids):
            results.append(_receive(here, inbox, _as_queued(request)))
        if not any(item.action not in NOTHING_DONE for result in results for item in result.items):
            remote = endpoints.find(remote_name)
            request = with_code(with_setup(request, remote), Command.PULL, remote)
            results.append(_receive(here, remote.scan(), request))
    except (CcsyncError, OSError) as error:
        log.exception("%s could not be pulled", session_id)
        errors.append(to_user_error(error))
    for item in (item for result in results for item in result.items):
        if item.kind == "session" and item.action in UNFINISHED:
            errors.append(CcsyncError(item.reason, item.hint))
    return results, errors[0] if errors else None


def finish_deliveries(endpoints: Endpoints, board: Board, remote_name: str) -> None:
    """Brings in what was meant for windows that have been closed: a catch-up that was cut short, and the inbox."""
    if begun := board.reloading():
        endpoints.here.recover()
        for session_id in sorted(set(begun) - endpoints.here.scan().open_now().keys()):
            _, error = pull_in_background(endpoints, remote_name, [session_id], session_id)
            if error is None:
                board.unmark_reloading(session_id)
    empty_inbox(endpoints.here, board)


def empty_inbox(here: ThisMachine, board: Board) -> None:
    """Delivers the queued sessions that are not open, and deletes the inbox once none is."""
    inbox = _inbox(here)
    if inbox is None:
        return
    waiting = {session.id for session in inbox.sessions()}
    closed = waiting - here.scan().open_now().keys()
    if closed:
        for item in _receive(here, inbox, _as_queued(_request(here, closed, ""))).items:
            if item.action in UNFINISHED:
                text = f"turns of {item.id[:8]} from another machine are waiting: {with_hint(item.reason, item.hint)}"
                board.post_notice("inbox", Notice(plain(text), ""))
                return
    if closed == waiting:  # while a window is open, later pushes build on what is there
        with (
            here.profile.journal("pull", AUTOMATIC) as journal,
            writing(here.machine(), here.profile.state, journal) as writer,
        ):
            now = _inbox(here)
            if now and now.sessions() == inbox.sessions():
                shutil.rmtree(writer.inventory.sync_state.path(INBOX))


def _inbox(here: ThisMachine) -> Inventory | None:
    if not (here.profile.claude_dir / "ccsync" / INBOX).is_dir():
        return None
    from ccsync.transfer.inbox import open_inbox

    return open_inbox(here.scan()).scan()


def _request(here: ThisMachine, ids: Collection[str], wanted: str) -> Request:
    scope = scope_of(here.profile, here.scan(), ids=sorted(ids))
    sessions = SessionOptions(may_queue=False, wanted=[wanted] if wanted else [])
    return request_for(here.profile, scope, in_background=True, sessions=sessions)


def _as_queued(request: Request) -> Request:
    """What is in the inbox has passed the gates on its way there."""
    return replace(request, scope=replace(request.scope, asked_for=request.scope.ids))


def _receive(here: ThisMachine, source: Inventory, request: Request) -> Result:
    with here.profile.journal("pull", AUTOMATIC) as journal:
        return here.receive(source, request, journal).result
