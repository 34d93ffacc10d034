"""Which of a source's sessions and projects a command is about."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec.structs import replace

from ccsync.errors import CcsyncError, ItemError, NothingFound
from ccsync.machine.inventory import MachineInventory
from ccsync.model.compare import is_fork_id
from ccsync.model.exclude import is_excluded
from ccsync.model.inventory import Inventory, Location
from ccsync.model.items import Session
from ccsync.model.place import Place, pure
from ccsync.model.request import Command, Match, Request, Scope, Selection
from ccsync.model.results import Note
from ccsync.model.text import count_text
from ccsync.transfer.match import Matcher, ProjectNotFound, anchors_for_to, parents_of_forks, typed_path
from ccsync.transfer.project_map import ProjectMap

_MAX_SHOWN = 5


def select_from_here(source: Inventory, request: Request) -> Selection:
    """Returns what the request is about, of this machine's own."""
    return _select(source, request, _OwnProject(source, request))


def select_to_here(here: MachineInventory, project_map: ProjectMap, source: Inventory, request: Request) -> Selection:
    """Returns what the request is about, of any source. `here` is this machine."""
    return _select(source, request, _current_project(here, project_map, source, request))


def _select(source: Inventory, request: Request, current: "_OwnProject") -> Selection:
    scope = request.scope
    if scope.without_sessions:
        sessions = []
    elif scope.names:
        sessions = named(source, scope.names)
    elif scope.is_current_project:
        sessions = _used_since(source.shared_sessions(current.ids()), scope)
    else:
        read = source.sessions if scope.asked_for else source.shared_sessions
        sessions = _used_since(read(scope.ids or None), scope)
    return selection_of(request, sessions, lambda places: current.contains([Location("", each) for each in places]))


def selection_of(
    request: Request, sessions: Sequence[Session], in_current_project: Callable[[Sequence[Place]], list[bool]]
) -> Selection:
    """Returns the selection of these sessions, with the projects that go with them."""
    scope, identities = request.scope, {name for session in sessions for name in session.place.names}

    def wants_project(place: Place) -> bool:
        if place.names & identities:
            return True
        return scope.everything or (scope.is_current_project and in_current_project([place])[0])

    return Selection(request, sessions, wants_project, in_current_project)


def lacks_project(here: MachineInventory, project_map: ProjectMap, request: Request, session: Session) -> bool:
    """Whether this machine has no folder for a session's project, nor for the checkout that it is a worktree of."""
    location, anywhere = Location(session.id, session.place), replace(request.routing, anywhere=True)
    anchors = anchors_for_to(here, request, [session.place], "")
    request, existing = replace(request, routing=anywhere), here.locations({session.id})
    (match,) = Matcher(here, request, project_map, [location], existing, anchors).match_all([location], ask=False)
    return isinstance(match, Match) and bool(match.place.main) and not here.files.stat([match.place.main])[0]


def ids_without_project(
    here: MachineInventory, project_map: ProjectMap, source: Inventory, request: Request
) -> set[str]:
    """Returns the ids of the source's sessions whose projects this machine does not have, without reading those."""
    offered = source.locations()
    matcher = Matcher(here, request, project_map, offered, here.locations({each.id for each in offered}))
    wanted = [each for each in offered if each.id in request.scope.ids]
    matches = zip(wanted, matcher.match_all(wanted, ask=False), strict=True)
    return {each.id for each, match in matches if isinstance(match, ProjectNotFound)}


def ids_in_project(here: MachineInventory, project_map: ProjectMap, source: Inventory, request: Request) -> set[str]:
    """Returns the ids of the current project's sessions, without reading those through."""
    return _current_project(here, project_map, source, request).ids()


def _used_since(sessions: list[Session], scope: Scope) -> list[Session]:
    """Returns every copy of the sessions of which one is recent enough."""
    if not scope.since:
        return sessions
    recent = {session.id for session in sessions if session.active >= scope.since}
    return [session for session in sessions if session.id in recent]


class _OwnProject:
    """Tells which of this machine's things belong to the project where the user stands."""

    def __init__(self, source: Inventory, request: Request) -> None:
        self._source = source
        self._request = request

    @cached_property
    def _all(self) -> list[Location]:
        return self._source.locations()

    def contains(self, locations: Sequence[Location]) -> list[bool]:
        return [place.within(self._request.scope.here.main) for _, place in locations]

    def ids(self) -> set[str]:
        self._source.report_unreadable_projects(self._request.scope.here.main)
        return {session_id for session_id, _ in self._locations()}

    def _locations(self) -> list[Location]:
        return [location for location, is_ours in zip(self._all, self.contains(self._all), strict=True) if is_ours]


class _MatchedProject(_OwnProject):
    """Tells the same of another endpoint's things, by where they would go on this machine."""

    def __init__(self, here: MachineInventory, project_map: ProjectMap, source: Inventory, request: Request) -> None:
        super().__init__(source, request)
        self._here = here
        self._project_map = project_map

    @cached_property
    def _matcher(self) -> Matcher:
        existing = self._here.locations({location.id for location in self._all})
        return Matcher(self._here, self._request, self._project_map, [*self._parents(existing), *self._all], existing)

    def _parents(self, existing: Sequence[Location]) -> list[Location]:
        """Returns `parents_of_forks` for the new forks that no origin places. Only then is anything read."""
        forks = {each.id for each in self._all if is_fork_id(each.id) and not each.place.origin}
        forks -= {each.id for each in existing}
        ours = {each.id for each in existing if each.place.within(self._request.scope.here.main)}
        return (
            parents_of_forks(self._source.shared_sessions(forks), self._here.sessions(ours)) if forks and ours else []
        )

    def contains(self, locations: Sequence[Location]) -> list[bool]:
        main, to = self._request.scope.here.main, self._request.routing.to
        folders = [main]
        if to:  # then the home is only where the user happens to stand
            target = self._here.projects.real_paths([str(typed_path(self._here, self._request, to))])
            folders = target if main == self._here.base.home else [*target, main]
        matches = self._matcher.match_all(locations, ask=False)
        return [isinstance(match, Match) and any(map(match.place.within, folders)) for match in matches]

    def _locations(self) -> list[Location]:
        ours = super()._locations()
        if not self._request.routing.to:
            self._mention_lookalikes({location.id for location in ours})
        if ours or not self._request.routing.to:
            return ours
        # --to alone is enough where there is little doubt about what it is for.
        name = typed_path(self._here, self._request, self._request.routing.to).name
        projects = {place.identity for _, place in self._all if place.project}
        if len(projects) != 1:
            projects = {place.identity for _, place in self._all if pure(place.style, place.main).name == name}
        return [location for location in self._all if {location.place.identity} == projects]

    def _mention_lookalikes(self, ours: set[str]) -> None:
        """Names the sessions that may be of this project under another spelling, and have no other place here."""
        here = self._request.scope.here
        alike = [each for each in self._all if each.id not in ours and each.place.short_name == here.short_name]
        alike = [
            each for each in alike if each.place.project and not is_excluded(each.place, self._request.scope.exclude)
        ]
        homeless: dict[str, list[str]] = {}
        for (session_id, place), match in zip(alike, self._matcher.match_all(alike, ask=False), strict=True):
            if isinstance(match, ItemError):
                homeless.setdefault(place.origin or f"{place.main} on {place.machine}", []).append(session_id)
        for name, ids in homeless.items():
            rerun = self._request.rerun.one_way(Command.PULL)
            command = replace(rerun, options=[*rerun.options, "--to", here.main]).for_session(ids[-1][:8])
            text = f"{self._source.label} also has {count_text(len(set(ids)), 'session')} of {name}."
            note = Note(f"{text} If that is this project, say so once:", (command,))
            if rerun.command is Command.PULL and note not in self._source.notes:
                self._source.notes.append(note)


def _current_project(
    here: MachineInventory, project_map: ProjectMap, source: Inventory, request: Request
) -> _OwnProject:
    if source.is_here:
        return _OwnProject(source, request)
    return _MatchedProject(here, project_map, source, request)


def named(source: Inventory, names: Sequence[str]) -> list[Session]:
    """Returns every copy of each named session."""
    sessions = _candidates([source], names)
    ids = {_only_match([source], sessions, name) for name in names}
    return [session for session in sessions if session.id in ids]


def id_named(sources: Sequence[Inventory], name: str) -> str:
    """Returns the id of the one session that a name stands for, in any of the sources."""
    return _only_match(sources, _candidates(sources, [name]), name)


def _candidates(sources: Sequence[Inventory], names: Sequence[str]) -> list[Session]:
    if all(re.fullmatch(r"[0-9a-f]{8}[0-9a-f-]*", name) for name in names):  # ids need no transcript to be read
        found = {each.id for source in sources for each in source.locations() if each.id.startswith(tuple(names))}
        if all(any(session_id.startswith(name) for session_id in found) for name in names):
            return [session for source in sources for session in source.sessions(found)]
    return [session for source in sources for session in source.shared_sessions()]


def _only_match(sources: Sequence[Inventory], sessions: list[Session], name: str) -> str:
    wanted = name.strip().casefold()
    not_found = NothingFound(
        f'no session matches "{name}" in {" or ".join(source.label for source in sources)}',
        "`ccsync list [REMOTE] --all` shows them.",
    )
    if not wanted:
        raise not_found

    def titles(session: Session) -> list[str]:
        return [title.casefold() for title in (session.title, session.outline.automatic_title) if title]

    strictest_first: list[Callable[[Session], bool]] = [
        lambda session: session.id.casefold() == wanted,
        lambda session: wanted in titles(session)[:1],
        lambda session: session.id.casefold().startswith(wanted) or any(wanted in title for title in titles(session)),
    ]
    for matches in strictest_first:
        found = {session.id: session for session in sessions if matches(session)}
        if len(found) == 1:
            return next(iter(found))
        if found:
            raise _ambiguous(name, list(found.values()))
    for problem in (problem for source in sources for problem in source.problems):
        if problem.id.startswith(wanted):
            raise CcsyncError(f"session {problem.id}: {problem.error.message}", problem.error.hint)
    raise not_found


def _ambiguous(name: str, sessions: list[Session]) -> CcsyncError:
    shown = [f"{session.id[:8]} ({session.title[:30]})" for session in sessions[:_MAX_SHOWN]]
    if len(sessions) > _MAX_SHOWN:
        shown.append("...")
    return CcsyncError(f'"{name}" matches {len(sessions)} sessions: {", ".join(shown)}', "Give an id, or more of it.")


def nothing_in_project(scope: Scope, looked_in: str, *other_ways: str, notes: Sequence[Note] = ()) -> NothingFound:
    """Returns the error for a current project that has no session.

    `other_ways` are what the command also takes, and `notes` what the search has found instead.
    """
    hint = ", or ".join(["Run this in the project's folder", *other_ways]) + "."
    hint += "".join(f" {note.text} `{command}`" for note in notes for command in note.commands)
    hint += "".join(f" {note.text}" for note in notes if not (note.commands or note.details))
    return NothingFound(f"no session in {looked_in} belongs to {scope.here.main}", hint)
