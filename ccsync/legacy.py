"""Reads what only earlier releases stored, and hands on today's types. Nothing else knows the old shapes."""

import msgspec
from msgspec import Struct


class _LogEntry(Struct):
    name: str = ""


def format_and_id_of_log_entry(data: bytes) -> tuple[int, str]:
    """Up to format 3, an entry of a store's log has no number, and has its id in `name`.

    An earlier release takes an entry without `name` for unreadable. So it never folds one of today's, even where a sync
    tool brings that ahead of `store.json`.
    """
    return 3, msgspec.json.decode(data, type=_LogEntry).name
