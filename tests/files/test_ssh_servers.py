"""SSH servers and accounts that are unlike a fresh Linux one."""

import os
import shlex
import stat
import subprocess
import sys

import pytest

from ccsync.files.connect import connect_sftp
from ccsync.files.interface import Move
from ccsync.files.ssh import Address
from tests.rigs.background import push_in_background
from tests.rigs.computer import environment
from tests.rigs.needs import linux_only, need, need_program
from tests.rigs.sessions import write
from tests.rigs.sshd import openssh_sftp_server

# Passes on what OpenSSH's server says, but for its limit on handles.
_SAYING_NO_LIMIT = """
import sys
read, output = sys.stdin.buffer.read, sys.stdout.buffer
while size := read(4):
    packet = read(int.from_bytes(size))
    output.write(size + (packet[:-8] + bytes(8) if packet[0] == 201 and len(packet) == 37 else packet))
    output.flush()
"""


@pytest.fixture
def session(laptop, desktop):
    desktop.project()
    return laptop.session("begin")


def script(path, text):
    write(path, f"#!/bin/sh\n{text}\n").chmod(0o700)
    return str(path)


@pytest.mark.slow
def test_a_server_with_256_handles_that_states_no_limit(laptop, desktop, connect_with, tmp_path):
    line = f"ulimit -n 256; {openssh_sftp_server()} | {sys.executable} -c {shlex.quote(_SAYING_NO_LIMIT)}"
    connect_with(laptop, desktop, sftp_server=script(tmp_path / "server", line))
    desktop.project()
    sessions = [laptop.session("begin") for _ in range(300)]
    laptop.ccsync("push", "desktop")
    for session in sessions:
        session.say("an append has two files open")
    assert set(laptop.actions("push", "desktop").values()) == {"appended"}


@pytest.fixture(scope="session")
def go_server(tmp_path_factory):
    """The server of Go's pkg/sftp, which Tailscale SSH uses."""
    linux_only()
    folder, sources = tmp_path_factory.mktemp("go"), "/usr/share/gocode"
    need(os.path.isdir(f"{sources}/src/github.com/pkg/sftp"), "Debian's golang-github-pkg-sftp-dev")
    command = [need_program("go"), "build", "-o", folder / "server", "github.com/pkg/sftp/server_standalone"]
    variables = {"HOME": str(folder), "GOPATH": sources, "GO111MODULE": "off", "CGO_ENABLED": "0"}
    subprocess.run(command, env=variables, cwd=folder, check=True)
    return str(folder / "server")


@pytest.mark.slow
def test_pkg_sftp(laptop, desktop, connect_with, go_server):
    connect_with(laptop, desktop, sftp_server=go_server)
    real = desktop.project("disk/code/app")
    (desktop.home / "code").symlink_to("disk/../disk/code")
    session = laptop.session("begin").with_sidecars().typed("typed")
    laptop.ccsync("push", "desktop")
    session.say(os.urandom(200_000).hex())
    laptop.ccsync("push", "desktop")

    assert (desktop.find(session.id).project, desktop.find(session.id).prompts) == (str(real), session.prompts)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (desktop.claude, *desktop.claude.rglob("*"))} == {
        0o700,
        0o600,
    }
    laptop.ccsync("undo")
    assert len(desktop.find(session.id).prompts) == 3
    laptop.ccsync("doctor", "--self-test", "sftp://desktop/~/disk")

    old, taken = write(desktop.home / "old", "old"), write(desktop.home / "taken", "taken")
    with environment(laptop.env):
        files = connect_sftp(Address("desktop"), 10)
        (failure,) = files.rename([Move(str(old), str(taken), replace=False)])
        files.remove_empty_folders([str(desktop.home / "code")])
        files.close()
    assert isinstance(failure, FileExistsError) and taken.read_text() == "taken" and (desktop.home / "code").exists()


def test_ccsync_joins_the_users_connection_and_never_leads_it(laptop, desktop, session, connect_with, tmp_path_factory):
    server, socket = connect_with(laptop, desktop), tmp_path_factory.mktemp("s") / "s"
    ssh = shlex.split(laptop.env["CCSYNC_SSH"])
    with open(ssh[-1], "a") as config:
        config.write(f"  ControlMaster auto\n  ControlPath {socket}\n")
    with environment(laptop.env):
        files = connect_sftp(Address("desktop"), 10)
    pipe = subprocess.PIPE
    with subprocess.Popen([*ssh, "desktop", "echo ready; cat"], stdin=pipe, stdout=pipe, env=laptop.env) as own:
        assert own.stdout.readline() == b"ready\n"
        files.close()
        (server.folder / "client_key.pub").unlink()  # from here on, only the user's connection gets in
        laptop.ccsync("push", "desktop")
        assert own.communicate(b"still here")[0] == b"still here" and own.returncode == 0


def with_start_up_file(laptop, desktop, connect, interactive="", always=""):
    """The account's shell runs `always` for every command, and `interactive` where it would read its rc file."""
    shell = script(desktop.home / "shell", f'{interactive}\neval "$2"')
    connect(laptop, desktop)
    rest = f'case "$*" in *" -s "*|*" -G "*) exec {laptop.env["CCSYNC_SSH"]} "$@" ;; esac; for line; do :; done'
    wrapper = f'{rest}; exec {laptop.env["CCSYNC_SSH"]} desktop {shlex.quote(f"export SHELL={shell}; {always}")}"$line"'
    laptop.env["CCSYNC_SSH"] = script(laptop.home / "ssh", wrapper)


def test_code_goes_past_a_shell_that_prints(laptop, desktop, session, connect):
    with_start_up_file(laptop, desktop, connect, always="printf Welcome; echo oops >&2; trap 'echo Bye' EXIT; ")
    for each in (laptop, desktop):
        each.git("init")
    write(laptop.cwd / "new.txt", "new")
    assert "warning" not in laptop.ccsync("push", "desktop", "--code").err
    assert (desktop.cwd / "new.txt").read_text() == "new"


def test_a_start_up_file_that_ends_in_another_shell(laptop, desktop, session, connect):
    desktop.claude = desktop.home / "work"
    with_start_up_file(laptop, desktop, connect, f"export CLAUDE_CONFIG_DIR={desktop.claude}; exec sh")
    assert not laptop.ccsync("push", "desktop").err
    assert session.id in desktop.sessions()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"), [("exec false", "did not let a command run"), ("sleep 4", "took more than")]
)
def test_a_shell_that_does_not_answer_is_named(line, cause, laptop, desktop, session, connect, monkeypatch):
    monkeypatch.setattr("ccsync.machine.probe.SECONDS", 2)
    desktop.claude = desktop.home / "work"
    with_start_up_file(laptop, desktop, connect, f"export CLAUDE_CONFIG_DIR={desktop.claude}; . ~/more")
    write(desktop.home / "more", "")
    assert not laptop.ccsync("push", "desktop").err
    write(desktop.home / "more", line)
    session.say("more")

    said = laptop.ccsync("push", "desktop").err

    assert cause in said and f"Using {desktop.claude}" in said and "ssh://desktop/~/work" in said
    assert desktop.find(session.id).prompts == ["begin", "more"]
    assert not laptop.ccsync("push", "ssh://desktop/~/work").err


def test_a_password_has_no_place_in_an_ssh_address(laptop):
    for url in ("ssh://me:PRIVATE@far", "sftp://me:PRIVATE@far/x"):
        said = laptop.refused("push", url, code=2)
        assert "cannot hold a password" in said and "PRIVATE" not in said


def test_a_guess_is_also_told_by_doctor_and_in_the_background(laptop, desktop, session, connect_with):
    connect_with(laptop, desktop, sftp_only=True)
    laptop.ccsync("remote", "add", "far", "desktop")
    findings = laptop.ccsync("doctor", "--json", code=1).json["findings"]
    assert "ssh://desktop/~/.claude as the url of far" in findings[0]["fix"]
    for notices in (1, 0):
        assert sum("runs no commands" in text for text in push_in_background(laptop, "far", session)) == notices
