"""Starts the service for `init`, and tests it and the hook."""

import json
import os
import subprocess
import time
from typing import NamedTuple

from ccsync.claude.settings import RUN_HOOK
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError
from ccsync.files import system
from ccsync.health.causes import switched_off
from ccsync.model.text import with_hint
from ccsync.profile import Profile
from ccsync.service.client import ask, service_command, start
from ccsync.service.folder import Installed, ServiceFolder
from ccsync.service.install import users_variables
from ccsync.service.login import LoginEntry, SystemdUnit, login_entry
from ccsync.service.process import stop_service
from ccsync.service.status import running_service
from ccsync.service.variables import credentials_in

_START_SECONDS = 120 if system.WINDOWS else 20  # there it makes a copy of itself first
_TEST_SECONDS = 90
_TEST_EVENT = "ccsync's test"


class Started(NamedTuple):
    at_login: str  # the service manager, if there is one
    problems: list[str]
    notes: list[str]


def start_and_test(profile: Profile) -> Started:
    folder, entry, notes = ServiceFolder(profile.claude_dir), login_entry(profile), []
    installed = folder.installed()
    assert installed
    stop_service(folder)
    at_login, problems = "", None
    if entry and entry.is_possible():
        problems = _start_by(entry, profile, folder, installed)
        at_login = entry.manager
    if problems != []:
        stop_service(folder)
        by_manager, problems = problems, _start_directly(profile, folder, installed)
        if entry and by_manager and by_manager != problems:  # as when macOS gives a terminal rights that an agent lacks
            entry.remove()
            at_login = ""
            notes.append(
                f"The service starts with Claude Code and not at login, since under {entry.manager}: {by_manager[0]}"
            )
    if at_login and isinstance(entry, SystemdUnit) and "SSH_CONNECTION" in profile.variables:
        notes.append("systemd ends the service when you log out. To have it stay, run `loginctl enable-linger`.")
    return Started(at_login, problems or _test_hook(profile, folder, installed), notes)


def _start_by(entry: LoginEntry, profile: Profile, folder: ServiceFolder, installed: Installed) -> list[str]:
    try:
        entry.add(service_command(folder, installed))
        if not entry.start():
            start(folder, installed)
    except (CcsyncError, OSError) as error:
        return [str(error)]
    return _test_service(profile, folder)


def _start_directly(profile: Profile, folder: ServiceFolder, installed: Installed) -> list[str]:
    start(folder, installed)
    return _test_service(profile, folder)


def _test_service(profile: Profile, folder: ServiceFolder) -> list[str]:
    deadline = time.monotonic() + _START_SECONDS
    while not running_service(folder):
        if time.monotonic() > deadline:
            return ["The service has not started. `ccsync service run` shows why."]
        time.sleep(0.05)
    answer = ask(folder, {"ask": "test", "credentials": credentials_in(users_variables(profile))}, _TEST_SECONDS)
    return (
        list(answer["errors"]) if answer else ["The service has not answered its test. `ccsync service run` shows why."]
    )


def _test_hook(profile: Profile, folder: ServiceFolder, installed: Installed) -> list[str]:
    """Runs the hook as the client would, and asks the service whether it has heard."""
    with Endpoints(profile) as endpoints:
        if found := [with_hint(each.text, each.fix) for each in switched_off(endpoints.here.scan())]:
            return found
    event = {
        "hook_event_name": _TEST_EVENT,
        "transcript_path": os.path.join(folder.claude_dir, "projects", "-", "test.jsonl"),
    }
    subprocess.run(
        [*installed.command, RUN_HOOK], input=json.dumps(event).encode(), capture_output=True, timeout=_TEST_SECONDS
    )
    service = running_service(folder)
    return [] if service and service.last_event == _TEST_EVENT else ["The hook does not reach the service."]
