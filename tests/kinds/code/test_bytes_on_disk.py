"""Where git's view of a file is not the file, the bytes and bits on disk count."""

import os
import shlex
import shutil
import sys

import nbformat
import pytest

from tests.kinds.code.checkouts import (
    BOTTOM,
    TOP,
    branch,
    code_actions,
    edit,
    edits,
    git,
    read,
    saved,
    send,
    share,
    status,
)
from tests.rigs.needs import need_program, posix_only
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session", "on_posix")


@pytest.fixture
def on_posix():
    posix_only()


def add_filter(computer, clean, smudge="cat"):
    for name, command in (("clean", clean), ("smudge", smudge), ("required", "true")):
        computer.git("config", f"filter.test.{name}", command)


def append(computer, text, name="study.nb"):
    write(computer.cwd / name, read(computer, name) + text)


def bits(path):
    return path.stat().st_mode & 0o777


@pytest.fixture
def notebooks(laptop, desktop, session):
    """Both clones hide the lines of study.nb that begin with RESULT, as nbstripout hides outputs."""
    write(laptop.cwd / ".gitattributes", "*.nb filter=test\n")
    write(laptop.cwd / "study.nb", "cell one\n")
    share(laptop, desktop)
    for each in (laptop, desktop):
        add_filter(each, "sed /^RESULT/d")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["pull", "ssh push"])
@pytest.mark.parametrize("commands", [[], ["add study.nb"]], ids=["as run", "refreshed"])
def test_hidden_content_stays_when_the_file_changes(way, commands, laptop, desktop, notebooks, route):
    append(desktop, "RESULT of a long run\n")
    git(desktop, "status", *commands)
    append(laptop, "cell two\n")
    runner, run = route(way)

    run()

    assert read(desktop, "study.nb") == "cell one\nRESULT of a long run\ncell two\n"
    runner.ccsync("undo")
    assert read(desktop, "study.nb") == "cell one\nRESULT of a long run\n" and not status(desktop)
    runner.ccsync("undo", "--redo")
    assert read(desktop, "study.nb") == "cell one\nRESULT of a long run\ncell two\n"


@pytest.mark.parametrize("answer", ["mine", "merge", "theirs"])
def test_hidden_content_that_cannot_stay_is_a_conflict(answer, laptop, desktop, notebooks):
    append(desktop, "RESULT\n")
    (laptop.cwd / "study.nb").unlink()
    edit(laptop, TOP, "laptop")
    assert "content that git does not see" in send(laptop, desktop, code=3).err and not edits(desktop)

    desktop.ccsync("pull", "hub", "--on-code-conflict", answer)

    assert edits(desktop) == ["laptop"] and (desktop.cwd / "study.nb").exists() == (answer != "theirs")
    assert answer != "theirs" or saved(desktop, "before", "study.nb") == "cell one\nRESULT"
    shutil.rmtree(desktop.claude / "ccsync/git")
    desktop.ccsync("undo")
    assert read(desktop, "study.nb") == "cell one\nRESULT\n"


def test_hidden_content_keeps_the_checkout_from_a_branch_that_lacks_the_file(laptop, desktop, notebooks):
    append(desktop, "RESULT\n")
    git(laptop, "switch -c tidy", "rm study.nb", "commit -m tidy")
    send(laptop, desktop, "--on-code-conflict", "mine")
    assert (branch(desktop), read(desktop, "study.nb")) == ("main", "cell one\nRESULT\n")


def test_undo_spares_hidden_content_that_came_since(laptop, desktop, notebooks):
    append(laptop, "cell two\n")
    send(laptop, desktop)
    append(desktop, "RESULT\n")
    desktop.ccsync("undo", code=3)
    assert read(desktop, "study.nb").endswith("RESULT\n")


def test_the_senders_hidden_content_is_named_also_if_nothing_else_is_new(laptop, desktop, notebooks):
    assert "filter" not in laptop.ccsync("push", "hub").out
    append(laptop, "RESULT\n")
    git(laptop, "add study.nb")
    assert f"filter takes out of these stays behind in {laptop.cwd}: study.nb" in laptop.ccsync("push", "hub").out
    write(laptop.cwd / "new.nb", "cell\nRESULT\n")
    assert "new.nb, study.nb" in send(laptop, desktop).out and read(desktop, "new.nb") == "cell\n"


def test_a_filter_that_only_the_receiver_has_takes_nothing_from_the_sender(laptop, desktop, notebooks):
    git(laptop, "config --remove-section filter.test")
    append(laptop, "RESULT\n")
    send(laptop, desktop)
    edit(desktop, TOP, "desktop")
    send(desktop, laptop)
    append(laptop, "cell two\n")
    send(laptop, desktop)
    assert read(laptop, "study.nb") == read(desktop, "study.nb") == "cell one\nRESULT\ncell two\n"


def test_a_file_that_its_filter_fails_on_is_named_and_is_no_deletion(laptop, desktop, notebooks):
    add_filter(laptop, "awk '/BROKEN/ { exit 1 } 1'")
    write(laptop.cwd / "new.nb", "whole\n")
    send(laptop, desktop)
    write(laptop.cwd / "new.nb", "BROKEN\n")
    edit(laptop, TOP, "laptop")
    assert "git refuses them" in send(laptop, desktop).out
    assert (read(desktop, "new.nb"), edits(desktop)) == ("whole\n", ["laptop"])


def test_a_filter_whose_program_has_gone_holds_up_no_other_file(laptop, desktop, notebooks):
    for each, line in ((laptop, TOP), (desktop, BOTTOM)):
        add_filter(each, "/gone/python")
        os.utime(each.cwd / "study.nb", (1e9, 1e9))
        edit(each, line, each.name)
    write(laptop.cwd / "new.nb", "cell\n")
    assert laptop.ccsync("push", "hub").out.count("new.nb") == 1
    desktop.ccsync("pull", "hub")
    assert edits(desktop) == ["laptop", "desktop"]


def test_hidden_content_follows_a_rename(laptop, desktop, notebooks):
    append(desktop, "RESULT\n")
    git(laptop, "mv study.nb final.nb")
    send(laptop, desktop)
    assert read(desktop, "final.nb") == "cell one\nRESULT\n"
    desktop.ccsync("undo")
    assert read(desktop, "study.nb") == "cell one\nRESULT\n" and not (desktop.cwd / "final.nb").exists()


@pytest.fixture
def unlock(laptop, desktop, session, tmp_path):
    """git-crypt encrypts secret*.txt. Returns the command that unlocks the desktop's clone."""
    need_program("git-crypt")
    git(laptop, "crypt init", f"crypt export-key {tmp_path}/key")
    write(laptop.cwd / ".gitattributes", "secret*.txt filter=git-crypt\n")
    write(laptop.cwd / "secret.txt", "1\n2\n3\n4\n")
    share(laptop, desktop)
    return f"crypt unlock {tmp_path}/key"


@pytest.mark.slow
def test_a_file_that_came_while_git_crypt_was_locked_is_not_encrypted_twice(laptop, desktop, unlock):
    write(laptop.cwd / "secret-new.txt", "token\n")
    send(laptop, desktop)
    git(desktop, unlock)
    edit(desktop, TOP, "desktop")
    send(desktop, laptop)
    assert (read(laptop, "secret-new.txt"), edits(laptop)) == ("token\n", ["desktop"])
    append(laptop, "more\n", "secret-new.txt")
    send(laptop, desktop)
    assert read(desktop, "secret-new.txt") == "token\nmore\n"


@pytest.mark.slow
def test_edits_of_an_encrypted_file_are_merged_as_text(laptop, desktop, unlock):
    git(desktop, unlock)
    write(laptop.cwd / "secret.txt", "laptop\n2\n3\n4\n")
    write(desktop.cwd / "secret.txt", "1\n2\n3\ndesktop\n")
    send(laptop, desktop)
    send(desktop, laptop)
    assert read(laptop, "secret.txt") == read(desktop, "secret.txt") == "laptop\n2\n3\ndesktop\n"
    for each in (laptop, desktop):
        append(each, f"from {each.name}\n", "secret.txt")
    send(laptop, desktop, code=3)
    desktop.ccsync("pull", "hub", "--on-code-conflict", "merge")
    assert read(desktop, "secret.txt").endswith("<<<<<<< mine\nfrom desktop\n=======\nfrom laptop\n>>>>>>> theirs\n")


@pytest.mark.slow
def test_a_file_of_git_crypt_travels_encrypted(laptop, desktop, unlock):
    git(desktop, unlock)
    write(laptop.cwd / "secret.txt", "second\n")

    assert "filter" not in send(laptop, desktop).out

    assert read(desktop, "secret.txt") == "second\n"
    write(laptop.cwd / "secret.txt", "third\n")
    send(laptop, desktop)
    commit = desktop.ccsync("saved", "before").out.strip()
    assert git(desktop, f"rev-parse {commit}:secret.txt") != git(desktop, "hash-object --no-filters secret.txt")
    assert int(git(desktop, f"cat-file -s {commit}:secret.txt")) > len("second\n")
    desktop.ccsync("undo")
    assert read(desktop, "secret.txt") == "second\n"


@pytest.mark.slow
def test_a_filter_that_encrypts_differently_each_time_settles(laptop, desktop, notebooks):
    for each in (laptop, desktop):
        add_filter(each, "echo salt $$; base64", "sed 1d | base64 -d")
    write(laptop.cwd / "study.nb", "secret\n")
    write(desktop.cwd / "own.nb", "of the desktop\n")
    git(desktop, "rm --cached study.nb", "commit -m gone", "push")
    (desktop.cwd / "study.nb").unlink()
    git(laptop, "fetch", "reset origin/main")
    send(laptop, desktop)
    send(desktop, laptop)
    for each in (laptop, desktop):
        assert (read(each, "study.nb"), read(each, "own.nb")) == ("secret\n", "of the desktop\n")
        assert code_actions(each, "push", "hub") == code_actions(each, "pull", "hub") == ["unchanged"]


def test_a_colliding_file_with_a_filter_gets_no_markers(laptop, desktop, notebooks):
    for each in (laptop, desktop):
        append(each, f"{each.name}\n")
    send(laptop, desktop, "--on-code-conflict", "merge")
    assert read(desktop, "study.nb") == "cell one\ndesktop\n"


@pytest.mark.parametrize(("setting", "ending"), [("input", b"\r\n"), ("true", b"\n"), ("input", None)])
def test_a_file_keeps_its_line_ends_and_undo_has_them_all(setting, ending, laptop, desktop):
    path = desktop.cwd / "base.txt"
    git(desktop, f"config core.autocrlf {setting}")
    count = -1 if ending else 2
    before = path.read_bytes().replace(b"\n", ending or b"\r\n", count)
    path.write_bytes(before)
    edit(laptop, BOTTOM, "laptop")
    send(laptop, desktop)
    assert path.read_bytes() == (laptop.cwd / "base.txt").read_bytes().replace(b"\n", ending or b"\r\n", count)
    desktop.ccsync("undo")
    assert path.read_bytes() == before


def test_a_machine_that_converts_line_ends_sends_back_those_that_came(laptop, desktop):
    git(desktop, "config core.autocrlf true")
    write(laptop.cwd / "dos.csv", b"a\r\n")
    send(laptop, desktop)
    write(desktop.cwd / "dos.csv", b"a\r\nb\r\n")
    send(desktop, laptop)
    assert (laptop.cwd / "dos.csv").read_bytes() == b"a\r\nb\r\n"


def test_line_ends_that_git_takes_out_are_named(laptop):
    write(laptop.cwd / ".gitattributes", "* text=auto\n")
    write(laptop.cwd / "dos.csv", b"a\r\n")
    assert "so they travel changed: dos.csv\n" in laptop.ccsync("push", "hub").out


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["assume-unchanged", "skip-worktree"])
def test_edits_that_git_passes_over_are_named_and_are_no_discard(flag, laptop, desktop):
    edit(laptop, TOP, "shared")
    send(laptop, desktop)
    git(laptop, f"update-index --{flag} base.txt")
    edit(laptop, BOTTOM, "only here")
    write(laptop.cwd / "new.txt", "new")
    assert "told to pass over these" in send(laptop, desktop).out and edits(desktop) == ["shared"]
    write(desktop.cwd / "new.txt", "changed")
    send(desktop, laptop)
    assert (read(laptop, "new.txt"), edits(laptop)) == ("changed", ["shared", "only here"])


@pytest.mark.parametrize("setting", ["core.ignoreStat true", "core.fsmonitor ./.git/quiet"])
def test_edits_travel_although_a_setting_hides_them(setting, laptop, desktop):
    for each, line in ((laptop, TOP), (desktop, BOTTOM)):
        write(each.cwd / ".git/quiet", "#!/bin/sh\nprintf 'token\\0'\n").chmod(0o755)
        git(each, f"config {setting}", "rm --cached base.txt", "add base.txt", "status", "status")
        edit(each, line, each.name)
    send(laptop, desktop)
    assert edits(desktop) == ["laptop", "desktop"]


def test_a_snapshot_runs_no_hook(laptop, desktop):
    for name in ("post-index-change", "reference-transaction"):
        write(laptop.cwd / ".git/hooks" / name, f"#!/bin/sh\ntouch {laptop.home}/ran\n").chmod(0o755)
    edit(laptop, TOP, "laptop")
    laptop.ccsync("push", "hub")
    assert not (laptop.home / "ran").exists()


@pytest.mark.parametrize("way", ["pull", "ssh push"])
def test_a_file_keeps_its_bits_and_a_private_one_arrives_so(way, laptop, desktop, route):
    (desktop.cwd / "base.txt").chmod(0o600)
    edit(laptop, TOP, "laptop")
    (laptop.cwd / "base.txt").chmod(0o755)
    write(laptop.cwd / "keys/id.pem", "private").chmod(0o400)
    (laptop.cwd / "keys").chmod(0o700)
    runner, run = route(way)

    run()

    assert [bits(desktop.cwd / name) for name in ("base.txt", "keys", "keys/id.pem")] == [0o700, 0o700, 0o400]
    runner.ccsync("undo")
    assert bits(desktop.cwd / "base.txt") == 0o600 and not (desktop.cwd / "keys").exists()


def test_a_new_file_that_is_made_private_later_becomes_so(laptop, desktop):
    path = write(laptop.cwd / "token.txt", "token")
    send(laptop, desktop)
    path.chmod(0o600)
    assert "permissions" in send(laptop, desktop).out and bits(desktop.cwd / "token.txt") == 0o600
    assert code_actions(desktop, "push", "hub") == ["unchanged"]
    desktop.ccsync("undo")
    assert bits(desktop.cwd / "token.txt") == bits(desktop.cwd / "base.txt")


def test_a_strict_umask_covers_new_files_and_leaves_the_others(laptop, desktop):
    usual, earlier = bits(desktop.cwd / "base.txt"), os.umask(0o077)
    try:
        git(laptop, "switch -c feature")
        (laptop.cwd / ".git/HEAD").chmod(0o600)
        write(laptop.cwd / "new.txt", "new")
    finally:
        os.umask(earlier)
    edit(laptop, TOP, "laptop")
    send(laptop, desktop)
    assert (bits(desktop.cwd / "new.txt"), bits(desktop.cwd / "base.txt")) == (0o600, usual)


def test_a_private_file_arrives_so_in_an_unpushed_commit_and_after_a_rename(laptop, desktop):
    write(laptop.cwd / "token.txt", "token").chmod(0o600)
    git(laptop, "add .", "commit -m token", "mv base.txt renamed.txt")
    (desktop.cwd / "base.txt").chmod(0o600)
    laptop.ccsync("push", "hub")
    git(laptop, "commit -m rename")
    send(laptop, desktop)
    assert bits(desktop.cwd / "token.txt") == bits(desktop.cwd / "renamed.txt") == 0o600


def test_hidden_content_among_lines_that_have_moved_is_a_conflict(laptop, desktop, notebooks):
    write(laptop.cwd / "study.nb", "cell one\nend\ncell two\nend\n")
    send(laptop, desktop)
    write(desktop.cwd / "study.nb", "cell one\nend\nRESULT of one\ncell two\nend\n")
    write(laptop.cwd / "study.nb", "cell two\nend\ncell one\nend\n")
    assert "content that git does not see" in send(laptop, desktop, code=3).err


@pytest.mark.slow
@pytest.mark.parametrize("committed", [False, True])
def test_an_edit_under_a_filter_takes_nothing_from_a_machine_without_it(committed, laptop, desktop, notebooks):
    git(laptop, "config --remove-section filter.test")
    append(laptop, "RESULT\ncell two\n")
    if committed:
        share(laptop, desktop)
    else:
        send(laptop, desktop)
    for line in ("cell three\nRESULT of the desktop\n", "cell four\n"):
        append(desktop, line)
        send(desktop, laptop)
    assert read(laptop, "study.nb") == "cell one\nRESULT\ncell two\ncell three\ncell four\n"
    write(laptop.cwd / "study.nb", "title\n" + read(laptop, "study.nb"))
    send(laptop, desktop)
    assert read(desktop, "study.nb").startswith("title\ncell one\nRESULT\n") and "desktop" in read(desktop, "study.nb")


def write_notebook(computer, *cells):
    """Each cell is its source, and after `->` its output."""
    notebook = nbformat.v4.new_notebook()
    for source, _, output in (cell.partition(" -> ") for cell in cells):
        outputs = [nbformat.v4.new_output("stream", text=output)] if output else []
        notebook.cells.append(nbformat.v4.new_code_cell(source, outputs=outputs, execution_count=len(outputs) or None))
    nbformat.write(notebook, computer.cwd / "real.ipynb")


def read_notebook(computer):
    notebook = nbformat.read(computer.cwd / "real.ipynb", 4)
    assert len({cell.id for cell in notebook.cells}) == len(notebook.cells)
    return [" -> ".join([cell.source, *(each.text for each in cell.outputs)]) for cell in notebook.cells]


@pytest.mark.slow
@pytest.mark.parametrize(
    "after",
    [
        ["load() -> data", "new()", "train(1) -> model"],
        ["train(1) -> model", "load() -> data"],
        ["new()", "load() -> data", "train(2) -> model"],
        None,
    ],
    ids=["inserted", "moved", "edited", "deleted"],
)
def test_outputs_that_nbstripout_hides_stay_with_their_cells(after, laptop, desktop):
    for each in (laptop, desktop):
        add_filter(each, f"{shlex.quote(sys.executable)} -m nbstripout")
    write(laptop.cwd / ".gitattributes", "*.ipynb filter=test\n")
    write_notebook(laptop, "load()", "train(1)")
    share(laptop, desktop)
    write_notebook(desktop, "load() -> data", "train(1) -> model")
    write_notebook(laptop, *(cell.partition(" -> ")[0] for cell in after or ["load()"]))

    send(laptop, desktop, code=0 if after else 3)

    assert read_notebook(desktop) == (after or ["load() -> data", "train(1) -> model"])
    if not after:
        desktop.ccsync("pull", "hub", "--on-code-conflict", "merge")
        assert read_notebook(desktop) == ["load() -> data"]
        desktop.ccsync("undo")
        assert read_notebook(desktop) == ["load() -> data", "train(1) -> model"]
