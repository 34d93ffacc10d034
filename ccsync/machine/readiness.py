"""Finds what a machine's settings and MCP servers need, and the machine lacks."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ccsync.claude.contents import is_script
from ccsync.claude.references import paths_in, programs_in, strings_in
from ccsync.claude.settings import commands_in, section, split_own_hooks
from ccsync.files.interface import read_small
from ccsync.machine.machine import Machine
from ccsync.model.place import Place, pure

_NOT_FOUND = 'for name do command -v "$name" >/dev/null 2>&1 || echo "$name"; done'
_BUILT_IN_MARKETPLACES = ("claude-plugins-official", "builtin", "skills-dir", "inline")


class Need(NamedTuple):
    """A program or a file, and what needs it."""

    name: str
    user: str
    is_path: bool

    @property
    def text(self) -> str:
        return f"{self.user} needs {self.name}, which {'does not exist' if self.is_path else 'is not on the PATH'}"


def unmet_needs(machine: Machine, projects: Sequence[Place]) -> list[Need]:
    """Returns the scripts and programs that are missing. It runs none of them."""
    needs = list(dict.fromkeys(_needs(machine, projects)))
    paths = list({need.name for need in needs if need.is_path and machine.can_see(need.name)})
    missing = {path for path, stat in zip(paths, machine.files.stat(paths, follow=True), strict=True) if not stat}
    programs = sorted({need.name for need in needs if not need.is_path})
    done = machine.files.run(["sh", "-c", _NOT_FOUND, "sh", *programs]) if programs else None
    missing.update(done.output.decode("utf-8", "replace").splitlines() if done else ())
    return [need for need in needs if need.name in missing]


def plugins_without_marketplace(machine: Machine) -> list[str]:
    """Returns the enabled plugins that the client cannot install, since nothing tells it where from."""
    settings = machine.settings.user
    plugins = [name for name, is_enabled in section(settings, "enabledPlugins").items() if is_enabled]
    if not plugins:
        return []
    known = {*_BUILT_IN_MARKETPLACES, *section(settings, "extraKnownMarketplaces")}
    (added,) = read_small(machine.files, [machine.listing.path("plugins/known_marketplaces.json")], 1 << 20)
    marketplaces = {name: name.rpartition("@")[2] for name in plugins}
    return [
        name
        for name, where in marketplaces.items()
        if where not in known and f'"{where}"'.encode() not in (added or b"")
    ]


def _needs(machine: Machine, projects: Sequence[Place]) -> Iterator[Need]:
    base = machine.base
    for path, settings in machine.settings.by_file(projects).items():
        where = "" if path == machine.settings.user_file else f" in {path}"
        for command in commands_in(split_own_hooks(settings)[0]):
            programs = programs_in(command.line) if command.is_program else []
            if programs:  # a line that copes with a missing program copes with a missing script too
                yield from _needs_of(programs, [command.line], command.setting + where, base)
        for name, marketplace in section(settings, "extraKnownMarketplaces").items():
            folder = section(marketplace, "source").get("path") if isinstance(marketplace, dict) else None
            if isinstance(folder, str) and pure(base.style, folder).is_absolute():
                yield Need(folder, f"the plugin marketplace {name}", True)
    for project in dict.fromkeys(["", *(place.main for place in projects)]):
        for name, server in machine.client_state.servers(project).items():
            if isinstance(server.get("command"), str):
                arguments = [f'"{word}"' for word in strings_in(server.get("args"))]
                yield from _needs_of([server["command"]], arguments, f"the MCP server {name}", base)


def _needs_of(programs: Sequence[str], texts: Sequence[str], user: str, base: Place) -> Iterator[Need]:
    for program in programs:
        if paths := paths_in(f'"{program}"', base):
            yield Need(paths[-1], user, True)
        elif pure(base.style, program).is_absolute() and "$" not in program:
            yield Need(program, user, True)
        elif re.fullmatch(r"\w[\w.+-]*", program):
            yield Need(program, user, False)
    for text in texts:
        for path in paths_in(text, base):
            if is_script(path) and not path.endswith(".md"):
                yield Need(path, user, True)
