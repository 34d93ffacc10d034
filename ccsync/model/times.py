"""Modification times decide what `claude --continue` opens and what cleanup deletes."""

from collections.abc import Collection, Sequence

DAY = 86_400
_MARGIN = 3_600  # for clocks that disagree


def restored_times(
    oldest_first: Sequence[tuple[str, float]], named: Collection[str], cleanup_days: float, now: float
) -> dict[str, int]:
    """Returns the mtime to give each arriving session, by id.

    Each keeps its place in the order, and at least half of the cleanup period. The times are distinct whole seconds,
    which is all that SFTP carries. The sessions that the user `named` share one time, which is later than all others.
    """
    earliest = int(now - max(cleanup_days * DAY / 2 - _MARGIN, 0))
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
