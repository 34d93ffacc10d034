from ccsync.machine import journal
from tests.rigs.sessions import write


def test_undo_takes_back_each_run_in_turn(laptop, desktop, carry):
    session = laptop.session("begin").typed("and on")
    session.with_sidecars()
    write(session.path.parent / "memory/MEMORY.md", "- a\n")
    carry(laptop, desktop)
    desktop.find(session.id).open_and_quit()
    before = desktop.files()
    session.typed("more")
    write(session.folder / "tool-results/out.txt", "changed")
    carry(laptop, desktop)

    desktop.ccsync("undo", "-n")
    assert desktop.files() != before
    assert desktop.actions("undo") == {session.id: "undone"}
    assert desktop.files() == before


def test_undoing_a_first_pull_leaves_nothing(laptop, desktop, carry):
    laptop.session("begin").with_sidecars()
    carry(laptop, desktop)
    desktop.ccsync("undo")
    assert not list(desktop.claude.rglob("*"))
    assert "nothing to undo" in desktop.refused("undo")


def test_undo_takes_back_a_fork(laptop, desktop, carry, shared):
    for session in shared:
        session.say("its own way").with_sidecars()
    before = desktop.files()
    assert carry(laptop, desktop) == {shared[0].id: "forked"}
    desktop.ccsync("undo")
    assert desktop.files() == before


def test_undo_skips_a_session_that_has_changed(laptop, desktop, carry):
    kept, _ = laptop.session("kept"), laptop.session("goes")
    carry(laptop, desktop)
    desktop.find(kept.id).say("worked on")
    assert "changed since" in desktop.ccsync("undo", code=3).err
    assert [session.prompts for session in desktop.sessions().values()] == [["kept", "worked on"]]


def test_undo_reaches_the_machine_that_was_pushed_to(laptop, desktop, connect):
    connect(laptop, desktop)
    laptop.session("begin")
    laptop.ccsync("push", "desktop", "--all")
    laptop.ccsync("undo")
    assert desktop.files() == {} and laptop.sessions()


def test_the_journal_is_bounded(laptop, desktop, carry, shared):
    for turn in range(journal.MOST_RUNS + 3):
        shared[0].say(f"turn {turn}")
        carry(laptop, desktop)
    assert len(list(desktop.home.rglob("undo/*/journal"))) == journal.MOST_RUNS


def test_undo_follows_a_pull_that_only_stamped_a_session(desktop, shared):
    desktop.ccsync("pull", "shelf", shared[0].id)
    for _ in range(2):
        desktop.ccsync("undo")
    assert not desktop.sessions()
