"""Small pieces of a config directory."""

import json

from tests.rigs.sessions import write

PUSH = ("push", "shelf", "--all", "--setup")
PULL = ("pull", "shelf", "--all", "--setup")


def hook(command, event="Stop"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def write_settings(computer, settings):
    return write(computer.claude / "settings.json", json.dumps(settings))


def settings_of(computer):
    return json.loads((computer.claude / "settings.json").read_text())


def write_state(computer, state):
    return write(computer.home / ".claude.json", json.dumps(state))


def state_of(computer):
    return json.loads((computer.home / ".claude.json").read_text())


def move_in(old, new, *options, **how):
    old.ccsync(*PUSH)
    return new.ccsync(*PULL, *options, **how)


def with_origin(computer, origin, relative="code/app"):
    """Makes a real checkout with one commit, which a bare repository at `origin` has too."""
    computer.project(relative)
    write(computer.cwd / "README", "one\n")
    computer.git("init", "--bare", origin)
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["remote", "add", "origin", origin.as_uri()]):
        computer.git(*command)
    computer.git("push", "-u", "origin", "main")
