"""What the machine at the other end of a link holds."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ccsync.cache import Table
from ccsync.errors import ItemError, to_user_error
from ccsync.far import methods
from ccsync.far.contents import received
from ccsync.far.descriptions import CachedDescription, Descriptions
from ccsync.far.link import Link, Method
from ccsync.far.methods import End, Offered
from ccsync.far.offering import check_object_ids
from ccsync.far.wire import Failure
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import checked, raising
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.sender import Shared
from ccsync.model.inventory import Advance, Collector, Content, Inventory, ItemT, Location, Want
from ccsync.model.items import GitState, Item, Session
from ccsync.model.place import Place
from ccsync.model.presence import Presence
from ccsync.model.request import Selection
from ccsync.model.results import Note, Problem
from ccsync.model.snapshots import Work

_IN_MEMORY = 40 << 20


class LinkedInventory(Inventory):
    """Asks the other side. The near side answers only about the items that it has pushed."""

    can_order_purge = True

    def __init__(self, link: Link, url: str, descriptions: Table[CachedDescription], cache_folder: Path | None) -> None:
        super().__init__(link.peer, url, cache_folder)
        self.link = link
        self.has_posted = False  # something that the other side may still be writing
        self.told_git_states: dict[bytes, GitState | None] = {}  # by handle
        self.told_ends: dict[tuple[bytes, str], End] = {}  # by handle and name
        self._descriptions = Descriptions(link, descriptions, self.problems)
        self._offers: tuple[Selection, list[Item]] | None = None
        self._locations: list[Location] | None = None
        link.handle(methods.FINDINGS, self._note_findings)

    def items(self, offered: Sequence[Offered]) -> list[Item]:
        items = self._descriptions.items(offered)
        return [
            replace(item, sender=self if item.sender else None) if isinstance(item, Code) else item for item in items
        ]

    def release(self) -> None:
        """Lets go of all that it has been told. The service makes many pushes over one link."""
        self._descriptions.release()
        for told in (self.problems, self.notes, self.told_git_states, self.told_ends):
            told.clear()

    def _note_findings(self, findings: tuple[list[tuple[str, Failure, str]], list[Note]]) -> None:
        failures, notes = findings
        self.problems += [Problem(key, to_user_error(failure.error()), part_of) for key, failure, part_of in failures]
        self.notes += notes

    # Looking

    def locations(self) -> list[Location]:
        if self._locations is None:
            self._locations = self.link.call(methods.LOCATIONS, None)
            self._descriptions.check_places([place for _, place in self._locations])
        return self._locations

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        return self._sessions(methods.SESSIONS, ids)

    def shared_sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        return self._sessions(methods.SHARED_SESSIONS, ids)

    def _sessions(self, method: Method[list[str] | None, list[Offered]], ids: Collection[str] | None) -> list[Session]:
        offered = self.link.call(method, None if ids is None else list(ids))
        found = [item for item in self.items(offered) if isinstance(item, Session)]
        return found if ids is None else [session for session in found if session.id in ids]

    def report_unreadable_projects(self, directory: str) -> None:
        self.link.post(methods.REPORT_UNREADABLE, None)

    def presences(self) -> list[Presence]:
        return self.link.call(methods.PRESENCES, None)

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        if self._offers is None or self._offers[0] is not selection:  # all kinds come in one round trip
            self.link.handle(methods.IN_CURRENT_PROJECT, partial(self._in_current_project, selection))
            offered = self.link.call(methods.OFFER, (selection.request, [each.handle for each in selection.sessions]))
            self._offers = selection, self.items(offered)
        # As from a bundle, only what was asked for is taken.
        items = [item for item in self._offers[1] if isinstance(item, kind.item_type)]
        if not kind.item_type.is_primary:
            return kind.pick(items, selection)
        ids = {session.id for session in selection.sessions}
        return [item for item in items if item.id in ids]

    def _in_current_project(self, selection: Selection, places: list[Place]) -> list[bool]:
        self._descriptions.check_places(places)
        return selection.in_current_project(places)

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        handles, told = [session.handle for session in sessions], self.told_git_states
        if all(handle in told for handle in handles):
            states = [told[handle] for handle in handles]
        else:
            states = self.link.call(methods.GIT_STATES, handles)
        if len(states) != len(sessions) or any(state and "\0" in state.branch for state in states):
            raise self.link.refusal("code that is not described in git's terms")
        check_object_ids(self.link, [state.commit for state in states if state and state.commit], [])
        return states

    # Taking

    def with_hashes(self, item: ItemT) -> ItemT:
        if all(file.sha256 for file in item.files.values()):
            return item
        hashed = self._only(self.link.call(methods.WITH_HASHES, (item.handle, list(item.files))), item)
        return replace(item, files={name: hashed.files[name] for name in item.files})

    def download_size(self, wants: Sequence[Want]) -> int:
        return sum(item.files[name].size - start for item, name, start in wants)

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> Iterator[list[Content]]:
        told = [self._told(want) for want in wants]
        asked = [(item.handle, name, start) for item, name, start in wants]
        sizes = [max(item.files[name].size - start, 0) for item, name, start in wants]
        with Spool(_IN_MEMORY, advance) as spool:
            if None in told:
                found = received(self.link.stream(methods.FETCH, asked), sizes, spool, self.link)
            else:
                found = [spool.keep([data or b""]) for data in told]
            yield [self._content(*each) for each in zip(wants, sizes, found, strict=True)]

    def _told(self, want: Want) -> bytes | None:
        end = self.told_ends.get((want.item.handle, want.name))
        return end.data[want.start - end.start :] if end and end.start <= want.start else None

    def _content(self, want: Want, size: int, found: Spooled | Exception) -> Content:
        if isinstance(found, Exception):
            return raising(found)
        sha256 = "" if want.start else want.item.files[want.name].sha256
        mismatch = ItemError(f"{want.name} changed on {self.label} while it was being read", "Run the command again.")
        return lambda: checked(found(), size, sha256, mismatch)

    def remember(self, exchanged: Sequence[Item]) -> None:
        # The names tell which files of a set went through. A session goes whole.
        told = [(each.handle, None if isinstance(each, Session) else list(each.files), each.git) for each in exchanged]
        if told:
            self.has_posted = True
            self.link.post(methods.REMEMBER, told)

    # As the Packer of its code

    def shared(self, code: Code, commits: Sequence[str], works: Sequence[Work]) -> Shared:
        shared = self.link.call(methods.SHARED_CODE, (code.handle, list(commits), list(works)))
        check_object_ids(self.link, [*shared.history, *shared.commits], [])
        return shared

    def packed(self, code: Code, base: Work | None, without: Sequence[str]) -> Code:
        packed = self._only(self.link.call(methods.PACK_CODE, (code.handle, base, list(without))), code)
        code = replace(code, files=packed.files, pushed_parents=packed.pushed_parents, handle=packed.handle)
        check_object_ids(self.link, code.pushed_parents, [])
        return code

    def _only(self, offered: Offered, earlier: ItemT) -> ItemT:
        """Returns a new description of an item."""
        for item in self.items([offered]):
            if isinstance(item, type(earlier)) and item.files.keys() >= earlier.files.keys():
                return item
        raise ItemError(f"{self.label} has described it in two ways", "Run the command again.")
