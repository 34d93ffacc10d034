"""Runs git in one checkout, on any machine."""

from collections.abc import Mapping

from ccsync.errors import ItemError
from ccsync.files.interface import Completed, Files
from ccsync.model.items import GitState

_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


class Repository:
    def __init__(self, files: Files, path: str, machine: str) -> None:
        self.files, self.path, self.machine = files, path, machine

    def attempt(self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"") -> Completed:
        done = self.files.run(["git", "-C", self.path, *arguments], _ENVIRONMENT | dict(environment), feed)
        if done is None:
            raise ItemError(f"git cannot be run on {self.machine}", "Install git there, or go through a store.")
        return done

    def git(self, *arguments: str, environment: Mapping[str, str] = {}) -> str:
        done = self.attempt(*arguments, environment=environment)
        if done.code:
            raise ItemError(f"git {arguments[0]} failed in {self.path}: {done.errors.strip().partition(chr(10))[0]}")
        return done.output.decode("utf-8", "replace").removesuffix("\n")

    def state(self) -> GitState | None:
        """None if git cannot tell."""
        try:
            lines = self.git("status", "--porcelain=v2", "--branch", "--untracked-files=all").split("\n")
        except ItemError:
            return None
        headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
        changes = [line for line in lines if not line.startswith(("# ", "? .claude/worktrees/"))]
        branch, commit = headers.get("branch.head", ""), headers.get("branch.oid", "")
        return GitState(
            "" if branch == "(detached)" else branch, "" if commit == "(initial)" else commit, bool(changes)
        )

    def commit_of(self, name: str) -> str:
        """Empty if there is no such commit."""
        done = self.attempt("rev-parse", "--quiet", "--verify", "--end-of-options", name + "^{commit}")
        return done.output.decode().strip() if done.code == 0 else ""

    def contains(self, commit: str, ancestor: str) -> bool:
        return (
            not ancestor or self.attempt("merge-base", "--is-ancestor", "--end-of-options", ancestor, commit).code == 0
        )
