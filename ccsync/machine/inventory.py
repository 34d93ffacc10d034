"""What is in a machine's config directory."""

import contextlib
import copy
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from ccsync.claude.client_state import Servers
from ccsync.errors import Busy, ItemError, to_user_error
from ccsync.files.interface import Stat
from ccsync.files.spool import Spool
from ccsync.files.streams import raising, sliced
from ccsync.machine.exclusions import Exclusions
from ccsync.machine.listing import Listing
from ccsync.machine.machine import Machine
from ccsync.machine.merge_bases import Exchanged
from ccsync.machine.projects import Projects
from ccsync.machine.prompt_history import PromptHistory
from ccsync.machine.reader import Care, ReadRequest
from ccsync.machine.record_log import encoded
from ccsync.machine.repositories import Repositories
from ccsync.machine.session_records import SessionRecords
from ccsync.machine.sessions import SessionFinder
from ccsync.machine.settings import MachineSettings
from ccsync.machine.sync_state import FOLLOWING, SyncState
from ccsync.machine.trash import Trash
from ccsync.machine.walker import Found
from ccsync.model.inventory import Advance, ChangeMark, Collector, Content, Inventory, ItemT, Location, Want
from ccsync.model.items import File, GitState, Item, Session, sessions_among
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.model.place import Place, join
from ccsync.model.presence import Presence
from ccsync.model.records import FILE
from ccsync.model.request import Selection
from ccsync.model.results import Note, Problem
from ccsync.model.text import count_text, names_text

if TYPE_CHECKING:
    from ccsync.machine.clones import Clones


class MachineInventory(Inventory):
    """A config directory at one moment. The kinds collect their items from its parts, and plan against them."""

    sessions_at_once = 1000  # their outlines are in memory together
    can_order_purge = True
    exclusions: Exclusions

    def __init__(
        self, machine: Machine, *, transcripts_only: bool = False, care: Care = "usual", is_for_writing: bool = False
    ) -> None:
        """`transcripts_only` is enough for showing sessions."""
        super().__init__(machine.label, machine.url, machine.cache.folder)
        self.files, self.base = machine.files, machine.base
        self.cache = machine.cache
        self.registry = machine.registry
        self.trash = Trash(self.files, self.base)
        self.reader = machine.new_reader(care)
        self.spool = self.reader.spool  # for bytes that are needed until the machine is closed
        self._machine = machine
        self._transcripts_only = transcripts_only
        is_lazy = care == "quick" and not self.files.remote
        self._make_listing = partial(Listing, self.files, self.base, is_lazy=is_lazy, is_for_writing=is_for_writing)
        self._clones = cache(self._open_clones)
        self._clones_lock = threading.Lock()
        listing = self._look_at_state()
        self.repositories = Repositories(self.files, self.base, self.sync_state, machine.ssh_aliases)
        self.projects = Projects(self.files, self.base, self.repositories, machine.fixed_folder)
        self._look_at_sessions(listing)
        self.exclusions = Exclusions(
            self.files, self.base, self.sync_state, self.repositories, self._sessions, machine.config
        )

    def _look_at_state(self) -> Listing | None:
        """Returns another machine's listing. That is made at once, since it tells which files are worth asking for."""
        listing = self._make_listing() if self.files.remote else None
        listed = listing.areas["ccsync"] if listing else None
        self.sync_state = SyncState(self.files, self.base, self.cache, self.problems, listed)
        self.session_records = SessionRecords(self.sync_state, self.reader, is_remote=self.files.remote)
        return listing

    def _look_at_sessions(self, listing: Listing | None) -> None:
        self.settings = MachineSettings(self.files, self.base)
        self._sessions = SessionFinder(
            self.files,
            self.base,
            self.reader,
            self.projects,
            self.settings,
            (lambda: listing) if listing else self._make_listing,
            transcripts_only=self._transcripts_only,
        )
        self._history = cache(self._open_history)
        self._open_sessions = cache(self._find_open_sessions)

    def rescan(self, *, with_projects: bool = False) -> Self:
        """Returns a new inventory for the rest of the same transfer. The two share their problems and notes.

        The projects' folders are looked at again only `with_projects`, as after a clone.
        """
        later = copy.copy(self)
        if with_projects:
            later.projects = Projects(self.files, self.base, self.repositories, self._machine.fixed_folder)
        later._look_at_sessions(later._look_at_state())
        return later

    def with_settings(self, contents: Mapping[str, bytes]) -> Self:
        """Returns the inventory as it will be once these settings files have been written."""
        later = copy.copy(self)
        later.settings = self.settings.with_files(contents)
        return later

    def report(self, error: Exception) -> None:
        """Names a file that cannot be read or written, in the run's result."""
        self.problems.append(Problem("", to_user_error(error)))

    # Its parts

    @property
    def listing(self) -> Listing:
        return self._sessions.listing

    @property
    def history(self) -> PromptHistory:
        return self._history()

    def _open_history(self) -> PromptHistory:
        path = join(self.base.style, self.base.config_dir, HISTORY)
        may_copy = not (self.files.remote and self.exclusions.patterns())
        return PromptHistory(self.files, path, self.cache, self.problems, may_copy=may_copy)

    @property
    def clones(self) -> "Clones":
        with self._clones_lock:
            return self._clones()

    def _open_clones(self) -> "Clones":
        from ccsync.machine.clones import Clones  # only code needs it, and other runs start sooner without

        return Clones(self.files, self.base, self._machine.reached_by)

    def known_projects(self) -> list[Place]:
        """Returns the projects that have sessions, and those that the client has opened."""
        return self._sessions.known_projects()

    def projects_for(self, selection: Selection) -> list[Place]:
        """Returns the projects among which to look for what goes with a selection."""
        if self.is_here and selection.request.is_of_a_turn:
            return list({session.place for session in selection.sessions if session.place.project})
        return self.known_projects()

    def places(self) -> set[Place]:
        """Returns the places that have sessions."""
        return self._sessions.places()

    def servers_of(self, project: str) -> Servers:
        """Returns a project's own MCP servers, or with no project the user's."""
        return self.settings.client_state.servers(project and (self.projects.place_of(project).client_root or project))

    def describe(self, files: Sequence[Found], *, hashed: bool = True) -> list[File | Exception]:
        """Describes each file, or returns why it cannot be read. Another machine's are read only for a hash."""
        return self.reader.describe([ReadRequest(found, hashed=hashed) for found in files])

    def could_not_read(self, path: str) -> bool:
        """Whether there is a file whose content nothing has seen, and which therefore must not be replaced."""
        return path in self.reader.failed

    # What is open

    @property
    def open_sessions(self) -> Mapping[str, Busy]:
        """The sessions that a client had open, each with the reason that it must wait."""
        return self._open_sessions()

    def _find_open_sessions(self) -> dict[str, Busy]:
        has_registry = self.listing.areas["sessions"] or self.listing.path("sessions") in self.listing.unreadable
        return self.open_now() if has_registry else {}

    def open_now(self) -> dict[str, Busy]:
        """Asks the registry again, for the check that comes right before a write."""
        return self.registry.open_sessions(self.listing, self.sync_state, self._machine.reload)

    @property
    def follows(self) -> bool:
        """Whether ccsync's service is watching the open sessions here, and so takes what comes into the inbox."""
        return FOLLOWING in self.listing.areas["ccsync"]

    def presences(self) -> list[Presence]:
        """Returns what is open on another machine, or on those that have pushed to this one."""
        said = self.sync_state.presences()
        if not self.url:
            return said
        return [self.registry.presence(), *(replace(each, sessions={}) for each in said if each.handed)]

    # Sessions

    def locations(self, ids: Collection[str] | None = None) -> list[Location]:
        return self._sessions.locations(ids)

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        sessions, problems = self._sessions.sessions(ids, self.open_sessions)
        self.problems.extend(problems)
        while self._sessions.unfollowed_links:
            link, why = self._sessions.unfollowed_links.popitem()
            self.notes.append(Note(f"{link} stays on {self.label}, since it is a link {why}."))
        return sessions

    def shared_sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        withheld = self._withheld(ids)
        if not withheld:
            return self.sessions(ids)
        count = count_text(len(withheld), "session")
        projects = names_text({place.main for place in withheld.values()})
        note = Note(f"`exclude` on {self.label} leaves out {count} of {projects}. One travels if you give its id.")
        if note not in self.notes:
            self.notes.append(note)
        return self.sessions({session_id for session_id, _ in self.locations(ids)} - withheld.keys())

    def _withheld(self, ids: Collection[str] | None = None) -> dict[str, Place]:
        """Returns the sessions that it excludes, if it is another machine."""
        if not (self.url and self.exclusions.patterns()):
            return {}
        locations = self.locations(ids)
        excluded = self.exclusions.among(place for _, place in locations)
        return {session_id: place for session_id, place in locations if place in excluded}

    def conflict_copies(self, sessions: Iterable[Session]) -> list[Session]:
        """Returns more copies of these sessions, which the client does not read, and which are never written to."""
        copies, problems = self._sessions.conflict_copies(sessions)
        self.problems.extend(problems)
        return copies

    def excluded_folders(self) -> set[str]:
        """Returns the names of the excluded projects' folders in the config directory."""
        if not self.exclusions.patterns():
            return set()
        places = self.places()
        unused = self.listing.folders.keys() - {place.folder for place in places}
        places.update(replace(self.base, folder=folder) for folder in unused)
        return {place.folder for place in self.exclusions.among(places)}

    def report_unreadable_projects(self, directory: str) -> None:
        # Nothing tells which of another machine's folders stands for a directory of this one.
        self.problems.extend(self._sessions.unreadable_projects("" if self.url else directory))

    def change_marks(self) -> dict[str, list[ChangeMark]]:
        marks = {}
        for session_id, files in self.listing.own_files(self.listing.transcripts.keys() - self._withheld()).items():
            marks[session_id] = [(path.encode("utf-8", "replace"), stat.size, stat.mtime) for path, stat in files]
        return marks

    def save_memory(self) -> None:
        self._machine.save_cache()

    def describing_size(self, ids: Collection[str]) -> int:
        if not self.files.remote:
            return 0
        return sum(found.stat.size for each in ids for found in self.listing.transcripts[each].values())

    # Sending

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        return kind.collect(self, selection)

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        return self.projects.git_states([session.place for session in sessions])

    def with_hashes(self, item: ItemT) -> ItemT:
        """Reads the files that are known without a hash, as a transcript is that ccsync itself wrote."""
        unhashed = {name: file for name, file in item.files.items() if not file.sha256}
        requests = []
        for name, file in unhashed.items():
            found = Found(file.path, Stat("file", file.size, file.mtime))
            folder = item.place.folder if name == TRANSCRIPT else ""
            requests.append(ReadRequest(found, transcript=file.outline is not None, folder=folder, hashed=True))
        files = dict(item.files)
        for name, described in zip(unhashed, self.reader.describe(requests), strict=True):
            if isinstance(described, Exception):
                raise described
            files[name] = replace(described, lineage=files[name].lineage, rewritten=files[name].rewritten)
        return replace(item, files=files)

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> Iterator[list[Content]]:
        files = [(item.files[name], start) for item, name, start in wants]
        with Spool(advance=advance) as spool:
            on_disk = iter(self.reader.fetch([(file, start) for file, start in files if _is_on_disk(file)], spool))
            yield [next(on_disk) if _is_on_disk(file) else _generated(file, start) for file, start in files]

    def remember(self, exchanged: Sequence[Item]) -> None:
        origins: dict[str, tuple[str, str]] = {}
        for item in exchanged:
            commit = item.git.commit if item.git else ""
            self.repositories.note_travelled(item.place, commit)
            if item.place.origin:
                origins.update(dict.fromkeys(item.records() or [item.id], (item.place.origin, commit)))
        self._remember_files(exchanged)
        with contextlib.suppress(OSError):  # a source may be read-only
            self.sync_state.records.save(self.session_records.of(sessions_among(exchanged)))
            self.sync_state.save_origins(origins)
            self.repositories.save()

    def _remember_files(self, items: Sequence[Item]) -> None:
        """Records the versions that these items' files have, and their lines."""
        log, records, versions = self.sync_state.records, dict[str, bytes](), []
        for item in items:
            records.update((FILE + path, encoded(record)) for path, record in item.records().items())
            for name, file in item.files.items():
                if (
                    file.lineage
                    and item.merges_by_line(name)
                    and records.get(FILE + file.path) != log.raw(FILE + file.path)
                ):
                    versions.append(Exchanged(file.path, file.lineage, file.sha256, b"" if file.is_deleted else None))
        with contextlib.suppress(OSError):  # the cost is a collision in place of an update
            log.save(records)
            self.sync_state.bases.add(versions)


def _is_on_disk(file: File) -> bool:
    return bool(file.path) and file.generated is None


def _generated(file: File, start: int) -> Content:
    if file.generated is None:
        return raising(ItemError("it has not arrived yet"))  # in the second half of a dry run of `sync`
    return lambda: sliced(file.generated(), start, file.size)
