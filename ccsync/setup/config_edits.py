"""What commands change in the config file."""

import glob
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ccsync import config
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.schemes import SCHEMES, endpoint_class
from ccsync.errors import UsageError
from ccsync.model.exclude import parse_pattern
from ccsync.profile import Profile

if TYPE_CHECKING:
    from tomlkit import TOMLDocument


def refuse_settings_of_others(url: str, given: Collection[str]) -> None:
    for scheme, sort in SCHEMES.items():
        if set(given).intersection(sort.own_settings).difference(endpoint_class(url).own_settings):
            *others, last = (f"--{key}" for key in sort.own_settings)
            raise UsageError(f"{', '.join(others)} and {last} are for {scheme}:// stores")


def below_home(folder: Path) -> str:
    home = Path.home()
    return f"~/{folder.relative_to(home).as_posix()}" if folder.is_relative_to(home) else str(folder)


def save_remote(remote: Endpoint, *, as_default: bool) -> None:
    def change(document: "TOMLDocument") -> None:
        import tomlkit

        remotes = document.setdefault("remotes", tomlkit.table(is_super_table=True))
        section, values = remotes.setdefault(remote.name, {}), msgspec.to_builtins(remote.settings)
        section.update(values)
        for key in {"encrypt", "code"} - values.keys():
            section.pop(key, None)
        if as_default:
            document["default_remote"] = remote.name

    with remote.profile.settings_locked():
        config.edit(config.config_path(), change)


def drop_remotes(profile: Profile, names: Collection[str]) -> None:
    def change(document: "TOMLDocument") -> None:
        for name in names:
            document.get("remotes", {}).pop(name)
        if document.get("default_remote") in names:
            del document["default_remote"]

    with profile.settings_locked():
        config.edit(config.config_path(), change)


def pattern_for(folder: Path) -> str:
    """Returns the pattern for `exclude` that covers exactly this folder."""
    path = glob.escape(below_home(folder).replace("\\", "/")).removesuffix("/.")
    return re.sub(r"[%{|,;]|(?<= )~", "?", path).replace("$", "[$]")  # those would pass for mistakes


def change_exclusions(profile: Profile, *, add: Collection[str] = (), remove: Collection[str] = ()) -> None:
    """The patterns are in the form that `parse_pattern` gives."""

    def change(document: "TOMLDocument") -> None:
        patterns = document.setdefault("exclude", [])
        for typed in [each for each in patterns if parse_pattern(each) in remove]:
            patterns.remove(typed)
        patterns.extend([each for each in add if each not in map(parse_pattern, patterns)])
        if not patterns:
            del document["exclude"]

    with profile.settings_locked():
        config.edit(config.config_path(), change)
