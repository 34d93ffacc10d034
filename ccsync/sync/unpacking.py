"""A transfer from a bundle file, which may be a stranger's."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from ccsync.bundle.bundle_file import BundleFile
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.items import Code, FileSet
from ccsync.sync.request import Request, Scope
from ccsync.sync.results import NOTHING_DONE, Note, Result
from ccsync.sync.to_machine import to_machine

_MORE_THAN_TEXT = (
    "Resuming a session also restores its permission mode and scheduled tasks, and /rewind writes the files that "
    "its checkpoints name. Resume only what you trust."
)


def from_bundle(bundle: BundleFile, machine: Machine, request: Request, state: Path, journal: Journal) -> Result:
    notes = []
    if not request.code and any(isinstance(item, Code) for item in bundle.items()):
        notes.append(Note("The bundle also holds uncommitted code. Add --code to take it."))
    if not request.setup:
        if any(isinstance(item, FileSet) for item in bundle.items()):
            notes.append(Note("The bundle also holds memory or set-up files. Add --setup to take them."))
        bundle.leave_out_setup()
    sessions = {session.id: session for session in bundle.sessions()}
    # Unpacking a single session is asking for it by name.
    scope = Scope(request.scope.here, list(sessions) if len(sessions) == 1 else (), everything=True)
    result = to_machine(bundle, machine, dataclasses.replace(request, scope=scope), state, journal)
    arrived = [sessions[item.id] for item in result.items if item.id in sessions and item.action not in NOTHING_DONE]
    if arrived:
        modes = [(session.id[:8], session.outline.permission_mode) for session in arrived]
        details = [f"{short}: permission mode {mode[:40]}" for short, mode in modes if mode not in ("", "default")]
        notes.append(Note(_MORE_THAN_TEXT, details=tuple(details)))
    return replace(result, notes=[*result.notes, *notes])
