"""`push` and `pull`. They import the kinds only once a login is under way."""

from msgspec.structs import replace

from ccsync.api.common import as_text, running, unless_empty
from ccsync.arguments import MapArgument, Moment, StrPath, parse_maps, parse_moment
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import NothingFound, UsageError
from ccsync.model.request import Command, Request, SessionOptions, UserInterface
from ccsync.model.results import Result
from ccsync.requesting import request_for, transfer_scope, with_code, with_setup
from ccsync.service.outbox import wake_after_failures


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
    with running(claude_dir, ui) as endpoints:
        profile, target = endpoints.profile, endpoints.find(as_text(remote))
        target.begin_to_connect()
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
        return unless_empty(profile, result, scope, "name a session", "give --to DIR", "pass --all")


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
    with running(claude_dir, ui) as endpoints:
        profile, origin = endpoints.profile, endpoints.find(as_text(remote))
        origin.begin_to_connect()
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
        result = unless_empty(profile, result, scope, *other_ways, source=origin.label)
        endpoints.mention_others(remote, origin)
        return result


def _pull_earlier_state(here: ThisMachine, origin: Endpoint, request: Request, at: Moment) -> Result:
    if len(request.scope.names) != 1:
        raise UsageError("--at needs one session", "Write `ccsync pull REMOTE SESSION --at WHEN`.")
    source = origin.earlier_state(request.scope.names[0], at)
    scope = replace(request.scope, names=[source.session.id])
    options = SessionOptions(may_queue=False, earlier_name=source.name)
    request = replace(request, scope=scope, sessions=options)
    with here.profile.journal(f"pull {origin.label}") as journal:
        return source.with_note(here.receive(source, request, journal).result)
