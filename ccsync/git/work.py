"""Takes a checkout's uncommitted work as git objects, and puts such work in place."""

import contextlib
import re
import secrets
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import PurePosixPath

from ccsync.errors import ItemError
from ccsync.files.interface import Files, Range, Stat, Write, raise_first, read_whole
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import from_bytes
from ccsync.git.repository import Repository
from ccsync.model.endpoint import Content
from ccsync.model.items import Work
from ccsync.model.place import join, style_of

_IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "ccsync"), ("EMAIL", "ccsync@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}
_OUTGOING = "refs/ccsync/outgoing"
_SMALL = 100_000


class NoCheckout(ItemError):
    pass


class WorkingTree(Repository):
    def __init__(self, files: Files, path: str, machine: str, *, with_untracked: bool) -> None:
        super().__init__(files, path, machine)
        self._style, self._with_untracked = style_of(files.windows), with_untracked

    @cached_property
    def _git_folder(self) -> str:
        missing = NoCheckout(f"{self.path} on {self.machine} is not a git checkout", "Code travels as git commits.")
        if not self.files.stat([join(self._style, self.path, ".git")], follow=True)[0]:
            raise missing  # known without git, which may not be installed
        way_up, _, folder = self.git("rev-parse", "--show-cdup", "--absolute-git-dir").partition("\n")
        if way_up:
            raise missing
        return self.files.resolve([folder])[0]

    @contextlib.contextmanager
    def _scratch_file(self) -> Iterator[str]:
        path = join(self._style, self._git_folder, f"ccsync-{secrets.token_hex(4)}")
        try:
            yield path
        finally:
            self.files.remove([path])

    @contextlib.contextmanager
    def _examined(self) -> Iterator[tuple[Work, dict[str, str]]]:
        """Works on a copy of the index, which ends up describing the whole working tree."""
        index = join(self._style, self._git_folder, "index")
        found, *marks = self.files.stat([index, *(join(self._style, self._git_folder, name) for name in _IN_PROGRESS)])
        for operation, mark in zip(_IN_PROGRESS.values(), marks, strict=True):
            if mark:
                raise ItemError(f"a {operation} is in progress in {self.path} on {self.machine}", "Finish or abort it.")
        with self._scratch_file() as copy:
            if found:  # git judges cached file times by the index's own, so the copy keeps it
                raise_first(
                    self.files.write([Write(copy, from_bytes(read_whole(self.files, index) or b""), found.mtime)])
                )
            apart = {"GIT_INDEX_FILE": copy}
            staged = self.git("write-tree", environment=apart)
            self.git("add", "--all" if self._with_untracked else "--update", environment=apart)
            self.git("rm", "-rfq", "--cached", "--ignore-unmatch", ".claude/worktrees", environment=apart)
            branch = self.attempt("symbolic-ref", "--quiet", "HEAD").output.decode("utf-8", "replace").strip()
            tree = self.git("write-tree", environment=apart)
            yield Work(branch.removeprefix("refs/heads/"), self.commit_of("HEAD"), staged, tree), apart

    def work(self) -> Work:
        with self._examined() as (work, _):
            return work

    def is_clean(self, work: Work) -> bool:
        if not work.head:
            return not self.git("ls-tree", work.tree)
        return work.staged == work.tree == self.git("rev-parse", work.head + "^{tree}")

    def commit(self, work: Work) -> str:
        """Two commits on top of the head: the staged changes, then the rest."""
        commit = work.head
        for tree, message in ((work.staged, "Staged changes"), (work.tree, "Unstaged and untracked files")):
            parent = ["-p", commit] if commit else []
            commit = self.git("commit-tree", "--no-gpg-sign", *parent, "-m", message, tree, environment=_AUTHOR)
        return commit

    def bundle(self, work: Work, spool: Spool) -> Spooled:
        """Everything that no remote has."""
        self.git("update-ref", _OUTGOING, self.commit(work))
        try:
            with self._scratch_file() as path:
                self.git("bundle", "create", "--quiet", path, _OUTGOING, "--not", "--remotes")
                (found,) = self.files.stat([path])
                return spool.keep(self.files.fetch([Range(path, 0, found.size if found else 0)], spool)[0]())
        finally:
            self.git("update-ref", "-d", _OUTGOING)

    def patch(self, work: Work) -> bytes:
        """What `bundle` holds, as text."""
        arguments = ("log", "--patch", "--text", "--no-ext-diff", "--no-color", self.commit(work), "--not", "--remotes")
        return self.attempt(*arguments).output

    def left_behind(self) -> list[str]:
        """Small ignored files, and with a slash at the end, submodules that have changes of their own."""
        listed = self._names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        names = [name for name in listed if not name.endswith(("/", ".DS_Store", ".pyc"))]
        small = [name for name, stat in self._stat(names).items() if stat and stat.size <= _SMALL]
        changes = self._names("status", "-z", "--porcelain=v2", "--no-renames", "--untracked-files=no")
        return small[:20] + [each.split(" ", 8)[8] + "/" for each in changes if re.match(r"1 .. S.(M|.U)", each)]

    def has_ignored_files(self) -> bool:
        return bool(self._names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))

    def _names(self, *arguments: str) -> list[str]:
        return [name for name in self.git(*arguments).split("\0") if name]

    def _stat(self, names: Collection[str]) -> dict[str, Stat | None]:
        return dict(zip(names, self.files.stat([join(self._style, self.path, name) for name in names]), strict=True))

    def _only_in(self, work: Work, other: Work) -> list[str]:
        return self._names("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", other.tree, work.tree)

    def receive(self, work: Work, bundle: Content) -> str:
        """Adds the bundle's objects to the repository, and returns the commit that holds `work`."""
        if not all(re.fullmatch(r"([0-9a-f]{40,64})?", name) for name in (work.head, work.staged, work.tree)) or (
            work.branch
            and (work.branch[0] == "-" or self.attempt("check-ref-format", f"refs/heads/{work.branch}").code)
        ):
            raise ItemError("the incoming code is not described in git's terms")
        with self._scratch_file() as path:
            raise_first(self.files.write([Write(path, bundle)]))
            if "prerequisite" in self.attempt("bundle", "verify", path).errors:
                raise ItemError(
                    f"{self.path} on {self.machine} lacks a commit that the incoming code builds on",
                    "Run `git fetch` there, then try again.",
                )
            self.git("bundle", "unbundle", path)
        return self.commit(work)

    def obstacle(self, current: Work, wanted: Work) -> str:
        """Why `switch` would harm something that is not part of `current`."""
        if wanted.branch and wanted.branch != current.branch:
            if f"branch refs/heads/{wanted.branch}" in self.git("worktree", "list", "--porcelain").split("\n"):
                return f"{wanted.branch} is checked out in another worktree"
        added, removed = set(self._only_in(wanted, current)), set(self._only_in(current, wanted))
        folders = {str(folder) for name in added for folder in PurePosixPath(name).parents[:-1]}
        for name, found in self._stat(sorted((added | folders) - removed)).items():
            if found and found.kind != "dir":
                return f"the ignored file {name} would be overwritten"
            if (
                found
                and name in added
                and set(self._names("ls-files", "-z", "-o", "--", f":(literal){name}")) - removed
            ):
                return f"the folder {name}, which has ignored files, would be replaced"
        return ""

    def switch(self, current: Work, wanted: Work) -> None:
        with self._examined() as (work, apart):
            if work != current:
                raise ItemError(f"{self.path} changed in the meantime", "Run the command again.")
            self.git("update-ref", "--create-reflog", "refs/ccsync/before", self.commit(current))
            self.git("read-tree", "-m", "-u", current.tree, wanted.tree, environment=apart)
            # A file that is missing only because the other side now ignores it was not deleted there.
            removed = "\0".join(self._only_in(current, wanted)).encode()
            if ignored := self.attempt("check-ignore", "-z", "--stdin", "--no-index", feed=removed).output:
                restore = ("restore", "--source", current.tree, "--pathspec-file-nul", "--pathspec-from-file=-")
                self.attempt(*restore, environment=apart | {"GIT_LITERAL_PATHSPECS": "1"}, feed=ignored)
        if wanted.branch:
            self.set_branch(wanted.branch, wanted.head)
            self.git("symbolic-ref", "HEAD", f"refs/heads/{wanted.branch}")
        else:
            self.git("update-ref", "--no-deref", "HEAD", wanted.head)
        self.git("read-tree", "--reset", wanted.staged)  # --reset keeps the marks of a sparse checkout
        self.attempt("update-index", "-q", "--refresh")

    def set_branch(self, branch: str, commit: str) -> None:
        """With no commit, there is no such branch afterwards."""
        name = f"refs/heads/{branch}"
        self.git("update-ref", "-m", "ccsync", *((name, commit) if commit else ("-d", name)))
