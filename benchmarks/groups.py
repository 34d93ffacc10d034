"""The benchmarks. Each sets up its servers, lets the tools take turns, and holds the results against the goals."""

import itertools
import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import corpus, long_history, long_sessions, old_stores, over_ssh, rounds, searching, service
from benchmarks.checkout import ONE_LINE_EDIT, Checkout
from benchmarks.homes import Home, cold_home, empty_home, generated_once, with_ccsync_in
from benchmarks.open_sessions import measure_open_sessions
from benchmarks.report import Results, Row, against_limit, against_peer, growth, median_seconds, row_with_limit
from benchmarks.rounds import FIRST_BACKUP, NOTHING_NEW, ONE_NEW_TURN, RESTORE, Round
from tests.rigs.delay import delay_proxy
from tests.rigs.seaweed import seaweed


@dataclass(frozen=True)
class Bench:
    scratch: Path  # Generated homes stay here between runs.
    work: Path  # One group's stores and received files.
    runs: int
    sessions: int
    session_kb: int
    scale_session_kb: int
    transcript_mb: int
    long_session_mb: int
    shared_session_mb: int
    repository_files: int
    turns: int
    peers_only: bool
    against: Path | None
    against_rows: list[Row] = field(default_factory=list)

    def corpus(self, sessions: int | None = None, session_kb: int | None = None) -> Path:
        sessions, session_kb = sessions or self.sessions, session_kb or self.session_kb
        generate = partial(corpus.generate, sessions=sessions, total_bytes=sessions * session_kb * 1000)
        return generated_once(self.scratch / f"home-{sessions}x{session_kb}kb", generate)

    def empty_store(self) -> Path:
        shutil.rmtree(self.work / "store", ignore_errors=True)
        return self.work / "store"

    def take_turns(self, tools: dict[str, Callable[[], Round]], runs: int | None = None) -> Results:
        """One round of each tool in turn, in the opposite order each time, so that drift favours none."""
        results: Results = defaultdict(list)
        order = [tool for tool in tools if not (self.peers_only and tool.startswith("ccsync"))]
        own = [tool for tool in order if tool.startswith("ccsync")] if self.against else []
        for tool in own:
            tools = tools | {f"other {tool}": partial(self._by_other_ccsync, tools[tool])}
            order.insert(order.index(tool) + 1, f"other {tool}")
        for _ in range(runs or self.runs):
            for tool in order:
                for step, sample in tools[tool]():
                    print(f"  {tool}, {step}: {sample.seconds:.3f} s, {sample.peak_mb:.0f} MB", file=sys.stderr)
                    results[tool, step].append(sample)
            order.reverse()
        for tool in own:
            steps = dict.fromkeys((step for name, step in results if name == tool), 1.0)
            self.against_rows.extend(against_peer(tool, results, f"other {tool}", steps, tool))
            for step in steps:
                del results[f"other {tool}", step]
        return results

    def _by_other_ccsync(self, tool: Callable[[], Round]) -> Round:
        assert self.against
        with with_ccsync_in(self.against.absolute().parent):
            yield from tool()


def folder(bench: Bench) -> list[Row]:
    source, fresh = bench.corpus(), bench.work / "fresh"
    results = bench.take_turns(
        {
            "ccsync": lambda: rounds.ccsync_store(cold_home(source), empty_home(fresh), bench.empty_store().as_uri()),
            "restic": lambda: rounds.restic_store(cold_home(source), empty_home(fresh), str(bench.empty_store())),
            "the floor": lambda: rounds.floor_store(cold_home(source), empty_home(fresh), str(bench.empty_store())),
        }
    )
    goals = {FIRST_BACKUP: 0.9, NOTHING_NEW: 0.4, ONE_NEW_TURN: 0.45, RESTORE: 1.3}
    return _against_restic("Encrypted folder", results, goals)


def _against_restic(group: str, results: Results, goals: dict[str, float]) -> list[Row]:
    steps = dict.fromkeys([FIRST_BACKUP, NOTHING_NEW, RESTORE])
    floor = against_peer(f"{group}, the floor", results, "restic", steps, "the floor")
    return against_peer(group, results, "restic", goals) + floor


def s3(bench: Bench) -> list[Row]:
    source, fresh = bench.corpus(), bench.work / "fresh"
    prefixes = (f"round-{number}" for number in itertools.count())
    with seaweed(bench.work) as server, delay_proxy(server.port) as port:
        endpoint = server.endpoint_url.replace(f":{server.port}", f":{port}")
        env = server.env | {"AWS_ENDPOINT_URL": endpoint}

        def homes() -> tuple[Home, Home]:
            return cold_home(source, env), empty_home(fresh, env)

        results = bench.take_turns(
            {
                "ccsync": lambda: rounds.ccsync_store(*homes(), f"s3://{server.bucket}/{next(prefixes)}"),
                "restic": lambda: rounds.restic_store(*homes(), f"s3:{endpoint}/{server.bucket}/{next(prefixes)}"),
                "the floor": lambda: rounds.floor_store(*homes(), f"s3://{server.bucket}/{next(prefixes)}"),
            }
        )
    goals = {FIRST_BACKUP: 1.0, NOTHING_NEW: 0.4, ONE_NEW_TURN: 0.45, RESTORE: 1.5}
    return _against_restic("S3 at 40 ms", results, goals)


def startup(bench: Bench) -> list[Row]:
    results = bench.take_turns({"ccsync": lambda: rounds.quick_commands(cold_home(bench.corpus()))})
    return against_limit("Start-up", results, "ms", {rounds.HELP: 100, rounds.WARM_LIST: 400})


def hook(bench: Bench) -> list[Row]:
    results = bench.take_turns({"ccsync": lambda: rounds.hook_after_a_turn(cold_home(bench.corpus()))})
    return against_limit("Start-up", results, "ms", {rounds.HOOK: 150})


def scan(bench: Bench) -> list[Row]:
    step = f"{bench.sessions * bench.session_kb // 1000:,} MB"

    def warm_scan() -> Round:
        source = cold_home(bench.corpus())
        source.run("ccsync", "scan", "--all", good_exits=(0, 1))  # fills the caches of outlines and of rules
        yield step, source.run("ccsync", "scan", "--all", "--json", good_exits=(0, 1))

    at_100_mb_a_second = bench.sessions * bench.session_kb / 100_000
    results = bench.take_turns({"ccsync": warm_scan})
    rows = against_limit("`scan`", results, "s", {step: at_100_mb_a_second})
    for sample in results["ccsync", step][:1]:  # The corpus holds no credential.
        rows.append(row_with_limit("`scan`: false alarms", len(json.loads(sample.output)["findings"]), "", 0))
    return rows


def memory(bench: Bench) -> list[Row]:
    def every_command() -> Round:
        generate = partial(corpus.generate_huge_transcript, size=bench.transcript_mb * 10**6)
        source = generated_once(bench.scratch / f"home-1x{bench.transcript_mb}mb", generate)
        fresh, url = bench.work / "fresh", bench.empty_store().as_uri()
        yield "`list`", cold_home(source).run("ccsync", "list", "--all")
        yield "`scan`", cold_home(source).run("ccsync", "scan", "--all", good_exits=(0, 1))
        yield from rounds.pack_then_unpack(cold_home(source), empty_home(fresh), bench.work / "huge.tar.zst")
        for step, sample in rounds.ccsync_store(cold_home(source), empty_home(fresh), url):
            yield f"store, {step}", sample
        with over_ssh.desktop_behind(bench.work) as desktop:
            for tool in (over_ssh.THERE, over_ssh.SFTP):
                for step, sample in over_ssh.there_and_back(source, desktop, tool, over_ssh.PUSH):
                    yield f"{tool}, {step}", sample

    results = bench.take_turns({"ccsync": every_command}, runs=1)  # Memory varies little, and this is slow.
    return against_limit(f"{bench.transcript_mb:,} MB transcript", results, "MB", {step: 300 for _, step in results})


def scale(bench: Bench) -> list[Row]:
    def everyday_commands(sessions: int) -> Round:
        source = bench.corpus(sessions, bench.scale_session_kb)
        yield from rounds.listings(cold_home(source))
        yield from rounds.ccsync_store(
            cold_home(source), empty_home(bench.work / "fresh"), bench.empty_store().as_uri()
        )

    few, many = bench.sessions, bench.sessions * 10
    tools = {f"ccsync, {count:,} sessions": partial(everyday_commands, count) for count in (few, many)}
    results, (_, of_many) = bench.take_turns(tools), tools
    peak = max(sample.peak_mb for (tool, _), samples in results.items() if tool == of_many for sample in samples)
    rows = growth(f"{many:,} sessions", results, *tools, limit=10)
    return [*rows, row_with_limit(f"{many:,} sessions: the most memory", peak, "MB", 300)]


def search(bench: Bench) -> list[Row]:
    rows = []
    for sessions, session_kb in ((bench.sessions, bench.session_kb), (10 * bench.sessions, bench.scale_session_kb)):
        source, group = bench.corpus(sessions, session_kb), f"Search, {sessions:,} sessions of {session_kb:,} kB"
        tools = {
            "ccsync": partial(searching.with_ccsync, source),
            "rg -il": partial(searching.with_ripgrep, source),
            "ccsync push": lambda source=source: searching.first_backup(source, bench.empty_store()),
        }
        results = bench.take_turns(tools)
        rows += against_peer(group, results, "rg -il", dict.fromkeys(searching.STEPS, 1.5))
        if not bench.peers_only:
            rows += against_peer(group, results, "ccsync push", {searching.BUILD: 3.0})
            rows += against_limit(f"{group}, memory", results, "MB", {searching.BUILD: 300, searching.COMMON: 300})
            quarter = sessions * session_kb / 4000
            rows.append(row_with_limit(f"{group}: the index", searching.index_bytes(source) / 1e6, "MB", quarter))
    return rows


def code(bench: Bench) -> list[Row]:
    if bench.peers_only:
        return []
    checkout, group = Checkout(bench.work, bench.repository_files), f"Code, {bench.repository_files:,} files"
    tools = {
        "ccsync --code": partial(checkout.push_after_a_turn, "--code"),
        "ccsync --no-code": partial(checkout.push_after_a_turn, "--no-code"),
        "git status": checkout.git_status,
    }
    results = bench.take_turns(tools, runs=5 * bench.runs)  # A difference of two times varies more than either.
    with_code, without_code, status = (1000 * median_seconds(results[tool, ONE_LINE_EDIT]) for tool in tools)
    peers = f"push: {with_code:.0f} ms, without code: {without_code:.0f} ms; git status: {status:.0f} ms"
    rows = [row_with_limit(f"{group}: a snapshot", with_code - without_code, "ms", 2 * status + 200, peers)]

    def size_row(case: str) -> Row:
        return row_with_limit(f"{group}: {case}", checkout.bytes_for_an_edit(bench.runs) / 1000, "kB", 32)

    rows.append(size_row("stored for a one-line edit"))
    checkout.add_untracked_file(20 * 10**6)
    rows.append(size_row("the same beside 20 MB untracked"))
    checkout.remove_remote()
    rows.append(size_row("the same with no remote as well"))
    return rows


def long(bench: Bench) -> list[Row]:
    if bench.peers_only:
        return []

    def home(size: int) -> Path:
        generate = partial(corpus.generate_huge_transcript, size=size)
        return generated_once(bench.scratch / f"one-session-{size}", generate)

    sizes = {"ccsync": bench.long_session_mb * 10**6, "a new session": 10_000}
    tools = {
        tool: lambda size=size: long_sessions.turns(home(size), bench.empty_store()) for tool, size in sizes.items()
    }
    goals = {long_sessions.BY_COMMAND: 1.5}
    rows = against_peer(f"A session of {bench.long_session_mb} MB", bench.take_turns(tools), "a new session", goals)
    first = home(bench.shared_session_mb * 10**6)
    moved = long_sessions.second_machine(first, bench.work / "second", bench.empty_store())
    group = f"A second machine's first turn on {bench.shared_session_mb} MB"
    return rows + [row_with_limit(f"{group}: {way}", size / 1000, "kB", 1000) for way, size in moved.items()]


def open_sessions(bench: Bench) -> list[Row]:
    return [] if bench.peers_only else measure_open_sessions(bench.work, bench.runs)


GROUPS = {
    "folder": folder,
    "s3": s3,
    "ssh-slow": over_ssh.slow_link,
    "ssh-delay": over_ssh.delayed,
    "ssh-code": over_ssh.with_code,
    "ssh-loopback": over_ssh.loopback,
    "startup": startup,
    "hook": hook,
    "scan": scan,
    "memory": memory,
    "scale": scale,
    "long": long,
    "old-store": old_stores.one_turn,
    "old-store-resume": old_stores.resume,
    "history": long_history.peak_memory,
    "search": search,
    "code": code,
    "open": open_sessions,
    "service-folder": service.through_folder,
    "service-s3": service.through_s3,
    "service-ssh": service.over_ssh,
    "service-scale": service.by_number_of_sessions,
    "service-turn": service.against_rsync,
    "service-growth": service.growth,
}
