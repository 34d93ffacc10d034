import json
import shlex
import subprocess
import sys

import pytest

from ccsync.hooks import worker
from ccsync.hooks.hook import MODULE
from tests.rigs.computer import environment
from tests.rigs.sessions import write

OTHER = {"hooks": [{"type": "command", "command": "notify-send done"}]}


def fire(computer, event, session, feed=None):
    event = {"hook_event_name": event, "transcript_path": str(session.path), "source": "resume", "cwd": "/elsewhere"}
    command, feed = [sys.executable, "-P", "-m", MODULE, "shelf"], feed or json.dumps(event).encode()
    done = subprocess.run(command, input=feed, env=computer.env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout or "{}")


@pytest.fixture
def work(monkeypatch):
    """The worker, without its pauses."""
    monkeypatch.setattr(worker, "_QUIET_SECONDS", 0)

    def work(computer, *ids):
        with environment(computer.env):
            worker.work(str(computer.claude), "shelf", ids)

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
    assert settings.read_text().count(MODULE) == 5
    laptop.ccsync("hooks", "uninstall")
    assert laptop.files().get("settings.json") == before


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
    assert fire(laptop, "Stop", laptop.session("hello"), feed=b"not json") == {}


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


def test_a_mistyped_remote_installs_nothing(laptop):
    no_such_host = {"CCSYNC_SSH": shlex.join([sys.executable, "-c", "exit(255)"])}
    assert "bakup" in laptop.refused("hooks", "install", "bakup", env=no_such_host)
