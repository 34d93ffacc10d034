"""Snapshots of code, and which of two has seen the other.

Each clone stamps the snapshots that it takes. A snapshot holds the newest stamp of every clone whose work is in it: a
version vector. That stays the same size however many snapshots there have been.
"""

import hashlib
import time

from msgspec import Struct, field

_MAX_CLONES = 20
_MAX_SESSIONS = 20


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


class Stamp(Struct, frozen=True):
    """One clone's snapshot of a branch."""

    time: int  # in milliseconds, and later than every stamp that the clone had seen, whatever its clock says
    work: Work


Stamps = dict[str, Stamp]
"""By the id of the clone."""


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """The work on one branch, and where it comes from."""

    work: Work
    stamps: Stamps
    worked: int = 0  # when somebody last worked on it or switched to it; the newest snapshot has the highest
    took_along: str = ""  # another branch's working tree, all of whose changes came along at the switch to this one
    unseen: tuple[str, ...] = ()  # paths that the tree lacks though nobody deleted them, such as newly ignored ones
    # The last turn of each session that came to this branch so late that its transcript still names another.
    sessions: dict[str, str] = field(default_factory=dict)

    @property
    def time(self) -> int:
        return newest_time(self.stamps)


def newest_time(stamps: Stamps) -> int:
    return max((stamp.time for stamp in stamps.values()), default=0)


def time_after(earlier: int) -> int:
    """Returns the present in milliseconds, or if the clock is behind, the moment after `earlier`."""
    return max(time.time_ns() // 1_000_000, earlier + 1)


def stamped(stamps: Stamps, clone: str, work: Work) -> Stamps:
    """Returns the stamps of `work`, which this clone has made out of all that `stamps` stand for."""
    return union(stamps, {clone: Stamp(time_after(newest_time(stamps)), work)})


def union(one: Stamps, other: Stamps) -> Stamps:
    """Returns the newest stamp of each clone."""
    oldest_first = sorted([*one.items(), *other.items()], key=lambda pair: pair[1].time)
    newest = dict(oldest_first)
    return dict(sorted(newest.items(), key=lambda pair: pair[1].time)[-_MAX_CLONES:])


def has_seen(one: Stamps, other: Stamps) -> bool:
    """Whether all the work that `other` stands for has gone into `one`."""
    forgotten_before = min(stamp.time for stamp in one.values()) if len(one) >= _MAX_CLONES else 0
    return all(stamp.time <= (one[clone].time if clone in one else forgotten_before) for clone, stamp in other.items())


def seen_by_both(one: Stamps, other: Stamps) -> list[Work]:
    """Returns each clone's last snapshot that has gone into both, the newest first."""
    shared = [min(one[clone], other[clone], key=lambda stamp: stamp.time) for clone in one.keys() & other.keys()]
    return [stamp.work for stamp in sorted(shared, key=lambda stamp: (-stamp.time, stamp.work.digest))]


def with_sessions(earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    """Returns a snapshot's `sessions` with more of them. The oldest make room."""
    return dict(list((earlier | later).items())[-_MAX_SESSIONS:])
