"""Stops a session there, and brings it here."""

import logging

from msgspec.structs import replace

from ccsync.errors import CcsyncError, NothingFound
from ccsync.handing.common import Handoff, Options, Route, wait_until
from ccsync.handing.far_client import FarClient
from ccsync.machine.handoffs import state_among
from ccsync.model.request import Command
from ccsync.model.results import UNFINISHED, Note, Result

log = logging.getLogger(__name__)


def take_back(route: Route, options: Options, *, now: bool) -> Handoff:
    handed = route.records.get(route.session_id)
    if handed and handed.url != route.remote.url:
        hint = f"Take it back with: {route.line('--back', remote=handed.remote)}"
        raise CcsyncError(f"that session is handed to {handed.machine}", hint)
    far = route.connect()
    if not options.dry_run:
        _stop(route, far, options, now)  # without the lock, so that `--now` can cut a wait short
    with route.records.one_command_at_a_time(route.session_id):
        if not options.dry_run:
            _stop(route, far, options, now)  # a handoff may have been under way
            route.recover()
            if handed:
                route.records.put(replace(handed, phase="started", told="stopped").seen_among([]))
        pulled, notes = _pull(route, options, far.successor_of(route.session_id)), []
        if any(item.kind == "session" and item.action in UNFINISHED for item in pulled.items):
            notes = [Note(f"It is stopped on {route.remote.label}. To finish:", (route.line("--back"),))]
        elif not options.dry_run:
            far.guests.remove(route.session_id)
            route.records.note_return(route.session_id)
            others = [each.session_id for each in route.records.all() if each.url == route.remote.url]
            if commands := tuple(route.line("--back", session_id=each) for each in others):
                notes = [Note(f"More is still on {route.remote.label}. To take that back too:", commands)]
        state = state_among(far.clients(), route.session_id)
        return Handoff(route.session_id, route.title, route.remote.label, state, pulled, notes)


def forget(route: Route, options: Options) -> Handoff:
    """Lets the session go on here, without asking that machine."""
    handed = route.records.get(route.session_id)
    if handed is None or handed.url != route.remote.url:
        raise NothingFound(f"that session is not handed to {route.remote.label}", "`ccsync list` shows where each is.")
    if not options.dry_run:
        route.records.note_return(route.session_id)
    note = Note(
        f"It can go on here now. If it still runs on {handed.machine}, both ways are kept. To stop it there:",
        (route.line("--back"),),
    )
    return Handoff(route.session_id, route.title, handed.machine, handed.state, notes=[note])


def _stop(route: Route, far: FarClient, options: Options, now: bool) -> None:
    label, ui = route.remote.label, route.endpoints.ui
    if not far.background_clients_of(route.session_id):
        return

    def state() -> str:
        return state_among(far.clients(), route.session_id)

    at_once = "/ccsync back now" if options.is_in_window else route.line("--back", "--now")
    if not now and state() == "working":
        if options.is_in_window:
            raise CcsyncError(f"Claude is at work on {label}", f"You are told when it is done. To stop it: {at_once}")
        log.info("Waiting for the turn on %s to end. To stop it at once: %s", label, at_once)
        wait_until(lambda: state() != "working")
    if not now and state() == "waiting":
        question = f"It is waiting for an answer on {label}. Taking it back leaves that unanswered."
        if not (ui.can_ask and ui.confirm(question, [])):
            hint = f"Answer it with `{route.line('--attach')}`, or stop it there: {at_once}"
            raise CcsyncError(f"the session is waiting for an answer on {label}", hint)
    route.stop_there(far)


def _pull(route: Route, options: Options, successor: str) -> Result:
    here, remote = route.endpoints.here, route.remote
    there = remote.scan()
    ids = {each.id for each in there.sessions({route.session_id, successor} - {""})}
    if route.session_id not in ids:
        hint = "`ccsync list` shows where each is."
        if route.records.get(route.session_id):
            hint = f"To go on here from the last turn that came: {route.line('--forget')}"
        raise NothingFound(f"that session is not on {remote.label}", hint)
    with here.profile.journal(f"pull {remote.label}") as journal:
        request = route.request(Command.PULL, options, *ids - {route.session_id})
        pulled = here.receive(there, request, journal).result
    hint = f"Choose merge, mine or theirs: {route.line('--back', '--on-code-conflict', 'merge')}"
    items = [replace(each, hint=hint) if "--on-code-conflict" in each.hint else each for each in pulled.items]
    return replace(pulled, items=items)
