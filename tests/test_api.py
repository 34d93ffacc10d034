"""The Python API."""

import inspect
import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import click
import msgspec
import pytest

import ccsync
from ccsync.cli.main import ccsync as commands

FUNCTIONS = {name: name for name in ("push", "pull", "sync", "status", "pack", "unpack", "move")}
FUNCTIONS["list"] = "list_sessions"
ABOUT_PRINTING = {"--json", "--quiet", "--verbose", "--debug", "--help"}


def as_json(result):
    return json.loads(msgspec.json.encode(result))


@pytest.mark.parametrize("command", FUNCTIONS)
def test_each_flag_is_a_keyword(command):
    options = commands.get_command(click.Context(commands), command).params
    flags = {max(each.opts, key=len) for each in options if isinstance(each, click.Option)} - ABOUT_PRINTING
    keywords = inspect.signature(getattr(ccsync, FUNCTIONS[command])).parameters
    assert {flag[2:].replace("-", "_") for flag in flags} <= keywords.keys()


def test_results_have_the_fields_of_the_json(laptop, desktop, shared):
    shared[0].say("more")
    for function, flags, arguments in [
        (ccsync.push, {"all": True, "dry_run": True}, ["push", "--all", "-n"]),
        (ccsync.pull, {"dry_run": True}, ["pull", "-n"]),
        (ccsync.sync, {"dry_run": True}, ["sync", "-n"]),
        (ccsync.status, {}, ["status"]),
        (ccsync.list_sessions, {}, ["list"]),
    ]:
        assert as_json(laptop.call(function, "shelf", **flags)) == laptop.ccsync(*arguments, "shelf", "--json").json


def test_a_script_moves_a_session_and_prints_nothing(laptop, desktop, folder_store):
    session = laptop.session("begin")
    (laptop.claude / "ccsync").mkdir()
    (laptop.claude / "ccsync/origins.json").write_text("damaged, which the command warns of")
    (session.path.parent / "memory").mkdir()
    (session.path.parent / "memory/MEMORY.md").write_text("- a\n")
    desktop.project()
    for computer, call in ((laptop, "push('shelf', all=True)"), (desktop, "pull('shelf')")):
        script = computer.home / "script.py"
        script.write_text(f"import ccsync\nassert ccsync.{call}.exit_code == 0\n")
        done = subprocess.run([sys.executable, script], cwd=computer.cwd, env=computer.env, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert desktop.find(session.id).prompts == ["begin"]


def test_pack_unpack_and_move(laptop, desktop, tmp_path):
    session, bundle = laptop.session("begin"), tmp_path / "bundle"
    assert [item.action for item in laptop.call(ccsync.pack, session.id[:8], output=bundle).items] == ["packed"]
    old = desktop.project()
    assert f"claude --resume {session.id}" in desktop.call(ccsync.unpack, bundle, to=old).resume
    new = desktop.project("elsewhere")
    assert desktop.call(ccsync.move, old, new).items[0].action == "moved"
    assert [(row.id, row.project) for row in desktop.call(ccsync.list_sessions).sessions] == [(session.id, str(new))]


def test_errors_are_ccsyncs_own(laptop, folder_store):
    with pytest.raises(ccsync.NothingFound):
        laptop.call(ccsync.push, "shelf")
    with pytest.raises(ccsync.UsageError):
        laptop.call(ccsync.push, "shelf", "a name", all=True)
    with pytest.raises(ccsync.CcsyncError, match="missing"):
        laptop.call(ccsync.unpack, "missing")


def test_arguments_as_python_has_them(laptop, desktop, shared):
    for since in (timedelta(days=1), date(2000, 1, 1), datetime(2000, 1, 1, tzinfo=UTC)):
        assert desktop.call(ccsync.pull, "shelf", since=since, to=None, map=None).items
    for pairs in ({laptop.cwd: desktop.cwd}, [(laptop.cwd, desktop.cwd)], f"{laptop.cwd}={desktop.cwd}"):
        assert desktop.call(ccsync.pull, "shelf", map=pairs).items
    for arguments, keywords in ((["shelf", [shared[0].id]], {}), (["shelf"], {"since": 7}), ([""], {})):
        with pytest.raises(ccsync.UsageError):
            desktop.call(ccsync.pull, *arguments, **keywords)


def test_every_name_is_there_and_none_is_loaded_early():
    assert all(getattr(ccsync, name).__name__ == name for name in ccsync.__all__)
    assert (Path(ccsync.__file__).parent / "py.typed").exists()
    loaded = subprocess.check_output([sys.executable, "-c", "import ccsync, sys; print(*sys.modules)"], text=True)
    assert [name for name in loaded.split() if name.startswith(("ccsync.", "msgspec"))] == []
