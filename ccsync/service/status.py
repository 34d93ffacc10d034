"""What `service status` and `hooks status` show. It asks no remote."""

from datetime import datetime

import msgspec
from msgspec import Struct

from ccsync.debug_log import background_log_path
from ccsync.endpoints.finder import Endpoints
from ccsync.git.identity import without_credentials
from ccsync.health.assessment import Finding, assess
from ccsync.health.causes import automatic_remote
from ccsync.health.drill_record import Drill
from ccsync.health.machines import MachineRow
from ccsync.health.work import Backup
from ccsync.model.results import as_datetime
from ccsync.service.client import ask
from ccsync.service.folder import ServiceFolder
from ccsync.service.login import login_entry
from ccsync.service.outbox import LastPush, Outbox
from ccsync.service.pausing import current_pause
from ccsync.service.settings_file import installed_hook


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
    problems: list[Finding]
    log_file: str
    backup: Backup
    machines: list[MachineRow]
    last_drill: Drill | None


def running_service(folder: ServiceFolder) -> Running | None:
    answer = ask(folder, {"ask": "status"}, 3)
    return msgspec.convert(answer, Running) if answer else None


def service_status(endpoints: Endpoints) -> ServiceStatus:
    profile = endpoints.profile
    folder, outbox, entry = ServiceFolder(profile.claude_dir), Outbox(profile.state), login_entry(profile)
    running, pause, completed = (
        running_service(folder) or Running(),
        current_pause(folder),
        outbox.full_push().completed,
    )
    assessment = assess(endpoints)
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
        problems=assessment.findings,
        log_file=str(background_log_path(profile.state)),
        backup=assessment.backup,
        machines=assessment.machines,
        last_drill=assessment.last_drill,
    )
