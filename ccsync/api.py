"""The Python API. Each function is the command of its name, with the flags as keywords; `docs/api.md` has the rest.

They print nothing, raise `CcsyncError`, and return results whose fields are the command's JSON.
"""

import contextlib
import logging
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ccsync.arguments import MapArgument, Moment, StrPath, as_list, parse_maps, parse_moment
from ccsync.claude.permissions import is_loose_mode
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.bundle import BundleFile
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import CcsyncError, NothingFound, UsageError, to_user_error
from ccsync.kinds import KINDS
from ccsync.kinds.code.words import waiting_code
from ccsync.kinds.file_sets.collisions import unsettled
from ccsync.model.inventory import Inventory
from ccsync.model.items import Item, Session
from ccsync.model.place import style_of_path
from ccsync.model.removals import Removal
from ccsync.model.request import Command, Request, Scope, SessionOptions, UserInterface
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Note, Outcome, Result, exit_code_of, outcomes_of_problems
from ccsync.model.rows import Row, rows
from ccsync.profile import Profile
from ccsync.requesting import ids_in_current_project, request_for, scope_of, transfer_scope, with_code, with_setup
from ccsync.service.outbox import LastPush, Outbox, wake_after_failures
from ccsync.transfer.after_pull import AfterPull
from ccsync.transfer.plan import Transferred
from ccsync.transfer.select import nothing_in_project
from ccsync.transfer.status import Standing, standings

if TYPE_CHECKING:
    from ccsync.health.assessment import Finding
    from ccsync.health.drill_record import Drill
    from ccsync.health.machines import MachineRow
    from ccsync.health.work import Backup

log = logging.getLogger(__name__)
logging.getLogger("ccsync").addHandler(logging.NullHandler())  # or Python would print a warning in a script

_MORE_THAN_TEXT = (
    "A session is more than text: /rewind writes the files that its checkpoints name. Resume only what you trust."
)


class SyncResult(Struct, frozen=True):
    """The two halves of a `sync`."""

    pull: Result
    push: Result

    @property
    def exit_code(self) -> int:
        return exit_code_of([*self.pull.items, *self.push.items])


class SessionList(Struct, frozen=True):
    """The result of `list_sessions`."""

    source: str
    sessions: list[Row]
    problems: list[Outcome]

    @property
    def exit_code(self) -> int:
        return 3 if self.problems else 0


class Status(Struct, frozen=True):
    """The result of `status`: what a `sync` would do, and the state of each item that follows from that."""

    here: str
    remote: str
    sessions: list[Standing]
    problems: list[Outcome]  # what that `sync` would skip, or fail at
    last_automatic_push: LastPush | None
    waiting: int  # sessions, for the next automatic push
    items: list[Standing]  # of the other kinds
    notes: list[Note]  # about the remote itself, and what is left for the user to settle
    pull: Result
    push: Result
    backup: "Backup"  # of all projects
    machines: "list[MachineRow]"
    last_drill: "Drill | None"
    findings: "list[Finding]"  # what is wrong with the backup, as `doctor` says it

    @property
    def exit_code(self) -> int:
        return exit_code_of([*self.pull.items, *self.push.items])


def push(
    remote: StrPath | None = None,
    *sessions: str,
    all: bool = False,
    to: StrPath | None = None,
    map: MapArgument = None,
    code: bool = False,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    setup: bool = False,
    no_setup: bool = False,
    delete_missing: bool = False,
    clone: bool = False,
    yes: bool = False,
    allow_secrets: bool = False,
    read_all: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Sends sessions to another machine or to a store."""
    with _running(claude_dir, ui) as endpoints:
        profile, target = endpoints.profile, endpoints.find(_as_text(remote))
        if not dry_run:
            target.lock_pushes()
        here = endpoints.here.scan_to_send(dry_run=dry_run, care="read-all" if read_all else "usual")
        scope = transfer_scope(profile, here, sessions, all)
        flags = {"setup": setup, "clone": clone, "yes": yes, "allow_secrets": allow_secrets, "dry_run": dry_run}
        request = request_for(
            profile, scope, to, parse_maps(map), ui=endpoints.ui, delete_missing=delete_missing, **flags
        )
        request = with_code(
            with_setup(request, target, no_setup), Command.PUSH, target, code, no_code, on_code_conflict
        )
        with profile.journal(f"push {target.label}") as journal:
            result = endpoints.here.send(here, target, request, journal).result
        if not dry_run:
            wake_after_failures(profile)
        return _unless_empty(profile, result, scope, "name a session", "give --to DIR", "pass --all")


def pull(
    remote: StrPath | None = None,
    *sessions: str,
    all: bool = False,
    to: StrPath | None = None,
    map: MapArgument = None,
    code: bool = False,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    setup: bool = False,
    no_setup: bool = False,
    delete_missing: bool = False,
    clone: bool = False,
    yes: bool = False,
    since: Moment | None = None,
    at: Moment | None = None,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Brings sessions from another machine or from a store."""
    with _running(claude_dir, ui) as endpoints:
        profile, origin = endpoints.profile, endpoints.find(_as_text(remote))
        scope = transfer_scope(profile, endpoints.here.scan(), sessions, all, since=parse_moment(since))
        flags = {"setup": setup, "delete_missing": delete_missing, "clone": clone, "yes": yes, "dry_run": dry_run}
        request = request_for(profile, scope, to, parse_maps(map), ui=endpoints.ui, **flags)
        if at is not None:
            if code or on_code_conflict or setup or clone or since is not None:
                raise UsageError("--at restores only a session", "Leave out --code, --setup, --clone and --since.")
            return _pull_earlier_state(endpoints.here, origin, request, at)
        request = replace(request, hooks_remote=origin.name if origin.is_store else "")
        request = with_code(
            with_setup(request, origin, no_setup), Command.PULL, origin, code, no_code, on_code_conflict
        )
        with profile.journal(f"pull {origin.label}") as journal:
            try:
                plan, result = endpoints.here.receive(origin.scan(), request, journal)
            except NothingFound as error:
                if not sessions:
                    raise
                from ccsync.removing.bring_back import pull_removed

                return pull_removed(endpoints.here, origin, request, journal, error)
        if not dry_run:
            wake_after_failures(profile)
        if setup and request.hooks_remote and not dry_run:
            from ccsync.service.install import install_after_pull

            result = replace(result, items=[*result.items, *install_after_pull(profile, plan)])
        other_ways = ["name a session", "give --to DIR", "pass --all"]
        if names := endpoints.names_besides_local(origin):
            other_ways.insert(0, f"name a remote ({names})")
        result = _unless_empty(profile, result, scope, *other_ways, source=origin.label)
        endpoints.mention_others(remote, origin)
        return result


def sync(
    remote: StrPath | None = None,
    *,
    all: bool = False,
    code: bool = False,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    setup: bool = False,
    no_setup: bool = False,
    delete_missing: bool = False,
    yes: bool = False,
    allow_secrets: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> SyncResult:
    """Pulls, then pushes. A session that was deleted here, or that cleanup would delete again, is not brought back."""
    with _running(claude_dir, ui) as endpoints:
        profile, other = endpoints.profile, endpoints.find(_as_text(remote))
        scope = transfer_scope(profile, endpoints.here.scan(), (), all)
        flags = {"setup": setup, "delete_missing": delete_missing, "yes": yes, "allow_secrets": allow_secrets}
        request = request_for(profile, scope, None, (), ui=endpoints.ui, dry_run=dry_run, **flags)
        request = with_code(with_setup(request, other, no_setup), Command.SYNC, other, code, no_code, on_code_conflict)
        pulled, pushed = _pull_and_push(endpoints.here, other, request)
        if not dry_run:
            wake_after_failures(profile)
        has_items = pulled.result.items or pushed.result.items
        if not (has_items or all or _may_be_emptied_by_rm(endpoints.here, scope, pulled)):
            looked_in = f"{profile.claude_dir} or {other.label}"
            raise nothing_in_project(scope, looked_in, "pass --all", notes=pulled.result.notes)
        endpoints.mention_others(remote, other)
        return SyncResult(pulled.result, pushed.result)


def status(
    remote: StrPath | None = None,
    *,
    all: bool = False,
    code: bool = False,
    no_code: bool = False,
    setup: bool = False,
    no_setup: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Status:
    """Compares this machine with a remote, by planning a `sync`. It changes nothing, and does not scan for secrets."""
    from ccsync.health.assessment import assess
    from ccsync.health.holdings import compare

    with _running(claude_dir, ui) as endpoints:
        profile, other = endpoints.profile, endpoints.find(_as_text(remote))
        here, outbox = endpoints.here.scan(), Outbox(profile.state)
        scope = scope_of(profile, here, (), all)
        request = request_for(
            profile, scope, ui=_ProgressOnly(endpoints.ui), setup=setup, allow_secrets=True, dry_run=True
        )
        request = with_code(with_setup(request, other, no_setup), Command.SYNC, other, code, no_code)
        pulled, pushed = _pull_and_push(endpoints.here, other, request)
        ids_here = {session_id for session_id, _ in here.listing.copies()}
        found = standings(pulled.plan, pushed.plan, ids_here, endpoints.here.open_elsewhere(pulled.plan.source))
        problems = [item for item in (*pulled.result.items, *pushed.result.items) if item.action in UNFINISHED]
        notes = [*pulled.plan.source.notes, *waiting_code(pulled.result)]
        notes += [note for note in pushed.plan.source.notes if note.is_warning]
        notes += [each.note for each in unsettled(here)]
        notes += [
            note for step in pulled.plan.steps for note in step.notes if note.is_warning and not step.item.is_primary
        ]
        if any(each.waits_for_consent and each.kind != "code" for each in (*pulled.result.items, *pushed.result.items)):
            text = "Some of the set-up waits for your consent. In a terminal this shows it and asks, and --yes agrees:"
            notes.append(Note(text, (request.rerun.line(),)))
        endpoints.mention_others(remote, other)
        about = None if remote is None and other is endpoints.local else other
        assessment = assess(endpoints, {other.key: compare(endpoints.here, other)}, about)
        return Status(
            here=here.label,
            remote=pulled.result.source,
            sessions=[standing for standing in found if standing.kind == Session.kind],
            problems=list(dict.fromkeys(problems)),
            last_automatic_push=outbox.last_push(),
            waiting=len(outbox.waiting()),
            items=[standing for standing in found if standing.kind != Session.kind],
            notes=list(dict.fromkeys(notes)),
            pull=pulled.result,
            push=pushed.result,
            backup=assessment.backup,
            machines=assessment.machines,
            last_drill=assessment.last_drill,
            findings=assessment.findings,
        )


def list_sessions(
    remote: StrPath | None = None,
    *,
    all: bool = False,
    search: str | None = None,
    identity: StrPath | Iterable[StrPath] | None = None,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> SessionList:
    """Lists the current project's sessions, newest first: this machine's or a remote's. Of a bundle file, all."""
    if search is not None and not search.strip():
        raise UsageError("--search needs a word", 'For example: --search "auth bug".')
    with _running(claude_dir, ui) as endpoints:
        source = endpoints.find_source(_as_text(remote), as_list(identity)).scan(transcripts_only=True)
        ids = None
        if not (all or source.is_taken_whole):
            ids = ids_in_current_project(endpoints.here, source)
        found = rows(source.shared_sessions(ids), search or "", endpoints.here.open_elsewhere(source))
        return SessionList(source.label, found, outcomes_of_problems(source.problems))


def pack(
    *sessions: str,
    output: StrPath,
    all: bool = False,
    encrypt: bool = False,
    recipient: StrPath | Iterable[StrPath] | None = None,
    allow_secrets: bool = False,
    code: bool = False,
    no_code: bool = False,
    setup: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Writes sessions to a bundle file."""
    with _running(claude_dir, ui) as endpoints:
        profile, here = endpoints.profile, endpoints.here.scan_to_send(dry_run=dry_run)
        target = BundleFile(os.fspath(output), profile, endpoints.ui, recipients=as_list(recipient), encrypt=encrypt)
        scope = transfer_scope(profile, here, sessions, all)
        flags = {"setup": setup, "personal": setup, "allow_secrets": allow_secrets, "dry_run": dry_run}
        request = with_code(
            request_for(profile, scope, None, (), ui=endpoints.ui, **flags), Command.PACK, target, code, no_code
        )
        with target, profile.journal("pack") as journal:
            result = endpoints.here.send(here, target, request, journal).result
        return _unless_empty(profile, result, scope, "name a session", "pass --all")


def unpack(
    file: StrPath,
    *,
    to: StrPath | None = None,
    map: MapArgument = None,
    all: bool = False,
    code: bool = False,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    setup: bool = False,
    clone: bool = False,
    yes: bool = False,
    identity: StrPath | Iterable[StrPath] | None = None,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Restores the sessions in a bundle file. All of it is checked first."""
    with _running(claude_dir, ui) as endpoints:
        profile = endpoints.profile
        origin = endpoints.enter_context(
            BundleFile(os.fspath(file), profile, endpoints.ui, identities=as_list(identity))
        )
        scope = scope_of(profile, endpoints.here.scan(), (), all)
        flags = {"setup": setup, "personal": setup, "clone": clone, "yes": yes, "dry_run": dry_run}
        request = request_for(profile, scope, to, parse_maps(map), ui=endpoints.ui, is_from_bundle=True, **flags)
        request = with_code(request, Command.UNPACK, origin, code, no_code, on_code_conflict)
        bundle = origin.scan()
        ids = list({session.id for session in bundle.sessions()})
        # Unpacking a single session is asking for it by name.
        everything = Scope(scope.here, ids if len(ids) == 1 else (), everything=True)
        request = replace(request, scope=everything, sessions=SessionOptions(may_queue=False))
        with profile.journal(f"unpack {origin.path.name}") as journal:
            result = endpoints.here.receive(bundle, request, journal).result
        result = replace(result, notes=[*result.notes, *_bundle_notes(bundle.items(), request, result)])
        return _unless_empty(profile, result, scope, "give --to DIR", "pass --all", source=origin.label)


def move(
    old: StrPath,
    new: StrPath,
    *,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Has a project's sessions, memory, prompts, MCP servers and worktrees follow it from `old` to `new`.

    With both the same, each session is put in the folder where the client looks, once.
    """
    from ccsync.moving import move_project

    with _running(claude_dir, ui) as endpoints:
        style, new = endpoints.profile.style, os.path.abspath(os.path.expanduser(new))
        is_foreign = style_of_path(os.fspath(old), style) != style  # as in a transcript that was copied here by hand
        old = os.fspath(old) if is_foreign else os.path.abspath(os.path.expanduser(old))
        if not os.path.isdir(new):
            raise CcsyncError(f"{new} does not exist", "Rename or clone the project first; then its sessions follow.")
        return move_project(endpoints.here, old, new, is_foreign=is_foreign, dry_run=dry_run)


def rm(
    *sessions: str,
    purge: bool = False,
    yes: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Removes sessions from this machine and its stores. The other machines follow when they next pull."""
    from ccsync.removing.remove import remove_sessions

    if not sessions or not all(isinstance(name, str) for name in sessions):
        raise UsageError("rm needs the id or the name of a session", "`ccsync list --all` shows them.")
    with _running(claude_dir, ui) as endpoints:
        return remove_sessions(endpoints, sessions, purge=purge, yes=yes, dry_run=dry_run)


@contextlib.contextmanager
def _running(claude_dir: StrPath | None, ui: UserInterface | None) -> Iterator[Endpoints]:
    """Gives the endpoints, and lets only ccsync's own errors out of its block."""
    try:
        with Endpoints(Profile(claude_dir), ui) as endpoints:
            yield endpoints
    except BrokenPipeError:  # of the caller's own output
        raise
    except OSError as error:
        raise to_user_error(error) from error


class _ProgressOnly(UserInterface):
    """Shows another interface's progress, and asks nothing."""

    def __init__(self, ui: UserInterface) -> None:
        self._ui = ui

    def start(self, label: str, total: int) -> None:
        self._ui.start(label, total)

    def advance(self, size: int) -> None:
        self._ui.advance(size)


def _as_text(remote: StrPath | None) -> str | None:
    """A path object is always a folder or a file, never a host."""
    if remote is None or isinstance(remote, str):
        return remote
    return os.path.abspath(os.path.expanduser(remote))


def _pull_earlier_state(here: ThisMachine, origin: Endpoint, request: Request, at: Moment) -> Result:
    if len(request.scope.names) != 1:
        raise UsageError("--at needs one session", "Write `ccsync pull REMOTE SESSION --at WHEN`.")
    source = origin.earlier_state(request.scope.names[0], at)
    scope = replace(request.scope, names=[source.session.id])
    options = SessionOptions(may_queue=False, earlier_name=source.name)
    request = replace(request, scope=scope, sessions=options)
    with here.profile.journal(f"pull {origin.label}") as journal:
        return source.with_note(here.receive(source, request, journal).result)


def _pull_and_push(here: ThisMachine, other: Endpoint, request: Request) -> tuple[Transferred, Transferred]:
    code = replace(request.code, keeps_branches=True)
    request = replace(request, code=code, sessions=SessionOptions(revive=False))
    if not request.dry_run:
        other.lock_pushes()
    other.prepare(request, may_create=False)
    with here.profile.journal(f"sync {other.label}", pushes_to_store=other.is_store) as journal:
        pulled = here.receive(other.scan(), request, journal)
        request.ui.pulled(pulled.result)
        source: Inventory = here.scan_to_send(dry_run=request.dry_run)
        if request.dry_run:
            source = AfterPull(source, pulled.plan)
        return pulled, here.send(source, other, request, journal)


def _may_be_emptied_by_rm(here: ThisMachine, scope: Scope, pulled: Transferred) -> bool:
    """Whether the current project has had sessions, and a removal may have taken the last."""
    has_removal = any(step.item.kind == Removal.kind for step in pulled.plan.steps)
    return has_removal and scope.here.folder in here.scan().listing.folders


def _unless_empty(profile: Profile, result: Result, scope: Scope, *other_ways: str, source: str = "") -> Result:
    """Raises if the current project has nothing. If every project was asked for, a note says that there is nothing."""
    if result.items:
        return result
    looked_in = source or str(profile.claude_dir)
    if not (scope.everything or scope.since):
        raise nothing_in_project(scope, looked_in, *other_ways, notes=result.notes)
    if not source and not profile.claude_dir.exists():  # cron must not take this for a backup
        log.warning("%s does not exist, so nothing was sent", looked_in)
    which = ""
    if scope.since:
        which = " that recent"
    elif scope.exclude:
        which = " outside the config's `exclude`"
    return replace(result, notes=[Note(f"No sessions{which} were found in {looked_in}."), *result.notes])


def _bundle_notes(items: list[Item], request: Request, result: Result) -> list[Note]:
    """Says what else a bundle holds, and what comes back with its sessions."""
    notes = []
    for kind in KINDS:
        of_kind = [item for item in items if isinstance(item, kind.item_type)]
        if of_kind and (note := kind.unpicked_note(of_kind, request)):
            notes.append(note)
    changed = {each.id for each in result.items if each.action not in NOTHING_DONE}
    arrived = [item for item in items if isinstance(item, Session) and item.id in changed]
    if arrived:
        modes = {each.id[:8]: each.outline.permission_mode[:40] for each in arrived}
        ending = "" if request.yes else ". It starts in the default mode here"
        details = [f"{short}: permission mode {mode}{ending}" for short, mode in modes.items() if is_loose_mode(mode)]
        notes.append(Note(_MORE_THAN_TEXT, details=tuple(details)))
    return notes
