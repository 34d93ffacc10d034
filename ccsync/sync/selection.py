"""Which of an endpoint's sessions a command is about."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from ccsync.claude.folders import folder_name
from ccsync.errors import CcsyncError
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Endpoint, Location, Problem
from ccsync.model.items import Session
from ccsync.model.place import Place, pure
from ccsync.sync.request import Scope


class NothingFound(CcsyncError):
    """No session answers to the name, or the project has none."""


def select(
    source: Endpoint, scope: Scope, belongs: Callable[[list[Location]], list[Location]] | None = None
) -> list[Session]:
    """`belongs` picks the current project's sessions, where their own paths are another machine's."""
    if scope.names:
        return named(source, scope.names)
    if scope.ids or scope.everything:
        sessions = [each for each in source.sessions(scope.ids or None) if not is_excluded(each.place, scope.exclude)]
    else:
        locations = source.locations()
        if isinstance(source, Machine):  # nothing tells which project an unreadable folder of another machine is for
            source.problems += source.inventory.unreadable_projects("" if source.url else scope.here.main)
        ours = belongs(locations) if belongs else [found for found in locations if found.place.within(scope.here.main)]
        # Standing in an excluded project is asking for it. Standing above one is not.
        exclude = () if is_excluded(scope.here, scope.exclude) else scope.exclude
        sessions = source.sessions({found.id for found in ours if not is_excluded(found.place, exclude)})
    recent = {session.id for session in sessions if not scope.since or session.active >= scope.since}
    return [session for session in sessions if session.id in recent]


def problems_about(scope: Scope, sessions: Sequence[Session], problems: Sequence[Problem]) -> list[Problem]:
    """Leaves out the problems of other sessions, which were read only to find those that were named."""
    relevant = {"", *(session.id for session in sessions)}
    return [problem for problem in problems if not scope.names or (problem.id or problem.part_of) in relevant]


def project_filter(
    scope: Scope, sessions: Sequence[Session], is_here: Callable[[Place], bool]
) -> Callable[[Place], bool]:
    """Which projects' memory and set-up files go with these sessions."""
    theirs = {session.place.identity for session in sessions}

    def wanted(place: Place) -> bool:
        if place.identity in theirs:
            return True
        if is_excluded(place, scope.exclude):
            return False
        return scope.everything or (not scope.names and not scope.ids and is_here(place))

    return wanted


def is_excluded(place: Place, patterns: Sequence[str]) -> bool:
    """A pattern is a path or a glob, and covers everything below what it matches."""

    def plain(path: str) -> str:
        path = path.replace("\\", "/").rstrip("/")
        return path.lower() if place.style == "windows" else path

    if not patterns:
        return False
    if not place.project:  # cleanup has taken the transcripts, so only the folder's lossy name is left
        return any(fnmatchcase(plain(f"{place.folder}-"), plain(_as_folder(each, place.home))) for each in patterns)
    paths = [pure(place.style, path) for path in (place.project, place.main) if path]
    folders = {plain(str(folder)) for path in paths for folder in (path, *path.parents)}
    home = plain(place.home)
    folders |= {"~" + folder.removeprefix(home) for folder in folders if (folder + "/").startswith(home + "/")}
    folders |= {folder.rpartition("/")[2] for folder in folders if not (home + "/").startswith(folder + "/")}
    return any(
        folder == plain(pattern) or fnmatchcase(folder, plain(pattern)) for folder in folders for pattern in patterns
    )


def _as_folder(pattern: str, home: str) -> str:
    pattern = re.sub(r"^~", lambda _: home, pattern.rstrip("/\\"))
    encoded = "*".join(map(folder_name, re.split(r"[*?]|\[.*?\]", pattern)))
    return f"{encoded}-*" if re.search(r"[/\\]", pattern) else f"*-{encoded}-*"


def named(source: Endpoint, names: Sequence[str]) -> list[Session]:
    """Every copy of each named session."""
    sessions = _candidates([source], names)
    ids = {_one([source], sessions, name) for name in names}
    return [session for session in sessions if session.id in ids]


def id_named(ends: Sequence[Endpoint], name: str) -> str:
    return _one(ends, _candidates(ends, [name]), name)


def _candidates(ends: Sequence[Endpoint], names: Sequence[str]) -> list[Session]:
    ids = None
    if all(re.fullmatch(r"[0-9a-f]{8}[0-9a-f-]*", name) for name in names):  # ids need no transcript to be read
        ids = {found.id for end in ends for found in end.locations() if found.id.startswith(tuple(names))}
        ids = ids if all(any(session_id.startswith(name) for session_id in ids) for name in names) else None
    return [session for end in ends for session in end.sessions(ids)]


def _one(ends: Sequence[Endpoint], sessions: list[Session], name: str) -> str:
    wanted = name.strip().casefold()

    def titles(session: Session) -> list[str]:
        return [title.casefold() for title in (session.title, session.outline.automatic_title) if title]

    tests: list[Callable[[Session], bool]] = [
        lambda session: session.id.casefold() == wanted,
        lambda session: wanted in titles(session)[:1],
        lambda session: session.id.casefold().startswith(wanted) or any(wanted in title for title in titles(session)),
    ]
    for test in tests if wanted else ():
        found = {session.id: session for session in sessions if test(session)}
        if len(found) == 1:
            return next(iter(found))
        if found:
            shown = ", ".join(f"{session.id[:8]} ({session.title[:30]})" for session in list(found.values())[:5])
            raise CcsyncError(
                f'"{name}" matches {len(found)} sessions: {shown}{", ..." * (len(found) > 5)}',
                "Give an id, or more of it.",
            )
    for problem in (problem for end in ends for problem in end.problems):
        if wanted and problem.id.startswith(wanted):
            raise CcsyncError(f"session {problem.id}: {problem.error.message}", problem.error.hint)
    where = " or ".join(end.label for end in ends)
    raise NothingFound(f'no session matches "{name}" in {where}', "`ccsync list [REMOTE] --all` shows them.")
