"""Earlier releases, taken from the repository's history, beside this one: the laptop has one, the desktop has ours."""

import io
import json
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from ccsync.store.log import FOLD_AT
from tests.rigs.computer import bare_environment
from tests.rigs.needs import need, need_program
from tests.rigs.sessions import write
from tests.rigs.waiting import until

pytestmark = pytest.mark.slow

RELEASES = {
    "format 1": "696691757e2b80aa0d87ff5471d2ffea23fc6c00",
    "format 3": "d59b4a8b2f972cfa409ed399f95ab6be565cd511",
}
REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session", params=RELEASES.values(), ids=RELEASES)
def release(request, tmp_path_factory):
    """A folder for PYTHONPATH, where it comes before the installed ccsync."""
    folder = tmp_path_factory.mktemp("release")
    git = [need_program("git"), "-c", f"safe.directory={REPOSITORY.as_posix()}"]
    command = [*git, "archive", "--format=zip", request.param, "ccsync"]
    done = subprocess.run(command, cwd=REPOSITORY, env=bare_environment(folder), capture_output=True)
    need(done.returncode == 0, f"the repository's history, for commit {request.param[:7]}")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)
    return folder


@pytest.fixture
def old(laptop, release):
    """Runs the earlier release on the laptop."""
    return lambda *arguments, env=(), **options: laptop.installed(
        *arguments, env={"PYTHONPATH": release, **dict(env)}, **options
    )


@pytest.fixture
def vault(tmp_path, laptop, desktop, old):
    """An encrypted store that the earlier release has made."""
    laptop.project()
    desktop.project()
    for run in (old, desktop.ccsync):
        run("remote", "add", "vault", tmp_path / "vault")
    return tmp_path / "vault"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def memory(session):
    return session.path.parent / "memory/MEMORY.md"


def test_it_is_that_one_which_runs(old, release):
    imports = old("--help", env={"PYTHONVERBOSE": 1}).err
    assert str(release / "ccsync" / "cli" / "main.py") in imports
    assert str(REPOSITORY / "ccsync" / "cli") not in imports


def test_its_store_opens_whole_and_goes_on_after_the_upgrade(old, laptop, desktop, vault, monkeypatch):
    session = laptop.session().with_sidecars()
    for number in range(FOLD_AT + 1):  # so that it has folded its log
        write(memory(session.say(f"turn {number}")), f"- {number}\n")
        old("push", "vault")
    laptop.session("long ago", age_days=400)
    old("push", "vault")
    old("store", "prune", "vault", "--older-than", "1y")

    desktop.ccsync("store", "verify", "vault", "--read-data")
    desktop.ccsync("pull", "vault", session.id)
    copy = desktop.find(session.id)
    assert copy.prompts == session.prompts and (copy.folder / "tool-results/out.txt").exists()
    assert memory(copy).read_text() == memory(session).read_text()
    old("pull", "vault")  # reading has not shut it out

    write(memory(copy.say("on the desktop")), "- corrected\n")
    assert "Upgrade it on laptop" in desktop.ccsync("push", "vault").out
    assert laptop.actions("pull", "vault")[session.id] == "appended"
    assert memory(session).read_text() == "- corrected\n"

    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 15 * 86_400)
    assert desktop.ccsync("store", "prune", "vault", "--older-than", "1y", "--json").json["deleted"]
    assert not desktop.ccsync("store", "verify", "vault", "--rebuild", "--json").json["problems"]
    shutil.rmtree(laptop.claude)
    laptop.lose_ccsync_state()
    laptop.ccsync("pull", "vault")
    assert laptop.find(session.id).prompts == copy.prompts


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


def test_it_asks_for_an_upgrade_and_touches_nothing(old, laptop, desktop, vault, tmp_path):
    session = laptop.session("begin")
    old("push", "vault")
    desktop.session("theirs")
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


def test_this_release_undoes_its_pull(old, release, laptop, desktop, vault):
    for computer in (laptop, desktop):
        computer.git("init")
    session = desktop.session("begin")
    write(memory(session), "- first\n")
    desktop.installed("push", "vault", env={"PYTHONPATH": release})
    old("pull", "vault")
    before = laptop.files()

    write(memory(session.typed("more")), "- second\n")
    desktop.session("another").with_sidecars()
    write(desktop.cwd / "work.txt", "work")
    desktop.installed("push", "vault", "--code", env={"PYTHONPATH": release})
    old("pull", "vault", "--code")
    assert laptop.find(session.id).prompts == ["begin", "more"] and (laptop.cwd / "work.txt").exists()

    laptop.ccsync("undo")
    assert laptop.files() == before and not (laptop.cwd / "work.txt").exists()


@pytest.mark.parametrize("command", ["list", "remote remove vault"])
def test_nothing_stays_of_its_caches(command, old, laptop, vault):
    laptop.session().typed("SOME-WORDS")
    old("push", "vault")
    caches = [path for path in laptop.home.glob(".cache/ccsync/**/*") if path.is_file()]
    assert any(b"SOME-WORDS" in path.read_bytes() for path in caches)
    laptop.ccsync(*command.split())
    assert not any(map(Path.exists, caches))


def test_its_hooks_are_named_and_replaced(old, laptop, vault):
    old("hooks", "install", "vault")
    assert "ccsync.cli.automatic.hook" in laptop.ccsync("doctor", code=1).out
    laptop.ccsync("hooks", "install", "vault")
    assert "automatic" not in (laptop.claude / "settings.json").read_text()
    laptop.ccsync("doctor")


@pytest.mark.parametrize("release", [RELEASES["format 3"]], ids=["format 3"], indirect=True)
def test_installing_the_hooks_ends_its_watcher(old, release, laptop, vault):
    old("hooks", "install", "vault")
    laptop.session("begin").running()
    command = [sys.executable, "-P", "-m", "ccsync.hooks.watcher", laptop.claude, ""]
    with subprocess.Popen(command, env=laptop.env | {"PYTHONPATH": str(release)}) as watcher:
        try:
            until((laptop.claude / "ccsync/hooks/watcher.json").exists)
            laptop.ccsync("hooks", "install", "vault")
            assert watcher.wait(15) == 0
        finally:
            watcher.kill()


def test_the_first_sync_deletes_nothing_and_later_ones_do(laptop, desktop, old, release, vault):
    def theirs(*arguments):
        return desktop.installed(*arguments, env={"PYTHONPATH": release})

    session, settings = laptop.session("begin"), {"model": "opus", "plansDirectory": f"{laptop.home}/plans"}
    notes = {
        name: write(memory(session).with_name(name), "- a\n- b\n") for name in ("MEMORY.md", "gone.md", "later.md")
    }
    write(laptop.claude / "settings.json", json.dumps(settings | {"theme": "dark"}))
    write(laptop.claude / "skills/x/run.sh", "echo").chmod(0o755)
    old("push", "vault", "--setup")
    theirs("pull", "vault", "--setup")
    notes["gone.md"].unlink()
    write(laptop.claude / "settings.json", json.dumps(settings | {"model": "sonnet"}))
    old("push", "vault", "--setup")
    copy = desktop.find(session.id)
    write(notes["MEMORY.md"], "- A\n- b\n")
    write(memory(copy), "- a\n- b\n- c\n")

    for each in (desktop, laptop, desktop):
        assert "removed" not in each.ccsync("sync", "vault", "--setup").out

    assert memory(copy).read_text() == memory(session).read_text() == "- A\n- b\n- c\n" and notes["gone.md"].exists()
    for each in (laptop, desktop):
        assert json.loads((each.claude / "settings.json").read_text()) == {
            "model": "sonnet",
            "plansDirectory": f"{each.home}/plans",
        }
    notes["later.md"].unlink()
    for each in (laptop, desktop):
        each.ccsync("sync", "vault", "--setup")
    assert sorted(path.name for path in memory(copy).parent.iterdir()) == ["MEMORY.md", "gone.md"]
