"""Takes sessions off a machine: into its trash, or for a purge without a trace."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from ccsync.bundle.bundle_file import packed
from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import raise_first, remove_tree
from ccsync.files.streams import from_bytes
from ccsync.kinds.base import Transfer
from ccsync.kinds.prompts import purge_prompts, with_prompts
from ccsync.kinds.removals.plan import RemovalStep, files_to_remove, used_by_others
from ccsync.machine.edits import Edit, Stamp, Transaction
from ccsync.machine.record_log import encoded
from ccsync.machine.sync_state import INBOX
from ccsync.machine.traces import ask_to_erase_traces
from ccsync.machine.trash import BUNDLE
from ccsync.machine.writer import Writer
from ccsync.model.heads import by_id
from ccsync.model.items import Session
from ccsync.model.names import SESSION_FOLDERS, TRANSCRIPT, is_uuid
from ccsync.model.place import pure
from ccsync.model.records import REMOVAL, SESSION
from ccsync.model.removals import Removal
from ccsync.model.results import failure


def apply_removals(steps: Sequence[RemovalStep], transfer: Transfer, writer: Writer) -> list[RemovalStep]:
    """Returns the steps as they turned out. A removal is recorded first, so the next run finishes a stopped one."""
    purging = [step.item.session for step in steps if step.purges]
    for step in steps:
        if not step.purges:  # a purge counts as known only once it is done
            writer.remember(REMOVAL + step.item.id, encoded(step.results[0]))
    writer.save_records()
    if purging:
        ask_to_erase_traces(writer.inventory.sync_state, purging)
    done, going = [], {session.id for step in steps for session in step.removes}
    for step in steps:
        try:
            for copies in by_id(step.removes).values():
                _remove(copies, step, going, writer)
            if step.lifted_by_undo and not step.removes:
                _note_for_undo(step, writer)
            if step.purges:
                _purge_the_rest(step, going, writer)
                writer.remember(REMOVAL + step.item.id, encoded(step.results[0]))
        except ITEM_ERRORS as error:
            subject = step.removes[0] if step.removes else step.item
            step = replace(step, outcomes=(failure(subject, error),), removes=())
        done.append(step)
    if going or purging:
        writer.rescan()
    return done


def _remove(copies: Sequence[Session], step: RemovalStep, going: set[str], writer: Writer) -> None:
    inventory, session = writer.inventory, copies[0]
    shared = used_by_others(inventory, session.place.folder, going)
    found: dict[str, Stamp] = {}
    for copy in copies:
        found |= {file.path: (file.size, file.mtime) for file in files_to_remove(copy, shared)}
        for path, stat in inventory.listing.conflict_copies(copy.id, copy.place.folder).values():
            found[path] = (stat.size, stat.mtime)
    # The transcript goes last, so that the next run still finds what a stopped one has left.
    last = session.files[TRANSCRIPT].path if TRANSCRIPT in session.files else ""
    edits = [Edit(path, None, found[path]) for path in sorted(found, key=lambda path: path == last)]
    if not step.purges:
        whole = [
            inventory.with_hashes(with_prompts(inventory, each))
            for each in inventory.session_records.with_editions(copies)
        ]
        with packed(inventory, whole, lambda size: None) as chunks:
            bundle = inventory.spool.keep(chunks)
        records = _lifts(step)
        records[SESSION + session.id] = inventory.sync_state.records.raw(SESSION + session.id).decode()
        kept = Transaction(
            (session.id,),
            session.title,
            [Edit(inventory.trash.new_path(session.id + BUNDLE), bundle, records=records, otherwise="skip")],
        )
        writer.commit([kept])
        raise_first([kept.error])
    transaction = Transaction((session.id,), session.title, edits)
    writer.commit([transaction] if edits else [], for_good=step.purges)
    raise_first([transaction.error])
    writer.remember(SESSION + session.id, b"")
    style = inventory.base.style
    above = {str(folder) for path in found for folder in pure(style, path).parents if session.id in folder.parts}
    inventory.files.remove_empty_folders(above)


def _note_for_undo(step: RemovalStep, writer: Writer) -> None:
    """Gives `undo` something to take back where `rm` has found no copy. The next push lifts it in the store."""
    mark = Edit(
        writer.inventory.trash.new_path(step.item.session), from_bytes(b""), otherwise="skip", records=_lifts(step)
    )
    writer.commit([Transaction((step.item.id,), step.item.title, [mark])])


def _lifts(step: RemovalStep) -> dict[str, str]:
    return {REMOVAL + each.id: encoded(replace(each, is_lifted=True)).decode() for each in step.lifted_by_undo}


def _purge_the_rest(step: RemovalStep, going: set[str], writer: Writer) -> None:
    """Deletes what outlasts a session's own files, and the copies that ccsync and the client have made."""
    (purge,) = step.results
    assert isinstance(purge, Removal)
    purge_prompts({purge.session, *(each.id for each in step.removes)}, writer)
    inventory = writer.rescan()
    listing, files = inventory.listing, inventory.files
    paths = [listing.path("debug", f"{purge.session}.txt")]
    paths += [listing.path(area, purge.session) for area in (*SESSION_FOLDERS, "session-env")]
    for folder, entries in listing.folders.items():
        names = {name for name in entries if name.startswith(purge.session) and is_uuid(purge.session)}
        if purge.session in names:  # a branch of the session may have its saved output in there
            names -= {name.partition("/")[0] for name in used_by_others(inventory, folder, going)}
        paths += [listing.path("projects", folder, name) for name in names]
    paths += [listing.path("todos", name) for name in listing.areas["todos"] if name.startswith(f"{purge.session}-")]
    paths += inventory.trash.sessions().get(purge.session, [])
    plans = listing.plans_by_slug(listing.path("plans"))
    if slugs := set(purge.slugs) & plans.keys():
        slugs -= {slug for each in inventory.sessions() if each.id not in going for slug in each.outline.slugs}
        paths += [found.path for slug in slugs for found in plans[slug].values()]
    if INBOX in listing.areas["ccsync"]:  # whoever has queued other turns there still has them
        paths.append(inventory.sync_state.path(INBOX))
    for path, stat in zip(paths, files.stat(paths), strict=True):
        if stat and stat.kind == "dir":
            remove_tree(files, path)
        elif stat:
            raise_first(files.remove([path]))


def drop_earlier_snapshots(steps: Sequence[RemovalStep], writer: Writer) -> None:
    """Deletes the objects that only earlier states of a purged session's code have. Arriving code must be in place."""
    places = [each.place for step in steps if step.purges for each in step.removes if each.place.project]
    if not places or "git" not in (inventory := writer.rescan()).listing.areas["ccsync"]:
        return
    for checkout in {place.checkout for place in places}:
        with contextlib.suppress(*ITEM_ERRORS):  # it is no checkout
            clone = inventory.clones.open(checkout, dry_run=False)
            clone.drop_unused_objects(clone.tree(checkout))
