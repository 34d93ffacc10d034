"""Windows as the machine that ccsync runs on. Where it is not the real one, ccsync is told that it is."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from ccsync.files import system
from ccsync.kinds.mcp import command_by_hand
from ccsync.model.text import in_folder
from tests.rigs.computer import INSTALLED
from tests.rigs.homes import hook, settings_of, write_settings
from tests.rigs.needs import linux_only, need_program
from tests.rigs.sessions import write


@pytest.fixture
def as_windows(monkeypatch):
    monkeypatch.setattr(system, "WINDOWS", True)


@pytest.fixture
def powershell(laptop):
    """Runs a line as the client runs a hook there, and as a user pastes it."""
    program = need_program("pwsh")
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}

    def powershell(line, feed=""):
        command = [program, "-NoProfile", "-NonInteractive", "-Command", line]
        return subprocess.run(command, input=feed, env=laptop.env | quiet, capture_output=True, text=True)

    return powershell


def stop_hook(computer):
    return settings_of(computer)["hooks"]["Stop"][0]["hooks"][0]


@pytest.mark.slow
def test_the_hook_runs_in_powershell(laptop, folder_store, as_windows, powershell):
    session = laptop.session("begin")
    laptop.ccsync("hooks", "install", "shelf")
    event = {"hook_event_name": "Stop", "transcript_path": str(session.path)}
    assert powershell(stop_hook(laptop)["command"], json.dumps(event)).returncode == 0
    laptop.wait_for_automatic_push("shelf")
    assert laptop.actions("push", "shelf") == {session.id: "unchanged"}


@pytest.mark.slow
def test_a_hook_that_would_need_quotes_needs_no_shell(laptop, folder_store, as_windows, client):
    (laptop.home / "Ana Mar\u00eda").symlink_to(sys.prefix)
    program = laptop.home / "Ana Mar\u00eda" / Path(shutil.which(INSTALLED[0])).relative_to(sys.prefix)
    laptop.env["PATH"] = f"{program.parent}{os.pathsep}{laptop.env['PATH']}"
    laptop.project()
    for _ in range(2):
        laptop.ccsync("hooks", "install", "shelf")
    assert stop_hook(laptop)["command"] == program.as_posix() and len(settings_of(laptop)["hooks"]["Stop"]) == 1

    client.say(laptop, "hello")
    laptop.wait_for_automatic_push("shelf")

    assert list(laptop.actions("push", "shelf").values()) == ["unchanged"]
    laptop.ccsync("hooks", "uninstall")
    assert not (laptop.claude / "settings.json").exists()


def test_a_quoted_hook_of_an_earlier_release_is_named(laptop, folder_store, monkeypatch):
    laptop.ccsync("hooks", "install", "shelf")
    path = laptop.claude / "settings.json"
    path.write_text(path.read_text().replace(stop_hook(laptop)["command"], "'D:/my tools/ccsync' run-hook"))
    monkeypatch.setattr(system, "WINDOWS", True)
    assert "ccsync hooks install" in laptop.ccsync("hooks", "status", code=3).err


@pytest.mark.slow
def test_lines_to_paste_work_in_powershell(laptop, powershell):
    folder = laptop.project("it's $HOME [1] & more")
    line = in_folder("windows", str(folder), "(Get-Location).Path")
    assert "&&" not in line  # only PowerShell 7 has it
    assert powershell(line).stdout.strip() == str(folder)
    assert "ran" not in powershell(in_folder("windows", str(folder / "gone"), "'r' + 'an'")).stdout

    server = {"command": "npx", "args": ["it's", "$x"]}
    line = command_by_hand("windows", str(folder), "docs", server)
    assert json.loads(powershell(f"function claude {{ $input }}; {line}").stdout) == server


def test_nobody_is_asked_on_the_null_device():
    code = "import sys; from ccsync.files.system import is_terminal; print(is_terminal(sys.stdin))"
    done = subprocess.run([sys.executable, "-c", code], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout.strip() == "False"


def test_no_folder_is_made_in_the_way_that_locks_a_user_out(laptop, desktop, carry, as_windows, monkeypatch):
    modes, mkdir = [], os.mkdir
    laptop.session("begin").with_sidecars()
    desktop.project()
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: (modes.append(mode), mkdir(path, mode))[1])
    carry(laptop, desktop)
    desktop.ccsync("hooks", "install", "shelf")
    assert set(modes) == {0o777}


def test_a_scanner_that_has_each_file_open_for_a_moment(laptop, desktop, shared, carry, as_windows, monkeypatch):
    refused, real = set(), {name: getattr(os, name) for name in ("replace", "unlink")}

    def refusing_once(name):
        def call(path, *more, **how):
            if os.path.exists(path) and (name, path) not in refused:
                refused.add((name, path))
                raise PermissionError(13, "The process cannot access the file")
            return real[name](path, *more, **how)

        return call

    shared[0].with_sidecars()
    monkeypatch.setattr("ccsync.files.local._rename_unless_taken", os.rename)  # as Windows does it
    for name in real:
        monkeypatch.setattr(os, name, refusing_once(name))
    assert carry(laptop, desktop) == {shared[0].id: "appended"}
    desktop.ccsync("hooks", "install", "shelf")
    assert {name for name, _ in refused} == {"replace", "unlink"}


def test_a_file_that_is_really_open_is_waited_for(laptop):
    file = laptop.config.open()
    threading.Timer(0.3, file.close).start()
    system.patiently(os.replace, write(laptop.home / "new", "new"), laptop.config)
    assert laptop.config.read_text() == "new"


def test_npms_claude_is_found_and_none_in_the_current_folder(laptop, as_windows, monkeypatch):
    monkeypatch.chdir(laptop.project())
    for path in ("code/app/claude.exe", "npm/claude", "npm/claude.cmd"):
        write(laptop.home / path, "")
    monkeypatch.setenv("PATH", str(laptop.home / "npm"))
    assert system.find_program("claude") == str(laptop.home / "npm/claude.cmd")


def test_resume_starts_npms_claude(laptop):
    session = laptop.session("begin")
    write(laptop.home / "npm/claude", '#!/bin/sh\necho started "$@"\n').chmod(0o700)
    write(laptop.home / "npm/claude.cmd", "@echo started %*\r\n")
    said = laptop.installed("resume", env={"PATH": f"{laptop.home / 'npm'}{os.pathsep}{laptop.env['PATH']}"}).out
    # Not in ccsync's own folder, which the Microsoft Store's Python hides from other programs.
    assert f"started --resume {session.id} --settings {laptop.claude / 'ccsync' / 'launch-settings.json'}" in said


def test_a_missing_program_is_named_without_a_posix_shell(laptop):
    write_settings(
        laptop, {"hooks": hook("no-such-program --x")["hooks"] | hook("Write-Host x", "SessionEnd")["hooks"]}
    )
    findings = laptop.ccsync("doctor", "--json", env={"PATH": laptop.home}, code=1).json["findings"]
    assert [each["text"] for each in findings] == ["hooks.Stop needs no-such-program, which is not on the PATH."]


def test_a_login_by_password_is_the_only_one(laptop, desktop, connect_with, as_windows):
    linux_only()
    connect_with(laptop, desktop)
    # Only the first channel can ask for the password, and Windows' ssh cannot share it.
    script = f'case "$*" in *" -s "*|*" -G "*) exec {laptop.env["CCSYNC_SSH"]} "$@" ;; esac; exit 255'
    laptop.env["CCSYNC_SSH"] = f"sh {write(laptop.home / 'ssh', script)}"
    for each in (laptop, desktop):
        each.project()
        each.git("init")
    write(laptop.cwd / "new.txt", "new")
    session = laptop.session("begin")
    said = laptop.ccsync("push", "desktop", "--code", code=3).err
    assert "a second login was refused" in said and "Log in with a key" in said and "Install git" not in said
    assert session.id in desktop.sessions()
