"""Snapshots of code, and which of two has seen the other.

Each clone stamps the snapshots that it takes. A snapshot holds the newest stamp of every clone whose work is in it: a
version vector. That stays the same size however many snapshots there have been.

A later stamp of a clone need not come from an earlier one: a home can be restored or copied, and `undo` goes back. So
a stamp also lists the gaps in its own history, and does not cover a stamp that falls into one.
"""

import hashlib
import secrets
import time

from msgspec import Struct, field
from msgspec.structs import replace

_MAX_CLONES = 20
_MAX_GAPS = 24
_MAX_SESSIONS = 20
_SECOND = 1000


class Work(Struct, frozen=True):
    """The state of a checkout, as git object ids."""

    branch: str  # empty when detached
    head: str  # empty before the first commit
    staged: str  # the index as a tree
    tree: str  # the working tree, untracked files included

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.branch} {self.head} {self.staged} {self.tree}".encode()).hexdigest()

    @property
    def key(self) -> str:
        return branch_key(self.branch, self.head)

    @property
    def name(self) -> str:
        """What git calls the place where the checkout stands."""
        return self.branch or self.head[:8]


def branch_key(branch: str, head: str) -> str:
    """Returns the name that a snapshot is filed under. A detached commit counts as a branch of its own."""
    return branch or f":{head}"


class SetAside(Struct, frozen=True):
    """Changes that have left a checkout and were not discarded.

    With no holder and no paths, the clone could not tell what had left, or why.
    """

    holder: str  # the stash, unpushed commit or other worktree that has them
    paths: tuple[str, ...]
    time: int = 0  # of the first stamp that lacks them


class Stamp(Struct, frozen=True, omit_defaults=True):
    """One clone's snapshot of a branch."""

    time: int  # in milliseconds, and later than every stamp that the clone had seen, whatever its clock says
    work: Work
    gaps: tuple[tuple[int, int], ...] = ()  # each from one stamp that it comes from to the next. None before format 4
    set_aside: tuple[SetAside, ...] = ()

    def covers(self, time: int) -> bool:
        """Whether it comes from the stamp that its clone made at that time, or is that one."""
        return time <= self.time and not any(start < time < end for start, end in self.gaps)


Stamps = dict[str, Stamp]
"""By the id of the clone. The one that was heard from last comes last."""


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """The work on one branch, and where it comes from."""

    work: Work
    stamps: Stamps
    worked: int = 0  # when somebody last worked on it or switched to it; the newest snapshot has the highest
    took_along: str = ""  # another branch's working tree, all of whose changes came along at the switch to this one
    unseen: tuple[str, ...] = ()  # paths that the tree lacks though nobody deleted them, such as newly ignored ones
    # The last turn of each session that came to this branch so late that its transcript still names another.
    sessions: dict[str, str] = field(default_factory=dict)
    # The bits of the new files and their folders that are more private than usual. Under "", what is usual.
    permissions: dict[str, int] = field(default_factory=dict)
    by_script: bool = False  # the last session in its checkout was a `claude -p` run

    # The rest stays on the machine.
    unplaced: tuple[str, ...] = ()  # files that came from elsewhere, and that something was in the way of
    holders: tuple[str, ...] = ()  # the stashes and unpushed branches that there were, to tell later ones by
    kept: dict[str, tuple[str, str]] = field(default_factory=dict)  # files that another has set aside: mode and id
    with_kept: Work | None = None  # what the checkout holds, if those make it differ. It travels once it is worked on

    @property
    def time(self) -> int:
        return newest_time(self.stamps)

    @property
    def in_checkout(self) -> Work:
        return self.with_kept or self.work

    def set_aside_by(self, clone: str) -> tuple[SetAside, ...]:
        return self.stamps[clone].set_aside if clone in self.stamps else ()


def newest_time(stamps: Stamps) -> int:
    return max((stamp.time for stamp in stamps.values()), default=0)


def time_after(earlier: int) -> int:
    """Returns the present in milliseconds, or if the clock is behind, a moment after `earlier`."""
    now = time.time_ns() // 1_000_000
    if now + 10 * _SECOND < earlier:  # two copies of a clone must not come to the same time
        return earlier + 1 + secrets.randbelow(_SECOND)
    return max(now, earlier + 1)


def stamped(stamps: Stamps, clone: str, work: Work, set_aside: tuple[SetAside, ...] | None = None) -> Stamps:
    """Returns the stamps of `work`, which this clone has made out of all that `stamps` stand for."""
    now, previous = time_after(newest_time(stamps)), stamps.get(clone, Stamp(0, work))

    def weight(gap: tuple[int, int]) -> float:
        """A long gap is likelier to hide a stamp, and that of a recent one likelier to be still about."""
        return (gap[1] - gap[0]) / (now - gap[1] + _SECOND)

    gaps = sorted([*previous.gaps, (previous.time, now)], key=weight)[-_MAX_GAPS:]
    entries = previous.set_aside if set_aside is None else set_aside
    stamp = Stamp(now, work, tuple(sorted(gaps)), tuple(replace(each, time=each.time or now) for each in entries))
    return union(stamps, {clone: stamp})


def union(one: Stamps, other: Stamps) -> Stamps:
    """Returns stamps that cover those of both."""
    both = dict(one)
    for clone, stamp in other.items():
        is_too_old = _is_left_out(one, other, clone) and stamp.time < min(each.time for each in one.values())
        if not (_covers(one, clone, stamp.time) or is_too_old):
            both[clone] = _joined(both.pop(clone), stamp) if clone in both else stamp
    return dict(list(both.items())[-_MAX_CLONES:])


def _joined(one: Stamp, other: Stamp) -> Stamp:
    """Returns the later of a clone's two stamps, with only the gaps that both have."""
    earlier, later = sorted((one, other), key=lambda stamp: stamp.time)
    if later.covers(earlier.time):
        return later
    spans = [*earlier.gaps, (earlier.time, later.time)]
    overlaps = [(max(gap[0], span[0]), min(gap[1], span[1])) for gap in later.gaps for span in spans]
    return replace(later, gaps=tuple((start, end) for start, end in overlaps if start < end))


def _covers(stamps: Stamps, clone: str, time: int) -> bool:
    return clone in stamps and stamps[clone].covers(time)


def _is_left_out(one: Stamps, other: Stamps, clone: str) -> bool:
    """Whether `one` may have had no room for a stamp of `other`. The newest stamp of `other` then stands for it."""
    return len(one) >= _MAX_CLONES and clone not in one and other[clone].time < newest_time(other)


def has_seen(one: Stamps, other: Stamps) -> bool:
    """Whether all the work that `other` stands for has gone into `one`."""
    return all(_covers(one, clone, stamp.time) or _is_left_out(one, other, clone) for clone, stamp in other.items())


def seen_by_both(one: Stamps, other: Stamps) -> list[Work]:
    """Returns each clone's last snapshot that has gone into both, the newest first."""
    clones = one.keys() & other.keys() - forked_clones(one, other)
    shared = [min(one[clone], other[clone], key=lambda stamp: stamp.time) for clone in clones]
    return [stamp.work for stamp in sorted(shared, key=lambda stamp: (-stamp.time, stamp.work.digest))]


def forked_clones(one: Stamps, other: Stamps) -> set[str]:
    """Returns the ids under which two histories have parted, so that neither stamp comes from the other."""
    shared = one.keys() & other.keys()
    return {each for each in shared if not (one[each].covers(other[each].time) or other[each].covers(one[each].time))}


def is_foreign(stamps: Stamps, own: Stamps, clone: str) -> bool:
    """Whether `stamps` has one in this clone's name that its `own` do not come from."""
    return clone in stamps and not _covers(own, clone, stamps[clone].time)


def newly_set_aside(own: Stamps, incoming: Stamps) -> list[SetAside]:
    """Returns what other clones have set aside since the stamps in `own`."""
    found = []
    for clone, stamp in incoming.items():
        entries = stamp.set_aside if stamp.gaps else [SetAside("", (), stamp.time)]  # no release before 4 looked
        found += [each for each in entries if not _covers(own, clone, each.time)]
    return found


def paths_set_aside(stamps: Stamps) -> set[str]:
    return {path for stamp in stamps.values() for each in stamp.set_aside for path in each.paths}


def with_sessions(earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    """Returns a snapshot's `sessions` with more of them. The oldest make room."""
    return dict(list((earlier | later).items())[-_MAX_SESSIONS:])
