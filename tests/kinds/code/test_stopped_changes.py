"""A checkout is changed whole or not at all, also when git fails or the run is killed."""

import signal

import pytest

from tests.kinds.code.checkouts import TOP, edit, edits, git, read, state, wrapped_git
from tests.rigs.sessions import write

# The steps of a change, in their order, as patterns for git's arguments.
STEPS = {
    "objects": '*" pack-objects "*',
    "files": '*" read-tree -m -u "*',
    "index": '*" read-tree --reset "*',
    "branches": '*" update-ref -m ccsync --stdin "*',
    "head": '*" symbolic-ref -m "*',
}
REAL_BYTES = '*" cat-file blob "*'  # between the files and the index, if git does not see all of one


def leftovers(computer):
    """Returns the locks and the temporary files in `.git`."""
    found = [path for path in (computer.cwd / ".git").rglob("*") if path.is_file()]
    return [path for path in found if path.suffix == ".lock" or path.name.startswith(("ccsync", "tmp_"))]


def kill_a_pull(computer, step):
    pid_file = computer.home / "pid"
    process = computer.start(
        "pull", "hub", env=wrapped_git(computer, STEPS.get(step, REAL_BYTES), f"kill -9 $(cat {pid_file}); exit 1")
    )
    pid_file.write_text(str(process.pid))
    process.communicate(timeout=120)
    assert process.returncode == -signal.SIGKILL


@pytest.fixture
def before(laptop, desktop, edited):
    """The desktop's state, while the laptop's work waits in the hub."""
    laptop.ccsync("push", "hub")
    return state(desktop)


@pytest.mark.parametrize("step", ["files", "head"])
def test_a_change_is_rolled_back_if_git_fails(step, laptop, desktop, before):
    once = f"mkdir {desktop.home}/failed 2>/dev/null && echo 'fatal: disk full' >&2 && exit 128"
    assert "disk full" in desktop.ccsync("pull", "hub", code=3, env=wrapped_git(desktop, STEPS[step], once)).err
    assert state(desktop) == before and git(desktop, "branch") == "* main" and not leftovers(desktop)
    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop)


@pytest.mark.parametrize(
    "step", [step if step == "index" else pytest.param(step, marks=pytest.mark.slow) for step in STEPS]
)
def test_the_next_run_finishes_after_a_kill(step, laptop, desktop, before):
    kill_a_pull(desktop, step)
    assert leftovers(desktop)
    desktop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop) and not leftovers(desktop)
    git(desktop, "fsck")


@pytest.mark.slow
def test_a_half_changed_checkout_is_never_sent(laptop, desktop, before):
    sent = state(laptop)
    kill_a_pull(desktop, "branches")
    desktop.ccsync("push", "hub")
    laptop.ccsync("pull", "hub")
    assert state(desktop) == state(laptop) == sent and not leftovers(desktop)


@pytest.mark.slow
def test_undo_takes_back_a_run_that_was_killed(desktop, before):
    kill_a_pull(desktop, "branches")
    desktop.ccsync("undo")
    assert state(desktop) == before and not leftovers(desktop)


@pytest.mark.slow
def test_an_edit_after_the_kill_stays(desktop, before):
    kill_a_pull(desktop, "index")
    write(desktop.cwd / "base.txt", "typed after the kill")
    assert "base.txt collide" in desktop.ccsync("pull", "hub", code=3).err
    assert read(desktop) == "typed after the kill" and not leftovers(desktop)


@pytest.mark.slow
def test_what_was_staged_after_the_kill_stays_and_the_finish_is_told(desktop, before):
    kill_a_pull(desktop, "index")
    (desktop.cwd / ".git/index.lock").unlink()
    write(desktop.cwd / "mine.txt", "only staged")
    git(desktop, "reset --hard", "add mine.txt")
    write(desktop.cwd / "mine.txt", "on disk")
    assert "now on feature" in desktop.ccsync("pull", "hub", "--no-code").err
    assert (git(desktop, "show :mine.txt"), read(desktop, "mine.txt")) == ("only staged", "on disk")


@pytest.mark.parametrize("stop", ["failure", pytest.param("kill", marks=pytest.mark.slow)])
def test_what_git_does_not_see_outlasts_a_stop(stop, laptop, desktop, session):
    write(desktop.cwd / ".git/info/attributes", "base.txt filter=strip\n")
    desktop.git("config", "filter.strip.clean", "sed /^RESULT/d")
    path = write(desktop.cwd / "base.txt", read(desktop) + "RESULT\n")
    path.chmod(0o600)
    edit(laptop, TOP, "laptop")
    laptop.ccsync("push", "hub")
    if stop == "kill":
        kill_a_pull(desktop, "real bytes")
    else:
        once = f"mkdir {desktop.home}/failed 2>/dev/null && exit 128"
        desktop.ccsync("pull", "hub", code=3, env=wrapped_git(desktop, REAL_BYTES, once))
        assert (edits(desktop), path.stat().st_mode & 0o777) == (["RESULT"], 0o600)
    desktop.ccsync("pull", "hub")
    assert (edits(desktop), path.stat().st_mode & 0o777) == (["laptop", "RESULT"], 0o600)
