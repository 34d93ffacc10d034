"""The rounds of the benchmark of long sessions: what one more turn costs, in time and in bytes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import corpus
from benchmarks.homes import NewTurn, cold_home, empty_home
from benchmarks.measure import BenchmarkError
from benchmarks.rounds import Round

BY_COMMAND = "one turn, by `push`"
_REPEATS = 5

# Runs a command, and writes down the size of each object that it asks the store for.
_COUNTING = """
import atexit, os, sys
from ccsync.__main__ import main
store, report, opened = sys.argv.pop(1), sys.argv.pop(1), []
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
def write_down():
    size = sum(os.path.getsize(path) for path in opened if path.startswith(store) and os.path.isfile(path))
    with open(report, "w") as file:
        file.write(str(size))
atexit.register(write_down)
main()
"""


def turns(source: Path, store: Path) -> Round:
    """`source` is a home with one session."""
    home = cold_home(source)
    home.run("ccsync", "remote", "add", "backup", store.as_uri())
    home.run("ccsync", "push", "backup", "--all", "-q")
    with _taken_back(source) as transcript:
        for _ in range(_REPEATS):
            corpus.append_turn(transcript)
            before = _size(store / "bundles")
            yield BY_COMMAND, home.run("ccsync", "push", "backup", transcript.stem, "-q")
            if _size(store / "bundles") == before:
                raise BenchmarkError("nothing was stored")


def second_machine(source: Path, other: Path, store: Path) -> dict[str, int]:
    """Returns the bytes that a turn in another home adds to the store, and those that the first home then reads."""
    first, second = cold_home(source), empty_home(other)
    for home in (first, second):
        home.run("ccsync", "remote", "add", "backup", store.as_uri())
    first.run("ccsync", "push", "backup", "--all", "-q")
    project = other / "work" / "elsewhere"
    project.mkdir(parents=True)
    with _taken_back(source) as transcript:
        second.run("ccsync", "pull", "backup", transcript.stem, "--to", project, "-q")
        (copy,) = corpus.transcripts(other)
        turn, before = NewTurn(copy.name, corpus.append_turn(copy)), _size(store)
        second.run("ccsync", "push", "backup", transcript.stem, "-q")
        up, report = _size(store) - before, other / "bytes-read"
        first.run(sys.executable, "-c", _COUNTING, store, report, "pull", "backup", transcript.stem, "-q")
        first.check_has_turn(turn)
    return {"up": up, "down to the first": int(report.read_text())}


@contextmanager
def _taken_back(home: Path) -> Iterator[Path]:
    """Gives the home's transcript, and afterwards cuts off what was added, so that the next run meets the same."""
    (transcript,) = corpus.transcripts(home)
    before = transcript.stat()
    try:
        yield transcript
    finally:
        os.truncate(transcript, before.st_size)
        os.utime(transcript, ns=(before.st_atime_ns, before.st_mtime_ns))


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
