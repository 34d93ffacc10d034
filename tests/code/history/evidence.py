"""What a computer's checkouts hold, read without ccsync."""

import os
import re
from typing import NamedTuple

WORD = re.compile(rb"word\d+x")
_LEFTOVER = re.compile(r".*\.lock|ccsync-.*|tmp_.*")


class Checkout(NamedTuple):
    head: str  # the branch and its commit
    index: str
    files: dict
    outside: dict  # ignored files, and those of submodules and nested clones

    @property
    def words(self):
        return words_in(self.files.values())


def words_in(texts):
    return {word for text in texts for word in WORD.findall(text)}


def look_at(computer):
    """Returns each checkout, by its path."""
    return {path: _checkout(computer, path) for path in computer.checkouts()}


def _checkout(computer, top):
    ignored = computer.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", at=top).split("\0")
    files, outside, inner = {}, {}, []
    for folder, folders, names in os.walk(top):
        if folder != str(top) and ".git" in folders + names:
            inner.append(folder + os.sep)
        folders[:] = [name for name in folders if name not in (".git", ".claude")]
        for path in (os.path.join(folder, name) for name in names if name != ".git"):
            name = os.path.relpath(path, top)
            (outside if name in ignored or path.startswith(tuple(inner)) else files)[name] = _content(path)
    head = computer.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", at=top)
    return Checkout(head, computer.git("ls-files", "--stage", at=top), files, outside)


def _content(path):
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    with open(path, "rb") as file:
        return file.read()


def staged_words(computer):
    diffs = [computer.git("diff", "--cached", "--text", at=path) for path in computer.checkouts()]
    return words_in(line.encode() for diff in diffs for line in diff.splitlines() if line.startswith("+"))


def committed_words(computer):
    return _words_in_history(computer, "--branches", "--remotes")


def uncommitted_words(computer, checkouts):
    return {word for each in checkouts.values() for word in each.words} - committed_words(computer)


def reachable_words(computer, checkouts):
    """Returns all that can be had from the disk, the index, the refs and their logs."""
    on_disk = [text for each in checkouts.values() for text in (*each.files.values(), *each.outside.values())]
    return words_in(on_disk) | staged_words(computer) | _words_in_history(computer, "--all", "--reflog")


def _words_in_history(computer, *revisions):
    history = computer.git("log", *revisions, "--patch", "--text", "-m").encode()
    large = [path.read_bytes() for path in computer.cwd.glob(".git/lfs/objects/*/*/*") if path.name.encode() in history]
    return words_in([history, *large])


def git_folder(computer):
    """Returns the names of all that `.git` holds, but for what the LFS filter keeps for itself."""
    top = computer.cwd / ".git"
    return {path for path in top.rglob("*") if path.is_file() and "lfs" not in path.relative_to(top).parts}


def leftovers(computer):
    return [path for path in git_folder(computer) if _LEFTOVER.fullmatch(path.name)]
