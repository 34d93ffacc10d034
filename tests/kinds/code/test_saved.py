"""Saved states: out of git's reach, and within the user's."""

import shutil
import time

import pytest

from tests.kinds.code.checkouts import BOTTOM, TOP, commit, edit, edits, git, read, run_in_shell, saved, send, talk
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")


@pytest.fixture
def replaced(laptop, desktop, session):
    """A pull has changed the desktop's checkout, which had a private note. That has been deleted since."""
    note = write(desktop.cwd / "notes.txt", "PRIVATE")
    edit(laptop, TOP, "laptop")
    send(laptop, desktop)
    note.unlink()


def test_no_mirror_and_no_log_reaches_them(desktop, replaced, tmp_path):
    assert saved(desktop, "before", "notes.txt") == "PRIVATE"
    git(desktop, f"init --bare {(tmp_path / 'public').as_posix()}", f"push --mirror {(tmp_path / 'public').as_posix()}")
    for where in (desktop.cwd, tmp_path / "public"):
        assert "PRIVATE" not in git(desktop, "log --all --reflog --patch", at=where)
        assert "ccsync" not in git(desktop, "for-each-ref", at=where)


def test_the_documented_command_outlasts_gc_and_the_cache(desktop, replaced):
    posix_only()
    git(desktop, "reflog expire --expire=now --all", "gc --prune=now")
    shutil.rmtree(desktop.claude / "ccsync")
    run_in_shell(desktop, "git restore --source=$(ccsync saved before) -- notes.txt")
    assert read(desktop, "notes.txt") == "PRIVATE"
    git(desktop, "fsck")


def test_the_files_outlast_the_commit_that_they_were_on(laptop, desktop):
    commit(desktop, "draft.txt")
    write(desktop.cwd / "notes.txt", "PRIVATE")
    edit(laptop, TOP, "laptop")
    send(laptop, desktop)
    git(desktop, "reset --hard origin/main", "clean -f", "reflog expire --expire=now --all", "gc --prune=now")
    assert [saved(desktop, "before", name) for name in ("notes.txt", "draft.txt")] == ["PRIVATE", "draft.txt"]


def test_earlier_states_are_listed_and_go_by_their_commits(laptop, desktop, replaced):
    edit(laptop, BOTTOM, "again")
    send(laptop, desktop)
    newer, older = desktop.ccsync("saved", "--json").json["saved"]
    assert (newer["name"], newer["branch"]) == ("before", "main") and older["commit"][:10] in desktop.ccsync(
        "saved"
    ).out
    assert saved(desktop, "before").startswith("laptop") and saved(desktop, older["commit"][:8], "notes.txt")
    assert "nothing is saved" in desktop.refused("saved", "other")


def test_each_worktree_has_its_own_before(laptop, desktop):
    for each in (laptop, desktop):
        git(each, "worktree add -b fix ../app-fix")
        write(each.cwd.with_name("app-fix") / f"{each.name}.txt", "in the worktree")
    talk(laptop, at=laptop.cwd.with_name("app-fix"))
    write(desktop.cwd / "desktop.txt", "in the main checkout")
    edit(laptop, TOP, "laptop")
    send(laptop, desktop)
    assert saved(desktop, "before", "desktop.txt") == "in the main checkout"
    desktop.cwd = desktop.cwd.with_name("app-fix")
    assert saved(desktop, "before", "desktop.txt") == "in the worktree"


@pytest.mark.parametrize(("days", "count"), [(89, 2), (125, 1)])
def test_they_expire_after_ninety_days(days, count, laptop, desktop, replaced, monkeypatch):
    edit(laptop, BOTTOM, "again")
    laptop.ccsync("push", "hub")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + days * 86_400)
    desktop.ccsync("pull", "hub")
    assert len(desktop.ccsync("saved", "--json").json["saved"]) == count and len(edits(desktop)) == 2


@pytest.mark.parametrize("command", [["push", "hub"], ["saved"]], ids=["push", "saved"])
def test_the_refs_of_earlier_releases_are_moved_with_their_logs(command, desktop):
    for text in ("older", "newer"):
        edit(desktop, TOP, text)
        for ref in ("before", "from/laptop/main"):
            git(desktop, f"update-ref --create-reflog refs/ccsync/{ref} {git(desktop, 'stash create')}")
    git(desktop, "restore .")
    desktop.ccsync("push", "hub", "--dry-run")
    assert git(desktop, "for-each-ref refs/ccsync")

    desktop.ccsync(*command)

    git(desktop, "gc --prune=now")
    assert not git(desktop, "for-each-ref refs/ccsync")
    states = [each for each in desktop.ccsync("saved", "--json").json["saved"] if each["name"] == "before"]
    assert [saved(desktop, each["commit"]).split()[0] for each in states] == ["newer", "older"]
    assert saved(desktop, "from/laptop/main").startswith("newer")


def test_outside_a_checkout_it_says_so(laptop):
    laptop.cwd = laptop.home
    assert "not a git checkout" in laptop.refused("saved")
