"""What would run by itself once some files are in a project, whether code or a set of files brings them."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from ccsync.claude.active_files import PROJECT_SERVERS, ActiveFiles, command_lines, name_in_config, script_test
from ccsync.claude.contents import SETUP_FOLDERS, is_script
from ccsync.claude.references import started_by_instructions
from ccsync.claude.settings import Settings, guards_in, parse_settings
from ccsync.files.interface import Stat, read_small
from ccsync.machine.consent import Run
from ccsync.machine.inventory import MachineInventory
from ccsync.model import limits
from ccsync.model.place import Place, join

_GIT_HOOK = ".git/hooks"


class Arriving(NamedTuple):
    """One version of a file."""

    path: str  # in the checkout
    read: Callable[[], bytes]  # empty if the file goes
    earlier: Callable[[], Sequence[bytes]]  # the versions that need no consent
    is_executable: bool = False
    is_link: bool = False


class ProjectRuns:
    """Judges the files that come to one checkout together."""

    def __init__(
        self, inventory: MachineInventory, place: Place, checkout: str, is_run_by_user: Callable[[str], bool]
    ) -> None:
        """`is_run_by_user` tells whether the user's settings run a file in the config directory."""
        self._inventory, self._place, self._checkout, self._is_run_by_user = inventory, place, checkout, is_run_by_user
        self._tops = [inventory.base.config_dir, join(place.style, checkout, ".claude")]
        self._entries, self._links = cache(self._list), cache(self._find_links)

    def of(self, files: Sequence[Arriving], git_hooks: str = "") -> list[Run]:
        """`git_hooks` is the folder from which git runs its hooks, if that is in the checkout."""
        names = {file.path: name for file in files if (name := self._name_of(file.path)) is not None}
        active = ActiveFiles([*names.values(), *self._manifests(names)])
        settings, servers, instructions = self._in_force(files, names)
        is_run, runs = script_test(command_lines(settings, servers, instructions)), []
        is_guard = script_test([guard.line for each in settings for guard in guards_in(each)])
        for file in files:
            name, lines = names.get(file.path), []
            if name is not None and file.is_link:
                lines = [f"whatever the link {file.path} leads to"]
            elif name is not None and active.can_run(name):
                lines = active.what_runs(name, file.path, file.read(), file.earlier())
            elif is_guard(file.path, file.is_executable) and not file.read():
                lines = [f"no longer {file.path}, which can refuse a tool"]
            elif is_run(file.path, file.is_executable) or (name and self._is_run_by_name(file, name, is_run)):
                lines = [f"{file.path}, which settings or a skill there may run"] if file.read() else []
            elif self._links().get(file.path) == _GIT_HOOK or (git_hooks and file.path.startswith(f"{git_hooks}/")):
                lines = [f"{file.path}, which git runs as a hook"] if file.read() else []
            if lines and file.read() not in file.earlier():
                runs += runs_in_project(lines, self._place, file.read())
        return runs

    def _name_of(self, path: str) -> str | None:
        """Returns a file's name in the project's `.claude` or in the config directory, if it has one there."""
        for real, name in self._links().items():
            if name != _GIT_HOOK and (path == real or path.startswith(f"{real}/") or not real):
                return f"{name}/{path.removeprefix(real).lstrip('/')}".strip("/")
        return name_in_config(path)

    def _list(self) -> dict[str, tuple[str, Stat]]:
        """Returns the set-up's entries in both folders, and git's hooks. By its path, each has its name there."""
        style, found = self._place.style, {}
        folders = {join(style, top, *name.split()): name for top in self._tops for name in ("", *SETUP_FOLDERS)}
        folders[join(style, self._place.main, _GIT_HOOK)] = _GIT_HOOK
        listings = self._inventory.files.list_folders(list(folders))
        for (folder, name), entries in zip(folders.items(), listings, strict=True):
            for entry, stat in () if isinstance(entries, OSError) else entries.items():
                found[join(style, folder, entry)] = name if name == _GIT_HOOK else f"{name}/{entry}".lstrip("/"), stat
        return found

    def _find_links(self) -> dict[str, str]:
        """Returns the paths in the checkout that those lead to, as into a repository of dotfiles."""
        inventory, found = self._inventory, {}
        links = dict.fromkeys(self._tops, "")
        links.update((path, name) for path, (name, stat) in self._entries().items() if stat.kind == "link")
        for name, real in zip(links.values(), inventory.files.resolve(list(links)), strict=True):
            if (parts := inventory.base.naming.parts_below(real, self._checkout)) is not None:
                found["/".join(parts)] = name
        return dict(sorted(found.items(), reverse=True))  # the innermost first

    def _skill_folder(self, path: str, name: str) -> str:
        """Returns the folder of the skill that a file belongs to, on the machine. Empty if it is of none."""
        depth = name.count("/") - 1
        if depth < 1 or not name.lower().startswith("skills/"):
            return ""
        return join(self._place.style, self._checkout, *path.split("/")[:-depth])

    def _manifests(self, names: Mapping[str, str]) -> list[str]:
        """Returns the names that tell which of the changed skills are plugins already."""
        skills = {self._skill_folder(path, name): "/".join(name.split("/")[:2]) for path, name in names.items()}
        skills.pop("", None)
        stats = self._inventory.files.stat([join(self._place.style, each, ".claude-plugin") for each in skills])
        return [f"{name}/.claude-plugin/" for name, stat in zip(skills.values(), stats, strict=True) if stat]

    def _is_run_by_name(self, file: Arriving, name: str, is_run: Callable[[str, bool], bool]) -> bool:
        if not (file.is_executable or is_script(name)) or name.lower().endswith(".md"):
            return False
        if is_run(f".claude/{name}", file.is_executable):  # through a link
            return True
        if folder := self._skill_folder(file.path, name):
            (data,) = read_small(self._inventory.files, [join(self._place.style, folder, "SKILL.md")], limits.DOCUMENT)
            if started_by_instructions((data or b"").decode("utf-8", "replace")):
                return True
        return not file.path.startswith(".claude/") and self._is_run_by_user(name)

    def _in_force(
        self, files: Sequence[Arriving], names: Mapping[str, str]
    ) -> tuple[list[Settings], list[bytes], list[bytes]]:
        """Returns the settings, the `.mcp.json` and the project's instructions: as they are, and as they arrive."""
        inventory, at_top = self._inventory, partial(join, self._place.style, self._checkout)
        paths = [at_top(PROJECT_SERVERS), at_top(".claude/settings.json"), at_top(".claude/settings.local.json")]
        for path, (name, _) in self._entries().items():
            if path.startswith(self._tops[1]) and name.startswith(("agents/", "commands/", "skills/")):
                paths.append(join(self._place.style, path, "SKILL.md") if name.startswith("skills/") else path)
        found = [data or b"" for data in read_small(inventory.files, paths, limits.DOCUMENT)]
        servers, own, instructions = found[:1], found[1:3], found[3:]
        for file in files:
            name = names.get(file.path, "").lower()
            if name == PROJECT_SERVERS:
                servers.append(file.read())
            elif name.startswith("settings."):
                own.append(file.read())
        settings = list(inventory.settings.by_file([self._place]).values())
        for data in own:
            with contextlib.suppress(ValueError):
                settings.append(parse_settings(data))
        return settings, servers, instructions


def runs_in_project(lines: Sequence[str], place: Place, data: bytes) -> list[Run]:
    """An answer holds for all the checkouts of a project, and for each way in which the file may come."""
    return [Run(f"{line} (in {place.main})", hashlib.sha256(data).hexdigest()) for line in lines]
