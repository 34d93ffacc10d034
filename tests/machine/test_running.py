"""Sessions that are in use, and runs that meet."""

import os
import subprocess
import sys
import time

import pytest

from ccsync.machine.commit import Commit
from ccsync.store.store import Store
from tests.rigs.sessions import write


@pytest.fixture(params=["here", "over SSH", "over SFTP alone"])
def send(request, laptop, desktop, carry):
    if request.param == "here":
        return lambda code=0: carry(laptop, desktop, code=code)
    request.getfixturevalue("connect")(laptop, desktop, sftp_only="SFTP" in request.param)
    return lambda code=0: laptop.actions("push", "desktop", code=code)


def test_a_running_session_is_skipped_and_the_others_go(laptop, shared, send):
    ours, theirs = shared
    registration, other = theirs.running(), laptop.session("another")
    ours.say("more")
    assert send(code=3) == {ours.id: "skipped", other.id: "created"}
    assert theirs.prompts == ["begin"]
    registration.unlink()
    assert send()[ours.id] == "appended"


def test_what_a_crash_or_a_reused_pid_left_does_not_block(desktop, shared, send):
    ours, theirs = shared
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        ended.wait()
    theirs.running(ended.pid)
    theirs.running(os.getpid(), startedAt=1_000_000, procStart="1")
    write(desktop.claude / "sessions/7.json", "{torn")
    ours.say("more")
    assert send() == {ours.id: "appended"}


def test_a_fork_waits_for_a_running_half(laptop, desktop, shared, carry):
    for session in shared:
        session.say("its own way")
    shared[1].running()
    before = desktop.files()
    assert set(carry(laptop, desktop, code=3).values()) == {"skipped"}
    assert desktop.files() == before


def test_a_transcript_that_grows_during_a_push_gives_whole_lines(laptop, desktop, carry, monkeypatch):
    session = laptop.session("begin")
    session.running()
    late, real = session.record("user", "late"), Store.add
    session.append(late[:30])
    with monkeypatch.context() as patch:
        patch.setattr(Store, "add", lambda *arguments: (session.append(late[30:]), real(*arguments))[1])
        carry(laptop, desktop)
    assert desktop.find(session.id).prompts == ["begin"]
    carry(laptop, desktop)
    assert desktop.find(session.id).prompts == ["begin", "late"]


def test_a_destination_that_changes_after_the_plan_is_left_alone(laptop, desktop, shared, carry, monkeypatch):
    ours, theirs = shared
    ours.say("more")
    real = Commit.run
    monkeypatch.setattr(Commit, "run", lambda *arguments: (theirs.say("meanwhile"), real(*arguments))[1])
    assert carry(laptop, desktop, code=3) == {ours.id: "skipped"}
    assert theirs.prompts == ["begin", "meanwhile"]


def test_runs_at_once_do_not_collide(laptop, desktop, shared):
    shared[0].say("more")
    laptop.ccsync("push", "shelf")
    runs = [desktop.start("pull", "shelf") for _ in range(3)]
    said = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert sum(b"appended" in each for each in said) == 1 and shared[1].prompts == ["begin", "more"]


def test_a_lock_dies_with_its_process(laptop, shared):
    (lock,) = (folder / "lock" for folder in laptop.home.rglob("ccsync/state/*"))
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        waiting = laptop.start("push", "shelf")
        assert b"Waiting" in waiting.stderr.readline()
        time.sleep(0.1)
        assert waiting.poll() is None
        holder.kill()
    waiting.communicate(timeout=30)
    assert waiting.returncode == 0
