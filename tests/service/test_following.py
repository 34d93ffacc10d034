"""The watch on the remote, the guard and the catch-up, beside a made-up client."""

import shutil
import threading
import time

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.profile import Profile
from tests.rigs.computer import environment
from tests.rigs.sessions import write
from tests.rigs.waiting import until
from tests.service.scenes import (
    check_now,
    fire,
    has,
    reloading,
    windows_of,
)


@pytest.fixture
def fall_behind(laptop, desktop, followed):
    def fall_behind(prompt="on the desktop"):
        followed[1].say(prompt)
        desktop.ccsync("push")
        return check_now(laptop, followed[0].id)

    return fall_behind


def wait_for(window, words):
    until(lambda: words in window.shown and not reloading(window.computer), what=lambda: window.logged)


def test_only_turns_count_as_news(laptop, desktop, followed, made_up_window):
    ours, theirs = followed
    window = made_up_window(laptop, ours.stop_in_mid_turn("build it"))
    laptop.ccsync("push")
    desktop.ccsync("pull")
    theirs.fill().rename("looked at").open_and_quit()
    desktop.ccsync("push")
    assert not check_now(laptop, ours.id) and window.submit() == {} and not window.loads


@pytest.mark.slow
@pytest.mark.parametrize("status", ["waiting", "shell"])
def test_a_window_that_is_not_idle_says_so_and_catches_up_later(laptop, followed, made_up_window, fall_behind, status):
    window = made_up_window(laptop, followed[0])
    window.set_status(status)
    fall_behind()

    until(lambda: "behind desktop" in window.status_line)
    assert "send the prompt again" in window.submit()["reason"] and not has(laptop, "on the desktop")
    assert window.submit("<task-notification>done") == {}

    window.set_status("idle")
    wait_for(window, "on the desktop")
    until(lambda: not window.status_line)
    assert window.submit() == {} and followed[0].is_one_conversation


@pytest.mark.slow
def test_an_edit_holds_under_a_window_that_catches_up(laptop, desktop, followed, made_up_window, fall_behind):
    ours, theirs = followed
    window = made_up_window(laptop, ours)
    fall_behind("the password is HUNTER2")
    wait_for(window, "HUNTER2")
    write(theirs.path, theirs.data.replace(b"HUNTER2", b"BLANKED"))
    fall_behind("and so on")
    wait_for(window, "and so on")
    laptop.ccsync("push")
    desktop.ccsync("pull")
    assert ours.prompts == theirs.prompts == ["begin", "the password is BLANKED", "and so on"]


@pytest.mark.slow
def test_without_the_plugin_each_piece_of_news_stops_one_prompt(laptop, followed, made_up_window, fall_behind):
    window = made_up_window(laptop, followed[0], plugin=False)
    for prompt in ("first", "second"):
        fall_behind(prompt)
        assert window.fire("UserPromptSubmit", env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}) == {}
        assert "ccsync resume" in window.submit()["reason"]
        assert window.submit() == window.submit() == {}
    assert followed[0].prompts == ["begin"]


@pytest.mark.slow
def test_a_reload_that_is_refused_takes_the_turns_back(laptop, followed, made_up_window, fall_behind):
    window = made_up_window(laptop, followed[0])
    window.refusal = "no such call"
    fall_behind()

    until(lambda: any("Cannot catch up with desktop" in line and "no such call" in line for line in window.logged))

    assert followed[0].prompts == ["begin"] and followed[0].is_one_conversation
    assert "send the prompt again" in window.submit()["reason"] and window.submit() == {}


@pytest.mark.slow
def test_two_windows_here_on_one_session(laptop, followed, made_up_window, fall_behind):
    first, second = made_up_window(laptop, followed[0]), made_up_window(laptop, followed[0])
    fall_behind()
    until(lambda: "two windows" in first.status_line and "two windows" in second.status_line)
    assert not has(laptop, "on the desktop")
    second.process.kill()
    wait_for(first, "on the desktop")


@pytest.mark.slow
def test_code_that_collides_stays_and_is_named(laptop, desktop, followed, made_up_window, fall_behind):
    window = made_up_window(laptop, followed[0])
    until(lambda: "still open" in desktop.ccsync("list", "hub", code=None).out)
    write(laptop.cwd / "main.py", "mine\n")
    write(desktop.cwd / "main.py", "theirs\n")
    fall_behind()
    wait_for(window, "on the desktop")
    assert any("main.py" in line and "--on-code-conflict" in line for line in window.logged)
    assert (laptop.cwd / "main.py").read_text() == "mine\n"


@pytest.mark.slow
def test_a_checkout_never_switches_in_the_background(laptop, desktop, followed, made_up_window):
    window = made_up_window(laptop, followed[0])
    desktop.git("switch", "-c", "feature")
    write(desktop.cwd / "main.py", "theirs\n")
    followed[1].say("on the desktop", gitBranch="feature")
    followed[1].append(followed[1].record("assistant", "more", gitBranch="feature"))
    desktop.ccsync("push")
    check_now(laptop, followed[0].id)
    until(lambda: any("this checkout stays on main" in line and "ccsync pull" in line for line in window.logged))
    assert laptop.git("branch", "--show-current") == "main\n"


@pytest.mark.slow
def test_a_fork_is_followed_while_the_other_machine_keeps_the_old_id(laptop, desktop, followed, made_up_window):
    ours, theirs = followed
    ours.say("on the laptop")
    theirs.say("on the desktop")
    desktop.ccsync("push")
    fork_id = next(item for item in laptop.ccsync("pull", "--json").json["items"] if item["fork"])["fork"][1]["id"]
    window = made_up_window(laptop, laptop.find(fork_id))
    theirs.say("still under the old id")
    desktop.ccsync("push")
    check_now(laptop, fork_id)
    wait_for(window, "still under the old id")
    assert window.session.id == fork_id and ours.prompts == ["begin", "on the laptop"]


def test_offline_it_says_so_once_and_lets_the_prompt_through(laptop, hub, followed, made_up_window):
    window = made_up_window(laptop, followed[0])
    laptop.wait_until_idle()
    hub.rename(hub.with_name("away"))
    answer = window.submit()
    assert list(answer) == ["systemMessage"] and "could not check" in answer["systemMessage"]
    assert window.submit() == {}


@pytest.mark.slow
def test_the_first_prompt_after_a_spell_offline_gets_a_real_check(laptop, desktop, hub, followed, made_up_window):
    window = made_up_window(laptop, followed[0], plugin=False)
    followed[1].say("on the desktop")
    away = hub.rename(hub.with_name("away"))
    assert "could not check" in window.submit()["systemMessage"]
    service = laptop.service
    service.suspend()
    away.rename(hub)
    desktop.ccsync("push")
    threading.Timer(0.5, service.resume).start()
    assert "decision" in window.submit()


@pytest.mark.slow
def test_a_prompt_waits_for_the_end_of_the_other_machines_turn(laptop, desktop, followed, made_up_window):
    ours, theirs = followed
    desktop.ccsync("hooks", "install")
    here, there = made_up_window(laptop, ours), made_up_window(desktop, theirs)
    until(lambda: "still open on laptop" in desktop.ccsync("list", "hub", code=None).out)
    check_now(desktop, ours.id)
    theirs.stop_in_mid_turn("on the desktop")
    there.set_status("busy")
    until(lambda: "where Claude is at work" in here.status_line)
    assert not has(laptop, "on the desktop")

    def end_the_turn():
        theirs.say("and its end")
        there.set_status("idle")
        there.fire("Stop")

    threading.Timer(1, end_the_turn).start()
    assert "They appear here in a moment" in here.submit()["reason"]
    wait_for(here, "and its end")
    assert here.loads == 1 and len(laptop.sessions()) == 1


@pytest.mark.slow
def test_a_user_who_has_gone_on_is_not_stopped_again(laptop, followed, made_up_window, fall_behind):
    window = made_up_window(laptop, followed[0])
    window.set_status("shell")
    fall_behind()
    until(lambda: window.status_line)
    assert "decision" in window.submit() and window.submit() == {}
    followed[0].say("on the laptop")
    fall_behind("more on the desktop")
    until(lambda: "went another way" in window.status_line)
    assert window.submit() == {}


@pytest.mark.slow
def test_a_fork_that_the_other_machine_has_settled_is_named(laptop, desktop, followed, made_up_window):
    ours, theirs = followed
    ours.say("on the laptop")
    theirs.say("on the desktop")
    laptop.ccsync("push")
    desktop.ccsync("sync")
    (fork_id,) = desktop.sessions().keys() - {ours.id}
    window = made_up_window(laptop, ours)
    until(lambda: any(f"Both are kept: /resume {fork_id}" in line for line in window.logged))
    assert laptop.find(fork_id).prompts == ["begin", "on the desktop"] and window.session.id == ours.id


@pytest.mark.parametrize("damage", ["config", "folder"])
def test_its_own_failure_never_stops_a_prompt(laptop, followed, damage):
    if damage == "config":
        laptop.config.write_text("not toml")
    else:
        for name in (laptop.service_folder.address_name, "pause", "notice-push", f"reloading-{followed[0].id}"):
            write(laptop.claude / f"ccsync/service/{name}.json", '{"time": "never"')
    assert "decision" not in fire(laptop, "UserPromptSubmit", followed[0], prompt="hello")


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["follow = false", 'exclude = ["~/code/*"]'])
def test_following_can_be_turned_off(laptop, desktop, followed, made_up_window, setting):
    laptop.configure(setting)
    window = made_up_window(laptop, followed[0])
    followed[1].say("on the desktop")
    desktop.ccsync("push")
    assert window.submit() == {}
    if "follow" in setting:
        assert "newer turns" in window.fire("SessionStart")["systemMessage"]
        assert laptop.actions("pull", code=3) == {followed[0].id: "skipped"}
    else:
        assert laptop.actions("pull", "hub", followed[0].id) == {followed[0].id: "queued"}
        wait_for(window, "on the desktop")


@pytest.mark.slow
def test_what_is_queued_arrives_when_the_window_is_closed(laptop, desktop, followed, made_up_window, connect):
    ours, theirs = followed
    connect(desktop, laptop)
    window = made_up_window(laptop, ours, plugin=False)
    theirs.with_sidecars()
    assert desktop.actions("push", "laptop", "-n") == {ours.id: "queued"}
    for prompt in ("first", "second"):
        theirs.typed(prompt)
        assert "To even them out: ccsync push laptop" in desktop.ccsync("status", "laptop").out
        assert desktop.actions("push", "laptop") == {ours.id: "queued"}
    said = desktop.ccsync("status", "laptop").out
    assert f"The new turns of {ours.id[:8]} are queued." in said and "To even them out" not in said
    until(lambda: windows_of(laptop)[0].behind)
    assert "desktop has newer turns" in window.submit()["reason"] and ours.prompts == ["begin"]

    window.process.kill()

    until(lambda: not (laptop.claude / "ccsync/inbox").exists())
    assert ours.prompts == theirs.prompts and (ours.folder / "tool-results/out.txt").exists()
    assert b"second" in laptop.files()["history.jsonl"] and not (laptop.claude / "ccsync/inbox").exists()


@pytest.mark.slow
def test_resume_sends_the_user_to_the_window_only_if_that_catches_up(laptop, desktop, followed, made_up_window):
    ours, theirs = followed
    entry = ours.running()
    assert "Quit it and run this again" in laptop.ccsync("resume", code=1).err
    entry.unlink()
    window = made_up_window(laptop, ours)
    theirs.say("on the desktop")
    desktop.ccsync("push")
    assert "catches up by itself" in laptop.ccsync("resume", code=1).err
    wait_for(window, "on the desktop")


@pytest.mark.slow
def test_after_sleep_it_connects_afresh(laptop, desktop, followed, made_up_window):
    window, service = made_up_window(laptop, followed[0]), laptop.service
    service.suspend()
    followed[1].say("on the desktop")
    desktop.ccsync("push")
    time.sleep(11)
    service.resume()
    wait_for(window, "on the desktop")
    (log,) = laptop.home.rglob("background.log")
    assert "connecting afresh" in log.read_text()

    window.close()
    until(lambda: "still open" not in desktop.ccsync("list", "hub").out)


@pytest.mark.slow
def test_a_look_at_a_bucket_is_one_request(laptop, bucket):
    ids = {laptop.session("hello").id for _ in range(5)}
    bucket.add_to(laptop)
    laptop.ccsync("push", "s3")
    with environment(laptop.env), Endpoints(Profile()) as endpoints:
        remote = endpoints.find("s3")
        stamps = remote.stamps()
        remote.release()
        bucket.requests.clear()
        assert stamps.sessions.keys() == ids and remote.stamps() is stamps and len(bucket.requests) == 1


@pytest.mark.slow
def test_a_look_at_a_machine_sees_a_session_arrive_and_grow(laptop, desktop, shared, connect_with):
    ours, theirs = shared
    connect_with(laptop, desktop)
    aside = shutil.move(theirs.path, desktop.home)
    with environment(laptop.env), Endpoints(Profile()) as endpoints:
        remote = endpoints.find("desktop")
        assert not remote.stamps().sessions
        shutil.move(aside, theirs.path)
        stamps = until(lambda: remote.stamps().sessions and remote.stamps())
        assert remote.stamps() is stamps
        theirs.say("more")
        assert remote.stamps().changed_since(stamps.sessions) == {ours.id}
        assert remote.glance({ours.id}).copies[0].outline.turns == 4
