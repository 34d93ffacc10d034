"""A person who uses git by hand. Each line that they type is a word found nowhere else, so it can be traced."""

import os
import shutil
import subprocess
import time
from unittest import mock

from tests.rigs.needs import need_program
from tests.rigs.sessions import write

TRACKED = ("a.txt", "b.txt", "docs/c.txt", "src/d.txt", "src/art.bin", "src/study.nb")
NEW = ("new.txt", "src/new.txt", "docs/new.txt", "src/new.bin", "src/deep/é f.txt", "lib", "nested/x.txt", "build")
ODD = ("HEAD", "main", "-n", "src/:odd*.txt", "src/new.nb")
BRANCHES = ("main", "fix", "spike")


class Person:
    """Does one thing in a checkout. As in real life, git refuses some of them."""

    def __init__(self, computer, dice, words, library):
        self.computer, self.dice, self.words, self.library = computer, dice, words, library
        self.at = None  # the checkout
        self.own_files = False  # keeps to files that nobody else edits

    def git(self, *arguments, at=None):
        command = [need_program("git"), *map(str, arguments)]
        done = subprocess.run(command, cwd=at or self.at, env=self.computer.env, capture_output=True, text=True)
        return done.returncode == 0

    def _type_into(self, path, start=""):
        if path.is_dir() or path.is_symlink() or any(folder.is_file() for folder in path.parents):
            return
        if path.exists() and not path.stat().st_mode & 0o200:
            path.unlink()  # a placeholder
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        ending = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
        lines.insert(self.dice.randrange(len(lines) + 1), (start + next(self.words)).encode() + ending)
        write(path, b"".join(lines))

    def _a_file(self):
        if self.own_files:
            return self.at / f"src/{self.computer.name}-{self.dice.choice('ab')}.txt"
        return self.dice.choice([path for name in TRACKED if (path := self.at / name).is_file()] or [self.at / "a.txt"])

    def _is_in_cone(self, path):
        return "docs" not in path.parts or (self.at / "docs/c.txt").exists()

    # Files

    def edit(self):
        self._type_into(self._a_file())

    def create(self):
        if self._is_in_cone(path := self.at / self.dice.choice(NEW)):
            self._type_into(path)

    def delete(self):
        if (path := self.at / self.dice.choice(TRACKED + NEW[:4])).is_file():
            path.unlink()

    def rename(self):
        self.git("mv", self._a_file(), f"src/moved-{self.dice.randrange(3)}.txt")

    def make_executable(self):
        if (path := self._a_file()).exists():
            path.chmod(0o755)

    def link(self):
        if not os.path.lexists(path := self.at / "link") and self.computer.flavour != "windows":
            path.symlink_to("a.txt")

    def make_private(self):
        if (path := self.at / self.dice.choice(TRACKED + NEW[:4])).is_file():
            path.chmod(path.stat().st_mode & 0o700)

    def run_notebook(self):
        """Adds a line that the filter hides from git."""
        if (path := self.at / self.dice.choice(("src/study.nb", "src/study.nb", "src/new.nb"))).is_file():
            self._type_into(path, "RESULT ")

    def edit_notebook(self):
        self._type_into(self.at / "src/study.nb")

    def create_odd(self):
        self._type_into(self.at / self.dice.choice(ODD))

    def leave_placeholder(self):
        if not os.path.lexists(path := self.at / self.dice.choice((".mcp.json", "HEAD", "new.txt", "build"))):
            path.touch(0o444)

    def write_ignored(self):
        self._type_into(self.at / self.dice.choice((".env", "build/out.log")))

    def ignore(self):
        with (self.at / ".gitignore").open("a") as file:
            file.write(f"{self.dice.choice(NEW[:3])}\n")

    # The index and commits

    def stage(self):
        self.git("add", self._a_file())

    def unstage(self):
        self.git("reset", "-q")

    def discard(self):
        self.git("restore", self._a_file())

    def commit(self):
        if self.dice.random() < 0.7:
            self.git("add", "--all", "--", ".", ":!nested")
        self.git("commit", "-m", next(self.words).upper())

    def amend(self):
        if not self.git("merge-base", "--is-ancestor", "HEAD", "@{upstream}") and self.git("rev-parse", "HEAD~"):
            self.git("commit", "--all", "--amend", "--no-edit")

    def take_back_a_commit(self):
        if not self.git("merge-base", "--is-ancestor", "HEAD", "origin/main"):
            self.git("reset", "-q", "HEAD~")

    def stash(self):
        self.git("stash", *self.dice.choice(([], ["-u"])))

    def pop(self):
        if not self.git("stash", "pop"):
            self.git("reset", "-q")

    def drop_stash(self):
        self.git("stash", "drop")

    # Branches and the server

    def teammate_pushes(self):
        """Somebody else changes a line on main: of a file of their own, or of one that this person edits."""
        clone = self.library.with_name("teammate")
        self.git("pull", "--no-rebase", at=clone)
        path = clone / ("src/teammate.txt" if self.own_files else self.dice.choice(TRACKED[:4]))
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        untouched = [number for number, line in enumerate(lines) if line.startswith(b"line")] or [len(lines)]
        number = self.dice.choice(untouched)
        lines[number : number + 1] = [f"teammate {self.dice.random()}\n".encode()]
        write(path, b"".join(lines))
        self.git("add", "--all", at=clone)
        with mock.patch.dict(self.computer.env, GIT_COMMITTER_DATE=f"{int(time.time()) + 60} +0000"):
            self.git("-c", "user.email=teammate@localhost", "commit", "-m", "teammate", at=clone)
        if not self.git("push", at=clone):
            self.git("reset", "--hard", "@{upstream}", at=clone)

    def switch(self):
        branch = self.dice.choice(BRANCHES)
        if not self.git("switch", branch):
            self.git("switch", "-c", branch)

    def detach(self):
        self.git("switch", "--detach")

    def merge(self):
        if not self.git("merge", "--no-edit", self.dice.choice(BRANCHES)):
            self.git("merge", "--abort")

    def rebase(self):
        self.git("fetch")
        if not self.git("rebase", self.dice.choice(("origin/main", "main"))):
            self.git("rebase", "--abort")

    def delete_branch(self):
        self.git("branch", "-D", self.dice.choice(BRANCHES[1:]))

    def git_push(self):
        self.git("push", "-u", "origin", "HEAD")

    def git_pull(self):
        if not self.git("pull", "--no-rebase", "--no-edit"):
            self.git("merge", "--abort")

    # Checkouts within the checkout

    def add_worktree(self):
        main = self.computer.cwd
        path = self.dice.choice((main / ".claude/worktrees/side", main.with_name("app-side")))
        if self.git("worktree", "add", "-B", f"in-{path.name}", path):
            self.computer.session("in a worktree", project=path).say("more", gitBranch=f"in-{path.name}")
            self._type_into(path / "a.txt")

    def remove_worktree(self):
        for path in [each for each in self.computer.checkouts() if each != self.computer.cwd][:1]:
            self.git("worktree", "remove", "--force", "--force", path, at=self.computer.cwd)

    def add_submodule(self):
        if not self.git("submodule", "add", self.library, "lib"):
            self.git("submodule", "update", "--init")

    def edit_submodule(self):
        if (self.at / "lib/.git").exists():
            self._type_into(self.at / "lib/wip.txt")

    def replace_submodule(self):
        if (self.at / "lib/.git").exists() and self.git("rm", "-f", "lib"):
            self._type_into(self.at / "lib")

    def clone_inside(self):
        if self.git("clone", self.library, "nested"):
            self._type_into(self.at / "nested/x.txt")

    def remove_clone(self):
        shutil.rmtree(self.at / "nested", ignore_errors=True)
