"""The state of the code, and --code, with real git."""

import pytest

from tests.rigs.needs import posix_only
from tests.rigs.sessions import write


def tree(computer, at=None):
    """All that git shows of a checkout."""
    commands = (["status", "--porcelain=v2", "-uall"], ["diff"], ["log", "--oneline"], ["branch", "--show-current"])
    at = at or computer.cwd
    files = {path.name: path.read_bytes() for path in at.glob("*.txt")}
    return [computer.git(*command, at=at) for command in commands], files


def commit(computer, name):
    write(computer.cwd / name, name)
    computer.git("add", name)
    computer.git("commit", "-m", name)


@pytest.fixture
def session(tmp_path, laptop, desktop, folder_store):
    origin = tmp_path / "origin.git"
    laptop.git("init", "--bare", origin)
    laptop.git("clone", origin, laptop.project("code/app"))
    write(laptop.cwd / ".gitignore", ".env\n")
    laptop.git("add", ".gitignore")
    commit(laptop, "base.txt")
    laptop.git("push", "origin", "HEAD")
    desktop.git("clone", origin, desktop.project("work/app"))
    desktop.session("makes the checkout known")
    return laptop.session("begin")


@pytest.fixture
def edited(laptop, session):
    laptop.git("switch", "-c", "feature")
    commit(laptop, "unpushed.txt")
    write(laptop.cwd / "base.txt", "stashed")
    laptop.git("stash")
    write(laptop.cwd / "staged.txt", "staged")
    laptop.git("add", "staged.txt")
    for name in ("staged.txt", "base.txt", "untracked.txt", ".env"):
        write(laptop.cwd / name, "edited")


def send(source, destination, code=0):
    source.ccsync("push", "shelf", "--code")
    return destination.ccsync("pull", "shelf", "--code", code=code)


def test_a_transfer_says_how_the_checkout_differs(laptop, desktop, edited):
    laptop.ccsync("push", "shelf")
    said = desktop.ccsync("pull", "shelf").out
    assert all(part in said for part in ("the session was on feature", "lacks commit", "--code", "switch -c feature"))


@pytest.mark.parametrize("way", ["store", "bundle", "push", "pull"])
def test_code_arrives_and_the_source_is_untouched(way, laptop, desktop, edited, request):
    before, stash, clean = tree(laptop), laptop.git("stash", "list"), tree(desktop)
    index, runner = (laptop.cwd / ".git/index").read_bytes(), laptop if way == "push" else desktop
    if way == "store":
        said = send(laptop, desktop).out
    elif way == "bundle":
        laptop.ccsync("pack", "--code", "-o", desktop.home / "b")
        said = desktop.ccsync("unpack", "~/b", "--code").out
    else:
        other = desktop if way == "push" else laptop
        request.getfixturevalue("connect")(runner, other)
        said = runner.ccsync(way, other.name, "--code").out

    assert (laptop.cwd / ".git/index").read_bytes() == index
    assert tree(desktop) == tree(laptop) == before and laptop.git("stash", "list") == stash
    assert ".env" in said and not (desktop.cwd / ".env").exists()
    runner.ccsync("undo")
    assert tree(desktop) == clean
    runner.ccsync("undo", "--redo")
    assert tree(desktop) == before


def test_every_morning_yesterdays_edits_are_replaced(laptop, desktop, edited):
    for day, (source, destination) in enumerate([(laptop, desktop), (desktop, laptop)] * 2):
        write(source.cwd / "untracked.txt", f"day {day}")
        if day == 2:
            source.git("commit", "-am", "done")
        send(source, destination)
        assert tree(destination) == tree(source)


@pytest.mark.parametrize("own", ["edit", "commit"])
def test_work_of_its_own_is_left_alone(own, laptop, desktop, session):
    write(laptop.cwd / "base.txt", "the laptop's")
    write(desktop.cwd / "mine.txt", "mine") if own == "edit" else commit(desktop, "mine.txt")
    commit(laptop, "theirs.txt")
    before = tree(desktop)

    said = send(laptop, desktop, code=3).err

    assert tree(desktop) == before and session.id in desktop.sessions()
    assert "diff HEAD refs/ccsync/from/laptop/main" in said
    assert desktop.git("show", "refs/ccsync/from/laptop/main:base.txt") == "the laptop's"


def test_a_worktree_session_gets_its_worktree_back(laptop, desktop, session):
    worktree = laptop.cwd / ".claude/worktrees/fix"
    laptop.git("worktree", "add", "-b", "worktree-fix", worktree)
    write(worktree / "new.txt", "in the worktree")
    laptop.session("in a worktree", project=worktree)
    laptop.ccsync("push", "shelf")
    assert "worktree add -b worktree-fix" in desktop.ccsync("pull", "shelf").out

    send(laptop, desktop)

    assert tree(desktop, desktop.cwd / ".claude/worktrees/fix") == tree(laptop, worktree)
    desktop.ccsync("undo")
    assert not (desktop.cwd / ".claude/worktrees/fix").exists()
    desktop.ccsync("undo", "--redo")
    assert tree(desktop, desktop.cwd / ".claude/worktrees/fix") == tree(laptop, worktree)


def test_a_missing_base_commit_is_named(laptop, desktop, session):
    commit(laptop, "pushed.txt")
    laptop.git("push")
    assert "git fetch" in send(laptop, desktop, code=3).err
    assert session.id in desktop.sessions()


def test_a_merge_in_progress_is_named(laptop, desktop, edited, session):
    write(desktop.cwd / ".git/MERGE_HEAD", desktop.git("rev-parse", "HEAD"))
    assert "a merge is in progress" in send(laptop, desktop, code=3).err
    assert session.id in desktop.sessions()


def test_no_repository_is_named(laptop, folder_store):
    laptop.git("version")
    session = laptop.session("begin")
    done = laptop.ccsync("push", "shelf", "--code", code=3)
    assert "is not a git checkout" in done.err and session.id[:8] in done.out


def test_no_git_on_the_far_side_is_named(laptop, desktop, edited, session, connect):
    connect(laptop, desktop, sftp_only=True)
    assert "git cannot be run on desktop" in laptop.ccsync("push", "desktop", "--code", code=3).err
    assert session.id in desktop.sessions()


def test_a_remote_that_always_takes_code_does_not_miss_it_in_a_plain_folder(laptop, tmp_path):
    session = laptop.session("begin")
    laptop.ccsync("remote", "add", "always", tmp_path / "always", "--no-encrypt", "--code")
    without_git = {"PATH": str(tmp_path)}
    assert laptop.actions("push", "always", "--all", env=without_git) == {session.id: "stored"}


def test_a_remote_that_always_takes_code_tells_of_a_broken_checkout(laptop, session, tmp_path):
    laptop.ccsync("remote", "add", "always", tmp_path / "always", "--no-encrypt", "--code")
    write(laptop.cwd / ".git/config", "[unfinished")
    assert "bad config" in laptop.ccsync("push", "always", code=3).err


def share(laptop, desktop):
    laptop.git("add", "--all")
    laptop.git("commit", "-m", "shared")
    laptop.git("push", "origin", "HEAD")
    desktop.git("pull")


@pytest.mark.parametrize(("ignored", "arriving"), [("x", "x"), ("x/results.db", "x"), ("x", "x/a.md")])
def test_nothing_ignored_is_overwritten(ignored, arriving, laptop, desktop, session):
    write(desktop.cwd / ".git/info/exclude", "x\n")
    precious = write(desktop.cwd / ignored, "the only copy")
    write(laptop.cwd / arriving, "arriving")
    assert "ignored file" in send(laptop, desktop, code=3).err
    assert precious.read_text() == "the only copy"


def test_a_file_that_the_other_side_has_begun_to_ignore_stays(laptop, desktop, session):
    mine = write(laptop.cwd / "local.cfg", "mine")
    send(laptop, desktop)
    write(desktop.cwd / ".gitignore", "local.cfg\n")
    send(desktop, laptop)
    assert mine.read_text() == "mine" and laptop.git("status", "--porcelain") == " M .gitignore\n"


def test_a_new_worktree_harms_no_other_and_undo_spares_its_ignored_files(laptop, desktop, session):
    desktop.git("worktree", "add", "--detach", desktop.home / "usb/other")
    (desktop.home / "usb").rename(desktop.home / "unplugged")
    laptop.git("worktree", "add", "-b", "x", ".claude/worktrees/x")
    laptop.session("in a worktree", project=laptop.cwd / ".claude/worktrees/x")
    send(laptop, desktop)
    typed = write(desktop.cwd / ".claude/worktrees/x/.env", "typed by hand")
    desktop.ccsync("undo", code=3)
    assert typed.exists() and "usb/other" in desktop.git("worktree", "list")


def test_of_two_checkouts_that_go_to_one_the_last_used_wins(laptop, desktop, session):
    outside = laptop.home / "code/app-feature"
    laptop.git("worktree", "add", "-b", "feature", outside)
    laptop.session("later", project=outside)
    for folder in (laptop.cwd, outside):
        write(folder / "new.txt", folder.name)
    for _ in range(2):
        send(laptop, desktop)
    assert (desktop.cwd / "new.txt").read_text() == "app-feature"


def test_a_sparse_checkout_stays_one(laptop, desktop, session):
    for folder in "ab":
        write(laptop.cwd / folder / "f.txt", folder)
    share(laptop, desktop)
    desktop.git("sparse-checkout", "set", "a")
    write(laptop.cwd / "a/f.txt", "edited")
    send(laptop, desktop)
    assert desktop.git("status", "--porcelain") == " M a/f.txt\n"


def test_changes_inside_a_submodule_are_named(laptop, session):
    inner = write(laptop.cwd / "lib/l.txt", "1")
    for command in (["init"], ["add", "."], ["commit", "-m", "l"]):
        laptop.git(*command, at=inner.parent)
    laptop.git("add", "lib")
    inner.write_text("edited")
    assert "submodules stay behind" in laptop.ccsync("push", "shelf", "--code").out


def test_a_repository_of_dotfiles_gives_only_tracked_files(laptop, desktop, folder_store):
    for each in (laptop, desktop):
        each.git("init")
    commit(laptop, ".bashrc")
    write(laptop.claude / ".credentials.json", "dummy")
    laptop.session("hello", project=laptop.home)
    send(laptop, desktop)
    assert (desktop.home / ".bashrc").exists() and ".credentials.json" not in desktop.files()


def test_a_folder_that_git_cannot_read_is_named(laptop, edited):
    posix_only()
    write(laptop.cwd / "locked/new.txt", "new").parent.chmod(0)
    laptop.obeys_permissions = True
    assert "locked" in laptop.installed("push", "shelf", "--code", code=3).err


@pytest.mark.parametrize("edit", ["one", "two", "three"])  # a tie would be settled by the hash
@pytest.mark.parametrize("first", ["laptop", "desktop"])
def test_an_edit_that_was_discarded_does_not_come_back(first, edit, laptop, desktop, session):
    clean = tree(laptop)
    write(laptop.cwd / "base.txt", edit)
    if first == "desktop":
        desktop.ccsync("push", "shelf", "--code")
    laptop.ccsync("push", "shelf", "--code")
    desktop.ccsync("pull", "shelf", "--code")
    laptop.git("restore", ".")
    for each in (laptop, desktop, laptop):
        each.ccsync("sync", "shelf", "--code")
    assert tree(laptop) == tree(desktop) == clean


@pytest.mark.parametrize("blocker", ["index.lock", "HEAD.lock", "refs/heads/feature.lock", "a branch"])
def test_what_would_stop_git_halfway_is_seen_first(blocker, laptop, desktop, edited):
    if blocker == "a branch":
        desktop.git("branch", "feature/login")
    else:
        write(desktop.cwd / ".git" / blocker, "")
    before = tree(desktop)
    laptop.ccsync("push", "shelf", "--code")
    for options in (["-n"], []):
        said = desktop.ccsync("pull", "shelf", "--code", *options, code=3).err
        assert ("feature/login" if blocker == "a branch" else blocker.rpartition("/")[2]) in said
    assert tree(desktop) == before


def test_a_file_that_comes_as_code_and_as_setup_is_no_conflict(laptop, desktop, session):
    write(laptop.cwd / "CLAUDE.local.md", "mine")
    laptop.ccsync("push", "shelf", "--code", "--setup")
    desktop.ccsync("pull", "shelf", "--code", "--setup")
    assert (desktop.cwd / "CLAUDE.local.md").read_text() == "mine"
