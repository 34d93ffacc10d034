import shlex
import sys
import time

import pytest

from ccsync.service import outbox, pusher
from ccsync.store.writer import StoreWriter
from tests.rigs.background import push_in_background, pusher_of, start_in_background
from tests.rigs.sessions import write


def test_offline_is_told_by_status_and_the_next_service_catches_up(laptop, desktop, folder_store):
    first, second = laptop.session("first"), laptop.session("second")
    away = folder_store.rename(folder_store.with_name("away"))
    push_in_background(laptop, "shelf", first)
    assert laptop.ccsync("status", "shelf", code=1).err.count("there is no store at shelf") == 1

    away.rename(folder_store)
    push_in_background(laptop, "shelf", second)

    assert "Last automatic push: to shelf, just now" in laptop.ccsync("status", "shelf").out
    assert desktop.actions("pull", "shelf", "--all").keys() == {first.id, second.id}


def test_each_start_sends_every_session_and_each_day_the_set_up(laptop, desktop, folder_store, monkeypatch):
    monkeypatch.setattr(pusher, "SLICE_SESSIONS", 2)
    laptop.configure('exclude = ["private"]')
    old = [laptop.session("old", project=laptop.project(f"code/{name}"), age_days=20) for name in "abcde"]
    laptop.session("never", project=laptop.project("private"))
    skill = write(laptop.claude / "skills/mine/SKILL.md", "mine")
    laptop.ccsync("hooks", "install", "shelf")

    start_in_background(laptop, "shelf")

    assert desktop.actions("pull", "shelf", "--all", "--setup", code=None).keys() == {each.id for each in old}
    assert [path.name for path in (desktop.claude / "skills").iterdir()] == ["mine"]
    old[0].say("without a service")
    write(skill, "changed")
    for day, text in ((outbox.DAY, "mine"), (0, "changed")):
        with monkeypatch.context() as patch:
            patch.setattr(outbox.Outbox, "full_push", lambda _, day=day: outbox.FullPush(time.time() if day else 0))
            start_in_background(laptop, "shelf")
        desktop.ccsync("pull", "shelf", "--all", "--setup", code=None)
        assert desktop.find(old[0].id).prompts == old[0].prompts
        assert (desktop.claude / "skills/mine/SKILL.md").read_text() == text
    assert laptop.ccsync("hooks", "status", "--json").json["last_full_push"]


def test_pushes_that_fail_turn_after_turn_are_shown_once_for_each_spell(laptop, folder_store):
    session = laptop.session("begin")
    for _ in range(2):
        away = folder_store.rename(folder_store.with_name("away"))
        shown = [push_in_background(laptop, "shelf", session) for _ in range(5)]
        assert [len(each) for each in shown] == [0, 0, 1, 0, 0] and "shelf" in shown[2][0] and "attached" in shown[2][0]
        away.rename(folder_store)
        assert push_in_background(laptop, "shelf") == ["the automatic push works again."]


def test_a_spell_offline_is_shown_only_when_it_lasts(laptop, monkeypatch):
    session, now = laptop.session("begin"), time.time()
    laptop.config.write_text('[remotes.shelf]\nurl = "ssh://asleep"')
    laptop.env["CCSYNC_SSH"] = shlex.join([sys.executable, "-c", "exit(255)"])
    assert not any(push_in_background(laptop, "shelf", session) for _ in range(6))
    monkeypatch.setattr(time, "time", lambda: now + 3600)
    assert "keeps failing" in push_in_background(laptop, "shelf")[0]


@pytest.mark.parametrize("has_changed", [True, False], ids=["after a turn", "at the start"])
def test_one_session_that_fails_holds_up_no_other(laptop, desktop, folder_store, monkeypatch, has_changed):
    sessions, real = [laptop.session(str(number)) for number in range(5)], StoreWriter.add
    bad = sessions.pop(2)

    def add(writer, source, items, *more):
        assert bad.id not in [item.id for item in items]
        return real(writer, source, items, *more)

    with monkeypatch.context() as patch, pusher_of(laptop, "shelf") as pushing:
        patch.setattr(StoreWriter, "add", add)
        pushing.add([each.id for each in (*sessions, bad) if has_changed])
        while pushing.step():
            pass
    assert desktop.actions("pull", "shelf", "--all").keys() == {each.id for each in sessions}
    status = laptop.ccsync("status", "shelf", "--json").json
    assert status["waiting"] == 1 and "AssertionError" in status["last_automatic_push"]["error"]

    start_in_background(laptop, "shelf")
    status = laptop.ccsync("status", "shelf", "--json").json
    assert not status["waiting"] and not status["last_automatic_push"]["error"]


def test_a_machine_takes_the_sessions_of_a_project_that_it_lacks(laptop, desktop, connect):
    connect(laptop, desktop)
    session = laptop.session("begin")
    write(laptop.cwd / ".claude/settings.local.json", '{"model": "opus"}')
    laptop.ccsync("remote", "add", "box", "desktop", "--setup")
    with pusher_of(laptop, "box") as pushing:
        for prompt in ("over", "one", "connection"):
            pushing.add([session.say(prompt).id])
            pushing.step()
            assert desktop.find(session.id).prompts == session.prompts
    assert not laptop.ccsync("hooks", "status", "--json").json["last_push"]["error"]


def test_a_session_that_the_store_has_forgotten_is_not_said_to_be_pushed(laptop, shared):
    laptop.ccsync("store", "forget", "shelf", shared[0].id)
    (told,) = push_in_background(laptop, "shelf", shared[0].say("more"))
    assert told.startswith("this is not pushed") and "ccsync push shelf" in told


def test_at_a_start_a_recent_session_does_not_go_ahead_of_its_code(laptop, desktop, hub):
    laptop.git("worktree", "add", "-b", "feature", "../app-feature")
    write(laptop.home / "code/app-feature/main.py", "the feature\n")
    session = laptop.session(project=laptop.home / "code/app-feature").say("begin", gitBranch="feature")
    with pusher_of(laptop, "hub") as starting:
        while session.id[:8] not in laptop.ccsync("list", "hub", "--all").out:
            assert starting.step()
    desktop.ccsync("pull")
    assert desktop.find(session.id).project == str(desktop.home / "work/app-feature")
