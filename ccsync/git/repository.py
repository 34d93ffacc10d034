"""Runs git in one checkout, on any machine."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ccsync.errors import ItemError
from ccsync.files.interface import Completed, Files
from ccsync.model.items import GitState
from ccsync.model.naming import naming_of
from ccsync.model.place import join, pure, style_of
from ccsync.model.snapshots import branch_key
from ccsync.model.text import shell_line

log = logging.getLogger(__name__)

NO_DOWNLOADS = {"GIT_NO_LAZY_FETCH": "1"}  # a partial clone would ask its server for whatever is looked for
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_FIXES = {  # by what git prints. The first that fits counts
    r"dubious ownership": "If you trust that folder, run `{trust}` on {machine}.",
    r"No space left|Disk quota": "Free some space on {machine}, then run the command again.",
    r"\.lock': File exists": "If no git is running on {machine}, delete that lock file.",
    r"filter": "Install or unlock that filter on {machine}. `{filters}` shows what it runs.",
    r"Permission denied|Read-only|insufficient permission": "Allow it on {machine}, then run the command again.",
    r"not uptodate|would be overwritten": "That file changed in the meantime. Run the command again.",
    r"not a git repository": "If its main checkout was moved, run `git worktree repair` in that one.",
    r"corrupt|bad object|is empty": "`{check}` shows the damage on {machine}.",
    r"invalid path": "Rename that file on the machine that it comes from.",
    r"": "See what `{status}` says on {machine}, then run the command again. --no-code goes on without the code.",
}
# A byte that is not UTF-8 stands in a tree's path as a character for private use, which JSON can hold.
_AS_PRIVATE_USE = {0xDC00 + byte: 0x10FF00 + byte - 2 for byte in range(0x80, 0x100)}
_AS_SURROGATE = {private: surrogate for surrogate, private in _AS_PRIVATE_USE.items()}


class NoCheckout(ItemError):
    """The folder is not the top of a git checkout."""


class GitFolders(NamedTuple):
    own: str
    common: str  # the same, except in a linked worktree


class Difference(NamedTuple):
    """One way in which a checkout is not as a session left it."""

    text: str
    fix: tuple[str, ...] = ()  # git's arguments
    is_certain: bool = True


class Repository:
    def __init__(self, files: Files, path: str, machine: str) -> None:
        self.files, self.path, self.machine, self.style = files, path, machine, style_of(files.windows)
        self.naming = naming_of(windows=files.windows, macos=files.macos)

    def attempt(
        self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"", seconds: float | None = None
    ) -> Completed:
        """Runs git, and leaves its exit code to the caller."""
        command = ["git", "-C", self.path, *map(as_file_name, arguments)]
        done = self.files.run(command, _ENVIRONMENT | dict(environment), feed, seconds)
        if done is None:
            hint = self.files.why_no_programs or "Install git there, or go through a store."
            raise ItemError(f"git cannot be run on {self.machine}", hint)
        if done.code:
            log.debug("git %s in %s on %s: exit code %d", _subcommand(arguments), self.path, self.machine, done.code)
        return done

    def failure(self, arguments: Sequence[str], done: Completed) -> ItemError:
        lines = done.errors.strip().split("\n")
        cause = next((line for line in lines if line.startswith(("error:", "fatal:"))), lines[0])
        fix = next(fix for pattern, fix in _FIXES.items() if re.search(pattern, done.errors))
        hint = fix.format(
            machine=self.machine,
            trust=shell_line(self.style, "git", "config", "--global", "--add", "safe.directory", self.path),
            filters=self.command_line("config", "--get-regexp", "filter"),
            check=self.command_line("fsck"),
            status=self.command_line("status"),
        )
        return ItemError(f"git {_subcommand(arguments)} failed in {self.path}: {cause}", hint)

    def command_line(self, *arguments: str) -> str:
        """Returns a git command for the user to run in this checkout."""
        return shell_line(self.style, "git", "-C", self.path, *map(as_file_name, arguments))

    def output(self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"") -> bytes:
        """Runs git, and returns what it printed. Raises if it fails."""
        done = self.attempt(*arguments, environment=environment, feed=feed)
        if done.code:
            raise self.failure(arguments, done)
        return done.output

    def git(self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"") -> str:
        """Runs git as `output` does, and returns text."""
        return decoded(self.output(*arguments, environment=environment, feed=feed)).removesuffix("\n")

    def names(self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"") -> list[str]:
        """Runs git as `output` does, and returns the fields that -z has set apart."""
        return tree_paths(self.output(*arguments, environment=environment, feed=feed)).split("\0")[:-1]

    def answer(self, *arguments: str, feed: bytes = b"") -> str | None:
        """Runs a command whose exit code 1 means no, and returns None for that. Any other failure raises."""
        done = self.attempt(*arguments, feed=feed)
        if done.code not in (0, 1):
            raise self.failure(arguments, done)
        return None if done.code else decoded(done.output).removesuffix("\n")

    def below(self, folder: str, name: str) -> str:
        return join(self.style, folder, as_file_name(name))

    def find_git_folders(self) -> GitFolders:
        hint = "Code travels only between git checkouts. Make it one, or pass --no-code in place of --code."
        missing = NoCheckout(f"{self.path} on {self.machine} is not a git checkout", hint)
        if not self.files.stat([self.below(self.path, ".git")], follow=True)[0]:
            raise missing  # known without git, which may not be installed
        way_up, *folders = self.git("rev-parse", "--show-cdup", "--absolute-git-dir", "--git-common-dir").split("\n")
        if way_up or len(folders) != 2:
            raise missing
        return GitFolders(*self.files.resolve([str(pure(self.style, self.path) / folder) for folder in folders]))

    def branch(self) -> str:
        """Returns the branch that is checked out. Empty when detached."""
        return (self.answer("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")

    def branches(self) -> dict[str, str]:
        """Returns the commit of each branch."""
        lines = self.git("for-each-ref", "--format=%(objectname) %(refname:strip=2)", "refs/heads").split("\n")
        return {name: commit for commit, _, name in (line.partition(" ") for line in lines if line)}

    def worktrees(self) -> dict[str, str]:
        """Returns the `branch_key` of each checkout of the repository whose folder is there, by its path."""
        keys = {}
        for block in self.git("worktree", "list", "--porcelain").strip().split("\n\n"):
            fields = {name: value for name, _, value in (line.partition(" ") for line in block.split("\n"))}
            if "HEAD" in fields and "prunable" not in fields:
                branch = fields.get("branch", "").removeprefix("refs/heads/")
                keys[str(pure(self.style, fields["worktree"]))] = branch_key(branch, fields["HEAD"])
        return dict(zip(self.files.resolve(list(keys)), keys.values(), strict=True))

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
        return self.answer("rev-parse", "--quiet", "--verify", "--end-of-options", name + "^{commit}") or ""

    def knows_branch(self, branch: str) -> bool:
        """Whether `git switch` would find it, here or at the origin."""
        return bool(self.commit_of(f"refs/heads/{branch}") or self.commit_of(f"origin/{branch}"))

    def contains(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is in the history of `commit`. An empty one is in every history."""
        if ancestor in ("", commit) or not commit:
            return ancestor in ("", commit)
        return self.answer("merge-base", "--is-ancestor", "--end-of-options", ancestor, commit) is not None

    def merge_bases(self, one: str, other: str) -> list[str]:
        """Returns the last commits in common. There are several after merges in both directions."""
        return (self.answer("merge-base", "--all", one, other) or "").split() if one and other else []

    def merge_base(self, one: str, other: str) -> str:
        """Returns the last commit that two have in common. Empty if there is none."""
        if one == other or not (one and other):
            return one if one == other else ""
        return self.answer("merge-base", one, other) or ""

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """Returns the size of each of these objects that is here."""
        feed = encoded(ids, "\n")
        if not feed:
            return {}
        listed = self.git("cat-file", "--batch-check=%(objectname) %(objectsize)", feed=feed, environment=NO_DOWNLOADS)
        pairs = [line.split() for line in listed.splitlines()]
        return {name: int(size) for name, size in pairs if size.isdecimal()}

    def add_worktree(self, path: str, commit: str) -> None:
        """Makes a worktree, also where git still lists one whose folder is gone."""
        self.git("worktree", "add", "--force", "--force", "--quiet", "--detach", "--", path, commit)

    def count_commits(self, tip: str, without: str) -> int:
        """Returns how many commits the history of `tip` has beyond that of `without`."""
        if tip in ("", without):
            return 0
        return int(self.git("rev-list", "--count", tip, "--not", *filter(None, [without]), "--"))

    def is_pushed(self, *commits: str) -> bool:
        """Whether the branches of the remotes, as they were last fetched, have all of these commits."""
        return not self.git("rev-list", "-1", *commits, "--not", "--remotes", "--")

    def is_on_a_ref(self, commit: str) -> bool:
        """Whether a branch or a tag leads to the commit."""
        return not self.git("rev-list", "-1", commit, "--not", "--branches", "--remotes", "--tags", "--")

    def differences(self, then: GitState, machine: str) -> list[Difference]:
        """Returns how the checkout differs from the state that a session left on `machine`."""
        now = self.state()
        if now is None or not re.fullmatch(r"[0-9a-f]*", then.commit) or then.branch.startswith("-"):
            return []
        try:
            return self._differences(now, then, machine)
        except ItemError:
            return []

    def _differences(self, now: GitState, then: GitState, machine: str) -> list[Difference]:
        found = []
        short = then.commit[:10]
        lacks_commit = bool(then.commit) and not self.commit_of(then.commit)
        if then.branch and now.branch != then.branch:
            for path, branch in self.worktrees().items():
                if branch == then.branch:
                    return [Difference(f"the session was on {branch}, which is checked out in {path}")]
            fix: tuple[str, ...] = ()
            if self.knows_branch(then.branch):
                fix = ("switch", then.branch)
            elif not lacks_commit:
                fix = ("switch", "-c", then.branch)
            found.append(Difference(f"it is on {now.branch or 'no branch'}, and the session was on {then.branch}", fix))
        if then.commit and now.commit != then.commit:
            if lacks_commit:
                fix = ("pull",) if self.commit_of(f"refs/remotes/origin/{then.branch}") else ("fetch", "--all")
                found.append(Difference(f"it lacks commit {short}, which {machine} may not have pushed", fix))
            elif now.commit and self.answer("diff-tree", "--quiet", "-r", now.commit, then.commit) is not None:
                log.debug("%s is at another commit with the same files", self.path)
            elif self.contains(then.commit, now.commit):
                found.append(Difference(f"it is behind commit {short}", ("merge", "--ff-only", short)))
            elif self.contains(now.commit, then.commit):
                found.append(Difference(f"it has moved on from commit {short}", ("log", "--oneline", f"{short}..")))
            elif not found:
                found.append(Difference(f"it has diverged from commit {short}", ("merge", short)))
        if then.dirty and now.dirty:
            text = f"it has uncommitted changes, as {machine} had. Only --code compares them and brings what is missing"
            found.append(Difference(text, is_certain=False))
        elif then.dirty:
            found.append(
                Difference(f"{machine} had uncommitted changes, which did not come along. They travel with --code")
            )
        elif now.dirty:
            found.append(Difference("it has uncommitted changes that the session has not seen", ("status",)))
        return found


def decoded(output: bytes) -> str:
    """Returns git's output as text. A file name that is not UTF-8 keeps its bytes."""
    return output.decode("utf-8", "surrogateescape")


def tree_paths(output: bytes) -> str:
    """Returns output with the paths of a tree as text that can be stored. `as_file_name` gives the real names."""
    text = decoded(output)
    return text if text.isascii() else text.translate(_AS_PRIVATE_USE)


def as_file_name(path: str) -> str:
    return path if path.isascii() else path.translate(_AS_SURROGATE)


def encoded(fields: Iterable[str], end: str = "\0") -> bytes:
    """Returns the fields as git's input."""
    return as_file_name("".join(field + end for field in fields)).encode("utf-8", "surrogateescape")


def _subcommand(arguments: Sequence[str]) -> str:
    return _subcommand(arguments[2:]) if arguments[0] == "-c" else arguments[0]
