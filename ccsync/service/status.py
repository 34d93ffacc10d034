"""What `service status` and `hooks status` show. It asks no remote."""

import shutil
from datetime import datetime

import msgspec
from msgspec import Struct

from ccsync.debug_log import background_log_path
from ccsync.endpoints.finder import Endpoints
from ccsync.git.identity import without_credentials
from ccsync.model.results import as_datetime
from ccsync.model.text import ago_text, shell_line, with_hint
from ccsync.profile import Profile
from ccsync.service.client import ask
from ccsync.service.folder import ServiceFolder
from ccsync.service.login import login_entry
from ccsync.service.outbox import LastPush, Outbox
from ccsync.service.pausing import current_pause
from ccsync.service.plugin_folder import has_current_plugin
from ccsync.service.settings_file import Hook, installed_hook


class OpenSession(Struct, frozen=True):
    """A window on this machine."""

    id: str
    has_plugin: bool  # without it, it can only stop a prompt
    behind: str  # the machine that has newer turns, if any
    obstacle: str  # why it cannot catch up now


class Running(Struct, frozen=True):
    """What only the service itself knows."""

    pid: int = 0
    is_busy: bool = False
    last_check: float = 0
    check_error: str = ""
    check_hint: str = ""
    sessions: list[OpenSession] = []
    consent: list[str] = []
    last_event: str = ""


class Trouble(Struct, frozen=True):
    text: str
    fix: str


class ServiceStatus(Struct, frozen=True):
    """Its fields are the JSON output."""

    installed: bool
    running: bool
    pid: int | None
    busy: bool  # with a transfer
    at_login: str  # what starts it then, if anything
    paused: bool
    paused_until: datetime | None
    remote: str
    following: bool
    last_push: LastPush | None
    waiting: int  # sessions, for the next push
    last_full_push: datetime | None
    last_check: datetime | None
    check_error: str
    check_hint: str
    sessions: list[OpenSession]
    waits_for_consent: list[str]
    problems: list[Trouble]
    log_file: str


def running_service(folder: ServiceFolder) -> Running | None:
    answer = ask(folder, {"ask": "status"}, 3)
    return msgspec.convert(answer, Running) if answer else None


def automatic_remote(endpoints: Endpoints) -> str:
    """Returns the name or URL of the remote that the service uses. Empty if it is not installed."""
    claude_dir = endpoints.profile.claude_dir
    if installed := ServiceFolder(claude_dir).installed():
        return installed.remote or endpoints.find(None).name
    hook = installed_hook(claude_dir)
    return hook.remote if hook else ""


def service_status(endpoints: Endpoints) -> ServiceStatus:
    profile = endpoints.profile
    folder, outbox, entry = ServiceFolder(profile.claude_dir), Outbox(profile.state), login_entry(profile)
    running, pause, completed = (
        running_service(folder) or Running(),
        current_pause(folder),
        outbox.full_push().completed,
    )
    return ServiceStatus(
        installed=bool(folder.installed() or installed_hook(profile.claude_dir)),
        running=bool(running.pid),
        pid=running.pid or None,
        busy=running.is_busy,
        at_login=entry.manager if entry and entry.exists() else "",
        paused=pause is not None,
        paused_until=as_datetime(pause.until) if pause and pause.until and not pause.pid else None,
        remote=without_credentials(automatic_remote(endpoints)),
        following=bool(folder.installed() and profile.config.follow),
        last_push=outbox.last_push(),
        waiting=len(outbox.waiting()),
        last_full_push=as_datetime(completed) if completed else None,
        last_check=as_datetime(running.last_check) if running.last_check else None,
        check_error=running.check_error,
        check_hint=running.check_hint,
        sessions=running.sessions,
        waits_for_consent=running.consent,
        problems=troubles(endpoints),
        log_file=str(background_log_path(profile.state)),
    )


def troubles(endpoints: Endpoints) -> list[Trouble]:
    """Returns what is wrong with the hooks and the pushes, each with the command that mends or shows it."""
    profile, found = endpoints.profile, []
    hook, outbox = installed_hook(profile.claude_dir), Outbox(profile.state)
    installed = ServiceFolder(profile.claude_dir).installed()
    if not (hook or installed):
        return []
    style, remote = profile.style, without_credentials(automatic_remote(endpoints))
    if cause := _why_to_install_again(profile, hook):
        named = without_credentials(installed.remote) if installed else remote
        found.append(Trouble(cause, shell_line(style, "ccsync", "hooks", "install", *filter(None, [named]))))
    last, full = outbox.last_push(), outbox.full_push()
    push_all = shell_line(style, "ccsync", "push", *filter(None, [remote]), "--all")
    if last and last.error:
        text = f"the last automatic push failed {ago_text(last.time)}: {with_hint(last.error, last.hint)}"
        found.append(Trouble(text, push_all))
    if full.error and not (last and last.error == full.error):
        text = f"the daily push of everything left something out: {with_hint(full.error, full.hint)}"
        found.append(Trouble(text, push_all))
    return found


def _why_to_install_again(profile: Profile, hook: Hook | None) -> str:
    installed = ServiceFolder(profile.claude_dir).installed()
    if hook is None:
        return "ccsync's hooks are no longer in settings.json"
    if hook.outdated_line:
        return f"the hooks run `{hook.outdated_line}`, which this release no longer has, so nothing is pushed"
    for program in (hook.program, *(installed.command[:1] if installed else ())):
        if not shutil.which(program):
            return f"the hooks run {program}, which does not exist"
    if not (hook.is_complete and installed and has_current_plugin(profile.claude_dir)):
        return "the hooks are those of another release, or a part of them is missing"
    return ""
