"""Whatever happens between the append and the reload, a later resume of the real client shows the turns."""

import itertools
import shutil
import signal
from pathlib import Path

import pytest

from tests.rigs.needs import OUTER_ENVIRONMENT, need, need_program
from tests.rigs.real_client import text
from tests.rigs.sessions import write
from tests.rigs.waiting import until
from tests.service.scenes import (
    check_now,
    go_on,
    go_on_after_halt,
    halt_at,
    halted,
    has,
    judge,
    pull_until,
    reloading,
    windows_of,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def appended(laptop, desktop, client, left_open):
    """A window whose catch-up has appended the desktop's turn, and has halted before the reload."""
    terminal = left_open()
    halt_at(laptop, "load")
    go_on(desktop, client, terminal.session_id)
    desktop.ccsync("push")
    check_now(laptop, terminal.session_id)
    until(lambda: halted(laptop))
    assert has(laptop, "DESKTOP-ANSWER")
    terminal.client.script([])
    return terminal


def use(terminal, how):
    if how == "a prompt":
        terminal.send("typed too early")
        terminal.wait_for("has newer turns")
    elif how == "/rename":
        terminal.send("/rename renamed")
        until(lambda: has(terminal.computer, '"customTitle":"renamed"'))
    elif how == "/resume":
        terminal.send(f"/resume {terminal.session_id}")
        terminal.wait_for("DESKTOP-ANSWER")


@pytest.mark.parametrize(
    ("first", "leaving"),
    [
        ("nothing", "/exit"),
        ("nothing", "SIGTERM"),
        ("nothing", "SIGHUP"),
        ("/resume", "/exit"),
        ("a prompt", "/exit"),
        ("a prompt", "SIGKILL"),
        ("/rename", "/exit"),
    ],
)
def test_each_way_of_leaving(laptop, client, appended, first, leaving):
    session_id = appended.session_id
    use(appended, first)
    if leaving == "/exit":
        appended.quit()
    else:
        appended.process.send_signal(signal.Signals[leaving])

    until(lambda: not windows_of(laptop))
    go_on_after_halt(laptop)
    assert not appended.client.requests
    assert "DESKTOP-ANSWER" in judge(laptop, client, session_id)
    assert len(laptop.sessions()) == 1 and not reloading(laptop)
    assert first != "/rename" or laptop.find(session_id).name == "renamed"


def test_a_prompt_just_before_the_reload_makes_it_start_over(laptop, appended):
    use(appended, "a prompt")
    appended.wait_until("idle")
    go_on_after_halt(laptop)
    appended.wait_for("DESKTOP-ANSWER")
    until(lambda: not reloading(laptop))
    assert "DESKTOP-ANSWER" in appended.say("", "THIRD-ANSWER")


def test_after_a_power_cut_the_next_window_has_the_turns(laptop, window, appended):
    session_id = appended.session_id
    use(appended, "a prompt")
    until(lambda: has(laptop, "has newer turns"))
    appended.process.suspend()
    laptop.end_background_work()
    appended.process.kill()
    go_on_after_halt(laptop)

    terminal = window(laptop, "--resume", session_id)

    terminal.wait_for("DESKTOP-ANSWER")
    until(lambda: not reloading(laptop))
    assert "DESKTOP-ANSWER" in terminal.say("and now?", "THIRD-ANSWER")


def test_a_catch_up_that_is_killed_at_each_step(laptop, desktop, client, left_open):
    terminal = left_open()
    session_id = terminal.session_id
    for step in itertools.count():
        halt_at(laptop, step)
        desktop.find(session_id).say(f"prompt {step}", f"<ANSWER-{step}>")
        desktop.ccsync("push", "--no-code")

        def is_done(words=f"<ANSWER-{step}>"):
            return words in terminal.screen and not reloading(laptop)

        until(lambda: halted(laptop) or is_done(), what=lambda: terminal.screen)
        if not halted(laptop):
            (laptop.home / "halt-at").unlink(missing_ok=True)
            (laptop.home / "halted").unlink(missing_ok=True)
            break
        laptop.service.kill()
        until(is_done, what=lambda: terminal.screen)

    terminal.process.kill()
    seen = judge(laptop, client, session_id)
    assert step > 10 and all(f"<ANSWER-{each}>" in seen for each in range(step + 1)) and len(laptop.sessions()) == 1


def older_client():
    installed = OUTER_ENVIRONMENT.get("CCSYNC_TEST_OLD_CLIENTS")
    need(installed, "the old clients, which .ci/run installs")
    return [need_program("node"), Path(installed, "node_modules/c2/cli.js")]


@pytest.mark.parametrize("cause", ["no plugin", "a changed API", "an older client"])
def test_without_the_plugin_the_first_prompt_is_stopped_and_both_ways_are_kept(
    laptop, desktop, client, left_open, cause
):
    def spoil_the_plugin():
        script = laptop.claude / "skills/ccsync/hooks/ccsync.js"
        if cause == "no plugin":
            shutil.rmtree(script.parents[1])
        elif cause == "a changed API":
            write(script, script.read_text().replace("process.open", "process.begin"))

    terminal = left_open(prepare=spoil_the_plugin, client_command=older_client() if "older" in cause else None)
    (session_id,) = [each for each, session in laptop.sessions().items() if b"FIRST-ANSWER" in session.data]
    go_on(desktop, client, session_id)
    desktop.ccsync("push")
    terminal.client.script([[text("LAPTOP-ANSWER")]])

    terminal.send("and now?")

    terminal.wait_for(f"quit and run `ccsync resume {session_id[:8]}`")
    assert not terminal.client.requests and not has(laptop, "DESKTOP-ANSWER")
    terminal.press("C-u")
    terminal.send("and now, again?")
    terminal.wait_for("LAPTOP-ANSWER")
    pull_until(desktop, "LAPTOP-ANSWER")
    terminal.process.terminate()
    terminal.wait_for("ENDED")
    until(lambda: len([each for each in laptop.sessions().values() if b"FIRST-ANSWER" in each.data]) == 2)
    laptop.wait_until_idle()
    (fork_id,) = [each for each, session in laptop.sessions().items() if b"LAPTOP-ANSWER" in session.data]
    assert "DESKTOP-ANSWER" in judge(laptop, client, session_id) and "LAPTOP-ANSWER" in judge(laptop, client, fork_id)
