"""Restores a session into a scratch home at another path, and compares it with the log and with this machine."""

from collections.abc import Iterator
from pathlib import Path

from ccsync.claude.scanner import scan
from ccsync.files.streams import sha256_of
from ccsync.health.scratch_home import ScratchHome
from ccsync.model.compare import shared_turns
from ccsync.model.inventory import Inventory
from ccsync.model.items import File, Session
from ccsync.model.names import NEVER_CHANGING
from ccsync.model.outline import TURN_ID_SIZE
from ccsync.model.results import UNFINISHED
from ccsync.model.text import with_hint
from ccsync.requesting import request_for, scope_of

_CHUNK = 1 << 20


def rehearse(source: Inventory, stored: Session, own: Session | None, home: ScratchHome) -> str:
    """Returns what is wrong, if anything."""
    profile, project = home.profile, home.place.project
    request = request_for(profile, scope_of(profile, home.here.scan(), [stored.id]), project, personal=False)
    with profile.journal("pull") as journal:
        plan = home.here.receive(source, request, journal).plan
    for item in (each for step in plan.steps for each in step.outcomes if each.action in UNFINISHED):
        return f"it cannot be restored: {with_hint(item.reason, item.hint)}"
    copies = [each for each in home.here.scan().sessions() if each.outline.ids.startswith(stored.outline.real_ids)]
    if not copies:
        return "it was restored without some of its turns"
    restored = min(copies, key=lambda each: each.id != stored.id)
    if stored.place.project and not restored.place.within(project):
        return "it was not relocated"
    for name, file in stored.files.items():
        if file.outline or name.startswith(NEVER_CHANGING):
            if difference := _difference(file, restored.files.get(name), own.files.get(name) if own else None):
                return f"{name} {difference}"
    return ""


def _difference(stored: File, restored: File | None, own: File | None) -> str:
    """The files are read anew. A turn's id is a hash of its message."""
    if restored is None:
        return "was not restored"
    if stored.outline is None:
        digest = sha256_of(_read(restored))
        if stored.sha256 not in ("", digest):
            return "is not what was stored"
        is_same = own is None or own.size != restored.size or sha256_of(_read(own)) == digest
    else:
        ids = scan(_read(restored), "").outline.ids
        if not ids.startswith(stored.outline.real_ids):
            return "is not what was stored"
        shared = shared_turns(stored.outline, own.outline) if own and own.outline else 0
        size = min(shared * TURN_ID_SIZE, len(stored.outline.real_ids))
        is_same = not (own and size) or scan(_read(own), "").outline.ids[:size] == ids[:size]
    return "" if is_same else "differs from the file on this machine, which may be damaged"


def _read(file: File) -> Iterator[bytes]:
    with Path(file.path).open("rb") as stream:
        yield from iter(lambda: stream.read(_CHUNK), b"")
