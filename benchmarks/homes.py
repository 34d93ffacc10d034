"""Scratch home directories: the generated ones that are sent, and the empty ones that receive."""

import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import corpus
from benchmarks.measure import BenchmarkError, Sample, measure

PASSPHRASE = "a passphrase for the benchmark only"
# Where ccsync and restic keep caches, state and settings, on Linux and on macOS.
STATE_FOLDERS = (".cache", ".local", ".config", "Library")

_scripts_folders = [Path(sysconfig.get_path("scripts"))]


def scripts_folder() -> Path:
    """Where the `ccsync` that is being measured is installed."""
    return _scripts_folders[-1]


@contextmanager
def with_ccsync_in(folder: Path) -> Iterator[None]:
    _scripts_folders.append(folder)
    try:
        yield
    finally:
        _scripts_folders.pop()


@dataclass(frozen=True)
class Home:
    path: Path
    env: dict[str, str] = field(default_factory=dict)

    def run(self, *command: str | Path, good_exits: Sequence[int] = (0,), feed: bytes = b"") -> Sample:
        """Run a command as this home's user. Only PATH is inherited, after the folder of the ccsync in use."""
        env = {
            "PATH": os.pathsep.join([str(scripts_folder()), *os.get_exec_path()]),
            "HOME": str(self.path),
            "LANG": "C.UTF-8",
            "CCSYNC_AT_LOGIN": "0",
            "CCSYNC_PASSPHRASE": PASSPHRASE,
            "RESTIC_PASSWORD": PASSPHRASE,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            **self.env,
        }
        return measure([str(word) for word in command], env, good_exits, feed)

    def check_has_files_of(self, source: "Home") -> None:
        found, expected = corpus.count_files(self.path), corpus.count_files(source.path)
        if found != expected:
            raise BenchmarkError(f"{found} files arrived in {self.path}, not {expected}")

    def check_has_turn(self, turn: "NewTurn") -> None:
        copies = self.path.glob(f".claude/projects/*/{turn.transcript_name}")
        if not any(turn.uuid.encode() in line for copy in copies for line in corpus.last_lines(copy)):
            raise BenchmarkError(f"the new turn of {turn.transcript_name} did not arrive in {self.path}")


@dataclass(frozen=True)
class NewTurn:
    transcript_name: str
    uuid: str


def empty_home(path: Path, env: dict[str, str] | None = None) -> Home:
    """A machine with Claude Code and no sessions."""
    shutil.rmtree(path, ignore_errors=True)
    (path / ".claude").mkdir(parents=True)
    return Home(path, env or {})


def cold_home(path: Path, env: dict[str, str] | None = None) -> Home:
    """A generated home as it was before any tool ran there."""
    for name in STATE_FOLDERS:
        shutil.rmtree(path / name, ignore_errors=True)
    shutil.rmtree(path / ".claude/ccsync", ignore_errors=True)
    for folder, _, names in os.walk(path / ".claude"):  # into the page cache, or the first tool would pay for that
        for name in names:
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
    return Home(path, env or {})


def generated_once(path: Path, generate: Callable[[Path], None]) -> Path:
    """Generate a home unless it is there. After a week it is made again, before its sessions grow too old to sync."""
    complete = path / ".complete"
    if not complete.exists() or complete.stat().st_mtime < time.time() - 7 * corpus.DAY:
        print(f"generating {path}", file=sys.stderr)
        shutil.rmtree(path, ignore_errors=True)
        generate(path)
        complete.touch()
    return path


def median_transcript(home: Home) -> Path:
    by_size = sorted(corpus.transcripts(home.path), key=os.path.getsize)
    return by_size[len(by_size) // 2]


@contextmanager
def new_turns(home: Home) -> Iterator[Callable[[], NewTurn]]:
    """Yield what continues the session of median size. It is taken back, so that every tool meets the same files."""
    transcript = median_transcript(home)
    before = transcript.stat()
    try:
        yield lambda: NewTurn(transcript.name, corpus.append_turn(transcript))
    finally:
        os.truncate(transcript, before.st_size)
        os.utime(transcript, ns=(before.st_atime_ns, before.st_mtime_ns))


@contextmanager
def one_new_turn(home: Home) -> Iterator[NewTurn]:
    with new_turns(home) as take_turn:
        yield take_turn()
