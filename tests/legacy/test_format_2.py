"""What format 2 wrote stays readable. The samples are made up, and must never be written anew."""

import shutil
from pathlib import Path

import msgspec
import pytest

from ccsync import config
from ccsync.machine.clones import CloneState

SAMPLES = Path(__file__).parents[1] / "frozen/format-2"


@pytest.fixture
def checkout(desktop):
    desktop.project()
    desktop.git("init")
    desktop.configure('carry = [".env"]')


def check_code(computer):
    assert computer.git("status", "--porcelain", "--branch") == "## feature\nMM main.py\n?? noise.txt\n"
    assert [computer.git("show", f"{where}:main.py") for where in ("HEAD", "")] == ["one\n", "two\n"]
    assert (computer.cwd / "main.py").read_text() == "three\n"


def test_the_bundle(desktop, checkout):
    desktop.ccsync("unpack", SAMPLES / "bundle.ccsync", "--code")
    check_code(desktop)


@pytest.mark.slow
def test_the_store_with_its_chain_and_its_carried_file(desktop, checkout, tmp_path):
    desktop.ccsync("remote", "add", "vault", shutil.copytree(SAMPLES / "store", tmp_path / "store"))
    desktop.ccsync("store", "verify", "vault", "--rebuild")
    desktop.ccsync("pull", "vault", "--code")
    check_code(desktop)
    assert (desktop.cwd / ".env").read_text() == "NAME=frozen\n"


def test_the_config_and_the_state_of_a_clone():
    assert config.load(SAMPLES / "config.toml").carry == [".env"]
    state = msgspec.json.decode((SAMPLES / "clone-state.json").read_bytes(), type=CloneState)
    (stamp,) = state.snapshots["feature"].stamps.values()
    assert stamp.work == state.snapshots["feature"].work and state.checkouts[""].key == "feature"


def test_the_bundle_of_a_whole_set_up(desktop):
    desktop.project()
    said = desktop.ccsync("unpack", SAMPLES / "set-up.ccsync", "--setup", "--yes").out
    files = desktop.files()
    assert {b"image", b"pasted", b"saved in /home/sample/code/app\n", b"true\n"} < set(files.values())
    assert "tasks/release/1.json" in files and files["history.jsonl"].count(b"\n") == 2
    assert f"{desktop.claude.as_posix()}/hooks/a.sh" in files["settings.json"].decode()
    assert (desktop.home / "notes/MEMORY.md").exists() and (desktop.cwd / ".claude/settings.local.json").exists()
    assert all(words in said for words in ("notes.txt", "add-json notes", "unencrypted: db"))
