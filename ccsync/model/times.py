"""Modification times decide what `claude --continue` opens and what cleanup deletes."""

from collections.abc import Collection, Sequence

DAY = 86_400
_MARGIN = 3_600  # for clocks that disagree


def restored_times(
    oldest_first: Sequence[tuple[str, float]], named: Collection[str], cleanup_days: float, now: float
) -> dict[str, int]:
    """Each session keeps its place in the order, and at least half of the cleanup period.

    The times are distinct whole seconds, which is all that SFTP carries.
    """
    floor = int(now - max(cleanup_days * DAY / 2 - _MARGIN, 0))
    raised = [(session_id, max(int(mtime), floor + rank)) for rank, (session_id, mtime) in enumerate(oldest_first)]
    times, ceiling = {}, int(now)
    for session_id, mtime in reversed(raised):
        times[session_id] = min(mtime, ceiling)
        ceiling = times[session_id] - 1
    return times | {session_id: int(now) + 1 for session_id in named}
