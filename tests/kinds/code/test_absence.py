"""Work that has gone from one machine goes from the others only if it was discarded."""

import json
import shutil
from unittest import mock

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
    git,
    read,
    send,
    state,
    status,
    subjects,
)
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")


def sync_until_settled(*computers):
    for _ in range(2):
        for each in computers:
            each.ccsync("sync", "hub")
    for each in computers:
        assert code_actions(each, "push", "hub") == ["unchanged"]


@pytest.fixture
def shared_work(laptop, desktop, session):
    edit(laptop, TOP, "precious")
    write(laptop.cwd / "new.txt", "new\n")
    write(laptop.cwd / "picture.bin", b"\0\1")
    git(laptop, "add picture.bin")
    send(laptop, desktop)
    return state(laptop)


@pytest.mark.parametrize(
    "commands",
    [["stash -u"], *([switch, "add .", "commit -m wip", "switch main"] for switch in ("switch -c wip", "switch -d"))],
    ids=["stash", "branch", "detached"],
)
@pytest.mark.parametrize("first", ["push", "pull"])
def test_work_that_is_set_aside_stays_here_and_does_not_return(commands, first, laptop, desktop, shared_work):
    git(desktop, *commands)
    if first == "pull":
        write(laptop.cwd / "more.txt", "more")
        shared_work = state(laptop)
        send(laptop, desktop)

    assert "only set aside there" in send(desktop, laptop).out

    sync_until_settled(laptop, desktop)
    assert state(laptop) == shared_work and status(desktop) == ["?? more.txt"] * (first == "pull")


@pytest.mark.parametrize(
    "commands", [["reset HEAD~", "stash -u"], ["branch keep", "reset --hard origin/main"]], ids=["stash", "branch"]
)
def test_a_commit_that_is_set_aside_leaves_its_changes_here(commands, laptop, desktop):
    commit(laptop, "work.txt")
    send(laptop, desktop)
    git(desktop, *commands)
    assert "only set aside there" in send(desktop, laptop).out
    sync_until_settled(laptop, desktop)
    assert (status(laptop), status(desktop), subjects(desktop)) == (["A  work.txt"], [], ["base"])


def test_a_commit_that_is_discarded_goes_whatever_was_stashed_before(laptop, desktop):
    edit(desktop, TOP, "old")
    git(desktop, "stash")
    commit(laptop, "work.txt")
    send(laptop, desktop)
    git(desktop, "reset --hard origin/main")
    done = send(desktop, laptop)
    assert (status(laptop), subjects(laptop)) == ([], ["base"])
    laptop.ccsync("undo")
    assert "ccsync undo" in done.out and subjects(laptop) == ["work.txt", "base"]


def test_an_amend_beside_a_backup_branch_is_followed(laptop, desktop):
    commit(laptop, "work.txt")
    send(laptop, desktop)
    write(desktop.cwd / "work.txt", "better")
    git(desktop, "branch backup", "commit --all --amend -m better")
    send(desktop, laptop)
    assert state(laptop) == state(desktop)


@pytest.mark.parametrize("commands", [["stash -u"], []], ids=["stashed", "taken along"])
def test_what_leaves_a_branch_that_gets_a_commit_and_is_left_is_no_discard(commands, laptop, desktop, shared_work):
    git(desktop, "commit -m picture", *commands, "switch -c other")
    desktop.ccsync("push", "hub")
    laptop.ccsync("sync", "hub")
    assert (subjects(laptop)[0], edits(laptop), read(laptop, "new.txt")) == ("picture", ["precious"], "new\n")
    if not commands:
        laptop.ccsync("pull", "hub", "--on-code-conflict", "theirs")
        assert state(laptop) == state(desktop)


@pytest.mark.slow
def test_other_work_goes_on_beside_a_stash(laptop, desktop, shared_work):
    git(desktop, "stash -u")
    for text in ("one", "two"):
        write(desktop.cwd / "other.txt", text)
        commit(desktop, f"{text}.txt")
        send(desktop, laptop)
    sync_until_settled(laptop, desktop)
    assert (edits(laptop), read(laptop, "other.txt"), edits(desktop)) == (["precious"], "two", [])


def test_a_quick_fix_in_the_stashed_file_joins_the_work(laptop, desktop, shared_work):
    git(desktop, "stash")
    for text in ("quick", "quicker"):
        edit(desktop, BOTTOM, text)
        send(desktop, laptop)
    assert edits(laptop) == ["precious", "quicker"]


@pytest.mark.slow
def test_another_change_of_the_stashed_line_does_not_pass_for_its_return(laptop, desktop, shared_work):
    git(desktop, "stash")
    send(desktop, laptop)
    edit(desktop, TOP, "quick")
    send(desktop, laptop, code=3)
    assert edits(laptop) == ["precious"]


@pytest.mark.slow
def test_a_dropped_stash_takes_no_later_edit_along(laptop, desktop, shared_work):
    edit(laptop, BOTTOM, "later")
    for command in ("stash -u", "stash drop"):
        git(desktop, command)
        send(desktop, laptop)
    assert "later" in edits(laptop) and not (laptop.cwd / "new.txt").exists()


def test_a_stash_of_a_later_state_is_no_discard(laptop, desktop, shared_work):
    edit(desktop, TOP, "rewritten")
    write(desktop.cwd / "picture.bin", b"\0\2")
    git(desktop, "stash -u")
    send(desktop, laptop)
    assert state(laptop) == shared_work


@pytest.mark.slow
def test_a_stash_of_a_file_that_a_commit_has_renamed_is_no_discard(laptop, desktop, shared_work):
    git(desktop, "stash -u", "mv base.txt renamed.txt", "commit -m renamed", "stash pop", "stash -u")
    send(desktop, laptop)
    sync_until_settled(laptop, desktop)
    assert "precious" in read(laptop, "renamed.txt") and status(desktop) == []


def test_a_stash_is_no_discard_without_the_object_cache(laptop, desktop, shared_work):
    for folder in desktop.claude.glob("ccsync/git/*/objects"):
        shutil.move(folder, desktop.home / "lost")
    git(desktop, "stash -u")
    send(desktop, laptop)
    assert state(laptop) == shared_work


@pytest.mark.parametrize("then", ["pop", "apply", "drop"])
def test_what_becomes_of_a_stash_follows(then, laptop, desktop, shared_work):
    git(desktop, "stash -u")
    send(desktop, laptop)
    git(desktop, f"stash {then}")
    if then != "drop":
        write(desktop.cwd / "new.txt", "new\nand more\n")
        write(desktop.cwd / "picture.bin", b"\0\1")
    send(desktop, laptop)
    assert state(laptop) == state(desktop) and edits(laptop) == ["precious"] * (then != "drop")


def test_work_that_goes_on_here_returns_whole(laptop, desktop, shared_work):
    git(desktop, "stash -u")
    send(desktop, laptop)
    edit(laptop, MIDDLE, "gone on")
    send(laptop, desktop)
    assert state(desktop) == state(laptop) and read(desktop, "new.txt") == "new\n"


def test_an_old_stash_makes_no_discard_a_stash(laptop, desktop):
    edit(desktop, BOTTOM, "long ago")
    git(desktop, "stash")
    edit(laptop, TOP, "wrong")
    send(laptop, desktop)
    git(desktop, "restore .")
    send(desktop, laptop)
    assert not status(laptop)


def test_a_third_machine_hears_of_a_stash_through_the_second(laptop, desktop, shared_work, computer, hub):
    third = computer("third", "eve")
    third.git("clone", git(laptop, "remote get-url origin"), third.project())
    third.ccsync("remote", "add", "hub", hub, "--no-encrypt", "--code")
    git(desktop, "stash -u")
    send(desktop, third)
    assert not status(third)
    write(third.cwd / "third.txt", "third")
    send(third, laptop)
    assert (edits(laptop), read(laptop, "third.txt")) == (["precious"], "third")


@pytest.mark.parametrize(("address", "code"), [("teammate@localhost", 3), ("TEST@localhost", 0), ("at@work", 0)])
def test_only_the_users_own_commit_to_the_same_lines_finishes_work(address, code, laptop, desktop):
    git(laptop, "config user.email at@work")
    edit(laptop, TOP, "mine\n" * 60)
    laptop.ccsync("push", "hub")
    edit(desktop, TOP, "typo")
    with mock.patch.dict(desktop.env, GIT_AUTHOR_EMAIL=address):
        commit_later(desktop, "typo")
    git(desktop, "push")
    done = desktop.ccsync("pull", "hub", code=code)
    assert "base.txt collide" in done.err if code else "later commits" in done.out


def test_the_users_own_fix_of_one_line_does_not_finish_a_large_change(laptop, desktop):
    edit(laptop, BOTTOM, "".join(f"mine {number}\n" for number in range(60)))
    edit(laptop, TOP, "mine")
    laptop.ccsync("push", "hub")
    edit(desktop, TOP, "typo")
    commit_later(desktop, "typo")
    git(desktop, "push")
    assert "base.txt collide" in desktop.ccsync("pull", "hub", code=3).err


def test_the_rest_arrives_of_work_that_a_teammate_has_mostly_committed(laptop, desktop):
    for each in (laptop, desktop):
        edit(each, BOTTOM, "\n".join(f"shared {number}" for number in range(30)))
    edit(laptop, TOP, "my fix")
    laptop.ccsync("push", "hub")
    with mock.patch.dict(desktop.env, GIT_AUTHOR_EMAIL="teammate@localhost"):
        commit_later(desktop, "most")
    desktop.ccsync("pull", "hub")
    assert read(desktop) == read(laptop)


def test_a_discard_travels_after_undo_and_redo(laptop, desktop, shared_work):
    desktop.ccsync("undo")
    desktop.ccsync("undo", "--redo")
    (laptop.cwd / "new.txt").unlink()
    send(laptop, desktop)
    assert state(desktop) == state(laptop)


def test_small_files_that_are_in_do_not_finish_a_large_change(laptop, desktop):
    edit(laptop, TOP, "".join(f"mine {number}\n" for number in range(60)))
    for each in (laptop, desktop):
        for name in ("a.txt", "b.txt"):
            write(each.cwd / name, "the same\n")
    laptop.ccsync("push", "hub")
    edit(desktop, BOTTOM, "later")
    commit_later(desktop, "later")
    desktop.ccsync("pull", "hub")
    assert "mine 59" in edits(desktop)


def copy_of(computer, what):
    """Backs up the home or the project. Returns the function that restores it."""
    folder = computer.cwd if what == "project" else computer.home
    backup = shutil.copytree(folder, computer.home.with_name("backup"), symlinks=True)

    def restore():
        shutil.rmtree(folder)
        backup.rename(folder)
        for path in computer.claude.glob("ccsync/git/*/state.json") if what == "image" else ():
            written = (computer.cwd / ".git/description").stat().st_ctime  # nothing shows in a disk image
            path.write_text(json.dumps(json.loads(path.read_text()) | {"written": written}))

    return restore


@pytest.mark.slow
@pytest.mark.parametrize("what", ["home", "image", "project"])
@pytest.mark.parametrize("first", ["push", "pull"])
def test_a_restore_takes_no_later_work_away(what, first, laptop, desktop):
    posix_only()
    write(laptop.cwd / "monday.txt", "monday\n")
    laptop.ccsync("push", "hub")
    restore = copy_of(laptop, what)
    write(laptop.cwd / "tuesday.txt", "tuesday\n")
    edit(laptop, TOP, "tuesday")
    commit(laptop, "committed.txt")
    send(laptop, desktop)
    restore()

    for turn in range(30 if (what, first) == ("image", "push") else 1):
        write(laptop.cwd / "wednesday.txt", f"turn {turn}\n")
        laptop.ccsync(first, "hub")
    sync_until_settled(desktop, laptop)

    assert state(laptop) == state(desktop) and edits(laptop) == ["tuesday"]
    assert state(laptop)[1].keys() == {
        f"{name}.txt" for name in ("base", "monday", "tuesday", "wednesday", "committed")
    }


def test_a_restored_image_takes_nothing_away_that_went_by_another_way(laptop, desktop, tmp_path):
    posix_only()
    laptop.ccsync("push", "hub")
    restore = copy_of(laptop, "image")
    edit(laptop, TOP, "tuesday")
    laptop.ccsync("pack", "--code", "--allow-secrets", "-o", tmp_path / "bundle")
    desktop.ccsync("unpack", tmp_path / "bundle", "--code")
    restore()
    edit(laptop, BOTTOM, "wednesday")
    send(laptop, desktop)
    assert edits(desktop) == ["tuesday", "wednesday"]


def test_a_copied_home_goes_on_from_where_it_was_copied(laptop, desktop):
    posix_only()
    edit(laptop, TOP, "draft")
    send(laptop, desktop)
    copy_of(laptop, "home")()
    edit(desktop, TOP, "final")
    send(desktop, laptop)
    assert edits(laptop) == ["final"]


def test_a_merge_that_was_undone_is_not_taken_for_a_discard(laptop, desktop):
    edit(laptop, TOP, "laptop")
    write(desktop.cwd / "own.txt", "own")
    send(laptop, desktop)
    send(desktop, laptop)
    desktop.ccsync("undo")
    write(desktop.cwd / "more.txt", "more")
    send(desktop, laptop)
    assert (edits(laptop), read(laptop, "more.txt")) == (["laptop"], "more")


def test_older_files_put_over_the_project_take_no_later_work_away(laptop, desktop):
    posix_only()
    write(laptop.cwd / "notes.txt", "monday\n")
    laptop.ccsync("push", "hub")
    backup = laptop.home / "notes.backup"
    shutil.copy2(laptop.cwd / "notes.txt", backup)
    write(laptop.cwd / "notes.txt", "monday\ntuesday\n")
    send(laptop, desktop)
    shutil.copy2(backup, laptop.cwd / "notes.txt")
    laptop.ccsync("push", "hub")
    sync_until_settled(desktop, laptop)
    assert read(laptop, "notes.txt") == read(desktop, "notes.txt") == "monday\ntuesday\n"


@pytest.mark.parametrize("option", ["--staged", "--keep-index"])
def test_a_part_of_a_file_that_is_stashed_stays_here(option, laptop, desktop):
    edit(laptop, *((BOTTOM, "small") if option == "--staged" else (TOP, "large\n" * 9)))
    git(laptop, "add base.txt")
    write(laptop.cwd / "base.txt", read(laptop).replace("line 8", "small").replace("line 0", "large\n" * 9))
    send(laptop, desktop)
    git(laptop, f"stash {option}")
    assert "small" not in edits(laptop)
    for turn in ("one", "two"):
        write(laptop.cwd / "other.txt", turn)
        laptop.ccsync("push", "hub")
    desktop.ccsync("pull", "hub")
    assert "small" in edits(desktop)


@pytest.mark.parametrize(
    "commands",
    [
        ["add .", "mv new.txt renamed.txt", "stash"],
        ["add .", "commit -m wip", "tag wip", "reset --hard HEAD^"],
        ["stash -u", "worktree add -b side ../side", "-C ../side stash pop"],
        ["stash -u", None, "switch -c side", "stash pop", "add .", "commit -m side", "switch main"],
        ["stash -u", None, "worktree add -b side ../side", "-C ../side stash pop"],
    ],
    ids=["renamed", "tag", "worktree", "stash, then branch", "stash, then worktree"],
)
def test_work_stays_wherever_it_was_put_away(commands, laptop, desktop, shared_work):
    for command in commands:
        if command:
            git(desktop, command)
        else:
            send(desktop, laptop)
    write(desktop.cwd / "later.md", "later")
    send(desktop, laptop)
    assert state(laptop)[1] == shared_work[1] and read(laptop, "later.md") == "later"


def test_a_rename_is_not_reported_as_dropped(laptop, desktop, shared_work):
    (desktop.cwd / "new.txt").rename(desktop.cwd / "renamed.txt")
    assert "dropped" not in send(desktop, laptop).out and state(laptop) == state(desktop)


def test_a_file_that_is_taken_out_of_git_stays_on_disk(laptop, desktop):
    send(laptop, desktop)
    write(laptop.cwd / ".gitignore", "base.txt\n")
    git(laptop, "rm --cached base.txt", "commit -am untrack")
    send(laptop, desktop)
    sync_until_settled(desktop, laptop)
    assert state(desktop) == state(laptop) and read(desktop)
