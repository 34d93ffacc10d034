"""What a person does in a checkout, and what they see there."""

import os
import re
import shlex
import shutil
import subprocess
import time

from tests.rigs.computer import INSTALLED
from tests.rigs.hints import words_of
from tests.rigs.needs import need_program, posix_only
from tests.rigs.sessions import write

LINES = [f"line {number}" for number in range(9)]  # of base.txt, so that two edits need not collide
TOP, MIDDLE, BOTTOM = 0, 4, 8


def git(computer, *commands, at=None):
    """Runs git once for each command line, and returns what the last one printed."""
    for command in commands:
        printed = computer.git(*shlex.split(command), at=at)
    return printed.removesuffix("\n")


def edit(computer, line, text):
    """Replaces one line of base.txt."""
    lines = read(computer).splitlines()
    lines[line] = text
    write(computer.cwd / "base.txt", "\n".join(lines) + "\n")


def read(computer, name="base.txt"):
    return (computer.cwd / name).read_text()


def edits(computer):
    """Returns the lines of base.txt that are not as in the first commit."""
    return [line for line in read(computer).splitlines() if line not in LINES]


def commit(computer, name):
    """Commits a new file, whose name is also its content and the message."""
    write(computer.cwd / name, name)
    computer.git("add", name)
    computer.git("commit", "-m", name)


def commit_later(computer, message):
    """Commits everything, dated a minute from now. git's dates count whole seconds."""
    computer.env["GIT_COMMITTER_DATE"] = f"{int(time.time()) + 60} +0000"
    git(computer, "add --all", f"commit -m {message}")
    del computer.env["GIT_COMMITTER_DATE"]


def share(source, destination):
    """Takes all changes to the other clone with git alone."""
    git(source, "add --all", "commit -m shared", "push origin HEAD")
    git(destination, "pull")


def clone_again(computer, *options):
    origin, checkout = git(computer, "remote get-url origin"), computer.cwd
    shutil.move(checkout, computer.home / "first-clone")
    computer.git("clone", *options, origin, checkout, at=computer.home)


def branch(computer, at=None):
    return git(computer, "branch --show-current", at=at)


def status(computer):
    return git(computer, "--no-optional-locks status --porcelain").splitlines()


def subjects(computer):
    """Returns the messages of the branch's commits, the newest first."""
    return git(computer, "log --topo-order --format=%s").splitlines()


def state(computer, at=None):
    """Returns a checkout's branch, commit, index and text files."""
    at = at or computer.cwd
    lines = git(computer, "--no-optional-locks status --porcelain=v2 --branch -uall", at=at).splitlines()
    files = {path.name: path.read_bytes() for path in at.glob("*.txt")}
    return [line for line in lines if not line.startswith(("# branch.upstream", "# branch.ab"))], files


def saved(computer, name, path="base.txt"):
    """Returns a file of a saved state, by the documented way."""
    return git(computer, f"show {computer.ccsync('saved', name).out.strip()}:{shlex.quote(path)}")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def talk(computer, session=None, at=None):
    """Adds a turn on the checkout's branch to a session, or to a new one. Returns this computer's copy."""
    copy = computer.find(session.id) if session else computer.session(project=at)
    return copy.append(copy.turn("go on").replace(b'"main"', f'"{branch(computer, at)}"'.encode()))


def send(source, destination, *options, code=0, typed=None):
    """Pushes to the hub, and returns the pull."""
    source.ccsync("push", "hub")
    return destination.ccsync("pull", "hub", *options, code=code, typed=typed)


def code_actions(computer, *arguments, code=0):
    items = computer.ccsync(*arguments, "--json", code=code).json["items"]
    return [item["action"] for item in items if item["kind"] == "code"]


def hinted(done):
    """Returns the commands that a run has suggested: in backticks, or on lines of their own."""
    found = re.findall(r"(?m)`((?:ccsync|git) [^`]+)`|^ +((?:ccsync|git) .+)$", done.out + done.err)
    return list(dict.fromkeys(quoted or alone for quoted, alone in found))


def follow_hint(computer, done):
    """Runs the one command that a run has suggested."""
    commands = hinted(done)
    assert len(commands) == 1, done.out + done.err
    program, *arguments = words_of(commands[0])
    return computer.git(*arguments) if program == "git" else computer.ccsync(*arguments)


def run_in_shell(computer, line):
    """Runs a command line as the user would paste it, with the installed ccsync on the PATH."""
    env = computer.env | {"PATH": f"{os.path.dirname(INSTALLED[0])}:{computer.env['PATH']}"}
    done = subprocess.run(["sh", "-ec", line], cwd=computer.cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wrapped_git(computer, pattern, action):
    """Returns an environment whose git first runs the shell command `action`, if its arguments match `pattern`."""
    posix_only()
    script = f'#!/bin/sh\ncase " $* " in {pattern}) {action};; esac\nexec {need_program("git")} "$@"\n'
    wrapper = write(computer.home / "wrapped/git", script)
    wrapper.chmod(0o755)
    return {"PATH": f"{wrapper.parent}:{computer.env['PATH']}"}
