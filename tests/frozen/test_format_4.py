"""What format 4 wrote stays readable. The samples are made up, and must never be written anew.

They are of a repository with no origin. Its branch `spike` was deleted, and then `draft.txt` was stashed.
"""

import shutil
import sys
from pathlib import Path

import msgspec

from ccsync.machine.clones import CloneState
from ccsync.machine.repositories import Known

SAMPLES = Path(__file__).parent / "format-4"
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
