"""Takes a checkout's uncommitted work as git objects, and puts such work in place."""

import contextlib
import hashlib
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec import Struct

from ccsync.errors import Busy, Changed, ItemError
from ccsync.files.interface import Completed, Files, Range, Stat, Write, raise_first, read_whole
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import from_bytes
from ccsync.git.repository import Repository
from ccsync.model.endpoint import Content
from ccsync.model.place import join, pure, style_of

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
_WHOLE_INDEX = ("-c", "core.splitIndex=false")  # half of a split one would be written into `.git`
_LARGEST_NAMED_FILE = 100_000
_MAX_NAMED_FILES = 20
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


class NoCheckout(ItemError):
    """The folder is not the top of a git checkout."""


class Work(Struct, frozen=True):
    """The state of a checkout, as git object ids."""

    branch: str
    head: str
    staged: str  # the index as a tree
    tree: str  # the working tree, untracked files included

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.branch} {self.head} {self.staged} {self.tree}".encode()).hexdigest()


class _GitFolders(NamedTuple):
    own: str
    common: str  # the same, except in a linked worktree


class WorkingTree(Repository):
    """A checkout whose work can be taken and replaced. The objects that this makes go into its repository."""

    def __init__(
        self, files: Files, path: str, machine: str, temporary_folder: Callable[[], str], *, with_untracked: bool
    ) -> None:
        super().__init__(files, path, machine)
        self._style, self._with_untracked = style_of(files.windows), with_untracked
        self._temporary_folder = temporary_folder

    @cached_property
    def _git_folders(self) -> _GitFolders:
        missing = NoCheckout(f"{self.path} on {self.machine} is not a git checkout", "Code travels as git commits.")
        if not self.files.stat([join(self._style, self.path, ".git")], follow=True)[0]:
            raise missing  # known without git, which may not be installed
        arguments = ("rev-parse", "--show-cdup", "--absolute-git-dir", "--git-common-dir")
        way_up, *folders = Repository(self.files, self.path, self.machine).git(*arguments).split("\n")
        if way_up or len(folders) != 2:
            raise missing
        return _GitFolders(*self.files.resolve([str(pure(self._style, self.path) / folder) for folder in folders]))

    def _temporary_path(self) -> str:
        return join(self._style, self._temporary_folder(), secrets.token_hex(4))

    @contextlib.contextmanager
    def _temporary_file(self) -> Iterator[str]:
        path = self._temporary_path()
        try:
            yield path
        finally:
            self.files.remove([path])

    @contextlib.contextmanager
    def _examined(self) -> Iterator[tuple[Work, dict[str, str]]]:
        """Gives the work, and the environment for a copy of the index that describes the whole working tree."""
        folder = self._git_folders.own
        index = join(self._style, folder, "index")
        found, *marks = self.files.stat([index, *(join(self._style, folder, name) for name in _IN_PROGRESS)])
        for operation, mark in zip(_IN_PROGRESS.values(), marks, strict=True):
            if mark:
                raise ItemError(f"a {operation} is in progress in {self.path} on {self.machine}", "Finish or abort it.")
        with self._temporary_file() as copy:
            if found:  # git judges cached file times by the index's own, so the copy keeps it
                content = from_bytes(read_whole(self.files, index) or b"")
                raise_first(self.files.write([Write(copy, content, found.mtime)]))
            with_copy = {"GIT_INDEX_FILE": copy}
            staged = self.git(*_WHOLE_INDEX, "write-tree", environment=with_copy)
            self._add_everything(with_copy)
            self.git(
                *_WHOLE_INDEX, "rm", "-rfq", "--cached", "--ignore-unmatch", ".claude/worktrees", environment=with_copy
            )
            branch = self.attempt("symbolic-ref", "--quiet", "HEAD").output.decode("utf-8", "replace").strip()
            tree = self.git(*_WHOLE_INDEX, "write-tree", environment=with_copy)
            yield Work(branch.removeprefix("refs/heads/"), self.commit_of("HEAD"), staged, tree), with_copy

    def _add_everything(self, with_copy: dict[str, str]) -> None:
        done = self.attempt(
            *_WHOLE_INDEX, "add", "--all" if self._with_untracked else "--update", environment=with_copy
        )
        # git only warns of a folder that it cannot read. On the other machine its files would pass for deleted.
        unreadable = re.findall(
            r"(?m)^(?:warning: could not open directory )?([^:\n]+): Permission denied$", done.errors
        )
        if done.code or unreadable:
            cause = f"{unreadable[0]} cannot be read" if unreadable else done.errors.strip().partition("\n")[0]
            raise ItemError(f"git add failed in {self.path}: {cause}")

    def work(self) -> Work:
        """Returns the checkout's present state."""
        with self._examined() as (work, _):
            return work

    def tree_of(self, commit: str) -> str:
        return self.git("rev-parse", commit + "^{tree}")

    def is_clean(self, work: Work) -> bool:
        """Whether nothing in `work` is uncommitted."""
        if not work.head:
            return not self.git("ls-tree", work.tree)
        return work.staged == work.tree == self.tree_of(work.head)

    def commit(self, work: Work) -> str:
        """Makes two commits on top of the head, of the staged changes and then of the rest. Returns the second."""
        commit = work.head
        for tree, message in ((work.staged, "Staged changes"), (work.tree, "Unstaged and untracked files")):
            parent = ["-p", commit] if commit else []
            commit = self.git("commit-tree", "--no-gpg-sign", *parent, "-m", message, tree, environment=_AUTHOR)
        return commit

    def patch(self, work: Work) -> bytes:
        """Returns as text what a bundle of `work` holds."""
        arguments = ("log", "--patch", "--text", "--no-ext-diff", "--no-color", self.commit(work), "--not", "--remotes")
        return self.attempt(*arguments).output

    def left_behind(self) -> list[str]:
        """Returns small ignored files, and with a slash at the end, the submodules that have changes of their own."""
        ignored = [name for name in self._names(*_LIST_IGNORED) if not name.endswith(("/", ".DS_Store", ".pyc"))]
        small = [name for name, stat in self._stat(ignored).items() if stat and stat.size <= _LARGEST_NAMED_FILE]
        changes = self._names("status", "-z", "--porcelain=v2", "--no-renames", "--untracked-files=no")
        submodules = [change.split(" ", 8)[8] + "/" for change in changes if re.match(r"1 .. S.(M|.U)", change)]
        return small[:_MAX_NAMED_FILES] + submodules

    def has_ignored_files(self) -> bool:
        return bool(self._names(*_LIST_IGNORED))

    def _names(self, *arguments: str) -> list[str]:
        return [name for name in self.git(*arguments).split("\0") if name]

    def _stat(self, names: Collection[str]) -> dict[str, Stat | None]:
        return dict(zip(names, self.files.stat([join(self._style, self.path, name) for name in names]), strict=True))

    def _only_in(self, work: Work, other: Work) -> list[str]:
        return self._names("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", other.tree, work.tree)

    def receive(self, work: Work, bundle: Content) -> None:
        """Adds the objects of a git bundle that holds `work`."""
        if not self._is_in_gits_terms(work):
            raise ItemError("the incoming code is not described in git's terms")
        with self._temporary_file() as path:
            raise_first(self.files.write([Write(path, bundle)]))
            if "prerequisite" in self.attempt("bundle", "verify", path).errors:
                raise ItemError(
                    f"{self.path} on {self.machine} lacks a commit that the incoming code builds on",
                    "Run `git fetch` there, then try again.",
                )
            self.git("bundle", "unbundle", path)
        self.commit(work)  # fails unless the bundle really had it

    def _is_in_gits_terms(self, work: Work) -> bool:
        """Whether work from elsewhere can be given to git without any of it passing for an option."""
        if not all(re.fullmatch(r"([0-9a-f]{40,64})?", name) for name in (work.head, work.staged, work.tree)):
            return False
        if not work.branch:
            return True
        return work.branch[0] != "-" and self.attempt("check-ref-format", f"refs/heads/{work.branch}").code == 0

    def is_checked_out(self, branch: str) -> bool:
        """Whether any worktree of the repository is on this branch."""
        return f"branch refs/heads/{branch}" in self.git("worktree", "list", "--porcelain").split("\n")

    def obstacle(self, current: Work, wanted: Work) -> str:
        """Returns why `switch` would harm something that is not part of `current`. Empty if it would not."""
        if wanted.branch and wanted.branch != current.branch and self.is_checked_out(wanted.branch):
            return f"{wanted.branch} is checked out in another worktree"
        added, removed = set(self._only_in(wanted, current)), set(self._only_in(current, wanted))
        folders = {str(folder) for name in added for folder in PurePosixPath(name).parents[:-1]}
        for name, found in self._stat(sorted((added | folders) - removed)).items():
            if found is None:
                continue
            if found.kind != "dir":
                return f"the ignored file {name} would be overwritten"
            if name in added and set(self._names("ls-files", "-z", "-o", "--", f":(literal){name}")) - removed:
                return f"the folder {name}, which has ignored files, would be replaced"
        return ""

    def refuse_if_blocked(self, wanted: Work) -> None:
        """Raises if git would stop `switch` halfway, when the files have already changed."""
        own, common = self._git_folders
        locks = [join(self._style, own, name) for name in ("index.lock", "HEAD.lock")]
        if wanted.branch:
            locks.append(join(self._style, common, f"refs/heads/{wanted.branch}.lock"))
        for lock, found in zip(locks, self.files.stat(locks), strict=True):
            if found:
                raise Busy(f"git has locked {self.path}", f"If no git is running on {self.machine}, delete {lock}.")
        for branch in self.git("for-each-ref", "--format=%(refname:strip=2)", "refs/heads").split("\n"):
            if branch.startswith(f"{wanted.branch}/") or wanted.branch.startswith(f"{branch}/"):
                hint = "Rename one with `git branch -m`."
                raise Busy(f"{self.path} has a branch {branch}, and git allows no {wanted.branch} beside it", hint)

    def switch(self, current: Work, wanted: Work) -> None:
        """Makes the branch, the index and the files those of `wanted`. `current` is kept as refs/ccsync/before."""
        self.refuse_if_blocked(wanted)
        with self._examined() as (work, with_copy):
            if work != current:
                raise Changed(self.path)
            self.git("update-ref", "--create-reflog", "refs/ccsync/before", self.commit(current))
            self.git("read-tree", "-m", "-u", current.tree, wanted.tree, environment=with_copy)
            # A file that is missing only because the other side now ignores it was not deleted there.
            removed = "\0".join(self._only_in(current, wanted)).encode()
            if ignored := self.attempt("check-ignore", "-z", "--stdin", "--no-index", feed=removed).output:
                restore = ("restore", "--source", current.tree, "--pathspec-file-nul", "--pathspec-from-file=-")
                self.attempt(*restore, environment=with_copy | {"GIT_LITERAL_PATHSPECS": "1"}, feed=ignored)
        if wanted.branch:
            self.set_branch(wanted.branch, wanted.head)
            self.git("symbolic-ref", "HEAD", f"refs/heads/{wanted.branch}")
        else:
            self.git("update-ref", "--no-deref", "HEAD", wanted.head)
        self.git("read-tree", "--reset", wanted.staged)  # --reset keeps the marks of a sparse checkout
        self.attempt("update-index", "-q", "--refresh")

    def add_worktree(self, path: str, commit: str) -> None:
        self.git("worktree", "add", "--force", "--quiet", "--detach", "--", path, commit)

    def set_branch(self, branch: str, commit: str) -> None:
        """Points a branch at a commit. With no commit, it deletes the branch."""
        name = f"refs/heads/{branch}"
        if commit:
            self.git("update-ref", "-m", "ccsync", name, commit)
        else:
            self.git("update-ref", "-m", "ccsync", "-d", name)


class ScratchTree(WorkingTree):
    """A checkout that is only looked at. The objects that this makes go to a temporary folder, not into `.git`."""

    @cached_property
    def _scratch(self) -> str:
        """A git folder in the form of a linked worktree's, with objects of its own on top of the repository's."""
        common, folder = (
            self._git_folders.common.replace("\\" if self.files.windows else "/", "/"),
            self._temporary_path(),
        )
        contents = {
            "commondir": common,
            "HEAD": "ref: refs/heads/.invalid",
            "objects/info/alternates": f"{common}/objects",
        }
        names = ("objects/info", "objects/pack", "reftable", "refs")
        self.files.make_folders([join(self._style, folder, name) for name in names])
        writes = [
            Write(join(self._style, folder, name), from_bytes(f"{text}\n".encode("utf-8", "surrogateescape")))
            for name, text in contents.items()
        ]
        raise_first(self.files.write(writes))
        return folder

    def attempt(self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"") -> Completed:
        objects = {"GIT_OBJECT_DIRECTORY": join(self._style, self._scratch, "objects")}
        return super().attempt(*arguments, environment=objects | dict(environment), feed=feed)

    def bundle(self, work: Work, spool: Spool) -> Spooled:
        """Returns a git bundle of `work`, with every commit that no remote has."""
        # A bundle needs a ref, and the scratch folder's HEAD is one that the repository does not see.
        in_scratch = {"GIT_DIR": self._scratch}
        self.git("update-ref", "--no-deref", "HEAD", self.commit(work), environment=in_scratch)
        with self._temporary_file() as path:
            self.git("bundle", "create", "--quiet", path, "HEAD", "--not", "--remotes", environment=in_scratch)
            (found,) = self.files.stat([path])
            (content,) = self.files.fetch([Range(path, 0, found.size if found else 0)], spool)
            return spool.keep(content())
