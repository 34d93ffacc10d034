"""The Python API. Each function is the command of its name, with the flags as keywords; `docs/api.md` has the rest.

They print nothing, raise `CcsyncError`, and return results whose fields are the command's JSON.
"""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ccsync.arguments import MapArgument, Moment, StrPath, as_list, parse_maps, parse_moment
from ccsync.claude.permissions import is_loose_mode
from ccsync.context import Context
from ccsync.errors import CcsyncError, UsageError, to_user_error
from ccsync.hooks.outbox import LastPush, Outbox
from ccsync.kinds import KINDS
from ccsync.kinds.code.words import waiting_code
from ccsync.model.items import Item, Session
from ccsync.model.place import style_of_path
from ccsync.model.request import Request, Scope, SessionOptions, UserInterface
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Note, Outcome, Result, exit_code_of, outcomes_of_problems
from ccsync.model.rows import Row, rows
from ccsync.passphrase import get_passphrase, require_passphrase
from ccsync.remotes import Remote
from ccsync.transfer.after_pull import AfterPull
from ccsync.transfer.plan import Transferred
from ccsync.transfer.select import nothing_in_project
from ccsync.transfer.status import Standing, standings

log = logging.getLogger(__name__)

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
    notes: list[Note]  # about the remote itself
    pull: Result
    push: Result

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
    clone: bool = False,
    yes: bool = False,
    allow_secrets: bool = False,
    read_all: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Sends sessions to another machine or to a store."""
    with _running(claude_dir, ui, dry_run) as context:
        target = _find(context, remote)
        if read_all:
            context.here.read_all()
        flags = {"setup": setup, "clone": clone, "yes": yes, "allow_secrets": allow_secrets}
        request = context.request(context.transfer_scope(sessions, all), to, parse_maps(map), **flags)
        request = context.with_code(request, "push", target, code, no_code, on_code_conflict)
        context.lock_pushes(target)
        result = context.send_to(target, request, context.journal(f"push {target.label}"))
        return _unless_empty(context, result, request.scope, "name a session", "give --to DIR", "pass --all")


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
    clone: bool = False,
    yes: bool = False,
    since: Moment | None = None,
    at: Moment | None = None,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Brings sessions from another machine or from a store."""
    with _running(claude_dir, ui, dry_run) as context:
        origin, scope = _find(context, remote), context.transfer_scope(sessions, all, since=parse_moment(since))
        if at is not None:
            if code or on_code_conflict or setup or clone or since is not None:
                raise UsageError("--at restores only a session", "Leave out --code, --setup, --clone and --since.")
            return _pull_earlier_state(context, origin, context.request(scope, to, parse_maps(map)), at)
        hooks_remote = "" if origin.is_machine else origin.name
        request = context.request(
            scope, to, parse_maps(map), setup=setup, clone=clone, yes=yes, hooks_remote=hooks_remote
        )
        request = context.with_code(request, "pull", origin, code, no_code, on_code_conflict)
        pulled = context.receive(context.open_source(origin), request, context.journal(f"pull {origin.label}"))
        result = pulled.result
        if setup and hooks_remote and not dry_run:
            from ccsync.hooks.install import install_after_pull

            result = replace(result, items=[*result.items, *install_after_pull(context, pulled.plan)])
        other_ways = ["name a session", "give --to DIR", "pass --all"]
        if names := context.remotes.names_besides_local(origin):
            other_ways.insert(0, f"name a remote ({names})")
        result = _unless_empty(context, result, scope, *other_ways, source=origin.label)
        context.mention_other_remotes(remote, origin)
        return result


def sync(
    remote: StrPath | None = None,
    *,
    all: bool = False,
    code: bool = False,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    yes: bool = False,
    allow_secrets: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> SyncResult:
    """Pulls, then pushes. A session that Claude Code's cleanup would delete again is not brought back."""
    with _running(claude_dir, ui, dry_run) as context:
        other = _find(context, remote)
        request = context.request(
            context.transfer_scope((), all), sessions=SessionOptions(revive=False), yes=yes, allow_secrets=allow_secrets
        )
        request = context.with_code(request, "sync", other, code, no_code, on_code_conflict)
        pulled, pushed = _pull_and_push(context, other, request, context.ui)
        if not (pulled.result.items or pushed.result.items or all):
            looked_in = f"{context.claude_dir} or {other.label}"
            raise nothing_in_project(request.scope, looked_in, "pass --all", notes=pulled.result.notes)
        context.mention_other_remotes(remote, other)
        return SyncResult(pulled.result, pushed.result)


def status(
    remote: StrPath | None = None,
    *,
    all: bool = False,
    code: bool = False,
    no_code: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Status:
    """Compares this machine with a remote, by planning a `sync`. It changes nothing, and does not scan for secrets."""
    with _running(claude_dir, ui, dry_run=True) as context:
        other, outbox = _find(context, remote), Outbox(context.state)
        request = context.request(context.scope((), all), sessions=SessionOptions(revive=False), allow_secrets=True)
        request = context.with_code(request, "sync", other, code, no_code, None)
        request = dataclasses.replace(request, ui=_ProgressOnly(context.ui))
        pulled, pushed = _pull_and_push(context, other, request, request.ui)
        ids_here = {session_id for session_id, _ in context.here.listing.copies()}
        found = standings(pulled.plan, pushed.plan, ids_here, context.open_elsewhere(pulled.plan.source))
        problems = [item for item in (*pulled.result.items, *pushed.result.items) if item.action in UNFINISHED]
        context.mention_other_remotes(remote, other)
        return Status(
            here=context.here.label,
            remote=pulled.result.source,
            sessions=[standing for standing in found if standing.kind == Session.kind],
            problems=list(dict.fromkeys(problems)),
            last_automatic_push=outbox.last_push(),
            waiting=len(outbox.waiting()),
            items=[standing for standing in found if standing.kind != Session.kind],
            notes=[*pulled.plan.source.notes, *waiting_code(pulled.result)],
            pull=pulled.result,
            push=pushed.result,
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
    with _running(claude_dir, ui, dry_run=True) as context:
        opened = context.open_to_read(_as_text(remote), as_list(identity))
        source = opened.source
        source.read_transcripts_only()
        request = context.request(context.scope((), all))
        sessions = source.shared_sessions() if all or opened.is_bundle else context.select(source, request).sessions
        found = rows(sessions, search or "", context.open_elsewhere(source))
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
    from ccsync.bundle.bundle_file import check_target
    from ccsync.bundle.encryption import parse_recipient
    from ccsync.transfer.to_store import BundleDestination

    with _running(claude_dir, ui, dry_run) as context:
        flags = {"setup": setup, "personal": setup, "allow_secrets": allow_secrets}
        request, path = (
            context.request(context.transfer_scope(sessions, all), "", (), **flags),
            Path(output).expanduser(),
        )
        request = context.with_code(request, "pack", path, code, no_code, None)
        check_target(path)
        recipients = [parse_recipient(key) for key in as_list(recipient)]
        passphrase = None
        if encrypt and not recipients:
            require_passphrase(context.ui, os.fspath(output), is_new=True)
            passphrase = partial(get_passphrase, context.ui, os.fspath(output), is_new=True)
        destination = BundleDestination(path, passphrase, recipients)
        result = context.send(destination, request).result
        return _unless_empty(context, result, request.scope, "name a session", "pass --all")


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
    with _running(claude_dir, ui, dry_run) as context:
        scope, path = context.scope((), all), Path(file).expanduser()
        flags = {"setup": setup, "personal": setup, "clone": clone, "yes": yes, "is_from_bundle": True}
        request = context.request(scope, to, parse_maps(map), sessions=SessionOptions(may_queue=False), **flags)
        request = context.with_code(request, "unpack", path, code, no_code, on_code_conflict)
        bundle = context.open_bundle(os.fspath(file), as_list(identity))
        ids = list({session.id for session in bundle.sessions()})
        # Unpacking a single session is asking for it by name.
        everything = Scope(scope.here, ids if len(ids) == 1 else (), everything=True)
        request = dataclasses.replace(request, scope=everything)
        result = context.receive(bundle, request, context.journal(f"unpack {path.name}")).result
        result = replace(result, notes=[*result.notes, *_bundle_notes(bundle.items(), request, result)])
        return _unless_empty(context, result, scope, "give --to DIR", "pass --all", source=os.fspath(file))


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

    with _running(claude_dir, ui, dry_run) as context:
        style, new = context.here.base.style, os.path.abspath(os.path.expanduser(new))
        is_foreign = style_of_path(os.fspath(old), style) != style  # as in a transcript that was copied here by hand
        old = os.fspath(old) if is_foreign else os.path.abspath(os.path.expanduser(old))
        if not os.path.isdir(new):
            raise CcsyncError(f"{new} does not exist", "Rename or clone the project first; then its sessions follow.")
        return move_project(context, old, new, is_foreign=is_foreign)


@contextlib.contextmanager
def _running(claude_dir: StrPath | None, ui: UserInterface | None, dry_run: bool) -> Iterator[Context]:
    """Gives a context, and lets only ccsync's own errors out of its block."""
    try:
        with Context(claude_dir, ui, dry_run=dry_run) as context:
            yield context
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


def _find(context: Context, remote: StrPath | None) -> Remote:
    return context.remotes.find(_as_text(remote))


def _as_text(remote: StrPath | None) -> str | None:
    """A path object is always a folder or a file, never a host."""
    if remote is None or isinstance(remote, str):
        return remote
    return os.path.abspath(os.path.expanduser(remote))


def _pull_earlier_state(context: Context, origin: Remote, request: Request, at: Moment) -> Result:
    from ccsync.transfer.earlier import EarlierState

    if len(request.scope.names) != 1:
        raise UsageError("--at needs one session", "Write `ccsync pull REMOTE SESSION --at WHEN`.")
    if origin.is_machine:
        raise UsageError(f"{origin.label} is a machine, and has no earlier states", "Only a store keeps those.")
    source = EarlierState(context.open_store(origin), request.scope.names[0], at)
    scope = dataclasses.replace(request.scope, names=[source.session.id])
    request = dataclasses.replace(
        request, scope=scope, sessions=SessionOptions(may_queue=False, earlier_name=source.name)
    )
    return source.with_note(context.receive(source, request, context.journal(f"pull {origin.label}")).result)


def _pull_and_push(
    context: Context, remote: Remote, request: Request, ui: UserInterface
) -> tuple[Transferred, Transferred]:
    request = dataclasses.replace(request, code=dataclasses.replace(request.code, keeps_branches=True))
    context.lock_pushes(remote)
    opened, journal = context.open(remote), context.journal(f"sync {remote.label}")
    pulled = context.receive(opened, request, journal)
    ui.pulled(pulled.result)
    destination = context.destination(remote, opened, journal)
    if request.dry_run:
        return pulled, context.send(destination, request, AfterPull(context.here, pulled.plan))
    context.reopen_here()
    return pulled, context.send(destination, request)


def _unless_empty(context: Context, result: Result, scope: Scope, *other_ways: str, source: str = "") -> Result:
    """Raises if the current project has nothing. If every project was asked for, a note says that there is nothing."""
    if result.items:
        return result
    looked_in = source or str(context.claude_dir)
    if not (scope.everything or scope.since):
        raise nothing_in_project(scope, looked_in, *other_ways, notes=result.notes)
    if not source and not context.claude_dir.exists():  # cron must not take this for a backup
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
