"""What `ccsync resume` does: choose a session, pull it, and work out how to start Claude Code in it."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import CcsyncError, UsageError, to_user_error
from ccsync.files.system import find_program
from ccsync.health.causes import automatic_remote
from ccsync.kinds.base import NeedsConsent
from ccsync.kinds.code.item import Code
from ccsync.kinds.sessions.hints import folder_to_resume_in, worktree_note
from ccsync.kinds.sessions.move_notice import code_note
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.liveness import OpenElsewhere
from ccsync.machine.sync_state import ArrivalNote
from ccsync.model.compare import has_new_turns
from ccsync.model.exclude import is_excluded
from ccsync.model.heads import best_first
from ccsync.model.inventory import Inventory
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.outline import TURN_ID_SIZE
from ccsync.model.presence import OpenOn
from ccsync.model.request import Command, Request, SessionOptions
from ccsync.model.results import Note, Result
from ccsync.model.rows import Row, halves, latest, row_of
from ccsync.model.text import with_hint
from ccsync.profile import Profile
from ccsync.requesting import ids_in_current_project, request_for, scope_of, with_code, with_setup
from ccsync.search.as_you_type import Candidate
from ccsync.service.folder import ServiceFolder
from ccsync.service.session_start import leave_launch_notes
from ccsync.service.settings_file import launch_settings
from ccsync.service.status import running_service
from ccsync.service.transfers import empty_inbox
from ccsync.service.variables import RESUMED
from ccsync.transfer.plan import Transferred
from ccsync.transfer.project_map import ProjectMap
from ccsync.transfer.select import id_named, lacks_project, nothing_in_project, select_from_here, select_to_here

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
    endpoints: Endpoints,
    name: str | None,
    remote_name: str | None,
    *,
    pick: bool,
    choose: Choose,
    dry_run: bool,
    code: bool,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    to: str = "",
    clone: bool = False,
) -> tuple[Session, Resumption]:
    """Finds the session, and pulls. If the remote cannot be reached, it goes on with what is here."""
    profile, here = endpoints.profile, endpoints.here
    if name in profile.config.remotes and not remote_name:
        raise UsageError(f"{name} is a remote", f"Write `ccsync resume --from {name}`.")
    remote, scope = _remote(endpoints, remote_name), scope_of(profile, here.scan())

    def request_with(*, clone: bool) -> Request:
        options = SessionOptions(revive=False)
        plain = request_for(profile, scope, to, ui=endpoints.ui, sessions=options, clone=clone, dry_run=dry_run)
        return with_code(with_setup(plain, remote), Command.PULL, remote, code, no_code, on_code_conflict)

    request = request_with(clone=clone)
    if not dry_run:
        _take_queued(here)
    own, source = here.scan(), _scan_if_reachable(remote)
    is_named = name is not None or pick
    if source and not is_named and own.exclusions.among([scope.here]):
        log.info("This project is excluded, so nothing is pulled. Name a session to have it come all the same.")
        source = None
    chosen = None
    if name is not None:
        session_id = id_named([own, source] if source else [own], name)
    elif not pick and (chosen := _latest(profile, own, source, request)):
        session_id = chosen.id
    else:
        chosen = _picked(here, remote if source else None, request, choose, is_asked_for=pick)
        session_id = chosen.id
        source = source and remote.scan()  # the picker has used scans of its own
    done = None
    if source:
        if not clone and _wants_clone(here, source, request_with(clone=True), session_id):
            request = request_with(clone=True)
        if is_named:
            request = replace(request, scope=replace(scope, asked_for=[session_id]))
        if is_named or to or request.clone:
            request = _with_ids(request, [session_id])
        elif session_id not in own.listing.transcripts:  # then it comes however old it is
            ids = ids_in_current_project(here, source)
            request = _with_ids(request, sorted(ids) if session_id in ids else [session_id])
        done = _pull(here, source, request, session_id)
    own = here.scan()
    session, is_here = _to_resume(own, source if dry_run else None, done, session_id, chosen if pick else None)
    endpoints.mention_others(remote_name, remote)
    arrival = own.sync_state.arrival_of(session) if is_here else None
    return session, _resumption(own, session, arrival, done, here.open_elsewhere(source))


def _remote(endpoints: Endpoints, name: str | None) -> Endpoint:
    """Returns the named remote, or else the default one, or else the one that the service uses."""
    if not name and not endpoints.default:
        name = automatic_remote(endpoints) or None
    return endpoints.find(name)


def _take_queued(here: ThisMachine) -> None:
    try:
        for item in empty_inbox(here):
            log.warning("Turns that were queued here did not arrive: %s", item.reason, extra={"hint": item.hint})
    except (CcsyncError, OSError) as error:
        log.warning("Turns that were queued here did not arrive: %s", to_user_error(error).message)


def _scan_if_reachable(remote: Endpoint) -> Inventory | None:
    try:
        return remote.scan()
    except (CcsyncError, OSError) as error:
        _warn_of_no_pull(to_user_error(error))
        return None


def _warn_of_no_pull(error: CcsyncError) -> None:
    log.warning("Going on with what is here: %s", error.message, extra={"hint": error.hint})


def _latest(profile: Profile, own: MachineInventory, source: Inventory | None, request: Request) -> Session | None:
    """Returns the user's latest conversation in the current project, on either side."""
    sessions = list(select_from_here(own, request).sessions)
    if source:
        offered = select_to_here(own, ProjectMap(profile.state), source, request).sessions
        sessions += [session for session in offered if not is_excluded(session.place, request.scope.exclude)]
    found = halves(sessions)
    return latest(found) if found else None


def _picked(
    here: ThisMachine, remote: Endpoint | None, request: Request, choose: Choose, *, is_asked_for: bool
) -> Session:
    if is_asked_for and not request.ui.can_ask:
        raise CcsyncError("--pick needs a terminal", "Name the session instead.")
    candidates = _candidates(here, remote) if request.ui.can_ask else []
    if not candidates:
        looked_in = f"{here.label} or {remote.label}" if remote else here.label
        raise nothing_in_project(request.scope, looked_in, "name a session")
    return choose(candidates)


def _candidates(here: ThisMachine, remote: Endpoint | None) -> list[Candidate]:
    """Returns every session once, newest first. Of equal copies it takes this machine's, which needs no download."""
    in_project: set[str] = set()
    copies: list[tuple[Session, Inventory]] = []
    for endpoint in [here, remote] if remote else [here]:
        quick = endpoint.scan(transcripts_only=True)
        in_project |= ids_in_current_project(here, quick)
        sessions = quick.shared_sessions()
        whole = endpoint.scan()  # the index needs the other files too
        copies += [(session, whole) for session in sessions]
    own = {session.id: session for session, source in copies if source.is_here}
    sources = {id(session): source for session, source in copies}
    candidates = []
    for session in halves([session for session, _ in copies]):
        if session.id in own and not has_new_turns(session.outline, own[session.id].outline):
            session = own[session.id]
        if session.has_prompt or session.title:
            candidates.append(Candidate(session, sources[id(session)], session.id in in_project))
    return candidates


def _wants_clone(here: ThisMachine, source: Inventory, request: Request, session_id: str) -> bool:
    """Offers to clone a session's project, or to make it from its snapshot, if this machine lacks it."""
    if request.dry_run or not request.ui.can_ask:
        return False
    copies = best_first(source.sessions({session_id})).get(session_id)
    if not (copies and lacks_project(here.scan(), ProjectMap(here.profile.state), request, copies[0])):
        return False
    trial = replace(_with_ids(_wanting(request, session_id), [session_id]), dry_run=True)
    with here.profile.journal("resume") as journal:
        items = here.receive(source, trial, journal).result.items
    offers = [f"{item.title} into {item.project}" for item in items if item.action == "cloned"]
    return bool(offers) and request.ui.confirm(f"That session's project is not on {here.label}. Clone:", offers)


def _with_ids(request: Request, ids: Sequence[str]) -> Request:
    return replace(request, scope=replace(request.scope, ids=ids))


def _wanting(request: Request, session_id: str) -> Request:
    return replace(request, sessions=replace(request.sessions, wanted=[session_id]))


def _pull(here: ThisMachine, source: Inventory, request: Request, session_id: str) -> Transferred | None:
    rerun = replace(request.rerun, sessions=[session_id], everything=False)
    request = replace(_wanting(request, session_id), rerun=rerun)
    try:
        with here.profile.journal("resume") as journal:
            done = here.receive(source, request, journal)
    except (CcsyncError, OSError) as error:
        _warn_of_no_pull(to_user_error(error))
        return None
    request.ui.pulled(done.result)
    return done


def _to_resume(
    own: MachineInventory, unpulled: Inventory | None, done: Transferred | None, session_id: str, picked: Session | None
) -> tuple[Session, bool]:
    """Returns the copy to go on with, and whether it is here. `unpulled` is the source of a dry run."""
    outcomes = [item for item in done.result.items if item.id == session_id] if done else []
    # After a fork, the newest turns may be under another id.
    copies = own.sessions({session_id, *(branch.id for item in outcomes for branch in item.fork)})
    found = [ranked[0] for ranked in best_first(copies).values()]
    for offered in unpulled.sessions({session_id}) if unpulled else ():
        if all(has_new_turns(offered.outline, copy.outline) for copy in copies):
            found.append(offered)
    if not found:
        hint = next((item.hint for item in outcomes if item.hint), "Say where it goes with --to DIR.")
        raise CcsyncError(f"session {session_id[:8]} did not arrive", hint)
    if picked:  # it may be the older half of a fork
        found = [each for each in found if not has_new_turns(picked.outline, each.outline)] or found
    session = max(found, key=lambda each: (each.active, each.outline.turns))
    return session, session in copies


def _resumption(
    here: MachineInventory,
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
    note = code_note(here, session, arrival) if arrival and not is_explained else None
    has_gone_on_here = arrival and arrival.last_turn in session.outline.real_ids[:-TURN_ID_SIZE]
    machine = arrival.source.machine if arrival and not has_gone_on_here else row.machine
    notes, place = [note] if note else [], session.place
    would_be_made = pulled and pulled.dry_run and any(item.project == place.checkout for item in of_code)
    if folder_to_resume_in(here, place) != place.project and not would_be_made:
        gone = worktree_note(here, place, session.outline.branch)
        notes = [] if pulled and any(each.text == gone.text for each in pulled.notes) else [gone]
    return Resumption(row, machine, session.outline.last_answer, notes, pulled)


def launch_for(
    profile: Profile,
    here: MachineInventory,
    session: Session,
    resumption: Resumption,
    front_end: FrontEnd,
    arguments: Sequence[str],
) -> Launch:
    """Returns how to start the client in a session, with more arguments for it. Raises if it cannot be started."""
    session = replace(session, place=replace(session.place, project=folder_to_resume_in(here, session.place)))
    _check_resumable(here, session)
    if front_end == "vscode":
        return _in_vscode(session)
    program = find_program("claude")
    if program is None:
        raise CcsyncError("`claude` is not on the PATH", "Install Claude Code, then run `ccsync resume` again.")
    environment = {"PWD": session.place.project, RESUMED: session.id}
    # Set to the usual directory, the variable would still make the client look for its login elsewhere.
    if not profile.is_for(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"):
        environment["CLAUDE_CONFIG_DIR"] = str(profile.claude_dir)
    if front_end == "desktop":
        command = [os.path.abspath(program), "--desktop", "--resume", session.id, *arguments]
        return Launch(command, session.place.project, environment)
    if lines := _to_show_inside(resumption):
        leave_launch_notes(profile.state, session.id, lines)
    settings = str(launch_settings(profile.claude_dir))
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


def _check_resumable(here: MachineInventory, session: Session) -> None:
    place, reason = session.place, here.open_sessions.get(session.id)
    if isinstance(reason, OpenElsewhere):
        raise CcsyncError(f"that session cannot be resumed: {reason.message}", reason.hint)
    if session.running:
        raise CcsyncError("that session is already running here", _hint_for_open_window(here, session))
    if TRANSCRIPT not in session.files or not place.project:
        raise CcsyncError("that session has no conversation to resume", "Choose another with --pick.")
    if not os.path.isdir(place.project):
        hint = "Say where it is with --to DIR. --clone makes it, if it has an origin or was pushed with its code."
        raise CcsyncError(f"{place.project} does not exist", hint)


def _hint_for_open_window(here: MachineInventory, session: Session) -> str:
    service = running_service(ServiceFolder(here.base.config_dir))
    if service and any(each.has_plugin for each in service.sessions if each.id == session.id):
        return "Switch to its window, which catches up by itself. Or choose another session with --pick."
    return "That window cannot load turns from elsewhere. Quit it and run this again, or choose another with --pick."
