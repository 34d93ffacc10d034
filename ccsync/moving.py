"""What `ccsync move` does: has all that goes by a project's path follow it, and names what cannot."""

import json
import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ccsync import config
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import ITEM_ERRORS, CcsyncError
from ccsync.files.interface import read_small
from ccsync.kinds.base import Renaming
from ccsync.kinds.code.moving import move_records, repair_worktrees
from ccsync.machine.inventory import MachineInventory
from ccsync.model.exclude import is_excluded
from ccsync.model.place import Place, join, pure
from ccsync.model.results import Note, Result
from ccsync.model.text import names_text
from ccsync.requesting import request_for, scope_of
from ccsync.transfer.run import conclude

_IN_PROJECT = (".mcp.json", "CLAUDE.md", "CLAUDE.local.md")
_IN_CONFIG_DIR = ("CLAUDE.md", "plugins/installed_plugins.json", "plugins/known_marketplaces.json")
_MAX_SIZE = 4 << 20


def move_project(this_machine: ThisMachine, old: str, new: str, *, is_foreign: bool, dry_run: bool) -> Result:
    """`is_foreign` says that `old` is another system's path."""
    profile = this_machine.profile
    request = request_for(profile, scope_of(profile, this_machine.scan()), ui=this_machine.ui, dry_run=dry_run)
    with profile.journal(f"move {old} {new}") as journal, this_machine.receiving(request, journal, None) as destination:
        here = destination.inventory
        real_old, real_new = here.projects.real_paths([old, new])
        # OLD may by now be a link to NEW, and then only its typed form names the sessions.
        is_recorded = is_foreign or any(place.within(old) for _, place in here.locations())
        renaming = Renaming(here.base, old if is_recorded else real_old, real_new)
        has_moved = renaming.old != renaming.new
        projects = {renaming.moved(place.project) for _, place in here.locations() if renaming.covers(place.project)}
        worktrees = []
        if projects and has_moved:  # until then, nothing tells which repository a worktree belongs to
            worktrees = repair_worktrees(here, renaming, projects, dry_run=dry_run)
            destination.rescan()
            here = destination.inventory
        plan = destination.plan_move(renaming, request)
        if not any(step.outcomes for step in plan.steps):
            hint = "`ccsync list --all` shows each session's project."
            raise CcsyncError(f"no session belongs to {renaming.old}", hint)
        if has_moved and not dry_run:
            move_records(here, renaming, projects)
        result = conclude(destination, plan).result
        places = here.projects.places_of(projects).values()
        notes = _left_for_the_user(here, renaming, places, profile.config.exclude) if has_moved else []
    items, notes = [*result.items, *worktrees], [*result.notes, *notes]
    return replace(result, source=renaming.old, destination=renaming.new, items=items, notes=notes)


def _left_for_the_user(
    here: MachineInventory, renaming: Renaming, places: Collection[Place], exclude: Sequence[str]
) -> list[Note]:
    notes, back = [], renaming.reversed().moved
    for place in places:
        before = replace(place, project=back(place.project), main=back(place.main))
        if is_excluded(before, exclude) and not is_excluded(place, exclude):
            text = f"`exclude` in {config.config_path()} covered the old path, and does not cover {place.main}."
            notes.append(Note(f"{text} Add that, or the next push sends it."))
    if mentions := _mentions(here, renaming, places):
        notes.append(Note(f"These still name {renaming.old}. Put {renaming.new} in its place:", details=mentions))
    trusted = here.settings.client_state.trusted
    if untrusted := {renaming.moved(path) for path in trusted if renaming.covers(path)} - set(trusted):
        text = f"Claude Code will ask again whether you trust {names_text(untrusted)}, and the servers in .mcp.json."
        notes.append(Note(f"{text} Only its own dialog can answer that."))
    return list(dict.fromkeys(notes))


def _mentions(here: MachineInventory, renaming: Renaming, places: Collection[Place]) -> tuple[str, ...]:
    """Returns the files of settings, the client's, ccsync's and git's, that have the old path in them."""
    base = here.base
    paths = {
        here.settings.user_file,
        str(config.config_path()),
        *(join(base.style, base.config_dir, each) for each in _IN_CONFIG_DIR),
    }
    paths.update(path for place in places for path in here.settings.project_files(place))
    paths.update(join(base.style, place.root, name) for place in places for name in _IN_PROJECT)
    found = read_small(here.files, list(paths), _MAX_SIZE)
    texts = {path: (data or b"").decode("utf-8", "replace") for path, data in zip(paths, found, strict=True)}
    for project in ["", *(path for path in here.settings.client_state.projects if not renaming.covers(path))]:
        for name, server in here.settings.client_state.servers(project).items():
            texts[f"{here.settings.client_state.path}: the MCP server {name}"] = json.dumps(server, ensure_ascii=False)
    for main in {place.main for place in places}:
        try:
            fields = here.projects.repository(main).names("config", "-z", "--list", "--show-origin")
        except ITEM_ERRORS:
            continue
        for origin, setting in zip(fields[::2], fields[1::2], strict=True):
            file, name = origin.removeprefix("file:"), setting.partition("\n")[0]
            texts[f"{pure(base.style, main) / file}: {name}"] = setting
    old, new = (_pattern_for(base, path) for path in (renaming.old, renaming.new))
    is_deeper = bool(base.naming.parts_below(renaming.new, renaming.old))
    return tuple(sorted(name for name, text in texts.items() if old.search(new.sub("", text) if is_deeper else text)))


def _pattern_for(base: Place, path: str) -> re.Pattern[str]:
    """Returns a pattern for a folder's path, in full or from the home, with any separators."""
    spellings = [re.split(r"[/\\]", path)]
    if below_home := base.naming.parts_below(path, base.home):
        spellings += [[home, *below_home] for home in ("~", "$HOME", "${HOME}")]
    either = "|".join(r"[/\\]+".join(map(re.escape, parts)) for parts in spellings)
    return re.compile(rf"(?<![\w.-])(?:{either})(?![\w.-])")
