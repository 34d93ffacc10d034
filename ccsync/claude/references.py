"""Finds the files that settings, scripts and instructions refer to. It only reads text, and runs nothing."""

import ntpath
import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from ccsync.claude.permissions import is_loose_mode
from ccsync.model.place import Place, Style, expanded, pure

_HOME_VARIABLES = ("~", "$HOME", "${HOME}", "%USERPROFILE%", "$USERPROFILE", "${USERPROFILE}", "$env:USERPROFILE")
_CONFIG_VARIABLE = r"\$CLAUDE_CONFIG_DIR|\$\{CLAUDE_CONFIG_DIR(?::-[^\n/]{1,12}/\.claude)?\}|%CLAUDE_CONFIG_DIR%"
_IN_PROJECT = re.compile(
    r"""(?:CLAUDE_PROJECT_DIR[}%]?"?/"?|(?:^|(?<=\s))["']?(?:\./|(?=\.claude/)))([\w.@+-]+(?:/[\w.@+-]+)*)"""
)
_CODE = re.compile(r"^ {0,3}(```|~~~).*?(^ {0,3}\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |\S)+)")
_FRONT_MATTER = re.compile(r"\ufeff?\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)
_STARTS_SOMETHING = re.compile(r"""(?:^|[{,])\s*["']?(hooks|mcpServers)["']?\s*:""", re.MULTILINE)
_ALLOWS_SOMETHING = re.compile(
    r"""(?:^|[{,])[ \t]*["']?(allowed[-_]?tools|permission[-_]?mode)["']?[ \t]*:(.*(?:\n+[ \t\r-].*)*)""",
    re.MULTILINE | re.IGNORECASE,
)
_INLINE_COMMAND = re.compile(r"(?<!\S)!`([^`]+)`|```!(.*?)```", re.DOTALL)
_COMMAND_IN_YAML = re.compile(r"""\b(?:command|url)["']?\s*:[ \t]*(\S.*)""")


def spellings(machine: Place, path: str) -> list[str]:
    """Returns the ways in which settings write a path. On Windows, hooks run in Git Bash, which has two more."""
    if machine.style == "posix":
        return machine.naming.forms(path)
    forward = path.replace("\\", "/")
    return list(dict.fromkeys([path, forward, re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", forward)]))


def paths_in(text: str, base: Place) -> list[str]:
    """Returns the paths below the home or the config directory that a text names, by a variable or in full."""
    homes = "|".join(map(re.escape, [*_HOME_VARIABLES, *spellings(base, base.home)]))
    configs = "|".join([_CONFIG_VARIABLE, *map(re.escape, spellings(base, base.config_dir))])
    start = rf"(?<![\w.~-])(?:(?P<config>{configs})|{homes})"
    flags = re.IGNORECASE if base.naming.ignores_case else 0
    # A name with a space in it is whole only between quotes.
    patterns = (
        start + r"""["']?[/\\]["']?(?P<rest>(?:\\ |[^\s"'`;|&<>(){}\[\],$*?:])+)""",
        r"""["']""" + start + r"""[/\\](?P<rest>[^\n"'$]*? [^\n"'$]*)["']""",
    )
    paths = []
    for found in (found for pattern in patterns for found in re.finditer(pattern, text, flags)):
        rest = found["rest"].replace("\\ ", " ").replace("\\", "/").rstrip(".")
        paths.append(normalised(base.style, base.config_dir if found["config"] else base.home, rest.lstrip("/")))
    return list(dict.fromkeys(paths))


def project_paths_in(line: str) -> list[str]:
    """Returns the paths that a command names by $CLAUDE_PROJECT_DIR, or from the project's folder on."""
    return _IN_PROJECT.findall(line.replace("\\", "/"))


def path_endings_in(text: str) -> set[str]:
    """Returns every ending of what looks like a relative path. A script may build the start of one in any way."""
    paths = (path.rstrip(".").split("/") for path in re.findall(r"[\w.-]+(?:/[\w.-]+)*", text))
    return {"/".join(parts[start:]) for parts in paths if len(parts) < 12 for start in range(len(parts))}


def imports_in(text: str, file: str, base: Place) -> list[str]:
    """Returns the paths that instructions import with @. The client passes over those that stand in code."""
    folder = str(pure(base.style, file).parent)
    names = [name.replace("\\ ", " ").partition("#")[0] for name in _IMPORT.findall(_CODE.sub("", text))]
    return [normalised(base.style, folder, expanded(name, base.home)) for name in names if name]


def normalised(style: Style, folder: str, path: str) -> str:
    """Returns the full path that `path` stands for in a folder, with no `..` left in it."""
    rules = ntpath if style == "windows" else posixpath
    return str(rules.normpath(rules.join(folder, path)))


def strings_in(value: Any) -> Iterator[str]:
    """Yields every string among the values of a JSON document."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for element in value.values() if isinstance(value, dict) else value:
            yield from strings_in(element)


def programs_in(line: str) -> list[str]:
    """Returns the first word of each command in a shell line. One that copes with a missing program gives none."""
    if re.search(r"\|\||command -v|which |\bif\b|\bcase\b|\[ |\btest |\$\(|`|<<", line):
        return []
    lexer = shlex.shlex(line.replace("\\", "/"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    programs, is_first = [], True
    try:
        for word in lexer:
            if word in ("|", "&&", ";", "&", "("):
                is_first = True
            elif is_first and not re.match(r"\w+=", word):
                programs.append(word)
                is_first = False
    except ValueError:
        return []
    return programs


def started_by_instructions(text: str) -> list[str]:
    """Returns what the client itself starts for a skill, an agent or a command: inline commands, hooks and servers."""
    inline = [(short or block).strip() for short, block in _INLINE_COMMAND.findall(text)] if "!" in text else []
    front = _FRONT_MATTER.match(text)
    declared = _STARTS_SOMETHING.search(front[1]) if front else None
    if not (front and declared):
        return inline
    return inline + ([command.strip() for command in _COMMAND_IN_YAML.findall(front[1])] or [f"its {declared[1]}"])


def allowed_by_instructions(text: str) -> list[str]:
    """Returns what a skill, an agent or a command lets through without a question."""
    front = _FRONT_MATTER.match(text)
    found = [(key, " ".join(value.split())) for key, value in _ALLOWS_SOMETHING.findall(front[1] if front else "")]
    return [f"{key}: {value}" for key, value in found if is_loose_mode(value.strip("\"'[]"))]
