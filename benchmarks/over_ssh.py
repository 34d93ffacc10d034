"""ccsync against rsync over SSH: with ccsync on the far side, and with only SFTP there."""

import json
import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from benchmarks import rounds
from benchmarks.homes import Home, cold_home, empty_home, median_transcript, new_turns, scripts_folder
from benchmarks.measure import BenchmarkError
from benchmarks.report import Results, Row, against_peer
from benchmarks.rounds import FIRST_PULL, FIRST_PUSH, NOTHING_NEW, ONE_NEW_TURN, Round
from tests.rigs.delay import delay_proxy
from tests.rigs.sshd import sshd

if TYPE_CHECKING:
    from benchmarks.groups import Bench

THERE, SFTP = "ccsync there", "ccsync over SFTP"
PUSH = ["ccsync", "push", "desktop", "--all", "-q"]
PULL = ["ccsync", "pull", "desktop", "--all", "-q"]
WITH_CODE = "one turn with `--code`"
WITHOUT_CODE = "the same with `--no-code`"
_REPEATS = 3  # of the short steps in each round
_GIT = ("git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0")


class Desktop(NamedTuple):
    """The far side, and the environment in which it is reached."""

    path: Path
    env: dict[str, str]

    def emptied(self, tool: str) -> Home:
        home = empty_home(self.path)
        if tool == THERE:
            (self.path / ".local/bin").mkdir(parents=True)
            (self.path / ".local/bin/ccsync").symlink_to(scripts_folder() / "ccsync")
        return home

    def check_way(self, tool: str) -> None:
        if (self.path / ".cache/ccsync").exists() != (tool == THERE):
            raise BenchmarkError(f"{tool} went another way")


@contextmanager
def desktop_behind(work: Path, round_trip: float = 0, megabits: float = math.inf) -> Iterator[Desktop]:
    with ExitStack() as stack:
        rsync = os.path.dirname(shutil.which("rsync") or "")
        server = stack.enter_context(sshd(work, work / "desktop", env={"PATH": f"{os.defpath}:{rsync}"}))
        port = stack.enter_context(delay_proxy(server.port, round_trip, megabits)) if round_trip else None
        yield Desktop(work / "desktop", dict.fromkeys(("CCSYNC_SSH", "RSYNC_RSH"), server.ssh_command(port=port)))


def slow_link(bench: "Bench") -> list[Row]:
    with desktop_behind(bench.work, 0.040, megabits=50) as desktop:

        def first_push(tool: str, push: list[str]) -> Round:
            source, far = cold_home(bench.corpus(), desktop.env), desktop.emptied(tool)
            yield FIRST_PUSH, source.run(*push)
            far.check_has_files_of(source)
            desktop.check_way(tool)

        results = _take_turns(bench, first_push, "rsync -az")
    return _rows("SSH at 40 ms and 50 Mbit/s", results, "rsync -az", {FIRST_PUSH: (0.9, None)})


def delayed(bench: "Bench") -> list[Row]:
    with desktop_behind(bench.work, 0.040) as desktop:

        def pushes(tool: str, push: list[str]) -> Round:
            source, far = cold_home(bench.corpus(), desktop.env), desktop.emptied(tool)
            yield from rounds.repeated_pushes(source, far, push, _REPEATS)
            desktop.check_way(tool)

        results = _take_turns(bench, pushes, "rsync -a")
    goals = {FIRST_PUSH: (None, None), NOTHING_NEW: (1.0, None), ONE_NEW_TURN: (1.0, None)}
    return _rows("SSH at 40 ms", results, "rsync -a", goals)


def with_code(bench: "Bench") -> list[Row]:
    """One project's turn and edit. ccsync runs in that project, and rsync copies it and the config directory."""
    with desktop_behind(bench.work, 0.040) as desktop:

        def turns(tool: str, push: list[str]) -> Round:
            source, far = cold_home(bench.corpus(), desktop.env), desktop.emptied(tool)
            project = _project_of(median_transcript(source))
            name = project.relative_to(source.path)
            with _checkout(source, project) as edited:
                source.run("git", "clone", "--quiet", project, far.path / name)
                source.run("git", "-C", far.path / name, "remote", "remove", "origin")
                if tool in (THERE, SFTP):
                    source.run(*push)
                    push = ["sh", "-c", 'cd "$0" && exec ccsync push desktop --code -q', str(project)]
                else:
                    push = ["rsync", "-aR", ".claude", str(name), "desktop:"]
                source.run(*push)
                with new_turns(source) as take_turn:
                    for number in range(_REPEATS):
                        edited.write_text(f"limit = {number}\n", encoding="utf-8")
                        turn = take_turn()
                        yield WITH_CODE, source.run(*push)
                    for _ in range(_REPEATS):
                        turn = take_turn()
                        yield WITHOUT_CODE, source.run(*(word.replace("--code", "--no-code") for word in push))
                far.check_has_turn(turn)
                if (far.path / name / edited.name).read_bytes() != edited.read_bytes():
                    raise BenchmarkError(f"the edit did not arrive with {tool}")
            desktop.check_way(tool)

        results = _take_turns(bench, turns, "rsync -a")
    return _rows("SSH at 40 ms", results, "rsync -a", {WITH_CODE: (1.0, 2.5), WITHOUT_CODE: (None, None)})


def loopback(bench: "Bench") -> list[Row]:
    with desktop_behind(bench.work) as desktop:
        results = _take_turns(bench, partial(there_and_back, bench.corpus(), desktop), "rsync -a")

        def floor() -> Round:
            source, far = cold_home(bench.corpus(), desktop.env), desktop.emptied("rsync")
            fresh, copy = empty_home(bench.work / "fresh", desktop.env), (*rounds.FLOOR, "copy")
            yield FIRST_PUSH, source.run(*copy, ".claude", "rsync", "-a", ".claude/", "desktop:.claude/")
            yield FIRST_PULL, fresh.run(*copy, far.path / ".claude", "rsync", "-a", "desktop:.claude/", ".claude/")

        results |= bench.take_turns({"the floor": floor})
    rows = _rows("SSH on loopback", results, "rsync -a", {FIRST_PUSH: (1.5, None), FIRST_PULL: (1.5, None)})
    steps = dict.fromkeys([FIRST_PUSH, FIRST_PULL])
    return rows + against_peer("SSH on loopback, the floor", results, "rsync -a", steps, "the floor")


def there_and_back(source: Path, desktop: Desktop, tool: str, push: list[str]) -> Round:
    pull = PULL if tool in (THERE, SFTP) else [*push[:2], push[3], push[2]]
    fresh = empty_home(desktop.path.with_name("fresh"), desktop.env)
    yield from rounds.push_then_pull(cold_home(source, desktop.env), desktop.emptied(tool), fresh, push, pull)
    desktop.check_way(tool)


def _project_of(transcript: Path) -> Path:
    with transcript.open("rb") as lines:
        return Path(next(filter(None, (json.loads(line).get("cwd") for line in lines))))


@contextmanager
def _checkout(home: Home, project: Path, files: int = 500) -> Iterator[Path]:
    """Make a project's folder a repository for the length of the block, and yield one of its files."""
    try:
        for number in range(files):
            (project / f"module_{number}.py").write_text(f"number = {number}\n", encoding="utf-8")
        for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=Begin"], ["gc", "--quiet"]):
            home.run(*_GIT, "-C", project, *command)
        yield project / "module_0.py"
    finally:
        shutil.rmtree(project)
        project.mkdir()
        shutil.rmtree(home.path / ".claude/ccsync", ignore_errors=True)


def _take_turns(bench: "Bench", one_round: Callable[[str, list[str]], Round], peer: str) -> Results:
    pushes = {THERE: PUSH, SFTP: PUSH, peer: [*peer.split(), ".claude/", "desktop:.claude/"]}
    return bench.take_turns({tool: partial(one_round, tool, push) for tool, push in pushes.items()})


def _rows(group: str, results: Results, peer: str, goals: dict[str, tuple[float | None, float | None]]) -> list[Row]:
    """`goals` has for each step the greatest ratio with ccsync there, and that over SFTP."""
    rows = []
    for column, tool in enumerate((THERE, SFTP)):
        own = {step: both[column] for step, both in goals.items()}
        rows += against_peer(f"{group}, {tool}", results, peer, own, tool)
    return rows
