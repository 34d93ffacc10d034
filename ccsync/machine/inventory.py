"""Turns a listing into sessions."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.claude.scanner import MATCHES_FOLDER
from ccsync.errors import ItemError, to_user_error
from ccsync.files.interface import Files
from ccsync.git.identity import Checkout, identify
from ccsync.machine.listing import Listing, Tree
from ccsync.machine.reader import Reader, Request
from ccsync.model.endpoint import Location, Problem
from ccsync.model.items import File, Session
from ccsync.model.names import TRANSCRIPT, is_relative_name, is_transcript
from ccsync.model.outline import NO_TRANSCRIPT, Outline
from ccsync.model.place import Place

_SESSION_AREAS = ("file-history", "tasks", "todos", "plans")


class Inventory:
    def __init__(self, files: Files, base: Place, reader: Reader) -> None:
        self._files, self._base, self._reader = files, base, reader
        self._checkouts: dict[str, Checkout] = {}
        self._earlier_temp_files: set[str] = set()
        self.transcripts_only = False  # enough for showing sessions, in a fraction of the time

    @cached_property
    def listing(self) -> Listing:
        return Listing(self._files, self._base)

    def refresh(self) -> None:
        if listing := vars(self).pop("listing", None):
            self._earlier_temp_files |= listing.stale_temp_files

    def stale_temp_files(self) -> set[str]:
        """The temporary files of interrupted runs, in the folders that have been looked at."""
        return self._earlier_temp_files | self.listing.stale_temp_files

    def look_for_leftovers(self, ids: Iterable[str]) -> None:
        """Lists the folders of sessions that have no transcript here. A run that stopped may have left files there."""
        self.listing.sidecars([(session_id, "") for session_id in ids if session_id not in self.listing.transcripts])

    def places_of(self, projects: Iterable[str]) -> dict[str, Place]:
        projects = set(projects)
        unknown = projects - self._checkouts.keys() - {""}
        if unknown:
            self._checkouts |= identify(self._files, self._base.style, self._base.home, unknown)
        return {
            project: replace(
                self._base, project=project, folder=folder_name(project), **self._checkouts[project]._asdict()
            )
            if project
            else self._base
            for project in projects
        }

    def locations(self, ids: Collection[str] | None = None) -> list[Location]:
        copies = self.listing.copies(ids)
        return [Location(copy[0], place) for copy, place in zip(copies, self._places(copies, {}), strict=True)]

    def sessions(self, ids: Collection[str] | None, running: Collection[str]) -> tuple[list[Session], list[Problem]]:
        copies = self.listing.copies(ids)
        if ids is None:
            self._reader.forget_transcripts_except(set(self.listing.transcripts))
        trees = [Tree() for _ in copies] if self.transcripts_only else self.listing.sidecars(copies)
        requests = {}
        for (session_id, folder), tree in zip(copies, trees, strict=True):
            live = session_id in running
            requests[session_id, folder] = {
                name: Request(found, is_transcript(name), running=live) for name, found in tree.files.items()
            }
            if transcript := self.listing.transcripts.get(session_id, {}).get(folder):
                requests[session_id, folder][TRANSCRIPT] = Request(transcript, True, folder, live)
        described = self._describe(requests)
        outlines = {copy: outline for copy, files in described.items() if (outline := _outline(files.get(TRANSCRIPT)))}
        loose = {} if self.transcripts_only else self._plans_and_flat_agents(outlines, running)
        for copy, files in self._describe(loose).items():
            described[copy].update(files)
        sessions = []
        problems = self.unreadable_projects("") if ids is None else []
        if copies and not self.transcripts_only:
            problems += self._unreadable([self.listing.path(area) for area in _SESSION_AREAS])
        for copy, tree, place in zip(copies, trees, self._places(copies, outlines), strict=True):
            if isinstance(failure := described[copy].get(TRANSCRIPT), Exception):
                problems.append(Problem(copy[0], to_user_error(failure)))
                continue
            readable, errors = _readable(described[copy])
            problems += [Problem("", to_user_error(error), part_of=copy[0]) for error in [*tree.errors, *errors]]
            if readable:
                sessions.append(Session(id=copy[0], place=place, files=readable, running=copy[0] in running))
        return sessions, problems

    def unreadable_projects(self, directory: str) -> list[Problem]:
        """Names the project folders that cannot be listed, of those that may stand for `directory` or lie below it."""
        names = [name for name in self.listing.folders if name.startswith(folder_name(directory))]
        return self._unreadable([self.listing.path("projects", name) for name in names])

    def _unreadable(self, paths: list[str]) -> list[Problem]:
        unreadable = self.listing.unreadable
        return [Problem("", to_user_error(unreadable[path])) for path in paths if path in unreadable]

    def _describe(
        self, requests: dict[tuple[str, str], dict[str, Request]]
    ) -> dict[tuple[str, str], dict[str, File | Exception]]:
        results = iter(self._reader.describe([request for named in requests.values() for request in named.values()]))
        return {copy: {name: next(results) for name in named} for copy, named in requests.items()}

    def _plans_and_flat_agents(
        self, outlines: dict[tuple[str, str], Outline], running: Collection[str]
    ) -> dict[tuple[str, str], dict[str, Request]]:
        """These have no session id in their paths: only the records tell whose they are."""
        requests: dict[tuple[str, str], dict[str, Request]] = defaultdict(dict)
        for copy, outline in outlines.items():
            for slug in outline.slugs:
                if found := self.listing.plan(slug):
                    requests[copy][f"plans/{slug}.md"] = Request(found)
        agents = self.listing.flat_agents({folder for _, folder in outlines})
        described = self._reader.describe([Request(found, True) for found in agents.values()])
        for (relative, found), file in zip(agents.items(), described, strict=True):
            folder, name = relative.split("/")
            if (agent := _outline(file)) and (agent.owner, folder) in outlines:
                requests[agent.owner, folder][f"agents/{name}"] = Request(found, True, running=agent.owner in running)
        return requests

    def _places(self, copies: list[tuple[str, str]], outlines: dict[tuple[str, str], Outline]) -> list[Place]:
        outlines = outlines | self._outlines_for_projects([copy for copy in copies if copy not in outlines])
        projects = {copy: outline.project for copy, outline in outlines.items() if outline.project}
        # An empty transcript names no project, but its neighbours may.
        nameless = {folder for session_id, folder in copies if (session_id, folder) not in projects}
        neighbours = self._outlines_for_projects(
            [c for c in self.listing.copies() if c[1] in nameless] if nameless else []
        )
        by_folder = {c[1]: found.project for c, found in neighbours.items() if folder_name(found.project) == c[1]}
        named = [projects.get(copy) or by_folder.get(copy[1], "") for copy in copies]
        places = self.places_of(named)
        return [
            replace(places[project], folder=copy[1], relocations=outlines.get(copy, NO_TRANSCRIPT).relocations)
            for project, copy in zip(named, copies, strict=True)
        ]

    def _outlines_for_projects(self, copies: list[tuple[str, str]]) -> dict[tuple[str, str], Outline]:
        requests = {
            (session_id, folder): Request(found, True, folder)
            for session_id, folder in copies
            if (found := self.listing.transcripts.get(session_id, {}).get(folder))
        }
        outlines = dict(zip(requests, self._reader.peek(list(requests.values())), strict=True))
        unsure = [copy for copy, outline in outlines.items() if outline.project_rank < MATCHES_FOLDER]
        for copy, file in zip(unsure, self._reader.describe([requests[copy] for copy in unsure]), strict=True):
            outlines[copy] = _outline(file) or outlines[copy]
        return outlines


def _outline(file: File | Exception | None) -> Outline | None:
    return file.outline if isinstance(file, File) else None


def _readable(described: dict[str, File | Exception]) -> tuple[dict[str, File], list[Exception]]:
    """Returns the files that can travel, and why the others cannot."""
    files, errors = {}, []
    for name, file in described.items():
        if isinstance(file, FileNotFoundError):
            continue  # cleanup, or the client's own temporary file
        if isinstance(file, Exception):
            errors.append(file)
        elif not is_relative_name(name):
            errors.append(ItemError(f"{file.path} has a name that is not safe on every system", "Rename that file."))
        else:
            files[name] = file
    return files, errors
