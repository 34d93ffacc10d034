"""What is wrong with the hooks and the service. Each of these stops the backup, or a part of it."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ccsync.claude.settings import SETTINGS, parse_settings
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import LOCAL
from ccsync.errors import CcsyncError
from ccsync.git.identity import without_credentials
from ccsync.machine.inventory import MachineInventory
from ccsync.model.text import ago_text, names_text, shell_line, with_hint
from ccsync.profile import Profile
from ccsync.service.connection import refuse_lost_default
from ccsync.service.credentials import managed_settings_files
from ccsync.service.folder import ServiceFolder
from ccsync.service.outbox import Outbox
from ccsync.service.plugin_folder import has_current_plugin
from ccsync.service.settings_file import Hook, installed_hook


class Trouble(NamedTuple):
    check: str  # of which sort it is
    text: str
    fix: str  # a command, or sentences
    subject: str = ""  # tells it from others of its sort, and stays the same for as long as it lasts
    may_pass: bool = False  # by itself, within minutes


def automatic_remote(endpoints: Endpoints) -> str:
    """Returns the name or URL of the remote that the service uses. Empty if it is not installed."""
    claude_dir = endpoints.profile.claude_dir
    if installed := ServiceFolder(claude_dir).installed():
        return installed.remote or endpoints.find(None).name
    hook = installed_hook(claude_dir)
    return hook.remote if hook else ""


def service_troubles(endpoints: Endpoints) -> list[Trouble]:
    """Returns them with the most basic first."""
    profile = endpoints.profile
    hook, installed = installed_hook(profile.claude_dir), ServiceFolder(profile.claude_dir).installed()
    if not (hook or installed):
        return []
    style, remote, found = profile.style, without_credentials(automatic_remote(endpoints)), []
    if cause := _why_to_install_again(profile, hook):
        named = without_credentials(installed.remote) if installed else remote
        fix = shell_line(style, "ccsync", "hooks", "install", *filter(None, [named]))
        found.append(Trouble("hooks", cause, fix, "install", may_pass=hook is not None))
    found += switched_off(endpoints.here.scan())
    try:
        refuse_lost_default(endpoints)
    except CcsyncError as error:
        return [*found, Trouble("hooks", error.message, "ccsync init", "remote")]
    if remote == LOCAL and (names := [each.name for each in endpoints.own]):
        text = f"the automatic push goes to {LOCAL}, on this disk, and not to {names_text(names)}"
        fix = shell_line(style, "ccsync", "hooks", "install", endpoints.default.name if endpoints.default else names[0])
        found.append(Trouble("hooks", text, fix, "remote"))
    return [*found, *_failures(Outbox(profile.state), profile, remote)]


def _failures(outbox: Outbox, profile: Profile, remote: str) -> Iterator[Trouble]:
    last, full = outbox.last_push(), outbox.full_push()
    push_all, pull_all = (
        shell_line(profile.style, "ccsync", command, *filter(None, [remote]), "--all") for command in ("push", "pull")
    )
    if last and last.error:
        text = f"the last automatic push failed {ago_text(last.time)}: {with_hint(last.error, last.hint)}"
        yield Trouble("hooks", text, push_all, "push")
    if full.error and not (last and last.error == full.error):
        text = f"the daily push of everything left something out: {with_hint(full.error, full.hint)}"
        yield Trouble("hooks", text, push_all, "daily")
    if cause := outbox.pull_failure():
        yield Trouble("hooks", f"the automatic pull keeps failing: {cause}", pull_all, "pull")


def switched_off(here: MachineInventory) -> Iterator[Trouble]:
    found = [(here.settings.user_file, "disableAllHooks")] if here.settings.user.get("disableAllHooks") else []
    for path in managed_settings_files():
        with contextlib.suppress(OSError, ValueError):
            managed = parse_settings(Path(path).read_bytes())
            found += [(str(path), key) for key in ("disableAllHooks", "allowManagedHooksOnly") if managed.get(key)]
    for name, key in found[:1]:
        text = f"{name} has {key}, so Claude Code runs none of ccsync's hooks, and does not start its service"
        yield Trouble("hooks", text, f"Take {key} out of that file.", "off")


def projects_without_hooks(here: MachineInventory) -> list[str]:
    """Returns the settings files that switch the hooks off for one project."""
    by_file = here.settings.by_file(here.known_projects())
    return [path for path, settings in by_file.items() if settings.get("disableAllHooks")]


def _why_to_install_again(profile: Profile, hook: Hook | None) -> str:
    installed = ServiceFolder(profile.claude_dir).installed()
    if hook is None:
        try:
            parse_settings((profile.claude_dir / SETTINGS).read_bytes())
        except ValueError:
            return "settings.json is no valid JSON, so Claude Code runs none of its hooks until you have mended that"
        except OSError:
            pass
        return "ccsync's hooks are no longer in settings.json"
    if hook.outdated_line:
        return f"the hooks run `{hook.outdated_line}`, which this release no longer has, so nothing is pushed"
    for program in (hook.program, *(installed.command[:1] if installed else ())):
        if not shutil.which(program):
            return f"the hooks run {program}, which does not exist"
    if not (hook.is_complete and installed and has_current_plugin(profile.claude_dir)):
        return "the hooks are those of another release, or a part of them is missing"
    return ""
