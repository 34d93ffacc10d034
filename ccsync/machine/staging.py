"""Has other processes unpack, relocate and write whole sessions, for a large pull. Only the commit gives them names.

What such a process leaves when it is ended is what a stopped commit leaves: temporary files, which a later run removes.
"""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.claude.rewrite import Landing, TranscriptRewrite
from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import Write
from ccsync.files.local import LocalFiles
from ccsync.files.processes import Workers
from ccsync.machine.edits import Edit, Staged
from ccsync.machine.walker import temporary_name
from ccsync.model.inventory import Content, Parcel


class NewSession(NamedTuple):
    """One that the machine does not have."""

    parcel: Parcel  # a file for each edit, and then its prompts if it has any
    edits: list[tuple[Edit, TranscriptRewrite | None]]


class StagedSession(NamedTuple):
    staged: Staged
    prompts: bytes | None
    measures: list[tuple[int, str, Landing | None]]  # of each edit: its size and hash, and what its rewrite found


def stage_in_process(workers: Workers, sessions: Sequence[NewSession]) -> list[StagedSession | Exception]:
    """Stages the sessions, and fills in their edits and rewrites as if that had been done here."""
    sent = [
        NewSession(parcel, [(replace(edit, content=None), rewrite) for edit, rewrite in edits])
        for parcel, edits in sessions
    ]
    results = workers.run(_stage_each, sent)
    for session, result in zip(sessions, results, strict=True):
        if isinstance(result, StagedSession):
            for (edit, rewrite), (size, sha256, landing) in zip(session.edits, result.measures, strict=True):
                edit.written, edit.sha256 = size, sha256
                if rewrite and landing:
                    rewrite.landing = landing
    return results


def _stage_each(sessions: list[NewSession]) -> list[StagedSession | Exception]:
    results: list[StagedSession | Exception] = []
    for session in sessions:
        try:
            with session.parcel.opened() as contents:
                results.append(_stage(session, contents))
        except ITEM_ERRORS as error:
            results.append(error)
    return results


def _stage(session: NewSession, contents: list[Content]) -> StagedSession:
    prompts = b"".join(contents.pop()()) if len(contents) > len(session.edits) else None
    files, writes = LocalFiles(), []
    for (edit, rewrite), content in zip(session.edits, contents, strict=True):
        edit.content = partial(rewrite.of, content) if rewrite else content
        path = os.path.join(os.path.dirname(edit.path), temporary_name())
        writes.append(Write(path, edit.measured, edit.mtime, executable=edit.executable))
    folders = [os.path.dirname(write.path) for write in writes]
    made = files.make_folders(folders)
    failures = files.write(writes)
    for index, folder in enumerate(folders):
        if isinstance(error := made[folder], OSError):
            failures[index] = error
    new_folders = [folder for folder, is_new in made.items() if is_new is True]
    measures = [(edit.written, edit.sha256, rewrite.landing if rewrite else None) for edit, rewrite in session.edits]
    return StagedSession(Staged([write.path for write in writes], failures, new_folders), prompts, measures)
