"""Reads what only earlier releases stored, and hands on today's types. `tests/legacy/` has a sample of each format."""

import contextlib
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from ccsync.files.private import cache_folder, name_for
from ccsync.model.lineage import Descent, Lineage, mark
from ccsync.model.place import Place
from ccsync.model.snapshots import Stamp, Work

if TYPE_CHECKING:
    from ccsync.git.objects import Objects

HOOK_MODULE = "ccsync.cli.automatic.hook"  # what the hooks of 0.1.0 run. Their settings were stored with it

LINEAGES = "lineage.json"  # in a machine's state folder: an `OldLineage` for each file and checkout, by path

_OLD_STAMP = ((0, 0),)
_OLD_HOOKS = "ccsync/hooks"
_REFS = "refs/ccsync/"
_OLD_CACHE = re.compile(r"((shell|ccsync-on|items|inbox)-)?[0-9a-f]{20}")
_OLD_STORE_CACHES = ("log", "heads", "presence", "prefix", "uploads")


# Stores and bundles


class _LogEntry(Struct):
    name: str = ""


def format_and_id_of_log_entry(data: bytes) -> tuple[int, str]:
    """Up to format 3, an entry of a store's log has no number, and has its id in `name`.

    An earlier release takes an entry without `name` for unreadable. So it never folds one of today's, even where a sync
    tool brings that ahead of `store.json`.
    """
    return 3, msgspec.json.decode(data, type=_LogEntry).name


class OldLineage(Struct, frozen=True):
    """Up to format 3, a lineage has only marks, the last 200."""

    generation: int = 0
    marks: tuple[str, ...] = ()


def lineage_of_file(marks: tuple[str, ...]) -> Lineage:
    """Gives such a version the same stamp on every machine that has it."""
    return Lineage(marks, {marks[-1]: _OLD_STAMP} if marks else {})


def has_been_through(later: Lineage, old: Lineage) -> bool:
    """Whether `old` was last changed under an earlier release, and `later` has come from that version."""
    is_old = all(spans == _OLD_STAMP for spans in old.stamps.values())
    return is_old and all(each in later.marks or each in later.stamps for each in old.stamps)


def recorded_lineage(lineages: Mapping[str, OldLineage], path: str, own_mark: str) -> Lineage | None:
    """Returns a file's entry in `lineage.json`. Neither its executable bit, nor mapped paths, make it a new version."""
    old = lineages.get(path)
    if not (old and old.marks):
        return None
    lineage, as_written = lineage_of_file(old.marks), lineages.get(f"{path} as written")
    if own_mark != lineage.mark and as_written and as_written.marks == (own_mark, lineage.mark):
        return Lineage((*lineage.marks, own_mark), lineage.stamps)
    return with_executable_bit(lineage, own_mark)


def with_executable_bit(lineage: Lineage, own_mark: str) -> Lineage:
    """Up to format 3, the marks leave that bit out."""
    if own_mark == lineage.mark or not own_mark.startswith(lineage.mark):
        return lineage
    return Lineage(tuple(mark(each, executable=True) for each in lineage.marks), lineage.stamps)


def descent_of_code(source: OldLineage, dest: OldLineage) -> Descent:
    """In format 1, a side is newer if it has been through the other's latest version."""
    if not (source.marks and dest.marks):
        return Descent.BOTH_CHANGED if dest.marks else Descent.NEWER
    if source.marks[-1] == dest.marks[-1]:
        return Descent.SAME
    source_saw_dest, dest_saw_source = dest.marks[-1] in source.marks, source.marks[-1] in dest.marks
    if source_saw_dest and dest_saw_source:  # one side went back to an earlier version
        source_saw_dest = (source.generation, source.marks[-1]) > (dest.generation, dest.marks[-1])
    if source_saw_dest:
        return Descent.NEWER
    return Descent.OLDER if dest_saw_source else Descent.BOTH_CHANGED


def stamps_of_code(work: Work, lineage: OldLineage) -> dict[str, Stamp]:
    """In format 1, code has a lineage in place of stamps. It counts as the one snapshot of a clone of its own."""
    return {f"format-1-{mark(work.digest)}": Stamp(max(lineage.generation, 1), work)}


# A machine's own files


def project_map_key(source: Place, url: str) -> str:
    """The first release noted where a project went by its path alone."""
    return name_for(source.home, source.root, url)


def move_saved_refs(tree: "Objects") -> None:
    """Up to format 3, saved states lay under refs. Saves each with its earlier values, and deletes the refs."""
    from ccsync.git.repository import encoded
    from ccsync.git.saved import SavedState, add_states

    repository, states = tree.repository, []
    lines = repository.git("for-each-ref", "--format=%(refname) %(objectname)", _REFS).splitlines()
    refs = dict(line.split() for line in lines)
    for ref, tip in refs.items():
        options = ("--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd")
        logged = [line.split() for line in repository.git("log", *options, ref, "--").splitlines()]
        times = {commit: float(place.rpartition("{")[2].rstrip("}")) for commit, place in reversed(logged)}
        times.setdefault(tip, time.time())
        # A reflog counts whole seconds, and the value that the ref has must stay the newest.
        times[tip] += 0.5
        states += [SavedState(ref.removeprefix(_REFS), commit, when) for commit, when in times.items()]
    if refs:
        add_states(tree, states)
        repository.git(
            "update-ref", "--stdin", feed=encoded([f"delete {ref} {tip}" for ref, tip in refs.items()], "\n")
        )


def remove_old_caches() -> None:
    """Deletes the cache files of 0.1.0. They have titles and prompts, and `remote remove` would not find them."""
    with contextlib.suppress(OSError):
        paths = [path for path in cache_folder().iterdir() if _OLD_CACHE.fullmatch(path.name)]
        if paths:
            paths += [path for name in _OLD_STORE_CACHES for path in cache_folder().glob(f"{'?' * 20}-*/{name}")]
        for path in reversed(paths):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def hooks_made_skills_folder(claude_dir: Path) -> bool:
    """Whether `hooks install` of 0.1.0 made `skills/`, which then goes with the plugin."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return bool(
            msgspec.json.decode((claude_dir / _OLD_HOOKS / "installed.json").read_bytes())["made_skills_folder"]
        )
    return False


def remove_old_hooks_folder(claude_dir: Path) -> None:
    """The processes of 0.1.0's hooks end when it has gone."""
    shutil.rmtree(claude_dir / _OLD_HOOKS, ignore_errors=True)
