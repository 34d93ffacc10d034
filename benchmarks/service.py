"""The service on two machines: how soon a turn is on the other's disk, what idling costs, and whether it grows."""

import contextlib
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from benchmarks import corpus
from benchmarks.homes import Home, NewTurn, cold_home, empty_home, median_transcript
from benchmarks.measure import BenchmarkError, Sample
from benchmarks.over_ssh import SFTP, THERE, desktop_behind
from benchmarks.report import Row, against_peer, row_with_limit
from benchmarks.rounds import ONE_NEW_TURN, Round, repeated_pushes
from ccsync.service.client import ask
from ccsync.service.folder import ServiceFolder
from ccsync.service.remote_watch import IN_USE_SECONDS
from ccsync.service.status import running_service
from tests.rigs.delay import delay_proxy
from tests.rigs.stores import moto, proxied
from tests.rigs.waiting import until

if TYPE_CHECKING:
    from benchmarks.groups import Bench

_TURNS = 5  # for each run
_IDLE_SECONDS = 240
_DOLLARS_A_REQUEST = 0.005 / 1000
_AT_ONCE = 25  # sessions, in the test of growth


class Resident:
    """A home's service."""

    def __init__(self, home: Home) -> None:
        self.home, self._folder = home, ServiceFolder(home.path / ".claude")

    @property
    def process(self) -> psutil.Process:
        return psutil.Process(until(lambda: running_service(self._folder)).pid)

    def tell(self, name: str, transcript: Path) -> None:
        ask(self._folder, {"ask": "event", "name": name, "session_id": transcript.stem})

    def wait_until_idle(self) -> None:
        for _ in range(2):
            time.sleep(0.1)
            until(lambda: (found := running_service(self._folder)) and not found.is_busy, 600)


@contextlib.contextmanager
def set_up(home: Home, url: str) -> Iterator[Resident]:
    home.run("ccsync", "init", url, "--yes")
    try:
        yield Resident(home)
    finally:
        home.run("ccsync", "hooks", "uninstall")


@contextlib.contextmanager
def _copy_of_corpus(bench: "Bench", env: dict[str, str], *size: int) -> Iterator[Home]:
    """The transcripts name the corpus's own path, so that is used, and put back afterwards."""
    home = cold_home(bench.corpus(*size), env)
    before = {path: path.stat() for path in corpus.transcripts(home.path)}
    try:
        yield home
    finally:
        shutil.rmtree(home.path / ".claude/ccsync", ignore_errors=True)
        for path, stat in before.items():
            os.truncate(path, stat.st_size)
            os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def _with_projects_of(source: Home, home: Home) -> Home:
    for project in (each for each in source.path.glob("*/*") if not each.parent.name.startswith(".")):
        (home.path / project.relative_to(source.path)).mkdir(parents=True, exist_ok=True)
    return home


def _seconds_to_arrive(sender: Resident, transcript: Path, receiver: Home, runs: int, pause: float) -> list[float]:
    """The turns fall at different moments of the receiver's pause between two looks."""
    times = []
    for number in range(runs * _TURNS):
        sender.wait_until_idle()
        time.sleep(3 + pause * (number % _TURNS) / _TURNS)
        turn, began = NewTurn(transcript.name, corpus.append_turn(transcript)), time.monotonic()
        sender.tell("Stop", transcript)
        until(lambda turn=turn: _has(receiver, turn), 120)
        times.append(time.monotonic() - began)
    return times


def _has(home: Home, turn: NewTurn) -> bool:
    with contextlib.suppress(BenchmarkError):
        home.check_has_turn(turn)
        return True
    return False


def _arrival_row(way: str, times: list[float], limit: float) -> Row:
    median = f"median {statistics.median(times):.1f} s"
    return row_with_limit(f"Service, {way}: a turn is on the other disk, at most", max(times), "s", limit, median)


def _idle_rows(way: str, residents: list[Resident], requests: list | None = None) -> list[Row]:
    processes = [each.process for each in residents]

    def seconds_used(process: psutil.Process) -> float:  # with that of ssh, and of each git that has ended
        return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))

    time.sleep(IN_USE_SECONDS + 10 if requests is not None else 130)  # until it looks less often, or has let go
    before = list(map(seconds_used, processes))
    if requests is not None:
        requests.clear()
    time.sleep(_IDLE_SECONDS)
    share = (
        max(seconds_used(each) - earlier for each, earlier in zip(processes, before, strict=True)) * 100 / _IDLE_SECONDS
    )
    rows = [
        row_with_limit(f"Service, {way}: idle, processor", share, "% of a core", 0.3),
        row_with_limit(
            f"Service, {way}: idle, memory", max(each.memory_info().rss for each in processes) / 1e6, "MB", 120
        ),
    ]
    if requests is not None:
        a_month = len(requests) / len(residents) / _IDLE_SECONDS * 30 * corpus.DAY * _DOLLARS_A_REQUEST
        rows.append(
            row_with_limit(f"Service, {way}: idle, requests of one machine", a_month * 100, "cents a month", 50)
        )
    return rows


def _through_store(
    bench: "Bench", way: str, url: str, env: dict[str, str], limit: float, requests: list | None
) -> list[Row]:
    with (
        _copy_of_corpus(bench, env) as first,
        set_up(first, url) as laptop,
        set_up(_with_projects_of(first, empty_home(bench.work / "desktop", env)), url) as desktop,
    ):
        desktop.wait_until_idle()
        times = _seconds_to_arrive(laptop, median_transcript(first), desktop.home, bench.runs, limit / 2)
        return [_arrival_row(way, times, limit), *_idle_rows(way, [laptop, desktop], requests)]


def through_folder(bench: "Bench") -> list[Row]:
    return _through_store(bench, "folder", str(bench.empty_store()), {}, 5, None)


def through_s3(bench: "Bench") -> list[Row]:
    with moto() as server, proxied(server) as bucket, delay_proxy(bucket.port) as port:
        env = bucket.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        return _through_store(bench, "S3 at 40 ms", bucket.url, env, 10, bucket.requests)


def over_ssh(bench: "Bench") -> list[Row]:
    rows = []
    for tool in (THERE, SFTP):
        with desktop_behind(bench.work, 0.040) as desktop, _copy_of_corpus(bench, desktop.env) as home:
            far, way = _with_projects_of(home, desktop.emptied(tool)), f"SSH at 40 ms, {tool}"
            with set_up(home, "desktop") as laptop:
                transcript = median_transcript(home)
                rows.append(
                    _arrival_row(f"{way}, to it", _seconds_to_arrive(laptop, transcript, far, bench.runs, 0), 5)
                )
                (theirs,) = far.path.glob(f".claude/projects/*/{transcript.name}")
                rows.append(_arrival_row(f"{way}, from it", _seconds_to_arrive(laptop, theirs, home, bench.runs, 1), 5))
                rows += _idle_rows(way, [laptop]) if tool == THERE else []
    return rows


def _pushed_turns(laptop: Resident, arrived: Callable[[NewTurn], object]) -> Round:
    """Times each turn from its hook until it has arrived. That includes the 0.25 s left for the client to write."""
    transcript = median_transcript(laptop.home)
    for _ in range(_TURNS):
        laptop.wait_until_idle()
        time.sleep(4)
        turn, began = NewTurn(transcript.name, corpus.append_turn(transcript)), time.monotonic()
        laptop.tell("Stop", transcript)
        while not arrived(turn):
            if time.monotonic() > began + 120:
                raise BenchmarkError("a turn was not pushed")
            time.sleep(0.01)
        yield ONE_NEW_TURN, Sample(time.monotonic() - began, 0)


def by_number_of_sessions(bench: "Bench") -> list[Row]:
    def turns(sessions: int) -> Round:
        store = bench.empty_store()

        def is_logged(turn: NewTurn) -> bool:
            return (store / "log").stat().st_mtime >= transcript.stat().st_mtime

        with _copy_of_corpus(bench, {}, sessions, bench.scale_session_kb) as home, set_up(home, str(store)) as laptop:
            transcript = median_transcript(home)
            yield from _pushed_turns(laptop, is_logged)

    few = f"{bench.sessions:,} sessions"
    results = bench.take_turns({"many": partial(turns, 10 * bench.sessions), few: partial(turns, bench.sessions)}, 1)
    return against_peer(f"Service, {10 * bench.sessions:,} sessions", results, few, {ONE_NEW_TURN: 1.2}, "many")


def against_rsync(bench: "Bench") -> list[Row]:
    with desktop_behind(bench.work, 0.040) as desktop:

        def by_service() -> Round:
            with _copy_of_corpus(bench, desktop.env) as home:
                far = _with_projects_of(home, desktop.emptied(THERE))
                with set_up(home, "desktop") as laptop:
                    (theirs,) = far.path.glob(f".claude/projects/*/{median_transcript(home).name}")
                    yield from _pushed_turns(laptop, lambda turn: turn.uuid.encode() in theirs.read_bytes())

        def by_rsync() -> Round:
            source, push = cold_home(bench.corpus(), desktop.env), ["rsync", "-a", ".claude/", "desktop:.claude/"]
            yield from repeated_pushes(source, desktop.emptied("rsync"), push, _TURNS)

        results = bench.take_turns({"service": by_service, "rsync -a": by_rsync}, 1)
    return against_peer("Service, SSH at 40 ms", results, "rsync -a", {ONE_NEW_TURN: 0.3}, "service")


def growth(bench: "Bench") -> list[Row]:
    """Both services are measured after a tenth of the turns, and at the end."""
    url = str(bench.empty_store())
    with (
        _copy_of_corpus(bench, {}) as first,
        set_up(first, url) as laptop,
        set_up(_with_projects_of(first, empty_home(bench.work / "desktop")), url) as desktop,
    ):
        transcripts = sorted(corpus.transcripts(first.path), key=os.path.getsize)[:_AT_ONCE]

        def after(turns: int) -> list[tuple[float, int, int]]:
            for _ in range(turns // _AT_ONCE):
                for transcript in transcripts:
                    last = NewTurn(transcript.name, corpus.append_turn(transcript))
                    laptop.tell("Stop", transcript)
                laptop.wait_until_idle()
            until(lambda: _has(desktop.home, last), 120)
            desktop.wait_until_idle()
            time.sleep(15)
            processes = [laptop.process, desktop.process]
            return [(each.memory_info().rss / 1e6, each.num_threads(), each.num_fds()) for each in processes]

        early, late = after(bench.turns // 10), after(bench.turns - bench.turns // 10)
    rows = []
    for role, before, now in zip(("pushes", "pulls"), early, late, strict=True):
        for name, unit, limit, one, other in zip(
            ("memory", "threads", "open files"), ("MB", "", ""), (5, 0, 0), before, now, strict=True
        ):
            work = f"Service that {role} {bench.turns:,} turns: more {name}"
            rows.append(row_with_limit(work, max(other - one, 0), unit, limit, f"from {one:.0f} to {other:.0f}"))
    return rows
