"""Why a session is not in the picker, and whether the backup works."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ccsync.claude.settings import parse_settings
from ccsync.config import config_path
from ccsync.debug_log import background_log_path
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import LOCAL
from ccsync.errors import CcsyncError
from ccsync.files.interface import read_small
from ccsync.health.assessment import Finding, assess, usual_remote
from ccsync.health.drill_record import Drill
from ccsync.health.holdings import compare, note_failure
from ccsync.health.machines import MachineRow
from ccsync.health.work import Backup
from ccsync.kinds.file_sets.collisions import HOW_TO_SETTLE, unsettled
from ccsync.kinds.file_sets.left_behind import left_behind
from ccsync.kinds.file_sets.losses import held_paths
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.readiness import unmet_needs
from ccsync.model import limits
from ccsync.model.heads import best_first
from ccsync.model.items import Session, count_sessions
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import Place
from ccsync.model.reconcile import Reconciler
from ccsync.model.text import count_text, names_text, one_then_another, shell_line


class Diagnosis(Struct, frozen=True):
    """The result of `doctor`. Its fields are the JSON output."""

    claude_dir: str
    config_file: str
    sessions: int
    remotes: dict[str, bool]  # whether each is reachable
    ways: dict[str, str]  # for each machine: whether through its own ccsync, and otherwise why not
    findings: list[Finding]
    log_file: str  # of the background work
    left_behind: list[str]  # what not even --setup carries, other than machine state. It is no fault
    backup: Backup
    machines: list[MachineRow]
    last_drill: Drill | None


def diagnose(endpoints: Endpoints) -> Diagnosis:
    """Runs every check."""
    profile, here = endpoints.profile, endpoints.here.scan()
    sessions = here.sessions()
    findings: list[Finding] = []
    stored: list[Session] = []
    reachable, asked, ways = {}, {}, {}
    for remote in dict.fromkeys([endpoints.local, *endpoints.own, usual_remote(endpoints)]):
        try:
            if way := remote.way():
                ways[remote.label] = way
            asked[remote.key] = compare(endpoints.here, remote)
            if remote.is_store:
                stored += remote.scan().sessions()
        except (CcsyncError, OSError) as error:
            note_failure(remote, error)
        reachable[remote.label] = remote.key in asked
    assessment = assess(endpoints, asked)
    findings += assessment.findings
    resumable = [session for session in sessions if TRANSCRIPT in session.files]
    findings += _misfiled(here, resumable)
    findings += _conflict_copies(here, resumable)
    findings += _without_project(resumable)
    findings += _exposed(here, resumable)
    projects = here.known_projects()
    findings += _settings(here, projects)
    for pattern in here.exclusions.unmatched({session.place for session in stored}):
        text = f'"{pattern}" in `exclude` matches no project, so it keeps nothing back.'
        findings.append(Finding("exclude", text, f"Correct it in {config_path()}, or take it out."))
    staying = left_behind(here, SetupFiles(here, projects), projects, sessions)
    return Diagnosis(
        claude_dir=str(profile.claude_dir),
        config_file=str(config_path()),
        sessions=count_sessions(sessions),
        remotes=reachable,
        ways=ways,
        findings=findings,
        log_file=str(background_log_path(profile.state)),
        left_behind=staying,
        backup=assessment.backup,
        machines=assessment.machines,
        last_drill=assessment.last_drill,
    )


def _misfiled(inventory: MachineInventory, sessions: Sequence[Session]) -> Iterator[Finding]:
    for session_id, copies in best_first(sessions).items():
        place, named = copies[0].place, f'{session_id[:8]} "{copies[0].title}"'
        if not place.project or place.is_foreign:
            continue
        (real,) = inventory.projects.real_paths([place.project])
        fix = shell_line(place.style, "ccsync", "move", place.project, real)
        if len(copies) > 1:
            yield Finding("two-copies", f"{named} is in {' and '.join(copy.place.folder for copy in copies)}", fix)
        elif place.naming.key(place.folder) != place.naming.key(expected := inventory.projects.place_of(real).folder):
            yield Finding("wrong-folder", f"{named} is in {place.folder}; the client looks in {expected}", fix)


def _conflict_copies(inventory: MachineInventory, sessions: Sequence[Session]) -> Iterator[Finding]:
    known = Reconciler.from_copies(sessions)
    for copy in inventory.conflict_copies(sessions):
        if known.consider(copy, copy.place).steps:
            text = f"{copy.files[TRANSCRIPT].path} is a sync service's copy, with turns that the client does not show"
            push, pull = (f"ccsync {command} {LOCAL} {copy.id[:8]}" for command in ("push", "pull"))
            yield Finding("conflict-copy", text, one_then_another(inventory.base.style, push, pull))


def _settings(inventory: MachineInventory, projects: Sequence[Place]) -> Iterator[Finding]:
    for need in unmet_needs(inventory, projects):
        yield Finding("settings", f"{need}.", "Install or mend it, or take that setting out.")
    path = inventory.settings.user_file
    try:
        parse_settings(read_small(inventory.files, [path], limits.DOCUMENT)[0] or b"")
    except ValueError as error:
        yield Finding("settings", f"{path} is not valid JSON: {error}", "Mend it; until then none of it counts.")
    for each in unsettled(inventory):
        yield Finding("collision", each.text, HOW_TO_SETTLE)
    if held := held_paths(inventory):
        text = f"{count_text(len(held), 'file')} may be lost: {names_text(held, 3)}."
        yield Finding("held", text, "ccsync status --all --setup")


def _without_project(sessions: Sequence[Session]) -> Iterator[Finding]:
    projects = sorted({session.place.project for session in sessions if session.place.project})
    for project in (path for path in projects if not os.path.isdir(path)):
        theirs = [session.place for session in sessions if session.place.project == project]
        place = theirs[0]
        if place.root != place.main and os.path.isdir(place.main):
            continue  # a worktree that was removed. Its sessions are still the project's
        if place.checkout != place.root and os.path.isdir(place.root):
            fix = shell_line(place.style, "git", "-C", place.root, "worktree", "add", place.checkout)
        else:
            fix = shell_line(place.style, "ccsync", "move", project, "NEW_PATH")
        text = f"{project} does not exist, and has {count_text(len(theirs), 'session')}."
        if place.origin and not os.path.isdir(place.root):
            text += f" Clone {place.origin} to {place.root}, or say where it is:"
        yield Finding("project-gone", text, fix)


def _exposed(inventory: MachineInventory, sessions: Sequence[Session]) -> Iterator[Finding]:
    if inventory.base.style == "windows":
        return
    top = Path(inventory.base.config_dir)

    def readable(path: Path) -> bool:
        folders = [folder for folder in path.parents if folder.is_relative_to(top)]
        return bool(path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)) and all(
            folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for folder in folders
        )

    paths = (file.path for session in sessions for file in session.files.values())
    exposed = [path for path in paths if readable(Path(path))]
    if exposed:
        text = f"other users may read {count_text(len(exposed), 'session file')}, such as {exposed[0]}"
        yield Finding("readable", text, shell_line("posix", "chmod", "-R", "go-rwx", str(top)))
