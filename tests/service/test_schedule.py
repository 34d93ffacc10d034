import pytest

from ccsync.machine.liveness import Client
from ccsync.service.schedule import PushSchedule


def times_of_pushes(statuses, shared=(), changes=()):
    """Goes through the statuses, one for each second, in steps of a tenth."""
    schedule, times = PushSchedule(), []
    for tenth in range(10 * len(statuses)):
        status, now = statuses[tenth // 10], tenth / 10
        schedule.note_changes(["id"] if now in changes else [], now)
        if schedule.due([Client(1, "id", status, True)] if status else [], now, shared):
            times.append(int(now))
    return times


@pytest.mark.parametrize(
    ("statuses", "seconds_with_a_push"),
    [
        (["idle"] * 200, [0]),
        (["idle"] + ["busy"] * 75 + ["idle"] * 50, [0, 11, 41, 71, 76]),
        (["idle", "busy", *["waiting"] * 100], [0, 2]),
        (["idle", "dialog", "shell", "idle", None, None], [0, 4]),
    ],
)
def test_when_a_session_is_pushed(statuses, seconds_with_a_push):
    assert times_of_pushes(statuses) == seconds_with_a_push


def test_a_window_elsewhere_hears_at_once_that_a_turn_has_begun():
    assert times_of_pushes(["idle", *["busy"] * 5, "idle"], shared=["id"], changes=[2, 3, 4]) == [0, 1, 6]


def test_a_session_that_changes_with_no_client_is_pushed_every_few_seconds():
    assert times_of_pushes([None] * 12, changes=range(7)) == [0, 3, 6]
