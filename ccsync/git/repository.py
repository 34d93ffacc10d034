"""Runs git in one checkout, on any machine."""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

from ccsync.errors import ItemError
from ccsync.files.interface import Completed, Files
from ccsync.model.items import GitState

log = logging.getLogger(__name__)

_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


class Difference(NamedTuple):
    """One way in which a checkout is not as a session left it."""

    text: str
    fix: tuple[str, ...] = ()  # git's arguments


class Repository:
    def __init__(self, files: Files, path: str, machine: str) -> None:
        self.files, self.path, self.machine = files, path, machine

    def attempt(self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"") -> Completed:
        """Runs git, and leaves its exit code to the caller."""
        done = self.files.run(["git", "-C", self.path, *arguments], _ENVIRONMENT | dict(environment), feed)
        if done is None:
            raise ItemError(f"git cannot be run on {self.machine}", "Install git there, or go through a store.")
        if done.code:
            log.debug("git %s in %s on %s: exit code %d", _subcommand(arguments), self.path, self.machine, done.code)
        return done

    def git(self, *arguments: str, environment: Mapping[str, str] = {}) -> str:
        """Runs git, and returns what it printed. Raises if it fails."""
        done = self.attempt(*arguments, environment=environment)
        if done.code:
            first_line = done.errors.strip().partition("\n")[0]
            raise ItemError(f"git {_subcommand(arguments)} failed in {self.path}: {first_line}")
        return done.output.decode("utf-8", "replace").removesuffix("\n")

    def state(self) -> GitState | None:
        """Returns the branch, the commit and whether anything is uncommitted. None if git cannot tell."""
        try:
            lines = self.git("status", "--porcelain=v2", "--branch", "--untracked-files=all").split("\n")
        except ItemError:
            return None
        headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
        is_dirty = any(not line.startswith(("# ", "? .claude/worktrees/")) for line in lines)
        branch = headers.get("branch.head", "").replace("(detached)", "")
        return GitState(branch, headers.get("branch.oid", "").replace("(initial)", ""), is_dirty)

    def commit_of(self, name: str) -> str:
        """Returns the commit that a name stands for. Empty if there is none."""
        done = self.attempt("rev-parse", "--quiet", "--verify", "--end-of-options", name + "^{commit}")
        return done.output.decode().strip() if done.code == 0 else ""

    def knows_branch(self, branch: str) -> bool:
        """Whether `git switch` would find it, here or at the origin."""
        return bool(self.commit_of(f"refs/heads/{branch}") or self.commit_of(f"origin/{branch}"))

    def contains(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is in the history of `commit`. An empty one is in every history."""
        if not ancestor:
            return True
        return self.attempt("merge-base", "--is-ancestor", "--end-of-options", ancestor, commit).code == 0

    def differences(self, then: GitState, machine: str) -> list[Difference]:
        """Returns how the checkout differs from the state that a session left on `machine`."""
        now = self.state()
        if now is None or not re.fullmatch(r"[0-9a-f]*", then.commit) or then.branch.startswith("-"):
            return []
        found = []
        short = then.commit[:10]
        if then.branch and now.branch != then.branch:
            fix = ("switch", then.branch) if self.knows_branch(then.branch) else ("switch", "-c", then.branch)
            found.append(Difference(f"it is on {now.branch or 'no branch'}, and the session was on {then.branch}", fix))
        if then.commit and now.commit != then.commit:
            if not self.commit_of(then.commit):
                found.append(Difference(f"it lacks commit {short}, which {machine} may not have pushed", ("pull",)))
            elif self.contains(then.commit, now.commit):
                found.append(Difference(f"it is behind commit {short}", ("merge", "--ff-only", short)))
            elif self.contains(now.commit, then.commit):
                found.append(Difference(f"it has moved on from commit {short}", ("log", "--oneline", f"{short}..")))
            elif not found:
                found.append(Difference(f"it has diverged from commit {short}", ("merge", short)))
        if then.dirty:
            found.append(
                Difference(f"{machine} had uncommitted changes, which did not come along. They travel with --code")
            )
        elif now.dirty:
            found.append(Difference("it has uncommitted changes that the session has not seen", ("status",)))
        return found


def _subcommand(arguments: tuple[str, ...]) -> str:
    return arguments[2] if arguments[0] == "-c" else arguments[0]
