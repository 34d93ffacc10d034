"""Which project at the destination a session belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.errors import ItemError, UsageError
from ccsync.machine.edits import Busy
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Location
from ccsync.model.place import Place, join, parts_below, pure
from ccsync.sync.answers import Answers
from ccsync.sync.request import Request


@dataclass(frozen=True)
class Match:
    place: Place
    root: str = ""  # what stands for the source's root
    ordered: bool = False  # by --to or --map, which also move a copy that is somewhere else
    missing: bool = False


@dataclass(frozen=True)
class _Root:
    path: str
    ordered: bool = False
    missing: bool = False


_ProjectKey = tuple[str, str, str]


def _key(place: Place) -> _ProjectKey:
    """A path alone does not name a project: containers mount one repository after another at the same one."""
    return place.home, place.root, place.repository


def _are_different_repositories(one: Place, other: Place) -> bool:
    return bool(one.origin and other.origin) and one.repository != other.repository


class Matcher:
    def __init__(self, destination: Machine, request: Request, answers: Answers) -> None:
        self._machine, self._request, self._answers = destination, request, answers
        self._base = destination.base
        self._held: dict[str, Place] = {}
        self._siblings: dict[_ProjectKey, str] = {}
        self._claims: dict[str, Place] = {}  # by a root here: the source project that goes there
        self._anchors: dict[str, str] = {}  # by the source's home: the folder that --to stands for
        self._paths: dict[str, str | None] = {}
        self._roots: dict[tuple[_ProjectKey, str, bool], _Root | ItemError] = {}

    def knows(self, sources: Iterable[Location], dest: Iterable[Location]) -> None:
        """Tells where the destination has these sessions. That also tells where their project's other ones go."""
        self._held |= {session_id: place for session_id, place in dest if place.project}
        for session_id, place in sources:
            there = self._held.get(session_id)
            if there and place.relocations > there.relocations:  # it has left the project that the copy is in
                del self._held[session_id]
            elif there and place.relocations == there.relocations and (root := root_at(place, there)):
                if not _are_different_repositories(place, there):
                    self._siblings[_key(place)] = root
                    self._claim(root, place)
        self._roots.clear()

    def aim(self, places: Sequence[Place], standing_in: str) -> None:
        """Settles what --to stands for. `standing_in` is the current project, if that is the source's."""
        by_home: dict[str, list[Place]] = defaultdict(list)
        for place in places:
            by_home[place.home] += [place] if place.project else []
        for home, group in by_home.items() if self._request.routing.to else ():
            candidates = [*filter(None, [standing_in]), *sorted({place.main for place in group}, key=len)]
            anchor = next((folder for folder in candidates if all(place.within(folder) for place in group)), None)
            repositories = {(place.main, place.repository) for place in group if place.origin}
            if group and (anchor is None or len(repositories) > len({main for main, _ in repositories})):
                raise UsageError("--to needs the sessions of one project", "Name a session, or use --map OLD=NEW.")
            only = group[0] if len({place.project for place in group}) == 1 else None
            is_subfolder = only and only.inside and self._target.parts[-len(only.inside) :] == only.inside
            self._anchors[home] = only.project if only and is_subfolder else anchor or ""
        self._roots.clear()

    def current_project(self, locations: list[Location]) -> list[Location]:
        """Of another endpoint's sessions, those that belong to the project where the user stands on this machine."""
        self.knows(locations, self._machine.inventory.locations({location.id for location in locations}))
        ours = [location for location, is_here in zip(locations, self.are_here(locations), strict=True) if is_here]
        if ours or not self._request.routing.to:
            return ours
        # --to alone is enough where there is little doubt about what it is for.
        projects = {place.identity for _, place in locations if place.project}
        alike = {p.identity for _, p in locations if pure(p.style, p.main).name == self._target.name}
        chosen = projects if len(projects) == 1 else alike if len(alike) == 1 else set()
        return [location for location in locations if location.place.identity in chosen]

    def are_here(self, locations: Sequence[Location]) -> list[bool]:
        folders = [self._request.scope.here.main]
        if self._request.routing.to:
            folders = self._machine.files.resolve([str(self._target)]) + folders * (folders != [self._base.home])
        matches = self.match_all(locations, ask=False)
        return [isinstance(match, Match) and any(map(match.place.within, folders)) for match in matches]

    def match_all(self, locations: Sequence[Location], *, ask: bool = True) -> list[Match | ItemError]:
        self._look_up(
            [path for _, place in locations if not self._siblings.get(_key(place)) for path in self._guesses(place)]
        )
        roots = [self._root(place, session_id in self._held, ask) for session_id, place in locations]
        projects = {
            (root.path, place.inside): join(self._base.style, root.path, *place.inside)
            for root, (_, place) in zip(roots, locations, strict=True)
            if isinstance(root, _Root) and root.path
        }
        real = dict(zip(projects, self._machine.files.resolve(list(projects.values())), strict=True))
        places = self._machine.places_of(real.values())
        matches: list[Match | ItemError] = []
        for root, (session_id, place) in zip(roots, locations, strict=True):
            if isinstance(root, ItemError):
                matches.append(root)
            elif root.path:
                matches.append(Match(places[real[root.path, place.inside]], root.path, root.ordered, root.missing))
            else:
                matches.append(Match(self._held.get(session_id) or self._by_folder_alone(place)))
        return matches

    def _root(self, place: Place, is_held: bool, ask: bool) -> _Root | ItemError:
        """An empty path means: where the destination has it."""
        if not place.project:
            return _Root("")
        key = (_key(place), place.project, is_held)
        if key not in self._roots:
            try:
                self._roots[key] = self._ordered(place) or (_Root("") if is_held else self._found(place, ask))
            except ItemError as error:
                self._roots[key] = error
        return self._roots[key]

    def _ordered(self, place: Place) -> _Root | None:
        routing = self._request.routing
        maps = [(self._anchors[place.home], routing.to)] if place.home in self._anchors else []
        path = self._mapped(place, [*maps, *routing.maps])
        if not path:
            return None
        hint = "Check the path given to --to or --map, or clone the project there first."
        home = self._request.scope.here.home
        if home != self._base.home and parts_below(self._base.style, path, home) is not None:
            hint = "Your shell took ~ for this machine's home. Quote it: --to '~/DIR'."
        root = self._there(path, hint)
        return _Root(root.path, ordered=True, missing=root.missing)

    def _found(self, place: Place, ask: bool) -> _Root:
        if sibling := self._siblings.get(_key(place)):
            return _Root(sibling)
        forward, backward, earlier, same = self._guesses(place)
        for path in (forward, backward, earlier):
            if path and (real := self._existing(path)) and not self._other_repository(real, place):
                return _Root(real)
        is_mapped = bool(forward) and not self._existing(forward)
        if not is_mapped and (checkout := self._checkout(place, same, ask)):
            return _Root(checkout)
        root = self._there(forward or same, "Say where the project is with --to DIR, or clone it there first.")
        if forward and not root.missing:  # the user's map leads there, so it may be a fork of the repository
            return root
        if other := self._other_repository(root.path, place):
            raise Busy(
                f"it belongs to {place.origin}, and {root.path} on {self._machine.label} to {other}",
                "Clone its repository there and run the command in that clone, or say where it goes with --to DIR.",
            )
        self._claim(root.path, place)
        return root

    def _claim(self, root: str, place: Place) -> None:
        if place.origin:
            self._claims.setdefault(root, place)

    def _other_repository(self, root: str, place: Place) -> str:
        """Returns the origin of another repository that has this folder, or whose sessions go there."""
        there = self._machine.place_of(root) if place.origin else place
        if there.origin and root == self._existing(self._answers.root_for(place, self._machine)):
            if there.repository == self._answers.repository_for(place, self._machine):
                return ""
        occupant = there if there.origin else self._claims.get(root, place)
        return occupant.origin if _are_different_repositories(place, occupant) else ""

    def _guesses(self, place: Place) -> list[str]:
        maps = self._request.routing.configured_maps
        below_home = parts_below(place.style, place.root, place.home)
        if below_home is not None:
            same = join(self._base.style, self._base.home, *below_home)
        elif place.style == self._base.style:
            same = place.root
        else:
            same = join(self._base.style, self._base.home, *pure(place.style, place.root).parts[1:])
        backward = self._mapped(place, [(new, old) for old, new in maps])
        return [self._mapped(place, maps), backward, self._answers.root_for(place, self._machine), same]

    def _mapped(self, place: Place, maps: Sequence[tuple[str, str]]) -> str:
        """The root's new path, by the map that fits the project most closely."""
        for old, new in sorted(maps, key=lambda pair: -len(pair[0])):
            old = _expanded(old, place.home)
            # A worktree outside the main checkout counts as that checkout.
            for path in (place.project, join(place.style, place.main, *place.inside)):
                if (below := parts_below(place.style, path, old)) is not None:
                    project = pure(self._base.style, join(self._base.style, self._absolute(new), *below))
                    depth = len(place.inside)
                    if depth and project.parts[-depth:] != place.inside:
                        raise UsageError(f"{old} is inside the repository {place.root}", "Map the repository's root.")
                    return str(project.parents[depth - 1] if depth else project)
        return ""

    def _checkout(self, place: Place, same: str, ask: bool) -> str:
        """A checkout of the same repository."""
        candidates = self._checkouts.get(place.repository, []) if place.origin else []
        here = self._request.scope.here
        restoring = place.home == self._base.home or place.root != place.main
        if restoring and (real := self._existing(same)) and self._machine.place_of(real).repository == place.repository:
            return real
        if not self._machine.url and here.main in candidates:
            return here.main
        if len(candidates) > 1:
            if not (ask and self._request.terminal):
                raise Busy(f"it could go to {' or '.join(candidates)}", "Choose one with --to DIR.")
            choice = self._request.terminal.choose(f"Where on {self._machine.label} does {place.root} go?", candidates)
            self._siblings[_key(place)] = candidates[choice]
            return candidates[choice]
        return candidates[0] if candidates else ""

    @cached_property
    def _checkouts(self) -> dict[str, list[str]]:
        places = self._machine.known_projects() + [self._request.scope.here] * (not self._machine.url)
        places += [self._machine.place_of(str(self._target))] if self._request.routing.to else []
        mains = defaultdict(set)
        for place in places:
            mains[place.repository].add(place.main)
        return {repository: sorted(paths) for repository, paths in mains.items()}

    @cached_property
    def _target(self) -> PurePath:
        return pure(self._base.style, self._absolute(self._request.routing.to))

    def _there(self, path: str, hint: str) -> _Root:
        if real := self._existing(path):
            return _Root(real)
        if not self._request.routing.anywhere:
            raise ItemError(f"{path} does not exist on {self._machine.label}", hint)
        return _Root(path, missing=True)

    def _absolute(self, path: str) -> str:
        """A path that the user typed. On another machine, a relative one starts at its home."""
        start = self._base.home if self._machine.url else self._request.scope.here.project
        if self._base.style == "windows" and path[:1] == "/" and path[2:3] == ":":  # as SFTP spells it
            path = path[1:]
        return str(pure(self._base.style, start) / _expanded(path, self._base.home))

    def _existing(self, path: str) -> str | None:
        self._look_up([path])
        return self._paths.get(path)

    def _look_up(self, paths: Iterable[str]) -> None:
        """All at once, since each question to another machine is a round trip."""
        new = list(set(paths) - self._paths.keys() - {""})
        stats = self._machine.files.stat(new, follow=True)
        folders = [path for path, stat in zip(new, stats, strict=True) if stat and stat.kind == "dir"]
        self._paths |= dict.fromkeys(new) | dict(zip(folders, self._machine.files.resolve(folders), strict=True))

    def _by_folder_alone(self, place: Place) -> Place:
        """Nothing names its project, and a folder's name cannot be decoded. The home in it can still be exchanged."""
        old, new = folder_name(place.home), folder_name(self._base.home)
        under_home = (place.folder + "-").startswith(old + "-")
        return replace(self._base, folder=new + place.folder.removeprefix(old) if under_home else place.folder)


def _expanded(path: str, home: str) -> str:
    return home + path[1:] if path[:2] in ("~", "~/", "~\\") else path


def root_at(source: Place, dest: Place) -> str:
    """What stands for the source's root where a copy of its session is at `dest`."""
    project, depth = pure(dest.style, dest.project), len(source.inside)
    if source.origin and source.repository == dest.repository:
        return dest.root
    if depth:
        return str(project.parents[depth - 1]) if project.parts[-depth:] == source.inside else ""
    return dest.project
