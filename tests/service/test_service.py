"""With the service on both machines, nobody types a command."""

import json
import shutil
import time

import pytest

from tests.rigs.homes import hook, settings_of, write_settings
from tests.rigs.real_client import history_is_intact, text
from tests.rigs.sessions import memory, write
from tests.rigs.waiting import until
from tests.service.scenes import fire, has

pytestmark = pytest.mark.slow


@pytest.fixture
def in_step(laptop, desktop, hub):
    """The desktop's clone is known by a session of its own."""
    desktop.session("earlier", age_days=3)
    for each in (laptop, desktop):
        each.ccsync("init", "--yes")
    for each in (laptop, desktop):
        each.wait_until_idle()


def test_plain_continue_goes_on_with_the_conversation_and_the_code(laptop, desktop, window, in_step):
    laptop.git("switch", "-c", "fix-login")
    write(laptop.cwd / "main.py", "work in progress\n")
    here = window(laptop)
    here.say("why does the login fail", "FIRST-ANSWER")
    until(lambda: has(desktop, "FIRST-ANSWER"))
    desktop.wait_until_idle()
    assert desktop.git("status", "--porcelain", "--branch") == "## main...origin/main\n"

    there, seen = window(desktop, "--continue", "go on", command=here.client.command), []
    there.client.script([lambda: seen.append((desktop.cwd / "main.py").read_text()) or [text("SECOND-ANSWER")]])
    there.wait_for("SECOND-ANSWER")

    assert seen == ["work in progress\n"] and desktop.git("branch", "--show-current") == "fix-login\n"
    assert history_is_intact(here.client.requests[-1], there.client.requests[-1]) and "Code updated" in there.screen
    here.wait_for("SECOND-ANSWER")
    assert len(laptop.sessions()) == len(desktop.sessions()) == 2


def test_a_session_opens_with_its_code_when_the_store_is_out_of_reach(laptop, desktop, hub, in_step):
    write(laptop.cwd / "main.py", "work in progress\n")
    session = laptop.session("begin")
    until(lambda: has(desktop, "begin"))
    desktop.wait_until_idle()
    desktop.ccsync("service", "stop")
    hub.rename(hub.with_name("away"))

    answer = fire(desktop, "SessionStart", desktop.find(session.id))

    assert (desktop.cwd / "main.py").read_text() == "work in progress\n" and "Code updated" in answer["systemMessage"]
    assert "the code is as it was" in answer["hookSpecificOutput"]["additionalContext"]
    desktop.ccsync("undo")
    assert (desktop.cwd / "main.py").read_text() == "start\n"


def test_resume_without_code_is_left_so(laptop, desktop, client, in_step):
    write(laptop.cwd / "main.py", "work in progress\n")
    client.say(laptop, "begin")
    until(lambda: has(desktop, "begin"))
    desktop.installed("resume", "--no-code", "--", "-p", "go on", env=client.prepare(desktop))
    assert (desktop.cwd / "main.py").read_text() == "start\n"


def test_an_edit_after_the_last_turn_is_pushed(laptop, desktop, in_step):
    session = laptop.session("begin")
    until(lambda: has(desktop, "begin"))
    write(laptop.cwd / "main.py", "by hand\n")
    until(
        lambda: (
            fire(desktop, "SessionStart", desktop.find(session.id)) is not None
            and "hand" in (desktop.cwd / "main.py").read_text()
        ),
        60,
    )


def test_work_done_offline_goes_when_the_store_is_back(laptop, desktop, hub, in_step):
    away = hub.rename(hub.with_name("away"))
    laptop.session("on the train")
    until(lambda: laptop.ccsync("service", "status", "--json", code=None).json["last_push"]["error"])
    away.rename(hub)
    until(lambda: has(desktop, "on the train"))
    laptop.wait_for_automatic_push("hub")


def test_memory_and_set_up_arrive_and_leave_and_consent_waits(laptop, desktop, in_step):
    session = laptop.session("begin")
    write(memory(laptop), "- a fact\n")
    write(laptop.claude / "skills/kept/SKILL.md", "Stay.\n")
    skill = write(laptop.claude / "skills/review/SKILL.md", "Read the diff.\n")
    settings = settings_of(laptop)
    settings["hooks"] |= hook("notify-send done", "PreCompact")["hooks"]
    write_settings(laptop, settings | {"model": "opus"})
    until(
        lambda: (
            (desktop.claude / "skills/review/SKILL.md").exists()
            and memory(desktop).exists()
            and "model" in settings_of(desktop)
        )
    )
    desktop.wait_until_idle()

    told = fire(desktop, "SessionStart", desktop.find(session.id), source="startup")["systemMessage"]
    assert "notify-send done" in told and "PreCompact" not in settings_of(desktop)["hooks"]
    assert told.removeprefix("ccsync: ") in " ".join(desktop.ccsync("service", "status").out.split())
    desktop.ccsync(*told.rpartition("asks: ccsync ")[2].split(), typed="y\n")
    assert "PreCompact" in settings_of(desktop)["hooks"]
    shutil.rmtree(skill.parent)
    until(lambda: not (desktop.claude / "skills/review").exists())
    until(lambda: not desktop.ccsync("service", "status", "--json").json["waits_for_consent"])


def test_only_the_projects_that_are_here_arrive_also_a_later_clone(laptop, desktop, tmp_path, in_step):
    laptop.git("clone", "--bare", tmp_path / "origin.git", tmp_path / "other.git")
    app = laptop.cwd
    laptop.git("clone", tmp_path / "other.git", laptop.project("code/other"))
    other = laptop.session("of the other project")
    write(memory(laptop), "- a fact\n")
    laptop.session("of the app", project=app)
    until(lambda: has(desktop, "of the app") and other.id[:8] in desktop.ccsync("list", "hub", "--all", code=None).out)
    desktop.wait_until_idle()
    assert len(list(desktop.claude.glob("projects/*"))) == 1 and not desktop.service_folder.take_notices()

    desktop.git("clone", tmp_path / "other.git", desktop.project("work/another-name"))

    until(lambda: has(desktop, "of the other project") and memory(desktop).exists())
    assert desktop.find(other.id).project == str(desktop.cwd)


def test_a_session_of_a_worktree_gets_its_worktree(laptop, desktop, in_step):
    laptop.git("worktree", "add", "-b", "feature", "../app-feature")
    write(laptop.home / "code/app-feature/main.py", "the feature\n")
    session = laptop.session(project=laptop.home / "code/app-feature").say("begin", gitBranch="feature")
    until(lambda: has(desktop, "begin"))
    assert desktop.find(session.id).project == str(desktop.home / "work/app-feature")
    assert (desktop.home / "work/app-feature/main.py").read_text() == "the feature\n"
    assert (desktop.cwd / "main.py").read_text() == "start\n"


def test_what_is_deleted_stays_deleted(laptop, desktop, in_step):
    by_hand, removed = laptop.session("by hand"), laptop.session("with rm")
    until(lambda: has(desktop, "by hand") and has(desktop, "with rm"))
    desktop.find(by_hand.id).path.unlink()
    laptop.ccsync("rm", removed.id, "--yes")
    until(lambda: not has(desktop, "with rm"))
    desktop.ccsync("service", "stop")
    desktop.start_service()
    laptop.session("later")
    until(lambda: has(desktop, "later"))
    assert not has(desktop, "by hand")


def test_a_window_that_opened_too_early_is_told_of_the_newer_session(laptop, desktop, window, in_step):
    desktop.ccsync("service", "stop")
    session = laptop.session("the auth bug")
    until(lambda: session.id[:8] in desktop.ccsync("list", "hub", code=None).out)

    terminal = window(desktop, "--continue")

    terminal.wait_for(f'laptop has a newer session, "the auth bug". To open it: /resume {session.id}')
    terminal.send(f"/resume {session.id}")
    until(lambda: terminal.session_id == session.id)
    assert "the auth bug" in terminal.say("go on", "AN-ANSWER")


def test_with_a_machine_as_the_remote(laptop, desktop, hub, connect):
    connect(laptop, desktop)
    theirs = desktop.session("on the desktop")
    ours = laptop.session("on the laptop")
    laptop.ccsync("init", "desktop", "--yes", "--code")
    assert laptop.sessions().keys() == desktop.sessions().keys() == {ours.id, theirs.id}

    write(desktop.cwd / "main.py", "work in progress\n")
    theirs.typed("more there")
    until(lambda: has(laptop, "more there"))
    laptop.wait_until_idle()
    assert (laptop.cwd / "main.py").read_text() == "start\n"
    fire(laptop, "SessionStart", laptop.find(theirs.id))
    assert (laptop.cwd / "main.py").read_text() == "work in progress\n"
    laptop.find(theirs.id).say("more here")
    until(lambda: has(desktop, "more here"))
    laptop.wait_for_automatic_push("desktop")


def test_nothing_travels_during_a_pause_or_of_an_excluded_project(laptop, desktop, hub, in_step):
    laptop.wait_until_idle()
    assert "Paused until" in laptop.ccsync("pause", "2h").out
    desktop.session("on the desktop")
    session = laptop.session("on the laptop")
    laptop.session("private", project=laptop.project("code/private"))
    laptop.ccsync("exclude")
    assert "Paused until" in fire(laptop, "SessionStart", session, source="startup")["systemMessage"]
    fire(laptop, "Stop", session)
    until(lambda: "on the desktop" in laptop.ccsync("list", "hub", "--all", code=None).out)
    time.sleep(3)
    assert "on the laptop" not in laptop.ccsync("list", "hub", "--all").out and not has(laptop, "on the desktop")

    laptop.ccsync("pause", "--off")

    until(lambda: has(laptop, "on the desktop") and has(desktop, "on the laptop"))
    laptop.wait_until_idle()
    assert "private" not in laptop.ccsync("list", "hub", "--all").out
    laptop.ccsync("exclude", "--remove")
    until(lambda: "private" in laptop.ccsync("list", "hub", "--all", code=None).out)


def test_it_follows_a_default_remote_that_is_added_later(laptop, tmp_path):
    laptop.session("begin")
    laptop.ccsync("hooks", "install")
    laptop.start_service()
    laptop.wait_for_automatic_push("local")
    laptop.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--default")
    until(lambda: "begin" in laptop.ccsync("list", "hub", code=None).out)
    assert json.loads(laptop.ccsync("hooks", "status", "--json").out)["remote"] == "hub"


def test_closing_an_old_window_does_not_put_its_session_first_elsewhere(laptop, desktop, in_step):
    old, new = laptop.session("old", age_days=1), laptop.session("new")
    until(lambda: has(desktop, "old") and has(desktop, "new"))
    old.age = 0
    old.rename("renamed afterwards")
    until(lambda: has(desktop, "renamed afterwards"))
    assert desktop.find(old.id).path.stat().st_mtime < desktop.find(new.id).path.stat().st_mtime - 3600
