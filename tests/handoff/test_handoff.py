"""The real client on both sides, over sshd."""

import contextlib
import json
import os
import shutil
import threading
import time

import pytest

import ccsync
from ccsync.errors import Unreachable, UsageError
from ccsync.handing.arguments import start_options, values_by_option
from ccsync.handing.far_client import FarClient
from ccsync.machine.handoffs import Handed
from tests.kinds.code.checkouts import state
from tests.kinds.code.test_stopped_changes import kill_a_pull, leftovers
from tests.rigs.real_client import ALLOW_TOOLS, shown, text, tool
from tests.rigs.sessions import write
from tests.rigs.waiting import until
from tests.service.scenes import MadeUpWindow, fire, has

slow = pytest.mark.slow
PROMPT = "--finish it; $(touch ran) `touch ran` 'a\" \\ !x\nsecond line"


def state_of(laptop):
    (row,) = laptop.ccsync("list", "--json").json["sessions"]
    return next((each["handoff"] for each in row["open_on"]), None)


def begin(laptop, client):
    client.say(laptop, "start", replies=[[text("FIRST-ANSWER")]])
    (session_id,) = laptop.sessions()
    return session_id


def test_the_work_goes_on_there_and_comes_back(laptop, desktop, client, box, connect):
    connect(laptop, desktop)
    session_id = begin(laptop, client)
    write(laptop.cwd / "wip", "WORK-IN-PROGRESS")
    reading, writing = (
        tool("Read", file_path=f"{desktop.cwd}/wip"),
        tool("Write", file_path=f"{desktop.cwd}/done", content="x"),
    )
    client.script([[reading], [writing], [text("BOX-ANSWER")]])
    command = ("handoff", "desktop", f"--prompt={PROMPT}", "--", "--permission-mode", "acceptEdits")
    assert f"ccsync handoff desktop {session_id[:8]} --attach" in laptop.ccsync(*command).out
    until(lambda: state_of(laptop) == "done")
    there = client.requests[-1]
    assert all(words in shown(there) for words in ("FIRST-ANSWER", "WORK-IN-PROGRESS", json.dumps(PROMPT)[1:-1]))
    assert "where it is done" in laptop.ccsync("handoff", "desktop").out and len(client.requests) == 3
    client.script([[text("SECOND-ANSWER")]])
    laptop.ccsync(*command)  # the same words are a new prompt
    until(lambda: has(desktop, "SECOND-ANSWER") and state_of(laptop) == "done")

    done = laptop.call(ccsync.handoff, "desktop", back=True)
    assert (done.id, done.state, done.exit_code, box.running()) == (session_id, "stopped", 0, [])
    assert (laptop.cwd / "done").exists() and not list(desktop.home.rglob("ran"))
    assert list(laptop.sessions()) == list(desktop.sessions()) == [session_id] and state_of(laptop) is None
    here = shown(client.say(laptop, "and now?", "--resume", session_id))
    assert "BOX-ANSWER" in here and f"{desktop.cwd}/done" in here


@slow
def test_it_waits_for_permission_and_can_go_there_again(laptop, desktop, client, box, connect_with):
    connect_with(laptop, desktop)
    session_id = begin(laptop, client)
    laptop.ccsync("handoff", "desktop")
    assert state_of(laptop) == "ready"
    for each in (laptop, desktop):
        write(each.cwd / "main.py", each.name)
    assert "the code cannot go" in laptop.ccsync("handoff", "desktop", "--prompt", "go on", code=1).err
    assert box.running() == [session_id]
    write(desktop.cwd / "main.py", "start\n")
    client.script([[tool("Bash", command="touch ran")]])
    laptop.ccsync("handoff", "desktop", "--prompt", "go on", "--", "--permission-mode", "default")
    until(lambda: state_of(laptop) == "waiting")
    assert box.running() == [session_id]
    assert "--attach" in laptop.ccsync("handoff", "desktop", "--prompt", "more", code=1).err
    assert "waiting for an answer" in laptop.ccsync("status", "desktop", code=None).out
    assert "--now" in laptop.ccsync("handoff", "desktop", "--back", code=1).err
    laptop.ccsync("handoff", "desktop", "--back", "--now")
    assert has(laptop, "touch ran") and not (desktop.cwd / "ran").exists() and not box.running()


def test_nothing_moves_unless_it_can_start(laptop, desktop, client, box, connect_with):
    connect_with(laptop, desktop)
    laptop.session("begin")
    write(laptop.cwd / "main.py", "the laptop's\n")

    def refusal(*options):
        said = " ".join(laptop.ccsync("handoff", "desktop", *options, code=1).err.split())
        assert not desktop.sessions() and state_of(laptop) is None
        return said

    write(desktop.cwd / "main.py", "the desktop's\n")
    assert "the code cannot go" in refusal()
    assert "unknown option '--modle'" in laptop.ccsync("handoff", "desktop", "--", "--modle", "opus", code=2).err
    (desktop.cwd / "main.py").write_text("start\n")
    assert f"does not trust {desktop.home}/lib" in refusal("--", "--add-dir", "~/lib")
    box.trust(desktop.cwd.parent)  # the client looks no further than the top of the checkout
    shutil.rmtree(desktop.cwd)
    assert "does not trust" in (said := refusal()) and "--to DIR" in said
    box.trust(desktop.cwd)
    assert (
        "--clone --prompt=go -- --verbose" in refusal("--prompt", "go", "--", "--verbose") and not desktop.cwd.exists()
    )
    box.write_profile(without="ANTHROPIC_API_KEY")
    assert "auth login" in refusal()
    box.program.unlink()
    write(box.program, "#!/bin/sh\necho '2.0.77 (Claude Code)'\n").chmod(0o700)
    assert "claude update" in refusal()
    box.program.unlink()
    assert "has no `claude`" in refusal()


@slow
def test_a_missing_repository_is_cloned_into_the_folder_that_was_trusted(laptop, desktop, client, box, connect_with):
    connect_with(laptop, desktop)
    session_id = begin(laptop, client)
    write(laptop.cwd / "wip", "unfinished")
    shutil.rmtree(desktop.cwd)
    desktop.cwd.mkdir()
    laptop.ccsync("handoff", "desktop", typed="y\n")
    assert box.running() == [session_id] and (desktop.cwd / "wip").exists() and (desktop.cwd / ".git").exists()


@slow
def test_a_new_worktree_is_trusted_with_its_main_checkout(laptop, desktop, client, box, connect_with):
    connect_with(laptop, desktop)
    laptop.git("worktree", "add", "-b", "fix", "../app-fix")
    laptop.project("code/app-fix")
    session_id = begin(laptop, client)
    write(laptop.cwd / "wip", "unfinished")
    box.trust()
    assert f"cd {desktop.cwd} &&" in laptop.ccsync("handoff", "desktop", code=1).err
    box.trust(desktop.cwd)
    laptop.ccsync("handoff", "desktop")
    assert box.running() == [session_id] and (desktop.cwd.with_name("app-fix") / "wip").exists()


@slow
@pytest.mark.parametrize("options", [[], ["--back"]])
def test_a_checkout_that_was_left_half_changed_is_finished(
    tmp_path, laptop, desktop, client, box, connect_with, options
):
    connect_with(laptop, desktop)
    session_id = begin(laptop, client)
    laptop.ccsync("push", "desktop")
    write(laptop.cwd / "wip", "unfinished")
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--code")
    laptop.ccsync("push", "hub")
    kill_a_pull(desktop, "index")
    for lease in desktop.claude.glob("ccsync/lease-*"):
        os.utime(lease, (0, 0))

    laptop.ccsync("handoff", "desktop", *options)
    assert box.running() == ([] if options else [session_id])
    assert state(desktop) == state(laptop) and (desktop.cwd / "wip").exists() and not leftovers(desktop)


@slow
def test_a_third_machine_is_told_and_can_take_it(tmp_path, computer, laptop, desktop, client, box, connect_with):
    third = computer("third", "cy")
    third.git("clone", tmp_path / "origin.git", third.project("code/app"))
    connect_with(laptop, desktop)
    session_id = begin(laptop, client)
    third.env["CCSYNC_SSH"] = laptop.env["CCSYNC_SSH"]
    for each in (laptop, third):
        each.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--default")
        each.ccsync("hooks", "install")
    client.script([[text("BOX-ANSWER")]])
    fire(laptop, "SessionStart", laptop.find(session_id))  # starts the service
    laptop.ccsync("handoff", "desktop", "--prompt", "go on")
    until(lambda: "handed to desktop by laptop" in third.ccsync("list", "hub").out)
    third.ccsync("pull")
    with contextlib.closing(MadeUpWindow(third, third.find(session_id))) as window:
        assert f"ccsync handoff desktop {session_id[:8]} --back" in window.submit()["reason"]
        assert "handed" not in str(window.submit())
    laptop.ccsync("service", "stop")  # it is asleep

    until(lambda: has(desktop, "BOX-ANSWER") and "is done" in third.ccsync("handoff", "desktop", "-n").out)
    assert state_of(third) is None
    third.ccsync("handoff", "desktop", "--back")
    assert has(third, "BOX-ANSWER") and not box.running() and "handed" not in third.ccsync("list", "hub").out
    assert state_of(laptop) is None


@slow
def test_a_job_is_followed_through_clear_and_keeps_its_branch(laptop, desktop, client, box, connect_with):
    connect_with(laptop, desktop)
    session_id = begin(laptop, client)
    laptop.ccsync("handoff", "desktop", "--prompt", "/clear")
    (successor,) = until(lambda: set(desktop.sessions()) - {session_id})
    assert state_of(laptop) == "ready"
    assert successor[:8] in laptop.ccsync("handoff", "desktop", "--prompt", "more", code=1).err

    laptop.git("switch", "-c", "other")
    other = laptop.session("something else")
    assert f"{session_id[:8]} --back" in laptop.ccsync("handoff", "desktop", other.id, code=1).err
    laptop.git("switch", "main")
    other.path.unlink()

    laptop.ccsync("handoff", "desktop", "--back")
    assert set(laptop.sessions()) == {session_id, successor} and not box.running()
    laptop.ccsync("handoff", "desktop", session_id)
    assert box.running() == [session_id] and successor in desktop.sessions()


def test_it_is_said_when_that_machine_does_not_answer():
    handed = Handed("id", "", "box", "ssh://box", "box", 1, state="working", heard=time.time() - 7300, unreachable_at=1)
    assert handed.open_on.text == "handed to box, which does not answer. It was working there 2h ago"


@slow
@pytest.mark.parametrize("has_started", [False, True])
def test_the_same_command_finishes_the_job(laptop, desktop, client, box, connect_with, monkeypatch, has_started):
    connect_with(laptop, desktop)
    session_id, start = begin(laptop, client), FarClient.start
    client.script([[text("BOX-ANSWER")]])

    def lose_the_link(*arguments):
        if has_started:
            start(*arguments)
        raise Unreachable("lost the connection")

    with monkeypatch.context() as patch:
        patch.setattr(FarClient, "start", lose_the_link)
        laptop.ccsync("handoff", "desktop", "--prompt", "go on", code=1)
    assert state_of(laptop) is not None  # so the guard holds
    laptop.ccsync("handoff", "desktop", "--prompt", "go on")
    until(lambda: state_of(laptop) == "done")
    assert len(client.requests) == 1 and box.running() == list(desktop.sessions()) == [session_id]


@slow
def test_from_a_window_in_mid_turn_and_back(laptop, desktop, client, box, connect_with, window):
    connect_with(laptop, desktop)
    laptop.ccsync("hooks", "install")
    terminal = window(laptop, *ALLOW_TOOLS)
    terminal.say("why does the login fail", "FIRST-ANSWER")
    here_may_answer, there_may_answer = threading.Event(), threading.Event()
    terminal.client.script([lambda: here_may_answer.wait(90) and [tool("Bash", command="touch ran-here")]])
    writing = tool("Write", file_path=f"{desktop.cwd}/done", content="x")
    client.script([[writing], lambda: there_may_answer.wait(90) and [text("BOX-ANSWER")]])
    terminal.send("fix it")
    until(lambda: terminal.client.requests)
    terminal.send("/ccsync handoff desktop")
    terminal.wait_for("Interrupt it")
    terminal.press("Down")
    terminal.wait_for("\u276f 2.")
    until(lambda: "What now?" not in terminal.screen or terminal.press("Enter"))  # a new dialog ignores it for a moment
    terminal.wait_for("Handed to desktop")
    here_may_answer.set()
    terminal.wait_for("where it is working")
    terminal.send("one more thing")
    terminal.wait_for("To go on here")
    there_may_answer.set()
    terminal.wait_for("is done on desktop")
    terminal.wait_for("BOX-ANSWER")
    assert len(terminal.client.requests) == 1 and (laptop.cwd / "done").exists()

    terminal.press("C-u")  # the prompt that was stopped
    terminal.send("/ccsync back")
    terminal.wait_for("Taken back from desktop")
    terminal.say("and now?", "LAST-ANSWER")
    assert "BOX-ANSWER" in shown(terminal.client.requests[-1]) and not (laptop.cwd / "ran-here").exists()
    assert len(laptop.sessions()) == 1 and not box.running()


def test_the_users_settings_are_kept_and_nothing_is_loosened():
    assert start_options([]) == ["--settings", '{"worktree": {"bgIsolation": "none"}}']
    _, settings, *rest = start_options(["--model", "opus", '--settings={"worktree": {"a": 1}, "b": 2}'])
    assert (json.loads(settings), rest) == ({"worktree": {"a": 1, "bgIsolation": "none"}, "b": 2}, ["--model", "opus"])


@pytest.mark.parametrize("arguments", [["--fork-session"], ["--resume=x"], ["-w"], ["--settings", "file.json"]])
def test_arguments_that_would_change_the_id_or_the_checkout_are_refused(arguments):
    with pytest.raises(UsageError):
        start_options(arguments)


HELP = """
  --add-dir <directories...>  More directories
  -d, --debug [filter]        Debug
  --model <model>             Model
  --verbose                   Verbose
"""


def test_each_value_is_paired_with_its_option():
    found = values_by_option(
        ["--add-dir", "a", "b", "-d", "--model=x", "--hidden", "y", "--verbose", "--add-dir", "c"], HELP
    )
    assert found == {"--add-dir": ["a", "b", "c"], "-d": [], "--model": ["x"], "--hidden": ["y"], "--verbose": []}


@pytest.mark.parametrize("typed", ["word", "--verbose word", "--model a word", "--model=a word", "-d --model"])
def test_no_argument_takes_the_place_of_the_prompt(typed):
    with pytest.raises(UsageError):
        values_by_option(typed.split(), HELP)
