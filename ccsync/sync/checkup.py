"""Why a session is not in the picker, and whether the backup works."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ccsync.machine.machine import Machine
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.reconcile import Reconciler
from ccsync.model.times import DAY
from ccsync.sync.plan import best_first
from ccsync.sync.results import count_text, shell_line


class Finding(Struct, frozen=True):
    check: str
    text: str
    fix: str


def examine(machine: Machine, sessions: Sequence[Session], stored: Sequence[Session], remote: str) -> list[Finding]:
    """`stored` is what all stores hold together, and `remote` the one to recommend."""
    sessions = [session for session in sessions if TRANSCRIPT in session.files]
    return [
        *(
            Finding("unreadable", f"{p.id}: {p.error.message}", p.error.hint or "ccsync list --all")
            for p in machine.problems
        ),
        *_misfiled(machine, sessions),
        *_homeless(machine, sessions),
        *_expiring(machine, sessions, stored, remote),
        *_exposed(machine, sessions),
    ]


def _misfiled(machine: Machine, sessions: Sequence[Session]) -> Iterator[Finding]:
    for session_id, copies in best_first(sessions).items():
        place, named = copies[0].place, f'{session_id[:8]} "{copies[0].title}"'
        if not place.project:
            continue
        (real,) = machine.files.resolve([place.project])
        fix = shell_line(place.style, "ccsync", "move", place.project, real)
        if len(copies) > 1:
            yield Finding("two-copies", f"{named} is in {' and '.join(copy.place.folder for copy in copies)}", fix)
        elif place.folder.lower() != (expected := machine.place_of(real).folder).lower():
            yield Finding("wrong-folder", f"{named} is in {place.folder}; the client looks in {expected}", fix)


def _homeless(machine: Machine, sessions: Sequence[Session]) -> Iterator[Finding]:
    gone = sorted({session.place.project for session in sessions if session.place.project})
    for project in (path for path in gone if not os.path.isdir(path)):
        theirs = [session.place for session in sessions if session.place.project == project]
        place = theirs[0]
        if place.checkout != place.root and os.path.isdir(place.root):
            fix = shell_line(place.style, "git", "-C", place.root, "worktree", "add", place.checkout)
        else:
            fix = shell_line(place.style, "ccsync", "move", project, "NEW_PATH")
        text = f"{project} does not exist, and has {count_text(len(theirs), 'session')}."
        if place.origin and not os.path.isdir(place.root):
            text += f" Clone {place.origin} to {place.root}, or say where it is:"
        yield Finding("project-gone", text, fix)


def _expiring(
    machine: Machine, sessions: Sequence[Session], stored: Sequence[Session], remote: str
) -> Iterator[Finding]:
    shelf, deadline = Reconciler.from_copies(stored), time.time() - (machine.cleanup_days - 7) * DAY
    at_risk = [s for s in sessions if s.mtime < deadline and shelf.consider(s, s.place).steps]
    if at_risk:
        shown = ", ".join(f'{session.id[:8]} "{session.title[:30]}"' for session in at_risk[:3])
        text = (
            f"cleanup will delete {count_text(len(at_risk), 'session')} within a week, with no copy in a store: {shown}"
        )
        yield Finding("expiring", text, shell_line(machine.base.style, "ccsync", "push", remote, "--all"))


def _exposed(machine: Machine, sessions: Sequence[Session]) -> Iterator[Finding]:
    if machine.base.style == "windows":
        return
    top = Path(machine.base.config_dir)

    def readable(path: Path) -> bool:
        folders = [folder for folder in path.parents if folder.is_relative_to(top)]
        return bool(path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)) and all(
            folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for folder in folders
        )

    exposed = [file.path for s in sessions for file in s.files.values() if file.path and readable(Path(file.path))]
    if exposed:
        text = f"other users may read {count_text(len(exposed), 'session file')}, such as {exposed[0]}"
        yield Finding("readable", text, shell_line("posix", "chmod", "-R", "go-rwx", str(top)))
