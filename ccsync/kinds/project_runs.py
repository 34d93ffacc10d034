"""What would run by itself once some files are in a project, whether code or a set of files brings them."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from ccsync.claude.active_files import PROJECT_SERVERS, ActiveFiles, name_in_config, script_test
from ccsync.claude.contents import SETUP_FOLDERS, is_script
from ccsync.claude.references import started_by_instructions
from ccsync.claude.settings import parse_settings
from ccsync.files.interface import read_small
from ccsync.machine.consent import Run
from ccsync.machine.machine import Machine
from ccsync.model import limits
from ccsync.model.place import Place, join


class Arriving(NamedTuple):
    """One version of a file."""

    path: str  # in the checkout
    read: Callable[[], bytes]  # empty if the file goes
    earlier: Callable[[], Sequence[bytes]]  # the versions that need no consent
    is_executable: bool = False
    is_link: bool = False


class ProjectRuns:
    """Judges the files that come to one checkout together."""

    def __init__(self, machine: Machine, place: Place, checkout: str, is_run_by_user: Callable[[str], bool]) -> None:
        """`is_run_by_user` tells whether the user's settings run a file in the config directory."""
        self._machine, self._place, self._checkout, self._is_run_by_user = machine, place, checkout, is_run_by_user
        self._links = cache(self._find_links)

    def of(self, files: Sequence[Arriving], git_hooks: str = "") -> list[Run]:
        """`git_hooks` is the folder from which git runs its hooks, if that is in the checkout."""
        names = {file.path: name for file in files if (name := self._name_of(file.path)) is not None}
        active = ActiveFiles([*names.values(), *self._manifests(names)])
        is_run, runs = self._script_test(files, names), []
        for file in files:
            name, lines = names.get(file.path), []
            if name is not None and file.is_link:
                lines = [f"whatever the link {file.path} leads to"]
            elif name is not None and active.can_run(name):
                lines = active.what_runs(name, file.path, file.read(), file.earlier())
            elif is_run(file.path, file.is_executable) or (name and self._is_run_by_name(file, name)):
                lines = [f"{file.path}, which settings or a skill there may run"] if file.read() else []
            elif git_hooks and file.path.startswith(f"{git_hooks}/"):
                lines = [f"{file.path}, which git runs as a hook"] if file.read() else []
            if lines and file.read() not in file.earlier():
                runs += runs_in_project(lines, self._place, file.read())
        return runs

    def _name_of(self, path: str) -> str | None:
        """Returns a file's name in the project's `.claude` or in the config directory, if it has one there."""
        for real, name in self._links().items():
            if path == real or path.startswith(f"{real}/") or not real:
                return f"{name}/{path.removeprefix(real).lstrip('/')}".strip("/")
        return name_in_config(path)

    def _find_links(self) -> dict[str, str]:
        """Returns the paths in the checkout that the two folders lead to, as into a repository of dotfiles."""
        machine, style, found = self._machine, self._place.style, {}
        tops = [machine.base.config_dir, join(style, self._checkout, ".claude")]
        folders = {join(style, top, *name.split()): name for top in tops for name in ("", *SETUP_FOLDERS)}
        links = dict.fromkeys(tops, "")
        for (folder, name), entries in zip(folders.items(), machine.files.list_folders(list(folders)), strict=True):
            for entry, stat in () if isinstance(entries, OSError) else entries.items():
                if stat.kind == "link":
                    links[join(style, folder, entry)] = f"{name}/{entry}".lstrip("/")
        for name, real in zip(links.values(), machine.files.resolve(list(links)), strict=True):
            if (parts := machine.base.naming.parts_below(real, self._checkout)) is not None:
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
        stats = self._machine.files.stat([join(self._place.style, each, ".claude-plugin") for each in skills])
        return [f"{name}/.claude-plugin/" for name, stat in zip(skills.values(), stats, strict=True) if stat]

    def _is_run_by_name(self, file: Arriving, name: str) -> bool:
        if not (file.is_executable or is_script(name)) or name.lower().endswith(".md"):
            return False
        if folder := self._skill_folder(file.path, name):
            (data,) = read_small(self._machine.files, [join(self._place.style, folder, "SKILL.md")], limits.DOCUMENT)
            if started_by_instructions((data or b"").decode("utf-8", "replace")):
                return True
        return not file.path.startswith(".claude/") and self._is_run_by_user(name)

    def _script_test(self, files: Sequence[Arriving], names: Mapping[str, str]) -> Callable[[str, bool], bool]:
        """Goes by the settings that are there, and by those that arrive."""
        machine, at_top = self._machine, partial(join, self._place.style, self._checkout)
        paths = [at_top(PROJECT_SERVERS), at_top(".claude/settings.json"), at_top(".claude/settings.local.json")]
        servers, *own = (data or b"" for data in read_small(machine.files, paths, limits.DOCUMENT))
        own += [file.read() for file in files if names.get(file.path, "").lower().startswith("settings.")]
        settings = list(machine.settings.by_file([self._place]).values())
        for data in own:
            with contextlib.suppress(ValueError):
                settings.append(parse_settings(data))
        arriving = (file.read() for file in files if names.get(file.path) == PROJECT_SERVERS)
        return script_test(settings, [servers, *arriving])


def runs_in_project(lines: Sequence[str], place: Place, data: bytes) -> list[Run]:
    """An answer holds for all the checkouts of a project, and for each way in which the file may come."""
    return [Run(f"{line} (in {place.main})", hashlib.sha256(data).hexdigest()) for line in lines]
