"""Decides what happens to an incoming settings file. Its paths are mapped, and each machine keeps its ccsync hooks."""

from typing import Any

from msgspec import Struct

from ccsync.claude.path_mapping import PathMapping
from ccsync.claude.settings import (
    Settings,
    digest_of,
    encode_settings,
    parse_settings,
    split_own_hooks,
    what_runs,
    with_own_hooks,
)
from ccsync.model.lineage import Descent


class SettingsChange(Struct, frozen=True):
    """The settings that would take the place of the destination's."""

    data: bytes
    digest: str
    runs: tuple[str, ...]  # what they add that runs by itself, or loosens permissions
    loses_something: bool  # the destination has changes of its own


def settings_change(
    incoming: bytes, present: bytes | None, relation: Descent, mapping: PathMapping
) -> SettingsChange | None:
    """Returns the change, or None if the destination has all of it. Raises ValueError if `incoming` is no settings."""
    original = parse_settings(incoming)
    theirs: Settings = mapping.apply(split_own_hooks(original)[0])
    try:
        ours, own_hooks = split_own_hooks(parse_settings(present or b""))
        is_readable = True
    except ValueError:
        ours, own_hooks, is_readable = {}, {}, False
    both_changed = relation is Descent.BOTH_CHANGED
    if is_readable and (theirs == ours or (both_changed and _contains(ours, theirs))):
        return None
    result = with_own_hooks(theirs, own_hooks)
    return SettingsChange(
        data=incoming if result == original else encode_settings(result),
        digest=digest_of(split_own_hooks(result)[0]),
        runs=tuple(what_runs(theirs, ours)),
        loses_something=not is_readable or (both_changed and not _contains(theirs, ours)),
    )


def is_same_as(change: SettingsChange, data: bytes) -> bool:
    try:
        return digest_of(split_own_hooks(parse_settings(data))[0]) == change.digest
    except ValueError:
        return False


def _contains(whole: Any, part: Any) -> bool:
    """Whether one JSON value has all that another has."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and _contains(whole[key], value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return all(element in whole for element in part)
    return bool(whole == part)
