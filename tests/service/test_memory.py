import gc

import pytest

from ccsync.service import memory


@pytest.mark.parametrize(("rested_seconds", "has_outgrown"), [(0, True), (600, False)])
def test_a_service_that_has_grown_is_replaced_only_after_a_rest(monkeypatch, rested_seconds, has_outgrown):
    for name in ("_EVERY_SECONDS", "_SETTLED_SECONDS"):
        monkeypatch.setattr(memory, name, 0)
    monkeypatch.setattr(memory, "_RESTED_SECONDS", rested_seconds)
    monkeypatch.setattr(memory, "_WORK_SECONDS", float("inf"))
    monkeypatch.setattr(gc, "freeze", lambda: None)
    keeper = memory.MemoryKeeper()
    for _ in range(3):
        keeper.tidy_if_due()
    assert not keeper.has_outgrown

    kept = b"x" * (memory.psutil.Process().memory_info().rss // 2)
    keeper.tidy_if_due()

    assert kept and keeper.has_outgrown == has_outgrown
