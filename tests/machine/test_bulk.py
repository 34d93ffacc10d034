"""A large pull has other processes write whole sessions. It gives what a small one gives."""

import errno
import shutil
from unittest import mock

import pytest

from ccsync.files.processes import Workers
from tests.rigs.stores import DAMAGE


@pytest.fixture
def in_processes(monkeypatch):
    def in_processes():
        sent = []
        monkeypatch.setattr("ccsync.kinds.sessions.apply._WORTH_PROCESSES", 0)
        monkeypatch.setattr(Workers, "run", lambda *arguments, real=Workers.run: (sent.append(1), real(*arguments))[1])
        return sent

    return in_processes


@pytest.fixture
def sessions(laptop, desktop, vault):
    desktop.project()
    sessions = [laptop.session("begin").with_sidecars() for _ in range(3)]
    sessions[0].typed("begin")
    laptop.ccsync("push", "vault", "--all")
    return sessions


def test_the_same_files_and_the_same_undo(laptop, desktop, sessions, in_processes):
    for number in range(30):
        sessions[1].say(f"{number} " * 20_000)
    sessions[2].append(b'{"parentUuid":null,"cwd":"%b","torn' % bytes(laptop.project()))
    laptop.ccsync("push", "vault", "--all")
    desktop.ccsync("pull", "vault", "--all")
    expected = desktop.files()
    shutil.rmtree(desktop.claude)
    sent = in_processes()

    desktop.ccsync("pull", "vault", "--all")

    assert sent and desktop.files() == expected
    assert set(desktop.actions("push", "vault", "--all").values()) == {"unchanged"}
    desktop.ccsync("undo")
    assert not list(desktop.claude.glob("projects/*"))


@pytest.mark.parametrize("damage", ["deleted", "flipped"])
def test_a_damaged_bundle_fails_alone(damage, desktop, vault, sessions, in_processes):
    DAMAGE[damage](max(vault.glob("bundles/*"), key=lambda path: path.stat().st_size))
    sent = in_processes()

    actions = desktop.actions("pull", "vault", "--all", code=None)

    assert sent and sorted(actions.values()) == ["created", "created", "failed"]
    assert len(desktop.sessions()) == 2 and not list(desktop.claude.rglob("*.tmp"))


def test_what_was_staged_goes_if_the_prompts_cannot_be_written(desktop, sessions, in_processes, monkeypatch):
    full = mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
    monkeypatch.setattr("ccsync.kinds.sessions.apply.prompt_transactions", full)
    sent = in_processes()

    actions = desktop.actions("pull", "vault", "--all", code=None)

    assert sent and actions[sessions[0].id] == "failed" and not list(desktop.claude.rglob("*.tmp"))
