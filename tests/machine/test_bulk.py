"""Work that is spread over processes gives the same bytes."""

import shutil

from ccsync.files.processes import Workers


def test_paths_are_rewritten_in_processes_as_in_this_one(laptop, desktop, carry, monkeypatch):
    for _ in range(2):
        session = laptop.session("begin").with_sidecars()
        for number in range(40):
            session.say(f"{number} " * 20_000)
    desktop.project()
    carry(laptop, desktop)
    expected, sent = desktop.files(), []
    shutil.rmtree(desktop.claude)
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    monkeypatch.setattr("ccsync.kinds.sessions.apply._WORTH_PROCESSES", 0)
    monkeypatch.setattr("ccsync.kinds.sessions.apply._BATCH_SESSIONS", 1)
    monkeypatch.setattr(Workers, "run", lambda *arguments, real=Workers.run: (sent.append(1), real(*arguments))[1])

    desktop.ccsync("pull", "shelf", "--all")

    assert len(sent) == 2 and desktop.files() == expected
    assert set(desktop.actions("push", "shelf", "--all").values()) == {"unchanged"}
