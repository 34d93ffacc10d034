"""The login entries. The service managers are stand-ins: no test may register anything on the machine that runs it."""

import os
import plistlib
import subprocess
import sys

import pytest

from ccsync.files import system
from ccsync.profile import Profile
from ccsync.service.login import RunKey, SystemdUnit
from tests.rigs.computer import environment
from tests.rigs.needs import linux_only, need_program, posix_only
from tests.rigs.sessions import write
from tests.rigs.waiting import until

# It notes each call, and starts the entry's command with next to no environment.
_MANAGER = """#!{python}
import glob, os, plistlib, re, shlex, subprocess, sys
home = os.environ["HOME"]
print(*sys.argv[1:], file=open(home + "/calls", "a"))
if "restart" in sys.argv:
    command = shlex.split(re.search("ExecStart=(.*)", open(glob.glob(home + "/.config/systemd/user/*")[0]).read())[1])
elif "bootstrap" in sys.argv:
    command = plistlib.load(open(sys.argv[-1], "rb"))["ProgramArguments"]
else:
    sys.exit()
nowhere = subprocess.DEVNULL
subprocess.Popen([*{before}, *command], env={{"HOME": home}}, stdin=nowhere, stdout=nowhere, stderr=nowhere)
"""


def with_manager(computer, name, before=()):
    posix_only()
    write(computer.home / "manager" / name, _MANAGER.format(python=sys.executable, before=list(before))).chmod(0o755)
    computer.env["PATH"] = f"{computer.home / 'manager'}:{computer.env['PATH']}"
    del computer.env["CCSYNC_AT_LOGIN"]
    return computer.home / "calls"


def test_systemd_accepts_the_unit_whatever_its_paths(laptop, tmp_path):
    linux_only()
    with_manager(laptop, "systemctl")
    program = write(laptop.home / "100% of $HOME/ccsync", "#!/bin/sh\n")
    program.chmod(0o755)
    with environment(laptop.env):
        unit = SystemdUnit(Profile())
        unit.add([str(program), "service", "run", "--claude-dir", 'a "b" \\c $d %e'])
    variables = laptop.env | {"XDG_RUNTIME_DIR": str(tmp_path)}
    command = [need_program("systemd-analyze"), "--user", "verify", unit.path]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    of_ours = [line for line in (done.stdout + done.stderr).splitlines() if "ccsync" in line]  # it loads all units
    assert (done.returncode, of_ours) == (0, [])
    assert r'"a \"b\" \\c $$d %%e"' in unit.path.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_init_registers_it_and_uninstall_takes_that_back(laptop, desktop, folder_store, monkeypatch, manager):
    linux_only()
    calls = with_manager(laptop, {"systemd": "systemctl", "launchd": "launchctl"}[manager])
    monkeypatch.setattr(system, "MACOS", manager == "launchd")

    assert f"at login, by {manager}" in " ".join(laptop.ccsync("init", "shelf", "--yes").out.split())

    (entry,) = (*laptop.home.glob(".config/systemd/user/*"), *laptop.home.glob("Library/LaunchAgents/*"))
    assert manager == "systemd" or plistlib.loads(entry.read_bytes())["Label"] == entry.stem
    assert "--in-background" not in laptop.service.cmdline()
    laptop.session("begin")
    until(lambda: "begin" in desktop.ccsync("list", "shelf", "--all", code=None).out)
    laptop.ccsync("uninstall", "--yes")
    assert not entry.exists() and ("disable" if manager == "systemd" else "bootout") in calls.read_text()


@pytest.mark.slow
def test_what_the_manager_cannot_reach_is_left_to_the_hooks(laptop, folder_store):
    linux_only()
    hiding = f'mount -t tmpfs none {folder_store} && exec "$@"'
    with_manager(
        laptop, "systemctl", [need_program("unshare"), "--map-root-user", "--mount", "/bin/sh", "-c", hiding, "sh"]
    )

    said = " ".join(laptop.ccsync("init", "shelf", "--yes").out.split())

    assert "not at login, since under systemd: there is no store at shelf" in said
    assert not list(laptop.home.glob(".config/systemd/user/*")) and "--in-background" in laptop.service.cmdline()


@pytest.mark.skipif(
    os.name != "nt" or "WINEPREFIX" not in os.environ, reason="it writes to the registry, so only Wine's"
)
def test_the_run_key_starts_it(laptop, folder_store):
    import winreg

    del laptop.env["CCSYNC_AT_LOGIN"]
    laptop.ccsync("init", "shelf", "--yes")
    laptop.ccsync("service", "stop")
    with winreg.OpenKey(winreg.HKEY_CURRENT_USER, r"Software\Microsoft\Windows\CurrentVersion\Run") as key:
        line, _ = winreg.QueryValueEx(key, "ccsync")

    subprocess.run(line, env=laptop.env, check=True)

    assert "pythonw.exe" in line and laptop.service.cmdline()[0].endswith("python.exe")
    laptop.ccsync("uninstall", "--yes")
    assert not laptop.call(lambda: RunKey(Profile()).exists())
