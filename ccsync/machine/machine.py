"""A machine's Claude config directory, to read and to write. Only its `Files` know whether it is this machine."""

import contextlib
import logging
import secrets
import socket
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ccsync.claude.client_state import CLIENT_STATE, ClientState, Servers
from ccsync.claude.settings import cleanup_days
from ccsync.errors import Busy, CcsyncError, ItemError, to_user_error
from ccsync.files.interface import Files, Stat, read_whole
from ccsync.files.locks import WAIT_SECONDS, StillBusy, locked
from ccsync.files.mounted import MountedFiles
from ccsync.files.private import load_cached, machine_cache, name_for, private_folder, save_cached
from ccsync.files.spool import Spool
from ccsync.files.streams import in_threads, raising, sliced
from ccsync.machine.edits import Stamp, Transaction, stamp_of
from ccsync.machine.exclusions import Exclusions, OwnConfig
from ccsync.machine.inventory import Inventory
from ccsync.machine.journal import Journal
from ccsync.machine.listing import Found, Listing
from ccsync.machine.liveness import Client, Registry, Reload
from ccsync.machine.prompt_history import PromptHistory
from ccsync.machine.reader import Reader, ReadRequest
from ccsync.machine.repositories import Repositories
from ccsync.machine.settings import MachineSettings
from ccsync.machine.sync_state import FOLLOWING, LINEAGE, SyncState
from ccsync.model.endpoint import Advance, Collector, Content, ItemT, Location, Progress, Want
from ccsync.model.items import File, GitState, Item, Session
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.model.place import Place, join
from ccsync.model.presence import Presence
from ccsync.model.request import Selection
from ccsync.model.results import Note, Problem
from ccsync.model.text import count_text, names_text

# What only writing and git need is imported when it is used, so that looking starts sooner.
if TYPE_CHECKING:
    from ccsync.git.repository import Repository
    from ccsync.machine.clones import Clones
    from ccsync.machine.commit import Target
    from ccsync.machine.lease import Lease
    from ccsync.machine.races import Change

log = logging.getLogger(__name__)


class Machine:
    """Offers what is in the directory as a source, and gives the kinds what they need to read and change it."""

    def __init__(
        self,
        files: Files,
        base: Place,
        url: str,
        progress: Progress,
        fixed_folder: str = "",
        config: OwnConfig | None = None,
    ) -> None:
        """`base` is a place with no project. `url` is empty for this machine.

        `fixed_folder` is CLAUDE_CODE_PROJECT_DIR_NAME, where that is in effect. `config` is given for the machine that
        the command runs on.
        """
        self.files, self.base, self.label = files, base, base.machine
        self.url: str | None = url  # as the user's command names it, which may have been given on another machine
        self._reached_by = url  # by this process
        self.problems: list[Problem] = []
        self.notes: list[Note] = []
        self.open_sessions: dict[str, Busy] = {}  # as `sessions` last found them
        self.reload: Reload | None = None
        self.config_dir_doubt: CcsyncError | None = None  # if its client may be using another directory
        self._entries: dict[str, list[str]] = {}  # of the folders above projects
        self.sync_state = SyncState(files, base, self.report, self._may_have_state_file)
        self._fixed_folder = fixed_folder
        self._cache = machine_cache(url) / name_for(base.config_dir)
        self._progress = progress
        self._reader = Reader(files, self._cache / "files", progress)
        self.settings = MachineSettings(files, base)
        self.repositories = Repositories(files, base, self.sync_state, self.repository)
        self._inventory = Inventory(files, base, self._reader, self.settings, self.repositories)
        self._config = config
        self.exclusions = self._new_exclusions()
        self._registry = Registry(files, base, self.sync_state.arrivals)
        self._clones: Clones | None = None
        self._clones_lock = threading.Lock()
        self._lease: Lease | None = None
        self._unchecked: list[Change] = []

    def _new_exclusions(self) -> Exclusions:
        return Exclusions(self.files, self.base, self.sync_state, self.repositories, self.known_projects, self._config)

    def close(self) -> None:
        self._reader.close()
        self.files.close()

    def report(self, error: Exception) -> None:
        """Names a file that cannot be read or written, in the run's result."""
        self.problems.append(Problem("", to_user_error(error)))

    def _may_have_state_file(self, name: str) -> bool:
        """Spares another machine a round trip, and this one its listing."""
        return not self.files.remote or name in self.listing.areas["ccsync"]

    # Looking

    @property
    def listing(self) -> Listing:
        return self._inventory.listing

    @property
    def spool(self) -> Spool:
        """For bytes that are needed until the machine is closed."""
        return self._reader.spool

    @cached_property
    def history(self) -> PromptHistory:
        path = join(self.base.style, self.base.config_dir, HISTORY)
        may_copy = not (self.files.remote and self.exclusions.patterns())
        return PromptHistory(self.files, path, self._cache / "history", self.report, may_copy=may_copy)

    @property
    def cleanup_days(self) -> float:
        """After how many days Claude Code deletes a session here."""
        return cleanup_days(self.settings.user)

    @cached_property
    def client_state(self) -> ClientState:
        """What `.claude.json` says. ccsync never writes that file."""
        beside = join(self.base.style, self.base.home if self.has_usual_folder else self.base.config_dir, CLIENT_STATE)
        try:
            return ClientState(beside, read_whole(self.files, beside) or b"")
        except OSError as error:
            return ClientState(beside, b"", error)

    def servers_of(self, project: str) -> Servers:
        """Returns a project's own MCP servers, or with no project the user's."""
        return self.client_state.servers(project and (self.place_of(project).client_root or project))

    @cached_property
    def has_usual_folder(self) -> bool:
        """Whether the config directory is the one that the client uses without CLAUDE_CONFIG_DIR."""
        actual, usual = self.files.resolve([self.base.config_dir, join(self.base.style, self.base.home, ".claude")])
        return actual == usual

    def prefetch(self) -> None:
        """Reads what every transfer to this machine will ask for."""
        if LINEAGE in self.listing.areas["ccsync"]:
            self.sync_state.lineage("")

    def refresh(self) -> None:
        """Forgets what has been seen, since the files may have changed."""
        self._inventory.refresh()
        self.sync_state.refresh()
        vars(self).pop("history", None)
        vars(self).pop("client_state", None)

    def refresh_checkouts(self) -> None:
        """Forgets what has been seen of the projects' folders, after some were cloned."""
        self.settings.refresh()
        self._inventory.forget_checkouts()

    def start_afresh(self) -> None:
        """Saves what it has read and takes up what other runs have, for a connection that stays open for long."""
        self._reader.close()
        self._reader = Reader(self.files, self._cache / "files", self._progress)
        self.settings = MachineSettings(self.files, self.base)
        self.repositories = Repositories(self.files, self.base, self.sync_state, self.repository)
        self._inventory = Inventory(self.files, self.base, self._reader, self.settings, self.repositories)
        self.exclusions = self._new_exclusions()
        self.problems.clear()
        vars(self).pop("history", None)

    def refresh_sessions(self) -> None:
        """Forgets only the listing. Within one run, that is all that a write makes wrong."""
        self._inventory.refresh()

    def read_transcripts_only(self) -> None:
        """Leaves the other files out of its sessions from now on. That is enough to show them, and far quicker."""
        self._inventory.transcripts_only = True

    def read_all(self) -> None:
        """Reads every transcript that has grown from its start, from now on, and so finds an edit in the middle."""
        self._reader.reads_all = True

    def running(self) -> dict[str, Busy]:
        """Returns the sessions that a client has open now, each with the reason that it must wait."""
        return self._registry.open_sessions(self.listing, self.reload)

    def clients(self) -> list[Client]:
        return self._registry.clients()

    def presence(self, machine_id: str = "") -> Presence:
        """Returns what is open now. A registry that cannot be read is named wherever it holds something up."""
        clients = []
        with contextlib.suppress(OSError):
            clients = self.clients()
        return Presence(machine_id, self.label, time.time(), {each.session_id: each.status for each in clients})

    def presences(self) -> list[Presence]:
        """Returns what is open on another machine, or on those that have pushed to this one."""
        return [self.presence()] if self.url else self.sync_state.presences(self.listing.areas["ccsync"])

    @property
    def follows(self) -> bool:
        """Whether ccsync's hooks are watching the open sessions here, and so take what comes into the inbox."""
        return FOLLOWING in self.listing.areas["ccsync"]

    def locations(self, ids: Collection[str] | None = None) -> list[Location]:
        return self._inventory.locations(ids)

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        has_registry = self.listing.areas["sessions"] or self.listing.path("sessions") in self.listing.unreadable
        self.open_sessions = self.running() if has_registry else {}
        sessions, problems = self._inventory.sessions(ids, self.open_sessions)
        self.problems += problems
        while self._inventory.unfollowed_links:
            link, why = self._inventory.unfollowed_links.popitem()
            self.notes.append(Note(f"{link} stays on {self.label}, since it is a link {why}."))
        return sessions

    def shared_sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        withheld = self.withheld(ids)
        if not withheld:
            return self.sessions(ids)
        count, projects = count_text(len(withheld), "session"), names_text({each.main for each in withheld.values()})
        note = Note(f"`exclude` on {self.label} leaves out {count} of {projects}. One travels if you give its id.")
        if note not in self.notes:
            self.notes.append(note)
        return self.sessions({session_id for session_id, _ in self.locations(ids)} - withheld.keys())

    def withheld(self, ids: Collection[str] | None = None) -> dict[str, Place]:
        """Returns the sessions that it excludes, if it is another machine."""
        locations = self.locations(ids) if self.url and self.exclusions.patterns() else []
        excluded = self.exclusions.among(place for _, place in locations) if locations else set()
        return {session_id: place for session_id, place in locations if place in excluded}

    def conflict_copies(self, sessions: Iterable[Session]) -> list[Session]:
        """Returns more copies of these sessions, which the client does not read, and which are never written to."""
        copies, problems = self._inventory.conflict_copies(sessions)
        self.problems += problems
        return copies

    def report_unreadable_projects(self, directory: str) -> None:
        # Nothing tells which of another machine's folders stands for a directory of this one.
        self.problems += self._inventory.unreadable_projects("" if self.url else directory)

    def place_of(self, project: str) -> Place:
        """Returns where a session of this project belongs."""
        return self.places_of([project])[project]

    def places_of(self, projects: Iterable[str]) -> dict[str, Place]:
        places = self._inventory.places_of(projects)
        return {path: replace(place, folder=self._fixed_folder or place.folder) for path, place in places.items()}

    def real_projects(self, paths: Sequence[str]) -> list[str]:
        """Returns each path as a client that is started there records it: with links resolved, and spelt as on disk."""
        real, naming = self.files.resolve(paths), self.base.naming
        if not self.base.macos:  # on Windows, resolving has set the case right
            return real
        above = {str(parent) for path in real for parent in PurePosixPath(path).parents} - self._entries.keys()
        for folder, listing in zip(above, self.files.list_folders(list(above)), strict=True):
            self._entries[folder] = [] if isinstance(listing, OSError) else list(listing)
        return [naming.composed(str(self._as_on_disk(PurePosixPath(path)))) for path in real]

    def _as_on_disk(self, path: PurePosixPath) -> PurePosixPath:
        if not path.name:
            return path
        return self._as_on_disk(path.parent) / self.base.naming.as_listed(path.name, self._entries[str(path.parent)])

    def can_see(self, path: str) -> bool:
        """Whether it can be told what is at a path. A `dir://` remote may have nothing else in reach."""
        return not isinstance(self.files, MountedFiles) or self.files.is_mounted(path)

    def known_projects(self) -> list[Place]:
        """Returns the projects that have sessions, and those that the client has opened."""
        with_sessions = {place for _, place in self.locations()}
        opened = set(self.client_state.projects) - {place.client_root for place in with_sessions}
        return list({*with_sessions, *self._inventory.places_of(opened).values()})

    def excluded_folders(self) -> set[str]:
        """Returns the names of the excluded projects' folders in the config directory."""
        if not self.exclusions.patterns():
            return set()
        places = {place for _, place in self.locations()}
        unused = self.listing.folders.keys() - {place.folder for place in places}
        places.update(replace(self.base, folder=folder) for folder in unused)
        return {place.folder for place in self.exclusions.among(places)}

    def describe(self, files: Sequence[Found], *, hashed: bool = True) -> list[File | Exception]:
        """Describes each file, or returns why it cannot be read. Another machine's are read only for a hash."""
        return self._reader.describe([ReadRequest(found, hashed=hashed) for found in files])

    def could_not_read(self, path: str) -> bool:
        """Whether there is a file whose content nothing has seen, and which therefore must not be replaced."""
        return path in self._reader.failed

    def look_for_leftovers(self, ids: Collection[str]) -> None:
        """Lists the folders of sessions that have no transcript here, for `leftover_at`."""
        self._inventory.look_for_leftovers(ids)

    def leftover_at(self, path: str) -> Stamp | None:
        """Returns a file that was seen though it is no part of a session, such as one from a run that was stopped."""
        found = self.listing.seen(path)
        return stamp_of(found) if found and found.kind == "file" and not self.could_not_read(path) else None

    # Checkouts

    @property
    def clones(self) -> "Clones":
        from ccsync.machine.clones import Clones

        with self._clones_lock:
            self._clones = self._clones or Clones(self.files, self.base, self._reached_by)
            return self._clones

    def repository(self, checkout: str) -> "Repository":
        from ccsync.git.repository import Repository

        return Repository(self.files, checkout, self.label)

    def is_in_mid_turn(self, checkout: str, others: Collection[str]) -> bool:
        """Whether a client is working in a checkout. `others` are the repository's other ones, which may lie in it."""
        naming = self.base.naming
        inner = [other for other in others if naming.parts_below(other, checkout)]
        for folder in self.files.resolve(self._registry.folders_in_mid_turn()):
            if naming.parts_below(folder, checkout) is not None:
                if all(naming.parts_below(folder, other) is None for other in inner):
                    return True
        return False

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        folders = list({session.place.checkout for session in sessions if session.place.project})
        marks = self.files.stat([join(self.base.style, folder, ".git") for folder in folders])
        checkouts = [folder for folder, mark in zip(folders, marks, strict=True) if mark]
        found = in_threads(lambda path: self.repository(path).state(), checkouts, 4)
        states = dict(zip(checkouts, found, strict=True))
        return [states.get(session.place.checkout) for session in sessions]

    def earlier_origin(self, key: str, place: Place) -> str:
        """Returns the origin that a session or file has travelled with, if its folder now holds another repository.

        Containers that share a config directory mount one repository after another at the same path.
        """
        origin, commit = self.sync_state.recorded_origin(key) if place.origin else ("", "")
        if not origin or replace(place, origin=origin).repository == place.repository:
            return ""
        return (
            "" if commit and self.repositories.has_commit(place.root, commit) else origin
        )  # with that commit, it was renamed

    # As a source

    def offer(self, kind: Collector[ItemT], selection: Selection) -> list[ItemT]:
        return kind.collect(self, selection)

    def download_size(self, wants: Sequence[Want]) -> int:
        return 0

    def with_hashes(self, item: ItemT) -> ItemT:
        """Reads the files that are known without a hash, as a transcript is that ccsync itself wrote."""
        unhashed = {name: file for name, file in item.files.items() if not file.sha256}
        requests = []
        for name, file in unhashed.items():
            found = Found(file.path, Stat("file", file.size, file.mtime))
            folder = item.place.folder if name == TRANSCRIPT else ""
            requests.append(ReadRequest(found, transcript=file.outline is not None, folder=folder, hashed=True))
        files = dict(item.files)
        for name, described in zip(unhashed, self._reader.describe(requests), strict=True):
            if isinstance(described, Exception):
                raise described
            files[name] = described
        return replace(item, files=files)

    def remember(self, exchanged: Sequence[Item]) -> None:
        for item in exchanged:
            for path, lineage in item.lineages().items():
                self.sync_state.set_lineage(path, lineage)
            self.repositories.note_travelled(item.place, item.git.commit if item.git else "")
            if item.place.origin:
                for key in item.lineages() or [item.id]:
                    self.sync_state.record_origin(key, item.place.origin, item.git.commit if item.git else "")
        with contextlib.suppress(OSError):  # a source may be read-only; the cost is one file kept twice
            self.sync_state.save()
            self.repositories.save()

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> Iterator[list[Content]]:
        files = [(item.files[name], start) for item, name, start in wants]
        with Spool(advance=advance) as spool:
            on_disk = iter(self._reader.fetch([(file, start) for file, start in files if _is_on_disk(file)], spool))
            yield [next(on_disk) if _is_on_disk(file) else _generated(file, start) for file, start in files]

    # Writing

    @contextlib.contextmanager
    def leased(self, state: Path, seconds: float = WAIT_SECONDS) -> Iterator[None]:
        """Keeps other runs from writing here during the block, and first checks what a stopped run left unchecked.

        `state` is ccsync's folder on the machine that runs the command.
        """
        from ccsync.machine.commit import recover
        from ccsync.machine.lease import Lease

        name = f"lock-{name_for(self._reached_by, self.base.config_dir)}" if self._reached_by else "lock"
        lock = private_folder(state) / name
        with locked(lock, seconds):
            lease = Lease(self.files, self.sync_state.folder, self.label, _owner_behind(lock))
            try:
                names = lease.acquire(seconds)
                log.debug("holding the lease of %s", self.label)
                self._lease = lease
                self._unchecked, errors = recover(self._target(), names)
                for error in (*errors, *self.clones.finish_changes(names)):
                    self.report(error)
                self.refresh()
                yield
            finally:
                self._lease = None
                lease.release()

    @property
    def has_unchecked_changes(self) -> bool:
        """Whether lines were added to the session that is about to reload, and are still on record."""
        return any(self.reload and self.reload.session_id in change.ids for change in self._unchecked)

    def recover_if_free(self, state: Path) -> None:
        """Checks what a stopped run left, so that no half-changed transcript or checkout travels on from here."""
        from ccsync.machine.clones import CHANGING
        from ccsync.machine.commit import PENDING

        if any(name.startswith((PENDING, CHANGING)) for name in self.listing.areas["ccsync"]):
            with contextlib.suppress(StillBusy), self.leased(state, seconds=0):
                pass

    def commit(self, transactions: Sequence[Transaction], journal: Journal | None) -> None:
        """Applies the transactions, under the lease. A file that had to be left out is reported."""
        from ccsync.machine.commit import Commit

        if not transactions:
            return
        commit = Commit(self._target(), journal, transactions)
        commit.run()
        self._unchecked += commit.unchecked
        for transaction in transactions:
            for edit in transaction.edits:
                if edit.error:
                    self.report(edit.error)
                if edit.keep is None or transaction.error:  # the outline of a file that grew serves to read on from
                    self._reader.forget(edit.path)

    def learn(self, file: File) -> None:
        """Takes note of a file that was just written, which spares reading it back."""
        self._reader.learn(file)

    def forget(self, path: str) -> None:
        """Drops all that is known of a file that has been put back to an earlier state."""
        self._reader.forget(path)
        self.sync_state.set_lineage(path, None)

    def finish_writing(self) -> None:
        """Saves the sync state, and removes the temporary files of runs that were stopped."""
        try:
            self.sync_state.save()
            self.repositories.save()
        except OSError as error:
            self.report(error)
        if stale := self._inventory.stale_temp_files() - {change.staged for change in self._unchecked}:
            self._target().confirm_lease()  # without it, they may be those of a run that is alive
            self.files.remove(sorted(stale))

    def _target(self) -> "Target":
        from ccsync.machine.commit import Target

        assert self._lease, "a machine is written to only under its lease"
        reloading = self.reload.session_id if self.reload and not self.reload.is_done else ""
        return Target(self.files, self.label, self.sync_state.folder, self.running, self._lease.confirm, reloading)


def _is_on_disk(file: File) -> bool:
    return bool(file.path) and file.generated is None


def _generated(file: File, start: int) -> Content:
    if file.generated is None:
        return raising(ItemError("it has not arrived yet"))  # in the second half of a dry run of `sync`
    return lambda: sliced(file.generated(), start, file.size)


def _owner_behind(lock: Path) -> str:
    """Returns a name that only the holder of this lock uses for its leases, so that it knows those of a dead run."""
    path = lock.with_name(f"{lock.name}.owner")
    token = load_cached(path, str)
    if token is None:
        token = secrets.token_hex(8)
        save_cached(path, token)
    return name_for(socket.gethostname(), str(lock), token)  # a copied home has the same token
