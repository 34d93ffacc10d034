"""`pack` and `unpack`."""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from ccsync.api.common import running, unless_empty
from ccsync.arguments import MapArgument, StrPath, as_list, parse_maps
from ccsync.claude.permissions import is_loose_mode
from ccsync.endpoints.bundle import BundleFile
from ccsync.kinds import KINDS
from ccsync.model.items import Item, Session
from ccsync.model.request import Command, Request, Scope, SessionOptions, UserInterface
from ccsync.model.results import NOTHING_DONE, Note, Result
from ccsync.requesting import request_for, scope_of, transfer_scope, with_code

_MORE_THAN_TEXT = (
    "A session is more than text: /rewind writes the files that its checkpoints name. Resume only what you trust."
)


def pack(
    *sessions: str,
    output: StrPath,
    all: bool = False,
    encrypt: bool = False,
    recipient: StrPath | Iterable[StrPath] | None = None,
    allow_secrets: bool = False,
    code: bool = False,
    no_code: bool = False,
    setup: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Writes sessions to a bundle file."""
    with running(claude_dir, ui) as endpoints:
        profile, here = endpoints.profile, endpoints.here.scan_to_send(dry_run=dry_run)
        target = BundleFile(os.fspath(output), profile, endpoints.ui, recipients=as_list(recipient), encrypt=encrypt)
        scope = transfer_scope(profile, here, sessions, all)
        flags = {"setup": setup, "personal": setup, "allow_secrets": allow_secrets, "dry_run": dry_run}
        request = with_code(
            request_for(profile, scope, None, (), ui=endpoints.ui, **flags), Command.PACK, target, code, no_code
        )
        with target, profile.journal("pack") as journal:
            result = endpoints.here.send(here, target, request, journal).result
        return unless_empty(profile, result, scope, "name a session", "pass --all")


def unpack(
    file: StrPath,
    *,
    to: StrPath | None = None,
    map: MapArgument = None,
    all: bool = False,
    code: bool = False,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    setup: bool = False,
    clone: bool = False,
    yes: bool = False,
    identity: StrPath | Iterable[StrPath] | None = None,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Result:
    """Restores the sessions in a bundle file. All of it is checked first."""
    with running(claude_dir, ui) as endpoints:
        profile = endpoints.profile
        origin = endpoints.enter_context(
            BundleFile(os.fspath(file), profile, endpoints.ui, identities=as_list(identity))
        )
        scope = scope_of(profile, endpoints.here.scan(), (), all)
        flags = {"setup": setup, "personal": setup, "clone": clone, "yes": yes, "dry_run": dry_run}
        request = request_for(profile, scope, to, parse_maps(map), ui=endpoints.ui, is_from_bundle=True, **flags)
        request = with_code(request, Command.UNPACK, origin, code, no_code, on_code_conflict)
        bundle = origin.scan()
        ids = list({session.id for session in bundle.sessions()})
        # Unpacking a single session is asking for it by name.
        everything = Scope(scope.here, ids if len(ids) == 1 else (), everything=True)
        request = replace(request, scope=everything, sessions=SessionOptions(may_queue=False))
        with profile.journal(f"unpack {origin.path.name}") as journal:
            result = endpoints.here.receive(bundle, request, journal).result
        result = replace(result, notes=[*result.notes, *_bundle_notes(bundle.items(), request, result)])
        return unless_empty(profile, result, scope, "give --to DIR", "pass --all", source=origin.label)


def _bundle_notes(items: list[Item], request: Request, result: Result) -> list[Note]:
    """Says what else a bundle holds, and what comes back with its sessions."""
    notes = []
    for kind in KINDS:
        of_kind = [item for item in items if isinstance(item, kind.item_type)]
        if of_kind and (note := kind.unpicked_note(of_kind, request)):
            notes.append(note)
    changed = {each.id for each in result.items if each.action not in NOTHING_DONE}
    arrived = [item for item in items if isinstance(item, Session) and item.id in changed]
    if arrived:
        modes = {each.id[:8]: each.outline.permission_mode[:40] for each in arrived}
        ending = "" if request.yes else ". It starts in the default mode here"
        details = [f"{short}: permission mode {mode}{ending}" for short, mode in modes.items() if is_loose_mode(mode)]
        notes.append(Note(_MORE_THAN_TEXT, details=tuple(details)))
    return notes
