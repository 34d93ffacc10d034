"""Finds what a machine's settings and MCP servers need, and the machine lacks."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ccsync.claude.contents import is_script
from ccsync.claude.references import normalised, paths_in, programs_in, project_paths_in, strings_in
from ccsync.claude.settings import Settings, commands_in, section, split_own_hooks
from ccsync.files.interface import read_small
from ccsync.files.system import find_program
from ccsync.machine.inventory import MachineInventory
from ccsync.model.place import Place, pure

_NOT_FOUND = 'for name do command -v "$name" >/dev/null 2>&1 || echo "$name"; done'
_BUILT_IN_MARKETPLACES = ("claude-plugins-official", "builtin", "skills-dir", "inline")
_IN_POWERSHELL = re.compile(r"[A-Z][a-z]+-[A-Z]\w+|cat|cd|cp|echo|exit|ls|mkdir|mv|pwd|rm|sleep|tee|type")
_SHEBANG = re.compile(r"#![ \t]*(?:\S*/env[ \t]+(?:(?:-\S+|\w+=\S*)[ \t]+)*)?(\S+)")


class _Need(NamedTuple):
    """A program or a file, and what needs it."""

    name: str
    user: str
    is_path: bool
    is_started: bool = False  # by its own name, not as an interpreter's argument


def unmet_needs(inventory: MachineInventory, projects: Sequence[Place]) -> list[str]:
    """Returns a line for each script or program that is missing or cannot start. It runs none of them."""
    needs = [
        need
        for need in dict.fromkeys(_needs(inventory, projects))
        if not need.is_path or inventory.projects.can_see(need.name)
    ]
    lines, interpreters = _unmet_files(inventory, [need for need in needs if need.is_path])
    needs = [need for need in needs if not need.is_path] + interpreters
    programs = sorted({need.name for need in needs})
    missing = _not_on_the_path(inventory, programs) if programs else []
    lines += [f"{need.user} needs {need.name}, which is not on the PATH" for need in needs if need.name in missing]
    return list(dict.fromkeys(lines))


def _not_on_the_path(inventory: MachineInventory, programs: Sequence[str]) -> list[str]:
    done = inventory.files.run([_hooks_shell(inventory), "-c", _NOT_FOUND, "sh", *programs])
    if done and done.code == 0:
        return done.output.decode("utf-8", "replace").splitlines()
    if inventory.files.remote:
        return []
    return [name for name in programs if not (find_program(name) or _IN_POWERSHELL.fullmatch(name))]


def _hooks_shell(inventory: MachineInventory) -> str:
    """On Windows that is Git Bash, if git is installed. It has programs of its own, and is seldom on the PATH."""
    git = find_program("git") if inventory.files.windows and not inventory.files.remote else None
    return str(Path(git).parent.parent / "bin" / "sh.exe") if git else "sh"


def _unmet_files(inventory: MachineInventory, needs: Sequence[_Need]) -> tuple[list[str], list[_Need]]:
    """Returns the lines for these files, and the interpreters that they need in turn."""
    paths = [need.name for need in needs]
    lines, interpreters = [], []
    found = zip(needs, inventory.files.stat(paths, follow=True), read_small(inventory.files, paths, 256), strict=True)
    for need, stat, start in found:
        first_line = (start or b"").decode("utf-8", "replace").partition("\n")[0]
        shebang = _SHEBANG.match(first_line) if need.is_started else None
        if stat is None:
            lines.append(f"{need.user} needs {need.name}, which does not exist")
        elif inventory.files.windows:
            continue
        elif need.is_started and not stat.executable:
            lines.append(f"{need.user} runs {need.name}, which is not executable")
        elif first_line.endswith("\r") and (shebang or need.name.endswith(".sh")):
            lines.append(f"{need.user} runs {need.name}, which has Windows line ends")
        elif shebang:
            interpreters.append(_Need(shebang[1], need.name, is_path=False))
    return lines, interpreters


def plugins_without_marketplace(inventory: MachineInventory) -> list[str]:
    """Returns the enabled plugins that the client cannot install, since nothing tells it where from."""
    settings = inventory.settings.user
    plugins = [name for name, is_enabled in section(settings, "enabledPlugins").items() if is_enabled]
    if not plugins:
        return []
    known = {*_BUILT_IN_MARKETPLACES, *section(settings, "extraKnownMarketplaces")}
    (added,) = read_small(inventory.files, [inventory.listing.path("plugins/known_marketplaces.json")], 1 << 20)
    known.update(re.findall(r'"([^"]+)"\s*:\s*\{', (added or b"").decode("utf-8", "replace")))
    return [name for name in plugins if name.rpartition("@")[2] not in known]


def _needs(inventory: MachineInventory, projects: Sequence[Place]) -> Iterator[_Need]:
    base, user_file = inventory.base, inventory.settings.user_file
    for path, settings in inventory.settings.by_file(projects).items():
        project = "" if path == user_file else str(pure(base.style, path).parents[1])
        yield from _needs_of_settings(settings, project, base)
    for project in dict.fromkeys(["", *(place.main for place in projects)]):
        for name, server in inventory.servers_of(project).items():
            if isinstance(server.get("command"), str):
                user, arguments = (
                    f"the MCP server {name}",
                    " ".join(f'"{word}"' for word in strings_in(server.get("args"))),
                )
                yield from _needs_of_program(server["command"], user, "", base)
                yield from _scripts_among(paths_in(arguments, base), user)


def _needs_of_settings(settings: Settings, project: str, base: Place) -> Iterator[_Need]:
    for command in commands_in(split_own_hooks(settings)[0]):
        user = f"{command.setting} in {project}" if project else command.setting
        programs = programs_in(command.line) if command.is_program else []
        if not programs:  # a line that copes with a missing program copes with a missing script too
            continue
        folder = "" if "cd" in programs else project
        for program in programs:
            yield from _needs_of_program(program, user, folder, base)
        in_project = [normalised(base.style, folder, name) for name in project_paths_in(command.line) if folder]
        yield from _scripts_among([*paths_in(command.line, base), *in_project], user)
    for name, marketplace in section(settings, "extraKnownMarketplaces").items():
        path = section(marketplace, "source").get("path") if isinstance(marketplace, dict) else None
        if isinstance(path, str) and pure(base.style, path).is_absolute():
            yield _Need(path, f"the plugin marketplace {name}", is_path=True)


def _needs_of_program(program: str, user: str, project: str, base: Place) -> Iterator[_Need]:
    paths = paths_in(f'"{program}"', base)
    if project and " " not in program:
        paths += [normalised(base.style, project, name) for name in project_paths_in(program)]
    if not paths and pure(base.style, program).is_absolute() and "$" not in program:
        paths = [program]
    if paths:
        yield _Need(paths[-1], user, is_path=True, is_started=True)
    elif re.fullmatch(r"\w[\w.+-]*", program):
        yield _Need(program, user, is_path=False)


def _scripts_among(paths: Sequence[str], user: str) -> list[_Need]:
    return [_Need(path, user, is_path=True) for path in paths if is_script(path) and not path.endswith(".md")]
