"""What `ccsync move` does: has all that goes by a project's path follow it, and names what cannot."""

import json
import re
from collections.abc import Collection

from msgspec.structs import replace

from ccsync import config
from ccsync.context import Context
from ccsync.errors import ITEM_ERRORS, CcsyncError
from ccsync.files.interface import read_small
from ccsync.kinds.base import Renaming
from ccsync.kinds.code.moving import move_records, repair_worktrees
from ccsync.machine.machine import Machine
from ccsync.model.exclude import is_excluded
from ccsync.model.place import Place, join, pure
from ccsync.model.results import Note, Result
from ccsync.model.text import names_text
from ccsync.transfer.plan import conclude
from ccsync.transfer.to_machine import MachineDestination

_IN_PROJECT = (".mcp.json", "CLAUDE.md", "CLAUDE.local.md")
_IN_CONFIG_DIR = ("CLAUDE.md", "plugins/installed_plugins.json", "plugins/known_marketplaces.json")
_MAX_SIZE = 4 << 20


def move_project(context: Context, old: str, new: str, *, is_foreign: bool) -> Result:
    """`is_foreign` says that `old` is another system's path."""
    here, request = context.here, context.request(context.scope())
    destination = MachineDestination(here, context.state, context.journal(f"move {old} {new}"))
    with destination.opened(request):
        real_old, real_new = here.real_projects([old, new])
        # OLD may by now be a link to NEW, and then only its typed form names the sessions.
        is_recorded = is_foreign or any(place.within(old) for _, place in here.locations())
        renaming = Renaming(here.base, old if is_recorded else real_old, real_new)
        has_moved = renaming.old != renaming.new
        projects = {renaming.moved(place.project) for _, place in here.locations() if renaming.covers(place.project)}
        # Until then, nothing tells which repository a worktree belongs to.
        worktrees = (
            repair_worktrees(here, renaming, projects, dry_run=context.dry_run) if projects and has_moved else []
        )
        plan = destination.plan_move(renaming, request)
        if not any(step.outcomes for step in plan.steps):
            hint = "`ccsync list --all` shows each session's project."
            raise CcsyncError(f"no session belongs to {renaming.old}", hint)
        if has_moved and not context.dry_run:
            move_records(here, renaming, projects)
        result = conclude(destination, plan).result
        notes = _left_for_the_user(context, renaming, here.places_of(projects).values()) if has_moved else []
    items, notes = [*result.items, *worktrees], [*result.notes, *notes]
    return replace(result, source=renaming.old, destination=renaming.new, items=items, notes=notes)


def _left_for_the_user(context: Context, renaming: Renaming, places: Collection[Place]) -> list[Note]:
    here, exclude, notes, back = context.here, context.config.exclude, [], renaming.reversed().moved
    for place in places:
        before = replace(place, project=back(place.project), main=back(place.main))
        if is_excluded(before, exclude) and not is_excluded(place, exclude):
            text = f"`exclude` in {config.config_path()} covered the old path, and does not cover {place.main}."
            notes.append(Note(f"{text} Add that, or the next push sends it."))
    if mentions := _mentions(here, renaming, places):
        notes.append(Note(f"These still name {renaming.old}. Put {renaming.new} in its place:", details=mentions))
    trusted = here.client_state.trusted
    if untrusted := {renaming.moved(path) for path in trusted if renaming.covers(path)} - set(trusted):
        text = f"Claude Code will ask again whether you trust {names_text(untrusted)}, and the servers in .mcp.json."
        notes.append(Note(f"{text} Only its own dialog can answer that."))
    return list(dict.fromkeys(notes))


def _mentions(here: Machine, renaming: Renaming, places: Collection[Place]) -> tuple[str, ...]:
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
    for project in ["", *(path for path in here.client_state.projects if not renaming.covers(path))]:
        for name, server in here.client_state.servers(project).items():
            texts[f"{here.client_state.path}: the MCP server {name}"] = json.dumps(server, ensure_ascii=False)
    for main in {place.main for place in places}:
        try:
            fields = here.repository(main).names("config", "-z", "--list", "--show-origin")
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
