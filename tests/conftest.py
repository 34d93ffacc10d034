import contextlib
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.rigs.computer import Computer, bare_environment, environment
from tests.rigs.needs import need_program, posix_only
from tests.rigs.real_client import Client
from tests.rigs.sshd import sshd
from tests.rigs.terminal import Terminal

pytest_plugins = ["tests.rigs.passphrases", "tests.rigs.scanner", "tests.rigs.stores"]
# It needs Windows Python, which `.ci/windows` sets up.
collect_ignore = (
    []
    if os.environ.get("CCSYNC_TEST_WINDOWS_PYTHON") and sys.platform == "linux"
    else ["stories/test_through_windows.py"]
)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch_environment(tmp_path, monkeypatch):
    """No test can reach the real home, its credentials, or a `claude` on the PATH."""
    home = tmp_path / "nobody"
    home.mkdir()
    monkeypatch.chdir(home)
    with environment(bare_environment(home)):
        yield


@pytest.fixture
def computer(tmp_path):
    made = []

    def computer(name, user):
        made.append(Computer(tmp_path.resolve() / name / user, name))
        return made[-1]

    yield computer
    for each in made:
        if (each.claude / "ccsync/service").exists():
            each.end_background_work()


@pytest.fixture
def laptop(computer):
    return computer("laptop", "ana")


@pytest.fixture
def desktop(computer):
    return computer("desktop", "bob")


@pytest.fixture(params=["over sftp", "ccsync there"])
def connect(request, connect_with):
    """Runs a test both ways: with nothing of ccsync on the server, and with ccsync installed there."""
    with_ccsync, clients = request.param == "ccsync there", []

    def connect(client, server, **options):
        clients.append(client)
        return connect_with(client, server, ccsync=with_ccsync, **options)

    yield connect
    # Falling back to SFTP is silent, and would let any test pass.
    notes = [path.read_bytes() for each in clients for path in each.home.rglob("cache.sqlite")]
    assert not clients or any(b"bin/ccsync" in note for note in notes) == with_ccsync


@pytest.fixture
def connect_with(tmp_path):
    """Lets one computer reach another over real SSH, under that one's name."""
    posix_only()
    need_program("/usr/sbin/sshd")
    with contextlib.ExitStack() as stack:

        def connect(client, server, ccsync=False, **options):
            if ccsync:
                server.install_ccsync()
            running = stack.enter_context(sshd(tmp_path / "sshd", server.home, quick=True, **options))
            client.env["CCSYNC_SSH"] = running.ssh_command(server.name)
            return running

        yield connect


@pytest.fixture
def client():
    posix_only()
    with contextlib.closing(Client()) as real:
        yield real


@pytest.fixture
def window(tmp_path):
    """Opens the interactive client on a computer. Each window has a stand-in API of its own."""
    posix_only()
    with contextlib.ExitStack() as stack:

        def window(computer, *arguments, **options):
            client = stack.enter_context(contextlib.closing(Client()))
            return stack.enter_context(contextlib.closing(Terminal(client, computer, *arguments, **options)))

        yield window


@pytest.fixture
def carry(folder_store):
    """Takes everything from one computer to another through a store, and tells what the pull did."""

    def carry(source, destination, *options, code=0):
        source.ccsync("push", "shelf", "--all", *options)
        return destination.actions("pull", "shelf", "--all", *options, code=code)

    return carry


@pytest.fixture
def shared(laptop, desktop, carry):
    """One session that both computers have: the laptop's copy, and the desktop's."""
    session = laptop.session("begin")
    desktop.project()
    carry(laptop, desktop)
    return session, desktop.find(session.id)


@pytest.fixture(params=["a store", "over sftp", "ccsync there"])
def exchange(request, laptop, desktop, shared):
    """Brings the two computers into step, and returns what was printed."""
    if request.param != "a store":
        request.getfixturevalue("connect_with")(laptop, desktop, ccsync=request.param == "ccsync there")
    order = (
        [(laptop, "shelf"), (desktop, "shelf"), (laptop, "shelf")]
        if request.param == "a store"
        else [(laptop, "desktop")]
    )

    def exchange(*options, code=0):
        runs = [computer.ccsync("sync", remote, "--setup", *options, code=code) for computer, remote in order]
        return " ".join("".join(each.out + each.err for each in runs).split())

    return exchange


@pytest.fixture
def sync(laptop, desktop, shared):
    """Has each of these computers sync with the store, in turn."""

    def sync(*computers, options=(), code=0):
        runs = [each.ccsync("sync", "shelf", "--setup", *options, code=code) for each in computers]
        return " ".join("".join(each.out + each.err for each in runs).split())

    return sync


@pytest.fixture
def third(computer, folder_store):
    made = computer("third", "christina")
    made.project("src/app3")
    made.ccsync("remote", "add", "shelf", folder_store, "--no-encrypt")
    return made
