"""Which way a run takes. Whenever the far side's ccsync will not do, SFTP does the work, and nothing is said."""

import pytest

from tests.rigs.sessions import write

ANOTHER_VERSION = "import ccsync.far.greeting; ccsync.far.greeting.fingerprint = lambda: 'another'"
COUNTS_STARTS = "import os; open(os.path.expanduser('~/starts'), 'a').write('x')"


@pytest.fixture
def session(laptop, desktop):
    desktop.project()
    return laptop.session("begin")


def way_of_a_push(laptop, desktop, session, **options):
    session.say("more")
    said = laptop.ccsync("--debug", "push", "desktop", **options).err
    assert desktop.find(session.id).prompts == session.prompts and "warning" not in said
    return "ccsync" if "is reached through its own ccsync" in said else "sftp"


@pytest.mark.slow
def test_it_is_used_from_when_it_is_installed_until_it_is_removed(laptop, desktop, session, connect_with):
    connect_with(laptop, desktop)
    assert way_of_a_push(laptop, desktop, session) == "sftp"
    desktop.install_ccsync()
    assert way_of_a_push(laptop, desktop, session) == "ccsync"
    assert way_of_a_push(laptop, desktop, session, env={"CCSYNC_SFTP_ONLY": "1"}) == "sftp"
    (desktop.home / ".local/bin/ccsync").unlink()
    assert way_of_a_push(laptop, desktop, session) == "sftp"
    for _ in range(4):
        laptop.ccsync("undo")
    assert not desktop.sessions()


@pytest.mark.parametrize("before", [ANOTHER_VERSION, "raise SystemExit('No such command')"])
def test_one_that_will_not_do_is_not_asked_again_at_once(before, laptop, desktop, session, connect_with):
    connect_with(laptop, desktop)
    desktop.install_ccsync(f"{COUNTS_STARTS}\n{before}")
    assert [way_of_a_push(laptop, desktop, session) for _ in range(2)] == ["sftp", "sftp"]
    assert (desktop.home / "starts").read_text() == "x"
    assert "is another version, or does not start" in laptop.ccsync("--debug", "status", "desktop").err


def test_it_is_found_on_the_path_of_an_interactive_shell(laptop, desktop, session, connect_with):
    connect_with(laptop, desktop, ccsync=True)
    (desktop.home / ".local/bin").rename(desktop.home / "it's $(mine)")
    for name in (".profile", ".zshrc"):
        write(desktop.home / name, 'PATH="$HOME/it\'s \\$(mine):$PATH"\n')
    assert way_of_a_push(laptop, desktop, session) == "ccsync"


def test_a_later_run_is_one_login_and_names_a_refusal(laptop, desktop, session, connect_with):
    server = connect_with(laptop, desktop, ccsync=True)
    laptop.ccsync("push", "desktop")
    logged = write(laptop.home / "ssh", f'#!/bin/sh\necho "$*" >>~/calls; exec {laptop.env["CCSYNC_SSH"]} "$@"')
    logged.chmod(0o755)
    assert way_of_a_push(laptop, desktop, session, env={"CCSYNC_SSH": logged}) == "ccsync"
    assert len([line for line in (laptop.home / "calls").read_text().splitlines() if " -G " not in line]) == 1
    (server.folder / "client_key.pub").unlink()
    assert "refused the login" in laptop.refused("push", "desktop")


@pytest.mark.slow
def test_without_the_systems_ssh(laptop, desktop, session, connect_with, monkeypatch):
    server = connect_with(laptop, desktop, ccsync=True)
    config = f"Host desktop\nHostName 127.0.0.1\nPort {server.port}\nIdentityFile {server.client_key}\n"
    write(laptop.home / ".ssh/config", config)
    write(laptop.home / ".ssh/known_hosts", server.known_hosts.read_text())
    monkeypatch.setattr("ccsync.files.connect.find_program", lambda name: None)
    assert [way_of_a_push(laptop, desktop, session, env={"CCSYNC_SSH": None}) for _ in range(2)] == ["ccsync"] * 2
