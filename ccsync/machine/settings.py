"""The settings that are in effect on a machine, and what its `.claude.json` says."""

import copy
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from ccsync.claude.client_state import CLIENT_STATE, ClientState
from ccsync.claude.contents import SETUP_FOLDERS, is_key_file, is_reserved
from ccsync.claude.settings import LOCAL_SETTINGS, PROJECT_SETTINGS, SETTINGS, cleanup_days, parse_settings
from ccsync.files.interface import Files, read_small, read_whole
from ccsync.model.names import is_relative_name
from ccsync.model.place import Place, expanded, join, pure

_MAX_SIZE = 4 << 20
# A plan or a note that landed in one of these would be a command, and nobody would have been asked.
_LOADED = re.compile(r"(^|/)\.claude/(skills|agents|commands)(/|$)", re.IGNORECASE)


class MachineSettings:
    """Reads each settings file once. One that is missing, or is no JSON, says nothing."""

    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._base = files, base
        self._by_path: dict[str, dict[str, Any]] = {}
        self.user_file = join(base.style, base.config_dir, SETTINGS)
        # Python 3.11's `cached_property` would hold one lock for all machines while these read.
        self._client_state = cache(self._read_client_state)
        self._has_usual_folder = cache(self._compare_with_usual_folder)

    @property
    def client_state(self) -> ClientState:
        """What `.claude.json` says. ccsync never writes that file."""
        return self._client_state()

    def _read_client_state(self) -> ClientState:
        folder = self._base.home if self.has_usual_folder else self._base.config_dir
        path = join(self._base.style, folder, CLIENT_STATE)
        try:
            return ClientState(path, read_whole(self._files, path) or b"")
        except OSError as error:
            return ClientState(path, b"", error)

    @property
    def has_usual_folder(self) -> bool:
        """Whether the config directory is the one that the client uses without CLAUDE_CONFIG_DIR."""
        return self._has_usual_folder()

    def _compare_with_usual_folder(self) -> bool:
        actual, usual = self._files.resolve([self._base.config_dir, join(self._base.style, self._base.home, ".claude")])
        return actual == usual

    @property
    def cleanup_days(self) -> float:
        """After how many days Claude Code deletes a session here."""
        return cleanup_days(self.user)

    def project_files(self, place: Place) -> list[str]:
        """Returns the paths of a project's settings files, the one that wins first."""
        if not place.project or place.is_foreign:
            return []
        folders = dict.fromkeys([place.project, place.main])
        paths = [join(place.style, folder, name) for name in (LOCAL_SETTINGS, PROJECT_SETTINGS) for folder in folders]
        return [path for path in paths if path != self.user_file]

    def prefetch(self, places: Iterable[Place]) -> None:
        """Reads the files of all these projects in one batch."""
        paths = {self.user_file, *(path for place in places for path in self.project_files(place))}
        if unread := list(paths - self._by_path.keys()):
            for path, data in zip(unread, read_small(self._files, unread, _MAX_SIZE), strict=True):
                self._by_path[path] = _parsed(data or b"")

    def with_files(self, contents: Mapping[str, bytes]) -> "MachineSettings":
        """Returns the settings as they will be once these files have been written."""
        later = copy.copy(self)
        later._by_path = self._by_path | {path: _parsed(data) for path, data in contents.items()}
        return later

    def by_file(self, places: Iterable[Place]) -> dict[str, dict[str, Any]]:
        """Returns the user's settings and those of these projects, by path."""
        places = list(places)
        self.prefetch(places)
        paths = [self.user_file, *(path for place in places for path in self.project_files(place))]
        return {path: self._by_path[path] for path in paths if self._by_path[path]}

    @property
    def user(self) -> dict[str, Any]:
        self.prefetch([])
        return self._by_path[self.user_file]

    def of_project(self, place: Place, *keys: str) -> str:
        """Returns the text that a project's own settings have under these nested keys. Empty if they have none."""
        self.prefetch([place])
        return next(filter(None, (_text_at(self._by_path[path], keys) for path in self.project_files(place))), "")

    def plans_folder(self, place: Place) -> str:
        """Returns the folder that `plansDirectory` names. The client takes only one inside the project."""
        value = self.of_project(place, "plansDirectory") or _text_at(self.user, ["plansDirectory"])
        if not value or not place.project or place.is_foreign:
            return ""
        inside = place.naming.parts_below(str(pure(place.style, place.project) / value), place.project)
        if inside is None or (inside and not is_relative_name("/".join(inside))):
            return ""
        return "" if _LOADED.search("/".join(inside)) else join(place.style, place.project, *inside)

    def memory_folder(self, place: Place) -> str:
        """Returns the folder that a project's own `autoMemoryDirectory` names. With no project, the user's."""
        key = "autoMemoryDirectory"
        value = self.of_project(place, key) if place.project else _text_at(self.user, [key])
        base = self._base
        folder = pure(base.style, expanded(value, base.home))
        # A repository's settings may be a stranger's, so they cannot name just any folder.
        if (
            not folder.is_absolute()
            or ".." in folder.parts
            or is_key_file(str(folder))
            or _LOADED.search(folder.as_posix())
        ):
            return ""
        if any(base.naming.parts_below(inner, str(folder)) is not None for inner in (base.home, base.config_dir)):
            return ""
        inside = base.naming.parts_below(str(folder), base.config_dir)
        if inside and inside[0] != "projects" and (is_reserved(inside[0]) or inside[0].lower() in SETUP_FOLDERS):
            return ""
        return str(folder)

    def task_list(self, place: Place) -> str:
        """Returns the folder in `tasks` that a project's own settings name."""
        return re.sub(r"[^A-Za-z0-9_-]", "-", self.of_project(place, "env", "CLAUDE_CODE_TASK_LIST_ID"))


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        return parse_settings(data)
    except ValueError:
        return {}


def _text_at(value: Any, keys: Iterable[str]) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) and "\0" not in value else ""
