"""Turns a command's options, and the config, into a `Scope` and a `Request`."""

import os
from collections.abc import Sequence
from typing import Any, cast, get_args

from msgspec.structs import replace

from ccsync.arguments import StrPath
from ccsync.config import config_path
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import NothingFound, UsageError
from ccsync.machine.inventory import MachineInventory
from ccsync.model.inventory import Inventory
from ccsync.model.place import Place
from ccsync.model.request import Answer, CodeOptions, Command, Maps, Request, Rerun, Routing, Scope
from ccsync.profile import Profile


def current_place(profile: Profile, here: MachineInventory) -> Place:
    """Returns where a session that began in the current directory would belong."""
    (directory,) = here.projects.real_paths([profile.current_directory()])
    return here.projects.place_of(directory)


def scope_of(
    profile: Profile, here: MachineInventory, names: Sequence[str] = (), everything: bool = False, **more: Any
) -> Scope:
    """Returns a scope that stands in the current directory."""
    if not all(isinstance(name, str) for name in names):
        raise UsageError("a session is given by its id or name, as a string", "For a list of them, write *ids.")
    if names and everything:
        raise UsageError("--all and a session's name exclude each other", "Give one of the two.")
    return Scope(current_place(profile, here), names, everything, profile.config.exclude, **more)


def transfer_scope(
    profile: Profile, here: MachineInventory, names: Sequence[str], everything: bool, **more: Any
) -> Scope:
    """Returns the scope of a typed transfer. Raises if that is only a project which is excluded."""
    scope = scope_of(profile, here, names, everything, **more)
    if scope.is_current_project and here.exclusions.among([scope.here]):
        hint = f"Name a session to have it travel all the same, or change `exclude` in {config_path()}."
        hint = f"{here.exclusions.through_link(scope.here)} {hint}".strip()
        raise NothingFound(f"{scope.here.main} is excluded, so nothing of it leaves or arrives", hint)
    return scope


def request_for(profile: Profile, scope: Scope, to: StrPath | None = None, maps: Maps = (), **more: Any) -> Request:
    """`more` are fields of the request."""
    config = profile.config
    anywhere = scope.everything or more.get("clone", False)
    routing = Routing(os.fspath(to or ""), maps, list(config.map.items()), anywhere)
    return Request(scope, routing=routing, code=CodeOptions(carry=config.carry), timeout=config.timeout, **more)


def with_code(
    request: Request,
    command: Command,
    other: Endpoint,
    code: bool = False,
    no_code: bool = False,
    on_conflict: str | None = None,
) -> Request:
    """Returns the request with its options for code, and with the command line that hints repeat."""
    if no_code and (code or on_conflict):
        option = "--code" if code else "--on-code-conflict"
        raise UsageError(f"--no-code and {option} exclude each other", "Give one of the two.")
    if on_conflict is not None and on_conflict not in get_args(Answer):
        raise UsageError(f"--on-code-conflict cannot be {on_conflict}", "Give skip, merge, mine or theirs.")
    if_any = (other.settings.code or (request.clone and other.can_carry_code)) and not no_code
    asked_for = code or (on_conflict is not None and not if_any)
    answer = cast(Answer | None, on_conflict)
    options = replace(request.code, asked_for=asked_for, if_any=if_any, on_conflict=answer)
    request = replace(request, code=options)
    return replace(request, rerun=_rerun(request, command, other))


def with_setup(request: Request, other: Endpoint, no_setup: bool = False) -> Request:
    """Returns the request with the set-up, if the remote always takes that."""
    if no_setup and request.setup:
        raise UsageError("--no-setup and --setup exclude each other", "Give one of the two.")
    if other.settings.setup and not (no_setup or request.setup):
        return replace(request, setup=True, has_setup_always=True)
    return request


def _rerun(request: Request, command: Command, other: Endpoint) -> Rerun:
    profile, scope = other.profile, request.scope
    options = []
    if request.code.asked_for:
        options.append("--code")
    if request.setup and not (request.in_background or request.has_setup_always):
        options.append("--setup")
    if request.clone:
        options.append("--clone")
    if request.routing.to:
        options += ["--to", request.routing.to]
    for old, new in request.routing.maps:
        options += ["--map", f"{old}={new}"]
    if profile.is_given and not (request.in_background and profile.is_for("~/.claude")):
        options += ["--claude-dir", str(profile.claude_dir)]
    sessions = [] if scope.everything else [*scope.names, *(each[:8] for each in scope.ids)]
    return Rerun(command, other.as_argument, sessions, scope.everything, options, profile.style)


def ids_in_current_project(here: ThisMachine, source: Inventory) -> set[str]:
    """Returns the ids of a source's sessions that belong to the project where the user stands."""
    from ccsync.transfer.project_map import ProjectMap
    from ccsync.transfer.select import ids_in_project

    profile, own = here.profile, here.scan(transcripts_only=True)
    return ids_in_project(own, ProjectMap(profile.state), source, request_for(profile, scope_of(profile, own)))
