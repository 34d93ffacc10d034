"""Both checkouts are on one branch, and their changes do not collide."""

import pytest

from tests.kinds.code.checkouts import (
    BOTTOM,
    MIDDLE,
    TOP,
    code_actions,
    commit,
    commit_later,
    edit,
    edits,
    follow_hint,
    git,
    read,
    saved,
    send,
    state,
    status,
    subjects,
    talk,
)
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.slow
def test_every_morning_yesterdays_edits_are_replaced(laptop, desktop, edited):
    for day, (source, destination) in enumerate([(laptop, desktop), (desktop, laptop)] * 2):
        write(source.cwd / "untracked.txt", f"day {day}")
        if day == 2:
            git(source, "commit -am done")
        send(source, destination)
        assert state(destination) == state(source)


def test_edits_on_both_sides_are_all_kept(laptop, desktop):
    edit(laptop, TOP, "laptop")
    write(laptop.cwd / "staged.txt", "staged")
    git(laptop, "add staged.txt")
    edit(desktop, BOTTOM, "desktop")
    write(desktop.cwd / "notes.txt", "a stray file")

    assert "2 files" in send(laptop, desktop).out

    assert edits(desktop) == ["laptop", "desktop"]
    assert status(desktop) == [" M base.txt", "A  staged.txt", "?? notes.txt"]
    send(desktop, laptop)
    assert state(laptop) == state(desktop)
    for each in (laptop, desktop):
        assert code_actions(each, "pull", "hub") == code_actions(each, "push", "hub") == ["unchanged"]


def test_the_merge_starts_from_the_snapshot_last_exchanged(laptop, desktop):
    edit(laptop, TOP, "draft")
    send(laptop, desktop)
    edit(laptop, TOP, "final")  # seen from the commit, this collides with the desktop's "draft"
    edit(desktop, BOTTOM, "desktop")
    send(laptop, desktop)
    assert edits(desktop) == ["final", "desktop"]


def test_commits_on_both_sides_are_all_kept(laptop, desktop):
    commit(laptop, "laptop.txt")
    edit(laptop, TOP, "uncommitted")
    commit(desktop, "desktop.txt")
    send(laptop, desktop)
    assert {"laptop.txt", "desktop.txt"} < set(subjects(desktop))
    assert status(desktop) == [" M base.txt"] and edits(desktop) == ["uncommitted"]
    send(desktop, laptop)
    assert state(laptop) == state(desktop)


@pytest.mark.parametrize("rewrite", ["amend", "rebase"])
@pytest.mark.parametrize("rewriter", ["source", "destination"])
def test_a_rewritten_commit_is_followed(rewriter, rewrite, laptop, desktop):
    git(laptop, "switch -c feature")
    edit(laptop, TOP, "draft")
    git(laptop, "commit -am draft")
    send(laptop, desktop)
    one, other = (laptop, desktop) if rewriter == "source" else (desktop, laptop)
    if rewrite == "amend":
        edit(one, TOP, "final")
        git(one, "commit --amend -am final")
    else:
        git(one, "switch main")
        commit(one, "upstream.txt")
        git(one, "push", "rebase main feature")
    edit(other, BOTTOM, "uncommitted")

    assert "1 commit replaced" in send(one, other).out

    assert git(other, "rev-parse HEAD") == git(one, "rev-parse HEAD")
    assert edits(other) == [*edits(one), "uncommitted"] and status(other) == [" M base.txt"]


def test_an_own_commit_moves_onto_one_that_was_amended(laptop, desktop):
    commit(laptop, "draft.txt")
    send(laptop, desktop)
    write(laptop.cwd / "draft.txt", "final")
    git(laptop, "commit --amend -am amended")
    commit(desktop, "own.txt")
    send(laptop, desktop)
    assert subjects(desktop) == ["own.txt", "amended", "base"] and read(desktop, "draft.txt") == "final"


@pytest.mark.parametrize("committed", [[], ["desktop"], ["laptop", "desktop"]], ids=["neither", "one", "both"])
def test_equal_trees_never_conflict(committed, laptop, desktop):
    for each in (laptop, desktop):
        edit(each, TOP, "the same")
        if each.name in committed:
            git(each, f"commit -am {each.name}")
    before = state(desktop)
    done = send(laptop, desktop)
    assert state(desktop) == before and "differs" not in done.out + done.err
    send(desktop, laptop)
    assert state(laptop) == before


def test_work_that_was_committed_by_hand_after_the_last_push_is_no_news(laptop, desktop):
    edit(laptop, TOP, "fix")
    laptop.ccsync("push", "hub")
    git(laptop, "commit -am fix", "push")
    git(desktop, "pull")
    before = state(desktop)
    assert "differs" not in desktop.ccsync("sync", "hub").out
    assert state(desktop) == before


def test_work_that_later_commits_have_finished_is_only_kept(laptop, desktop):
    edit(laptop, TOP, "draft")
    laptop.ccsync("push", "hub")
    edit(laptop, TOP, "final")
    commit_later(laptop, "fix")
    git(laptop, "push")
    git(desktop, "pull")

    said = desktop.ccsync("pull", "hub").out

    assert "later commits on main have changed its files; saved as from/laptop/main" in said
    assert edits(desktop) == ["final"] and not status(desktop)
    assert "draft" in saved(desktop, "from/laptop/main")


def test_a_later_commit_to_the_same_file_does_not_swallow_new_work(laptop, desktop):
    edit(desktop, BOTTOM, "committed")
    git(desktop, "commit -am earlier")
    edit(laptop, TOP, "new work")
    send(laptop, desktop)
    assert edits(desktop) == ["new work", "committed"]


@pytest.mark.parametrize("name", ["base.txt", "untracked.txt"])
def test_dropped_changes_are_named_and_undo_brings_them_back(name, laptop, desktop):
    write(laptop.cwd / name, "precious")
    send(laptop, desktop)
    git(desktop, "restore .", "clean --force")

    done = send(desktop, laptop)

    assert not status(laptop) and f"were dropped, as on desktop: {name}." in done.out
    follow_hint(laptop, done)
    assert read(laptop, name) == "precious"


def test_a_stash_on_one_side_undoes_no_further_work_on_the_other(laptop, desktop):
    edit(laptop, TOP, "begun")
    send(laptop, desktop)
    git(desktop, "stash")
    edit(laptop, BOTTOM, "gone on")
    send(desktop, laptop)
    assert edits(laptop) == ["begun", "gone on"]


@pytest.mark.parametrize("first", ["laptop", "desktop"])
def test_an_edit_that_was_discarded_does_not_come_back(first, laptop, desktop):
    clean = state(laptop)
    edit(laptop, TOP, "discarded")
    if first == "desktop":
        desktop.ccsync("push", "hub")
    send(laptop, desktop)
    git(laptop, "restore .")
    for each in (laptop, desktop, laptop):
        each.ccsync("sync", "hub")
    assert state(laptop) == state(desktop) == clean


def test_undo_spares_what_was_edited_since(laptop, desktop):
    edit(laptop, TOP, "laptop")
    send(laptop, desktop)
    edit(desktop, MIDDLE, "since")
    desktop.ccsync("undo", code=3)
    assert edits(desktop) == ["laptop", "since"]


@pytest.mark.slow
def test_a_dirty_tree_that_sat_still_for_many_turns_is_still_known(laptop, desktop, session):
    edit(laptop, TOP, "turn 0")
    send(laptop, desktop)
    for number in range(1, 206):
        edit(desktop, TOP, f"turn {number}")
        desktop.ccsync("push", "hub", session.id)
    talk(desktop, session)
    send(desktop, laptop)
    assert edits(laptop) == ["turn 205"]


@pytest.mark.parametrize("pushed", [False, True])
@pytest.mark.parametrize("committed", [False, True])
def test_a_later_commit_to_other_lines_does_not_finish_the_work(pushed, committed, laptop, desktop):
    edit(laptop, TOP, "laptop")
    if committed:
        git(laptop, "commit -am laptop")
    laptop.ccsync("push", "hub")
    edit(desktop, BOTTOM, "later")
    commit_later(desktop, "later")
    if pushed:
        git(desktop, "push")
    desktop.ccsync("pull", "hub")
    assert edits(desktop) == ["laptop", "later"]


def test_a_later_commit_that_was_made_without_the_work_collides_with_it(laptop, desktop):
    edit(laptop, TOP, "laptop")
    laptop.ccsync("push", "hub")
    edit(desktop, TOP, "later")
    commit_later(desktop, "later")
    assert "base.txt collide" in desktop.ccsync("pull", "hub", code=3).err


def test_a_commit_of_an_earlier_state_does_not_finish_the_work(laptop, desktop):
    edit(laptop, TOP, "first")
    send(laptop, desktop)
    edit(laptop, BOTTOM, "second")
    laptop.ccsync("push", "hub")
    commit_later(desktop, "first")
    git(desktop, "push")
    desktop.ccsync("pull", "hub")
    assert edits(desktop) == ["first", "second"]


def test_a_change_that_undo_has_brought_back_stays(laptop, desktop):
    edit(laptop, TOP, "precious")
    send(laptop, desktop)
    git(desktop, "restore .")
    write(desktop.cwd / "other.txt", "other")
    follow_hint(laptop, send(desktop, laptop))
    for each in (laptop, desktop):
        each.ccsync("sync", "hub")
        assert edits(each) == ["precious"] and read(each, "other.txt") == "other"
