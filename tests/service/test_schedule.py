import pytest

from ccsync.machine.liveness import Client
from ccsync.service.schedule import PushSchedule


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
    schedule = PushSchedule()
    due = [schedule.due([Client(1, "id", status, True)] if status else [], now) for now, status in enumerate(statuses)]
    assert [now for now, ids in enumerate(due) if ids == {"id"}] == seconds_with_a_push
