import json
import shlex
import subprocess
import sys
import time
from functools import partial

import pytest

from ccsync.service import daily, outbox, worker
from tests.rigs.computer import INSTALLED, environment
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write
from tests.rigs.waiting import until
from tests.service import scenes

OTHER = {"hooks": [{"type": "command", "command": "notify-send done"}]}


fire = partial(scenes.fire, remote="shelf", cwd="/elsewhere")


@pytest.fixture
def work(monkeypatch):
    """The worker, without its pauses."""
    monkeypatch.setattr(worker, "_QUIET_SECONDS", 0)

    def work(computer, *ids, **options):
        with environment(computer.env):
            worker.work(str(computer.claude), "shelf", ids, **options)

    return work


@pytest.mark.parametrize(
    "before", [None, b"", b'\xef\xbb\xbf{\r\n\t"hooks": {"Stop": [%b]}}' % json.dumps(OTHER).encode()]
)
def test_uninstall_leaves_the_settings_as_they_were(before, laptop, folder_store):
    settings = laptop.claude / "settings.json"
    if before is not None:
        write(settings, before)
    for _ in range(2):
        laptop.ccsync("hooks", "install", "shelf")
    assert settings.read_text().count("run-hook") == 5
    laptop.ccsync("hooks", "uninstall")
    assert laptop.files().get("settings.json") == before
    assert {path.name for path in laptop.claude.iterdir()} <= {"settings.json"}


def test_what_the_user_has_changed_since_stays(laptop, folder_store):
    path = laptop.claude / "settings.json"
    laptop.ccsync("hooks", "install", "shelf")
    settings = json.loads(path.read_text()) | {"model": "opus"}
    settings["hooks"]["Stop"].append(OTHER)
    path.write_text(json.dumps(settings))
    laptop.ccsync("hooks", "uninstall")
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [OTHER]}, "model": "opus"}


def test_broken_settings_are_left_alone(laptop):
    write(laptop.claude / "settings.json", '{"model": }')
    assert "not valid JSON" in laptop.refused("hooks", "install")


@pytest.mark.slow
def test_the_last_of_many_turns_is_pushed_with_what_follows_its_hook(laptop, desktop, folder_store):
    session, other = laptop.session(), laptop.session("not this one")
    for number in range(4):
        fire(laptop, "Stop", session.say(str(number)))
    session.say("written after the hook")

    laptop.wait_for_automatic_push("shelf")

    desktop.ccsync("pull", "shelf", "--all")
    assert desktop.find(session.id).prompts == session.prompts and other.id not in desktop.sessions()
    assert len(list(folder_store.glob("log/*"))) < 4


def test_a_hook_never_fails_the_client(laptop):
    done = subprocess.run([*INSTALLED, "run-hook", "shelf"], input=b"not json", env=laptop.env, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_offline_is_told_by_status_and_the_next_run_catches_up(laptop, desktop, folder_store, work):
    first, second = laptop.session("first"), laptop.session("second")
    away = folder_store.rename(folder_store.with_name("away"))
    work(laptop, first.id)
    assert "last automatic push, to shelf, failed" in laptop.ccsync("status", "shelf", code=1).err

    away.rename(folder_store)
    work(laptop, second.id)

    assert "Last automatic push: to shelf, just now" in laptop.ccsync("status", "shelf").out
    assert desktop.actions("pull", "shelf", "--all").keys() == {first.id, second.id}


def test_a_start_tells_of_the_move_once_and_warns_of_newer_turns(laptop, desktop, shared):
    ours, theirs = shared
    answer = fire(desktop, "SessionStart", theirs)
    assert f"project: {desktop.cwd} (was {laptop.cwd})" in answer["hookSpecificOutput"]["additionalContext"]
    assert "systemMessage" not in answer

    ours.say("more")
    laptop.ccsync("push", "shelf")

    answer = fire(desktop, "SessionStart", theirs)
    assert list(answer) == ["systemMessage"] and "shelf has newer turns" in answer["systemMessage"]


def test_the_hook_names_the_link_that_the_installer_has_made(laptop, folder_store):
    posix_only()
    link = laptop.home / "my tools/ccsync"
    link.parent.mkdir()
    link.symlink_to(INSTALLED[0])
    laptop.ccsync("hooks", "install", "shelf", env={"PATH": f"{link.parent}:{laptop.env['PATH']}"})
    (group,) = json.loads((laptop.claude / "settings.json").read_text())["hooks"]["Stop"]
    assert shlex.split(group["hooks"][0]["command"]) == [str(link), "run-hook", "shelf"]


def test_a_mistyped_remote_installs_nothing(laptop):
    no_such_host = {"CCSYNC_SSH": shlex.join([sys.executable, "-c", "exit(255)"])}
    assert "bakup" in laptop.refused("hooks", "install", "bakup", env=no_such_host)


def test_the_first_releases_hooks_are_named_and_upgraded(laptop, folder_store):
    command = shlex.join([sys.executable, "-P", "-m", "ccsync.cli.automatic.hook"])
    line = {"hooks": [{"type": "command", "command": f"{command} shelf"}]}
    old = {"hooks": {"SessionStart": [line], "Stop": [OTHER, line], "SessionEnd": [line]}}
    settings = write(laptop.claude / "settings.json", json.dumps(old))
    assert "hint: ccsync hooks install shelf" in laptop.ccsync("hooks", "status", code=3).err
    (finding,) = (
        each for each in laptop.ccsync("doctor", "--json", code=1).json["findings"] if each["check"] == "hooks"
    )
    assert command in finding["text"] and finding["fix"] == "ccsync hooks install shelf"

    laptop.ccsync("hooks", "install", "shelf")

    assert "automatic" not in settings.read_text()
    status = laptop.ccsync("hooks", "status", "--json").json
    assert status["following"] and not status["problems"] and settings.read_text().count("run-hook") == 5
    laptop.ccsync("hooks", "uninstall")
    assert json.loads(settings.read_text()) == {"hooks": {"Stop": [OTHER]}}
    assert "not installed" in laptop.ccsync("hooks", "status").out


def test_a_skill_with_the_plugins_name_is_left_alone(laptop, folder_store):
    skill = write(laptop.claude / "skills/ccsync/SKILL.md", "mine")
    assert "is in the way" in laptop.refused("hooks", "install", "shelf")
    laptop.ccsync("hooks", "uninstall")
    assert skill.read_text() == "mine"


def test_once_a_day_everything_is_pushed_but_the_plugin(laptop, desktop, folder_store, work, monkeypatch):
    monkeypatch.setattr(daily, "_SLICE_SESSIONS", 2)
    laptop.configure('exclude = ["private"]')
    old = [laptop.session("old", project=laptop.project(f"code/{name}"), age_days=20) for name in "abcde"]
    laptop.session("never", project=laptop.project("private"))
    write(laptop.claude / "skills/mine/SKILL.md", "mine")
    laptop.ccsync("hooks", "install", "shelf")

    work(laptop)

    assert desktop.actions("pull", "shelf", "--all", "--setup", code=None).keys() == {each.id for each in old}
    assert [path.name for path in (desktop.claude / "skills").iterdir()] == ["mine"]
    old[0].say("without a hook")
    work(laptop)
    assert set(desktop.actions("pull", "shelf", "--all").values()) == {"unchanged"}
    monkeypatch.setattr(outbox, "DAY", 0)
    monkeypatch.setattr(outbox, "_FULL_PUSH_PAUSE", 0)
    work(laptop)
    assert desktop.actions("pull", "shelf", "--all")[old[0].id] == "appended"
    assert laptop.ccsync("hooks", "status", "--json").json["last_full_push"]


def test_pushes_that_fail_turn_after_turn_are_shown_once_for_each_spell(laptop, folder_store, work):
    session, board = laptop.session("begin"), scenes.board_of(laptop)
    for _ in range(2):
        away, shown = folder_store.rename(folder_store.with_name("away")), []
        for _ in range(5):
            work(laptop, session.id, after_turn=True)
            shown.append(board.take_notices())
        assert [len(each) for each in shown] == [0, 0, 1, 0, 0] and "shelf" in shown[2][0] and "attached" in shown[2][0]
        away.rename(folder_store)
        work(laptop)
        assert board.take_notices() == ["the automatic push works again."]


def test_a_spell_offline_is_shown_only_when_it_lasts(laptop, work, monkeypatch):
    session, board, now = laptop.session("begin"), scenes.board_of(laptop), time.time()
    laptop.config.write_text('[remotes.shelf]\nurl = "ssh://asleep"')
    laptop.env["CCSYNC_SSH"] = shlex.join([sys.executable, "-c", "exit(255)"])
    for _ in range(6):
        work(laptop, session.id, after_turn=True)
    assert not board.take_notices()

    monkeypatch.setattr(time, "time", lambda: now + 3600)
    work(laptop)

    assert not fire(laptop, "UserPromptSubmit", session, env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})
    assert "keeps failing" in fire(laptop, "UserPromptSubmit", session)["systemMessage"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "pushes"), [("permission_prompt", True), (None, True), ("idle_prompt", False)])
def test_a_question_is_pushed(laptop, desktop, folder_store, kind, pushes):
    fire(laptop, "Notification", laptop.session("may I?"), notification_type=kind)
    until(lambda: not laptop.background())
    assert bool(desktop.actions("pull", "shelf", "--all")) == pushes
