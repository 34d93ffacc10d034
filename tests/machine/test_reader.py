from ccsync.model import limits


def test_reading_in_several_processes_gives_the_same(laptop, monkeypatch):
    for number in range(3):
        laptop.session(f"session {number}").with_sidecars()
    laptop.session("too long").append(b"x" * (limits.LINE + 1))
    alone = laptop.ccsync("list", "--json", code=3).json
    laptop.lose_ccsync_state()
    monkeypatch.setattr("ccsync.machine.reader._WORTH_PROCESSES", 1)
    assert laptop.ccsync("list", "--json", code=3).json == alone and len(alone["sessions"]) == 3
