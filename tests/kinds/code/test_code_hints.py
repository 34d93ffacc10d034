"""Every hint is a command that works in the state in which it is given."""

import re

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
    run_in_shell,
    send,
    state,
    subjects,
    talk,
)
from tests.rigs.computer import Done
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")
OTHER_WAYS = [pytest.param(way, marks=pytest.mark.slow) for way in ("sync", "unpack", "ssh push")]


@pytest.mark.parametrize("way", ["pull", *OTHER_WAYS])
def test_for_a_collision(way, laptop, desktop, route):
    edit(laptop, TOP, "theirs")
    edit(desktop, TOP, "mine")
    runner, run = route(way)
    follow_hint(runner, run(code=3))
    assert edits(desktop)[1::2] == ["mine", "theirs"]
    run()


def test_for_a_collision_on_resuming(laptop, desktop, session):
    edit(laptop, TOP, "theirs")
    edit(desktop, TOP, "mine")
    laptop.ccsync("push", "hub")
    done = desktop.ccsync("resume", session.id, "--from", "hub", code=1)  # there is no client to start
    assert "--code" not in done.out
    follow_hint(desktop, Done(0, "", done.err.partition("error:")[0]))
    assert edits(desktop)[1::2] == ["mine", "theirs"]


def test_for_a_collision_when_the_destination_was_given(laptop, desktop, session):
    git(desktop, f"clone {git(desktop, 'remote get-url origin')!r} '../second clone'")
    other = desktop.cwd.with_name("second clone")
    write(other / "new.txt", "mine")
    write(laptop.cwd / "new.txt", "theirs")
    desktop.cwd = desktop.home
    follow_hint(desktop, send(laptop, desktop, session.id, "--to", other, code=3))
    assert "theirs" in (other / "new.txt").read_text() and not (desktop.home / "work/app/new.txt").exists()


def test_for_changes_in_the_way_of_a_switch(laptop, desktop):
    git(laptop, "switch -c feature")
    edit(laptop, TOP, "theirs")
    edit(desktop, BOTTOM, "mine")
    follow_hint(desktop, send(laptop, desktop, code=3))
    assert (branch(desktop), edits(desktop)) == ("feature", ["theirs", "mine"])


def test_for_an_ignored_file_in_the_way(laptop, desktop):
    posix_only()
    write(desktop.cwd / ".git/info/exclude", "local.txt\n")
    write(desktop.cwd / "local.txt", "the only copy")
    write(laptop.cwd / "local.txt", "arriving")
    edit(laptop, TOP, "theirs")
    done = send(laptop, desktop, code=3)
    assert (read(desktop, "local.txt"), edits(desktop)) == ("the only copy", ["theirs"])
    send(desktop, laptop)
    assert read(laptop, "local.txt") == "arriving"

    (desktop.cwd / "local.txt").unlink()
    run_in_shell(desktop, re.search("`(cd .*)`", done.err)[1])
    assert read(desktop, "local.txt") == "arriving"


def test_for_branches_with_no_commit_in_common(laptop, desktop):
    git(desktop, "commit --amend -m unrelated")
    commit(laptop, "theirs.txt")
    before, done = state(desktop), send(laptop, desktop, code=3)
    assert "no commit in common" in done.err
    follow_hint(desktop, done)
    desktop.ccsync("pull", "hub")
    assert state(desktop) == before


def test_for_a_branch_that_is_older_than_the_work_here(laptop, desktop):
    for each in (laptop, desktop):
        git(each, f"switch -c {each.name}")
        commit(each, f"{each.name}.txt")
        each.ccsync("push", "hub")
    done = desktop.ccsync("pull", "hub")
    assert "the work here is newer" in done.out and branch(desktop) == "desktop"
    follow_hint(desktop, done)
    assert state(desktop) == state(laptop)


def test_for_a_branch_that_is_not_the_named_sessions(laptop, desktop, session):
    edit(laptop, TOP, "on main")
    git(laptop, "commit -am main", "switch -c feature")
    commit(laptop, "feature.txt")
    done = send(laptop, desktop, session.id)
    assert "not the session's branch" in done.out and branch(desktop) == "main"
    follow_hint(desktop, done)
    assert state(desktop) == state(laptop)


def test_for_commits_that_are_on_no_branch(laptop, desktop):
    git(desktop, "switch --detach")
    commit(desktop, "detached.txt")
    edit(laptop, TOP, "theirs")
    follow_hint(desktop, send(laptop, desktop, code=3))
    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop) and "detached.txt" in git(desktop, "log --branches --format=%s")


@pytest.mark.parametrize(("here", "arriving"), [("feature/login", "feature"), ("feature", "feature/login")])
def test_for_a_branch_name_that_git_would_refuse(here, arriving, laptop, desktop):
    git(desktop, f"branch {here}")
    git(laptop, f"switch -c {arriving}")
    edit(laptop, TOP, "theirs")
    before, done = state(desktop), send(laptop, desktop, code=3)
    assert state(desktop) == before
    follow_hint(desktop, done)
    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop)


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_for_changes_that_git_passes_over(mark, laptop, desktop):
    git(desktop, f"update-index {mark} base.txt")
    edit(desktop, BOTTOM, "hidden")
    edit(laptop, TOP, "theirs")
    follow_hint(desktop, send(laptop, desktop, code=3))
    desktop.ccsync("pull", "hub")
    assert edits(desktop) == ["theirs", "hidden"]


def test_for_a_base_commit_that_cannot_be_fetched(laptop, desktop, tmp_path):
    commit(laptop, "pushed.txt")
    git(laptop, "push")
    edit(laptop, TOP, "theirs")
    away = (tmp_path / "origin.git").rename(tmp_path / "away")
    done = send(laptop, desktop, code=3)
    assert "lacks a commit" in done.err and subjects(desktop) == ["base"]
    away.rename(tmp_path / "origin.git")
    follow_hint(desktop, done)
    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop)


@pytest.mark.parametrize("way", ["pull", *OTHER_WAYS])
def test_for_a_worktree_that_was_removed(way, laptop, desktop, route):
    git(laptop, "worktree add -b fix .claude/worktrees/fix")
    theirs, mine = (each.cwd / ".claude/worktrees/fix" for each in (laptop, desktop))
    talk(laptop, at=theirs)
    send(laptop, desktop)
    git(desktop, "worktree remove .claude/worktrees/fix")
    write(theirs / "new.txt", "new")
    runner, run = route(way)

    done = run()

    if way != "unpack":  # which can name no session, and so asks for all
        assert "there is no such worktree" in done.out and not mine.exists()
        follow_hint(runner, done)
    assert state(desktop, mine) == state(laptop, theirs)


@pytest.mark.parametrize("fetched", [False, True])
def test_for_a_checkout_that_is_behind_when_no_code_came(fetched, laptop, desktop):
    commit(laptop, "pushed.txt")
    git(laptop, "push")
    if fetched:
        git(desktop, "fetch")
    follow_hint(desktop, send(laptop, desktop, "--no-code"))
    assert state(desktop) == state(laptop)


def test_for_a_checkout_on_another_branch_when_no_code_came(laptop, desktop, edited, session):
    git(laptop, "push origin feature")
    done = send(laptop, desktop, "--no-code")
    assert all(part in done.out for part in ("the session was on feature", "lacks commit", "--code"))
    follow_hint(desktop, done)
    (note,) = desktop.ccsync("resume", session.id, "--from", "hub", "--no-code", "--json").json["notes"]
    follow_hint(desktop, Done(0, f"`{note['commands'][0]}`", ""))
    assert subjects(desktop) == subjects(laptop) and branch(desktop) == "feature"


def test_once_the_code_has_followed_it_is_no_longer_missed(laptop, desktop, edited, session):
    send(laptop, desktop, "--no-code")
    resume = ("resume", session.id, "--from", "hub", "--no-code", "--json")
    assert desktop.ccsync(*resume).json["notes"]
    desktop.ccsync("pull", "hub")
    assert not desktop.ccsync(*resume).json["notes"]


def test_for_a_worktree_when_no_code_came(laptop, desktop):
    git(laptop, "worktree add -b fix .claude/worktrees/fix")
    talk(laptop, at=laptop.cwd / ".claude/worktrees/fix")
    write(laptop.cwd / ".git/info/exclude", ".claude\n")
    follow_hint(desktop, send(laptop, desktop, "--no-code"))
    assert branch(desktop, desktop.cwd / ".claude/worktrees/fix") == "fix"


def test_for_work_that_seemed_finished(laptop, desktop):
    edit(laptop, TOP, "theirs")
    laptop.ccsync("push", "hub")
    edit(desktop, TOP, "mine")
    commit_later(desktop, "later")
    git(desktop, "push")
    follow_hint(desktop, desktop.ccsync("pull", "hub"))
    assert edits(desktop)[1::2] == ["mine", "theirs"]


def test_for_two_checkouts_that_are_detached_at_one_commit(laptop, desktop):
    git(laptop, "switch --detach", "worktree add --detach ../second")
    second = laptop.cwd.with_name("second")
    talk(laptop, at=second)
    for checkout in (laptop.cwd, second):
        write(checkout / "new.txt", checkout.name)
    follow_hint(laptop, laptop.ccsync("push", "hub", "--all", code=3))
    laptop.ccsync("push", "hub", "--all")
    assert branch(laptop, second).startswith("detached-")
