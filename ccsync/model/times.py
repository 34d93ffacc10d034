"""Modification times decide what `claude --continue` opens and what cleanup deletes."""

from collections.abc import Collection, Sequence

DAY = 86_400
_MARGIN = 3_600  # for clocks that disagree


def earliest_safe(cleanup_days: float, now: float) -> int:
    """Returns the oldest mtime that leaves a file half of the cleanup period."""
    return int(now - max(cleanup_days * DAY / 2 - _MARGIN, 0))


def checkpoint_time(source_mtime: float, session_time: float, earliest: int) -> float:
    """Returns the mtime for a checkpoint's backup.

    /rewind takes a file for unchanged if it has the backup's size and is older than it. So a backup must not come to
    look newer than the edit that followed it, which may have reached this machine first.
    """
    return min(session_time, max(int(source_mtime) - _MARGIN, earliest))


def restored_times(
    oldest_first: Sequence[tuple[str, float]], named: Collection[str], cleanup_days: float, now: float
) -> dict[str, int]:
    """Returns the mtime to give each arriving session, by id.

    Each keeps its place in the order, and at least half of the cleanup period. The times are distinct whole seconds,
    which is all that SFTP carries. The sessions that the user `named` share one time, which is later than all others.
    """
    earliest = earliest_safe(cleanup_days, now)
    times = {}
    latest = int(now)
    for rank in reversed(range(len(oldest_first))):
        session_id, mtime = oldest_first[rank]
        safe_from_cleanup = max(int(mtime), earliest + rank)
        times[session_id] = min(safe_from_cleanup, latest)
        latest = times[session_id] - 1
    for session_id in named:
        times[session_id] = int(now) + 1
    return times
