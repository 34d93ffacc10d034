import time

import pytest


@pytest.fixture
def days_pass(monkeypatch):
    def days_pass(days):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)

    return days_pass
