"""Code arrives by every route, and what keeps it from travelling is named."""

import psutil
import pytest

from tests.kinds.code.checkouts import TOP, commit, contents, edit, edits, git, read, send, state, status, wrapped_git
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write


@pytest.mark.parametrize("way", ["pull", "unpack", "ssh push", pytest.param("ssh pull", marks=pytest.mark.slow)])
def test_code_arrives_and_the_source_is_untouched(way, laptop, desktop, edited, route):
    before, clean, git_folder = state(laptop), state(desktop), contents(laptop.cwd / ".git")

    runner, run = route(way)
    said = run().out

    assert contents(laptop.cwd / ".git") == git_folder
    assert state(desktop) == state(laptop) == before
    assert "main → feature, 1 commit, 4 files" in said
    assert ".env" in said and not (desktop.cwd / ".env").exists()
    runner.ccsync("undo")
    assert state(desktop) == clean and git(desktop, "branch") == "* main"
    runner.ccsync("undo", "--redo")
    assert state(desktop) == before


def test_a_dry_run_says_the_same_and_changes_nothing(laptop, desktop, edited):
    before = contents(desktop.cwd)
    foreseen = send(laptop, desktop, "--dry-run", "--json").json["items"]
    assert contents(desktop.cwd) == before
    assert desktop.ccsync("pull", "hub", "--json").json["items"] == foreseen


def test_no_code_holds_for_one_run(laptop, desktop, session):
    edit(laptop, TOP, "edited")
    laptop.ccsync("push", "hub", "--no-code")
    desktop.ccsync("pull", "hub")
    assert session.id in desktop.sessions() and not status(desktop)
    send(laptop, desktop, "--no-code")
    desktop.ccsync("sync", "hub", "--no-code")
    desktop.ccsync("resume", "--from", "hub", "--no-code", "--json")
    assert not status(desktop)
    desktop.ccsync("pull", "hub")
    assert edits(desktop) == ["edited"]


@pytest.mark.parametrize("options", [["--code"], ["--on-code-conflict", "mine"]])
def test_no_code_excludes_the_options_for_code(options, laptop, hub):
    assert "exclude each other" in laptop.refused("pull", "hub", "--no-code", *options, code=2)


def test_a_missing_base_commit_is_fetched(laptop, desktop, session):
    commit(laptop, "pushed.txt")
    git(laptop, "push", "switch -c feature")
    write(laptop.cwd / "new.txt", "new")
    send(laptop, desktop)
    assert state(desktop) == state(laptop)
    assert not git(desktop, "log HEAD --not --remotes")


def test_a_fetch_that_hangs_ends_at_the_timeout(laptop, desktop, session):
    posix_only()
    commit(laptop, "pushed.txt")
    git(laptop, "push")
    before, pid_file = state(desktop), desktop.home / "pid"
    desktop.git("config", "remote.origin.uploadpack", f"echo $$ > {pid_file}; exec sleep 100 #")
    desktop.configure("timeout = 0.5")

    assert "origin did not answer in 0.5 seconds" in send(laptop, desktop, code=3).err

    assert state(desktop) == before and session.id in desktop.sessions()
    pid = int(pid_file.read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_no_repository_is_named(laptop, folder_store):
    session = laptop.session("begin")
    done = laptop.ccsync("push", "shelf", "--code", code=3)
    assert "is not a git checkout" in done.err and session.id[:8] in done.out


def test_no_git_on_the_far_side_is_named(laptop, desktop, session, connect_with):
    connect_with(laptop, desktop, sftp_only=True)
    assert "git cannot be run on desktop" in laptop.ccsync("push", "desktop", "--code", code=3).err
    assert session.id in desktop.sessions()


def test_a_remote_that_always_takes_code_does_not_miss_it_in_a_plain_folder(laptop, hub, tmp_path):
    session = laptop.session("begin")
    without_git = {"PATH": str(tmp_path)}
    assert laptop.actions("push", "hub", "--all", env=without_git) == {session.id: "stored"}


def test_a_remote_that_always_takes_code_tells_of_a_broken_checkout(laptop, session):
    write(laptop.cwd / ".git/config", "[unfinished")
    assert "bad config" in laptop.ccsync("push", "hub", code=3).err


def test_a_folder_that_git_cannot_read_is_named(laptop, session):
    posix_only()
    write(laptop.cwd / "locked/new.txt", "new").parent.chmod(0)
    laptop.obeys_permissions = True
    assert "locked" in laptop.installed("push", "hub").out


def test_a_file_that_comes_as_code_and_as_setup_is_no_conflict(laptop, desktop, session):
    write(laptop.cwd / "CLAUDE.local.md", "mine")
    laptop.ccsync("push", "hub", "--setup")
    desktop.ccsync("pull", "hub", "--setup")
    assert read(desktop, "CLAUDE.local.md") == "mine"


@pytest.mark.slow
def test_the_secret_scan_lets_nothing_pass_if_git_fails(laptop, session, tmp_path_factory):
    laptop.env["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "cache")  # compiling the rules takes seconds
    edit(laptop, TOP, "edited")
    failing = wrapped_git(laptop, '*" log --patch "*', "echo 'fatal: out of memory' >&2; exit 128")
    assert "out of memory" in laptop.refused("pack", "--code", "-o", "~/bundle", env=failing)
    assert not (laptop.home / "bundle").exists()
