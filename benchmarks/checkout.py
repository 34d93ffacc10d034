"""A large git checkout with a little uncommitted work, and the pushes that carry it to a store."""

import os
import random
import time
from pathlib import Path

from benchmarks import corpus
from benchmarks.homes import empty_home
from benchmarks.measure import BenchmarkError, Sample
from benchmarks.records import source_text
from benchmarks.rounds import Round

ONE_LINE_EDIT = "a one-line edit"
_FILES_IN_A_FOLDER = 100
_FILE_BYTES = 1000
_CHANGED_FILES = 5  # edited ones, and as many untracked ones
_GIT_CONFIG = "[user]\nname = Benchmark\nemail = benchmark@example.com\n[gc]\nauto = 0\n"


class Checkout:
    """A home whose one session works in a repository. Its only commit is pushed, and its work is in a store."""

    def __init__(self, folder: Path, files: int) -> None:
        self._home = empty_home(folder / "home", {"GIT_CONFIG_NOSYSTEM": "1"})
        self._store = folder / "store"
        self._rng = random.Random(0)
        corpus.generate(self._home.path, sessions=1, total_bytes=20_000, projects=1)
        (self._path,) = (self._home.path / "code").iterdir()
        (self._home.path / ".gitconfig").write_text(_GIT_CONFIG, encoding="utf-8")

        tracked = [self._write_tracked(number) for number in range(files)]
        self._git("init", "--initial-branch=main")
        self._git("add", ".")
        self._git("commit", "--quiet", "--message=Begin")
        self._git("gc", "--quiet")
        self._git("remote", "add", "origin", (folder / "origin.git").as_uri())
        self._git("update-ref", "refs/remotes/origin/main", "HEAD")  # all that a push would leave in this clone

        self._edited = self._rng.sample(tracked, min(_CHANGED_FILES, files))
        for path in self._edited:
            self._add_line(path)
            path.with_suffix(".new").write_text(source_text(self._rng, _FILE_BYTES), encoding="utf-8")
        self._home.run("ccsync", "remote", "add", "backup", self._store.as_uri())
        self._push("--code")

    def git_status(self) -> Round:
        self._edit()
        yield ONE_LINE_EDIT, self._git("status")

    def push_after_a_turn(self, option: str) -> Round:
        """Times a push after a turn that has edited one line. `option` is --code or --no-code."""
        self._edit()
        (transcript,) = corpus.transcripts(self._home.path)
        corpus.append_turn(transcript)
        bundles = self._count_bundles()
        yield ONE_LINE_EDIT, self._push(option)
        added, expected = self._count_bundles() - bundles, 2 if option == "--code" else 1
        if added != expected:
            raise BenchmarkError(f"a push with {option} stored {added} bundles, not {expected}")

    def bytes_for_an_edit(self, edits: int) -> int:
        """Returns the most that one of so many one-line edits adds to the store, its log included."""
        self._push("--code")
        growths = []
        for _ in range(edits):
            before = self._store_size()
            self._edit()
            self._push("--code")
            growths.append(self._store_size() - before)
        if max(growths) <= 0:
            raise BenchmarkError("no edit reached the store")
        return max(growths)

    def add_untracked_file(self, size: int) -> None:
        (self._path / "data.bin").write_bytes(self._rng.randbytes(size))

    def remove_remote(self) -> None:
        self._git("remote", "remove", "origin")

    def _write_tracked(self, number: int) -> Path:
        path = self._path / f"package_{number // _FILES_IN_A_FOLDER}" / f"module_{number}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(source_text(self._rng, _FILE_BYTES), encoding="utf-8")
        yesterday = time.time() - corpus.DAY  # git reads again each file that is as new as its index
        os.utime(path, (yesterday, yesterday))
        return path

    def _edit(self) -> None:
        self._add_line(self._edited[0])

    def _add_line(self, path: Path) -> None:
        with path.open("a", encoding="utf-8") as file:
            file.write(f"limit = {self._rng.getrandbits(32)}\n")

    def _git(self, *arguments: str) -> Sample:
        return self._home.run("git", "-C", self._path, *arguments)

    def _push(self, option: str) -> Sample:
        return self._home.run("ccsync", "push", "backup", "--all", "-q", option)

    def _count_bundles(self) -> int:
        return len(os.listdir(self._store / "bundles"))

    def _store_size(self) -> int:
        return sum(path.stat().st_size for path in self._store.rglob("*") if path.is_file())
