"""Brings a session's new turns under its open window, has the window reload, and checks that it has them."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ccsync.claude.lines import quoted
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import Busy, CcsyncError, to_user_error
from ccsync.machine.handoffs import Handoffs
from ccsync.machine.journal import AUTOMATIC
from ccsync.machine.liveness import Reload
from ccsync.machine.writer import writing
from ccsync.model.compare import has_new_turns
from ccsync.model.heads import best_first
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Result
from ccsync.model.text import plain
from ccsync.service.behind import Behind, related_ids
from ccsync.service.connection import Connection
from ccsync.service.folder import ServiceFolder
from ccsync.service.notices import lines_for_window
from ccsync.service.transfers import inbox_of, receive, request_for_window, take_from_inbox

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 3  # the client writes its records a moment late
_MAX_TOLD = 6
_NOT_TYPED = ("[Request interrupted", "<task-notification>", "<bash-")

Ask = Callable[[dict[str, Any]], dict[str, Any]]
"""Gives the plugin an order, and returns its answer."""


def catch_up(
    here: ThisMachine,
    connection: Connection,
    folder: ServiceFolder,
    reload: Reload,
    behind: Behind,
    ask: Ask,
    told: list[str],
) -> list[str]:
    """Returns the ids of the branches, if the session has forked. Raises unless the window has all that has come.

    `told` has the lines on code since the window's last turn. A reload takes them off the screen, so they come again.
    """
    session_id = reload.session_id
    if sum(client.session_id == session_id for client in here.machine().registry.clients()) > 1:
        raise Busy("it is open in two windows here", "Close one of them.")
    here.machine().reload = reload
    before, was_begun = _copy(here, session_id), folder.reloading_mark(session_id)
    folder.mark_reloading(session_id)
    results, error = _pull(here, connection, related_ids(here.scan(), session_id).union(behind.ids), session_id)

    branches = _branches(session_id, results)
    target, other = _choose_branch(before, [_copy(here, each) for each in branches])
    lines = _report(before, target, other, behind.machine or _machine_of(here, other or target))
    handoffs = Handoffs(here.profile.state)
    if lines and (handed := handoffs.get(session_id)):  # the reload takes the notice of that off the screen
        lines.append(plain(f"This session is {handed.status_line}. To go on here: /ccsync back"))
    if handoffs.is_away_or_just_back(session_id):  # then its code comes from that machine, and not with this pull
        results = [replace(each, notes=[note for note in each.notes if not note.about_checkout]) for each in results]
    news = lines_for_window(results)
    told[:] = list(dict.fromkeys([*told, *news]))[-_MAX_TOLD:]
    if was_begun or session_id in here.machine().unchecked_ids or target.id != session_id:
        _reload(here, folder, target, [*lines, *told] or ["Reloaded the session."], ask)
    else:
        folder.unmark_reloading(session_id)
        for line in (*lines, *news):
            ask({"log": line})
    if error and not has_new_turns(target.outline, before.outline):
        raise error
    return branches if other else []


def _pull(
    here: ThisMachine, connection: Connection, ids: set[str], session_id: str
) -> tuple[list[Result], CcsyncError | None]:
    """Pulls a session, which may come under any of `ids`. Returns the results, and the first thing that held it up."""

    def from_remote(remote: Endpoint) -> Result:
        return receive(here, remote.scan(), request_for_window(here, remote, ids, session_id)).result

    results: list[Result] = []
    try:
        # Whoever queued turns has brought the code too, and this machine may have no way to reach that one.
        if (inbox := inbox_of(here)) and inbox.sessions(ids):
            results.append(take_from_inbox(here, inbox, ids, [session_id]).result)
        if not any(item.action not in NOTHING_DONE for result in results for item in result.items):
            results.append(connection.use(from_remote))
    except (CcsyncError, OSError) as error:
        log.exception("%s could not be pulled", session_id)
        return results, to_user_error(error)
    items = (item for result in results for item in result.items if item.kind == "session")
    return results, next((CcsyncError(each.reason, each.hint) for each in items if each.action in UNFINISHED), None)


def _branches(session_id: str, results: list[Result]) -> list[str]:
    """Returns the session's id, and those of the forks that it now has."""
    ids = [session_id]
    for item in (item for result in results for item in result.items if item.kind == "session"):
        ids += [branch.id for branch in item.fork]
        if item.action == "created":
            ids.append(item.id)
    return list(dict.fromkeys(ids))


def _machine_of(here: ThisMachine, session: Session) -> str:
    arrival = here.scan().sync_state.arrival_of(session)
    return arrival.source.machine if arrival else "another machine"


def _copy(here: ThisMachine, session_id: str) -> Session:
    copies = best_first(here.scan().sessions({session_id})).get(session_id)
    if not copies or TRANSCRIPT not in copies[0].files:
        raise CcsyncError("its transcript cannot be read", "`ccsync doctor` says why.")
    return copies[0]


def _choose_branch(before: Session, branches: Sequence[Session]) -> tuple[Session, Session | None]:
    """Returns the session that the window is to show, and after a fork the other one.

    It stays with its own branch, unless only the other has prompts of its own.
    """
    own = next((each for each in branches if not has_new_turns(before.outline, each.outline)), branches[0])
    other = max((each for each in branches if each is not own), key=lambda each: each.active, default=None)
    if other and _prompts(other).startswith(_prompts(own)) and _prompts(other) != _prompts(own):
        return other, own
    return own, other


def _prompts(session: Session) -> str:
    lines = session.outline.prompts.splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(_NOT_TYPED))


def _report(before: Session, target: Session, other: Session | None, machine: str) -> list[str]:
    lines = []
    if has_new_turns(target.outline, before.outline):
        lines.append(f"Caught up with {machine}.")
    if other and has_new_turns(before.outline, target.outline):
        lines.append(f"What was added here meanwhile, such as the end of a turn, is kept apart: /resume {other.id}")
    elif other:
        last_prompt = other.outline.last_prompt[:60]
        lines.append(
            f'On {machine}, this session went another way ("{last_prompt}"). Both are kept: /resume {other.id}'
        )
        if target.id != before.id:
            lines.append(f"The way of this window now has the id {target.id}")
    return list(map(plain, lines))


def _reload(here: ThisMachine, folder: ServiceFolder, target: Session, lines: list[str], ask: Ask) -> None:
    """Has the window load the session, and then takes the new lines back unless the client builds on them.

    The client records what it is told to log, and that record's parent shows which version it has.
    """
    machine, path = here.machine(), Path(target.files[TRANSCRIPT].path)
    assert machine.reload
    reload, refusal = machine.reload, ask({"load": target.id})["error"]
    if refusal:
        log.debug("the window of %s did not reload", reload.session_id)
        path, lines = Path(_copy(here, reload.session_id).files[TRANSCRIPT].path), ["Could not reload just now."]
    start = path.stat().st_size
    for line in lines:
        ask({"log": line})
    _wait_for_record(path, start, lines[0])
    machine.reload = reload._replace(is_done=not refusal)
    # Taking the lease checks the changes that are on record.
    with here.profile.journal("pull", AUTOMATIC) as journal, writing(machine, here.profile.state, journal):
        if reload.session_id not in machine.unchecked_ids:
            folder.unmark_reloading(reload.session_id)
    if refusal:
        raise Busy(f"Claude Code did not reload it ({refusal})", f"Quit, and run `ccsync resume {target.id[:8]}`.")
    if has_new_turns(target.outline, _copy(here, target.id).outline):
        raise Busy("the window was used while it reloaded")


def _wait_for_record(path: Path, start: int, text: str) -> None:
    deadline, words = time.monotonic() + _FLUSH_SECONDS, quoted(text[:12])[1:-1]
    with path.open("rb") as file:
        while time.monotonic() < deadline:
            file.seek(start)
            if words in file.read():
                return
            time.sleep(0.02)
