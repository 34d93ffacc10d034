"""Only what the destination lacks travels, and the user's `.git` does not grow."""

import random
import time

import pytest

from tests.kinds.code.checkouts import (
    BOTTOM,
    LINES,
    MIDDLE,
    TOP,
    contents,
    edit,
    edits,
    follow_hint,
    git,
    send,
    state,
    talk,
)
from tests.rigs.sessions import write

LARGE = random.Random(1).randbytes(1_000_000)
ONE_LINE = 32_000


def cost_of_push(computer, hub):
    before = sum(map(len, contents(hub).values()))
    computer.ccsync("push", "hub")
    return sum(map(len, contents(hub).values())) - before


@pytest.fixture(params=["untracked file", "unpushed commit", "no remote"])
def large(request, laptop, desktop, hub):
    """A megabyte that no git server has, already sent from the laptop to the desktop."""
    if request.param == "no remote":
        for each in (laptop, desktop):
            git(each, "init", at=each.project())
        write(laptop.cwd / "base.txt", "\n".join(LINES) + "\n")
        laptop.session("begin")
    else:
        request.getfixturevalue("session")
    write(laptop.cwd / "data.bin", LARGE)
    if request.param != "untracked file":
        git(laptop, "add .", "commit -m large")
    send(laptop, desktop)


@pytest.mark.slow
def test_a_one_line_edit_costs_about_one_line(laptop, desktop, hub, large):
    git_folder = contents(laptop.cwd / ".git")
    edit(laptop, TOP, "on the first machine")
    talk(laptop)
    assert cost_of_push(laptop, hub) < ONE_LINE
    assert contents(laptop.cwd / ".git") == git_folder

    items = desktop.ccsync("pull", "hub", "--json").json["items"]
    assert sum(item["bytes"] for item in items) < ONE_LINE
    edit(desktop, MIDDLE, "on the second machine")
    assert cost_of_push(desktop, hub) < ONE_LINE

    git(desktop, "switch -c feature")
    edit(desktop, BOTTOM, "on a new branch")
    git(desktop, "commit -am feature")
    assert cost_of_push(desktop, hub) < ONE_LINE

    laptop.ccsync("pull", "hub")
    assert state(laptop) == state(desktop) and len(edits(laptop)) == 3
    assert cost_of_push(laptop, hub) < ONE_LINE


def test_a_line_in_a_large_untracked_file_costs_about_one_line(laptop, session, hub):
    write(laptop.cwd / "data.csv", LARGE.hex("\n", 40))
    laptop.ccsync("push", "hub")
    write(laptop.cwd / "data.csv", LARGE.hex("\n", 40) + "\none more")
    assert cost_of_push(laptop, hub) < ONE_LINE


@pytest.mark.slow
def test_over_ssh_only_what_is_lacking_travels(laptop, desktop, session, connect):
    connect(laptop, desktop)
    write(laptop.cwd / "data.bin", LARGE)
    laptop.ccsync("push", "desktop", "--code")
    edit(laptop, TOP, "edited")
    items = laptop.ccsync("push", "desktop", "--code", "--json").json["items"]
    assert sum(item["bytes"] for item in items) < ONE_LINE and edits(desktop) == ["edited"]


@pytest.mark.slow
def test_a_third_machine_gets_all_of_a_chain_after_a_prune(laptop, session, hub, computer, monkeypatch):
    write(laptop.cwd / "data.bin", LARGE)
    for line in (TOP, MIDDLE, BOTTOM):
        edit(laptop, line, "edited")
        laptop.ccsync("push", "hub")
    now = time.time
    for days in (15, 30):  # one prune condemns, and a later one deletes
        monkeypatch.setattr(time, "time", lambda days=days: now() + days * 86_400)
        laptop.ccsync("store", "prune", "hub")
    monkeypatch.setattr(time, "time", now)

    third = computer("third", "eve")
    third.git("clone", git(laptop, "remote get-url origin"), third.project())
    third.ccsync("remote", "add", "hub", hub, "--no-encrypt", "--code")
    third.ccsync("pull", "hub")
    assert state(third) == state(laptop) and (third.cwd / "data.bin").read_bytes() == LARGE


def size_of(folder):
    return sum(map(len, contents(folder).values()))


@pytest.mark.slow
def test_a_database_that_gains_a_row_each_turn_costs_its_size_once(laptop, desktop, session):
    database = random.Random(2).randbytes(2_000_000)
    for turn in range(6):
        database += f"row {turn}".encode()
        write(laptop.cwd / "dev.sqlite3", database)
        send(laptop, desktop)
    assert (desktop.cwd / "dev.sqlite3").read_bytes() == database
    for folder in (laptop.claude / "ccsync", desktop.claude / "ccsync", desktop.cwd / ".git"):
        assert size_of(folder) < 1.2 * len(database)
    for turn in reversed(range(1, 6)):
        desktop.ccsync("undo")
        assert (desktop.cwd / "dev.sqlite3").read_bytes().endswith(f"row {turn - 1}".encode())


def prune_twice(computer, monkeypatch):
    """One prune marks, and a later one deletes."""
    with monkeypatch.context() as patch:
        for days in (1, 16):
            patch.setattr(time, "time", lambda days=days, now=time.time: now() + days * 86_400)
            computer.ccsync("store", "prune", "hub")
    computer.ccsync("store", "verify", "hub", "--read-data")


@pytest.fixture
def large_branch(laptop, session):
    git(laptop, "switch -c feature")
    write(laptop.cwd / "dump.bin", LARGE)
    on_feature = talk(laptop)
    laptop.ccsync("push", "hub")
    return on_feature


def delete_the_branch(computer):
    git(computer, "clean --force", "switch main", "branch -D feature")
    edit(computer, TOP, "on main")
    assert "its branch has been deleted" in computer.ccsync("push", "hub").out


def test_prune_takes_the_code_of_a_deleted_branch(laptop, desktop, hub, large_branch, monkeypatch):
    delete_the_branch(laptop)
    assert cost_of_push(laptop, hub) == 0
    prune_twice(laptop, monkeypatch)
    assert size_of(hub) < len(LARGE) / 10 and cost_of_push(laptop, hub) == 0
    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop)


def test_until_then_its_session_brings_it_back(laptop, desktop, large_branch):
    delete_the_branch(laptop)
    done = desktop.ccsync("pull", "hub", large_branch.id)
    assert "its branch has been deleted" in done.out and not (desktop.cwd / "dump.bin").exists()
    follow_hint(desktop, done)
    assert (desktop.cwd / "dump.bin").read_bytes() == LARGE


def test_prune_spares_a_branch_that_another_machine_still_has(laptop, desktop, hub, large_branch, monkeypatch):
    desktop.ccsync("pull", "hub")
    delete_the_branch(laptop)
    for each in (desktop, laptop):
        each.ccsync("push", "hub")
    prune_twice(laptop, monkeypatch)
    assert size_of(hub) > len(LARGE) and cost_of_push(desktop, hub) == cost_of_push(laptop, hub) == 0
