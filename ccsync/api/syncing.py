"""`sync`, and `status`, which is a dry run of it."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ccsync.api.common import as_text, running
from ccsync.arguments import StrPath
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.handed import refresh
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.kinds.code.words import waiting_code
from ccsync.kinds.file_sets.collisions import unsettled
from ccsync.model.inventory import Inventory
from ccsync.model.items import Session
from ccsync.model.removals import Removal
from ccsync.model.request import Command, Request, Scope, SessionOptions, UserInterface
from ccsync.model.results import UNFINISHED, Note, Outcome, Result, exit_code_of
from ccsync.requesting import request_for, scope_of, transfer_scope, with_code, with_setup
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


class SyncResult(Struct, frozen=True):
    """The two halves of a `sync`."""

    pull: Result
    push: Result

    @property
    def exit_code(self) -> int:
        return exit_code_of([*self.pull.items, *self.push.items])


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
    with running(claude_dir, ui) as endpoints:
        profile, other = endpoints.profile, endpoints.find(as_text(remote))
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

    with running(claude_dir, ui) as endpoints:
        profile, other = endpoints.profile, endpoints.find(as_text(remote))
        here, outbox = endpoints.here.scan(), Outbox(profile.state)
        scope = scope_of(profile, here, (), all)
        request = request_for(
            profile, scope, ui=_ProgressOnly(endpoints.ui), setup=setup, allow_secrets=True, dry_run=True
        )
        request = with_code(with_setup(request, other, no_setup), Command.SYNC, other, code, no_code)
        pulled, pushed = _pull_and_push(endpoints.here, other, request)
        ids_here = {session_id for session_id, _ in here.listing.copies()}
        refresh(endpoints)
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


class _ProgressOnly(UserInterface):
    """Shows another interface's progress, and asks nothing."""

    def __init__(self, ui: UserInterface) -> None:
        self._ui = ui

    def start(self, label: str, total: int) -> None:
        self._ui.start(label, total)

    def advance(self, size: int) -> None:
        self._ui.advance(size)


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
