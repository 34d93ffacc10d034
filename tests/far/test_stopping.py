"""Either end may die or fall asleep."""

import itertools
import signal

import psutil
import pytest

from tests.rigs.sessions import write
from tests.rigs.waiting import until

# The far side notes its pid, and waits before it lands anything for as long as ~/wait is there.
HALTS = """
import os, pathlib, time
from ccsync.machine.commit import Commit
def check(commit, real=Commit._check):
    pathlib.Path.home().joinpath("pid.new").write_text(str(os.getpid()))
    os.rename(pathlib.Path.home() / "pid.new", pathlib.Path.home() / "pid")
    while pathlib.Path.home().joinpath("wait").exists():
        time.sleep(0.02)
    real(commit)
Commit._check = check
"""


@pytest.fixture
def halted(laptop, desktop, connect_with):
    """A push in mid-commit: its session, and the processes at its two ends."""
    desktop.project()
    session = laptop.session("begin")
    connect_with(laptop, desktop)
    desktop.install_ccsync(HALTS)
    laptop.configure("timeout = 3")
    write(desktop.home / "wait", "")
    near = laptop.start("push", "desktop")
    until((desktop.home / "pid").exists, 60)
    yield session, near, psutil.Process(int((desktop.home / "pid").read_text()))
    near.kill()


def leftovers(computer):
    return list(itertools.chain(computer.claude.rglob(".ccsync-*"), computer.claude.glob("ccsync/lease-*")))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGSTOP", "SIGKILL", "SIGINT"])
def test_the_far_side_leaves_when_the_near_side_has(how, halted, laptop, desktop):
    session, near, far = halted
    near.send_signal(getattr(signal, how))
    if how != "SIGSTOP":
        near.communicate(timeout=30)
    (desktop.home / "wait").unlink()
    until(lambda: not far.is_running() or far.status() == psutil.STATUS_ZOMBIE, 30)
    assert not desktop.sessions() and not leftovers(desktop)
    if how == "SIGSTOP":
        near.send_signal(signal.SIGCONT)
        assert b"lost the connection to desktop" in near.communicate(timeout=30)[1]
    assert laptop.actions("push", "desktop") == {session.id: "created"}


@pytest.mark.slow
def test_a_far_side_that_is_killed_is_named_and_holds_nothing_up(halted, laptop, desktop):
    session, near, far = halted
    far.kill()
    (desktop.home / "wait").unlink()
    assert b"lost the connection to desktop" in near.communicate(timeout=30)[1] and near.returncode == 1
    done = laptop.ccsync("push", "desktop")
    assert "Waiting" not in done.err and session.id in desktop.sessions() and not leftovers(desktop)
