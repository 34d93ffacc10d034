"""Which of a machine's projects its own `exclude` covers, whichever machine runs the command."""

import contextlib
import glob
import re
import tomllib
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import CcsyncError
from ccsync.files.interface import Files, read_small
from ccsync.git.identity import recorded_worktrees
from ccsync.machine.repositories import Repositories
from ccsync.machine.sessions import SessionFinder
from ccsync.machine.sync_state import SyncState
from ccsync.model.exclude import is_anchored, is_excluded, parse_pattern
from ccsync.model.place import Place, expanded, join, pure, style_of_path

_FILE = "excluded.json"
_USUAL_CONFIGS = [
    f"{folder}/ccsync/config.toml" for folder in (".config", "Library/Application Support", "AppData/Roaming")
]
_MAX_CONFIG = 1 << 20
_TEMPORARY = re.compile(r"(?i)[/\\]te?mp\Z")  # any program may leave links there


class OwnConfig(NamedTuple):
    """The config of the ccsync that is running."""

    path: str
    exclude: Sequence[str]
    machine_settings: Sequence[str] = ()


class _Remembered(Struct, omit_defaults=True):
    config: str = ""  # where the machine's config file is, if not in the usual place
    folders: dict[str, str] = {}  # for each that a link has led to: the path that a pattern covered


class Exclusions:
    """A pattern covers more than the paths that are spelt like it: where its links lead, and their worktrees."""

    def __init__(
        self,
        files: Files,
        base: Place,
        state: SyncState,
        repositories: Repositories,
        sessions: SessionFinder,
        own: OwnConfig | None,
    ) -> None:
        """With no `own`, the config is read from the machine's disk."""
        self._files, self._base, self._state, self._own = files, base, state, own
        self._repositories, self._sessions = repositories, sessions
        # Python 3.11's `cached_property` would hold one lock for all machines while these read.
        self._remembered, self._config = cache(self._load), cache(self._read_config)
        self._named, self._globs, self._projects = cache(self._find_named), cache(self._find_globs), cache(self._find)
        self._matched, self._on_disk = cache(self._find_matched), cache(self._find_on_disk)
        self._worktrees, self.inside = cache(self._find_worktrees), cache(self._find_inside)

    def patterns(self) -> Sequence[str]:
        return self._config().exclude

    def machine_settings(self) -> Sequence[str]:
        """Returns the keys of settings that its config keeps to it."""
        return self._config().machine_settings

    def among(self, places: Iterable[Place]) -> set[Place]:
        """Returns those of the machine's places that are excluded."""
        if not self.patterns():
            return set()
        places = set(places)
        found = {place for place in places if is_excluded(place, self._globs())}
        loose = [place for place in places - found if place.project and not place.origin and place.root == place.main]
        gone = [
            place
            for place, stat in zip(loose, self._files.stat([each.root for each in loose]), strict=True)
            if not stat
        ]
        found |= {place for place in gone if is_excluded(place, self._worktrees())}
        nameless = [place for place in places - found if place.folder and not place.project]
        roots = self._repositories.worktrees_of({each.main for each in self._projects()}) if nameless else []
        return found | {place for place in nameless if is_excluded(place, [*map(_as_glob, roots)])}

    def _find_inside(self, folder: str) -> list[str]:
        """Returns the excluded folders that lie in one which is not excluded, by their names in it."""
        if not self.patterns():
            return []
        paths = {*self._named(), *(place.project for place in self._projects())}
        return sorted("/".join(parts) for path in paths if (parts := self._base.naming.parts_below(path, folder)))

    def linked_into(self, paths: Sequence[str]) -> list[str]:
        """Returns those of the config directory's paths that links lead into an excluded folder."""
        if not self.patterns():
            return []
        top, *real = self._files.resolve([self._base.config_dir, *paths])
        outside = {
            path: each for path, each in zip(paths, real, strict=True) if not self._base.naming.parts_below(each, top)
        }
        folders = {path: str(pure(self._base.style, each).parent) for path, each in outside.items()}
        covered = {folder for folder in set(folders.values()) if is_excluded(self._at(folder), self._globs())}
        return [path for path, folder in folders.items() if folder in covered]

    def through_link(self, place: Place) -> str:
        """Returns a sentence that names the link by which a place is excluded. Empty if it is by none."""
        for real, link in self._named().items():
            if real != link and place.within(real):
                return f"The link {link} has led there. Once that is gone, {self._state.path(_FILE)} may still say so."
        return ""

    def identities(self) -> set[str]:
        """Returns the names by which other machines know the excluded repositories."""
        return {name for place in self._projects() if place.origin for name in place.names}

    def unmatched(self, elsewhere: Collection[Place]) -> list[str]:
        """Returns the patterns that cover no folder and no project here, and none of these other places."""
        places = {*self._sessions.known_projects(), *elsewhere} if self.patterns() else set()
        in_use = (each for each in self.patterns() if any(is_excluded(place, [each]) for place in places))
        return [each for each in sorted(set(self.patterns()) - set(in_use)) if not self._on_disk(each)]

    def save(self) -> None:
        """Notes what will not show later: where a link led, and where another machine finds the config."""
        if self._own and (self._own.exclude or self._own.machine_settings or self._remembered() != _Remembered()):
            is_usual = self._own.path in self._usual_configs()
            folders = {real: spelt for real, spelt in self._matched().items() if real != spelt}
            now = _Remembered("" if is_usual else self._own.path, folders)
            with contextlib.suppress(OSError, UnicodeEncodeError):  # a source may be read-only
                if now != self._remembered():
                    self._state.replace(_FILE, msgspec.json.encode(now))
                self._repositories.save()

    def _load(self) -> _Remembered:
        with contextlib.suppress(ValueError):
            if self._state.may_have(_FILE):
                return msgspec.json.decode(self._state.read(_FILE), type=_Remembered)
        return _Remembered()

    def _usual_configs(self) -> list[str]:
        return [join(self._base.style, self._base.home, name) for name in _USUAL_CONFIGS]

    def _read_config(self) -> OwnConfig:
        if self._own:
            return self._own
        paths = [*filter(None, [self._remembered().config]), *self._usual_configs()]
        patterns, keys = list[str](), list[str]()
        for path, data in zip(paths, read_small(self._files, paths, _MAX_CONFIG), strict=True):
            try:
                if data and (b"exclude" in data or b"machine_settings" in data):
                    typed = tomllib.loads(data.decode("utf-8-sig"))
                    patterns += map(parse_pattern, msgspec.convert(typed.get("exclude", []), list[str]))
                    keys += msgspec.convert(typed.get("machine_settings", []), list[str])
            except ValueError:
                message = f"what {path} on {self._base.machine} excludes cannot be understood"
                raise CcsyncError(message, "Run `ccsync doctor` there, which says what is wrong.") from None
        return OwnConfig("", patterns, keys)

    def _find_matched(self) -> dict[str, str]:
        """Returns the real path of each folder that a pattern names or has named, with its path as that spells it."""
        earlier = self._remembered().folders.items()
        still = {real: path for real, path in earlier if is_excluded(self._at(path), self.patterns())}
        return still | self._resolved([path for pattern in self.patterns() for path in self._on_disk(pattern)])

    def _find_named(self) -> dict[str, str]:
        """Adds the links right in those folders, which may stand for projects. Deeper ones are a project's affair."""
        folders = [path for each in self.patterns() if not each.endswith("/*") for path in self._on_disk(each)]
        links = []
        for folder, entries in zip(folders, self._files.list_folders(folders), strict=True):
            if not (isinstance(entries, OSError) or ".git" in entries or _TEMPORARY.search(folder)):
                names = (name for name, stat in entries.items() if stat.kind == "link" and not name.startswith("."))
                links += [join(self._base.style, folder, name) for name in names]
        return self._resolved(links) | self._matched()

    def _resolved(self, paths: list[str]) -> dict[str, str]:
        """Returns the paths by their real ones, without a link to a folder that holds it, such as the home."""
        found = zip(self._files.resolve(paths), paths, strict=True)
        return {real: path for real, path in found if not self._base.naming.parts_below(path, real)}

    def _find_on_disk(self, pattern: str) -> list[str]:
        """Returns what a pattern names. One that matches at every depth is looked for in the home."""
        start, rest = self._split(pattern)
        paths, key = [start] if start else [], self._base.naming.key
        for part in rest:
            if part == "**":
                continue
            below = []
            for folder, entries in zip(paths, self._files.list_folders(paths), strict=True):
                if not isinstance(entries, OSError):
                    names = (name for name, stat in entries.items() if stat.kind in ("dir", "link"))
                    matching = (name for name in names if key(name) == key(part) or fnmatchcase(key(name), key(part)))
                    below += [join(self._base.style, folder, name) for name in matching]
            paths = below
        return [path for path, stat in zip(paths, self._files.stat(paths), strict=True) if stat]

    def _split(self, pattern: str) -> tuple[str, Sequence[str]]:
        """Returns the path up to a pattern's first wildcard, and its other parts. Another system's has no path."""
        style = self._base.style
        full = expanded(pattern if is_anchored(pattern) else f"~/{pattern}", glob.escape(self._base.home))
        parts = pure(style, full).parts if style_of_path(full, style) == style else ()
        plain = next((index for index, part in enumerate(parts) if glob.escape(part) != part), len(parts))
        return join(style, *parts[:plain]) if plain else "", parts[plain:]

    def _find_globs(self) -> set[str]:
        """Returns the patterns, and the same with their links resolved."""
        split = [pair for pair in map(self._split, self.patterns()) if pair[0]]
        starts = self._files.resolve([start for start, _ in split])
        resolved = {"/".join([_as_glob(start), *rest]) for start, (_, rest) in zip(starts, split, strict=True)}
        return {
            *self.patterns(),
            *resolved,
            *(_as_glob(real) for real, spelt in self._named().items() if real != spelt),
        }

    def _at(self, path: str) -> Place:
        return replace(self._base, project=path, root=path, main=path)

    def _find(self) -> list[Place]:
        """Returns the excluded projects: those that the client knows, and the folders that patterns name."""
        if not self.patterns():
            return []
        known = [
            place for place in self._sessions.known_projects() if place.project and is_excluded(place, self._globs())
        ]
        for path, checkout in self._repositories.checkouts(self._named()).items():
            if checkout.root == path:
                known.append(replace(self._at(path), main=checkout.main, origin=checkout.origin))
        return known

    def _find_worktrees(self) -> set[str]:
        """Returns globs for the worktrees of excluded repositories that were deleted before ccsync saw them.

        git remembers those that it did not remove itself. The others are known only by being named after theirs.
        """
        style, mains = self._base.style, {place.main for place in self._projects()}
        marks = self._files.stat([join(style, main, ".git") for main in mains])
        repositories = [main for main, mark in zip(mains, marks, strict=True) if mark]
        roots = recorded_worktrees(self._files, style, repositories)
        alike = {f"{_as_glob(main)}[-_. ]*" for main in repositories}
        return {*map(_as_glob, roots), *alike}


def _as_glob(path: str) -> str:
    return glob.escape(path.replace("\\", "/")).rstrip("/")
