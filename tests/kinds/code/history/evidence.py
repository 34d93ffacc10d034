"""What a computer's checkouts hold, read without ccsync."""

import os
import re
from typing import NamedTuple
from unittest import mock

WORD = re.compile(rb"word\d+x")
RESULT = re.compile(rb"(?m)^RESULT.*\n")
_LEFTOVER = re.compile(r".*\.lock|ccsync-.*|tmp_.*")


class Checkout(NamedTuple):
    head: str  # the branch and its commit
    index: str
    files: dict  # the bytes on disk
    outside: dict  # ignored files, placeholders, and the files of submodules and nested clones
    permissions: dict

    @property
    def words(self):
        return words_in(self.files.values())

    @property
    def results(self):
        """The words that the filter hides from git."""
        return words_in(RESULT.findall(b"\n".join(text for name, text in self.files.items() if name.endswith(".nb"))))


def words_in(texts):
    return {word for text in texts for word in WORD.findall(text)}


def look_at(computer):
    """Returns each checkout, by its path."""
    return {path: _checkout(computer, path) for path in computer.checkouts()}


def _checkout(computer, top):
    ignored = computer.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", at=top).split("\0")
    tracked = computer.git("ls-files", "-z", at=top).split("\0")
    files, outside, permissions, inner = {}, {}, {}, []
    for folder, folders, names in os.walk(top):
        if folder != str(top) and ".git" in folders + names:
            inner.append(folder + os.sep)
        folders[:] = [name for name in folders if name not in (".git", ".claude")]
        for path in (os.path.join(folder, name) for name in names if name != ".git"):
            name, found = os.path.relpath(path, top), os.lstat(path)
            is_placeholder = not found.st_size and not found.st_mode & 0o222 and name not in tracked
            is_outside = name in ignored or path.startswith(tuple(inner)) or is_placeholder
            (outside if is_outside else files)[name] = _content(path)
            if not os.path.islink(path):
                permissions[name] = found.st_mode & 0o777
    head = computer.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", at=top)
    return Checkout(head, computer.git("ls-files", "--stage", at=top), files, outside, permissions)


def _content(path):
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    with open(path, "rb") as file:
        return file.read()


def staged_words(computer):
    diffs = [computer.git("diff", "--cached", "--text", "--", at=path) for path in computer.checkouts()]
    return words_in(line.encode() for diff in diffs for line in diff.splitlines() if line.startswith("+"))


def committed_words(computer):
    return _words_in_history(computer, "--branches", "--remotes")


def uncommitted_words(computer, checkouts):
    return {word for each in checkouts.values() for word in each.words} - committed_words(computer)


def stashed_words(computer):
    """Returns the words in each stash, by its commit."""
    found = {}
    for commit in computer.git("stash", "list", "--format=%H").split():
        patch = computer.git("show", "--text", "-m", "--first-parent", "--ignore-missing", commit, f"{commit}^3", "--")
        found[commit] = words_in(line.encode() for line in patch.splitlines() if line.startswith("+"))
    return found


def reachable_words(computer, checkouts):
    """Returns all that can be had from the disk, the index, the refs and their logs, and the saved states."""
    on_disk = [text for each in checkouts.values() for text in (*each.files.values(), *each.outside.values())]
    months = list(computer.git_folder.glob("ccsync/*"))
    lines = [line for month in months for path in month.glob("saved.jsonl") for line in path.read_text().split("\n")]
    saved = {found[1] for line in lines if (found := re.search(r'"commit":"(\w+)".*}$', line))}
    in_sight = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(str(month / "objects") for month in months)}
    with mock.patch.dict(computer.env, in_sight):
        in_history = _words_in_history(computer, "--all", "--reflog", *saved)
    return words_in(on_disk) | staged_words(computer) | in_history


def _words_in_history(computer, *revisions):
    history = computer.git("log", *revisions, "--patch", "--text", "-m", "--").encode()
    paths = computer.git_folder.glob("lfs/objects/*/*/*")
    return words_in([history, *(path.read_bytes() for path in paths if path.name.encode() in history)])


def git_folder(computer):
    """Returns the names of all that `.git` holds, but for what the LFS filter keeps for itself."""
    top = computer.git_folder
    return {path for path in top.rglob("*") if path.is_file() and "lfs" not in path.relative_to(top).parts}


def leftovers(computer):
    return [path for path in git_folder(computer) if _LEFTOVER.fullmatch(path.name)]
