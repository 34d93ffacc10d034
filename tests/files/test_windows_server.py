"""Another machine that runs Windows, reached through paramiko's own transport."""

import contextlib
import shutil

import paramiko
import pytest

from tests.rigs.needs import posix_only
from tests.rigs.real_client import history_is_intact
from tests.rigs.sessions import MadeUpSession, line, records, write
from tests.rigs.windows_sftp import WindowsServer

PROJECT = r"C:\Users\Bob\code\app"


@pytest.fixture
def windows(tmp_path, laptop, monkeypatch):
    monkeypatch.setattr("paramiko.agent.get_agent_connection", lambda: None)  # Windows needs no variable to find it
    with contextlib.closing(WindowsServer(tmp_path / "c")) as server:
        server.admit(laptop)
        (server.home / "code/app").mkdir(parents=True)
        yield server


def test_a_session_written_on_windows_comes_here_and_goes_back(laptop, windows):
    posix_only()
    session = MadeUpSession(windows.home / ".claude", "c" + PROJECT[1:], folder="C--Users-Bob-code-app").say("begin")
    backups = {r"src\main.py": {"realParentDir": PROJECT + r"\src"}, r"D:\other\x.py": {}}
    session.append(line(type="file-history-snapshot", snapshot={"trackedFileBackups": backups}))
    session.say("from a shell", cwd=PROJECT + r"\src")
    earlier, project = session.data, laptop.project()

    laptop.ccsync("pull", "windows")

    here = laptop.find(session.id)
    found = records(here.data)
    assert {each["cwd"] for each in found if "cwd" in each} == {str(project), f"{project}/src"}
    expected = {"src/main.py": {"realParentDir": f"{project}/src"}, r"D:\other\x.py": {}}
    assert found[3]["snapshot"]["trackedFileBackups"] == expected
    assert [each.get("message") for each in found] == [each.get("message") for each in records(earlier)]

    here.say("from Linux")
    said = laptop.ccsync("push", "windows").out

    assert session.data.startswith(earlier) and records(session.data)[-2]["cwd"].lower() == PROJECT.lower()
    assert f":\\Users\\Bob\\code\\app; if ($?) {{ claude --resume {session.id} }}" in said


def test_a_real_session_resumes_and_rewinds_after_a_stay_on_windows(laptop, desktop, windows, client):
    laptop.project()
    session_id, before = client.record_busy_session(laptop)
    shutil.copytree(laptop.cwd, desktop.project("work/app"), dirs_exist_ok=True)
    laptop.ccsync("push", "windows")
    stayed = (windows.home / f".claude/projects/C--Users-Bob-code-app/{session_id}.jsonl").read_bytes()
    assert rb'"src\\main.py"' in stayed

    variables = dict(desktop.env)
    windows.admit(desktop)
    desktop.ccsync("pull", "windows", "--to", ".")
    desktop.env = variables

    assert history_is_intact(before, client.say(desktop, "go on", "--continue"))
    client.rewind_to_start(desktop, session_id)
    assert (desktop.cwd / "src/main.py").read_text() == "print('v1')\n"


def test_its_config_directory_is_learnt(laptop, windows):
    windows.variables["CLAUDE_CONFIG_DIR"] = r"C:\Claude Work"
    session = laptop.session("begin")
    laptop.ccsync("push", "windows", "--to", PROJECT)
    assert (windows.drive / "Claude Work/projects/C--Users-Bob-code-app" / session.path.name).exists()


def test_a_name_that_windows_forbids_fails_alone(laptop, windows):
    posix_only()
    good, bad = laptop.session("good"), laptop.session("bad")
    write(bad.folder / "tool-results/aux.txt", "x")
    assert laptop.actions("push", "windows", code=3) == {good.id: "created", bad.id: "failed"}


def test_a_full_disk_there_is_noticed(laptop, windows):
    laptop.session("begin").with_sidecars()
    windows.disk_is_full = True
    assert "disk is probably full" in laptop.refused("push", "windows")
    assert not (windows.home / ".claude/projects").exists()


def test_host_keys_are_strict(laptop, windows):
    laptop.session("begin")
    windows.host_key = paramiko.ECDSAKey.generate()
    assert "has changed" in laptop.refused("push", "windows")
    (laptop.home / ".ssh/known_hosts").unlink()
    assert "is not known" in laptop.refused("push", "windows")
