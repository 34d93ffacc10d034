"""Which branch a checkout ends up on."""

import pytest

from tests.kinds.code.checkouts import (
    BOTTOM,
    TOP,
    branch,
    commit,
    commit_later,
    edit,
    edits,
    follow_hint,
    git,
    read,
    send,
    state,
    status,
    talk,
)
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")


def test_it_switches_says_so_and_leaves_untracked_files(laptop, desktop):
    git(laptop, "switch -c fix-login")
    for name in ("base.txt", "one.txt", "two.txt"):
        write(laptop.cwd / name, "fixed")
    write(desktop.cwd / "notes.txt", "a stray file")

    assert "main → fix-login, 3 files" in send(laptop, desktop).out

    assert status(desktop) == [" M base.txt", "?? notes.txt", "?? one.txt", "?? two.txt"]
    assert branch(desktop) == "fix-login" and git(desktop, "rev-parse --abbrev-ref @{-1}") == "main"


def test_changes_that_the_incoming_work_took_along_are_not_in_the_way(laptop, desktop):
    edit(laptop, TOP, "begun on main")
    send(laptop, desktop)
    git(laptop, "switch -c feature")
    edit(laptop, BOTTOM, "gone on")
    git(laptop, "commit -am feature")
    assert "dropped" not in send(laptop, desktop).out
    assert state(desktop) == state(laptop)


def test_other_changes_keep_the_checkout_on_its_branch(laptop, desktop, session):
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    edit(desktop, TOP, "mine")
    before = state(desktop)
    said = send(laptop, desktop, code=3).err
    assert "it is on main with changes to base.txt, and laptop is on feature" in said
    assert state(desktop) == before and session.id in desktop.sessions()


def test_a_stash_and_a_switch_elsewhere_take_nothing_away(laptop, desktop):
    git(laptop, "switch -c feature")
    edit(laptop, TOP, "precious")
    write(laptop.cwd / "new.txt", "new")
    send(laptop, desktop)
    before = state(laptop)
    git(desktop, "stash -u", "switch -c hotfix main")
    send(desktop, laptop, code=3)
    assert state(laptop) == before


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["resume", "--from", "hub", "--json", "the-first"], "first"),
        (["pull", "hub", "the-first"], "first"),
        (["pull", "hub"], "second"),
    ],
    ids=["resumed", "named", "otherwise"],
)
def test_a_session_brings_its_branch_and_otherwise_the_newest_comes(command, expected, laptop, desktop):
    for name in ("first", "second"):
        git(laptop, f"switch -c {name} main")
        commit(laptop, f"{name}.txt")
        talk(laptop).rename(f"the-{name}")
        laptop.ccsync("push", "hub")
    desktop.ccsync(*command)
    assert branch(desktop) == expected and state(desktop)[1].keys() == {"base.txt", f"{expected}.txt"}


@pytest.mark.parametrize("merge", ["merge --squash", "merge --no-ff --no-commit"])
def test_it_does_not_go_back_to_a_branch_that_was_merged_and_deleted(merge, laptop, desktop):
    git(laptop, "switch -c feature")
    edit(laptop, TOP, "draft")
    laptop.ccsync("push", "hub")
    edit(laptop, TOP, "final")
    commit_later(laptop, "fix")
    git(laptop, "switch main", f"{merge} feature")
    commit_later(laptop, "merged")
    git(laptop, "branch -D feature", "push")
    git(desktop, "pull")

    assert "saved as from/laptop/feature" in desktop.ccsync("pull", "hub").out

    assert (branch(desktop), edits(desktop), status(desktop)) == ("main", ["final"], [])


def test_a_switch_by_hand_is_not_taken_back(laptop, desktop):
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    send(laptop, desktop)
    git(desktop, "switch main")
    desktop.ccsync("pull", "hub")
    assert branch(desktop) == "main"


def test_an_idle_checkout_draws_nobody_to_its_branch(laptop, desktop):
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    laptop.ccsync("push", "hub")
    send(desktop, laptop)
    assert branch(laptop) == "feature"


def test_a_detached_head_arrives_as_one(laptop, desktop):
    git(laptop, "switch --detach")
    commit(laptop, "detached.txt")
    write(laptop.cwd / "new.txt", "new")
    send(laptop, desktop)
    assert state(desktop) == state(laptop) and read(desktop, "new.txt") == "new"


def test_a_later_commit_on_main_does_not_finish_a_branch_that_changes_the_same_file(laptop, desktop, session):
    git(laptop, "switch -c feature")
    edit(laptop, TOP, "feature")
    talk(laptop, session)
    laptop.ccsync("push", "hub")
    edit(desktop, BOTTOM, "later")
    commit_later(desktop, "later")
    git(desktop, "push")
    desktop.ccsync("resume", session.id, "--from", "hub", "--json")
    assert (branch(desktop), edits(desktop)) == ("feature", ["feature"])


def test_a_checkout_leaves_the_branch_that_was_squashed_elsewhere(laptop, desktop):
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    send(laptop, desktop)
    git(desktop, "switch main", "merge --squash feature")
    commit_later(desktop, "squashed")
    git(desktop, "branch -D feature", "push")
    send(desktop, laptop)
    assert state(laptop) == state(desktop)


def test_looking_at_a_commit_draws_nobody_there(laptop, desktop):
    send(laptop, desktop)
    desktop.ccsync("push", "hub")
    git(desktop, "switch --detach main")
    send(desktop, laptop)
    assert branch(laptop) == "main"


def test_a_newer_commit_here_counts_before_it_was_ever_sent(laptop, desktop):
    git(laptop, "switch -c older")
    commit(laptop, "older.txt")
    laptop.ccsync("push", "hub")
    git(desktop, "switch -c newer")
    edit(desktop, TOP, "newer")
    commit_later(desktop, "newer")
    assert "the work here is newer" in desktop.ccsync("sync", "hub").out
    assert branch(desktop) == "newer"


@pytest.mark.parametrize("answer", [[], ["--on-code-conflict", "theirs"]], ids=["plain", "theirs"])
def test_sync_keeps_two_machines_on_their_branches(answer, laptop, desktop):
    edit(laptop, TOP, "on main")
    git(laptop, "commit -am main")
    laptop.ccsync("push", "hub")
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    talk(laptop)
    for _ in range(2):
        laptop.ccsync("sync", "hub", *answer)
        done = desktop.ccsync("sync", "hub", *answer)
    assert (branch(laptop), branch(desktop), edits(desktop)) == ("feature", "main", ["on main"])
    desktop.ccsync("status", "hub")
    follow_hint(desktop, done)
    assert state(desktop) == state(laptop)


@pytest.mark.slow
def test_sync_with_a_machine_switches_neither(laptop, desktop, connect):
    connect(laptop, desktop)
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    talk(laptop)
    laptop.ccsync("sync", "desktop", "--code")
    assert (branch(laptop), branch(desktop)) == ("feature", "main")
    follow_hint(laptop, laptop.ccsync("sync", "desktop", "--code"))
    assert state(desktop) == state(laptop)


def test_a_script_that_ran_elsewhere_is_neither_resumed_nor_taken_for_the_work_here(laptop, desktop, session, client):
    git(laptop, "switch -c login")
    talk(laptop, session)
    git(desktop, "switch -c bot/deps")
    client.say(desktop, "bump the dependencies")
    desktop.ccsync("push", "hub")

    resumed = laptop.ccsync("resume", "--from", "hub", "--json").json["session"]["id"]

    assert (resumed, branch(laptop)) == (session.id, "login")
    write(laptop.cwd / "mine.txt", "mine")
    send(laptop, desktop)
    assert branch(desktop) == "login"


def test_the_work_of_a_script_draws_a_checkout_only_if_it_is_named(laptop, desktop, client):
    git(desktop, "switch -c bot/deps")
    write(desktop.cwd / "deps.txt", "bumped")
    client.say(desktop, "bump the dependencies")
    done = send(desktop, laptop)
    assert branch(laptop) == "main" and "a script's work on bot/deps" in done.out
    follow_hint(laptop, done)
    assert state(laptop) == state(desktop)
