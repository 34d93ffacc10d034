"""Which way a run takes. Whenever the far side's ccsync will not do, SFTP does the work, and `doctor` says why."""

import hashlib

import msgspec
import pytest

from ccsync.far.greeting import PROTOCOL
from ccsync.far.link import Method
from ccsync.kinds import KINDS
from tests.rigs.sessions import write
from tests.rigs.sshd import openssh_sftp_server

ANOTHER_PROTOCOL = "import ccsync.far.greeting; ccsync.far.greeting.PROTOCOL = 99"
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


@pytest.mark.parametrize(
    ("before", "why"),
    [(ANOTHER_PROTOCOL, "speaks protocol 99"), ("raise SystemExit('No such command')", "is an older version")],
)
def test_one_that_will_not_do_is_not_asked_again_at_once(before, why, laptop, desktop, session, connect_with):
    connect_with(laptop, desktop)
    desktop.install_ccsync(f"{COUNTS_STARTS}\n{before}")
    assert [way_of_a_push(laptop, desktop, session) for _ in range(2)] == ["sftp", "sftp"]
    assert (desktop.home / "starts").read_text() == "x"

    laptop.ccsync("remote", "add", "desk", "ssh://desktop")
    assert why in laptop.ccsync("doctor", "--json", code=None).json["ways"]["desk"]
    desktop.install_ccsync("import ccsync.model.release as release; release.VERSION = '9.9'")
    assert "reachable through its own ccsync" in laptop.ccsync("doctor", code=None).out


@pytest.mark.parametrize("fault", ["no server", "a start-up file that prints"])
def test_with_ccsync_there_no_sftp_is_needed(fault, laptop, desktop, session, connect_with):
    noisy = f"echo Welcome to the desktop; {openssh_sftp_server()}"
    connect_with(laptop, desktop, sftp_server="/no/sftp-server" if fault == "no server" else noisy)
    assert "Install ccsync there" in laptop.refused("push", "desktop")
    desktop.install_ccsync()

    assert [way_of_a_push(laptop, desktop, session) for _ in range(2)] == ["ccsync", "ccsync"]
    laptop.ccsync("undo")
    assert desktop.find(session.id).prompts == session.prompts[:-1]
    laptop.ccsync("undo", "--redo")
    assert desktop.find(session.id).prompts == session.prompts
    laptop.ccsync("doctor", "--self-test", "desktop")


def test_the_protocol_number_goes_with_the_methods():
    """If this fails, raise PROTOCOL, unless no release has had it, and note the new hash."""

    seen = set()

    def shape(info):
        if (kind := getattr(info, "cls", None)) and kind in seen:
            return kind.__name__
        seen.add(kind)
        fields = [(each.name, shape(each.type)) for each in getattr(info, "fields", ())]
        parts = [getattr(info, name) for name in ("key_type", "value_type", "item_type") if hasattr(info, name)]
        parts += [*getattr(info, "item_types", ()), *getattr(info, "types", ())]
        return type(info).__name__, fields, sorted(map(repr, map(shape, parts)))

    types = [each for method in Method.all for each in method.types] + [kind.item_type for kind in KINDS]
    shapes = [method.mode for method in Method.all] + [shape(msgspec.inspect.type_info(each)) for each in types]

    assert (PROTOCOL, hashlib.sha256(repr(shapes).encode()).hexdigest()[:8]) == (1, "271d6f7a")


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
