import contextlib

import pytest

from tests.rigs.sessions import write
from tests.service.scenes import (
    CAN_HALT,
    MadeUpWindow,
    pull_until,
)


@pytest.fixture
def hub(tmp_path, laptop, desktop):
    """Both computers' default store, which takes code. Each is in a clone of one repository."""
    origin = tmp_path / "origin.git"
    laptop.git("init", "--bare", origin)
    laptop.git("clone", origin, laptop.project("code/app"))
    write(laptop.cwd / "main.py", "start\n")
    for command in ("add .", "commit -m start", "push -u origin main"):
        laptop.git(*command.split())
    desktop.git("clone", origin, desktop.project("work/app"))
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--code", "--default")
    return tmp_path / "hub"


@pytest.fixture
def left_open(laptop, desktop, hub, window):
    """Opens the real client on the laptop, with the hooks, and takes a turn that the desktop then pulls."""

    def left_open(*arguments, prepare=lambda: None, **options):
        laptop.ccsync("hooks", "install", env=CAN_HALT)
        prepare()
        terminal = window(laptop, *arguments, **options)
        terminal.say("why does the login fail", "FIRST-ANSWER")
        pull_until(desktop, "FIRST-ANSWER")
        laptop.wait_until_idle()
        return terminal

    return left_open


@pytest.fixture
def made_up_window():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(contextlib.closing(MadeUpWindow(*arguments, **options)))


@pytest.fixture
def followed(laptop, desktop, hub):
    """A made-up session that both computers have. The laptop has the hooks."""
    session = laptop.session("begin")
    laptop.ccsync("hooks", "install")
    laptop.ccsync("push")
    desktop.ccsync("pull")
    return session, desktop.find(session.id)
