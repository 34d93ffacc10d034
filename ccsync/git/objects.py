"""Makes and reads git objects in a folder of ccsync's own, which lies on top of the repository's."""

import re
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ccsync.files.interface import Completed, Files
from ccsync.git.repository import NO_DOWNLOADS, GitFolders, Repository, encoded
from ccsync.model.snapshots import Work

LINK, SUBMODULE, PLAIN, EXECUTABLE, ABSENT = "120000", "160000", "100644", "100755", "000000"
LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
AS_CCSYNC = {
    "GIT_AUTHOR_NAME": "ccsync",
    "GIT_AUTHOR_EMAIL": "ccsync@localhost",
    "GIT_COMMITTER_NAME": "ccsync",
    "GIT_COMMITTER_EMAIL": "ccsync@localhost",
}
_SAME_EVERYWHERE = AS_CCSYNC | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")
_SETTINGS = (
    "core.splitIndex=false",  # half of a split index would be written into `.git`
    "core.safecrlf=false",
    "core.hooksPath=/dev/null",  # the user's hooks are for the user's own index and refs
    # These four let git take a file for unchanged without a proper look.
    "core.fsmonitor=",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "merge.directoryRenames=false",
)
_MISSING = re.compile(r"missing|bad (tree )?object|[Uu]nable to read|[Cc]ould not read|invalid object")


class Entry(NamedTuple):
    """What a tree has at one path."""

    mode: str
    id: str

    @property
    def exists(self) -> bool:
        return self.mode != ABSENT

    @property
    def blob(self) -> str:
        """Its id, or nothing if it does not exist."""
        return self.id if self.exists else ""

    @property
    def is_file(self) -> bool:
        return self.mode in (PLAIN, EXECUTABLE)


class Edit(NamedTuple):
    """How two trees differ at one path."""

    old: Entry
    new: Entry


class Objects(Repository):
    """A checkout, with git set to write its objects outside `.git`."""

    def __init__(
        self, files: Files, path: str, machine: str, folders: GitFolders, own: Sequence[str], temp: Callable[[], str]
    ) -> None:
        """`own` are ccsync's folders, of which the first is written to. `temp` gives one for temporary files."""
        super().__init__(files, path, machine)
        self.folders, self.own, self._temporary_folder = folders, own, temp
        self._trees: dict[str, str] = {}
        self._commits: dict[tuple[str, tuple[str, ...], str], str] = {}
        self._diffs: dict[tuple[str, str], dict[str, Edit]] = {}
        self._whole: set[str] = {""}

    def attempt(
        self, *arguments: str, environment: Mapping[str, str] = {}, feed: bytes = b"", seconds: float | None = None
    ) -> Completed:
        first, *others = [self.below(folder, "objects") for folder in (*self.own, self.folders.common)]
        quoted = ['"' + re.sub(r'(["\\])', r"\\\1", folder) + '"' for folder in others]
        objects = {
            "GIT_OBJECT_DIRECTORY": first,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": (";" if self.files.windows else ":").join(quoted),
        }
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        return super().attempt(
            *settings, *arguments, environment=objects | dict(environment), feed=feed, seconds=seconds
        )

    @cached_property
    def repository(self) -> Repository:
        """The same checkout as the user's git sees it."""
        return Repository(self.files, self.path, self.machine)

    def with_folders(self, own: Sequence[str]) -> "Objects":
        """Returns the same checkout with other folders of ccsync's."""
        return Objects(self.files, self.path, self.machine, self.folders, own, self._temporary_folder)

    def temporary_path(self) -> str:
        return self.below(self._temporary_folder(), secrets.token_hex(4))

    # Trees

    def tree_of(self, commit: str) -> str:
        """Returns a commit's tree, or a tree itself. That of no commit is the empty one."""
        if commit not in self._trees:
            self._trees[commit] = self.git("rev-parse", commit + "^{tree}") if commit else self.git("mktree")
        return self._trees[commit]

    def clean(self, branch: str, head: str) -> Work:
        """Returns the work of a checkout with nothing uncommitted."""
        return Work(branch, head, self.tree_of(head), self.tree_of(head))

    def is_clean(self, work: Work) -> bool:
        return work.staged == work.tree == self.tree_of(work.head)

    def diff(self, old: str, new: str) -> Mapping[str, Edit]:
        """Returns the paths at which two trees differ."""
        if old != new and (old, new) not in self._diffs:
            fields = self.names("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
            edits = {}
            for description, path in zip(fields[::2], fields[1::2], strict=True):
                old_mode, new_mode, old_id, new_id, _ = description.removeprefix(":").split()
                edits[path] = Edit(Entry(old_mode, old_id), Entry(new_mode, new_id))
            self._diffs[old, new] = edits
        return self._diffs.get((old, new), {})

    def uncommitted(self, work: Work) -> Mapping[str, Edit]:
        return self.diff(self.tree_of(work.head), work.tree)

    def blobs_at(self, places: Sequence[tuple[str, str]]) -> list[str]:
        """Returns the id of the file at each place, which is a tree or commit and a path. Empty where there is none."""
        names = [f"{tree}:{path}" for tree, path in places]
        arguments = ("cat-file", "-z", "--batch-check=%(objectname) %(objecttype)")
        output = self.output(*arguments, feed=encoded(names), environment=NO_DOWNLOADS) if names else b""
        found, position = [], 0
        for name in names:
            missing = encoded([name], " missing\n")  # the name may have line breaks of its own
            is_missing = output.startswith(missing, position)
            end = position + len(missing) if is_missing else output.index(b"\n", position) + 1
            blob, _, kind = output[position:end].partition(b" ")
            found.append(blob.decode() if kind == b"blob\n" else "")
            position = end
        return found

    def blobs_in(self, tree: str, paths: Collection[str]) -> dict[str, str]:
        return dict(zip(paths, self.blobs_at([(tree, path) for path in paths]), strict=True))

    def with_entries(self, tree: str, entries: Mapping[str, Entry]) -> str:
        """Returns the tree with these entries put in or taken out."""
        if not entries:
            return tree
        index = {"GIT_INDEX_FILE": self.temporary_path()}
        self.git("read-tree", "--no-sparse-checkout", tree, environment=index)
        self.set_entries(entries, index)
        return self.git("write-tree", environment=index)

    def set_entries(self, entries: Mapping[str, Entry], index: Mapping[str, str]) -> None:
        removals_first = sorted(entries.items(), key=lambda pair: pair[1].exists)
        lines = [f"{entry.mode} {entry.id}\t{path}" for path, entry in removals_first]
        self.git("update-index", "-z", "--index-info", environment=index, feed=encoded(lines))

    def with_edits(self, tree: str, old: str, new: str) -> str:
        """Returns the tree with the files that change between two others as the second has them."""
        if tree == old:
            return new
        return self.with_entries(tree, {path: edit.new for path, edit in self.diff(old, new).items()})

    def with_paths_of(self, tree: str, other: str, paths: Collection[str]) -> str:
        """Returns the tree with these files and folders as `other` has them."""
        if not paths:
            return tree
        names = {path.rstrip("/") for path in paths}
        edits = self.diff(tree, other)
        return self.with_entries(tree, {path: edit.new for path, edit in edits.items() if covering(names, path)})

    # Commits

    def commit_tree(self, tree: str, parents: Sequence[str], message: str) -> str:
        """Makes a commit that has the same id on every machine."""
        key = (tree, tuple(filter(None, parents)), message)
        if key not in self._commits:
            options = [word for parent in key[1] for word in ("-p", parent)]
            arguments = ("commit-tree", "--no-gpg-sign", *options, "-m", message, tree)
            self._commits[key] = self.git(*arguments, environment=_SAME_EVERYWHERE)
        return self._commits[key]

    def staged_commit(self, work: Work) -> str:
        return self.commit_tree(work.staged, [work.head], "Staged changes")

    def commit(self, work: Work) -> str:
        """Makes two commits on top of the head, of the staged changes and then of the rest. Returns the second."""
        return self.commit_tree(work.tree, [self.staged_commit(work)], "Unstaged and untracked files")

    # What is there

    def is_whole(self, *ids: str) -> bool:
        """Whether these objects are here, with all that they refer to."""
        if self._whole.issuperset(ids):
            return True
        arguments = ("rev-list", "--objects", "--quiet", *filter(None, ids), "--not", "--all", "--")
        done = self.attempt(*arguments, environment=NO_DOWNLOADS)
        if done.code and not _MISSING.search(done.errors):
            raise self.failure(arguments, done)
        self._whole.update(() if done.code else ids)
        return done.code == 0

    def has(self, work: Work) -> bool:
        return self.is_whole(work.head, work.staged, work.tree)

    def contents(self, ids: Iterable[str], largest: int) -> dict[str, bytes]:
        """Returns the bytes of each of these objects that is here and no larger than this."""
        sizes = {name: size for name, size in self.sizes(ids).items() if size <= largest}
        output = self.output("cat-file", "--batch", feed=encoded(sizes, "\n")) if sizes else b""
        found, position = {}, 0
        for name, size in sizes.items():
            position = output.index(b"\n", position) + 1
            found[name] = output[position : position + size]
            position += size + 1
        return found

    def add_blob(self, content: bytes) -> str:
        return self.git("hash-object", "-w", "--stdin", feed=content)


def folders_above(path: str) -> list[str]:
    """Returns the folders that lead to a path of a tree, the outermost first."""
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def covering(names: Collection[str], path: str) -> str:
    """Returns the one of `names` that is this path or a folder above it. Empty if none is."""
    return next((name for name in (*folders_above(path), path) if name in names), "")
