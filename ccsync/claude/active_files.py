"""Tells what the client would run or allow by itself once a file is in place, whichever way that file comes."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence

from ccsync.claude.client_state import Servers, as_servers
from ccsync.claude.contents import declares_commands, is_script
from ccsync.claude.layout import PLUGIN_FOLDER
from ccsync.claude.records import task_text
from ccsync.claude.references import allowed_by_instructions, path_endings_in, started_by_instructions, strings_in
from ccsync.claude.servers import description
from ccsync.claude.settings import Settings, commands_in, parse_settings, what_runs

PROJECT_SERVERS = ".mcp.json"

# Two of the three systems ignore case, and one of them dots and spaces at the end of a name.
_FLAGS = re.IGNORECASE | re.DOTALL
_IN_PROJECT_CONFIG = re.compile(r"(?:.*/)?(?:\.claude[. ]*|claude~\d)(?:/|\Z)(.*)", _FLAGS)
_SERVERS = re.compile(r"(.*/)?\.mcp\.json[. ]*", _FLAGS)
_SETTINGS = re.compile(r"settings(\.local)?\.json[. ]*", _FLAGS)
_SCHEDULE = re.compile(r"scheduled_tasks\.json[. ]*", _FLAGS)
# These only show a file, unless what they show goes on to another program.
_SHOWS = re.compile(r"(?:^|(?<=[;&] ))(?:echo|printf|cat|wc|ls|git (?:log|diff|status|show)) [^;&|$`]*(?=[;&]|\Z)")
_MANIFEST = re.compile(r"(.*/|)\.claude-plugin[. ]*/.*", _FLAGS)
_INSTRUCTIONS = re.compile(r"(skills|agents|commands)[. ]*/.*\.md[. ]*", _FLAGS)


def name_in_config(path: str) -> str | None:
    """Returns what a path in a project would be called in a config directory. None if the client passes it over."""
    if found := _IN_PROJECT_CONFIG.fullmatch(path):
        return found[1]
    return PROJECT_SERVERS if _SERVERS.fullmatch(path) else None


class ActiveFiles:
    """Judges files by their names in a config directory, or in a project's `.claude`."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are all that the folder has and gets. They tell where the plugins are."""
        manifests = filter(None, map(_MANIFEST.fullmatch, names))
        self._plugins = sorted({f"{PLUGIN_FOLDER}/", *(manifest[1].lower() for manifest in manifests if manifest[1])})

    def can_run(self, name: str) -> bool:
        return bool(self._plugin_of(name)) or self.must_be_read(name)

    def must_be_read(self, name: str) -> bool:
        if self._plugin_of(name):
            return declares_commands(name)
        return any(pattern.fullmatch(name) for pattern in (_SETTINGS, _SERVERS, _SCHEDULE, _INSTRUCTIONS))

    def what_runs(self, name: str, shown: str, data: bytes, earlier: Sequence[bytes]) -> list[str]:
        """Returns a line for each thing that the file starts or allows, and that none of its `earlier` versions did.

        Only a file that `must_be_read` needs its `data`.
        """
        if plugin := self._plugin_of(name):
            # A plugin can run JavaScript of its own, so no file of it is harmless.
            commands = commands_in(_as_json(data)) if declares_commands(name) else ()
            return [f"plugin {plugin}", *(f"plugin {plugin}: {each.setting}: {each.line}" for each in commands)]
        if not self.must_be_read(name):
            return []
        first, *others = (_added(name, shown, data, before) for before in earlier or [b""])
        return [line for line in first if all(line in lines for lines in others)]

    def _plugin_of(self, name: str) -> str:
        return next((name[: len(folder) - 1] for folder in self._plugins if name.lower().startswith(folder)), "")


def _added(name: str, shown: str, data: bytes, before: bytes) -> list[str]:
    if _INSTRUCTIONS.fullmatch(name):
        known = _of_instructions(before)
        return [f"{shown}: {line}" for line in _of_instructions(data) if line not in known]
    try:
        new, old = parse_settings(data), _as_json(before)
    except ValueError:  # the client may be more lenient, or may drop the bans along with the rest
        return [f"{shown}, which is not valid JSON"]
    if _SETTINGS.fullmatch(name):
        return what_runs(new, old)
    if _SCHEDULE.fullmatch(name):
        known = _tasks(old)
        return [f"a scheduled task in {shown}: {task}" for task in _tasks(new) if task not in known]
    servers, known_servers = _servers(new), _servers(old)
    return [f"MCP server {key}: {description(each)}" for key, each in servers.items() if known_servers.get(key) != each]


def _tasks(schedule: Settings) -> list[str]:
    """Leaves out what the client changes by itself, such as when one last ran."""
    tasks = schedule.get("tasks")
    return [task_text(each) for each in tasks if isinstance(each, dict)] if isinstance(tasks, list) else []


def _servers(declaration: Settings) -> Servers:
    """Returns the servers in a `.mcp.json`, which may also have them at its top."""
    return as_servers(declaration.get("mcpServers", declaration))


def _of_instructions(data: bytes) -> list[str]:
    text = data.decode("utf-8", "replace")
    return [*started_by_instructions(text), *allowed_by_instructions(text)]


def _as_json(data: bytes) -> Settings:
    with contextlib.suppress(ValueError):
        return parse_settings(data)
    return {}


def command_lines(settings: Iterable[Settings], servers: Iterable[bytes], instructions: Iterable[bytes]) -> list[str]:
    """Returns what these settings, `.mcp.json` files, and skills, agents or commands start."""
    lines = [command.line for each in settings for command in commands_in(each) if command.is_program]
    lines += [" ".join(strings_in(server)) for data in servers for server in _servers(_as_json(data)).values()]
    return lines + [line for data in instructions for line in started_by_instructions(data.decode("utf-8", "replace"))]


def script_test(lines: Sequence[str]) -> Callable[[str, bool], bool]:
    """Returns a test for the files of a project that these command lines run.

    It takes a path, and whether that is executable. A script in `.claude` counts with its folder.
    """
    by_line = [path_endings_in(_SHOWS.sub("", line.replace("\\", "/").lower())) for line in lines]
    endings = set[str]().union(*by_line)
    modules = re.findall(r"-m +([\w.]+\.\w+)", " ".join(lines).lower())
    endings.update(f"{module.replace('.', '/')}.py" for module in modules)
    folders = tuple({found[0] for ending in endings if (found := re.match(r"\.claude/(skills/)?[^/]+/", ending))})

    def is_run(path: str, is_executable: bool) -> bool:
        is_program = is_executable or (is_script(path) and not path.lower().endswith(".md"))
        folder, _, name = path.lower().rpartition("/")  # a line may name those apart, as with `cd`
        if path.lower() in endings or any({folder, name} <= each for each in by_line):
            return is_program or ("/" in path and "." not in path.rpartition("/")[2])
        return is_program and path.lower().startswith(folders)

    return is_run
