from functools import partial

import pytest

from tests.kinds.code.checkouts import LINES, commit, edit, git, talk
from tests.rigs.sessions import write


@pytest.fixture
def hub(tmp_path, laptop, desktop):
    """An unencrypted store that always takes code."""
    for each in (laptop, desktop):
        write(each.home / ".gitconfig", "[user]\nname = Test\nemail = test@localhost\n")
        each.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--code")
    return tmp_path / "hub"


@pytest.fixture
def session(tmp_path, laptop, desktop, hub):
    """The laptop's session. Both computers are in a clone of one repository, on main."""
    origin = tmp_path / "origin.git"
    laptop.git("init", "--bare", origin)
    laptop.git("clone", origin, laptop.project("code/app"))
    write(laptop.cwd / ".gitignore", ".env\n")
    write(laptop.cwd / "base.txt", "\n".join(LINES) + "\n")
    git(laptop, "add .", "commit -m base", "push -u origin main")
    desktop.git("clone", origin, desktop.project("work/app"))
    desktop.session("makes the checkout known")
    return laptop.session("begin")


@pytest.fixture
def edited(laptop, session):
    """The laptop is on a new branch, with a commit, a stash, and staged, unstaged, untracked and ignored changes."""
    git(laptop, "switch -c feature")
    commit(laptop, "unpushed.txt")
    edit(laptop, 0, "stashed")
    git(laptop, "stash")
    write(laptop.cwd / "staged.txt", "staged")
    git(laptop, "add staged.txt")
    for name in ("staged.txt", "base.txt", "untracked.txt", ".env"):
        write(laptop.cwd / name, "edited")
    talk(laptop, session)


@pytest.fixture
def route(laptop, desktop, request):
    """Prepares a way from the laptop to the desktop. Returns the computer that runs the last step, and that step."""

    def route(way):
        if way in ("ssh push", "ssh pull"):
            runner, other = (laptop, desktop) if way == "ssh push" else (desktop, laptop)
            request.getfixturevalue("connect_with")(runner, other)
            return runner, partial(runner.ccsync, way.removeprefix("ssh "), other.name, "--code")
        if way == "unpack":
            laptop.ccsync("pack", "--code", "--allow-secrets", "-o", desktop.home / "bundle")
            return desktop, partial(desktop.ccsync, "unpack", desktop.home / "bundle", "--code")
        laptop.ccsync("push", "hub")
        if way == "resume":
            return desktop, partial(desktop.ccsync, "resume", "--from", "hub", "--json")
        return desktop, partial(desktop.ccsync, way, "hub")

    return route
