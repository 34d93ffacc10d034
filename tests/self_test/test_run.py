"""`ccsync doctor --self-test`."""

import os
import signal

import pytest

from ccsync.claude.relocation import Relocation
from ccsync.self_test.privacy import without_private
from tests.rigs.macos import make_a_mac
from tests.rigs.ports import LOOPBACK, free_port
from tests.rigs.sessions import write


@pytest.fixture(autouse=True)
def temporary_folder(laptop, monkeypatch):
    """In the home, so that whatever is left there counts as a change to it."""
    folder = laptop.home / "tmp"
    folder.mkdir()
    laptop.env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def self_test(computer, *arguments, code=0):
    done = computer.ccsync("doctor", "--self-test", *arguments, "--json", code=code)
    assert not done.err and done.json["passed"] == (code == 0)
    assert not any(word in done.out for word in ("/", "\\", LOOPBACK, '"ana', " ana", "laptop", "desktop"))
    assert not list((computer.home / "tmp").iterdir())
    return done.json


def test_it_needs_no_remote_and_leaves_the_home_as_it_was(laptop):
    laptop.session("begin")
    before = everything_in(laptop.home)
    assert "The self-test passed." in laptop.installed("doctor", "--self-test").out
    assert {path: data for path, data in everything_in(laptop.home).items() if data} == {
        path: data for path, data in before.items() if data
    }


@pytest.mark.slow
def test_a_folder_store_on_a_mac(laptop, folder_store, monkeypatch):
    make_a_mac(laptop, monkeypatch).session("begin")
    laptop.ccsync("push", "shelf")
    before = everything_in(folder_store)
    assert self_test(laptop, "shelf")["remote"] == "an unencrypted store (a folder)"
    assert everything_in(folder_store) == before


@pytest.mark.slow
def test_a_bucket_is_used_only_below_a_scratch_name(laptop, bucket):
    bucket.add_to(laptop)
    del laptop.env["CCSYNC_PASSPHRASE"]
    before = bucket.objects()
    assert self_test(laptop, "s3")["remote"] == "an encrypted store (another S3)"
    assert bucket.objects() == before and all("ccsync-self-test-" in each.path for each in bucket.requests)


def test_a_machine(laptop, desktop, connect_with):
    desktop.session("real")
    connect_with(laptop, desktop)
    before = everything_in(desktop.home)
    assert self_test(laptop, "desktop")["remote"].endswith("(SSH)")
    assert everything_in(desktop.home) == before


def test_a_config_directory(laptop, desktop):
    desktop.session("real")
    before = everything_in(desktop.home)
    self_test(laptop, f"dir://{desktop.claude.as_posix()}")
    assert everything_in(desktop.home) == before


def test_ctrl_c_cleans_up_although_it_ends_ssh_too(laptop, desktop, connect_with):
    connect_with(laptop, desktop)
    process = laptop.start("doctor", "--self-test", "desktop", start_new_session=True)
    assert any(b"push a new session" in line for line in process.stdout)
    os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 130 and b"ok       clean up" in out and b"ccsync-self-test-" in err
    assert not list(desktop.home.glob("ccsync-self-test-*"))


def test_a_config_directory_that_is_not_there_gets_a_warning(laptop, desktop, connect_with):
    connect_with(laptop, desktop)
    assert self_test(laptop, "ssh://desktop/~/typo")["steps"][0]["result"] == "warning"


def test_a_wrong_copy_fails_and_is_cleaned_up(laptop, folder_store, monkeypatch):
    monkeypatch.setattr(Relocation, "path", lambda relocation, path: path)
    before = everything_in(folder_store)
    *_, failed, cleaned = self_test(laptop, "shelf", code=1)["steps"]
    assert (failed["result"], cleaned["result"]) == ("failed", "ok") and "the transcript" in failed["message"]
    assert everything_in(folder_store) == before


@pytest.mark.slow
def test_what_cannot_be_removed_is_named(laptop, bucket):
    bucket.add_to(laptop)
    bucket.refuse = lambda request: request.method == "DELETE" and "AccessDenied"
    last = self_test(laptop, "s3", code=1)["steps"][-1]
    (name,) = {key.partition("/")[0] for key in bucket.objects()} - {"store.json", "keys"}
    assert name in last["hint"] and bucket.prefix not in last["message"]


def test_a_remote_that_is_not_there_gets_nothing(laptop, desktop, connect_with, tmp_path):
    assert "does not exist" in self_test(laptop, tmp_path / "disk", code=1)["steps"][0]["message"]
    assert not (tmp_path / "disk").exists()
    write(tmp_path / "file", "")
    self_test(laptop, tmp_path / "file", code=1)
    laptop.env["CCSYNC_SSH"] = connect_with(laptop, desktop).ssh_command(port=free_port())
    assert "Connection refused" in self_test(laptop, "desktop", code=1)["steps"][0]["message"]


@pytest.mark.parametrize(
    "text",
    [
        "/Users/x/My SECRET/app: Permission denied",
        r"C:\Users\A SECRET\x: Access is denied",
        "User: arn:aws:iam::123456789012:user/SECRET is not authorized",
        'Could not connect to the endpoint URL: "https://SECRET.r2.cloudflarestorage.com/b"',
        "Could not resolve hostname SECRET: Name or service not known",
        "connect to host SECRET port 22: timed out",
        "SECRET@nas: Permission denied (publickey).",
        "Error when retrieving credentials from custom-process: vault SECRET is locked\n",
        "the key AKIASECRET12345678 is unknown",
        "the bucket known-SECRET does not exist",
    ],
)
def test_nothing_private_is_left_in_a_message(text):
    shared = without_private(text, ["known-SECRET"])
    assert "SECRET" not in shared and "1234" not in shared and len(shared) > 15
