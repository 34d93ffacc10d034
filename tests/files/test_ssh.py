"""Real sshd, through the system's `ssh`."""

import contextlib
import os

import pytest

from tests.rigs.ports import free_port
from tests.rigs.relay import Relay
from tests.rigs.sessions import write


@pytest.fixture
def session(laptop, desktop):
    desktop.project()
    return laptop.session("begin")


@pytest.fixture
def relay(laptop, desktop, connect):
    server = connect(laptop, desktop)
    with contextlib.closing(Relay(server.port)) as between:
        laptop.env["CCSYNC_SSH"] = server.ssh_command(port=between.port)
        yield between


@pytest.mark.slow
def test_only_new_lines_cross_the_wire(laptop, desktop, session, relay):
    session.say(os.urandom(2_000_000).hex()).say("small").with_sidecars()
    write(session.folder / "tool-results/big.txt", os.urandom(1_000_000))
    laptop.ccsync("push", "desktop")
    for speaker, command in ((session, "push"), (desktop.find(session.id), "pull"), (session, "push")):
        speaker.say("one more")
        relay.carried = 0
        assert laptop.actions(command, "desktop") == {session.id: "appended"}
        assert relay.carried < 60_000


@pytest.mark.slow
def test_outlines_cross_the_wire_once(laptop, desktop, session, relay):
    for _ in range(3000):
        session.say(os.urandom(20).hex())
    for command in ("push", "pull"):
        laptop.ccsync(command, "desktop")
        relay.carried = 0
        assert laptop.actions(command, "desktop") == {session.id: "unchanged"}
        assert relay.carried < 30_000


@pytest.mark.slow
@pytest.mark.parametrize("command", ["push", "pull"])
def test_a_slow_link_gets_compressed_bytes(command, laptop, desktop, relay):
    source, destination = (laptop, desktop) if command == "push" else (desktop, laptop)
    destination.project()
    session = source.session("the same words again " * 500_000)
    relay.bytes_per_second = 2e6
    laptop.ccsync(command, "desktop")
    assert destination.find(session.id).prompts == session.prompts
    assert relay.carried < 2_500_000


@pytest.mark.slow
@pytest.mark.parametrize("stalls", [False, True])
def test_a_connection_that_drops_or_stalls(stalls, laptop, desktop, session, relay):
    laptop.configure("timeout = 1")
    session.say(os.urandom(3_000_000).hex())
    relay.limit, relay.stalls = 1_000_000, stalls
    assert "lost the connection to desktop" in laptop.refused("push", "desktop")
    assert not desktop.sessions()
    relay.limit = float("inf")
    laptop.ccsync("push", "desktop")
    assert len(desktop.files()) == 1


def test_an_account_limited_to_sftp_works(laptop, desktop, session, connect_with):
    connect_with(laptop, desktop, sftp_only=True)
    laptop.ccsync("push", "desktop")
    desktop.find(session.id).say("more")
    laptop.ccsync("pull", "desktop")
    assert session.prompts == ["begin", "more"]


@pytest.mark.parametrize("told_by", ["environment", "profile", "url"])
def test_the_other_sides_config_directory_is_used(told_by, laptop, desktop, session, connect):
    desktop.claude = desktop.home / "claude work"
    connect(laptop, desktop, env={"CLAUDE_CONFIG_DIR": str(desktop.claude)} if told_by == "environment" else {})
    for name in (".profile", ".zshrc") if told_by == "profile" else ():
        write(desktop.home / name, 'echo Welcome; export CLAUDE_CONFIG_DIR="$HOME/claude work"\n')
    laptop.ccsync("push", f"ssh://desktop{desktop.claude}/" if told_by == "url" else "desktop")
    assert session.id in desktop.sessions()


def test_failures_to_connect_are_named(laptop, desktop, session, connect_with):
    server = connect_with(laptop, desktop)
    known = server.known_hosts.read_text()
    another_key = (server.folder / "client_key.pub").read_text()
    server.known_hosts.write_text(f"{known.split()[0]} {another_key}")
    assert "host key of desktop has changed" in laptop.refused("push", "desktop")
    server.known_hosts.write_text("")
    assert "host key of desktop is not known" in laptop.refused("push", "desktop")
    server.known_hosts.write_text(known)
    (server.folder / "client_key.pub").unlink()
    assert "refused the login" in laptop.refused("push", "desktop")
    laptop.env["CCSYNC_SSH"] = server.ssh_command(port=free_port())
    assert "cannot reach desktop" in laptop.refused("push", "desktop")
    assert not desktop.claude.exists()


@pytest.mark.parametrize("remote", ["ssh://-oProxyCommand=x", "a b", "desktop:/path", "ssh://host:port", "$(x)"])
def test_a_host_is_never_an_option_or_a_shell_word(remote, laptop, session):
    assert "error" in laptop.refused("push", remote, code=2)


def test_a_path_is_never_a_shell_word(laptop, desktop, connect):
    connect(laptop, desktop)
    name = "it's $(touch hacked) `x` *"
    for computer in (laptop, desktop):
        computer.project(name)
        computer.git("init")
    write(laptop.cwd / "new.txt", "new")
    laptop.session("begin")
    laptop.ccsync("push", "desktop", "--code")
    assert (desktop.cwd / "new.txt").exists() and not list(desktop.home.rglob("hacked"))


def test_a_sidecar_is_fetched_once(laptop, desktop, connect):
    session = desktop.session("begin").with_sidecars()
    write(session.folder / "tool-results/large.txt", bytes(1 << 20))
    laptop.project()
    connect(laptop, desktop)
    laptop.ccsync("pull", "desktop")
    session.say("more")
    assert laptop.ccsync("pull", "desktop", "--json").json["items"][0]["bytes"] < 2000


def test_many_folders_are_listed_as_sftp_lists_them(laptop, desktop, connect_with, monkeypatch):
    monkeypatch.setattr("ccsync.files.remote_find.WORTH_IT", 1)
    session = desktop.session("begin").with_sidecars()
    write(session.folder / "a/b/c/d/-odd name\n%p", "deep")
    (session.folder / "link").symlink_to(desktop.config)
    laptop.project()
    connect_with(laptop, desktop)
    laptop.ccsync("pull", "desktop")
    assert len(laptop.files()) == len(desktop.files()) and b"deep" in laptop.files().values()
    assert laptop.actions("push", "desktop") == {session.id: "unchanged"}
