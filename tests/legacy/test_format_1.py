"""What format 1 wrote stays readable. The samples are made up, and must never be written anew."""

import os
import shutil
from pathlib import Path

import pytest

from ccsync import config
from ccsync.cache import Cache
from ccsync.files.local import LocalFiles
from ccsync.machine.journal import FileEntry, read_run
from ccsync.machine.sync_state import SyncState
from ccsync.model.place import Place

SAMPLES = Path(__file__).parents[1] / "frozen/format-1"
SESSION = "11111111-1111-4111-8111-111111111111"
PROMPTS = ["first", "use a tool", "typed"]


def check_restored(computer):
    session, files = computer.find(SESSION), computer.files()
    assert (session.prompts, session.name) == ([*PROMPTS, "on the laptop"], "frozen")
    assert session.project == str(computer.cwd) and b"Done, in /home/me/code/app." in session.data
    assert (session.folder / "tool-results/out.txt").read_text() == "saved in /home/me/code/app\n"
    assert (session.folder / "subagents/agent-a1.jsonl").exists()
    assert (session.path.parent / "memory/MEMORY.md").read_text() == "- remembered\n"
    assert files["CLAUDE.md"] == b"Be brief.\n" and files[f"file-history/{SESSION}/0123abcd@v1"] == b"print('v1')\n"
    assert {f"tasks/{SESSION}/1.json", "plans/plan-11111111.md", "history.jsonl"} <= files.keys()


@pytest.fixture
def store(desktop, tmp_path):
    desktop.project()
    desktop.ccsync("remote", "add", "vault", shutil.copytree(SAMPLES / "store", tmp_path / "store"))


def test_the_bundle(desktop):
    desktop.project()
    desktop.ccsync("unpack", SAMPLES / "bundle.ccsync", "--setup")
    check_restored(desktop)


@pytest.mark.parametrize("rebuilt", [False, True])
def test_the_store_with_its_delta_and_its_fork(rebuilt, desktop, store):
    desktop.ccsync("store", "verify", "vault", "--rebuild" if rebuilt else "--read-data")
    desktop.ccsync("pull", "vault", "--all", "--setup")
    check_restored(desktop)
    (fork,) = (session for session in desktop.sessions().values() if session.id != SESSION)
    assert (fork.id, fork.prompts) == ("eabc43ad-59ea-50ee-b6b7-6d7f167c928a", [*PROMPTS, "on the desktop"])


@pytest.mark.slow
def test_the_turns_in_its_log_are_still_known_as_the_same(desktop, store):
    desktop.ccsync("unpack", SAMPLES / "bundle.ccsync")
    assert desktop.actions("push", "vault") == {SESSION: "unchanged"}


@pytest.mark.slow
@pytest.mark.parametrize("command", [["unpack", SAMPLES / "bundle.ccsync"], ["pull", "vault"]])
def test_the_code(command, desktop, store):
    desktop.git("init")
    desktop.ccsync(*command, "--code")
    assert desktop.git("status", "--porcelain") == "?? new.py\n" and (desktop.cwd / "main.py").read_text() == "one\n"


@pytest.mark.slow
def test_the_config_and_the_state(desktop, store):
    assert config.load(SAMPLES / "config.toml").remotes["vault"].encrypt
    shutil.copy(SAMPLES / "state/key", next(desktop.home.rglob("state/*/keys/*")))
    desktop.ccsync("store", "verify", "vault", env={"CCSYNC_PASSPHRASE": None})

    entries = read_run(SAMPLES / "state")
    assert len(entries) == (SAMPLES / "state/journal").read_bytes().count(b'{"type"')
    assert any(isinstance(entry, FileEntry) and entry.path.endswith(f"{SESSION}.jsonl") for entry in entries)

    shutil.copytree(SAMPLES / "state", desktop.claude / "ccsync")
    base = Place("windows" if os.name == "nt" else "posix", "", str(desktop.claude), "")
    notes = SyncState(LocalFiles(), base, Cache(desktop.home / "cache"), problems=[])
    assert notes.arrivals()[SESSION][0].source.machine == "laptop"
    assert notes.file_record("/Users/me/.claude/projects/-Users-me-code-app/memory/MEMORY.md").lineage.mark


@pytest.mark.slow
def test_a_key_file_without_a_checksum_is_checked_with_the_passphrase(desktop, store, tmp_path):
    verify, (key,) = ("store", "verify", "vault", "--read-data"), tmp_path.glob("store/keys/*")
    assert desktop.ccsync(*verify, "--json", env={"CCSYNC_PASSPHRASE": None}).json["unchecked_keys"] == [key.name]
    key.write_bytes(key.read_bytes()[:-1] + b"?")
    assert "is damaged" in desktop.ccsync(*verify, code=1).err


@pytest.mark.slow
def test_a_change_of_passphrase_raises_its_number(desktop, store, tmp_path):
    assert (tmp_path / "store/store.json").read_bytes() == (SAMPLES / "store/store.json").read_bytes()
    said = desktop.ccsync("store", "passwd", "vault", env={"CCSYNC_NEW_PASSPHRASE": "another long passphrase"}).err
    assert "Upgrade it on laptop, and" in " ".join(said.split())
    assert (tmp_path / "store/store.json").read_text() == '{"format": 4}\n'
