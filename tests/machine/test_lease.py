"""Runs that meet at one destination."""

import contextlib
import os
import subprocess
import sys
import time

import pytest

from ccsync.files.connect import connect_sftp
from ccsync.files.interface import Write
from ccsync.files.ssh import Address
from ccsync.machine import lease
from ccsync.machine.commit import Commit
from tests.rigs.sessions import write


def leases(computer):
    return list(computer.claude.glob("ccsync/lease-*"))


def test_runs_on_one_machine_do_not_collide(laptop, desktop, shared):
    shared[0].say("more")
    laptop.ccsync("push", "shelf")
    runs = [desktop.start("pull", "shelf") for _ in range(3)]
    said = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert sum(b"appended" in each for each in said) == 1 and shared[1].prompts == ["begin", "more"]


@pytest.mark.slow
def test_pushes_from_several_machines_append_a_turn_once(laptop, desktop, shared, computer, connect_with, folder_store):
    connect_with(laptop, desktop, sftp_only=True)
    third = computer("third", "cy")
    third.project()
    third.env["CCSYNC_SSH"] = laptop.env["CCSYNC_SSH"]
    third.ccsync("remote", "add", "shelf", folder_store, "--no-encrypt")
    for number in range(3):
        shared[0].say(f"turn {number}")
        laptop.ccsync("push", "shelf")
        third.ccsync("pull", "shelf")
        runs = [laptop.start("push", "desktop"), third.start("push", "desktop"), desktop.start("pull", "shelf")]
        said = [run.communicate()[0] for run in runs]
        assert [run.returncode for run in runs] == [0, 0, 0] and sum(b"appended" in each for each in said) == 1
    assert shared[1].prompts == shared[0].prompts and not leases(desktop)


@pytest.mark.parametrize("over_sftp", [False, True])
def test_a_second_run_waits_until_the_holder_is_dead(over_sftp, laptop, desktop, shared, request):
    shared[0].say("more")
    laptop.ccsync("push", "shelf")
    if over_sftp:
        request.getfixturevalue("connect_with")(laptop, desktop, sftp_only=True)
    held = write(desktop.claude / "ccsync/lease-0123-4567", "")

    waiting = laptop.start("push", "desktop") if over_sftp else desktop.start("pull", "shelf")

    said = next(line for line in waiting.stderr if b"Waiting for another ccsync run" in line)
    assert b"If it has asked a question, answer that in its terminal." in said
    assert waiting.poll() is None and shared[1].prompts == ["begin"]
    os.utime(held, (time.time() - lease.EXPIRY_SECONDS - 5,) * 2)
    waiting.communicate(timeout=30)
    assert waiting.returncode == 0 and shared[1].prompts == ["begin", "more"] and not leases(desktop)


def test_a_run_that_was_paused_and_replaced_writes_no_more(laptop, desktop, shared, monkeypatch):
    shared[0].say("more")
    laptop.ccsync("push", "shelf")
    real = Commit._write_journal

    def pause(commit):
        for each in leases(desktop):
            each.unlink()
        real(commit)

    monkeypatch.setattr(Commit, "_write_journal", pause)
    assert "this run was paused" in desktop.refused("pull", "shelf")


def test_the_lease_is_renewed_while_the_only_channel_is_busy(laptop, desktop, connect_with, monkeypatch):
    monkeypatch.setattr(lease, "_RENEWAL_SECONDS", 0.01)
    connect_with(laptop, desktop, sftp_only=True)
    os.environ.update(laptop.env)

    def until_renewed_twice():
        (path,) = desktop.home.glob("lease-*")
        size = path.stat().st_size
        for _ in range(2000):
            if path.stat().st_size > size + 2:
                return
            time.sleep(0.005)
            yield bytes(1 << 16)
        raise AssertionError("the renewals wait behind the transfer")

    with contextlib.closing(connect_sftp(Address("desktop"), 30)) as files:
        files._unopened = 0  # as on Windows, whose `ssh` cannot share a connection
        held = lease.Lease(files, str(desktop.home), "desktop", "ab")
        held.acquire(0)
        assert files.write([Write(str(desktop.home / "large"), until_renewed_twice)]) == [None]
        held.release()


@pytest.mark.slow
def test_a_lock_dies_with_its_process(desktop, shared):
    (lock,) = (folder / "lock" for folder in desktop.home.rglob("ccsync/state/*"))
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        waiting = desktop.start("pull", "shelf")
        assert b"Waiting" in waiting.stderr.readline()
        assert waiting.poll() is None
        holder.kill()
    waiting.communicate(timeout=30)
    assert waiting.returncode == 0
