"""Sets up all that runs by itself, and takes it away again: the hooks, the plugin, and their files."""

import contextlib
import shutil
import sys
from importlib import metadata
from pathlib import Path

from msgspec.structs import replace

from ccsync.claude.layout import PLUGIN_FOLDER
from ccsync.errors import CcsyncError, to_user_error
from ccsync.files.locks import StillBusy, locked
from ccsync.files.private import private_folder
from ccsync.hooks import plugin_folder, settings_file
from ccsync.hooks.board import WATCHER_LOCK, Board, Installed
from ccsync.hooks.outbox import Outbox
from ccsync.kinds.file_sets.decisions import FileSetStep
from ccsync.kinds.file_sets.placing import own_hooks_run
from ccsync.machine.sync_state import FOLLOWING, INBOX
from ccsync.model.results import Outcome
from ccsync.profile import Profile
from ccsync.transfer.plan import Plan
from ccsync.transfer.to_machine import MachinePlan

_WATCHER_SECONDS = 4


def install(profile: Profile, remote: str) -> Path:
    """Installs everything in the place of any earlier install. Returns the path of the settings file."""
    claude_dir, board = profile.claude_dir, Board(str(profile.claude_dir))
    plugin_folder.check_free(claude_dir)
    earlier = board.installed()
    makes_skills_folder = not (claude_dir / PLUGIN_FOLDER).parent.exists()
    path = settings_file.add_hooks(claude_dir, profile.state, remote)
    private_folder(private_folder(claude_dir / "ccsync") / "hooks")
    made_skills_folder = earlier.made_skills_folder if earlier else makes_skills_folder
    board.write("installed", Installed(sys.executable, remote, made_skills_folder, metadata.version("ccsync")))
    plugin_folder.add_plugin(claude_dir)
    board.call_watcher()  # one of another remote or release ends, and the windows start a new one
    if earlier and earlier.remote != remote:
        Outbox(profile.state).forget_remote()
    return path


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
    """Removes everything. Returns whether there was anything."""
    claude_dir, board = profile.claude_dir, Board(str(profile.claude_dir))
    installed = board.installed()
    had_hooks = settings_file.remove_hooks(claude_dir, profile.state)
    had_plugin = plugin_folder.remove_plugin(claude_dir, with_parent=bool(installed and installed.made_skills_folder))
    board.remove("installed")  # that ends the watcher and the windows' processes
    board.call_watcher()
    with contextlib.suppress(StillBusy), locked(profile.state / WATCHER_LOCK, _WATCHER_SECONDS):
        pass
    own = claude_dir / "ccsync"
    (own / FOLLOWING).unlink(missing_ok=True)
    for folder in (board.folder, own / INBOX):  # what was queued is still where it came from
        shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        own.rmdir()
    Outbox(profile.state).clear()
    return had_hooks or had_plugin
