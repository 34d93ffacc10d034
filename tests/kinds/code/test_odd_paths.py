"""One odd path is named, and holds up nothing else."""

import os
import subprocess

import pytest

from tests.kinds.code.checkouts import (
    BOTTOM,
    TOP,
    commit,
    edit,
    edits,
    git,
    read,
    send,
    share,
    state,
    status,
    wrapped_git,
)
from tests.rigs.needs import linux_only, posix_only
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")


def test_files_named_like_revisions_options_and_patterns_travel(laptop, desktop):
    linux_only()
    names = ["HEAD", "main", "origin/main", "-n", "--all", ":(top)x", "*", 'a"b\\c', "two\nlines", "caf\udce9"]
    write(laptop.cwd / ".gitattributes", "* text=auto\n")
    for turn in ("one\n", "two\n"):
        for name in [*names, git(laptop, "rev-parse HEAD")]:
            write(laptop.cwd / name, turn).chmod(0o600)
        write(desktop.cwd / "own.txt", turn)
        assert send(laptop, desktop, "--json").json["items"]
    assert [read(desktop, name) for name in names] == ["two\n"] * len(names)
    git(desktop, "stash -u")
    send(desktop, laptop)
    assert [read(laptop, name) for name in names] == ["two\n"] * len(names)


@pytest.mark.slow
@pytest.mark.parametrize("locked", ["new.txt", "folder", "base.txt", "tracked"])
def test_what_cannot_be_read_is_named_and_is_no_deletion(locked, laptop, desktop):
    posix_only()
    write(laptop.cwd / "tracked/file.txt", "committed")
    share(laptop, desktop)
    for name in ("new.txt", "folder/new.txt", "base.txt", "tracked/file.txt"):
        write(laptop.cwd / name, "travelled")
    send(laptop, desktop)
    before = status(desktop)
    (laptop.cwd / locked).chmod(0)
    write(laptop.cwd / "wip.txt", "wip")
    laptop.obeys_permissions = True

    assert f"stay behind in {laptop.cwd}: {locked}" in laptop.installed("push", "hub").out

    desktop.ccsync("pull", "hub")
    assert status(desktop) == [*before, "?? wip.txt"] and read(desktop, "tracked/file.txt") == "travelled"
    write(desktop.cwd / "wip.txt", "more")
    desktop.ccsync("push", "hub")
    laptop.installed("pull", "hub")
    assert read(laptop, "wip.txt") == "more"


def test_a_tracked_file_that_cannot_be_read_is_not_replaced(laptop, desktop):
    posix_only()
    edit(laptop, TOP, "laptop")
    laptop.ccsync("push", "hub")
    edit(desktop, BOTTOM, "desktop")
    (desktop.cwd / "base.txt").chmod(0)
    desktop.obeys_permissions = True
    assert "git cannot read it" in desktop.installed("pull", "hub", code=3).err
    (desktop.cwd / "base.txt").chmod(0o644)
    desktop.installed("pull", "hub")
    assert edits(desktop) == ["laptop", "desktop"]


def test_a_pipe_in_the_place_of_a_tracked_file_is_named(laptop, desktop):
    posix_only()
    (laptop.cwd / "base.txt").unlink()
    os.mkfifo(laptop.cwd / "base.txt")
    write(laptop.cwd / "wip.txt", "wip")
    assert "base.txt" in send(laptop, desktop).out and status(desktop) == ["?? wip.txt"]


def test_the_placeholders_of_the_sandbox_stay(laptop, desktop):
    for name in (".mcp.json", ".vscode", "HEAD"):
        (laptop.cwd / name).touch(0o444)
    write(laptop.cwd / "empty.txt", "")
    assert ".mcp.json, .vscode, HEAD" in send(laptop, desktop).out and status(desktop) == ["?? empty.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("committed", [False, True])
def test_a_file_that_found_no_place_comes_later_and_is_no_deletion(committed, laptop, desktop):
    (desktop.cwd / "notes.txt").touch(0o444)
    commit(laptop, "notes.txt") if committed else write(laptop.cwd / "notes.txt", "notes.txt")
    edit(laptop, TOP, "first")
    assert "notes.txt is an empty placeholder" in send(laptop, desktop, code=3).err and edits(desktop) == ["first"]
    edit(laptop, TOP, "second")
    assert "notes.txt is an empty placeholder" in send(laptop, desktop).out

    (desktop.cwd / "notes.txt").chmod(0o644)
    (desktop.cwd / "notes.txt").unlink()
    edit(desktop, BOTTOM, "desktop")
    send(desktop, laptop)
    assert read(laptop, "notes.txt") == "notes.txt" and status(laptop) == [" M base.txt"] + ["?? notes.txt"] * (
        not committed
    )

    edit(laptop, TOP, "third")
    send(laptop, desktop)
    assert state(desktop) == state(laptop)


@pytest.mark.parametrize(
    ("error", "hint"),
    [("detected dubious ownership", "safe.directory"), ("No space left", "Free some space"), ("unheard of", "status`")],
)
def test_every_failure_of_git_has_a_hint(error, hint, laptop):
    failing = wrapped_git(laptop, '*" status "*', f"echo 'fatal: {error}' >&2; exit 128")
    items = laptop.ccsync("push", "hub", "--json", code=3, env=failing).json["items"]
    (item,) = [item for item in items if item["action"] == "skipped"]
    assert error in item["reason"] and hint in item["hint"]


@pytest.mark.parametrize("operation", ["cherry-pick", "revert"])
def test_an_operation_is_seen_however_git_keeps_its_refs(operation, laptop, desktop):
    edit(desktop, TOP, "first")
    git(desktop, "commit -am first")
    edit(desktop, TOP, "second")
    git(desktop, "commit -am second")
    with pytest.raises(subprocess.CalledProcessError):
        git(desktop, f"{operation} HEAD~")
    write(desktop.cwd / "base.txt", "resolved")
    git(desktop, "add base.txt")
    write(laptop.cwd / "wip.txt", "wip")
    assert f"a {operation} is in progress" in send(laptop, desktop, code=3).err


def test_a_name_that_git_will_not_have_is_named(laptop, desktop):
    linux_only()
    for name in ("git~1", "sub/.Git/file", "wip.txt"):
        write(laptop.cwd / name, "text")
    assert f"stay behind in {laptop.cwd}: git~1, sub/.Git/file" in send(laptop, desktop).out
    assert status(desktop) == ["?? wip.txt"]


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_holds_up_only_its_tracked_files(laptop, desktop):
    posix_only()
    write(laptop.cwd / "docker/tracked.txt", "committed")
    share(laptop, desktop)
    (desktop.cwd / "docker").chmod(0o555)
    desktop.obeys_permissions = True
    for name in ("docker/sub/new.txt", "wip.txt"):
        write(laptop.cwd / name, "new")
    laptop.ccsync("push", "hub")
    assert "docker/sub/new.txt is in a folder that cannot be written" in desktop.installed("pull", "hub", code=3).err
    assert status(desktop) == ["?? wip.txt"]

    write(laptop.cwd / "docker/tracked.txt", "changed")
    laptop.ccsync("push", "hub")
    assert "docker/tracked.txt would change" in desktop.installed("pull", "hub", code=3).err
    (desktop.cwd / "docker").chmod(0o755)
    desktop.installed("pull", "hub")
    assert status(desktop) == status(laptop)


def test_undo_takes_back_a_commit_of_a_placeholder_that_is_here_too(laptop, desktop):
    posix_only()
    for each in (laptop, desktop):
        (each.cwd / ".mcp.json").touch(0o444)
    git(laptop, "add --all", "commit -m everything")
    before = state(desktop)
    send(laptop, desktop)
    desktop.ccsync("undo")
    assert state(desktop) == before
