"""Hooks on, real git and the real client: the office, home, and the office again."""

import pytest

from tests.rigs.real_client import ALLOW_TOOLS, history_is_intact, shown, text, tool
from tests.rigs.sessions import write


def tree_of(computer):
    files = {path.name: path.read_text() for path in computer.cwd.iterdir() if path.is_file()}
    return files, computer.git("status", "--porcelain", "--branch"), computer.git("rev-parse", "HEAD")


def running(command):
    return [[tool("Bash", command=command)], [text("done")]]


@pytest.mark.slow
def test_the_conversation_and_the_tree_follow(laptop, desktop, client, tmp_path):
    origin = tmp_path / "origin.git"
    laptop.git("init", "--bare", origin)
    for each, path in ((laptop, "code/app"), (desktop, "work/other-name")):
        each.git("clone", origin, each.project(path))
        if each is laptop:
            write(each.cwd / "main.py", "start\n")
            each.git("add", "--all")
            each.git("commit", "-m", "Start")
            each.git("push", "origin", "main")
        each.ccsync("remote", "add", "vault", tmp_path / "vault", "--code")
        each.ccsync("hooks", "install", "vault")
        del each.env["CCSYNC_PASSPHRASE"]

    before = client.say(laptop, "morning", replies=running("git switch -c fix && echo one >> main.py && echo 1 > new"))
    here, there = laptop, desktop
    for prompt, command in (("evening", "echo two >> main.py && git add main.py"), ("next morning", "rm new")):
        here.wait_for_automatic_push("vault")
        left = tree_of(here)
        arrived = []

        def look_then_work(there=there, command=command, arrived=arrived):
            arrived.append(tree_of(there))
            return running(command)[0]

        env = client.prepare(there, [look_then_work, [text("done")]])
        there.installed("resume", "--", "-p", prompt, *ALLOW_TOOLS, env=env)

        assert arrived == [left] and tree_of(there) != left
        assert history_is_intact(before, client.requests[-1])
        before = client.requests[-1]
        assert shown(before).count(f"moved here from {here.name}") == 1
        here, there = there, here
    here.wait_for_automatic_push("vault")
    assert len(laptop.sessions()) == 1 and (laptop.cwd / "main.py").read_text() == "start\none\ntwo\n"
