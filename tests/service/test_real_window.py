"""The interactive client with the plugin, on a laptop whose lid is closed while the desktop goes on."""

import signal
import subprocess
import threading

import pytest

from ccsync.service.plugin_folder import SOURCE
from tests.rigs.real_client import ALLOW_TOOLS, history_is_intact, shown, text, tool
from tests.rigs.sessions import write
from tests.rigs.waiting import until
from tests.service.scenes import (
    CAN_HALT,
    check_now,
    go_on,
    go_on_after_halt,
    halt_at,
    halted,
    has,
    judge,
    pull_until,
)

slow = pytest.mark.slow


def test_the_client_accepts_the_plugin(laptop, client):
    command = [*client.command, "plugin", "validate", "--strict", SOURCE]
    done = subprocess.run(command, env=laptop.env | client.prepare(laptop), capture_output=True, text=True)
    assert done.returncode == 0 and "session.load" in done.stdout, done.stdout + done.stderr


@slow
def test_an_idle_window_gets_the_turns_and_the_code_and_keeps_its_draft(laptop, desktop, client, left_open):
    terminal = left_open()
    before = terminal.client.requests[-1]
    terminal.type("half a thought")
    go_on(desktop, client, terminal.session_id)
    write(desktop.cwd / "main.py", "the desktop's\n")
    desktop.ccsync("push")

    terminal.wait_for("Caught up with desktop")

    assert all(words in terminal.screen for words in ("DESKTOP-ANSWER", "half a thought", "Code updated"))
    assert (laptop.cwd / "main.py").read_text() == "the desktop's\n"
    laptop.wait_until_idle()
    assert "DESKTOP-ANSWER" in terminal.say("", "THIRD-ANSWER")
    assert history_is_intact(before, terminal.client.requests[-1])
    session_id = terminal.session_id
    terminal.quit()
    assert all(words in judge(laptop, client, session_id) for words in ("DESKTOP-ANSWER", "THIRD-ANSWER"))
    assert desktop.actions("pull") == {session_id: "appended"}


@slow
def test_a_prompt_typed_on_waking_is_given_back(laptop, desktop, client, left_open):
    terminal = left_open()
    terminal.type("and now?")
    terminal.client.script([])
    service = laptop.service
    service.suspend()
    go_on(desktop, client, terminal.session_id)
    desktop.ccsync("push")
    threading.Timer(0.5, service.resume).start()

    terminal.press("Enter")

    terminal.wait_for("Caught up with desktop")
    assert not terminal.client.requests
    laptop.wait_until_idle()
    seen = terminal.say("", "THIRD-ANSWER")
    assert "DESKTOP-ANSWER" in seen and "and now?" in seen


@slow
@pytest.mark.parametrize("typed", ["/compact", "!echo hello"])
def test_what_passes_no_hook_is_stopped_by_the_plugin(laptop, desktop, client, left_open, typed):
    terminal = left_open()
    terminal.client.script([])
    terminal.type(typed[0])
    terminal.type(typed[1:])
    go_on(desktop, client, terminal.session_id)
    halt_at(laptop, 0)
    desktop.ccsync("push")
    check_now(laptop, terminal.session_id)
    until(lambda: halted(laptop))

    terminal.press("Enter")

    terminal.wait_for("desktop has newer turns")
    terminal.wait_until("idle")
    go_on_after_halt(laptop)
    terminal.wait_for("DESKTOP-ANSWER")
    assert not terminal.client.requests and not has(laptop, "isCompactSummary")
    assert len(laptop.sessions()) == (2 if typed.startswith("!") else 1)  # the shell has run, and that is kept


@slow
def test_a_catch_up_never_undoes_a_rewind(laptop, desktop, client, left_open):
    terminal = left_open()
    terminal.say("a wrong turn", "SECOND-ANSWER")
    pull_until(desktop, "SECOND-ANSWER")
    terminal.send("/rewind")
    terminal.wait_until("waiting")
    terminal.press("Up")
    terminal.press("Enter")
    terminal.wait_for("Restore conversation")
    terminal.press("Enter")
    terminal.wait_until("idle")
    go_on(desktop, client, terminal.session_id)
    desktop.ccsync("push")
    check_now(laptop, terminal.session_id)
    terminal.wait_for("behind desktop; you have rewound here")
    session_id = terminal.session_id
    terminal.press("Enter")
    terminal.wait_for("that would undo your /rewind")
    terminal.wait_until("idle")

    seen = terminal.say("", "THIRD-ANSWER")

    assert "FIRST-ANSWER" in seen and "SECOND-ANSWER" not in seen and "DESKTOP-ANSWER" not in seen
    terminal.wait_for("Both are kept")
    terminal.quit()
    assert "DESKTOP-ANSWER" in judge(laptop, client, session_id)


@slow
@pytest.mark.parametrize("way", ["the hooks ask", "the desktop pushes", "the laptop pulls"])
def test_over_ssh(laptop, desktop, client, connect, left_open, way):
    def use_the_desktop():
        connect(desktop, laptop)
        connect(laptop, desktop)
        if way == "the hooks ask":
            laptop.ccsync("hooks", "install", "desktop", env=CAN_HALT)
            desktop.session("makes the checkout known")

    terminal = left_open(prepare=use_the_desktop)
    session_id = terminal.session_id
    go_on(desktop, client, session_id)
    if way == "the desktop pushes":
        assert desktop.actions("push", "laptop") == {session_id: "queued"}
    elif way == "the laptop pulls":
        assert laptop.actions("pull", "desktop") == {session_id: "queued"}

    terminal.wait_for("Caught up with desktop")

    laptop.wait_until_idle()
    assert "DESKTOP-ANSWER" in terminal.say("and now?", "THIRD-ANSWER")
    terminal.quit()
    assert "DESKTOP-ANSWER" in judge(laptop, client, session_id)
    assert sum(b"FIRST-ANSWER" in each.data for each in laptop.sessions().values()) == 1
    assert not (laptop.claude / "ccsync/inbox").exists()


@slow
def test_a_window_with_background_work_only_says_that_it_is_behind(laptop, desktop, client, left_open):
    terminal = left_open(*ALLOW_TOOLS)
    server = tool("Bash", command="until [ -e ~/done ]; do sleep 0.2; done", run_in_background=True)
    terminal.client.script([[server], [text("STARTED")], [text("IT-ENDED")]])
    terminal.send("start the server")
    pull_until(desktop, "STARTED")
    go_on(desktop, client, terminal.session_id)
    desktop.ccsync("push")
    check_now(laptop, terminal.session_id)

    terminal.wait_for("behind desktop; it has work in the background")
    assert not has(laptop, "DESKTOP-ANSWER")

    write(laptop.home / "done", "")
    terminal.wait_for("Caught up with desktop")
    assert "DESKTOP-ANSWER" in terminal.screen and has(laptop, "IT-ENDED")


@slow
def test_a_lid_closed_at_a_permission_prompt(laptop, desktop, client, window, left_open):
    terminal = left_open("--permission-mode", "acceptEdits")
    session_id = terminal.session_id
    migration = tool("Write", file_path=str(laptop.cwd / "migration.sql"), content="x")
    terminal.client.script([[migration], [text("DEPLOYING"), tool("Bash", command="make deploy")]])
    terminal.send("migrate and deploy")
    pull_until(desktop, "DEPLOYING")
    assert (desktop.cwd / "migration.sql").exists()
    until(lambda: "waiting for an answer" in desktop.ccsync("list", "hub", code=None).out)
    laptop.wait_until_idle()
    asleep = [terminal.process, *laptop.background()]
    for process in asleep:
        process.send_signal(signal.SIGSTOP)

    there = window(desktop, "resume", command=desktop.command)
    there.wait_for("still open on laptop, in mid-turn")
    there.wait_until("idle")
    there.say("skip the deploy", "DESKTOP-ANSWER")
    there.quit()
    desktop.ccsync("push")
    for process in asleep:
        process.send_signal(signal.SIGCONT)

    until(lambda: "behind desktop" in laptop.ccsync("hooks", "status").out)
    terminal.wait_for("behind desktop; it is waiting for your answer")
    assert not has(laptop, "DESKTOP-ANSWER")
    terminal.press("Escape")
    terminal.wait_for("is kept apart: /resume")
    laptop.wait_until_idle()
    assert "DESKTOP-ANSWER" in terminal.say("and now?", "THIRD-ANSWER") and terminal.session_id == session_id
    assert len(laptop.sessions()) == 2
    until(lambda: desktop.actions("pull", "--no-code").keys() == laptop.sessions().keys())


@slow
def test_a_long_turn_is_pushed_and_its_window_follows_its_branch_after_a_fork(laptop, desktop, client, left_open):
    terminal, may_answer = left_open(), threading.Event()
    session_id = terminal.session_id
    go_on(desktop, client, session_id)
    terminal.client.script([lambda: may_answer.wait(90) and [text("LAPTOP-ANSWER")]])
    terminal.send("take your time")

    until(lambda: "take your time" in desktop.ccsync("list", "hub", "--json", code=None).out)
    assert "still open on laptop, in mid-turn" in desktop.ccsync("status", code=None).out
    desktop.ccsync("push")
    check_now(laptop, session_id)
    terminal.wait_for("desktop went another way")
    may_answer.set()

    terminal.wait_for(f"Both are kept: /resume {session_id}")
    laptop.wait_until_idle()
    seen, fork_id = terminal.say("and now?", "THIRD-ANSWER"), terminal.session_id
    assert "LAPTOP-ANSWER" in seen and "DESKTOP-ANSWER" not in seen and fork_id != session_id
    terminal.quit()
    assert "DESKTOP-ANSWER" in judge(laptop, client, session_id) and "THIRD-ANSWER" in judge(laptop, client, fork_id)


@slow
def test_two_windows_take_turns_and_never_set_each_other_off(laptop, desktop, hub, window, left_open):
    here = left_open(*ALLOW_TOOLS)
    session_id = here.session_id
    desktop.ccsync("hooks", "install")
    there = window(desktop, "--resume", session_id)
    # An interrupted turn is the hard case: loading it makes the client add a turn of its own.
    here.client.script([[text("WAITING"), tool("Bash", command="sleep 60")]])
    here.send("wait")
    here.wait_for("WAITING")
    until(lambda: any(child.name() == "sleep" for child in here.process.children(recursive=True)))
    here.press("Escape")
    until(lambda: has(laptop, "[Request interrupted by user"))
    turns = laptop.ccsync("list", "--json").json["sessions"][0]["turns"]
    until(lambda: desktop.ccsync("list", "hub", "--json").json["sessions"][0]["turns"] == turns)
    check_now(desktop, session_id)
    there.wait_for("Caught up with laptop")
    until(lambda: has(desktop, "No response requested"))

    here.say("never mind", "SECOND-ANSWER")
    there.wait_for("SECOND-ANSWER")

    for each in (desktop, laptop, desktop):
        each.wait_until_idle()
    before = [sorted(hub.rglob("*")), laptop.find(session_id).data, desktop.find(session_id).data]
    for terminal in (here, there) * 3:
        assert not check_now(terminal.computer, session_id)
        terminal.computer.wait_until_idle()
    assert before == [sorted(hub.rglob("*")), laptop.find(session_id).data, desktop.find(session_id).data]
    assert len(laptop.sessions()) == len(desktop.sessions()) == 1 and "Caught up" not in here.screen


@slow
def test_the_command_pushes_now_and_a_failing_backup_is_shown_once(laptop, desktop, hub, left_open):
    terminal = left_open()
    write(laptop.cwd / "main.py", "by hand\n")
    terminal.client.script([])
    terminal.send("/ccsync")
    terminal.wait_for("Pushed to hub. No other machine has newer turns.")
    desktop.ccsync("pull")
    assert (desktop.cwd / "main.py").read_text() == "by hand\n" and not terminal.client.requests

    hub.rename(hub.with_name("unplugged"))
    for number in range(5):
        assert ("keeps failing" in terminal.screen) == (number > 2)
        terminal.say(f"prompt {number}", f"ANSWER-{number}")
        laptop.wait_until_idle()
        if number == 2:
            terminal.wait_for("the push to hub keeps failing: there is no store at hub. Check that the disk")
    assert terminal.screen.count("keeps failing") == terminal.screen.count("could not check") == 1
    assert "keeps failing" not in shown(terminal.client.requests[-1])


@slow
def test_resume_waits_for_a_key_after_a_skip(laptop, desktop, client, hub, window):
    client.say(laptop, "edit it")
    write(laptop.cwd / "main.py", "theirs\n")
    laptop.ccsync("push")
    write(desktop.cwd / "main.py", "mine\n")

    terminal = window(desktop, "resume", "--on-code-conflict", "skip", command=desktop.command)

    terminal.wait_for("Press a key to start Claude Code")
    assert "main.py" in terminal.screen and not terminal.entry
    terminal.press("Space")
    terminal.wait_for("ccsync: Code skipped")


@slow
def test_uninstall_leaves_no_trace_also_under_an_open_window(laptop, left_open):
    terminal = left_open()
    laptop.ccsync("hooks", "uninstall")
    until(lambda: not laptop.background())
    terminal.say("still there?", "SECOND-ANSWER")
    terminal.quit()
    left = {path.relative_to(laptop.claude).as_posix() for path in laptop.claude.rglob("*")}
    assert {name for name in left if "ccsync" in name and not name.startswith("ccsync")} == set()
    assert not left & {"settings.json", "skills", "ccsync/service", "ccsync/following"}
