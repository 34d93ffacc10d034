"""Which of two snapshots has seen the other."""

import random

import pytest

from ccsync.model import snapshots
from ccsync.model.snapshots import Stamp, Work, has_seen, is_foreign, seen_by_both, stamped, union

HOUR = 3_600_000


def work(name):
    return Work("main", "", name, name)


@pytest.fixture
def clock(monkeypatch):
    """Lets so many milliseconds pass."""
    now = [1_800_000_000_000]
    monkeypatch.setattr(snapshots.time, "time_ns", lambda: now[0] * 1_000_000)
    return lambda milliseconds: now.append(now.pop() + milliseconds)


def test_two_histories_under_one_id_do_not_cover_each_other(clock):
    monday = stamped({}, "a", work("monday"))
    clock(HOUR)
    tuesday = stamped(monday, "a", work("tuesday"))
    clock(HOUR)
    wednesday = stamped(monday, "a", work("wednesday"))

    assert has_seen(wednesday, monday) and not has_seen(wednesday, tuesday) and not has_seen(tuesday, wednesday)
    assert is_foreign(tuesday, wednesday, "a") and not is_foreign(monday, wednesday, "a")
    assert not seen_by_both(tuesday, wednesday)
    for both in (union(tuesday, wednesday), union(wednesday, tuesday)):
        assert all(has_seen(both, each) for each in (monday, tuesday, wednesday))


@pytest.mark.parametrize("seed", range(5))
def test_a_lost_day_is_still_known_after_a_week_of_turns(seed, clock):
    dice, stamps = random.Random(seed), {}

    def work_for(days, stamps):
        for _ in range(days):
            for _ in range(100):
                clock(dice.randrange(10_000, 500_000))
                stamps = stamped(stamps, "a", work("any"))
            clock(17 * HOUR)
        return stamps

    backup = work_for(30, stamps)
    lost = work_for(1, backup)
    restored = work_for(7, backup)
    assert has_seen(restored, backup) and not has_seen(restored, lost)


def test_a_clone_that_was_never_heard_from_is_news_however_many_others_there_are(clock):
    offline, busy = stamped({}, "offline", work("only copy")), {}
    for number in range(30):
        clock(HOUR)
        earlier, busy = busy, stamped(busy, f"container {number}", work("any"))
        assert has_seen(busy, earlier)
    assert len(busy) == 20 and not has_seen(busy, offline)
    merged = stamped(union(busy, offline), "container 29", work("both"))
    assert has_seen(merged, offline) and has_seen(merged, busy)


def test_a_stamp_of_an_earlier_release_covers_all_before_it():
    assert has_seen({"a": Stamp(9, work("later"))}, {"a": Stamp(5, work("earlier"))})
