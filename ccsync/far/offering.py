"""The side of a link whose items travel. The other side can get at what has been offered, and at nothing else."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from ccsync.far import methods, wire
from ccsync.far.contents import Part, parts_of
from ccsync.far.link import Link
from ccsync.far.methods import Handle, Offered
from ccsync.files.interface import CHUNK
from ccsync.files.streams import batched
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.sender import Shared
from ccsync.model.inventory import Inventory, Want
from ccsync.model.items import GitState, Item, Session
from ccsync.model.snapshots import Work

T = TypeVar("T", bound=Item)

_SENT_UNASKED = 1 << 16  # descriptions of this size in all are not worth a round trip
_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")


class Offering:
    """Offers a source's items, and answers for them until it is closed."""

    def __init__(self, link: Link, source: Inventory) -> None:
        self._link, self._source = link, source
        self._items: dict[Handle, Item] = {}
        self._problems_told = self._notes_told = 0
        link.handle_stream(methods.DESCRIBE, self._describe)
        link.handle_stream(methods.FETCH, self._fetch)
        link.handle(methods.GIT_STATES, self._git_states)
        link.handle(methods.WITH_HASHES, self._with_hashes)
        link.handle(methods.SHARED_CODE, self._shared_code)
        link.handle(methods.PACK_CODE, self._pack_code)
        link.handle(methods.REMEMBER, self._remember)

    def close(self) -> None:
        self._items.clear()

    def offer(self, items: Iterable[Item], purpose: str) -> list[Offered]:
        """Makes items known to the other side. Those of one `purpose` take each other's place in its cache."""
        offered, room = {}, _SENT_UNASKED
        for position, item in sorted(enumerate(items), key=lambda pair: -pair[1].mtime):  # the newest have changed
            description = _description(item)
            handle = hashlib.sha256(description).digest()[:16]
            self._items[handle] = item
            fits = len(description) <= room
            room -= len(description) if fits else 0
            slot = f"{purpose} {item.id} {item.place.folder}"
            offered[position] = Offered(item.kind, handle, slot, description if fits else b"")
        self.tell_findings()
        return [offered[position] for position in sorted(offered)]

    def item(self, handle: Handle, kind: type[T]) -> T:
        item = self._items.get(handle)
        if not isinstance(item, kind):
            raise self._link.refusal("a request for something that was not offered")
        return item

    def tell_findings(self) -> None:
        """Passes on the problems and notes that the source has come by since the last time."""
        problems, notes = self._source.problems[self._problems_told :], self._source.notes[self._notes_told :]
        self._problems_told += len(problems)
        self._notes_told += len(notes)
        if problems or notes:
            failures = [(each.id, wire.Failure.of(each.error), each.part_of) for each in problems]
            self._link.post(methods.FINDINGS, (failures, notes))

    def _describe(self, handles: list[Handle]) -> Iterator[list[tuple[Handle, bytes]]]:
        described = [(handle, _description(self.item(handle, Item))) for handle in handles]
        yield from batched(described, lambda pair: len(pair[1]), CHUNK, len(described))

    def _fetch(self, asked: list[tuple[Handle, str, int]]) -> Iterator[Part]:
        wants = [self._want(*each) for each in asked]
        with self._source.fetch(wants) as contents:
            yield from parts_of(contents)

    def _want(self, handle: Handle, name: str, start: int) -> Want:
        item = self.item(handle, Item)
        file = item.files.get(name)
        if file is None or start < 0:
            raise self._link.refusal("a request for something that was not offered")
        if not start:  # the other side checks a whole file against its hash, and once is enough
            item = replace(item, files={name: replace(file, sha256="")})
        return Want(item, name, start)

    def _git_states(self, handles: list[Handle]) -> list[GitState | None]:
        return self._source.git_states([self.item(handle, Session) for handle in handles])

    def _with_hashes(self, asked: tuple[Handle, list[str]]) -> Offered:
        handle, names = asked
        return self.offer([self._source.with_hashes(_with_only(self.item(handle, Item), names))], "hashed")[0]

    def _shared_code(self, asked: tuple[Handle, list[str], list[Work]]) -> Shared:
        handle, commits, works = asked
        code = self.item(handle, Code)
        check_object_ids(self._link, commits, works)
        shared: Shared = code.sender.shared(code, commits, works)
        return shared

    def _pack_code(self, asked: tuple[Handle, Work | None, list[str]]) -> Offered:
        handle, base, without = asked
        code = self.item(handle, Code)
        check_object_ids(self._link, without, [base] if base else [])
        return self.offer([code.sender.packed(code, base, without)], "packed")[0]

    def _remember(self, exchanged: list[tuple[Handle, list[str] | None, GitState | None]]) -> None:
        items = []
        for handle, names, git in exchanged:
            item = self.item(handle, Item)
            check_object_ids(self._link, [git.commit] if git and git.commit else [], [])
            items.append(replace(item if names is None else _with_only(item, names), git=git))
        self._source.remember(items)
        self.tell_findings()


def check_object_ids(link: Link, commits: Sequence[str], works: Sequence[Work]) -> None:
    """Raises unless all of this can be given to git without passing for an option."""
    ids = [*commits, *(each for work in works for each in (work.head or work.tree, work.staged, work.tree))]
    if not all(map(_OBJECT_ID.fullmatch, ids)):
        raise link.refusal("code that is not described in git's terms")


def _with_only(item: Item, names: Sequence[str]) -> Item:
    return replace(item, files={name: item.files[name] for name in names if name in item.files})


def _description(item: Item) -> bytes:
    if isinstance(item, Code):
        item = replace(item, sender=item.sender is not None)
    return wire.encode(item)
