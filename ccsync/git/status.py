"""Reads what `git status` prints."""

import re
from collections.abc import Mapping

from msgspec import Struct

from ccsync.errors import Busy
from ccsync.git.objects import ABSENT, SUBMODULE, covering
from ccsync.git.repository import Repository, tree_paths

_CLIENT_WORKTREES = ".claude/worktrees/"
# git only warns of these. On the other machine, the files in such a folder would pass for deleted.
_UNREADABLE = re.compile(r"(?m)^(?:warning: could not open directory '(.+)'|(?!warning: )(.+)): Permission denied$")
_OPTIONS = ("-z", "--porcelain=v2", "--branch", "--no-renames", "--ignore-submodules=none")


class Status(Struct):
    """A checkout's branch and commit, and its paths by what git says of them."""

    branch: str = ""
    head: str = ""
    is_pushed: bool = False  # its upstream has all of its commits
    staged: list[str] = []
    added: list[str] = []  # those among them that the commit lacks
    modified: list[str] = []
    deleted: list[str] = []
    untracked: list[str] = []
    ignored: list[str] = []  # a folder ends in a slash
    repositories: list[str] = []  # nested ones that are no submodules, with a slash
    submodules: list[str] = []  # those with changes of their own, with a slash
    unreadable: list[str] = []  # folders, with a slash, and the tracked files in them


def read_status(
    repository: Repository, settings: tuple[str, ...], index: Mapping[str, str], *, with_untracked: bool
) -> Status:
    """Runs `git status` once. Raises if there are conflicts."""
    others = ("--untracked-files=all", "--ignored=matching") if with_untracked else ("--untracked-files=no",)
    arguments = (*settings, "status", *_OPTIONS, *others)
    done = repository.attempt(*arguments, environment=index)
    if done.code:
        raise repository.failure(arguments, done)
    status = Status(unreadable=sorted({folder or file for folder, file in _UNREADABLE.findall(done.errors)}))
    for line in filter(None, tree_paths(done.output).split("\0")):
        mark, rest = line[0], line[2:]
        if mark == "#":
            _read_header(status, *rest.split(" ", 1))
        elif mark == "1":
            _read_change(status, rest)
        elif mark == "u":
            where = f"{repository.path} on {repository.machine}"
            raise Busy(f"{where} has unresolved conflicts", "Resolve them, then run the command again.")
        elif rest.startswith(_CLIENT_WORKTREES):
            continue
        elif mark == "!":
            status.ignored.append(rest)
        elif rest.endswith("/"):
            status.repositories.append(rest)
        else:
            status.untracked.append(rest)
    if unknown := {name.rstrip("/") for name in status.unreadable}:
        status.deleted = [name for name in status.deleted if not covering(unknown, name)]
    return status


def _read_header(status: Status, name: str, value: str) -> None:
    if name == "branch.oid" and value != "(initial)":
        status.head = value
    elif name == "branch.head" and value != "(detached)":
        status.branch = value
    elif name == "branch.ab":
        status.is_pushed = value.startswith("+0 ")


def _read_change(status: Status, line: str) -> None:
    marks, _, _, _, mode, _, _, path = line.split(" ", 7)
    in_index, on_disk = marks[0], marks[1]
    if in_index != ".":
        status.staged.append(path)
    if in_index == "A":
        status.added.append(path)
    if on_disk == ".":
        return
    if mode == SUBMODULE:
        status.submodules.append(path + "/")
    elif mode == ABSENT:
        status.deleted.append(path)
    else:
        status.modified.append(path)
