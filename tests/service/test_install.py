import json
import shlex
import subprocess
import sys

import pytest

from tests.rigs.computer import INSTALLED
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write
from tests.service.scenes import fire

OTHER = {"hooks": [{"type": "command", "command": "notify-send done"}]}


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


def test_a_hook_never_fails_the_client(laptop):
    done = subprocess.run([*INSTALLED, "run-hook"], input=b"not json", env=laptop.env, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_start_tells_of_the_move_once_and_warns_of_newer_turns(laptop, desktop, shared):
    ours, theirs = shared
    answer = fire(desktop, "SessionStart", theirs)
    assert f"project: {desktop.cwd} (was {laptop.cwd})" in answer["hookSpecificOutput"]["additionalContext"]
    assert "systemMessage" not in answer

    ours.say("more")
    laptop.ccsync("push", "shelf")
    theirs.running()
    desktop.ccsync("hooks", "install", "shelf")
    desktop.start_service()
    desktop.wait_until_idle()

    answer = fire(desktop, "SessionStart", theirs)
    assert list(answer) == ["systemMessage"] and "laptop has newer turns" in answer["systemMessage"]


def test_the_hook_names_the_link_that_the_installer_has_made(laptop, folder_store):
    posix_only()
    link = laptop.home / "my tools/ccsync"
    link.parent.mkdir()
    link.symlink_to(INSTALLED[0])
    laptop.ccsync("hooks", "install", "shelf", env={"PATH": f"{link.parent}:{laptop.env['PATH']}"})
    (group,) = json.loads((laptop.claude / "settings.json").read_text())["hooks"]["Stop"]
    assert shlex.split(group["hooks"][0]["command"]) == [str(link), "run-hook", ";", "exit", "0"]

    link.unlink()
    assert subprocess.run(group["hooks"][0]["command"], shell=True, capture_output=True).returncode == 0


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
