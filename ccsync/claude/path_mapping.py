"""Rewrites one machine's paths in settings for another machine."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

from ccsync.claude.references import spellings
from ccsync.claude.settings import is_command_key
from ccsync.model.place import Place, join

USUAL_FOLDER = ("~/.claude", "$HOME/.claude", "${HOME}/.claude")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")


class PathMapping:
    """Maps the home, the config directory, the project, and any other folders that it is given."""

    def __init__(self, old: Place, new: Place, folders: Sequence[tuple[str, str]] = ()) -> None:
        self._old, self._new = old, new
        pairs = [(old.home, new.home), *folders, (old.config_dir, new.config_dir)]
        if old.main and new.main:
            pairs.append((old.main, new.main))
        self._targets = {
            self._key(spelling): after.rstrip("/\\")
            for before, after in pairs
            for spelling in spellings(old, before.rstrip("/\\"))
            if len(spelling) > 1
        }
        if is_in_usual_folder(old) and not is_in_usual_folder(new):
            self._targets.update({self._key(spelling): new.config_dir for spelling in USUAL_FOLDER})
        self._quoted = {
            shlex.quote(before): before for before, after in pairs if before != after and old.style == "posix"
        }
        folder = "|".join(map(re.escape, sorted(self._targets, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(
            rf"""(?<![\w.~}}-])({folder})(?![\w.-])([^\s"';|&<>()]*)""", re.IGNORECASE if old.naming.ignores_case else 0
        )

    def _key(self, spelling: str) -> str:
        return spelling.lower() if self._old.naming.ignores_case else spelling

    def apply(self, value: Any, *, has_shell_lines: bool = True) -> Any:
        """Returns a JSON value with every string mapped. An MCP server's `command` is no shell line."""
        if isinstance(value, str):
            return self._text(value, is_shell_line=False)
        if isinstance(value, list):
            return [self.apply(element, has_shell_lines=has_shell_lines) for element in value]
        if not isinstance(value, dict):
            return value
        mapped = {}
        for key, element in value.items():
            if has_shell_lines and isinstance(element, str) and is_command_key(key) and "args" not in value:
                mapped[key] = self._text(element, is_shell_line=True)
            else:
                mapped[key] = self.apply(element, has_shell_lines=has_shell_lines)
        return mapped

    def _text(self, text: str, *, is_shell_line: bool) -> str:
        def replacement(found: re.Match[str]) -> str:
            before, old, rest = text[: found.start()], found[1], found[2]
            if old[0] in "~$" and before and not is_shell_line:  # a permission rule would need another form
                return found[0]
            new = self._targets[self._key(old)]
            if new in spellings(self._old, old) or old in spellings(self._new, new):
                return found[0]
            if self._new.style == "windows" and "\\" not in old:
                # A permission rule has //c/Users where everything else has C:/Users.
                forms = spellings(self._new, new)
                new = forms[-1] if before.endswith("/") else new.replace("\\", "/")
            is_bare = is_shell_line and not re.search("[\"']", _QUOTED.sub("", before))
            if is_bare and re.search(r"[^\w@%+=:,./\\-]", new):
                new = shlex.quote(new)
            return new + (rest.replace("\\", "/") if self._loses_backslashes else rest)

        for quoted, bare in self._quoted.items() if is_shell_line else ():  # as an earlier mapping has left it
            text = text.replace(f"{quoted}/", f"{bare}/")
        mapped = self._pattern.sub(replacement, text)
        if self._loses_backslashes and not is_shell_line and self._pattern.match(text):
            return mapped.replace("\\", "/")  # all of it is one path, also past a space
        return mapped

    @property
    def _loses_backslashes(self) -> bool:
        return self._old.style == "windows" and self._new.style == "posix"


def is_in_usual_folder(base: Place) -> bool:
    """Whether a machine's config directory is ~/.claude."""
    return base.config_dir == join(base.style, base.home, ".claude")
