"""Links that stall or break, and Ctrl-C."""

import contextlib
import os
import signal
import time

import psutil
import pytest

from ccsync.store.folder_backend import FolderBackend
from tests.rigs.faults import Crash
from tests.rigs.needs import posix_only
from tests.rigs.ports import LOOPBACK
from tests.rigs.relay import Relay

PUSH = ("push", "far", "--all", "--allow-secrets")


@pytest.fixture(params=["s3", "sftp", "ssh"])
def link(request, laptop, desktop):
    """The remote `far`, behind a relay."""
    if request.param == "s3":
        bucket = request.getfixturevalue("bucket")
        relay, url = Relay(bucket.server.port), bucket.url
        laptop.env |= bucket.env | {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{relay.port}"}
    else:
        server = request.getfixturevalue("connect_with")(laptop, desktop)
        relay, url = Relay(server.port), "sftp://desktop/~/store" if request.param == "sftp" else "desktop"
        laptop.env["CCSYNC_SSH"] = server.ssh_command(port=relay.port)
    with contextlib.closing(relay):
        laptop.ccsync("remote", "add", "far", url, "--no-encrypt")
        relay.carried = 0
        yield relay


def incompressible(computer, count, size):
    return [computer.session(os.urandom(size).hex()) for _ in range(count)]


def stalled_push(laptop, link):
    incompressible(laptop, 2, 8_000_000)
    link.limit, link.stalls = 1_000_000, True
    push = laptop.start(*PUSH)
    while link.carried < link.limit:
        assert push.poll() is None
        time.sleep(0.02)
    return push


@pytest.mark.slow
def test_an_upload_that_stalls_gives_up(laptop, link):
    laptop.configure("timeout = 2")
    push = stalled_push(laptop, link)
    assert b"lost the connection" in push.communicate(timeout=60)[1] and push.returncode == 1


@pytest.mark.slow
def test_a_stalled_push_holds_up_no_other_and_ends_at_one_ctrl_c(laptop, link, folder_store):
    posix_only()
    laptop.configure("timeout = 3600")
    push = stalled_push(laptop, link)
    children = psutil.Process(push.pid).children()

    assert "Waiting" not in laptop.installed("push", "shelf", "--all").err

    push.send_signal(signal.SIGINT)
    assert b"Interrupted" in push.communicate(timeout=60)[1] and push.returncode == 130
    deadline = time.monotonic() + 30
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    with contextlib.suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("link", ["s3"], indirect=True)
@pytest.mark.slow
def test_a_slow_upload_is_no_stall(laptop, link):
    laptop.configure("timeout = 3")
    incompressible(laptop, 1, 24_000_000)
    link.bytes_per_second = 4_000_000
    laptop.ccsync(*PUSH)
    assert link.carried > 24_000_000


@pytest.mark.parametrize("link", ["s3", "sftp"], indirect=True)
@pytest.mark.slow
def test_a_push_that_was_cut_off_goes_on_from_what_arrived(laptop, link, monkeypatch):
    monkeypatch.setattr("ccsync.store.uploads._IN_MEMORY", 1)
    incompressible(laptop, 20, 200_000)
    link.limit = 3_000_000
    laptop.ccsync(*PUSH, code=1)
    link.limit, link.carried = float("inf"), 0

    laptop.ccsync(*PUSH)

    assert link.carried < 2_200_000
    checked = laptop.ccsync("store", "verify", "far", "--read-data", "--json").json
    assert (checked["sessions"], checked["versions"], checked["unlogged"]) == (20, 20, 0)


@pytest.mark.parametrize("grows", [False, True])
def test_a_killed_push_of_one_large_session_goes_on_from_its_parts(grows, laptop, desktop, tmp_path, monkeypatch):
    monkeypatch.setattr("ccsync.store.uploads._IN_MEMORY", 1)
    monkeypatch.setattr("ccsync.store.uploads.PART_BYTES", 1 << 20)
    (session,) = incompressible(laptop, 1, 3_000_000)
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "vault", tmp_path / "vault")
    real, sent = FolderBackend.put, []

    def put(objects, pairs):
        real(objects, pairs)
        sent.extend(name for name, _ in pairs if name.startswith("bundles/"))
        if len(sent) == 3:
            raise Crash

    monkeypatch.setattr(FolderBackend, "put", put)
    with pytest.raises(Crash):
        laptop.ccsync("push", "vault")
    if grows:
        session.say("more")
    laptop.ccsync("push", "vault")

    assert len(sent) == (9 if grows else 6) and len(list(tmp_path.glob("vault/bundles/*"))) == 6
    desktop.ccsync("pull", "vault", "--all")
    assert desktop.find(session.id).prompts == session.prompts
