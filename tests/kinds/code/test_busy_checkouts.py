"""Somebody is using the checkout, or nobody is watching."""

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.profile import Profile
from ccsync.service import transfers
from ccsync.service.session_start import take_move_notice
from tests.kinds.code.checkouts import (
    BOTTOM,
    TOP,
    branch,
    commit,
    edit,
    edits,
    follow_hint,
    git,
    run_in_shell,
    send,
    state,
    status,
    talk,
)
from tests.rigs.background import push_in_background
from tests.rigs.computer import Done
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize("lock", ["index.lock", "HEAD.lock", "refs/heads/feature.lock"])
def test_a_lock_leaves_the_checkout_untouched_until_it_is_gone(lock, laptop, desktop, edited):
    if (desktop.cwd / ".git/reftable").exists() and lock != "index.lock":
        lock = "reftable/tables.list.lock"
    path, before = write(desktop.cwd / ".git" / lock, ""), state(desktop)
    for options in (["--dry-run"], []):
        assert f"delete {path}." in send(laptop, desktop, *options, code=3).err
    assert state(desktop) == before and git(desktop, "branch") == "* main"
    path.unlink()
    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop)


@pytest.mark.parametrize(("mark", "operation"), [("MERGE_HEAD", "merge"), ("rebase-merge/orig-head", "rebase")])
def test_an_operation_in_progress_is_named(mark, operation, laptop, desktop, session):
    edit(laptop, TOP, "theirs")
    write(desktop.cwd / ".git" / mark, desktop.git("rev-parse", "HEAD"))
    assert f"a {operation} is in progress" in send(laptop, desktop, "--on-code-conflict", "theirs", code=3).err
    assert session.id in desktop.sessions() and not edits(desktop)


def test_a_client_in_mid_turn_is_not_disturbed(laptop, desktop):
    edit(laptop, TOP, "theirs")
    open_session = talk(desktop)
    open_session.running(status="busy", cwd=str(desktop.cwd))
    assert "in mid-turn" in send(laptop, desktop, code=3).err and not edits(desktop)

    open_session.running(status="idle", cwd=str(desktop.cwd))
    desktop.ccsync("pull", "hub")
    assert edits(desktop) == ["theirs"]

    open_session.running(status="busy", cwd=str(desktop.cwd))
    assert "in mid-turn" in desktop.ccsync("undo", code=3).err and edits(desktop) == ["theirs"]


def test_a_client_in_another_worktree_is_not_in_the_way(laptop, desktop):
    edit(laptop, TOP, "theirs")
    git(desktop, "worktree add -b fix .claude/worktrees/fix")
    talk(desktop).running(status="busy", cwd=str(desktop.cwd / ".claude/worktrees/fix"))
    send(laptop, desktop)
    assert edits(desktop) == ["theirs"]


@pytest.fixture
def end_turn(laptop, desktop, session, connect):
    """Has the laptop push over SSH, as its service would. Returns how `status` tells of that push, and the notices."""
    connect(laptop, desktop)
    laptop.ccsync("remote", "add", "desk", "ssh://desktop", "--code")

    def end_turn():
        talk(laptop, session)
        told = push_in_background(laptop, "desk", session)
        return laptop.ccsync("status", "hub", "--no-code", "--json", code=None).json["last_automatic_push"] | {
            "told": told
        }

    return end_turn


@pytest.mark.slow
def test_the_background_merges_but_drops_nothing(laptop, desktop, end_turn):
    edit(laptop, TOP, "laptop")
    edit(desktop, BOTTOM, "desktop")
    write(laptop.cwd / "new.txt", "new")
    assert not end_turn()["error"] and edits(desktop) == ["laptop", "desktop"]

    (laptop.cwd / "new.txt").unlink()
    commit(laptop, "later.txt")
    last = end_turn()

    assert not last["error"] and {"new.txt", "later.txt"} <= {path.name for path in desktop.cwd.iterdir()}
    (told,) = last["told"]
    run_in_shell(laptop, told.partition("To discard them too: ")[2])
    assert not (desktop.cwd / "new.txt").exists()


def receive_in_background(computer, session):
    def receive():
        with Endpoints(Profile()) as endpoints:
            here, hub = endpoints.here, endpoints.find("hub")
            return transfers.receive(
                here, hub.scan(), transfers.request_for_window(here, hub, [session.id], session.id)
            )

    assert computer.call(receive).result.exit_code == 0


@pytest.fixture
def left_over(laptop, desktop, session):
    """The laptop has discarded a new file and an edit, and the desktop has followed in the background."""
    edit(laptop, TOP, "discarded")
    write(laptop.cwd / "scratch.txt", "scratch")
    send(laptop, desktop)
    git(laptop, "restore base.txt", "clean -f")
    write(laptop.cwd / "later.txt", "later")
    laptop.ccsync("push", "hub")
    receive_in_background(desktop, session)
    assert status(desktop) == [" M base.txt", "?? later.txt", "?? scratch.txt"]


def test_what_is_left_over_does_not_travel_back_and_holds_nothing_up(laptop, desktop, session, left_over):
    write(desktop.cwd / "own.txt", "own")
    send(desktop, laptop)
    assert status(laptop) == ["?? later.txt", "?? own.txt"]

    edit(laptop, TOP, "a second try")
    laptop.ccsync("push", "hub")
    receive_in_background(desktop, session)
    assert edits(desktop) == ["a second try"] and "?? scratch.txt" in status(desktop)

    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop)
    desktop.ccsync("undo")
    assert "?? scratch.txt" in status(desktop)


def test_the_model_is_told_of_what_is_left_over(laptop, desktop, session, left_over):
    notice = desktop.call(take_move_notice, str(desktop.claude), session.id)
    assert "still on disk here, in base.txt, scratch.txt" in notice and "the code is as it was" not in notice


def test_what_is_left_over_travels_once_it_is_edited(laptop, desktop, left_over):
    write(desktop.cwd / "scratch.txt", "worth keeping")
    send(desktop, laptop)
    assert status(laptop) == ["?? later.txt", "?? scratch.txt"]


@pytest.mark.slow
def test_the_background_never_switches(laptop, desktop, session, end_turn):
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    first = end_turn()
    assert not first["error"] and branch(desktop) == "main" and session.id in desktop.sessions()
    (notice,) = first["told"]
    assert "this checkout stays on main" in notice
    second = end_turn()
    assert not (second["error"] or second["told"])
    follow_hint(laptop, Done(0, notice, ""))
    assert state(desktop) == state(laptop)
