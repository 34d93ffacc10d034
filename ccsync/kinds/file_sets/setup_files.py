"""Finds the files that set Claude Code up: the usual ones, and whatever those refer to in the config directory."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from ccsync.claude.contents import (
    SETUP_FILES,
    SETUP_FOLDERS,
    declares_commands,
    holds_a_secret,
    is_generated,
    is_installed,
    is_key_file,
    is_reserved,
    is_script,
    is_the_clients,
    may_be_private,
)
from ccsync.claude.layout import PLUGIN_FOLDER, PLUGIN_SCRIPT
from ccsync.claude.references import (
    imports_in,
    normalised,
    path_endings_in,
    paths_in,
    started_by_instructions,
    strings_in,
)
from ccsync.claude.settings import commands_in, split_own_hooks
from ccsync.files.interface import read_small
from ccsync.kinds.file_sets.reading import is_passed_over
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.walker import Found, Tree
from ccsync.model import limits
from ccsync.model.place import Place, join, pure

Use = Literal["run", "imported", "mentioned"]

SECRET = "may hold a secret, or be a log"
_MAX_TEXT = 1 << 20
_PROJECT_INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
# These settings name folders to work in or to keep out of, and nothing that the client needs.
_NOT_NEEDED = ("permissions", "sandbox", "autoMode", "autoMemoryDirectory", "claudeMdExcludes")


class SetupFiles:
    """A machine's set-up files. A reference never leads out of the config directory, or to a login or a key."""

    def __init__(self, inventory: MachineInventory, projects: Sequence[Place]) -> None:
        """The settings and instructions of `projects` may refer to such files too."""
        self._inventory, self._base, self._listing = inventory, inventory.base, inventory.listing
        self.tree = Tree()
        self.refused: dict[str, str] = {}  # why, by name in the config directory, or by full path outside it
        self.seen: dict[str, Found] = {}  # every file in the entries that have been looked into
        self.looked_into: set[str] = set()
        self.texts: dict[str, str] = {}  # of the scripts and instructions, by name
        self._run: set[str] = set()  # files and folders, also those that are missing
        self._secrets: set[str] = set()
        self._unread: list[tuple[str, Use]] = []
        self._followed: set[tuple[str, Use]] = set()

        self._look_into([*SETUP_FILES, *SETUP_FOLDERS])
        references = self._references_in_settings(projects)
        for name in list(self.seen):
            is_loaded = name == "CLAUDE.md" or name.startswith("rules/")
            self._take(name, "imported" if is_loaded else "mentioned", is_usual=not name.startswith("hooks/"))
        self._follow([*references, *self._references_in_instructions(projects)], name_outside=True)
        while self._unread:
            self._read_on()

    def is_run(self, name: str) -> bool:
        """Whether the machine's settings run this file, or a script in whose folder it lies."""
        return _folder_of_script(name).lower() in self._run

    def _references_in_settings(self, projects: Sequence[Place]) -> list[tuple[str, Use]]:
        found: list[tuple[str, Use]] = []
        for settings in self._inventory.settings.by_file(projects).values():
            settings, _ = split_own_hooks(settings)
            for command in commands_in(settings):
                paths = paths_in(command.line, self._base)
                if command.is_program and re.search(r"(\.claude|CLAUDE_CONFIG_DIR)(?![\w/\\])", command.line):
                    paths += self._named_by_ending(command.line, is_neighbour=False)  # as after `cd ~/.claude`
                found += [(path, "run") for path in paths]
                if command.gives_credentials:
                    self._secrets.update(filter(None, map(self._name_of, paths)))
            for text in strings_in({key: value for key, value in settings.items() if key not in _NOT_NEEDED}):
                found += [(path, "mentioned") for path in paths_in(text, self._base)]
        for project in {"", *(place.main for place in projects)}:
            for text in strings_in(self._inventory.servers_of(project)):
                found += [(path, "run") for path in paths_in(f'"{text}"', self._base)]
        return found

    def _references_in_instructions(self, projects: Sequence[Place]) -> list[tuple[str, Use]]:
        style, mains = self._base.style, {place.main for place in projects if place.main}
        files = [(main, join(style, main, name)) for main in mains for name in _PROJECT_INSTRUCTIONS]
        found: list[tuple[str, Use]] = []
        for (main, file), data in zip(
            files, read_small(self._inventory.files, [path for _, path in files]), strict=True
        ):
            for path in imports_in(_decoded(data), file, self._base):
                if self._name_of(path) or self._base.naming.parts_below(path, main) is None:
                    found.append((path, "imported"))
        return found

    def _name_of(self, path: str) -> str:
        return "/".join(self._base.naming.parts_below(path, self._base.config_dir) or ())

    def _follow(self, references: Sequence[tuple[str, Use]], *, name_outside: bool) -> None:
        names = [(self._name_of(path), use) for path, use in references]
        self._look_into(name.partition("/")[0] for name, _ in names if name and not is_reserved(name))
        for name, use in names:
            if name and not is_reserved(name) and (name, use) not in self._followed:
                self._take_with_neighbours(name, use)
        if name_outside:
            self._name_refused([(path, use) for path, use in references if use != "mentioned"])

    def _name_refused(self, references: Sequence[tuple[str, Use]]) -> None:
        """Names the keys, and the files outside the config directory, that are needed. Not those that a hook writes."""
        stats = self._inventory.files.stat([path for path, _ in references], follow=True)
        for (path, use), stat in zip(references, stats, strict=True):
            if stat is None or stat.kind != "file":
                continue
            if is_key_file(path):
                self.refused[self._name_of(path) or path] = SECRET
            elif not self._name_of(path) and (use == "imported" or is_script(path) or stat.executable):
                self.refused[path] = "is outside the config directory"

    def _take_with_neighbours(self, name: str, use: Use) -> None:
        """Takes a file or a folder. A script comes with its folder, where it finds its modules by relative paths."""
        whole = _folder_of_script(name) if use == "run" else name
        if use == "run":
            self._run.add(whole.lower())
        self._take(name, use)
        self._followed.add((name, use))
        for other in [other for other in self.seen if other.startswith(f"{whole}/")]:
            self._take(other, use if use == "run" else "mentioned")

    def _take(self, name: str, use: Use, *, is_usual: bool = False) -> None:
        found = self.seen.get(name)
        if found is None or (name, use) in self._followed:
            return
        self._followed.add((name, use))
        is_program = is_script(name) or found.stat.executable
        if name not in self.tree.files and not is_usual:
            if (may_be_private(name) and not found.stat.executable) or (name in self._secrets and not is_program):
                self.refused[name] = SECRET
                return
            if found.stat.size > limits.DOCUMENT:
                self.refused[name] = f"is larger than {limits.DOCUMENT // limits.MIB} MiB"
                return
        self.tree.files[name] = found
        if (is_program or declares_commands(name) or not is_usual) and found.stat.size <= _MAX_TEXT:
            self._unread.append((name, use))

    def _read_on(self) -> None:
        """Reads the files that have been taken since the last time, in one batch, and follows what they refer to."""
        batch, self._unread = self._unread, []
        names = list({name for name, _ in batch} - self.texts.keys())
        contents = read_small(self._inventory.files, [self.seen[name].path for name in names], _MAX_TEXT)
        self.texts.update(zip(names, map(_decoded, contents), strict=True))
        imported: list[tuple[str, Use]] = []
        others: list[tuple[str, Use]] = []
        for name, use in batch:
            text = self.texts[name]
            is_data = not (is_script(name) or text.startswith("#!") or use == "imported" or declares_commands(name))
            if holds_a_secret(text, is_data=is_data):
                self.tree.files.pop(name, None)
                self.refused[name] = SECRET
            elif not is_data:
                others += self._references_in_file(name, use)
                if use == "imported":
                    imported += [(path, use) for path in imports_in(text, self.seen[name].path, self._base)]
        self._follow(imported, name_outside=True)
        self._follow(others, name_outside=False)

    def _references_in_file(self, name: str, use: Use) -> list[tuple[str, Use]]:
        text = self.texts[name]
        runs = declares_commands(name) or (use == "run" and not name.endswith(".md"))
        paths = paths_in(text, self._base)
        if runs:
            paths += self._named_by_ending(text, is_neighbour="/" not in name)
        else:
            folder = str(pure(self._base.style, self.seen[name].path).parent)
            paths += [normalised(self._base.style, folder, path) for path in re.findall(r"\.\./[\w./-]*\w", text)]
        if name in self._secrets:  # what a credential helper reads is the credential
            self._secrets.update(map(self._name_of, paths))
        found: list[tuple[str, Use]] = [(path, "run" if runs and is_script(path) else "mentioned") for path in paths]
        for line in started_by_instructions(text):
            found += [(path, "run") for path in paths_in(line, self._base)]
            if name.startswith("skills/"):  # its commands find their scripts in its own folder
                found.append((self.seen[name].path, "run"))
        return found

    def _named_by_ending(self, text: str, *, is_neighbour: bool) -> list[str]:
        """Returns the files whose names in the config directory stand in a script, as in `$HERE/../lib/a.sh`.

        A module is named without its ending. One at the top counts only for its neighbours there.
        """
        endings = path_endings_in(text)
        tops = {name.partition("/")[0] for name in endings if "/" in name}
        tops.update(name for name in self._listing.areas[""] if is_script(name) and {name, _stem(name)} & endings)
        self._look_into(name for name in tops if not is_reserved(name))
        found = []
        for name, (path, _) in self.seen.items():
            is_module = is_script(name) and not name.endswith(".md")
            by_stem = is_module and (is_neighbour or "/" in name) and _stem(name) in endings
            if by_stem or (name in endings and (is_module or "/" in name)):
                found.append(path)
        return found

    def _look_into(self, entries: Iterable[str]) -> None:
        """Lists these entries of the config directory, with all that is below them."""
        new = [
            name for name in dict.fromkeys(entries) if name in self._listing.areas[""] and name not in self.looked_into
        ]
        self.looked_into.update(new)
        files, paths = self._inventory.files, [self._listing.path(name) for name in new]
        folders = {}
        for name, path, stat, real in zip(
            new, paths, files.stat(paths, follow=True), files.resolve(paths), strict=True
        ):
            if stat is None:
                self.refused[name] = "is a link that leads nowhere"
            elif is_key_file(name) or is_key_file(real):
                self.refused[name] = SECRET
            elif is_installed(name) or self._base.naming.parts_below(self._base.config_dir, real) is not None:
                self.refused[name] = ""
            elif stat.kind == "dir":
                folders[name] = path
            elif stat.kind == "file":
                self.seen[name] = Found(path, stat)
        walked = self._listing.walk(folders.values(), skip=is_passed_over)
        for name, path in folders.items():
            self._add_folder(name, walked[path])

    def _add_folder(self, top: str, tree: Tree) -> None:
        files = {f"{top}/{name}": found for name, found in tree.files.items() if not is_the_clients(f"{top}/{name}")}
        if f"{PLUGIN_FOLDER}/{PLUGIN_SCRIPT}" in files:  # `hooks install` makes it, on each machine
            files = {name: found for name, found in files.items() if not name.startswith(f"{PLUGIN_FOLDER}/")}
        self.seen.update(files)
        self.tree.errors += tree.errors
        for path, why in tree.passed_over.items():
            last = pure(self._base.style, path).name
            if is_the_clients(self._name_of(path)):
                continue
            if why:
                self.refused[self._name_of(path)] = f"is a link {why}"
            elif not is_generated(last):
                self.refused[self._name_of(path)] = SECRET if is_key_file(last) else ""


def _folder_of_script(name: str) -> str:
    """Returns the folder that goes with a script as a whole. For one at the top, that is only itself."""
    parts = name.split("/")
    return "/".join(parts[:2] if parts[0].lower() == "skills" else parts[:1])


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _decoded(data: bytes | None) -> str:
    return (data or b"").decode("utf-8-sig", "replace")
