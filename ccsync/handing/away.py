"""Sends a session, and starts it there."""

import logging
import os
import time
from collections.abc import Sequence

import psutil
from msgspec.structs import replace

from ccsync.errors import CcsyncError, UsageError
from ccsync.files.private import name_for
from ccsync.handing.arguments import start_options
from ccsync.handing.common import Handoff, Options, Route, wait_until
from ccsync.handing.far_client import FarClient
from ccsync.machine.handoffs import Handed, state_among
from ccsync.machine.liveness import Client
from ccsync.model.presence import HANDOFF_WORDS
from ccsync.model.request import Command
from ccsync.model.results import UNFINISHED, Note, Outcome, Result
from ccsync.service.folder import ServiceFolder

log = logging.getLogger(__name__)

_START_SECONDS = 30
_PROMPT_IN_HINTS = 200
_LONGEST_PROMPT = 100_000  # bytes. Linux takes no argument above 128 kB


def hand_off(route: Route, prompt: str, claude_args: Sequence[str], options: Options) -> Handoff:
    if len(os.fsencode(prompt)) > _LONGEST_PROMPT or "\0" in prompt:
        raise UsageError("a prompt is text of at most 100 kB", "Put the rest in a file of the project.")
    arguments = start_options(claude_args)
    route.typed = _as_typed(prompt, claude_args, options)
    with route.records.one_command_at_a_time(route.session_id):
        earlier, remote = route.records.get(route.session_id), route.remote
        if earlier and earlier.url != remote.url:
            back = route.line("--back", remote=earlier.remote)
            raise CcsyncError(f"that session is handed to {earlier.machine}", f"Take it back first: {back}")
        far = route.connect()
        handed = Handed(
            route.session_id, route.title, route.host, remote.url, remote.label, time.time(), name_for(prompt)
        )
        running = far.background_clients_of(route.session_id)
        guest_folder = far.guests.folders().get(route.session_id, "")
        was_cut_off = earlier and earlier.phase == "starting" and earlier.prompt_hash == handed.prompt_hash
        if running and not (earlier or guest_folder):
            hint = f"Take it back first: {route.line('--back')}"
            raise CcsyncError(f"that session already runs on {remote.label}", hint)
        if running and (was_cut_off or not prompt):
            return _started(route, far, earlier or handed, None, dry_run=options.dry_run)
        if running or guest_folder:
            _refuse_new_start(route, far, running)
        far.check()
        added_folders = far.check_options(arguments).get("--add-dir", []) if claude_args else []
        if not options.dry_run:
            route.recover()
        options, trial = _rehearse(route, far, options, added_folders, guest_folder if running else "")
        if options.dry_run:
            return Handoff(route.session_id, route.title, route.remote.label, "stopped", trial)
        if running:  # only a start takes a prompt
            _refuse_new_start(route, far, far.clients_of(route.session_id))  # a turn may have begun meanwhile
            route.stop_there(far)
        if not earlier:  # whose turns may still be there alone
            route.records.put(replace(handed, pid=os.getpid()))
        try:
            _wait_for_turn_here(route, options)
            far.forget_job(route.session_id)
            pushed = _push(route, options)
            folder = _folder_of(route, pushed)
        except BaseException:
            _put_back(route, earlier)
            raise
        route.records.put(replace(handed, phase="starting"))
        far.guests.add(route.session_id, folder)
        if refusal := far.start(route.session_id, folder, arguments, prompt):
            if not earlier:
                far.guests.remove(route.session_id)
            _put_back(route, earlier)
            raise refusal
        not_yet = ("stopped", "ready") if prompt and not prompt.startswith("/") else ("stopped",)
        wait_until(lambda: state_among(far.clients(), route.session_id) not in not_yet, _START_SECONDS)
        return _started(route, far, handed, pushed)


def _put_back(route: Route, earlier: Handed | None) -> None:
    if earlier:
        route.records.put(earlier)
    else:
        route.records.remove(route.session_id)


def _as_typed(prompt: str, claude_args: Sequence[str], options: Options) -> list[str]:
    """Returns the command's options as words, for a hint that repeats it."""
    shown = prompt if len(prompt) <= _PROMPT_IN_HINTS and prompt.isprintable() else "YOUR_PROMPT"
    values = {"--prompt": prompt and shown, "--to": options.to, "--on-code-conflict": options.on_code_conflict}
    flags = {"--clone": options.clone, "--no-code": options.no_code, "--yes": options.yes}
    words = [f"{name}={value}" for name, value in values.items() if value] + [name for name in flags if flags[name]]
    return [*words, "--", *claude_args] if claude_args else words


def _refuse_new_start(route: Route, far: FarClient, running: list[Client]) -> None:
    """Raises unless a session that is there already can be started anew."""
    label, state = route.remote.label, state_among(running, route.session_id)
    if state in ("working", "waiting"):
        hint = f"Type the prompt there: {route.line('--attach')}"
        raise CcsyncError(f"that session {HANDOFF_WORDS[state]} on {label}", hint)
    if successor := far.successor_of(route.session_id):
        hint = f"Take both back, then hand off the one you want: {route.line('--back')}"
        raise CcsyncError(f"on {label}, that session has given way to another, {successor[:8]}", hint)


def _started(route: Route, far: FarClient, handed: Handed, pushed: Result | None, *, dry_run: bool = False) -> Handoff:
    handed = replace(handed, phase="started").seen_among(far.clients())
    if not dry_run:
        route.records.put(handed)
    if handed.state == "stopped":
        raise CcsyncError(
            f"the session ended on {handed.machine} as soon as it was started",
            f"`claude logs {route.session_id[:8]}` there may say why. To go on here: {route.line('--back')}",
        )
    notes = [
        Note("To watch it, or answer it:", (route.line("--attach"),)),
        Note("To take it back:", (route.line("--back"),)),
    ]
    if _clients_here(route) and not ServiceFolder(route.endpoints.profile.claude_dir).installed():
        text = "The session is still open here. Quit that window: a prompt typed there would fork it."
        notes.insert(0, Note(text, is_warning=True))
    attach = far.attach_command(route.session_id)
    return Handoff(route.session_id, route.title, handed.machine, handed.state, pushed, notes, attach)


def _rehearse(
    route: Route, far: FarClient, options: Options, added_folders: list[str], running_in: str
) -> tuple[Options, Result]:
    """Raises unless the push would go through, into a folder where it can start. Returns the options for that.

    `running_in` is the folder of a session that is idle there, and is to be stopped first.
    """
    ui, label = route.endpoints.ui, route.remote.label
    trial = _push(route, options._replace(dry_run=True, clone=not options.no_code))
    clones = [f"{item.title} into {item.project}" for item in trial.items if item.action == "cloned"]
    folder = _folder_of(route, trial, running_in)
    assert route.place
    elsewhere = "" if options.to else f" If it is somewhere else on {label}, give --to DIR."
    note = f"The project would be cloned into that folder.{elsewhere}" if clones else ""
    far.check_trust(folder, route.place, with_code=not options.no_code, on_cloning=note)
    for typed in added_folders:
        far.check_added_folder(typed, folder, route.place)
    if not options.no_code:
        _refuse_to_switch_under_another(route, far, folder)
    if clones and not options.clone:
        if not (ui.can_ask and ui.confirm(f"That session's project is not on {label}. Clone:", clones)):
            hint = f"To clone {clones[0]}: {route.again('--clone')}"
            raise CcsyncError(f"that session's project is not on {label}", f"{elsewhere} {hint}".lstrip())
        options = options._replace(clone=True)
    return options, trial


def _refuse_to_switch_under_another(route: Route, far: FarClient, folder: str) -> None:
    """Raises if the push would switch the branch under another handed session, which would then lose its files."""
    assert route.place
    branch = route.endpoints.here.scan().projects.repository(route.place.checkout).branch()
    for other in far.guests_on_other_branch(folder, branch):
        if other != route.session_id:
            raise CcsyncError(
                f"session {other[:8]} was handed to {folder} on {route.remote.label}, on another branch",
                f"Take that one back first: {route.line('--back', session_id=other)}",
            )


def _push(route: Route, options: Options) -> Result:
    here, remote = route.endpoints.here, route.remote
    request = route.request(Command.PUSH, options)
    request = replace(request, sessions=replace(request.sessions, may_queue=False))
    with remote.pushes_locked(), here.profile.journal(f"push {remote.label}") as journal:
        result = here.send(here.scan_to_send(dry_run=options.dry_run), remote, request, journal).result
    remote.release()
    return replace(result, resume="")


def _folder_of(route: Route, pushed: Result, running_in: str = "") -> str:
    """Returns where the session is on that machine. Raises unless it is there with its code, as one session."""
    label = route.remote.label
    sessions = [item for item in pushed.items if item.kind == "session"]
    if any(item.fork or item.action == "forked" for item in sessions):
        pull = route.request(Command.PULL, Options(no_code=True)).rerun.line()
        hint = f"Get both ways with `{pull}`, then hand off the one you want."
        raise CcsyncError(f"that session has gone on in another way on {label}", hint)
    for item in filter(_stands_in_the_way, pushed.items):
        if running_in and item.id == route.session_id and item.action == "skipped":
            continue
        what, hint = "the session" if item.id == route.session_id else "the code", item.hint
        if "--on-code-conflict" in hint:
            hint = f"Choose merge, mine or theirs: {route.again('--on-code-conflict', 'merge')}"
        elif item.kind == "code" and "in mid-turn" in item.reason:
            hint = f"Wait for that turn to end. Or, to leave the files there as they are: {route.again('--no-code')}"
        elif "not a git checkout" in item.reason:
            hint = f"Make it one with `git init`. Or, if the files are on {label} already: {route.again('--no-code')}"
        raise CcsyncError(f"{what} cannot go to {label}: {item.reason}", hint)
    folder = next((item.project for item in sessions if item.id == route.session_id), "") or running_in
    if not folder:
        raise CcsyncError(f"the session does not arrive on {label}", "Say where it goes with --to DIR.")
    return folder


def _stands_in_the_way(item: Outcome) -> bool:
    if item.kind == "session":
        return item.action in (*UNFINISHED, "left-out")
    return item.kind in ("code", "repository") and item.action in UNFINISHED


def _clients_here(route: Route) -> list[Client]:
    return [each for each in route.endpoints.here.machine().registry.clients() if each.session_id == route.session_id]


def _wait_for_turn_here(route: Route, options: Options) -> None:
    """A turn that went on here would run its tools on both machines."""

    def in_mid_turn() -> set[int]:
        return {each.pid for each in _clients_here(route) if each.status in ("busy", "waiting")}

    if not (pids := in_mid_turn()):
        return
    if not options.is_in_window and pids & {parent.pid for parent in psutil.Process().parents()}:
        hint = f"Type `/ccsync handoff {route.host}`, or run this in another terminal."
        raise CcsyncError("a session cannot hand itself off in the middle of its turn", hint)
    log.info("Waiting for the turn here to end. To interrupt it, press Esc in its window.")
    wait_until(lambda: not in_mid_turn())
