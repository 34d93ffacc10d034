"""rclone before a WebDAV server, which is rclone too."""

import contextlib
import subprocess

import pytest

from tests.rigs.needs import need_program
from tests.rigs.ports import LOOPBACK, free_port, is_listening
from tests.rigs.waiting import until

URL = "rclone:dav:my backups/claude"


@pytest.fixture
def serving(tmp_path, laptop, desktop):
    port, folder = free_port(), tmp_path / "served"
    folder.mkdir()
    for each in (laptop, desktop):
        each.use_rclone(dav={"type": "webdav", "url": f"http://{LOOPBACK}:{port}"})

    @contextlib.contextmanager
    def serving(*options):
        command = [need_program("rclone"), "serve", "webdav", folder, f"--addr={LOOPBACK}:{port}", *options]
        with subprocess.Popen(command, env=laptop.env, stderr=subprocess.DEVNULL) as server:
            try:
                until(lambda: is_listening(port))
                yield folder
            finally:
                server.kill()

    return serving


@pytest.mark.slow
def test_every_command_works_through_it(laptop, desktop, serving):
    session = laptop.session("a private prompt").with_sidecars()
    desktop.project()
    with serving() as folder:
        assert laptop.ccsync("remote", "add", "dav", URL, "--default", "--json").json["created"]
        for number in range(14):
            session.say(str(number))
            laptop.ccsync("push")
        assert desktop.actions("pull", URL) == {session.id: "created"}
        for command in ("store verify", "store prune", "store stats", "status", "doctor --self-test dav"):
            laptop.ccsync(*command.split())
    assert desktop.find(session.id).prompts == session.prompts
    assert not any(b"private" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_failure_is_named_and_never_passes_for_a_missing_store(laptop, serving):
    laptop.session("begin")
    with serving():
        laptop.ccsync("remote", "add", "dav", URL, "--default")
    for command in (["push"], ["remote", "add", "again", URL]):
        assert "cannot reach" in laptop.refused(*command)
        with serving("--user=ana", "--pass=other"):
            assert "has refused rclone" in laptop.refused(*command)


@pytest.mark.parametrize(
    ("url", "code", "words"),
    [
        ("rclone:nowhere:claude", 1, "no remote named nowhere"),
        ("rclone:disk", 2, "names no folder"),
        ("rclone:disk:", 2, "names no folder"),
        ("rclone:--config=x:claude", 2, "names no folder"),
    ],
)
def test_a_wrong_address(laptop, url, code, words):
    laptop.use_rclone(disk={"type": "local"})
    assert words in laptop.refused("remote", "add", "far", url, code=code)


def test_without_rclone(laptop):
    assert "rclone is not on the PATH" in laptop.refused("list", URL, env={"PATH": laptop.home})
