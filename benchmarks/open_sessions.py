"""What real clients cost that are left open, and how soon they catch up, with an encrypted bucket at 40 ms."""

import json
import statistics
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.homes import scripts_folder
from benchmarks.measure import BenchmarkError
from benchmarks.report import Row, row_with_limit
from tests.rigs.computer import Computer
from tests.rigs.delay import delay_proxy
from tests.rigs.real_client import Client
from tests.rigs.stores import moto, proxied
from tests.rigs.terminal import Terminal

WINDOWS = 10
_IDLE_SECONDS = 120
_ASLEEP_SECONDS = 15


def measure_open_sessions(folder: Path, runs: int) -> list[Row]:
    laptop, desktop = Computer(folder / "laptop", "laptop"), Computer(folder / "desktop", "desktop")
    with ExitStack() as stack:
        bucket = stack.enter_context(proxied(stack.enter_context(moto())))
        port = stack.enter_context(delay_proxy(bucket.port))
        for computer in (laptop, desktop):
            computer.project()
            computer.env |= bucket.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
            computer.installed("remote", "add", "s3", bucket.url, "--default")
        laptop.installed("hooks", "install")
        stack.callback(laptop.end_background_work)
        terminals = []
        for _ in range(WINDOWS):
            terminals.append(stack.enter_context(closing(Terminal(stack.enter_context(closing(Client())), laptop))))
            terminals[-1].say("hello", "AN-ANSWER")
        _wait_until_quiet(laptop)
        desktop.installed("pull")
        rows = _idle(laptop) + _guard(laptop, terminals[0], runs) + _catching_up(desktop, terminals[0], runs)
    return [row._replace(work=f"{WINDOWS} open sessions: {row.work}") for row in rows]


def _idle(laptop: Computer) -> list[Row]:
    processes, service = laptop.background(), laptop.service

    def seconds_used() -> float:  # with that of the children that have ended
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    before = seconds_used()
    time.sleep(_IDLE_SECONDS)
    memory = sum(process.memory_full_info().uss for process in processes if process != service) / 1e6
    return [
        row_with_limit("just after use, processor", (seconds_used() - before) * 100 / _IDLE_SECONDS, "% of a core", 1),
        Row("memory of the windows' processes", f"{memory:.0f} MB", "", "", "", ""),
    ]


def _guard(laptop: Computer, terminal: Terminal, runs: int) -> list[Row]:
    event = {"hook_event_name": "UserPromptSubmit", "transcript_path": str(laptop.find(terminal.session_id).path)}

    def milliseconds() -> float:
        began = time.perf_counter()
        command, feed = [scripts_folder() / "ccsync", "run-hook"], json.dumps(event).encode()
        subprocess.run(command, input=feed, env=laptop.env, capture_output=True, check=True)
        taken = 1000 * (time.perf_counter() - began)
        time.sleep(1)
        return taken

    rows = [row_with_limit("the guard", statistics.median(milliseconds() for _ in range(5 * runs)), "ms", 150)]
    service = laptop.service
    service.suspend()
    rows.append(
        row_with_limit("the guard, no answer", statistics.median(milliseconds() for _ in range(runs)), "ms", 2000)
    )
    service.resume()
    return rows


def _catching_up(desktop: Computer, terminal: Terminal, runs: int) -> list[Row]:
    """Returns the longest times from a push, and from waking, until the window shows the turn."""
    laptop, session, awake, waking = terminal.computer, desktop.find(terminal.session_id), [], []

    def push(answer: str) -> None:
        session.say("go on", answer)
        desktop.installed("push")

    def seconds_until(answer: str) -> float:
        began = time.monotonic()
        terminal.wait_for(answer, 120)
        taken = time.monotonic() - began
        _wait_until_quiet(laptop)
        return taken

    for run in range(runs):
        push(f"AWAKE-{run}")
        awake.append(seconds_until(f"AWAKE-{run}"))
        asleep = [terminal.process, *laptop.background()]
        for process in asleep:
            process.suspend()
        push(f"ASLEEP-{run}")
        time.sleep(_ASLEEP_SECONDS)
        for process in asleep:
            process.resume()
        waking.append(seconds_until(f"ASLEEP-{run}"))
    if len(laptop.sessions()) != WINDOWS:
        raise BenchmarkError("a catch-up has forked a session")
    return [row_with_limit("after a push", max(awake), "s", 10), row_with_limit("after waking", max(waking), "s", 10)]


def _wait_until_quiet(laptop: Computer) -> None:
    time.sleep(3)
    laptop.wait_until_idle()
