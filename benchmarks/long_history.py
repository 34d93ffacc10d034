"""Peak memory, and the time of a turn, on a machine whose `history.jsonl` has 100 MB."""

import itertools
import random
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from benchmarks import corpus
from benchmarks.homes import Home, cold_home, empty_home, generated_once, one_new_turn
from benchmarks.measure import BenchmarkError
from benchmarks.records import new_uuid, source_text
from benchmarks.report import Row, against_limit, against_peer
from benchmarks.rounds import ONE_NEW_TURN, Round
from tests.rigs.sshd import sshd

if TYPE_CHECKING:
    from benchmarks.groups import Bench

HISTORY_MB = 100
HISTORY = ".claude/history.jsonl"
NO_HISTORY = "ccsync, no history"
_SHARE_WITH_TRANSCRIPT = 0.1  # the client deletes transcripts after a month, and keeps prompts for ever


def peak_memory(bench: "Bench") -> list[Row]:
    if bench.peers_only:
        return []
    generate = partial(_generate, sessions=bench.sessions, total_bytes=bench.sessions * bench.session_kb * 1000)
    path = generated_once(bench.scratch / f"home-{bench.sessions}x{bench.session_kb}kb-history", generate)
    group = f"{HISTORY_MB} MB of prompts"

    def every_command() -> Round:
        yield from _through_a_store(cold_home(path), empty_home(bench.work / "fresh"), bench.empty_store())
        yield from _over_ssh(path, bench.work)

    results = bench.take_turns({"ccsync": every_command}, runs=1)  # Memory varies little, and this is slow.
    rows = against_limit(group, results, "MB", {step: 300 for _, step in results})

    homes = {"ccsync": cold_home(path), NO_HISTORY: cold_home(bench.corpus())}
    for number, home in enumerate(homes.values()):
        home.run("ccsync", "remote", "add", "backup", (bench.work / f"turns-{number}").as_uri())
        home.run("ccsync", "push", "backup", "--all", "-q")
    times = bench.take_turns({tool: partial(_a_turn, home) for tool, home in homes.items()}, runs=3 * bench.runs)
    return rows + against_peer(group, times, NO_HISTORY, {ONE_NEW_TURN: None})


def _through_a_store(source: Home, fresh: Home, store: Path) -> Round:
    for home, command in ((source, "push"), (fresh, "pull")):
        home.run("ccsync", "remote", "add", "backup", store.as_uri())
        yield from _transfers(home, command, "backup")
    _check_has_prompts(fresh, source)
    (busiest,) = (source.path / "code").glob("*-0")
    (fresh.path / "code/renamed").mkdir(parents=True)
    yield "`move`", fresh.run("ccsync", "move", fresh.path / "code" / busiest.name, fresh.path / "code/renamed", "-q")
    if b"/code/renamed" not in (fresh.path / HISTORY).read_bytes():
        raise BenchmarkError("the move changed no prompt")


def _over_ssh(source: Path, work: Path) -> Round:
    desktop = empty_home(work / "desktop")
    with sshd(work, desktop.path) as server:
        env = {"CCSYNC_SSH": server.ssh_command()}
        fresh = empty_home(work / "fresh", env)
        for home, command in ((cold_home(source, env), "push"), (fresh, "pull")):
            for step, sample in _transfers(home, command, "desktop"):
                yield f"SSH, {step}", sample
    _check_has_prompts(fresh, Home(source))


def _transfers(home: Home, command: str, remote: str) -> Round:
    yield f"`{command} --all`", home.run("ccsync", command, remote, "--all", "-q")
    with_setup = ("ccsync", command, remote, "--all", "--setup", "--yes", "-q")
    yield f"`{command} --setup`", home.run(*with_setup)
    yield f"`{command} --setup`, nothing new", home.run(*with_setup)


def _a_turn(home: Home) -> Round:
    """Times the push of one session, as after each turn. Its prompt goes to the history, if the home has one."""
    history = home.path / HISTORY
    with one_new_turn(home) as turn:
        session_id = Path(turn.transcript_name).stem
        if history.exists():
            with history.open("ab") as file:
                file.write(_prompt("Go on.", time.time_ns() // 10**6, str(home.path), session_id))
        yield ONE_NEW_TURN, home.run("ccsync", "push", "backup", session_id, "-q")


def _check_has_prompts(home: Home, source: Home) -> None:
    found, expected = ((each.path / HISTORY).read_bytes().count(b"\n") for each in (home, source))
    if found != expected:
        raise BenchmarkError(f"{found} prompts arrived in {home.path}, not {expected}")


def _generate(home: Path, sessions: int, total_bytes: int) -> None:
    """Writes sessions, and a history in which four sessions at a time take turns, the oldest without transcripts."""
    corpus.generate(home, sessions, total_bytes)
    rng, size = random.Random(0), HISTORY_MB * 10**6
    kept = [(_project_of(path), path.stem) for path in corpus.transcripts(home)]
    clock = itertools.count(1_600_000_000_000, 1000)
    with (home / HISTORY).open("wb") as file:
        while file.tell() < size:
            open_sessions = rng.choices(kept, k=4)
            if file.tell() < size * (1 - _SHARE_WITH_TRANSCRIPT):
                open_sessions = [(project, new_uuid(rng)) for project, _ in open_sessions]
            for project, session_id in rng.choices(open_sessions, k=40):
                text = source_text(rng, round(60 * rng.lognormvariate(0, 1)))
                file.write(_prompt(text, next(clock), project, session_id))


def _project_of(transcript: Path) -> str:
    with transcript.open("rb") as file:
        return str(msgspec.json.decode(file.readline())["cwd"])


def _prompt(text: str, timestamp: int, project: str, session_id: str) -> bytes:
    line = {"display": text, "pastedContents": {}, "timestamp": timestamp, "project": project, "sessionId": session_id}
    return msgspec.json.encode(line) + b"\n"
