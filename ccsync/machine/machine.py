"""A machine's Claude config directory as an endpoint. Only its `Files` know whether it is this machine."""

import contextlib
import json
import secrets
import socket
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ccsync.claude.settings import cleanup_days
from ccsync.errors import ITEM_ERRORS, to_user_error
from ccsync.files.interface import Files, Stat, read_small, read_whole
from ccsync.files.locks import WAIT_SECONDS, StillBusy, locked
from ccsync.files.private import cache_folder, load_cached, name_for, private_folder, save_cached
from ccsync.files.spool import Spool
from ccsync.files.streams import from_bytes, in_threads, sha256_of
from ccsync.git.work import NoCheckout, WorkingTree
from ccsync.machine.commit import PENDING, Commit, Target, recover
from ccsync.machine.documents import find_documents
from ccsync.machine.edits import Busy, Stamp, Transaction, stamp_of
from ccsync.machine.inventory import Inventory
from ccsync.machine.journal import Journal
from ccsync.machine.lease import Lease
from ccsync.machine.listing import Found
from ccsync.machine.liveness import Registry
from ccsync.machine.prompt_history import PromptHistory
from ccsync.machine.races import Change
from ccsync.machine.reader import Reader, Request
from ccsync.machine.sync_state import LINEAGE, SyncState
from ccsync.model.endpoint import Content, Location, Problem, Progress, Want
from ccsync.model.items import Code, File, FileSet, GitState, Session, Topic, item_id
from ccsync.model.lineage import advanced
from ccsync.model.names import HISTORY, TRANSCRIPT, WORK_BUNDLE
from ccsync.model.place import Place, join, parts_below


class Machine:
    def __init__(self, files: Files, base: Place, url: str, progress: Progress) -> None:
        """`base` is a place with no project. `url` is empty for this machine."""
        self.files, self.base, self.url = files, base, url
        self.label = base.machine
        self.problems: list[Problem] = []
        self.fixed_folder = ""  # CLAUDE_CODE_PROJECT_DIR_NAME
        cache = cache_folder() / name_for(url, base.config_dir)
        self.reader = Reader(files, cache / "files", progress)
        self.inventory = Inventory(files, base, self.reader)
        self.notes = SyncState(files, base, self.report)
        self.history = PromptHistory(files, join(base.style, base.config_dir, HISTORY), cache / "history", self.report)
        self._registry = Registry(files, base, self.notes.arrivals)
        self._lease: Lease | None = None
        self._unchecked: list[Change] = []
        self.open_sessions: dict[str, Busy] = {}  # as `sessions` last found them
        self._code_bundles: dict[str, Content] = {}

    def close(self) -> None:
        self.reader.close()
        self.files.close()

    def prefetch(self) -> None:
        """Reads what every transfer to this machine will ask for."""
        if LINEAGE in self.inventory.listing.areas["ccsync"]:
            self.notes.lineage("")

    def report(self, error: Exception) -> None:
        """Names a file that cannot be read or written, in the run's result."""
        self.problems.append(Problem("", to_user_error(error)))

    def running(self) -> dict[str, Busy]:
        """Returns the sessions that a client has open now, each with the reason that it must wait."""
        return self._registry.open_sessions(self.inventory.listing)

    @contextlib.contextmanager
    def leased(self, state: Path, seconds: float = WAIT_SECONDS) -> Iterator[None]:
        """Keeps other runs from writing here during the block, and first checks what a stopped run left unchecked.

        `state` is ccsync's folder on the machine that runs the command.
        """
        lock = private_folder(state) / (f"lock-{name_for(self.url, self.base.config_dir)}" if self.url else "lock")
        with locked(lock, seconds):
            lease = Lease(self.files, self.notes.folder, self.label, _owner_behind(lock))
            try:
                names = lease.acquire(seconds)
                self._lease = lease
                self._unchecked, errors = recover(self._target(), names)
                for error in errors:
                    self.report(error)
                self.refresh()
                yield
            finally:
                self._lease = None
                lease.release()

    def recover_if_free(self, state: Path) -> None:
        """Checks what a stopped run left, so that a half-settled transcript does not travel on from here."""
        if any(name.startswith(PENDING) for name in self.inventory.listing.areas["ccsync"]):
            with contextlib.suppress(StillBusy), self.leased(state, seconds=0):
                pass

    def refresh(self) -> None:
        """Forgets what has been seen, since the files may have changed."""
        self.inventory.refresh()
        self.notes.refresh()
        self.history.refresh()

    def leftover_at(self, path: str) -> Stamp | None:
        found = self.inventory.listing.seen(path)
        return stamp_of(found) if found and found.kind == "file" and path not in self.reader.failed else None

    def finish_writing(self) -> None:
        """Saves the notes, and removes the temporary files of runs that were stopped."""
        try:
            self.notes.save()
        except OSError as error:
            self.report(error)
        if stale_temp_files := self.inventory.stale_temp_files() - {change.staged for change in self._unchecked}:
            self._target().confirm_lease()  # without it, they may be those of a run that is alive
            self.files.remove(sorted(stale_temp_files))

    def checkout_lock(self, checkout: str) -> contextlib.AbstractContextManager[None]:
        """Keeps one run from taking a snapshot of a checkout while another takes one, or changes it."""
        return locked(private_folder(cache_folder() / "locks") / name_for(self.url, checkout))

    @cached_property
    def cleanup_days(self) -> float:
        if "settings.json" not in self.inventory.listing.areas[""]:
            return cleanup_days(None)
        return cleanup_days(read_small(self.files, [self.inventory.listing.path("settings.json")], 1 << 20)[0])

    def place_of(self, project: str) -> Place:
        return self.places_of([project])[project]

    def places_of(self, projects: Iterable[str]) -> dict[str, Place]:
        places = self.inventory.places_of(projects)
        return {path: replace(place, folder=self.fixed_folder or place.folder) for path, place in places.items()}

    def known_projects(self) -> list[Place]:
        """Those with sessions, and those that the client has opened."""
        actual, usual = self.files.resolve([self.base.config_dir, join(self.base.style, self.base.home, ".claude")])
        default = actual == usual
        state = join(self.base.style, self.base.home if default else self.base.config_dir, ".claude.json")
        try:
            opened = [
                path for path in json.loads(read_whole(self.files, state) or b"")["projects"] if isinstance(path, str)
            ]
        except (OSError, ValueError, LookupError, TypeError):
            opened = []
        return list({*(place for _, place in self.locations()), *self.inventory.places_of(opened).values()})

    def working_tree(self, checkout: str) -> WorkingTree:
        # Around the home or the config directory, the untracked files include keys and logins.
        private = (parts_below(self.base.style, path, checkout) for path in (self.base.home, self.base.config_dir))
        return WorkingTree(self.files, checkout, self.label, with_untracked=all(below is None for below in private))

    def locations(self) -> list[Location]:
        return self.inventory.locations()

    def sessions(self, ids: Collection[str] | None = None) -> list[Session]:
        top = self.inventory.listing.areas
        is_unreadable = self.inventory.listing.path("sessions") in self.inventory.listing.unreadable
        self.open_sessions = self.running() if top["sessions"] or is_unreadable else {}
        sessions, problems = self.inventory.sessions(ids, self.open_sessions)
        self.problems += problems
        for session in sessions if HISTORY in top[""] and not self.inventory.transcripts_only else ():
            if TRANSCRIPT in session.files and (lines := self.history.file_of(session.id, session.mtime)):
                session.files[HISTORY] = lines
        return sessions

    def with_hashes(self, session: Session) -> Session:
        """A transcript that ccsync wrote is known by its outline alone, until a bundle needs its hash."""
        unhashed = {name: file for name, file in session.files.items() if not file.sha256}
        requests = [
            Request(
                Found(file.path, Stat("file", file.size, file.mtime)),
                transcript=file.outline is not None,
                folder=session.place.folder if name == TRANSCRIPT else "",
                hashed=True,
            )
            for name, file in unhashed.items()
        ]
        files = dict(session.files)
        for name, file in zip(unhashed, self.reader.describe(requests), strict=True):
            if isinstance(file, Exception):
                raise file
            files[name] = file
        return replace(session, files=files)

    def documents(self, topics: Collection[Topic], wanted: Callable[[Place], bool]) -> list[FileSet]:
        memory = self.inventory.listing.memory_folders() if "memory" in topics else {}
        mains = self._main_checkouts(memory, every="project-setup" in topics)
        # Memory outlives the sessions that could tell which project its folder stands for.
        places = {at: replace(self.base, folder=at) for at in memory}
        places |= {place.folder: place for place in sorted(mains, key=wanted)}  # two projects may share one
        asked: list[tuple[Topic, Place]] = [("memory", places[at]) for at in memory]
        if "project-setup" in topics:
            asked += [("project-setup", place) for place in mains]
        asked = [pair for pair in asked if wanted(pair[1])] + [("setup", self.base)] * ("setup" in topics)
        return [documents for documents in self.documents_at(asked) if documents.files]

    def _main_checkouts(self, folders: Collection[str], every: bool) -> list[Place]:
        """At least those that the project folders `folders` stand for, as far as anything tells."""

        def mains(places: Iterable[Place]) -> list[Place]:
            found = self.places_of({place.main for place in places if place.main})
            return [found[path] for path in sorted(found)]

        found = mains(place for _, place in self.locations()) if folders and not every else []
        return mains(self.known_projects()) if every or set(folders) - {place.folder for place in found} else found

    def documents_at(self, wanted: Collection[tuple[Topic, Place]]) -> list[FileSet]:
        found, problems = find_documents(self.files, self.inventory.listing, self.reader, self.notes, wanted)
        self.problems += problems
        return found

    def code(self, places: Collection[Place], *, expected: bool) -> list[Code]:
        found = []
        for checkout, place in {place.checkout: place for place in places if place.project}.items():
            try:
                if self.files.stat([checkout], follow=True)[0]:
                    found.append(self._code_of(replace(place, project=checkout)))
            except ITEM_ERRORS as error:
                if expected or not isinstance(error, NoCheckout):
                    self.problems.append(Problem(f"code of {checkout}", to_user_error(error)))
        return found

    def _code_of(self, place: Place) -> Code:
        tree = self.working_tree(place.project)
        with self.checkout_lock(place.main):
            work = tree.work()
            bundle = self._code_bundles[place.project] = tree.bundle(work, self.reader.spool)
        worktree = parts_below(place.style, place.project, place.main)
        return Code(
            id=item_id("code", place.identity, *(worktree if worktree is not None else [place.project])),
            place=place,
            files={WORK_BUNDLE: File(bundle.size, 0, sha256_of(bundle()))},
            work=work,
            lineage=advanced(self.notes.lineage(place.project), work.digest),
            left_behind=tuple(tree.left_behind()),
        )

    def git_states(self, sessions: Sequence[Session]) -> list[GitState | None]:
        checkouts = list({session.place.checkout for session in sessions if session.place.project})
        marks = self.files.stat([join(self.base.style, checkout, ".git") for checkout in checkouts])
        checkouts = [checkout for checkout, mark in zip(checkouts, marks, strict=True) if mark]
        states = dict(
            zip(checkouts, in_threads(lambda path: self.working_tree(path).state(), checkouts, 4), strict=True)
        )
        return [states.get(session.place.checkout) for session in sessions]

    def remember(self, exchanged: Sequence[FileSet | Code]) -> None:
        for item in exchanged:
            if isinstance(item, Code):
                self.notes.set_lineage(item.place.project, item.lineage)
            else:
                for file in item.files.values():
                    self.notes.set_lineage(file.path, file.lineage)
        with contextlib.suppress(OSError):  # a source may be read-only; the cost is one file kept twice
            self.notes.save()

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want]) -> Iterator[list[Content]]:
        with Spool() as spool:
            on_disk = [(item.files[name], start) for item, name, start in wants if item.files[name].path]
            contents = iter(self.reader.fetch(on_disk, spool))
            yield [next(contents) if want.item.files[want.name].path else self._made_up(want) for want in wants]

    def _made_up(self, want: Want) -> Content:
        if isinstance(want.item, Code):
            return self._code_bundles[want.item.place.project]
        return from_bytes(self.history.lines[want.item.id][want.start :])

    def commit(self, transactions: Sequence[Transaction], journal: Journal | None) -> None:
        """Applies the transactions, under the lease. A file that had to be left out is reported."""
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
                    self.reader.forget(edit.path)

    def _target(self) -> Target:
        assert self._lease, "a machine is written to only under its lease"
        return Target(self.files, self.label, self.notes.folder, self.running, self._lease.confirm)


def _owner_behind(lock: Path) -> str:
    """Returns a name that only the holder of this lock uses for its leases, so that it knows those of a dead run."""
    path = lock.with_name(f"{lock.name}.owner")
    token = load_cached(path, str)
    if token is None:
        token = secrets.token_hex(8)
        save_cached(path, token)
    return name_for(socket.gethostname(), str(lock), token)  # a copied home has the same token
