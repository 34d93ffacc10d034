"""A worktree is a checkout of its own."""

import pytest

from tests.kinds.code.checkouts import TOP, branch, edit, edits, git, send, state, talk
from tests.rigs.sessions import write

FIX = ".claude/worktrees/fix"


@pytest.fixture
def in_worktree(laptop, session):
    """A session in the laptop's worktree, which has a new file."""
    git(laptop, f"worktree add -b fix {FIX}")
    write(laptop.cwd / FIX / "new.txt", "in the worktree")
    return talk(laptop, at=laptop.cwd / FIX)


def test_a_worktree_session_gets_its_worktree_back(laptop, desktop, in_worktree):
    edit(laptop, TOP, "in the main checkout")
    assert "new worktree on fix, 1 file" in send(laptop, desktop).out
    assert state(desktop, desktop.cwd / FIX) == state(laptop, laptop.cwd / FIX)
    assert (branch(desktop), edits(desktop)) == ("main", ["in the main checkout"])
    desktop.ccsync("undo")
    assert not (desktop.cwd / FIX).exists() and git(desktop, "branch") == "* main"
    desktop.ccsync("undo", "--redo")
    assert state(desktop, desktop.cwd / FIX) == state(laptop, laptop.cwd / FIX)


def test_a_removed_worktree_stays_removed_where_it_was_made(laptop, in_worktree):
    laptop.ccsync("push", "hub")
    git(laptop, f"worktree remove --force {FIX}", "branch -D fix")
    laptop.ccsync("sync", "hub")
    assert not (laptop.cwd / FIX).exists() and git(laptop, "branch") == "* main"


@pytest.mark.parametrize("reason", ["resumed", "new turns"])
def test_a_removed_worktree_comes_back_only_for_its_session(reason, laptop, desktop, in_worktree):
    send(laptop, desktop)
    git(desktop, f"worktree remove --force {FIX}")
    desktop.ccsync("pull", "hub")
    assert not (desktop.cwd / FIX).exists()
    if reason == "resumed":
        desktop.ccsync("resume", in_worktree.id, "--from", "hub", "--json")
    else:
        talk(laptop, in_worktree, at=laptop.cwd / FIX)
        send(laptop, desktop)
    assert state(desktop, desktop.cwd / FIX) == state(laptop, laptop.cwd / FIX)


def test_a_new_worktree_harms_no_other_and_undo_spares_its_ignored_files(laptop, desktop, in_worktree):
    desktop.git("worktree", "add", "--detach", desktop.home / "usb/other")
    (desktop.home / "usb").rename(desktop.home / "unplugged")
    send(laptop, desktop)
    typed = write(desktop.cwd / FIX / ".env", "typed by hand")
    desktop.ccsync("undo", code=3)
    assert typed.exists() and "usb/other" in git(desktop, "worktree list")


def test_a_worktree_made_by_hand_is_a_checkout_of_its_own(laptop, desktop, session):
    theirs, mine = (each.cwd.with_name("app-feature") for each in (laptop, desktop))
    git(laptop, "worktree add -b feature ../app-feature")
    by_hand = talk(laptop, at=theirs)
    for folder in (laptop.cwd, theirs):
        write(folder / "new.txt", folder.name)

    for _ in range(2):
        send(laptop, desktop)

    assert state(desktop) == state(laptop)
    assert desktop.find(by_hand.id).project == str(mine) and state(desktop, mine) == state(laptop, theirs)


def test_a_branch_goes_to_the_worktree_that_has_it(laptop, desktop, session):
    git(desktop, "worktree add -b feature ../elsewhere")
    git(laptop, "switch -c feature")
    write(laptop.cwd / "new.txt", "new")
    before = state(desktop)
    send(laptop, desktop)
    assert state(desktop, desktop.cwd.with_name("elsewhere")) == state(laptop) and state(desktop) == before


def test_resume_names_the_worktree_that_has_the_sessions_branch(laptop, desktop, session):
    git(laptop, "switch -c fix")
    talk(laptop, session)
    git(desktop, "worktree add -b fix ../elsewhere")
    laptop.ccsync("push", "hub")
    (note,) = desktop.ccsync("resume", session.id, "--from", "hub", "--json").json["notes"]
    assert f"checked out in {desktop.cwd.with_name('elsewhere')}" in note["text"] and not note["commands"]
