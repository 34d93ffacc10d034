"""Turns a listing into sessions."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.claude.records import parse
from ccsync.claude.scanner import MATCHES_FOLDER
from ccsync.errors import ItemError, to_user_error
from ccsync.files.interface import Files, read_small
from ccsync.machine.listing import SESSION_AREAS, Listing
from ccsync.machine.projects import Projects
from ccsync.machine.reader import Reader, ReadRequest
from ccsync.machine.settings import MachineSettings
from ccsync.machine.walker import Found, Tree
from ccsync.model.compare import has_new_turns
from ccsync.model.inventory import Location
from ccsync.model.items import File, Session
from ccsync.model.names import PARENT, TITLE_FILE, TRANSCRIPT, is_session_file, is_transcript
from ccsync.model.outline import NO_TRANSCRIPT, Outline
from ccsync.model.place import Place
from ccsync.model.results import Problem

_Copy = tuple[str, str]  # a session's id, and the project folder that it is in
_COPIES_AT_ONCE = 1200  # describing one takes twice the memory of its description


class SessionFinder:
    """Tells which sessions a config directory has, and where their projects are."""

    def __init__(
        self,
        files: Files,
        base: Place,
        reader: Reader,
        projects: Projects,
        settings: MachineSettings,
        make_listing: Callable[[], Listing],
        *,
        transcripts_only: bool,
    ) -> None:
        """`transcripts_only` leaves out the sessions' other files. That is enough to show them, and far quicker."""
        self._files, self._base, self._reader = files, base, reader
        self._projects, self._settings = projects, settings
        self._make_listing, self._transcripts_only = make_listing, transcripts_only
        self.unfollowed_links: dict[str, str] = {}  # in the sessions so far, each with the reason

    @cached_property
    def listing(self) -> Listing:
        return self._make_listing()

    def known_projects(self) -> list[Place]:
        """Returns the projects that have sessions, and those that the client has opened."""
        with_sessions = self.places()
        opened = set(self._settings.client_state.projects) - {place.client_root for place in with_sessions}
        return list({*with_sessions, *self._projects.places_of(opened).values()})

    def places(self) -> set[Place]:
        """Returns the places of all sessions. That is quicker than their `locations`, since thousands share a few."""
        return set(self._places_of_all)

    @cached_property
    def _places_of_all(self) -> set[Place]:
        paths = {
            found.path: (session_id, folder)
            for session_id, copies in self.listing.transcripts.items()
            for folder, found in copies.items()
        }
        distinct, doubtful = {}, self.listing.copies(self.listing.trees.keys() - self.listing.transcripts.keys())
        known = self._reader.known_projects(list(paths))
        for path, copy in paths.items():
            outline = known.get(path)
            if outline and outline.project_rank >= MATCHES_FOLDER:
                distinct[copy[1], outline.project, outline.relocations] = copy
            else:
                doubtful.append(copy)
        return set(self._places([*distinct.values(), *doubtful], {}))

    def locations(self, ids: Collection[str] | None = None) -> list[Location]:
        """Returns where each copy of these sessions is, or of all. It reads only what it takes to tell the project."""
        copies = self.listing.copies(ids)
        places = self._places(copies, {})
        return [Location(session_id, place) for (session_id, _), place in zip(copies, places, strict=True)]

    def sessions(self, ids: Collection[str] | None, running: Collection[str]) -> tuple[list[Session], list[Problem]]:
        """Returns each copy of these sessions, or of all if `ids` is None, and what could not be read.

        `running` has the ids of the sessions that a client has open.
        """
        copies = self.listing.copies(ids)
        sessions, problems = list[Session](), list[Problem]()
        if ids is None:
            self._reader.forget_transcripts_except(set(self.listing.transcripts))
            problems += self.unreadable_projects("")
        if copies and not self._transcripts_only:
            problems += self._unreadable([self.listing.path(area) for area in SESSION_AREAS])
        for start in range(0, len(copies), _COPIES_AT_ONCE):
            sessions += self._sessions(copies[start : start + _COPIES_AT_ONCE], running, problems)
        return sessions, problems

    def _sessions(self, copies: list[_Copy], running: Collection[str], problems: list[Problem]) -> list[Session]:
        """Adds what could not be read to `problems`."""
        trees = [Tree() for _ in copies] if self._transcripts_only else self.listing.sidecars(copies)
        requests = {copy: self._requests(copy, tree, running) for copy, tree in zip(copies, trees, strict=True)}
        described = self._describe(requests)
        outlines = _transcript_outlines(described)
        places = dict(zip(copies, self._places(copies, outlines), strict=True))
        if not self._transcripts_only:
            shared = self._flat_agents(outlines, running)
            for copy, found in (*self._plans(outlines, places), *self._borrowed(outlines, described)):
                shared[copy].update((name, ReadRequest(each)) for name, each in found.items())
            for copy, files in self._describe(shared).items():
                described[copy].update(files)

        sessions, names = [], self._names_beside(outlines, described)
        for (copy, place), tree in zip(places.items(), trees, strict=True):
            session_id, _ = copy
            transcript = described[copy].get(TRANSCRIPT)
            if isinstance(transcript, Exception):
                problems.append(Problem(session_id, to_user_error(transcript)))
                continue
            self.unfollowed_links |= tree.passed_over
            readable, errors = _readable(described[copy])
            for error in [*tree.errors, *errors]:
                problems.append(Problem("", to_user_error(error), part_of=session_id))
            if readable:
                name, is_running = names.get(copy, ""), session_id in running
                sessions.append(
                    Session(id=session_id, place=place, files=readable, running=is_running, name_beside=name)
                )
        return sessions

    def _names_beside(
        self, outlines: dict[_Copy, Outline], described: dict[_Copy, dict[str, File | Exception]]
    ) -> dict[_Copy, str]:
        """Returns the names that sessions have only in a file of their folder."""
        paths = {}
        for (session_id, folder), outline in outlines.items():
            may_have = TITLE_FILE in described[session_id, folder] or self._transcripts_only
            if not outline.name and may_have and folder in self.listing.trees_of(session_id):
                paths[session_id, folder] = self.listing.path("projects", folder, session_id, "custom-title.json")
        found = read_small(self._files, list(paths.values())) if paths else []
        return {
            copy: record.customTitle for copy, data in zip(paths, found, strict=True) if (record := parse(data or b""))
        }

    def conflict_copies(self, sessions: Iterable[Session]) -> tuple[list[Session], list[Problem]]:
        """Returns these sessions as a sync service's conflict copies have them, where those hold other turns."""
        wanted = []
        for session in sessions:
            for found in self.listing.conflict_copies(session.id, session.place.folder).values():
                wanted.append((session, ReadRequest(found, True, session.place.folder)))
        copies, problems = [], []
        for (session, _), file in zip(wanted, self._reader.describe([each for _, each in wanted]), strict=True):
            if isinstance(file, Exception):
                problems.append(Problem("", to_user_error(file), part_of=session.id))
            elif file.outline and has_new_turns(file.outline, session.outline):
                copies.append(replace(session, files=session.files | {TRANSCRIPT: file}))
        return copies, problems

    def unreadable_projects(self, directory: str) -> list[Problem]:
        """Names the project folders that cannot be listed, of those that may stand for `directory` or lie below it."""
        key = self._base.naming.key
        names = [name for name in self.listing.folder_names if key(name).startswith(key(folder_name(directory)))]
        return self._unreadable([self.listing.path("projects", name) for name in names])

    def _unreadable(self, paths: list[str]) -> list[Problem]:
        unreadable = self.listing.unreadable
        return [Problem("", to_user_error(unreadable[path])) for path in paths if path in unreadable]

    def _requests(self, copy: _Copy, sidecars: Tree, running: Collection[str]) -> dict[str, ReadRequest]:
        """Returns what to ask the reader for a copy's sidecars and its transcript, by their names in the session."""
        session_id, folder = copy
        is_running = session_id in running
        requests = {}
        for name, found in sidecars.files.items():
            requests[name] = ReadRequest(found, is_transcript(name), running=is_running)
        transcript = self.listing.transcript(*copy)
        if transcript:
            requests[TRANSCRIPT] = ReadRequest(transcript, True, folder, is_running)
        return requests

    def _describe(self, requests: dict[_Copy, dict[str, ReadRequest]]) -> dict[_Copy, dict[str, File | Exception]]:
        """Has the reader describe the files of all copies in one batch, and returns its answers under the same keys."""
        batch: list[ReadRequest] = []
        for by_name in requests.values():
            batch += by_name.values()
        results = iter(self._reader.describe(batch))
        described = {}
        for copy, by_name in requests.items():
            described[copy] = {name: next(results) for name in by_name}
        return described

    def _plans(
        self, outlines: dict[_Copy, Outline], places: dict[_Copy, Place]
    ) -> Iterator[tuple[_Copy, dict[str, Found]]]:
        """Yields the plans of each copy. One in the folder that the settings name wins over one in the usual folder."""
        planned = {copy: outline.slugs for copy, outline in outlines.items() if outline.slugs}
        if not planned:
            return
        self._settings.prefetch(places[copy] for copy in planned)
        chosen = {place: self._settings.plans_folder(place) for place in {places[copy] for copy in planned}}
        usual, others = self.listing.path("plans"), list(set(chosen.values()) - {""})
        self.listing.entries(others)
        plans = {folder: self.listing.plans_by_slug(folder) for folder in ("", usual, *others)}
        for copy, slugs in planned.items():
            for slug in slugs:
                yield copy, plans[usual].get(slug, {}) | plans[chosen[places[copy]]].get(slug, {})

    def _borrowed(
        self, outlines: dict[_Copy, Outline], described: dict[_Copy, dict[str, File | Exception]]
    ) -> Iterator[tuple[_Copy, dict[str, Found]]]:
        """Yields the saved output that a branched session has in its parent's folder, and not in its own."""
        wanted = []
        for copy, outline in outlines.items():
            for name in outline.borrowed:
                if f"session/{name.partition('/')[2]}" not in described[copy]:
                    wanted.append((copy, name))
        found = self.listing.saved_output({(folder, name) for (_, folder), name in wanted})
        for (session_id, folder), name in wanted:
            if (folder, name) in found:
                yield (session_id, folder), {PARENT + name: found[folder, name]}

    def _flat_agents(
        self, outlines: dict[_Copy, Outline], running: Collection[str]
    ) -> dict[_Copy, dict[str, ReadRequest]]:
        """Returns the requests for subagents with no session id in their paths. Records tell whose they are."""
        requests: dict[_Copy, dict[str, ReadRequest]] = defaultdict(dict)
        agents = self.listing.flat_agents({folder for _, folder in outlines})
        described = self._reader.describe([ReadRequest(found, True) for found in agents.values()])
        for (relative, found), file in zip(agents.items(), described, strict=True):
            folder, name = relative.split("/")
            agent = _outline(file)
            if agent and (agent.owner, folder) in outlines:
                requests[agent.owner, folder][f"agents/{name}"] = ReadRequest(
                    found, True, running=agent.owner in running
                )
        return requests

    def _places(self, copies: list[_Copy], outlines: dict[_Copy, Outline]) -> list[Place]:
        """Returns the place of each copy. `outlines` has those that have been read already."""
        unread = [copy for copy in copies if copy not in outlines]
        outlines = outlines | self._outlines_for_projects(unread)
        own_projects = {copy: outline.project for copy, outline in outlines.items() if outline.project}
        # An empty transcript names no project, but its neighbours may.
        unnamed_folders = {folder for session_id, folder in copies if (session_id, folder) not in own_projects}
        folder_projects = self._projects_of_folders(unnamed_folders)
        projects = []
        for session_id, folder in copies:
            projects.append(own_projects.get((session_id, folder)) or folder_projects.get(folder, ""))

        by_project = self._projects.places_of(projects)
        places = []
        for (session_id, folder), project in zip(copies, projects, strict=True):
            outline = outlines.get((session_id, folder), NO_TRANSCRIPT)
            places.append(replace(by_project[project], folder=folder, relocations=outline.relocations))
        return places

    def _projects_of_folders(self, folders: set[str]) -> dict[str, str]:
        """Returns the project that each folder is named after, where a transcript in it tells."""
        if not folders:
            return {}
        copies = [(session_id, folder) for session_id, folder in self.listing.copies() if folder in folders]
        projects, key = {}, self._base.naming.key
        for (_, folder), outline in self._outlines_for_projects(copies).items():
            if key(folder_name(outline.project)) == key(folder):
                projects[folder] = outline.project
        return projects

    def _outlines_for_projects(self, copies: list[_Copy]) -> dict[_Copy, Outline]:
        """Returns outlines that are good for telling the project. A whole file is read only if a peek leaves doubt."""
        requests = {}
        for session_id, folder in copies:
            transcript = self.listing.transcript(session_id, folder)
            if transcript:
                requests[session_id, folder] = ReadRequest(transcript, True, folder)
        outlines = dict(zip(requests, self._reader.peek(list(requests.values())), strict=True))
        unsure = [copy for copy, outline in outlines.items() if outline.project_rank < MATCHES_FOLDER]
        for copy, file in zip(unsure, self._reader.describe([requests[copy] for copy in unsure]), strict=True):
            outlines[copy] = _outline(file) or outlines[copy]
        return outlines


def _outline(file: File | Exception | None) -> Outline | None:
    return file.outline if isinstance(file, File) else None


def _transcript_outlines(described: dict[_Copy, dict[str, File | Exception]]) -> dict[_Copy, Outline]:
    """Returns the outline of each copy whose transcript could be read."""
    outlines = {}
    for copy, files in described.items():
        outline = _outline(files.get(TRANSCRIPT))
        if outline:
            outlines[copy] = outline
    return outlines


def _readable(described: dict[str, File | Exception]) -> tuple[dict[str, File], list[Exception]]:
    """Returns the files that can travel, and why the others cannot."""
    files, errors = {}, []
    for name, file in described.items():
        if isinstance(file, FileNotFoundError):
            continue  # cleanup, or the client's own temporary file
        if isinstance(file, Exception):
            errors.append(file)
        elif not is_session_file(name):
            errors.append(ItemError(f"{file.path} has a name that is not safe on every system", "Rename that file."))
        else:
            files[name] = file
    return files, errors
