"""What `ccsync resume` does: choose a session, pull it, and work out how to start Claude Code in it."""

import dataclasses
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from ccsync.context import Context, Opened
from ccsync.errors import CcsyncError, UsageError, to_user_error
from ccsync.files.system import find_program
from ccsync.hooks.board import Board
from ccsync.hooks.deliveries import empty_inbox
from ccsync.hooks.session_start import leave_launch_notes
from ccsync.hooks.settings_file import installed_hook, launch_settings
from ccsync.kinds.base import NeedsConsent
from ccsync.kinds.code.item import Code
from ccsync.kinds.sessions.hints import folder_to_resume_in, worktree_note
from ccsync.kinds.sessions.move_notice import code_note
from ccsync.machine.liveness import OpenElsewhere
from ccsync.machine.sync_state import ArrivalNote
from ccsync.model.compare import has_new_turns
from ccsync.model.endpoint import Source
from ccsync.model.exclude import is_excluded
from ccsync.model.heads import best_first
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.outline import TURN_ID_SIZE
from ccsync.model.presence import OpenOn
from ccsync.model.request import Request, SessionOptions
from ccsync.model.results import Note, Result
from ccsync.model.rows import Row, halves, latest, row_of
from ccsync.model.text import with_hint
from ccsync.remotes import Remote, is_same_folder
from ccsync.search.as_you_type import Candidate
from ccsync.transfer.plan import Transferred
from ccsync.transfer.select import id_named, lacks_project, nothing_in_project

log = logging.getLogger(__name__)

Choose = Callable[[Sequence[Candidate]], Session]
"""Lets the user pick one of several sessions."""
FrontEnd = Literal["terminal", "desktop", "vscode"]


class Resumption(Struct, frozen=True):
    """Where a session stopped. Its fields are the JSON output."""

    session: Row
    machine: str  # where it was last used
    last_answer: str
    notes: list[Note]
    pull: Result | None


class Launch(NamedTuple):
    """How to start the client."""

    command: list[str]
    folder: str
    environment: dict[str, str]  # on top of this process's
    link: str = ""  # to open once the command, if there is one, has ended


def prepare(
    context: Context,
    name: str | None,
    remote_name: str | None,
    *,
    pick: bool,
    choose: Choose,
    code: bool,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    to: str = "",
    clone: bool = False,
) -> tuple[Session, Resumption]:
    """Finds the session, and pulls. If the remote cannot be reached, it goes on with what is here."""
    if name in context.config.remotes and not remote_name:
        raise UsageError(f"{name} is a remote", f"Write `ccsync resume --from {name}`.")
    remote = _remote(context, remote_name)

    def request_with(*, clone: bool) -> Request:
        plain = context.request(context.scope(), to, sessions=SessionOptions(revive=False), clone=clone)
        return context.with_code(plain, "pull", remote, code, no_code, on_code_conflict)

    request = request_with(clone=clone)
    if not context.dry_run:
        _take_queued(context)
    reached = _reached(context, remote)
    source, opened = reached and reached.source, [context.open_to_read(None), *filter(None, [reached])]
    is_named = name is not None or pick
    if source and not is_named and context.here.exclusions.among([request.scope.here]):
        log.info("This project is excluded, so nothing is pulled. Name a session to have it come all the same.")
        source, opened = None, opened[:1]
    chosen = _chosen(context, opened, request, pick, choose) if name is None else None
    session_id = chosen.id if chosen else id_named([each.source for each in opened], name or "")
    if source and not clone and _wants_clone(context, source, request_with(clone=True), session_id):
        request = request_with(clone=True)
    whole_project = name is None and not (pick or to or request.clone)
    if is_named:
        request = dataclasses.replace(request, scope=dataclasses.replace(request.scope, asked_for=[session_id]))
    done = _pull(context, source, request, session_id, whole_project=whole_project) if source else None
    pulled = done.result if done else None
    context.reopen_here()
    ids = {session_id}
    if pulled:  # after a fork, the newest turns may be under another id
        ids.update(branch.id for item in pulled.items if item.id == session_id for branch in item.fork)
    own = context.here.sessions(ids)
    found = [copies[0] for copies in best_first(own).values()]
    if context.dry_run and source:  # what the pull would have brought
        offered = source.sessions({session_id})
        found += [each for each in offered if all(has_new_turns(each.outline, copy.outline) for copy in own)]
    if not found:
        hint = next((item.hint for item in pulled.items if item.id == session_id and item.hint), "") if pulled else ""
        raise CcsyncError(f"session {session_id[:8]} did not arrive", hint or "Say where it goes with --to DIR.")
    if chosen and pick:  # it may be the older half of a fork
        found = [each for each in found if not has_new_turns(chosen.outline, each.outline)] or found
    session = max(found, key=lambda each: (each.active, each.outline.turns))
    context.mention_other_remotes(remote_name, remote)
    arrival = context.here.sync_state.arrival_of(session) if session in own else None
    return session, _resumption(context, session, arrival, done, context.open_elsewhere(source))


def _remote(context: Context, name: str | None) -> Remote:
    """Returns the named remote, or else the default one, or else the one that the hooks push to."""
    if not name and not context.remotes.default() and (hook := installed_hook(context.claude_dir)):
        name = hook.remote
    return context.remotes.find(name)


def _take_queued(context: Context) -> None:
    try:
        empty_inbox(context, Board(str(context.claude_dir)))
    except (CcsyncError, OSError) as error:
        log.warning("Turns that were queued here did not arrive: %s", to_user_error(error).message)


def _reached(context: Context, remote: Remote) -> Opened | None:
    try:
        return context.open_remote_to_read(remote)
    except (CcsyncError, OSError) as error:
        _warn_of_no_pull(to_user_error(error))
        return None


def _warn_of_no_pull(error: CcsyncError) -> None:
    log.warning("Going on with what is here: %s", error.message, extra={"hint": error.hint})


def _chosen(context: Context, opened: list[Opened], request: Request, pick: bool, choose: Choose) -> Session:
    if pick and not context.ui.can_ask:
        raise CcsyncError("--pick needs a terminal", "Name the session instead.")
    if not pick:
        own, *others = (context.select(each.source, request).sessions for each in opened)
        pullable = (
            each for sessions in others for each in sessions if not is_excluded(each.place, request.scope.exclude)
        )
        if found := halves([*own, *pullable]):
            return latest(found)
    candidates = _candidates(context, opened) if context.ui.can_ask else []
    if not candidates:
        raise nothing_in_project(request.scope, " or ".join(each.source.label for each in opened), "name a session")
    chosen = choose(candidates)
    for each in opened:  # what was read to show and search them is too little for a transfer
        each.source.start_afresh()
    return chosen


def _candidates(context: Context, opened: list[Opened]) -> list[Candidate]:
    """Returns every session once, newest first. Of equal copies it takes this machine's, which needs no download."""
    in_project, copies = set[str](), []
    for each in opened:
        in_project |= context.ids_in_project(each.source)
        each.source.read_transcripts_only()
        copies += [(session, each) for session in each.source.shared_sessions()]
        each.source.start_afresh()  # the index needs the other files too
    own = {session.id: session for session, each in copies if each is opened[0]}
    sources = {id(session): each for session, each in copies}
    candidates = []
    for session in halves([session for session, _ in copies]):
        if session.id in own and not has_new_turns(session.outline, own[session.id].outline):
            session = own[session.id]
        if session.has_prompt or session.title:
            candidates.append(Candidate(session, sources[id(session)], session.id in in_project))
    return candidates


def _wants_clone(context: Context, source: Source, request: Request, session_id: str) -> bool:
    """Offers to clone a session's project, or to make it from its snapshot, if this machine lacks it."""
    copies = source.sessions({session_id}) if context.ui.can_ask and not context.dry_run else []
    if not (copies and lacks_project(context.here, context.state, request, best_first(copies)[session_id][0])):
        return False
    scope = dataclasses.replace(request.scope, ids=[session_id])
    trial = dataclasses.replace(_wanting(request, session_id), scope=scope, dry_run=True)
    items = context.receive(source, trial, context.journal("resume")).result.items
    offers = [f"{item.title} into {item.project}" for item in items if item.action == "cloned"]
    return bool(offers) and context.ui.confirm(f"That session's project is not on {context.here.label}. Clone:", offers)


def _wanting(request: Request, session_id: str) -> Request:
    return dataclasses.replace(request, sessions=dataclasses.replace(request.sessions, wanted=[session_id]))


def _pull(
    context: Context, source: Source, request: Request, session_id: str, *, whole_project: bool
) -> Transferred | None:
    if not whole_project or session_id not in context.here.listing.transcripts:  # then it comes however old it is
        ids = {session.id for session in context.select(source, request).sessions} if whole_project else set()
        scope = dataclasses.replace(request.scope, ids=sorted(ids) if session_id in ids else [session_id])
        request = dataclasses.replace(request, scope=scope)
    rerun = dataclasses.replace(request.rerun, sessions=[session_id], everything=False)
    request = dataclasses.replace(_wanting(request, session_id), rerun=rerun)
    try:
        done = context.receive(source, request, context.journal("resume"))
    except (CcsyncError, OSError) as error:
        _warn_of_no_pull(to_user_error(error))
        return None
    context.ui.pulled(done.result)
    return done


def _resumption(
    context: Context,
    session: Session,
    arrival: ArrivalNote | None,
    done: Transferred | None,
    open_on: Mapping[str, tuple[OpenOn, ...]],
) -> Resumption:
    row = row_of(session, open_on)
    pulled = done.result if done else None
    # The line about code that did not come has the cause and the command, and this note would name another.
    of_code = [item for item in pulled.items if item.kind == "code"] if pulled else []
    obstacles = [step.obstacle for step in done.plan.steps if isinstance(step.item, Code)] if done else []
    needs_consent = any(isinstance(obstacle, NeedsConsent) for obstacle in obstacles)
    is_explained = needs_consent or any(item.action == "skipped" for item in of_code)
    note = code_note(context.here, session, arrival) if arrival and not is_explained else None
    has_gone_on_here = arrival and arrival.last_turn in session.outline.real_ids[:-TURN_ID_SIZE]
    machine = arrival.source.machine if arrival and not has_gone_on_here else row.machine
    notes, place = [note] if note else [], session.place
    would_be_made = context.dry_run and any(item.project == place.checkout for item in of_code)
    if folder_to_resume_in(context.here, place) != place.project and not would_be_made:
        gone = worktree_note(context.here, place, session.outline.branch)
        notes = [] if pulled and any(each.text == gone.text for each in pulled.notes) else [gone]
    return Resumption(row, machine, session.outline.last_answer, notes, pulled)


def launch_for(
    context: Context, session: Session, resumption: Resumption, front_end: FrontEnd, arguments: Sequence[str]
) -> Launch:
    """Returns how to start the client in a session, with more arguments for it. Raises if it cannot be started."""
    session = replace(session, place=replace(session.place, project=folder_to_resume_in(context.here, session.place)))
    _check_resumable(context, session)
    if front_end == "vscode":
        return _in_vscode(session)
    program = find_program("claude")
    if program is None:
        raise CcsyncError("`claude` is not on the PATH", "Install Claude Code, then run `ccsync resume` again.")
    environment = {"PWD": session.place.project}
    # Set to the usual directory, the variable would still make the client look for its login elsewhere.
    if not is_same_folder(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", context.claude_dir):
        environment["CLAUDE_CONFIG_DIR"] = str(context.claude_dir)
    if front_end == "desktop":
        command = [os.path.abspath(program), "--desktop", "--resume", session.id, *arguments]
        return Launch(command, session.place.project, environment)
    if lines := _to_show_inside(resumption):
        leave_launch_notes(context, session.id, lines)
    settings = str(launch_settings(context.claude_dir))
    command = [os.path.abspath(program), "--resume", session.id, "--settings", settings, *arguments]
    return Launch(command, session.place.project, environment)


def _in_vscode(session: Session) -> Launch:
    """The link opens a session of the window in front, so the project's window is brought there first."""
    program = find_program("code")
    if program is None:
        log.warning("`code` is not on the PATH. The window in front must be that of %s.", session.place.project)
    link = f"vscode://anthropic.claude-code/open?session={quote(session.id)}"
    return Launch([os.path.abspath(program), "."] if program else [], session.place.project, {}, link)


def _to_show_inside(resumption: Resumption) -> list[str]:
    lines = [f"Resumed here while {window.text}." for window in resumption.session.open_on]
    pulled = resumption.pull
    for item in filter(lambda item: item.kind == "code" and item.reason, pulled.items if pulled else ()):
        lines.append(f"Code {item.action}: {with_hint(item.reason, item.hint)}")
    notes = [*resumption.notes, *(note for note in (pulled.notes if pulled else ()) if not note.about_checkout)]
    return lines + [" ".join([note.text, *note.details, *note.commands]) for note in notes]


def _check_resumable(context: Context, session: Session) -> None:
    place, reason = session.place, context.here.open_sessions.get(session.id)
    if isinstance(reason, OpenElsewhere):
        raise CcsyncError(f"that session cannot be resumed: {reason.message}", reason.hint)
    if session.running:
        raise CcsyncError("that session is already running here", _hint_for_open_window(context, session))
    if TRANSCRIPT not in session.files or not place.project:
        raise CcsyncError("that session has no conversation to resume", "Choose another with --pick.")
    if not os.path.isdir(place.project):
        hint = "Say where it is with --to DIR. --clone makes it, if it has an origin or was pushed with its code."
        raise CcsyncError(f"{place.project} does not exist", hint)


def _hint_for_open_window(context: Context, session: Session) -> str:
    board = Board(str(context.claude_dir))
    pids = [client.pid for client in context.here.clients() if client.session_id == session.id]
    if context.here.follows and any(map(board.window, pids)):
        return "Switch to its window, which catches up by itself. Or choose another session with --pick."
    return "That window cannot load turns from elsewhere. Quit it and run this again, or choose another with --pick."
