"""What format 4 wrote stays readable. The samples are made up, and must never be written anew.

They are of a repository with no origin. Its branch `spike` was deleted, and then `draft.txt` was stashed. The store in
`forgetting` forgot two sessions. One was pushed again by name, and the other by a machine that had not heard of it.
In `deleting`, one machine deleted a memory and a setting, blanked a secret, and removed a session.
`new-key` has had its passphrase changed, has retired a machine that wrote with the old key afterwards, and has
lost a bundle.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import msgspec
import pytest

from ccsync.machine.clones import CloneState
from ccsync.machine.repositories import Known
from tests.rigs.sessions import memory, write

SAMPLES = Path(__file__).parents[1] / "frozen/format-4"
AFTER_THE_STASH = "log/dd7c5318afddd9f33cd03956d7c16687"


def check_code(computer):
    checkout = computer.home / "code/app"
    status = computer.git("status", "--porcelain", "--branch", at=checkout)
    assert status == "## main\n M main.py\n?? draft.txt\n?? private.txt\n"
    assert computer.git("branch", at=checkout) == "* main\n"
    assert sys.platform == "win32" or (checkout / "private.txt").stat().st_mode & 0o777 == 0o600


def test_the_bundle(desktop):
    desktop.ccsync("unpack", SAMPLES / "bundle.ccsync", "--code", "--clone")
    check_code(desktop)


def test_the_store_with_its_stash_and_its_deleted_branch(desktop, tmp_path):
    store = shutil.copytree(SAMPLES / "store", tmp_path / "store")
    (store / AFTER_THE_STASH).unlink()
    desktop.ccsync("remote", "add", "shelf", store, "--no-encrypt", "--code")
    desktop.ccsync("pull", "shelf", "--all", "--clone")
    check_code(desktop)

    shutil.copy(SAMPLES / "store" / AFTER_THE_STASH, store / AFTER_THE_STASH)
    assert "only set aside there" in desktop.ccsync("pull", "shelf", "--all").out
    check_code(desktop)
    desktop.ccsync("store", "verify", "shelf", "--read-data")
    desktop.ccsync("store", "verify", "shelf", "--rebuild")


def test_the_state_of_a_clone():
    state = msgspec.json.decode((SAMPLES / "clone-state.json").read_bytes(), type=CloneState)
    (stamp,) = state.snapshots["main"].stamps.values()
    assert [each.paths for each in stamp.set_aside] == [("draft.txt",)]
    assert stamp.covers(stamp.gaps[-1][0]) and not stamp.covers(stamp.gaps[-1][0] + 1)


def test_the_last_identity_of_a_project():
    known = msgspec.json.decode((SAMPLES / "repositories.json").read_bytes(), type=Known)
    assert known.travelled["/home/sample/code/app"][0] == "~/code/app"


def test_the_store_that_has_forgotten_sessions(desktop, tmp_path):
    store = shutil.copytree(SAMPLES / "forgetting", tmp_path / "store")
    desktop.ccsync("remote", "add", "shelf", store, "--no-encrypt")
    for option in ("--read-data", "--rebuild"):
        desktop.ccsync("store", "verify", "shelf", option)
        desktop.ccsync("pull", "shelf", "--all")
        assert [session.prompts for session in desktop.sessions().values()] == [["brought back"]]


@pytest.fixture
def deleting(laptop, tmp_path):
    laptop.project()
    laptop.ccsync(
        "remote", "add", "shelf", shutil.copytree(SAMPLES / "deleting/store", tmp_path / "store"), "--no-encrypt"
    )


def test_deletions_an_edit_and_a_removal_reach_a_machine_that_was_behind(laptop, tmp_path, deleting):
    def contents():
        settings = json.loads((laptop.claude / "settings.json").read_text())
        return sorted(each.prompts for each in laptop.sessions().values()), os.listdir(memory(laptop, "")), settings

    earlier = shutil.copytree(SAMPLES / "deleting/earlier", tmp_path / "earlier")
    laptop.ccsync("remote", "add", "earlier", earlier, "--no-encrypt")
    laptop.ccsync("pull", "earlier", "--all", "--setup")
    assert contents()[0] == [["junk"], ["the word is HUNTER2"]] and len(contents()[1]) == len(contents()[2]) == 2
    laptop.ccsync("pull", "shelf", "--all", "--setup")
    assert contents() == ([["the word is *"]], ["kept.md"], {"model": "opus"})
    laptop.ccsync("store", "verify", "shelf", "--rebuild")


@pytest.mark.skipif(sys.platform == "win32", reason="the sample has the paths of Linux")
def test_the_records_tell_what_was_deleted_by_hand(laptop, deleting):
    laptop.ccsync("pull", "shelf", "--all", "--setup")
    records = (SAMPLES / "deleting/records").read_text().replace("/home/sample/.claude", str(laptop.claude))
    write(laptop.claude / "ccsync/records", records.replace("-home-sample-code-app", memory(laptop, "").parent.name))
    memory(laptop, "kept.md").unlink()
    assert "removed: kept.md" in laptop.ccsync("push", "shelf").out


def test_a_consent_that_was_given(laptop, desktop, carry):
    write(laptop.claude / "commands/now.md", "!`date`\n")
    write(desktop.claude / "ccsync/consent.json", (SAMPLES / "consent.json").read_bytes())
    carry(laptop, desktop, "--setup")
    assert "commands/now.md" in desktop.files()


@pytest.mark.skipif(sys.platform == "win32", reason="the sample has the paths of Linux")
def test_where_an_excluded_link_has_led(laptop):
    write(laptop.claude / "ccsync/excluded.json", (SAMPLES / "excluded.json").read_bytes())
    laptop.configure('exclude = ["/home/sample/clients"]')
    laptop.session("begin", project="/home/sample/disk/acme")
    assert laptop.actions("push", "--all") == {}


def test_the_store_with_a_new_key_and_a_loss(desktop, tmp_path):
    store = shutil.copytree(SAMPLES / "new-key", tmp_path / "store")
    desktop.ccsync("remote", "add", "vault", store, env={"CCSYNC_PASSPHRASE": "the second passphrase"})
    assert "cannot be restored" in desktop.ccsync("pull", "vault", "--all", code=3).err
    assert sorted(session.prompts for session in desktop.sessions().values()) == [
        ["from before the new key", "from after it"],
        ["from the lost machine"],
    ]
    rows = desktop.ccsync("status", "vault", "--json", code=None).json["machines"]
    assert [(each["name"], each["version"]) for each in rows[1:]] == [("laptop", "0.2.0")]
