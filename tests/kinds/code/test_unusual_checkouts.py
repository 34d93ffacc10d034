"""What is never touched, what a checkout cannot show, and what stays behind."""

import os

import pytest

from ccsync.files.interface import remove_tree
from ccsync.files.local import LocalFiles
from ccsync.model import limits
from tests.kinds.code.checkouts import (
    BOTTOM,
    TOP,
    clone_again,
    commit,
    edit,
    edits,
    git,
    read,
    send,
    share,
    state,
    status,
)
from tests.rigs.needs import need_program, posix_only
from tests.rigs.sessions import write

SUBMODULE = "-c protocol.file.allow=always submodule"


def make_repository(computer, folder):
    write(folder / "lib.txt", "committed")
    git(computer, "init", "add .", "commit -m lib", at=folder)


@pytest.mark.parametrize(("ignored", "arriving"), [("x", "x"), ("x/results.db", "x"), ("x", "x/a.md")])
def test_nothing_ignored_is_overwritten(ignored, arriving, laptop, desktop, session):
    write(desktop.cwd / ".git/info/exclude", "x\n")
    precious = write(desktop.cwd / ignored, "the only copy")
    write(laptop.cwd / arriving, "arriving")
    assert "ignored file" in send(laptop, desktop, code=3).err
    desktop.ccsync("pull", "hub", "--on-code-conflict", "theirs")
    assert precious.read_text() == "the only copy"


def test_a_file_that_the_other_side_has_begun_to_ignore_stays(laptop, desktop, session):
    mine = write(laptop.cwd / "local.cfg", "mine")
    send(laptop, desktop)
    write(desktop.cwd / ".gitignore", "local.cfg\n")
    send(desktop, laptop)
    assert mine.read_text() == "mine" and status(laptop) == [" M .gitignore"]


@pytest.mark.parametrize("replacement", ["nothing", "link", "folder"])
def test_a_submodule_keeps_its_work_whatever_replaces_it(replacement, laptop, desktop, session, tmp_path):
    posix_only()
    make_repository(laptop, tmp_path / "lib")
    git(laptop, f"{SUBMODULE} add {tmp_path}/lib lib")
    share(laptop, desktop)
    git(desktop, f"{SUBMODULE} update --init")
    for name in ("lib/lib.txt", "lib/new.txt"):
        write(desktop.cwd / name, "a day of work")
    git(laptop, "rm --force lib")
    if replacement == "link":
        (laptop.cwd / "lib").symlink_to("../lib")
    elif replacement == "folder":
        write(laptop.cwd / "lib/lib.txt", "vendored")

    send(laptop, desktop, code=0 if replacement == "nothing" else 3)
    desktop.ccsync("pull", "hub", "--on-code-conflict", "theirs")

    assert read(desktop, "lib/lib.txt") == read(desktop, "lib/new.txt") == "a day of work"


def test_changes_inside_a_submodule_are_named(laptop, session):
    make_repository(laptop, laptop.cwd / "lib")
    git(laptop, "add lib")
    write(laptop.cwd / "lib/lib.txt", "edited")
    assert f"submodules stay behind in {laptop.cwd}: lib" in laptop.ccsync("push", "hub").out


def test_a_nested_repository_and_a_large_file_are_named_and_the_rest_goes_on(laptop, desktop, session, monkeypatch):
    monkeypatch.setattr(limits, "UNTRACKED_FILE", limits.MIB)
    make_repository(laptop, laptop.cwd / "vendor/lib")
    write(laptop.cwd / "dump.bin", bytes(limits.MIB + 1))
    edit(laptop, TOP, "laptop")

    said = laptop.ccsync("push", "hub").out
    desktop.ccsync("pull", "hub")

    assert f"Nested repositories stay behind in {laptop.cwd}: vendor/lib" in said
    assert f"Untracked files above 1 MiB stay behind in {laptop.cwd}: dump.bin" in said
    assert status(desktop) == [" M base.txt"]
    edit(desktop, BOTTOM, "desktop")
    send(desktop, laptop)
    assert status(laptop) == [" M base.txt", "?? dump.bin", "?? vendor/"] and edits(laptop) == ["laptop", "desktop"]


def test_a_file_that_has_outgrown_the_limit_is_not_deleted_elsewhere(laptop, desktop, session, monkeypatch):
    monkeypatch.setattr(limits, "UNTRACKED_FILE", limits.MIB)
    write(laptop.cwd / "dump.bin", "small")
    send(laptop, desktop)
    write(laptop.cwd / "dump.bin", bytes(limits.MIB + 1))
    send(laptop, desktop)
    assert read(desktop, "dump.bin") == "small"


def test_nothing_is_written_into_a_nested_repository(laptop, desktop, session):
    make_repository(desktop, desktop.cwd / "lib")
    write(laptop.cwd / "lib/lib.txt", "arriving")
    assert "lib is a repository of its own" in send(laptop, desktop, code=3).err
    desktop.ccsync("pull", "hub", "--on-code-conflict", "theirs")
    assert read(desktop, "lib/lib.txt") == "committed"


def test_a_sparse_checkout_stays_one_and_loses_nothing_outside_its_cone(laptop, desktop, session):
    for folder in "ab":
        write(laptop.cwd / folder / "f.txt", folder)
    share(laptop, desktop)
    git(desktop, "sparse-checkout set a")
    for folder in "ab":
        write(laptop.cwd / folder / "f.txt", "edited")
    send(laptop, desktop)
    assert status(desktop) == [" M a/f.txt"] and not (desktop.cwd / "b").exists()

    edit(desktop, TOP, "desktop")
    send(desktop, laptop)
    assert status(laptop) == [" M a/f.txt", " M b/f.txt", " M base.txt"] and read(laptop, "b/f.txt") == "edited"


def test_modes_links_and_line_ends_survive_a_clone_that_cannot_show_them(laptop, desktop, session):
    posix_only()
    clone_again(desktop, "-c", "core.fileMode=false", "-c", "core.autocrlf=true", "-c", "core.symlinks=false")
    write(laptop.cwd / "run.sh", "true\n").chmod(0o755)
    write(laptop.cwd / "dos.bat", "rem\r\n")
    (laptop.cwd / "link").symlink_to("base.txt")
    send(laptop, desktop)
    edit(laptop, TOP, "laptop")
    send(laptop, desktop)
    assert (desktop.cwd / "base.txt").read_bytes().startswith(b"laptop\r\n")
    write(desktop.cwd / "run.sh", "false\r\n")

    send(desktop, laptop)

    assert os.access(laptop.cwd / "run.sh", os.X_OK) and (laptop.cwd / "link").is_symlink()
    assert [(laptop.cwd / name).read_bytes() for name in ("run.sh", "dos.bat")] == [b"false\n", b"rem\r\n"]
    assert b"\r" not in (laptop.cwd / "base.txt").read_bytes()


@pytest.fixture
def with_lfs(laptop, desktop, session):
    posix_only()
    need_program("git-lfs")
    for each in (laptop, desktop):
        git(each, "lfs install")
    git(laptop, "lfs track *.png")
    write(laptop.cwd / "logo.png", "first")
    share(laptop, desktop)


@pytest.mark.slow
def test_a_colliding_lfs_file_gets_no_markers(laptop, desktop, with_lfs):
    for each in (laptop, desktop):
        write(each.cwd / "logo.png", each.name)
        edit(each, TOP, each.name)
    send(laptop, desktop, "--on-code-conflict", "merge")
    assert read(desktop, "logo.png") == "desktop"
    assert edits(desktop) == ["<<<<<<< mine", "desktop", "=======", "laptop", ">>>>>>> theirs"]
    desktop.ccsync("undo")
    desktop.ccsync("pull", "hub", "--on-code-conflict", "theirs")
    assert read(desktop, "logo.png") == "laptop"


@pytest.mark.slow
@pytest.mark.parametrize("committed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_lfs_content_that_no_server_has_travels(committed, laptop, desktop, with_lfs):
    write(laptop.cwd / "logo.png", "second")
    if committed:
        git(laptop, "commit -am second")
    edit(laptop, TOP, "laptop")

    send(laptop, desktop)

    assert read(desktop, "logo.png") == "second" and state(desktop) == state(laptop)
    desktop.ccsync("undo")
    assert read(desktop, "logo.png") == "first"


@pytest.mark.slow
def test_lfs_content_that_was_replaced_comes_back_after_a_prune(laptop, desktop, with_lfs):
    for each in (laptop, desktop):
        write(each.cwd / "logo.png", each.name)
    send(laptop, desktop, "--on-code-conflict", "theirs")
    git(desktop, "lfs prune")
    desktop.ccsync("undo")
    assert read(desktop, "logo.png") == "desktop"
    git(desktop, "restore .", "lfs prune")
    git(desktop, f"restore --source={desktop.ccsync('saved', 'from/laptop/main').out.strip()} logo.png")
    assert read(desktop, "logo.png") == "laptop"


def test_a_repository_of_dotfiles_gives_only_tracked_files(laptop, desktop, hub):
    for each in (laptop, desktop):
        git(each, "init")
    commit(laptop, ".bashrc")
    write(laptop.claude / ".credentials.json", "dummy")
    laptop.session("hello", project=laptop.home)
    send(laptop, desktop)
    assert (desktop.home / ".bashrc").exists() and ".credentials.json" not in desktop.files()


def test_without_its_own_records_it_merges_from_the_common_commit(laptop, desktop, session):
    edit(laptop, TOP, "laptop")
    send(laptop, desktop)
    remove_tree(LocalFiles(), str(desktop.claude / "ccsync/git"))  # on Windows, rmtree refuses git's read-only files
    edit(desktop, BOTTOM, "desktop")
    send(desktop, laptop)
    assert edits(laptop) == ["laptop", "desktop"]


@pytest.mark.parametrize("committed", [False, True])
def test_an_ignored_file_in_the_way_never_leaves_its_machine(committed, laptop, desktop, session):
    for each in (laptop, desktop):
        write(each.cwd / ".env", each.name)
    git(laptop, "add -f .env", *["commit -m tracked"] * committed)
    send(laptop, desktop, "--on-code-conflict", "merge")
    write(desktop.cwd / "more.txt", "more")
    send(desktop, laptop)
    assert [read(each, ".env") for each in (laptop, desktop)] == ["laptop", "desktop"]


def test_mixed_line_ends_travel_although_safecrlf_would_refuse_to_add_them(laptop, desktop, session):
    for setting in ("core.safecrlf true", "core.autocrlf input"):
        git(laptop, f"config {setting}")
    (laptop.cwd / "mixed.txt").write_bytes(b"dos\r\nunix\n")
    send(laptop, desktop)
    assert read(desktop, "mixed.txt").split() == ["dos", "unix"]
