"""`dir://`: a config directory from elsewhere."""

import os
import shutil

import pytest

from ccsync.claude.folders import folder_name
from tests.rigs.homes import hook, settings_of, write_settings
from tests.rigs.needs import posix_only
from tests.rigs.real_client import history_is_intact
from tests.rigs.sessions import MadeUpSession, line, records, write

ORIGIN = "git@example.com:app"


def test_an_old_disk(laptop, desktop, client, tmp_path):
    laptop.project(origin=ORIGIN)
    session_id, before = client.record_busy_session(laptop)
    write_settings(laptop, hook(f"sh {laptop.claude}/a.sh"))
    write(laptop.claude / "a.sh", "true")
    (laptop.claude / "CLAUDE.md").symlink_to(write(laptop.home / "dotfiles/CLAUDE.md", "from the dotfiles"))
    mounted = tmp_path / "disk" / laptop.home.relative_to("/")
    mounted.parent.mkdir(parents=True)
    shutil.move(laptop.home, mounted)
    write(desktop.project("elsewhere", origin=ORIGIN) / "src/main.py", "print('v2')\n")

    desktop.ccsync("pull", f"dir://{mounted}/.claude", "--setup", "--yes", "--clone")

    assert settings_of(desktop) == hook(f"sh {desktop.claude}/a.sh")
    assert desktop.files()["CLAUDE.md"] == b"from the dotfiles"
    assert history_is_intact(before, client.say(desktop, "go on", "--continue"))
    client.rewind_to_start(desktop, session_id)
    assert (desktop.cwd / "src/main.py").read_text() == "print('v1')\n"


def test_windows_seen_from_wsl(laptop, tmp_path):
    posix_only()
    drive, project = tmp_path / "mnt/c", "C:\\src\\app"
    write(drive / "src/app/.git/config", f'[remote "origin"]\nurl = {ORIGIN}\n')
    there = MadeUpSession(drive / "Users/me/.claude", project).say("on Windows")
    there.append(line(type="file-history-snapshot", snapshot={"trackedFileBackups": {"src\\a.py": {}}}))
    laptop.project(origin=ORIGIN)
    laptop.ccsync("remote", "add", "windows", f"dir://{there.claude}")

    write(there.claude / "hooks/a.sh", "#!/bin/sh\n")
    laptop.ccsync("pull", "windows", "--setup")
    assert os.access(laptop.claude / "hooks/a.sh", os.X_OK)
    here = laptop.find(there.id)
    assert here.project == str(laptop.cwd) and b"\\\\a.py" not in here.data
    here.say("in WSL", cwd=str(laptop.cwd / "src"))
    new = laptop.session("a new one").with_sidecars()
    assert laptop.actions("push", "windows") == {there.id: "appended", new.id: "created"}

    assert [each["cwd"] for each in records(there.data) if each["type"] == "user"] == [project, project + "\\src"]
    arrived = there.path.with_name(new.path.name).read_bytes()
    assert b'"C:\\\\Users\\\\me\\\\.claude\\\\projects\\\\C--src-app\\\\' in arrived
    assert {each["state"] for each in laptop.ccsync("status", "windows", "--json").json["sessions"]} == {"same"}
    laptop.ccsync("undo")
    assert there.prompts == ["on Windows"] and list(there.claude.rglob("*.jsonl")) == [there.path]


@pytest.mark.parametrize(
    ("query", "to", "config_dir"),
    [
        ("?home=/home/node", "/workspaces/app", "/home/node/.claude/"),
        ("", "/home/dev/app", "/home/dev/.claude/"),
        ("", "C:\\Users\\me\\app", "C:\\Users\\me\\.claude\\"),
    ],
)
def test_an_empty_volume_and_a_project_that_does_not_exist_here(query, to, config_dir, laptop, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    session = laptop.session("begin").with_sidecars()
    laptop.ccsync("remote", "add", "box", f"dir://{volume}{query}")
    assert "git clone" not in laptop.ccsync("push", "box", "--to", to).out
    there = MadeUpSession.at(volume / "projects" / folder_name(to) / session.path.name)
    (saved,) = [each["toolUseResult"]["persistedOutputPath"] for each in records(there.data) if "toolUseResult" in each]
    assert there.project == to and saved.startswith(config_dir)

    there.say("inside")
    begun_there = MadeUpSession(volume, to).say("begun inside")
    assert laptop.actions("pull", "box") == {session.id: "appended", begun_there.id: "created"}
    later = laptop.session("later")
    assert laptop.actions("push", "box")[later.id] == "created" and len(list((volume / "projects").iterdir())) == 1


def test_a_session_that_is_open_there_is_not_written_to(laptop, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    session = laptop.session("begin")
    laptop.ccsync("push", f"dir://{volume}", "--to", "/home/dev/app")
    MadeUpSession(volume, "/home/dev/app", session.id).running(pid=7)
    session.say("more")
    assert laptop.actions("push", f"dir://{volume}", code=3) == {session.id: "skipped"}


def test_a_path_that_is_no_config_directory(laptop, desktop):
    desktop.session("begin")
    laptop.session("own")
    assert "attached" in laptop.refused("push", f"dir://{laptop.home}/no/such")
    assert str(desktop.claude) in laptop.refused("pull", f"dir://{desktop.home}", "--all")
    assert "own config" in laptop.refused("pull", "dir://~/.claude", code=2)
    assert "home=" in laptop.refused("pull", f"dir://{desktop.claude}?house=1", code=2)
