"""Has a link in a project's memory, or in the place of its folder, follow the project as a link.

Only `move` and its `undo` come here, so the machine is this one.
"""

import os
import secrets
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct

from ccsync.files.interface import Move, raise_first
from ccsync.kinds.base import Undoing
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.writer import Writer
from ccsync.model.place import join, pure, separator
from ccsync.model.records import FILE


class LinkMove(Struct, frozen=True, tag="documents"):
    """It is also the entry in the journal."""

    old: str
    new: str
    old_target: str
    new_target: str  # differs where it leads into the folder that has moved

    def reversed(self) -> "LinkMove":
        return LinkMove(self.new, self.old, self.new_target, self.old_target)


def link_moves(inventory: MachineInventory, moved: Callable[[str], str], old: str, new: str) -> Iterator[LinkMove]:
    """Yields how each link at or below the path `old` would come to `new`. `moved` gives any path's new one."""
    files, style = inventory.files, inventory.base.style
    (found,) = files.stat([old])
    if found and found.kind == "link":
        target = os.readlink(old)
        full = os.path.normpath(os.path.join(os.path.dirname(old), target))
        yield LinkMove(old, new, target, target if moved(full) == full else moved(full))
    elif found and found.kind == "dir":
        (listing,) = files.list_folders([old])
        for name, stat in sorted({} if isinstance(listing, OSError) else listing.items()):
            if stat.kind != "file":
                yield from link_moves(inventory, moved, join(style, old, name), join(style, new, name))


def move_link(writer: Writer, move: LinkMove) -> None:
    inventory = writer.inventory
    files, style, records = inventory.files, inventory.base.style, inventory.sync_state.records
    writer.journal.record([(move, None)])
    for rest in records.keys(FILE + move.old):  # or the files behind it would count as deleted
        if rest[:1] in ("", separator(style)):
            writer.remember(FILE + move.old + rest, b"")
            writer.remember(FILE + move.new + rest, records.raw(FILE + move.old + rest))
    writer.save_records()
    files.make_folders([str(pure(style, move.new).parent)])
    if move.new_target == move.old_target:  # to make one takes a privilege on Windows
        raise_first(files.rename([Move(move.old, move.new)]))
    else:
        temporary = f"{move.new}.{secrets.token_hex(4)}"
        os.symlink(move.new_target, temporary, target_is_directory=not os.path.isfile(move.new_target))
        raise_first(files.rename([Move(temporary, move.new)]))
        raise_first(files.remove([move.old] if move.old != move.new else []))
    projects = inventory.listing.path("projects")
    above = (str(folder) for folder in pure(style, move.old).parents if folder.parent.is_relative_to(projects))
    files.remove_empty_folders(above)


def undo_link_move(entry: bytes, undoing: Undoing) -> bool:
    move, inventory = msgspec.json.decode(entry, type=LinkMove), undoing.inventory
    old, new = inventory.files.stat([move.old, move.new])
    if old and old.kind == "link" and os.readlink(move.old) == move.old_target:
        return False
    if (old and move.old != move.new) or not (new and new.kind == "link" and os.readlink(move.new) == move.new_target):
        raise undoing.changed_since
    if undoing.writer:
        move_link(undoing.writer, move.reversed())
    return True
