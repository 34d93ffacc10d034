"""The first release, taken from the repository's history, beside this one: the laptop has it, the desktop has ours."""

import io
import json
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from ccsync.store.log import FOLD_AT
from tests.rigs.computer import bare_environment
from tests.rigs.needs import need, need_program
from tests.rigs.scratchpad import SCRATCHPAD, knowing_scratchpads
from tests.rigs.sessions import write

pytestmark = pytest.mark.slow

COMMIT = "696691757e2b80aa0d87ff5471d2ffea23fc6c00"
REPOSITORY = Path(__file__).resolve().parents[2]
MOVES_THE_CLOCK = """\
import os, time
now, ahead = time.time, float(os.environ.get("SECONDS_AHEAD", 0))
time.time = lambda: now() + ahead
"""


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """A folder for PYTHONPATH, where it comes before the installed ccsync."""
    folder = tmp_path_factory.mktemp("first-release")
    git = [need_program("git"), "-c", f"safe.directory={REPOSITORY.as_posix()}"]
    command = [*git, "archive", "--format=zip", COMMIT, "ccsync"]
    done = subprocess.run(command, cwd=REPOSITORY, env=bare_environment(folder), capture_output=True)
    need(done.returncode == 0, f"the repository's history, for commit {COMMIT[:7]}")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)
    write(folder / "sitecustomize.py", MOVES_THE_CLOCK)
    return folder


@pytest.fixture
def old(laptop, first_release):
    """Runs the first release on the laptop."""
    return lambda *arguments, env=(), **options: laptop.installed(
        *arguments, env={"PYTHONPATH": first_release, **dict(env)}, **options
    )


@pytest.fixture
def vault(tmp_path, laptop, desktop, old):
    """An encrypted store that the first release has made."""
    laptop.project()
    desktop.project()
    for run in (old, desktop.ccsync):
        run("remote", "add", "vault", tmp_path / "vault")
    return tmp_path / "vault"


@pytest.fixture
def fifteen_days_pass(laptop, monkeypatch):
    def fifteen_days_pass():
        now, seconds = time.time, 15 * 86_400
        monkeypatch.setattr(time, "time", lambda: now() + seconds)
        laptop.env["SECONDS_AHEAD"] = str(seconds)

    return fifteen_days_pass


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def memory(session):
    return session.path.parent / "memory/MEMORY.md"


def test_it_is_the_first_release_that_runs(old, first_release):
    imports = old("--help", env={"PYTHONVERBOSE": 1}).err
    assert str(first_release / "ccsync" / "cli" / "main.py") in imports
    assert str(REPOSITORY / "ccsync" / "cli") not in imports


@pytest.mark.parametrize("keeper", ["old", "new"])
def test_both_ways_through_a_store_that_either_looks_after(keeper, old, laptop, desktop, vault, fifteen_days_pass):
    new = desktop.ccsync
    keep, keepers_computer = (old, laptop) if keeper == "old" else (new, desktop)
    session_id, said = laptop.session().with_sidecars().id, ["use a tool"]

    def exchange(stage):
        for source, push, destination, pull in ((laptop, old, desktop, new), (desktop, new, laptop, old)):
            said.append(f"{stage}, on the {source.name}")
            write(memory(source.find(session_id).say(said[-1])), said[-1])
            push("push", "vault")
            pull("pull", "vault")
            copy = destination.find(session_id)
            assert copy.prompts == said and (copy.folder / "tool-results/out.txt").exists()
            assert memory(copy).read_text() == said[-1]

    exchange("at first")

    while len(list(vault.glob("log/*"))) < FOLD_AT - 1:
        desktop.session("one more entry")
        new("push", "vault")
    keepers_computer.session("the entry that folds")
    keep("push", "vault")
    assert len(list(vault.glob("log/*"))) < FOLD_AT - 1
    exchange("after a fold")

    assert keep("store", "prune", "vault", "--json").json["condemned"]
    fifteen_days_pass()
    assert keep("store", "prune", "vault", "--json").json["deleted"]
    exchange("after a prune")

    assert not keep("store", "verify", "vault", "--rebuild", "--json").json["problems"]
    exchange("after a rebuild")

    everything = {each.id: each.prompts for each in desktop.sessions().values()}
    for computer, run in ((laptop, old), (desktop, new)):
        shutil.rmtree(computer.claude)
        computer.lose_ccsync_state()
        run("store", "verify", "vault", "--read-data")
        run("pull", "vault")
        assert {each.id: each.prompts for each in computer.sessions().values()} == everything
        assert memory(computer.find(session_id)).read_text() == said[-1]
    assert json.loads((vault / "store.json").read_text()) == {"format": 1}


@pytest.mark.parametrize("edits_meanwhile", [False, True])
def test_its_code_arrives_and_goes_on_after_the_upgrade(edits_meanwhile, old, laptop, desktop, vault):
    origin = vault.with_name("origin.git")
    laptop.git("init", "--bare", origin)
    laptop.git("clone", origin, ".")
    laptop.git("commit", "--allow-empty", "-m", "base")
    laptop.git("push", "origin", "HEAD")
    desktop.git("clone", origin, ".")
    laptop.git("switch", "-c", "feature")
    laptop.session("begin")
    for text in ("first", "second"):
        write(laptop.cwd / "work.txt", text)
        old("push", "vault", "--code")
        desktop.ccsync("pull", "vault", "--code")
        assert (desktop.cwd / "work.txt").read_text() == text
    assert desktop.git("branch", "--show-current") == "feature\n"

    write(desktop.cwd / "work.txt", "third")
    assert "vault now has format 4" in desktop.ccsync("push", "vault", "--code").out
    assert "Upgrade ccsync" in old("pull", "vault", code=1).err

    if edits_meanwhile:
        write(laptop.cwd / "other.txt", "other")
    laptop.ccsync("pull", "vault", "--code")
    assert (laptop.cwd / "work.txt").read_text() == "third"
    assert "format 4" not in laptop.ccsync("sync", "vault", "--code").out


def test_it_joins_a_store_and_unpacks_a_bundle_that_this_release_has_made(old, laptop, desktop, tmp_path):
    laptop.project()
    stored, packed = desktop.session("stored"), desktop.session("packed")
    for run in (desktop.ccsync, old):
        run("remote", "add", "vault", tmp_path / "vault")
    desktop.ccsync("push", "vault", stored.id)
    desktop.ccsync("pack", "--allow-secrets", packed.id, "-o", tmp_path / "bundle")
    old("pull", "vault")
    old("unpack", tmp_path / "bundle")
    assert (laptop.find(stored.id).prompts, laptop.find(packed.id).prompts) == (["stored"], ["packed"])


def test_a_new_kind_makes_it_ask_for_an_upgrade_and_touch_nothing(old, laptop, desktop, vault, tmp_path):
    session = laptop.session("begin")
    old("push", "vault")
    desktop.session("theirs")
    write(desktop.claude / SCRATCHPAD, "new")
    with knowing_scratchpads():
        desktop.ccsync("push", "vault")
        desktop.ccsync("pack", "--allow-secrets", "-o", tmp_path / "bundle")
    session.say("more")

    stored, own = contents(vault), laptop.files()
    for command in (
        ["push", "vault"],
        ["pull", "vault"],
        ["sync", "vault"],
        ["store", "prune", "vault"],
        ["store", "verify", "vault", "--rebuild"],
        ["store", "forget", "vault", session.id, "--yes"],
        ["unpack", tmp_path / "bundle"],
    ):
        assert "Upgrade ccsync" in old(*command, code=1).err, command
        assert (contents(vault), laptop.files()) == (stored, own), command

    assert laptop.actions("push", "vault") == {session.id: "stored"}


def test_this_release_undoes_its_pull(old, first_release, laptop, desktop, vault):
    for computer in (laptop, desktop):
        computer.git("init")
    session = desktop.session("begin")
    write(memory(session), "- first\n")
    desktop.ccsync("push", "vault")
    old("pull", "vault")
    before = laptop.files()

    write(memory(session.typed("more")), "- second\n")
    desktop.session("another").with_sidecars()
    write(desktop.cwd / "work.txt", "work")
    desktop.installed("push", "vault", "--code", env={"PYTHONPATH": first_release})
    old("pull", "vault", "--code")
    assert laptop.find(session.id).prompts == ["begin", "more"] and (laptop.cwd / "work.txt").exists()

    laptop.ccsync("undo")
    assert laptop.files() == before and not (laptop.cwd / "work.txt").exists()


def test_it_reads_a_store_that_tells_of_open_sessions_and_filler(old, laptop, desktop, vault):
    session = desktop.session("begin").stop_in_mid_turn("build it").fill()
    session.running(status="busy")
    desktop.ccsync("push", "vault")
    old("pull", "vault")
    laptop.find(session.id).say("go on")
    old("push", "vault")
    old("store", "verify", "vault", "--read-data")
    assert desktop.ccsync("status", "vault", "--json", code=3).json["sessions"][0]["state"] == "behind"


def test_it_refuses_a_store_with_a_session_by_turns(old, laptop, desktop, vault, monkeypatch):
    monkeypatch.setattr("ccsync.model.limits.LARGE_TRANSCRIPT", 0)
    session = desktop.session()
    for prompt in ("whole", "by turns"):
        session.say(prompt)
        desktop.ccsync("push", "vault")
    before = contents(vault)
    for command in (["pull", "vault", "--all"], ["store", "prune", "vault"]):
        assert "has format 3" in old(*command, code=1).err
    assert contents(vault) == before and not laptop.sessions()
