import os
import subprocess
import sys

import click
import pytest

from ccsync.cli.main import ccsync


def test_a_machine_with_no_sessions_says_where_it_looked(laptop):
    assert str(laptop.claude) in laptop.installed("push", "--all").out
    assert not laptop.claude.exists()


def test_a_backup_needs_no_set_up(laptop):
    session = laptop.session("hello")
    assert "stayed on this disk" in laptop.ccsync("push", "--all").out
    session.path.unlink()
    assert laptop.actions("pull") == {session.id: "created"}


def test_list_is_a_table(laptop):
    laptop.session("an old one", age_days=3)
    laptop.session("hello").rename("the open one").running()
    heading, first, second = (line.split() for line in laptop.ccsync("list").out.splitlines())
    assert heading == ["ID", "NAME", "PROJECT", "BRANCH", "AGE", "SIZE"]
    assert first[1:6] == ["the", "open", "one", os.path.join("~", "code", "app"), "main"] and first[-1] == "running"
    assert second[6] == "3d"


def test_a_title_stays_text(laptop, desktop, folder_store):
    session = laptop.session("hello").rename("\x1b]0;x\x07[red]*\u202e\nrm")
    desktop.project()
    for computer, *command in ((laptop, "list"), (laptop, "push", "shelf"), (desktop, "pull", "shelf", "[red]*")):
        assert "\\x1b]0;x\\x07[red]*\\u202e\\nrm" in computer.ccsync(*command).out
    assert list(desktop.sessions()) == [session.id]


def test_a_console_that_cannot_show_a_title(laptop):
    laptop.session("hello").rename("日本語 🚀")
    narrow = {"PYTHONIOENCODING": "cp1252"}
    assert "\\u65e5" in laptop.installed("list", env=narrow).out
    assert laptop.installed("list", "--json", env=narrow).json["sessions"][0]["title"] == "日本語 🚀"


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_only_on_a_terminal_and_without_no_color(no_colour, laptop):
    pty = pytest.importorskip("pty")
    laptop.session("hello")
    ours, theirs = pty.openpty()
    laptop.start("list", stdout=theirs, env={"NO_COLOR": no_colour}).communicate()
    assert (b"\x1b[" in os.read(ours, 4096)) == (not no_colour)
    assert "\x1b" not in laptop.installed("list").out
    for end in (ours, theirs):
        os.close(end)


def test_quiet_and_json(laptop):
    laptop.session("hello")
    done = laptop.ccsync("push", "-q")
    assert not done.out + done.err
    assert laptop.ccsync("push", "local", "nothing", "--json", code=1).json.keys() == {"error", "hint"}
    laptop.ccsync("push", "--no-such-option", code=2)
    laptop.ccsync("pull", "--since", "soon", code=2)


def test_help_imports_no_command_and_fits_80_columns(laptop):
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import ccsync.cli.main, sys; print(*sys.modules)"], text=True
    )
    assert not {"msgspec", "paramiko", "fsspec", "ccsync.profile"} & set(loaded.split())
    for name in ccsync.list_commands(None):
        command = ccsync.get_command(None, name)
        for words in [[name], *([name, sub] for sub in (command.commands if isinstance(command, click.Group) else ()))]:
            lines = laptop.ccsync(*words, "--help").out.splitlines()
            assert max(map(len, lines)) <= 80
            assert not any(line.endswith("...") for line in lines if line.startswith("  ") and "SESSION" not in line)


@pytest.mark.parametrize(
    ("typed", "offered"), [("pu", ["push", "pull"]), ("push s", ["shelf"]), ("resume au", ["'auth bug'"])]
)
def test_completion(typed, offered, laptop, folder_store):
    laptop.session("hello").rename("auth bug")
    asking = {"_CCSYNC_COMPLETE": "bash_complete", "COMP_WORDS": f"ccsync {typed}", "COMP_CWORD": len(typed.split())}
    assert laptop.installed(env=asking).out.splitlines() == [f"plain,{each}" for each in offered]
    assert "_CCSYNC_COMPLETE" in laptop.ccsync("completion", "zsh").out


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (["psuh"], "Did you mean 'push'"),
        (["backup"], "`ccsync push --all`"),
        (["restore", "shelf"], "`ccsync pull`"),
        (["push", "auth bug"], "REMOTE SESSION"),
        (["push", "s3:/bucket"], "s3://"),
        (["resume", "shelf"], "--from shelf"),
    ],
)
def test_a_likely_slip_gets_its_own_hint(typed, words, laptop, folder_store):
    assert words in laptop.ccsync(*typed, code=2).err


@pytest.mark.parametrize(
    "arguments", [["push", "--nope"], ["pack"], ["nope"], ["store", "nope"], ["pull", "--since=x"]]
)
def test_usage_errors_are_json_too(arguments, laptop):
    assert laptop.ccsync(*arguments, "--json", code=2).json["error"]
