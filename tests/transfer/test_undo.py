import pytest

from ccsync.machine import journal
from tests.rigs.background import push_in_background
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
    for turn in range(journal.MAX_RUNS + 3):
        shared[0].say(f"turn {turn}")
        carry(laptop, desktop)
    assert len(list(desktop.home.rglob("undo/*/journal"))) == journal.MAX_RUNS


def test_a_pull_that_only_stamped_a_session_is_undone_with_the_one_before(desktop, shared):
    desktop.ccsync("pull", "shelf", shared[0].id)
    desktop.ccsync("undo")
    assert not desktop.sessions()
    desktop.ccsync("undo", "--redo")
    assert desktop.find(shared[0].id).prompts == ["begin"]


def test_undo_says_which_run_and_how_old(desktop, shared):
    assert "Undoing `ccsync pull shelf` from just now" in desktop.ccsync("undo", "-n").out
    assert desktop.ccsync("undo", "--json").json["run"]["command"] == "pull shelf"


def test_redo_puts_back_the_only_copy(laptop, desktop, carry):
    session = laptop.session("begin").with_sidecars().typed("and on")
    write(session.path.parent / "memory/MEMORY.md", "- a\n")
    carry(laptop, desktop)
    for each in (session, desktop.find(session.id)):
        each.say("its own way")
    before = desktop.files()
    carry(laptop, desktop)
    forked = desktop.files()

    for _ in range(2):
        desktop.ccsync("undo")
        assert desktop.files() == before
        assert set(desktop.actions("undo", "--redo").values()) == {"redone"}
        assert desktop.files() == forked
    assert "nothing to redo" in desktop.refused("undo", "--redo")


def test_several_runs_are_redone_in_their_order(laptop, desktop, carry, shared):
    shared[0].with_sidecars()
    carry(laptop, desktop)
    pulled = desktop.files()
    for arguments in (["undo"], ["undo"], ["undo", "--redo"], ["undo", "--redo"]):
        desktop.ccsync(*arguments)
    assert desktop.files() == pulled


def test_what_undo_removed_outlives_the_journals_bounds(laptop, desktop, carry, shared, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 1)
    desktop.ccsync("undo")
    other = laptop.session("other")
    laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "shelf", other.id)
    for arguments in (["undo"], ["undo", "--redo"], ["undo", "--redo"]):
        desktop.ccsync(*arguments)
    assert set(desktop.sessions()) == {shared[0].id, other.id}


@pytest.mark.slow
def test_undo_takes_back_both_halves_of_a_sync_and_no_push_of_a_hook(laptop, desktop, connect):
    connect(laptop, desktop)
    for each in (laptop, desktop):
        each.session(each.name)
    laptop.ccsync("sync", "desktop")
    automatic = laptop.session("pushed by a hook")
    push_in_background(laptop, "desktop", automatic)

    def held():
        return [sorted(session.prompts[0] for session in each.sessions().values()) for each in (laptop, desktop)]

    laptop.refused("undo", env={"CCSYNC_SSH": "false"})
    laptop.ccsync("undo")
    assert held() == [["laptop", "pushed by a hook"], ["desktop", "pushed by a hook"]]
    laptop.ccsync("undo", "--redo")
    assert held() == [["desktop", "laptop", "pushed by a hook"]] * 2


def test_an_undo_that_was_refused_is_not_used_up(laptop, desktop, carry, shared):
    later = laptop.session("later")
    carry(laptop, desktop)
    registration = desktop.find(later.id).running()
    assert desktop.actions("undo", code=3) == {later.id: "skipped"}
    registration.unlink()
    assert desktop.actions("undo") == {later.id: "undone"}
    desktop.ccsync("undo", "--redo")

    desktop.find(later.id).say("worked on")
    for _ in range(2):
        assert "--skip" in desktop.ccsync("undo", code=3).err
    desktop.ccsync("undo", "--skip")
    assert desktop.actions("undo") == {shared[0].id: "undone"}


def test_saved_bytes_that_are_damaged_are_not_put_back(desktop, shared):
    desktop.ccsync("undo")
    for saved in desktop.home.rglob("redo/*/saved-*"):
        saved.write_bytes(saved.read_bytes()[:-5])
    assert "is damaged" in desktop.ccsync("undo", "--redo", code=3).err
    assert not desktop.sessions()


def test_opening_and_quitting_does_not_block_undo(laptop, desktop, carry, shared):
    before = desktop.files()
    shared[0].say("more")
    carry(laptop, desktop)
    shared[1].open_and_quit()
    opened = desktop.files()
    desktop.ccsync("undo")
    assert desktop.files() == before
    desktop.ccsync("undo", "--redo")
    assert desktop.files() == opened


def test_a_damaged_journal_does_not_let_undo_take_an_older_run(laptop, desktop, carry, shared):
    older = set(desktop.home.rglob("undo/*/journal"))
    shared[0].say("more")
    carry(laptop, desktop)
    (newest,) = set(desktop.home.rglob("undo/*/journal")) - older
    newest.write_bytes(b"damaged")
    assert "--skip" in desktop.refused("undo")
