"""Sets up the hooks, the plugin and the service, and takes them away again."""

import contextlib
import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from ccsync import legacy
from ccsync.claude.layout import PLUGIN_FOLDER
from ccsync.endpoints.this_machine import OWN_WORD
from ccsync.errors import CcsyncError, to_user_error
from ccsync.files.private import private_folder
from ccsync.kinds.file_sets.decisions import FileSetStep
from ccsync.kinds.file_sets.placing import own_hooks_run
from ccsync.machine.sync_state import FOLLOWING, INBOX
from ccsync.model.results import Outcome
from ccsync.profile import Profile
from ccsync.service import plugin_folder, settings_file
from ccsync.service.credentials import without_the_clients
from ccsync.service.folder import Installed, ServiceFolder
from ccsync.service.login import login_entry
from ccsync.service.outbox import Outbox
from ccsync.service.process import stop_service
from ccsync.service.variables import AGENT, credentials_in, is_setting
from ccsync.transfer.plan import Plan
from ccsync.transfer.to_machine import MachinePlan


def install(profile: Profile, remote: str) -> Path:
    """Installs everything in the place of any earlier install. Returns the path of the settings file.

    An empty `remote` stands for the default. A service that is running notices, and starts again.
    """
    claude_dir, folder = profile.claude_dir, ServiceFolder(profile.claude_dir)
    plugin_folder.check_free(claude_dir)
    made_skills_folder = _has_made_skills_folder(folder) or not (claude_dir / PLUGIN_FOLDER).parent.exists()
    path = settings_file.add_hooks(claude_dir, profile.state)
    private_folder(private_folder(claude_dir / "ccsync") / Path(folder.path).name)
    variables = users_variables(profile)
    settings = {name: value for name, value in variables.items() if is_setting(name)}
    secrets = sorted(credentials_in(variables).keys() - {AGENT})
    default = profile.config.remotes.get(profile.config.default_remote)
    had_default = bool(not remote and default and profile.is_for(default.claude_dir))
    installed = Installed(settings_file.own_command(), remote, settings, secrets, made_skills_folder, had_default)
    if installed != folder.installed():
        folder.write("installed", installed)
    plugin_folder.add_plugin(claude_dir)
    legacy.remove_old_hooks_folder(claude_dir)
    return path


def users_variables(profile: Profile) -> dict[str, str]:
    """A command that Claude Code runs, as after `!`, has the `env` of its settings too."""
    if "CLAUDECODE" not in profile.variables:
        return profile.variables
    projects = [profile.variables.get("CLAUDE_PROJECT_DIR", ""), *map(str, [Path.cwd(), *Path.cwd().parents])]
    own = without_the_clients(profile.variables, str(profile.claude_dir), projects)
    return own | {"PATH": profile.variables.get("PATH", os.defpath)}


def _has_made_skills_folder(folder: ServiceFolder) -> bool:
    installed = folder.installed()
    return installed.made_skills_folder if installed else legacy.hooks_made_skills_folder(Path(folder.claude_dir))


def install_after_pull(profile: Profile, plan: Plan) -> list[Outcome]:
    """Installs everything if the pull's source had ccsync's hooks and the user has agreed. Returns how that went.

    The source's own hooks are of no use here: they name its own ccsync.
    """
    is_wanted = any(isinstance(step, FileSetStep) and step.wants_hooks for step in plan.steps)
    remote = plan.request.hooks_remote
    if not (is_wanted and isinstance(plan, MachinePlan) and plan.transfer.consent.allows([own_hooks_run(remote)])):
        return []
    done = Outcome("hooks", "hooks", "ccsync's hooks", "created", reason=f"to {remote}")
    try:
        with profile.settings_locked():
            install(profile, remote)
    except (CcsyncError, OSError) as error:
        cause = to_user_error(error)
        return [replace(done, action="failed", reason=cause.message, hint=cause.hint)]
    return [done]


def uninstall(profile: Profile) -> bool:
    """Removes the hooks, the plugin, the service and its login entry. Returns whether there was anything."""
    claude_dir, folder = profile.claude_dir, ServiceFolder(profile.claude_dir)
    made_skills_folder = _has_made_skills_folder(folder)
    had_hooks = settings_file.remove_hooks(claude_dir, profile.state)
    had_plugin = plugin_folder.remove_plugin(claude_dir, with_parent=made_skills_folder)
    had_service = folder.remove("installed")  # that also ends the services of other hosts with this home
    stop_service(folder)
    if entry := login_entry(profile):
        entry.remove()
    legacy.remove_old_hooks_folder(claude_dir)
    own = claude_dir / "ccsync"
    (own / FOLLOWING).unlink(missing_ok=True)
    for path in (folder.path, own / INBOX):  # what was queued is still where it came from
        shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        own.rmdir()
    Outbox(profile.state).clear()
    (profile.state / OWN_WORD).unlink(missing_ok=True)
    return had_hooks or had_plugin or had_service
