"""What `hooks status` shows. It asks no remote."""

import shutil
from datetime import datetime

from msgspec import Struct

from ccsync.debug_log import background_log_path
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.git.identity import without_credentials
from ccsync.hooks.board import Board
from ccsync.hooks.outbox import LastPush, Outbox
from ccsync.hooks.plugin_folder import has_current_plugin
from ccsync.hooks.settings_file import Hook, installed_hook
from ccsync.model.results import as_datetime
from ccsync.model.text import ago_text, shell_line, with_hint
from ccsync.profile import Profile


class OpenSession(Struct, frozen=True):
    """A window on this machine."""

    id: str
    has_plugin: bool  # without it, it can only stop a prompt
    behind: str  # the machine that has newer turns, if any
    obstacle: str  # why it cannot catch up now


class Trouble(Struct, frozen=True):
    text: str
    fix: str


class HooksStatus(Struct, frozen=True):
    """Its fields are the JSON output."""

    installed: bool
    remote: str
    following: bool
    last_push: LastPush | None
    waiting: int  # sessions, for the next push
    last_full_push: datetime | None
    last_check: datetime | None
    check_error: str
    sessions: list[OpenSession]
    problems: list[Trouble]
    log_file: str


def hooks_status(here: ThisMachine) -> HooksStatus:
    profile = here.profile
    hook, board, outbox = installed_hook(profile.claude_dir), Board(str(profile.claude_dir)), Outbox(profile.state)
    news, completed, sessions = board.news(), outbox.full_push().completed, []
    following = bool(hook and board.installed() and profile.config.follow)
    for client in here.machine().registry.clients() if following else ():
        window, behind = board.window(client.pid), news.behind_for(client.session_id)
        obstacle = window.obstacle if window and behind else ""
        if client.is_attended:
            sessions.append(OpenSession(client.session_id, bool(window), behind.machine if behind else "", obstacle))
    return HooksStatus(
        installed=hook is not None,
        remote=without_credentials(hook.remote) if hook else "",
        following=following,
        last_push=outbox.last_push(),
        waiting=len(outbox.waiting()),
        last_full_push=as_datetime(completed) if completed else None,
        last_check=as_datetime(news.time) if following and news.time else None,
        check_error=news.error if following else "",
        sessions=sessions,
        problems=troubles(profile),
        log_file=str(background_log_path(profile.state)),
    )


def troubles(profile: Profile) -> list[Trouble]:
    """Returns what is wrong with the hooks, each with the command that mends or shows it."""
    hook, outbox, found = installed_hook(profile.claude_dir), Outbox(profile.state), []
    if hook is None:
        return []
    style, remote = profile.style, without_credentials(hook.remote)
    if cause := _why_to_install_again(profile, hook):
        found.append(Trouble(cause, shell_line(style, "ccsync", "hooks", "install", remote)))
    last, full = outbox.last_push(), outbox.full_push()
    push_all = shell_line(style, "ccsync", "push", remote, "--all")
    if last and last.error:
        found.append(
            Trouble(
                f"the last automatic push failed {ago_text(last.time)}: {with_hint(last.error, last.hint)}", push_all
            )
        )
    if full.error and not (last and last.error == full.error):
        what = "failed" if full.failures else "left something out"
        found.append(Trouble(f"the daily push of everything {what}: {with_hint(full.error, full.hint)}", push_all))
    return found


def _why_to_install_again(profile: Profile, hook: Hook) -> str:
    installed = Board(str(profile.claude_dir)).installed()
    if hook.outdated_line:
        return f"the hooks run `{hook.outdated_line}`, which this release no longer has, so nothing is pushed"
    for program in (hook.program, *([installed.python] if installed else [])):
        if not shutil.which(program):
            return f"the hooks run {program}, which does not exist"
    if not (hook.is_complete and installed and has_current_plugin(profile.claude_dir)):
        return "the hooks are those of another release, or a part of them is missing"
    return ""
