"""--debug, and the log of background work."""

import logging
from pathlib import Path

import pytest

from ccsync import debug_log
from ccsync.store.writer import StoreWriter
from tests.rigs.background import push_in_background
from tests.rigs.computer import PASSPHRASE
from tests.rigs.sessions import write


@pytest.fixture
def session(laptop, desktop, tmp_path):
    for each in (laptop, desktop):
        each.project(origin="https://me:private-token@example.com/app.git")
        each.ccsync("remote", "add", "vault", tmp_path / "vault")
    session = laptop.session("a private prompt").typed("private, too").rename("a private title")
    write(session.path.parent / "memory/MEMORY.md", "- a private fact\n")
    return session


def background_log(computer):
    return Path(computer.ccsync("doctor", "--json", code=None).json["log_file"])


def test_debug_says_what_was_decided_and_nothing_private(laptop, desktop, session):
    said = laptop.ccsync("push", "vault", "--debug").err + desktop.ccsync("--debug", "pull", "vault", "--json").err
    for each in (laptop, desktop):
        each.find(session.id).say(f"private on {each.name}")
        said += each.ccsync("sync", "vault", "--debug", "--json").err

    assert all(f"{session.id} {what}" in said for what in ("is stored whole", "created", "forked"))
    assert "private" not in said and PASSPHRASE not in said
    assert not laptop.ccsync("push", "vault").err


def test_a_fault_in_the_background_leaves_a_traceback(laptop, session, monkeypatch):
    push_in_background(laptop, "vault", session)
    monkeypatch.setattr(StoreWriter, "add", lambda *_: int(session.prompts[0]))
    session.say("more")
    push_in_background(laptop, "vault", session)

    path = background_log(laptop)
    logged = path.read_text()
    assert f"{session.id} stored" in logged and "Traceback" in logged and "ValueError" in logged
    assert "private" not in logged and PASSPHRASE not in logged
    assert path.name in laptop.ccsync("doctor", code=None).out


def test_the_background_log_stays_small(tmp_path):
    with debug_log.background_log(tmp_path):
        for _ in range(2000):
            logging.getLogger("ccsync.test").debug("x" * 1000)
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("background.log*")) <= 512 << 10


@pytest.mark.parametrize(
    "arguments",
    [
        *(["push", f"nothing://me:{password}@127.0.0.1:9/x"] for password in ("PRIVATE", "a@PRIVATE", "PRIVATE/a")),
        ["remote", "add", "nothing://me:PRIVATE@127.0.0.1:9/x", "swapped"],
        ["push", "nothing://127.0.0.1:9/x?token=PRIVATE"],
        ["push", "sftp://me:PRIVATE#a@127.0.0.1:9/x"],
        ["pack", "-o", "~/bundle", "-r", "AGE-SECRET-KEY-1PRIVATE"],
    ],
)
def test_an_error_does_not_repeat_a_secret_that_was_typed(arguments, laptop):
    laptop.session("begin")
    said = laptop.ccsync(*arguments, code=None).err
    assert "error: " in said and "PRIVATE" not in said
