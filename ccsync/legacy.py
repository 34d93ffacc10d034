"""Reads what only earlier releases stored, and hands on today's types. Nothing else knows the old shapes."""

import contextlib
import re
import shutil

import msgspec
from msgspec import Struct

from ccsync.files.private import cache_folder


class _LogEntry(Struct):
    name: str = ""


def format_and_id_of_log_entry(data: bytes) -> tuple[int, str]:
    """Up to format 3, an entry of a store's log has no number, and has its id in `name`.

    An earlier release takes an entry without `name` for unreadable. So it never folds one of today's, even where a sync
    tool brings that ahead of `store.json`.
    """
    return 3, msgspec.json.decode(data, type=_LogEntry).name


_OLD_CACHE = re.compile(r"((shell|ccsync-on|items|inbox)-)?[0-9a-f]{20}")
_OLD_STORE_CACHES = ("log", "heads", "presence", "prefix", "uploads")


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
