"""Which project at the destination an item belongs to. `docs/everyday-use.md` has the rules in order."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.claude.folders import folder_name
from ccsync.errors import MACOS_PRIVACY_HINT, Busy, ItemError, UsageError
from ccsync.files.mounted import MountedFiles
from ccsync.kinds.base import Clues
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.projects import parent_folders
from ccsync.model.compare import is_fork_id
from ccsync.model.inventory import Location
from ccsync.model.items import Session
from ccsync.model.naming import is_guarded_by_macos
from ccsync.model.place import Place, expanded, join, pure
from ccsync.model.request import Maps, Match, Request
from ccsync.transfer.match_worktrees import WorktreeMatcher
from ccsync.transfer.project_map import ProjectMap

log = logging.getLogger(__name__)

_NO_CLUES = Clues()


class ProjectNotFound(ItemError):
    """The destination has no folder for the project."""


class _Root(Struct, frozen=True):
    """What stands for a source's root at the destination. An empty path means: where it has the session."""

    path: str
    why: str
    ordered: bool = False
    missing: bool = False
    worktree_of: str = ""  # set for a worktree that the code will make


class _Guesses(NamedTuple):
    mapped: str  # by the config's [map]
    mapped_back: str  # by the same, read from right to left
    earlier: str
    same_path: str  # below the destination's home


class _ProjectKey(NamedTuple):
    """A path alone does not name a project: containers mount one repository after another at the same one."""

    home: str
    root: str
    repository: str


def _key(place: Place) -> _ProjectKey:
    return _ProjectKey(place.home, place.root, place.repository)


def typed_path(inventory: MachineInventory, request: Request, path: str) -> PurePath:
    """Returns a path that the user typed for the destination. On another machine, a relative one starts at its home."""
    base = inventory.base
    start = base.home if inventory.url else request.scope.here.project
    if isinstance(inventory.files, MountedFiles):  # it may be given as it is seen from here
        path = inventory.files.path_there(path) or path
    if base.style == "windows" and path[:1] == "/" and path[2:3] == ":":  # as SFTP spells it
        path = path[1:]
    return pure(base.style, start) / expanded(path, base.home)


def mapped_folders(inventory: MachineInventory, request: Request, source: Place) -> list[tuple[str, str]]:
    """Returns the source's folders that --map and the config's [map] name, each with its path on the machine."""
    routing = request.routing
    configured = [*routing.configured_maps, *((new, old) for old, new in routing.configured_maps)]
    pairs = [
        (expanded(old, source.as_recorded().home), str(typed_path(inventory, request, new)))
        for old, new in (*routing.maps, *configured)
    ]
    # The config's map is read in both directions, so only a folder that is there tells which one is meant.
    stats = inventory.files.stat([new for _, new in pairs[len(routing.maps) :]], follow=True)
    return pairs[: len(routing.maps)] + [
        pair for pair, stat in zip(pairs[len(routing.maps) :], stats, strict=True) if stat
    ]


def anchors_for_to(
    inventory: MachineInventory, request: Request, places: Sequence[Place], standing_in: str
) -> dict[str, str]:
    """Returns the source's folder that --to stands for, by the source's home.

    `standing_in` is the current project, if that is the source's.
    """
    if not request.routing.to:
        return {}
    target = typed_path(inventory, request, request.routing.to)
    by_home: dict[str, list[Place]] = defaultdict(list)
    for place in places:
        if place.project:
            by_home[place.as_recorded().home].append(place.as_recorded())
    return {home: _anchor(group, target, standing_in) for home, group in by_home.items()}


def _anchor(places: list[Place], target: PurePath, standing_in: str) -> str:
    mains = sorted({place.main for place in places}, key=len)
    candidates = [standing_in, *mains] if standing_in else mains
    anchor = next((folder for folder in candidates if all(place.within(folder) for place in places)), None)
    repositories = {(place.main, place.repository) for place in places if place.origin}
    if anchor is None or len(repositories) > len({main for main, _ in repositories}):
        raise UsageError("--to needs the sessions of one project", "Name a session, or use --map OLD=NEW.")
    first = places[0]
    is_one_subfolder = bool(first.inside) and all(place.project == first.project for place in places)
    if is_one_subfolder and target.parts[-len(first.inside) :] == first.inside:
        return first.project
    return anchor


def parents_of_forks(incoming: Iterable[Session], existing: Iterable[Session]) -> list[Location]:
    """Returns, for each fork that comes, where its source had the session that it grew out of.

    A store may have that session only from this machine, and then nothing else tells where the fork belongs.
    """
    parents = {each.outline.turn_id(0): each.id for each in existing if each.outline.turns and not is_fork_id(each.id)}
    forks = [each for each in incoming if is_fork_id(each.id) and each.outline.turn_id(0) in parents]
    return [Location(parents[fork.outline.turn_id(0)], fork.place) for fork in forks]


class Matcher:
    """Finds the place of a source's items on one machine."""

    def __init__(
        self,
        inventory: MachineInventory,
        request: Request,
        project_map: ProjectMap,
        incoming: Iterable[Location],
        existing: Iterable[Location],
        anchors: Mapping[str, str] = {},
        clues: Clues = _NO_CLUES,
    ) -> None:
        """`existing` says where the machine has sessions of `incoming`, which also tells where their siblings go.

        `anchors` come from `anchors_for_to`. Without them, --to is no more than one more checkout to consider.
        """
        self._inventory, self._base, self._url = inventory, inventory.base, inventory.url
        self._request, self._project_map, self._anchors = request, project_map, anchors
        self._with_code, self._worktrees = clues.can_make, WorktreeMatcher(inventory, clues, self._real_folder)
        self._to_rejoin = clues.asked_for
        self._existing = {session_id: place for session_id, place in existing if place.project and not place.is_foreign}
        self._siblings: dict[_ProjectKey, str] = {}
        self._claims: dict[str, Place] = {}  # by a root here: the source's project that goes there
        self._real_folders: dict[str, str | None] = {}
        self._roots: dict[tuple[_ProjectKey, str, bool], _Root | ItemError] = {}
        self._sources: set[Place] = set()  # the places that can be cloned
        self._checkouts_of: dict[_ProjectKey, set[str]] = defaultdict(set)  # by a source's main checkout
        self._moved: dict[tuple[str, str], Place] = {}  # by a machine and a path that a checkout has left there
        for location in incoming:
            self._learn_from(location)

    def _learn_from(self, location: Location) -> None:
        place, there = location.place.as_recorded(), self._existing.get(location.id)
        self._checkouts_of[_key(_main_of(place))].add(place.root)
        for old in place.moved_from:
            known = self._moved.get((place.machine, old), place)
            self._moved[place.machine, old] = max(known, place, key=lambda each: len(each.moved_from))
        if self._request.clone and place.origin:
            self._sources.add(place)
        if there and place.relocations > there.relocations:  # it has left the project that the copy is in
            del self._existing[location.id]
        elif there and place.relocations == there.relocations and not _are_different_repositories(place, there):
            if (root := _root_at(place, there)) and not self._has_own_checkout(place, there):
                self._siblings[_key(place)] = root
                self._claim(root, place)

    def _has_own_checkout(self, place: Place, there: Place) -> bool:
        """Whether a session lies in another sort of checkout here, which tells nothing of where its siblings go."""
        if place.root == place.main:
            return there.root != there.main and not place.client_root
        return there.root == there.main and place.root in self._with_code

    def match_all(self, locations: Sequence[Location], *, ask: bool = True) -> list[Match | ItemError]:
        """Returns the place of each, or why it has none. All at once, since another machine is a round trip away."""
        locations = [Location(session_id, place.as_recorded()) for session_id, place in locations]
        unknown = {place for _, place in locations if _key(place) not in self._siblings}
        self._look_up(path for place in unknown for path in self._guesses(place))
        roots = [
            self._own_worktree(session_id, place) or self._root(place, session_id in self._existing, ask)
            for session_id, place in locations
        ]
        projects = {}
        for root, (_, place) in zip(roots, locations, strict=True):
            if isinstance(root, _Root) and root.path:
                projects[root.path, place.inside] = join(self._base.style, root.path, *place.inside)
        real = dict(zip(projects, self._inventory.projects.real_paths(list(projects.values())), strict=True))
        places = self._inventory.projects.places_of(real.values())
        matches: list[Match | ItemError] = []
        for root, (session_id, place) in zip(roots, locations, strict=True):
            if isinstance(root, ItemError):
                matches.append(root)
            elif root.worktree_of:
                main, there = self._inventory.projects.place_of(root.worktree_of), places[real[root.path, place.inside]]
                there = replace(main, project=there.project, folder=there.folder, root=root.path)
                matches.append(Match(there, root.path, root.ordered))
            elif root.path:
                matches.append(Match(places[real[root.path, place.inside]], root.path, root.ordered, root.missing))
            else:
                matches.append(Match(self._existing.get(session_id) or self._by_folder_alone(place)))
        return matches

    def _own_worktree(self, session_id: str, place: Place) -> _Root | None:
        """Returns the worktree for a session that came before its code, and so lies in the main checkout."""
        there = self._existing.get(session_id)
        if not (there and session_id in self._to_rejoin and place.root != place.main):
            return None
        if not self._has_own_checkout(place, there) or self._anchors or self._request.routing.maps:
            return None
        found = self._worktree(place, there.main)
        return replace(found, ordered=True) if found and found.path != there.root else None

    def _root(self, place: Place, is_there: bool, ask: bool) -> _Root | ItemError:
        if not place.project:
            return _Root("", "nothing names its project")
        key = (_key(place), place.project, is_there)
        if key not in self._roots:
            try:
                root = self._ordered(place)
                if root is None:
                    root = _Root("", "it is there already") if is_there else self._found(place, ask)
                log.debug("%s of %s goes to %s: %s", place.project, place.machine, root.path or "its copy", root.why)
                self._roots[key] = root
            except ItemError as error:
                self._roots[key] = error
        return self._roots[key]

    def _ordered(self, place: Place) -> _Root | None:
        """Returns where --to or --map sends the project."""
        routing = self._request.routing
        to = [(self._anchors[place.home], routing.to)] if place.home in self._anchors else []
        path = self._mapped(place, [*to, *routing.maps])
        if not path:
            return None
        is_one_of_several = len(self._checkouts_of[_key(_main_of(place))]) > 1
        if (
            place.root != place.main
            and is_one_of_several
            and path == self._mapped(_main_of(place), [*to, *routing.maps])
        ):
            if worktree := self._in_repository(place, ask=False):
                return worktree
        hint = "Check the path given to --to or --map, or clone the project there first."
        home = self._request.scope.here.home
        if home != self._base.home and self._base.naming.parts_below(path, home) is not None:
            hint = "Your shell took ~ for this machine's home. Quote it: --to '~/DIR'."
        root = self._must_exist(path, hint, is_chosen=True)
        there = self._inventory.projects.place_of(root.path)
        if there.client_root == root.path and place.client_root != place.root:  # the top of a bare layout has no files
            root = _Root(there.main, root.why)
        return _Root(root.path, "--to or --map says so", ordered=True, missing=root.missing)

    def _found(self, place: Place, ask: bool) -> _Root:
        if sibling := self._siblings.get(_key(place)):
            return _Root(sibling, "its other sessions are there")
        if place.root != place.main:
            return self._in_repository(place, ask) or self._by_path_or_origin(place, ask)
        root = self._by_path_or_origin(place, ask)
        there = self._inventory.projects.place_of(root.path)
        if there.client_root and there.main == root.path:  # in a bare repository, another worktree may suit it better
            return self._worktree(place, root.path) or root
        return root

    def _by_path_or_origin(self, place: Place, ask: bool) -> _Root:
        guesses, moved = self._guesses(place), self._moved.get((place.machine, place.root))
        if moved and moved.names & place.names and not self._real_folder(guesses.same_path):
            place = replace(_main_of(moved), project=join(place.style, moved.main, *place.inside))
            guesses = guesses._replace(same_path=self._guesses(place).same_path)
        reasons = ("the config's [map] says so", "the config's [map] says so", "an earlier transfer put it there")
        for path, why in zip(guesses[:3], reasons, strict=True):
            real = self._real_folder(path)
            if real and not self._other_repository(real, place):
                return _Root(real, why)
        is_mapped_to_nothing = bool(guesses.mapped) and not self._real_folder(guesses.mapped)
        if not is_mapped_to_nothing and (checkout := self._checkout(place, guesses.same_path, ask)):
            return _Root(checkout, "that checkout has the same origin")
        if place.root != place.main and not (guesses.mapped or self._real_folder(guesses.same_path)):
            main = self._root(_main_of(place), False, ask)
            if isinstance(main, _Root):
                return main
        can_clone = not self._request.clone and (place.origin or place.root in self._with_code)
        hint = "Say where the project is with --to DIR" + (", or add --clone." if can_clone else ".")
        root = self._must_exist(guesses.mapped or guesses.same_path, hint, is_chosen=bool(guesses.mapped))
        if guesses.mapped and not root.missing:  # the user's map leads there, so it may be a fork of the repository
            return root
        if root.missing and not guesses.mapped:
            root = self._one_clone(place) or root
        if other := self._other_repository(root.path, place):
            raise Busy(
                f"it belongs to {place.origin}, and {root.path} on {self._inventory.label} to {other}",
                "Clone its repository there and run the command in that clone, or say where it goes with --to DIR.",
            )
        self._claim(root.path, place)
        return root

    def _one_clone(self, place: Place) -> _Root | None:
        """Returns the folder of a repository that several machines keep at different paths, so it is cloned once."""
        sources = [each for each in self._sources if each.is_clone_of(place) and not self._has_moved(each)]
        if not sources or place.root != place.main:
            return None
        checkouts = {(each.machine, each.main) for each in (place, *sources)}
        if len(checkouts) > len({machine for machine, _ in checkouts}):  # a machine has two, and may need both
            return None
        paths = sorted({self._guesses(replace(each, project=each.main, root=each.main)).same_path for each in sources})
        for real in filter(None, map(self._real_folder, paths)):
            if self._inventory.projects.place_of(real).is_clone_of(place):
                return _Root(real, "that checkout has the same origin")
        for path in paths:
            if not self._real_folder(path) and not self._other_repository(path, place):
                return _Root(path, "another machine has the repository there", missing=True)
        return None

    def _has_moved(self, place: Place) -> bool:
        return self._moved.get((place.machine, place.main), place).main != place.main

    def _in_repository(self, place: Place, ask: bool) -> _Root | None:
        """Returns the counterpart of a worktree that was made by hand. None if that is only the main checkout."""
        found = self._root(_main_of(place), False, ask)
        return None if isinstance(found, ItemError) or found.missing else self._worktree(place, found.path)

    def _worktree(self, place: Place, checkout: str) -> _Root | None:
        """`checkout` is any of the repository's at the destination."""
        main = self._inventory.projects.place_of(self._inventory.projects.place_of(checkout).main)
        found = self._worktrees.counterpart(place, main, self._guesses(place).same_path)
        return found and _Root(found.path, found.why, worktree_of=main.root if found.is_new else "")

    def _claim(self, root: str, place: Place) -> None:
        if place.origin:
            self._claims.setdefault(root, place)

    def _other_repository(self, root: str, place: Place) -> str:
        """Returns the origin of another repository that has this folder, or whose sessions go there."""
        if not place.origin:
            return ""
        there = self._inventory.projects.place_of(root)
        was_chosen = root == self._real_folder(self._project_map.root_for(place, self._url))
        if there.origin and was_chosen and there.repository == self._project_map.repository_for(place, self._url):
            return ""
        occupant = there if there.origin else self._claims.get(root, place)
        return occupant.origin if _are_different_repositories(place, occupant) else ""

    def _guesses(self, place: Place) -> _Guesses:
        maps, base = self._request.routing.configured_maps, self._base
        below_home = place.naming.parts_below(place.root, place.home)
        if below_home is not None:
            same_path = join(base.style, base.home, *below_home)
        elif place.style == base.style:
            same_path = place.root
        else:
            same_path = join(base.style, base.home, *pure(place.style, place.root).parts[1:])
        mapped_back = self._mapped(place, [(new, old) for old, new in maps])
        return _Guesses(self._mapped(place, maps), mapped_back, self._project_map.root_for(place, self._url), same_path)

    def _mapped(self, place: Place, maps: Maps) -> str:
        """Returns the root's new path, by the map that fits the project most closely. Empty if none fits."""
        for typed, new in sorted(maps, key=lambda pair: -len(pair[0])):
            old = expanded(typed, place.home)
            # A worktree outside the main checkout counts as that checkout.
            for path in (place.project, join(place.style, place.main, *place.inside)):
                below = place.naming.parts_below(path, old)
                if below is None:
                    continue
                new_folder = str(typed_path(self._inventory, self._request, new))
                root = _root_above(pure(self._base.style, join(self._base.style, new_folder, *below)), place.inside)
                if not root:
                    raise UsageError(f"{old} is inside the repository {place.root}", "Map the repository's root.")
                return root
        return ""

    def _checkout(self, place: Place, same_path: str, ask: bool) -> str:
        """Returns a checkout of the same repository. Empty if there is none."""
        clones = [each for each in self._known if each.is_clone_of(place)]
        if not clones and place.origin and not self._real_folder(same_path):
            clones = [each for each in self._beside_known if each.is_clone_of(place)]
        exact = [each for each in clones if each.identity == place.identity]  # before a fork that was given an alias
        candidates = sorted({each.main for each in exact or clones})
        here, ui = self._request.scope.here, self._request.ui
        is_restore = place.home == self._base.home or place.root != place.main
        real = self._real_folder(same_path) if is_restore else None
        if real and self._inventory.projects.place_of(real).repository == place.repository:
            return self._inventory.projects.place_of(real).main if place.root == place.main else real
        if not self._url and here.main in candidates:
            return here.main
        if len(candidates) <= 1:
            return "".join(candidates)
        if not (ask and ui.can_ask):
            raise Busy(f"it could go to {' or '.join(candidates)}", "Choose one with --to DIR.")
        chosen = candidates[ui.choose(f"Where on {self._inventory.label} does {place.root} go?", candidates)]
        self._siblings[_key(place)] = chosen
        return chosen

    @cached_property
    def _known(self) -> list[Place]:
        """The projects that the machine is known to have."""
        places, to = self._inventory.known_projects(), self._request.routing.to
        if not self._url:
            places.append(self._request.scope.here)
        if to:
            places.append(self._inventory.projects.place_of(str(typed_path(self._inventory, self._request, to))))
        return [place for place in places if place.main]

    @cached_property
    def _beside_known(self) -> list[Place]:
        """The clones in which Claude Code has not run yet, as far as they lie beside one in which it has."""
        projects = self._inventory.projects
        return list(projects.places_of(projects.clones_in(parent_folders(self._known))).values())

    def _must_exist(self, path: str, hint: str, *, is_chosen: bool) -> _Root:
        if real := self._real_folder(path):
            return _Root(real, "the folder has the same path")
        if is_chosen and not self._inventory.projects.can_see(path):
            return _Root(path, "the user says so, and nothing here can tell")
        if not self._request.routing.anywhere:
            if self._base.macos and is_guarded_by_macos(path, self._base.home):
                hint += f" {MACOS_PRIVACY_HINT}"
            raise ProjectNotFound(f"{path} does not exist on {self._inventory.label}", hint)
        return _Root(path, "nothing better exists, and --all restores anyway", missing=True)

    def _real_folder(self, path: str) -> str | None:
        """Returns the folder with its links resolved, or None if there is no such folder."""
        self._look_up([path])
        return self._real_folders.get(path)

    def _look_up(self, paths: Iterable[str]) -> None:
        new = list(set(paths) - self._real_folders.keys() - {""})
        stats = self._inventory.files.stat(new, follow=True)
        folders = [path for path, stat in zip(new, stats, strict=True) if stat and stat.kind == "dir"]
        self._real_folders |= dict.fromkeys(new)
        # Out of sight, a folder counts as being there if the client has worked in it.
        unseen = [path for path in new if not self._inventory.projects.can_see(path)]
        known = self._inventory.known_projects() if unseen else []
        folders += [path for path in unseen if any(place.within(path) for place in known)]
        self._real_folders.update(zip(folders, self._inventory.projects.real_paths(folders), strict=True))

    def _by_folder_alone(self, place: Place) -> Place:
        """Returns a place for what names no project. A folder's name cannot be decoded, but its home can be swapped."""
        old, new = folder_name(place.home), folder_name(self._base.home)
        if (place.folder + "-").startswith(old + "-"):
            return replace(self._base, folder=new + place.folder.removeprefix(old))
        return replace(self._base, folder=place.folder)


def _main_of(place: Place) -> Place:
    return replace(place, project=place.main, root=place.main)


def _are_different_repositories(one: Place, other: Place) -> bool:
    return bool(one.origin and other.origin) and not one.is_clone_of(other)


def _root_above(project: PurePath, inside: tuple[str, ...]) -> str:
    """Returns the root in which `project` is the subfolder `inside`. Empty if its path does not end that way."""
    if not inside:
        return str(project)
    return str(project.parents[len(inside) - 1]) if project.parts[-len(inside) :] == inside else ""


def _root_at(source: Place, dest: Place) -> str:
    """Returns what stands for the source's root, given that a copy of its session is at `dest`."""
    if source.is_clone_of(dest):
        return dest.root
    return _root_above(pure(dest.style, dest.project), source.inside)
