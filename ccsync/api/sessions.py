"""`list_sessions`, `move` and `rm`."""

import os
from collections.abc import Iterable

from msgspec import Struct

from ccsync.api.common import as_text, running
from ccsync.arguments import StrPath, as_list
from ccsync.endpoints.handed import refresh
from ccsync.errors import CcsyncError, UsageError
from ccsync.model.place import style_of_path
from ccsync.model.request import UserInterface
from ccsync.model.results import Outcome, Result, outcomes_of_problems
from ccsync.model.rows import Row, rows
from ccsync.requesting import ids_in_current_project


class SessionList(Struct, frozen=True):
    """The result of `list_sessions`."""

    source: str
    sessions: list[Row]
    problems: list[Outcome]

    @property
    def exit_code(self) -> int:
        return 3 if self.problems else 0


def list_sessions(
    remote: StrPath | None = None,
    *,
    all: bool = False,
    search: str | None = None,
    identity: StrPath | Iterable[StrPath] | None = None,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> SessionList:
    """Lists the current project's sessions, newest first: this machine's or a remote's. Of a bundle file, all."""
    if search is not None and not search.strip():
        raise UsageError("--search needs a word", 'For example: --search "auth bug".')
    with running(claude_dir, ui) as endpoints:
        source = endpoints.find_source(as_text(remote), as_list(identity)).scan(transcripts_only=True)
        ids = None
        if not (all or source.is_taken_whole):
            ids = ids_in_current_project(endpoints.here, source)
        refresh(endpoints)
        found = rows(source.shared_sessions(ids), search or "", endpoints.here.open_elsewhere(source))
        return SessionList(source.label, found, outcomes_of_problems(source.problems))


def move(
    old: StrPath,
    new: StrPath,
    *,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Has a project's sessions, memory, prompts, MCP servers and worktrees follow it from `old` to `new`.

    With both the same, each session is put in the folder where the client looks, once.
    """
    from ccsync.moving import move_project

    with running(claude_dir, ui) as endpoints:
        style, new = endpoints.profile.style, os.path.abspath(os.path.expanduser(new))
        is_foreign = style_of_path(os.fspath(old), style) != style  # as in a transcript that was copied here by hand
        old = os.fspath(old) if is_foreign else os.path.abspath(os.path.expanduser(old))
        if not os.path.isdir(new):
            raise CcsyncError(f"{new} does not exist", "Rename or clone the project first; then its sessions follow.")
        return move_project(endpoints.here, old, new, is_foreign=is_foreign, dry_run=dry_run)


def rm(
    *sessions: str,
    purge: bool = False,
    yes: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Removes sessions from this machine and its stores. The other machines follow when they next pull."""
    from ccsync.removing.remove import remove_sessions

    if not sessions or not all(isinstance(name, str) for name in sessions):
        raise UsageError("rm needs the id or the name of a session", "`ccsync list --all` shows them.")
    with running(claude_dir, ui) as endpoints:
        return remove_sessions(endpoints, sessions, purge=purge, yes=yes, dry_run=dry_run)
