"""The transfers that nobody typed."""

import shutil
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import AUTOMATIC
from ccsync.machine.sync_state import INBOX
from ccsync.machine.writer import writing
from ccsync.model.inventory import Inventory
from ccsync.model.request import Command, Request, SessionOptions
from ccsync.model.results import UNFINISHED, Outcome
from ccsync.requesting import request_for, scope_of, with_code, with_setup
from ccsync.transfer.plan import Transferred

_NAMED_IN_HINTS = 3


class Batch(NamedTuple):
    """What one transfer is about."""

    ids: Sequence[str] | None = ()  # None for every session
    with_rest: bool = False  # the memory and set-up of every project, and not only of those sessions
    with_code: bool = True  # if the remote takes it
    is_backup: bool = False  # then a store gets the set-up, unless the remote says no
    is_bare: bool = False  # the sessions alone


def request_of(batch: Batch, here: MachineInventory, remote: Endpoint, command: Command) -> Request:
    """No checkout switches, and no session is made that cleanup would take again."""
    profile, ids = remote.profile, sorted(batch.ids or ())
    everything = batch.with_rest or batch.ids is None
    scope = scope_of(profile, here, everything=everything, ids=ids, without_sessions=batch.ids is not None and not ids)
    setup = batch.is_backup and remote.is_store and remote.settings.setup is None and not batch.is_bare
    options = SessionOptions(revive=False, may_queue=command is Command.PUSH)
    request = request_for(profile, scope, in_background=True, sessions=options, setup=setup, personal=not batch.is_bare)
    request = with_setup(request, remote, no_setup=batch.is_bare)
    request = with_code(request, command, remote, no_code=batch.is_bare or not batch.with_code)
    return replace(
        request,
        # Another machine is a backup too, and so takes the sessions of projects that it lacks.
        routing=replace(request.routing, anywhere=command is Command.PUSH),
        code=replace(request.code, keeps_branches=True),
        rerun=replace(
            request.rerun, everything=False, sessions=request.rerun.sessions if len(ids) <= _NAMED_IN_HINTS else ()
        ),
    )


def push(here: ThisMachine, remote: Endpoint, batch: Batch, *, dry_run: bool = False) -> Transferred:
    with remote.pushes_locked(), here.profile.journal("push", AUTOMATIC) as journal:
        source = here.scan_to_send(dry_run=dry_run, care="usual" if batch.ids is None else "quick")
        request = replace(request_of(batch, source, remote, Command.PUSH), dry_run=dry_run, allow_secrets=dry_run)
        return here.send(source, remote, request, journal)


def request_for_window(here: ThisMachine, remote: Endpoint, ids: Collection[str], session_id: str) -> Request:
    """Returns the pull for a session that is open, with its code. It may come under any of `ids`."""
    request = request_of(Batch(list(ids)), here.scan(), remote, Command.PULL)
    return replace(request, sessions=replace(request.sessions, wanted=[session_id]))


def receive(here: ThisMachine, source: Inventory, request: Request) -> Transferred:
    with here.profile.journal("pull", AUTOMATIC) as journal:
        return here.receive(source, request, journal)


def inbox_of(here: ThisMachine) -> Inventory | None:
    if not (here.profile.claude_dir / "ccsync" / INBOX).is_dir():
        return None
    from ccsync.transfer.inbox import open_inbox

    return open_inbox(here.scan()).scan()


def take_from_inbox(
    here: ThisMachine, inbox: Inventory, ids: Collection[str], wanted: Sequence[str] = ()
) -> Transferred:
    """What is there has passed the gates on its way."""
    scope = scope_of(here.profile, here.scan(), ids=sorted(ids), asked_for=sorted(ids))
    options = SessionOptions(may_queue=False, wanted=wanted)
    return receive(here, inbox, request_for(here.profile, scope, in_background=True, sessions=options))


def empty_inbox(here: ThisMachine) -> list[Outcome]:
    """Delivers the queued sessions that are not open, and deletes the inbox once none is. Returns what has to wait."""
    inbox = inbox_of(here)
    if inbox is None:
        return []
    queued = {session.id for session in inbox.sessions()}
    closed = queued - here.scan().open_now().keys()
    items = take_from_inbox(here, inbox, closed).result.items if closed else []
    unfinished = [item for item in items if item.action in UNFINISHED]
    if closed == queued and not unfinished:  # while a window is open, later pushes build on what is there
        with (
            here.profile.journal("pull", AUTOMATIC) as journal,
            writing(here.machine(), here.profile.state, journal) as writer,
        ):
            now = inbox_of(here)
            if now and now.sessions() == inbox.sessions():
                shutil.rmtree(writer.inventory.sync_state.path(INBOX))
    return unfinished
