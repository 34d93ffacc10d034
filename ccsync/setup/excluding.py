"""Leaves a project out, or lets it travel again."""

import os
from pathlib import Path

from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import CcsyncError, UsageError
from ccsync.model.exclude import is_excluded, parse_pattern
from ccsync.requesting import current_place
from ccsync.setup.config_edits import change_exclusions, pattern_for

PUSHED_BEFORE = (
    "Anything that was pushed before stays where it is; `ccsync store forget REMOTE SESSION` deletes a session from a "
    "store."
)


def pattern_meant(here: ThisMachine, typed: str | None, *, must_exist: bool = True) -> str:
    """Returns the pattern for a folder or a glob, or with None for the current project."""
    inventory = here.scan(transcripts_only=True)
    if typed is None:
        main = current_place(here.profile, inventory).main
        if inventory.base.naming.parts_below(inventory.base.home, main) is not None:
            raise UsageError(
                f"{main} is no project: it would leave out all of them", "Run this in a project, or name one."
            )
        return parse_pattern(pattern_for(Path(main)))
    path = Path(os.path.abspath(os.path.expanduser(typed)))
    is_known = any(place.within(str(path)) for place in inventory.known_projects())
    try:
        if typed.strip() and (path.is_dir() or is_known):
            return parse_pattern(pattern_for(path))
        pattern = parse_pattern(typed)
    except ValueError as error:
        raise UsageError(f'"{typed}" {error}', 'Name a folder, or a glob such as "~/clients/*".') from None
    if pattern in here.profile.config.exclude or set(pattern) & set("*?["):
        return pattern
    if not must_exist or parse_pattern(pattern_for(path)) in here.profile.config.exclude:
        return parse_pattern(pattern_for(path))
    raise CcsyncError(f"{path} is no folder", 'Check the path. For one that is yet to come, end it with "/*".')


def sessions_under(here: ThisMachine, pattern: str) -> list[str]:
    return sorted(
        {each.id for each in here.scan(transcripts_only=True).locations() if is_excluded(each.place, [pattern])}
    )


def include(here: ThisMachine, pattern: str) -> None:
    patterns = here.profile.config.exclude
    if pattern not in patterns:
        hint = f"The patterns are: {', '.join(patterns)}. Name one of those." if patterns else "Nothing is excluded."
        raise CcsyncError(f"{pattern} is not in `exclude`", hint)
    change_exclusions(here.profile, remove=[pattern])
