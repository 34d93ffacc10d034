"""Tells which incoming set-up files would run by themselves, and so need the user's consent."""

import contextlib
import re
from collections.abc import Callable, Collection
from functools import cached_property

from ccsync.claude.contents import declares_commands
from ccsync.claude.layout import PLUGIN_FOLDER
from ccsync.claude.references import started_by_front_matter
from ccsync.claude.settings import commands_in, parse_settings
from ccsync.kinds.base import Delivery
from ccsync.kinds.file_sets.item import FileSet
from ccsync.model.endpoint import Want

_MANIFEST = re.compile(r"(.*/|)\.claude-plugin[. ]*/.*", re.IGNORECASE | re.DOTALL)
_HAS_FRONT_MATTER = re.compile(r"(.*/)?(skills|agents|commands)/.*\.md", re.IGNORECASE)


class ActiveFiles:
    """Judges the files of one incoming set, other than settings."""

    def __init__(
        self, incoming: FileSet, dest_names: Collection[str], is_run: Callable[[str], bool], delivery: Delivery
    ) -> None:
        """`is_run` tells whether the destination's settings run a file of that name."""
        self._incoming, self._dest_names, self._is_run, self._delivery = incoming, dest_names, is_run, delivery
        self._is_judged = incoming.topic in ("setup", "carried")

    def must_be_read(self, name: str) -> bool:
        if not self._is_judged:
            return False
        return bool(declares_commands(name) if self._plugin_of(name) else _HAS_FRONT_MATTER.fullmatch(name))

    def what_runs(self, name: str) -> tuple[str, ...]:
        """Returns a line for each thing that would run once this file is written."""
        if self._incoming.is_local_script(name):
            return (f"{name}, which the project's settings may run",)
        if not self._is_judged:
            return ()
        if plugin := self._plugin_of(name):
            # A plugin can run JavaScript of its own, so no file of it is harmless.
            return (f"plugin {plugin}", *(f"plugin {plugin}: {line}" for line in self._commands_in(name)))
        if self._is_run(name):
            return (f"{name}, which the settings there may run",)
        if _HAS_FRONT_MATTER.fullmatch(name):
            text = self._delivery.read(Want(self._incoming, name)).decode("utf-8", "replace")
            return tuple(f"{name}: {line}" for line in started_by_front_matter(text))
        return ()

    @cached_property
    def _plugins(self) -> set[str]:
        found = (_MANIFEST.fullmatch(name) for name in (*self._incoming.files, *self._dest_names))
        return {f"{PLUGIN_FOLDER}/", *(manifest[1].lower() for manifest in found if manifest and manifest[1])}

    def _plugin_of(self, name: str) -> str:
        return next(
            (name[: len(folder) - 1] for folder in sorted(self._plugins) if name.lower().startswith(folder)), ""
        )

    def _commands_in(self, name: str) -> list[str]:
        if declares_commands(name):
            with contextlib.suppress(ValueError):
                declared = parse_settings(self._delivery.read(Want(self._incoming, name)))
                return [f"{command.setting}: {command.line}" for command in commands_in(declared)]
        return []
