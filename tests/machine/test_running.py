"""Sessions that are in use."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ccsync.machine.commit import Commit
from ccsync.store.writer import StoreWriter
from tests.rigs.needs import need
from tests.rigs.sessions import line, write


@pytest.fixture(params=["here", "over SSH", "over SFTP alone"])
def send(request, laptop, desktop, carry):
    if request.param == "here":
        return lambda code=0: carry(laptop, desktop, code=code)
    request.getfixturevalue("connect_with")(laptop, desktop, sftp_only="SFTP" in request.param)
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
    late, real = session.record("user", "late"), StoreWriter.add
    session.append(late[:30])
    with monkeypatch.context() as patch:
        patch.setattr(StoreWriter, "add", lambda *arguments: (session.append(late[30:]), real(*arguments))[1])
        carry(laptop, desktop)
    assert desktop.find(session.id).prompts == ["begin"]
    carry(laptop, desktop)
    assert desktop.find(session.id).prompts == ["begin", "late"]


def test_a_destination_that_keeps_changing_is_left_alone(laptop, desktop, shared, carry, monkeypatch):
    ours, theirs = shared
    ours.say("more")
    real = Commit.run
    monkeypatch.setattr(Commit, "run", lambda *arguments: (theirs.say("meanwhile"), real(*arguments))[1])
    assert carry(laptop, desktop, code=3) == {ours.id: "skipped"}
    assert set(theirs.prompts) == {"begin", "meanwhile"}


def test_an_entry_of_another_host_is_an_open_session_however_old(laptop, desktop, shared, send):
    need(sys.platform != "linux" or Path("/etc/machine-id").read_text().strip(), "a machine id")
    if sys.platform != "linux":
        pytest.skip("only Linux entries name their host")
    ours, theirs = shared
    namespace = os.readlink("/proc/self/ns/pid")  # the first namespace has the same number on every host
    entry = theirs.running(4_000_000, procStart="1", pidDomain=f"linux:{'ab' * 16}:{namespace}")
    os.utime(entry, (time.time() - 30 * 86_400,) * 2)
    ours.say("more")
    assert send(code=3) == {ours.id: "skipped"}
    assert str(entry) in desktop.ccsync("resume", ours.id, code=1).err
    entry.unlink()
    assert send() == {ours.id: "appended"}


def cleared(computer):
    now = datetime.now(UTC).isoformat()
    session = computer.session()
    echo = json.loads(session.record("user", "<command-name>/clear</command-name>")) | {"timestamp": now}
    return session.append(line(**echo)).say("after the clear")


def test_the_session_that_a_live_client_began_with_clear_is_open(laptop, desktop, shared, carry, send):
    registration = shared[1].running()  # it still names the session from before
    after, unrelated = cleared(desktop), desktop.session("begun in another way")
    carry(desktop, laptop)
    from_the_laptop = cleared(laptop)
    for session in (after, unrelated):
        laptop.find(session.id).say("more")

    done = send(code=3)
    assert (done[after.id], done[unrelated.id]) == ("skipped", "appended")
    from_the_laptop.say("more")
    assert send(code=3)[from_the_laptop.id] == "appended"
    registration.unlink()
    assert send()[after.id] == "appended"


def test_a_source_that_is_rewritten_during_a_push_stores_nothing_wrong(laptop, desktop, shared, carry, monkeypatch):
    ours, real = shared[0], StoreWriter.add
    before = ours.data
    ours.say("first")

    def rewrite_and_add(*arguments):
        write(ours.path, before)
        ours.say("other")
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(StoreWriter, "add", rewrite_and_add)
        assert "changed while it was being read" in laptop.ccsync("push", "shelf", code=1).err
    carry(laptop, desktop)
    assert shared[1].prompts == ["begin", "other"]
