"""Names the transcripts below `projects/` that are part of no session, and so do not travel."""

from collections.abc import Sequence

from ccsync.claude.contents import is_state
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import Session
from ccsync.model.names import is_uuid
from ccsync.model.results import Note

_MAX_NAMED = 10


def stray_notes(inventory: MachineInventory, sessions: Sequence[Session], *, everywhere: bool) -> list[Note]:
    """Looks in the project folders of these sessions, or `everywhere`. They must be all that those folders have."""
    listing = inventory.listing
    folders = set(listing.folders) if everywhere else {session.place.folder for session in sessions}
    taken = {file.path for session in sessions for file in session.files.values()}
    taken.update(listing.paths_of_conflict_copies())
    top = listing.areas["projects"] if everywhere else {}
    files = [listing.path("projects", name) for name, stat in top.items() if stat.kind == "file"]
    unknown_folders = []
    for folder in folders - inventory.excluded_folders():
        for name, stat in listing.folder(folder).items():
            stem = name.removesuffix(".jsonl")
            if folder in listing.transcripts.get(stem, ()) and stat.kind == "file":
                continue
            if stat.kind != "dir" and not is_state(name):
                files.append(listing.path("projects", folder, name))
            elif stat.kind == "dir" and not (name == "memory" or is_uuid(name) or name in listing.transcripts):
                unknown_folders.append(listing.path("projects", folder, name))
    files += [found.path for tree in listing.walk(unknown_folders).values() for found in tree.files.values()]
    strays = sorted(path for path in files if ".jsonl" in path[-40:].lower() and path not in taken)
    if not strays:
        return []
    place = listing.path("projects", "FOLDER", "ID.jsonl")
    text = (
        f"These transcripts are part of no session, and stay on {inventory.label}. One travels if it lies at {place}:"
    )
    more = [f"and {len(strays) - _MAX_NAMED:,} more"] if len(strays) > _MAX_NAMED else []
    return [Note(text, details=(*strays[:_MAX_NAMED], *more))]
