"""Decides the form in which an item is stored: whole, or as what it adds to one of the store's versions.

A file goes on from its base *by bytes* if it begins with the same ones. A large session's transcripts may also go on
*by turns*: the delta has the pusher's own bytes after the base's last turn, though the pusher has the earlier lines
with other paths, or has not read them again. Nobody knows the hash of such a file, so it is stored without one.
"""

import logging
from array import array
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.bundle.format import Entry, Kinds, readable_entry
from ccsync.files.streams import crc32_of, sha256_of, sliced
from ccsync.model import limits
from ccsync.model.inventory import Inventory, Want
from ccsync.model.items import File, Item, Stretch
from ccsync.model.lineage import Descent, descent
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.model.outline import Outline
from ccsync.model.place import Place
from ccsync.store.catalog import Catalog
from ccsync.store.versions import MAX_DELTAS, Version

log = logging.getLogger(__name__)

_MERGE_RATIO = 8


class Addition(NamedTuple):
    """An item, and the form in which it is to be stored."""

    item: Item
    entry: Entry
    base: str = ""

    @property
    def size(self) -> int:
        return self.entry.item.size - sum(self.entry.starts.values())

    def wants(self) -> list[Want]:
        """Returns what the bundle holds of the source's files. Those may have other offsets, so it goes by length."""
        wants = []
        for name, stored in self.entry.item.files.items():
            length = stored.size - self.entry.starts.get(name, 0)
            wants.append(Want(self.item, name, self.item.files[name].size - length))
        return wants


def with_hashes_for_store(source: Inventory, item: Item) -> Item:
    """Returns the item with the hashes that any delta needs. That of a large transcript waits until it goes whole."""
    return _with_hashes(source, item, [name for name, file in item.files.items() if not _can_go_by_turns(file)])


def _can_go_by_turns(file: File) -> bool:
    return file.settled_crc32 is not None and file.size > limits.LARGE_TRANSCRIPT


def _with_hashes(source: Inventory, item: Item, names: Collection[str]) -> Item:
    unhashed = {name: item.files[name] for name in names if not item.files[name].sha256}
    if not unhashed:
        return item
    return replace(item, files=item.files | source.with_hashes(replace(item, files=unhashed)).files)


def addition_for(source: Inventory, item: Item, catalog: Catalog, kinds: Kinds) -> Addition:
    """Returns the item as a delta, if a version in the store can be its base. Otherwise it goes whole."""
    if item.builds_on or kinds[item.kind].names_its_base:
        return Addition(item, readable_entry(item, kinds), item.builds_on)
    found = _newest_base(source, item, catalog, kinds)
    if found and len(found.chain) > MAX_DELTAS:
        log.debug("%s has %d deltas, so the last ones are merged", item.id, MAX_DELTAS)
        found = _first_that_fits(source, item, _links_to_merge_onto(found.chain), catalog, kinds)
    if found:
        log.debug("%s is stored as a delta on %s", item.id, found.base.version)
        return found.addition(kinds)
    return whole_addition(source, item, kinds)


def whole_addition(source: Inventory, item: Item, kinds: Kinds) -> Addition:
    log.debug("%s is stored whole", item.id)
    item = _with_hashes(source, item, item.files)
    return Addition(item, readable_entry(item, kinds))


def _newest_base(source: Inventory, item: Item, catalog: Catalog, kinds: Kinds) -> "_Delta | None":
    def chains() -> Iterator[Sequence[Version]]:
        for version in reversed(catalog.versions_of(item.id)):
            place = version.entry.item.place
            if place.has_same_paths(item.place) or (_is_large(item) and _is_moved_copy(item.place, place)):
                chain = catalog.chain(version)
                if chain and catalog.can_be_built_on(chain):
                    yield chain

    return _first_that_fits(source, item, chains(), catalog, kinds)


def _first_that_fits(
    source: Inventory, item: Item, chains: Iterator[Sequence[Version]], catalog: Catalog, kinds: Kinds
) -> "_Delta | None":
    for chain in chains:
        delta = _Delta(source, item, catalog.item(chain[0]), chain)
        if delta.suits_place() and kinds[item.kind].can_build_on(item, delta.base, delta.continues):
            return delta
        if delta.has_found_edit:  # looking for a version from before the edit would read the file again for each
            break
    return None


def _links_to_merge_onto(chain: Sequence[Version]) -> Iterator[Sequence[Version]]:
    """Yields the starts of a full chain that the next delta may build on, the longest first.

    A link stays while all that follows it is not many times its size. So a byte is sent again only a few times, however
    long the session grows, and the whole is only once it has grown manyfold.
    """
    later, kept = sum(link.size for link in chain), 0
    for link in reversed(chain):
        later -= link.size
        if later > _MERGE_RATIO * link.size or kept > MAX_DELTAS * 3 // 4:
            break
        kept += 1
    for length in range(kept, 0, -1):
        yield chain[-length:]


def _is_large(item: Item) -> bool:
    return item.size > limits.LARGE_TRANSCRIPT


def _is_moved_copy(place: Place, earlier: Place) -> bool:
    """Whether a session at `place` is a relocated copy of the one at `earlier`.

    It is not if the client has taken it to another folder: then its earlier lines still belong to the old one.
    """
    if (place.machine, place.config_dir) == (earlier.machine, earlier.config_dir):
        return False
    if not (place.project and earlier.project) or place.is_foreign or earlier.is_foreign:
        return False
    is_same_checkout = (place.root == place.main) == (earlier.root == earlier.main)
    return is_same_checkout and (place.relocations, place.inside) == (earlier.relocations, earlier.inside)


class _Delta:
    """Compares an item with one stored version of it. `chain` runs from that version back through its bases."""

    def __init__(self, source: Inventory, item: Item, base: Item, chain: Sequence[Version]) -> None:
        self._source, self._item, self.base, self.chain = source, item, base, chain
        self._is_same_place = item.place.has_same_paths(base.place)
        self._continuing: dict[str, bool] = {}
        self.has_found_edit = False

    def suits_place(self) -> bool:
        if self._is_same_place:
            return True
        keeps_foreign_prompts = HISTORY in self.base.files and HISTORY not in self._item.files
        return _is_moved_copy(self._item.place, self.base.place) and not keeps_foreign_prompts

    def continues(self, name: str) -> bool:
        """Whether a file begins with the base's, through its last turn."""
        if name not in self._continuing:
            self._continuing[name] = name in self._item.files and name in self.base.files and self._compare(name)
        return self._continuing[name]

    def addition(self, kinds: Kinds) -> Addition:
        changed = [name for name in self._item.files if not self._is_unchanged(name)]
        whole = [name for name in changed if not self.continues(name) or self._piece_name(name) in self._item.files]
        item = _with_hashes(self._source, self._item, whole)
        files, starts = {}, {}
        for name in changed:
            files[name] = item.files[name]
            if name not in whole:
                files[name], starts[name] = self._end_of(name), self.base.files[name].settled[0]
        return Addition(item, readable_entry(replace(item, files=files), kinds, item.title, starts), self.base.version)

    def _piece_name(self, name: str) -> str:
        """Returns what the end of a file is called in a bundle. Another file may have that name."""
        return f"{name}@{self.base.files[name].settled[0]}"

    def _goes_by_turns(self, name: str) -> bool:
        file, old = self._item.files[name], self.base.files[name]
        if not (file.outline and old.outline):
            return False
        return not (self._is_same_place and file.sha256 and old.sha256) or bool(old.stretches or file.stretches)

    def _is_unchanged(self, name: str) -> bool:
        file, old = self._item.files[name], self.base.files.get(name)
        if old is None:
            return False
        if not (file.outline and old.outline and self._goes_by_turns(name)):
            return (old.sha256, old.lineage) == (file.sha256, file.lineage)
        # Even an empty piece tells how the transcript begins at this place, by which a later edit shows.
        if name == TRANSCRIPT and not self._is_same_place:
            return False
        return _has_same_lines(file.outline, old.outline) and self.continues(name)

    def _compare(self, name: str) -> bool:
        file, old = self._item.files[name], self.base.files[name]
        new, known = file.outline, old.outline
        size, sha256 = old.settled
        if not size or (new is None) != (known is None) or (new and known and not _has_turns_of(new, known)):
            return False
        if descent(file.lineage, old.lineage) is not Descent.SAME and new:  # one of the two has text that was replaced
            return False
        if new and known and self._goes_by_turns(name):
            # A stretch ends with a whole line.
            if known.offset_after(known.turns) > old.size or new.offset_after(known.turns) > file.size:
                return False
            is_edited = self._is_edited(name, new, known.turns)
            self.has_found_edit |= is_edited
            return not is_edited
        if size > file.size or (new and known and not new.ends.startswith(known.ends)):
            return False
        return sha256 == self._sha256_of_start(name, size)

    def _is_edited(self, name: str, outline: Outline, turns: int) -> bool:
        """Whether a transcript no longer begins as it did when it was last pushed from this place, if it ever was.

        `turns` is how many the base has.
        """
        for link in self.chain:
            pushed = link.entry.item.files.get(name)
            if pushed is None or pushed.outline is None:
                continue
            if link.entry.item.place.has_same_paths(self._item.place):
                return not self._begins_as(name, pushed, outline.offset_after(turns))
            if not link.entry.starts.get(name):
                break
            turns -= pushed.outline.turns
        return False

    def _begins_as(self, name: str, pushed: File, size: int) -> bool:
        file = self._item.files[name]
        if pushed.settled_crc32 is None or file.settled_crc32 is None:
            return pushed.settled_sha256 == self._sha256_of_start(name, size)
        # A CRC can be carried on, so only what has been added is read.
        crc32, added = pushed.settled_crc32, file.settled[0] - size
        if added:
            with self._source.fetch([Want(self._item, name, size)]) as (content,):
                crc32 = crc32_of(sliced(content(), 0, added), crc32)
        return crc32 == file.settled_crc32

    def _sha256_of_start(self, name: str, size: int) -> str:
        settled_size, sha256 = self._item.files[name].settled
        if sha256 and size == settled_size:
            return sha256
        with self._source.fetch([Want(self._item, name)]) as (content,):
            return sha256_of(sliced(content(), 0, size))

    def _end_of(self, name: str) -> File:
        """Describes a file that continues the base's: its new turns, at the offsets that they get after the base's."""
        file, old = self._item.files[name], self.base.files[name]
        new, known = file.outline, old.outline
        if not (new and known):
            return file
        start = new.offset_after(known.turns)
        shift = known.offset_after(known.turns) - start
        added = replace(
            new,
            ids=new.ids[len(known.ids) :],
            times=new.times[len(known.times) :],
            ends=array("q", (end + shift for end in array("q", new.ends[len(known.ends) :]))).tobytes(),
            tail=tuple((line_hash, end + shift) for line_hash, end in new.tail),
            prompts=new.prompts[len(known.prompts) :],
        )
        if not self._goes_by_turns(name):
            return replace(file, outline=added)
        stretches = tuple(Stretch(each.end + shift, each.place) for each in file.stretches if each.end > start)
        return replace(file, size=file.size + shift, sha256="", outline=added, stretches=stretches)


def _has_turns_of(new: Outline, old: Outline) -> bool:
    return new.ids.startswith(old.ids) and new.times.startswith(old.times) and new.prompts.startswith(old.prompts)


def _has_same_lines(one: Outline, other: Outline) -> bool:
    has_same_tail = [line_hash for line_hash, _ in one.tail] == [line_hash for line_hash, _ in other.tail]
    return one.ids == other.ids and has_same_tail and one.ending == other.ending
