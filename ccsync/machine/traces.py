"""Takes a purged session out of ccsync's caches and journals.

Those lie outside the config directory, where a run on another machine cannot reach. So a purge leaves a request in the
state folder, and each run here carries that out as it ends.
"""

import contextlib
from collections.abc import Collection
from pathlib import Path

from ccsync.cache import Cache
from ccsync.files.locks import locked
from ccsync.files.private import state_folder
from ccsync.machine.journal import (
    AUTOMATIC,
    REDO,
    UNDO,
    FileEntry,
    FoldersEntry,
    JournalEntry,
    all_runs,
    read_sections,
    rewrite_run,
)
from ccsync.machine.sync_state import SyncState
from ccsync.model.items import Session, label_in
from ccsync.model.names import HISTORY, PASTES

_REQUEST = "to-erase"


def ask_to_erase_traces(state: SyncState, session_ids: Collection[str]) -> None:
    state.append(_REQUEST, f"\n{' '.join(session_ids)}\n".encode())


def erase_traces_if_asked(claude_dir: Path) -> None:
    """Its caller must have closed its endpoints and its journal."""
    request = claude_dir / "ccsync" / _REQUEST
    try:
        asked = request.read_text("utf-8", "replace")
    except OSError:
        return
    for cache in Cache.all_of(claude_dir):  # only deleting them whole is a proof
        cache.delete()
    state, ids = state_folder(claude_dir), set(asked.split())
    for run in (run for stack in (UNDO, REDO, AUTOMATIC) for run in all_runs(state / stack)):
        with contextlib.suppress(FileNotFoundError), locked(run / "lock"):
            _erase_from_run(run, ids)
    with contextlib.suppress(FileNotFoundError):
        if request.read_text("utf-8", "replace") == asked:
            request.unlink()


def _erase_from_run(run: Path, ids: Collection[str]) -> None:
    def is_a_trace(entry: JournalEntry) -> bool:
        if not isinstance(entry, FileEntry):
            return False
        path = entry.path.replace("\\", "/")
        may_have_prompts = path.endswith(f"/{HISTORY}") or f"/{PASTES}" in path or "/plans/" in path
        return any(each in ids for each in entry.ids) or bool(
            entry.saved and may_have_prompts and not _is_of_a_session(entry)
        )

    sections = read_sections(run)
    count = sum(len(section.entries) for section in sections)
    for section in sections:
        section.entries = [entry for entry in section.entries if not is_a_trace(entry)]
    entries = [entry for section in sections for entry in section.entries]
    needed = {entry.saved for entry in entries if isinstance(entry, FileEntry)}
    # An entry that was cancelled, or cut short, has its title in the journal and its bytes beside it.
    text = (run / "journal").read_text("utf-8", "replace") if (run / "journal").exists() else ""
    if len(entries) < count or any(each in text for each in ids):
        is_used_up = all(
            isinstance(entry, FoldersEntry) or (isinstance(entry, FileEntry) and not entry.ids[0]) for entry in entries
        )
        rewrite_run(run, [] if is_used_up and not needed - {""} else sections)
    for saved in run.glob("saved-*"):
        if saved.name not in needed:
            saved.unlink()


def _is_of_a_session(entry: FileEntry) -> bool:
    return bool(entry.ids[0]) and label_in(entry.ids[0]) == Session.kind
