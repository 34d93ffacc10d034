from hypothesis import given
from hypothesis import strategies as st

from ccsync.model.times import DAY, restored_times

NOW = 1_800_000_000
HALF_A_PERIOD_AGO = NOW - 15 * DAY + 3600  # less an hour, for clocks that disagree


def restored(named=(), cleanup_days=30, **mtimes):
    return restored_times(list(mtimes.items()), named, cleanup_days, NOW)


def test_recent_sessions_keep_their_times_in_whole_seconds():
    assert restored(a=NOW - DAY + 0.9, b=NOW - 60) == {"a": NOW - DAY, "b": NOW - 60}


def test_old_sessions_get_half_of_the_cleanup_period_and_keep_their_order():
    assert restored(a=NOW - 400 * DAY, b=NOW - 20 * DAY) == {"a": HALF_A_PERIOD_AGO, "b": HALF_A_PERIOD_AGO + 1}


def test_a_long_cleanup_period_leaves_old_times_alone():
    assert restored(cleanup_days=3650, a=NOW - 400 * DAY) == {"a": NOW - 400 * DAY}


def test_a_very_short_cleanup_period_puts_nothing_in_the_future():
    assert restored(cleanup_days=0.01, a=1, b=2) == {"a": NOW - 1, "b": NOW}


def test_sessions_of_the_same_second_are_set_apart():
    assert restored(a=NOW - 9.8, b=NOW - 9.2) == {"a": NOW - 11, "b": NOW - 10}


def test_times_from_a_clock_that_is_ahead_are_brought_back():
    assert restored(a=NOW + DAY, b=NOW + 2 * DAY) == {"a": NOW - 1, "b": NOW}


def test_a_named_session_becomes_the_newest():
    assert restored(named=["a"], a=1, b=NOW) == {"a": NOW + 1, "b": NOW}


@given(st.lists(st.floats(0, NOW + DAY) | st.floats(HALF_A_PERIOD_AGO - 3, HALF_A_PERIOD_AGO + 3)))
def test_any_times_end_up_distinct_in_order_and_safe_from_cleanup(mtimes):
    sessions = [(str(rank), mtime) for rank, mtime in enumerate(sorted(mtimes))]
    by_id = restored_times(sessions, (), 30, NOW)
    times = [by_id[session_id] for session_id, _ in sessions]
    assert times == sorted(set(times))
    assert all(HALF_A_PERIOD_AGO <= time <= NOW for time in times)
