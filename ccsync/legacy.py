"""Reads what only earlier releases stored, and hands on today's types. `tests/legacy/` has a sample of each format."""

import contextlib
import re
import shutil
import time
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from ccsync.files.private import cache_folder, name_for
from ccsync.model.items import Lineage
from ccsync.model.lineage import mark
from ccsync.model.place import Place
from ccsync.model.snapshots import Stamp, Work

if TYPE_CHECKING:
    from ccsync.git.objects import Objects

HOOK_MODULE = "ccsync.cli.automatic.hook"  # what the hooks of 0.1.0 run. Their settings were stored with it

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


def stamps_of_code(work: Work, lineage: Lineage) -> dict[str, Stamp]:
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
